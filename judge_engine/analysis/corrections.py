"""The means that trusted labels would give on every transcript, from labels on a random part."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from judge_engine.analysis.draws import MIN_LABELS
from judge_engine.analysis.frames import Row, named, summarise
from judge_engine.analysis.scores import mean_of
from judge_engine.judging.questions import Criterion
from judge_engine.stats.arrays import Floats
from judge_engine.stats.ppi import MIN_LABELLED_CLUSTERS, prediction_powered_mean
from judge_engine.stats.significance import NAN, Interval
from judge_engine.stats.stratified import stratified_share

_COLUMNS = ["mean", "low", "high", "weight", "judged", "n", *named("trusted", p=False), "labelled"]


def corrected_means(values: pl.DataFrame, criteria: Sequence[Criterion], by: Sequence[str]) -> pl.DataFrame:
    """`values` are from `Scores.beside_labels`. A group with too few labels gets no figure.

    Columns: `mean, low, high`, with any `weight` on the judge; the `judged` mean of all `n` transcripts; and
    the `trusted` mean, with `_low` and `_high`, that the `labelled` ones give without the judge's help.
    """
    ends = {criterion.name: criterion.scale or (0.0, 1.0) for criterion in criteria}

    def row(group: pl.DataFrame) -> Row:
        judged, labelled = group["value"].to_numpy(), group.drop_nulls("trusted")
        corrected, weight, alone = Interval(), NAN, Interval()
        if labelled.height >= MIN_LABELS and labelled["item"].n_unique() >= MIN_LABELLED_CLUSTERS:
            scale = ends[group["criterion"][0]]
            corrected, weight = _corrected(group, judged, scale)
            alone = (
                _corrected(group, 0 * judged, scale)[0] if "stratum" in group else mean_of(group, "trusted")
            )
        return *corrected[:3], weight, judged.mean(), group.height, *alone[:3], labelled.height

    keys = ["variant", "judge", "criterion", *by, "label"]
    return summarise(values, keys, _COLUMNS, row, counts=["n", "labelled"])


def _corrected(group: pl.DataFrame, judged: Floats, scale: tuple[float, float]) -> tuple[Interval, float]:
    """People skip the hard cases, so the interval allows for any label on those."""
    trusted, weights, items = (group[name].to_numpy() for name in ("trusted", "weight", "item"))

    def estimate(labels: Floats) -> tuple[Interval, float]:
        if group["share"][0] and "stratum" in group:
            return stratified_share(judged, labels, group["stratum"].to_numpy(), items), NAN
        return prediction_powered_mean(judged, labels, items, share=group["share"][0], weights=weights)

    found, weight = estimate(trusted)
    if (skipped := np.isnan(trusted) & ~np.isnan(weights)).any():
        lowest, highest = (estimate(np.where(skipped, end, trusted))[0] for end in scale)
        found = Interval(found.value, min(found.low, lowest.low), max(found.high, highest.high))
    return found, weight
