"""Groups: one, two or several transcripts of the same item, ready to be sent to a judge."""

from array import array
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from hashlib import sha256
from itertools import chain
from sys import intern

import msgspec
from msgspec import Struct

from judge_engine.errors import InputError
from judge_engine.judging.designs import Lineup
from judge_engine.judging.forms import Form
from judge_engine.judging.texts import Text, Texts
from judge_engine.judging.verdicts import Reader, Verdict
from judge_engine.providers.records import Request
from judge_engine.runs import Frame
from judge_engine.transcripts.records import Transcript
from judge_engine.transcripts.rendering import render, statement
from judge_engine.transcripts.tokens import estimate_tokens
from judge_engine.transcripts.views import View

_MIN_ROOM = 128
_SEAL_TOKENS = estimate_tokens("<transcript-00000000>\n\n</transcript-00000000>")
_decode_frame = msgspec.json.Decoder(Frame).decode


@dataclass(frozen=True, slots=True, eq=False)
class Sitting:
    """One judge answering one form, for one variant of one task."""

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


class Shown(Struct, frozen=True, gc=False):
    """One transcript, as a judge sees it."""

    model: str
    attempt: int
    text: Text
    content_chars: int
    cut_chars: int


class Framing(Struct, frozen=True, gc=False):
    """A stored frame, and what is needed of it without reading it back."""

    texts: Texts
    text: Text
    size: int
    tokens: int
    opening: tuple[bytes, int, int]
    """The digest, characters and tokens of what comes before the first transcript."""
    reader: Reader


class Group(Struct, gc=False):
    """The engine's `Call`. Its digest covers every byte of the request, and nothing else but the repeat."""

    sitting: Sitting
    item: tuple[str, str]
    shown: tuple[Shown, ...]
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
        read = self.framing.texts.read
        frame = _decode_frame(read(self.framing.text))
        return Request(frame.around([read(shown.text) for shown in self.shown]), schema=frame.schema)

    def read(self, text: str) -> Verdict | None:
        return self.framing.reader(text)


class Slate(Struct, gc=False):
    """The lineups of one item in one sitting, in parallel lists."""

    sitting: Sitting
    item: tuple[str, str]
    shown: list[tuple[Shown, ...]]
    framings: list[Framing]
    ordinals: "array[int]"
    first_number: int = 0

    def __len__(self) -> int:
        return len(self.shown) * self.sitting.repeats

    def __iter__(self) -> Iterator[Group]:
        sitting, item, number = self.sitting, self.item, self.first_number
        for shown, framing, ordinal in zip(self.shown, self.framings, self.ordinals, strict=True):
            content, size, tokens = framing.text.digest, framing.size, framing.tokens
            for each in shown:
                content += each.text.digest
                size += each.text.size
                tokens += each.text.tokens
            for repeat in range(sitting.repeats):
                digest = b"%b%d" % (content, repeat)
                yield Group(sitting, item, shown, framing, ordinal, repeat, digest, size, tokens, number)
                number += 1


class Groups:
    """A judge's groups, in order. They are made as they are read, since slates take a fifth of the memory."""

    def __init__(self, slates: Iterable[Slate] = ()) -> None:
        self.slates = list(slates)

    def __len__(self) -> int:
        return sum(map(len, self.slates))

    def __iter__(self) -> Iterator[Group]:
        return chain.from_iterable(self.slates)


class Framer:
    """Makes frames. Neighbouring groups share theirs, so the latest are remembered."""

    def __init__(self, texts: Texts) -> None:
        self.texts = texts
        self.framing = lru_cache(maxsize=256)(self._framing)
        self._reader = lru_cache(maxsize=None)(Form.reader)

    def _framing(self, form: Form, size: int, values: tuple[tuple[str, str], ...]) -> Framing:
        frame = form.frame(size, values)
        text = self.texts.add(msgspec.json.encode(frame).decode())
        head, empty = frame.stretches[0], frame.around([""] * size)
        opening = sha256(head.encode()).digest(), len(head), estimate_tokens(head)
        # The stored JSON is a little longer than the frame, and stands in for it where a schema is sent too.
        sent = (text.size, text.tokens) if frame.schema else (len(empty.encode()), estimate_tokens(empty))
        return Framing(self.texts, text, *sent, opening, self._reader(form, size))


