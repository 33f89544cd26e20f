"""The saturation index of Akhtar et al. (2026), "When AI Benchmarks Plateau", arXiv:2602.16763."""

import math
from bisect import bisect_right
from dataclasses import dataclass

LEADERS = 5
LEVELS = ("very_low", "low", "moderate", "high", "very_high")
_CUTS = (0.01, 0.3, 0.7, 0.9)


@dataclass(frozen=True, slots=True)
class SaturationIndex:
    """How far evaluation noise hides the differences among a benchmark's five leaders."""

    se: float
    spread: float
    """R: the distance from the best score to the fifth, in units of `se`."""

    @property
    def index(self) -> float:
        return math.exp(-(self.spread**2))

    @property
    def level(self) -> str:
        return LEVELS[bisect_right(_CUTS, self.index)]

    @property
    def saturated(self) -> bool:
        return self.level in ("high", "very_high")

    @property
    def leaders_similar(self) -> bool:
        return self.spread <= 1.96


def saturation_index(best: float, fifth: float, test_size: int, *, exponent: float = 0.5) -> SaturationIndex:
    """index = exp(−R²), with R = |s₁ − s₅| / SE and SE² = (s₁(1 − s₁) + s₅(1 − s₅)) / n^exponent.

    Scores are fractions. An exponent below 1 damps the effect of the test's size n.
    Where SE is 0, the index is 1 for equal scores and 0 otherwise.
    """
    se = math.sqrt((best * (1 - best) + fifth * (1 - fifth)) / test_size**exponent)
    distance = abs(best - fifth)
    return SaturationIndex(se, distance / se if se else math.inf if distance else 0.0)
