"""Models in the order of their training step or their release."""

from itertools import pairwise

import polars as pl


def timeline(models: pl.DataFrame, among: set[str]) -> pl.DataFrame:
    """`model, family` and either `step` or `release_date`, oldest first. Empty unless two of them differ."""
    for time in ("step", "release_date"):
        placed = models.filter(pl.col("model").is_in(among)).drop_nulls(time).unique("model", keep="first")
        if placed[time].n_unique() > 1:
            return placed.select("model", pl.col("family").fill_null(""), time).sort(time, "model")
    return pl.DataFrame()


def successions(placed: pl.DataFrame, time: str) -> list[tuple[str, str]]:
    """Each model with the last of its family that came before it."""
    pairs = []
    for family in placed.sort(time, "model").partition_by("family"):
        at_once = family.group_by(time, maintain_order=True).agg("model")["model"].to_list()
        pairs += [(model, before[-1]) for before, after in pairwise(at_once) for model in after]
    return pairs
