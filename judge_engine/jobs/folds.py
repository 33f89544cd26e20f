"""The portfolio design: who is an anchor, who is shown with whom, and on which items.

Each *fold* hides some references among the unknown models, and reads other items than the other folds. So
every reference is estimated once, which shows how far off the judge is, and every target several times.
"""

from bisect import bisect_right
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from math import ceil
from statistics import median_low

import numpy as np

from judge_engine.judging.designs import deal, shuffled
from judge_engine.protocols.portfolio import FEWEST_ATTEMPTS, FOLDS, MOST_ATTEMPTS
from judge_engine.tasks.task import Item, Task

_MOST_MODELS = 64
_FEWEST_MODELS = 16
_MOST_ITEMS = 4
"""For each attempt of a model, so many items at most are shared out."""

Solved = Mapping[str, Collection[Item]]
"""The items on which each model has an attempt to show."""


@dataclass(frozen=True, slots=True)
class Size:
    attempts: int
    """Of each model."""
    models: int
    """In one request."""


@dataclass(frozen=True, slots=True)
class Fold:
    anchors: list[str]
    """From the weakest to the strongest."""
    unknowns: list[Sequence[str]]
    """For each request, in the order shown."""
    items: dict[str, list[Item]]
    """Each model's."""


def attempts_wanted(items: int) -> int:
    """The folds together read no more attempts than there are, unless there are very few."""
    return min(MOST_ATTEMPTS, max(items // FOLDS, FEWEST_ATTEMPTS), items)


def size_within(capacity: int, models: int, wanted: int) -> Size | None:
    """The best use of room for so many attempts. None if that does not hold a few, of enough models."""
    fewest = min(wanted, FEWEST_ATTEMPTS)
    seats = min(models, _MOST_MODELS, capacity // fewest)
    return Size(min(wanted, capacity // seats), seats) if seats >= min(models, _FEWEST_MODELS) else None


def folds(task: Task, solved: Solved, size: Size, seed: int, *, same_items: bool = False) -> list[Fold]:
    """A model without an attempt to show is left out."""
    known = sorted(zip(task.capability, task.references, strict=True))
    references = [model for _, model in known if solved.get(model)]
    targets = [model for model in task.targets if solved.get(model)]
    made, count = [], min(FOLDS, len(references))
    for fold in range(count if targets and count > 1 else 0):
        hidden = references[fold::count]
        anchors = [model for model in references if model not in hidden]
        # Each order is used once each way round, so that no model stands early or late.
        order = shuffled([*references, *targets], seed, fold // 2)[:: -1 if fold % 2 else 1]
        unknowns = [model for model in order if model not in anchors]
        if len(anchors) + len(unknowns) > size.models:
            anchors = _spread(anchors, max(2, size.models // 2, size.models - len(unknowns)))
        requests = deal(unknowns, ceil(len(unknowns) / (size.models - len(anchors))))
        turn = 0 if same_items else fold
        items = task.observed if same_items else _own_first(task.observed, turn, count)
        shown = order if same_items else [*anchors, *unknowns]
        made.append(
            Fold(anchors, requests, _draw(items, {m: solved[m] for m in shown}, size.attempts, seed, turn))
        )
    return made


def _spread(anchors: list[str], most: int) -> list[str]:
    places = np.linspace(0, len(anchors) - 1, min(most, len(anchors))).round()
    return [anchors[int(place)] for place in places]


def _own_first(items: Sequence[Item], fold: int, count: int) -> list[Item]:
    """Each item belongs to one fold. Those of the others follow, in the order that they get to them last."""
    return [*items[fold::count], *[item for place, item in enumerate(items) if place % count != fold][::-1]]


def _draw(items: Sequence[Item], solved: Solved, attempts: int, *seed: int) -> dict[str, list[Item]]:
    """Equally many for each model, at random from the first items, so that a gap never shows a failure.

    As few items are drawn on as allow that, so that models are seen on the same ones. A model that solved
    very few goes further down the items, and is shown with fewer only if it has no more at all.
    """
    own = {
        model: [place for place, item in enumerate(items) if item in each] for model, each in solved.items()
    }
    usual = min(attempts, median_low(map(len, own.values())))
    attempts = min(usual, *(len(each) for each in own.values() if 4 * len(each) >= 3 * usual))
    last = min(max(each[:attempts][-1] for each in own.values()), _MOST_ITEMS * attempts)
    drawn = {}
    for model, places in own.items():
        within = {str(items[place]): place for place in places[: max(attempts, bisect_right(places, last))]}
        drawn[model] = [items[within[name]] for name in shuffled(within, model, *seed)[:attempts]]
    return drawn
