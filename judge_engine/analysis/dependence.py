"""Targets are not independent: one line, fitted to the references, puts them all on the scale.

Noise in the references' evidence shifts that line, and so moves every target of a task together. A paired
test over the targets would take this for a difference between two set-ups.
"""

import polars as pl

_TASK = ["domain", "period"]


def checked(fits: pl.DataFrame) -> pl.DataFrame:
    """The fits on which error is measured: the targets' or, where they have no truth, the references'.

    Targets get the number of `references` that they share.
    """
    known = fits.drop_nulls("truth")
    if "target" not in known["role"]:
        return known
    references = (pl.col("role") == "reference").sum().over(*_TASK, "variant", "draw", "judge", "protocol")
    return known.with_columns(references=references).filter(role="target")


def design_effect(paired: pl.DataFrame) -> float:
    """By how much the shared line multiplies the variance of a mean difference in squared error.

    `paired` holds `checked` rows with their `miss` and another set-up's `other_miss`. The difference is
    δ·s, where δ is the misses' difference and s their sum. The references carry the same noise in δ as the
    targets: σ², which is δ's scatter about its own line. So each task adds σ² (Σ s)² / (references · rows²).
    Noise in the slope is left out, since the calibration's prior holds the slope steady.
    """
    if "references" not in paired:
        return 1.0
    rows = paired.drop_nulls("other_miss")
    gap, total = pl.col("miss") - pl.col("other_miss"), pl.col("miss") + pl.col("other_miss")
    explained = (pl.cov(gap, pl.col("truth")) ** 2 / pl.col("truth").var()).fill_nan(0)
    noise = (gap.var() - explained) * (pl.len() - 1) / (pl.len() - 2)
    added = pl.when(pl.len() > 2).then(noise * total.sum() ** 2 / pl.col("references").first())
    tasks = rows.group_by(_TASK).agg(added=added)
    models = rows.group_by("model").agg(difference=(gap * total).mean())
    alone = models.select(pl.col("difference").var() / pl.len()).item()
    return 1 + max(float(tasks["added"].sum()), 0) / rows.height**2 / float(alone) if alone else 1.0
