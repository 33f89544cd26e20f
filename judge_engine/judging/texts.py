"""Every text that a judge is shown: rendered once, named by its hash, and kept on disk until it is sent."""

import tempfile
import weakref
from collections.abc import Collection, Iterator
from hashlib import sha256

import polars as pl
from msgspec import Struct

from judge_engine.errors import JudgeEngineError
from judge_engine.runs.schema import TEXT_SCHEMA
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
        self._unwritten = bytearray()
        self._written = 0

    def add(self, text: str, *, sealed_as: str = "") -> Text:
        hashed = sha256(text.encode())
        if sealed_as:
            text = seal(sealed_as, text, hashed.digest())
            hashed.update(b"\xff" + sealed_as.encode())  # No text holds this byte, so no bare one hashes so.
        if (known := self._texts.get(digest := hashed.digest())) is None:
            data, offset = text.encode(), self._written + len(self._unwritten)
            known = self._texts[digest] = Text(digest, offset, len(data), len(text), estimate_tokens(text))
            self._unwritten += data
            if len(self._unwritten) > _BUFFER_BYTES:
                self._flush()
        return known

    def read(self, text: Text) -> str:
        self._flush()
        self._file.seek(text.offset)
        return self._file.read(text.size).decode()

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
