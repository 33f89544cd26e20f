"""`list_order = "balanced"`: each model's positions are evened out over the items.

A list then depends on every item before it, so that adding items changes them all.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from math import ceil

from judge_engine.judging.designs import Fits, Group, Links, Lists


class Seats:
    """Orders a list so that each model stays near the middle on average, and takes turns at being first."""

    def __init__(self) -> None:
        self._lean: defaultdict[str, float] = defaultdict(float)
        self._firsts: Counter[str] = Counter()

    def __call__(self, group: Sequence[str], models: Sequence[str]) -> Group:
        latest_first = sorted(group, key=lambda model: -self._lean[model])
        first = min(latest_first[: ceil(len(group) / 2)], key=self._firsts.__getitem__)
        seated = (first, *(model for model in latest_first if model != first))
        self._firsts[first] += 1
        for position, model in enumerate(seated):
            self._lean[model] += position / (len(seated) - 1) - 0.5
        return seated


class BalancedLists:
    """Lists whose models have not yet met are bridged at once."""

    def __init__(self, size: int) -> None:
        self._lists, self._links, self._seats = Lists(size), Links(), Seats()

    def groups(self, models: Sequence[str], fits: Fits) -> list[Group]:
        lists = self._lists.groups(models, fits)
        return [self._seats(group, models) for group in lists + self._links.bridges(models, lists)]
