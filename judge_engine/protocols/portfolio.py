"""A judge's own estimates of capability, made from each model's portfolio beside anchors of known capability.

References were hidden among the unknown models, so their estimates show how far off the judge is.
"""

import numpy as np
import polars as pl

from judge_engine.protocols.evidence import Evidence
from judge_engine.protocols.predictive import Predictive, Reading, calibrated, require_references
from judge_engine.stats.calibration import Signal
from judge_engine.tasks.items import model_numbers
from judge_engine.tasks.task import Task

PORTFOLIO = ("portfolio", "notes")
"""The kinds of judgment that it takes."""
FOLDS = 4
MOST_ATTEMPTS = 16
"""Of one model in one request."""
FEWEST_ATTEMPTS = 4
"""Sooner than show fewer, the models are spread over several requests."""
_MEAN, _SD = 50, 10
"""Of the references, on the scale that the judge sees."""


def standardised(task: Task) -> dict[str, float]:
    """Each reference's capability on the judge's scale."""
    capability = np.array(task.capability)
    shown = _MEAN + _SD * (capability - capability.mean()) / (capability.std(ddof=1) or 1)
    return dict(zip(task.references, shown.tolist(), strict=True))


def portfolio(task: Task, evidence: Evidence) -> Predictive:
    return calibrated(task, read_estimates(task, evidence))


def read_estimates(task: Task, evidence: Evidence) -> Reading:
    """Each model's mean estimate. Its sampling variance comes from how the readings of one model differ."""
    rows = evidence.judged(["portfolio"])
    model = model_numbers(rows["models"], task.models)
    shown = rows.select(pl.col("estimates").explode()).to_series().to_numpy()
    used, size, capability = (model >= 0) & ~np.isnan(shown), len(task.models), np.array(task.capability)
    model, estimate = model[used], capability.mean() + capability.std(ddof=1) * (shown[used] - _MEAN) / _SD
    order = np.lexsort((estimate, model))  # Summed in one order, however the rows came.
    model, estimate = model[order], estimate[order]
    count = np.bincount(model, minlength=size)
    require_references(np.count_nonzero(count[: len(capability)]), "an estimate")
    mean = np.bincount(model, estimate, size) / np.where(count > 0, count, np.nan)
    spread = np.sum((estimate - mean[model]) ** 2) / max(len(model) - np.count_nonzero(count), 1)
    return Reading([Signal("judge's estimate", mean, spread / np.maximum(count, 1), on_scale=True)])
