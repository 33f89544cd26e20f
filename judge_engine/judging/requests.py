"""What is asked of a judge. A request holds labels and hashes; its text is built only if it must be sent."""

from collections import defaultdict
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from hashlib import sha256
from typing import Protocol, Self

import msgspec
from msgspec import Struct

from judge_engine.engine.calls import Call, Estimate, Judge
from judge_engine.judging.texts import Picture, Text, Texts
from judge_engine.providers.records import Request
from judge_engine.runs.notes import Note
from judge_engine.runs.schema import FULL, Frame
from judge_engine.transcripts.tokens import estimate_tokens
from judge_engine.transcripts.vision import Image

_decode_frame = msgspec.json.Decoder(Frame).decode
_BYTES_A_TOKEN = 4
"""An image counts as the text that would cost as much, since prices and budgets go by size."""


class ReplyReader(Protocol):
    """The way to read a reply. It can be pickled, for a Dask worker."""

    def __call__(self, reply: str) -> Hashable | None:
        """The verdict, or None if the reply has none."""

    def columns(self, verdict: Hashable) -> dict[str, object]:
        """The verdict as cells of `judgments.parquet`: some of the columns of `VERDICT_SCHEMA`."""


@dataclass(frozen=True, slots=True, eq=False)
class Condition:
    """The labels that many requests share: one judge, asked one kind of question in one variant of a task."""

    judge: Judge
    kind: str
    domain: str = ""
    period: str = ""
    variant: str = FULL
    shared_texts: int = 0
    """How many of a request's first texts start other requests too. The provider may cache those."""
    typical_reply: str = ""
    """Where a later round shows the replies: one that stands in for them when that round is priced."""


class Shown(Struct, frozen=True, gc=False):
    """One text in a request: a transcript, a part of one, several of one model, or an earlier reply."""

    model: str
    attempt: int
    text: Text
    content_chars: int
    cut_chars: int = 0


class Attached(Struct, frozen=True, gc=False):
    """An image that is sent within a request's first text."""

    at: int
    picture: Picture
    tokens: int


class Excerpt(Struct, frozen=True, gc=False):
    """Which part of a transcript is shown, and what stands where in it. Most requests share `WHOLE`."""

    part: int | None = None
    parts: int | None = None
    """Into how many parts the transcript was divided, if it was."""
    layout: int | None = None
    """The id of a `Layout` among the texts."""
    images: tuple[Attached, ...] = ()


WHOLE = Excerpt()


class StoredFrame(Struct, frozen=True, gc=False):
    """The prompt around a request's texts, and what is needed of it without reading it back."""

    texts: Texts
    text: Text
    read: ReplyReader
    size: int
    tokens: int
    opening: tuple[bytes, int, int]
    """The digest, characters and tokens of what comes before the first text."""

    @classmethod
    def of(cls, frame: Frame, read: ReplyReader, texts: Texts) -> Self:
        text = texts.add(msgspec.json.encode(frame).decode())
        head, empty = frame.stretches[0], "".join(frame.stretches)
        opening = sha256(head.encode()).digest(), len(head), estimate_tokens(head)
        # The stored JSON is a little longer than the frame, and stands in for it where a schema is sent too.
        sent = (text.size, text.tokens) if frame.schema else (len(empty.encode()), estimate_tokens(empty))
        return cls(texts, text, read, *sent, opening)


class JudgeRequest(Struct, gc=False, eq=False):
    """The engine's `Call`. Its digest covers every byte of the request, and nothing else but the repeat."""

    condition: Condition
    item: tuple[str, str]
    frame: StoredFrame
    shown: tuple[Shown, ...]
    group: int = 0
    """The same for the same transcripts in every view."""
    repeat: int = 0
    number: int = 0
    """Its place among its judge's requests, given when its round starts."""
    excerpt: Excerpt = WHOLE

    @property
    def digest(self) -> bytes:
        digest = self.frame.text.digest
        for shown in self.shown:
            digest += shown.text.digest
        for image in self.excerpt.images:
            digest += b"%d %b " % (image.at, image.picture.name.encode())
        return b"%b%d" % (digest, self.repeat)

    @property
    def size(self) -> int:
        size = self.frame.size
        for shown in self.shown:
            size += shown.text.size
        for image in self.excerpt.images:
            size += _BYTES_A_TOKEN * image.tokens
        return size

    @property
    def tokens(self) -> int:
        tokens = self.frame.tokens
        for shown in self.shown:
            tokens += shown.text.tokens
        for image in self.excerpt.images:
            tokens += image.tokens
        return tokens

    @property
    def prefix(self) -> tuple[bytes, int, int]:
        digest, chars, tokens = self.frame.opening
        for shown in self.shown[: self.condition.shared_texts]:
            text = shown.text
            digest, chars, tokens = digest + text.digest, chars + text.chars, tokens + text.tokens
        return digest, chars, tokens

    @property
    def read(self) -> ReplyReader:
        return self.frame.read

    def build(self) -> Request:
        texts = self.frame.texts
        frame = _decode_frame(texts.read(self.frame.text))
        text, start = frame.around([texts.read(shown.text) for shown in self.shown]), len(frame.stretches[0])
        images = [
            (start + each.at, Image(each.picture.media_type, texts.read_image(each.picture)))
            for each in self.excerpt.images
        ]
        return Request(text, schema=frame.schema, images=tuple(images))


@dataclass(eq=False)
class Round:
    """Requests that depend on none of each other's replies, so that they can all be sent at once."""

    requests: list[JudgeRequest] = field(default_factory=list)
    others: dict[Judge, list[Call]] = field(default_factory=dict)
    """Calls that are no judgments, such as embeddings."""
    notes: list[Note] = field(default_factory=list)
    estimates: dict[Judge, Estimate] = field(default_factory=dict)
    """Of the judges whose calls are priced already."""

    def calls(self) -> dict[Judge, list[Call]]:
        return by_judge(self.requests) | self.others


def by_judge(requests: Iterable[JudgeRequest]) -> dict[Judge, list[Call]]:
    calls: defaultdict[Judge, list[Call]] = defaultdict(list)
    for request in requests:
        calls[request.condition.judge].append(request)
    return dict(calls)
