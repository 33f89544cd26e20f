"""Where judge-engine keeps its own files, and how any file is replaced."""

import os
import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from hashlib import sha256
from pathlib import Path

import platformdirs

from judge_engine.errors import InputError

INDEX = "index"
"""The part of the home folder that holds users' text."""

_PACKAGE = Path(__file__).parents[1]
_MODIFIED_AT_IMPORT = {file: file.stat().st_mtime_ns for file in _PACKAGE.rglob("*.py")}
_OWN_NAME = re.compile(r"[0-9a-f]{24}-[0-9a-f-]{24,}(\.\w+)?|\.[0-9a-f]{32}\.partial")


def home_folder() -> Path:
    """The user's folder for what can be made again, such as the index of logs."""
    home = os.environ.get("JUDGE_ENGINE_HOME") or platformdirs.user_cache_dir("judge-engine")
    return Path(home).expanduser().absolute()


@contextmanager
def private_folder(name: str) -> Iterator[Path]:
    """A part of the home folder that is the user's alone to read."""
    folder = home_folder() / name
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        yield folder
    except OSError as error:
        raise InputError(
            f"Cannot write to {folder}: {error.strerror}. Set JUDGE_ENGINE_HOME to a folder with room."
        ) from error


def own_files(folder: Path) -> list[Path]:
    """Those that may be deleted. A user can name a home that has an `index` folder of their own."""
    return [path for path in folder.iterdir() if _OWN_NAME.fullmatch(path.name)]


@cache
def code_version(*patterns: str) -> str:
    """A hash of these files of the package, so that changed code never meets what the old code kept."""
    files = sorted(file for pattern in patterns for file in _PACKAGE.glob(pattern))
    if any(file.stat().st_mtime_ns != _MODIFIED_AT_IMPORT.get(file) for file in files):
        return uuid.uuid4().hex[:24]  # Upgraded under this process, which may run some of each version.
    return sha256(b"".join(file.read_bytes() for file in files)).hexdigest()[:24]


@contextmanager
def replacing(path: Path, *, durable: bool = False) -> Iterator[Path]:
    """A file to write, which takes the place of `path` once whole. No reader sees half of it.

    With `durable`, that holds after a power cut too.
    """
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        yield partial
        if durable:
            with partial.open("r+b") as file:
                os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
