"""A shard is one log, parsed: its transcripts, blocks of rows that describe them, then a footer.

It is written in one pass and never changed, and holds no more than a block in memory at either end.
"""

import hashlib
import io
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from operator import attrgetter
from typing import IO, Annotated, Any, NamedTuple

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import replace

from judge_engine.config.reading import ReadSettings
from judge_engine.errors import InputError
from judge_engine.io.compression import DAMAGED
from judge_engine.io.objects import Location, Stamp
from judge_engine.transcripts.bodies import Appender, Body, decode_body, pack
from judge_engine.transcripts.media import (
    count_placeholders,
    may_hold_media,
    with_placeholders,
    without_media,
)
from judge_engine.transcripts.readers.entry import Entry
from judge_engine.transcripts.readers.registry import Reader
from judge_engine.transcripts.records import Transcript
from judge_engine.transcripts.source import MAX_NESTING, NotALogError, Source
from judge_engine.transcripts.strays import ignoring

_BLOCK_ROWS = 8192
_IMAGES = attrgetter("images")


class Row(NamedTuple):
    model: str
    benchmark: str
    item_id: str
    attempt: Annotated[int, Meta(ge=0, lt=2**31)]
    domain: str
    correct: bool | None
    reasoning_chars: int
    message_chars: int
    tool_call_chars: int
    tool_output_chars: int
    tool_calls: int
    n_options: int
    reasoning_withheld: bool
    images: int
    """Pictures that the log embeds."""
    other_media: int
    """Placeholders with nothing behind them: addresses, sound, video and documents."""
    score: float | None
    errored: bool
    has_output: bool
    run: str
    started: str
    settings: str
    task_settings: str
    setup: str
    place: str
    question_hash: int
    pictures_hash: int
    """Of the pictures in the question, or 0."""
    body_hash: int
    offset: int
    size: int
    metadata_size: int
    pictures_size: int


class Footer(Struct):
    stamps: dict[str, Stamp] = {}
    format: str = ""
    model: str = ""
    skipped: str = ""
    """Why the file is not a log."""
    notes: list[str] = []
    absorbed: list[str] = []
    blocks: list[tuple[int, int]] = []
    metadata: dict[str, Any] = {}
    used: list[str] = []


class LogFile(NamedTuple):
    """All that parsing one log takes, so that another process or machine can do it."""

    path: Location
    settings: ReadSettings
    readers: Sequence[Reader]


def parse(log: LogFile, out: IO[bytes]) -> None:
    """Write the shard of one log. A fault anywhere in the log is an error, never a shorter shard."""
    source, footer = Source(log.path), Footer()
    try:
        reader = next((r for r in log.readers if r.recognise(source, log.settings)), None)
        if reader is None:
            raise NotALogError("not a log in a known format" if source.head.strip() else "empty")
        footer.format = reader.name
        with ignoring(log.settings.ignore_fields):
            entries = reader.read(source, log.settings)
            footer.blocks = write_entries(((entry, source.place) for entry in entries), out)
    except NotALogError as reason:
        footer.skipped = str(reason)
    except (*_MISSHAPEN, *_DAMAGED, RecursionError, OSError) as error:
        where = ", ".join(filter(None, [str(log.path), source.place]))
        raise InputError(
            f"{where}: {explain(error)}. Mend the file, or leave it out with `exclude`."
        ) from error
    footer.stamps, footer.notes, footer.absorbed = source.stamps, list(source.notes), source.absorbed
    footer.used = sorted(source.used)
    footer.model, footer.metadata = str(source.model), msgspec.msgpack.decode(pack(source.metadata))
    # Through JSON's escapes, which can spell a file name that is not UTF-8.
    tail = json.dumps(msgspec.to_builtins(footer)).encode()
    out.write(tail + len(tail).to_bytes(8))


def parse_to_bytes(log: LogFile) -> bytes:
    parse(log, out := io.BytesIO())
    return out.getvalue()


# A log of the wrong shape fails a reader's look-ups, so those errors are the file's too.
_MISSHAPEN = (ValueError, msgspec.MsgspecError, LookupError, TypeError, AttributeError, OverflowError)
_DAMAGED = (*DAMAGED, NotImplementedError)


def explain(error: Exception) -> str:
    match error:
        case RecursionError():
            return f"a record is nested deeper than the limit of {MAX_NESTING} levels"
        case json.JSONDecodeError():
            near = error.doc[max(error.pos - 20, 0) : error.pos + 10]
            return f"invalid or truncated JSON near {near!r} ({error.msg.removesuffix(' at')})"
        case UnicodeError():
            return "the text is not UTF-8"
        case _ if isinstance(error, _DAMAGED):
            return f"the compressed data is truncated or corrupt ({error})"
        case KeyError():
            return f"the field {error} is missing"
        case TypeError() | AttributeError() | IndexError():
            return f"a field has an unexpected shape ({error})"
        case OSError():
            return error.strerror or str(error)
        case _:
            return str(error)


