"""With several judges: the one to trust, and the mean of all."""

import polars as pl

from judge_engine.runs import CHOSEN, ENSEMBLE, FULL
from judge_engine.study.fitting import FIT_KEY, Fitter
from judge_engine.study.inputs import ITEM, Inputs
from judge_engine.study.variants import Grid

_SETUP = ["domain", "period", "protocol"]


def choices(fits: pl.DataFrame) -> pl.DataFrame:
    """For each task and protocol, the judge with the lowest leave-one-model-out error on the references."""
    own = ~pl.col("judge").is_in(["", CHOSEN, ENSEMBLE])
    candidates = fits.filter(own, variant=FULL, role="reference").sort("lomo_mse", "judge", nulls_last=True)
    return candidates.unique(_SETUP, keep="first", maintain_order=True).select(*_SETUP, "judge", "lomo_mse")


def chosen(fits: pl.DataFrame) -> pl.DataFrame:
    """The chosen judge's fits. It is chosen on the full variant, so that an experiment changes one thing."""
    return fits.join(choices(fits), on=[*_SETUP, "judge"], how="semi").with_columns(judge=pl.lit(CHOSEN))


def ensemble(inputs: Inputs, grid: Grid, fitter: Fitter, judgments: pl.DataFrame) -> pl.DataFrame:
    """The mean of the judges' predictions and interval ends, on the items that all of them judged."""
    judges = inputs.judge_names
    usable = judgments.filter(pl.col("failure").is_null(), variant=FULL)
    shared = (
        usable.group_by("domain", "period", *ITEM).agg(pl.col("judge").n_unique()).filter(judge=len(judges))
    )
    for variant in grid.variants:
        items = shared.filter(domain=variant.task.domain, period=variant.task.period)
        for judge in judges if variant.name == FULL and items.height else []:
            fitter.fit(variant, judge, list(filter(inputs.needs_judge, inputs.protocols)), items=items)
    fits = fitter.take()
    if fits.is_empty():
        return fits
    priced = pl.col("cost_usd").null_count() == 0
    return (
        fits.drop_nulls("prediction")
        .group_by([name for name in FIT_KEY if name != "judge"], maintain_order=True)
        .agg(
            pl.col("prediction", "low", "high", "scale", "dof").mean(),
            pl.col("judgments", "chars").sum(),
            pl.col("flag").drop_nulls().first(),
            pl.col("truth").first(),
            cost_usd=pl.when(priced).then(pl.col("cost_usd").sum()),
            members=pl.len(),
        )
        .filter(members=len(judges))
        .with_columns(judge=pl.lit(ENSEMBLE), lomo_mse=pl.lit(None, pl.Float64))
        .select(fits.columns)
    )
