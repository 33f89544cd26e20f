"""Ratings of single transcripts, put on the scale of capability by least squares."""

import numpy as np
import polars as pl

from judge_engine.protocols.evidence import Evidence, by_item
from judge_engine.protocols.predictive import Predictive, Reading, around, calibrated, require_references
from judge_engine.stats.arrays import Floats
from judge_engine.stats.calibration import Signal, least_squares, moments
from judge_engine.tasks.items import ITEM
from judge_engine.tasks.task import Task


def absolute(task: Task, evidence: Evidence) -> Predictive:
    """The published estimator, on each model's mean rating."""
    return _regressed(task, _ratings(task, evidence))


def absolute_z(task: Task, evidence: Evidence) -> Predictive:
    """The same on ratings z-scored against the references, over the items on which theirs differ."""
    ratings = _ratings(task, evidence)
    known = ratings[: len(task.references)].T
    mean, variance = moments(known, ~np.isnan(known))
    return _regressed(task, (ratings - mean) / np.sqrt(np.where(variance > 0, variance, np.nan)))


def read_ratings(task: Task, evidence: Evidence) -> Reading:
    """Mean ratings relative to each item's own mean, since models are rated on different items."""
    ratings = _ratings(task, evidence)
    return Reading([_mean_rating(task, ratings - np.nanmean(ratings, axis=0))])


def _ratings(task: Task, evidence: Evidence) -> Floats:
    rows = evidence.judged(["absolute"]).select(*ITEM, "score", model=pl.col("models").list.first())
    return by_item(rows, "score", task.models)


def _mean_rating(task: Task, ratings: Floats) -> Signal:
    rated = ~np.isnan(ratings)
    count = rated.sum(axis=1)
    require_references(np.count_nonzero(count[: len(task.references)]), "usable ratings")
    mean, variance = moments(ratings, rated)
    pooled = np.sum(variance * (count - 1)) / max(np.maximum(count - 1, 0).sum(), 1)
    return Signal("rating", np.where(count > 0, mean, np.nan), pooled / np.maximum(count, 1))


def _regressed(task: Task, ratings: Floats) -> Predictive:
    signal = _mean_rating(task, ratings)
    return around(least_squares(signal.value, np.array(task.capability)), calibrated(task, Reading([signal])))
