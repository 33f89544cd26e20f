"""The output cap that a call is sent with.

A reply that ends by itself is the same under any cap, so the cap is no part of its key. A reply that is cut
off is asked for again whenever a higher cap is allowed. With no cap set, calls go with the highest until the
judge has shown that its replies are short, since a high cap reserves more money and, at OpenAI, more quota.
"""

import re
from functools import cached_property

from judge_engine.engine.calls import Judge
from judge_engine.engine.state import CallState
from judge_engine.engine.waiting import is_passing
from judge_engine.providers.records import ProviderError

_COMMON_LIMITS = (16_384, 8_192)
_SHORT_REPLIES = 8
_SHORT_REPLIES_AFTER_A_LONG_ONE = 200
_CAP_IN_WORDS = re.compile(r"max\w*[ _]?(\w+[ _])?tokens|output tokens|completion", re.IGNORECASE)


class Caps:
    def __init__(self, judge: Judge) -> None:
        self._provider = judge.provider
        self._usual = judge.provider.max_output_tokens
        self._highest = self._accepted = judge.highest_cap
        self._short_replies_due = _SHORT_REPLIES

    def highest(self, state: CallState) -> int:
        """The highest that is allowed: within the room that the prompt leaves, and never yet rejected."""
        if self._highest == self._usual:
            return self._usual
        room = self._context - state.call.tokens if self._context else self._highest
        return max(self._usual, min(self._highest, room, state.cap_limit or room))

    def choose(self, state: CallState) -> int:
        if state.cut_at:
            return self.highest(state)
        return min(self.highest(state), self._accepted) if self._short_replies_due else self._usual

    def learn(self, output_tokens: int, state: CallState | None = None) -> None:
        """From a reply. Where its call had to seek a cap that works, later calls start from that one."""
        if 3 * output_tokens > self._usual:
            self._short_replies_due = _SHORT_REPLIES_AFTER_A_LONG_ONE
        elif self._short_replies_due:
            self._short_replies_due -= 1
        if state is not None and (state.cap_limit or state.cut_at):
            known = self._highest if state.cut_at else self._accepted
            self._accepted, state.cap_limit = min(known, state.cap_limit or known), 0

    def may_be_blamed(self, cap: int, error: ProviderError) -> bool:
        """Whether a request may have been rejected for a cap that the user did not choose."""
        if cap > self._usual and not is_passing(error):
            counts = map(int, re.findall(r"\d{4,9}", str(error).replace(",", "")))
            may_count_it = error.kind in ("overflow", "too_large") and max(counts, default=0) >= cap
            return error.kind == "bad_request" or may_count_it or _names(cap, error)
        return cap < self._usual and error.kind == "bad_request"

    def avoid(self, state: CallState, error: ProviderError) -> None:
        """Keep a call from the cap that it was rejected with."""
        if state.cap < self._usual:
            state.cut_at = max(state.cut_at, self._usual // 2)
        else:
            limits = _COMMON_LIMITS if _names(state.cap, error) else ()
            state.cap_limit = next((limit for limit in limits if limit < state.cap), self._usual)

    @cached_property
    def _context(self) -> int | None:
        return self._provider.context_tokens


def _names(cap: int, error: ProviderError) -> bool:
    return str(cap) in str(error) or bool(_CAP_IN_WORDS.search(str(error)))
