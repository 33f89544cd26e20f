"""Whether a rubric's verdicts can be relied on: do they agree with trusted labels, and with each other?"""

from typing import Any

import polars as pl

from judge_engine.analysis.frames import interval
from judge_engine.reporting.claims import Claim
from judge_engine.reporting.links import link
from judge_engine.reporting.outline import Section, estimate, fold, section, table
from judge_engine.reporting.wording import count, number
from judge_engine.runs.reader import Run
from judge_engine.runs.schema import FULL
from judge_engine.stats.findings import Finding

RELIABLE = 2 / 3
"""The least alpha at which Krippendorff allows even tentative conclusions."""
AGREEMENT = {"n": "Transcripts", **estimate("exact", "Same verdict", ".0%"), **estimate("alpha", "Alpha")}


def agreement(run: Run) -> Section | None:
    if (rows := run.table("score_agreement")) is None:
        return None
    other = pl.when(pl.col("other") == pl.col("judge")).then(pl.lit("its own repeats")).otherwise("other")
    rows, columns = rows.with_columns(other=other), {"judge": "Judge", "other": "With", **AGREEMENT}
    return section(
        "Agreement",
        "Do judges, or repeats of one judge, give the same verdict? Alpha is 1 if always and 0 at chance.",
        table(rows.filter(variant=FULL), **columns),
        fold(
            "In the other variants",
            table(rows.filter(pl.col("variant") != FULL), variant="Variant", **columns),
        ),
    )


def reliability(run: Run, criterion: str, prefix: str, *, with_labels: bool = True) -> list[Claim]:
    """What to know beside a criterion's answer. That judges agree proves little, and goes unsaid."""
    trusted, mutual = (run.table(name) for name in ("trusted_agreement", "score_agreement"))
    claims = (
        [] if trusted is None or not with_labels else weakest(trusted.filter(variant=FULL), criterion, prefix)
    )
    if mutual is not None:
        claims += [
            each for each in weakest(mutual.filter(variant=FULL), criterion, prefix) if each.tone == "warning"
        ]
    return claims


def weakest(agreement: pl.DataFrame, criterion: str, prefix: str = "") -> list[Claim]:
    """The criterion's lowest agreement. It is a warning whenever it measures under `RELIABLE`."""
    rows = agreement.filter(criterion=criterion).sort("alpha", "judge", nulls_last=True)
    if rows.is_empty():
        return []
    row = rows.row(0, named=True)
    finding = Finding(
        estimate=interval(row, "alpha"),
        test="Jackknife of Krippendorff's alpha",
        against=f"a floor of {RELIABLE:.2f}",
        n=row["n"],
        unit="transcript",
        null=RELIABLE,
        among=agreement.height,
    )
    low = row["alpha"] is not None and row["alpha"] < RELIABLE
    advice = {
        "above": "",
        "below": " That is clearly too little. Mend the rubric or the judge before you use these scores.",
    }.get(finding.verdict, " That may be too little to rely on: check more transcripts." * low)
    alpha = "" if row["alpha"] is None else f" (alpha {number(row['alpha'])}, where 0 is chance)"
    words = (
        f"{prefix}{_parties(row)} on {row['exact']:.0%} of {count(row['n'], 'transcript')}{alpha}.{advice}"
    )
    address = link(criterion=criterion if prefix else None, variant=FULL)
    return [Claim("reliability", words, finding, "warning" if low else "detail", address)]


def _parties(row: dict[str, Any]) -> str:
    if "other" not in row:
        return f"Judge {row['judge']} matches the trusted labels exactly"
    if row["other"] == row["judge"]:
        return f"Judge {row['judge']} repeats its own verdict"
    return f"Judges {row['judge']} and {row['other']} give the same verdict"
