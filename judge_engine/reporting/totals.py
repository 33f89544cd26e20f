"""Sums over a run's judgments. They are streamed, and only the columns that they need are read."""

import polars as pl

from judge_engine.runs.reader import Run
from judge_engine.runs.schema import FULL, JUDGMENTS, TOKEN_COLUMNS

_AMOUNTS = (*TOKEN_COLUMNS, "reasoning_tokens", "cost_usd")
_FAILED = pl.col("failure").is_not_null()


def spending(run: Run) -> pl.DataFrame:
    """By `judge, batch, first`: `judgments`, `unpriced`, tokens by class and `cost_usd`.

    Judgments that share a key share one paid reply, and only one of them is `first`.
    """
    sent = run.scan(JUDGMENTS).filter(pl.col("key").is_not_null())
    first = sent.select(pl.col("key").hash()).collect(engine="streaming")["key"].is_first_distinct()
    return (
        pl.concat(
            [sent.select("judge", "batch", *_AMOUNTS), pl.LazyFrame({"first": first})],
            how="horizontal",
        )
        .group_by("judge", "batch", "first")
        .agg(pl.col(_AMOUNTS).sum(), judgments=pl.len(), unpriced=pl.col("cost_usd").null_count())
        .collect(engine="streaming")
    )


def cost_usd(spent: pl.DataFrame) -> float | None:
    """What some rows of `spending` cost, which is unknown if any of them has no price."""
    return None if spent["unpriced"].sum() else float(spent["cost_usd"].sum())


def failures_by_model(run: Run) -> pl.DataFrame:
    """By `model, failure`: the `judgments` that failed so, and their `share` of all that showed the model."""
    counts = (
        run.scan(JUDGMENTS)
        .select("failure", model="models")
        .explode("model")
        .group_by("model", "failure")
        .agg(judgments=pl.len())
        .collect(engine="streaming")
    )
    share = pl.col("judgments") / pl.col("judgments").sum().over("model")
    failed = counts.with_columns(share=share).filter(_FAILED)
    return failed.sort(-pl.col("share").sum().over("model"), "model", "failure")


def cut_by_model(run: Run) -> pl.DataFrame:
    """For each `model` that was cut to fit a judge's context, the `share` of its text that was left out."""
    rows = run.scan(JUDGMENTS).select("variant", "chars", "cut_chars", model="models")
    if not rows.select(pl.col("cut_chars").list.max().max()).collect(engine="streaming").item():
        return pl.DataFrame(schema={"model": pl.String, "share": pl.Float64})
    return (
        rows.filter(variant=FULL)
        .explode("model", "chars", "cut_chars")
        .group_by("model")
        .agg(pl.col("chars", "cut_chars").cast(pl.Int64).sum())
        .select("model", share=pl.col("cut_chars") / (pl.col("cut_chars") + pl.col("chars")))
        .filter(pl.col("share") > 0)
        .sort(-pl.col("share"), "model")
        .collect(engine="streaming")
    )
