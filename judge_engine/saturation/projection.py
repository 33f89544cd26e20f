"""When a benchmark will have closed a given share of its gap.

Scores follow S-curves, so progress is measured as y = logit(gap closure), and each record is a jump in y.
Over the last two years the jumps j sum to S, which gives a pace r = S / months. A remaining distance D then
takes D / r months. If records arrive as a compound Poisson process, a stretch of length L is timed with a
squared coefficient of variation near c / L, where c = Σj² / S. Both the stretch seen and the stretch to come
are uncertain, and the pace itself drifts, so

    ln(months) ~ Normal(ln(D / r), c / S + c / D + DRIFT²).
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from itertools import pairwise
from statistics import NormalDist

from judge_engine.saturation.history import DAYS_PER_MONTH, Record, months_between

LEVEL = 0.8
WINDOW_MONTHS = 24
MIN_MONTHS = 3
MIN_RECORDS = 3
DRIFT = 0.5
MAX_MONTHS = 600
# The logit magnifies noise near chance and near the ceiling.
_LOWEST, _HIGHEST = 0.02, 0.9999


@dataclass(frozen=True, slots=True)
class Trend:
    as_of: date
    """The last day with a score. Later silence may only mean that nobody ran the benchmark."""
    closure: float
    pace: float
    """r, in logits a month; 0 when no record fell in the window."""
    seen: float
    """S."""
    jump: float
    """c."""
    records: int
    """How many records the pace rests on: those in the window, and the one that they rose from."""

    def closure_on(self, day: date) -> float:
        rise = self.pace * months_between(self.as_of, day)
        start = _logit(self.closure)
        return self.closure + _expit(start + rise) - _expit(start)

    def dates(self, target: float) -> tuple[date | None, ...]:
        """The median date of reaching `target`, then the interval's ends. None is more than 50 years off."""
        if not self.pace:
            return None, None, None
        distance = max(_logit(target) - _logit(self.closure), 1e-9)
        # The wait for one last record is exponential, so its coefficient of variation stops at 1.
        spread = math.sqrt(self.jump / self.seen + min(self.jump / distance, 1) + DRIFT**2)
        factor = math.exp(NormalDist().inv_cdf((1 + LEVEL) / 2) * spread)
        # However short the distance, it takes a record to cover it.
        median = max(distance, self.jump / 2) / self.pace
        return tuple(
            self.as_of + timedelta(months * DAYS_PER_MONTH) if months <= MAX_MONTHS else None
            for months in (median, median / factor, median * factor)
        )


def trend(records: Sequence[Record], as_of: date) -> Trend | None:
    """The recent pace, from the records up to `as_of`. None when they are too few or too close together."""
    known = [(each.date, 1 - each.gap) for each in records if each.gap is not None and each.date <= as_of]
    if len(known) < MIN_RECORDS or (age := months_between(known[0][0], as_of)) < MIN_MONTHS:
        return None
    jumps = [
        _logit(after) - _logit(before)
        for (_, before), (day, after) in pairwise(known)
        if months_between(day, as_of) < WINDOW_MONTHS
    ]
    seen = sum(jumps)
    jump = sum(each**2 for each in jumps) / seen if seen else 0.0
    return Trend(as_of, known[-1][1], seen / min(age, WINDOW_MONTHS), seen, jump, len(jumps) + 1)


def _logit(closure: float) -> float:
    closure = min(max(closure, _LOWEST), _HIGHEST)
    return math.log(closure / (1 - closure))


def _expit(logit: float) -> float:
    return 1 / (1 + math.exp(-logit))
