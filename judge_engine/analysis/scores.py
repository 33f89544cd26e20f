"""Summaries of the Score job.

Scores have the columns `variant, judge, criterion, repeat, model, benchmark, item_id, attempt, score, label,
failure`. A criterion has numbers in `score`, or only names in `label`. For names, a mean is each label's
share, on a row of its own; for numbers, `label` is null. Failures enter no mean. A transcript's repeats are
averaged first, and intervals treat the item as the independent unit.

Trusted labels have the columns `criterion, model, benchmark, item_id, attempt, score, label`, and at most one
row for each criterion and transcript.
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import polars as pl

from judge_engine.analysis.frames import Row, arrays, item_totals, named, summarise
from judge_engine.runs.schema import FULL
from judge_engine.stats.agreement import krippendorff_alpha
from judge_engine.stats.arrays import cell_means
from judge_engine.stats.significance import Interval, clustered_mean, clustered_share, holm, t_bounds
from judge_engine.tasks.items import ITEM, item_numbers, model_numbers

TRANSCRIPT = ("model", *ITEM, "attempt")

_SETUP = ("variant", "judge", "criterion")
_AGREEMENT = ["n", *named("exact", p=False), *named("alpha", p=False)]
_IS_USABLE = pl.col("failure").is_null() & (pl.col("score").is_not_null() | pl.col("label").is_not_null())
_VERDICT = (
    pl.col("score").cast(pl.Float64),
    pl.when(pl.col("score").is_null()).then(pl.col("label").cast(pl.Categorical)),
)
"""A yes or a no comes with a score as well as a label, and counts as the number."""
_VALUE = pl.coalesce("score", (pl.col("given") == pl.col("label")).cast(pl.Float64))
"""A score, or whether the label that was `given` is the row's."""


class Scores:
    """Scores with their items and transcripts numbered, once for all the tables.

    `slices` names further columns of text, by which means can be taken.
    """

    def __init__(self, scores: pl.DataFrame, slices: Sequence[str] = ()) -> None:
        self._kept = ["model", "benchmark", *slices]
        models, attempt = (
            scores["model"].unique().sort().to_list(),
            pl.col("attempt").rank("dense").cast(pl.Int64),
        )
        transcript = (pl.col("item") * attempt.max() + attempt) * len(models) + model_numbers(
            scores["model"], models
        )
        self._all = scores.with_columns(item=item_numbers(scores)).select(
            pl.col(*_SETUP, *self._kept).cast(pl.Categorical),
            pl.col("item", "repeat").cast(pl.Int32),
            *_VERDICT,
            transcript=transcript,
            share=pl.col("label").is_not_null(),
            usable=_IS_USABLE,
        )
        self._names = scores.select(*TRANSCRIPT, self._all["transcript"])
        self._usable = self._all.lazy().filter("usable")

    @cached_property
    def _values(self) -> pl.DataFrame:
        return _values(self._usable, self._kept)

    def means(self, by: Sequence[str] = ("model",)) -> pl.DataFrame:
        """`mean, low, high` over `n` transcripts of `items` items, and how many judgments `failed`."""

        def row(group: pl.DataFrame) -> Row:
            return *mean_of(group)[:3], group.height, group["item"].n_unique()

        keys, columns = [*_SETUP, *by], ["mean", "low", "high", "n", "items"]
        found = summarise(self._values, [*keys, "label"], columns, row, counts=["n", "items"])
        failed = (
            self._all.lazy().group_by(keys).agg(failed=(~pl.col("usable")).cast(pl.Int64).sum()).collect()
        )
        # A group in which every judgment failed keeps its row, with no mean.
        table = failed.cast({pl.Categorical: pl.String}).join(found, on=keys, how="left", nulls_equal=True)
        table = table.with_columns(pl.col("n", "items").fill_null(0))
        return table.select(*found.columns, "failed").sort(*keys, "label")

    def differences(self) -> pl.DataFrame:
        """Each `model` minus each `other` that sorts after it, paired on the `items` that both have.

        Columns: `difference, low, high, p`, and `p_holm`, which allows for testing every pair of the group.
        """
        keys, values = [*_SETUP, "label"], self._values
        groups = [values.clear(), *values.select(*keys, "model", "item", "value").partition_by(keys)]
        table = pl.concat(group.select(keys).head(1).join(_paired(group), how="cross") for group in groups)
        return table.cast({pl.Categorical: pl.String}).sort(*keys, "model", "other")

    def changes(self) -> pl.DataFrame:
        """Each variant minus `full`, paired on the `n` transcripts that have a score in both.

        Columns: `difference`, with `_low`, `_high` and `_p`; and `shift`, the mean size of the change, which
        shows what moves in both directions.
        """

        def row(group: pl.DataFrame) -> Row:
            (change,) = arrays(group, "value")
            return group.height, *clustered_mean(*item_totals(group)), np.abs(change).mean()

        is_full, keys = pl.col("variant") == FULL, ["judge", "criterion", "label", "transcript"]
        full = self._values.filter(is_full).select(*keys, full="value")
        paired = self._values.filter(~is_full).join(full, on=keys, nulls_equal=True)
        paired = paired.with_columns(pl.col("value") - pl.col("full"))
        return summarise(paired, [*_SETUP, "label"], ["n", *named("difference"), "shift"], row)

    def agreement(self) -> pl.DataFrame:
        """Agreement of each `judge` with each `other`, and between its own repeats, where `other` is itself.

        Over `n` transcripts, `exact` is the share on which all verdicts are the same, and `alpha` is
        Krippendorff's: 1 for perfect agreement and 0 for chance. Both have `_low` and `_high`.
        """
        once = self._all.select("judge", "repeat").n_unique() == 1
        usable = (self._usable.clear() if once else self._usable).collect()
        repeats = usable.with_columns(other="judge").filter(pl.len().over(*_SETUP, "transcript") > 1)
        first, keys = _first_verdicts(usable), ["variant", "criterion", "transcript"]
        raters = first.select(*keys, "judge")
        pairs = raters.join(raters.rename({"judge": "other"}), on=keys)
        pairs = pairs.filter(pl.col("judge") < pl.col("other"))
        sides = [pairs.join(first.rename({"judge": side}), on=[*keys, side]) for side in ("judge", "other")]
        ratings = pl.concat([repeats, *sides], how="diagonal")
        return summarise(ratings, [*_SETUP, "other"], _AGREEMENT, _agreement)

    def trusted_agreement(self, trusted: pl.DataFrame) -> pl.DataFrame:
        """Each judge's agreement with the trusted labels, in the columns of `agreement`."""
        trusted, keys = self._numbered(trusted), ["criterion", "transcript"]
        judged = _first_verdicts(self._usable.join(trusted.lazy(), on=keys, how="semi").collect())
        labels = judged.drop("score", "label").join(trusted, on=keys)
        return summarise(pl.concat([judged, labels], how="diagonal"), _SETUP, _AGREEMENT, _agreement)

    def beside_labels(self, drawn: pl.DataFrame, strata: pl.DataFrame | None = None) -> pl.DataFrame:
        """Each transcript's `value` in `full`, any `stratum` and, if drawn, `weight` and `trusted` value."""
        drawn = self._numbered(drawn, "weight")
        full = self._usable.filter(pl.col("criterion").is_in(drawn["criterion"].implode()), variant=FULL)
        named = drawn.filter(pl.col("score").is_not_null() | pl.col("label").is_not_null())
        values = _values(full, self._kept, named.lazy()).join(
            drawn.rename({"label": "given"}), on=["criterion", "transcript"], how="left"
        )
        if strata is not None:
            numbered = strata.join(self._names, on=TRANSCRIPT).select("transcript", "stratum").unique()
            values = values.join(numbered, on="transcript", how="left")
        return values.with_columns(trusted=_VALUE)

    def _numbered(self, trusted: pl.DataFrame, *more: str) -> pl.DataFrame:
        """The trusted labels of the transcripts that were scored."""
        matched = trusted.join(self._names, on=TRANSCRIPT).unique(["criterion", "transcript"])
        return matched.select(pl.col("criterion").cast(pl.Categorical), "transcript", *_VERDICT, *more)


