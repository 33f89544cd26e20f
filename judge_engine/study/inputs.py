"""All that a study starts from: its corpus, tasks, judges and forms, checked before anything is paid for."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property, partial
from typing import cast

import polars as pl

from judge_engine.config.reading import ReadSettings
from judge_engine.config.study import Study
from judge_engine.engine.calls import Judge
from judge_engine.engine.cluster import map_files
from judge_engine.errors import InputError, suggest
from judge_engine.judging.forms import Form, Kind, capability_form, criteria_of, rubric_form
from judge_engine.judging.recorded import read_rankings
from judge_engine.protocols.registry import PROTOCOLS
from judge_engine.providers.registry import make_provider
from judge_engine.runs.reader import Run, open_run
from judge_engine.runs.schema import CHOSEN, Job
from judge_engine.study.extending import extended_tasks, inherit
from judge_engine.study.scoring import read_trusted, scoring_tasks
from judge_engine.tasks.building import Tasks, build_tasks
from judge_engine.tasks.items import ITEM, item_frame, starts_run
from judge_engine.tasks.task import Item, Task
from judge_engine.transcripts.corpus import Corpus, open_corpus
from judge_engine.transcripts.models import read_models, withholding
from judge_engine.transcripts.views import FULL, View

JUDGED = ("listwise", "pairwise", "absolute")
_DEFAULT_PROTOCOLS = ("baseline", "accuracy", "listwise", "combined")


@dataclass(frozen=True, eq=False)
class Inputs:
    study: Study
    job: Job
    corpus: Corpus
    models: pl.DataFrame | None
    tasks: Tasks
    protocols: tuple[str, ...]
    forms: tuple[Form, ...]
    judges: tuple[Judge, ...]
    """Those that are called. The recorded ones are in `rankings`."""
    rankings: dict[str, pl.DataFrame]
    earlier: Run | None
    trusted: pl.DataFrame | None

    @property
    def headline(self) -> str:
        """The protocol that gives the answer. It depends on the study file alone."""
        ranked = sorted(self.protocols, key=lambda name: (name != "combined", _standing(name)))
        return ranked[0] if self.job in ("backtest", "predict") else ""

    @property
    def headline_judge(self) -> str:
        if not (self.headline and self.needs_judge(self.headline)):
            return ""
        return self.judge_names[0] if len(self.judge_names) == 1 else CHOSEN

    def needs_judge(self, protocol: str) -> bool:
        return PROTOCOLS[protocol].needs in (*JUDGED, "any") and bool(self.judge_names)

    @property
    def judge_names(self) -> list[str]:
        return [judge.name for judge in self.judges] + list(self.rankings)

    @property
    def correct_only(self) -> bool:
        return self.job in ("backtest", "predict")

    @cached_property
    def first_attempts(self) -> pl.DataFrame:
        """The index is sorted by model and item. `unique` would copy the whole of it."""
        return self.corpus.index.filter(starts_run("model", *ITEM))

    def attempts(self, task: Task, items: Collection[Item]) -> pl.DataFrame:
        """The task's models' first attempts at these items. The Score job takes every attempt."""
        index = self.corpus.index if self.job == "score" else self.first_attempts
        own = index.filter(pl.col("model").is_in(task.models), domain=task.domain)
        # A join copies every column. A filter that keeps all rows, as is usual, copies none.
        wanted = item_frame(items).with_columns(wanted=True)
        return own.filter(own.select(ITEM).join(wanted, on=ITEM, how="left", maintain_order="left")["wanted"])

    def observed(self, task: Task) -> pl.DataFrame:
        """The attempts whose text is read."""
        attempts, correct = self.attempts(task, task.observed), pl.col("correct")
        if self.job == "rank":  # Among a model's scored attempts, one without an outcome ended in an error.
            return attempts.filter(correct.is_not_null() | correct.is_null().all().over("model", "benchmark"))
        return attempts.filter(correct) if self.correct_only else attempts

    def withheld(self, task: Task) -> list[str]:
        """The models whose hidden reasoning is why the task shows nobody's."""
        if self.study.rubric or self.study.run.withheld_reasoning == "keep":
            return []
        own = self.corpus.index.filter(pl.col("model").is_in(task.models), domain=task.domain)
        return withholding(own, self.models)

    def view(self, task: Task, view: View = FULL) -> View:
        return view.without_reasoning() if self.withheld(task) else view


