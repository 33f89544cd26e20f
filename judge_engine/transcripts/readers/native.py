"""The native form: JSON Lines with `model`, `benchmark`, `item_id`, `correct` and `messages`."""

from collections.abc import Iterator
from itertools import chain, islice
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from judge_engine.config.reading import ReadSettings
from judge_engine.transcripts.blocks import as_text
from judge_engine.transcripts.decoding import decode
from judge_engine.transcripts.messages import Turn, read_messages
from judge_engine.transcripts.readers.entry import Entry, is_error
from judge_engine.transcripts.records import Transcript
from judge_engine.transcripts.source import Source

_KEYS = {"model", "benchmark", "item_id", "messages"}
Name = Annotated[str, Meta(min_length=1)]


class Line(Struct, gc=False):
    model: Name
    benchmark: Name
    item_id: Name | int
    messages: list[Turn | list[Any]]
    correct: bool | Literal[0, 1] | None = None
    attempt: Annotated[int, Meta(ge=0, lt=2**31)] | None = None
    domain: str | None = None
    options: list[Any] | dict[str, Any] | None = None
    target: Any = None
    metadata: dict[str, Any] | None = None
    error: Any = None

    def entry(self) -> Entry:
        return Entry(self._transcript(), errored=is_error(self.error))

    def _transcript(self) -> Transcript:
        options = self.options.values() if isinstance(self.options, dict) else self.options
        return Transcript(
            model=self.model,
            benchmark=self.benchmark,
            item_id=str(self.item_id),
            messages=read_messages(self.messages),
            correct=None if self.correct is None else bool(self.correct),
            attempt=1 if self.attempt is None else self.attempt,
            domain=self.domain or "",
            options=tuple(map(as_text, options)) if options else (),
            target=as_text(self.target),
            metadata=self.metadata or {},
        )


def recognise(source: Source, settings: ReadSettings) -> bool:
    if (
        not source.is_json_lines
        or source.is_indented
        or any(
            source.has(column.partition(".")[0])
            for column in settings.columns.model_dump(exclude_none=True).values()
        )
    ):
        return False
    # The second line counts too, so that a bad first line is reported and does not hide the file.
    second = (decode(line) for line in islice(source.lines(), 1, 2))
    found = any(isinstance(row, dict) and row.keys() >= _KEYS for row in chain([source.first], second))
    source.place = ""
    return found


def read(source: Source, settings: ReadSettings) -> Iterator[Entry]:
    source.forget_first()
    for line in source.lines():
        yield decode(line, Line).entry()
