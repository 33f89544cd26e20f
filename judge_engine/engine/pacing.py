"""When a judge's next request may go: its limits, what a call will take from them, and what 429s teach.

A limit is the lower of the judge's setting and the provider's headers. Tokens are predicted from recent
replies, and corrected on each one.
"""

from math import inf

from judge_engine.engine.calls import Call, Judge
from judge_engine.engine.clock import Clock
from judge_engine.engine.limiter import BUCKETS, Limiter
from judge_engine.engine.search import RateSearch
from judge_engine.engine.state import input_tokens
from judge_engine.engine.waiting import is_throttle
from judge_engine.providers.records import ProviderError, Quota, Usage

_MINUTE_S = 60 / 0.99  # One part in a hundred is left unused, for clocks and networks that jitter.
_MEMORY = 0.95
_OVERLOAD_PAUSE_S = 0.1
_FIRST_OUTPUT_GUESS = 256


class Pacer:
    def __init__(self, judge: Judge, limiter: Limiter, clock: Clock) -> None:
        self._now = clock.now
        self._judge = judge
        self._limiter = limiter
        self._quota: Quota | None = None
        self._corrections = [0.0] * BUCKETS
        self._by_calls, self._by_size = RateSearch(clock), RateSearch(clock)
        self._resume_at = 0.0
        # Fading sums over recent replies, from which the next call's usage is predicted.
        self._replies = self._size = self._input = self._cache_read = self._output = 0.0
        self._throttled = False
        self._set_limits(Quota())

    def expect(self, call: Call) -> Usage | None:
        """What a call is likely to use, or None while tokens are not limited."""
        if not (self._token_s or self._output_s):
            return None
        if not self._input:
            return Usage(call.tokens, output=min(_FIRST_OUTPUT_GUESS, self._judge.provider.max_output_tokens))
        scale = call.size / self._size
        read = round(self._cache_read * scale)
        return Usage(round(self._input * scale) - read, read, output=round(self._output / self._replies))

    def take(self, call: Call, expected: Usage | None, cap: int) -> float:
        """Take a call's share of the quota and return 0, or return the seconds to wait first."""
        if not (self.limited or self._throttled):
            return 0.0
        if self._resume_at:
            self._limiter.pause(self._resume_at - self._now())
            self._resume_at = 0.0
        if self._throttled and (wait_s := max(self._by_calls.wait_s(1), self._by_size.wait_s(call.size))):
            return wait_s
        wait_s = self._limiter.take((self._request_s, *self._token_costs(expected, cap)), self._corrections)
        self._corrections = [0.0] * BUCKETS
        if self._throttled and not wait_s:
            self._by_calls.send(1)
            self._by_size.send(call.size)
        return wait_s

    def settle(self, call: Call, expected: Usage | None, cap: int, usage: Usage) -> None:
        if not (tokens := input_tokens(usage)):
            return  # The server reports no usage, so the estimate stands.
        self._replies = self._replies * _MEMORY + 1
        self._size = self._size * _MEMORY + max(1, call.size)
        self._input = self._input * _MEMORY + tokens
        self._cache_read = self._cache_read * _MEMORY + usage.cache_read
        self._output = self._output * _MEMORY + usage.output
        if self._token_s or self._output_s:
            self._correct(expected, usage, cap)

    def refund(self, expected: Usage | None, cap: int) -> None:
        """A request that was turned away used no tokens."""
        self._correct(expected, None, cap)

    def hear(self, quota: Quota | None) -> None:
        if quota is not None and quota != self._quota:
            self._quota = quota
            self._set_limits(quota)

    def slow_down(self, call: Call, sent_at: float, error: ProviderError) -> None:
        """Hold back every call. A 429's words tell whether the limit that it met counts tokens."""
        if is_throttle(error):
            if "token" in str(error).lower():
                self._by_size.refuse(max(1, call.size), sent_at)
            else:
                self._by_calls.refuse(1, sent_at)
        pause_s = error.retry_after_s or (0.0 if is_throttle(error) else _OVERLOAD_PAUSE_S)
        self._resume_at = max(self._resume_at, self._now() + pause_s)
        self._throttled = True

    def _set_limits(self, quota: Quota) -> None:
        settings = self._judge.settings
        self._request_s = _cost_s(settings.requests_per_minute, quota.requests)
        self._token_s = _cost_s(settings.tokens_per_minute, quota.tokens)
        self._output_s = _cost_s(quota.output_tokens)
        self.limited = bool(self._request_s or self._token_s or self._output_s)

    def _token_costs(self, usage: Usage | None, cap: int) -> tuple[float, float]:
        if usage is None:
            return 0.0, 0.0
        return self._judge.charge(usage, cap) * self._token_s, usage.output * self._output_s

    def _correct(self, expected: Usage | None, actual: Usage | None, cap: int) -> None:
        taken, due = self._token_costs(expected, cap), self._token_costs(actual, cap)
        self._corrections[1] += due[0] - taken[0]
        self._corrections[2] += due[1] - taken[1]


def _cost_s(*limits: float | None) -> float:
    """The seconds that earn one unit under the lowest of these limits a minute."""
    return _MINUTE_S / min((limit for limit in limits if limit), default=inf)
