"""With several judges: the one to trust, and the mean of all."""

import polars as pl

from judge_engine.analysis.fitting import FIT_KEY, Fitter, tabulate
from judge_engine.analysis.selection import EXPERIMENT, USABLE
from judge_engine.analysis.sweeps import known_sum
from judge_engine.runs.schema import CHOSEN, ENSEMBLE, FULL
from judge_engine.tasks.items import ITEM

_CHOICE = ["domain", "period", "variant", "protocol"]


def choices(fits: pl.DataFrame) -> pl.DataFrame:
    """For each task and protocol, the judge with the lowest leave-one-model-out error on the references."""
    return _choices(fits.filter(variant=FULL)).drop("variant")


def chosen(fits: pl.DataFrame) -> pl.DataFrame:
    """The chosen judge's fits.

    It is chosen on `full`, so that an experiment changes one thing. Another `distance` has other references,
    and so a choice of its own.
    """
    basis = pl.when(EXPERIMENT == "distance").then("variant").otherwise(pl.lit(FULL))
    picked = _choices(fits.filter(pl.col("variant") == basis)).rename({"variant": "basis"})
    own = fits.with_columns(basis=basis).join(
        picked, on=["domain", "period", "basis", "protocol", "judge"], how="semi", maintain_order="left"
    )
    return own.drop("basis").with_columns(judge=pl.lit(CHOSEN))


def ensemble(fitter: Fitter) -> pl.DataFrame:
    """The mean of the judges' predictions and interval ends, on the items that all of them judged."""
    judges = fitter.problem.judge_names
    usable = fitter.judgments.filter(USABLE, variant=FULL)
    counts = usable.group_by("domain", "period", *ITEM).agg(pl.col("judge").n_unique())
    shared = counts.filter(judge=len(judges)).collect()
    fits = tabulate(
        fitted
        for full in fitter.variants
        if full.name == FULL
        for judge in judges
        for fitted in fitter.fit(full, judge, shared.filter(domain=full.task.domain, period=full.task.period))
    )
    if fits.is_empty():
        return fits
    return (
        fits.drop_nulls("prediction")
        .group_by([name for name in FIT_KEY if name != "judge"], maintain_order=True)
        .agg(
            pl.col("prediction", "low", "high", "scale", "dof").mean(),
            *map(known_sum, ("judgments", "chars", "cost_usd")),
            pl.col("flag").drop_nulls().first(),
            pl.col("truth").first(),
            members=pl.len(),
        )
        .filter(members=len(judges))
        .with_columns(judge=pl.lit(ENSEMBLE), lomo_mse=pl.lit(None, pl.Float64))
        .select(fits.columns)
    )


def _choices(fits: pl.DataFrame) -> pl.DataFrame:
    candidates = fits.filter(~pl.col("judge").is_in(["", CHOSEN, ENSEMBLE]), role="reference")
    best = candidates.sort("lomo_mse", "judge", nulls_last=True).unique(_CHOICE, keep="first")
    return best.select(*_CHOICE, "judge", "lomo_mse").sort(_CHOICE)
