"""How good is a judge, by the trusted labels? And is one prompt or judge better than another?

Each function takes scores that have their labels beside them, as in `scores.parquet`. A transcript counts
once, by its first verdict. Where a criterion has labels with weights, only those count, each by its weight.

Tests are on balanced accuracy, the mean of each label's recall. By plain accuracy, a judge that never flags
a rare act would beat one that finds it. On a scale, they are on the mean size of the error.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl

from judge_engine.analysis.frames import arrays, item_totals, named
from judge_engine.analysis.scores import TRANSCRIPT
from judge_engine.runs.schema import FULL
from judge_engine.stats.agreement import rank_correlation
from judge_engine.stats.arrays import Floats
from judge_engine.stats.significance import Interval, clustered_mean, clustered_share, sign_flip_mean
from judge_engine.stats.stratified import weighted_share
from judge_engine.tasks.items import item_numbers

_INTERVALS = ("precision", "recall", "false_alarms", "accuracy", "error", "rank_correlation")
_VALIDATION = pl.Schema(
    dict.fromkeys(("judge", "criterion", "label"), pl.String())
    | dict.fromkeys(("n", "items", "failed"), pl.Int64())
    | {column: pl.Float64() for name in _INTERVALS for column in named(name, p=False)}
    | {"balanced_accuracy": pl.Float64(), "baseline": pl.String()}
    | dict.fromkeys(("baseline_accuracy", "baseline_error", *named("over_baseline")), pl.Float64())
)
_CONFUSION = pl.Schema(
    dict.fromkeys(("judge", "criterion", "trusted", "verdict"), pl.String())
    | {"n": pl.Int64()}
    | dict.fromkeys(named("share", p=False), pl.Float64())
)
_PAIRED = pl.Schema(
    dict.fromkeys(("study", "judge", "criterion", "versus_study", "versus_judge"), pl.String())
    | {"paired_items": pl.Int64()}
    | dict.fromkeys(named("gain"), pl.Float64())
)
_SAID, _TRUE, _WEIGHT = pl.col("label"), pl.col("trusted_label"), pl.col("weight")
IS_LABELLED = pl.col("trusted_score").is_not_null() | _TRUE.is_not_null()


def validation(scores: pl.DataFrame) -> pl.DataFrame:
    """A row for each judge and criterion and, of named labels, for each of those.

    `baseline` is the one answer that does best: the commonest label, or the median score. `over_baseline` is
    the judge's gain over always giving it.
    """
    rows = []
    for own in _counted(scores).partition_by("judge", "criterion"):
        usable = own.drop_nulls("overruled")
        row = own.select("judge", "criterion").row(0, named=True)
        row |= {"n": usable.height, "items": usable["item"].n_unique(), "failed": own.height - usable.height}
        figures = _on_labels if own["trusted_label"].count() else _on_scale
        rows += [row | each for each in (figures(usable) if usable.height else [{}])]
    return pl.DataFrame(rows, _VALIDATION).fill_nan(None)


def confusion(scores: pl.DataFrame) -> pl.DataFrame:
    """The `n` transcripts with each trusted label and verdict, and the `share` of all that they stand for."""
    rows = []
    for own in _counted(scores).drop_nulls(["overruled", "trusted_label"]).partition_by("judge", "criterion"):
        for true in (labels := _labels(own)):
            for said in labels:
                cell = _TRUE.eq(true) & _SAID.eq(said)
                names = own["judge"][0], own["criterion"][0], true, said
                rows.append((*names, own.filter(cell).height, *_share(own, cell)[:3]))
    return pl.DataFrame(rows, _CONFUSION, orient="row").fill_nan(None)


def paired(scores: pl.DataFrame) -> pl.DataFrame:
    """The `gain` of each `study` and judge over the first, on the transcripts that have one label in both."""
    counted = pl.concat(_counted(own) for own in scores.partition_by("study")).drop_nulls("overruled")
    rows = []
    for own in counted.partition_by("criterion"):
        first, *others = own.partition_by("study", "judge")
        for other in others:
            both = other.join(
                first, on=[*TRANSCRIPT, "trusted_score", "trusted_label"], nulls_equal=True, suffix="_first"
            )
            if both.height:
                names = both.select("study", "judge", "criterion", "study_first", "judge_first").row(0)
                gain = _gain(both, pl.col("score_first"), pl.col("label_first"))
                rows.append((*names, both["item"].n_unique(), *gain))
    return pl.DataFrame(rows, _PAIRED, orient="row").fill_nan(None)


def _counted(scores: pl.DataFrame) -> pl.DataFrame:
    rows = (
        scores.filter(IS_LABELLED, variant=FULL)
        .filter(_WEIGHT.is_not_null() | _WEIGHT.is_null().all().over("criterion"))
        .sort(pl.col("overruled").is_null(), "repeat", maintain_order=True)
        .unique(["judge", "criterion", *TRANSCRIPT], keep="first", maintain_order=True)
    )
    return rows.with_columns(_WEIGHT.fill_null(1.0), item=item_numbers(rows))


def _labels(rows: pl.DataFrame) -> list[str]:
    is_yes_no = rows["trusted_score"].count()
    return ["yes", "no"] if is_yes_no else sorted({*rows["label"], *rows["trusted_label"]})


def _on_labels(rows: pl.DataFrame) -> Iterator[dict[str, Any]]:
    right = _SAID == _TRUE
    by_label = rows.group_by(_TRUE).agg(_WEIGHT.sum(), recall=_WEIGHT.filter(right).sum() / _WEIGHT.sum())
    commonest, weight, _ = by_label.sort(-_WEIGHT, _TRUE).row(0)
    shared = _cells("accuracy", _share(rows, right)) | {
        "balanced_accuracy": by_label["recall"].mean(),
        "baseline": commonest,
        "baseline_accuracy": weight / rows["weight"].sum(),
    }
    if by_label.height > 1:
        shared |= _cells("over_baseline", _gain(rows, pl.lit(None), pl.lit(commonest)))
    for label in ["yes"] if rows["trusted_score"].count() else _labels(rows):
        said, true = _SAID.eq(label), _TRUE.eq(label)
        yield (
            {"label": label, **shared}
            | _cells("precision", _share(rows, true, among=said))
            | _cells("recall", _share(rows, said, among=true))
            | _cells("false_alarms", _share(rows, said, among=~true))
        )


def _on_scale(rows: pl.DataFrame) -> Iterator[dict[str, Any]]:
    said, true, weights, items = (
        rows[name].to_numpy() for name in ("score", "trusted_score", "weight", "item")
    )
    median = float(np.quantile(true, 0.5, weights=weights, method="inverted_cdf"))
    error = clustered_mean(*_by_item(rows, (pl.col("score") - pl.col("trusted_score")).abs(), _WEIGHT))
    yield (
        {"baseline": f"{median:g}", "baseline_error": np.average(np.abs(true - median), weights=weights)}
        | _cells("error", error._replace(low=max(error.low, 0.0)))
        | _cells("rank_correlation", rank_correlation(said, true, weights, items))
        | _cells("over_baseline", _gain(rows, pl.lit(median), pl.lit(None)))
    )


def _share(rows: pl.DataFrame, hit: pl.Expr, among: pl.Expr | bool = True) -> Interval:
    if rows["weight"].n_unique() == 1:
        return clustered_share(*item_totals(rows.filter(among).with_columns(value=hit)))
    hits, misses = (each.to_numpy() for each in rows.select(hit=hit & among, miss=~hit & among))
    return weighted_share(hits, misses, rows["weight"].to_numpy(), rows["item"].to_numpy())


def _gain(rows: pl.DataFrame, other_score: pl.Expr, other_label: pl.Expr) -> Interval:
    """How much higher the balanced accuracy is than with the other verdicts, or how much lower the error."""
    if rows["trusted_label"].count():
        gain = _SAID.eq(_TRUE).cast(pl.Float64) - other_label.eq(_TRUE).cast(pl.Float64)
        found = sign_flip_mean(*_by_item(rows, gain, _WEIGHT / _WEIGHT.sum().over(_TRUE)))
        return found._replace(low=max(found.low, -1.0), high=min(found.high, 1.0))
    true = pl.col("trusted_score")
    return sign_flip_mean(
        *_by_item(rows, (other_score - true).abs() - (pl.col("score") - true).abs(), _WEIGHT)
    )


def _by_item(rows: pl.DataFrame, value: pl.Expr, weight: pl.Expr) -> list[Floats]:
    totals = rows.select("item", sum=value * weight, size=weight).group_by("item").sum().sort("item")
    return arrays(totals, "sum", "size")


def _cells(name: str, found: Interval) -> dict[str, float]:
    return dict(zip(named(name), found, strict=True))
