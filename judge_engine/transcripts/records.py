"""A transcript, the same whichever log it came from."""

from typing import Any, Literal

from msgspec import Struct

Role = Literal["system", "user", "assistant", "tool"]


class ToolCall(Struct, frozen=True, gc=False):
    name: str
    arguments: str


class Image(Struct, frozen=True, gc=False):
    """A picture that the log embeds."""

    at: int
    """Where its placeholder starts in the text."""
    media_type: str
    """PNG, JPEG, GIF or WebP, as in `image/png`."""
    digest: str
    """The SHA-256 of `data`."""
    data: bytes


class Message(Struct, frozen=True, gc=False, omit_defaults=True):
    """One turn. Media stand in `text` as placeholders, and a tool's output is a turn of its own."""

    role: Role
    text: str = ""
    reasoning: str = ""
    reasoning_withheld: bool = False
    """The model reasoned here, but the log has only ciphertext, a summary or a token count."""
    tool_calls: tuple[ToolCall, ...] = ()
    error: str = ""
    """What went wrong in a tool's turn."""
    agent: str = ""
    """The sub-agent in whose conversation this turn stands. Its system turns are its instructions."""
    images: tuple[Image, ...] = ()


class Transcript(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """One model's attempt at one item. An item is a benchmark and an id together."""

    model: str
    benchmark: str
    item_id: str
    messages: tuple[Message, ...]
    correct: bool | None = None
    """None when the log gives no outcome, or the attempt ended in a sandbox or API error."""
    attempt: int = 1
    """Orders repeats of one item. The lowest number is the first attempt."""
    domain: str = ""
    options: tuple[str, ...] = ()
    target: str = ""
    metadata: dict[str, Any] = {}
