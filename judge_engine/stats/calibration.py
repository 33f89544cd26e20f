"""From signals to capability, by Bayesian calibration on the references.

A *signal* is one number per model that should rise with capability θ. With θ and each signal standardised on
the references, so that no unit matters, the model for every signal is

    signal = intercept + slope · θ + style + sampling noise        style ~ N(0, τ²)

*Style* is whatever moves the signal but is not capability; more judgments do not reduce it. Each signal has
its own line and τ, integrated over their posterior, and with some prior probability no slope at all. A
target's θ follows by Bayes' rule under a wide prior. Regressing θ on the signal would instead assume that
targets are drawn from the references' population and pull new, stronger models back; inverting the line would
explode when the slope is weak. This does neither, and it weighs several signals by their precision.

Arrays list the references first and then the targets.

Reference: Hoadley (1970), A Bayesian look at inverse linear regression, JASA 65, 356–369.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import scipy

from judge_engine.stats.arrays import Floats, Integers, Mask

# Priors, in standard deviations of the references. Signals share them, so weights start out equal.
SLOPES: tuple[tuple[float, float, float], ...] = ((1.0, 0.8, 0.35),)
"""A mixture of normals: the weight, mean and standard deviation of each."""
STYLE, STYLE_LOG_SD = 0.5, 0.6
ON_SCALE_SLOPES = ((0.8, 0.8, 0.15), (0.2, 0.3, 0.15))
"""For a signal that is on the scale already. A good judge stays a little near the middle, and one who sees
less stays nearer, without being useless."""
ON_SCALE_OFFSET_SD = 0.2
COMPRESSION, COMPRESSION_SD = 0.3, 0.2
"""The part of that slope which is lost beyond the references' range, where the judge has no anchor."""
UNRELATED = 0.2
"""The probability that a signal has nothing to do with capability."""
TARGET_SCALE, TARGET_DOF = 1.5, 4
"""A target's θ is Student-t about the references' mean."""
STYLE_DOF = 7
"""A target's style is Student-t too: when a new kind of model fools one signal, the others prevail."""
UNSEEN = 0.3
"""The part of θ that easy items cannot show. All signals miss it alike, so combining does not shrink it."""

_THETA = 2 * np.sinh(np.linspace(-3.7, 3.7, 161))  # Fine near the references, and out to ±40.
_PRIOR = (1 + (_THETA / TARGET_SCALE) ** 2 / TARGET_DOF) ** (-(TARGET_DOF + 1) / 2) * np.gradient(_THETA)
_TAU = np.geomspace(0.08, 2.5, 12)


@dataclass(frozen=True, slots=True)
class Signal:
    name: str
    value: Floats
    """NaN for a model that has none."""
    variance: Floats
    """The sampling variance of each value."""
    on_scale: bool = False
    """Whether the values are estimates of capability itself. Their line is then known to be near y = θ."""


@dataclass(frozen=True, slots=True)
class Posterior:
    """Each target's θ given all references, and each reference's given the others."""

    mean: Floats
    sd: Floats
    tracking: tuple[float, ...]
    """For each signal, the probability that it rises with capability."""


def training_sets(references: int, models: int) -> Mask:
    """A row for each model that marks the references it is predicted from: all but itself."""
    return ~np.eye(models, references, dtype=np.bool_)


def moments(values: Floats, sets: Mask) -> tuple[Floats, Floats]:
    """The mean and sample variance of `values` in each row's set. The variance is 0 unless two differ."""
    count = sets.sum(axis=1)
    mean = np.where(sets, values, 0).sum(axis=1) / np.maximum(count, 1)
    variance = np.sum(np.where(sets, values - mean[:, None], 0) ** 2, axis=1) / np.maximum(count - 1, 1)
    return mean, np.where(variance > 1e-18 * (1 + mean**2), variance, 0)


def calibrate(signals: Sequence[Signal], capability: Floats, capability_se: Floats, models: int) -> Posterior:
    """The posterior of θ. Without an informative signal it is the prior, centred on the references' mean."""
    references = len(capability)
    folds = training_sets(references, references + 1)
    fold = np.minimum(np.arange(models), references)
    centre, variance = moments(capability, folds)
    unit = np.sqrt(np.where(variance > 0, variance, variance[-1]))
    theta, theta_se = (capability - centre[:, None]) / unit[:, None], capability_se / unit[:, None]

    density, tracking = np.tile(_PRIOR, (models, 1)), []
    for signal in signals:
        likelihood, tracks = _likelihood(signal, theta, theta_se, folds, fold, centre, unit)
        density *= likelihood / likelihood.max(axis=1, keepdims=True)
        tracking.append(tracks)
    density /= density.sum(axis=1, keepdims=True)
    mean = density @ _THETA
    spread = density @ _THETA**2 - mean**2 + UNSEEN**2 + moments(theta_se**2, folds)[0][fold]
    return Posterior(centre[fold] + unit[fold] * mean, unit[fold] * np.sqrt(spread), tuple(tracking))


