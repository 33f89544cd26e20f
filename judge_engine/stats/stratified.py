"""Stratified samples: their order, and shares with intervals that hold for rare events."""

import numpy as np
import scipy

from judge_engine.stats.arrays import Floats, Integers, Mask
from judge_engine.stats.significance import RESAMPLES, Interval


def allocation(sizes: Floats) -> Floats:
    """Each stratum's share of the labels, by the cube root of its size: a flag on 4% gets a quarter.

    Neyman's allocation needs the judge's errors, which are not yet known. This is near it for a good judge,
    and costs little for a useless one.
    """
    shares: Floats = np.cbrt(sizes) / np.cbrt(sizes).sum(axis=-1, keepdims=True)
    return shares


def positions(stratum: Integers, lot: Floats) -> Integers:
    """Each unit's place in the draw, from 1. `lot` is uniform between 0 and 1.

    However many are taken from the start, they are a simple random sample of each stratum, near its
    `allocation`. So a sample can be stopped early, or continued.
    """
    sizes, order = np.bincount(stratum), np.lexsort((lot, stratum))
    rank = np.empty(len(lot))
    rank[order] = np.arange(len(lot)) - (sizes.cumsum() - sizes)[stratum[order]]
    jitter = lot * 2**24 % 1  # A regular beat would tell a labeller which ones the judge flagged.
    return np.argsort(np.argsort((rank + jitter) / allocation(sizes.astype(float))[stratum])) + 1


def stratified_share(judged: Floats, trusted: Floats, stratum: Integers, cluster: Integers) -> Interval:
    """The share that trusted labels would give everywhere. `trusted` is 0, 1 or, without a label, NaN.

    The strata are divided further by the judge's verdict, and each cell counts by its size. In a cell with no
    label the judge's own share stands in, and the interval allows for any other. Like a judge's mean, this
    speaks of further items too, so the interval includes how the cells' sizes vary between clusters.
    """
    cell = np.unique(2 * stratum + (judged >= 0.5), return_inverse=True)[1]
    sizes, labelled = np.bincount(cell), ~np.isnan(trusted)
    own, parts = cell[labelled], sizes / len(cell)
    counts = np.bincount(own, minlength=len(sizes))
    shares = np.where(
        counts,
        np.bincount(own, trusted[labelled], len(sizes)) / np.maximum(counts, 1),
        np.bincount(cell, judged) / sizes,
    )
    residuals = (trusted[labelled] - shares[own]) * parts[own] / counts[own]
    between = np.sum(np.bincount(cluster, shares[cell] - parts @ shares) ** 2) / len(cell) ** 2
    effective = counts / design_effect(residuals, cluster[labelled])
    return Interval(*map(float, sum_of_shares(shares, effective, parts, between)))


def sum_of_shares(
    shares: Floats, counts: Floats, parts: Floats, variance: Floats | float = 0.0
) -> tuple[Floats, Floats, Floats]:
    """Σ part · share over the last axis, and the ends of its interval, with `variance` added.

    Each share has Jeffreys's interval, which reaches 0 on one hit or none, and likewise 1. The distances to
    their ends add in squares (MOVER, the method of variance estimates recovery). A normal interval would
    take a cell in which no mistake was seen for one that has none.
    """
    hits, misses = shares * counts, (1 - shares) * counts
    low = np.where(hits > 1 + 1e-9, scipy.special.betaincinv(hits + 0.5, misses + 0.5, 0.025), 0)
    high = np.where(misses > 1 + 1e-9, scipy.special.betaincinv(hits + 0.5, misses + 0.5, 0.975), 1)
    value = np.sum(parts * shares, axis=-1)
    below, above = (
        np.sqrt(np.sum((parts * (end - shares)) ** 2, axis=-1) + 1.96**2 * variance) for end in (low, high)
    )
    return value, np.maximum(value - below, 0), np.minimum(value + above, 1)


def design_effect(residuals: Floats, cluster: Integers) -> float:
    """How many times the variance of their sum exceeds that of independent residuals. At least 1."""
    apart = float(residuals @ residuals)
    return max(1.0, float(np.sum(np.bincount(cluster, residuals) ** 2)) / apart) if apart > 1e-18 else 1.0


def weighted_share(hit: Mask, miss: Mask, weights: Floats, cluster: Integers) -> Interval:
    """Hits as a share of hits and misses, such as recall, in a sample whose strata differ in weight.

    Each stratum's count is drawn from its gamma posterior. For the low end every stratum gets half a miss
    more, and for the high end half a hit: one that stands for hundreds may well have gone unseen.
    """
    if not (total := weights @ (hit | miss)):
        return Interval()
    value = float(weights @ hit / total)
    effect = design_effect(weights * (hit - value * (hit | miss)) / total, cluster)
    each, stratum = np.unique(weights, return_inverse=True)
    random = np.random.default_rng(0)

    def drawn(mask: Mask, prior: float) -> Floats:
        return random.gamma(np.bincount(stratum, mask) / effect + prior, size=(RESAMPLES, len(each))) @ each

    ends = []
    for prior, quantile in ((0.0, 0.025), (0.5, 0.975)):
        hits, misses = drawn(hit, prior), drawn(miss, 0.5 - prior)
        ends.append(float(np.quantile(hits / (hits + misses), quantile)))
    return Interval(value, *ends)


def chance_if_random(values: Floats, taken: Mask, cluster: Integers) -> float:
    """The p-value that the `taken` values were drawn evenly from all, singly or in whole clusters.

    On each side of the 10th, 50th and 90th percentile, their count gets a binomial test, at the size that
    their clustering implies. So a choice of both extremes shows, as does a choice of one.
    """
    cuts = np.quantile(values, [0.1, 0.5, 0.9], method="nearest")
    sides = {side.mean(): side[taken] for cut in cuts for side in (values < cut, values <= cut)}
    found = []
    for share, side in sides.items():
        if 0 < share < 1 and len(side):
            size = len(side) / design_effect(side - side.mean(), cluster[taken])
            hits, misses = size * side.mean(), size * (1 - side.mean())
            as_many = scipy.special.betainc(hits, misses + 1, share) if hits else 1.0
            as_few = scipy.special.betainc(misses, hits + 1, 1 - share) if misses else 1.0
            found.append(2 * min(as_many, as_few))
    return min(1.0, float(min(found)) * len(found)) if found else 1.0
