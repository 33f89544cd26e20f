"""Where two models met: their record, and the benchmarks and judgments on which they differ most.

Meetings have the columns `benchmark, item_id, judgments, lead`: the ids of the judgments, and by how many
places or points the new model was ahead. A portfolio spans items, so its `benchmark` and `item_id` are empty.
"""

from dataclasses import dataclass
from typing import Any

import polars as pl

from judge_engine.tasks.items import ITEM

MOST_BENCHMARKS, MOST_JUDGMENTS = 5, 3

_SHARE = (pl.col("lead").sign() + 1) / 2


@dataclass(frozen=True, slots=True, kw_only=True)
class Record:
    head_to_head: float | None
    """The share of meetings in which the new model was ahead. A tie counts half."""
    wins: int
    ties: int
    losses: int
    benchmarks: list[dict[str, Any]]
    """`benchmark, head_to_head, items` of those that add most to the difference, either way."""
    judgments: list[dict[str, Any]]
    """`benchmark, item_id, judgments, lead` of the widest losses, and then the widest wins."""


def judged_meetings(judgments: pl.DataFrame, new: str, old: str) -> pl.DataFrame:
    """From judgments with `id, benchmark, item_id, models`, and `ranks` or a portfolio's `estimates`."""
    merits = pl.coalesce("estimates", 0.0 - pl.col("ranks").cast(pl.List(pl.Float64)))
    shown = (
        judgments.select("id", *ITEM, "models", merit=merits).explode("models", "merit").drop_nulls("merit")
    )
    ours, theirs = (shown.filter(models=model) for model in (new, old))
    met = ours.join(theirs.select("id", theirs="merit"), on="id", maintain_order="left")
    return met.select(*ITEM, judgments=pl.concat_list("id"), lead=pl.col("merit") - pl.col("theirs"))


def scored_meetings(values: pl.DataFrame, new: str, old: str) -> pl.DataFrame:
    """One for each item that both have, from rows of `model, benchmark, item_id, value, judgment`."""
    means = values.group_by("model", *ITEM, maintain_order=True).agg(
        pl.col("value").mean(), pl.col("judgment").first()
    )
    met = means.filter(model=new).join(means.filter(model=old), on=ITEM, maintain_order="left")
    lead = (pl.col("value") - pl.col("value_right")).round(12)
    return met.select(*ITEM, judgments=pl.concat_list("judgment", "judgment_right"), lead=lead)


def record(meetings: pl.DataFrame) -> Record:
    lead = pl.col("lead")
    benchmarks = meetings.group_by("benchmark").agg(
        head_to_head=_SHARE.mean(), items=pl.col("item_id").n_unique(), net=lead.sum().abs()
    )
    benchmarks = benchmarks.sort(-pl.col("net"), "benchmark").head(MOST_BENCHMARKS).drop("net")
    # An item that is lost in both orders, or in every repeat, says more than one that is lost once.
    item = pl.struct(
        "benchmark", pl.coalesce(pl.col("item_id").replace("", None), pl.col("judgments").list.first())
    )
    typical = meetings.with_columns(usual=lead.mean().over(item)).filter(lead * pl.col("usual") > 0)
    widest = typical.sort(-pl.col("usual").abs(), -lead.abs(), *ITEM).filter(item.is_first_distinct())
    ends = pl.concat(widest.filter(side).head(MOST_JUDGMENTS) for side in (lead < 0, lead > 0))
    totals = meetings.select(
        head_to_head=_SHARE.mean(), wins=(lead > 0).sum(), ties=(lead == 0).sum(), losses=(lead < 0).sum()
    )
    return Record(
        **totals.row(0, named=True), benchmarks=benchmarks.to_dicts(), judgments=ends.drop("usual").to_dicts()
    )
