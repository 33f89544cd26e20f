"""What a protocol may look at, and its conversion to arrays in which names and row order leave no trace."""

from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl

from judge_engine.stats.arrays import Floats, Integers, cell_means, without_gaps
from judge_engine.stats.bradley_terry import Games, break_rankings
from judge_engine.tasks.items import item_numbers, model_numbers

OUTCOMES = pl.Schema(
    {"model": pl.String, "benchmark": pl.String, "item_id": pl.String, "correct": pl.Boolean}
)
JUDGMENTS = pl.Schema(
    {
        "kind": pl.String(),
        "benchmark": pl.String(),
        "item_id": pl.String(),
        "models": pl.List(pl.String),
        "ranks": pl.List(pl.Int64),
        "score": pl.Float64(),
        "estimates": pl.List(pl.Float64),
    }
)


@dataclass(frozen=True, slots=True)
class Evidence:
    """Everything seen for one task, variant and judge.

    Every item here is used. Models that are not in the task are ignored, also inside a list.
    """

    outcomes: pl.DataFrame
    """First attempts on easy items, as in `OUTCOMES`."""
    judgments: pl.DataFrame
    """Usable judgments, as in `JUDGMENTS`. `models` is in the order shown. `ranks`, with 1 the best, and a
    portfolio's `estimates` run parallel to it. `score` is an absolute judgment's rating."""
    models: pl.DataFrame | None
    """The models table without its capability columns."""
    features: pl.DataFrame | None = None
    """`model, benchmark, item_id, vector`, a row for each observed transcript."""
    embeddings: pl.DataFrame | None = None
    """Like `features`."""
    memo: dict[Hashable, Any] = field(default_factory=dict, init=False, repr=False, compare=False)
    """What one protocol has worked out from this evidence, for the next."""

    def judged(self, kinds: Collection[str]) -> pl.DataFrame:
        return self.judgments.filter(pl.col("kind").is_in(list(kinds)))

    def fact(self, column: str, models: Sequence[str]) -> Floats:
        """A column of the models table as numbers (dates in days, flags as 0 or 1), NaN where unknown."""
        if self.models is None or column not in self.models.columns:
            return np.full(len(models), np.nan)
        pairs = zip(self.models["model"], self.models[column].to_physical().cast(pl.Float64), strict=True)
        known = {model: value for model, value in pairs if value is not None}
        return np.array([known.get(model, np.nan) for model in models])


def by_item(rows: pl.DataFrame, column: str, models: Sequence[str]) -> Floats:
    """A models × items matrix of the mean of `column`, NaN where there is no row."""
    model, value = model_numbers(rows["model"], models), rows[column].cast(pl.Float64).to_numpy()
    used = (model >= 0) & ~np.isnan(value)
    return cell_means(model[used], item_numbers(rows)[used], value[used], len(models))


def shown(judgments: pl.DataFrame, models: Sequence[str]) -> dict[str, Integers]:
    """The `group`, `item`, `model` and `rank` of each of these models' ranked transcripts, as numbers."""
    model = model_numbers(judgments["models"], models)
    known = model >= 0
    group = np.repeat(np.arange(judgments.height), judgments["models"].list.len().to_numpy())[known]
    return {
        "group": group,
        "item": without_gaps(item_numbers(judgments)[group]),
        "model": model[known],
        "rank": judgments["ranks"].explode().to_numpy()[known],
    }


def games_of(judgments: pl.DataFrame, models: Sequence[str]) -> Games:
    return break_rankings(len(models), **shown(judgments, models))
