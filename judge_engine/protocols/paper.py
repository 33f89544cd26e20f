"""The two pairwise estimators of Hamada et al. (2026), arXiv:2610.20667, with that paper's intervals.

Both use only games against references.
"""

import numpy as np

from judge_engine.protocols.comparisons import PAIRWISE
from judge_engine.protocols.evidence import Evidence, games_of
from judge_engine.protocols.predictive import Predictive, require_references, with_lomo_scale
from judge_engine.stats.arrays import Floats
from judge_engine.stats.bradley_terry import pinned_strengths
from judge_engine.stats.calibration import moments, training_sets
from judge_engine.tasks.task import Task

MIN_PAIRS = 3
PINNED_PENALTY = 0.01


def pairwise_paper(task: Task, evidence: Evidence) -> Predictive:
    """The posterior mean of θ when y = ln((wins + 1) / (losses + 1)) ~ N(k (θ − θ_reference), τ²).

    The prior is normal with the references' mean and variance. Each benchmark has its own k and τ², from its
    pairs of references. The slope goes through the origin, k = Σdy / Σd² for differences d in capability:
    with the paper's intercept it would depend on how the models' names sort.
    """
    capability = np.array(task.capability)
    references, size = len(capability), len(task.models)
    gap = capability[:, None] - capability
    evidence_sum, precision, linked = np.zeros(size), np.zeros(size), np.zeros(references, np.bool_)
    notes = []
    benchmarks = evidence.judged(PAIRWISE).partition_by("benchmark", as_dict=True)
    for (benchmark,), judgments in sorted(benchmarks.items()):
        wins = games_of(judgments, task.models).wins
        won, lost = wins[:, :references], wins.T[:, :references]
        met, y = won + lost > 0, np.log((won + 1) / (lost + 1))
        known, noise = y[:references], (1 / (won + 1) + 1 / (lost + 1))[:references]
        pairs, dy, dd, yy, floor = (
            _over_other_pairs(met[:references] * term, size)
            for term in (1.0, gap * known, gap**2, known**2, noise)
        )
        slope = dy / np.where(dd > 1e-12 * np.sum(gap**2), dd, np.inf)
        usable = (pairs >= MIN_PAIRS) & (slope * np.ptp(capability) > 1e-9)
        scatter = np.where(usable, np.maximum(yy - slope * dy, floor) / np.maximum(pairs, 1), np.inf)
        evidence_sum += slope / scatter * np.sum(met * (y + slope[:, None] * capability), axis=1)
        precision += slope**2 / scatter * met.sum(axis=1)
        linked |= met[:references].any(axis=1)
        if not usable[-1]:
            reason = (
                f"under {MIN_PAIRS} pairs of references" if pairs[-1] < MIN_PAIRS else "no positive slope"
            )
            notes.append(f"Benchmark {benchmark} is left out: its judgments have {reason}.")
    require_references(linked.sum(), "judgments against other references")

    mean, variance = moments(capability, training_sets(references, size))
    prediction = mean + variance * (evidence_sum - precision * mean) / (1 + variance * precision)
    # A held-out reference without evidence gets the mean, as published, which counts against the judge.
    prediction[references:][precision[references:] == 0] = np.nan
    return with_lomo_scale(task, prediction, tuple(notes))


def _over_other_pairs(terms: Floats, size: int) -> Floats:
    """For each model, the sum of a symmetric matrix over the pairs of references that it is not part of."""
    return np.asarray(terms.sum() / 2 - np.pad(terms.sum(axis=1), (0, size - len(terms))))


def pairwise_pinned(task: Task, evidence: Evidence) -> Predictive:
    """Bradley-Terry with each reference's strength pinned at its capability, and no slope."""
    capability = np.array(task.capability)
    references = len(capability)
    wins = games_of(evidence.judged(PAIRWISE), task.models).wins
    won, lost = wins[:, :references], wins.T[:, :references]
    mean, _ = moments(capability, training_sets(references, len(wins)))
    strength = pinned_strengths(won, lost, capability, mean, PINNED_PENALTY)
    return with_lomo_scale(task, np.where((won + lost).any(axis=1), strength, np.nan))
