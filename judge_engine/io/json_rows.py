"""JSON as programs write it, and the rows of a table that is kept as JSON."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any, TypeVar

import msgspec

T = TypeVar("T")

_SUFFIXES = {".json", ".jsonl", ".ndjson"}


def decode(data: bytes | str, kind: type[T] | Any = Any) -> T | Any:
    """JSON as `kind`, with the NaN and the lone surrogates that Python programs write."""
    try:
        return msgspec.json.decode(data, type=kind)
    except (msgspec.DecodeError, UnicodeEncodeError):
        return msgspec.convert(json.loads(data if isinstance(data, str) else data.decode()), kind)


def is_json(path: Path, start: bytes) -> bool:
    return bool(_SUFFIXES.intersection(path.suffixes[-2:]) or re.match(rb'\s*(\[\s*)?\{\s*"', start))


def json_rows(content: IO[bytes]) -> Iterator[tuple[int, Any]]:
    """Each value of JSON Lines with its line, or each element of a list with its position.

    A `JSONDecodeError` has the line of the file.
    """
    is_first = True
    for number, line in enumerate(content, 1):
        if line.isspace():
            continue
        try:
            try:
                value = decode(line.rstrip())
            except json.JSONDecodeError:
                if not is_first:
                    raise
                value = decode(line + content.read())  # One document over many lines.
        except json.JSONDecodeError as error:
            error.lineno += number - 1
            raise
        yield from enumerate(value, 1) if is_first and isinstance(value, list) else [(number, value)]
        is_first = False
