"""What every job is: rounds of requests, and the results that their judgments give."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import ClassVar, Self, final

import polars as pl

from judge_engine.analysis.channels import channel_shares
from judge_engine.analysis.remarks import Remark
from judge_engine.analysis.variants import Variant
from judge_engine.engine.calls import Judge
from judge_engine.jobs.inputs import Inputs
from judge_engine.judging.judgments import Judgments
from judge_engine.judging.prompts import Prompt
from judge_engine.judging.requests import Round
from judge_engine.judging.texts import Texts
from judge_engine.runs.notes import Note
from judge_engine.runs.schema import JobName
from judge_engine.saturation.separation import separation
from judge_engine.tasks.attempts import Attempts, outcomes
from judge_engine.tasks.building import Tasks
from judge_engine.tasks.roster import note
from judge_engine.tasks.task import Task
from judge_engine.transcripts.models import withholding

FOR_PREDICTING = dict.fromkeys(
    [
        *("run.interval_width", "run.round_items", "run.self_judgments", "embeddings"),
        *("task.easy_top", "task.distance", "task.irt", "task.irt_models", "task.bounds"),
    ],
    "a job that predicts capability",
)
FOR_RANKING = {"task.versus": "a job that ranks models"}


@dataclass
class Results:
    tables: dict[str, pl.DataFrame] = field(default_factory=dict)
    notes: list[Note] = field(default_factory=list)
    remarks: list[Remark] = field(default_factory=list)
    answered: bool = False
    """Whether the tables hold the job's own answer."""
    reasons: list[Note] = field(default_factory=list)
    """Why they are not complete, beyond any judgment that is missing."""


@dataclass(eq=False, kw_only=True)
class Job(ABC):
    """It keeps no state of a run: its rounds follow from the seed and the judgments, so a rerun is free."""

    sends_images: ClassVar[bool] = False

    name: JobName
    inputs: Inputs
    tasks: Tasks
    attempts: Attempts
    prompts: Sequence[Prompt]
    protocols: tuple[str, ...] = ()
    variants: list[Variant] = field(default_factory=list)
    remarks: list[Remark] = field(default_factory=list)
    """On the variants, and on those that the study asks for in vain."""

    @abstractmethod
    def first_round(self, texts: Texts) -> Round:
        """The requests that depend on no reply. Their texts go into `texts`."""

    def later_rounds(self, so_far: Judgments) -> Iterator[Round]:
        """Rounds that depend on replies. `so_far` holds each one's judgments before the next is asked for."""
        return iter(())

    @final
    def rounds(self, first: Round, so_far: Judgments) -> Iterator[Round]:
        """Every round, for a plan and for a run alike. The caller adds each one's outcomes to `so_far`."""
        for known in self.known():
            so_far.include(known)
        for asked in chain([first], self.later_rounds(so_far)):
            so_far.kinds |= {request.condition.kind for request in asked.requests}
            so_far.expect(asked)
            yield asked

    def known(self) -> Iterator[pl.LazyFrame | Note]:
        """The judgments that a run starts with, and notes on them."""
        return iter(())

    def in_folder(self, folder: Path) -> Self:
        """The job, with whatever its results need of the run folder."""
        return self

    @abstractmethod
    def results(self, judgments: pl.LazyFrame, so_far: Judgments) -> Results:
        """The job's tables. `judgments` are those of `so_far`, as saved."""

    @abstractmethod
    def unused_settings(self) -> dict[str, str]:
        """The keys that would change nothing, such as `run.design`, each with what it needs."""

    @property
    def headline(self) -> tuple[str, str]:
        """The protocol and the judge whose predictions are the answer, if the job predicts."""
        return "", ""

    @property
    def judges(self) -> Sequence[Judge]:
        """Those that are called."""
        return self.inputs.judges if self.prompts else ()

    @property
    def judge_names(self) -> list[str]:
        return [judge.name for judge in self.judges] + list(self.inputs.rankings)

    def withheld(self, task: Task) -> list[str]:
        """The models whose hidden reasoning is why the task shows nobody's."""
        study, index = self.inputs.study, self.inputs.corpus.index
        if study.rubric or study.run.withheld_reasoning == "keep":
            return []
        own = index.filter(pl.col("model").is_in(task.models), domain=task.domain)
        return withholding(own, self.inputs.models)

    def overview(self) -> dict[str, pl.DataFrame]:
        """The tables that rest on no judgment."""
        observed = map(self.attempts.observed, self.tasks.tasks)
        return {
            "separation": separation(self.inputs.corpus.index),
            "channels": channel_shares(observed),
            "attempts": outcomes(
                self.inputs.corpus.index, self.tasks.tasks, frozen=bool(self.inputs.earlier)
            ),
        }

    def notes(self) -> Iterator[Note]:
        """What is known before anything is rendered."""
        corpus = self.inputs.corpus
        yield from (Note(text, "skipped_file", forwardable=False) for text in corpus.skipped_notes)
        yield from map(Note, [*corpus.reading_notes, *self.tasks.notes, *map(str, self.tasks.skipped)])
        for task in self.tasks.tasks:
            where = f" in {task.name}" if task.name else ""
            why = f'Judges see no reasoning{where}, unless [run] withheld_reasoning = "keep".'
            yield from map(Note, note(f"{why} It was withheld by", self.withheld(task)))
        yield from self._unseen_media()
        for judge in () if self.inputs.earlier else self.judges:  # An extension may not change it.
            if judge.provider.host and judge.provider.context_tokens is None:
                yield Note(
                    f"Judge {judge.name!r} has no known context, so a request may be too long for it. "
                    "Set its context_tokens."
                )
        if self.inputs.study.judges and not self.judge_names:
            yield Note("None of the protocols needs a judge, so none is called.")

    def _unseen_media(self) -> Iterator[Note]:
        media = pl.sum_horizontal("other_media", *["images"] * (not self.sends_images)).alias("media")
        if self.judges and self.inputs.corpus.index.select(media.sum()).item():
            observed = pl.concat(map(self.attempts.observed, self.tasks.tasks)).unique("row")
            if len(counts := observed.select(media).filter(pl.col("media") > 0)["media"]):
                yield Note(
                    f"Judges see only a placeholder for {counts.sum():,} images or other media, in "
                    f"{len(counts):,} of {len(observed):,} transcripts.",
                    "unseen",
                )
