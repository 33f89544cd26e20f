"""Which of a run's judgments a fit or a leaderboard rests on. They stay on disk until one asks for them."""

import polars as pl

from judge_engine.analysis.variants import ABLATIONS
from judge_engine.runs.schema import FULL, SHARED
from judge_engine.tasks.items import ITEM

USABLE = pl.col("failure").is_null()
EXPERIMENT = pl.col("variant").str.split(":").list.first()

_GROUP = ["kind", *ITEM, "group", "repeat"]


def count(judgments: pl.LazyFrame) -> int:
    return int(judgments.select(pl.len()).collect().item())


def of_variant(judgments: pl.LazyFrame, variant: str) -> pl.LazyFrame:
    """A variant's part of one judge's judgments on one task.

    An ablation, and the full text beside it, get only the groups that are usable in every view that has any.
    Otherwise a view would differ from the rest in its items as well as in its text.
    """
    own = judgments.filter(variant=FULL if variant == SHARED else variant)
    if variant != SHARED and variant.partition(":")[0] not in ABLATIONS:
        return own
    views = judgments.filter(USABLE, EXPERIMENT.is_in([FULL, *ABLATIONS]))
    counts = views.group_by(_GROUP).len().join(views.select(views=pl.col("variant").n_unique()), how="cross")
    return own.join(counts.filter(len=pl.col("views")), on=_GROUP, how="semi", maintain_order="left")
