"""Every measure of saturation, for a set of benchmarks."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, fields
from datetime import date
from statistics import median
from typing import Any

import polars as pl

from judge_engine.saturation import pace
from judge_engine.saturation.backtest import Backtest, backtest
from judge_engine.saturation.evidence import GRADES, weigh
from judge_engine.saturation.history import Benchmark, Record, envelope, first_reaching, months_between
from judge_engine.saturation.index import LEADERS, saturation_index
from judge_engine.saturation.projection import trend
from judge_engine.saturation.settings import SaturationSettings
from judge_engine.stats.findings import FEWEST

ACTIVE_SINCE = date(2022, 1, 1)
STALE_MONTHS = 12
"""After so long without a score, a benchmark's figures say little about today."""

_Row = dict[str, Any]
_BENCHMARKS: _Row = (
    {"benchmark": str, "domain": str, "status": str, "reason": str, "exception": str}
    | {"chance": float, "ceiling": float, "higher_is_better": bool}
    | {"scores": int, "records": int, "best": float, "best_model": str, "gap_closure": float}
    | {"index": float, "level": str, "saturated": bool, "leaders_similar": bool}
    | {"intervals": int, "dropped_by_gap_floor": int, "median_halving_months": float}
    | {"records_since_2022": int, "activity": str, "last_score": date, "stale": bool}
    | {"outlook": str, "reached": date, "projected": date, "projected_low": date, "projected_high": date}
    | {"overdue": bool, "pace_records": int}
    | {"introduced": date, "lifespan_end": date, "lifespan_months": float}
    | {"lifespan_basis": str, "lifespan_is_lower_bound": bool}
    | {"source_family": str, "provenance": str, "confidence": str, "coverage": float}
)
_RECORDS: _Row = {"benchmark": str, "date": date, "model": str, "score": float, "gap_closure": float}
_INTERVALS: _Row = {"benchmark": str} | {field.name: field.type for field in fields(pace.RecordInterval)}
_DOMAINS: _Row = {"domain": str} | {
    field.name: int if field.type is int else float for field in fields(pace.Halving)
}


@dataclass(frozen=True, slots=True, kw_only=True)
class Saturation:
    """The result of `track_saturation`."""

    settings: SaturationSettings
    halving: pace.Halving
    benchmarks: pl.DataFrame
    """One row for every benchmark, pooled or not."""
    records: pl.DataFrame
    intervals: pl.DataFrame
    """Those that were pooled."""
    domains: pl.DataFrame
    """The pooled halving time of each domain."""
    backtest: Backtest
    grades: Mapping[str, int]
    """How many benchmarks have each grade of confidence."""
    coverage: float | None
    """The share of scores that name a source of their own."""
    notes: tuple[str, ...]

    @property
    def excluded(self) -> pl.DataFrame:
        return self.benchmarks.filter(pl.col("status") != "included").select("benchmark", "status", "reason")

    @property
    def data_end(self) -> date | None:
        """The date of the latest score."""
        return max(self.benchmarks["last_score"].drop_nulls(), default=None)

    @property
    def headline(self) -> str:
        """The pooled halving time in words, with the pool and the window that it depends on."""
        halving, since = self.halving, self.settings.since
        window = f"that start on or after {since}" if since else "of all dates"
        if halving.median_months is None:
            return f"No halving time can be given: no benchmark that qualifies has intervals {window}."
        spread = f"quartiles {halving.q25_months:.1f} and {halving.q75_months:.1f}"
        if halving.benchmarks >= FEWEST["benchmark"]:  # Resampling fewer gives too narrow an interval.
            spread = f"95% interval {halving.low_months:.1f} to {halving.high_months:.1f}; {spread}"
        return (
            f"The gap to the {self.settings.ceiling} ceiling halves in a median of "
            f"{halving.median_months:.1f} months ({spread}), over {halving.intervals:,} intervals {window} "
            f"from {halving.benchmarks:,} of {self.benchmarks.height:,} benchmarks."
        )

    def tables(self) -> dict[str, pl.DataFrame]:
        return {
            name: getattr(self, name)
            for name in ("benchmarks", "records", "intervals", "domains", "excluded")
        }

    def to_dict(self) -> dict[str, Any]:
        return {
            "halving": asdict(self.halving),
            "data_end": self.data_end,
            "settings": asdict(self.settings),
            "evidence": {"grades": self.grades, "coverage": self.coverage},
            "backtest": asdict(self.backtest),
            "notes": self.notes,
        } | {name: table.to_dicts() for name, table in self.tables().items()}