def gather(study: Study) -> Inputs:
    earlier = open_run(study.task.extends) if study.task.extends else None
    study = inherit(study, earlier) if earlier else study
    data, rubric = study.data, study.rubric
    protocols = _protocols(study)
    kinds = [cast(Kind, kind) for kind in JUDGED if any(PROTOCOLS[name].needs == kind for name in protocols)]
    comparisons = [kind for kind in kinds if kind != "absolute"]
    live = {name: judge for name, judge in study.judges.items() if judge.provider != "recorded"}
    judges = tuple(Judge(name, make_provider(settings), settings) for name, settings in live.items())
    forms = [rubric_form(kind, rubric) for kind in comparisons or ["rubric"]] if rubric else []

    reading = ReadSettings(**{name: getattr(data, name) for name in ReadSettings.model_fields})
    corpus = data.transcripts
    if not isinstance(corpus, Corpus):
        workers = partial(map_files, study.run.scheduler) if study.run.scheduler else None
        corpus = open_corpus(corpus, reading, map_files=workers)
    models = None if data.models is None else read_models(data.models)
    rankings = {
        name: read_rankings(judge.file, corpus.index) for name, judge in study.judges.items() if judge.file
    }

    job: Job
    if rubric and (study.task.period or study.task.references):
        raise InputError(
            "[rubric] scores or ranks, and predicts nothing. Remove [task] period and references."
        )
    if rubric and not comparisons:
        if rankings or earlier:
            raise InputError(
                "Scoring needs a judge that is called, and no `extends`: the cache does that work."
            )
        job, tasks = "score", scoring_tasks(corpus.index, study)
    else:
        if earlier:
            tasks = extended_tasks(earlier, corpus.index, study.task.targets)
        else:
            tasks = build_tasks(
                corpus.index, None if rubric else models, study.task, observed=recorded(rankings)
            )
        job = min(task.job for task in tasks.tasks)  # One task with a truth makes it a backtest.

    if job == "rank" and not (comparisons and study.judges):
        raise InputError(
            "No model has a capability, so they can only be ranked, which needs a judge and the listwise or "
            "pairwise protocol. Add those, or give [task] a period, or the models table a capability column."
        )
    if job != "score" and all(len(set(task.capability)) == 1 for task in tasks.tasks):
        raise InputError("Every reference has the same capability. Add a stronger or a weaker one.")
    if job == "score" and not judges:
        raise InputError("[rubric] needs a judge. Add a [judges.main] table with a provider and a model.")
    if not rubric:
        forms = [
            capability_form(kind, correct_only=job != "rank")
            for kind in (comparisons if job == "rank" else kinds)
        ]
    trusted = None
    if rubric and rubric.trusted_labels:
        trusted = read_trusted(rubric.trusted_labels, criteria_of(rubric), corpus.index)
    judges = judges if forms else ()
    return Inputs(
        study, job, corpus, models, tasks, protocols, tuple(forms), judges, rankings, earlier, trusted
    )


def recorded(rankings: dict[str, pl.DataFrame]) -> set[Item]:
    return {item for rows in rankings.values() for item in rows.select(ITEM).unique().rows()}


def _protocols(study: Study) -> tuple[str, ...]:
    if study.run.protocols is None:
        if study.rubric:
            return ()
        return tuple(
            name for name in _DEFAULT_PROTOCOLS if study.judges or PROTOCOLS[name].needs not in JUDGED
        )
    names = tuple(dict.fromkeys(study.run.protocols))
    for name in names:
        if name not in PROTOCOLS:
            raise InputError(f"[run] protocols: there is no protocol {name!r}. {suggest(name, PROTOCOLS)}")
        if PROTOCOLS[name].needs in JUDGED and not study.judges:
            raise InputError(
                f"The {name} protocol needs a judge. Add [judges.main] with a provider and a model."
            )
        if PROTOCOLS[name].needs == "embeddings" and not study.embeddings:
            raise InputError(f"The {name} protocol needs an [embeddings] table with a provider and a model.")
    if "combined" in names and study.judges and not any(PROTOCOLS[name].needs in JUDGED for name in names):
        return (*names, "listwise")
    return names


def _standing(protocol: str) -> int:
    order = (*JUDGED, "any", "outcomes", "embeddings", "features", None)
    return order.index(PROTOCOLS[protocol].needs)
