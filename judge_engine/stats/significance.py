"""Estimates with 95% intervals, and tests. What the data cannot give is NaN, never zero."""

from typing import NamedTuple

import numpy as np
import scipy

from judge_engine.stats.arrays import Floats, Integers, Mask, sigmoid

NAN = float("nan")
RESAMPLES = 2000
_ROUNDING = 1e-7
_Z = 1.959964
_MOST_FLIPPED = 500
"""A sum of more is as good as normal."""
_PLAINLY = 1.5
"""Standard errors."""


class Interval(NamedTuple):
    value: float = NAN
    low: float = NAN
    high: float = NAN
    p: float = NAN
    """Of the test that the value is 0."""


def t_bounds(value: Floats, se: Floats, dof: Floats) -> tuple[Floats, Floats, Floats]:
    """The ends of the t-interval and the p-value, elementwise."""
    half = scipy.special.stdtrit(dof, 0.975) * se
    with np.errstate(divide="ignore", invalid="ignore"):
        return (
            value - half,
            value + half,
            2 * scipy.special.stdtr(dof, -np.where(value == 0, 0, np.abs(value) / se)),
        )


def t_interval(value: float, se: float, dof: float) -> Interval:
    """Observations that are all alike show no spread, and so give no interval."""
    if se <= _ROUNDING * abs(value):
        return Interval(float(value), p=1.0 if value == 0 else NAN)
    return Interval(float(value), *map(float, t_bounds(*np.array([value, se, dof]))))


def mean_test(values: Floats) -> Interval:
    """The one-sample t-test. Of differences, it is the paired test."""
    return clustered_mean(values, np.ones_like(values))


def clustered_mean(sums: Floats, sizes: Floats, *, inflation: float = 1.0) -> Interval:
    """The mean Σ sums / Σ sizes, from one sum and one size for each of G independent clusters.

    Its variance is G/(G − 1) · Σ (sum − mean · size)² / (Σ size)², times `inflation`, on G − 1 degrees of
    freedom. Where every cluster has the same mean there is no interval, and the sign test gives p.
    """
    if (clusters := len(sums)) < 2:
        return Interval(*(sums / sizes).tolist())
    mean = sums.sum() / sizes.sum()
    variance = inflation * clusters / (clusters - 1) * np.sum((sums - mean * sizes) ** 2) / sizes.sum() ** 2
    found = t_interval(mean, np.sqrt(variance), clusters - 1)
    return found._replace(p=0.5 ** (clusters - 1)) if np.isnan(found.p) and np.isfinite(mean) else found


def clustered_share(sums: Floats, sizes: Floats) -> Interval:
    """A share, with Wilson's interval at the sample size that the clustered variance implies.

    Unlike the t-interval, it stays within 0 and 1 and keeps a width when every observation is the same.
    """
    share, _, high, _ = clustered_mean(sums, sizes)
    if len(sums) < 2:
        return Interval(share)
    half = high - share
    quantile = float(scipy.special.stdtrit(len(sums) - 1, 0.975))
    size = min(share * (1 - share) * (quantile / half) ** 2, sizes.sum()) if half > 1e-12 else len(sums)
    pull = quantile**2 / size
    centre, spread = share + pull / 2, np.sqrt(pull * share * (1 - share) + pull**2 / 4)
    return Interval(
        share, *np.clip([(centre - spread) / (1 + pull), (centre + spread) / (1 + pull)], 0, 1).tolist()
    )


def two_sample_test(one: Floats, other: Floats) -> Interval:
    """Welch's test of mean(one) − mean(other)."""
    if min(len(one), len(other)) < 2:
        return Interval(float(one.mean() - other.mean()) if len(one) and len(other) else NAN)
    sizes = np.array([len(one), len(other)])
    parts = np.array([one.var(ddof=1), other.var(ddof=1)]) / sizes
    dof = parts.sum() ** 2 / np.sum(parts**2 / (sizes - 1)) if parts.any() else NAN
    return t_interval(one.mean() - other.mean(), np.sqrt(parts.sum()), dof)


def permutation_p(values: Floats, inside: Mask, *, seed: int = 0) -> float:
    """The p-value, two-sided, that those `inside` are like the rest. Unlike Welch's, skew cannot fool it."""
    dealt = np.random.default_rng(seed).permuted(np.tile(inside, (RESAMPLES, 1)), axis=1) @ values
    own, slack = values[inside].sum(), _ROUNDING * np.abs(values).max()
    tail = min(np.sum(dealt >= own - slack), np.sum(dealt <= own + slack))
    return min(float(2 * (tail + 1) / (RESAMPLES + 1)), 1.0)


def slope_test(x: Floats, y: Floats) -> Interval:
    """The least-squares slope, with the HC3 standard error: squared errors spread more as they grow."""
    if len(x) < 3 or np.ptp(x) == 0:
        return Interval()
    x, y = x - x.mean(), y - y.mean()
    slope, leverage = x @ y / (x @ x), 1 / len(x) + x**2 / (x @ x)
    if leverage.max() > 1 - 1e-9:
        return Interval(float(slope))
    return t_interval(
        slope, float(np.linalg.norm(x * (y - slope * x) / (1 - leverage)) / (x @ x)), len(x) - 2
    )


