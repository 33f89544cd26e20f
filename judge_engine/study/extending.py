"""Adding models to an earlier run, whose task stays frozen and whose predictions stand as published."""

from collections.abc import Sequence
from typing import Any

import msgspec
import polars as pl
from msgspec.structs import replace

from judge_engine.errors import InputError
from judge_engine.protocols.roster import require_known
from judge_engine.protocols.task import Task
from judge_engine.protocols.tasks import Tasks
from judge_engine.runs import Run


def frozen_tasks(earlier: Run) -> dict[tuple[str, str], Task]:
    return {(task.domain, task.period): task for task in msgspec.convert(earlier.manifest.tasks, list[Task])}


def extended_tasks(earlier: Run, index: pl.DataFrame, named: Sequence[str]) -> Tasks:
    """The earlier tasks, with further targets: the named models, or else those that are new in the logs."""
    if earlier.summary.status != "complete" or earlier.manifest.job == "score":
        raise InputError(
            f"[task] extends: {earlier.path} is not a complete prediction or ranking. Finish it first."
        )
    logged = set(index["model"].unique())
    require_known("targets", named, logged)
    newcomers = set(named) or logged - set(earlier.manifest.models)
    before, tasks = list(frozen_tasks(earlier).values()), []
    for task in before:
        present = set(index.filter(domain=task.domain)["model"].unique())
        tasks.append(
            replace(task, targets=task.targets + tuple(sorted(newcomers & present - set(task.models))))
        )
    if tasks == before:
        raise InputError(
            f"The logs hold no model that {earlier.path} lacks. Add the new model's logs to [data]."
        )
    kept: dict[str, Any] = {
        name: earlier.table(name) for name in ("truth", "items", "abilities") if name in earlier.tables
    }
    return Tasks(tasks=tuple(tasks), **kept)
