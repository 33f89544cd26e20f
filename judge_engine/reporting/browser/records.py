"""Whole judgments and their texts, read from anywhere in a large folder without holding much of it."""

from functools import cached_property
from typing import Any

import polars as pl

from judge_engine.reporting.browser.index import Index
from judge_engine.runs.reader import Run
from judge_engine.runs.schema import JUDGMENTS, TEXTS, TOKEN_COLUMNS

STRETCH_ROWS = 1 << 14
"""A row group of `judgments.parquet`, which is the least that can be read."""

_UNSHOWN = (*TOKEN_COLUMNS, "reasoning_tokens", "group", "score", "batch", "cached", "key")


class Records:
    def __init__(self, run: Run) -> None:
        self.run, self.index = run, Index(run)
        self.judgments, self.texts = run.scan(JUDGMENTS).drop(_UNSHOWN), run.scan(TEXTS)

    @cached_property
    def text_ids(self) -> pl.Series:
        return self.texts.select("id").collect().to_series()

    @cached_property
    def is_frame(self) -> pl.Series:
        """For each text, whether it is a prompt around transcripts."""
        return self.text_ids.is_in(self.judgments.select("frame").unique().collect().to_series().implode())

    @cached_property
    def uses(self) -> pl.DataFrame:
        return uses(self.judgments.with_row_index("row"), "row").collect()

    def read(self, rows: pl.Series) -> pl.DataFrame:
        """These judgments, with their `row` and `subject`, in the order of the file."""
        parts = [self.judgments.clear().collect()]
        wanted = self.index.listed(rows.sort()).select("row", "subject")
        for (stretch,), own in wanted.group_by(pl.col("row") // STRETCH_ROWS, maintain_order=True):
            found = self.judgments.slice(stretch * STRETCH_ROWS, STRETCH_ROWS).collect()[
                own["row"] % STRETCH_ROWS
            ]
            # Without a true copy, they would keep all the text of their stretch in memory.
            parts.append(pl.read_ipc(found.write_ipc(None, compat_level=pl.CompatLevel.oldest()).getvalue()))
        return pl.concat(parts).hstack(wanted)

    def texts_of(self, judgments: pl.DataFrame) -> list[Any]:
        """The id and the text of each that a few judgments were shown."""
        places = self.text_ids.is_in(uses(judgments.lazy(), "row").collect()["id"].implode()).arg_true()
        return [row for place in places for row in text_rows(self.texts.slice(place, 1).collect())]


def uses(judgments: pl.LazyFrame, by: str) -> pl.LazyFrame:
    """The `id` of each text that each judgment needs."""
    shown = judgments.select(by, id="shown").explode("id")
    return pl.concat([judgments.select(by, id="frame"), shown]).drop_nulls()


def columns(judgments: pl.DataFrame) -> dict[str, list[Any]]:
    """As the page takes them. JavaScript's numbers cannot hold the id of a text."""
    ids = pl.col("^frame$").cast(pl.String), pl.col("^shown$").cast(pl.List(pl.String))
    return judgments.with_columns(ids).to_dict(as_series=False)


def text_rows(texts: pl.DataFrame) -> list[tuple[str, str]]:
    return texts.cast({"id": pl.String}).rows()
