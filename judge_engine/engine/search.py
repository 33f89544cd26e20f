"""Finding a rate limit that the provider does not state, from as few 429s as can be."""

from dataclasses import dataclass
from math import exp, inf

from judge_engine.engine.clock import Clock

_LEAST_MARGIN = 0.015
_MOST_PATIENCE = 300
_HASTY_PATIENCE = 70
_CATCH_UP_S = 0.02
"""Timers fire late, so this much lost time may be made up."""
_LONGEST_BACKOFF_S = 15.0
_DOUBTING = range(6, 30)
"""The marks at which the measure is doubted. A short span earns one, and an early 429 two."""


@dataclass(slots=True)
class _Span:
    """What was admitted between one 429 and the next."""

    calls: int = 0
    amount: float = 0.0
    seconds: float = inf
    gain: float = 0.0
    """The logarithm of its latest rate, over the rate that was measured before it."""


class RateSearch:
    """Spaces calls evenly by their amounts, in whatever unit the limit counts.

    The provider's bucket is empty at each 429, so the m calls that it admits between two measure its rate r,
    to within one call. The nth call after that goes at r·exp(δ((n/p)³ - 1)). A rough measure is undercut by
    much and tested soon, a good one by little and seldom: δ is about 1/m, and the patience p about 4m.

    Under a real limit the spans grow, and no 429 comes early, while the rate is below r. Where 429s come at
    any rate, to follow the measure would choke the run, so for a while it is doubled.
    """

    def __init__(self, clock: Clock) -> None:
        self._now = clock.now
        self._since = -inf
        self._last, self._current = _Span(), _Span()
        self._marks = self._backoffs = 0
        self._least_rate = self._growth_s = self._empty_at = 0.0

    def wait_s(self, amount: int) -> float:
        """Until the bucket has earned this amount."""
        if self._since == -inf:
            return 0.0
        wait_s = self._empty_at + self._spacing_s(amount) - self._now()
        return wait_s if wait_s > 1e-6 else 0.0

    def send(self, amount: int) -> None:
        if self._since == -inf:
            return
        last, current, spacing_s = self._last, self._current, self._spacing_s(amount)
        current.calls += 1
        current.amount += amount
        self._empty_at = max(self._empty_at + spacing_s, self._now() - _CATCH_UP_S)
        # A span that had to speed up much may have let the bucket run over, and so measured too little.
        patience = 2 + min(4 * last.calls, _HASTY_PATIENCE if last.gain > 0.2 else _MOST_PATIENCE)
        step = min(3 * self._margin * current.calls**2 / patience**3, spacing_s / self._growth_s, 0.5)
        current.gain += step

    def refuse(self, amount: int, sent_at: float) -> None:
        last, current = self._last, self._current
        if sent_at <= self._since:  # It was on its way when the last span ended, and counted as admitted.
            last.calls, last.amount = max(0, last.calls - 1), last.amount - amount
            return
        now = self._now()
        # Whatever is sent while a 429 travels is refused too, so the rate may not grow much in that time.
        round_trip_s = min(max(now - sent_at, 0.02), 0.5)
        self._growth_s = 15 * round_trip_s
        if self._since == -inf:
            self._least_rate = amount / round_trip_s / 2
        elif current.calls <= 1:  # Nothing got through, so the last span has not ended after all.
            last.seconds += now - self._since
            self._backoffs += 1
        else:
            self._weigh(current)
            self._last = _Span(current.calls - 1, current.amount - amount, now - self._since, current.gain)
            self._backoffs = 0
        self._since, self._current = now, _Span(gain=-self._margin)
        backoff_s = self._spacing_s(amount) * (2 ** min(self._backoffs, 30) - 1)
        self._empty_at = now + min(backoff_s, _LONGEST_BACKOFF_S)

    def _spacing_s(self, amount: int) -> float:
        return amount / self._rate / exp(self._current.gain)

    @property
    def _margin(self) -> float:
        return _LEAST_MARGIN + 1 / (2 + self._last.calls)

    @property
    def _rate(self) -> float:
        doubt = 2 if self._marks in _DOUBTING else 1
        return max(self._least_rate, doubt * self._last.amount / self._last.seconds)

    def _weigh(self, ended: _Span) -> None:
        """Judge the rate by how a span ended. One that held is not lowered by a span with idle time in it."""
        telling, early = ended.calls > 3, ended.gain < 0
        self._least_rate = self._rate if telling and not early else self._rate / 2
        if self._marks in _DOUBTING:
            self._marks = (self._marks + 1) % _DOUBTING.stop
        elif not early and ended.calls > 50:
            self._marks = 0
        elif telling:
            self._marks += 1 + early
