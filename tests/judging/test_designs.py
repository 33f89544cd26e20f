from collections import Counter, defaultdict

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse.csgraph import connected_components

from judge_engine.judging.balanced import BalancedLists
from judge_engine.judging.designs import AllPairs, Links, Lists, Newcomers, Ring, shuffled


def names(count):
    return [f"m{n}" for n in range(count)]


def anything(models):
    return True


def is_connected(groups, models):
    met = np.zeros((len(models), len(models)))
    for group in groups:
        met[models.index(group[0]), [models.index(model) for model in group]] = 1
    return connected_components(met, directed=False)[0] == 1


def test_the_complete_design_pairs_every_model_with_every_reference_in_both_orders():
    models = names(16)
    pairs = AllPairs(models[:8]).groups(models, anything)
    assert len(pairs) == len(set(pairs)) == 184
    assert {(second, first) for first, second in pairs} == set(pairs)
    assert all(set(pair) & set(models[:8]) for pair in pairs)


@given(st.integers(2, 40), st.integers())
def test_the_sparse_design_is_connected_and_balanced_on_every_item(count, seed):
    models = names(count)
    pairs = Ring().groups(shuffled(models, seed), anything)
    assert sorted(first for first, _ in pairs) == sorted(second for _, second in pairs) == sorted(models)
    assert is_connected(pairs, models)


@given(st.integers(2, 40), st.integers(2, 10), st.integers(2, 10))
def test_lists_fit_and_bridges_connect_them(count, size, room):
    models = names(count)
    lists = Lists(size).groups(shuffled(models, 0), lambda group: len(group) <= room)
    assert all(2 <= len(set(group)) == len(group) <= min(size, room) for group in lists)
    assert is_connected(lists + Links().bridges(models, lists), models)


def test_balanced_lists_read_each_transcript_once_and_balance_positions():
    models, design, places = names(24), BalancedLists(8), defaultdict(list)
    design.groups(shuffled(models, "first"), anything)
    for item in range(48):
        lists = design.groups(shuffled(models, item), anything)
        assert sorted(model for group in lists for model in group) == sorted(models)
        for group in lists:
            for position, model in enumerate(group):
                places[model].append(position)
    # Random orders would stray by 0.33 in the mean and by 2.3 in firsts, as one standard deviation.
    assert all(abs(np.mean(own) - 3.5) < 0.15 for own in places.values())
    assert all(abs(own.count(0) - 6) <= 2 for own in places.values())


@given(st.integers(2, 8), st.booleans())
def test_a_newcomer_is_in_every_group_and_meets_only_references(size, complete):
    models = names(14)
    design = Newcomers(models[:2], models[2:11], size, complete=complete)
    groups = design.groups(shuffled(models, 0), anything)
    assert all(len(set(group) & set(models[:2])) == 1 for group in groups)
    assert set(Counter(model for group in groups for model in group)) <= set(models[:11])
    assert {model for group in groups for model in group} >= set(models[:2])
