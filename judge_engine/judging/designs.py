"""Who is compared with whom.

A design takes items one at a time. What it does with one depends only on the seed and the items before it.
So judging more items, or going on after a stop, keeps every group that was already paid for.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from hashlib import sha256
from math import ceil
from typing import Protocol

Group = tuple[str, ...]
"""Models, in the order in which their transcripts are shown."""

Fits = Callable[[Sequence[str]], bool]
"""Whether these models' transcripts fit the judge's context together, uncut."""


class Design(Protocol):
    def groups(self, models: Sequence[str], fits: Fits) -> list[Group]:
        """The groups for the next item, given the models that have a transcript, in random order."""


def shuffled(models: Collection[str], *seed: object) -> list[str]:
    """A random order in which any two models keep their relative places whoever else takes part."""
    start = str(seed)
    return sorted(models, key=lambda model: sha256((start + model).encode()).digest())


class Singles:
    def groups(self, models: Sequence[str], fits: Fits) -> list[Group]:
        return [(model,) for model in models]


class Ring:
    """Each model meets its two neighbours, once in each position: connected and balanced on every item."""

    def groups(self, models: Sequence[str], fits: Fits) -> list[Group]:
        return list(zip(models, [*models[1:], models[0]], strict=True)) if len(models) > 1 else []


class AllPairs:
    """Every pair with an anchor, in both orders. Pairs that start alike stay together for prompt caching."""

    def __init__(self, anchors: Collection[str]) -> None:
        self._anchors = set(anchors)

    def groups(self, models: Sequence[str], fits: Fits) -> list[Group]:
        anchors = [model for model in models if model in self._anchors]
        return [
            (first, second)
            for first in models
            for second in (models if first in self._anchors else anchors)
            if first != second
        ]


class Lists:
    """Each transcript is read once, in a list of up to `size`; lists too long for the judge are halved."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._seats = _Seats()
        self._leader: dict[str, str] = {}
        self._linked: set[str] = set()

    def groups(self, models: Sequence[str], fits: Fits) -> list[Group]:
        if len(models) < 2:
            return []
        lists = [
            part for group in _deal(models, ceil(len(models) / self._size)) for part in _halve(group, fits)
        ]
        lists = [group if len(group) > 1 else [*group, models[0]] for group in lists]
        bridges = [] if self._linked.issuperset(models) else self._bridges(models, lists)
        return [self._seats.assign(group) for group in lists + bridges]

    def _bridges(self, models: Sequence[str], lists: list[Sequence[str]]) -> list[Sequence[str]]:
        """Random lists soon link everyone. Until they have, a pair bridges each gap."""
        for group in lists:
            for model in group:
                self._join(group[0], model)
        self._linked = set(models)
        return [[models[0], group[0]] for group in lists if self._join(models[0], group[0])]

    def _join(self, one: str, other: str) -> bool:
        """Union-find. True if the two were not linked before."""
        one, other = self._find(one), self._find(other)
        self._leader[other] = one
        return one != other

    def _find(self, model: str) -> str:
        while (leader := self._leader.setdefault(model, model)) != model:
            self._leader[model] = self._leader[leader]
            model = leader
        return model


class Newcomers:
    """Each newcomer is shown among references, whose earlier judgments tie it to the scale."""

    def __init__(
        self, newcomers: Collection[str], references: Collection[str], size: int, *, complete: bool = False
    ) -> None:
        self._newcomers = set(newcomers)
        self._references = set(references)
        self._size = size
        self._complete = complete
        self._seats = _Seats()

    def groups(self, models: Sequence[str], fits: Fits) -> list[Group]:
        new = [model for model in models if model in self._newcomers]
        references = [model for model in models if model in self._references]
        if self._size == 1:
            return [(model,) for model in new]
        groups: list[Group] = []
        for turn, model in enumerate(new if references else []):
            start = turn * (self._size - 1) % len(references)
            rivals = references[start:] + references[:start]
            if self._size == 2:
                rivals = rivals if self._complete else rivals[:1]
                groups += [pair for rival in rivals for pair in ((model, rival), (rival, model))]
            else:
                group = [model, *rivals[: self._size - 1]]
                while len(group) > 2 and not fits(group):
                    group.pop()
                groups.append(self._seats.assign(group))
        return groups


class _Seats:
    """Orders a list so that each model stays near the middle on average, and takes turns at being first."""

    def __init__(self) -> None:
        self._lean: defaultdict[str, float] = defaultdict(float)
        self._firsts: Counter[str] = Counter()

    def assign(self, group: Sequence[str]) -> Group:
        latest_first = sorted(group, key=lambda model: -self._lean[model])
        first = min(latest_first[: ceil(len(group) / 2)], key=self._firsts.__getitem__)
        seated = (first, *(model for model in latest_first if model != first))
        self._firsts[first] += 1
        for position, model in enumerate(seated):
            self._lean[model] += position / (len(seated) - 1) - 0.5
        return seated


def _deal(models: Sequence[str], hands: int) -> list[Sequence[str]]:
    return [models[hand::hands] for hand in range(hands)]


def _halve(group: Sequence[str], fits: Fits) -> Iterator[Sequence[str]]:
    if len(group) <= 2 or fits(group):
        yield group
    else:
        for half in _deal(group, 2):
            yield from _halve(half, fits)
