"""What a reader must know before any figure, in the report and in the terminal."""

from collections.abc import Iterator

from judge_engine.reporting.wording import count, listed
from judge_engine.runs.reader import Run
from judge_engine.runs.schema import PILOT, Manifest, Summary

Notice = tuple[str, str]
"""A heading, and a sentence or two."""


def notices(run: Run) -> Iterator[Notice]:
    if words := simulation(run.manifest):
        yield "Simulation.", words
    if run.summary.status != "complete":
        yield _status(run.summary)
    if withheld := run.manifest.without_reasoning:
        where = f" in {listed(withheld)}" if any(withheld) else ""
        yield "Reasoning left out.", f"Some models withheld theirs, so all were judged without it{where}."


def simulation(manifest: Manifest) -> str | None:
    if manifest.judges and all(judge.simulated for judge in manifest.judges.values()):
        who = "The judge is" if len(manifest.judges) == 1 else "The judges are"
        return f"{who} simulated, so these figures say nothing about real judges or models."
    names = [name for name, simulated in _payees(manifest) if simulated]
    return f"Figures that rest on {listed(names)} are simulated, and prove nothing." if names else None


def cost_label(manifest: Manifest) -> str:
    """Money is pretend only if none of it can have been real."""
    return "Pretend cost" if {simulated for _, simulated in _payees(manifest)} == {True} else "Cost"


def _payees(manifest: Manifest) -> Iterator[tuple[str, bool]]:
    """The judges and any embedding model, and whether each is simulated."""
    yield from ((name, judge.simulated) for name, judge in manifest.judges.items())
    if embeddings := manifest.study["embeddings"]:
        yield "embeddings", embeddings["provider"] == "simulated"


def _status(summary: Summary) -> Notice:
    """In our own words, since the summary's reasons may quote a provider."""
    failed = sum(summary.failed.values())
    done = f"Of {count(summary.planned, 'planned judgment')}, {summary.judged:,} are usable"
    done += f" and {failed:,} failed." if failed else "."
    if any(reason.startswith(PILOT) for reason in summary.reasons):
        return "Pilot.", f"This was a trial of the judge, which gives no results. {done}"
    why = {"over_budget": "It stopped at its budget.", "interrupted": "It was interrupted."}
    return "Partial run.", f"{why.get(summary.status, 'It is not complete.')} {done} Results may change."
