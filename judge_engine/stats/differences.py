"""Differences between two models, in which the errors that both share have cancelled."""

from dataclasses import dataclass

import numpy as np
import scipy

from judge_engine.stats.arrays import Floats, Integers
from judge_engine.stats.bounds import Bounds, from_log_odds, to_log_odds

MOST_GROWTH = 100
"""A difference that needs more than this many times the items is as good as none."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Differences:
    """Parallel arrays of estimates, each with a Student-t error. NaN where the data give none."""

    value: Floats
    se: Floats
    dof: Floats
    items: Floats
    """How many items the estimate rests on."""
    sampling: Floats
    """The part of the variance that more items would remove."""
    most_items: float = np.inf
    """How many items the design can make use of."""
    log_odds: bool = False
    """Log-odds get Wilson's interval, whose half-width on their scale is 2 asinh(t · se / 2).

    Their standard error grows faster than the lead does, so ± t · se would never settle 100 wins to none.
    """
    bounded: tuple[Floats, Bounds] | None = None
    """For a scale with bounds: where the other model stands in log-odds, and those bounds.

    A difference is then tested in log-odds, and told as the move that it would make from there.
    """

    def interval(self) -> tuple[Floats, Floats, Floats]:
        """The estimate, and the ends of its 95% interval."""
        reach = scipy.special.stdtrit(self.dof, 0.975) * self.se
        reach = 2 * np.arcsinh(reach / 2) if self.log_odds else reach
        return (
            self._as_given(self.value),
            self._as_given(self.value - reach),
            self._as_given(self.value + reach),
        )

    def chance_above(self, level: float = 0.0) -> Floats:
        """The chance that the difference exceeds `level`, under a flat prior: one minus a one-sided p."""
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.asarray(scipy.special.stdtr(self.dof, self._distance(level) / self.se))

    def more_items(self) -> Floats:
        """How many further items would move 0 out of the interval, if the estimate held. Infinite if none."""
        allowed = (self._distance(0) / scipy.special.stdtrit(self.dof, 0.975)) ** 2
        room = allowed - (self.se**2 - self.sampling)
        with np.errstate(divide="ignore", invalid="ignore"):
            growth = np.where(room <= 0, np.inf, self.sampling / room)
        more = np.ceil(np.clip(growth - 1, 0, MOST_GROWTH) * self.items)
        return np.where((growth > MOST_GROWTH) | (self.items + more > self.most_items), np.inf, more)

    def _as_given(self, gap: Floats) -> Floats:
        if self.bounded is None:
            return gap
        start, bounds = self.bounded
        return from_log_odds(start + gap, bounds) - from_log_odds(start, bounds)

    def _distance(self, level: float) -> Floats:
        gap = self.value - level
        if self.bounded and level:
            start, bounds = self.bounded
            gap = self.value + start - to_log_odds(from_log_odds(start, bounds) + level, bounds)
        return np.asarray(2 * np.sinh(np.clip(gap / 2, -300, 300))) if self.log_odds else gap


def paired(gaps: Floats, step: float) -> Differences:
    """The mean of one gap for each item.

    The spread counts one further item that is `step` from the mean, so that gaps that are all alike, as when
    a behaviour is rare, do not look certain.
    """
    items = len(gaps) or np.nan
    mean, dof = gaps.sum() / items, items - 1 or np.nan
    variance = np.array([(np.sum((gaps - mean) ** 2) + step**2) / dof / items])
    return Differences(
        value=np.array([mean]),
        se=np.sqrt(variance),
        dof=np.array([dof]),
        items=np.array([items]),
        sampling=variance,
    )


def variance_between(covariance: Floats, one: Integers, other: Integers) -> Floats:
    variance = covariance[one, one] + covariance[other, other] - 2 * covariance[one, other]
    return np.asarray(np.maximum(variance, 0))


def prediction_covariance(prediction: Floats, scale: Floats, capability: Floats) -> Floats:
    """What the errors of predictions share, whichever protocol made them from references of this capability.

    Every protocol learns a level and a slope from the references, and an error in those moves all of its
    predictions together. So the errors are given the correlation that a fitted line's would have:
    h_ab / √((1 + h_aa)(1 + h_bb)), where h_ab = 1/n + (θ_a − θ̄)(θ_b − θ̄) / Σ(θ − θ̄)² over n references. The
    rest of each `scale` is the model's own style and luck, which does not cancel.
    """
    distance = (prediction - capability.mean()) / np.linalg.norm(capability - capability.mean())
    line = np.eye(len(prediction)) + 1 / len(capability) + np.outer(distance, distance)
    unit = scale / np.sqrt(np.diag(line))
    return np.asarray(line * np.outer(unit, unit))


def sign_test(lost: int, gained: int) -> float:
    """McNemar's exact test: the chance of losing so many items, were gains as likely as losses."""
    return float(scipy.special.bdtr(gained, lost + gained, 0.5))
