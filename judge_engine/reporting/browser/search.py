"""Searching a whole run a little at a time, so that the first matches show before the last are found."""

import heapq
import time
from collections.abc import Callable, Iterator
from operator import itemgetter

import polars as pl

from judge_engine.reporting.browser.records import STRETCH_ROWS, Records
from judge_engine.runs.schema import TEXTS

_STEP_BYTES = 8 << 20
"""Of `texts.parquet`, as it is compressed."""
_TASK = (
    pl.col("text")
    .str.json_decode(pl.Struct({"stretches": pl.List(pl.String)}))
    .struct.field("stretches")
    .list.join("")
    .str.extract(r"(?s)<task-[0-9a-f]{8}>\n(.*)\n</task-[0-9a-f]{8}>")
)

_Step = tuple[float, Callable[[int, int], None], int, int]
"""The share of a file that is done after it, what reads it, and its first row and number of rows."""


class Search:
    """Judgments with the words, in any case, in their reply, failure, task or transcripts; or as their id."""

    def __init__(self, records: Records, words: str) -> None:
        self._records, self._pattern = records, f"(?i){pl.escape_regex(words)}"
        ids, texts = records.index.rows, records.text_ids.len()
        self._rows = [ids.filter(id=words)["row"]]
        self._texts = [records.text_ids.clear()]
        per_step = 1 + texts * _STEP_BYTES // (records.run.path / TEXTS).stat().st_size
        steps = _steps(self._in_replies, ids.height, STRETCH_ROWS), _steps(self._in_texts, texts, per_step)
        self._steps = heapq.merge(*steps, key=itemgetter(0))

    def advance(self, seconds: float) -> float | None:
        """Search on for about this long. Returns the share that is done, or None at the end."""
        deadline = time.monotonic() + seconds
        for share, read, start, length in self._steps:
            read(start, length)
            if time.monotonic() >= deadline:
                return share
        return None

    def found(self) -> pl.Series:
        """The rows so far. Some come more than once."""
        users = self._records.uses.filter(pl.col("id").is_in(pl.concat(self._texts).implode()))
        return pl.concat([*self._rows, users["row"]])

    def _in_replies(self, start: int, length: int) -> None:
        holds = pl.any_horizontal(pl.col("reply", "detail").str.contains(self._pattern))
        stretch = self._records.judgments.slice(start, length).select(holds).collect()
        self._rows.append(stretch.to_series().arg_true() + start)

    def _in_texts(self, start: int, length: int) -> None:
        """The prompt's own words would match every judgment, so of a frame only the task counts."""
        texts = self._records.texts.slice(start, length).collect()
        is_frame, is_layout = self._records.roles.slice(start, length)
        for own, text in (
            (texts.filter(is_frame), _TASK),
            (texts.filter(~is_frame, ~is_layout), pl.col("text")),
        ):
            self._texts.append(own.select(pl.col("id").filter(text.str.contains(self._pattern))).to_series())


def _steps(read: Callable[[int, int], None], total: int, length: int) -> Iterator[_Step]:
    return ((min(1, (start + length) / total), read, start, length) for start in range(0, total, length))
