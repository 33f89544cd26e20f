"""The formats that can be read. The first reader to recognise a file's content reads it."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from judge_engine.transcripts.readers import native
from judge_engine.transcripts.readers.entry import Entry
from judge_engine.transcripts.records import Transcript
from judge_engine.transcripts.settings import ReadSettings
from judge_engine.transcripts.source import Source

Recognise = Callable[[Source, ReadSettings], bool]
Read = Callable[[Source, ReadSettings], Iterable[Transcript | Entry]]


class Reader(NamedTuple):
    name: str
    recognise: Recognise
    read: Read
    version: int = 1


READERS = [
    Reader("native", native.recognise, native.read),
]


def register_reader(name: str, recognise: Recognise, read: Read, *, version: int = 1) -> None:
    """Add a format, ahead of the built-in ones. Raise `version` to have indexed files read again."""
    others = [reader for reader in READERS if reader.name != name]
    READERS[:] = [Reader(name, recognise, read, version), *others]
