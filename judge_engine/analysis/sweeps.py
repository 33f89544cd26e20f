"""Error and cost for each set-up: a variant, a judge and a protocol.

Fits have the columns of `evaluation`, and also `draw` and what the fit took: `judgments, chars, cost_usd`.
"""

from collections.abc import Sequence

import numpy as np
import polars as pl

from judge_engine.analysis.evaluation import SETUP
from judge_engine.analysis.frames import Row, arrays, named, summarise
from judge_engine.stats.significance import bootstrap_ratio, mean_test

_TASK = ["domain", "period"]
_SPENT = ("cost_usd", "chars", "judgments")
_MEDIAN_AND_BAND = (0.5, 0.025, 0.975)


def sweep(fits: pl.DataFrame, by: Sequence[str] = (), *, seed: int = 0) -> pl.DataFrame:
    """Each set-up's `mse` and its `ratio` to the baseline's, with `_low` and `_high`, and its `spending`.

    Over several `draws` these are the median and the middle 95%. With one, the band is the 95% interval
    over models. `unpredicted` is the share of predictions for which the baseline stood in.
    """

    def row(rows: pl.DataFrame) -> Row:
        draws = rows.group_by("draw").agg(pl.col("error", "baseline").mean())
        if draws.height > 1:
            error, baseline = arrays(draws, "error", "baseline")
            figures = np.quantile([error, error / baseline], _MEDIAN_AND_BAND, axis=1).T.ravel().tolist()
        else:
            error, baseline = arrays(rows.sort("model"), "error", "baseline")
            mse, low, high, _ = mean_test(error)
            figures = [mse, max(low, 0), high, *bootstrap_ratio(error, baseline, seed=seed)[:3]]
        return *figures, draws.height, *rows.select(pl.col("unpredicted").mean()).row(0)

    keys = [*by, *SETUP]
    models = (
        errors(fits).group_by(*keys, "draw", "model").agg(pl.col("error", "baseline", "unpredicted").mean())
    )
    columns = [*named("mse", p=False), *named("ratio", p=False), "draws", "unpredicted"]
    table = summarise(models, keys, columns, row, counts=["draws"])
    return table.join(spending(fits, by), on=keys, maintain_order="right")


def errors(fits: pl.DataFrame) -> pl.DataFrame:
    """Each set-up's squared `error` beside the `baseline`'s, for every model and draw of its tasks.

    Where a set-up has no prediction, its user is left with the baseline's. To skip that model instead would
    flatter the small budgets, which miss the weakest models first.
    """
    cell = [*_TASK, "variant", "draw", "model"]
    scored = fits.with_columns(error=(pl.col("prediction") - pl.col("truth")) ** 2)
    baseline = scored.filter(protocol="baseline").select(*cell, baseline="error").drop_nulls()
    return (
        fits.select(*_TASK, *SETUP)
        .unique(maintain_order=True)
        .join(baseline, on=[*_TASK, "variant"], maintain_order="left_right")
        .join(scored.select(*cell, "judge", "protocol", "error"), on=[*cell, "judge", "protocol"], how="left")
        .with_columns(unpredicted=pl.col("error").is_null(), error=pl.coalesce("error", "baseline"))
    )


def spending(fits: pl.DataFrame, by: Sequence[str] = ()) -> pl.DataFrame:
    """What a set-up's mean draw takes over all its `tasks`. Dollars are null where a judge has no price."""
    draws = fits.unique([*_TASK, *SETUP, "draw"], maintain_order=True)
    tasks = draws.group_by(*_TASK, *SETUP, maintain_order=True).agg(pl.col(_SPENT).mean())
    return tasks.group_by(*by, *SETUP, maintain_order=True).agg(*map(known_sum, _SPENT), tasks=pl.len())


def known_sum(column: str) -> pl.Expr:
    """A sum that is unknown if any of its terms is."""
    return pl.when(~pl.col(column).has_nulls()).then(pl.col(column).sum())
