"""Ridge regression on each model's mean vector: counted features, or embeddings."""

from typing import Literal

import numpy as np
import polars as pl

from judge_engine.protocols.evidence import Evidence
from judge_engine.protocols.predictive import Predictive, Reading, around, calibrated, require_references
from judge_engine.stats.arrays import Floats
from judge_engine.stats.calibration import Signal
from judge_engine.stats.ridge import ridge_from_others
from judge_engine.tasks.items import item_numbers, model_numbers
from judge_engine.tasks.task import Task

Kind = Literal["features", "embeddings"]

PENALTIES = {"features": np.logspace(-3, 3, 13), "embeddings": np.logspace(-2, 4, 13)}
FEATURE_LIMIT = 3.0
"""A feature counts as no further than this many of the references' standard deviations from their mean."""


def read_vectors(task: Task, evidence: Evidence, kind: Kind, limit: float = np.inf) -> Reading:
    """Ridge predictions as a signal. A reference's comes from the others, so overfitting shows as scatter.

    Beyond the distance at which any reference was tested, the signal is flagged and loses its precision.
    """
    references = len(task.references)
    means = _model_means(getattr(evidence, kind), task)
    seen = np.array([model in means for model in range(len(task.models))])
    require_references(seen[:references].sum(), kind)
    capability = np.array(task.capability)[seen[:references]]

    value, distance = np.full((2, len(seen)), np.nan)
    value[seen], distance[seen] = ridge_from_others(
        np.stack(list(means.values())),
        capability,
        PENALTIES[kind],
        standardise=kind == "features",
        limit=limit,
    )
    reach = distance / max(np.nanmax(distance[:references]), 1e-9)
    variance = np.nanvar(value[:references]) * np.maximum(reach**2 - 1, 0)
    return Reading([Signal(kind, value, variance)], {"unlike_references": reach > 1})


def regressed(task: Task, evidence: Evidence, kind: Kind, limit: float = np.inf) -> Predictive:
    """The ridge predictions as they are. Without a `limit` this is the published estimator."""
    reading = read_vectors(task, evidence, kind, limit)
    return around(reading.signals[0].value, calibrated(task, reading))


def _model_means(rows: pl.DataFrame | None, task: Task) -> dict[int, Floats]:
    if rows is None:
        return {}
    vectors = rows["vector"].to_numpy()
    order = np.argsort(item_numbers(rows))  # Summed in one order, however the rows came.
    model = model_numbers(rows["model"], task.models)[order]
    return {
        number: vectors[order[model == number]].mean(axis=0, dtype=np.float64)
        for number in np.unique(model[model >= 0]).tolist()
    }
