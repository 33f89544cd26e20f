"""The report: first what a reader must know, then the answer, then the evidence for it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from judge_engine.reporting import conduct, totals
from judge_engine.reporting.biases import biases
from judge_engine.reporting.claims import Claim
from judge_engine.reporting.evidence import evidence
from judge_engine.reporting.experiments import experiments
from judge_engine.reporting.notices import Notice, caveats, cost_label, notices, stopped_early
from judge_engine.reporting.outline import Answer, Figure, Section
from judge_engine.reporting.predictions import predictions
from judge_engine.reporting.ranking import ranking
from judge_engine.reporting.scores import scores
from judge_engine.reporting.wording import count, dollars
from judge_engine.runs.reader import Run


class _Presentation(NamedTuple):
    title: str
    answer: Callable[[Run], Answer | None]
    method: str


_PREDICTING = (
    "Evidence from the easy items is put on the scale of capability by a fit to the references. "
    "Judges see only correct transcripts."
)
_JOBS = {
    "backtest": _Presentation(
        "How well transcripts predict capability",
        predictions,
        "The items are split into easy and hard, and an item response model of the hard ones gives the "
        f"truth. {_PREDICTING}",
    ),
    "predict": _Presentation("Predicted capability", predictions, _PREDICTING),
    "rank": _Presentation(
        "Which models the judge prefers",
        ranking,
        "A judge compares transcripts of the same item, and a Bradley-Terry model turns its verdicts into "
        "strengths. Intervals resample whole items.",
    ),
    "score": _Presentation(
        "Scores against the rubric",
        scores,
        "A judge reads each transcript alone and answers the rubric. Intervals are clustered by item.",
    ),
}
_NO_ANSWER = Answer(["This run has no result. What is known of it follows."], [], [])


@dataclass(frozen=True, slots=True)
class Report:
    title: str
    notices: list[Notice]
    claims: list[Claim]
    figures: list[Figure]
    sections: list[Section]
    caveats: list[str]
    """What a chart must say when it is saved on its own."""
    linked: bool
    """Whether there are judgments to lead to."""


def opening(run: Run) -> list[Claim]:
    """What the study asked, answered. The report and the terminal both begin with it."""
    return _claims(_answers(run))


def outline(run: Run) -> Report:
    answers, spending = _answers(run), totals.spending(run)
    sections = [
        *(section for answer in answers for section in answer.sections),
        conduct.skipped(run),
        biases(run),
        conduct.failures(run),
        conduct.spend(run, spending),
        conduct.benchmarks(run),
        conduct.text(run, sent=spending.height > 0),
        conduct.method(run, _JOBS[run.manifest.job].method),
    ]
    return Report(
        _JOBS[run.manifest.job].title,
        list(notices(run)),
        _claims(answers),
        [*answers[0].figures, _cost(run, totals.cost_usd(spending.filter("first")))],
        [section for section in sections if section],
        caveats(run),
        linked=bool(run.summary.judged or run.summary.failed),
    )


def _answers(run: Run) -> list[Answer]:
    return [_JOBS[run.manifest.job].answer(run) or _NO_ANSWER, *evidence(run), *experiments(run)]


def _claims(answers: list[Answer]) -> list[Claim]:
    sentences = (sentence for answer in answers for sentence in answer.sentences)
    return [each if isinstance(each, Claim) else Claim("figure", each, tone="answer") for each in sentences]


def _cost(run: Run, afresh: float | None) -> Figure:
    cost, judgments = run.summary.total_cost_usd, count(run.summary.judged, "usable judgment")
    guessed = run.summary.total_estimated_usd
    estimated = f"; {dollars(guessed)} of the cost is estimated" * (guessed >= 5e-5)
    if stopped_early(run.summary):
        return (
            f"{cost_label(run.manifest)} so far",
            dollars(cost),
            f"{judgments} of {run.summary.planned:,}{estimated}",
        )
    if cost is not None and afresh and afresh > cost + 0.005:
        judgments += f"; {dollars(afresh)} from an empty cache"
    return cost_label(run.manifest), dollars(cost), judgments + estimated
