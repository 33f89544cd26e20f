"""The passages that a judge quotes: taking them from its reply, and finding them in what it was shown."""

import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
import numpy.typing as npt

from judge_engine.errors import InputError
from judge_engine.judging.replies import json_object, json_or_answer

FIELD = "quotes"

_LINE = re.compile(r"^[ \t>*_#•\d.)-]*QUOTE(?: \d+)?[*_]*:(?:\*\*|__)?(.*)$", re.MULTILINE | re.IGNORECASE)
_NOTHING = re.compile(r"\W*(?:none|n/a)?\W*", re.IGNORECASE)
_ELLIPSIS = re.compile(r"\[?(?:…|\.\.\.)\]?")
_ESCAPED_SPACE = re.compile(r"\\[nrt]")
_WRAPPERS = {'"': '"', "“": "”", "'": "'", "‘": "’", "`": "`"}
_IGNORED = np.array([*map(ord, " \t\r\n\u00a0\u2009\u202f\u200b\"'“”‘’`*\\")], np.uint32)
_DASHES = np.array([*map(ord, "‐‑–—−")], np.uint32)

Span = tuple[int, int]


def with_quotes(schema: dict[str, Any]) -> dict[str, Any]:
    """A verdict's schema with a field for the passages, which come first."""
    if FIELD in schema["properties"]:
        raise InputError(f"Structured output keeps the field {FIELD!r} for evidence. Rename that criterion.")
    properties = {FIELD: {"type": "array", "items": {"type": "string"}}} | schema["properties"]
    return schema | {"properties": properties, "required": list(properties)}


def without_quotes(reply: str) -> str:
    """What is left to read a verdict from. A quoted verdict or refusal is not the judge's own."""
    return _LINE.sub("", reply)


def quotes_in(reply: str) -> list[str]:
    """Each passage once: from `QUOTE:` lines, or else from the field of a JSON reply."""
    answer = json_or_answer(reply)
    quoted = [_unwrapped(line.strip()) for line in _LINE.findall(answer)] or json_object(answer).get(FIELD)
    texts = [each.strip() for each in quoted if isinstance(each, str)] if isinstance(quoted, list) else []
    return [text for text in dict.fromkeys(texts) if not _NOTHING.fullmatch(text)]


def _unwrapped(line: str) -> str:
    return line[1:-1] if line and _WRAPPERS.get(line[0]) == line[-1] else line


class Source:
    """A text in which quotations are looked for.

    One is found if it differs only in spacing, the case of Latin letters, quotation marks, dashes, emphasis,
    JSON's escapes or a closing full stop. An ellipsis in it may stand for any words within one turn.
    """

    def __init__(self, text: str, turn_starts: Sequence[int] = ()) -> None:
        self._text, self._turn_starts = text, turn_starts

    def find(self, quote: str) -> Span | None:
        """Where it first stands."""
        if (start := self._text.find(quote)) >= 0:
            return start, start + len(quote)
        text, places = self._essence
        quote = quote.rstrip(".,;")
        whole, *pieces = (_essence(each)[0] for each in (quote, *_ELLIPSIS.split(quote)))
        edges = [0, *np.searchsorted(places, self._turn_starts).tolist(), len(text)]
        searches = [([whole], 0, len(text))]
        if len(pieces) > 1:
            searches += [(pieces, *turn) for turn in pairwise(edges)]
        for wanted, low, high in searches:
            spans = list(_in_order(wanted := [*filter(None, wanted)], text, low, high))
            if spans and len(spans) == len(wanted):
                return int(places[spans[0][0]]), int(places[spans[-1][1] - 1]) + 1
        return None

    @cached_property
    def _essence(self) -> tuple[str, npt.NDArray[np.intp]]:
        return _essence(self._text)


def _in_order(pieces: Sequence[str], text: str, low: int, high: int) -> Iterator[Span]:
    for piece in pieces:
        if (start := text.find(piece, low, high)) < 0:
            return
        yield start, (low := start + len(piece))


def _essence(text: str) -> tuple[str, npt.NDArray[np.intp]]:
    """The characters that a quotation must keep, and where each stands in the text."""
    codes = np.frombuffer(_ESCAPED_SPACE.sub("  ", text).encode("utf-32-le", "replace"), np.uint32)
    places = np.flatnonzero(~np.isin(codes, _IGNORED))
    kept = codes[places]
    kept[(kept >= ord("A")) & (kept <= ord("Z"))] += ord("a") - ord("A")
    kept[np.isin(kept, _DASHES)] = ord("-")
    return kept.tobytes().decode("utf-32-le"), places
