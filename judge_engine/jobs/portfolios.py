"""The portfolio protocol's requests: on the attempts themselves or, where those do not fit, on notes."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean

import polars as pl
from msgspec.structs import replace

from judge_engine.analysis import trials
from judge_engine.analysis.selection import USABLE
from judge_engine.analysis.variants import ABLATIONS, Variant
from judge_engine.engine.calls import Judge
from judge_engine.jobs import folds
from judge_engine.jobs.folds import Fold, Size
from judge_engine.jobs.job import Job
from judge_engine.judging import portfolios
from judge_engine.judging.items import MIN_ROOM, SEAL_TOKENS, ItemRenderer, Presentation, framer, no_room
from judge_engine.judging.portfolios import TYPICAL_NOTES, EstimatesReader
from judge_engine.judging.prompts import capability_prompt
from judge_engine.judging.requests import Condition, JudgeRequest, Shown, StoredFrame
from judge_engine.judging.texts import Texts
from judge_engine.protocols.portfolio import standardised
from judge_engine.runs.schema import FULL
from judge_engine.tasks.extension import frozen_tasks
from judge_engine.tasks.items import ITEM
from judge_engine.tasks.task import NO_ITEM, Item, Task
from judge_engine.transcripts.rendering import Rendered, render, statement
from judge_engine.transcripts.tokens import estimate_tokens

_USUAL_ROOM, _MOST_ROOM = 120_000, 200_000
"""Tokens in one request: where the judge's context is unknown, and however large it is."""
_MOST_ITEMS = 500
"""More than the folds can draw on."""
_PROMPT_TOKENS = estimate_tokens("".join(portfolios.portfolio_frame([50], 1, []).stretches))
_MODEL_TOKENS = SEAL_TOKENS + estimate_tokens("\n\nAnchor 10, capability 50:\n")
_LABEL_TOKENS = estimate_tokens("\n\n[attempt 10, of 1,000,000 characters]\n")
_NOTE_TOKENS = portfolios.NOTE_CHARS // 3

_Attempt = tuple[str, Item]
"""A model and an item."""


def portfolio_sets(job: Job) -> list["Portfolios"]:
    """One for each judge and each variant that decides what is shown. Ablations see their `full`'s."""
    sets = []
    for lead in job.variants:
        if lead.experiment in ABLATIONS or "portfolio" not in lead.kinds:
            continue
        views = [each for each in job.variants if each.task == lead.task and each.experiment in ABLATIONS]
        views = [lead, *(each for each in views if lead.name == FULL and each.source is None)]
        sets += [Portfolios(job, judge, views) for judge in job.judges]
    return sets


