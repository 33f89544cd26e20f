"""The most that a call can cost, and the output cap that a sum of money allows."""

from bisect import bisect_left
from collections import deque
from math import ceil
from statistics import fmean, pstdev

from judge_engine.engine.calls import Estimate, Judge
from judge_engine.engine.estimates import KEPT_USAGES, size_band
from judge_engine.engine.health import FEWEST_REPLIES
from judge_engine.engine.state import CallState, input_tokens
from judge_engine.providers.records import Reply, Usage

_FRAMING_TOKENS = 32
_LOWEST_CAP = 32
_GUESSED_REPLIES = 8


class Ceiling:
    """If a server is seen to ignore the cap or to add tokens, it rises for good."""

    def __init__(self, judge: Judge) -> None:
        self._provider, self._batch = judge.provider, judge.settings.batch
        self._usd: dict[tuple[int, int, bool], float] = {}
        self._outputs: deque[int] = deque(maxlen=KEPT_USAGES)
        self._guessed_output = self._tokens_per_byte = 0.0
        self._overrun = 1.0
        self._added_tokens = _FRAMING_TOKENS
        self._has_guessed_usage = False

    def expect(self, estimate: Estimate) -> None:
        """Learn from stored replies, at today's prices, so that a resume does not have to pay to learn."""
        self._guessed_output = estimate.output_tokens / max(1, estimate.calls)
        for size, cap, usage in estimate.usages:
            self._note(size, usage)
            self._cover(self._provider.cost(usage, batch=self._batch), self.worst(size, cap, marked=False))

    def learn(self, state: CallState, reply: Reply) -> None:
        self._has_guessed_usage |= reply.estimated
        self._note(state.call.size, reply.usage)
        self._cover(reply.cost_usd, self.usd(state, state.cap))

    def usd(self, state: CallState, cap: int) -> float:
        return self.worst(state.call.size, cap, state.shared is not None)

    def lost_usd(self, state: CallState) -> float:
        """What to count for a call whose connection broke.

        An outage breaks hundreds at once, and their worst cases would swallow the budget. So each counts
        with the densest prompt seen and twice the longest recent reply, and with more while few are known.
        """
        if not (known := len(self._outputs)) or self._has_guessed_usage:
            return self.usd(state, state.cap)
        size = ceil(state.call.size * min(1.0, self._tokens_per_byte * (1 + 1 / known)))
        output = ceil(max(self._outputs) * (2 + FEWEST_REPLIES / known))
        return self.worst(size, min(state.cap, output), state.shared is not None)

    def affordable_cap(self, state: CallState, usd: float) -> int | None:
        """The highest cap that costs less than `usd`, if even a long reply would fit in it.

        Twice the estimate's guess stands in until replies are known.
        """
        outputs = self._outputs or [0]
        guess = 2 * self._guessed_output * (1 - len(self._outputs) / _GUESSED_REPLIES)
        mean = fmean(outputs)
        least = ceil(max(_LOWEST_CAP, guess, 1.5 * mean, mean + 2 * pstdev(outputs), 2 * state.cut_at))
        caps = range(least, state.cap)
        fitting = bisect_left(caps, usd, key=lambda cap: self.usd(state, cap))
        return caps[fitting - 1] if fitting else None

    def worst(self, size: int, cap: int, marked: bool) -> float:
        """Every byte a token, at the dearest price that applies, and a reply as long as the cap."""
        size = size_band(size + self._added_tokens)
        if (usd := self._usd.get((size, cap, marked))) is None:
            provider = self._provider
            tokens = min(size, provider.context_tokens or size)
            usages = [Usage(tokens, output=cap), Usage(cache_write=tokens * marked, output=cap)]
            usd = max(provider.cost(usage, batch=self._batch) or 0.0 for usage in usages)
            self._usd[size, cap, marked] = usd
        return usd * self._overrun

    def _note(self, size: int, usage: Usage) -> None:
        tokens = input_tokens(usage)
        self._outputs.append(usage.output)
        self._tokens_per_byte = max(self._tokens_per_byte, tokens / max(1, size))
        # The room left by a short reply would hide added tokens, until a lowered cap takes that room away.
        self._added_tokens = max(self._added_tokens, tokens - size)

    def _cover(self, cost_usd: float | None, worst_usd: float) -> None:
        if cost_usd and cost_usd > worst_usd > 0:
            self._overrun *= cost_usd / worst_usd
