"""Bradley-Terry strengths from pairs or lists, calibrated on the references."""

from collections.abc import Collection

import numpy as np

from judge_engine.protocols.evidence import Evidence, games_of
from judge_engine.protocols.predictive import (
    MIN_REFERENCES,
    Predictive,
    Reading,
    calibrated,
    require_references,
)
from judge_engine.stats.bradley_terry import Games, components, strengths
from judge_engine.stats.calibration import Signal
from judge_engine.tasks.task import Task

PAIRWISE = ("pairwise", "recorded")
LISTWISE = ("listwise", "recorded")


def read_comparisons(task: Task, evidence: Evidence, kinds: Collection[str]) -> Reading:
    """A signal for each connected set of models that holds enough references to be calibrated by itself."""
    judgments = evidence.judged(kinds)
    key = read_comparisons, task.references, task.targets, frozenset(judgments["kind"].unique())
    if key not in evidence.memo:  # `combined` reads what `listwise` has just read.
        evidence.memo[key] = _read(task, games_of(judgments, task.models))
    reading: Reading = evidence.memo[key]
    return reading


def _read(task: Task, games: Games) -> Reading:
    component = components(games.wins)
    references = np.bincount(component[: len(task.references)], minlength=len(component))
    judged = np.bincount(component)[component] > 1
    require_references(references[component[judged]].max(initial=0), "judgments that connect them")

    signals = []
    for label in np.flatnonzero(references >= MIN_REFERENCES):
        members = component == label
        value, variance = np.full((2, games.models), np.nan)
        value[members], variance[members] = strengths(games.among(members))
        signals.append(Signal("judge's ranking", value, variance))
    return Reading(signals, {"disconnected": judged & (references[component] < MIN_REFERENCES)})


def compared(task: Task, evidence: Evidence, kinds: Collection[str]) -> Predictive:
    return calibrated(task, read_comparisons(task, evidence, kinds))
