"""The answer of the Predict and Backtest jobs: each model's capability."""

from typing import Any

import polars as pl

from judge_engine.analysis.differences import differences
from judge_engine.reporting import plots
from judge_engine.reporting.cautions import placed
from judge_engine.reporting.checks import checks
from judge_engine.reporting.claims import Claim
from judge_engine.reporting.leads import standing
from judge_engine.reporting.links import link
from judge_engine.reporting.outline import (
    MAX_PANELS,
    Answer,
    Part,
    Section,
    chart,
    estimate,
    flags,
    fold,
    model_links,
    panels,
    section,
    table,
)
from judge_engine.reporting.trend import trend
from judge_engine.reporting.wording import TASK, chance, count, digits, listed, number, with_interval
from judge_engine.runs.reader import Run
from judge_engine.runs.schema import FULL

_NAMED_TASKS = 2


def predictions(run: Run) -> Answer | None:
    if (answer := run.table("answer")) is None:
        return None
    answer = in_order(answer).with_columns(variant=pl.lit(FULL))
    tasks, checked, form = answer.partition_by("task"), checks(run), capability_format(answer)
    # Where the targets' truth is known, the study asks only how far off the predictions are.
    asked = [] if answer.filter(role="target")["truth"].count() else _leaders(run, tasks, form)
    blind = answer.filter(pl.col("truth").is_null(), role="target").with_columns(panel="task")
    moves = trend(run, blind, "prediction", "Predicted capability")
    return Answer(
        [*asked, *moves.sentences, *_out_of_bounds(run, answer), *checked.sentences, *_low_accuracy(answer)],
        checked.figures,
        [_predictions(answer, tasks, form), *moves.sections, *checked.sections],
    )


def in_order(answer: pl.DataFrame) -> pl.DataFrame:
    """By `task`, the highest first, and with flags that are true of the predictions."""
    return placed(answer).with_columns(TASK).sort("task", -pl.col("prediction"), "model", nulls_last=True)


def capability_format(answer: pl.DataFrame) -> str:
    return digits(answer.filter(role="reference")["truth"])


def _leaders(run: Run, tasks: list[pl.DataFrame], form: str) -> list[Claim]:
    if len(tasks) <= _NAMED_TASKS:
        return [claim for task in tasks for claim in (_leader(run, task, form), *_lead(run, task, form))]
    targets = pl.concat(tasks).filter(role="target").drop_nulls("prediction")
    words = (
        f"In {(targets['beats_best'] > 0.5).sum():,} of {count(targets.height, 'prediction')}, over "
        f"{len(tasks)} tasks, the model more likely than not beats the best reference."
    )
    return [Claim("prediction", words, tone="answer")]


def _targets(run: Run, task: pl.DataFrame) -> pl.DataFrame:
    """The highest first, but any that are `new` in an extension before all others."""
    targets = task.filter(role="target").drop_nulls("prediction")
    is_new = pl.col("model").is_in(run.manifest.newcomers)
    return targets.with_columns(new=is_new).sort("new", descending=True, maintain_order=True)


def _leader(run: Run, task: pl.DataFrame, form: str) -> Claim:
    where = f"In {task['task'][0]}, the" if task["task"][0] else "The"
    if (targets := _targets(run, task)).is_empty():
        return Claim("prediction", f"{where} evidence gives no prediction.", tone="answer")
    top, best = targets.row(0, named=True), _best_reference(task)
    rank = "highest" if targets.filter(new=top["new"]).height > 1 else "only"
    subject = f"{rank}{' new' * top['new']} prediction is for"
    value = with_interval(top["prediction"], top["low"], top["high"], form)
    words = (
        f"{where} {subject} {top['model']}: {value}{_between(task, top['prediction'], form)}. "
        "Its chance of beating the best reference, "
        f"{best['model']} at {number(best['truth'], form)}, is {chance(top['beats_best'])}."
    ) + " This is an extrapolation." * (top["prediction"] > best["truth"])
    return Claim("prediction", words, tone="answer", link=link(top))


