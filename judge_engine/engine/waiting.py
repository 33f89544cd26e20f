"""The two ways in which the engine waits: for news, and before another try."""

import random
from collections.abc import Awaitable, Callable
from typing import TypeVar

import anyio
import tenacity

from judge_engine.providers.records import ProviderError

T = TypeVar("T")

FIRST_BACKOFF_S = 0.5
LONGEST_BACKOFF_S = 25.0
_BACKOFF_GROWTH = 1.6
_THROTTLES_PER_ATTEMPT = 10
_MOST_TIMEOUTS = 5


class HaltedError(Exception):
    """The judge was halted while this work was waiting its turn."""


class Bell:
    """Tells waiters that something changed. Ringing costs next to nothing while nobody waits."""

    def __init__(self) -> None:
        self._rung: anyio.Event | None = None

    def ring(self) -> None:
        if self._rung is not None:
            self._rung.set()
            self._rung = None

    async def wait(self, timeout_s: float) -> None:
        self._rung = rung = self._rung or anyio.Event()
        with anyio.move_on_after(timeout_s):
            await rung.wait()


def is_passing(error: BaseException) -> bool:
    return isinstance(error, ProviderError) and error.action in ("retry", "slow_down")


def is_throttle(error: ProviderError) -> bool:
    return error.action == "slow_down" and error.kind == "rate_limit"


def is_fault(error: ProviderError) -> bool:
    """Whether the error is one that an outage would give."""
    return is_passing(error) and not is_throttle(error)


async def retry(
    attempt: Callable[[], Awaitable[T]],
    first: ProviderError,
    max_attempts: int,
    sleep: Callable[[float], Awaitable[None]],
    excused: Callable[[], bool],
) -> T:
    """Go on after a first failure, so that calls which succeed at once pay nothing for tenacity.

    A 429 says nothing against the call that met it, so it counts as a tenth of an attempt. A call that
    timed out was probably billed, so that may happen only a few times. An error is not counted at all
    while `excused`, as in an outage.
    """
    errors: list[ProviderError] = []
    counted: list[ProviderError] = []

    async def again() -> T:
        try:
            if not errors:
                raise first
            return await attempt()
        except ProviderError as error:
            errors.append(error)
            if not excused():
                counted.append(error)
            raise

    def faults(errors: list[ProviderError]) -> float:
        throttles = sum(map(is_throttle, errors))
        return len(errors) - throttles + throttles / _THROTTLES_PER_ATTEMPT

    def exhausted(_: tenacity.RetryCallState) -> bool:
        timeouts = sum(error.kind == "timeout" for error in counted)
        return faults(counted) >= max_attempts or timeouts >= _MOST_TIMEOUTS

    def backoff_s(_: tenacity.RetryCallState) -> float:
        if (hint_s := errors[-1].retry_after_s) is not None:
            return hint_s * random.uniform(1, 1.1)
        if is_throttle(errors[-1]):
            return FIRST_BACKOFF_S * random.random()
        grown_s = FIRST_BACKOFF_S * _BACKOFF_GROWTH ** min(faults(errors) - 1, 30)
        return float(min(LONGEST_BACKOFF_S, grown_s)) * random.uniform(0.5, 1)

    return await tenacity.AsyncRetrying(
        retry=tenacity.retry_if_exception(is_passing),
        stop=exhausted,
        wait=backoff_s,
        sleep=sleep,
        reraise=True,
    )(again)
