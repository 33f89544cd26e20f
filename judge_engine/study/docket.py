"""The groups that each judge is to see, item by item.

All tasks, variants and forms advance together, so a run that stops early has a balanced part of the whole.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial

import polars as pl

from judge_engine.engine.calls import Judge
from judge_engine.judging import designs
from judge_engine.judging.forms import Form
from judge_engine.judging.groups import Framer, Groups, Sheet, Sitting
from judge_engine.judging.texts import Texts
from judge_engine.protocols.evidence import ITEM
from judge_engine.protocols.task import Item, Task
from judge_engine.study.extending import frozen_tasks
from judge_engine.study.inputs import Inputs
from judge_engine.study.variants import ABLATIONS, Variant
from judge_engine.transcripts.records import Transcript

Work = dict[Judge, Groups]
Target = tuple[str, str, str]
"""A domain, a period and a model."""


@dataclass(slots=True)
class _Series:
    """One design's lineups, judged in one or more views."""

    judge: Judge
    design: designs.Design
    sittings: list[Sitting]
    lineups: int = 0


@dataclass(slots=True)
class _Bench:
    """Everything judged on one task."""

    task: Task
    rows: dict[Item, list[int]]
    series: list[_Series] = field(default_factory=list)


class Docket:
    def __init__(self, inputs: Inputs, variants: Sequence[Variant], texts: Texts) -> None:
        self._inputs = inputs
        self._framer = Framer(texts)
        self._done = 0
        # An extended run keeps the earlier judgments, and numbers its own after them.
        self._numbered_before = inputs.earlier.summary.planned if inputs.earlier else 0
        self._numbers = dict.fromkeys(inputs.judge_names, self._numbered_before)
        by_task: defaultdict[Task, list[Variant]] = defaultdict(list)
        for variant in variants if inputs.judges else []:
            if variant.source is None:
                by_task[variant.task].append(variant)
        self._benches = [self._bench(task, own) for task, own in by_task.items()]
        self.items = max((len(bench.task.observed) for bench in self._benches), default=0)
        self.planned: Counter[tuple[str, str, str, str, str]] = Counter()
        """Groups by judge, domain, period, benchmark and item."""
        self.too_short: Counter[str] = Counter()
        """Transcripts left out of comparisons, by model."""

    @property
    def finished(self) -> bool:
        return self._done >= self.items

    def advance(self, items: int, settled: Collection[Target] = ()) -> Work:
        """The groups on the next items. Settled targets sit out, and so does a task with no other."""
        work: Work = {judge: Groups() for judge in self._inputs.judges}
        for position in range(self._done, min(self._done + items, self.items)):
            for bench in self._benches:
                task = bench.task
                resting = {model for *key, model in settled if key == [task.domain, task.period]}
                if position < len(task.observed) and not resting.issuperset(task.targets):
                    for sheet in self._sheets(bench, task.observed[position], resting):
                        self._fill(work, bench, task.observed[position], sheet)
        self._done += items
        return work

    def _sheets(self, bench: _Bench, item: Item, resting: set[str]) -> Iterator[Sheet]:
        """One sheet, or in the Score job one for each attempt that a model made."""
        sheets: list[dict[str, Transcript]] = []
        made: Counter[str] = Counter()
        for transcript in map(self._inputs.corpus.load, bench.rows.get(item, ())):
            if transcript.model not in resting:
                if made[transcript.model] == len(sheets):
                    sheets.append({})
                sheets[made[transcript.model]][transcript.model] = transcript
                made[transcript.model] += 1
        return (Sheet(transcripts, self._framer) for transcripts in sheets)

    def _fill(self, work: Work, bench: _Bench, item: Item, sheet: Sheet) -> None:
        task, short = bench.task, set()
        for series in bench.series:
            full, models = series.sittings[0], list(sheet.transcripts)
            if not isinstance(series.design, designs.Singles):
                models = designs.shuffled(sheet.comparable(full), self._inputs.study.task.seed, *item)
                short |= sheet.transcripts.keys() - models
            lineups = series.design.lineups(models, partial(sheet.fits, full))
            for slate in filter(None, sheet.slates(series.sittings, lineups, series.lineups)):
                slate.first_number = self._numbers[full.judge] + 1
                self._numbers[full.judge] += len(slate)
                self.planned[full.judge, task.domain, task.period, *item] += len(slate)
                work[series.judge].slates.append(slate)
            series.lineups += len(lineups)
        self.too_short.update(short)

    def _bench(self, task: Task, variants: list[Variant]) -> _Bench:
        # References come first, so that the wording of a task does not depend on which targets there are.
        observed = self._inputs.observed(task).sort(pl.col("model").cast(pl.Enum(task.models)), "attempt")
        rows = observed.group_by(ITEM).agg("row").rows()
        bench = _Bench(task, {(benchmark, item_id): own for benchmark, item_id, own in rows})
        views = [variant for variant in variants if variant.experiment in ABLATIONS]
        for judge in self._inputs.judges:
            for form in self._inputs.forms:
                for lead in variants:
                    if lead in views or (lead.experiment == "list_size" and form.kind != "listwise"):
                        continue
                    design = self._design(form, lead)
                    seen = [lead, *views] if lead.experiment == "full" else [lead]
                    sittings = [self._sitting(judge, form, variant, design) for variant in seen]
                    bench.series.append(_Series(judge, design, sittings, self._numbered_before))
        return bench

    def _design(self, form: Form, variant: Variant) -> designs.Design:
        task, earlier = variant.task, self._inputs.earlier
        complete = self._inputs.study.run.design == "complete"
        size = {"pairwise": 2, "listwise": variant.list_size}.get(form.kind, 1)
        if earlier:
            before = frozen_tasks(earlier)[task.domain, task.period]
            anchors = before.references or before.targets
            newcomers = set(task.targets) - set(before.targets)
            return designs.Newcomers(newcomers, anchors, size, complete=complete and form.kind == "pairwise")
        if form.kind == "pairwise":
            return designs.AllPairs(task.references or task.targets) if complete else designs.Ring()
        return designs.Lists(size) if form.kind == "listwise" else designs.Singles()

    def _sitting(self, judge: Judge, form: Form, variant: Variant, design: designs.Design) -> Sitting:
        task, provider, repeats = variant.task, judge.provider, self._inputs.study.run.repeats
        room = provider.context_tokens and provider.context_tokens - provider.max_output_tokens
        shares_first = repeats > 1 or isinstance(design, designs.AllPairs)
        return Sitting(
            task.domain,
            task.period,
            variant.name,
            judge.name,
            form,
            variant.view,
            room,
            repeats,
            shares_first,
        )
