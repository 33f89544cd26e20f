"""Divide a transcript that is too long for a judge into excerpts that each fit, and that leave nothing out.

Each excerpt opens with the task. A turn stays with the tool outputs that answer it where they fit together.
Only a turn that is too long by itself is divided, and then the excerpts overlap a little.
"""

import re
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, groupby
from operator import attrgetter
from typing import Self

from msgspec import structs

from judge_engine.transcripts.cuts import cut_to_fit
from judge_engine.transcripts.marks import MARKS, without_marks
from judge_engine.transcripts.parts import CONTEXT, Part, join
from judge_engine.transcripts.tokens import estimate_tokens

MIN_TOKENS = 256
"""The least room in which a transcript can be divided."""

_WHOLE_TASK, _SHORTENED_TASK = 1 / 3, 1 / 8
"""The most of an excerpt that the task may take whole, and what it is cut to otherwise."""
_SLIVER_CHARS, _OVERLAP = 200, 2
_SKIPPED = "\n\n[… what came between is in other parts …]"

Excerpt = list[Part]


@dataclass(frozen=True, slots=True)
class Room:
    """What one request holds. A picture takes tokens, and a share of what a request may carry of them."""

    tokens: float
    pictures: Sequence[tuple[int, float]] = ()
    """The tokens and the share of each picture that `mark_images` marked."""
    share: float = 1.0

    def less(self, parts: Sequence[Part]) -> Self:
        text, marked = without_marks(join(parts), len(self.pictures))
        taken = [self.pictures[number] for _, number in marked]
        return replace(
            self,
            tokens=self.tokens - estimate_tokens(text) - sum(tokens for tokens, _ in taken),
            share=self.share - sum(share for _, share in taken),
        )

    def holds(self, parts: Sequence[Part]) -> bool:
        left = self.less(parts)
        return left.tokens >= 0 and left.share > -1e-9

    def times(self, factor: float) -> Self:
        return replace(self, tokens=self.tokens * factor, share=self.share * factor)


def task_of(parts: Sequence[Part], room: Room) -> list[Part]:
    """What every excerpt opens with: the system and opening messages, shortened if they would crowd it."""
    task = [part for part in parts if part.kind in CONTEXT]
    if room.times(_WHOLE_TASK).holds(task):
        return task
    task = [structs.replace(part, text=without_marks(part.text, len(room.pictures))[0]) for part in task]
    is_short = room.times(_WHOLE_TASK).holds(task)
    return task if is_short else cut_to_fit(task, int(room.tokens * _SHORTENED_TASK))


def divide(parts: Sequence[Part], room: Room) -> list[Excerpt]:
    """A task that had to be shortened is also read whole, like any turn."""
    task = task_of(parts, room)
    is_whole = task == list(parts[: len(task)])
    later = [*task, task[-1].mark(_SKIPPED + "\n\n" * (not is_whole))] if task else []
    left = room.less(later)
    left = replace(left, tokens=left.tokens - 2)  # For the blank line that follows the task.
    units = list(_units(parts[len(task) :] if is_whole else parts, left))
    excerpts, start = list[Excerpt](), 0
    while start < len(units):
        end = start + _most(units, start, left.holds)
        excerpts.append([*(task if is_whole and not excerpts else later), *chain(*units[start:end])])
        may_overlap = start + 2 * _OVERLAP < end < len(units)
        start = end - _OVERLAP * (may_overlap and units[end - _OVERLAP][0].turn == units[end][0].turn)
    return excerpts or [task]


def _units(parts: Sequence[Part], room: Room) -> Iterator[list[Part]]:
    """Stretches that are not to be divided."""
    exchanges: list[list[Part]] = []
    for _, grouped in groupby(parts, attrgetter("turn")):
        turn = list(grouped)
        if exchanges and turn[0].kind in ("output", "error"):
            exchanges[-1] += turn
        else:
            exchanges.append(turn)
    for exchange in exchanges:
        if room.holds(exchange):
            yield exchange
            continue
        for _, grouped in groupby(exchange, attrgetter("turn")):
            turn = list(grouped)
            yield from [turn] if room.holds(turn) else _slivers(turn, room)


def _slivers(turn: Sequence[Part], room: Room) -> Iterator[list[Part]]:
    """A few words at a time, and each picture alone. A character may take four tokens."""
    most, text = int(min(_SLIVER_CHARS, room.tokens / 8)), f"[^{MARKS}]" if room.pictures else "."
    sliver = re.compile(rf"{text}{{1,{most}}}(?:\Z|(?<=\s))|{text}{{1,{most}}}|.", re.DOTALL)
    return ([structs.replace(part, text=words)] for part in turn for words in sliver.findall(part.text))


def _most(units: Sequence[list[Part]], start: int, holds: Callable[[list[Part]], bool]) -> int:
    """How many units from `start` fit, and at least one. Doubling first keeps the work linear in the text."""

    def overflows(count: int) -> bool:
        return start + count > len(units) or not holds(list(chain(*units[start : start + count])))

    count = 1
    while not overflows(2 * count):
        count *= 2
    return count + bisect_left(range(count + 1, 2 * count), True, key=overflows)
