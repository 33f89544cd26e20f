"""Which shards leave the index: those unused for a month, and past its size limit, those unused longest.

A process lists the shards that it has opened, and locks the list while it lives. Others leave those.
"""

import os
import secrets
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

from filelock import BaseFileLock, FileLock, Timeout

from judge_engine.errors import InputError
from judge_engine.io.files import INDEX, own_files, private_folder

DEFAULT_LIMIT_GB = 20

_IN_USE = f"{INDEX}/held"
_DAY_S = 86_400
_UNUSED_S = 30 * _DAY_S


def hold(shards: Iterable[str]) -> None:
    """Keep these shards for as long as this process runs."""
    with private_folder(_IN_USE) as folder:
        lock, held = _own_list(folder, os.getpid())
        names = {os.path.basename(shard) for shard in shards} - held  # noqa: PTH119
        with Path(lock.lock_file).with_suffix(".txt").open("a") as file:
            file.writelines(f"{name}\n" for name in names)
        held |= names


def discard(shards: Sequence[str]) -> None:
    """Remove shards that newer ones replace, unless another process holds them."""
    held = _held(others_only=True) if shards else ()
    for path in map(Path, shards):
        if path.name not in held:
            path.unlink(missing_ok=True)


def sweep(index: Path, *, has_grown: bool) -> None:
    """Runs when the index has grown, and otherwise once a day. It also removes what killed processes left."""
    marker, now, room = index / "swept", time.time(), _limit_bytes()
    if not has_grown and marker.exists() and now - marker.stat().st_mtime < _DAY_S:
        return
    marker.touch(0o600)
    files = []
    for path in own_files(index):
        with suppress(FileNotFoundError):
            files.append((path.stat(), path))
    held = _held()
    excess = sum(found.st_size for found, _ in files) - room
    for found, path in sorted(files, key=lambda each: each[0].st_mtime):
        age = now - found.st_mtime
        is_stale = age > (_DAY_S if path.suffix == ".part" else _UNUSED_S)
        if is_stale or (excess > 0 and path.suffix != ".part" and path.name not in held):
            path.unlink(missing_ok=True)
            excess -= found.st_size


def _limit_bytes() -> float:
    given = os.environ.get("JUDGE_ENGINE_INDEX_GB") or DEFAULT_LIMIT_GB
    with suppress(ValueError):
        if (gigabytes := float(given)) >= 0:
            return gigabytes * 1e9
    raise InputError(f"JUDGE_ENGINE_INDEX_GB is {given!r}. Give a number of gigabytes, such as 50.")


@cache
def _own_list(folder: Path, process: int) -> tuple[BaseFileLock, set[str]]:
    _held()  # Clears away the lists of processes that have ended.
    lock = FileLock(folder / f"{process}-{secrets.token_hex(8)}.lock", thread_local=False)
    lock.acquire()
    return lock, set()


def _held(*, others_only: bool = False) -> set[str]:
    names: set[str] = set()
    with private_folder(_IN_USE) as folder:
        own = Path(_own_list(folder, os.getpid())[0].lock_file).stem if others_only else ""
        for listed in (path for path in folder.glob("*.txt") if path.stem != own):
            try:
                with FileLock(listed.with_suffix(".lock"), blocking=False):
                    listed.unlink(missing_ok=True)
                listed.with_suffix(".lock").unlink(missing_ok=True)
            except Timeout:
                with suppress(FileNotFoundError):
                    names.update(listed.read_text().split())
    return names
