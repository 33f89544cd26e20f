"""The answer of the Predict and Backtest jobs, and how far to trust it."""

from math import sqrt
from typing import Any

import polars as pl

from judge_engine.reporting import plots, wording
from judge_engine.reporting.outline import (
    MAX_PANELS,
    Answer,
    Figure,
    Part,
    Section,
    chart,
    estimate,
    fold,
    panels,
    section,
    table,
    terms,
)
from judge_engine.reporting.wording import FLAG, TASK, chance, charted, count, with_interval
from judge_engine.runs.reader import Run

RATIO = "Squared error ÷ the baseline's (lower is better)"
_NAMED_TASKS = 2

_KINDS = pl.Enum(["The answer above", "Other protocol", "Baseline"])
_FEW = 10
_LOW_COVERAGE = 0.8
_ERRORS = {
    "n": "Models",
    "mse": ("Mean squared error", ".3f"),
    **estimate("ratio", "÷ baseline"),
    "difference_p": ("p, against baseline", ".3f"),
    "llr": ("Log-likelihood gain", ".2f"),
    "coverage": ("Inside interval", ".0%"),
    "width": ("Interval width", ".2f"),
}


def predictions(run: Run) -> Answer | None:
    if (answer := run.table("answer")) is None:
        return None
    answer = answer.with_columns(TASK, FLAG).sort("task", -pl.col("prediction"), "model", nulls_last=True)
    backtest = run.manifest.job == "backtest"
    checked = answer.filter(role="target" if backtest else "reference").drop_nulls(["prediction", "truth"])
    tasks = answer.partition_by("task")
    trust, figures = _trust(run, checked)
    leaders = [_leader(task) for task in tasks] if len(tasks) <= _NAMED_TASKS else [_leaders(answer)]
    leaders += _low_accuracy(answer)
    return Answer(
        [trust, *leaders] if backtest else [" ".join(leaders), trust],
        figures,
        [_predictions(answer, tasks), _check(checked, backtest), _protocols(run, backtest)],
    )


def _leader(task: pl.DataFrame) -> str:
    where = f"In {task['task'][0]}, the" if task["task"][0] else "The"
    targets = task.filter(role="target").drop_nulls("prediction")
    if targets.is_empty():
        return f"{where} evidence gives no prediction."
    top, best = targets.row(0, named=True), _best_reference(task)
    subject = "highest prediction is for" if targets.height > 1 else "only prediction is for"
    return (
        f"{where} {subject} {top['model']}: {with_interval(top['prediction'], top['low'], top['high'])}. "
        f"Its chance of beating the best reference, {best['model']} at {wording.number(best['truth'])}, "
        f"is {chance(top['beats_best'])}."
    ) + " Its evidence lies outside the references' range." * ("references" in (top["flag"] or ""))


def _leaders(answer: pl.DataFrame) -> str:
    targets = answer.filter(role="target").drop_nulls("prediction")
    return (
        f"In {(targets['beats_best'] > 0.5).sum():,} of {count(targets.height, 'prediction')}, over "
        f"{answer['task'].n_unique()} tasks, the model more likely than not beats the best reference."
    )


def _low_accuracy(answer: pl.DataFrame) -> list[str]:
    flagged = answer.filter(pl.col("flag").str.contains("low accuracy"), role="target")
    names = flagged["model"].unique(maintain_order=True).to_list()
    warning = (
        f"{wording.listed(names)} solved far fewer of the easy items than any reference. "
        "A prediction made from correct transcripts does not reflect that, and may be too high."
    )
    return [warning] if names else []


def _best_reference(task: pl.DataFrame) -> dict[str, Any]:
    return task.filter(role="reference").sort("truth").row(-1, named=True)


def _trust(run: Run, checked: pl.DataFrame) -> tuple[str, list[Figure]]:
    errors, manifest = run.table("errors"), run.manifest
    by_setup = {} if errors is None else errors.rows_by_key(["protocol", "judge"], named=True, unique=True)
    if (error := by_setup.get((manifest.headline, manifest.headline_judge))) is None or checked.is_empty():
        return "No model of known capability could be predicted, so the error is unknown.", []
    miss, ratio = sqrt(error["mse"]), error["ratio"]
    inside = checked.filter(pl.col("truth").is_between("low", "high")).height
    on = (
        f"Checked against the true capability of {count(error['n'], 'model')}"
        if manifest.job == "backtest"
        else f"When each of {count(error['n'], 'reference')} is predicted from the others"
    )
    words = f"{on}, predictions typically miss by {miss:.2f}."
    figures = [
        ("Typical miss", f"{miss:.2f}", "root mean square, in capability"),
        ("Inside the interval", f"{inside:,} of {checked.height:,}", "predictions; the aim is 95%"),
    ]
    if ratio and manifest.headline != "baseline":
        verdict = (
            "That is no better than"
            if ratio >= 1
            else "That is clearly better than"
            if (error["ratio_high"] or 1) < 1
            else "That is better, though perhaps by luck, than"
        )
        guess = f"{miss / sqrt(ratio):.2f}"
        words += f" {verdict} guessing the references' mean, which misses by {guess}."
        figures.insert(1, ("The baseline's miss", guess, "guessing the references' mean"))
    if manifest.headline_judge and (free := by_setup.get(("accuracy", ""))):
        words += f" Accuracy alone, with no judge, misses by {sqrt(free['mse']):.2f}."
    if inside < _LOW_COVERAGE * checked.height:
        words += (
            f" The intervals held only {inside / checked.height:.0%} of the time, so read them as too narrow."
        )
    if error["n"] < _FEW:
        words += " With so few models, this is only a rough check."
    return words, figures


