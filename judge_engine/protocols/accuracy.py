"""Accuracy on the easy items. It costs nothing, and says something until the benchmark is fully saturated."""

import numpy as np

from judge_engine.protocols.estimate import Estimate, Reading, calibrated, require_references
from judge_engine.protocols.evidence import Evidence, by_item
from judge_engine.protocols.task import Task
from judge_engine.stats.calibration import Signal
from judge_engine.stats.rasch import adjusted_logits

SELECTORS = 3
"""How many of the strongest references must have solved an item for it to count as easy, by default."""


def read_accuracy(task: Task, evidence: Evidence) -> Reading:
    """Item-adjusted log-odds of success.

    Easy items are chosen as those that the strongest references solved. These then score 100% whatever their
    capability, and would flatten the line just where targets lie, so they are left out. In a backtest that is
    every perfect reference. Items that the user chose may have been chosen the same way, so there it is the
    strongest few.
    """
    references = len(task.references)
    correct = by_item(evidence.outcomes, "correct", task.models)
    attempted = ~np.isnan(correct[:references]).all(axis=1)
    require_references(attempted.sum(), "outcomes on the easy items")

    capability = np.array(task.capability)
    perfect = attempted & ~(correct[:references] < 1).any(axis=1)
    if task.job != "backtest" and perfect.sum() > SELECTORS:
        selected = perfect & (capability >= np.sort(capability[perfect])[-SELECTORS])
    else:
        selected = perfect
    notes: tuple[str, ...] = ()
    if selected.any() and (attempted & ~perfect).any():
        correct[:references][selected] = np.nan
        notes = (
            f"Accuracy is calibrated without {selected.sum()} of the references: they solved every easy item, "
            "which may be why those items count as easy.",
        )
    return Reading([Signal("accuracy", *adjusted_logits(correct))], notes=notes)


def accuracy(task: Task, evidence: Evidence) -> Estimate:
    return calibrated(task, read_accuracy(task, evidence))
