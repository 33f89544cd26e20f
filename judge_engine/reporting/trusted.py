"""The section that sets a rubric's judges against the trusted labels."""

from collections.abc import Iterator

import polars as pl

from judge_engine.reporting import plots, validation
from judge_engine.reporting.links import links
from judge_engine.reporting.outline import Part, Section, chart, estimate, fold, section, table
from judge_engine.reporting.reliability import AGREEMENT
from judge_engine.reporting.wording import SIGNIFICANT
from judge_engine.runs.reader import Run


def corrections(run: Run, name: str = "corrected_means") -> pl.DataFrame | None:
    """The rows with a figure. An old folder, without `validation`, took any labels for random."""
    rows = run.table(name) if "validation" in run.tables else None
    return rows.drop_nulls("mean") if rows is not None and rows["mean"].count() else None


def against_labels(run: Run, judge: str) -> Section | None:
    if (agreement := run.table("trusted_agreement")) is None:
        return None
    priced = agreement["cost_usd"].sum() and not agreement["cost_usd"].has_nulls()
    setup = pl.concat_str("judge", "variant", "criterion", separator=", ").alias("setup")
    costs = plots.points(
        agreement.with_columns(setup),
        "setup",
        "alpha",
        cost="cost_usd" if priced else "chars",
        series="judge",
    )
    unit = "Cost in dollars" if priced else "Characters read"
    return section(
        "Against trusted labels",
        "Some transcripts have labels that you trust. Precision is the share of the judge's flags that are "
        "right, and recall the share of true cases that it flags. "
        "Alpha is 1 at perfect agreement and 0 at chance.",
        *_validation(run),
        *_corrected(run, judge),
        fold("Agreement, without weights", table(agreement, judge="Judge", **AGREEMENT)),
        chart("Agreement against cost", plots.against_cost(costs, unit, "Agreement (alpha)", log=False))
        if agreement.n_unique(["judge", "variant"]) > 1
        else None,
    )


def _validation(run: Run) -> Iterator[Part | None]:
    checked, confusion = run.table("validation"), run.table("confusion")
    if checked is not None:
        yield _whole_table(validation.figures(checked))
    for rows in [] if confusion is None else confusion.partition_by("criterion"):
        yield fold(f"Labels against verdicts: {rows['criterion'][0]}", _whole_table(validation.crossed(rows)))


def _whole_table(rows: pl.DataFrame) -> Part | None:
    return table(rows, **{name: name for name in rows.columns})


def _corrected(run: Run, judge: str) -> Iterator[Part | None]:
    if (corrected := corrections(run)) is None:
        return
    corrected = corrected.filter(judge=judge).sort(pl.col("model").is_not_null(), -pl.col("judged"))
    corrected = corrected.with_columns(links(corrected), pl.col("model").fill_null("All models"))
    for rows in corrected.filter(pl.col("label").is_null()).partition_by("criterion"):
        fixed = plots.points(rows, "model", "mean", prefix="", series=pl.lit("Corrected"))
        judged = rows.select(name="model", value="judged", series=pl.lit("The judge alone"))
        both = pl.concat([fixed, judged], how="diagonal")
        name = rows["criterion"][0]
        yield chart(f"Corrected {name}", plots.intervals(both, f"Mean {name}"))
    yield fold(
        "Corrected means",
        table(
            corrected,
            judged=("The judge alone", SIGNIFICANT),
            **estimate("mean", "Corrected", SIGNIFICANT, prefix=""),
            **estimate("trusted", "Labels alone", SIGNIFICANT),
            labelled="Labels",
        ),
    )
