"""The report: first what a reader must know, then the answer, then the evidence for it."""

from dataclasses import dataclass

from judge_engine.reporting import conduct, totals
from judge_engine.reporting.experiments import experiments
from judge_engine.reporting.notices import Notice, cost_label, notices
from judge_engine.reporting.outline import Answer, Figure, Section
from judge_engine.reporting.predictions import predictions
from judge_engine.reporting.ranking import ranking
from judge_engine.reporting.scores import scores
from judge_engine.reporting.wording import count, dollars
from judge_engine.runs.reader import Run

_JOBS = {
    "backtest": ("How well transcripts predict capability", predictions),
    "predict": ("Predicted capability", predictions),
    "rank": ("Which models the judge prefers", ranking),
    "score": ("Scores against the rubric", scores),
}
_NO_ANSWER = Answer(["This run has no result. What is known of it follows."], [], [])


@dataclass(frozen=True, slots=True)
class Report:
    title: str
    notices: list[Notice]
    sentences: list[str]
    figures: list[Figure]
    sections: list[Section]


def outline(run: Run) -> Report:
    title, find_answer = _JOBS[run.manifest.job]
    answer, spending = find_answer(run) or _NO_ANSWER, totals.spending(run)
    sections = [
        *answer.sections,
        *experiments(run),
        conduct.skipped(run),
        conduct.diagnostics(run),
        conduct.failures(run),
        conduct.spend(run, spending),
        conduct.benchmarks(run),
        conduct.text(run, sent=spending.height > 0),
        conduct.method(run),
    ]
    return Report(
        title,
        list(notices(run)),
        list(answer.sentences),
        [*answer.figures, _cost(run, totals.cost_usd(spending.filter("first")))],
        [section for section in sections if section],
    )


def _cost(run: Run, afresh: float | None) -> Figure:
    cost, judgments = run.summary.total_cost_usd, count(run.summary.judged, "usable judgment")
    if cost is not None and afresh and afresh > cost + 0.005:
        judgments += f"; {dollars(afresh)} from an empty cache"
    return cost_label(run.manifest), dollars(cost), judgments