def _first_verdicts(usable: pl.DataFrame) -> pl.DataFrame:
    """One verdict for each transcript: an average of repeats would overstate one reading's agreement."""
    return usable.sort("repeat", maintain_order=True).unique(
        [*_SETUP, "transcript"], keep="first", maintain_order=True
    )


def _values(usable: pl.LazyFrame, kept: Sequence[str], *others: pl.LazyFrame) -> pl.DataFrame:
    """Each transcript's `value`: its mean score or, for every label, the share of repeats that gave it."""
    labels = pl.concat([frame.select("criterion", "label") for frame in (usable, *others)]).unique()
    spread = usable.rename({"label": "given"}).join(
        labels.collect().lazy(), on="criterion", maintain_order="left"
    )
    keys = [*_SETUP, "label", "transcript", *kept, "item", "share"]
    return spread.group_by(keys, maintain_order=True).agg(value=_VALUE.mean()).collect()


def mean_of(group: pl.DataFrame, column: str = "value") -> Interval:
    return (clustered_share if group["share"][0] else clustered_mean)(*item_totals(group, column))


def _paired(values: pl.DataFrame) -> pl.DataFrame:
    """Paired t-tests between all models at once, from products of the models × items table."""
    models = values["model"].unique().cast(pl.String).sort()
    value = cell_means(
        model_numbers(values["model"], models.to_list()),
        values["item"].to_numpy(),
        values["value"].to_numpy(),
        len(models),
    )
    value, has = np.nan_to_num(value), 1.0 - np.isnan(value)
    shared, sums, squares = has @ has.T, value @ has.T, value**2 @ has.T
    pairs = np.nonzero(np.triu(shared, 1))
    n = shared[pairs]
    difference = (sums - sums.T)[pairs] / n
    spread = np.maximum((squares + squares.T - 2 * value @ value.T)[pairs] - n * difference**2, 0)
    dof = np.where(n > 1, n - 1, np.nan)
    low, high, p = t_bounds(difference, np.sqrt(spread / dof / n), dof)
    # Where every item differs alike, t is infinite on as few as two. The sign test still holds.
    alike = (n > 1) & (spread <= 1e-12 * (squares + squares.T)[pairs])
    p = np.where(alike, np.where(np.abs(difference) > 1e-9, 0.5 ** (n - 1), 1.0), p)
    low[alike] = high[alike] = np.nan
    table = {"model": models.gather(pairs[0]), "other": models.gather(pairs[1]), "difference": difference}
    return pl.DataFrame(
        table | {"low": low, "high": high, "p": p, "p_holm": holm(p), "items": n.astype(int)}
    ).fill_nan(None)


def _agreement(ratings: pl.DataFrame) -> Row:
    same = pl.struct("score", "label").n_unique() == 1
    transcripts = ratings.group_by("transcript").agg(pl.col("item").first(), value=same)
    values = ratings.select("score") if ratings["score"].count() else ratings["label"].to_dummies()
    units = ratings["transcript"].rank("dense").to_numpy() - 1
    alpha = krippendorff_alpha(values.to_numpy().astype(float), units, ratings["item"].to_numpy())
    return transcripts.height, *clustered_share(*item_totals(transcripts))[:3], *alpha[:3]
