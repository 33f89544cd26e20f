"""Which part of a transcript drives its score."""

from typing import Any

import polars as pl

from judge_engine.analysis.frames import interval
from judge_engine.reporting import plots
from judge_engine.reporting.claims import Claim, decide, most_telling
from judge_engine.reporting.links import link
from judge_engine.reporting.notices import stopped_early
from judge_engine.reporting.outline import MEANS, Section, chart, estimate, fold, section, table, tested
from judge_engine.reporting.wording import SIGNIFICANT, VIEW, number
from judge_engine.runs.reader import Run
from judge_engine.stats.findings import Finding


def score_ablations(run: Run, means: pl.DataFrame, judge: str) -> tuple[list[Claim], Section | None]:
    if (rows := run.table("score_ablations")) is None or stopped_early(run.summary):
        return [], None
    setup = ["variant", "judge", "criterion"]
    rows = rows.join(means.group_by(setup).agg(pl.col("items").max()), on=setup, maintain_order="left")
    judges = rows.sort(pl.col("judge") != judge, maintain_order=True).partition_by("judge")
    found = [view_findings(own) for own in judges]
    rows = pl.concat(map(tested, judges, found))
    charts = []
    for own in rows.partition_by("criterion"):
        name = pl.concat_str(VIEW, "label", separator=": ", ignore_nulls=True)
        points = plots.points(own.with_columns(name=name), "name", "difference", series="judge")
        criterion = own["criterion"][0]
        plot = plots.intervals(points, f"{criterion}: change in the mean", rule=0)
        charts.append(chart(f"Ablations {criterion}", plot))
    changes = table(rows, variant="Variant", n="Transcripts", **estimate("difference", "Change", SIGNIFICANT))
    claims = most_telling(map(_change, judges[0].with_columns(VIEW).to_dicts(), found[0]))
    return claims, section(
        "Ablations",
        "Which part of a transcript drives its score? Each mark is the change from the full text, on the "
        "same transcripts. A line that crosses zero shows no clear effect.",
        *charts,
        fold("Changes, and each model's mean in each view", changes, table(means, **MEANS)),
    )


def view_findings(changes: pl.DataFrame) -> list[Finding]:
    return [
        Finding(
            estimate=interval(row, "difference"),
            test="Paired t-test",
            against="the full text",
            n=row["items"],
            unit="item",
            among=changes.height,
        )
        for row in changes.to_dicts()
    ]


def _change(row: dict[str, Any], finding: Finding) -> Claim:
    what = f"share of “{row['label']}”" if row["label"] else "mean"
    size = number(abs(row["difference"]), "#.2g")
    above, below = (
        f"In the view “{row['view']}”, the {what} for {row['criterion']} is clearly {side}, by {size}."
        for side in ("higher", "lower")
    )
    return decide(
        "score_ablation",
        finding,
        whether="any part of a transcript drives the scores",
        above=above,
        below=below,
        unclear="No change to the text clearly moved a mean score.",
        tone="answer",
        link=link(row),
    )
