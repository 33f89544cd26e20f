"""Experiments, expanded into variants of the one pipeline.

A variant may change what is judged: the view, the list size or the task. Or it may start from another
variant's evidence and `alter` it, which makes no call.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from importlib.util import find_spec
from itertools import permutations

from msgspec import structs

from judge_engine.analysis import trials
from judge_engine.analysis.trials import Trial
from judge_engine.config.experiments import ExperimentSettings
from judge_engine.errors import MissingExtraError, NotComputableError
from judge_engine.protocols.registry import PROTOCOLS
from judge_engine.runs.schema import FULL, SHARED
from judge_engine.study.inputs import JUDGED, Inputs, recorded
from judge_engine.study.remarks import Remark, Skip
from judge_engine.tasks.building import Tasks, build_tasks
from judge_engine.tasks.task import Task
from judge_engine.transcripts.views import View

ABLATIONS = ("remove", "keep", "random")

_CHANNEL_COLUMNS = {
    "reasoning": ["reasoning_chars"],
    "messages": ["message_chars"],
    "tools": ["tool_call_chars", "tool_output_chars"],
    "tool_calls": ["tool_call_chars"],
    "tool_outputs": ["tool_output_chars"],
}
_MAX_DROPPED = 32
_WITHHELD = (
    "Some models withheld their reasoning, so only the features protocol reads any. "
    'To show it to judges and embeddings too, set [run] withheld_reasoning = "keep".'
)


@dataclass(frozen=True, slots=True, eq=False)
class Variant:
    name: str
    task: Task
    truth: dict[str, float]
    view: View
    list_size: int
    protocols: tuple[str, ...]
    source: "Variant | None" = None
    """The variant whose judgments and embeddings it starts from, if it has none of its own."""
    alter: Callable[[Trial], Trial] | None = None
    draws: int = 1

    @property
    def experiment(self) -> str:
        return self.name.partition(":")[0]

    def only(self, *needs: str) -> "Variant":
        """With the baseline, and the protocols that need one of these kinds of evidence."""
        kept = (name for name in self.protocols if PROTOCOLS[name].needs in needs)
        return replace(self, protocols=("baseline", *kept))


@dataclass(slots=True)
class Grid:
    variants: list[Variant] = field(default_factory=list)
    skipped: list[Skip] = field(default_factory=list)
    notes: list[Remark] = field(default_factory=list)


def expand(inputs: Inputs) -> Grid:
    """Every variant that the study asks for, and the reason for each that it cannot have."""
    if inputs.study.experiments.glm and not find_spec("numpyro"):
        raise MissingExtraError("[experiments] glm", "bayes")
    grid, seen = Grid(), set()
    for found in _expansions(inputs):
        if isinstance(found, Skip):
            grid.skipped.append(found)
        elif isinstance(found, Remark):
            grid.notes.append(found)
        elif (key := (found.task.domain, found.task.period, found.name)) not in seen:
            seen.add(key)
            grid.variants.append(found)
            if found.source is None and found.name != FULL:
                why = "A recorded judge cannot be asked about other text or other groups."
                grid.skipped += [Skip(why, *key, judge) for judge in inputs.rankings]
    return grid


def _expansions(inputs: Inputs) -> Iterator[Variant | Remark]:
    asked, lacking = inputs.study.experiments, _lacking(inputs)
    yield from (Skip(f"It needs {what}.", variant=name) for name, what in lacking.items())
    possible = ExperimentSettings(**asked.model_dump(exclude=set(lacking)))
    fulls = list(_of_tasks(inputs, inputs.tasks, FULL))
    for full in fulls:
        yield replace(full, protocols=(*dict.fromkeys([*full.protocols, "best_reference", "time_trend"]),))
        yield from _views(inputs, full)
        for size in possible.list_size:
            yield replace(full.only("listwise", "any"), name=f"list_size:{size}", list_size=size)
        yield from _subsets(full, possible)
        if inputs.correct_only:
            yield from _sensitivity(replace(full, source=full, protocols=(inputs.headline,)))
    for top in possible.easy_top:
        yield from _boundary(inputs, fulls, top)
    for distance in possible.distance:
        yield from _retasked(inputs, "distance", distance)
    if possible.transfer:
        yield from _transfers(fulls)


def _lacking(inputs: Inputs) -> dict[str, str]:
    """The experiments that are asked for in vain, each with the first thing that it lacks."""
    study, tasks, models = inputs.study, inputs.tasks.tasks, inputs.models
    judge_models = [study.judges[name].model for name in inputs.judge_names]
    told = {"above_best", *(column.name for column in ([] if models is None else models) if column.count())}
    untold = [name for name in study.experiments.groups if name not in told]
    requirements = (
        (
            "items fraction references shuffled_labels without_self easy_top distance transfer groups glm",
            "a job that predicts",
            inputs.correct_only,
        ),
        ("easy_top distance groups", "a backtest", inputs.job == "backtest"),
        ("easy_top distance", "a study without `extends`", not inputs.earlier),
        ("easy_top", "[task] period or references", study.task.period or study.task.references),
        ("distance", "[task] period", study.task.period),
        ("list_size", "the listwise protocol", any(form.kind == "listwise" for form in inputs.forms)),
        ("fraction", "a judge", judge_models),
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


def _of_tasks(inputs: Inputs, tasks: Tasks, name: str) -> Iterator[Variant]:
    protocols = tuple(dict.fromkeys([*inputs.protocols, "baseline"]))
    for task in tasks.tasks:
        truth = dict(tasks.truth.filter(domain=task.domain, period=task.period)["model", "truth"].rows())
        yield Variant(name, task, truth, inputs.view(task), inputs.study.run.list_size, protocols)


def _views(inputs: Inputs, full: Variant) -> Iterator[Variant | Remark]:
    task, asked = full.task, inputs.study.experiments
    views = [View(action, part) for action in ABLATIONS for part in getattr(asked, action)]
    if not views:
        return
    observed = inputs.observed(task)
    absent = [name for name, own in _CHANNEL_COLUMNS.items() if not observed[own].sum_horizontal().sum()]
    for view in views:
        where = task.domain, task.period, view.name
        variant = replace(full, name=view.name, view=inputs.view(task, view))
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
    if inputs.correct_only:
        yield replace(full, name=SHARED, source=full)


def _subsets(full: Variant, asked: ExperimentSettings) -> Iterator[Variant]:
    drawn = replace(full, source=full, draws=asked.draws)
    judged = drawn.only(*JUDGED, "any")
    read = drawn.only(*JUDGED, "any", "features", "embeddings")
    for count in asked.items:
        yield replace(read, name=f"items:{count}", alter=partial(trials.some_items, count=count))
    for share in asked.fraction:
        yield replace(judged, name=f"fraction:{share:g}", alter=partial(trials.some_judgments, share=share))
    for count in asked.references:
        yield replace(drawn, name=f"references:{count}", alter=partial(trials.some_references, count=count))
    if asked.shuffled_labels:
        yield replace(drawn, name="shuffled_labels", alter=trials.shuffled_labels)
    if asked.without_self:
        yield replace(judged, name="without_self", alter=trials.without_self, draws=1)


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


def _boundary(inputs: Inputs, fulls: list[Variant], top: int | str) -> Iterator[Variant | Remark]:
    """Another saturation boundary refits the truth, and keeps the judgments on what is still easy."""
    sources = {(full.task.domain, full.task.period): full for full in fulls}
    for found in _retasked(inputs, "easy_top", top):
        if isinstance(found, Remark):
            yield found
        elif source := sources.get((found.task.domain, found.task.period)):
            yield replace(found, view=source.view, source=source, alter=trials.easy_items)


def _retasked(inputs: Inputs, setting: str, value: int | str) -> Iterator[Variant | Remark]:
    """The tasks again, with one `[task]` setting changed."""
    name, changed = f"{setting}:{value}", inputs.study.task.model_copy(update={setting: value})
    try:
        tasks = build_tasks(inputs.corpus.index, inputs.models, changed, observed=recorded(inputs.rankings))
    except NotComputableError as error:
        yield Skip(" ".join(str(error).split()), variant=name)
    else:
        yield from (Skip(each.reason, each.domain, each.period, name) for each in tasks.skipped)
        yield from _of_tasks(inputs, tasks, name)


def _transfers(fulls: list[Variant]) -> Iterator[Variant]:
    """One domain's capability and truth, with another's items and evidence."""
    for wanted, source in permutations(fulls, 2):
        if source.task.period == wanted.task.period:
            task = structs.replace(wanted.task, easy=source.task.easy, observed=source.task.observed)
            yield replace(wanted, name=f"transfer:{source.task.domain}", task=task, source=source)
