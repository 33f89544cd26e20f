"""The formats that can be read. The first reader to recognise a file's content reads it."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import NamedTuple

from judge_engine.config.reading import ReadSettings
from judge_engine.transcripts.readers import (
    atif,
    batch,
    claude_code,
    codex,
    helm,
    inspect,
    langfuse,
    lm_eval,
    mini_swe_agent,
    mt_bench,
    native,
    openhands,
    opentelemetry,
    promptfoo,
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


def _unless_mapped(recognise: Recognise, source: Source, settings: ReadSettings) -> bool:
    """A file is read as a table if `columns` says which of its fields hold the conversation."""
    named = settings.columns.messages, settings.columns.prompt, settings.columns.response
    is_mapped = any(column and column.partition(".")[0] in source.row for column in named)
    return not is_mapped and recognise(source, settings)


READERS = [
    Reader("native", native.recognise, native.read),
    Reader("inspect-eval", inspect.recognise_archive, inspect.read_archive),
    Reader("inspect-json", inspect.recognise_json, inspect.read_json),
    Reader("lm-eval", lm_eval.recognise, lm_eval.read),
    Reader("helm", helm.recognise, helm.read),
    Reader("swe-agent", swe_agent.recognise, swe_agent.read),
    Reader("mini-swe-agent", mini_swe_agent.recognise, mini_swe_agent.read),
    Reader("atif", atif.recognise, atif.read),
    Reader("claude-code", partial(_unless_mapped, claude_code.recognise), claude_code.read),
    Reader("codex", partial(_unless_mapped, codex.recognise), codex.read),
    Reader("openhands", partial(_unless_mapped, openhands.recognise), openhands.read),
    Reader("opentelemetry", partial(_unless_mapped, opentelemetry.recognise), opentelemetry.read),
    Reader("langfuse", partial(_unless_mapped, langfuse.recognise), langfuse.read),
    Reader("promptfoo", partial(_unless_mapped, promptfoo.recognise), promptfoo.read),
    Reader("mt-bench", partial(_unless_mapped, mt_bench.recognise), mt_bench.read),
    Reader("batch", partial(_unless_mapped, batch.recognise), batch.read),
    Reader("table", table.recognise, table.read),
]
BUILT_IN = frozenset(reader.name for reader in READERS)


def register_reader(name: str, recognise: Recognise, read: Read, *, version: int = 1) -> None:
    """Add a format, ahead of the built-in ones. Raise `version` to have indexed files read again."""
    others = [reader for reader in READERS if reader.name != name]
    READERS[:] = [Reader(name, recognise, read, version), *others]
