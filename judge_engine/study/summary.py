"""Whether a run is complete, and if not, why."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import polars as pl

from judge_engine.analysis.selection import count
from judge_engine.engine.calls import Halt, Tally
from judge_engine.engine.health import remedy
from judge_engine.jobs.job import Results
from judge_engine.judging.judgments import Judgments
from judge_engine.judging.requests import JudgeRequest
from judge_engine.runs.notes import Note
from judge_engine.runs.reader import Run
from judge_engine.runs.schema import IS_STEP, JUDGMENTS, PART, Status, Summary


@dataclass(frozen=True, slots=True, kw_only=True)
class Ending:
    """How the judging ended."""

    tally: Tally
    halts: Sequence[Halt] = ()
    interrupted: bool = False
    pilot: bool = False

    def reasons(self, so_far: Judgments) -> Iterator[Note]:
        if self.interrupted:
            yield _reason("The run was interrupted. Run it again to resume.")
        if self.pilot:
            yield Note("This was a pilot. Run without --pilot for the results.", "pilot")
        yield from (_reason(f"Judge {halt.judge.name!r}: {halt.message}") for halt in self.halts)
        if so_far.unanswered:
            yield _reason(f"{so_far.unanswered:,} of the calls got no reply. Run again to send only those.")


def summarise(
    judgments: pl.LazyFrame,
    so_far: Judgments,
    ending: Ending,
    results: Results,
    *,
    earlier: Run | None,
    max_unusable: float,
    notes: Iterable[Note],
) -> Summary:
    """The judgments of an `earlier` run are counted, but neither excuse nor add to this one's failures."""
    planned = _planned(judgments, so_far.unreached)
    if not ending.pilot:  # A pilot tries single requests. Otherwise a step counts through its score.
        judgments = judgments.filter(~IS_STEP)
    counts = dict(judgments.group_by("failure").len().collect().rows())
    judged = counts.pop(None, 0)
    failed, reasons = sum(counts.values()), [*ending.reasons(so_far), *results.reasons]
    if earlier:
        judgments = judgments.join(earlier.scan(JUDGMENTS), on="id", how="anti", maintain_order="left")
    for name, own in _too_often_failed(judgments, max_unusable):
        failures = own.drop_nulls("failure")
        words = f"{count(failures):,} of {count(own):,} {name} are unusable, over [run] max_unusable."
        if not (ending.halts or so_far.unanswered):  # Those give their own remedy.
            words += f" {remedy(failures.select(pl.col('failure').mode().min()).collect().item())}"
        reasons.append(Note(words, "unusable", forwardable=False))
        details = failures.filter(pl.col("detail") != "").select("failure", "detail")
        for kind, words in details.head(1).collect().rows():
            if not any(words in halt.message for halt in ending.halts):
                reasons.append(Note(f"For example ({kind}): {words}", "unusable", forwardable=False))
    if not (reasons or results.answered):
        reasons.append(_reason("No result could be computed. The notes say why."))
    status: Status = "incomplete" if reasons else "complete"
    if ending.interrupted:
        status = "interrupted"
    elif any(halt.kind == "over_budget" for halt in ending.halts):
        status = "over_budget"
    return Summary(
        status=status,
        judged=judged,
        failed=dict(sorted(counts.items())),
        planned=max(planned, judged + failed),
        total_cost_usd=ending.tally.total_cost_usd,
        calls=ending.tally.calls,
        cached=ending.tally.cached,
        cost_usd=ending.tally.cost_usd,
        estimated_usd=ending.tally.estimated_usd,
        total_estimated_usd=ending.tally.total_estimated_usd,
    ).saying(reasons=reasons, notes=notes)


def _too_often_failed(judgments: pl.LazyFrame, most: float) -> Iterator[tuple[str, pl.LazyFrame]]:
    """All the judgments if too many of them failed, or else each kind of which that is true.

    Hundreds of usable notes are no result if the few estimates that read them failed.
    """
    too_often = pl.col("failure").count() > most * pl.len()
    if judgments.select(too_often).collect().item():
        yield "judgments", judgments
    else:
        kinds = judgments.group_by("kind").agg(too_often).filter("failure").sort("kind").collect()
        yield from ((f"{kind} judgments", judgments.filter(kind=kind)) for kind in kinds["kind"])


def _planned(judgments: pl.LazyFrame, unreached: Iterable[JudgeRequest]) -> int:
    """A transcript that is read in parts counts once, by its first."""
    counted = pl.col("parts").is_null() | ((pl.col("kind") == PART) & (pl.col("part") == 1))
    waiting = sum(
        not each.excerpt.parts or (each.condition.kind, each.excerpt.part) == (PART, 1) for each in unreached
    )
    return count(judgments.filter(counted)) + waiting


def _reason(text: str) -> Note:
    return Note(text, "unfinished", forwardable=False)
