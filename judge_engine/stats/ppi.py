"""Prediction-powered inference: a judge's mean, corrected by trusted labels on a random part."""

import numpy as np

from judge_engine.stats.arrays import Floats, Integers
from judge_engine.stats.significance import Interval, t_interval

MIN_LABELLED_CLUSTERS = 10
"""With fewer, the judge's error is too poorly known for an interval."""


def prediction_powered_mean(
    judged: Floats, trusted: Floats, cluster: Integers, *, share: bool = False, weights: Floats | None = None
) -> tuple[Interval, float]:
    """The mean that trusted labels would give everywhere, and the weight λ put on the judge.

        estimate = mean(trusted) + λ · (mean(judged) − mean(judged where trusted))

    `trusted` is NaN where there is no label. Each cluster adds A + λ·B to the estimate's error, and λ ≥ 0
    makes Σ (A + λ·B)² least, so a useless judge gets no weight. `share` says that the labels are 0 or 1. This
    is the power tuning of PPI++ (Angelopoulos, Duchi and Zrnic), with clusters as the independent units.
    `weights` say how many each label stands for, if they were not drawn evenly.
    """
    labelled = ~np.isnan(trusted)
    if not (n := int(labelled.sum())):
        return Interval(), 0.0
    y, f = trusted[labelled], judged[labelled]
    part = np.full(n, 1 / n) if weights is None else weights[labelled] / weights[labelled].sum()
    length = int(cluster.max()) + 1
    a = np.bincount(cluster[labelled], part * (y - part @ y), length)
    b = np.bincount(cluster, judged - judged.mean()) / len(judged)
    b -= np.bincount(cluster[labelled], part * (f - part @ f), length)
    weight = max(0.0, float(-(a @ b) / (b @ b))) if b @ b > 1e-18 else 0.0
    value = float(part @ y + weight * (judged.mean() - part @ f))
    if (clusters := len(np.unique(cluster[labelled]))) < MIN_LABELLED_CLUSTERS:
        return Interval(float(np.clip(value, 0, 1)) if share else value), weight

    # Fitting a mean and λ costs the residuals two degrees of freedom, and λ's own error adds a third.
    variance = np.sum((a + weight * b) ** 2) * clusters / (clusters - 3)
    if share:
        # A small sample may show none of the judge's rare mistakes. Allow for two that it missed.
        variance += 2 * (1 - n / len(judged)) / n**2
    estimate = t_interval(value, np.sqrt(variance), clusters - 2)
    return (Interval(*np.clip(estimate[:3], 0, 1).tolist()) if share else estimate), weight
