"""Reading a file that may be compressed, within a limit on how far it grows."""

import gzip
import io
import sys
import zlib
from codecs import BOM_UTF8
from pathlib import Path
from typing import IO, Any, cast

if sys.version_info >= (3, 14):
    import zipfile

    from compression import zstd
else:
    from backports import zstd
    from backports.zstd import zipfile

__all__ = ["DAMAGED", "ExpansionError", "check_expansion", "open_content", "zipfile", "zstd"]

MAX_EXPANSION = 500
"""How many times its own size a compressed file may grow to, once it is past its reader's allowance."""

DAMAGED = (EOFError, zlib.error, zstd.ZstdError, gzip.BadGzipFile, zipfile.BadZipFile)
"""What reading cut or corrupt data raises."""

_BUFFER_BYTES = 1 << 16


class ExpansionError(ValueError):
    """A compressed file grows past the limit."""


def open_content(path: Path, allowance_bytes: int) -> IO[bytes]:
    """The content, out of gzip or zstd and past any byte-order mark."""
    file: Any = path.open("rb", _BUFFER_BYTES)
    magic = file.peek(4)
    if magic.startswith((b"\x1f\x8b", b"\x28\xb5\x2f\xfd")):
        file.close()
        inner = gzip.open(path) if magic[0] == 0x1F else zstd.open(path)  # noqa: SIM115
        file = io.BufferedReader(_Expanding(inner, path, allowance_bytes), _BUFFER_BYTES)
    elif len(magic) < 4 and path.suffix in (".gz", ".zst"):
        file.close()
        raise EOFError("it has no header")
    if file.peek(3).startswith(BOM_UTF8):
        file.read(3)
    return cast(IO[bytes], file)


def check_expansion(path: Path, size: int, allowance_bytes: int) -> None:
    if size > allowance_bytes and size > MAX_EXPANSION * path.stat().st_size:
        raise ExpansionError(f"it decompresses to over {MAX_EXPANSION} times its size, which is the limit")


class _Expanding(io.RawIOBase):
    """A decompressed stream that stops at the limit."""

    def __init__(self, inner: Any, path: Path, allowance_bytes: int) -> None:
        self._inner, self._path, self._allowance_bytes, self._size = inner, path, allowance_bytes, 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        count: int = self._inner.readinto(buffer)
        self._size += count
        check_expansion(self._path, self._size, self._allowance_bytes)
        return count

    def close(self) -> None:
        self._inner.close()
        super().close()
