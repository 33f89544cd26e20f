"""What a reader must know before any figure, in the report and in the terminal."""

from collections.abc import Iterator

import polars as pl

from judge_engine.reporting.totals import cut_by_model
from judge_engine.reporting.wording import TASK, count, listed
from judge_engine.runs.reader import Run
from judge_engine.runs.schema import FULL, JUDGMENTS, Manifest, Summary

Notice = tuple[str, str]
"""A heading, and a sentence or two."""

_ENDINGS = {
    "over_budget": ("It stopped at its budget.", "raise budget_usd and run"),
    "interrupted": ("It was interrupted.", "run"),
}


def notices(run: Run) -> Iterator[Notice]:
    if words := simulation(run.manifest):
        yield "Simulation.", words
    if run.summary.status != "complete":
        yield _status(run)
    if withheld := run.manifest.without_reasoning:
        where = f" in {listed(withheld)}" if any(withheld) else ""
        yield "Reasoning left out.", f"Some models withheld theirs, so all were judged without it{where}."
    if (cut := cut_by_model(run)).height:
        shares = [f"{share:.1%} of {model}" for model, share in cut.rows()]
        yield "Text left out.", f"To fit a judge's context, transcripts were cut by {listed(shares)}."
    if words := _unread_estimates(run):
        yield "Estimates left out.", words
    if unseen := run.summary.of_kind("unseen"):
        yield "Media left out.", " ".join(note.text for note in unseen)


def caveats(run: Run) -> list[str]:
    """The notices in brief, for a chart that leaves the page."""
    words = simulation(run.manifest)
    partial = f"Partial run: {run.summary.judged:,} of {count(run.summary.planned, 'judgment')}."
    return [f"Simulation. {words}"] * bool(words) + [partial] * (run.summary.status != "complete")


def stopped_early(summary: Summary) -> bool:
    """Whether some planned judgments were never asked for. Then set-ups rest on unequal evidence."""
    return summary.judged + sum(summary.failed.values()) < summary.planned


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


def _unread_estimates(run: Run) -> str | None:
    """A reply to a portfolio is usable although it lacks some models."""
    replies = run.scan(JUDGMENTS).filter(pl.col("estimates").is_not_null(), variant=FULL)
    rows = replies.select("models", "anchors", "estimates").explode("models", "anchors", "estimates")
    asked = rows.filter(pl.col("anchors").is_null()).collect()
    if not (lacking := asked["estimates"].null_count()):
        return None
    words = (
        f"The judge's replies lack {lacking:,} of {count(asked.height, 'estimate')} in the form asked for."
    )
    never = asked.filter(pl.col("estimates").is_null().all().over("models"))["models"].unique().sort()
    return words + f" It gave none for {listed(never.to_list())}." * bool(len(never))


def _status(run: Run) -> Notice:
    """In our own words, since the summary's reasons may quote a provider."""
    summary = run.summary
    failed = sum(summary.failed.values())
    done = f"Of {count(summary.planned, 'planned judgment')}, {summary.judged:,} are usable"
    done += f" and {failed:,} failed." if failed else "."
    if summary.of_kind("pilot"):
        return "Pilot.", f"This was a trial of the judge, which gives no results. {done}"
    why, remedy = _ENDINGS.get(summary.status, ("It is not complete.", "see what summary.json says and run"))
    if summary.of_kind("unusable") and not summary.of_kind("unfinished"):  # A plain rerun would end the same.
        why, remedy = "Too many judgments failed.", "change the judge or raise max_unusable, and run"
    parts = [
        why,
        done,
        *_not_judged(run),
        f"To go on, {remedy} the same command. No reply is paid for twice.",
    ]
    return "Partial run.", " ".join(parts)


def _not_judged(run: Run) -> Iterator[str]:
    """The tasks, judges and models that the run did not reach, and what is withheld for that reason."""
    if not stopped_early(run.summary):
        return
    manifest = run.manifest
    if not run.summary.judged:
        yield "Nothing was judged."
    else:
        usable = run.scan(JUDGMENTS).filter(pl.col("failure").is_null())
        seen = usable.select(TASK, "judge", "models").explode("models").unique().collect(engine="streaming")
        tasks = {f"{task['domain']} {task['period']}".strip(): task for task in manifest.tasks}
        begun = set(seen["task"])
        models = {model for name in begun & tasks.keys() for model in tasks[name]["targets"]}
        for lead, missing in (
            ("in", tasks.keys() - begun),
            ("by", manifest.judges.keys() - set(seen["judge"])),
            ("of", models - set(seen["models"])),
        ):
            if missing:
                yield f"Nothing was judged {lead} {listed(sorted(missing))}."
    asked = manifest.study["experiments"].items()
    if len(manifest.judges) > 1 or any(value for name, value in asked if name not in ("draws", "margin")):
        yield "Experiments and comparisons of judges are withheld until it is finished."