def _predictions(answer: pl.DataFrame, tasks: list[pl.DataFrame]) -> Section | None:
    targets = answer.filter(role="target")
    numbers = table(
        targets,
        model="Model",
        **estimate("prediction", "Predicted", prefix=""),
        truth=("True", ".2f"),
        beats_best=("Chance to beat the best reference", ".1%"),
        flag="Cautions",
    )
    steadiness = table(
        targets.drop_nulls("shift_without_reference"),
        model="Model",
        prediction=("Predicted", ".2f"),
        shift_without_reference=("Largest move without one reference", ".2f"),
        shift_without_benchmark=("Largest move without one benchmark", ".2f"),
    )
    hard = targets.drop_nulls("hard_accuracy") if "hard_accuracy" in targets else None
    return section(
        "Predictions",
        "Each line is a 95% interval for a model's capability. References are the models whose capability "
        "was known beforehand, and the dashed line is the best of them.",
        *panels([(task["task"][0], _task(task)) for task in tasks[:MAX_PANELS]]),
        _steadiness(targets),
        fold("Every prediction, with its chance of beating the best reference", numbers),
        fold("How far each prediction moves when evidence is dropped", steadiness),
        fold(
            "As expected accuracy on the hard items",
            table(hard, model="Model", **estimate("hard_accuracy", "Expected accuracy", ".0%")),
        ),
    )


def _task(task: pl.DataFrame) -> list[Part | None]:
    targets = task.filter(role="target")
    points = plots.points(targets, "model", "prediction", prefix="", truth="truth")
    plot = plots.against_references(points, task.filter(role="reference"))
    return [chart(f"Predictions {task['task'][0]}".strip(), plot), terms(wording.cautions(targets))]


def _steadiness(targets: pl.DataFrame) -> str:
    shifts = {what: targets[f"shift_without_{what}"].max() for what in ("reference", "benchmark")}
    moves = [f"{shift:.2f} without one {what}" for what, shift in shifts.items() if isinstance(shift, float)]
    return f"No prediction moves by more than {', or '.join(moves)}." if moves else ""


def _check(checked: pl.DataFrame, backtest: bool) -> Section | None:
    rows = plots.points(checked, "model", "prediction", prefix="", truth="truth", series="task")
    title, guide = (
        ("Predicted against true", "The truth was measured on hard items, which no prediction could see.")
        if backtest
        else (
            "Each reference, predicted from the others",
            "The new models' truth is unknown, so each reference takes a turn as one. "
            "A model beyond all the references is harder to predict than these.",
        )
    )
    plot = plots.against_truth(rows, "True capability" if backtest else "Known capability")
    return section(title, f"{guide} A perfect prediction lies on the dashed line.", chart(title, plot))


def _protocols(run: Run, backtest: bool) -> Section | None:
    errors, by_task = run.table("errors"), run.table("errors_by_task")
    if errors is None or by_task is None:
        return None
    errors, manifest = errors.sort("mse"), run.manifest
    headline = (pl.col("protocol") == manifest.headline) & (pl.col("judge") == manifest.headline_judge)
    kind = pl.when(headline).then(0).when(pl.col("protocol").is_in(wording.BASELINES)).then(2).otherwise(1)
    series = kind.replace_strict(dict(enumerate(_KINDS.categories)), return_dtype=_KINDS)
    rows = plots.points(charted(errors), "setup", "ratio", series=series)
    used = {*errors["protocol"], *errors["judge"]}
    by_task = by_task.with_columns(TASK).sort("task", "mse")
    compared = by_task.filter(headline | pl.col("protocol").is_in(wording.BASELINES))
    tasks = plots.intervals(plots.points(compared, "task", "mse", series="protocol"), "Mean squared error")
    return section(
        "Protocols against the baselines",
        "A protocol is a way to predict. Left of the dashed line, it beats guessing the references' mean, "
        f"on the {'new models' if backtest else 'references'}. "
        f"The answer above uses “{manifest.headline}”, which was fixed before any result was seen.",
        chart("Protocols", plots.intervals(rows, RATIO, rule=1, log=True)),
        fold(
            "What each protocol does",
            terms({name: words for name, words in wording.PROTOCOLS.items() if name in used}),
        ),
        fold("Errors, tests and coverage", table(errors, **_ERRORS)),
        fold(
            "Error by period and domain",
            chart("Error by period and domain", tasks),
            table(by_task, **_ERRORS),
        )
        if by_task["task"].n_unique() > 1
        else None,
    )
