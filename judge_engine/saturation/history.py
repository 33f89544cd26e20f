"""A benchmark's scores over time: its records, and how much of the gap to the ceiling each one closed."""

import datetime
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, TypeAlias

Ceiling: TypeAlias = Literal["theoretical", "human"]

DAYS_PER_MONTH = 30.4375


@dataclass(frozen=True, slots=True, kw_only=True)
class Score:
    score: float
    date: datetime.date | None = None
    """When the capability existed. An undated score counts toward the saturation index only."""
    model: str | None = None
    source: str | None = None
    source_family: str | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Benchmark:
    """One row of the benchmarks table, with its scores."""

    benchmark: str
    scores: tuple[Score, ...] = ()
    higher_is_better: bool = True
    chance: float | None = None
    ceiling: float | None = None
    human_baseline: float | None = None
    test_size: int | None = None
    introduced: datetime.date | None = None
    saturation_date: datetime.date | None = None
    domain: str | None = None
    source_family: str | None = None
    confidence: str | None = None
    exception: str | None = None
    """Why it is let in although its source, or its source's minimum of records, would keep it out."""
    exclude: str | None = None
    """Why it is kept out although the rules would let it in."""

    @property
    def sign(self) -> int:
        return 1 if self.higher_is_better else -1

    def top(self, ceiling: Ceiling) -> float | None:
        return self.human_baseline if ceiling == "human" else self.ceiling

    def gap(self, score: float, ceiling: Ceiling) -> float | None:
        """1 − (score − chance) / (ceiling − chance), unclipped; None unless the ceiling beats chance."""
        top = self.top(ceiling)
        if top is None or self.chance is None or self.sign * (top - self.chance) <= 0:
            return None
        return (top - score) / (top - self.chance)


@dataclass(frozen=True, slots=True)
class Record:
    """A score that beat every earlier one."""

    date: datetime.date
    model: str | None
    score: float
    gap: float | None


def envelope(benchmark: Benchmark, ceiling: Ceiling) -> list[Record]:
    """Each date's best score, then only strict improvements. Of equals, the first name is shown."""
    dated = [(each.date, -benchmark.sign * each.score, each) for each in benchmark.scores if each.date]
    records: list[Record] = []
    for day, _, each in sorted(dated, key=lambda row: (*row[:2], row[2].model or "")):
        if not records or benchmark.sign * (each.score - records[-1].score) > 0:
            records.append(Record(day, each.model, each.score, benchmark.gap(each.score, ceiling)))
    return records


def first_reaching(records: Iterable[Record], closure: float) -> datetime.date | None:
    """The date of the first record that closed this share of the gap."""
    # Rounded, so that a score of exactly the target is not lost to floating point.
    reaching = (each for each in records if each.gap is not None and round(1 - each.gap, 12) >= closure)
    return next((each.date for each in reaching), None)


def months_between(start: datetime.date, end: datetime.date) -> float:
    return (end - start).days / DAYS_PER_MONTH
