"""A scale with two ends, such as a benchmark's score, is fitted in log-odds, which have none."""

import numpy as np
import scipy

from judge_engine.stats.arrays import Floats

Bounds = tuple[float, float]

_INSIDE = 0.005
"""How far a value at an end is moved in, at most, as a share of the scale."""


def to_log_odds(values: Floats, bounds: Bounds) -> Floats:
    """A value at or beyond an end gives an infinity."""
    low, high = bounds
    return np.asarray(scipy.special.logit(np.clip((values - low) / (high - low), 0, 1)))


def from_log_odds(log_odds: Floats, bounds: Bounds) -> Floats:
    low, high = bounds
    return np.asarray(low + (high - low) * scipy.special.expit(log_odds))


def measured_log_odds(values: Floats, se: Floats, bounds: Bounds) -> tuple[Floats, Floats]:
    """Measurements and their standard errors. One at an end is moved in, but stays beyond all the others."""
    low, high = bounds
    share = (values - low) / (high - low)
    below, above = (np.min(room / 2, where=room > 0, initial=_INSIDE) for room in (share, 1 - share))
    share = np.clip(share, below, 1 - above)
    # As in Wilson's interval, which unlike the tangent stays moderate beside an end.
    return scipy.special.logit(share), 2 * np.arcsinh(se / (high - low) / (2 * share * (1 - share)))
