"""A trial is a task with the evidence for one fit. The functions here alter one, as experiments ask."""

import re
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl
from msgspec import structs

from judge_engine.errors import NotComputableError
from judge_engine.protocols.evidence import Evidence
from judge_engine.tasks.items import ITEM, item_frame
from judge_engine.tasks.task import NO_ITEM, Item, Task

_Change = Callable[[pl.DataFrame], pl.DataFrame]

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
    drawn = [observed[index] for index in trial.random.permutation(len(observed))[:count]]
    return replace(trial, evidence=_changed(trial.evidence, _keeping(drawn), outcomes=False))


def some_judgments(trial: Trial, *, share: float) -> Trial:
    judgments = trial.evidence.judgments
    kept = trial.random.permutation(judgments.height)[: round(share * judgments.height)]
    return replace(trial, evidence=replace(trial.evidence, judgments=judgments[kept]))


def some_references(trial: Trial, *, count: int) -> Trial:
    references = trial.task.references
    if count > len(references):
        raise NotComputableError(f"There are only {len(references)} references.")
    return without_references(
        trial, {references[index] for index in trial.random.permutation(len(references))[count:]}
    )


def without_self(trial: Trial) -> Trial:
    return without_references(trial, selves(trial.task, trial.judge_model))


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

    return replace(trial, evidence=_changed(trial.evidence, renamed, outcomes=True))


def easy_items(trial: Trial) -> Trial:
    """Only what is easy in the trial's task, whose boundary may be stricter than its evidence's."""
    return replace(trial, evidence=_changed(trial.evidence, _keeping(trial.task.easy), outcomes=True))


def abridged(task: Task, evidence: Evidence) -> Evidence:
    """On the first items alone, where the run is large."""
    judged = max(10, len(task.observed) * _ABRIDGED_JUDGMENTS // max(evidence.judgments.height, 1))
    if judged < len(task.observed):  # First, so that the next step has little left to copy.
        evidence = _changed(evidence, _keeping(task.observed[:judged]), outcomes=False)
    if len(task.easy) > _ABRIDGED_ITEMS:
        evidence = _changed(evidence, _keeping(task.easy[:_ABRIDGED_ITEMS]), outcomes=True)
    return evidence


def without_benchmark(trial: Trial, *, benchmark: str) -> Trial:
    other = pl.col("benchmark") != benchmark
    return replace(trial, evidence=_changed(trial.evidence, lambda rows: rows.filter(other), outcomes=True))


def _keeping(items: Collection[Item]) -> _Change:
    wanted = item_frame([*items, NO_ITEM])
    return lambda rows: rows.join(wanted, on=ITEM, how="semi")


def _changed(evidence: Evidence, change: _Change, *, outcomes: bool) -> Evidence:
    names = ["judgments", "features", "embeddings", *["outcomes"] * outcomes]
    frames: dict[str, Any] = {
        name: change(rows) for name in names if (rows := getattr(evidence, name)) is not None
    }
    return replace(evidence, **frames)


def without_references(trial: Trial, dropped: Collection[str]) -> Trial:
    """Protocols ignore the evidence of models outside their task."""
    return replace(trial, task=dropping(trial.task, dropped))


def dropping(task: Task, dropped: Collection[str]) -> Task:
    kept = [index for index, model in enumerate(task.references) if model not in dropped]
    columns = ("references", "capability", "capability_se")
    fewer = {name: tuple(getattr(task, name)[index] for index in kept) for name in columns}
    return structs.replace(task, **fewer)


def _stem(model: str) -> str:
    """A model's name without its provider, snapshot date and punctuation."""
    name = re.sub(r"[-@](\d{4}-?\d\d-?\d\d|latest)$", "", model.rpartition("/")[2].lower())
    return re.sub(r"[\W_]", "", name)
