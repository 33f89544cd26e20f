"""Is the new model better than the old, and by how much?"""

import math
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from judge_engine.analysis.comparison import Comparison, Direction, compare_models
from judge_engine.errors import InputError, JudgeEngineError, suggest
from judge_engine.reporting.notices import simulation
from judge_engine.runs.reader import Run, open_run
from judge_engine.stats.threads import one_thread


def compare(
    run: Run | Path | str,
    new: str,
    old: str,
    *,
    margin: float = 0.0,
    better: Direction | Mapping[str, Direction] | None = None,
) -> Comparison:
    """Compare two models of a finished run. Nothing is sent.

    The result's `worse` is true if `new` is clearly worse by more than `margin`, in the difference's units,
    or clearly solves or finishes fewer items. For a rubric, `better` says whether `higher` or `lower` is
    better: once, or by criterion or label.
    """
    run = run if isinstance(run, Run) else open_run(run)
    directions = {"": better} if isinstance(better, str) else better or {}
    for direction in directions.values():
        if direction not in ("higher", "lower"):
            raise InputError(
                f"--better is {direction!r}. Write higher or lower, or NAME=higher or NAME=lower."
            )
    if not 0 <= margin < math.inf:
        raise InputError(f"The margin is {margin}. Give the largest loss to allow, as 0 or more.")
    if new == old:
        raise InputError(f"{new!r} is compared with itself. Name two models.")
    if run.summary.status != "complete":
        status = run.summary.status.replace("_", " ")
        raise JudgeEngineError(" ".join([f"The run in {run.path} is {status}.", *run.summary.reasons]))
    for model in (new, old):
        if model not in run.manifest.models:
            raise InputError(f"{run.path} has no model {model!r}. {suggest(model, run.manifest.models)}")
        if not any(model in (*task["references"], *task["targets"]) for task in run.manifest.tasks):
            raise JudgeEngineError(
                f"{model!r} is in the logs, but took no part in {run.path}. Check [task] targets, and the "
                "run's notes."
            )

    with one_thread():
        found = compare_models(run, new, old, margin, directions)
    if not (found.differences or found.worse):
        raise JudgeEngineError(
            f"No judgment in {run.path} puts {new!r} and {old!r} on one scale. Judge both on the same items."
        )
    rehearsal = [f"SIMULATION. {words}"] if (words := simulation(run.manifest)) else []
    return replace(found, notes=rehearsal + found.notes)