def analyse(
    benchmarks: Iterable[Benchmark], settings: SaturationSettings, notes: Sequence[str]
) -> Saturation:
    rows, record_rows, histories = [], [], []
    pooled: dict[str, list[pace.RecordInterval]] = {}
    domains = defaultdict(list)
    sourced = 0
    for benchmark in sorted(benchmarks, key=lambda each: (each.benchmark.casefold(), each.benchmark)):
        name, records = benchmark.benchmark, envelope(benchmark, settings.ceiling)
        days = sorted({score.date for score in benchmark.scores if score.date})
        status, reason = pace.exclusion(benchmark, records, settings) or ("included", None)
        row: _Row = {"status": status, "reason": reason, "records": len(records)}
        row |= {"intervals": 0, "dropped_by_gap_floor": 0}
        if status == "included":
            above_floor = pace.intervals(records)
            kept = pooled[name] = [each for each in above_floor if each.start >= (settings.since or date.min)]
            domains[benchmark.domain].append(kept)
            histories.append((records, days))
            row["intervals"], row["dropped_by_gap_floor"] = len(kept), len(records) - 1 - len(above_floor)
            row["median_halving_months"] = median(each.halving_months for each in kept) if kept else None
        evidence = weigh(benchmark)
        sourced += evidence.sourced
        row |= {"provenance": evidence.provenance, "confidence": evidence.confidence}
        if benchmark.scores:
            row |= _standing(benchmark, settings) | {"coverage": evidence.sourced / len(benchmark.scores)}
        if records:
            row |= _activity(records, days[-1], settings.today) | _outlook(records, days[-1], settings)
        rows.append(row | _identity(benchmark, settings) | _lifespan(benchmark, records, settings))
        record_rows += [(name, each.date, each.model, each.score, _closure(each.gap)) for each in records]

    table = pl.DataFrame(rows, _BENCHMARKS)
    named = sorted(filter(None, domains))
    return Saturation(
        settings=settings,
        halving=pace.pool(list(pooled.values()), settings.seed),
        benchmarks=table,
        records=pl.DataFrame(record_rows, _RECORDS, orient="row"),
        intervals=pl.DataFrame(
            [{"benchmark": name, **asdict(each)} for name, kept in pooled.items() for each in kept],
            _INTERVALS,
        ),
        domains=pl.DataFrame(
            [{"domain": name, **asdict(pace.pool(domains[name], settings.seed))} for name in named], _DOMAINS
        ),
        backtest=backtest(histories, settings.target),
        grades={grade: table.filter(confidence=grade).height for grade in GRADES},
        coverage=sourced / scores if (scores := int(table["scores"].sum())) else None,
        notes=tuple(notes),
    )


def _closure(gap: float | None) -> float | None:
    return None if gap is None else 1 - gap


def _identity(benchmark: Benchmark, settings: SaturationSettings) -> _Row:
    names = ("benchmark", "domain", "exception", "chance", "higher_is_better", "introduced", "source_family")
    row = {name: getattr(benchmark, name) for name in names}
    return row | {"ceiling": benchmark.top(settings.ceiling), "scores": len(benchmark.scores)}


def _standing(benchmark: Benchmark, settings: SaturationSettings) -> _Row:
    """The best score, and the saturation index of the five best models."""
    ranked = sorted(
        benchmark.scores,
        key=lambda each: (-benchmark.sign * each.score, each.date or date.max, each.model or ""),
    )
    best = ranked[0]
    row: _Row = {"best": best.score, "best_model": best.model}
    row["gap_closure"] = _closure(benchmark.gap(best.score, settings.ceiling))
    by_model: dict[str | int, float] = {}
    for position, each in enumerate(ranked):
        by_model.setdefault(each.model or position, each.score / _full_marks(benchmark))
    leaders = list(by_model.values())[:LEADERS]
    if benchmark.test_size and len(leaders) == LEADERS and all(0 <= each <= 1 for each in leaders):
        found = saturation_index(leaders[0], leaders[-1], benchmark.test_size, exponent=settings.exponent)
        row |= {name: getattr(found, name) for name in ("index", "level", "saturated", "leaders_similar")}
    return row


def _full_marks(benchmark: Benchmark) -> float:
    """What turns scores into fractions. A ceiling such as 0.95 or 95 is itself a score out of 1 or 100."""
    top = (benchmark.ceiling if benchmark.higher_is_better else benchmark.chance) or 1
    return 100 if 50 <= top <= 100 else max(top, 1)


def _activity(records: Sequence[Record], last_score: date, today: date) -> _Row:
    recent = sum(each.date >= ACTIVE_SINCE for each in records)
    row: _Row = {"records_since_2022": recent, "activity": "active" if recent >= 2 else "plateau"}
    return row | {"last_score": last_score, "stale": months_between(last_score, today) > STALE_MONTHS}


def _outlook(records: Sequence[Record], last_score: date, settings: SaturationSettings) -> _Row:
    if records[0].gap is None:
        return {}
    if reached := first_reaching(records, settings.target):
        return {"outlook": "reached", "reached": reached}
    if (fitted := trend(records, last_score)) is None:
        return {"outlook": "too_early"}
    projected, low, high = fitted.dates(settings.target)
    row: _Row = {"outlook": "projected" if projected else "stalled", "pace_records": fitted.records}
    row |= {"projected": projected, "projected_low": low, "projected_high": high}
    return row | {"overdue": projected and projected < settings.today}


def _lifespan(benchmark: Benchmark, records: Sequence[Record], settings: SaturationSettings) -> _Row:
    """It ends on the saturation date given, else on reaching the target, else no sooner than today."""
    start = benchmark.introduced
    if start is None or start > settings.today:
        return {}
    if benchmark.saturation_date:
        end, basis = benchmark.saturation_date, "given"
    else:
        # A model that predates a benchmark can saturate it on its first day.
        end, basis = max(first_reaching(records, settings.target) or date.max, start), "target"
    if end > settings.today:
        end, basis = settings.today, "today"
    return {
        "lifespan_end": end,
        "lifespan_months": months_between(start, end),
        "lifespan_basis": basis,
        "lifespan_is_lower_bound": basis == "today",
    }
