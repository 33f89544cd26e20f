"""Every text and image that a judge is shown: named by its hash, and kept on disk until it is sent."""

import tempfile
import weakref
from collections.abc import Collection, Iterator
from hashlib import sha256
from pathlib import Path

import polars as pl
from msgspec import Struct

from judge_engine.errors import JudgeEngineError
from judge_engine.runs.schema import TEXT_SCHEMA
from judge_engine.transcripts.records import Image
from judge_engine.transcripts.tokens import estimate_tokens

_BUFFER_BYTES = 256 << 10


class Text(Struct, frozen=True, gc=False):
    digest: bytes
    offset: int
    size: int
    chars: int
    tokens: int

    @property
    def id(self) -> int:
        """The start of the digest, by which a run folder refers to the text."""
        return int.from_bytes(self.digest[:8], signed=True)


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
    """An append-only store in an unnamed temporary file, for one thread at a time."""

    def __init__(self) -> None:
        # A buffered file would refill its whole buffer for each scattered read.
        self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115 (closed with this object)
        weakref.finalize(self, self._file.close)
        self._texts: dict[bytes, Text] = {}
        self._pictures: dict[str, Picture] = {}
        self._unwritten = bytearray()
        self._written = 0

    def add(self, text: str, *, sealed_as: str = "") -> Text:
        hashed = sha256(text.encode())
        if sealed_as:
            text = seal(sealed_as, text, hashed.digest())
            hashed.update(b"\xff" + sealed_as.encode())  # No text holds this byte, so no bare one hashes so.
        if (known := self._texts.get(digest := hashed.digest())) is None:
            offset = self._append(data := text.encode())
            known = self._texts[digest] = Text(digest, offset, len(data), len(text), estimate_tokens(text))
        return known

    def add_image(self, image: Image) -> Picture:
        if (name := f"{image.digest}.{image.media_type.removeprefix('image/')}") not in self._pictures:
            self._pictures[name] = Picture(name, image.media_type, self._append(image.data), len(image.data))
        return self._pictures[name]

    def read(self, text: Text) -> str:
        return self.read_bytes(text).decode()

    def read_bytes(self, stored: Text | Picture) -> bytes:
        self._flush()
        self._file.seek(stored.offset)
        return self._file.read(stored.size)

    def save_images(self, folder: Path) -> None:
        for picture in self._pictures.values():
            folder.mkdir(exist_ok=True)
            (folder / picture.name).write_bytes(self.read_bytes(picture))

    def batches(self, size: int, *, without: Collection[int] = ()) -> Iterator[pl.DataFrame]:
        """Each text once, as `id, text`, about `size` bytes at a time."""
        ids, texts, room = [], [], size
        for text in self._texts.values():
            if (number := text.id) not in without:
                ids.append(number)
                texts.append(self.read(text))
                if (room := room - text.size) < 0:
                    yield pl.DataFrame([ids, texts], TEXT_SCHEMA, orient="col")
                    ids, texts, room = [], [], size
        yield pl.DataFrame([ids, texts], TEXT_SCHEMA, orient="col")

    def _append(self, data: bytes) -> int:
        offset = self._written + len(self._unwritten)
        self._unwritten += data
        if len(self._unwritten) > _BUFFER_BYTES:
            self._flush()
        return offset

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
