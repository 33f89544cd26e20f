import numpy as np
import pytest

from judge_engine.stats.calibration import Signal, calibrate, least_squares
from judge_engine.stats.rasch import adjusted_logits
from judge_engine.stats.ridge import ridge_from_others

PENALTIES = np.logspace(-3, 3, 13)


def line(noise=0.0, references=12, target=3.0):
    random = np.random.default_rng(0)
    known = np.linspace(-1, 1, references)
    theta = np.append(known / known.std(ddof=1), target)
    value = 10 + 4 * theta + np.append(noise * random.normal(size=references), 0)
    return Signal("line", value, np.zeros(len(theta))), theta[:-1]


def posterior(signal, capability, se=0.0):
    return calibrate([signal], capability, np.full(len(capability), se), len(signal.value))


@pytest.mark.parametrize("target", [-4, 0, 3, 15])
def test_a_clean_signal_extrapolates_without_shrinking(target):
    assert posterior(*line(target=target)).mean[-1] == pytest.approx(target, rel=0.03, abs=0.03)


def test_uncertainty_grows_with_distance_noise_and_fewer_references():
    signal, capability = line(noise=1)
    usual = posterior(signal, capability).sd[-1]
    assert posterior(*line(noise=1, target=8)).sd[-1] > 1.2 * usual
    assert posterior(*line(noise=1, references=4)).sd[-1] > 1.2 * usual
    assert posterior(signal, capability, se=0.5).sd[-1] > 1.2 * usual
    assert (
        posterior(Signal("noisy", signal.value, np.append(np.zeros(12), 9)), capability).sd[-1] > 1.2 * usual
    )


def test_least_squares_agrees_with_numpy():
    signal, capability = line(noise=3)
    found = least_squares(signal.value, capability)
    for model, train in [(-1, slice(0, 12)), (0, slice(1, 12))]:
        fit = np.polyfit(signal.value[train], capability[train], 1)
        assert found[model] == pytest.approx(np.polyval(fit, signal.value[model]))


def ridge_by_refitting(known, values, new):
    def fit(x, y, row, penalty):
        centred = x - x.mean(axis=0)
        weights = np.linalg.solve(centred.T @ centred + penalty * np.eye(x.shape[1]), centred.T @ y)
        return y.mean() + (row - x.mean(axis=0)) @ weights

    def error(penalty):
        held_out = [
            fit(np.delete(known, i, 0), np.delete(values, i), row, penalty) for i, row in enumerate(known)
        ]
        return np.sum((held_out - values) ** 2)

    return fit(known, values, new, min(PENALTIES, key=error))


@pytest.mark.parametrize("standardise", [False, True])
@pytest.mark.parametrize("columns", [3, 20])
def test_ridge_agrees_with_refitting_every_fold(standardise, columns):
    random = np.random.default_rng(1)
    vectors = random.normal(size=(9, columns)) * random.uniform(0.5, 3, columns)
    values = vectors[:8, 0] + 0.3 * random.normal(size=8)
    found, _ = ridge_from_others(vectors, values, PENALTIES, standardise=standardise)
    for row in range(9):
        train = [other for other in range(8) if other != row]
        scaled = vectors / (vectors[train].std(axis=0) if standardise else 1)
        assert found[row] == pytest.approx(ridge_by_refitting(scaled[train], values[train], scaled[row]))


def test_a_model_gains_nothing_by_skipping_hard_items():
    random = np.random.default_rng(2)
    difficulty = np.repeat([-1.5, 1.5], 300)
    correct = (random.logistic(size=(20, 600)) > difficulty).astype(float)
    correct[0, 300:] = np.nan
    ability, _ = adjusted_logits(correct)
    assert np.nanmean(correct[0]) > 0.75
    assert abs(ability[0] - ability[1:].mean()) < 0.4


@pytest.mark.parametrize(("slope", "most"), [(0.0, 1.1), (0.2, 0.75)])
def test_a_judge_who_sees_little_is_of_some_use_and_one_who_sees_nothing_does_no_harm(slope, most):
    random, errors, baseline = np.random.default_rng(0), 0.0, 0.0
    for _ in range(100):
        known, truth = random.normal(size=12), random.normal(0.8, 1.2, 12)
        estimates = slope * np.r_[known, truth] + random.normal(0, 0.4, 24)
        signal = Signal("", estimates, np.full(24, 0.02), on_scale=True)
        errors += np.sum((calibrate([signal], known, np.zeros(12), 24).mean[12:] - truth) ** 2)
        baseline += np.sum((known.mean() - truth) ** 2)
    assert errors / baseline < most
