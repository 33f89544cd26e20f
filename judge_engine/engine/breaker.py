"""A circuit breaker: what to do when every call to a judge fails.

Errors come back at once and replies take long, so a few errors in a row say nothing. A streak is therefore
counted in the order of sending: consecutive requests that all failed. A call that failed while later ones
were answered is no witness, since the fault may lie in that call.

A reset or a gateway's error is booked as billed, because it may have cut a reply short. One that came at once
is refunded when it proves never to have reached a model: it was sent into an outage that had already begun,
or it came far sooner than any reply could and the server went on answering.
"""

import logging
from itertools import count, takewhile
from typing import NamedTuple

from judge_engine.engine.caps import Caps
from judge_engine.engine.clock import Clock
from judge_engine.engine.state import CallState
from judge_engine.engine.waiting import FIRST_BACKOFF_S, LONGEST_BACKOFF_S, is_fault, is_throttle
from judge_engine.providers.records import ProviderError

_log = logging.getLogger(__name__)

OUTAGE_S = 1800.0
"""How long an outage is waited out."""
_UNREACHED_S = 10.0
"""A judge that has never answered, and takes no connection, is more likely at another address than down."""
_THROTTLED_S = 120.0
_OUTAGE_CALLS = 6
_REJECTED_CALLS, _MOST_REJECTED_CALLS = 32, 1000


class _Failure(NamedTuple):
    witness: object
    """Stands for its call, or is None if it says nothing of the server."""
    is_fault: bool
    heard_after: int
    """The requests that had been sent when it came."""
    instant_usd: float
    """What was booked for it, if it came at once."""
    early: bool
    """Whether it came far sooner than any reply has."""


class Breaker:
    def __init__(self, judge: str, caps: Caps, clock: Clock) -> None:
        self._judge, self._caps, self._now = judge, caps, clock.now
        self._sent = self._latest_success = 0
        self._failures: dict[int, _Failure] = {}
        self._rejections_allowed = _REJECTED_CALLS
        self._has_answered = False
        self._throttled_at: float | None = None
        self.paused = False
        self._paused_at = self._probe_at = 0.0
        self._first_probe = 0
        self._refund_usd = 0.0

    def expect(self, stored: int) -> None:
        """A resume begins with the calls that were rejected before, which may be a share of those stored."""
        self._has_answered |= stored > 0
        self._rejections_allowed = min(_MOST_REJECTED_CALLS, _REJECTED_CALLS + stored // 20)

    def wait_s(self) -> float:
        return max(0.0, self._probe_at - self._now()) if self.paused else 0.0

    def send(self, number: int) -> None:
        """Requests are numbered from one. In a pause each is a probe, and the next one comes later."""
        self._sent = number
        if self.paused:
            now = self._now()
            self._probe_at = now + min(LONGEST_BACKOFF_S, max(FIRST_BACKOFF_S, (now - self._paused_at) / 2))

    def succeed(self, number: int) -> None:
        self._has_answered, self._throttled_at = True, None
        self._latest_success = max(self._latest_success, number)
        self._resume(number)
        for earlier in [each for each in self._failures if each < number]:
            failure = self._failures.pop(earlier)
            self._refund_usd += failure.instant_usd * (failure.early and not self.paused)

    def fail(
        self,
        number: int,
        state: CallState,
        error: ProviderError,
        *,
        instant_usd: float,
        early: bool,
        alone: bool,
    ) -> str | None:
        """Returns the reason to stop the judge, if there is one.

        `alone` says that the server is not still working on an earlier call.
        """
        state.failed_at = state.failed_at or self._sent + 1
        unreached = error.kind == "connection" and not error.maybe_billed
        rejected = error.kind == "bad_request" and not self._caps.may_be_blamed(state.cap, error)
        telling = (is_fault(error) or rejected) and state.failed_at > self._latest_success
        witness = number if unreached else state.key if telling else None
        if early and not (telling or self.paused):  # Later requests have been answered already.
            self._refund_usd, instant_usd = self._refund_usd + instant_usd, 0.0
        self._failures[number] = _Failure(witness, is_fault(error), self._sent, instant_usd, early)
        if is_throttle(error) and error.retry_after_s is None and alone:
            self._resume(number)
            return self._after_throttle(error)
        self._throttled_at = None
        if is_fault(error):
            return self._after_fault(number, error, unreached)
        self._resume(number)
        if telling and (calls := self._witnesses(number, is_fault=False)) >= self._rejections_allowed:
            return f"The provider rejected {calls} calls in a row: {error}"
        return None

    def refund_usd(self) -> float:
        """What was booked for requests that have since proved to be free."""
        usd, self._refund_usd = self._refund_usd, 0.0
        return usd

    def _after_throttle(self, error: ProviderError) -> str | None:
        if self._throttled_at is None:
            self._throttled_at = self._now()
        if self._now() - self._throttled_at < _THROTTLED_S:
            return None
        return f"Every call for two minutes was refused with no time to wait. Is there credit left? {error}"

    def _after_fault(self, number: int, error: ProviderError, unreached: bool) -> str | None:
        now, mistaken = self._now(), unreached and not self._has_answered
        if not self.paused:
            if self._witnesses(number, is_fault=True) < _OUTAGE_CALLS:
                return None
            self.paused, self._paused_at, self._first_probe = True, now, self._sent + 1
            self._probe_at = now + FIRST_BACKOFF_S
            patience = "a few seconds" if mistaken else "half an hour"
            _log.warning("Judge %r is paused, and is tried again for %s: %s", self._judge, patience, error)
        self._refund(self._streak(number))
        if mistaken and now - self._paused_at >= _UNREACHED_S:
            return f"Check `base_url`, and that the server is running. {error}"
        if now - self._paused_at >= OUTAGE_S:
            return f"Every call for half an hour has failed. Run again when the provider is back. {error}"
        return None

    def _refund(self, streak: list[int]) -> None:
        began = min(self._first_probe - 1, *(self._failures[each].heard_after for each in streak))
        for each in streak:
            if each > began and (failure := self._failures[each]).instant_usd:
                self._refund_usd += failure.instant_usd
                self._failures[each] = failure._replace(instant_usd=0.0)

    def _resume(self, number: int) -> None:
        if self.paused and number >= self._first_probe:
            self.paused = False
            self._failures.clear()
            _log.warning("Judge %r answers again after %.0f s.", self._judge, self._now() - self._paused_at)

    def _streak(self, number: int) -> list[int]:
        failed = self._failures.__contains__
        return [*takewhile(failed, count(number, -1)), *takewhile(failed, count(number + 1))]

    def _witnesses(self, number: int, *, is_fault: bool) -> int:
        streak = map(self._failures.__getitem__, self._streak(number))
        return len({each.witness for each in streak if each.is_fault == is_fault} - {None})
