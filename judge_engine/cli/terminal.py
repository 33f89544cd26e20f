"""Printing. Names and replies come from users' files, so none of it may act as markup or an escape code."""

import re
import sys
from collections.abc import Iterable, Sequence

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def plain(text: str) -> str:
    """`text` with control characters spelt out."""
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text)


def say(text: str = "") -> None:
    """A line of results."""
    print(plain(text))


def tell(text: str = "") -> None:
    """A line about progress, kept apart from the results."""
    print(plain(text), file=sys.stderr)


def show_cursor() -> None:
    """A progress bar hides it until the bar ends."""
    if sys.stderr.isatty():
        print("\x1b[?25h", file=sys.stderr, flush=True)


def print_json(value: object) -> None:
    import json

    import msgspec

    # Through msgspec for dataclasses, dates and NaN as null; through json so that controls are escaped.
    print(json.dumps(msgspec.json.decode(msgspec.json.encode(value)), indent=2))


def print_table(
    title: str,
    header: Sequence[str],
    rows: Iterable[Sequence[object]],
    *,
    stderr: bool = False,
    form: str = ",.3f",
) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table

    body = list(rows)
    table = Table(title=plain(title), title_justify="left", title_style="bold", box=box.SIMPLE_HEAD)
    for column, name in enumerate(header):
        numeric = any(isinstance(row[column], int | float) for row in body)
        table.add_column(
            plain(name), justify="right" if numeric else "left", overflow="fold", no_wrap=numeric
        )
    for row in body:
        table.add_row(*(_cell(value, form) for value in row))
    console = Console(stderr=stderr, markup=False, emoji=False, highlight=False)
    if not console.is_terminal:
        console.width = 200
    console.print(table)


def _cell(value: object, form: str) -> str:
    match value:
        case None:
            return "–"
        case bool():
            return "yes" if value else "no"
        case int():
            return f"{value:,}"
        case float():
            return format(value, "z" + form)
        case _:
            return plain(str(value))
