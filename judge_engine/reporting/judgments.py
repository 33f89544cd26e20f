"""The judgment browser: what a judge was sent, beside what it replied."""

from itertools import chain

import polars as pl

from judge_engine.reporting import sample, wording
from judge_engine.reporting.page import write_page
from judge_engine.runs.reader import Run
from judge_engine.runs.schema import BROWSER

_COLUMNS = (
    *("id", "judge", "variant", "kind", "benchmark", "item_id", "models", "ranks", "cut_chars"),
    *("verdict", "failure", "detail", "reply", "answered_by", "cost_usd", "frame", "shown"),
    *("lowest", "disputed", "group", "disagrees"),
)
_TEXTS_AT_ONCE = 32


def write_browser(run: Run) -> None:
    held = sample.sample(run)
    # JavaScript's numbers cannot hold a text's 64-bit id, so texts go by their place in the page.
    ids = held.texts["id"]

    def place(number: pl.Expr) -> pl.Expr:
        return number.replace_strict(ids, pl.int_range(len(ids), eager=True), default=None)

    rows = _with_disagreement(held.judgments).with_columns(
        place(pl.col("frame")), pl.col("shown").list.eval(place(pl.element()))
    )
    head = {"columns": rows.select(_COLUMNS).to_dict(as_series=False), "failures": wording.FAILURES}
    texts = (part["text"].to_list() for part in held.texts.iter_slices(_TEXTS_AT_ONCE))
    write_page(
        run.path / BROWSER,
        "judgments.html",
        title="Judgments (sensitive)",
        styles=["judgments.css"],
        scripts=["judgments.js"],
        data=chain([head], texts),
        held=rows.height,
        total=held.total,
        max_judgments=sample.MAX_JUDGMENTS,
        max_megabytes=sample.MAX_TEXT_BYTES // 10**6,
        simulated=[name for name, judge in run.manifest.judges.items() if judge.simulated],
    )


def _with_disagreement(rows: pl.DataFrame) -> pl.DataFrame:
    """Number each `group` of the same transcripts before one judge, and mark where its orders `disagree`."""
    group = pl.struct(
        "domain", "period", "variant", "judge", "kind", "benchmark", "item_id", sample.MODELS
    ).hash()
    rows = rows.with_columns(group=group.rank("dense"), order=pl.col("models").hash())
    outcomes = (
        rows.drop_nulls("ranks")
        .select("id", "group", "order", "models", "ranks")
        .explode("models", "ranks")
        .group_by("id", "group", "order")
        .agg(outcome=pl.struct("models", "ranks").hash().sum())
    )
    differ = outcomes.group_by("group").agg(
        disagrees=(pl.col("order").n_unique() > 1) & (pl.col("outcome").n_unique() > 1)
    )
    return rows.join(differ, on="group", how="left", maintain_order="left")
