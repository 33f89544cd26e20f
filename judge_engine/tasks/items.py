"""Models and items in frames, and as numbers in which names and row order leave no trace."""

from collections.abc import Collection, Sequence

import numpy as np
import polars as pl

from judge_engine.stats.arrays import Integers
from judge_engine.tasks.task import Item

ITEM = ["benchmark", "item_id"]


def model_numbers(names: pl.Series, models: Sequence[str]) -> Integers:
    """Each name's place among the models, or −1. Lists of names are joined end to end."""
    name = pl.first().explode() if names.dtype == pl.List else pl.first()
    number = name.cast(pl.Enum(models), strict=False).to_physical().cast(pl.Int64).fill_null(-1)
    return names.to_frame().lazy().select(number).collect(engine="streaming").to_series().to_numpy()


def distinct_models(judgments: pl.DataFrame) -> list[str]:
    names = judgments.lazy().select(pl.col("models").explode()).unique().collect(engine="streaming")
    return sorted(names.to_series().drop_nulls())


def distinct_items(rows: pl.DataFrame) -> pl.DataFrame:
    return rows.lazy().select(ITEM).unique().sort(ITEM).collect(engine="streaming")


def starts_run(*columns: str) -> pl.Expr:
    """Whether a row differs in these columns from the row before it."""
    return pl.any_horizontal(pl.col(*columns).ne_missing(pl.col(*columns).shift()))


def item_numbers(rows: pl.DataFrame) -> Integers:
    """Each row's place among the `distinct_items`."""
    # Judgments come item by item, so only the first of each run needs looking up.
    starts = rows.select(starts_run(*ITEM)).to_series()
    firsts = rows.select(ITEM).filter(starts)
    places = firsts.lazy().join(distinct_items(firsts).with_row_index().lazy(), ITEM, maintain_order="left")
    place = places.select(pl.col("index").cast(pl.Int64)).collect(engine="streaming").to_series().to_numpy()
    return np.asarray(place[starts.cum_sum().to_numpy() - 1])


def item_frame(items: Collection[Item]) -> pl.DataFrame:
    """The items as a frame to join on `ITEM`."""
    return pl.DataFrame(list(items), dict.fromkeys(ITEM, pl.String), orient="row")
