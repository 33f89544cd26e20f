"""Drafting a docket, item by item.

All tasks, variants and forms advance together, so a run that stops early has a balanced part of the whole.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from functools import partial
from hashlib import sha256

import msgspec
import polars as pl

from judge_engine.engine.calls import Judge
from judge_engine.judging import designs
from judge_engine.judging.forms import Form
from judge_engine.judging.groups import Sitting
from judge_engine.judging.sheets import Framer, Sheet
from judge_engine.judging.texts import Texts
from judge_engine.study.docket import Docket
from judge_engine.study.extending import frozen_tasks
from judge_engine.study.inputs import Inputs
from judge_engine.study.variants import ABLATIONS, Variant
from judge_engine.tasks.items import ITEM
from judge_engine.tasks.task import Item, Task
from judge_engine.transcripts.records import Transcript

Target = tuple[str, str, str]
"""A domain, a period and a model."""


@dataclass(slots=True)
class _Series:
    """One design's lineups, judged in one or more views."""

    design: designs.Design
    sittings: list[Sitting]
    lineups: int


@dataclass(slots=True)
class _Bench:
    """Everything judged on one task."""

    task: Task
    seed: int
    rows: list[list[int]]
    """The corpus's rows for each observed item."""
    series: list[_Series] = field(default_factory=list)


class Drafter:
    def __init__(self, inputs: Inputs, variants: Sequence[Variant]) -> None:
        self._inputs = inputs
        self._sittings: list[Sitting] = []
        # An extended run keeps the earlier judgments, and numbers its own after them.
        self._numbered_before = inputs.earlier.summary.planned if inputs.earlier else 0
        by_task: defaultdict[Task, list[Variant]] = defaultdict(list)
        for variant in variants if inputs.judges else []:
            if variant.source is None:
                by_task[variant.task].append(variant)
        self._benches = [self._bench(task, own) for task, own in by_task.items()]
        self._numbers = dict.fromkeys(inputs.judge_names, self._numbered_before)
        self._done = 0
        self._items = max((len(bench.rows) for bench in self._benches), default=0)

    @property
    def finished(self) -> bool:
        return self._done >= self._items

    def fingerprint(self) -> str:
        """A hash of all that `advance` reads. The same code drafts the same docket from the same one."""
        basis = self._inputs.corpus.digest, self._benches, self._numbers, self._done
        packed = msgspec.msgpack.encode(
            basis, enc_hook=lambda other: (type(other).__name__, vars(other)), order="deterministic"
        )
        return sha256(packed).hexdigest()

    def blank(self, texts: Texts) -> Docket:
        return Docket(self._inputs.judges, self._sittings, texts)

    def advance(self, docket: Docket, items: int | None = None, settled: Collection[Target] = ()) -> Docket:
        """Add the next items, or all. Settled targets sit out, and so does a task with no other."""
        framer, start = Framer(docket.texts), self._done
        self._done = self._items if items is None else min(start + items, self._items)
        for position in range(start, self._done):
            for bench in self._benches:
                task = bench.task
                resting = {model for *key, model in settled if key == [task.domain, task.period]}
                if position < len(bench.rows) and not resting.issuperset(task.targets):
                    for transcripts in self._attempts(bench.rows[position], resting):
                        self._fill(docket, bench, task.observed[position], Sheet(transcripts, framer))
        return docket

    def _attempts(self, rows: list[int], resting: set[str]) -> list[dict[str, Transcript]]:
        """Each model's first attempt; and in the Score job, each one's second, and so on."""
        rounds: list[dict[str, Transcript]] = []
        made: Counter[str] = Counter()
        for transcript in self._inputs.corpus.load_many(rows):
            if (model := transcript.model) not in resting:
                if made[model] == len(rounds):
                    rounds.append({})
                rounds[made[model]][model] = transcript
                made[model] += 1
        return rounds

    def _fill(self, docket: Docket, bench: _Bench, item: Item, sheet: Sheet) -> None:
        short = set()
        for series in bench.series:
            full, models = series.sittings[0], list(sheet.transcripts)
            if not full.form.shows_one:
                models = designs.shuffled(sheet.comparable(full), bench.seed, *item)
                short |= sheet.transcripts.keys() - models
            lineups = series.design.lineups(models, partial(sheet.fits, full))
            for slate in sheet.slates(series.sittings, lineups, series.lineups):
                slate.first_number = self._numbers[full.judge] + 1
                self._numbers[full.judge] += slate.groups
                docket.slates.append(slate)
            series.lineups += len(lineups)
        docket.too_short.update(short)

    def _bench(self, task: Task, variants: list[Variant]) -> _Bench:
        # References come first, so that the wording of a task does not depend on which targets there are.
        observed = self._inputs.observed(task).sort(pl.col("model").cast(pl.Enum(task.models)), "attempt")
        rows = {(name, item_id): own for name, item_id, own in observed.group_by(ITEM).agg("row").rows()}
        bench = _Bench(task, self._inputs.study.task.seed, [rows.get(item, []) for item in task.observed])
        views = [variant for variant in variants if variant.experiment in ABLATIONS]
        for judge in self._inputs.judges:
            for form in self._inputs.forms:
                for lead in variants:
                    if lead in views or (lead.experiment == "list_size" and form.kind != "listwise"):
                        continue
                    design = self._design(form, lead)
                    seen = [lead, *views] if lead.experiment == "full" else [lead]
                    sittings = [self._sitting(judge, form, variant, design) for variant in seen]
                    bench.series.append(_Series(design, sittings, self._numbered_before))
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
        task, repeats = variant.task, self._inputs.study.run.repeats
        sitting = Sitting(
            number=len(self._sittings),
            domain=task.domain,
            period=task.period,
            variant=variant.name,
            judge=judge.name,
            form=form,
            view=variant.view,
            input_tokens=judge.prompt_room,
            repeats=repeats,
            shares_first=repeats > 1 or isinstance(design, designs.AllPairs),
        )
        self._sittings.append(sitting)
        return sitting
