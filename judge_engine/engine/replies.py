"""What the store holds for a call, and how far that takes it."""

from collections.abc import Iterator, Sequence
from hashlib import blake2b
from itertools import islice
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from judge_engine.engine.calls import Call, Judge, Outcome
from judge_engine.engine.store import Table
from judge_engine.providers.records import ProviderError, Reply, Request, Usage

MAX_ASKS = 3
"""Billed replies to one call, at most."""

CHUNK = 128
"""Calls that are looked up, and claimed, together."""

_NO_REPLY = Reply("", Usage(), 0.0)


class StoredReply(Struct, frozen=True, gc=False, omit_defaults=True):
    """One billed reply."""

    reply: Reply
    stored_at: int
    """Unix time."""
    latency_ms: int = 0


encode = msgspec.json.Encoder().encode
_decode = msgspec.json.Decoder(StoredReply).decode


def decode(value: bytes) -> StoredReply | None:
    """None for a damaged entry, which then counts as missing."""
    try:
        return _decode(value)
    except (ValueError, TypeError):
        return None


def judge_id(judge: Judge) -> str:
    return blake2b(judge.provider.identity.encode(), digest_size=8).hexdigest()


def reply_key(key: str, attempt: int) -> str:
    return f"{key}-{attempt}"


class CallState(Struct, gc=False, eq=False):
    """A call on its way to an outcome."""

    call: Call
    key: str
    asks: int = 0
    """Replies so far, and so the number of the next attempt."""
    last: StoredReply | None = None
    verdict: Any = None
    done: bool = False
    usage: Usage = _NO_REPLY.usage
    cost_usd: float | None = 0.0
    estimated_usd: float = 0.0
    claimed: bool = False
    sent: bool = False
    received: int = 0
    """Replies that came in this run."""
    errors: int = 0
    cap: int | None = None
    """A lower output cap than the judge's, when the budget allows no more."""
    shared: tuple[bytes, int, int] | None = None
    """The call's prefix, if it is to be marked for the provider's prompt cache."""

    @property
    def reply_key(self) -> str:
        """Where the next reply belongs."""
        return reply_key(self.key, self.asks)

    def build(self) -> Request:
        request = self.call.build()
        if self.shared or self.cap:
            return replace(
                request, shared_chars=self.shared[1] if self.shared else 0, max_output_tokens=self.cap
            )
        return request

    def take(self, stored: StoredReply) -> None:
        """Read one more reply. A refused or cut-off request would only fail again, so it is final."""
        reply = stored.reply
        if self.asks:
            self.usage = add_usage(self.usage, reply.usage)
            costs = self.cost_usd, reply.cost_usd
            self.cost_usd = None if None in costs else sum(filter(None, costs), 0.0)
        else:
            self.usage, self.cost_usd = reply.usage, reply.cost_usd
        if reply.estimated:
            self.estimated_usd += reply.cost_usd or 0.0
        self.asks += 1
        self.last = stored
        if reply.stop == "complete":
            self.verdict = self.call.read(reply.text)
            self.done = self.verdict is not None or self.asks >= MAX_ASKS
        else:
            self.done = reply.stop != "provider_error" or self.asks >= MAX_ASKS

    def outcome(self, failure: str | None = None, detail: str = "", *, final: bool = True) -> Outcome:
        """As the last reply has it, unless a failure is given."""
        reply = _NO_REPLY if self.last is None else self.last.reply
        if failure is None and self.verdict is None:
            failure, detail = failure_of(reply), reply.detail
        return Outcome(
            key=self.key,
            verdict=None if failure else self.verdict,
            failure=failure,
            detail=detail,
            reply=reply.text,
            usage=self.usage,
            cost_usd=self.cost_usd,
            calls=max(1, self.received) if self.sent else 0,
            final=final,
            model=reply.model,
            batch=reply.batch,
            estimated_usd=self.estimated_usd,
        )


def failure_of(reply: Reply) -> str:
    """The kind of failure of a reply that gave no verdict."""
    return "unreadable" if reply.stop == "complete" else reply.stop


def may_be_the_cap(result: Reply | ProviderError) -> bool:
    """Whether a lowered output cap may be to blame, so that this cannot stand as the call's outcome."""
    return result.kind == "bad_request" if isinstance(result, ProviderError) else result.stop == "cut_off"


def next_states(judge: str, calls: Iterator[Call]) -> list[CallState]:
    """The next chunk. With its attempt number, a key is short and plain enough for a batch's `custom_id`."""
    return [
        CallState(call, f"{judge}-{blake2b(call.digest, digest_size=16).hexdigest()}")
        for call in islice(calls, CHUNK)
    ]


def replay(replies: Table, states: Sequence[CallState]) -> None:
    """Take each call as far as its stored replies go, earliest attempt first."""
    while states := [state for state in states if not state.done]:
        keys = [state.reply_key for state in states]
        found = replies.get_many(keys)
        advanced = []
        for state, key in zip(states, keys, strict=True):
            if (value := found.get(key)) and (stored := decode(value)):
                state.take(stored)
                advanced.append(state)
        states = advanced


def add_usage(a: Usage, b: Usage) -> Usage:
    return Usage(
        a.input + b.input,
        a.cache_read + b.cache_read,
        a.cache_write + b.cache_write,
        a.output + b.output,
        a.reasoning + b.reasoning,
    )


def input_tokens(usage: Usage) -> int:
    return usage.input + usage.cache_read + usage.cache_write
