"""Halving times: which benchmarks count, the intervals between their records, and the pooled median."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from judge_engine.saturation.evidence import family
from judge_engine.saturation.history import Benchmark, Record, months_between
from judge_engine.saturation.settings import SaturationSettings

GAP_FLOOR = 0.001
DRAWS = 2000


@dataclass(frozen=True, slots=True)
class RecordInterval:
    """Two consecutive records. A gap that decays exponentially halves in months / log₂(before / after)."""

    start: date
    end: date
    gap_before: float
    gap_after: float
    halving_months: float


@dataclass(frozen=True, slots=True)
class Halving:
    """Halving times pooled over benchmarks: the median, the quartiles and the median's 95% interval."""

    benchmarks: int
    intervals: int
    median_months: float | None = None
    q25_months: float | None = None
    q75_months: float | None = None
    low_months: float | None = None
    high_months: float | None = None


def exclusion(
    benchmark: Benchmark, records: Sequence[Record], settings: SaturationSettings
) -> tuple[str, str] | None:
    """The first rule that keeps a benchmark out of the pool: its name, and the reason in words."""
    source = benchmark.source_family
    column = "human_baseline" if settings.ceiling == "human" else "ceiling"
    needed = 3 if source == "tdc" and not benchmark.exception else 2
    if benchmark.exclude:
        return "excluded_by_exception", benchmark.exclude
    if settings.domains and (benchmark.domain or "").casefold() not in map(str.casefold, settings.domains):
        return "other_domain", "It is outside the chosen domains."
    if (source or "manual") not in map(family, settings.sources) and not benchmark.exception:
        return "unapproved_source", (
            f"Its source, {source or 'manual'}, is not approved. Approve it, or document an exception."
        )
    if benchmark.chance is None:
        return "no_chance_baseline", "It has no chance level."
    if benchmark.top(settings.ceiling) is None:
        return f"no_{column}", f"It has no {column.replace('_', ' ')}."
    if benchmark.gap(benchmark.chance, settings.ceiling) is None:
        return f"{column}_not_above_chance", f"Its {column.replace('_', ' ')} is no better than chance."
    if len(records) < needed:
        return "too_few_records", f"It has {len(records)} of the {needed} dated records needed."
    return None


def intervals(records: Sequence[Record]) -> list[RecordInterval]:
    """The intervals that end at or above the gap floor, below which the ratio of gaps means little."""
    return [
        RecordInterval(
            a.date, b.date, a.gap, b.gap, months_between(a.date, b.date) / math.log2(a.gap / b.gap)
        )
        for a, b in pairwise(records)
        if a.gap is not None and b.gap is not None and round(b.gap, 12) >= GAP_FLOOR and a.gap / b.gap > 1
    ]


def pool(benchmarks: Sequence[Sequence[RecordInterval]], seed: int) -> Halving:
    """Pool all intervals. Those of one benchmark are dependent, so the bootstrap draws whole benchmarks."""
    groups = [group for group in benchmarks if group]
    if not groups:
        return Halving(0, 0)
    months = np.array([each.halving_months for group in groups for each in group])
    sizes = [len(group) for group in groups]
    quartiles = np.percentile(months, [50, 25, 75]).tolist()
    if len(groups) == 1:
        return Halving(1, len(months), *quartiles)
    medians = [np.median(months.repeat(times.repeat(sizes))) for times in resample(len(groups), seed)]
    return Halving(len(groups), len(months), *quartiles, *np.percentile(medians, [2.5, 97.5]).tolist())


def resample(benchmarks: int, seed: int) -> NDArray[np.int64]:
    """How often each benchmark is drawn, in each bootstrap draw."""
    return np.random.default_rng(seed).multinomial(benchmarks, np.full(benchmarks, 1 / benchmarks), DRAWS)
