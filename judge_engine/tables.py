"""The one reader and writer of users' tables.

A table is read as people save it. Where a value has two readings and the rest of the table does not settle
which is meant, reading stops with the place and the fix.
"""

import csv
import io
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime
from itertools import chain, islice
from pathlib import Path
from typing import Literal, TypeAlias

import polars as pl

from judge_engine.compression import DAMAGED, ExpansionError, open_content
from judge_engine.errors import InputError
from judge_engine.files import replacing

Source: TypeAlias = str | Path | pl.DataFrame
Kind: TypeAlias = Literal["text", "number", "integer", "date", "flag"]

MAX_CELL_CHARS = 2**28
HEADER_LINES = 50
"""The header is looked for in this many lines, so a title and notes may stand above it."""

_ALLOWANCE_BYTES = 16 << 20
"""Up to this size, a compressed table may grow by any factor."""
_BATCH_ROWS = 50_000
_MISSING = ["na", "n/a", "#n/a", "nan", "null", "none", "-", "–", "—"]
_FLAGS = dict.fromkeys(["true", "t", "yes", "y", "1", "1.0"], True) | dict.fromkeys(
    ["false", "f", "no", "n", "0", "0.0"], False
)
_FORMULA = r"'*\s*[=+\-@]"
_TIME = r"[T ,]+\d{1,2}:\d\d(:\d\d([.,]\d+)?)? ?([AaPp][Mm])? ?(Z|UTC|GMT|[+-]\d\d(:?\d\d)?)?$"
_DATE_FORMATS = ["%Y %m %d", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%Y %b %d", "%d %b %y"]
_EXPECTED = {
    "number": "a number, such as 0.75",
    "integer": "a whole number, such as 12",
    "date": "a date, such as 2025-04-23 (year-month-day)",
    "flag": "true or false",
}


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


def read_table(source: Source, columns: Mapping[str, Column]) -> pl.DataFrame:
    """The named columns of a CSV, TSV (either may be compressed), Parquet file or frame, typed.

    The added column `line` locates each row for `place`.
    """
    try:
        cells, lines = _read_text(Path(source), columns) if _is_text(source) else _read_typed(source)  # type: ignore[arg-type]
    except UnicodeDecodeError:
        raise InputError(f"{source} is not UTF-8 text. Save it as 'CSV UTF-8' or as Parquet.") from None
    except ExpansionError as error:
        raise InputError(f"{source}: {error}. If it is a sound table, decompress it first.") from None
    except (*DAMAGED, pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        raise InputError(f"{source} is cut short or corrupt ({error}). Copy or export it again.") from None
    except OSError as error:
        raise InputError(f"Cannot read {source}: {error.strerror or error}. Check the path.") from None

    found = _match([name for name, _ in cells], columns, source)
    raw = {name: _tidy(cells[found[name]][1], columns[name].kind, source) for name in found}
    numeric = [values for name, values in raw.items() if columns[name].kind in ("number", "integer")]
    mark = _decimal_mark(numeric)
    table = {}
    for name, column in columns.items():
        values = raw.get(name, pl.repeat(None, len(lines), dtype=pl.String, eager=True))
        table[name] = _convert(values, column, mark, _refusal(source, name, values, lines))
    return pl.DataFrame({**table, "line": lines})


def place(source: Source, line: int | None = None) -> str:
    """Where a row of `read_table` came from, in words for a message."""
    name = "the data frame" if isinstance(source, pl.DataFrame) else str(source)
    return name if line is None else f"{name}, {'line' if _is_text(source) else 'row'} {line}"


def write_csv(frame: pl.DataFrame, path: str | Path) -> None:
    """Write atomically. Text that a spreadsheet would run as a formula gets a leading apostrophe."""

    def inert(text: pl.Expr) -> pl.Expr:
        formula = text.str.contains(f"^{_FORMULA}") & ~text.str.contains(r"^-\d+(\.\d+)?$")
        return pl.when(formula).then("'" + text).otherwise(text)

    safe = frame.with_columns(
        inert(pl.nth(position).cast(pl.String)).alias(name)
        for position, (name, dtype) in enumerate(frame.schema.items())
        if dtype in (pl.String, pl.Categorical, pl.Enum)
    ).rename(lambda name: f"'{name}" if re.match(_FORMULA, name) else name)
    with replacing(Path(path)) as partial:
        safe.write_csv(partial)


# From a source to named columns

_Cells: TypeAlias = tuple[list[tuple[str, pl.Series]], pl.Series]


def _is_text(source: Source) -> bool:
    return not isinstance(source, pl.DataFrame) and Path(source).suffix.lower() not in (".parquet", ".pq")


def _read_typed(source: Source) -> _Cells:
    frame = source if isinstance(source, pl.DataFrame) else pl.read_parquet(Path(source), glob=False)
    return [(each.name, each) for each in frame], pl.int_range(1, frame.height + 1, eager=True)


def _read_text(path: Path, columns: Mapping[str, Column]) -> _Cells:
    """Split with the standard library: polars pads a short row with nulls, which would hide a cut file."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_CELL_CHARS))
    with io.TextIOWrapper(open_content(path, _ALLOWANCE_BYTES), "utf-8", newline="") as file:
        top = list(islice(file, HEADER_LINES))
        spellings = [(name, *column.aliases) for name, column in columns.items()]
        above, delimiter, header = find_header(top, spellings)
        if not header:
            raise InputError(f"{path} is empty. Export it again, with a header and its rows.")
        reader = csv.reader(
            chain(top[above + 1 :], file), delimiter=delimiter, skipinitialspace=True, strict=True
        )
        width, offset, end = len(header), above + 2, 0
        batches, lines = [], []
        batch: list[str] = []
        try:
            for row in reader:
                if len(row) == width or (row := _fit(row, width, path, end + offset)):
                    batch += row
                    lines.append(end)
                    if len(lines) % _BATCH_ROWS == 0:
                        batches.append(pl.Series(batch, dtype=pl.String))
                        batch = []
                end = reader.line_num
        except csv.Error as error:
            raise InputError(
                f"{place(path, end + offset)}: {error}. The file is cut short or a quotation mark is not "
                'closed. Export it again, or write a quotation mark inside a quoted cell as "".'
            ) from None
    flat = pl.concat([*batches, pl.Series(batch, dtype=pl.String)])
    values = [flat.gather_every(width, position) for position in range(width)]
    blank = pl.all_horizontal(each.str.strip_chars() == "" for each in values)
    repeated_header = pl.all_horizontal(each == name for each, name in zip(values, header, strict=True))
    keep = pl.select(~blank & ~repeated_header).to_series()
    cells = [
        (re.sub(f"^'({_FORMULA})", r"\1", name), each.filter(keep).str.replace(f"^'({_FORMULA})", "${1}"))
        for name, each in zip(header, values, strict=True)
    ]
    return cells, pl.Series(lines, dtype=pl.Int64).filter(keep) + offset


def _fit(row: list[str], width: int, path: Path, line: int) -> list[str]:
    """A row that differs from the header only by empty cells past its end; nothing for an empty row."""
    if not "".join(row).strip():
        return []
    if len(row) > width and not "".join(row[width:]).strip():
        return row[:width]
    remedy = (
        "Put quotation marks around a value that holds the separator."
        if len(row) > width
        else "If the file was cut short, export it again; otherwise complete or remove the row."
    )
    raise InputError(f"{place(path, line)} has {len(row)} cells, but the header has {width}. {remedy}")


def find_header(top: Sequence[str], spellings: Iterable[Iterable[str]]) -> tuple[int, str, list[str]]:
    """The position among these lines, the separator and the names of the header.

    It is the line with the most wanted columns, each under any of its `spellings`; failing that, the first
    with several cells.
    """
    wanted = [set(map(_key, names)) for names in spellings]
    candidates = []
    for number, line in enumerate(top):
        for delimiter in ",;\t|":
            names = [
                name.strip() for name in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
            ]
            while names and not names[-1]:
                names.pop()
            keys = {_key(name) for name in names if len(name) < 200} - {""}
            merit = sum(bool(keys & each) for each in wanted), min(len(keys), 2), -number, len(keys)
            candidates.append((merit, (number, delimiter, names)))
    return max(candidates, key=lambda each: each[0])[1] if candidates else (0, ",", [])


def _key(name: str) -> str:
    return re.sub(r"[\s_.\-]+", "", name.casefold())


def _match(header: Sequence[str], columns: Mapping[str, Column], source: Source) -> dict[str, int]:
    """The position in the header of each column that is there."""
    keys = [_key(name) for name in header]
    found = {}
    for name, column in columns.items():
        key = next((key for key in map(_key, (name, *column.aliases)) if key in keys), None)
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
    return found


# From text to values

_Refuse: TypeAlias = Callable[[pl.Series, str], None]


def _refusal(source: Source, name: str, values: pl.Series, lines: pl.Series) -> _Refuse:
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
    missing = values == "" if kind == "text" else values.str.to_lowercase().is_in(["", *_MISSING])
    return values.set(missing.fill_null(False), None)


def _convert(values: pl.Series, column: Column, mark: str | None, refuse: _Refuse) -> pl.Series:
    if column.required and not column.nullable:
        refuse(values.is_null(), ". Fill it in, or remove the row.")
    match column.kind:
        case "text":
            return values
        case "flag":
            typed = values.str.to_lowercase().replace_strict(_FLAGS, default=None, return_dtype=pl.Boolean)
        case "date":
            typed = _dates(values, refuse)
        case "number" | "integer":
            typed = _numbers(values, column.kind == "integer", mark, refuse)
    refuse(typed.is_null() & values.is_not_null(), f", which cannot be read. Write {_EXPECTED[column.kind]}.")
    return typed


def _decimal_mark(numeric: Iterable[pl.Series]) -> str | None:
    """The table's decimal mark, if some number can be read in only one way and none disagrees."""
    marks = set()
    for values in numeric:
        marked = values.filter(values.str.contains("[.,]"))
        undecided = marked.str.contains(r"^[+−-]?[1-9]\d{0,2}[.,]\d{3} ?%?$")
        for mark in ".,":
            sample = marked.filter(~undecided & marked.str.contains(mark, literal=True)).head(100)
            if _read_numbers(sample, mark).is_not_null().any():
                marks.add(mark)
    return marks.pop() if len(marks) == 1 else None


def _read_numbers(values: pl.Series, mark: str) -> pl.Series:
    """The numbers if `mark` is the decimal mark, and null where it cannot be. 50% is 0.5."""
    group = rf"[{',' if mark == '.' else '.'}\s'’]"
    number = rf"^[+−-]?([1-9]\d{{0,2}}({group}\d{{3}})+|\d*)(\{mark}\d*)?([eE][+-]?\d+|\s?%)?$"
    digits = values.str.replace_all(group, "").str.replace_many(["−", mark, "%"], ["-", ".", "e-2"])
    return digits.cast(pl.Float64, strict=False).set(~values.str.contains(number).fill_null(False), None)


def _numbers(values: pl.Series, whole: bool, mark: str | None, refuse: _Refuse) -> pl.Series:
    def valid(numbers: pl.Series) -> pl.Series:
        fits = (numbers.abs() < 2**53) & (numbers == numbers.round()) if whole else numbers.is_finite()
        return numbers.set(~fits.fill_null(False), None)

    if whole and mark is None:
        reason = ", whose point may mark decimals or thousands. Write the digits alone."
        refuse(values.str.contains(r"^[1-9]\d{0,2}\.000$"), reason)
    numbers = valid(values.cast(pl.Float64, strict=False))
    if mark == "," or numbers.null_count() > values.null_count():
        point, comma = (valid(_read_numbers(values, each)) for each in ".,")
        if mark is None:
            refuse(
                (point != comma) & values.str.contains(",", literal=True),
                ", whose comma may mark decimals or thousands. Write a decimal point and no thousands mark.",
            )
        if mark == ",":
            refuse(
                (point != comma) & values.str.contains(".", literal=True) & (not whole),
                " among decimal commas, so its point may mark decimals or thousands. "
                "Write a decimal comma and no thousands mark.",
            )
        numbers = comma.fill_null(point) if mark == "," else point.fill_null(comma)
    return numbers.cast(pl.Int64) if whole else numbers


def _dates(values: pl.Series, refuse: _Refuse) -> pl.Series:
    """Dates as written, without the time of day. One that fits a single order of day and month sets it."""
    days = values.str.replace(_TIME, "")
    readings = {text: _read_date(text) for text in days.drop_nulls().unique()}
    day_first, month_first = (
        days.replace_strict(
            {text: both[order] for text, both in readings.items()}, default=None, return_dtype=pl.Date
        )
        for order in (0, 1)
    )
    needs_day_first = (day_first.is_not_null() & month_first.is_null()).any()
    needs_month_first = (month_first.is_not_null() & day_first.is_null()).any()
    if needs_day_first == needs_month_first:
        refuse(
            day_first != month_first,
            ", which may be day/month or month/day. Write dates as year-month-day, such as 2025-04-23.",
        )
    return day_first.fill_null(month_first) if needs_day_first else month_first.fill_null(day_first)


def _read_date(text: str) -> tuple[date | None, date | None]:
    """The date if days come before months, and if they come after."""

    def parse(words: str, formats: Iterable[str]) -> date | None:
        for each in formats:
            with suppress(ValueError):
                return datetime.strptime(words, each).date()
        return None

    words = re.sub(r"^(\d{4})(\d\d)(\d\d)$", r"\1 \2 \3", text[:40].lower())
    words = re.sub(r"(?<=\d)(st|nd|rd|th)\b|(?<=sep)t\b|^(mon|tue|wed|thu|fri|sat|sun)[a-z]*", "", words)
    words = " ".join(re.split(r"[\s,./-]+", words)).strip()
    if certain := parse(words, _DATE_FORMATS):
        return certain, certain
    day_first = parse(words, ["%d %m %Y", "%d %m %y"])
    # No country writes month.day.year with points.
    return day_first, day_first if "." in text else parse(words, ["%m %d %Y", "%m %d %y"])
