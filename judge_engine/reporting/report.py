"""The report: first what a reader must know, then the answer, then the evidence for it."""

from collections.abc import Iterator
from dataclasses import dataclass

from judge_engine.reporting import conduct, totals
from judge_engine.reporting.experiments import experiments
from judge_engine.reporting.outline import Answer, Figure, Section
from judge_engine.reporting.predictions import predictions
from judge_engine.reporting.ranking import ranking
from judge_engine.reporting.scores import scores
from judge_engine.reporting.wording import count, dollars, listed
from judge_engine.runs import Run

_JOBS = {
    "backtest": ("How well transcripts predict capability", predictions),
    "predict": ("Predicted capability", predictions),
    "rank": ("Which models the judge prefers", ranking),
    "score": ("Scores against the rubric", scores),
}
_NO_ANSWER = Answer(["This run has no result. What is known of it follows."], [], [])

Notice = tuple[str, str]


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
    simulated = _simulated(run)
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
        list(_notices(run, simulated)),
        list(answer.sentences),
        [*answer.figures, _cost(run, simulated)],
        [section for section in sections if section],
    )


def _simulated(run: Run) -> list[str]:
    names = [name for name, judge in run.manifest.judges.items() if judge.simulated]
    embeddings = run.manifest.study["embeddings"] or {}
    return names + ["embeddings"] * (embeddings.get("provider") == "simulated")


def _cost(run: Run, simulated: list[str]) -> Figure:
    cost, judgments = run.summary.total_cost_usd, count(run.summary.judged, "usable judgment")
    pretend = cost and set(simulated) >= run.manifest.judges.keys()
    return "Pretend cost" if pretend else "Cost", dollars(cost), judgments


def _notices(run: Run, simulated: list[str]) -> Iterator[Notice]:
    summary, withheld = run.summary, run.manifest.without_reasoning
    if simulated:
        who = (
            "The judge is"
            if len(run.manifest.judges) == len(simulated) == 1
            else f"Of the judges, {listed(simulated)} {'is' if len(simulated) == 1 else 'are'}"
        )
        yield "Simulation.", f"{who} simulated, so these figures say nothing about real judges or models."
    if summary.status != "complete":
        # The summary's own reasons may quote a provider, so they are only looked at.
        failed = sum(summary.failed.values())
        done = f"Of {count(summary.planned, 'planned judgment')}, {summary.judged:,} are usable and {failed:,} failed."
        if any(reason.startswith("This was a pilot") for reason in summary.reasons):
            yield "Pilot.", f"This was a trial of the judge, too small for results. {done}"
        else:
            why = {"over_budget": "It stopped at its budget.", "interrupted": "It was interrupted."}
            yield (
                "Partial run.",
                f"{why.get(summary.status, 'It is not complete.')} {done} Any result below may change.",
            )
    if withheld:
        where = f" in {listed(withheld)}" if any(withheld) else ""
        yield (
            "Reasoning left out.",
            f"Some models withheld their reasoning, so all were judged without it{where}.",
        )
