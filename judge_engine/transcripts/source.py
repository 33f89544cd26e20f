"""One log file as a reader sees it: decompressed, decoded within limits, and able to say where it is."""

import io
import os
import re
import tempfile
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property, partial
from itertools import islice
from pathlib import Path
from typing import IO, Any

from judge_engine.io.compression import open_content
from judge_engine.io.objects import Location, ObjectPath, Stamp
from judge_engine.transcripts.decoding import LONG_LISTS, MAX_RECORD_BYTES, Scanner, check_record_size, decode

MAX_NESTING = 200

_HEAD_BYTES = 1 << 16
_LARGE_OBJECT_BYTES = 16 << 20
"""Of a larger object only the start is downloaded, until it proves to be a log."""
_JSON_SUFFIXES = {".json", ".jsonl", ".ndjson", ".traj"}


class NotALogError(Exception):
    """The file is sound but holds no transcripts. In a folder it is skipped, with this reason."""


def stamp(path: Location | str) -> Stamp:
    """What changes when a file does. The change time catches a rewrite that keeps size and mtime."""
    if isinstance(path, ObjectPath):
        return path.stamp()
    try:
        found = os.stat(path)  # noqa: PTH116 (called for every file, and making a Path costs more)
    except (FileNotFoundError, NotADirectoryError):
        return None
    return found.st_size, found.st_mtime_ns, found.st_ctime_ns


class Source:
    """A reader raises `ValueError` for bad content; the message then gets the path and `place`."""

    def __init__(self, path: Location) -> None:
        self.path = path
        """For its name and its neighbours. To read it, use `open` or `file`."""
        self.place = ""
        """Where reading has got to, such as `line 7`."""
        self.model = ""
        """The model in the header, for a log that may hold no attempt."""
        self.metadata: dict[str, Any] = {}
        """What the header says of every attempt in the log. An attempt's own metadata overrides it."""
        self.used: set[str] = set()
        """Which of the settings `columns`, `filter` and `scorer` have a bearing on this log."""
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
        with self.side(self.path.parent / name) as side:
            return side.document if side.path.is_file() else None

    @contextmanager
    def side(self, path: Location) -> Iterator["Source"]:
        """Another file that this log depends on. An error while it is read names both."""
        side = Source(path)
        self.stamps |= side.stamps
        try:
            yield side
        except Exception:
            self.place = ", ".join(filter(None, [f"side file {path.name}", side.place]))
            raise

    def files_in(self, folder: Location) -> list[Location]:
        """What a folder holds, if it exists. The log is read again when a name there comes or goes."""
        self.stamps[str(folder)] = stamp(folder)
        return sorted(folder.iterdir(), key=str) if folder.is_dir() else []

    @cached_property
    def file(self) -> Path:
        """The log on this machine. An object is downloaded, and deleted along with this source."""
        return self._download(self.path) if isinstance(self.path, ObjectPath) else self.path

    def _download(self, path: ObjectPath, most_bytes: int | None = None) -> Path:
        handle, name = tempfile.mkstemp(path.suffix[:16], "judge-engine-")
        os.close(handle)
        weakref.finalize(self, Path(name).unlink, missing_ok=True)
        path.download(Path(name), most_bytes)
        return Path(name)

    def open(self) -> IO[bytes]:
        return open_content(self.file, MAX_RECORD_BYTES)

    @cached_property
    def head(self) -> bytes:
        if isinstance(self.path, ObjectPath) and (self.path.stamp() or (0,))[0] > _LARGE_OBJECT_BYTES:
            start = self._download(self.path, 16 * _HEAD_BYTES)  # Enough of it, however it is compressed.
        else:
            start = self.file
        with open_content(start, MAX_RECORD_BYTES) as file:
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
        if self.is_json_lines and self.is_indented:
            with self._scanning() as scanner:
                for number, value in enumerate(scanner.values(), 1):
                    self.place = f"record {number}"
                    yield value
        elif self.is_json_lines:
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
                for key, value in scanner.members(lambda key: LONG_LISTS.get(key) in fields):
                    fields[key] = value
                    if LONG_LISTS.get(key) in fields:
                        return fields, False
                return fields, by_lines or bool(scanner.peek())
        except (ValueError, RecursionError):
            if not should_be_json and not re.search(rb'"(messages|eval|trajectory|steps|doc_id)":', start):
                return None, False
            if by_lines:
                next(self.lines())  # Sets the place.
            raise

    @contextmanager
    def _scanning(self) -> Iterator[Scanner]:
        with io.TextIOWrapper(self.open(), encoding="utf-8") as file:
            yield Scanner(file)

    @property
    def first(self) -> Any:
        """Enough JSON to tell the format: the first line, or the document's start. None if it is no JSON."""
        return self._opening[0]

    def forget_first(self) -> None:
        """Free `first`, which may be large, for a reader that has no more use for it."""
        vars(self).pop("_opening", None)

    @property
    def row(self) -> dict[str, Any]:
        """`first`, or its first element if it is a list. Empty if that is no object."""
        row = self.first[0] if isinstance(self.first, list) and self.first else self.first
        return row if isinstance(row, dict) else {}

    @property
    def is_json_lines(self) -> bool:
        return self._opening[1]

    @property
    def is_indented(self) -> bool:
        """Whether the first object spans lines. Others may still follow it, as a program prints them."""
        return bool(re.match(rb"\s*\{\r?\n", self.head))

    def has(self, *keys: str) -> bool:
        """Whether the first JSON object has all these keys."""
        return isinstance(self.first, dict) and all(key in self.first for key in keys)