def write_entries(entries: Iterable[tuple[Entry | Transcript, str]], out: IO[bytes]) -> list[tuple[int, int]]:
    """Write entries, each with its place in the log, and return the offset and size of each block."""
    blocks: list[tuple[int, int]] = []
    rows: list[Row] = []
    shard = Appender(out)

    def flush() -> None:
        block = pack(rows)
        blocks.append((shard.add(block), len(block)))
        rows.clear()

    for given, place in entries:
        rows.append(_write(given if isinstance(given, Entry) else Entry(given), place, shard))
        if len(rows) == _BLOCK_ROWS:
            flush()
    if rows:
        flush()
    return blocks


def _write(entry: Entry, place: str, shard: Appender) -> Row:
    transcript = entry.transcript
    if transcript.metadata:
        _check_nesting(transcript.metadata)
    packed = pack(Body(transcript.messages, transcript.options, transcript.target, transcript.metadata))
    is_encoded = may_hold_media(packed)  # First, since this and `body` each take a copy.
    # Readers pass on what the log holds. A value of the wrong type must fail here, where it has a place.
    body, table = decode_body(packed), b""
    metadata_size = len(pack(body.metadata)) if body.metadata else 0
    if is_encoded or any(map(_IMAGES, body.messages)):
        body.messages = tuple(map(without_media, body.messages))
        body.options = tuple(map(with_placeholders, body.options))
        table = shard.add_pictures(body.messages)
        packed = pack(replace(body, messages=tuple(replace(m, images=()) for m in body.messages)))
    offset = shard.add(packed + table)
    return _row(entry, body, place, _hash(packed), offset, len(packed), metadata_size, len(table))


def read_footer(file: IO[bytes]) -> Footer:
    file.seek(-8, io.SEEK_END)
    size = int.from_bytes(file.read(8))
    file.seek(-8 - size, io.SEEK_END)
    return msgspec.convert(json.loads(file.read(size)), Footer)


def read_blocks(file: IO[bytes], blocks: Iterable[tuple[int, int]]) -> Iterator[list[list[Any]]]:
    for offset, size in blocks:
        file.seek(offset)
        yield msgspec.msgpack.decode(file.read(size))


def _row(entry: Entry, body: Body, place: str, *stored: int) -> Row:
    transcript = entry.transcript
    reasoning = prose = call_chars = outputs = calls = images = media = 0
    withheld = replied = has_output = False
    opening, pictures = [], []
    for message in body.messages:
        if "[" in message.text:
            images += len(message.images)
            media += count_placeholders(message.text)
        if message.role == "assistant":
            replied = True
            has_output = has_output or bool(
                message.tool_calls or message.text.strip() or message.reasoning.strip()
            )
            reasoning += len(message.reasoning)
            prose += len(message.text)
            withheld |= message.reasoning_withheld
            for call in message.tool_calls:
                calls += 1
                call_chars += len(call.name) + len(call.arguments)
        elif message.role == "tool":
            outputs += len(message.text) + len(message.error)
        elif message.role == "user" and not replied:
            opening.append(message.text)
            pictures += [image.digest for image in message.images]
    # With no reply at all, what follows the first message is the harness complaining.
    question = with_placeholders(entry.question) or "".join(opening if replied else opening[:1])
    fields = (
        transcript.model,
        transcript.benchmark,
        str(transcript.item_id),
        transcript.attempt,
        transcript.domain,
        transcript.correct,
        reasoning,
        prose,
        call_chars,
        outputs,
        calls,
        len(transcript.options),
        withheld,
        images,
        max(media - images, 0),
        entry.score,
        entry.errored,
        has_output,
        entry.run,
        entry.started,
        _canonical(entry.settings),
        _canonical(entry.task_settings),
        _canonical(entry.setup),
        place,
        _hash(question.encode(errors="replace").translate(None, b" \t\r\n")),
        _hash("".join(pictures).encode()) if pictures else 0,
        *stored,
    )
    return msgspec.convert(fields, Row)


def _canonical(settings: Mapping[str, Any]) -> str:
    return json.dumps(settings, sort_keys=True, default=str) if settings else ""


def _hash(data: bytes) -> int:
    return int.from_bytes(hashlib.sha256(data).digest()[:8]) >> 1


def _check_nesting(value: dict[str, Any]) -> None:
    level: list[Any] = [value]
    for _ in range(MAX_NESTING):
        parts = (part for node in level for part in (node.values() if isinstance(node, dict) else node))
        if not (level := [part for part in parts if isinstance(part, dict | list)]):
            return
    raise RecursionError
