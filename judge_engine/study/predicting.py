"""The results of the Predict and Backtest jobs, as tidy tables."""

import polars as pl
import scipy

from judge_engine.analysis.evaluation import evaluate
from judge_engine.runs.schema import CHOSEN, FULL, PREDICTION_COLUMNS, SHARED
from judge_engine.study import panels
from judge_engine.study.experiments import by_reference_strength, experiment_tables
from judge_engine.study.fitting import FIT_KEY, Fitter, tabulate
from judge_engine.study.inputs import Inputs
from judge_engine.study.variants import Grid
from judge_engine.tasks.building import expected_accuracy

_TASK = ["domain", "period"]


def all_fits(inputs: Inputs, grid: Grid, fitter: Fitter, judgments: pl.LazyFrame) -> pl.DataFrame:
    """Every judge's fits and, of several judges, their ensemble's and the chosen one's."""
    fits, several = tabulate(fitter.fit_all()), len(inputs.judge_names) > 1
    if fits.is_empty():
        return fits
    if several:
        fits = pl.concat([fits, panels.ensemble(inputs, grid, fitter.aside(), judgments)], how="diagonal")
    if inputs.earlier and (published := inputs.earlier.table("fits")) is not None:
        published = published.filter(pl.col("judge") != CHOSEN)
        fits = pl.concat([published, fits.join(published, on=FIT_KEY, how="anti", maintain_order="left")])
    return pl.concat([fits, panels.chosen(fits)]) if several else fits


def headline(inputs: Inputs, fits: pl.DataFrame) -> pl.DataFrame:
    return fits.filter(protocol=inputs.headline, judge=inputs.headline_judge)


def prediction_tables(
    inputs: Inputs, grid: Grid, fits: pl.DataFrame, notes: list[str]
) -> dict[str, pl.DataFrame]:
    single = {each.name for each in grid.variants if each.draws == 1 and each.experiment != "sensitivity"}
    public = fits.filter(
        pl.col("variant").is_in(single - {SHARED}), pl.col("protocol").is_in(inputs.protocols), role="target"
    )
    # Without any truth, error is measured on the references, each predicted from the others.
    measured = fits.filter(role="target" if inputs.job == "backtest" else "reference").drop_nulls("truth")
    full, seed = measured.filter(variant=FULL), inputs.study.task.seed
    return {
        "fits": fits,
        "predictions": public.select(PREDICTION_COLUMNS),
        "answer": _answer(inputs, headline(inputs, fits)),
        "errors": evaluate(full, ["judge", "protocol"], seed=seed),
        "errors_by_task": evaluate(full, [*_TASK, "judge", "protocol"], seed=seed),
        "judge_choice": panels.choices(fits) if len(inputs.judge_names) > 1 else pl.DataFrame(),
        "truth": inputs.tasks.truth,
        "items": inputs.tasks.items,
        "abilities": inputs.tasks.abilities,
        "reference_strength": by_reference_strength(fits, measured, seed),
    } | experiment_tables(inputs, grid, measured, notes)


def _answer(inputs: Inputs, fits: pl.DataFrame) -> pl.DataFrame:
    """The headline predictions, with what a doubter asks of them."""
    answers = [pl.DataFrame()]
    for task in inputs.tasks.tasks:
        own = fits.filter(domain=task.domain, period=task.period)
        rows = own.filter(variant=FULL).select(
            *_TASK, "role", "model", "prediction", "low", "high", "truth", "flag", "scale", "dof"
        )
        gap = (rows["prediction"] - max(task.capability)) / rows["scale"]
        beats = pl.Series(scipy.special.stdtr(rows["dof"].to_numpy(), gap.to_numpy()), nan_to_null=True)
        rows = rows.with_columns(beats_best=pl.when(role="target").then(beats)).drop("scale", "dof")
        items = inputs.tasks.items.filter(domain=task.domain, period=task.period)
        if (items["role"] == "hard").any():
            for name, column in (("", "prediction"), ("_low", "low"), ("_high", "high")):
                accuracy = pl.Series(expected_accuracy(items, rows[column].to_numpy()), nan_to_null=True)
                rows = rows.with_columns(accuracy.alias(f"hard_accuracy{name}"))
        answers.append(
            rows.join(_shifts(own.filter(role="target")), on="model", how="left", maintain_order="left")
        )
    return pl.concat(answers, how="diagonal")


def _shifts(fits: pl.DataFrame) -> pl.DataFrame:
    """How far each prediction moves, at most, when one reference or one benchmark is dropped."""
    whole = fits.filter(variant="sensitivity:").select("model", whole="prediction")
    shift = (pl.col("prediction") - pl.col("whole")).abs()
    return (
        fits.join(whole, on="model")
        .group_by("model")
        .agg(
            shift.filter(pl.col("variant").str.starts_with(f"sensitivity:{what} "))
            .max()
            .alias(f"shift_without_{what}")
            for what in ("reference", "benchmark")
        )
    )
