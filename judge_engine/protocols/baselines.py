"""Predictions that read no transcript. A protocol has earned only what it gains over these."""

import numpy as np

from judge_engine.protocols.evidence import Evidence
from judge_engine.protocols.predictive import (
    Predictive,
    Reading,
    around,
    calibrated,
    require_references,
    with_lomo_scale,
)
from judge_engine.stats.calibration import Signal, least_squares, moments, training_sets
from judge_engine.tasks.task import Task


def baseline(task: Task, evidence: Evidence) -> Predictive:
    """The references' mean."""
    sets = training_sets(len(task.references), len(task.models))
    return with_lomo_scale(task, moments(np.array(task.capability), sets)[0])


def best_reference(task: Task, evidence: Evidence) -> Predictive:
    """The capability of the strongest reference."""
    sets = training_sets(len(task.references), len(task.models))
    return around(np.where(sets, task.capability, -np.inf).max(axis=1), calibrated(task))


def time_trend(task: Task, evidence: Evidence) -> Predictive:
    """The least-squares line of capability on release date."""
    day = evidence.fact("release_date", task.models)
    require_references(np.count_nonzero(~np.isnan(day[: len(task.references)])), "a release_date")
    reading = Reading([Signal("release date", day, np.zeros(len(day)))])
    return around(least_squares(day, np.array(task.capability)), calibrated(task, reading))
