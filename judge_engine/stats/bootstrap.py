"""Bradley-Terry strengths with a position term, and their spread when whole items are resampled.

Model: P(the first shown wins) = sigmoid(strength[first] − strength[second] + advantage).

Each draw gives every item an exponential weight: the Bayesian bootstrap. It agrees with drawing items with
replacement as they grow in number, but never drops one, so no draw disconnects the models or leaves one
unbeaten. A draw costs one product with a sparse matrix of counts and a few Newton steps; rows are never
copied. Each step visits every pair that met, so among many models a draw takes only the first, which needs
no such visit: it is linear in the weights.

Reference: Rubin (1981), The Bayesian bootstrap, Annals of Statistics 9, 130–134.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import scipy

from judge_engine.stats.arrays import Floats, Integers, sigmoid
from judge_engine.stats.bradley_terry import ANCHOR_WINS, Games, components

_DRAW_BLOCK, _WEIGHT_BLOCK = 64, 2**22
"""Draws and weights held at once, at most. The sums of so few draws stay in the processor's cache."""
_REFIT_CELLS = 2500
"""The most ordered pairs of models for which each draw is fitted to convergence: all pairs of 50 models."""


class StrengthFit:
    """The maximum-likelihood fit of connected models. Unless strongly connected, they are `anchored`."""

    def __init__(self, games: Games, *, position: bool = False) -> None:
        size = games.models
        cells, cell = np.unique(games.first * size + games.second, return_inverse=True)
        self._patterns, self._repeats = _item_patterns(games, cell, len(cells))
        # Priors grow with the number of exact copies, so that copying the table changes nothing.
        self._copies = games.weight.min() if games.weight.min() > 1 else 1.0
        self.anchored = bool(components(games.wins, "strong").any())
        self._model = _Model(
            size, *np.divmod(cells, size), ANCHOR_WINS * self._copies, self.anchored, position
        )
        counts = self._patterns @ self._repeats
        near, _ = self._model.solve(counts, np.zeros(size + 1), None, 1e-6)
        # Starting again takes the Hessian at the fit itself, where a variance needs it.
        self._fitted, self._inverse = self._model.solve(counts, near, None, 1e-10)
        self.strength: Floats = self._fitted[:size] - self._fitted[:size].mean()
        """Centred on 0."""
        self.advantage = float(self._fitted[size])
        """The log-odds gained by being shown first."""
        self.items = games.items_played()

    def reach(self, draws: int, seed: int) -> Floats:
        """Half the width of each 95% interval. NaN for a model seen on one item, which shows no spread."""
        strengths = np.vstack(list(self._draws(draws, seed)))[:, :-1]
        variance = np.var(strengths - strengths.mean(axis=1, keepdims=True), axis=0, ddof=1)
        dof = np.where(self.items > 1, self.items - 1, np.nan)
        # The Bayesian bootstrap of a mean of n has (n − 1)/(n + 1) of its unbiased variance.
        variance = variance * (self.items + 1) / dof + np.diag(self._prior_covariance())
        return np.asarray(scipy.special.stdtrit(dof, 0.975) * np.sqrt(variance))

    def covariance(self) -> Floats:
        """The sandwich H⁻¹ (Σ_items g gᵀ) H⁻¹, which the draws' covariance tends to with more items."""
        gradients, centred = self._gradients(), self._centred_inverse()
        scatter = (gradients * self._repeats @ gradients.T).toarray()
        unbiased = np.sqrt(self.items / np.maximum(self.items - 1, 1))
        return np.asarray(
            centred @ scatter @ centred.T * np.outer(unbiased, unbiased) + self._prior_covariance()
        )

    def _draws(self, draws: int, seed: int) -> Iterator[Floats]:
        """Blocks of rows of parameters."""
        refit = len(self._model.first) <= _REFIT_CELLS
        single = (self._patterns if refit else self._gradients()).astype(np.float32)
        random, block = (
            np.random.default_rng(seed),
            np.clip(_WEIGHT_BLOCK // max(single.shape), 1, _DRAW_BLOCK),
        )
        for done in range(0, draws, block):
            # The weights of n identical items sum to one Gamma(n) variable.
            weights = random.standard_gamma(self._repeats, (min(block, draws - done), len(self._repeats)))
            sums = np.ascontiguousarray((single @ weights.T.astype(np.float32, order="C")).T, np.float64)
            if refit:
                yield np.array([self._model.solve(row, self._fitted, self._inverse, 1e-3)[0] for row in sums])
            else:
                yield self._fitted + sums @ self._inverse

    def _gradients(self) -> "scipy.sparse.csc_array":
        """A column for each distinct item: the gradient of its log-likelihood at the fit."""
        return self._model.gradient_by_count(self._fitted) @ self._patterns

    def _centred_inverse(self) -> Floats:
        return np.asarray(self._inverse[:-1] - self._inverse[:-1].mean(axis=0))

    def _prior_covariance(self) -> Floats:
        """What the prior's games add if they vary too, as Poisson counts.

        A model that always wins looks the same in every draw. This gives it the width it deserves, and adds
        next to nothing where real games decide.
        """
        centred = self._centred_inverse()
        centred[:, :-1] -= centred[:, :-1].mean(axis=1, keepdims=True)
        return np.asarray(ANCHOR_WINS * self._copies**2 * centred @ centred.T)


def _item_patterns(games: Games, cell: Integers, cells: int) -> tuple["scipy.sparse.csc_array", Floats]:
    """A column for each distinct item, of wins and then losses by cell, and how many items are like it."""
    places = np.concatenate([cell, cells + cell]), np.tile(games.item, 2)
    counts = scipy.sparse.csc_array(
        (np.tile(games.weight, 2) * np.concatenate([games.share, 1 - games.share]), places),
        shape=(2 * cells, games.item.max() + 1),
    )
    counts.eliminate_zeros()
    # Two random projections tell items apart, and put them in an order that their ids do not affect.
    projections = counts.T @ np.random.default_rng(0).random((2 * cells, 2))
    _, chosen, repeats = np.unique(projections @ [1, 1j], return_index=True, return_counts=True)
    return counts[:, chosen], repeats.astype(np.float64)


@dataclass(frozen=True, slots=True)
class _Model:
    """The likelihood over *cells*, the ordered pairs that met, of the strengths and then the advantage."""

    size: int
    first: Integers
    second: Integers
    prior_wins: float
    anchored: bool
    position: bool

    def solve(
        self, counts: Floats, start: Floats, inverse: Floats | None, tolerance: float
    ) -> tuple[Floats, Floats]:
        """Newton's method, keeping an `inverse` Hessian for as long as it shrinks the steps quickly."""
        won, played = counts[: len(self.first)], counts[: len(self.first)] + counts[len(self.first) :]
        # The advantage always has a drawn game of its own, in case the first shown always wins.
        prior = 2 * self.prior_wins * np.append(np.full(self.size, self.anchored), True)
        parameters, previous = start.copy(), np.inf
        for _ in range(1000):
            chance = sigmoid(parameters[self.first] - parameters[self.second] + parameters[-1])
            against_anchor = sigmoid(parameters)
            gradient = self._by_parameter(won - played * chance) + prior * (0.5 - against_anchor)
            if inverse is None or np.abs(inverse @ gradient).max() > previous / 3:
                inverse = self._inverse(
                    played * chance * (1 - chance), prior * against_anchor * (1 - against_anchor)
                )
            step = inverse @ gradient
            previous = np.abs(step).max()
            # A step that moves no game's log-odds by over 1 cannot overshoot into a flat tail.
            moved = np.abs(step[self.first] - step[self.second] + step[-1]).max() if previous > 0.3 else 0
            parameters += step / max(1, moved, previous * self.anchored)
            if previous < tolerance:
                return parameters, inverse
        raise ArithmeticError("The Bradley-Terry fit did not converge.")

    def gradient_by_count(self, parameters: Floats) -> "scipy.sparse.csc_array":
        """What one win in each cell, and then one loss, adds to the gradient."""
        chance = sigmoid(parameters[self.first] - parameters[self.second] + parameters[-1])
        surprise = np.concatenate([1 - chance, -chance])
        rows = np.tile([self.first, self.second, np.full_like(self.first, self.size)], 2)
        columns = np.tile(np.arange(len(surprise)), 3)
        values = np.concatenate([surprise, -surprise, surprise])
        return scipy.sparse.csc_array((values, (rows.ravel(), columns)))

    def _by_parameter(self, values: Floats) -> Floats:
        sums = np.bincount(self.first, values, self.size + 1) - np.bincount(
            self.second, values, self.size + 1
        )
        sums[-1] = values.sum()
        return np.asarray(sums, dtype=np.float64)

    def _inverse(self, information: Floats, prior_information: Floats) -> Floats:
        """The inverse of the negative Hessian over the free parameters, and zero for the fixed ones."""
        hessian = np.zeros((self.size + 1, self.size + 1))
        hessian[self.first, self.second] = -information
        hessian += hessian.T
        np.fill_diagonal(hessian, -hessian.sum(axis=1))
        hessian[-1] = hessian[:, -1] = self._by_parameter(information)
        hessian += np.diag(prior_information)
        # Without the anchor only differences are identified, so the first model stays where it is.
        free = slice(0 if self.anchored else 1, self.size + self.position)
        inverse = np.zeros_like(hessian)
        inverse[free, free] = np.linalg.inv(hessian[free, free])
        return inverse
