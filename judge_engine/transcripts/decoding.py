"""JSON as logs hold it, decoded whole or a value at a time, within a limit on each record."""

import json
import re
from collections.abc import Callable, Iterator
from typing import IO, Any

from judge_engine.io.json_rows import decode as decode

MAX_RECORD_BYTES = 512 << 20

LONG_LISTS = {"samples": "eval", "request_states": "adapter_spec"}
"""Lists that are read an element at a time, each with a key that comes before it in a log."""


def check_record_size(size: int) -> None:
    if size > MAX_RECORD_BYTES:
        raise ValueError(f"one record is over the limit of {MAX_RECORD_BYTES >> 20} MB")


def value_at(path: str, value: Any) -> Any:
    """What a path with dots reaches, or None. A key may itself hold dots, and a number picks from a list."""
    while not (isinstance(value, dict) and path in value):
        key, dot, path = path.partition(".")
        if isinstance(value, list) and key.isdecimal() and int(key) < len(value):
            value = value[int(key)]
        else:
            value = value.get(key) if isinstance(value, dict) else None
        if not dot or value is None:
            return value
    return value[path]


class Scanner:
    """JSON values from a window over a file. Streaming parsers refuse NaN, which Inspect writes."""

    _SPACE = re.compile(r"[ \t\r\n]*")
    _DECODER = json.JSONDecoder()

    def __init__(self, file: IO[str]) -> None:
        self._file, self._text, self._at = file, "", 0

    def members(self, is_long: Callable[[str], bool] = LONG_LISTS.__contains__) -> Iterator[tuple[str, Any]]:
        if self.peek() == "[":
            yield from (("", self._value()) for _ in self._each("[]"))
            return
        for _ in self._each("{}"):
            key = self._value()
            self._take(":")
            if is_long(key) and self.peek() == "[":
                yield from ((key, self._value()) for _ in self._each("[]"))
            else:
                yield key, self._value()

    def values(self) -> Iterator[Any]:
        while self.peek():
            yield self._value()

    def peek(self) -> str:
        """The next character that is not a space, or "" at the end."""
        while True:
            self._at = self._SPACE.match(self._text, self._at).end()  # type: ignore[union-attr]
            if self._at < len(self._text) or not self._widen():
                return self._text[self._at : self._at + 1]

    def _each(self, brackets: str) -> Iterator[None]:
        self._take(brackets[0])
        if self.peek() != brackets[1]:
            yield
            while self.peek() == ",":
                self._at += 1
                yield
        self._take(brackets[1])

    def _take(self, mark: str) -> None:
        if (found := self.peek()) != mark:
            raise ValueError(f"invalid JSON: expected {mark!r}, found {found or 'the end of the file'!r}")
        self._at += 1

    def _value(self) -> Any:
        self.peek()
        while True:
            try:
                value, end = self._DECODER.raw_decode(self._text, self._at)
            except json.JSONDecodeError as error:
                cut_by_window = error.pos > len(self._text) - 16 or error.msg.startswith("Unterminated")
                if cut_by_window and self._widen():
                    continue
                raise
            # A number at the edge of the window may have more digits.
            if end < len(self._text) - 2 or not self._widen():
                self._at = end
                return value

    def _widen(self) -> bool:
        held = len(self._text) - self._at
        check_record_size(held)
        if more := self._file.read(min(max(3 * held, 1 << 20), MAX_RECORD_BYTES + 1 - held)):
            self._text, self._at = self._text[self._at :] + more, 0
        return bool(more)
