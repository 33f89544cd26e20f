"""The rows of a table of transcripts, out of JSON, Parquet or CSV."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from judge_engine.io.delimited import RowError, Rows, column_key
from judge_engine.transcripts.source import NotALogError, Source

NO_TRANSCRIPTS = "it has no `messages`, nor a `prompt` and a `response`; see `[data.columns]`"

Spellings = Mapping[str, Sequence[str]]
"""The names that each column may have."""


def has_rows(source: Source) -> bool:
    return source.first is not None or _is_parquet(source) or _is_csv(source)


def read_rows(source: Source, spellings: Spellings) -> Iterator[Any]:
    if source.first is not None:
        return source.records()
    return _parquet_rows(source) if _is_parquet(source) else _csv_rows(source, spellings)


def _is_parquet(source: Source) -> bool:
    return source.head.startswith(b"PAR1") or source.path.suffix == ".parquet"


def _parquet_rows(source: Source) -> Iterator[dict[str, Any]]:
    import polars as pl

    try:
        batches = pl.scan_parquet(source.file, glob=False).collect_batches(chunk_size=512)
        for number, row in enumerate((row for batch in batches for row in batch.iter_rows(named=True)), 1):
            source.place = f"row {number}"
            yield _without_nulls(row, keep=True)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        raise ValueError(f"the Parquet data is truncated or corrupt ({error})") from error


def _without_nulls(value: Any, keep: bool = False) -> Any:
    """Parquet gives each nested object every field that any of them has."""
    if isinstance(value, dict):
        return {key: _without_nulls(part) for key, part in value.items() if keep or part is not None}
    return [_without_nulls(part) for part in value] if isinstance(value, list) else value


def _is_csv(source: Source) -> bool:
    if {".csv", ".tsv"}.intersection(suffix.lower() for suffix in source.path.suffixes[-2:]):
        return bool(source.head.strip())
    cells = [cell.strip(b' "\r').lower() for cell in re.split(rb"[,;\t]", source.head.partition(b"\n")[0])]
    return len(cells) > 1 and (b"messages" in cells or b"response" in cells)


def _csv_rows(source: Source, spellings: Spellings) -> Iterator[dict[str, str]]:
    essential = {column_key(name) for name in (*spellings["messages"], *spellings["response"])}
    with source.open() as content:
        rows = Rows(content, spellings.values(), trim=False)
        # Before any row is checked, so that a table that is no log is skipped and not refused.
        if essential.isdisjoint(map(column_key, rows.header)):
            raise NotALogError(NO_TRANSCRIPTS)
        try:
            for cells in rows:
                source.place = f"line {rows.line}"
                yield dict(zip(rows.header, cells, strict=True))
        except (RowError, UnicodeDecodeError) as error:
            # Text is decoded ahead of the rows, so a bad byte has no line.
            source.place = f"line {rows.line}" if isinstance(error, RowError) else ""
            raise
