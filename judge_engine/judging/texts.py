"""Every text that a judge is shown: rendered once, named by its hash, and kept on disk."""

import tempfile
import weakref
from collections.abc import Iterator
from hashlib import sha256

import polars as pl
from msgspec import Struct

from judge_engine.transcripts.tokens import estimate_tokens

_BATCH_BYTES = 16 << 20


class Text(Struct, frozen=True, gc=False):
    digest: bytes
    id: int
    """The start of the digest, by which a run folder refers to this text."""
    offset: int
    size: int
    chars: int
    tokens: int


def seal(tag: str, text: str) -> str:
    """Enclose users' text in tags that it cannot close, because they hold its own hash."""
    mark = f"{tag}-{sha256(text.encode()).hexdigest()[:8]}"
    return f"<{mark}>\n{text}\n</{mark}>"


class Texts:
    """An append-only store in an unnamed temporary file."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115 (closed with this object)
        weakref.finalize(self, self._file.close)
        self._known: dict[bytes, Text] = {}
        self._end = 0
        self._at_end = True

    def add(self, text: str) -> Text:
        data = text.encode()
        digest = sha256(data).digest()
        if known := self._known.get(digest):
            return known
        if not self._at_end:  # Seeking flushes, so a series of writes seeks only once.
            self._file.seek(self._end)
            self._at_end = True
        self._file.write(data)
        identifier = int.from_bytes(digest[:8], signed=True)
        added = Text(digest, identifier, self._end, len(data), len(text), estimate_tokens(text))
        self._known[digest] = added
        self._end += len(data)
        return added

    def read(self, text: Text) -> str:
        self._at_end = False
        self._file.seek(text.offset)
        return self._file.read(text.size).decode()

    def frames(self) -> Iterator[pl.DataFrame]:
        """All texts as `id, text`, a few megabytes at a time."""
        batch: list[Text] = []
        for text in self._known.values():
            batch.append(text)
            end = text.offset + text.size
            if end - batch[0].offset > _BATCH_BYTES or end == self._end:
                yield pl.DataFrame({"id": [t.id for t in batch], "text": [self.read(t) for t in batch]})
                batch = []
