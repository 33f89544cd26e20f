"""One capability for each model, from a sparse table of benchmark scores between 0 and 1.

Model: score = sigmoid(slope · (capability − difficulty)) + noise, with a slope and a difficulty for each
benchmark, fitted by least squares. Weak priors fix the scale, and keep a benchmark with few scores finite.

Each score involves one model, so the models' block of the normal equations is diagonal and is eliminated
first. Time is then linear in the number of models, where a general solver's would be cubic.

Reference: Ho et al. (2025), A Rosetta Stone for AI Benchmarks, arXiv:2512.00193.
"""

from dataclasses import dataclass

import numpy as np
import scipy

from judge_engine.stats.arrays import Floats, Integers, sigmoid

NOISE, NOISE_DOF = 0.06, 4
"""The scatter of scores about the curve that is assumed, and how many scores that assumption is worth."""
CAPABILITY_SD, DIFFICULTY_SD, LOG_SLOPE_SD = 5.0, 5.0, 0.7


@dataclass(frozen=True, slots=True, kw_only=True)
class Curves:
    capability: Floats
    difficulty: Floats
    slope: Floats
    own_variance: Floats
    """The error of each capability if the curves were known."""
    loadings: Floats
    """The capabilities' covariance is diag(own_variance) + loadings · loadingsᵀ."""

    def rescaled(self, origin: Floats, unit: Floats, start: float, length: float) -> tuple["Curves", Floats]:
        """On the scale where origin · capability is `start` and unit · capability is `length`.

        Also each capability's standard error there, in which the doubt about origin and unit has cancelled.
        """
        zero, one = origin @ self.capability, unit @ self.capability
        place, stretch = (self.capability - zero) / one, length / one
        own, shared = self.own_variance, self.loadings
        variance = (
            own * (1 - 2 * (origin + place * unit))
            + own @ origin**2
            + 2 * place * (own @ (origin * unit))
            + place**2 * (own @ unit**2)
            + np.sum((shared - origin @ shared - np.outer(place, unit @ shared)) ** 2, axis=1)
        )
        moved = Curves(
            capability=start + length * place,
            difficulty=start + stretch * (self.difficulty - zero),
            slope=self.slope / stretch,
            own_variance=own * stretch**2,
            loadings=shared * stretch,
        )
        return moved, abs(stretch) * np.sqrt(np.maximum(variance, 0))


def fit_curves(model: Integers, benchmark: Integers, score: Floats) -> Curves:
    """Gauss-Newton, on one score for each of some pairs of numbered models and benchmarks."""
    models, benchmarks = model.max() + 1, benchmark.max() + 1
    prior = (
        NOISE / np.repeat([CAPABILITY_SD, DIFFICULTY_SD, LOG_SLOPE_SD], [models, benchmarks, benchmarks])
    ) ** 2
    columns = np.concatenate([model, models + benchmark, models + benchmarks + benchmark])
    places = np.tile(np.arange(len(score)), 3), columns

    def linearise(parameters: Floats) -> tuple[Floats, Floats, float]:
        """The residuals, the entries of the Jacobian, and the loss."""
        capability, difficulty, log_slope = parameters[columns].reshape(3, -1)
        slope = np.exp(log_slope)
        expected = sigmoid(logit := slope * (capability - difficulty))
        entries = (expected * (1 - expected) * np.array([slope, -slope, logit])).ravel()
        return score - expected, entries, float(np.sum((score - expected) ** 2) + prior @ parameters**2)

    parameters = np.zeros(len(prior))
    residual, entries, loss = linearise(parameters)
    for _ in range(500):
        jacobian = scipy.sparse.csc_array((entries, places))
        normal = (jacobian.T @ jacobian + scipy.sparse.diags_array(prior)).tocsr()
        gradient = jacobian.T @ residual - prior * parameters
        own, cross = normal.diagonal()[:models], normal[:models, models:]
        pull = cross / own[:, None]
        root = np.linalg.cholesky((normal[models:, models:] - cross.T @ pull).toarray())
        of_curves = scipy.linalg.cho_solve((root, True), gradient[models:] - pull.T @ gradient[:models])
        step = np.concatenate([gradient[:models] / own - pull @ of_curves, of_curves])
        if step @ gradient < 1e-8 * NOISE**2:
            break
        step /= max(1, np.abs(step).max())
        while (tried := linearise(parameters + step))[2] > loss:
            step /= 2
        parameters, (residual, entries, loss) = parameters + step, tried

    spare = max(len(score) - len(parameters) + 2, 0)
    noise = (residual @ residual + NOISE_DOF * NOISE**2) / (spare + NOISE_DOF)
    capability, difficulty, log_slope = np.split(parameters, [models, models + benchmarks])
    return Curves(
        capability=capability,
        difficulty=difficulty,
        slope=np.exp(log_slope),
        own_variance=noise / own,
        loadings=np.sqrt(noise) * scipy.linalg.solve_triangular(root, pull.T.toarray(), lower=True).T,
    )
