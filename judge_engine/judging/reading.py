"""The Score job's requests: a transcript whole or in parts, and then the judge's findings on the parts.

Every step is asked the rubric's own prompt, with a paragraph that says which step it is. So any prompt and
any way of reading a verdict serve, and a step that the judge declines fails as a whole reading would.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import groupby
from math import inf
from operator import attrgetter
from sys import intern

import msgspec
from msgspec import structs

from judge_engine.judging import pictures
from judge_engine.judging.designs import Group
from judge_engine.judging.items import SEAL_TOKENS, Framer, ItemRenderer, Presentation, no_room
from judge_engine.judging.prompts import DECISION, Step
from judge_engine.judging.requests import Attached, Condition, Excerpt, JudgeRequest, Shown, StoredFrame
from judge_engine.judging.texts import Texts, seal
from judge_engine.runs.schema import FULL, MERGE, PART, Layout
from judge_engine.transcripts.cuts import cut_to_fit
from judge_engine.transcripts.division import MIN_TOKENS, Room, divide, task_of
from judge_engine.transcripts.marks import without_marks
from judge_engine.transcripts.media import IMAGE
from judge_engine.transcripts.parts import Part, join, size
from judge_engine.transcripts.records import Image, Transcript
from judge_engine.transcripts.rendering import marked_parts
from judge_engine.transcripts.tokens import estimate_tokens

_TYPICAL_FINDINGS = "The agent read the file, ran the tests and reported what it saw. " * 20
_LONGEST = 10**6
"""Stands for the numbers of a part while its room is measured."""
_OPENING_TAG = seal("transcript", "\0").index("\0")


@dataclass(frozen=True, slots=True)
class Finding:
    """The judge's reply on parts `first` to `last`."""

    first: int
    last: int
    text: str = ""
    """Empty while it is awaited."""

    @property
    def shown(self) -> str:
        on = f"part {self.first}" if self.first == self.last else f"parts {self.first} to {self.last}"
        return f"\n\n[notes on {on}]\n{seal('notes', self.text)}"


@lru_cache(maxsize=256)
def _step(condition: Condition, kind: str) -> Condition:
    return replace(condition, kind=kind, typical_reply=_TYPICAL_FINDINGS)


