"""The order in which items are judged. A study takes a prefix, so asking for more items only appends."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from hashlib import blake2b

from judge_engine.tasks.task import Item

# From the middle outward, so that a prefix of two is already balanced.
_QUARTILE_TURNS = (2, 0, 3, 1)


def by_difficulty(difficulty: Mapping[Item, float], seed: int) -> list[Item]:
    """Draw in turn from four equal-count groups of difficulty, so that every prefix is stratified."""
    # Items with the same responses have the same difficulty but for rounding, which must not order them.
    ranked = sorted(difficulty, key=lambda item: (round(difficulty[item], 6), _lot(item, ~seed)))
    return _in_turn({item: _QUARTILE_TURNS[4 * n // len(ranked)] for n, item in enumerate(ranked)}, seed)


def by_benchmark(items: Iterable[Item], seed: int) -> list[Item]:
    """Draw in turn from each benchmark. The order depends on nothing but the items and the seed."""
    return _in_turn({item: _lot((item[0], ""), seed) for item in items}, seed)


def _in_turn(strata: Mapping[Item, int], seed: int) -> list[Item]:
    drawn: dict[int, int] = defaultdict(int)
    places = {}
    for item in sorted(strata, key=lambda item: _lot(item, seed)):
        drawn[strata[item]] += 1
        places[item] = drawn[strata[item]], strata[item]
    return sorted(places, key=places.__getitem__)


def _lot(item: Item, seed: int) -> int:
    return int.from_bytes(blake2b(f"{seed}\0{item[0]}\0{item[1]}".encode(), digest_size=8).digest())
