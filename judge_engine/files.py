"""Where judge-engine keeps its own files, and how any file is replaced."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import platformdirs


def home_folder() -> Path:
    """The user's folder for what can be made again, such as the index of logs."""
    home = os.environ.get("JUDGE_ENGINE_HOME") or platformdirs.user_cache_dir("judge-engine")
    return Path(home).expanduser().absolute()


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A file to write, which takes the place of `path` once whole. No reader sees half of it."""
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
