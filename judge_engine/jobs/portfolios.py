"""The portfolio protocol's requests: on the attempts themselves or, where those do not fit, on notes."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from itertools import count

import polars as pl
from msgspec.structs import replace

from judge_engine.analysis import trials
from judge_engine.analysis.selection import USABLE
from judge_engine.analysis.variants import ABLATIONS, Variant
from judge_engine.engine.calls import Judge
from judge_engine.jobs.folds import Fold
from judge_engine.jobs.job import Job
from judge_engine.jobs.packing import Attempt, Packing
from judge_engine.judging.items import ItemRenderer, Presentation, framer
from judge_engine.judging.portfolios import TYPICAL_NOTES, EstimatesReader, portfolio, portfolio_frame
from judge_engine.judging.prompts import capability_prompt
from judge_engine.judging.requests import Condition, JudgeRequest, Shown, StoredFrame
from judge_engine.judging.texts import Texts
from judge_engine.protocols.portfolio import standardised
from judge_engine.runs.notes import Note
from judge_engine.runs.schema import FULL, JUDGMENTS
from judge_engine.tasks.extension import frozen_tasks
from judge_engine.tasks.items import ITEM
from judge_engine.tasks.task import NO_ITEM, Item, Task
from judge_engine.transcripts.records import Transcript
from judge_engine.transcripts.rendering import Rendered, render, statement
from judge_engine.transcripts.views import View

_MOST_ITEMS = 500
"""More than the folds can draw on."""

_Labelled = Mapping[str, Sequence[tuple[str, Rendered]]]
"""Each model's attempts, or the notes on them, under their labels."""


def portfolio_sets(job: Job) -> Iterator["Portfolios"]:
    """One for each judge and each variant that decides what is shown. Ablations go with their `full`."""
    ablations = [each for each in job.variants if each.experiment in ABLATIONS and each.source is None]
    for lead in job.variants:
        if lead.experiment not in ABLATIONS and "portfolio" in lead.kinds:
            views = [lead, *(each for each in ablations if lead.name == FULL and each.task == lead.task)]
            yield from (Portfolios(job, judge, views) for judge in job.judges)


