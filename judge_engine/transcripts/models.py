"""The models table: what is known of each model apart from its transcripts."""

from pathlib import Path

import polars as pl

from judge_engine.errors import InputError
from judge_engine.io.tables import Column, place, read_table

COLUMNS = {
    "model": Column("text"),
    "release_date": Column("date", required=False, nullable=True),
    "capability": Column("number", required=False, nullable=True, decisive=True),
    "capability_se": Column("number", required=False, nullable=True),
    "domain": Column("text", required=False, nullable=True),
    "reasoning": Column("flag", required=False, nullable=True),
    "open_weights": Column("flag", required=False, nullable=True),
    "family": Column("text", required=False, nullable=True),
    "step": Column("number", required=False, nullable=True),
}


def read_models(source: Path | str | pl.DataFrame) -> pl.DataFrame:
    """A row per model, or per model and `domain`, with null for what the table leaves out."""
    table = read_table(source, COLUMNS)
    for row in table.filter(~pl.struct("model", "domain").is_first_distinct()).head(1).rows(named=True):
        raise InputError(f"{place(source, row['line'])}: {row['model']!r} is listed twice. Keep one row.")
    for line in table.filter(pl.col("capability_se") < 0)["line"].head(1):
        raise InputError(f"{place(source, line)}: `capability_se` is negative. Give a standard error.")
    return table.select(*COLUMNS)


def withholding(index: pl.DataFrame, models: pl.DataFrame | None) -> list[str]:
    """The models whose reasoning is hidden, if a judge could otherwise read some other reasoning.

    Such a model reasons, by its logs or by the models table, yet shows it in under half of its attempts.
    """
    if not index["reasoning_chars"].sum():
        return []
    listed = [] if models is None else models.filter("reasoning")["model"].to_list()
    reasons = pl.col("reasoning_withheld") | pl.col("model").is_in(listed)
    by_model = index.group_by("model").agg(
        hidden=reasons.any() & ((pl.col("reasoning_chars") > 0).mean() < 0.5)
    )
    return by_model.filter("hidden")["model"].sort().to_list()
