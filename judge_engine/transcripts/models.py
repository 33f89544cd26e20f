"""The models table: what is known of each model apart from its transcripts."""

from pathlib import Path

import polars as pl

from judge_engine.errors import InputError
from judge_engine.tables import Column, read_table

COLUMNS = {
    "model": Column("text"),
    "release_date": Column("date", required=False, nullable=True),
    "capability": Column("number", required=False, nullable=True),
    "capability_se": Column("number", required=False, nullable=True),
    "domain": Column("text", required=False, nullable=True),
    "reasoning": Column("flag", required=False, nullable=True),
    "open_weights": Column("flag", required=False, nullable=True),
    "family": Column("text", required=False, nullable=True),
}


def read_models(path: Path | str) -> pl.DataFrame:
    """A row per model, or per model and `domain`, with null for what the table leaves out."""
    table = read_table(Path(path), COLUMNS)
    for model, lines in (
        table.group_by("model", "domain", maintain_order=True).agg("line").drop("domain").rows()
    ):
        if len(lines) > 1:
            raise InputError(f"{path}, lines {lines[0]} and {lines[1]}: {model!r} is listed twice. Keep one.")
    if lines := table.filter(pl.col("capability_se") < 0)["line"].to_list():
        raise InputError(f"{path}, line {lines[0]}: `capability_se` is negative. Give a standard error.")
    return table.select(*COLUMNS)
