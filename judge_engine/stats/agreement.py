"""Agreement between raters, beyond what chance gives."""

import numpy as np

from judge_engine.stats.arrays import Floats, Integers
from judge_engine.stats.significance import Interval, t_interval


def krippendorff_alpha(ratings: Floats, unit: Integers, cluster: Integers) -> Interval:
    """α = 1 − (disagreement within units) / (disagreement among all ratings), by squared distance.

    `ratings` has a row for each rating: one column for a number, or one indicator column for each label,
    which gives the nominal α. Units, numbered from 0, have two ratings or more and lie within one cluster.
    The interval is the jackknife's, leaving out one cluster at a time.
    """
    if not len(ratings) or not np.ptp(ratings, axis=0).any():
        return Interval()
    centred, size = ratings - ratings.mean(axis=0), np.bincount(unit)[unit]
    unit_means = np.column_stack([np.bincount(unit, column)[unit] / size for column in centred.T])
    within = size / (size - 1) * np.sum((centred - unit_means) ** 2, axis=1)
    parts = (np.ones(len(unit)), within, np.sum(centred**2, axis=1), *centred.T)
    cluster = np.unique(cluster, return_inverse=True)[1]
    by_cluster = np.array([np.bincount(cluster, part) for part in parts])
    total = by_cluster.sum(axis=1, keepdims=True)
    alpha, without = float(_alpha(total)[0]), _alpha(total - by_cluster)
    se = np.sqrt((len(without) - 1) * without.var())
    _, low, high, p = t_interval(alpha, se, len(without) - 1)
    return Interval(alpha, low, min(high, 1.0), p)


def rank_correlation(x: Floats, y: Floats, weights: Floats, cluster: Integers) -> Interval:
    """Spearman's, of weighted ranks. The interval is Bonett and Wright's, at the effective sample size."""
    if not (np.ptp(x) and np.ptp(y)):
        return Interval()

    def ranks(values: Floats) -> Floats:
        level = np.unique(values, return_inverse=True)[1]
        mass = np.bincount(level, weights)
        return np.take(mass.cumsum() - mass / 2, level)

    covariance = np.cov(ranks(x), ranks(y), aweights=weights)
    value = float(covariance[0, 1] / np.sqrt(covariance[0, 0] * covariance[1, 1]))
    size = weights.sum() ** 2 / np.sum(np.bincount(cluster, weights) ** 2)
    if size < 4 or abs(value) > 1 - 1e-9:
        return Interval(value)
    half = 1.96 * np.sqrt((1 + value**2 / 2) / (size - 3))
    return Interval(value, *np.tanh(np.arctanh(value) + np.array([-half, half])).tolist())


def _alpha(totals: Floats) -> Floats:
    count, within, squares, sums = totals[0], totals[1], totals[2], totals[3:]
    with np.errstate(divide="ignore", invalid="ignore"):
        spread = squares - np.sum(sums**2, axis=0) / count
        return np.where(spread > 1e-9, 1 - (count - 1) / count * within / spread, np.nan)
