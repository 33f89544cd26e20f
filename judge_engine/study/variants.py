"""Experiments, expanded into variants of the one pipeline.

A variant may change what is judged: the view, the list size or the task. Or it may start from another
variant's evidence and `alter` it, which makes no call.
"""

from collections.abc import Callable, Iterator
from dataclasses import astuple, dataclass, field, replace
from functools import partial

from msgspec import structs

from judge_engine.errors import NotComputableError
from judge_engine.protocols.task import Task
from judge_engine.protocols.tasks import Tasks, build_tasks
from judge_engine.runs import FULL
from judge_engine.study import trials
from judge_engine.study.inputs import Inputs, recorded
from judge_engine.study.trials import Trial
from judge_engine.transcripts.views import View

ABLATIONS = ("remove", "keep", "random")
SHARED = "full:shared"
"""The full view, on only the judgments that every ablation has too."""
_MAX_DROPPED = 32


@dataclass(frozen=True, slots=True, eq=False)
class Variant:
    name: str
    task: Task
    truth: dict[str, float]
    view: View
    list_size: int
    source: "Variant | None" = None
    """The variant whose evidence it starts from, if it has none of its own."""
    alter: Callable[[Trial], Trial] | None = None
    draws: int = 1

    @property
    def experiment(self) -> str:
        return self.name.partition(":")[0]


@dataclass(frozen=True, slots=True)
class Skip:
    """Something that could not be computed. The rest of the study goes on."""

    domain: str
    period: str
    variant: str
    judge: str
    protocol: str
    reason: str

    def __str__(self) -> str:
        return f"Not computed ({', '.join(filter(None, astuple(self)[:-1]))}): {self.reason}"


@dataclass(slots=True)
class Grid:
    variants: list[Variant] = field(default_factory=list)
    skipped: list[Skip] = field(default_factory=list)


def expand(inputs: Inputs) -> Grid:
    grid, asked = Grid(), inputs.study.experiments
    fulls = {(each.task.domain, each.task.period): each for each in _of_tasks(inputs, inputs.tasks, FULL)}
    for full in fulls.values():
        grid.variants += [full, *_views(inputs, full)]
        if any(form.kind == "listwise" for form in inputs.forms):
            grid.variants += [replace(full, name=f"list_size:{n}", list_size=n) for n in asked.list_size]
        if inputs.correct_only:
            grid.variants += [*_sweeps(inputs, full), *_sensitivity(full)]
    if inputs.correct_only:
        for setting in ("easy_top", "distance"):
            for value in getattr(asked, setting):
                _retask(inputs, setting, value, fulls, grid)
        if asked.transfer:
            grid.variants += _transfers(list(fulls.values()))
    grid.variants = list({(v.task.domain, v.task.period, v.name): v for v in grid.variants}.values())

    made = {variant.experiment for variant in grid.variants} | {
        s.variant.partition(":")[0] for s in grid.skipped
    }
    for name in sorted(asked.model_fields_set - made - {"groups", "glm", "draws", "margin"}):
        if getattr(asked, name):
            needs = {"list_size": "the listwise protocol", "transfer": "two domains in one period"}
            grid.skipped.append(
                Skip("", "", name, "", "", f"It needs {needs.get(name, 'a job that predicts')}.")
            )
    return grid


def _of_tasks(inputs: Inputs, tasks: Tasks, name: str) -> Iterator[Variant]:
    for task in tasks.tasks:
        truth = tasks.truth.filter(domain=task.domain, period=task.period).select("model", "truth")
        yield Variant(name, task, dict(truth.rows()), inputs.view(task), inputs.study.run.list_size)


def _views(inputs: Inputs, full: Variant) -> Iterator[Variant]:
    names = [f"{action}:{part}" for action in ABLATIONS for part in getattr(inputs.study.experiments, action)]
    for name in names:
        yield replace(full, name=name, view=inputs.view(full.task, View.parse(name)))
    if names and inputs.correct_only:
        yield replace(full, name=SHARED, source=full)


def _sweeps(inputs: Inputs, full: Variant) -> Iterator[Variant]:
    asked = inputs.study.experiments
    drawn = partial(replace, full, source=full, draws=asked.draws)
    for count in asked.items:
        yield drawn(name=f"items:{count}", alter=partial(trials.some_items, count=count))
    for share in asked.fraction:
        yield drawn(name=f"fraction:{share:g}", alter=partial(trials.some_judgments, share=share))
    for count in asked.references:
        yield drawn(name=f"references:{count}", alter=partial(trials.some_references, count=count))
    if asked.shuffled_labels:
        yield drawn(name="shuffled_labels", alter=trials.shuffled_labels)
    if asked.without_self:
        yield drawn(name="without_self", alter=trials.without_self, draws=1)


def _sensitivity(full: Variant) -> Iterator[Variant]:
    """Each of the strongest references and each benchmark dropped in turn, to see the answer move."""
    task, derived = full.task, partial(replace, full, source=full)
    yield derived(name="sensitivity:", alter=trials.abridged)
    for _, model in sorted(zip(task.capability, task.references, strict=True), reverse=True)[:_MAX_DROPPED]:
        yield derived(name=f"sensitivity:reference {model}", alter=partial(trials.abridged, reference=model))
    benchmarks = sorted({benchmark for benchmark, _ in task.observed})
    for benchmark in benchmarks[:_MAX_DROPPED] if len(benchmarks) > 1 else []:
        yield derived(
            name=f"sensitivity:benchmark {benchmark}", alter=partial(trials.abridged, benchmark=benchmark)
        )


def _retask(
    inputs: Inputs, setting: str, value: object, fulls: dict[tuple[str, str], Variant], grid: Grid
) -> None:
    """The tasks again, with one `[task]` setting changed."""
    name, settings = f"{setting}:{value}", inputs.study.task
    try:
        if inputs.earlier or not (settings.period or (setting == "easy_top" and settings.references)):
            raise NotComputableError("It needs a backtest with a [task] period, and no `extends`.")
        if setting == "distance" and value == 0:
            raise NotComputableError("References and targets must come from different periods.")
        changed = settings.model_copy(update={setting: value})
        tasks = build_tasks(inputs.corpus.index, inputs.models, changed, observed=recorded(inputs.rankings))
    except NotComputableError as error:
        grid.skipped.append(Skip("", "", name, "", "", " ".join(str(error).split())))
        return
    grid.skipped += [Skip(each.domain, each.period, name, "", "", each.reason) for each in tasks.skipped]
    for variant in _of_tasks(inputs, tasks, name):
        if setting == "distance":
            grid.variants.append(variant)
        elif full := fulls.get((variant.task.domain, variant.task.period)):
            grid.variants.append(replace(variant, source=full, alter=trials.easy_items))


def _transfers(fulls: list[Variant]) -> Iterator[Variant]:
    """One domain's capability and truth, with another's items and evidence."""
    for wanted in fulls:
        for source in fulls:
            if source.task.period == wanted.task.period and source is not wanted:
                task = structs.replace(wanted.task, easy=source.task.easy, observed=source.task.observed)
                yield replace(wanted, name=f"transfer:{source.task.domain}", task=task, source=source)
