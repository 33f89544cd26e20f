"""One domain's outcomes as models × items arrays, and the item response model fitted to them."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
import polars as pl

from judge_engine.stats.arrays import Floats, Integers, Mask
from judge_engine.stats.irt import IrtFit, Items, estimate_ability, fit_irt
from judge_engine.tasks.items import distinct_items, item_numbers, model_numbers
from judge_engine.tasks.task import Item


def attempts_made(index: pl.DataFrame) -> pl.DataFrame:
    """Without the missing attempts, but with the outcomes of a benchmark that never has a reply to read.

    Such a benchmark, as one scored by likelihood, still measures capability.
    """
    missing = pl.col("missing").is_not_null()
    return index.filter(~missing | (missing.all().over("benchmark") & pl.col("correct").is_not_null()))


class Responses:
    """Who attempted and solved what. An attempt without an outcome counts as not made."""

    def __init__(self, index: pl.DataFrame) -> None:
        self.models: list[str] = index["model"].unique().sort().to_list()
        self.items: list[Item] = distinct_items(index).rows()
        shape, item = (len(self.models), len(self.items)), item_numbers(index)
        cell = model_numbers(index["model"], self.models) * shape[1] + item
        solved, graded = (
            index["correct"].fill_null(False).to_numpy(),
            index["correct"].is_not_null().to_numpy(),
        )
        attempt = index["attempt"].cast(pl.Int64).to_numpy()
        earliest = np.full(shape[0] * shape[1], attempt.max())
        np.minimum.at(earliest, cell, attempt)
        first = attempt == earliest[cell]

        def count(rows: Mask) -> Floats:
            return np.bincount(cell[rows], minlength=len(earliest)).reshape(shape).astype(np.float64)

        self.solved, self.attempts = count(solved), count(graded)
        readable = first & index["missing"].is_null().to_numpy()
        self.logged = count(readable) > 0
        self.first_solved, self.first_graded = count(readable & solved) > 0, count(first & graded) > 0
        options = np.zeros(shape[1], np.int64)
        np.maximum.at(options, item, index["n_options"].fill_null(0).cast(pl.Int64).to_numpy())
        self.floor: Floats = (options > 1) / np.maximum(options, 1)
        self._fits: dict[tuple[str, ...], IrtFit] = {}

    def rows(self, models: Sequence[str]) -> list[int]:
        return [self.models.index(model) for model in models]

    def count(self, cells: Mask, models: Sequence[str]) -> Integers:
        """For each item, how many of these models have their cell set."""
        counts: Integers = cells[self.rows(models)].sum(axis=0)
        return counts

    def chosen(self, mask: Mask) -> list[Item]:
        return [self.items[column] for column in np.flatnonzero(mask)]

    def fit(self, models: Sequence[str], method: Literal["mode", "nuts"], seed: int) -> IrtFit:
        """Items fitted to these models alone, with the abilities of all. Tasks share equal fits."""
        key = (method, str(seed), *models)
        if key not in self._fits:
            rows = self.rows(models)
            data = self.solved[rows], self.attempts[rows], self.floor
            if method == "nuts":
                from judge_engine.stats.irt_nuts import sample_irt

                fit = sample_irt(*data, seed=seed)
            else:
                fit = fit_irt(*data)
            ability, se = estimate_ability(self.solved, self.attempts, fit.items)
            ability[rows], se[rows] = fit.ability, fit.ability_se
            self._fits[key] = IrtFit(items=fit.items, ability=ability, ability_se=se, warning=fit.warning)
        return self._fits[key]

    def ability_on(self, chosen: Mask, items: Items) -> dict[str, tuple[float, float]]:
        """Ability and its standard error on the chosen items, for each model that attempted any."""
        columns = np.flatnonzero(chosen)
        attempts = self.attempts[:, columns]
        mean, se = estimate_ability(self.solved[:, columns], attempts, items.take(columns))
        return {self.models[m]: (float(mean[m]), float(se[m])) for m in np.flatnonzero(attempts.any(axis=1))}
