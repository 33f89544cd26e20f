"""Groups: one, two or several transcripts of the same item, ready to be sent to a judge."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import msgspec
from msgspec import Struct

from judge_engine.judging.forms import Form
from judge_engine.judging.texts import Text, Texts
from judge_engine.judging.verdicts import Reader, Verdict
from judge_engine.providers.records import Request
from judge_engine.runs.schema import Frame
from judge_engine.transcripts.views import View


@dataclass(frozen=True, slots=True, eq=False)
class Sitting:
    """One judge answering one form, for one variant of one task."""

    number: int
    """Its place among the study's sittings."""
    domain: str
    period: str
    variant: str
    judge: str
    form: Form
    view: View
    input_tokens: int | None
    """The most that one request may hold, if the judge's context is known."""
    repeats: int
    shares_first: bool
    """Whether several requests start with the same transcript."""


class Shown(Struct, frozen=True, gc=False, array_like=True):
    """One transcript, as a judge sees it."""

    model: str
    attempt: int
    text: Text
    content_chars: int
    cut_chars: int


class Framing(Struct, frozen=True, gc=False, array_like=True):
    """A stored frame, and what is needed of it without reading it back."""

    text: Text
    size: int
    tokens: int
    opening: tuple[bytes, int, int]
    """The digest, characters and tokens of what comes before the first transcript."""


class Seating(Struct, gc=False, array_like=True):
    """Who is shown with whom."""

    cast: list[Shown]
    framings: list[Framing]
    lineups: list[tuple[int, int, list[int]]]
    """Each one's ordinal, its place in `framings`, and its transcripts' places in `cast`."""


class Slate(Struct, gc=False, array_like=True):
    """The groups on one item in one sitting. Their seating waits on disk, among the texts."""

    sitting: int
    item: tuple[str, str]
    groups: int
    is_cut: bool
    seating: tuple[int, int]
    """An offset and a size."""
    first_number: int = 0


class Group(Struct, gc=False):
    """The engine's `Call`. Its digest covers every byte of the request, and nothing else but the repeat."""

    texts: Texts
    sitting: Sitting
    item: tuple[str, str]
    shown: list[Shown]
    framing: Framing
    ordinal: int
    """The same for the same lineup in every view."""
    repeat: int
    digest: bytes
    size: int
    tokens: int
    number: int
    """Its place among its judge's groups."""

    @property
    def prefix(self) -> tuple[bytes, int, int]:
        if not self.sitting.shares_first:
            return self.framing.opening
        digest, chars, tokens = self.framing.opening
        first = self.shown[0].text
        return digest + first.digest, chars + first.chars, tokens + first.tokens

    def build(self) -> Request:
        read = self.texts.read
        frame = _decode_frame(read(self.framing.text))
        return Request(frame.around([read(shown.text) for shown in self.shown]), schema=frame.schema)

    @property
    def read(self) -> Reader:
        return partial(_read, self.sitting.form, len(self.shown))


def _read(form: Form, size: int, text: str) -> Verdict | None:
    return form.reader(size)(text)


@dataclass(frozen=True, slots=True)
class Groups:
    """A judge's groups, in order. They are made as they are read."""

    texts: Texts
    sittings: Sequence[Sitting]
    slates: Sequence[Slate]

    def __len__(self) -> int:
        return sum(slate.groups for slate in self.slates)

    def __iter__(self) -> Iterator[Group]:
        texts = self.texts
        for slate in self.slates:
            sitting, item, number = self.sittings[slate.sitting], slate.item, slate.first_number
            cast, framings, lineups = msgspec.structs.astuple(_decode_seating(texts.fetch(*slate.seating)))
            for ordinal, framed, seats in lineups:
                framing, shown = framings[framed], []
                content, size, tokens = framing.text.digest, framing.size, framing.tokens
                for seat in seats:
                    shown.append(each := cast[seat])
                    content += each.text.digest
                    size += each.text.size
                    tokens += each.text.tokens
                for repeat in range(sitting.repeats):
                    digest = b"%b%d" % (content, repeat)
                    yield Group(
                        texts, sitting, item, shown, framing, ordinal, repeat, digest, size, tokens, number
                    )
                    number += 1

    def by_variant(self) -> dict[str, "Groups"]:
        slates: dict[str, list[Slate]] = {}
        for slate in self.slates:
            slates.setdefault(self.sittings[slate.sitting].variant, []).append(slate)
        return {variant: Groups(self.texts, self.sittings, own) for variant, own in slates.items()}


_decode_frame = msgspec.json.Decoder(Frame).decode
_decode_seating = msgspec.msgpack.Decoder(Seating).decode
