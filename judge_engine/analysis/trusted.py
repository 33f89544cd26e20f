"""Trusted labels, by which a judge is checked and corrected."""

from pathlib import Path
from typing import Literal

import polars as pl

from judge_engine.analysis.score_tables import is_yes_no
from judge_engine.analysis.scores import TRANSCRIPT
from judge_engine.errors import InputError
from judge_engine.io.tables import Column, place, read_table
from judge_engine.judging.verdicts import Criterion
from judge_engine.tasks.items import ITEM

_ANY_ATTEMPT = ["model", *ITEM]


def read_trusted(path: Path, criteria: tuple[Criterion, ...], index: pl.DataFrame) -> pl.DataFrame:
    """Trusted labels, from a table with a row for each transcript and a column for each criterion."""
    aliases = ("score", "label", "verdict") if len(criteria) == 1 else ()
    columns = dict.fromkeys(_ANY_ATTEMPT, Column("text")) | {"attempt": Column("integer", required=False)}
    for criterion in criteria:
        if criterion.name in (*columns, "line"):
            raise InputError(f"{path} cannot have a column for criterion {criterion.name!r}. Rename that.")
        columns[criterion.name] = Column(_column_kind(criterion), nullable=True, aliases=aliases)
    rows = read_table(path, columns)
    firsts = index.group_by(_ANY_ATTEMPT).agg(pl.col("attempt").min())
    first = rows[_ANY_ATTEMPT].join(firsts, on=_ANY_ATTEMPT, how="left", maintain_order="left")["attempt"]
    rows = rows.with_columns(pl.col("attempt").fill_null(first))

    def refuse(wrong: pl.DataFrame, fault: str) -> None:
        if wrong.height:
            raise InputError(f"{place(path, min(wrong['line']))} {fault}.")

    unmatched = rows.join(index, on=TRANSCRIPT, how="anti")
    refuse(unmatched, "matches no transcript. Check its model, benchmark, item_id and attempt")
    refuse(rows.filter(~pl.struct(TRANSCRIPT).is_first_distinct()), "labels a transcript again. Keep one row")
    labels = []
    for criterion in criteria:
        name, given = criterion.name, pl.col(criterion.name)
        score, label = given.cast(pl.Float64), pl.lit(None, pl.String)
        if scale := criterion.scale:
            refuse(rows.filter(~given.is_between(*scale)), f"has a {name} off the scale {list(scale)}")
        elif not is_yes_no(criterion):
            spelling = {each.lower(): each for each in criterion.labels or ()}
            score, label = (
                pl.lit(None, pl.Float64),
                given.str.to_lowercase().replace_strict(spelling, default=None),
            )
            unknown = rows.filter(given.is_not_null() & label.is_null())
            refuse(unknown, f"has an unknown {name}. Choose from: {', '.join(spelling.values())}")
        labels.append(
            rows.drop_nulls(name).select(*TRANSCRIPT, criterion=pl.lit(name), score=score, label=label)
        )
    return pl.concat(labels)


def _column_kind(criterion: Criterion) -> Literal["number", "flag", "text"]:
    return "number" if criterion.scale else "flag" if is_yes_no(criterion) else "text"
