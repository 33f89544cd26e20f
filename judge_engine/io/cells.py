"""A column of text as numbers, dates or flags, however they are spelled.

Where a value has two readings and the rest of the table does not settle which is meant, it is refused.
"""

import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import date, datetime
from typing import Literal, TypeAlias

import polars as pl

Kind: TypeAlias = Literal["text", "number", "integer", "date", "flag"]
Refuse: TypeAlias = Callable[[pl.Series, str], None]
"""Raises for the first row that a mask marks, if any, with a reason that follows the value."""

_FLAGS = dict.fromkeys(["true", "t", "yes", "y", "1", "1.0"], True) | dict.fromkeys(
    ["false", "f", "no", "n", "0", "0.0"], False
)
_TIME = r"[T ,]+\d{1,2}:\d\d(:\d\d([.,]\d+)?)? ?([AaPp][Mm])? ?(Z|UTC|GMT|[+-]\d\d(:?\d\d)?)?$"
_DATE_FORMATS = ["%Y %m %d", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%Y %b %d", "%d %b %y"]
_EXPECTED = {
    "number": "a number, such as 0.75",
    "integer": "a whole number, such as 12",
    "date": "a date, such as 2025-04-23 (year-month-day)",
    "flag": "true or false",
}


def convert(values: pl.Series, kind: Kind, mark: str | None, refuse: Refuse) -> pl.Series:
    """`mark` is the table's `decimal_mark`."""
    match kind:
        case "text":
            return values
        case "flag":
            typed = values.str.to_lowercase().replace_strict(_FLAGS, default=None, return_dtype=pl.Boolean)
        case "date":
            typed = _dates(values, refuse)
        case "number" | "integer":
            typed = _numbers(values, kind == "integer", mark, refuse)
    refuse(typed.is_null() & values.is_not_null(), f", which cannot be read. Write {_EXPECTED[kind]}.")
    return typed


def decimal_mark(numeric: Iterable[pl.Series]) -> str | None:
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


def _numbers(values: pl.Series, whole: bool, mark: str | None, refuse: Refuse) -> pl.Series:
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


def _dates(values: pl.Series, refuse: Refuse) -> pl.Series:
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
