"""What the engine is asked to do, and what comes of it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

from msgspec import Struct

from judge_engine.config.judge import JudgeSettings
from judge_engine.providers.records import Provider, Request, Usage


class Call(Protocol):
    """A request that has not been built yet, and the test of whether a reply to it is usable."""

    @property
    def digest(self) -> bytes:
        """Covers everything in the request, and its replicate number. The engine adds the judge."""

    @property
    def size(self) -> int:
        """The request's text in UTF-8 bytes, which is also a ceiling on its tokens."""

    @property
    def tokens(self) -> int:
        """An estimate of the request's tokens."""

    @property
    def prefix(self) -> tuple[bytes, int, int] | None:
        """The digest, characters and estimated tokens of a start that neighbouring calls may share."""

    def build(self) -> Request:
        """Called only when the request is about to be sent."""

    @property
    def read(self) -> Callable[[str], object | None]:
        """From a reply to its verdict, or None if it has none. It can be pickled, for a Dask worker."""


@dataclass(frozen=True, slots=True, eq=False)
class Judge:
    name: str
    provider: Provider
    settings: JudgeSettings
    earlier_caps: set[int] = field(default_factory=set)
    """Output caps that a run folder recorded for this judge. Release 0.1.0 stored its replies under them."""

    @property
    def highest_cap(self) -> int:
        return getattr(self.provider, "highest_cap", self.provider.max_output_tokens)

    def charge(self, usage: Usage, cap: int) -> int:
        """What a call takes from the token quota. Only a provider with a `highest_cap` is told the cap."""
        charge: Callable[..., int] = self.provider.charge
        return charge(usage, cap) if cap > self.provider.max_output_tokens else charge(usage)

    @property
    def prompt_room(self) -> int | None:
        """The most tokens that one request may hold, if the context is known."""
        return self.provider.context_tokens and self.provider.context_tokens - self.provider.max_output_tokens


class Outcome(Struct, frozen=True, gc=False):
    """The end of one call: a verdict or a failure, never both."""

    key: str
    verdict: Any
    failure: str | None
    """`unreadable`, `model_changed`, a reply's `stop`, or the kind of a provider's error."""
    detail: str
    reply: str
    """The last reply's text, or nothing if none came."""
    usage: Usage
    """Summed, like the cost, over every billed attempt, also when they come from the cache."""
    cost_usd: float | None
    calls: int
    """The billed replies that this run got for it; 1 if it was sent and got none, 0 if it was not sent."""
    final: bool = True
    """False after a passing fault. A later run will send the call again, and may get a verdict."""
    model: str = ""
    """The model that gave the last reply."""
    batch: bool = False
    """Whether the last reply came from a batch."""
    estimated_usd: float = 0.0
    """The part of `cost_usd` that is guessed from the text, because the server reported no usage."""

    @property
    def cached(self) -> bool:
        return not self.calls


@dataclass(frozen=True, slots=True)
class Estimate:
    """What a judge's calls would take. Tokens, dollars and time are for those that would be sent."""

    calls: int
    cached: int
    """Calls whose reply is stored, or that repeat another."""
    input_tokens: int
    output_tokens: int
    cost_usd: float | None
    seconds: float | None
    size: int = 0
    """Bytes of text to send."""
    waiting: int = 0
    """Calls in a batch that is submitted and not yet collected."""
    usages: tuple[tuple[int, int, Usage], ...] = ()
    """The bytes of some calls, each with the output cap of its stored reply and what that used."""
    model: str = ""
    """The model that gave the first stored reply."""
    has_verdict: bool = False
    """Whether any stored reply is usable."""
    asked_again: Mapping[str, int] = field(default_factory=dict)
    """Of the calls to send, how many have a stored failure of each kind that asking again may mend."""
    truncated: int = 0
    """Cached calls whose prompt the server cut. They are sent again if it tells of a larger context."""
    thinking_usd: float | None = None
    """The cost if the judge turns out to think, where neither its name nor a stored reply tells."""

    @property
    def total(self) -> int:
        return self.calls + self.cached + self.waiting


@dataclass(frozen=True, slots=True)
class Halt:
    """Why some of a judge's calls have no outcome."""

    judge: Judge
    kind: Literal["over_budget", "stopped", "detached"]
    message: str


@dataclass(slots=True)
class Tally:
    """An engine's running totals. Dollars are None once a judge without a price has taken part."""

    calls: int = 0
    """Billed replies, and calls that ended without one."""
    cached: int = 0
    cost_usd: float | None = 0.0
    total_cost_usd: float | None = 0.0
    """All that the ledger counts as billed, earlier runs included."""
    estimated_usd: float = 0.0
    """The part of `cost_usd` that no provider reported: replies that were lost, or came without usage."""
    total_estimated_usd: float = 0.0
    """The same part of `total_cost_usd`, with the reservations of open batches and killed runs."""
