"""The Score job: each transcript alone, on the user's rubric."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Self

import polars as pl

from judge_engine.analysis.draws import basis_of
from judge_engine.analysis.quotes import evidence_table, quote_table
from judge_engine.analysis.score_tables import label_tables, mean_tables, score_rows, with_labels
from judge_engine.analysis.scores import TRANSCRIPT
from judge_engine.analysis.selection import count
from judge_engine.analysis.trusted import Trusted, read_trusted
from judge_engine.config.study import Study
from judge_engine.errors import InputError
from judge_engine.jobs.concluding import concluded, concluding_rounds, undecided
from judge_engine.jobs.grouping import Grouper
from judge_engine.jobs.inputs import Inputs
from judge_engine.jobs.job import FOR_PREDICTING, FOR_RANKING, Job, Results
from judge_engine.jobs.variants import expand
from judge_engine.judging.judgments import Judgments
from judge_engine.judging.prompts import rubric_prompt
from judge_engine.judging.reading import PartRenderer
from judge_engine.judging.requests import Round
from judge_engine.judging.texts import Texts
from judge_engine.runs.notes import Note
from judge_engine.runs.schema import FULL, PANEL
from judge_engine.tasks import sampling
from judge_engine.tasks.attempts import Attempts
from judge_engine.tasks.building import Tasks
from judge_engine.tasks.items import distinct_items
from judge_engine.tasks.roster import require_known
from judge_engine.tasks.task import Task
from judge_engine.transcripts.corpus import Corpus

MAX_SLICES = 200
"""The most values of one field in `by`."""


def score_job(inputs: Inputs) -> "Score":
    rubric, index = inputs.study.rubric, inputs.corpus.index
    assert rubric
    if inputs.rankings or inputs.earlier:
        raise InputError("Scoring needs a judge that is called, and no `extends`: the cache does that work.")
    if not inputs.judges:
        raise InputError("[rubric] needs a judge. Add a [judges.main] table with a provider and a model.")
    prompt = rubric_prompt("rubric", rubric)
    job = Score(
        name="score",
        inputs=inputs,
        tasks=_tasks(index, inputs.study),
        attempts=Attempts(inputs.corpus, index),
        prompts=[prompt],
        trusted=read_trusted(rubric, prompt.criteria, index, selected=bool(inputs.study.data.where))
        if rubric.trusted_labels
        else None,
        slices=_slices(inputs.corpus, rubric.by),
    )
    return expand(job)


def labelled_only(job: Job, folder: Path) -> Job:
    """The same requests for only the labelled transcripts, whose means would say nothing of the rest."""
    assert isinstance(job, Score) and job.trusted
    rows = job.attempts.rows.join(job.trusted.labels, on=TRANSCRIPT, how="semi", maintain_order="left")
    return replace(job.in_folder(folder), attempts=replace(job.attempts, rows=rows), gives_means=False)


@dataclass(eq=False, kw_only=True)
class Score(Job):
    sends_images = True

    trusted: Trusted | None
    slices: pl.DataFrame
    """The fields of `by`, for each `row` of the corpus."""
    gives_means: bool = True

    def in_folder(self, folder: Path) -> Self:
        return replace(self, trusted=self.trusted and self.trusted.also_from(folder))

    def notes(self) -> Iterator[Note]:
        yield from super().notes()
        yield from map(Note, self.trusted.notes if self.trusted else ())

    def first_round(self, texts: Texts) -> Round:
        unsent = Counter[str]()
        asked = Grouper(self, texts, partial(PartRenderer, unsent=unsent)).round()
        asked.notes += _how_read(asked, unsent)
        return asked

    def later_rounds(self, so_far: Judgments) -> Iterator[Round]:
        return concluding_rounds(self, so_far)

    def results(self, judgments: pl.LazyFrame, so_far: Judgments) -> Results:
        if not count(scored := concluded(judgments)):
            return Results()
        criteria, results, basis = self.prompts[0].criteria, Results(answered=True), None
        scores = score_rows(scored, criteria, self._facts())
        if self.trusted:
            basis = basis_of(self.trusted, scores, of_all=self.gives_means)
            scores = with_labels(scores, self.trusted.labels, basis)
            results.tables |= label_tables(scores, scored, self.trusted.labels, basis)
            results.notes += map(Note, basis.notes)
        results.tables["scores"] = scores
        if self.gives_means:
            results.tables |= mean_tables(scores, criteria, self.slices.columns[1:], basis)
        if waiting := count(undecided(judgments)):
            lean = "so the means are of shorter transcripts"
            results.notes.append(Note(f"{waiting:,} readings in parts have no score yet, {lean}."))
        if self.prompts[0].evidence:
            quotes = quote_table(judgments, so_far.saved_texts)
            results.tables |= {"quotes": quotes, "evidence": evidence_table(judgments, quotes)}
        if self.trusted and "validation" not in results.tables:
            results.notes.append(
                Note("No transcript with a trusted label has a score, so nothing is checked or corrected.")
            )
        return results

    def unused_settings(self) -> dict[str, str]:
        comparing = dict.fromkeys(
            ("run.design", "run.list_size", "run.list_order"), "a job that compares models"
        )
        return FOR_PREDICTING | FOR_RANKING | comparing

    def _facts(self) -> pl.DataFrame:
        """Where each transcript came from, and the fields that it is sliced by."""
        facts = self.inputs.corpus.fields([*TRANSCRIPT, "log", "sample_id", "epoch"])
        return facts.hstack(self.slices.drop(facts.columns, strict=False)).drop("row")


def _slices(corpus: Corpus, by: tuple[str, ...]) -> pl.DataFrame:
    try:
        fields = corpus.fields(by)
    except InputError as error:
        raise InputError(f"[rubric] by: {error}") from error
    for name in by:
        if (values := fields[name].n_unique()) > MAX_SLICES:
            raise InputError(
                f"[rubric] by: {name} has {values:,} values, and at most {MAX_SLICES} can be slices. "
                "Choose a coarser field, or group scores.parquet yourself."
            )
    return fields


def _how_read(asked: Round, unsent_images: Counter[str]) -> Iterator[Note]:
    divided: dict[str, list[int]] = {}
    for request in asked.requests:
        own = request.excerpt
        if own.part == 1 and own.parts and request.condition.variant == FULL and not request.repeat:
            divided.setdefault(request.condition.judge.name, []).append(own.parts)
    for judge, parts in divided.items():
        yield Note(
            f"Judge {judge!r} reads what is too long for it in parts, and then decides from its notes: "
            f"{len(parts):,} of the transcripts, in {sum(parts):,} parts."
        )
    for judge, images in (+unsent_images).items():
        yield Note(
            f"Judge {judge!r} sees only a placeholder for {images:,} of the embedded images. It is sent "
            "those that are not too large, if it is known to take images or has `images = true`.",
            "unseen",
        )


def _tasks(index: pl.DataFrame, study: Study) -> Tasks:
    """Every transcript, unless `[task]` names fewer targets, domains or items."""
    if PANEL in study.judges:
        raise InputError(f"The name of [judges.{PANEL}] is reserved for the mean of all. Choose another.")
    settings, tasks = study.task, []
    require_known("targets", settings.targets, set(index["model"].unique()))
    require_known("domains", settings.domains, set(index["domain"].unique()))
    most = settings.items if "items" in settings.model_fields_set else None
    for domain in sorted(settings.domains or index["domain"].unique()):
        own = index.filter(pl.col("model").is_in(settings.targets) | (not settings.targets), domain=domain)
        items = tuple(sampling.by_benchmark(distinct_items(own).rows(), settings.seed))
        models = tuple(own["model"].unique().sort())
        if models:
            tasks.append(Task(domain=domain, targets=models, easy=items, observed=items[:most]))
    if not tasks:
        raise InputError("[task] targets have no transcript in those domains. Name others.")
    return Tasks(tasks=tuple(tasks))
