"""Every signal that the evidence holds, each weighed by what the references show of it."""

from collections.abc import Callable
from functools import partial

from judge_engine.errors import NotComputableError
from judge_engine.protocols.absolute import read_ratings
from judge_engine.protocols.accuracy import read_accuracy
from judge_engine.protocols.comparisons import LISTWISE, PAIRWISE, read_comparisons
from judge_engine.protocols.evidence import Evidence
from judge_engine.protocols.portfolio import read_estimates
from judge_engine.protocols.predictive import Predictive, Reading, calibrated
from judge_engine.protocols.vectors import FEATURE_LIMIT, read_vectors
from judge_engine.tasks.task import Task


def combined(task: Task, evidence: Evidence) -> Predictive:
    """Pairs and lists go into one fit: as two signals, the judge's one taste would be counted twice."""
    kinds, ranking = set(evidence.judgments["kind"].unique()), {*PAIRWISE, *LISTWISE}
    sources: list[tuple[bool, Callable[[Task, Evidence], Reading]]] = [
        (not evidence.outcomes.is_empty(), read_accuracy),
        (bool(kinds & ranking), partial(read_comparisons, kinds=ranking)),
        ("portfolio" in kinds, read_estimates),
        ("absolute" in kinds, read_ratings),
        (evidence.features is not None, partial(read_vectors, kind="features", limit=FEATURE_LIMIT)),
        (evidence.embeddings is not None, partial(read_vectors, kind="embeddings")),
    ]
    readings, refusals = [], []
    for present, read in sources:
        try:
            if present:
                readings.append(read(task, evidence))
        except NotComputableError as error:
            refusals.append(str(error))
    if not readings:
        raise NotComputableError(
            " ".join(refusals) or "There are no outcomes, judgments or vectors to combine."
        )
    return calibrated(
        task, *readings, Reading([], notes=tuple(f"A signal is left out. {why}" for why in refusals))
    )
