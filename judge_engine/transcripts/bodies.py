"""A transcript's content as a shard holds it: its new pictures, its body, then where its pictures stand.

The body's hash goes into the digest by which run folders resume, so it holds placeholders and no picture.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import IO, Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from judge_engine.transcripts.records import Image, Message

_encode = msgspec.msgpack.Encoder(enc_hook=str).encode


class Body(Struct, array_like=True):
    """The part of a transcript that stays on disk. Its labels are in the index, where settings apply."""

    messages: tuple[Message, ...]
    options: tuple[str, ...]
    target: str
    metadata: dict[str, Any]
    """It comes last, so that it can be read alone."""


class _Placed(Struct, array_like=True):
    turn: int
    at: int
    media_type: str
    digest: str
    offset: int
    size: int


decode_body = msgspec.msgpack.Decoder(Body).decode


class Appender:
    """Writes to a shard, and each picture only once."""

    def __init__(self, out: IO[bytes]) -> None:
        self._out, self._size = out, 0
        self._pictures: dict[str, int] = {}

    def add(self, data: bytes) -> int:
        """Return the offset at which they stand."""
        self._size += self._out.write(data)
        return self._size - len(data)

    def add_pictures(self, messages: Sequence[Message]) -> bytes:
        """Return the table that `with_pictures` reads."""
        table = []
        for turn, message in enumerate(messages):
            for image in message.images:
                if image.digest not in self._pictures:
                    self._pictures[image.digest] = self.add(image.data)
                offset = self._pictures[image.digest]
                table.append(_Placed(turn, image.at, image.media_type, image.digest, offset, len(image.data)))
        return _encode(table) if table else b""


def with_pictures(messages: Sequence[Message], table: bytes, shard: IO[bytes]) -> tuple[Message, ...]:
    images, read = defaultdict(list), {}
    for placed in msgspec.msgpack.decode(table, type=list[_Placed]):
        if placed.digest not in read:
            shard.seek(placed.offset)
            read[placed.digest] = shard.read(placed.size)
        images[placed.turn].append(Image(placed.at, placed.media_type, placed.digest, read[placed.digest]))
    return tuple(replace(m, images=tuple(images[n])) if n in images else m for n, m in enumerate(messages))


def pack(value: object) -> bytes:
    try:
        return _encode(value)
    except (UnicodeEncodeError, OverflowError):
        return _encode(_mend(msgspec.to_builtins(value, enc_hook=str)))


def _mend(value: Any) -> Any:
    """Lone surrogates become U+FFFD, and integers past 64 bits become text."""
    match value:
        case str():
            return value.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
        case int() if not -(2**63) <= value < 2**64:
            return str(value)
        case list() | tuple():
            return [_mend(part) for part in value]
        case dict():
            return {_mend(key): _mend(part) for key, part in value.items()}
        case _:
            return value
