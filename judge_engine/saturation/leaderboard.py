"""Reading a table of scores and a table of benchmarks, and refusing those that disagree."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import fields, replace
from datetime import date
from typing import Any

import polars as pl

from judge_engine.errors import InputError, suggest
from judge_engine.io.tables import Column, Kind, Source, place, read_table
from judge_engine.saturation.evidence import GRADES, family
from judge_engine.saturation.history import Benchmark, Score

_YEARS = range(1950, 2200)


def _optional(kind: Kind, *aliases: str) -> Column:
    return Column(kind, required=False, aliases=aliases)


_NAME = Column("text", aliases=("benchmark_name", "dataset", "task"))
_SCORES = {
    "benchmark": _NAME,
    "score": Column("number", nullable=True, aliases=("value", "accuracy")),
    "date": _optional("date", "release_date", "publication_date", "paper_date", "released"),
    "model": _optional("text", "model_name", "system", "method"),
    "source": _optional("text", "source_url", "url"),
    "source_family": _optional("text", "provenance"),
}
_BENCHMARKS = {
    "benchmark": replace(_NAME, aliases=(*_NAME.aliases, "name")),
    "chance": _optional("number", "chance_level", "random_baseline"),
    "ceiling": _optional("number", "max_score"),
    "higher_is_better": _optional("flag"),
    "lower_is_better": _optional("flag"),
    "human_baseline": _optional("number", "human", "human_expert"),
    "test_size": _optional("integer", "items"),
    "introduced": _optional("date", "released", "release_date"),
    "saturation_date": _optional("date", "saturated_on"),
    "domain": _optional("text", "subject", "area", "category"),
    "source_family": _optional("text", "provenance"),
    "confidence": _optional("text"),
    "exception": _optional("text"),
    "exclude": _optional("text"),
}


def read_leaderboard(scores: Source, benchmarks: Source, today: date) -> tuple[list[Benchmark], list[str]]:
    """The benchmarks with their scores up to `today`, and notes on what was assumed or left out."""
    table, rows = read_table(benchmarks, _BENCHMARKS), read_table(scores, _SCORES)
    if rows["score"].count() == 0:
        raise InputError(f"{place(scores)} holds no scores. Give one row for each benchmark and model.")
    assume_ceiling = table["ceiling"].count() == 0
    known: dict[str, Benchmark] = {}
    for row in table.iter_rows(named=True):
        where = place(benchmarks, row.pop("line"))
        benchmark = _benchmark(row, where, assume_ceiling)
        if known.setdefault(benchmark.benchmark, benchmark) != benchmark:
            raise InputError(f"{where}: {benchmark.benchmark!r} is listed twice. Keep one of its rows.")

    rows = rows.with_columns(pl.col("benchmark").replace(_respellings(rows["benchmark"].unique(), known)))
    kept = defaultdict(list)
    columns = ["line", "benchmark", *(field.name for field in fields(Score))]
    for line, name, value, day, model, source, source_family in rows.select(columns).iter_rows():
        if name not in known:
            raise InputError(
                f"{place(scores, line)}: the benchmark {name!r} is not in {place(benchmarks)}. "
                f"Add a row for it there, or correct the name. {suggest(name, known) if known else ''}"
            )
        if value is None:
            continue
        if fault := _percentage(known[name], "score", value) or _misdated(day):
            raise InputError(f"{place(scores, line)}: {fault}")
        if day is None or day <= today:
            kept[name].append(
                Score(score=value, date=day, model=model, source=source, source_family=source_family)
            )

    _refuse_fractions(known, rows, scores)
    found = [replace(benchmark, scores=tuple(kept[name])) for name, benchmark in known.items()]
    return found, list(_notes(found, rows, today, assume_ceiling))


def _respellings(names: Iterable[str], known: Collection[str]) -> dict[str, str]:
    """The listed name for each one that differs from it, and from no other, only in letter case."""
    listed = defaultdict(list)
    for name in known:
        listed[name.casefold()].append(name)
    return {name: matches[0] for name in names if len(matches := listed[name.casefold()]) == 1}


def _benchmark(row: dict[str, Any], where: str, assume_ceiling: bool) -> Benchmark:
    higher, lower = row["higher_is_better"], row.pop("lower_is_better")
    stated = higher is not None or lower is not None
    if stated and higher == lower:
        raise InputError(f"{where}: higher_is_better and lower_is_better contradict each other. Keep one.")
    row["higher_is_better"] = (
        higher or lower is False if stated else row["ceiling"] != 0 or (row["chance"] or 0) < 0
    )
    if assume_ceiling:
        row["ceiling"] = float(row["higher_is_better"])
    row["source_family"] = row["source_family"] and family(row["source_family"])
    row["confidence"] = row["confidence"] and row["confidence"].lower()
    benchmark = Benchmark(**row)
    if fault := next(filter(None, _faults(benchmark, stated)), None):
        raise InputError(f"{where}: {fault}")
    return benchmark


def _faults(benchmark: Benchmark, direction_stated: bool) -> Iterator[str | None]:
    start, end = benchmark.introduced, benchmark.saturation_date
    yield from map(_misdated, (start, end))
    yield _percentage(benchmark, "chance", benchmark.chance)
    yield _percentage(benchmark, "human_baseline", benchmark.human_baseline)
    if (
        not direction_stated
        and benchmark.ceiling
        and benchmark.chance
        and benchmark.ceiling < benchmark.chance
    ):
        yield "the ceiling is below chance. If lower scores are better, set higher_is_better to false."
    if benchmark.test_size is not None and benchmark.test_size < 1:
        yield f"test_size is {benchmark.test_size}. Give the number of test items, or leave it empty."
    if start and end and end < start:
        yield f"saturation_date, {end}, comes before introduced, {start}. Correct one of them."
    if benchmark.confidence and benchmark.confidence not in GRADES:
        yield f"confidence is {benchmark.confidence!r}. {suggest(benchmark.confidence, GRADES)}"


def _percentage(benchmark: Benchmark, column: str, value: float | None) -> str | None:
    ceiling = benchmark.ceiling
    if benchmark.higher_is_better and value and ceiling and ceiling <= 1 < value:
        return (
            f"{column} is {value:g}, but the ceiling of {benchmark.benchmark!r} is {ceiling:g}. If it is a "
            "percentage, divide by 100, or give the benchmark's ceiling (100) and chance in percent too."
        )
    return None


def _misdated(day: date | None) -> str | None:
    return (
        f"the year of {day} is not plausible. Correct the date." if day and day.year not in _YEARS else None
    )


def _refuse_fractions(known: Mapping[str, Benchmark], rows: pl.DataFrame, scores: Source) -> None:
    best = rows.group_by("benchmark", maintain_order=True).agg(pl.col("score").max(), pl.col("line").first())
    for name, score, line in best.drop_nulls().iter_rows():
        if known[name].ceiling == 100 and 0 < score <= 1:
            raise InputError(
                f"{place(scores, line)}: no score of {name!r} is above 1, but its ceiling is 100. "
                "Give its scores and chance as fractions, with a ceiling of 1. (85% is read as 0.85.)"
            )


def _notes(
    benchmarks: list[Benchmark], rows: pl.DataFrame, today: date, assume_ceiling: bool
) -> Iterator[str]:
    if assume_ceiling:
        yield "No ceiling is given, so it is taken as 1, or 0 where lower is better."
    counts = {
        "Rows without a score, left out": rows["score"].is_null(),
        "Scores without a date, used for the saturation index but not for records": (
            rows["date"].is_null() & rows["score"].is_not_null()
        ),
        f"Scores dated after {today}, left out": rows["date"] > today,
    }
    for what, mask in counts.items():
        if mask.any():
            yield f"{what}: {mask.sum():,} (the first is on line {rows['line'].filter(mask)[0]})."
    beyond = [
        each.benchmark
        for each in benchmarks
        if each.ceiling is not None and any(each.sign * (row.score - each.ceiling) > 0 for row in each.scores)
    ]
    if beyond:
        yield f"Scores pass the ceiling of {', '.join(beyond)}. Check the units and the direction."
