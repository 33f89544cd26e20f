"""How far a call has come: the replies that it has had, and the outcome that they give it."""

from operator import add
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import astuple, replace

from judge_engine.engine.calls import Call, Outcome
from judge_engine.providers.records import Reply, Request, Usage

MOST_UNREADABLE = 3
"""Replies without a verdict to one call, at most."""
MOST_FAULTS = 3
"""Errors inside billed replies to one call in one run, at most."""

_NO_REPLY = Reply("", Usage(), 0.0)


class StoredReply(Struct, frozen=True, gc=False, omit_defaults=True):
    """One billed reply."""

    reply: Reply
    stored_at: int
    """Unix time."""
    latency_ms: int = 0
    cap: int = 0
    """The output cap that it was asked with. Release 0.1.0 kept that in the key."""
    contexts: tuple[int, int] = (0, 0)
    """For a truncated prompt, the context as the judge was configured, and as its server told."""


encode = msgspec.json.Encoder().encode
_decode = msgspec.json.Decoder(StoredReply).decode


def decode(value: bytes) -> StoredReply | None:
    """None for a damaged value, which then counts as missing."""
    try:
        return _decode(value)
    except (ValueError, TypeError):
        return None


def reply_key(key: str, attempt: int) -> str:
    """JUDGE-CALL-ATTEMPT, which is short and plain enough for a batch's `custom_id`."""
    return f"{key}-{attempt}"


def call_id(key: str) -> str:
    return key.partition("-")[2].partition("-")[0]


class CallState(Struct, gc=False, eq=False):
    call: Call
    key: str
    asks: int = 0
    """Replies so far, and so the number of the next attempt."""
    unreadable: int = 0
    last: StoredReply | None = None
    verdict: Any = None
    done: bool = False
    usage: Usage = _NO_REPLY.usage
    cost_usd: float | None = 0.0
    estimated_usd: float = 0.0
    cap: int = 0
    """The output cap of its latest request."""
    cut_at: int = 0
    """The highest cap that proved too low."""
    cap_limit: int = 0
    """The highest cap that is worth trying, once the server has rejected one."""
    claimed: str = ""
    """The key that it holds a claim on."""
    shared: tuple[bytes, int, int] | None = None
    """The call's prefix, if it is to be marked for the provider's prompt cache."""
    sent: bool = False
    received: int = 0
    """Replies that came in this run."""
    faults: int = 0
    """Those of them that held an error."""
    errors: int = 0
    """Batches that gave it no reply."""
    failed_at: int = 0
    """How many requests had been sent to its judge when it first met an error."""

    @property
    def reply_key(self) -> str:
        """Where the next reply belongs."""
        return reply_key(self.key, self.asks)

    @property
    def failure(self) -> str | None:
        """Why the last reply gave no verdict."""
        if self.last is None or self.verdict is not None:
            return None
        return "unreadable" if self.last.reply.stop == "complete" else self.last.reply.stop

    def build(self, usual_cap: int) -> Request:
        request = self.call.build()
        if self.shared:
            request = replace(request, shared_chars=self.shared[1])
        return request if self.cap == usual_cap else replace(request, max_output_tokens=self.cap)

    def add(self, stored: StoredReply) -> None:
        reply = stored.reply
        if self.asks:
            self.usage = Usage(*map(add, astuple(self.usage), astuple(reply.usage)))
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
            self.unreadable += self.verdict is None

    def outcome(self, failure: str | None = None, detail: str = "", *, final: bool = True) -> Outcome:
        """As the last reply has it, unless a failure is given."""
        reply = _NO_REPLY if self.last is None else self.last.reply
        if failure is None and self.verdict is None:
            failure, detail = self.failure, reply.detail
            # A fault that has outlasted a resume too no longer keeps the run incomplete.
            final = failure != "provider_error" or self.asks >= 2 * MOST_FAULTS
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


def input_tokens(usage: Usage) -> int:
    return usage.input + usage.cache_read + usage.cache_write
