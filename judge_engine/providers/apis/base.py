"""What the wire formats share."""

import json
from abc import ABC, abstractmethod
from base64 import b64encode
from collections.abc import Callable, Iterable
from typing import Any, ClassVar, TypeVar

import msgspec

from judge_engine.config.judge import JudgeSettings
from judge_engine.providers.records import Request, Stop, Usage
from judge_engine.transcripts.vision import Image

Json = dict[str, Any]
T = TypeVar("T")


class Answer(msgspec.Struct, frozen=True, gc=False):
    """A response as its format reads it, before it is checked and priced."""

    text: str
    usage: Usage | None
    model: str | None
    stop: Stop = "complete"
    detail: str = ""
    """Empty if the reply is complete, or the server gave no reason for stopping."""
    error: object = None
    """The error that a response with status 200 carries."""
    stated_cost_usd: float | None = None
    service_tier: str | None = None
    free: bool = False
    """Its usage is reported but not billed."""
    thoughts: str = ""
    """Reasoning that came beside the text. It only helps to estimate a missing usage."""
    region: str | None = None
    """Where the model ran, if the response says."""


class Stream(ABC):
    """A reply as it arrives."""

    whole = False
    """The server has said how the reply ended, be that in an error. Its usage may be yet to come."""
    over = False
    """No more events will come."""

    def extend(self, events: Iterable[bytes]) -> None:
        """Raises `ValueError` at an event that is not of this format."""
        for event in events:
            if event == b"[DONE]":
                self.over = True
            elif event.lstrip().startswith(b"{"):  # Gateways make up keep-alive events of their own.
                self.add(event)

    @abstractmethod
    def add(self, event: bytes) -> None: ...

    @abstractmethod
    def answer(self) -> Answer: ...


class Api(ABC):
    path: ClassVar[str]
    stream_fields: ClassVar[Json] = {"stream": True}
    """What asks for a stream, or nothing if the API has none."""

    min_cached_tokens: int | None = None
    """The shortest prefix worth marking for the prompt cache, or None if this model takes no marks."""

    def __init__(self, settings: JudgeSettings) -> None:
        self.settings = settings
        self.headers: dict[str, str] = {}
        self.max_output_tokens = settings.reply_room

    def body(self, request: Request) -> Json:
        """Fields that are not set are left out, and `extra_body` is merged one level deep."""
        body = {name: value for name, value in self.fields(request).items() if value is not None}
        for name, extra in self.settings.extra_body.items():
            ours = body.get(name)
            body[name] = ours | extra if isinstance(ours, dict) and isinstance(extra, dict) else extra
        return body

    @abstractmethod
    def fields(self, request: Request) -> Json: ...

    @abstractmethod
    def read(self, content: bytes) -> Answer:
        """Raises `ValueError` if this is not a response in this format."""

    def stream(self) -> Stream:
        raise NotImplementedError

    def cap(self, request: Request) -> int:
        return request.max_output_tokens or self.max_output_tokens

    def content(
        self, request: Request, block_type: str, mark: Json, image_block: Callable[[str, str], Json]
    ) -> str | list[Json]:
        """The user's message, split around its images and after a shared start, which alone is marked.

        `image_block` takes a media type and base64.
        """
        text, shared = request.text, request.shared_chars
        cuts: list[tuple[int, Image | None]] = list(request.images)
        if shared and self.min_cached_tokens is not None and text[:shared].strip() and text[shared:].strip():
            cuts.insert(sum(offset < shared for offset, _ in cuts), (shared, None))
        if not cuts:
            return text
        blocks, start = list[Json](), 0
        for end, image in cuts:
            if text[start:end].strip():  # A blank block is an error to Anthropic.
                blocks.append({"type": block_type, "text": text[start:end]})
            if image:
                blocks.append(image_block(image.media_type, b64encode(image.data).decode()))
            else:
                blocks[-1] |= mark
            start = end
        return [*blocks, {"type": block_type, "text": text[start:]}] if text[start:].strip() else blocks


def encode(body: Json) -> bytes:
    try:
        return msgspec.json.encode(body)
    except UnicodeEncodeError:
        return _mended(body)


def decode(content: bytes, shape: type[T]) -> T:
    """Raises `ValueError`. Half a surrogate pair or broken UTF-8 becomes U+FFFD, and a count may be 5.0."""
    try:
        return msgspec.json.decode(content, type=shape)
    except ValueError:
        mended = _mended(json.loads(content.decode(errors="replace")))
        return msgspec.json.decode(mended, type=shape, strict=False)


def _mended(value: object) -> bytes:
    """Through `json`, which alone accepts lone surrogates."""
    text = json.dumps(value, ensure_ascii=False)
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace").encode()
