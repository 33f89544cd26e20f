"""What passes between the engine and a provider."""

from collections.abc import AsyncIterator, Sequence
from typing import Any, Literal, Protocol

from msgspec import Struct

from judge_engine.transcripts.vision import Image


class Request(Struct, frozen=True, gc=False):
    """One user message, after an optional system message."""

    text: str
    system: str = ""
    schema: dict[str, Any] | None = None
    """A JSON Schema that the reply must follow, through the provider's structured output."""
    shared_chars: int = 0
    """So much of the start of `text` is sent again soon: mark it for the provider's prompt cache."""
    max_output_tokens: int | None = None
    """Another cap than the provider's own, for this request alone. It is never above `highest_cap`."""
    images: tuple[tuple[int, Image], ...] = ()
    """In order, each with the offset in `text` before which it stands."""


class Usage(Struct, frozen=True, gc=False, omit_defaults=True):
    """Tokens by price class. Each falls in exactly one, except `reasoning`, which is part of `output`."""

    input: int = 0
    cache_read: int = 0
    cache_write: int = 0
    output: int = 0
    reasoning: int = 0


Stop = Literal["complete", "cut_off", "refused", "truncated_input", "provider_error"]


class Reply(Struct, frozen=True, gc=False, omit_defaults=True):
    """An answer that was, or may have been, billed. It is stored whatever it says."""

    text: str
    usage: Usage
    cost_usd: float | None
    """None when the model has no known price; never zero in that case."""
    model: str = ""
    """The model that answered, as the provider names it."""
    stop: Stop = "complete"
    detail: str = ""
    """The provider's own words on any other stop."""
    batch: bool = False
    estimated: bool = False
    """The server reported no usage, so `usage` is a guess from the text, which misses hidden reasoning."""


class Quota(Struct, frozen=True, gc=False):
    """Limits as a response states them, each for a minute but the last."""

    requests: float | None = None
    tokens: float | None = None
    output_tokens: float | None = None
    queued_tokens: float | None = None
    """The most prompt tokens in unfinished batches, as told by a batch that was rejected for passing it."""


Action = Literal["retry", "slow_down", "fail_item", "stop_judge"]


class ProviderError(Exception):
    """An attempt that brought no reply. The message is the provider's own, without credentials."""

    def __init__(
        self,
        message: str,
        *,
        action: Action,
        kind: str,
        retry_after_s: float | None = None,
        maybe_billed: bool = False,
        quota: Quota | None = None,
    ) -> None:
        super().__init__(message)
        self.action = action
        self.kind = kind
        self.retry_after_s = retry_after_s
        self.maybe_billed = maybe_billed
        self.quota = quota


class Provider(Protocol):
    """One model behind one API. Making one sends nothing and needs no key; entering it does need the key.

    These members are optional:

    - `batches`, a `Batches`.
    - `check()` sends nothing, and raises `InputError` if a key or anything else for entering is missing.
    - `highest_cap` lets a request ask for more than `max_output_tokens`. `charge` then also gets its cap.
    - `thinks` says whether replies will hold long reasoning, for the estimate. None means that they may.
    - `served_context` is the context that the server tells of, and `await ask_context()` renews it.
    - `former_identity(cap)` is the identity that release 0.1.0 gave it with that output cap.
    """

    identity: str
    """Canonical JSON of the endpoint, the model and every setting that affects a reply, and nothing else."""
    host: str | None
    """Where text is sent, or None if it stays in this process."""
    max_output_tokens: int
    """The cap of a request that states none, and the room that a prompt leaves for its reply."""

    @property
    def context_tokens(self) -> int | None:
        """The most that prompt and reply may hold together, or None if that is not known."""

    def cost(self, usage: Usage, *, batch: bool = False) -> float | None:
        """Dollars for one call, or None if no price is known."""

    def charge(self, usage: Usage) -> int:
        """What a call with this usage takes from the provider's token quota."""

    def caches_prefix(self, tokens: int) -> bool:
        """Whether marking a shared prefix of this length can save money."""

    async def __aenter__(self) -> "Provider": ...

    async def __aexit__(self, *exc_info: object) -> None: ...

    async def complete(self, request: Request) -> tuple[Reply, Quota | None]:
        """Make exactly one attempt, and raise `ProviderError` if it brings no reply."""


class Batches(Protocol):
    """A provider's batch API. Requests are named by their cache keys."""

    max_requests: int
    max_bytes: int

    def encode(self, key: str, request: Request) -> bytes:
        """One request as it stands in a batch."""

    async def submit(self, lines: Sequence[bytes], tag: str) -> str:
        """Start a batch and return its id."""

    async def find(self, tag: str, since: float, size: int) -> list[str]:
        """Ids of batches that may be the one submitted under `tag`, for when a kill lost its id."""

    async def finished(self, batch_id: str) -> bool: ...

    def results(self, batch_id: str) -> AsyncIterator[tuple[str, Reply | ProviderError]]:
        """Each answered request's key and outcome, in any order. An error without a key is the batch's."""

    async def delete(self, batch_id: str) -> None:
        """Remove what the provider keeps of a batch whose results are stored."""
