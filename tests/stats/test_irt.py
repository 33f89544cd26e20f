import numpy as np
import pytest
from pytest import approx
from scipy.optimize import minimize
from scipy.special import logsumexp

from judge_engine.stats.irt import MAX_A, Items, estimate_ability, fit_irt


def simulate(models, items, *, repeats=1, floor=0.0, missing=0.0):
    rng = np.random.default_rng(0)
    ability = rng.normal(size=models)
    planted = Items(rng.lognormal(0, 0.5, items), rng.normal(size=items), np.full(items, floor))
    attempts = repeats * (rng.random((models, items)) >= missing)
    return ability, planted, rng.binomial(attempts, planted.probability(ability)) * 1.0, attempts * 1.0


def log_joint(solved, attempts, items, grid):
    """The model written out plainly, on a grid: the oracle."""
    chance = items.c + (1 - items.c) / (1 + np.exp(-items.a * (grid[:, None] - items.b)))
    chance = np.minimum(chance, 1 - 1e-15)
    return solved @ np.log(chance).T + (attempts - solved) @ np.log1p(-chance).T - grid**2 / 2


def test_the_mode_is_the_one_a_general_optimiser_finds():
    _, planted, solved, attempts = simulate(12, 8, repeats=3, floor=0.2, missing=0.2)

    def loss(x):
        log_a, b = x.reshape(2, -1)
        joint = log_joint(solved, attempts, Items(np.exp(log_a), b, planted.c), np.linspace(-7, 7, 141))
        return 2 * log_a @ log_a + b @ b / 2 - logsumexp(joint, axis=1).sum()

    fit = fit_irt(solved, attempts, planted.c)
    assert not fit.warning
    assert [*np.log(fit.items.a), *fit.items.b] == approx(minimize(loss, np.zeros(16)).x, abs=2e-3)


@pytest.mark.parametrize(("items", "repeats"), [(3, 1), (1000, 20)])
def test_abilities_are_exact_for_wide_and_narrow_posteriors(items, repeats):
    _, planted, solved, attempts = simulate(10, items, repeats=repeats, floor=0.25)
    grid = np.linspace(-7, 7, 2801)
    joint = log_joint(solved, attempts, planted, grid)
    weights = np.exp(joint - logsumexp(joint, axis=1, keepdims=True))
    mean, se = estimate_ability(solved, attempts, planted)
    assert mean == approx(weights @ grid, abs=1e-3)
    assert se == approx(np.sqrt(weights @ grid**2 - (weights @ grid) ** 2), rel=1e-2)


def test_standard_errors_cover_the_planted_ability():
    ability, planted, solved, attempts = simulate(1000, 60)
    mean, se = estimate_ability(solved, attempts, planted)
    assert np.mean(abs(mean - ability) < 1.96 * se) == approx(0.95, abs=0.02)


def test_planted_parameters_are_recovered_under_guessing():
    ability, planted, solved, attempts = simulate(60, 300, repeats=5, floor=0.25, missing=0.1)
    fit = fit_irt(solved, attempts, planted.c)
    assert np.corrcoef(fit.ability, ability)[0, 1] > 0.99
    assert np.corrcoef(fit.items.b, planted.b)[0, 1] > 0.9


@pytest.mark.filterwarnings("error")
def test_outcomes_without_chance_or_without_attempts_stay_finite():
    solved = 5.0 * (np.linspace(-1, 1, 150)[:, None] > np.linspace(-1.2, 1.2, 40))
    attempts = np.full_like(solved, 5)
    solved[75] = attempts[75] = 0
    fit = fit_irt(solved, attempts, np.zeros(40))
    assert fit.items.a.max() < 1.05 * MAX_A
    assert (fit.ability[75], fit.ability_se[75]) == approx((0, 1), abs=1e-4)
    assert np.diff(np.delete(fit.ability, 75)).min() > -1e-9


def test_nuts_agrees_with_the_mode_and_says_when_it_ran_too_briefly():
    pytest.importorskip("numpyro", reason="needs the bayes extra")
    from judge_engine.stats.irt_nuts import sample_irt

    _, planted, solved, attempts = simulate(25, 12, repeats=6, floor=0.25)
    sampled, mode = (
        sample_irt(solved, attempts, planted.c, warmup=100, draws=60),
        fit_irt(solved, attempts, planted.c),
    )
    assert sampled.ability == approx(mode.ability, abs=0.25)
    assert sampled.items.b == approx(mode.items.b, abs=0.25)
    assert "effective draws" in sampled.warning
