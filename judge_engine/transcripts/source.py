"""One log file as a reader sees it: decompressed, decoded within limits, and able to say where it is."""

import gzip
import io
import json
import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property, partial
from itertools import islice
from pathlib import Path
from typing import IO, Any, TypeVar, cast

import msgspec

from judge_engine.transcripts.compression import zstd

T = TypeVar("T")

MAX_RECORD_BYTES = 512 << 20
MAX_NESTING = 200
MAX_EXPANSION = 500
"""How many times its own size a compressed file may grow to, once it is past `MAX_RECORD_BYTES`."""

_HEAD_BYTES = 1 << 16
_BOM = b"\xef\xbb\xbf"
_JSON_SUFFIXES = {".json", ".jsonl", ".ndjson", ".traj"}
_LONG_LISTS = {"samples": "eval", "request_states": "adapter_spec"}
"""Lists that are read an element at a time, each with a key that comes before it in a log."""

Stamp = tuple[int, int, int] | None


class NotALogError(Exception):
    """The file is sound but holds no transcripts. In a folder it is skipped, with this reason."""


def stamp(path: Path | str) -> Stamp:
    """What changes when a file does. The change time catches a rewrite that keeps size and mtime."""
    try:
        found = os.stat(path)  # noqa: PTH116 (called for every file, and making a Path costs more)
    except (FileNotFoundError, NotADirectoryError):
        return None
    return found.st_size, found.st_mtime_ns, found.st_ctime_ns


def decode(data: bytes | str, kind: type[T] | Any = Any) -> T | Any:
    """JSON as `kind`, with the NaN and the lone surrogates that Python programs write."""
    try:
        return msgspec.json.decode(data, type=kind)
    except (msgspec.DecodeError, UnicodeEncodeError):
        return msgspec.convert(json.loads(data), kind)


def check_record_size(size: int) -> None:
    if size > MAX_RECORD_BYTES:
        raise ValueError(f"one record is over the limit of {MAX_RECORD_BYTES >> 20} MB")