class PartRenderer(ItemRenderer):
    """The transcripts of one item, each of which is read to its last character."""

    def __init__(
        self,
        transcripts: Mapping[str, Transcript],
        texts: Texts,
        frame: Framer,
        unsent: Counter[str] | None = None,
    ) -> None:
        """`unsent` counts, for each judge, the embedded images that stay placeholders."""
        super().__init__(transcripts, texts, frame)
        self._unsent = Counter[str]() if unsent is None else unsent

    def requests(
        self, views: Sequence[Presentation], groups: Sequence[Group], first: int, repeats: int
    ) -> Iterator[JudgeRequest]:
        for how in views:
            for number, (model,) in enumerate(groups, first):
                for request in self._read(how, model):
                    yield from (structs.replace(request, group=number, repeat=n) for n in range(repeats))

    def conclude(
        self, how: Presentation, findings: Sequence[Finding]
    ) -> list[tuple[Sequence[Finding], JudgeRequest | None]]:
        """The request that decides on this reader's one transcript; or, if the findings are too long for it,
        those that condense them. Each comes with its findings. One left over waits, without a request.
        """
        model, parts = self._lead, findings[-1].last
        blocks, images = self._blocks(how, model)
        room = Room(self._room(how, model), pictures.weights(images, how.condition.judge))
        task = task_of(blocks, room)
        batches = _batches(findings, room.less(task).tokens)

        def ask(condition: Condition, step: Step, shown: Sequence[Finding], cut: int) -> JudgeRequest:
            notes = "".join(finding.shown for finding in shown)
            frame = self._step_frame(how, model, step)
            return self._request(how, condition, frame, model, task, images, room, notes=notes, cut_chars=cut)

        if len(batches) == 1:
            request = ask(how.condition, Step(DECISION, 1, parts, parts), *batches[0])
            return [(findings, _as_part(request, None, parts))]
        merging = _step(how.condition, MERGE)
        asked: list[tuple[Sequence[Finding], JudgeRequest | None]] = []
        for shown, cut in batches:
            if len(shown) == 1:
                asked.append(([each for each in findings if each.first == shown[0].first], None))
                continue
            step = Step(MERGE, shown[0].first, shown[-1].last, parts)
            asked.append((shown, _as_part(ask(merging, step, shown, cut), step.first, parts)))
        return asked

    def _read(self, how: Presentation, model: str) -> list[JudgeRequest]:
        blocks, images = self._blocks(how, model)
        judge, frame = how.condition.judge, self._step_frame(how, model, None)
        if how.condition.variant == FULL:
            embedded = sum(len(message.images) for message in self.transcripts[model].messages)
            self._unsent[judge.name] += embedded - len(images)
        weights = pictures.weights(images, judge)
        room = Room(inf if how.room is None else how.room - frame.tokens, weights)
        if (how.room is None and not images) or room.holds(blocks):
            whole = self._request(how, how.condition, frame, model, blocks, images, room)
            if how.room is None or whole.tokens <= how.room:  # Now with its tags.
                return [whole]
        room = Room(self._room(how, model), weights)
        excerpts, reading, asked = divide(blocks, room), _step(how.condition, PART), []
        for number, excerpt in enumerate(excerpts, 1):
            frame = self._step_frame(how, model, Step(PART, number, number, len(excerpts)))
            request = self._request(how, reading, frame, model, excerpt, images, room)
            asked.append(_as_part(request, number, len(excerpts)))
        return asked

    def _blocks(self, how: Presentation, model: str) -> tuple[list[Part], list[Image]]:
        """The transcript in this view, with a mark for each image that the judge can be sent."""
        judge = how.condition.judge
        blocks, images = marked_parts(
            self.transcripts[model],
            how.view,
            whole=how.prompt.whole,
            sends=lambda image: pictures.is_sendable(image, judge),
        )
        return how.view.apply(blocks), images

    def _room(self, how: Presentation, model: str) -> float:
        """The tokens that are left for what a step shows."""
        if how.room is None:
            return inf
        steps = (Step(name, _LONGEST, _LONGEST, _LONGEST) for name in (PART, MERGE, DECISION))
        frames = (self._step_frame(how, model, step) for step in steps)
        if (room := how.room - max(frame.tokens for frame in frames) - SEAL_TOKENS) < MIN_TOKENS:
            raise no_room(how.condition.judge, " ".join(self.item))
        return room

    def _step_frame(self, how: Presentation, model: str, step: Step | None) -> StoredFrame:
        prompt = how.prompt
        values = prompt.values(self.transcripts[model], "" if prompt.whole else self._statement(model))
        return self._framer(prompt.at(step) if step else prompt, 1, values)

    def _request(
        self,
        how: Presentation,
        condition: Condition,
        frame: StoredFrame,
        model: str,
        blocks: Sequence[Part],
        images: Sequence[Image],
        room: Room,
        *,
        notes: str = "",
        cut_chars: int = 0,
    ) -> JudgeRequest:
        words, marked = without_marks(join(blocks), len(images))
        text = self._texts.add((words + notes).lstrip("\n"), sealed_as="transcript")
        chars = self._texts.interned(size(blocks) + len(notes))
        shown = Shown(intern(model), self.transcripts[model].attempt, text, chars, cut_chars)
        attached = tuple(
            Attached(_OPENING_TAG + at + len(IMAGE), self._texts.add_image(images[n]), room.pictures[n][0])
            for at, n in marked
        )
        request = JudgeRequest(condition, self.item, frame, (shown,))
        if attached or how.prompt.evidence:
            layout = Layout(_turns(blocks, len(images)), [(each.at, each.picture.name) for each in attached])
            stored = self._texts.add(msgspec.json.encode(layout).decode())
            request.excerpt = Excerpt(layout=stored.id, images=attached)
        return request


def _as_part(request: JudgeRequest, part: int | None, parts: int) -> JudgeRequest:
    return structs.replace(request, excerpt=structs.replace(request.excerpt, part=part, parts=parts))


def _turns(blocks: Sequence[Part], images: int) -> list[tuple[int, int]]:
    starts, at = [], _OPENING_TAG
    for turn, own in groupby(blocks, attrgetter("turn")):
        starts.append((at, turn))
        at += len(without_marks(join(own), images)[0]) + len("\n\n")
    return starts


def _batches(findings: Sequence[Finding], room: float) -> list[tuple[list[Finding], int]]:
    """Runs of findings that fit, each with the characters that were cut from it.

    If all do not fit together, none may take over half the room, so that each round leaves fewer.
    """
    if sum(estimate_tokens(finding.shown) for finding in findings) <= room:
        return [(list(findings), 0)]
    batches, left = list[tuple[list[Finding], int]](), 0.0
    for whole in findings:
        most = int(room / 2) - estimate_tokens(replace(whole, text="").shown) - SEAL_TOKENS
        kept = cut_to_fit([Part(0, "message", whole.text)], most)
        finding = replace(whole, text="".join(part.text for part in kept))
        if (tokens := min(estimate_tokens(finding.shown), room / 2)) > left:
            batches.append(([], 0))
            left = room
        shown, cut = batches[-1]
        batches[-1], left = ([*shown, finding], cut + len(whole.text) - size(kept)), left - tokens
    return batches
