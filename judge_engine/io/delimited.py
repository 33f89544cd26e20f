"""CSV and its kin, split into rows: under a title, with any separator, and never a cut row for a whole one.

The standard library does the splitting. Polars pads a short row with nulls, which would hide a cut file.
"""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import chain, islice
from typing import IO

MAX_CELL_CHARS = 512 << 20
HEADER_LINES = 50
"""The header is looked for in this many lines, so a title and notes may stand above it."""
MISSING = ("", "na", "n/a", "#n/a", "nan", "null", "none", "-", "–", "—")
"""How a cell says, in lower case, that it has no value."""

_SEPARATORS = ",;\t|"


class RowError(ValueError):
    """The row at `Rows.line` cannot be read."""


class Rows:
    """The rows below the header, each as wide as it. Empty rows and repeats of the header are left out.

    `spellings` holds the names of each wanted column. Spaces after a separator are dropped if the header
    has them, or with `trim`.
    """

    def __init__(self, content: IO[bytes], spellings: Iterable[Iterable[str]], *, trim: bool) -> None:
        csv.field_size_limit(max(csv.field_size_limit(), MAX_CELL_CHARS))
        file = io.TextIOWrapper(content, "utf-8", newline="")
        top = list(islice(file, HEADER_LINES))
        self._above, separator, self.header = _find_header(top, spellings)
        del top[: self._above]
        trim = trim or f"{separator} " in "".join(top[:1])
        self._reader = csv.reader(chain(top, file), delimiter=separator, skipinitialspace=trim, strict=True)
        self.line = self._above + 1
        """Where the row that is being read starts."""

    def __iter__(self) -> Iterator[list[str]]:
        reader, width, start = self._reader, len(self.header), self._above + 1
        try:
            header = next(reader, None)
            self.line = start + reader.line_num
            for row in reader:
                if row and (row[0].strip() or "".join(row).strip()) and row != header:
                    yield row if len(row) == width else _fit(row, width)
                self.line = start + reader.line_num
        except csv.Error as error:
            raise RowError(
                f"{error}. The file is cut short or a quotation mark is not closed. "
                'Export it again, or write a quotation mark inside a quoted cell as ""'
            ) from None


@lru_cache(4096)
def column_key(name: str) -> str:
    """What two spellings of one column's name share."""
    return re.sub(r"[\s_.\-]+", "", name.casefold())


def _fit(row: list[str], width: int) -> list[str]:
    """A row may differ from the header only by empty cells past its end."""
    if len(row) > width and not "".join(row[width:]).strip():
        return row[:width]
    remedy = (
        "Put quotation marks around a value that holds the separator"
        if len(row) > width
        else "If the file was cut short, export it again; otherwise complete or remove the row"
    )
    raise RowError(f"the row has {len(row)} cells, but the header has {width}. {remedy}")


def _find_header(top: Sequence[str], spellings: Iterable[Iterable[str]]) -> tuple[int, str, list[str]]:
    """The position among these lines, the separator and the names of the header.

    It is the line with the most wanted columns; failing that, the first with several cells.
    """
    wanted = [set(map(column_key, names)) for names in spellings]
    candidates = []
    for number, line in _row_starts(top):
        for separator in _SEPARATORS:
            cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
            names = [name.strip() for name in cells]
            while names and not names[-1]:
                names.pop()
            keys = {column_key(name) for name in names if len(name) < 200} - {""}
            merit = sum(bool(keys & each) for each in wanted), min(len(keys), 2), -number, len(keys)
            candidates.append((merit, (number, separator, names)))
    return max(candidates, key=lambda each: each[0])[1] if candidates else (0, ",", [])


def _row_starts(lines: Iterable[str]) -> Iterator[tuple[int, str]]:
    """The numbered lines that do not continue a quoted cell."""
    within = False
    for number, line in enumerate(lines):
        if not within:
            yield number, line
        if line.count('"') % 2:
            within = not within and bool(re.search(f'(^|[{_SEPARATORS}]) *"', line))
