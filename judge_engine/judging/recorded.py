"""Rankings that were made elsewhere, by people or by another tool, read as judgments."""

from pathlib import Path

import polars as pl

from judge_engine.errors import InputError, suggest
from judge_engine.io.tables import Column, place, read_table

_COLUMNS = {
    "group": Column("text"),
    "benchmark": Column("text"),
    "item_id": Column("text"),
    "model": Column("text"),
    "position": Column("integer"),
    "rank": Column("integer"),
    "chars": Column("integer", required=False),
}
_TRANSCRIPT = ["model", "benchmark", "item_id"]


def read_rankings(path: Path, index: pl.DataFrame) -> pl.DataFrame:
    """A row for each transcript shown, checked against the corpus."""
    rows = read_table(path, _COLUMNS)
    if rows.is_empty():
        raise InputError(f"{path} has no rankings.")
    faults = {
        "spans several items; give each judgment a group of its own": (
            pl.struct("benchmark", "item_id").n_unique().over("group") > 1
        ),
        "shows a model twice; remove one row": ~pl.struct("group", "model").is_first_distinct(),
        "uses a position twice; number them from 1": ~pl.struct("group", "position").is_first_distinct(),
        "has one transcript; a ranking needs two or more": pl.len().over("group") < 2,
        "has over 100 transcripts; split it": pl.len().over("group") > 100,
        "has a rank below 1; the most capable has rank 1": pl.col("rank") < 1,
    }
    for fault, where in faults.items():
        for row in rows.filter(where).head(1).to_dicts():
            raise InputError(f"{place(path, row['line'])}: group {row['group']!r} {fault}.")
    for row in rows.join(index, on=_TRANSCRIPT, how="anti").sort("line").head(1).to_dicts():
        unknown = next((name for name in _TRANSCRIPT[:2] if row[name] not in index[name]), None)
        remedy = (
            suggest(row[unknown], index[unknown].unique()) if unknown else "Add its log or remove the row."
        )
        raise InputError(
            f"{place(path, row['line'])}: there is no transcript of {row['model']!r} on "
            f"{row['benchmark']} {row['item_id']}. {remedy}"
        )
    return rows


def as_judgments(rankings: pl.DataFrame, transcripts: pl.DataFrame) -> pl.DataFrame:
    """The groups, each reduced to those of its transcripts that are in `transcripts`."""
    return (
        rankings.join(transcripts.select(*_TRANSCRIPT, "attempt"), on=_TRANSCRIPT)
        .with_columns(first_line=pl.col("line").min().over("group"))
        .sort("first_line", "position")
        .group_by("first_line", maintain_order=True)
        .agg(
            pl.col("benchmark", "item_id").first(),
            detail=pl.col("group").first(),
            models="model",
            attempts="attempt",
            chars="chars",
            ranks=pl.col("rank").rank("min"),
        )
        .filter(pl.col("models").list.len() > 1)
        .rename({"first_line": "group"})
    )
