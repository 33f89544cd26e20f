"""Requests that each show transcripts of one item: alone, in pairs or in lists.

All tasks, variants and prompts advance together, so a run that stops early has a balanced part of the whole.
"""

import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial

import polars as pl

from judge_engine.analysis.variants import ABLATIONS, Variant
from judge_engine.engine.calls import Judge
from judge_engine.jobs.job import Job
from judge_engine.judging import designs
from judge_engine.judging.balanced import BalancedLists, Seats
from judge_engine.judging.items import ItemRenderer, Presentation, framer
from judge_engine.judging.prompts import Prompt
from judge_engine.judging.requests import Condition, Round
from judge_engine.judging.texts import Texts
from judge_engine.runs.notes import Note
from judge_engine.tasks.extension import frozen_tasks
from judge_engine.tasks.items import ITEM
from judge_engine.tasks.roster import note
from judge_engine.tasks.task import Task
from judge_engine.transcripts.records import Transcript

Target = tuple[str, str, str]
"""A domain, a period and a model."""


@dataclass(slots=True)
class _Series:
    """One design's groups, judged in one or more views."""

    design: designs.Design
    views: list[Presentation]
    groups: int
    met: designs.Links = field(default_factory=designs.Links)
    bridged: designs.Links = field(default_factory=designs.Links)
    bridges: list[tuple[ItemRenderer, designs.Group]] = field(default_factory=list)
    """Pairs that would link lists whose models had not yet met."""


class Grouper:
    """Goes through a job's items once, in their sampling order."""

    def __init__(self, job: Job, texts: Texts, renderer: Callable[..., ItemRenderer] = ItemRenderer) -> None:
        self._renderer = renderer
        self._job, self._texts, self._frame = job, texts, framer(texts)
        by_task: defaultdict[Task, list[Variant]] = defaultdict(list)
        for variant in job.variants if job.judges and job.prompts else []:
            if variant.source is None:
                by_task[variant.task].append(variant)
        self._tasks = [(task, self._rows(task), list(self._series(own))) for task, own in by_task.items()]
        self._done = 0
        self.left = max((len(task.observed) for task in by_task), default=0)
        """Items that are not yet in a round."""

    def round(self, items: int | None = None, settled: Collection[Target] = ()) -> Round:
        """The next items, or all. Settled targets sit out, and so does a task with no other."""
        asked, too_short = Round(), Counter[str]()
        for position in range(self._done, self._done + min(items or self.left, self.left)):
            for task, rows, series in self._tasks:
                resting = {model for *key, model in settled if key == [task.domain, task.period]}
                if position < len(rows) and not resting.issuperset(task.targets):
                    for transcripts in self._attempts(rows[position], resting):
                        item = self._renderer(transcripts, self._texts, self._frame)
                        too_short.update(self._fill(asked, item, series))
            self._done, self.left = self._done + 1, self.left - 1
            if self._done % 64 == 0:
                _clear_method_cache()
        for _, _, series in self._tasks:
            for each in series:  # Random lists soon link everyone, so only a small study needs a bridge.
                for item, pair in each.bridges:
                    self._add(asked, item, each, [pair] * each.met.join(pair))
        short = note(f"{too_short.total():,} transcripts are too short to be compared, from", too_short)
        asked.notes += map(Note, short)
        return asked

    def _rows(self, task: Task) -> list[list[int]]:
        """The corpus's rows for each observed item."""
        # References come first, so that the wording of a task does not depend on which targets there are.
        observed = self._job.attempts.observed(task).sort(
            pl.col("model").cast(pl.Enum(task.models)), "attempt"
        )
        rows = {(name, item_id): own for name, item_id, own in observed.group_by(ITEM).agg("row").rows()}
        return [rows.get(item, []) for item in task.observed]

    def _attempts(self, rows: list[int], resting: set[str]) -> list[dict[str, Transcript]]:
        """Each model's first attempt; then, if the job has any, each one's second, and so on."""
        turns: list[dict[str, Transcript]] = []
        made: Counter[str] = Counter()
        for transcript in self._job.attempts.corpus.load_many(rows):
            if (model := transcript.model) not in resting:
                if made[model] == len(turns):
                    turns.append({})
                turns[made[model]][model] = transcript
                made[model] += 1
        return turns

    def _fill(self, asked: Round, item: ItemRenderer, series: Sequence[_Series]) -> set[str]:
        """Add the item's requests, and return the models whose transcripts are too short."""
        study, short = self._job.inputs.study, set()
        for each in series:
            full, models = each.views[0], list(item.transcripts)
            if not full.prompt.shows_one:
                models = designs.shuffled(item.comparable(full), study.task.seed, *item.item)
                short |= item.transcripts.keys() - models
            groups = each.design.groups(models, partial(item.fits, full))
            if isinstance(each.design, designs.Lists):
                for group in groups:
                    each.met.join(group)
                each.bridges += [(item, pair) for pair in each.bridged.bridges(models, groups)]
            self._add(asked, item, each, groups)
        return short

    def _add(self, asked: Round, item: ItemRenderer, series: _Series, groups: list[designs.Group]) -> None:
        asked.requests += item.requests(
            series.views, groups, series.groups, self._job.inputs.study.run.repeats
        )
        series.groups += len(groups)

    def _series(self, variants: list[Variant]) -> Iterator[_Series]:
        ablations = [variant for variant in variants if variant.experiment in ABLATIONS]
        for judge in self._job.judges:
            for prompt in self._job.prompts:
                for lead in variants:
                    if lead not in ablations and prompt.kind in lead.kinds:
                        design = self._design(prompt, lead)
                        seen = [lead, *ablations] if lead.experiment == "full" else [lead]
                        views = [self._presentation(judge, prompt, variant, design) for variant in seen]
                        yield _Series(design, views, self._job.inputs.numbered_before)

    def _design(self, prompt: Prompt, variant: Variant) -> designs.Design:
        task, earlier, run = variant.task, self._job.inputs.earlier, self._job.inputs.study.run
        complete = run.design == "complete" and prompt.kind == "pairwise"
        balanced = run.list_order == "balanced"
        size = {"pairwise": 2, "listwise": variant.list_size}.get(prompt.kind, 1)
        if earlier:
            before = frozen_tasks(earlier)[task.domain, task.period]
            newcomers = set(task.targets) - set(before.targets)
            rivals, order = before.references or before.targets, Seats() if balanced else designs.by_lot
            return designs.Newcomers(newcomers, rivals, size, complete=complete, order=order)
        if prompt.kind == "pairwise":
            return designs.AllPairs(task.references or task.targets) if complete else designs.Ring()
        if prompt.kind == "listwise":
            return BalancedLists(size) if balanced else designs.Lists(size)
        return designs.Singles()

    def _presentation(
        self, judge: Judge, prompt: Prompt, variant: Variant, design: designs.Design
    ) -> Presentation:
        task, repeats = variant.task, self._job.inputs.study.run.repeats
        shared = int(repeats > 1 or isinstance(design, designs.AllPairs))
        condition = Condition(judge, prompt.kind, task.domain, task.period, variant.name, shared)
        return Presentation(condition, prompt, variant.view, judge.prompt_room)


def _clear_method_cache() -> None:
    """Regular expressions leave strings in this cache of Python's, which would lie among all the requests.

    Python gives back only whole megabytes, so the analysis could then use none of the requests' memory.
    """
    if sys.version_info >= (3, 13):
        sys._clear_internal_caches()
    else:
        sys._clear_type_cache()
