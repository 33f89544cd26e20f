"""The one reader and writer of users' tables. A table is read as people save it."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import Any, TypeAlias

import polars as pl

from judge_engine.errors import InputError
from judge_engine.io.cells import Kind, Refuse, convert, decimal_mark
from judge_engine.io.compression import DAMAGED, ExpansionError, open_content
from judge_engine.io.delimited import MISSING, RowError, Rows, column_key
from judge_engine.io.files import replacing
from judge_engine.io.json_rows import is_json, json_rows

__all__ = ["Column", "Kind", "Source", "json_records", "place", "read_table", "typed_columns", "write_csv"]

Source: TypeAlias = str | Path | pl.DataFrame

_ALLOWANCE_BYTES = 16 << 20
"""Up to this size, a compressed table may grow by any factor."""
_BATCH_ROWS = 50_000
_FORMULA = r"'*\s*[=+\-@]"


@dataclass(frozen=True, slots=True)
class Column:
    """What one column must hold. Names match whatever their case, spacing and punctuation."""

    kind: Kind
    required: bool = True
    """Whether the header must have it. An optional column may also have empty cells."""
    nullable: bool = False
    """Whether a required column may have empty cells."""
    aliases: tuple[str, ...] = ()
    """Other names for it, in order of preference."""
    decisive: bool = False
    """Whether an optional column decides so much that a misspelling of it is refused, and not ignored."""


def read_table(source: Source, columns: Mapping[str, Column]) -> pl.DataFrame:
    """The named columns of a frame, a Parquet file, or CSV, TSV or JSON that may be compressed, typed.

    The added column `line` locates each row for `place`.
    """
    with _reading(source):
        if isinstance(source, pl.DataFrame) or not _is_text(source):
            cells, lines = _read_typed(source)
        else:
            cells, lines = _read_json(source, columns) or _read_text(Path(source), columns)

    found = _match([name for name, _ in cells], columns, source)
    raw = {name: _tidy(cells[found[name]][1], columns[name].kind, source) for name in found}
    numeric = [values for name, values in raw.items() if columns[name].kind in ("number", "integer")]
    mark = decimal_mark(numeric)
    table = {}
    for name, column in columns.items():
        values = raw.get(name, pl.repeat(None, len(lines), dtype=pl.String, eager=True))
        refuse = _refusal(source, name, values, lines)
        if column.required and not column.nullable:
            refuse(values.is_null(), ". Fill it in, or remove the row.")
        table[name] = convert(values, column.kind, mark, refuse)
    return pl.DataFrame({**table, "line": lines})


def json_records(source: Source) -> Iterator[tuple[int, dict[str, Any]]]:
    """The whole rows of a table that is JSON, each with its `line`. Any other table gives none."""
    if isinstance(source, pl.DataFrame) or not _is_text(source):
        return
    with _reading(source), open_content(Path(source), _ALLOWANCE_BYTES) as content:
        for line, row in json_rows(content) if is_json(Path(source), content.peek()) else ():  # type: ignore[attr-defined]
            if not isinstance(row, dict):
                raise InputError(f"{place(source, line)} is no JSON object. Give one for each row.")
            yield line, row


def typed_columns(source: Source) -> list[str]:
    """The names in a frame or a Parquet file. Any other table gives none."""
    if isinstance(source, pl.DataFrame):
        return source.columns
    with _reading(source):
        return [] if _is_text(source) else pl.scan_parquet(Path(source), glob=False).collect_schema().names()


def place(source: Source, line: int | None = None) -> str:
    """Where a row of `read_table` came from, in words for a message."""
    name = "the data frame" if isinstance(source, pl.DataFrame) else str(source)
    has_lines = _is_text(source) and ".json" not in Path(name).suffixes[-2:]
    return name if line is None else f"{name}, {'line' if has_lines else 'row'} {line}"


def write_csv(frame: pl.DataFrame, path: str | Path, *, bom: bool = False) -> None:
    """Write atomically. Text that a spreadsheet would run as a formula gets a leading apostrophe.

    Excel reads a file as UTF-8 only if it has a `bom`.
    """

    def inert(text: pl.Expr) -> pl.Expr:
        formula = text.str.contains(f"^{_FORMULA}") & ~text.str.contains(r"^-\d+(\.\d+)?$")
        return pl.when(formula).then("'" + text).otherwise(text)

    safe = frame.with_columns(
        inert(pl.nth(position).cast(pl.String)).alias(name)
        for position, (name, dtype) in enumerate(frame.schema.items())
        if dtype in (pl.String, pl.Categorical, pl.Enum)
    ).rename(lambda name: f"'{name}" if re.match(_FORMULA, name) else name)
    with replacing(Path(path)) as partial:
        safe.write_csv(partial, include_bom=bom)


_Cells: TypeAlias = tuple[list[tuple[str, pl.Series]], pl.Series]


@contextmanager
def _reading(source: Source) -> Iterator[None]:
    try:
        yield
    except UnicodeError:
        raise InputError(f"{source} is not UTF-8 text. Save it as 'CSV UTF-8' or as Parquet.") from None
    except json.JSONDecodeError as error:
        raise InputError(
            f"{source}, line {error.lineno}: the JSON is invalid or cut short ({error.msg}). Export it again."
        ) from None
    except RecursionError:
        raise InputError(f"{source} is nested too deeply for a table. Export it again.") from None
    except ExpansionError as error:
        raise InputError(f"{source}: {error}. If it is a sound table, decompress it first.") from None
    except (*DAMAGED, pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        raise InputError(f"{source} is cut short or corrupt ({error}). Copy or export it again.") from None
    except OSError as error:
        raise InputError(f"Cannot read {source}: {error.strerror or error}. Check the path.") from None


def _is_text(source: Source) -> bool:
    return not isinstance(source, pl.DataFrame) and Path(source).suffix.lower() not in (".parquet", ".pq")


def _read_typed(source: Source) -> _Cells:
    frame = source if isinstance(source, pl.DataFrame) else pl.read_parquet(Path(source), glob=False)
    return [(each.name, each) for each in frame], pl.int_range(1, frame.height + 1, eager=True)


def _read_json(source: Source, columns: Mapping[str, Column]) -> _Cells | None:
    """A row may lack a key. Only wanted columns are kept, since others may hold whole conversations."""
    wanted = {column_key(each) for name, column in columns.items() for each in (name, *column.aliases)}
    header: dict[str, None] = {}
    kept: dict[str, list[str | None]] = {}
    lines: list[int] = []
    for line, row in json_records(source):
        if not row.keys() <= header.keys():
            kept |= {
                key: [None] * len(lines) for key in row if key not in header and column_key(key) in wanted
            }
            header |= dict.fromkeys(row)
        for key, values in kept.items():
            value = row.get(key)
            if not isinstance(value, str):
                value = None if value is None or value != value else json.dumps(value, ensure_ascii=False)
            values.append(value)
        lines.append(line)
    cells = [(key, pl.Series(kept.get(key, ()), dtype=pl.String)) for key in header]
    return (cells, pl.Series(lines, dtype=pl.Int64)) if lines else None


def _read_text(path: Path, columns: Mapping[str, Column]) -> _Cells:
    spellings = [(name, *column.aliases) for name, column in columns.items()]
    batches, lines = [], []
    batch: list[str] = []
    with open_content(path, _ALLOWANCE_BYTES) as content:
        rows = Rows(content, spellings, trim=True)
        if not rows.header:
            raise InputError(f"{path} is empty. Export it again, with a header and its rows.")
        try:
            for row in rows:
                batch += row
                lines.append(rows.line)
                if len(lines) % _BATCH_ROWS == 0:
                    batches.append(pl.Series(batch, dtype=pl.String))
                    batch = []
        except RowError as error:
            raise InputError(f"{place(path, rows.line)}: {error}.") from None
    flat = pl.concat([*batches, pl.Series(batch, dtype=pl.String)]).str.replace(f"^'({_FORMULA})", "${1}")
    cells = [
        (re.sub(f"^'({_FORMULA})", r"\1", name), flat.gather_every(len(rows.header), position))
        for position, name in enumerate(rows.header)
    ]
    return cells, pl.Series(lines, dtype=pl.Int64)


def _match(header: Sequence[str], columns: Mapping[str, Column], source: Source) -> dict[str, int]:
    """The position in the header of each column that is there."""
    keys = [column_key(name) for name in header]
    found = {}
    for name, column in columns.items():
        key = next((key for key in map(column_key, (name, *column.aliases)) if key in keys), None)
        if key is not None:
            if keys.count(key) > 1:
                raise InputError(f"{place(source)} has two columns for {name!r}. Remove or rename one.")
            found[name] = keys.index(key)
        elif column.required:
            needed = ", ".join(name for name, column in columns.items() if column.required)
            raise InputError(
                f"{place(source)} has no column {name!r}; its header holds {', '.join(header)[:300]}. "
                f"Add or rename columns so that it has {needed}."
            )
        elif column.decisive:
            others = [key for key in keys if column_key(name) not in key]
            for near in get_close_matches(column_key(name), others, n=1, cutoff=0.8):
                raise InputError(
                    f"{place(source)} has a column {header[keys.index(near)]!r}. Did you mean {name!r}? "
                    "Rename or remove it."
                )
    return found


def _refusal(source: Source, name: str, values: pl.Series, lines: pl.Series) -> Refuse:
    def refuse(wrong: pl.Series, reason: str) -> None:
        if wrong.any():
            row = wrong.arg_true()[0]
            value = "empty" if values[row] is None else repr(values[row][:80])
            raise InputError(f"{place(source, lines[row])}: {name} is {value}{reason}")

    return refuse


def _tidy(values: pl.Series, kind: Kind, source: Source) -> pl.Series:
    if values.dtype.is_nested() or values.dtype in (pl.Binary, pl.Duration, pl.Object):
        raise InputError(
            f"{place(source)}: the column {values.name!r} holds {values.dtype}. "
            "Give text, a number, a date or a truth value in each row."
        )
    values = values.cast(pl.String).str.strip_chars()
    missing = values == "" if kind == "text" else values.str.to_lowercase().is_in(MISSING)
    return values.set(missing.fill_null(False), None)
