"""Every text and image that a judge is shown: named by its hash, and kept on disk until it is sent."""

import struct
import tempfile
import weakref
from collections.abc import Iterable, Iterator
from hashlib import sha256
from pathlib import Path

import polars as pl
from msgspec import Struct

from judge_engine.errors import JudgeEngineError
from judge_engine.runs.schema import TEXT_SCHEMA
from judge_engine.transcripts.records import Image
from judge_engine.transcripts.tokens import estimate_tokens

_BUFFER_BYTES = 256 << 10
_REMEMBERED = 1 << 15
_HEADING = struct.Struct("qq")
"""Before each text in the file, its id and its size."""


class Text(Struct, frozen=True, gc=False):
    digest: bytes
    offset: int
    size: int
    chars: int
    tokens: int

    @property
    def id(self) -> int:
        """The start of the digest, by which a run folder refers to the text."""
        return _id(self.digest)


class Picture(Struct, frozen=True, gc=False):
    name: str
    """Of its file in a run folder: the hash of its bytes, and its type."""
    media_type: str
    offset: int
    size: int


def seal(tag: str, text: str, digest: bytes | None = None) -> str:
    """Enclose users' text in tags that it cannot close, because they hold its own hash."""
    mark = f"{tag}-{(digest or sha256(text.encode()).digest())[:4].hex()}"
    return f"<{mark}>\n{text}\n</{mark}>"


class Texts:
    """An append-only store, for one thread at a time. A text that recurs much later is stored again."""

    def __init__(self) -> None:
        self._text_file, self._image_file = _Spool(), _Spool()
        self._latest: dict[bytes, Text] = {}
        self._pictures: dict[str, Picture] = {}
        self._lengths: dict[int, int] = {}

    def add(self, text: str, *, sealed_as: str = "") -> Text:
        hashed = sha256(text.encode())
        if sealed_as:
            text = seal(sealed_as, text, hashed.digest())
            hashed.update(b"\xff" + sealed_as.encode())  # No text holds this byte, so no bare one hashes so.
        if (known := self._latest.get(digest := hashed.digest())) is None:
            if len(self._latest) == _REMEMBERED:
                self._latest, self._lengths = {}, {}
            data = text.encode()
            self._text_file.append(_HEADING.pack(_id(digest), len(data)))
            lengths = map(self.interned, (len(data), len(text), estimate_tokens(text)))
            known = self._latest[digest] = Text(digest, self._text_file.append(data), *lengths)
        return known

    def interned(self, length: int) -> int:
        """One object for each value: a million texts have few lengths, and an integer takes 32 bytes."""
        return self._lengths.setdefault(length, length)

    def add_image(self, image: Image) -> Picture:
        if (name := f"{image.digest}.{image.media_type.removeprefix('image/')}") not in self._pictures:
            offset = self._image_file.append(image.data)
            self._pictures[name] = Picture(name, image.media_type, offset, len(image.data))
        return self._pictures[name]

    def read(self, text: Text) -> str:
        return self._text_file.read(text.offset, text.size).decode()

    def read_image(self, picture: Picture) -> bytes:
        return self._image_file.read(picture.offset, picture.size)

    def save_images(self, folder: Path) -> None:
        for picture in self._pictures.values():
            folder.mkdir(exist_ok=True)
            (folder / picture.name).write_bytes(self.read_image(picture))

    def batches(self, size: int, *, without: Iterable[int] = ()) -> Iterator[pl.DataFrame]:
        """Each text once, as `id, text`, about `size` bytes at a time."""
        ids, texts, room = [], [], size
        seen, offset = set(without), 0
        while heading := self._text_file.read(offset, _HEADING.size):
            number, length = _HEADING.unpack(heading)
            offset += _HEADING.size + length
            if number not in seen:
                seen.add(number)
                ids.append(number)
                texts.append(self._text_file.read(offset - length, length).decode())
                if (room := room - length) < 0:
                    yield pl.DataFrame([ids, texts], TEXT_SCHEMA, orient="col")
                    ids, texts, room = [], [], size
        yield pl.DataFrame([ids, texts], TEXT_SCHEMA, orient="col")


def _id(digest: bytes) -> int:
    return int.from_bytes(digest[:8], signed=True)


class _Spool:
    """Bytes in an unnamed temporary file."""

    def __init__(self) -> None:
        # A buffered file would refill its whole buffer for each scattered read.
        self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115 (closed with this object)
        weakref.finalize(self, self._file.close)
        self._unwritten = bytearray()
        self._written = 0

    def append(self, data: bytes) -> int:
        """Returns where the data starts."""
        offset = self._written + len(self._unwritten)
        self._unwritten += data
        if len(self._unwritten) > _BUFFER_BYTES:
            self._flush()
        return offset

    def read(self, offset: int, size: int) -> bytes:
        self._flush()
        self._file.seek(offset)
        return self._file.read(size)

    def _flush(self) -> None:
        try:
            while self._unwritten:
                self._file.seek(self._written)
                count = self._file.write(self._unwritten)
                self._written += count
                del self._unwritten[:count]
        except OSError as error:
            raise JudgeEngineError(
                f"Cannot write the prompts: {error.strerror}. Set TMPDIR to a folder with room for them."
            ) from error
