"""How many calls may be in flight, unless `concurrency` says.

A slow provider needs hundreds, and a server with one slot would let them time out in its queue. The window
starts small, and takes the larger of two sizes that the replies show to be safe:

- By Little's law, n calls in flight at a server that gives r replies a second take n / r seconds each. So
  r·t is safe for an acceptable wait t: a multiple of the quickest reply, and well short of the timeout. While
  the server has room, this multiplies the window in each round trip. Once it is full, r stops rising.
- A reply that overtakes m earlier calls shows that the server works on more than m at once. This measures a
  server whose replies vary so much in length that the quickest says little.
"""

import os
from bisect import bisect_left
from math import ceil, inf
from typing import NamedTuple

from judge_engine.config.judge import JudgeSettings
from judge_engine.engine.clock import Clock
from judge_engine.providers.records import ProviderError

MOST_IN_FLIGHT = 1000
_FIRST_SIZE = 8
_SLOW_REPLY_S = 75.0
"""The first calls fit within the timeout even if they are served in turn, and each takes this long."""
_GAIN = 16
"""The most calls in flight for each one that the server is known to work on."""
_SHORTEST_WAIT_S = 0.05
_REORDERING_S = 0.1
"""Calls that are sent closer together than this may reach the server in another order."""
_OPENING_S = 1.0
_FIRST_RISE_S, _QUICKEST_RISE_S = 0.25, 0.004
_REFUSALS = 3
"""So many requests in a row are turned away by a full server, and seldom by chance."""
_RELIEF = {"timeout": 0.02, "overloaded": 0.25}
"""What each reply adds to the ceiling that such an error set. A timeout may be billed, so it adds less."""


class Flight(NamedTuple):
    """How things stood when a call was sent."""

    number: int
    sent_at: float
    in_flight: int
    replies: int


class Window:
    def __init__(self, settings: JudgeSettings, clock: Clock) -> None:
        self._now, self._fixed, self._timeout_s = clock.now, settings.concurrency, settings.timeout_s
        self.most = MOST_IN_FLIGHT
        self._sent_at: list[float] = []
        self._requests = self._replies = self._last_refused = self._refusals = 0
        self.quickest_s = inf
        self.restart()

    def restart(self) -> None:
        """Forget how much the server can take."""
        self._size = max(1, min(_FIRST_SIZE, int(self._timeout_s / _SLOW_REPLY_S)))
        self._ceiling, self._relief = inf, 0.0
        self._slots = self._peak = 0
        self._typical_s = self._rise_at = 0.0

    def wait_s(self) -> float:
        """Until another call may go. It is infinite if only a reply can make room."""
        in_flight = len(self._sent_at)
        if in_flight >= (self._fixed or min(self._size, self._ceiling // 1, self.most)):
            return inf
        return 0.0 if in_flight < self._peak else max(0.0, self._rise_at - self._now())

    def enter(self, *, limited: bool) -> Flight:
        """The first call goes alone, to bring the limits or show that the key is wrong. Where none is known,
        calls then rise one by one and ever faster, so that the first 429 is heard before many have met it.
        """
        self._sent_at.append(now := self._now())
        if (in_flight := len(self._sent_at)) > self._peak:
            self._peak = in_flight
            rise_s = 0.0 if limited else max(_QUICKEST_RISE_S, _FIRST_RISE_S / in_flight)
            self._rise_at = now + (_OPENING_S if in_flight == 1 else rise_s)
        self._requests += 1
        return Flight(self._requests, now, in_flight, self._replies)

    def leave(self, flight: Flight) -> None:
        del self._sent_at[bisect_left(self._sent_at, flight.sent_at)]
        self._rise_at = 0.0

    def earlier(self, flight: Flight, seconds: float) -> int:
        """The calls in flight that were sent more than so long before this one."""
        return bisect_left(self._sent_at, flight.sent_at - seconds)

    def replied(self, flight: Flight, latency_s: float, *, usable: bool) -> None:
        """Only a usable reply widens the window, so that a useless judge is stopped after few calls."""
        self._replies += 1
        self.quickest_s = min(self.quickest_s, latency_s)
        if self._fixed:
            return
        self._typical_s += (latency_s - self._typical_s) / min(self._replies, 20)
        # A server that shares its time among all its calls lets them overtake, but slows down.
        if usable and self._typical_s < self._timeout_s / 2:
            self._slots = max(self._slots, self.earlier(flight, _REORDERING_S))
        rate = (self._replies - flight.replies) / max(latency_s, 1e-3)
        by_rate = rate * max(_SHORTEST_WAIT_S, self.quickest_s * self._gain(self.quickest_s, least=1.5))
        size = ceil(max(by_rate, self._slots * self._gain(self._typical_s, least=2), 2))
        self._size = size if usable else min(size, self._size)
        self._ceiling += self._relief
        if self._relief == _RELIEF["timeout"] and latency_s < self._timeout_s / 6:
            self._ceiling = max(self._ceiling, 2 * flight.in_flight)

    def failed(self, flight: Flight, error: ProviderError) -> None:
        """Keep under the number in flight that a server turned away, or could not get through in time."""
        if error.kind == "overloaded":
            self._refusals = self._refusals + 1 if flight.number == self._last_refused + 1 else 1
            self._last_refused = flight.number
            if self._refusals >= _REFUSALS:
                self._keep_under(flight.in_flight - 1, error)
        elif error.kind == "timeout":
            waited_s, passed = self._now() - flight.sent_at, self._replies - flight.replies
            # A call that hung while a whole window passed it was in no queue.
            if waited_s > self._timeout_s / 2 and passed < flight.in_flight:
                self._slots = 0
                self._keep_under(passed * 2 / 3, error)

    def _gain(self, reply_s: float, least: float) -> float:
        """How many replies this long may wait in one line. `least` lets the window grow even so."""
        return max(least, min(_GAIN, self._timeout_s / 3 / max(reply_s, 1e-3)))

    def _keep_under(self, ceiling: float, error: ProviderError) -> None:
        self._ceiling, self._relief = max(1, min(self._ceiling, ceiling)), _RELIEF[error.kind]


def most_in_flight(judges: int) -> int:
    """Each call in flight holds a socket, and a process may open only so many files."""
    files = os.sysconf("SC_OPEN_MAX") if hasattr(os, "sysconf") else -1
    return MOST_IN_FLIGHT if files < 0 else max(1, min(MOST_IN_FLIGHT, 3 * files // 4 // judges))
