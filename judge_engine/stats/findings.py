"""The one rule by which an estimate becomes something that a page or a terminal may state."""

from dataclasses import dataclass
from math import isnan, sqrt
from typing import Literal

import scipy

from judge_engine.stats.significance import Interval, t_interval

LEVEL = 0.05
"""Where there is no effect, at most this share of runs state one."""

Unit = Literal["model", "benchmark", "item", "transcript", "shuffle"]
Verdict = Literal["above", "below", "unclear", "too_little"]

FEWEST: dict[Unit, int] = {"model": 6, "benchmark": 6, "item": 10, "transcript": 10, "shuffle": 20}
"""On fewer, a test rests more on its assumptions than on its data, and no verdict is given.
Six is the fewest that can pass a sign test."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Finding:
    """An estimate that knows its test, what it was compared with, and how much evidence it rests on."""

    estimate: Interval
    """With its 95% interval and any p-value, as if nothing else had been tested."""
    test: str
    against: str
    n: int
    unit: Unit
    """What `n` counts: the things that the test takes to be independent."""
    null: float = 0.0
    """The value if there is no effect."""
    among: int = 1
    """How many findings answer the same question, and so share the level."""
    design_effect: float = 1.0
    """How much larger a t-test's variance is than it would be if the units were independent."""

    @property
    def enough(self) -> bool:
        return self.n >= FEWEST[self.unit]

    @property
    def adjusted(self) -> Interval:
        """By Bonferroni's rule. Unlike Holm's it has intervals, so a chart can show the test that decides."""
        value, low, high, p = self.estimate
        if not self.enough:
            return Interval(value)
        if self.design_effect > 1 and low < high:
            se = (high - value) / scipy.special.stdtrit(self.n - 1, 1 - LEVEL / 2)
            value, low, high, p = t_interval(value, se * sqrt(self.design_effect), self.n - 1)
        alone, shared = (scipy.special.stdtrit(self.n - 1, LEVEL / 2 / tests) for tests in (1, self.among))
        low, high = (value + float(shared / alone) * (end - value) for end in (low, high))
        return Interval(value, low, high, min(p * self.among, 1.0))

    @property
    def verdict(self) -> Verdict:
        """Where the true value lies from `null`. The p-value decides or, if there is none, the interval."""
        if not self.enough:
            return "too_little"
        value, low, high, p = self.adjusted
        clear = (low > self.null or high < self.null) if isnan(p) else p < LEVEL
        return "unclear" if not clear else "above" if value > self.null else "below"

    @property
    def clear(self) -> bool:
        return self.verdict in ("above", "below")
