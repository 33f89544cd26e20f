"""What the Predict and Rank jobs share: they compare models, on each one's first attempt at an item."""

from abc import ABC
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import polars as pl

from judge_engine.analysis.diagnostics import diagnose
from judge_engine.analysis.selection import USABLE, count
from judge_engine.analysis.trend import timeline
from judge_engine.jobs.job import Job
from judge_engine.judging.judgments import Judgments
from judge_engine.judging.recorded import as_judgments
from judge_engine.protocols.portfolio import PORTFOLIO
from judge_engine.runs.notes import Note
from judge_engine.runs.schema import FULL, JUDGMENTS
from judge_engine.tasks.items import ITEM
from judge_engine.tasks.task import NO_ITEM

_CELL = ["judge", "domain", "period", *ITEM]


@dataclass(eq=False, kw_only=True)
class Comparing(Job, ABC):
    def known(self) -> Iterator[pl.LazyFrame | Note]:
        """The judgments of the run that is extended, and those of recorded judges."""
        if earlier := self.inputs.earlier:
            yield earlier.scan(JUDGMENTS).filter(pl.col("kind") != "recorded").with_columns(cached=True)
        for name, rankings in self.inputs.rankings.items():
            used: set[int] = set()
            for number, task in enumerate(self.tasks.tasks, 1):
                labels = {"domain": task.domain, "period": task.period, "variant": FULL, "judge": name}
                rows = as_judgments(rankings, self.attempts.observed(task)).with_columns(
                    **{column: pl.lit(label) for column, label in labels.items()},
                    id=pl.format("{}-{}-{}", pl.lit(name), number, "group"),
                    kind=pl.lit("recorded"),
                    repeat=0,
                )
                used.update(rows["group"])
                yield rows.lazy()
            if unused := rankings["group"].n_unique() - len(used):
                yield Note(
                    f"{unused:,} groups of judge {name!r} are unused: too few transcripts are eligible."
                )

    def unused_settings(self) -> dict[str, str]:
        kinds = {prompt.kind for prompt in self.prompts}
        needs = {"run.design": "pairwise", "run.list_size": "listwise", "run.list_order": "listwise"}
        return {
            key: f"the {kind} protocol and a judge to call"
            for key, kind in needs.items()
            if kind not in kinds
        }

    def overview(self) -> dict[str, pl.DataFrame]:
        return super().overview() | {"timeline": self.timeline}

    @cached_property
    def timeline(self) -> pl.DataFrame:
        models, tasks = self.inputs.models, self.tasks.tasks
        return pl.DataFrame() if models is None else timeline(models, {m for t in tasks for m in t.targets})

    def balanced(self, judgments: pl.LazyFrame, so_far: Judgments) -> pl.LazyFrame:
        """Of a run that stopped early, only the whole items, which favour no model."""
        cells = {
            (each.condition.judge.name, each.condition.domain, each.condition.period, *each.item)
            for each in so_far.unreached
            if each.item != NO_ITEM
        }
        if self.inputs.earlier or not cells:
            return judgments
        partial = pl.LazyFrame(list(cells), _CELL, orient="row")
        whole = judgments.join(partial, on=_CELL, how="anti", maintain_order="left")
        return whole if count(whole) else judgments

    def diagnostics(self, judgments: pl.LazyFrame) -> pl.DataFrame:
        compared = judgments.filter(USABLE, ~pl.col("kind").is_in(PORTFOLIO), variant=FULL).select(
            "judge", *ITEM, "models", "ranks", "score", "chars"
        )
        judge_models = {name: self.inputs.study.judges[name].model for name in self.judge_names}
        return diagnose(compared.collect(), self._with_abilities(), judge_models)

    def _with_abilities(self) -> pl.DataFrame | None:
        """The models table, where a backtest's `capability` is each model's mean ability over the tasks."""
        models = self.inputs.models
        if self.tasks.abilities.is_empty():
            return models
        abilities = self.tasks.abilities.group_by("model").agg(capability=pl.col("ability").mean())
        if models is None:
            return abilities.with_columns(family=pl.lit(None, pl.String))
        families = models.group_by("model").agg(pl.col("family").drop_nulls().first())
        return abilities.join(families, on="model", how="left")
