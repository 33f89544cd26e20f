"""The projection, replayed on the histories it is given, against "no change".

On each 1 January and 1 July, a benchmark that was scored in the last half-year and is short of the target is
projected from the scores dated up to then.
"""

from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from statistics import median
from typing import TypeAlias

import numpy as np

from judge_engine.saturation.history import DAYS_PER_MONTH, Record, first_reaching, months_between
from judge_engine.saturation.projection import Trend, trend
from judge_engine.stats.findings import Finding
from judge_engine.stats.significance import NAN, Interval, clustered_mean

HORIZONS_MONTHS = (6, 12, 24)

History: TypeAlias = tuple[Sequence[Record], Sequence[date]]
"""A benchmark's records, and the sorted days on which it has a score."""


@dataclass(frozen=True, slots=True)
class Horizon:
    """Mean absolute errors in gap closure, some months ahead, where the benchmark was still being scored."""

    months: int
    forecasts: int
    benchmarks: int
    error: float
    no_change_error: float
    gain_low: float | None
    gain_high: float | None
    """The 95% interval of `no_change_error − error`, clustered by benchmark."""

    @property
    def gain(self) -> Finding:
        low, high = (NAN if end is None else end for end in (self.gain_low, self.gain_high))
        return Finding(
            estimate=Interval(self.no_change_error - self.error, low, high),
            test="Paired t-test",
            against="“no change”",
            n=self.benchmarks,
            unit="benchmark",
            among=len(HORIZONS_MONTHS),
        )


@dataclass(frozen=True, slots=True)
class Backtest:
    """Errors by horizon, and where the true dates fell against the projected intervals."""

    horizons: tuple[Horizon, ...]
    early: int
    inside: int
    late: int
    undecided: int
    """The scores end before the target is reached and before the interval does."""
    median_error_months: float | None
    """Over the projected dates of benchmarks that went on to reach the target."""


def backtest(histories: Sequence[History], target: float) -> Backtest:
    replays = [list(_replay(history, target)) for history in histories]
    outcomes: Counter[str] = Counter()
    errors = []
    for (records, days), replay in zip(histories, replays, strict=True):
        reached = first_reaching(records, target)
        for _, fitted in replay:
            middle, low, high = (day or date.max for day in fitted.dates(target))
            if reached:
                outcomes["early" if reached < low else "late" if reached > high else "inside"] += 1
                if middle < date.max:
                    errors.append(abs(months_between(middle, reached)))
            else:
                outcomes["late" if days[-1] > high else "undecided"] += 1
    horizons = (_horizon(histories, replays, months) for months in HORIZONS_MONTHS)
    return Backtest(
        horizons=tuple(filter(None, horizons)),
        **{name: outcomes[name] for name in ("early", "inside", "late", "undecided")},
        median_error_months=median(errors) if errors else None,
    )


def _replay(history: History, target: float) -> Iterator[tuple[date, Trend]]:
    records, days = history
    end = first_reaching(records, target) or days[-1]
    # Each half-year's last score, keyed by the first day of the next half-year.
    origins = {date(day.year + (day.month > 6), 1 if day.month > 6 else 7, 1): day for day in days}
    for origin, as_of in origins.items():
        if origin < end and (fitted := trend(records, as_of)):
            yield origin, fitted


def _horizon(
    histories: Sequence[History], replays: Sequence[Sequence[tuple[date, Trend]]], months: int
) -> Horizon | None:
    totals = []
    for (records, days), replay in zip(histories, replays, strict=True):
        errors = []
        for origin, fitted in replay:
            if (day := origin + timedelta(months * DAYS_PER_MONTH)) <= days[-1]:
                truth = 1 - (records[bisect_right(records, day, key=lambda each: each.date) - 1].gap or 0)
                errors.append((1, abs(fitted.closure_on(day) - truth), abs(fitted.closure - truth)))
        if errors:
            totals.append(np.sum(errors, axis=0))
    if not totals:
        return None
    count, ours, no_change = np.sum(totals, axis=0).tolist()
    forecasts, own, others = np.array(totals).T
    low, high = (None if np.isnan(end) else end for end in clustered_mean(others - own, forecasts)[1:3])
    return Horizon(months, int(count), len(totals), ours / count, no_change / count, low, high)
