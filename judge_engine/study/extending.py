"""Extending an earlier run: what a study takes over from it, and what it may not change."""

from pathlib import Path

from judge_engine.config.effects import IN_MEMORY, Affects
from judge_engine.config.loading import load_study
from judge_engine.config.run import RunSettings
from judge_engine.config.study import Study
from judge_engine.errors import InputError
from judge_engine.jobs.job import Job
from judge_engine.runs.reader import Run
from judge_engine.runs.schema import Manifest
from judge_engine.study.manifest import RANKED, differences, ranked
from judge_engine.tasks.extension import frozen_tasks

_FROZEN = (Affects.REPLY, Affects.PROMPT, Affects.ANALYSIS)
_GROWING = ("transcripts", "models table", RANKED)
"""The data that a newcomer adds to."""


def inherit(study: Study, earlier: Run) -> Study:
    """The study, with the earlier run's judging settings and models table wherever it states none."""
    before = earlier.manifest.study
    changes = {
        table: before[table]
        for table in ("judges", "rubric", "embeddings", "experiments")
        if before[table] and table not in study.model_fields_set
    }
    kept = {
        key: before["run"][key] for key in (RunSettings.affecting(*_FROZEN) | {"repeats"}) & {*before["run"]}
    }
    if earlier.manifest.protocols:
        kept["protocols"] = earlier.manifest.protocols
    changes["run"] = {key: value for key, value in kept.items() if key not in study.run.model_fields_set}
    if study.data.models is None and (models := before["data"]["models"]) not in (None, IN_MEMORY):
        if not Path(models).exists():
            raise InputError(
                f"{earlier.path} used the models table {models}, which is no longer there. "
                "Give its present path in [data] models."
            )
        changes["data"] = {"models": models}
    return load_study(study, **changes)


def require_same_basis(job: Job, now: Manifest, earlier: Run) -> None:
    before = earlier.manifest
    changed = [
        each.name
        for each in differences(before, now)
        if each.table != "task"  # The earlier tasks are used as they are.
        and each.name not in _GROWING
        and (each.effect in (*_FROZEN, Affects.DATA) or (each.effect == Affects.EXTENT and each.is_listed))
    ]
    own = ranked(job.inputs.corpus, frozen_tasks(earlier).values())
    if changed := changed + [RANKED] * (before.identity.get(RANKED, own) != own):
        raise InputError(
            f"Cannot extend {earlier.path}, because this has changed since: {', '.join(changed)}. "
            "New results would not be comparable. Undo that, extend a run from before the model that "
            "changed, or remove `extends` and run in full."
        )