class Sheet:
    """The transcripts of one item. Each is rendered at most once in each view and length."""

    def __init__(self, transcripts: Mapping[str, Transcript], framer: Framer) -> None:
        """The first transcript gives the wording of the task for comparisons."""
        self.transcripts = transcripts
        self._framer = framer
        self._lead = next(iter(transcripts))
        self._item = transcripts[self._lead].benchmark, transcripts[self._lead].item_id
        self._statements: dict[str, str] = {}
        self._shown: dict[tuple[object, ...], Shown] = {}
        self._framings: dict[tuple[Form, int], Framing] = {}

    def comparable(self, sitting: Sitting) -> list[str]:
        """The models whose transcripts hold enough to be compared."""
        least = sitting.form.min_chars
        return [model for model in self.transcripts if self._show(sitting, model, 2).content_chars >= least]

    def fits(self, sitting: Sitting, models: Sequence[str]) -> bool:
        return self._limits(sitting, tuple(models)) is None

    def slates(self, sittings: Sequence[Sitting], lineups: Sequence[Lineup], first: int) -> Iterator[Slate]:
        """Each lineup in each sitting. The first sitting's view is the full one, on which cuts are fixed."""
        limits = [self._limits(sittings[0], lineup) for lineup in lineups]
        least = sittings[0].form.min_chars
        for sitting in sittings:
            slate, uncut = Slate(sitting, self._item, [], [], array("q")), dict[str, Shown]()
            for ordinal, (lineup, limit) in enumerate(zip(lineups, limits, strict=True), first):
                size = len(lineup)
                if limit:
                    shown = [
                        self._show(sitting, m, size, most) for m, most in zip(lineup, limit, strict=True)
                    ]
                else:
                    shown = [
                        uncut.get(m) or uncut.setdefault(m, self._show(sitting, m, size)) for m in lineup
                    ]
                if size == 1 or sum([each.content_chars >= least for each in shown]) >= 2:
                    slate.shown.append(tuple(shown))
                    slate.framings.append(self._framing(sitting, lineup))
                    slate.ordinals.append(ordinal)
            yield slate

    def _limits(self, sitting: Sitting, lineup: Lineup) -> list[int | None] | None:
        """Each transcript's share of the context, or None if all fit. A short one leaves the other more."""
        if sitting.input_tokens is None:
            return None
        room = sitting.input_tokens - self._framing(sitting, lineup).tokens
        needs = [self._show(sitting, model, len(lineup)).text.tokens for model in lineup]
        if sum(needs) <= room:
            return None
        fair = room // len(lineup)
        if fair < _MIN_ROOM and len(lineup) <= 2:
            raise InputError(
                f"The prompt for {' '.join(self._item)} leaves judge {sitting.judge!r} no room for "
                "transcripts. Raise its context_tokens, lower its max_output_tokens, or choose another judge."
            )
        short = [need for need in needs if need <= fair]
        share = (room - sum(short)) // (len(needs) - len(short))
        return [None if need <= fair else share - _SEAL_TOKENS for need in needs]

    def _framing(self, sitting: Sitting, lineup: Lineup) -> Framing:
        form, size = sitting.form, len(lineup)
        if size > 1 and (framing := self._framings.get((form, size))):
            return framing
        source = lineup[0] if size == 1 else self._lead
        values = form.values(self.transcripts[source], "" if form.whole else self._statement(source))
        framing = self._framings[form, size] = self._framer.framing(form, size, values)
        return framing

    def _show(self, sitting: Sitting, model: str, size: int, max_tokens: int | None = None) -> Shown:
        view, whole = sitting.view, sitting.form.whole
        key = (model, view, whole, size == 1, max_tokens)
        if (shown := self._shown.get(key)) is None:
            transcript = self.transcripts[model]
            task = self._statement(model if size == 1 else self._lead)
            made = render(transcript, view, max_tokens=max_tokens, whole=whole, shown_task=task)
            text = self._framer.texts.add(made.text, sealed_as="transcript")
            shown = self._shown[key] = Shown(
                intern(model), transcript.attempt, text, made.content_chars, made.cut_chars
            )
        return shown

    def _statement(self, model: str) -> str:
        if model not in self._statements:
            self._statements[model] = statement(self.transcripts[model])
        return self._statements[model]
