"""A study's experiments, expanded into the variants that its job can have."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from itertools import permutations
from typing import TypeVar

from msgspec import structs

from judge_engine.analysis import trials
from judge_engine.analysis.remarks import Remark, Skip
from judge_engine.analysis.variants import ABLATIONS, Variant
from judge_engine.config.experiments import ExperimentSettings
from judge_engine.errors import MissingExtraError, NotComputableError
from judge_engine.jobs.job import Job
from judge_engine.protocols.registry import JUDGED, PROTOCOLS, judged_kinds
from judge_engine.runs.schema import FULL, SHARED
from judge_engine.tasks.building import Tasks, build_tasks
from judge_engine.tasks.task import Task
from judge_engine.transcripts.views import FULL as FULL_VIEW
from judge_engine.transcripts.views import View

_Job = TypeVar("_Job", bound=Job)

_CHANNEL_COLUMNS = {
    "reasoning": ["reasoning_chars"],
    "messages": ["message_chars"],
    "tools": ["tool_call_chars", "tool_output_chars"],
    "tool_calls": ["tool_call_chars"],
    "tool_outputs": ["tool_output_chars"],
}
_DROPPING = ("references", "without_self")
_ANCHORED = "Every reference was an anchor for the judge."
_MIXED = "The judge read each portfolio whole, whichever of its items are still easy."
_YARDSTICKS = ("best_reference", "time_trend", "accuracy")
"""These are free, and always fitted, so that the report can say what the judge added."""
_MAX_DROPPED = 32
_WITHHELD = (
    "Some models withheld their reasoning, so only the features protocol reads any. "
    'To show it to judges and embeddings too, set [run] withheld_reasoning = "keep".'
)


def expand(job: _Job) -> _Job:
    """Give the job every variant that the study asks for, and the reason for each that it cannot have."""
    if job.inputs.study.experiments.glm and not find_spec("numpyro"):
        raise MissingExtraError("[experiments] glm", "bayes")
    seen = set()
    for found in _expansions(job):
        if isinstance(found, Remark):
            job.remarks.append(found)
        elif (key := (found.task.domain, found.task.period, found.name)) not in seen:
            seen.add(key)
            job.variants.append(found)
            if found.source is None and found.name != FULL:
                why = "A recorded judge cannot be asked about other text or other groups."
                job.remarks += [Skip(why, *key, judge) for judge in job.inputs.rankings]
    return job


def _expansions(job: Job) -> Iterator[Variant | Remark]:
    asked, lacking = job.inputs.study.experiments, _lacking(job)
    yield from (Skip(f"It needs {what}.", variant=name) for name, what in lacking.items())
    possible = ExperimentSettings(**asked.model_dump(exclude=set(lacking)))
    anchored = "portfolio" in judged_kinds(job.protocols) and _predicts(job)
    fulls = list(_of_tasks(job, job.tasks, FULL))
    for full in fulls:
        yield replace(full, protocols=(*dict.fromkeys([*full.protocols, *_YARDSTICKS]),))
        yield from _views(job, full)
        for size in possible.list_size:
            yield replace(full.only("listwise", "any"), name=f"list_size:{size}", list_size=size)
        for subset in _subsets(full, possible):
            is_dropping = anchored and subset.experiment in _DROPPING
            yield from _without_portfolios(subset, _ANCHORED) if is_dropping else [subset]
        if _predicts(job) and not anchored:
            yield from _sensitivity(replace(full, source=full, protocols=(job.headline[0],)))
    for top in possible.easy_top:
        for found in _boundary(job, fulls, top):
            if anchored and isinstance(found, Variant):
                yield from _without_portfolios(found, _MIXED)
            else:
                yield found
    for distance in possible.distance:
        yield from _retasked(job, "distance", distance)
    if possible.transfer:
        yield from _transfers(fulls)


def _lacking(job: Job) -> dict[str, str]:
    """The experiments that are asked for in vain, each with the first thing that it lacks."""
    study, tasks, models = job.inputs.study, job.tasks.tasks, job.inputs.models
    judge_models = [study.judges[name].model for name in job.judge_names]
    told = {"above_best", *(column.name for column in ([] if models is None else models) if column.count())}
    untold = [name for name in study.experiments.groups if name not in told]
    requirements = (
        (
            "items fraction references shuffled_labels without_self easy_top distance transfer groups glm",
            "a job that predicts",
            _predicts(job),
        ),
        ("easy_top distance groups", "a backtest", job.name == "backtest"),
        ("easy_top distance", "a study without `extends`", not job.inputs.earlier),
        ("easy_top", "[task] period or references", study.task.period or study.task.references),
        ("distance", "[task] period", study.task.period),
        ("list_size", "the listwise protocol", any(prompt.kind == "listwise" for prompt in job.prompts)),
        ("fraction", "a judge", judge_models),
        # Each reference is estimated in one request, so a share of the requests would leave some out.
        ("fraction", "the listwise, pairwise or absolute protocol", job.prompts or job.inputs.rankings),
        (
            "without_self",
            "a judge whose model is one of the references",
            any(trials.selves(task, model) for task in tasks for model in judge_models),
        ),
        ("transfer", "two domains in one period", len({task.period for task in tasks}) < len(tasks)),
        ("groups", f"{' and '.join(untold)} in the models table", not untold),
    )
    lacking: dict[str, str] = {}
    for names, what, holds in requirements:
        for name in names.split():
            if getattr(study.experiments, name) and not holds:
                lacking.setdefault(name, what)
    return lacking


def _predicts(job: Job) -> bool:
    return bool(job.headline[0])


def _view(job: Job, task: Task, view: View) -> View:
    return view.without_reasoning() if job.withheld(task) else view


def _of_tasks(job: Job, tasks: Tasks, name: str) -> Iterator[Variant]:
    protocols = tuple(dict.fromkeys([*job.protocols, "baseline"]))
    for task in tasks.tasks:
        truth = dict(tasks.truth.filter(domain=task.domain, period=task.period)["model", "truth"].rows())
        yield Variant(
            name, task, truth, _view(job, task, FULL_VIEW), job.inputs.study.run.list_size, protocols
        )


def _views(job: Job, full: Variant) -> Iterator[Variant | Remark]:
    task, asked = full.task, job.inputs.study.experiments
    views = [View(action, part) for action in ABLATIONS for part in getattr(asked, action)]
    if not views:
        return
    observed = job.attempts.observed(task)
    absent = [name for name, own in _CHANNEL_COLUMNS.items() if not observed[own].sum_horizontal().sum()]
    for view in views:
        where = task.domain, task.period, view.name
        variant = replace(full, name=view.name, view=_view(job, task, view))
        if view.target in absent and view.action == "keep":
            yield Skip(f"The transcripts have no {view.target}, so nothing would be left.", *where)
        elif view.target in absent:
            yield variant
            yield Remark(f"The transcripts have no {view.target}, so this changes nothing.", *where)
        elif view.target == "reasoning" and not full.view.shows_reasoning:
            yield replace(variant.only("features"), source=full)
            if {PROTOCOLS[name].needs for name in full.protocols} - {None, "outcomes"} != {"features"}:
                yield Skip(_WITHHELD, *where)
        else:
            yield variant
    if _predicts(job):
        yield replace(full, name=SHARED, source=full)


def _subsets(full: Variant, asked: ExperimentSettings) -> Iterator[Variant]:
    drawn = replace(full, source=full, draws=asked.draws)
    judged = drawn.only(*JUDGED, "any")
    read = drawn.only(*JUDGED, "any", "features", "embeddings")
    for count in asked.items:
        alter = partial(trials.some_items, count=count)
        yield replace(read, name=f"items:{count}", alter=alter, items=count)
    for share in asked.fraction:
        yield replace(judged, name=f"fraction:{share:g}", alter=partial(trials.some_judgments, share=share))
    for count in asked.references:
        yield replace(drawn, name=f"references:{count}", alter=partial(trials.some_references, count=count))
    if asked.shuffled_labels:
        yield replace(drawn, name="shuffled_labels", alter=trials.shuffled_labels)
    if asked.without_self:
        yield replace(judged, name="without_self", alter=trials.without_self, draws=1)


def _without_portfolios(variant: Variant, because: str) -> Iterator[Variant | Remark]:
    """The judge has seen what the variant drops, so its estimates cannot stand for what is left."""
    kept = tuple(name for name in variant.protocols if PROTOCOLS[name].needs not in ("portfolio", "any"))
    yield replace(variant, protocols=kept)
    why = f"{because} Use the listwise protocol for this experiment."
    where = variant.task.domain, variant.task.period, variant.name
    yield from (Skip(why, *where, protocol=name) for name in variant.protocols if name not in kept)


def _sensitivity(whole: Variant) -> Iterator[Variant]:
    """Each of the strongest references and each benchmark dropped in turn, to see the answer move."""
    task = whole.task
    strongest = [model for _, model in sorted(zip(task.capability, task.references, strict=True))][::-1]
    benchmarks = sorted({benchmark for benchmark, _ in task.observed})
    yield replace(whole, name="sensitivity:")
    for model in strongest[:_MAX_DROPPED]:
        without = partial(trials.without_references, dropped={model})
        yield replace(whole, name=f"sensitivity:reference {model}", alter=without)
    for benchmark in benchmarks[:_MAX_DROPPED] if len(benchmarks) > 1 else []:
        without = partial(trials.without_benchmark, benchmark=benchmark)
        yield replace(whole, name=f"sensitivity:benchmark {benchmark}", alter=without)


def _boundary(job: Job, fulls: list[Variant], top: int | str) -> Iterator[Variant | Remark]:
    """Another saturation boundary refits the truth, and keeps the judgments on what is still easy."""
    sources = {(full.task.domain, full.task.period): full for full in fulls}
    for found in _retasked(job, "easy_top", top):
        if isinstance(found, Remark):
            yield found
        elif source := sources.get((found.task.domain, found.task.period)):
            yield replace(found, view=source.view, source=source, alter=trials.easy_items)


def _retasked(job: Job, setting: str, value: int | str) -> Iterator[Variant | Remark]:
    """The tasks again, with one `[task]` setting changed."""
    name, changed = f"{setting}:{value}", job.inputs.study.task.model_copy(update={setting: value})
    try:
        tasks = build_tasks(
            job.inputs.corpus.index, job.inputs.models, changed, observed=job.inputs.recorded_items
        )
    except NotComputableError as error:
        yield Skip(" ".join(str(error).split()), variant=name)
    else:
        yield from (Skip(each.reason, each.domain, each.period, name) for each in tasks.skipped)
        yield from _of_tasks(job, tasks, name)


def _transfers(fulls: list[Variant]) -> Iterator[Variant]:
    """One domain's capability and truth, with another's items and evidence."""
    for wanted, source in permutations(fulls, 2):
        if source.task.period == wanted.task.period:
            task = structs.replace(wanted.task, easy=source.task.easy, observed=source.task.observed)
            yield replace(wanted, name=f"transfer:{source.task.domain}", task=task, source=source)
