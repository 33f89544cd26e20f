"""Each passage that a judge quoted, checked against what it was shown."""

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator

import msgspec
import polars as pl

from judge_engine.analysis.selection import USABLE
from judge_engine.judging.quotes import Source, quotes_in
from judge_engine.runs.schema import IS_STEP, PART, QUOTE_SCHEMA, READING, Frame, Layout
from judge_engine.tasks.items import ITEM

_TASK = re.compile(r"<(task-[0-9a-f]{8})>\n(.*)\n</\1>", re.DOTALL)
_PLACE = pl.Schema(
    {"row": pl.UInt32(), "shown_in": pl.String()}
    | dict.fromkeys(("part", "turn", "text", "start", "end"), pl.Int64())
)


def quote_table(judgments: pl.LazyFrame, texts: pl.LazyFrame) -> pl.DataFrame:
    """As in `quotes.parquet`. A judgment that was made from findings is checked against the parts."""
    first = {name: pl.col(f"{name}s").list.first() for name in ("model", "attempt")}
    quotes = pl.col("reply").map_elements(quotes_in, pl.List(pl.String))
    quoted = (
        judgments.filter(USABLE)
        .select(*READING, *ITEM, "kind", "parts", "frame", judgment="id", quote=quotes, **first)
        .collect(engine="streaming")
        .explode("quote")
        .drop_nulls("quote")
        .with_row_index("row")
    )
    shows_transcript = pl.col("parts").is_null() | (pl.col("kind") == PART)
    shown = judgments.filter(shows_transcript).select(
        *READING, "part", "layout", shown_in="id", text=pl.col("shown").list.first()
    )
    own, concluded = quoted.filter(shows_transcript), quoted.filter(~shows_transcript)
    columns = "row", "quote", "shown_in", "part", "layout", "text"
    sought = pl.concat(
        [
            own.with_columns(shown_in="judgment").lazy().join(shown, on="shown_in").select(columns),
            concluded.lazy().join(shown, on=READING).select(columns),
        ]
    ).collect()
    places = (
        pl.DataFrame(_places(sought, texts), _PLACE, orient="row").sort("part").unique("row", keep="first")
    )
    found = quoted.join(places, on="row", how="left", maintain_order="left")
    missed = found.filter(pl.col("start").is_null())
    invented = pl.col("start").is_null() & ~pl.col("row").is_in(list(_in_stated_task(missed, texts)))
    return found.with_columns(invented=invented).select(QUOTE_SCHEMA.names()).cast(QUOTE_SCHEMA)


def evidence_table(judgments: pl.LazyFrame, quotes: pl.DataFrame) -> pl.DataFrame:
    """By `variant, judge`: the `judgments`, those `with_evidence` that is real, `quotes` and `invented`."""
    by = ["variant", "judge"]
    counts = (
        quotes.filter(~IS_STEP)
        .group_by(by)
        .agg(
            with_evidence=pl.col("judgment").filter(~pl.col("invented")).n_unique(),
            quotes=pl.len(),
            invented=pl.col("invented").sum(),
        )
    )
    scored = judgments.filter(USABLE, ~IS_STEP).group_by(by).agg(judgments=pl.len()).collect()
    return scored.join(counts, on=by, how="left").fill_null(0).sort(by)


def _places(sought: pl.DataFrame, texts: pl.LazyFrame) -> Iterator[tuple[object, ...]]:
    layouts = dict(_read(texts, sought["layout"]))
    by_text = defaultdict(list)
    for *quotation, text in sought.iter_rows():
        by_text[text].append(quotation)
    for number, text in _read(texts, sought["text"]):
        sources: dict[int, tuple[Source, list[int], list[int]]] = {}
        for row, quote, shown_in, part, layout in by_text[number]:
            if layout not in sources:
                pairs = msgspec.json.decode(layouts[layout], type=Layout).turns
                starts, turns = [at for at, _ in pairs], [turn for _, turn in pairs]
                sources[layout] = Source(text, starts), starts, turns
            source, starts, turns = sources[layout]
            if (span := source.find(quote)) and (place := bisect_right(starts, span[0])):
                yield row, shown_in, part, turns[place - 1], number, *span


def _in_stated_task(missed: pl.DataFrame, texts: pl.LazyFrame) -> Iterator[int]:
    """The rows whose words are in the task, where a team's own prompt states it outside the transcript."""
    by_frame = missed.select("frame", "row", "quote").rows_by_key("frame")
    for number, frame in _read(texts, missed["frame"]):
        for task in filter(None, map(_TASK.search, msgspec.json.decode(frame, type=Frame).stretches)):
            source = Source(task[2])
            yield from (row for row, quote in by_frame[number] if source.find(quote))


def _read(texts: pl.LazyFrame, ids: pl.Series) -> Iterator[tuple[int, str]]:
    """A few at a time, since together they may not fit in memory."""
    for batch in texts.filter(pl.col("id").is_in(ids.unique().implode())).collect_batches(chunk_size=256):
        yield from batch.iter_rows()
