"""When a judge's next request may go: its limits, what a call will take from them, and what 429s teach."""

import time
from math import exp, inf

from judge_engine.engine.calls import Call, Judge
from judge_engine.engine.entries import input_tokens
from judge_engine.engine.limiter import BUCKETS, Limiter
from judge_engine.providers.records import Quota, Usage

_MINUTE_S = 60 / 0.99  # One part in a hundred is left unused, for clocks and networks that jitter.
_MEMORY = 0.95
_FIRST_PAUSE_S = 0.5
_FIRST_OUTPUT_GUESS = 256


class Pacer:
    def __init__(self, judge: Judge, limiter: Limiter) -> None:
        self._judge = judge
        self._limiter = limiter
        self._quota: Quota | None = None
        self._corrections = [0.0] * BUCKETS
        self._search = _RateSearch()
        self._resume_at = self._slowed_at = 0.0
        self._streak = 0
        # Fading sums over recent replies, from which the next call's usage is predicted.
        self._replies = self._size = self._input = self._cache_read = self._output = 0.0
        self._throttled = False
        self.heard = False
        """Whether the provider has answered at all, and so had its chance to state its limits."""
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

    def take(self, expected: Usage | None) -> float:
        """Take a call's share of the quota and return 0, or return the seconds to wait first."""
        if not (self.limited or self._throttled):
            return 0.0
        if self._resume_at:
            self._limiter.pause(self._resume_at - time.monotonic())
            self._resume_at = 0.0
        costs = (self._request_s, *self._token_costs(expected), self._search.spacing_s())
        wait_s = self._limiter.take(costs, self._corrections)
        self._corrections = [0.0] * BUCKETS
        self._search.sent += not wait_s
        return wait_s

    def settle(self, call: Call, expected: Usage | None, usage: Usage) -> None:
        self._streak = 0
        if not (tokens := input_tokens(usage)):
            return  # The server reports no usage, so the estimate stands.
        self._replies = self._replies * _MEMORY + 1
        self._size = self._size * _MEMORY + max(1, call.size)
        self._input = self._input * _MEMORY + tokens
        self._cache_read = self._cache_read * _MEMORY + usage.cache_read
        self._output = self._output * _MEMORY + usage.output
        if self._token_s or self._output_s:
            self._correct(expected, usage)

    def refund(self, expected: Usage | None) -> None:
        """A request that was turned away used no tokens."""
        self._correct(expected, None)

    def hear(self, quota: Quota | None) -> None:
        self.heard = True
        if quota is not None and quota != self._quota:
            self._quota = quota
            self._set_limits(quota)

    def slow_down(self, sent_at: float, retry_after_s: float | None, *, over_quota: bool) -> None:
        """Hold back every worker. Requests that were already on their way bring no further news."""
        now = time.monotonic()
        if over_quota:
            self._search.refuse(sent_at, now)
            if sent_at > self._slowed_at:
                self._streak += 1
                self._slowed_at = now
        if retry_after_s is None:
            retry_after_s = min(30.0, 0.05 * 2 ** min(self._streak, 10)) if over_quota else 0.1
        if over_quota and self._search.swamped:
            # A hint is for one call. Every waiting worker would rush in after it, and be refused.
            retry_after_s = max(retry_after_s, _FIRST_PAUSE_S)
        self._resume_at = max(self._resume_at, now + retry_after_s)
        self._throttled = True

    def _set_limits(self, quota: Quota) -> None:
        settings = self._judge.settings
        self._request_s = _cost_s(settings.requests_per_minute, quota.requests)
        self._token_s = _cost_s(settings.tokens_per_minute, quota.tokens)
        self._output_s = _cost_s(quota.output_tokens)
        self.limited = bool(self._request_s or self._token_s or self._output_s)

    def _token_costs(self, usage: Usage | None) -> tuple[float, float]:
        if usage is None:
            return 0.0, 0.0
        return self._judge.provider.charge(usage) * self._token_s, usage.output * self._output_s

    def _correct(self, expected: Usage | None, actual: Usage | None) -> None:
        taken, due = self._token_costs(expected), self._token_costs(actual)
        self._corrections[1] += due[0] - taken[0]
        self._corrections[2] += due[1] - taken[1]


def _cost_s(*limits: float | None) -> float:
    """The seconds that earn one unit under the lowest of these limits a minute."""
    return _MINUTE_S / min((limit for limit in limits if limit), default=inf)


class _RateSearch:
    """Finds the rate that a provider accepts when it states none, or less than it states.

    The provider's bucket is empty at each 429, so what it admits between two measures its rate r.
    Sending resumes at 0.97 r and grows as exp((t / 30 s)²): slowly near r, and soon without bound.
    """

    def __init__(self) -> None:
        self.sent = 0
        self._since = -inf
        self._admitted = self._refused = 0
        self._span_s = inf
        self._best = 0.0

    @property
    def swamped(self) -> bool:
        """Whether most calls are refused while there is no rate to pace them by."""
        return self._span_s == inf and self._refused > 4 + self.sent

    def refuse(self, sent_at: float, now: float) -> None:
        self._refused += sent_at > self._since > -inf
        if sent_at <= self._since:
            self._admitted = max(1, self._admitted - 1)
            return
        self.sent -= 1
        if self._since > -inf:
            if now - self._since < 1 or self.sent < 5:
                return
            self._best = max(self._admitted / self._span_s, self._best * 0.5 ** ((now - self._since) / 300))
            self._admitted, self._span_s = self.sent, now - self._since
        self._since, self.sent = now, 0

    def spacing_s(self) -> float:
        # Without a floor, 429s that come at any rate would drive the measure, and so the rate, to zero.
        rate = max(self._admitted / self._span_s, self._best / 2)
        return exp(-(((time.monotonic() - self._since) / 30) ** 2)) / (0.97 * rate) if rate else 0.0