class Portfolios:
    """What one judge is shown of one task. Sizes and cuts are fixed on the first of the `views`."""

    def __init__(self, job: Job, judge: Judge, views: Sequence[Variant]) -> None:
        self.judge, self._inputs, self._views = judge, job.inputs, views
        self._task = self._seen(views[0])
        self._packing = Packing(job.attempts, self._task, views[0].view, judge, job.inputs.study.task.seed)

    @property
    def from_notes(self) -> bool:
        return self._packing.needs_notes

    def notes(self) -> Iterator[Note]:
        if self._packing.is_bare:
            where = f" in {self._task.name}" if self._task.name else ""
            yield Note(f"The transcripts{where} are too short to be compared.")
        elif self.from_notes:
            yield Note(
                f"Portfolios do not fit judge {self.judge.name!r}, "
                "so it estimates from its notes on attempts."
            )

    def first_requests(self, texts: Texts) -> Iterator[JudgeRequest]:
        return self._for_notes(texts) if self.from_notes else self._on_attempts(texts)

    def later_requests(self, judgments: pl.LazyFrame, texts: Texts) -> Iterator[JudgeRequest]:
        """The estimates from the notes among these judgments."""
        notes = self._notes_among(judgments)
        for variant in self._views:
            for fold, group in self._numbered_folds():
                labelled = defaultdict(list)
                for model, items in fold.items.items():
                    for number, item in enumerate(items, 1):
                        if (variant.name, model, item) in notes:
                            text, chars = notes[variant.name, model, item]
                            label = f"attempt {number}, of {chars:,} characters"
                            labelled[model].append((label, Rendered(text, 0, len(text), len(text))))
                yield from self._requests(variant, fold, group, labelled, [], texts)

    def _notes_among(self, judgments: pl.LazyFrame) -> dict[tuple[str, str, Item], tuple[str, int]]:
        """By variant, model and item: this judge's notes, and the length of the attempt."""
        where = {"judge": self.judge.name, "domain": self._task.domain, "period": self._task.period}
        first = (pl.col(name).list.first() for name in ("models", "reasons", "chars"))
        rows = judgments.filter(USABLE, kind="notes", **where).select("variant", *ITEM, *first).collect()
        return {
            (variant, model, (benchmark, item_id)): (text, chars)
            for variant, benchmark, item_id, model, text, chars in rows.rows()
        }

    def _for_notes(self, texts: Texts) -> Iterator[JudgeRequest]:
        """Notes that an extended run has are not asked for again."""
        earlier = self._inputs.earlier
        known = self._notes_among(earlier.scan(JUDGMENTS)) if earlier else {}
        prompt, frame = capability_prompt("notes", correct_only=True), framer(texts)
        views = [
            Presentation(
                self._condition(each, "notes", 0, TYPICAL_NOTES), prompt, each.view, self.judge.prompt_room
            )
            for each in self._views
        ]
        groups = count(self._inputs.numbered_before)
        for fold in self._packing.folds[:1]:  # All have the same attempts.
            for (model, _), transcript in self._transcripts(fold):
                item = ItemRenderer({model: transcript}, texts, frame)
                for request in item.requests(views, [(model,)], next(groups), 1):
                    if (request.condition.variant, model, request.item) not in known:
                        yield request

    def _on_attempts(self, texts: Texts) -> Iterator[JudgeRequest]:
        for fold, group in self._numbered_folds():
            transcripts, wording = dict(self._transcripts(fold)), dict[Item, str]()
            for (_, item), transcript in transcripts.items():  # Anchors come first, and so word the tasks.
                wording[item] = wording.get(item) or statement(transcript)
            tasks = [*dict.fromkeys(wording[item] for item in self._task.observed if item in wording)]
            number = {item: tasks.index(text) + 1 for item, text in wording.items()}
            whole = _rendered(transcripts, wording, self._views[0].view, None)
            limit = self._packing.limit(fold, whole, tasks)
            for variant in self._views:
                is_whole = variant is self._views[0] and not limit
                shown = whole if is_whole else _rendered(transcripts, wording, variant.view, limit)
                labelled = defaultdict(list)
                for model, item in sorted(shown, key=lambda attempt: number[attempt[1]]):
                    labelled[model].append((f"task {number[item]}", shown[model, item]))
                yield from self._requests(variant, fold, group, labelled, tasks, texts)

    def _requests(
        self, variant: Variant, fold: Fold, first: int, labelled: _Labelled, tasks: list[str], texts: Texts
    ) -> Iterator[JudgeRequest]:
        @cache  # The anchors stand in every request of the fold.
        def shown(model: str) -> Shown:
            labels, attempts = zip(*labelled[model], strict=True)
            text = texts.add(portfolio(labels, [each.text for each in attempts]), sealed_as="transcript")
            chars, cut = (
                sum(each.content_chars for each in attempts),
                sum(each.cut_chars for each in attempts),
            )
            return Shown(model, 1, text, chars, cut)

        anchors, scale = [model for model in fold.anchors if model in labelled], standardised(self._task)
        values, repeats = tuple(round(scale[model]) for model in anchors), self._inputs.study.run.repeats
        condition = self._condition(
            variant, "portfolio", len(anchors) if len(fold.unknowns) * repeats > 1 else 0
        )
        for group, models in enumerate(fold.unknowns, first):
            if anchors and (unknowns := [model for model in models if model in labelled]):
                around = portfolio_frame(values, len(unknowns), tasks)
                frame = StoredFrame.of(around, EstimatesReader(values, len(unknowns)), texts)
                own = tuple(map(shown, [*anchors, *unknowns]))
                yield from (
                    JudgeRequest(condition, NO_ITEM, frame, own, group, turn) for turn in range(repeats)
                )

    def _numbered_folds(self) -> Iterator[tuple[Fold, int]]:
        """Each with the number of its first group."""
        group = self._inputs.numbered_before
        for fold in self._packing.folds:
            yield fold, group
            group += len(fold.unknowns)

    def _transcripts(self, fold: Fold) -> Iterator[tuple[Attempt, Transcript]]:
        attempts = [(model, item) for model, items in fold.items.items() for item in items]
        rows = (self._packing.rows[model][item] for model, item in attempts)
        return zip(attempts, self._inputs.corpus.load_many(rows), strict=True)

    def _condition(self, variant: Variant, kind: str, shared: int, typical_reply: str = "") -> Condition:
        task = self._task
        return Condition(self.judge, kind, task.domain, task.period, variant.name, shared, typical_reply)

    def _seen(self, lead: Variant) -> Task:
        """The task, with only the models and the items that this judge is to see."""
        task = replace(lead.task, observed=lead.task.observed[: lead.items][:_MOST_ITEMS])
        if earlier := self._inputs.earlier:
            published = frozen_tasks(earlier)[task.domain, task.period].targets
            task = replace(task, targets=tuple(model for model in task.targets if model not in published))
        if self._inputs.study.run.self_judgments == "remove":
            task = trials.dropping(task, trials.selves(task, self.judge.settings.model))
        return task


def _rendered(
    transcripts: Mapping[Attempt, Transcript], wording: Mapping[Item, str], view: View, limit: int | None
) -> dict[Attempt, Rendered]:
    return {
        attempt: render(transcript, view, max_tokens=limit, shown_task=wording[attempt[1]])
        for attempt, transcript in transcripts.items()
    }
