"""From the `cache` setting to the state that goes with it."""

from pathlib import Path

from judge_engine.engine.disk import DiskStore
from judge_engine.engine.store import Store


def open_store(cache: Path | str) -> Store:
    return DiskStore(Path(cache))
