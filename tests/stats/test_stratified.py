"""Seeded simulations of drawing labels, against the planted truth."""

import numpy as np
import pytest
from scipy import stats

from judge_engine.stats.ppi import prediction_powered_mean
from judge_engine.stats.significance import sign_flip_mean
from judge_engine.stats.stratified import chance_if_random, positions, stratified_share, weighted_share

SIZE = 4000
ITEMS = np.arange(SIZE)


def scans(trials, rate=0.02):
    """The truth, the flags of a judge with 80% recall and 2% false alarms, 100 drawn, and weights."""
    random = np.random.default_rng(0)
    for _ in range(trials):
        truth = random.random(SIZE) < rate
        flags = (random.random(SIZE) < np.where(truth, 0.8, 0.02)).astype(int)
        drawn = positions(flags, random.random(SIZE)) <= 100
        yield truth, flags, drawn, (np.bincount(flags) / np.bincount(flags[drawn]))[flags]


def test_a_rare_acts_interval_covers_and_is_narrower_than_from_even_labels():
    found = np.array(
        [
            stratified_share(1.0 * flags, np.where(drawn, truth, np.nan), flags, ITEMS)[:3]
            for truth, flags, drawn, _ in scans(400)
        ]
    )
    value, low, high = found.T
    wilson = [np.ptp(stats.binomtest(hits, 100).proportion_ci(method="wilson")) for hits in range(15)]
    assert value.mean() == pytest.approx(0.02, abs=0.0015)
    assert np.mean((low <= 0.02) & (high >= 0.02)) >= 0.93
    assert np.mean(high - low) <= 0.85 * (wilson @ stats.binom.pmf(range(15), 100, 0.02))


def test_recall_allows_for_the_misses_that_a_sample_did_not_meet():
    covered = []
    for truth, flags, drawn, weights in scans(100):
        hit, miss = (truth & (flags == 1))[drawn], (truth & (flags == 0))[drawn]
        _, low, high, _ = weighted_share(hit, miss, weights[drawn], ITEMS[:100])
        covered.append(low <= 0.8 <= high)
    assert np.mean(covered) >= 0.93


def test_weights_undo_a_draw_that_favours_high_scores():
    random, covered = np.random.default_rng(1), []
    for _, flags, drawn, weights in scans(200):
        truth = random.normal(3 + 4 * flags)
        labels = np.where(drawn, truth, np.nan)
        found, _ = prediction_powered_mean(truth + random.normal(1, 1, SIZE), labels, ITEMS, weights=weights)
        covered.append(found.low <= 3 + 4 * 0.0356 <= found.high)
    assert np.mean(covered) >= 0.92


@pytest.mark.parametrize("whole_items", [False, True])
def test_random_labels_pass_for_random(whole_items):
    random, item = np.random.default_rng(2), np.repeat(np.arange(200), 5)
    refused = []
    for _ in range(200):
        scores = np.round(random.normal(size=200)[item] + random.normal(size=1000))
        taken = item < 20 if whole_items else random.permutation(1000) < 100
        refused.append(chance_if_random(scores, taken, item) < 0.01)
    assert np.mean(refused) <= 0.02


def test_labels_from_both_ends_of_a_scale_do_not():
    scores = np.random.default_rng(3).normal(size=SIZE)
    assert chance_if_random(scores, np.abs(scores) > 2.5, ITEMS) < 1e-4


@pytest.mark.parametrize(("wins", "losses"), [(9, 3), (330, 290)])
def test_the_sign_flip_test_is_mcnemars(wins, losses):
    found = sign_flip_mean(np.repeat([1.0, -1.0, 0.0], [wins, losses, 50]), np.ones(wins + losses + 50)).p
    assert found == pytest.approx(stats.binomtest(wins, wins + losses).pvalue, abs=0.02)


@pytest.mark.parametrize(("size", "weight"), [(20, 1), (100, 1), (100, 15)])
def test_a_gains_interval_holds_the_truth_and_agrees_with_its_test(size, weight):
    random, held = np.random.default_rng(0), []
    for _ in range(100):
        gains = random.choice([1.0, -1.0, 0.0], size, p=[0.12, 0.02, 0.86])
        weights = np.where(random.random(size) < 0.05, weight, 1.0)
        found = sign_flip_mean(gains * weights, weights)
        assert (found.low > 0 or found.high < 0) == (found.p < 0.05)
        held.append(not (found.low > 0.1 or found.high < 0.1))
    assert np.mean(held) >= 0.93
