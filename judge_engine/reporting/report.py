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
from judge_engine.runs import Run, Summary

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
        [*answer.figures, _cost(run, simulated, totals.cost_usd(spending.filter("first")))],
        [section for section in sections if section],
    )


def _simulated(run: Run) -> list[str]:
    names = [name for name, judge in run.manifest.judges.items() if judge.simulated]
    embeddings = run.manifest.study["embeddings"] or {}
    return names + ["embeddings"] * (embeddings.get("provider") == "simulated")


def _cost(run: Run, simulated: list[str], afresh: float | None) -> Figure:
    cost, judgments = run.summary.total_cost_usd, count(run.summary.judged, "usable judgment")
    if cost is not None and afresh and afresh > cost + 0.005:
        judgments += f"; {dollars(afresh)} from an empty cache"
    pretend = (cost or afresh) and set(simulated) >= run.manifest.judges.keys()
    return "Pretend cost" if pretend else "Cost", dollars(cost), judgments


def _notices(run: Run, simulated: list[str]) -> Iterator[Notice]:
    judges, withheld = run.manifest.judges.keys(), run.manifest.without_reasoning
    if judges and judges <= set(simulated):
        who = "The judge is" if len(judges) == 1 else "The judges are"
        yield "Simulation.", f"{who} simulated, so these figures say nothing about real judges or models."
    elif simulated:
        yield "Simulation.", f"Figures that rest on {listed(simulated)} are simulated, and prove nothing."
    if run.summary.status != "complete":
        yield _status(run.summary)
    if withheld:
        where = f" in {listed(withheld)}" if any(withheld) else ""
        yield "Reasoning left out.", f"Some models withheld theirs, so all were judged without it{where}."


def _status(summary: Summary) -> Notice:
    """In our own words, since the summary's reasons may quote a provider."""
    failed = sum(summary.failed.values())
    done = f"Of {count(summary.planned, 'planned judgment')}, {summary.judged:,} are usable"
    done += f" and {failed:,} failed." if failed else "."
    if any(reason.startswith("This was a pilot") for reason in summary.reasons):
        return "Pilot.", f"This was a trial of the judge, which gives no results. {done}"
    why = {"over_budget": "It stopped at its budget.", "interrupted": "It was interrupted."}
    return "Partial run.", f"{why.get(summary.status, 'It is not complete.')} {done} Results may change."
