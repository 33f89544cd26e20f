"""Whole judgments and their texts, read from anywhere in a large folder without holding much of it."""

from base64 import b64encode
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import msgspec
import polars as pl

from judge_engine.reporting.browser.index import Index
from judge_engine.runs.reader import Run
from judge_engine.runs.schema import IMAGES, JUDGMENTS, QUOTE_SCHEMA, QUOTES, TEXTS, TOKEN_COLUMNS, Layout

STRETCH_ROWS = 1 << 14
"""A row group of `judgments.parquet`, which is the least that can be read."""

_UNSHOWN = (
    *TOKEN_COLUMNS,
    "reasoning_tokens",
    "group",
    "score",
    "answers",
    "verdict",
    "batch",
    "cached",
    "key",
)


class Records:
    def __init__(self, run: Run) -> None:
        self.run, self.index = run, Index(run)
        self.judgments, self.texts = run.scan(JUDGMENTS).drop(_UNSHOWN), run.scan(TEXTS)

    @cached_property
    def text_ids(self) -> pl.Series:
        return self.texts.select("id").collect().to_series()

    @cached_property
    def roles(self) -> pl.DataFrame:
        """For each text, whether it is a `frame` or a `layout`."""
        ids = self.judgments.select(pl.col("frame", "layout").unique().implode()).collect()
        return pl.DataFrame({each.name: self.text_ids.is_in(each) for each in ids})

    @cached_property
    def uses(self) -> pl.DataFrame:
        return uses(self.judgments.with_row_index("row"), "row").collect()

    def read(self, rows: pl.Series) -> pl.DataFrame:
        """These judgments, with their `row`, `subject` and `quotes`, in the order of the file."""
        parts = [self.judgments.clear().collect()]
        wanted = self.index.listed(rows.sort()).select("row", "subject", "answers")
        for (stretch,), own in wanted.group_by(pl.col("row") // STRETCH_ROWS, maintain_order=True):
            found = self.judgments.slice(stretch * STRETCH_ROWS, STRETCH_ROWS).collect()[
                own["row"] % STRETCH_ROWS
            ]
            # Without a true copy, they would keep all the text of their stretch in memory.
            parts.append(pl.read_ipc(found.write_ipc(None, compat_level=pl.CompatLevel.oldest()).getvalue()))
        judgments = pl.concat(parts).hstack(wanted)
        return judgments.join(self._quotes(judgments["id"]), on="id", how="left", maintain_order="left")

    def texts_of(self, judgments: pl.DataFrame) -> pl.DataFrame:
        """For a few judgments."""
        places = self.text_ids.is_in(uses(judgments.lazy(), "row").collect()["id"].implode()).arg_true()
        return pl.concat([self.texts.clear(), *(self.texts.slice(place, 1) for place in places)]).collect()

    def images(self, judgments: pl.DataFrame, texts: pl.DataFrame) -> list[Path]:
        """The files that went with these judgments, as far as their layouts are among the texts."""
        layouts = judgments.select(id="layout").join(texts, on="id", maintain_order="left")["text"]
        names = (name for each in layouts for _, name in msgspec.json.decode(each, type=Layout).images)
        paths = (self.run.path / IMAGES / Path(name).name for name in dict.fromkeys(names))
        return [path for path in paths if path.is_file()]

    def _quotes(self, ids: pl.Series) -> pl.DataFrame:
        """By `id`, the passages that a judgment gives, and those that a later one took from its text."""
        quotes = (
            self.run.scan(QUOTES) if (self.run.path / QUOTES).exists() else QUOTE_SCHEMA.to_frame().lazy()
        )
        quote = pl.struct("judgment", "quote", "invented", "turn", "shown_in", "start", "end").alias("quotes")
        own = quotes.filter(pl.any_horizontal(pl.col("judgment", "shown_in").is_in(ids.implode())))
        by_id = own.select(quote, id=pl.concat_list("judgment", "shown_in").list.unique()).explode("id")
        return by_id.collect(engine="streaming").group_by("id").agg("quotes")


def uses(judgments: pl.LazyFrame, by: str) -> pl.LazyFrame:
    """The `id` of each text that each judgment needs."""
    shown = judgments.select(by, id="shown").explode("id")
    return pl.concat([*(judgments.select(by, id=name) for name in ("frame", "layout")), shown]).drop_nulls()


def columns(judgments: pl.DataFrame) -> dict[str, list[Any]]:
    """As the page takes them. JavaScript's numbers cannot hold the id of a text."""
    ids = pl.col("^(frame|layout)$").cast(pl.String), pl.col("^shown$").cast(pl.List(pl.String))
    return judgments.with_columns(ids).to_dict(as_series=False)


def text_rows(texts: pl.DataFrame) -> list[tuple[str, str]]:
    return texts.cast({"id": pl.String}).rows()


def image_rows(paths: Iterable[Path]) -> Iterator[tuple[str, str]]:
    """An image goes among the texts, as a data address under its file's name."""
    for path in paths:
        yield path.name, f"data:image/{path.suffix[1:]};base64,{b64encode(path.read_bytes()).decode()}"
