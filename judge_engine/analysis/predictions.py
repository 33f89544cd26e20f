"""The results of the Predict and Backtest jobs, as tidy tables."""

from collections.abc import Sequence

import polars as pl
import scipy

from judge_engine.analysis import ensembles
from judge_engine.analysis.dependence import checked
from judge_engine.analysis.evaluation import evaluate
from judge_engine.analysis.experiments import by_reference_strength, experiment_tables
from judge_engine.analysis.fitting import FIT_KEY, Fitter, tabulate
from judge_engine.analysis.problem import Problem
from judge_engine.analysis.remarks import Remark, Skip
from judge_engine.runs.notes import Note
from judge_engine.runs.schema import CHOSEN, FULL, PREDICTION_COLUMNS, SHARED
from judge_engine.tasks.building import expected_accuracy

_TASK = ["domain", "period"]


def all_fits(fitter: Fitter) -> pl.DataFrame:
    """Every judge's fits and, of several judges, their ensemble's and the chosen one's."""
    problem = fitter.problem
    fits, several = tabulate(fitter.fit_all()), len(problem.judge_names) > 1
    if fits.is_empty():
        return fits
    if several:
        fits = pl.concat([fits, ensembles.ensemble(fitter.aside())], how="diagonal")
    if problem.earlier and (published := problem.earlier.table("fits")) is not None:
        published = published.filter(pl.col("judge") != CHOSEN)
        fits = pl.concat([published, fits.join(published, on=FIT_KEY, how="anti", maintain_order="left")])
    return pl.concat([fits, ensembles.chosen(fits)]) if several else fits


def headline(problem: Problem, fits: pl.DataFrame) -> pl.DataFrame:
    return fits.filter(protocol=problem.headline, judge=problem.headline_judge)


def prediction_tables(
    fitter: Fitter, fits: pl.DataFrame, remarks: Sequence[Remark], notes: list[Note], *, finished: bool
) -> dict[str, pl.DataFrame]:
    """`remarks` are those on the variants. What there is to say of the tables is added to `notes`.

    A run that is not `finished` has judged some set-ups more than others, so it gets no experiment's table.
    """
    problem = fitter.problem
    single = {each.name for each in fitter.variants if each.draws == 1 and each.experiment != "sensitivity"}
    public = fits.filter(
        pl.col("variant").is_in(single - {SHARED}), pl.col("protocol").is_in(problem.protocols), role="target"
    )
    measured = checked(fits)
    refused = {remark.variant for remark in remarks if isinstance(remark, Skip)}
    full, seed = measured.filter(variant=FULL), problem.study.task.seed
    answered = headline(problem, full)
    alike = full.join(answered, on=_TASK, how="semi") if answered.height else full
    tables = {
        "fits": fits,
        "predictions": public.select(PREDICTION_COLUMNS),
        "answer": _answer(problem, headline(problem, fits)),
        "errors": evaluate(alike, ["judge", "protocol"], seed=seed),
        "errors_by_task": evaluate(full, [*_TASK, "judge", "protocol"], seed=seed),
        "truth": problem.tasks.truth,
        "items": problem.tasks.items,
        "abilities": problem.tasks.abilities,
    }
    if finished:
        tables["judge_choice"] = ensembles.choices(fits) if len(problem.judge_names) > 1 else pl.DataFrame()
        tables["reference_strength"] = by_reference_strength(fits, measured, seed)
        tables |= experiment_tables(problem, measured, refused, notes)
    return tables


def _answer(problem: Problem, fits: pl.DataFrame) -> pl.DataFrame:
    """The headline predictions, with what a doubter asks of them."""
    answers = [pl.DataFrame()]
    for task in problem.tasks.tasks:
        own = fits.filter(domain=task.domain, period=task.period)
        rows = own.filter(variant=FULL).select(
            *_TASK, "role", "model", "prediction", "low", "high", "truth", "flag", "scale", "dof"
        )
        gap = (task.as_fitted(rows["prediction"].to_numpy()) - max(task.capability)) / rows[
            "scale"
        ].to_numpy()
        beats = pl.Series(scipy.special.stdtr(rows["dof"].to_numpy(), gap), nan_to_null=True)
        rows = rows.with_columns(beats_best=pl.when(role="target").then(beats)).drop("scale", "dof")
        items = problem.tasks.items.filter(domain=task.domain, period=task.period)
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
