"""The tasks of an earlier run, frozen, with newcomers as further targets."""

from collections.abc import Iterable, Sequence
from typing import Any

import msgspec
import polars as pl
from msgspec.structs import replace

from judge_engine.errors import InputError
from judge_engine.runs.reader import Run
from judge_engine.tasks.building import Tasks
from judge_engine.tasks.roster import require_known
from judge_engine.tasks.task import Task


def frozen_tasks(earlier: Run) -> dict[tuple[str, str], Task]:
    return {(task.domain, task.period): task for task in msgspec.convert(earlier.manifest.tasks, list[Task])}


def newcomers(earlier: Run, tasks: Iterable[Task]) -> list[str]:
    before = {model for task in frozen_tasks(earlier).values() for model in task.models}
    return sorted({model for task in tasks for model in task.targets} - before)


def extended_tasks(earlier: Run, index: pl.DataFrame, named: Sequence[str]) -> Tasks:
    """The earlier tasks, with further targets: the named models, or else those that are new in the logs."""
    logged = set(index["model"].unique())
    require_known("targets", named, logged)
    added = set(named) or logged - set(earlier.manifest.models)
    before, tasks = list(frozen_tasks(earlier).values()), []
    for task in before:
        if missing := sorted(set(task.references or task.targets) - logged):
            raise InputError(
                f"A newcomer is judged beside the models of {earlier.path}, but there are no logs of "
                f"{', '.join(missing[:5])}. Add the earlier logs to [data] transcripts."
            )
        present = set(index.filter(domain=task.domain)["model"].unique())
        tasks.append(replace(task, targets=task.targets + tuple(sorted(added & present - set(task.models)))))
    nothing_new = f"The logs hold no model that {earlier.path} lacks, so its results stand."
    kept: dict[str, Any] = {
        name: earlier.table(name) for name in ("truth", "items", "abilities") if name in earlier.tables
    }
    return Tasks(tasks=tuple(tasks), notes=(nothing_new,) * (tasks == before), **kept)
