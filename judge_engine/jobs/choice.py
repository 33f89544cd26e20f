"""Which job a study asks for. It is decided here, once."""

from dataclasses import replace
from functools import reduce

from judge_engine.config.loading import load_study
from judge_engine.config.study import Study
from judge_engine.errors import InputError, suggest
from judge_engine.jobs.comparing import Comparing
from judge_engine.jobs.inputs import Inputs, gather
from judge_engine.jobs.job import Job
from judge_engine.jobs.predict import predict_job
from judge_engine.jobs.rank import rank_job
from judge_engine.jobs.score import score_job
from judge_engine.protocols.registry import JUDGED, PROTOCOLS, comparing_kinds, judged_kinds
from judge_engine.runs.reader import Run
from judge_engine.tasks.building import Tasks, build_tasks
from judge_engine.tasks.extension import extended_tasks


def choose_job(study: Study, earlier: Run | None = None) -> Job:
    """The study's job, checked before anything is paid for. `earlier` is the run that it extends."""
    named = _named_protocols(study)
    if study.rubric and (study.task.period or study.task.references):
        raise InputError(
            "[rubric] scores or ranks, and predicts nothing. Remove [task] period and references."
        )
    inputs = gather(study, earlier)
    if study.rubric and not comparing_kinds(_protocols(study, named, predicts=False) if named else ()):
        return score_job(inputs)
    return _comparing_job(inputs, _tasks(inputs))


def with_balanced_lists(job: Job) -> Job | None:
    """The job as `list_order = "balanced"` would make it, if that is left open and it would ask for lists."""
    study = job.inputs.study
    if not isinstance(job, Comparing) or "list_order" in study.run.model_fields_set:
        return None
    inputs = replace(job.inputs, study=load_study(study, run={"list_order": "balanced"}))
    other = _comparing_job(inputs, job.tasks)
    return None if "run.list_order" in other.unused_settings() else other


def refuse_unused(job: Job, study: Study) -> None:
    """Refuse a setting of the user's own that the job would ignore."""
    plain = Study(data=study.data)
    for key, need in job.unused_settings().items():
        given, default = (reduce(getattr, key.split("."), each) for each in (study, plain))
        if given != default:
            table, _, name = key.partition(".")
            raise InputError(
                f"{f'[{table}] {name}'.strip()} would change nothing in this {job.name.title()} job: "
                f"it needs {need}. Remove it."
            )


def _comparing_job(inputs: Inputs, tasks: Tasks) -> Job:
    predicts = bool(tasks.tasks[0].references)
    protocols = _protocols(inputs.study, _named_protocols(inputs.study), predicts=predicts)
    return (predict_job if predicts else rank_job)(inputs, tasks, protocols)


def _tasks(inputs: Inputs) -> Tasks:
    study, index, earlier = inputs.study, inputs.corpus.index, inputs.earlier
    if earlier is None:
        models = None if study.rubric else inputs.models
        return build_tasks(index, models, study.task, observed=inputs.recorded_items)
    if earlier.summary.status != "complete" or earlier.manifest.job == "score":
        raise InputError(
            f"[task] extends: {earlier.path} is not a complete prediction or ranking. Finish it first."
        )
    return extended_tasks(earlier, index, study.task.targets)


def _named_protocols(study: Study) -> tuple[str, ...]:
    names = tuple(dict.fromkeys(study.run.protocols or ()))
    for name in names:
        if name not in PROTOCOLS:
            raise InputError(f"[run] protocols: there is no protocol {name!r}. {suggest(name, PROTOCOLS)}")
        if PROTOCOLS[name].needs in JUDGED and not study.judges:
            raise InputError(
                f"The {name} protocol needs a judge. Add [judges.main] with a provider and a model."
            )
        if PROTOCOLS[name].needs == "embeddings" and not study.embeddings:
            raise InputError(f"The {name} protocol needs an [embeddings] table with a provider and a model.")
    return names


def _protocols(study: Study, named: tuple[str, ...], *, predicts: bool) -> tuple[str, ...]:
    """One paid protocol and the free ones, unless others are named. `combined` brings the paid one along."""
    if "portfolio" in judged_kinds(named) and not predicts:
        raise InputError(
            "The portfolio protocol predicts capability, so it needs references and no [rubric]. "
            "Remove it from [run] protocols, or give the models table a capability column."
        )
    paid = ["portfolio" if predicts and not _needs_lists(study) else "listwise"] if study.judges else []
    if not named:
        return "baseline", "accuracy", *paid, "combined"
    return (*named, *paid) if "combined" in named and not judged_kinds(named) else named


def _needs_lists(study: Study) -> bool:
    """Whether the study asks for something that lists can give and portfolios cannot."""
    run, experiments = study.run, study.experiments
    return bool(
        run.model_fields_set & {"list_size", "interval_width"}
        or run.list_order == "balanced"
        or experiments.list_size
        or experiments.fraction
        or experiments.references
        or experiments.easy_top
        or experiments.without_self
        or any(judge.file for judge in study.judges.values())
    )
