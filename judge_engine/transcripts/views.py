"""Which part of a transcript is shown: a channel or a third, kept, removed, or matched at random."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from random import Random
from typing import Self
from zlib import crc32

from judge_engine.errors import InputError, suggest
from judge_engine.transcripts.parts import CONTEXT, Kind, Part, Span, size, slices

CHANNELS: dict[str, frozenset[Kind]] = {
    "reasoning": frozenset({"reasoning"}),
    "messages": frozenset({"message"}),
    "tools": frozenset({"call", "output", "error"}),
    "tool_calls": frozenset({"call"}),
    "tool_outputs": frozenset({"output", "error"}),
}
THIRDS = ("first_third", "middle_third", "last_third")
VIEW_NAMES = (
    "full",
    *(f"{action}:{target}" for action in ("remove", "keep", "random") for target in (*CHANNELS, *THIRDS)),
)
GAP = "…"

# Stretches of about a paragraph leave the rest readable, as removing a channel does.
_STRETCH_CHARS = 400
_MAX_STRETCHES = 16


@dataclass(frozen=True, slots=True)
class View:
    action: str = "full"
    target: str = ""
    shows_reasoning: bool = True
    """If not, reasoning is dropped first, and cuts and thirds are measured on what is left."""

    @classmethod
    def parse(cls, name: str) -> Self:
        if name not in VIEW_NAMES:
            raise InputError(f"There is no view {name!r}. {suggest(name, VIEW_NAMES)}")
        action, _, target = name.partition(":")
        return cls(action, target)

    @property
    def name(self) -> str:
        return f"{self.action}:{self.target}" if self.target else self.action

    @property
    def has_gaps(self) -> bool:
        """Whether the view may break off in mid-sentence, where it leaves an ellipsis."""
        return self.action == "random" or self.target in THIRDS

    def without_reasoning(self) -> Self:
        return replace(self, shows_reasoning=False)

    def base(self, parts: list[Part]) -> list[Part]:
        """What this view is a view of."""
        return parts if self.shows_reasoning else [part for part in parts if part.kind != "reasoning"]

    def apply(self, parts: list[Part]) -> list[Part]:
        """What is left of the base."""
        if self.action == "full":
            return parts
        if not self.has_gaps:
            kinds, keep = CHANNELS[self.target], self.action == "keep"
            return [part for part in parts if part.kind in CONTEXT or (part.kind in kinds) == keep]
        work = [part for part in parts if part.kind not in CONTEXT]
        context = [part for part in parts if part.kind in CONTEXT]
        left = _omit(work, self._omitted(work))
        return sorted(context + left, key=lambda part: part.block)

    def _omitted(self, work: list[Part]) -> list[Span]:
        total = size(work)
        if self.target in THIRDS:
            third = THIRDS.index(self.target)
            start, end = total * third // 3, total * (third + 1) // 3
            if self.action != "random":
                return [(start, end)] if self.action == "remove" else [(0, start), (end, total)]
            amount = end - start
        else:
            amount = size(part for part in work if part.kind in CHANNELS[self.target])
        # Seeded by the text, so that neither a model's name nor the rest of the study moves the gaps.
        seed = crc32("".join([self.target, *(part.text for part in work)]).encode(errors="replace"))
        return _scatter(amount, total, Random(seed))


FULL = View()


def _scatter(amount: int, total: int, random: Random) -> list[Span]:
    """Disjoint spans of nearly equal length that cover `amount` of `total` characters."""
    count = min(_MAX_STRETCHES, 1 + amount // _STRETCH_CHARS)
    # Only `random()` is promised to give the same numbers in every Python, and cached replies rely on them.
    kept_before = sorted(int(random.random() * (total - amount + 1)) for _ in range(count))
    return [
        (kept + amount * index // count, kept + amount * (index + 1) // count)
        for index, kept in enumerate(kept_before)
    ]


def _omit(parts: list[Part], spans: Iterable[Span]) -> list[Part]:
    """Put one ellipsis for each omitted stretch, beside kept text so that it brings no label of its own."""
    kept: list[Part] = []
    in_gap = False
    for part, span in slices(parts, spans):
        if span is None:
            if in_gap:
                kept.append(part.mark(GAP))
            kept.append(part)
        in_gap = span is not None
    if in_gap and kept:
        kept.append(kept[-1].mark(GAP))
    return kept