def correlation_p(x: Floats, y: Floats) -> float:
    """The chance that unrelated normal values correlate at least as positively: Pearson's test, one-sided."""
    if len(x) < 3 or not (np.ptp(x) and np.ptp(y)):
        return NAN
    half = len(x) / 2 - 1
    return float(scipy.special.betainc(half, half, (1 - np.corrcoef(x, y)[0, 1]) / 2))


def bootstrap_ratio(numerator: Floats, denominator: Floats, *, seed: int = 0) -> Interval:
    """The ratio of two means, with the percentile interval from resampling the pairs."""
    if not denominator.any():
        return Interval()
    ratio = float(numerator.sum() / denominator.sum())
    if len(numerator) < 2:
        return Interval(ratio)
    drawn = np.random.default_rng(seed).integers(len(numerator), size=(RESAMPLES, len(numerator)))
    with np.errstate(divide="ignore", invalid="ignore"):
        ratios = numerator[drawn].sum(axis=1) / denominator[drawn].sum(axis=1)
    low, high = np.quantile(ratios, [0.025, 0.975], method="nearest").tolist()
    return Interval(ratio) if high - low <= _ROUNDING * ratio else Interval(ratio, low, high)


def behind_any(errors: Floats, row: int, *, design_effect: float = 1.0, seed: int = 0) -> float:
    """The p-value, one-sided, that a row's mean error is no higher than any other's. Columns are pairs.

    The statistic is the largest mean gap to any row. Flipping the signs of whole columns gives its
    distribution, which allows both for the number of rows and for how alike they are. Rows that are plainly
    worse are left out first, as in Hansen's test for superior predictive ability: they would only add noise.
    `design_effect` widens the distribution where the columns are not independent.
    """
    gaps = errors[row] - errors
    gaps = gaps[gaps.sum(axis=1) > -_PLAINLY * np.linalg.norm(gaps, axis=1)]
    if not len(gaps):
        return 1.0
    flips = np.random.default_rng(seed).choice([-1.0, 1.0], (gaps.shape[1], RESAMPLES))
    extreme = (gaps @ flips).max(axis=0) * design_effect**0.5 >= gaps.sum(axis=1).max() - _ROUNDING * np.abs(
        gaps
    ).max()
    return float((extreme.sum() + 1) / (RESAMPLES + 1))


def sign_flip_mean(sums: Floats, sizes: Floats, *, seed: int = 0) -> Interval:
    """The mean paired difference Σ sums / Σ sizes, and the test that each sum's sign is a matter of chance.

    Where all are of one size, this is McNemar's test. The interval leaves out 0 exactly when p is under 5%.
    Its half-width is the test's critical value, which misses what a small sample has not shown. So it allows
    for a difference in one further cluster of the largest size, unless that would overrule the test.
    """
    total, size, differing = float(sums.sum()), float(sizes.sum()), sums[sums != 0]
    if len(sums) < 2 or not len(differing):
        return Interval(total / size, p=1.0)
    if len(differing) > _MOST_FLIPPED:
        spread = np.linalg.norm(differing)
        critical, p = _Z * spread, 2 * scipy.special.ndtr(-abs(total) / spread)
    else:
        flips = np.random.default_rng(seed).choice([-1.0, 1.0], (RESAMPLES, len(differing)))
        flipped = np.append(np.abs(flips @ differing), np.inf) + _ROUNDING * np.abs(differing).sum()
        critical, p = np.quantile(flipped, 0.95, method="nearest"), np.mean(flipped >= abs(total))
    reach = np.hypot(critical, _Z * sizes.max() * np.abs(sums / sizes).max())
    near = critical if critical < abs(total) <= reach else reach
    below, above = (near, reach) if total > 0 else (reach, near)
    return Interval(total / size, float(total - below) / size, float(total + above) / size, float(p))


def clustered_logistic(x: Floats, y: Floats, cluster: Integers) -> Interval:
    """The last coefficient of P(y) = sigmoid(x · β), with a sandwich interval over the clusters.

    A N(0, 10²) prior keeps β finite when one side always wins.
    """
    beta, prior = np.zeros(x.shape[1]), np.eye(x.shape[1]) / 100
    for _ in range(50):
        chance = sigmoid(x @ beta)
        bread = np.linalg.inv((x.T * (chance * (1 - chance))) @ x + prior)
        beta += (step := bread @ (x.T @ (y - chance) - prior @ beta))
        if np.abs(step).max() < 1e-6:
            break
    influence = np.bincount(cluster, (y - chance) * (x @ bread[-1]))
    if (clusters := len(np.unique(cluster[x[:, -1] != 0]))) < 2:
        return Interval(float(beta[-1]))
    variance = clusters / (clusters - 1) * float(influence @ influence)
    return t_interval(beta[-1], variance**0.5, clusters - 1)


def holm(p: Floats) -> Floats:
    """P-values adjusted by Holm's method, so that the chance of any false finding among them is held."""
    order, adjusted = np.argsort(p), np.empty_like(p)
    adjusted[order] = np.maximum.accumulate((np.isfinite(p).sum() - np.arange(len(p))) * p[order])
    return np.minimum(adjusted, 1)


def student_log_density(x: Floats, location: Floats, scale: Floats, dof: Floats) -> Floats:
    with np.errstate(divide="ignore", invalid="ignore"):
        kernel = -(dof + 1) / 2 * np.log1p(((x - location) / scale) ** 2 / dof)
        density: Floats = kernel - np.log(scale * np.sqrt(dof)) - scipy.special.betaln(0.5, dof / 2)
    return density
