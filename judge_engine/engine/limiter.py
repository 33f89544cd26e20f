"""The limiter: a quota's buckets, shared by everyone who draws on that quota.

This is the generic cell rate algorithm. A cost is in seconds, the time that the quota takes to earn it, and
a bucket is the time at which all that was taken from it will have been earned.
"""

from collections.abc import Sequence
from typing import Protocol

from judge_engine.engine.clock import Clock

BURST_S = 0.5
"""How far sending may run ahead of the quota. Providers may enforce a minute's limit over one second."""

BUCKETS = 3
"""Requests, tokens and output tokens."""


class Limiter(Protocol):
    def take(self, costs: Sequence[float], corrections: Sequence[float]) -> float:
        """Correct earlier costs, then take these and return 0, or return the seconds to wait first.

        A cost above the burst goes when its bucket is full, and leaves a debt.
        """

    def pause(self, seconds: float) -> None:
        """Let nothing go for this long."""


class LocalLimiter:
    def __init__(self, clock: Clock) -> None:
        self._now = clock.now
        self._earned = [0.0] * BUCKETS
        self._resume = 0.0

    def take(self, costs: Sequence[float], corrections: Sequence[float]) -> float:
        now = self._now()
        earned = self._earned
        wait = self._resume - now
        for bucket, cost in enumerate(costs):
            earned[bucket] = max(now, earned[bucket] + corrections[bucket])
            if cost:
                wait = max(wait, earned[bucket] - now + min(cost, BURST_S) - BURST_S)
        if wait > 1e-6:
            return wait
        for bucket, cost in enumerate(costs):
            earned[bucket] += cost
        return 0.0

    def pause(self, seconds: float) -> None:
        self._resume = max(self._resume, self._now() + seconds)
