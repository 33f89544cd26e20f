"""From the `cache` setting to a store."""

from pathlib import Path

from judge_engine.engine.disk import DiskStore
from judge_engine.engine.store import Store
from judge_engine.errors import InputError, MissingExtraError


def is_address(cache: Path | str) -> bool:
    return isinstance(cache, str) and "://" in cache


def open_store(cache: Path | str) -> Store:
    if not is_address(cache):
        return DiskStore(Path(cache))
    if not str(cache).startswith(("valkey://", "valkeys://")):
        raise InputError("`cache` must be a folder, or start with valkey:// or valkeys:// (also for Redis).")
    try:
        from judge_engine.engine.valkey import ValkeyStore
    except ModuleNotFoundError as error:
        raise MissingExtraError("A cache in Valkey", "valkey") from error
    return ValkeyStore(str(cache))
