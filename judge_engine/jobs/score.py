"""The Score job: each transcript alone, on the user's rubric."""

from dataclasses import dataclass

import polars as pl

from judge_engine.analysis.score_tables import score_tables
from judge_engine.analysis.selection import count
from judge_engine.analysis.trusted import read_trusted
from judge_engine.config.study import Study
from judge_engine.errors import InputError
from judge_engine.jobs.grouping import Grouper
from judge_engine.jobs.inputs import Inputs
from judge_engine.jobs.job import FOR_PREDICTING, FOR_RANKING, Job, Results
from judge_engine.jobs.variants import expand
from judge_engine.judging.judgments import Judgments
from judge_engine.judging.prompts import rubric_prompt
from judge_engine.judging.requests import Round
from judge_engine.judging.texts import Texts
from judge_engine.runs.notes import Note
from judge_engine.runs.schema import PANEL
from judge_engine.tasks import sampling
from judge_engine.tasks.attempts import Attempts
from judge_engine.tasks.building import Tasks
from judge_engine.tasks.items import distinct_items
from judge_engine.tasks.roster import require_known
from judge_engine.tasks.task import Task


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
        trusted=read_trusted(rubric.trusted_labels, prompt.criteria, index)
        if rubric.trusted_labels
        else None,
    )
    return expand(job)


@dataclass(eq=False, kw_only=True)
class Score(Job):
    trusted: pl.DataFrame | None

    def first_round(self, texts: Texts) -> Round:
        return Grouper(self, texts).round()

    def results(self, judgments: pl.LazyFrame, so_far: Judgments) -> Results:
        if not count(judgments):
            return Results()
        results = Results(score_tables(judgments, self.prompts[0].criteria, self.trusted), answered=True)
        if self.trusted is not None and results.tables["trusted_agreement"].is_empty():
            results.notes.append(
                Note("No transcript with a trusted label has a score, so nothing is checked or corrected.")
            )
        return results

    def unused_settings(self) -> dict[str, str]:
        comparing = dict.fromkeys(("run.design", "run.list_size"), "a job that compares models")
        return FOR_PREDICTING | FOR_RANKING | comparing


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
            tasks.append(Task(job="rank", domain=domain, targets=models, easy=items, observed=items[:most]))
    if not tasks:
        raise InputError("[task] targets have no transcript in those domains. Name others.")
    return Tasks(tasks=tuple(tasks))
