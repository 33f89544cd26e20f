"""The formats that can be read. The first reader to recognise a file's content reads it."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from judge_engine.config.reading import ReadSettings
from judge_engine.transcripts.readers import (
    atif,
    helm,
    inspect,
    lm_eval,
    mini_swe_agent,
    native,
    swe_agent,
    table,
)
from judge_engine.transcripts.readers.entry import Entry
from judge_engine.transcripts.records import Transcript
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
    Reader("inspect-eval", inspect.recognise_archive, inspect.read_archive),
    Reader("inspect-json", inspect.recognise_json, inspect.read_json),
    Reader("lm-eval", lm_eval.recognise, lm_eval.read),
    Reader("helm", helm.recognise, helm.read),
    Reader("swe-agent", swe_agent.recognise, swe_agent.read),
    Reader("mini-swe-agent", mini_swe_agent.recognise, mini_swe_agent.read),
    Reader("atif", atif.recognise, atif.read),
    Reader("table", table.recognise, table.read),
]
BUILT_IN = frozenset(reader.name for reader in READERS)


def register_reader(name: str, recognise: Recognise, read: Read, *, version: int = 1) -> None:
    """Add a format, ahead of the built-in ones. Raise `version` to have indexed files read again."""
    others = [reader for reader in READERS if reader.name != name]
    READERS[:] = [Reader(name, recognise, read, version), *others]
