"""Whether a run is complete, and if not, why."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import polars as pl

from judge_engine.engine.calls import Halt, Tally
from judge_engine.runs.schema import PILOT, Status, Summary


@dataclass(frozen=True, slots=True, kw_only=True)
class Ending:
    """How the judging ended."""

    interrupted: bool
    pilot: bool
    halts: Sequence[Halt]
    unreached: int
    """Groups without an outcome."""
    unanswered: int
    """Failures that a resume will try again."""
    unembedded: int
    has_result: bool

    def reasons(self) -> Iterator[str]:
        if self.interrupted:
            yield "The run was interrupted. Run it again to resume."
        if self.pilot:
            yield f"{PILOT} Run without --pilot for the results."
        yield from dict.fromkeys(f"Judge {halt.judge.name!r}: {halt.message}" for halt in self.halts)
        if self.unanswered:
            yield f"{self.unanswered:,} of the calls got no reply. Run again to send only those."
        if self.unembedded:
            yield "Some transcripts could not be embedded. Run again to retry."


def summarise(
    judgments: pl.LazyFrame, tally: Tally, ending: Ending, *, max_unusable: float, notes: Sequence[str]
) -> Summary:
    counts = dict(judgments.group_by("failure").len().collect().rows())
    judged = counts.pop(None, 0)
    failed, reasons = sum(counts.values()), list(ending.reasons())
    if failed > max_unusable * (judged + failed):
        reasons.append(f"{failed:,} of {judged + failed:,} judgments are unusable, over [run] max_unusable.")
        details = judgments.filter(pl.col("detail") != "").drop_nulls("failure").select("failure", "detail")
        examples = details.head(1).collect().rows()
        reasons += [f"For example ({kind}): {words}" for kind, words in examples if words not in str(reasons)]
    if not (reasons or ending.has_result):
        reasons.append("No result could be computed. The notes say why.")
    status: Status = "incomplete" if reasons else "complete"
    if ending.interrupted:
        status = "interrupted"
    elif any(halt.kind == "over_budget" for halt in ending.halts):
        status = "over_budget"
    return Summary(
        status=status,
        judged=judged,
        failed=dict(sorted(counts.items())),
        planned=judged + failed + ending.unreached,
        total_cost_usd=tally.total_cost_usd,
        calls=tally.calls,
        cached=tally.cached,
        cost_usd=tally.cost_usd,
        reasons=reasons,
        notes=list(dict.fromkeys(notes)),
    )