class Source:
    """A reader raises `ValueError` for bad content; the message then gets the path and `place`."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.place = ""
        """Where reading has got to, such as `line 7`."""
        self.model = ""
        """The model in the header, for a log that may hold no attempt."""
        self.notes: dict[str, None] = {}
        self.stamps = {str(path): stamp(path)}
        """Every file that the result depends on, as it was before it was read."""
        self.absorbed: list[str] = []
        """Other files whose content is part of this one's transcripts."""

    def note(self, text: str) -> None:
        """Tell the user of a choice made in reading this file. Equal notes are merged across files."""
        self.notes[text] = None

    def beside(self, name: str) -> Any:
        """The JSON of a side file, or None. The log is read again when that file comes, goes or changes."""
        side = Source(self.path.parent / name)
        self.stamps |= side.stamps
        if not side.path.is_file():
            return None
        before, self.place = self.place, f"side file {name}"
        document = side.document
        self.place = before
        return document

    def open(self) -> IO[bytes]:
        """The content, out of gzip or zstd and past any byte-order mark."""
        file: Any = self.path.open("rb")
        magic = file.peek(4)
        if magic.startswith((b"\x1f\x8b", b"\x28\xb5\x2f\xfd")):
            file.close()
            inner = gzip.open(self.path) if magic[0] == 0x1F else zstd.open(self.path)  # noqa: SIM115
            file = io.BufferedReader(_Expanding(inner, self), _HEAD_BYTES)
        elif len(magic) < 4 and self.path.suffix in (".gz", ".zst"):
            file.close()
            raise EOFError("it has no header")
        if file.peek(3).startswith(_BOM):
            file.read(3)
        return cast(IO[bytes], file)

    def check_expansion(self, size: int) -> None:
        if size > MAX_RECORD_BYTES and size > MAX_EXPANSION * self.path.stat().st_size:
            raise ValueError(f"it decompresses to over {MAX_EXPANSION} times its size, which is the limit")

    @cached_property
    def head(self) -> bytes:
        with self.open() as file:
            return file.read(_HEAD_BYTES)

    @cached_property
    def document(self) -> Any:
        """The whole file as one JSON value."""
        if len(self.head) < _HEAD_BYTES:
            return decode(self.head)
        with self.open() as file:
            data = file.read(MAX_RECORD_BYTES + 1)
        check_record_size(len(data))
        return decode(data)

    def lines(self) -> Iterator[bytes]:
        """The lines that are not blank."""
        with self.open() as file:
            for number, line in enumerate(iter(partial(file.readline, MAX_RECORD_BYTES + 1), b""), 1):
                self.place = f"line {number}"
                check_record_size(len(line))
                if not line.isspace():
                    yield line

    def records(self) -> Iterator[Any]:
        """The values of JSON Lines, the elements of a JSON list, or the one object of a document."""
        if self.is_json_lines:
            yield from map(decode, self.lines())
        elif isinstance(self.first, list):
            for number, (_, value) in enumerate(self.members(), 1):
                self.place = f"record {number}"
                yield value
        else:
            yield self.first

    def members(self) -> Iterator[tuple[str, Any]]:
        """One JSON document in pieces, so that memory holds one sample and not the log.

        An object gives its keys and values, with a pair for each element of a list that can be long.
        A list gives its elements, under the key "".
        """
        with self._scanning() as scanner:
            yield from scanner.members()
            if scanner.peek():
                raise ValueError("there is more text after the end of the JSON document")

    @cached_property
    def _opening(self) -> tuple[Any, bool]:
        """The first JSON value, or the start of a long one, and whether each line is a value."""
        suffixes = set(self.path.suffixes[-2:])
        should_be_json = bool(suffixes & _JSON_SUFFIXES)
        by_lines = bool(suffixes & {".jsonl", ".ndjson"})
        start = self.head.lstrip()
        if not start and should_be_json and not by_lines:
            raise ValueError("the file is empty")
        if not start or not (should_be_json or re.match(rb'\{\s*"|\[\s*[\[{]', start)):
            return None, False
        line, _, rest = start.partition(b"\n")
        if rest.strip() or len(self.head) < _HEAD_BYTES:
            with suppress(ValueError, RecursionError):
                return decode(line), by_lines or bool(rest.strip())
        try:
            with self._scanning() as scanner:
                if scanner.peek() == "[":
                    return [value for _, value in islice(scanner.members(), 1)], by_lines and len(line) > 2
                fields: dict[str, Any] = {}
                for key, value in scanner.members(lambda key: _LONG_LISTS.get(key) in fields):
                    fields[key] = value
                    if _LONG_LISTS.get(key) in fields:
                        return fields, False
                return fields, by_lines or bool(scanner.peek())
        except (ValueError, RecursionError):
            if not should_be_json and not re.search(rb'"(messages|eval|trajectory|steps|doc_id)":', start):
                return None, False
            if by_lines:
                next(self.lines())  # Sets the place.
            raise

    @contextmanager
    def _scanning(self) -> Iterator["_Scanner"]:
        with io.TextIOWrapper(self.open(), encoding="utf-8") as file:
            yield _Scanner(file)

    @property
    def first(self) -> Any:
        """Enough JSON to tell the format: the first line, or the document's start. None if it is no JSON."""
        return self._opening[0]

    @property
    def is_json_lines(self) -> bool:
        return self._opening[1]

    def has(self, *keys: str) -> bool:
        """Whether the first JSON object has all these keys."""
        return isinstance(self.first, dict) and all(key in self.first for key in keys)


class _Expanding(io.RawIOBase):
    """A decompressed stream that stops at the limit."""

    def __init__(self, inner: Any, source: Source) -> None:
        self._inner, self._source, self._size = inner, source, 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        count: int = self._inner.readinto(buffer)
        self._size += count
        self._source.check_expansion(self._size)
        return count

    def close(self) -> None:
        self._inner.close()
        super().close()


class _Scanner:
    """JSON values from a window over a file. Streaming parsers refuse NaN, which Inspect writes."""

    _SPACE = re.compile(r"[ \t\r\n]*")
    _DECODER = json.JSONDecoder()

    def __init__(self, file: IO[str]) -> None:
        self._file, self._text, self._at = file, "", 0

    def members(self, is_long: Callable[[str], bool] = _LONG_LISTS.__contains__) -> Iterator[tuple[str, Any]]:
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
