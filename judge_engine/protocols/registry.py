"""The protocols by name, and the one way to run them."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import partial
from typing import Literal

import numpy as np
import polars as pl
import scipy

from judge_engine.errors import InputError, NotComputableError, suggest
from judge_engine.protocols import (
    absolute,
    accuracy,
    baselines,
    combined,
    comparisons,
    paper,
    portfolio,
    vectors,
)
from judge_engine.protocols.evidence import Evidence
from judge_engine.protocols.predictive import Predictive, flag_column, require_references
from judge_engine.stats.threads import one_thread
from judge_engine.tasks.task import Task

Need = Literal["outcomes", "portfolio", "pairwise", "listwise", "absolute", "features", "embeddings", "any"]
JUDGED: tuple[Need, ...] = ("portfolio", "listwise", "pairwise", "absolute")
"""The kinds of evidence that a judge gives."""


@dataclass(frozen=True, slots=True)
class Protocol:
    estimate: Callable[[Task, Evidence], Predictive]
    needs: Need | None = None
    """The evidence to gather for it. One that needs `any` uses whatever the others gathered."""


PROTOCOLS = {
    "baseline": Protocol(baselines.baseline),
    "best_reference": Protocol(baselines.best_reference),
    "time_trend": Protocol(baselines.time_trend),
    "accuracy": Protocol(accuracy.accuracy, "outcomes"),
    "features": Protocol(
        partial(vectors.regressed, kind="features", limit=vectors.FEATURE_LIMIT), "features"
    ),
    "features_paper": Protocol(partial(vectors.regressed, kind="features"), "features"),
    "embeddings": Protocol(partial(vectors.regressed, kind="embeddings"), "embeddings"),
    "absolute": Protocol(absolute.absolute, "absolute"),
    "absolute_z": Protocol(absolute.absolute_z, "absolute"),
    "pairwise": Protocol(partial(comparisons.compared, kinds=comparisons.PAIRWISE), "pairwise"),
    "listwise": Protocol(partial(comparisons.compared, kinds=comparisons.LISTWISE), "listwise"),
    "pairwise_paper": Protocol(paper.pairwise_paper, "pairwise"),
    "pairwise_pinned": Protocol(paper.pairwise_pinned, "pairwise"),
    "portfolio": Protocol(portfolio.portfolio, "portfolio"),
    "combined": Protocol(combined.combined, "any"),
}


def judged_kinds(protocols: Collection[str]) -> list[str]:
    """The kinds of judgment that these protocols need."""
    return [kind for kind in JUDGED if any(PROTOCOLS[name].needs == kind for name in protocols)]


def comparing_kinds(protocols: Collection[str]) -> list[str]:
    return [kind for kind in judged_kinds(protocols) if kind in ("listwise", "pairwise")]


def register_protocol(name: str, protocol: Protocol) -> None:
    if name in PROTOCOLS:
        raise InputError(f"There is already a protocol named {name!r}. Choose another name.")
    PROTOCOLS[name] = protocol


@dataclass(frozen=True, slots=True)
class Fit:
    """One protocol's predictions for one task."""

    targets: pl.DataFrame
    """`model, prediction, low, high, scale, dof, flag`: a Student-t distribution and its central 95%.
    The numbers are null where there is no prediction. `flag` is null, or names joined by "; "."""
    references: pl.DataFrame
    """The same for each reference, predicted from the others."""
    lomo_mse: float | None
    """The mean squared error over the references that have a prediction, on the user's scale."""
    notes: tuple[str, ...]


def predict(task: Task, evidence: Evidence, protocol: str) -> Fit:
    """Predict the targets' capability. Nothing is random, and neither names nor the order of rows matter."""
    if protocol not in PROTOCOLS:
        raise InputError(f"There is no protocol named {protocol!r}. {suggest(protocol, PROTOCOLS)}")
    references = len(task.references)
    require_references(references, "a known capability")
    if np.ptp(task.capability) < 1e-6:
        raise NotComputableError("Every reference has the same capability. Add a stronger or a weaker one.")

    with one_thread():
        found = PROTOCOLS[protocol].estimate(task, evidence)
    prediction, missing = found.prediction, np.isnan(found.prediction)
    scale = np.where(missing, np.nan, found.scale)
    reach = scipy.special.stdtrit(found.dof, 0.975) * scale
    flags = {"no_evidence": missing & ~found.flags.get("disconnected", np.False_), **found.flags}
    if PROTOCOLS[protocol].needs:
        reasons = evidence.fact("reasoning", task.models) == 1
        flags["first_with_reasoning"] = reasons & (not reasons[:references].any())
    frame = pl.DataFrame(
        {
            "model": task.models,
            "prediction": prediction,
            "low": prediction - reach,
            "high": prediction + reach,
            "scale": scale,
            "dof": np.where(missing, np.nan, found.dof),
            "flag": flag_column(flags),
        },
        nan_to_null=True,
    )
    errors = (task.as_given(prediction[:references]) - task.as_given(task.capability))[~missing[:references]]
    lomo_mse = float(np.mean(errors**2)) if len(errors) else None
    return Fit(frame[references:], frame[:references], lomo_mse, found.notes)
