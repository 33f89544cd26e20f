"""What a judge cannot see: the items that a model got wrong, and those on which it left no usable attempt."""

from dataclasses import dataclass
from typing import Literal

import polars as pl

from judge_engine.stats.differences import sign_test
from judge_engine.tasks.items import ITEM

LEVEL = 0.005
"""Each of the two checks may raise this share of false alarms, beside the 5% of the judged difference."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Check:
    """One share of the `items`, for the `new` model and the `old`."""

    name: Literal["accuracy", "missing"]
    new: float
    old: float
    items: int
    lost: int
    """Items on which only the new model failed."""
    gained: int
    p: float
    worse: bool


def attrition(attempts: pl.DataFrame, new: str, old: str) -> list[Check]:
    """From a run's `attempts`. Accuracy is compared on the items where both have an outcome, if any."""
    ours, theirs = (
        attempts.filter(model=model).select(*ITEM, "correct", usable=pl.col("missing").is_null()).unique(ITEM)
        for model in (new, old)
    )
    both = ours.join(theirs, on=ITEM, how="full", suffix="_old")
    usable = both.select(pl.col("usable", "usable_old").fill_null(False))
    graded = both.select("correct", "correct_old").drop_nulls()
    return [
        *([_check("accuracy", *graded)] if graded.height else []),
        *([_check("missing", *usable)] if usable.height else []),
    ]


def _check(name: Literal["accuracy", "missing"], new: pl.Series, old: pl.Series) -> Check:
    """Both series are true where all went well."""
    lost, gained = int((old & ~new).sum()), int((new & ~old).sum())
    ours, theirs = (int((good if name == "accuracy" else ~good).sum()) / len(good) for good in (new, old))
    p = sign_test(lost, gained)
    return Check(
        name=name, new=ours, old=theirs, items=len(new), lost=lost, gained=gained, p=p, worse=p < LEVEL
    )
