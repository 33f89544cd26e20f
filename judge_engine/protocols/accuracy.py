"""Accuracy on the easy items. It costs nothing, and says something until the benchmark is fully saturated."""

import numpy as np

from judge_engine.config.task import TOP
from judge_engine.protocols.evidence import Evidence, by_item
from judge_engine.protocols.predictive import Predictive, Reading, calibrated, require_references
from judge_engine.stats.arrays import Mask
from judge_engine.stats.calibration import Signal
from judge_engine.stats.rasch import adjusted_logits
from judge_engine.tasks.task import Task

_MISSES = 0.1


def accuracy(task: Task, evidence: Evidence) -> Predictive:
    return calibrated(task, read_accuracy(task, evidence))


def read_accuracy(task: Task, evidence: Evidence) -> Reading:
    """Item-adjusted log-odds of success.

    Easy items are those that the strongest references solved. These score 100% by construction, whatever
    their capability, and would flatten the line just where targets lie. So their outcomes are left out.
    """
    correct = by_item(evidence.outcomes, "correct", task.models)
    known = correct[: len(task.references)]
    attempted = ~np.isnan(known).all(axis=1)
    require_references(attempted.sum(), "outcomes on the easy items")

    perfect = attempted & (np.sum(known < 1, axis=1) == 0)
    selectors = _selectors(task, perfect)
    # With every reference perfect, accuracy has no scale, and would hide a target that falls far short.
    low = (np.sum(correct < 1, axis=1) > _MISSES * np.sum(~np.isnan(correct), axis=1)) & perfect[
        attempted
    ].all()
    notes: tuple[str, ...] = ()
    if selectors.any() and (attempted & ~perfect).any():
        known[selectors] = np.nan
        if not task.has_truth:  # In a backtest it is routine; here it is a guess about the items.
            notes = (
                f"Accuracy is calibrated without {selectors.sum()} of the references that solved every item, "
                "in case the items were chosen because they solved them.",
            )
    return Reading([Signal("accuracy", *adjusted_logits(correct))], {"low_accuracy": low}, notes)


def _selectors(task: Task, perfect: Mask) -> Mask:
    """The references that decided which items are easy, or may have where the user chose the items."""
    if task.has_truth:
        return np.logical_or(perfect, np.isin(task.references, task.judge_candidates))
    capability = np.array(task.capability, dtype=np.float64)
    return np.asarray(perfect & (capability >= np.sort(capability[perfect])[-TOP:].min(initial=np.inf)))