@dataclass(eq=False)
class Portfolios:
    """What one judge is shown of one task. Sizes and cuts are fixed on the first of the `views`."""

    job: Job
    judge: Judge
    views: Sequence[Variant]

    @property
    def from_notes(self) -> bool:
        return self._size is None

    def first_requests(self, texts: Texts) -> Iterator[JudgeRequest]:
        return self._notes(texts) if self.from_notes else self._direct(texts)

    def later_requests(self, judgments: pl.LazyFrame, texts: Texts) -> Iterator[JudgeRequest]:
        """The estimates from the notes among these judgments."""
        task = self._task
        own = judgments.filter(
            USABLE, kind="notes", judge=self.judge.name, domain=task.domain, period=task.period
        )
        first = (pl.col(name).list.first() for name in ("models", "reasons", "chars"))
        rows = own.select("variant", *ITEM, *first).collect()
        for variant in self.views:
            notes = {
                (model, (benchmark, item_id)): (f"of {chars:,} characters", Rendered(text, 0, 0, len(text)))
                for _, benchmark, item_id, model, text, chars in rows.filter(variant=variant.name).rows()
            }
            group = self.job.inputs.numbered_before
            for fold in self._note_folds:
                labelled = {
                    model: [
                        (f"attempt {number}, {found[0]}", found[1])
                        for number, item in enumerate(items, 1)
                        if (found := notes.get((model, item)))
                    ]
                    for model, items in fold.items.items()
                }
                yield from self._requests(variant, fold, labelled, [], texts, group)
                group += len(fold.unknowns)

    def _direct(self, texts: Texts) -> Iterator[JudgeRequest]:
        assert self._size
        corpus, group = self.job.attempts.corpus, self.job.inputs.numbered_before
        for fold in self._direct_folds(self._size):
            attempts = [(model, item) for model, items in fold.items.items() for item in items]
            loaded = dict(zip(attempts, corpus.load_many(self._rows[m][i] for m, i in attempts), strict=True))
            wording: dict[Item, str] = {}
            for (_, item), transcript in loaded.items():  # Anchors come first, and so word the tasks.
                wording[item] = wording.get(item) or statement(transcript)
            tasks = [*dict.fromkeys(wording[item] for item in self._task.observed if item in wording)]
            number, limit = {item: tasks.index(text) + 1 for item, text in wording.items()}, None
            for variant in self.views:
                while True:
                    shown = {
                        key: render(transcript, variant.view, max_tokens=limit, shown_task=wording[key[1]])
                        for key, transcript in loaded.items()
                    }
                    if (
                        limit
                        or variant is not self.views[0]
                        or not (limit := self._limit(fold, shown, tasks))
                    ):
                        break
                labelled = defaultdict(list)
                for key in sorted(shown, key=lambda key: number[key[1]]):
                    labelled[key[0]].append((f"task {number[key[1]]}", shown[key]))
                yield from self._requests(variant, fold, labelled, tasks, texts, group)
            group += len(fold.unknowns)

    def _notes(self, texts: Texts) -> Iterator[JudgeRequest]:
        prompt, frame, group = (
            capability_prompt("notes", correct_only=True),
            framer(texts),
            self.job.inputs.numbered_before,
        )
        views = [
            Presentation(
                self._condition(variant, "notes", typical_reply=TYPICAL_NOTES),
                prompt,
                variant.view,
                self.judge.prompt_room,
            )
            for variant in self.views
        ]
        for model, items in sorted(self._note_folds[0].items.items()) if self._note_folds else ():
            for transcript in self.job.attempts.corpus.load_many(self._rows[model][item] for item in items):
                yield from ItemRenderer({model: transcript}, texts, frame).requests(
                    views, [(model,)], group, 1
                )
                group += 1

    def _requests(
        self,
        variant: Variant,
        fold: Fold,
        labelled: Mapping[str, Sequence[tuple[str, Rendered]]],
        tasks: list[str],
        texts: Texts,
        first_group: int,
    ) -> Iterator[JudgeRequest]:
        def shown(model: str) -> Shown:
            attempts = labelled[model]
            text = portfolios.portfolio([(label, each.text) for label, each in attempts])
            chars = (
                sum(getattr(each, name) for _, each in attempts) for name in ("content_chars", "cut_chars")
            )
            return Shown(model, 1, texts.add(text, sealed_as="transcript"), *chars)

        anchors = [model for model in fold.anchors if labelled.get(model)]
        values = tuple(round(standardised(self._task)[model]) for model in anchors)
        repeats = self.job.inputs.study.run.repeats
        shared = len(anchors) if len(fold.unknowns) > 1 or repeats > 1 else 0
        condition = self._condition(variant, "portfolio", shared_texts=shared)
        for group, models in enumerate(fold.unknowns, first_group):
            if (unknowns := [model for model in models if labelled.get(model)]) and anchors:
                around = portfolios.portfolio_frame(values, len(unknowns), tasks)
                frame = StoredFrame.of(around, EstimatesReader(values, len(unknowns)), texts)
                own = tuple(map(shown, [*anchors, *unknowns]))
                yield from (
                    JudgeRequest(condition, NO_ITEM, frame, own, group, turn) for turn in range(repeats)
                )

    def _condition(
        self, variant: Variant, kind: str, *, shared_texts: int = 0, typical_reply: str = ""
    ) -> Condition:
        task = self._task
        return Condition(
            self.judge, kind, task.domain, task.period, variant.name, shared_texts, typical_reply
        )

    def _limit(self, fold: Fold, shown: Mapping[_Attempt, Rendered], tasks: list[str]) -> int | None:
        """The most tokens of one attempt at which every request of the fold fits. None if all fit whole."""
        needs = {key: estimate_tokens(each.text) for key, each in shown.items()}
        room = self._room - sum(estimate_tokens(task) + _LABEL_TOKENS for task in tasks)
        limits = []
        for unknowns in fold.unknowns:
            models = {*fold.anchors, *unknowns}
            own = sorted(need for (model, _), need in needs.items() if model in models)
            left = room - len(models) * _MODEL_TOKENS - len(own) * _LABEL_TOKENS
            for done, need in enumerate(own):  # The short ones leave their room to the long ones.
                if need > (share := left // (len(own) - done)):
                    limits.append(share)
                    break
                left -= need
        if limits and min(limits) < MIN_ROOM // 4:
            raise no_room(self._condition(self.views[0], "portfolio"), "a portfolio")
        return min(limits, default=None)

    @cached_property
    def _task(self) -> Task:
        """With only the models and the items that this judge is to see."""
        lead, inputs = self.views[0], self.job.inputs
        task = replace(lead.task, observed=lead.task.observed[: lead.items][:_MOST_ITEMS])
        if inputs.earlier:
            published = frozen_tasks(inputs.earlier)[task.domain, task.period].targets
            task = replace(task, targets=tuple(model for model in task.targets if model not in published))
        if inputs.study.run.self_judgments == "remove":
            task = trials.dropping(task, trials.selves(task, self.judge.settings.model))
        return task

    @cached_property
    def _observed(self) -> pl.DataFrame:
        return self.job.attempts.observed(self._task)

    @cached_property
    def _rows(self) -> dict[str, dict[Item, int]]:
        """The corpus's row for each model's attempt at each item."""
        rows: defaultdict[str, dict[Item, int]] = defaultdict(dict)
        for model, benchmark, item_id, row in self._observed.select("model", *ITEM, "row").rows():
            rows[model][benchmark, item_id] = row
        return dict(rows)

    @cached_property
    def _tokens(self) -> dict[_Attempt, float]:
        """About how many each attempt takes, with its share of the tasks, judging by two of each model."""
        chars = pl.sum_horizontal("^.*_chars$")
        sample = self._observed.group_by("model", maintain_order=True).head(2)
        attempts = tasks = 0
        for transcript in self.job.attempts.corpus.load_many(sample["row"]):
            wording = statement(transcript)
            attempts += estimate_tokens(render(transcript, self.views[0].view, shown_task=wording).text)
            tasks += estimate_tokens(wording)
        rate = attempts / max(1, sample.select(chars.sum()).item())
        # There are a few times as many tasks as one model has attempts, so they weigh as three more models.
        share = 3 * tasks / max(1, sample.height * len(self._rows))
        # The few longest are cut if need be, so they do not decide.
        rows = self._observed.select(
            "model", *ITEM, rate * chars.clip(upper_bound=chars.quantile(0.95)) + share
        )
        return {(model, (benchmark, item_id)): tokens for model, benchmark, item_id, tokens in rows.rows()}

    @cached_property
    def _size(self) -> Size | None:
        """None if the attempts are too long."""
        tokens = fmean(self._tokens.values() or [0])
        return self._size_for(tokens) or (None if tokens > _NOTE_TOKENS else self._squeezed(tokens))

    def _direct_folds(self, least: Size) -> Iterator[Fold]:
        """Each with as many attempts as fit, since some items have far longer ones than others."""
        counts = range(folds.attempts_wanted(len(self._task.observed)), least.attempts, -1)
        sizes = [*(Size(count, least.models) for count in counts), least]
        for options in zip(
            *(folds.folds(self._task, self._rows, size, self._seed) for size in sizes), strict=True
        ):
            yield next(filter(self._fits, options), options[-1])

    def _fits(self, fold: Fold) -> bool:
        needs = {
            model: _MODEL_TOKENS + sum(self._tokens[model, item] + _LABEL_TOKENS for item in items)
            for model, items in fold.items.items()
        }
        return all(
            sum(needs[model] for model in (*fold.anchors, *own)) <= self._room for own in fold.unknowns
        )

    @cached_property
    def _note_folds(self) -> list[Fold]:
        """Notes are dear to write and cheap to read, so every fold reads the same ones."""
        size = self._size_for(_NOTE_TOKENS, folds.MOST_ATTEMPTS) or self._squeezed(_NOTE_TOKENS)
        return folds.folds(self._task, self._rows, size, self._seed, same_items=True)

    def _size_for(self, tokens: float, wanted: int | None = None) -> Size | None:
        items = len(self._task.observed)
        return folds.size_within(
            self._capacity(tokens), len(self._rows) or 1, min(items, wanted or folds.attempts_wanted(items))
        )

    def _squeezed(self, tokens: float) -> Size:
        """For a very small context."""
        if (capacity := self._capacity(tokens + _MODEL_TOKENS)) < 3:
            raise no_room(self._condition(self.views[0], "portfolio"), "a portfolio")
        attempts = max(1, capacity // 8)
        return Size(attempts, capacity // attempts)

    def _capacity(self, tokens: float) -> int:
        return int(self._room / (tokens + _LABEL_TOKENS + _MODEL_TOKENS / folds.FEWEST_ATTEMPTS))

    @property
    def _room(self) -> int:
        return min(self.judge.prompt_room or _USUAL_ROOM, _MOST_ROOM) - _PROMPT_TOKENS - 64

    @property
    def _seed(self) -> int:
        return self.job.inputs.study.task.seed