def _likelihood(
    signal: Signal, theta: Floats, theta_se: Floats, folds: Mask, fold: Integers, *scale: Floats
) -> tuple[Floats, float]:
    """p(a model's value | θ, its fold's references) as models × θ grid, and the probability of tracking.

    `scale` is the centre and the unit by which each fold has standardised θ.
    """
    references = theta.shape[1]
    seen = ~np.isnan(signal.value)
    value, noise = np.where(seen, signal.value, 0), np.where(seen, signal.variance, 0)
    sets = folds & seen[:references]
    centre, variance = moments(value[:references], sets)
    theta_variance = moments(theta, sets)[1]
    usable = (variance > 0) & (theta_variance > 0)
    # A fold that cannot fix a line is carried along on a full set and a unit scale, then discarded.
    sets[~usable], variance[~usable], theta_variance[~usable] = True, 1, 1
    # The unit is the spread that is not sampling noise, so a signal that is all noise gets little slope.
    reliability = variance / (variance + moments(noise[:references], sets)[0])
    unit = np.sqrt(reliability * variance / theta_variance)[:, None]
    slopes, offset_precision = SLOPES, 0.0
    if signal.on_scale:
        centre, unit = scale[0], scale[1][:, None]
        slopes, offset_precision = ON_SCALE_SLOPES, ON_SCALE_OFFSET_SD**-2
    # Each τ is taken with each part of the slope's prior, along one axis.
    tau, (share, usual, usual_sd) = np.tile(_TAU, len(slopes)), np.repeat(slopes, len(_TAU), axis=0).T
    z = (value[:references] - centre[:, None]) / unit
    z_noise = noise[:references] / unit**2 + (usual[0] * theta_se) ** 2

    # Given τ the line is a weighted regression. The intercept's prior is one more point, at the origin.
    # Axes: fold, τ, reference.
    weight = sets[:, None] / (tau[:, None] ** 2 + z_noise[:, None])
    total = weight.sum(axis=2) + offset_precision
    theta_mean, z_mean, theta_theta, theta_z, z_z = (
        (weight @ term[..., None])[..., 0] / total for term in (theta, z, theta**2, theta * z, z**2)
    )
    precision = total * (theta_theta - theta_mean**2) + usual_sd**-2
    slope = (total * (theta_z - theta_mean * z_mean) + usual / usual_sd**2) / precision
    flat = np.log(np.where(sets[:, None], weight, 1)).sum(axis=2) - np.log(total) - total * (z_z - z_mean**2)
    sloped = flat + precision * slope**2 - (usual / usual_sd) ** 2 - np.log(precision * usual_sd**2)
    rises = scipy.special.log_ndtr(slope * np.sqrt(precision))
    log_posterior = [
        np.log((1 - UNRELATED) * share) + _log_style_prior(tau, STYLE) + sloped / 2 + rises,
        np.log(UNRELATED * share) + _log_style_prior(tau, np.sqrt(theta_variance)[:, None]) + flat / 2,
    ]
    related, unrelated = scipy.special.softmax(np.stack(log_posterior), axis=(0, 2))

    # Axes: model, τ, θ.
    offset = ((value - centre[fold]) / unit[fold, 0])[:, None] - z_mean[fold]
    scatter = tau**2 + 1 / total[fold] + noise[:, None] / unit[fold] ** 2
    gap = _THETA - theta_mean[fold, :, None]
    expected, doubt = slope[fold, :, None] * gap, scatter[..., None] + gap**2 / precision[fold, :, None]
    if signal.on_scale:
        low, high = np.where(folds, theta, np.inf).min(axis=1), np.where(folds, theta, -np.inf).max(axis=1)
        beyond = slope[fold, :, None] * (_THETA - np.clip(_THETA, low[:, None], high[:, None]))[fold, None]
        expected, doubt = expected - COMPRESSION * beyond, doubt + (COMPRESSION_SD * beyond) ** 2
    on_line = _student(offset[..., None] - expected, doubt)
    likelihood = (related[fold, None] @ on_line)[:, 0]
    likelihood += np.sum(unrelated[fold] * _student(offset, scatter), axis=1, keepdims=True)
    return np.where((seen & usable[fold])[:, None], likelihood, 1), float(usable[-1] * related[-1].sum())


def _log_style_prior(tau: Floats, typical: float | Floats) -> Floats:
    return np.asarray(-0.5 * (np.log(tau / typical) / STYLE_LOG_SD) ** 2)


def _student(residual: Floats, variance: Floats) -> Floats:
    """Student's density up to a constant."""
    return np.asarray(
        (1 + residual**2 / (STYLE_DOF * variance)) ** (-(STYLE_DOF + 1) / 2) / np.sqrt(variance)
    )


def least_squares(value: Floats, capability: Floats) -> Floats:
    """The regression of capability on `value`, for each model from the other references that have one."""
    known = value[: len(capability)]
    sets = training_sets(len(capability), len(value)) & ~np.isnan(known)
    (centre, variance), (level, _) = moments(known, sets), moments(capability, sets)
    products = np.where(sets, (known - centre[:, None]) * (capability - level[:, None]), 0)
    slope = (
        products.sum(axis=1) / np.maximum(sets.sum(axis=1) - 1, 1) / np.where(variance > 0, variance, np.inf)
    )
    return np.asarray(level + slope * (value - centre))
