import choix
import numpy as np
import pytest
from scipy.optimize import minimize_scalar
from scipy.special import log_expit

from judge_engine.stats.bootstrap import StrengthFit
from judge_engine.stats.bradley_terry import ANCHOR_WINS, break_rankings, pinned_strengths, strengths


def pairs(models, item, first, second, first_won):
    return break_rankings(
        models,
        group=np.repeat(np.arange(len(item)), 2),
        item=np.repeat(item, 2),
        model=np.column_stack([first, second]).ravel(),
        rank=np.column_stack([2 - first_won, 1 + first_won]).ravel(),
    )


def tournament(random, truth, items, per_item, advantage=0.0, item_sd=0.0):
    """Games in which each model has a good or a bad day on each item."""
    size, item = len(truth), np.repeat(np.arange(items), per_item)
    first = random.integers(size, size=len(item))
    second = (first + random.integers(1, size, size=len(item))) % size
    form = truth + item_sd * random.normal(size=(items, size))
    lead = form[item, first] - form[item, second] + advantage + random.logistic(size=len(item))
    return pairs(size, item, first, second, (lead > 0).astype(int))


def test_a_list_of_eight_weighs_seven_games_not_28():
    same = np.zeros(8, int)
    wins = break_rankings(8, group=same, item=same, model=np.arange(8), rank=np.arange(8)).wins
    assert wins.sum() == 7
    assert wins[0].sum() == 7 / 4 and wins[:, 0].sum() == 0


def test_a_tie_is_half_a_win_each():
    same = np.zeros(2, int)
    wins = break_rankings(2, group=same, item=same, model=np.arange(2), rank=same).wins
    assert wins.tolist() == [[0, 0.5], [0.5, 0]]


def test_strengths_satisfy_the_likelihood_equations():
    games = tournament(np.random.default_rng(0), np.linspace(-1, 1, 5), items=30, per_item=10)
    wins, (strength, _) = games.wins, strengths(games)
    expected = ((wins + wins.T) / (1 + np.exp(strength - strength[:, None]))).sum(axis=1)
    assert np.abs(wins.sum(axis=1) - expected).max() < ANCHOR_WINS


def test_variance_matches_repeated_sampling_of_clustered_items():
    random, truth = np.random.default_rng(1), np.linspace(-1, 1, 4)
    fits = np.array([strengths(tournament(random, truth, 40, 30, item_sd=1.0)) for _ in range(200)])
    assert fits[:, 1].mean() == pytest.approx(fits[:, 0].var(axis=0).mean(), rel=0.2)


def test_a_long_chain_of_whitewashes_stays_finite_and_in_order():
    upper = np.repeat(np.arange(39), 50)
    strength, variance = strengths(pairs(40, np.arange(len(upper)), upper, upper + 1, np.ones_like(upper)))
    assert (np.diff(strength) < 0).all() and np.isfinite(variance).all()


def test_pinned_strength_minimises_its_loss():
    won, lost, opponents = np.array([19.0, 16, 12]), np.array([1.0, 4, 8]), np.arange(3.0)

    def loss(theta):
        return (
            0.01 * (theta - 1) ** 2 - won @ log_expit(theta - opponents) - lost @ log_expit(opponents - theta)
        )

    found = pinned_strengths(won[None], lost[None], opponents, np.ones(1), 0.01)
    assert found == pytest.approx([minimize_scalar(loss).x], abs=1e-6)


def test_the_bootstrap_is_centred_on_the_estimate_of_choix():
    games = tournament(np.random.default_rng(2), np.linspace(-2, 2, 6), items=50, per_item=10)
    fit = StrengthFit(games)
    assert fit.strength == pytest.approx(choix.ilsr_pairwise_dense(games.wins), abs=1e-6)


def test_the_position_term_is_recovered():
    truth = np.linspace(-1, 1, 4)
    games = tournament(np.random.default_rng(3), truth, items=500, per_item=40, advantage=1.5)
    fit = StrengthFit(games, position=True)
    assert fit.advantage == pytest.approx(1.5, abs=0.06)
    assert fit.strength == pytest.approx(truth, abs=0.07)


def test_bootstrap_intervals_cover_with_few_clustered_items():
    random, covered = np.random.default_rng(4), []
    for seed in range(100):
        games = tournament(random, np.zeros(4), items=10, per_item=40, item_sd=1.0)
        fit = StrengthFit(games)
        covered.append(np.abs(fit.strength) < fit.reach(60, seed))
    assert 0.92 <= np.mean(covered) <= 0.985


def test_among_many_models_one_step_gives_the_intervals_of_a_full_refit(monkeypatch):
    random = np.random.default_rng(5)
    fit = StrengthFit(tournament(random, random.normal(size=60), items=40, per_item=300, item_sd=0.5))
    one_step = fit.reach(100, 0)
    monkeypatch.setattr("judge_engine.stats.bootstrap._REFIT_CELLS", np.inf)
    refitted = fit.reach(100, 0)
    assert 0 < np.mean(np.abs(one_step / refitted - 1)) < 0.04
