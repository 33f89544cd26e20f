"""A trial is a task with the evidence for one fit. The functions here alter one, as experiments ask."""

import re
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace

import numpy as np
import polars as pl
from msgspec import structs

from judge_engine.errors import NotComputableError
from judge_engine.protocols.evidence import ITEM, Evidence, item_frame
from judge_engine.protocols.task import Item, Task

_ABRIDGED_JUDGMENTS = 5_000
_ABRIDGED_ITEMS = 1_000


@dataclass(frozen=True, slots=True)
class Trial:
    task: Task
    evidence: Evidence
    """Its judgments still include the failed ones, which count toward cost."""
    judge_model: str
    random: np.random.Generator


def some_items(trial: Trial, *, count: int) -> Trial:
    """Outcomes stay whole: they cost nothing, so nobody would use fewer."""
    observed = trial.task.observed
    if count > len(observed):
        raise NotComputableError(f"Only {len(observed)} items were judged.")
    return on_items(trial, [observed[index] for index in trial.random.permutation(len(observed))[:count]])


def some_judgments(trial: Trial, *, share: float) -> Trial:
    judgments = trial.evidence.judgments
    kept = trial.random.permutation(judgments.height)[: round(share * judgments.height)]
    return replace(trial, evidence=replace(trial.evidence, judgments=judgments[kept]))


def some_references(trial: Trial, *, count: int) -> Trial:
    references = trial.task.references
    if count > len(references):
        raise NotComputableError(f"There are only {len(references)} references.")
    return _without(trial, {references[index] for index in trial.random.permutation(len(references))[count:]})


def without_self(trial: Trial) -> Trial:
    return _without(trial, selves(trial.task, trial.judge_model))


def selves(task: Task, judge_model: str) -> set[str]:
    """The references that are the judge's own model."""
    return {model for model in task.references if judge_model and _stem(model) == _stem(judge_model)}


def shuffled_labels(trial: Trial) -> Trial:
    models = trial.task.models
    swap = dict(zip(models, trial.random.permutation(models).tolist(), strict=True))

    def renamed(rows: pl.DataFrame) -> pl.DataFrame:
        if "model" in rows.columns:
            return rows.with_columns(pl.col("model").replace(swap))
        return rows.with_columns(pl.col("models").list.eval(pl.element().replace(swap)))

    return _changed(trial, renamed, outcomes=True)


def easy_items(trial: Trial) -> Trial:
    """Only what is easy in the trial's task, whose boundary may be stricter than its evidence's."""
    return on_items(trial, trial.task.easy, outcomes=True)


def abridged(trial: Trial, *, reference: str | None = None, benchmark: str | None = None) -> Trial:
    """Without one reference or benchmark, and on the first items alone where the run is large."""
    task, judgments = trial.task, trial.evidence.judgments
    judged = max(10, len(task.observed) * _ABRIDGED_JUDGMENTS // max(judgments.height, 1))
    if judged < len(task.observed):  # First, so that the next step has little left to copy.
        trial = on_items(trial, task.observed[:judged])
    if len(task.easy) > _ABRIDGED_ITEMS or benchmark:
        items = [item for item in task.easy[:_ABRIDGED_ITEMS] if item[0] != benchmark]
        trial = on_items(trial, items, outcomes=True)
    return _without(trial, {reference})


def on_items(trial: Trial, items: Collection[Item], *, outcomes: bool = False) -> Trial:
    wanted = item_frame(items)
    return _changed(trial, lambda rows: rows.join(wanted, on=ITEM, how="semi"), outcomes=outcomes)


def _changed(trial: Trial, change: Callable[[pl.DataFrame], pl.DataFrame], *, outcomes: bool) -> Trial:
    names = ["judgments", "features", "embeddings", *["outcomes"] * outcomes]
    frames = {name: change(rows) for name in names if (rows := getattr(trial.evidence, name)) is not None}
    return replace(trial, evidence=replace(trial.evidence, **frames))


def _without(trial: Trial, dropped: Collection[str | None]) -> Trial:
    """Protocols ignore the evidence of models outside their task."""
    task = trial.task
    kept = [index for index, model in enumerate(task.references) if model not in dropped]
    columns = ("references", "capability", "capability_se")
    fewer = {name: tuple(getattr(task, name)[index] for index in kept) for name in columns}
    return replace(trial, task=structs.replace(task, **fewer))


def _stem(model: str) -> str:
    """A model's name without its provider, snapshot date and punctuation."""
    name = re.sub(r"[-@](\d{4}-?\d\d-?\d\d|latest)$", "", model.rpartition("/")[2].lower())
    return re.sub(r"[\W_]", "", name)
