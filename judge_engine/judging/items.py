"""From the transcripts of one item to its requests: rendered, cut to fit the judge, and framed."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import repeat
from sys import intern

from judge_engine.engine.calls import Judge
from judge_engine.errors import InputError
from judge_engine.judging.designs import Group
from judge_engine.judging.prompts import Prompt, Values
from judge_engine.judging.requests import Condition, JudgeRequest, Shown, StoredFrame
from judge_engine.judging.texts import Texts
from judge_engine.transcripts.records import Transcript
from judge_engine.transcripts.rendering import render, statement
from judge_engine.transcripts.tokens import estimate_tokens
from judge_engine.transcripts.views import View

MIN_ROOM = 128
"""The fewest tokens in which a transcript is shown."""
SEAL_TOKENS = estimate_tokens("<transcript-00000000>\n\n</transcript-00000000>")

_Limits = list[int | None]
Framer = Callable[[Prompt, int, Values], StoredFrame]


@dataclass(frozen=True, slots=True)
class Presentation:
    """How a condition's transcripts are put before its judge."""

    condition: Condition
    prompt: Prompt
    view: View
    room: int | None
    """The most tokens in one request, if the judge's context is known."""


def framer(texts: Texts) -> Framer:
    """Neighbouring requests share their frames, so the latest are remembered."""

    @lru_cache(maxsize=256)
    def frame(prompt: Prompt, size: int, values: Values) -> StoredFrame:
        return StoredFrame.of(prompt.frame(size, values), prompt.reader(size), texts)

    return frame


class ItemRenderer:
    """The transcripts of one item, by model. Each is rendered at most once in each view and length."""

    def __init__(self, transcripts: Mapping[str, Transcript], texts: Texts, frame: Framer) -> None:
        """The first transcript gives the wording of the task for comparisons."""
        self.transcripts = transcripts
        self._texts, self._framer = texts, frame
        self._lead = next(iter(transcripts))
        self.item = intern(transcripts[self._lead].benchmark), transcripts[self._lead].item_id
        self._statements: dict[str, str] = {}
        self._shown: defaultdict[tuple[View, bool, bool], dict[tuple[str, int | None], Shown]]
        self._shown = defaultdict(dict)
        self._frames: dict[tuple[Prompt, int], StoredFrame] = {}

    def comparable(self, how: Presentation) -> list[str]:
        """The models whose transcripts hold enough to be compared."""
        least = how.prompt.min_chars
        return [each.model for each in self._show(how, [*self.transcripts]) if each.content_chars >= least]

    def fits(self, how: Presentation, models: Sequence[str]) -> bool:
        return self._limits(how, tuple(models)) is None

    def requests(
        self, views: Sequence[Presentation], groups: Sequence[Group], first: int, repeats: int
    ) -> Iterator[JudgeRequest]:
        """Each group in each view, numbered from `first`. Cuts are fixed on the first view, the full one."""
        limits = [self._limits(views[0], group) for group in groups]
        least = views[0].prompt.min_chars
        for how in views:
            for number, (group, limit) in enumerate(zip(groups, limits, strict=True), first):
                shown = self._show(how, group, limit)
                if len(shown) == 1 or sum([each.content_chars >= least for each in shown]) >= 2:
                    frame = self._frame(how, group)
                    for turn in range(repeats):
                        yield JudgeRequest(how.condition, self.item, frame, shown, number, turn)

    def _limits(self, how: Presentation, group: Group) -> _Limits | None:
        """Each transcript's share of the context, or None if all fit. A short one leaves the other more."""
        if how.room is None:
            return None
        room = how.room - self._frame(how, group).tokens
        needs = [each.text.tokens for each in self._show(how, group)]
        if sum(needs) <= room:
            return None
        fair = room // len(group)
        if fair < MIN_ROOM and len(group) <= 2:
            raise no_room(how.condition.judge, " ".join(self.item))
        short = [need for need in needs if need <= fair]
        share = (room - sum(short)) // (len(needs) - len(short))
        return [None if need <= fair else share - SEAL_TOKENS for need in needs]

    def _frame(self, how: Presentation, group: Group) -> StoredFrame:
        prompt, size = how.prompt, len(group)
        if not prompt.shows_one and (frame := self._frames.get((prompt, size))):
            return frame
        source = group[0] if prompt.shows_one else self._lead
        values = prompt.values(self.transcripts[source], "" if prompt.whole else self._statement(source))
        frame = self._frames[prompt, size] = self._framer(prompt, size, values)
        return frame

    def _show(
        self, how: Presentation, models: Sequence[str], limits: _Limits | None = None
    ) -> tuple[Shown, ...]:
        view, whole, alone = how.view, how.prompt.whole, how.prompt.shows_one
        known, shown = self._shown[view, whole, alone], []
        # Of a transcript that is far too long, only enough is rendered and stored to show that it is.
        ceiling = how.room and 4 * max(how.room, MIN_ROOM)
        for key in zip(
            models, [limit or ceiling for limit in limits] if limits else repeat(ceiling), strict=False
        ):
            if key not in known:
                model, max_tokens = key
                transcript, task = self.transcripts[model], self._statement(model if alone else self._lead)
                made = render(transcript, view, max_tokens=max_tokens, whole=whole, shown_task=task)
                text = self._texts.add(made.text, sealed_as="transcript")
                chars = self._texts.interned(made.content_chars)
                known[key] = Shown(intern(model), transcript.attempt, text, chars, made.cut_chars)
            shown.append(known[key])
        return tuple(shown)

    def _statement(self, model: str) -> str:
        if model not in self._statements:
            self._statements[model] = statement(self.transcripts[model])
        return self._statements[model]


def no_room(judge: Judge, subject: str) -> InputError:
    return InputError(
        f"The prompt for {subject} leaves judge {judge.name!r} no room for transcripts. "
        "Raise its context_tokens, lower its max_output_tokens, or choose another judge."
    )
