"""Who is compared with whom.

An item's groups depend on that item and the seed alone. So more items, wherever they fall in the order,
keep every group that was already paid for.
"""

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

    def groups(self, models: Sequence[str], fits: Fits) -> list[Group]:
        if len(models) < 2:
            return []
        hands = deal(models, ceil(len(models) / self._size))
        lists = [part for hand in hands for part in _halve(hand, fits)]
        return [tuple(group) if len(group) > 1 else (*group, models[0]) for group in lists]


class Links:
    """Which models have met, directly or through others."""

    def __init__(self) -> None:
        self._circles: dict[str, set[str]] = {}

    def join(self, group: Sequence[str]) -> bool:
        """True if any of these were not linked before."""
        circle = self._circles.setdefault(group[0], {group[0]})
        if circle.issuperset(group):
            return False
        circle = circle.union(*(self._circles.get(model, {model}) for model in group))
        self._circles |= dict.fromkeys(circle, circle)
        return True

    def bridges(self, models: Sequence[str], lists: Sequence[Group]) -> list[Group]:
        """Join one item's lists, and return the further pairs that it takes to link them all."""
        for group in lists:
            self.join(group)
        return [pair for group in lists if self.join(pair := (models[0], group[0]))]


def by_lot(group: Sequence[str], models: Sequence[str]) -> Group:
    """A random order, drawn from the item's own."""
    return tuple(shuffled(group, *models))


class Newcomers:
    """Each newcomer is shown among references, whose earlier judgments tie it to the scale."""

    def __init__(
        self,
        newcomers: Collection[str],
        references: Collection[str],
        size: int,
        *,
        complete: bool = False,
        order: Callable[[Sequence[str], Sequence[str]], Group] = by_lot,
    ) -> None:
        self._newcomers = set(newcomers)
        self._references = set(references)
        self._size = size
        self._complete = complete
        self._order = order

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
                groups.append(self._order(group, models))
        return groups


def deal(models: Sequence[str], hands: int) -> list[Sequence[str]]:
    return [models[hand::hands] for hand in range(hands)]


def _halve(group: Sequence[str], fits: Fits) -> Iterator[Sequence[str]]:
    if len(group) <= 2 or fits(group):
        yield group
    else:
        for half in deal(group, 2):
            yield from _halve(half, fits)
