"""Whether accuracy still separates the leading models in a team's own transcripts."""

import math
from statistics import NormalDist

import polars as pl

from judge_engine.saturation.index import LEADERS, saturation_index

_SCHEMA = pl.Schema(
    {
        "benchmark": pl.String(),
        "models": pl.Int64(),
        "items": pl.Int64(),
        "best": pl.Float64(),
        "fifth": pl.Float64(),
        "index": pl.Float64(),
        "level": pl.String(),
        "separates": pl.Boolean(),
        "advice": pl.String(),
    }
)
_TOO_HARD = 0.1
_NEAR_CEILING = 0.9


def separation(attempts: pl.DataFrame) -> pl.DataFrame:
    """For each benchmark: `models, items, best, fifth, index, level, separates, advice`.

    `attempts` has `model, benchmark, item_id, correct`; one without an outcome is left out, and repeated
    attempts are averaged. The five leaders are compared on the `items` that all of them answered.
    `fifth`, `index` and `level` are null with fewer than five models, and `separates` with fewer than two.
    The paired test alone decides `separates`. The index is high wherever items are few, at any accuracy.
    """
    names = pl.col("benchmark", "model", "item_id").cast(pl.Categorical)
    rows = [
        {
            "benchmark": benchmark,
            **_assess(own.group_by("model", "item_id").agg(score=pl.col("correct").mean())),
        }
        for (benchmark,), own in attempts.select(names, "correct").group_by("benchmark")
    ]
    return pl.DataFrame(rows, schema=_SCHEMA).sort("benchmark")


def _assess(scores: pl.DataFrame) -> dict[str, object]:
    counts = {"models": scores["model"].n_unique(), "items": scores["item_id"].n_unique()}
    scores = scores.drop_nulls("score")
    if scores.is_empty():
        return counts | {"advice": "No outcomes are recorded, so only judging can compare these models."}

    # A trial run on a few items would otherwise lead by luck, and shrink the items that the leaders share.
    leaders = _by_accuracy(scores).filter(pl.col("len") >= pl.col("len").median() / 2).head(LEADERS)
    shared = scores.join(leaders, on="model", how="semi").filter(pl.len().over("item_id") == leaders.height)
    if shared.is_empty():
        return counts | {
            "advice": "The leading models share no scored item: run them on the same items first."
        }
    names, accuracy, items = _by_accuracy(shared)
    found = counts | {"items": items[0], "best": accuracy[0]}
    if len(names) == 1:
        return found | {"advice": "Only one model has enough outcomes, so there is nothing to separate yet."}

    first, last = (shared.filter(model=names[end]).sort("item_id")["score"] for end in (0, -1))
    distinct = _beyond_chance(first - last, len(names))
    if len(names) == LEADERS:
        result = saturation_index(accuracy[0], accuracy[-1], items[0])
        found |= {"fifth": accuracy[-1], "index": result.index, "level": result.level}

    span = f"the top {len(names)} models ({accuracy[-1]:.1%} to {accuracy[0]:.1%})"
    if distinct:
        advice = f"Accuracy still separates {span}, so judging is worth paying for only to split close pairs"
    elif accuracy[0] < _TOO_HARD:
        advice = f"The items are too hard for {span}, which leaves few correct transcripts worth judging"
    elif accuracy[-1] >= _NEAR_CEILING:
        advice = f"The benchmark is saturated for {span}, so judging is worth paying for"
    else:
        advice = (
            f"Accuracy cannot separate {span} on {items[0]:,} items, though they are short of the ceiling. "
            "Run more items, or try judging"
        )
    caveat = "" if len(names) == LEADERS else "; the saturation index needs five models"
    return found | {"separates": distinct, "advice": f"{advice}{caveat}."}


def _by_accuracy(scores: pl.DataFrame) -> pl.DataFrame:
    totals = scores.group_by("model").agg(pl.col("score").mean(), pl.len())
    return totals.sort(pl.col("score").round(12), "model", descending=[True, False])


def _beyond_chance(difference: pl.Series, models: int) -> bool:
    """A paired test at 5%: z = Σd / √Σd², which is McNemar's for single attempts.

    The two models were picked as the extremes of several, so the level is shared among all their pairs.
    """
    critical = NormalDist().inv_cdf(1 - 0.025 / math.comb(models, 2))
    return float(difference.sum()) > critical * math.sqrt((difference**2).sum())