def _between(task: pl.DataFrame, prediction: float, form: str) -> str:
    """The references on either side, if it has both."""
    known = task.filter(role="reference").sort("truth").select("model", "truth")
    sides = (
        known.filter(pl.col("truth") <= prediction)
        .tail(1)
        .vstack(known.filter(pl.col("truth") > prediction).head(1))
    )
    names = [f"{model} at {number(truth, form)}" for model, truth in sides.rows()]
    return f", between {listed(names)}" if len(names) == 2 else ""


def _lead(run: Run, task: pl.DataFrame, form: str) -> list[Claim]:
    """The first target against the highest of the others."""
    if (targets := _targets(run, task)).height < 2:
        return []
    own, rival = (
        targets.row(0, named=True),
        targets[1:].sort(-pl.col("prediction"), "model").row(0, named=True),
    )
    leads = own["prediction"] >= rival["prediction"]
    pair = (own["model"], rival["model"]) if leads else (rival["model"], own["model"])
    among = 1 if leads else targets.height - 1
    gaps = differences(run, [pair]).filter(domain=task["domain"][0], period=task["period"][0])
    return [
        Claim(
            "lead",
            f"It {'leads the next' if leads else 'trails the highest'}, {rival['model']}, by "
            f"{with_interval(gap['difference'], gap['low'], gap['high'], form)}. {standing(gap, among)}",
        )
        for gap in gaps.to_dicts()
    ]


def _out_of_bounds(run: Run, answer: pl.DataFrame) -> list[Claim]:
    """Capabilities between 0 and 1 are most likely scores, which no model can exceed."""
    shares = answer.filter(pl.col("truth").is_between(0, 1).filter(role="reference").all().over("task"))
    own = [rows.join(shares, on=["domain", "period"], how="semi") for rows in (answer, run.predictions)]
    if not any(rows.filter((pl.col("low") < 0) | (pl.col("high") > 1)).height for rows in own):
        return []
    words = (
        "Every reference lies between 0 and 1, but some predictions or intervals reach beyond. "
        "If capability cannot, set [task] bounds = [0, 1] and run into a new folder."
    )
    return [Claim("bounds", words, tone="warning")]


def _low_accuracy(answer: pl.DataFrame) -> list[Claim]:
    flagged = answer.filter(pl.col("flag").str.contains("low accuracy"), role="target")
    names = flagged["model"].unique(maintain_order=True).to_list()
    words = (
        f"{listed(names)} solved far fewer of the easy items than any reference. "
        "A prediction made from correct transcripts does not reflect that, and may be too high."
    )
    return [Claim("low_accuracy", words, tone="warning")] if names else []


def _best_reference(task: pl.DataFrame) -> dict[str, Any]:
    return task.filter(role="reference").sort("truth").row(-1, named=True)


def _predictions(answer: pl.DataFrame, tasks: list[pl.DataFrame], form: str) -> Section | None:
    targets = answer.filter(role="target")
    numbers = table(
        targets,
        model="Model",
        **estimate("prediction", "Predicted", form, prefix=""),
        truth=("True", form),
        beats_best=("Chance to beat the best reference", ".1%"),
        flag="Cautions",
    )
    steadiness = table(
        targets.drop_nulls("shift_without_reference"),
        model="Model",
        prediction=("Predicted", form),
        shift_without_reference=("Largest move without one reference", form),
        shift_without_benchmark=("Largest move without one benchmark", form),
    )
    hard = targets.drop_nulls("hard_accuracy") if "hard_accuracy" in targets else None
    return section(
        "Predictions",
        "Each line is a 95% interval for a model's capability. References are the models whose capability "
        "was known beforehand, and the dashed line is the best of them.",
        *panels([(task["task"][0], _task(task)) for task in tasks[:MAX_PANELS]]),
        _steadiness(targets, form),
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
    drawn = chart(f"Predictions {task['task'][0]}".strip(), plot)
    return [drawn, model_links("Read the judgments of", targets), flags(targets)]


def _steadiness(targets: pl.DataFrame, form: str) -> str:
    shifts = {what: targets[f"shift_without_{what}"].max() for what in ("reference", "benchmark")}
    moves = [
        f"{shift:{form}} without one {what}" for what, shift in shifts.items() if isinstance(shift, float)
    ]
    return f"No prediction moves by more than {', or '.join(moves)}." if moves else ""
