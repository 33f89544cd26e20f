"""The Predict job: new models' capability, from correct attempts. With their truth, it is a backtest."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import polars as pl

from judge_engine.analysis.differences import difference_tables, scales
from judge_engine.analysis.fitting import Fitter
from judge_engine.analysis.predictions import all_fits, headline, prediction_tables
from judge_engine.analysis.problem import Problem
from judge_engine.analysis.variants import Variant
from judge_engine.engine.calls import Judge
from judge_engine.errors import InputError
from judge_engine.jobs import embedding
from judge_engine.jobs.comparing import Comparing
from judge_engine.jobs.grouping import Grouper, Target
from judge_engine.jobs.inputs import Inputs
from judge_engine.jobs.job import FOR_RANKING, Results
from judge_engine.jobs.portfolios import Portfolios, portfolio_sets
from judge_engine.jobs.variants import expand
from judge_engine.judging.judgments import Judgments
from judge_engine.judging.prompts import capability_prompt
from judge_engine.judging.requests import Round
from judge_engine.judging.texts import Texts
from judge_engine.protocols.registry import PROTOCOLS, judged_kinds
from judge_engine.runs.notes import Note
from judge_engine.runs.schema import FULL
from judge_engine.tasks.attempts import Attempts
from judge_engine.tasks.building import Tasks
from judge_engine.transcripts.records import Transcript
from judge_engine.transcripts.rendering import render
from judge_engine.transcripts.views import View


def predict_job(inputs: Inputs, tasks: Tasks, protocols: tuple[str, ...]) -> "Predict":
    if all(len(set(task.capability)) == 1 for task in tasks.tasks):
        raise InputError("Every reference has the same capability. Add a stronger or a weaker one.")
    job = Predict(
        name="backtest" if tasks.truth.height else "predict",
        inputs=inputs,
        tasks=tasks,
        attempts=Attempts.first(inputs.corpus, correct_only=True),
        prompts=[
            capability_prompt(kind, correct_only=True)
            for kind in judged_kinds(protocols)
            if kind != "portfolio"
        ],
        protocols=protocols,
    )
    return expand(job)


@dataclass(eq=False, kw_only=True)
class Predict(Comparing):
    def first_round(self, texts: Texts) -> Round:
        run = self.inputs.study.run
        asked = Grouper(self, texts).round(run.round_items if run.interval_width else None)
        asked.requests += (request for each in self._portfolios for request in each.first_requests(texts))
        if self._embedder:
            asked.others = self._embedder.calls(self._rendered())
        return asked

    def later_rounds(self, so_far: Judgments) -> Iterator[Round]:
        noted = [each for each in self._portfolios if each.from_notes]
        if noted and not so_far.unanswered:  # Estimates from some of the notes would be paid for again.
            notes = so_far.scan()
            yield Round([request for each in noted for request in each.later_requests(notes, so_far.texts)])
        yield from self._narrowing(so_far)

    def _narrowing(self, so_far: Judgments) -> Iterator[Round]:
        """With `interval_width`, more items for the targets whose headline interval is still wider."""
        run = self.inputs.study.run
        if run.interval_width is None:
            return
        grouper = Grouper(self, so_far.texts)
        grouper.round(run.round_items)  # The first round, which the designs go on from.
        settled = self._narrower_than(run.interval_width, so_far)
        while grouper.left:
            if (asked := grouper.round(run.round_items, settled)).requests:
                yield asked
                settled |= self._narrower_than(run.interval_width, so_far)
        if not so_far.unreached:
            targets = sum(len(task.targets) for task in self.tasks.tasks)
            reached = (
                f"{len(settled)} of {targets} targets reached an interval width of {run.interval_width:g}."
            )
            yield Round(notes=[Note(reached)])

    def results(self, judgments: pl.LazyFrame, so_far: Judgments) -> Results:
        judgments = self.balanced(judgments, so_far)
        fitter = self._fitter(self.variants, judgments, so_far)
        results = Results({"diagnostics": self.diagnostics(judgments)}, remarks=fitter.remarks)
        if (fits := all_fits(fitter)).height:
            results.tables |= prediction_tables(
                fitter, fits, self.remarks, results.notes, finished=not so_far.unreached
            )
            fitter.forget_judgments()
            each = scales(self.tasks.tasks, judgments, headline(self._problem, fits))
            results.tables["differences"] = difference_tables(each)
            results.answered = not results.tables["answer"].is_empty()
        if any(outcome.failure for outcome in so_far.others.values()):
            results.reasons.append(
                Note("Some transcripts could not be embedded. Run again to retry.", "unfinished")
            )
        return results

    def unused_settings(self) -> dict[str, str]:
        study, unused = self.inputs.study, super().unused_settings() | FOR_RANKING
        if not any(task.bounds for task in self.tasks.tasks):
            unused["task.bounds"] = "capabilities from the models table, and no earlier run without bounds"
        if not (study.task.period or study.task.references):
            unused |= dict.fromkeys(
                ("task.easy_top", "task.irt", "task.irt_models"), "[task] period or references"
            )
        if not study.task.period:
            unused["task.distance"] = "[task] period"
        if not self.prompts:
            unused["run.interval_width"] = "the listwise, pairwise or absolute protocol, and a judge to call"
        if not study.run.interval_width:
            unused["run.round_items"] = "[run] interval_width"
        if not self._embedder:
            unused["embeddings"] = "the embeddings protocol in [run] protocols"
        return unused

    def notes(self) -> Iterator[Note]:
        yield from super().notes()
        yield from dict.fromkeys(note for each in self._portfolios for note in each.notes())

    @property
    def judges(self) -> Sequence[Judge]:
        return self.inputs.judges if judged_kinds(self.protocols) else ()

    @cached_property
    def _portfolios(self) -> list[Portfolios]:
        return [*portfolio_sets(self)] if "portfolio" in judged_kinds(self.protocols) else []

    @property
    def headline(self) -> tuple[str, str]:
        return self._problem.headline, self._problem.headline_judge

    @cached_property
    def _problem(self) -> Problem:
        inputs = self.inputs
        judges = self.judge_names, inputs.rankings
        return Problem(
            inputs.study, self.tasks, self.attempts, inputs.models, self.protocols, *judges, inputs.earlier
        )

    @cached_property
    def _embedder(self) -> embedding.Embedder | None:
        settings = self.inputs.study.embeddings
        needed = any(PROTOCOLS[name].needs == "embeddings" for name in self.protocols)
        return embedding.embedder(settings) if settings and needed else None

    def _rendered(self) -> Iterator[str]:
        for variant in self.variants:
            if variant.source is None:
                for transcript in self.inputs.corpus.load_many(self.attempts.observed(variant.task)["row"]):
                    yield render(transcript, variant.view).text

    def _fitter(self, variants: list[Variant], judgments: pl.LazyFrame, so_far: Judgments) -> Fitter:
        def embed(transcript: Transcript, view: View) -> embedding.Embedded | None:
            assert self._embedder
            return self._embedder.embedded(render(transcript, view).text, so_far.others)

        return Fitter(self._problem, variants, judgments, embed if self._embedder else None)

    def _narrower_than(self, width: float, so_far: Judgments) -> set[Target]:
        if so_far.unreached:  # A plan cannot know these replies, and so prices the most that could follow.
            return set()
        full = [variant for variant in self.variants if variant.name == FULL]
        if (fits := all_fits(self._fitter(full, so_far.scan(), so_far))).is_empty():
            return set()
        narrow = headline(self._problem, fits).filter(pl.col("high") - pl.col("low") <= width, role="target")
        return set(narrow.select("domain", "period", "model").rows())
