"""Every text that a judge is shown: rendered once, named by its hash, and kept on disk."""

import tempfile
import weakref
from collections.abc import Iterator
from hashlib import sha256
from itertools import groupby

import polars as pl
from msgspec import Struct

from judge_engine.errors import JudgeEngineError
from judge_engine.transcripts.tokens import estimate_tokens

_BUFFER_BYTES = 256 << 10
_BATCH_BYTES = 2 << 20


class Text(Struct, frozen=True, gc=False):
    digest: bytes
    offset: int
    size: int
    chars: int
    tokens: int

    @property
    def id(self) -> int:
        """The start of the digest, by which a run folder refers to this text."""
        return int.from_bytes(self.digest[:8], signed=True)


def seal(tag: str, text: str, digest: bytes | None = None) -> str:
    """Enclose users' text in tags that it cannot close, because they hold its own hash."""
    mark = f"{tag}-{(digest or sha256(text.encode()).digest())[:4].hex()}"
    return f"<{mark}>\n{text}\n</{mark}>"


class Texts:
    """An append-only store in an unnamed temporary file."""

    def __init__(self) -> None:
        # A buffered file would refill its whole buffer for each scattered read.
        self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115 (closed with this object)
        weakref.finalize(self, self._file.close)
        self._known: dict[bytes, Text] = {}
        self._unwritten = bytearray()
        self._written = 0

    def add(self, text: str, *, sealed_as: str = "") -> Text:
        hashed = sha256(text.encode())
        if sealed_as:
            text = seal(sealed_as, text, hashed.digest())
            hashed.update(b"\xff" + sealed_as.encode())  # No text holds this byte, so no bare one hashes so.
        digest = hashed.digest()
        if known := self._known.get(digest):
            return known
        data, offset = text.encode(), self._written + len(self._unwritten)
        added = self._known[digest] = Text(digest, offset, len(data), len(text), estimate_tokens(text))
        self._unwritten += data
        if len(self._unwritten) > _BUFFER_BYTES:
            self._flush()
        return added

    def read(self, text: Text) -> str:
        return self._read(text.offset, text.size).decode()

    def frames(self) -> Iterator[pl.DataFrame]:
        """All texts as `id, text`, a few megabytes at a time."""
        for _, part in groupby(self._known.values(), lambda text: text.offset // _BATCH_BYTES):
            texts = list(part)
            start = texts[0].offset
            data = self._read(start, texts[-1].offset + texts[-1].size - start)
            each = pl.Series([data[text.offset - start : text.offset - start + text.size] for text in texts])
            yield pl.DataFrame({"id": [text.id for text in texts], "text": each.cast(pl.String)})

    def _read(self, offset: int, size: int) -> bytes:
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
                f"Cannot write the prompts to {tempfile.gettempdir()}: {error.strerror}. "
                "Set TMPDIR to a folder with room for them."
            ) from error
