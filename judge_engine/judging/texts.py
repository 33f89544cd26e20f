"""Every text that a judge is shown: rendered once, named by its hash, and kept on disk."""

import io
import struct
import tempfile
import threading
import weakref
from collections.abc import Iterator
from hashlib import sha256
from pathlib import Path

import polars as pl
from msgspec import Struct
from polars.io.plugins import register_io_source

from judge_engine.errors import JudgeEngineError
from judge_engine.runs.schema import TEXT_SCHEMA
from judge_engine.transcripts.tokens import estimate_tokens

_BUFFER_BYTES = 256 << 10
_BATCH_BYTES = 2 << 20
_HEADER = struct.Struct(">?qQ")
"""What stands before each record in the file: whether it is a text, its id, and its size."""


class Text(Struct, frozen=True, gc=False, array_like=True):
    digest: bytes
    offset: int
    size: int
    chars: int
    tokens: int

    @property
    def id(self) -> int:
        return _id_of(self.digest)


def _id_of(digest: bytes) -> int:
    """The start of a text's digest, by which a run folder refers to it."""
    return int.from_bytes(digest[:8], signed=True)


def seal(tag: str, text: str, digest: bytes | None = None) -> str:
    """Enclose users' text in tags that it cannot close, because they hold its own hash."""
    mark = f"{tag}-{(digest or sha256(text.encode()).digest())[:4].hex()}"
    return f"<{mark}>\n{text}\n</{mark}>"


class Texts:
    """An append-only store in the first `size` bytes of a file, by default an unnamed temporary one.

    One thread fills it. Then any number may read it.
    """

    def __init__(self, file: io.FileIO | None = None, size: int = 0) -> None:
        # A buffered file would refill its whole buffer for each scattered read.
        self._file = file or tempfile.TemporaryFile(buffering=0)  # noqa: SIM115 (closed with this object)
        weakref.finalize(self, self._file.close)
        self._seeking = threading.Lock()
        self._offsets: dict[bytes, int] = {}
        self._unwritten = bytearray()
        self._written = size

    def add(self, text: str, *, sealed_as: str = "") -> Text:
        hashed = sha256(text.encode())
        if sealed_as:
            text = seal(sealed_as, text, hashed.digest())
            hashed.update(b"\xff" + sealed_as.encode())  # No text holds this byte, so no bare one hashes so.
        digest, data = hashed.digest(), text.encode()
        if (offset := self._offsets.get(digest)) is None:
            offset = self._offsets[digest] = self.stash(data, digest)
        return Text(digest, offset, len(data), len(text), estimate_tokens(text))

    def read(self, text: Text) -> str:
        return self.fetch(text.offset, text.size).decode()

    def stash(self, data: bytes, digest: bytes = b"") -> int:
        """Store bytes, and return their offset. Without a digest, they stay out of the table of texts."""
        self._unwritten += _HEADER.pack(bool(digest), _id_of(digest), len(data))
        offset = self._written + len(self._unwritten)
        self._unwritten += data
        if len(self._unwritten) > _BUFFER_BYTES:
            self.flush()
        return offset

    def fetch(self, offset: int, size: int) -> bytes:
        with self._seeking:
            if self._unwritten:
                self.flush()
            self._file.seek(offset)
            return self._file.read(size)

    def write_table(self, path: Path, *earlier: pl.LazyFrame) -> None:
        """Write each text once, as `id, text`, in row groups of a few megabytes, however long they are."""
        known = {each for table in earlier for each in table.select("id").collect()["id"]}
        rows = next((batch.height for batch in self._batches(set())), 0)
        table = pl.concat([*earlier, register_io_source(lambda *_: self._batches(known), schema=TEXT_SCHEMA)])
        table.sink_parquet(path, compression="lz4", statistics=False, row_group_size=2 * rows or None)

    def flush(self) -> int:
        """Write what is buffered, and return the size of the store."""
        try:
            while self._unwritten:
                self._file.seek(self._written)
                count = self._file.write(self._unwritten)
                self._written += count
                del self._unwritten[:count]
        except OSError as error:
            raise JudgeEngineError(
                f"Cannot write the prompts: {error.strerror}. "
                "Set JUDGE_ENGINE_HOME and TMPDIR to folders with room for them."
            ) from error
        return self._written

    def _batches(self, known: set[int]) -> Iterator[pl.DataFrame]:
        start, end = 0, self._written + len(self._unwritten)
        while start < end:
            block, at, ids, texts = self.fetch(start, min(_BATCH_BYTES, end - start)), 0, [], []
            while at + _HEADER.size <= len(block):
                is_text, text_id, size = _HEADER.unpack_from(block, at)
                at += _HEADER.size + size
                if is_text and text_id not in known:
                    ids.append(text_id)
                    texts.append(
                        block[at - size : at] if at <= len(block) else self.fetch(start + at - size, size)
                    )
            if not at:
                raise JudgeEngineError("The kept prompts were cut short while in use. Run again.")
            start += at
            yield pl.DataFrame({"id": ids, "text": texts}, {"id": pl.Int64, "text": pl.Binary}).cast(
                TEXT_SCHEMA
            )
