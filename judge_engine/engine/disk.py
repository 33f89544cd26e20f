"""The embedded store: diskcaches in a folder, shared by the processes and the users of one machine.

The folder belongs on a local disk. A power cut can lose the replies that the system had not yet written out.
"""

import os
import secrets
import sqlite3
import stat
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import diskcache
from diskcache.core import DBNAME, METADATA, MODE_RAW
from filelock import FileLock, Timeout

from judge_engine.engine.clock import Clock
from judge_engine.engine.formats import FORMAT, check_format
from judge_engine.engine.limiter import Limiter, LocalLimiter
from judge_engine.engine.store import SharedLedger, UnavailableError, this_process
from judge_engine.errors import InputError, JudgeEngineError

_LOCKED_S, _LOCKED_AT_OPENING_S = 3, 60
_SETTINGS = diskcache.DEFAULT_SETTINGS | {
    "eviction_policy": "none",
    "cull_limit": 0,
    # The system caches the file anyway. diskcache would hold 96 MB of it in this process too.
    "sqlite_mmap_size": 0,
    "sqlite_cache_size": 2048,
    "sqlite_user_version": FORMAT,
    "sqlite_wal_autocheckpoint": 8192,
}


class _BytesOnly(diskcache.Disk):  # type: ignore[misc]
    """Bytes, in the database itself. A row that asks for a pickle or names a file counts as missing."""

    def __init__(self, directory: str, **stored_settings: object) -> None:
        super().__init__(directory)

    def get(self, key: object, raw: bool) -> object:
        return key if raw else None

    def store(self, value: bytes, read: bool, key: object = None) -> tuple[int, int, None, bytes]:
        return 0, MODE_RAW, None, value

    def fetch(self, mode: int, filename: str | None, value: object, read: bool) -> bytes | None:
        return value if mode == MODE_RAW and isinstance(value, bytes) else None

    def remove(self, file_path: str) -> None:
        pass


class _Cache(diskcache.Cache):  # type: ignore[misc]
    def reset(self, key: str, *value: object, **options: bool) -> Any:
        """diskcache applies through this every setting that it finds in the file. Only ours are obeyed."""
        if key in _SETTINGS:
            return super().reset(key, _SETTINGS[key], **options)
        return super().reset(key, *value, **options) if key in METADATA else None


class DiskTable:
    def __init__(self, folder: Path) -> None:
        self._folder = folder = folder.absolute()
        if os.path.expandvars(folder) != str(folder):  # diskcache would put the variable's value there.
            raise InputError(f"The path {folder} names an environment variable. Give `cache` without a $.")
        with self._reporting():
            _make_folder(folder)
            with closing(sqlite3.connect(folder / DBNAME, timeout=_LOCKED_AT_OPENING_S)) as db:
                _share(folder / DBNAME)
                query = "SELECT user_version FROM pragma_user_version, sqlite_master LIMIT 1"
                for (found,) in db.execute(query).fetchall():
                    check_format(found, f"The cache in {folder}")
            self._cache = _Cache(folder, _LOCKED_S, _BytesOnly, **_SETTINGS)
            for file in folder.glob(f"{DBNAME}-*"):
                _share(file)

    def get_many(self, keys: Sequence[str]) -> dict[str, bytes]:
        with self._reporting():
            return {key: value for key in keys if (value := self._cache.get(key)) is not None}

    def put_many(self, values: Mapping[str, bytes]) -> None:
        with self.transaction():
            for key, value in values.items():
                self._cache.set(key, value)

    def delete_many(self, keys: Collection[str]) -> None:
        with self.transaction():
            for key in keys:
                self._cache.delete(key)

    def keys(self) -> Iterator[str]:
        with self._reporting():
            yield from (key for key in self._cache.iterkeys() if isinstance(key, str))

    def close(self) -> None:
        self._cache.close()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        with self._reporting(), self._cache.transact():
            yield

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except (diskcache.Timeout, sqlite3.Error, OSError) as raised:
            error: BaseException = raised
            while isinstance(error.__context__, sqlite3.Error):  # A failed BEGIN or ROLLBACK hides the cause.
                error = error.__context__
            if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_BUSY:
                raise UnavailableError(
                    f"Another run has locked the cache in {self._folder}. If it hangs, resume or end it."
                ) from error
            remedy = "Check that the folder can be written and its disk has room, then run again."
            if type(error) is sqlite3.DatabaseError:  # Only a damaged file raises this class itself.
                remedy = "Restore it, or set `cache` to another folder."
            raise JudgeEngineError(f"Cannot use the cache in {self._folder}: {error}. {remedy}") from error


class DiskStore:
    """A holder lists its claims in one row, and keeps a file locked, which the system frees after a kill."""

    def __init__(self, folder: Path) -> None:
        self._locks = folder.absolute() / "holders"
        with ExitStack() as opened:
            self.replies = opened.enter_context(closing(DiskTable(folder / "replies")))
            self.batches = opened.enter_context(closing(DiskTable(folder / "batches")))
            self._claims = opened.enter_context(closing(DiskTable(self._locks)))
            self._opened = opened.pop_all()
        self._holder = secrets.token_hex(8)
        self._lock = self._lock_of(self._holder)
        self._held: set[str] = set()

    def claim(self, keys: Sequence[str]) -> list[str]:
        with self._claims.transaction():
            if not self._lock.is_locked:
                self._lock.acquire()
                _share(Path(self._lock.lock_file))
            taken = {key for _, held in self._rivals() for key in held.intersection(keys)}
            granted = [key for key in keys if key not in taken]
            if granted:
                self._hold(self._held.union(granted))
        return granted

    def release(self, keys: Collection[str]) -> None:
        self._hold(self._held.difference(keys))

    def holders(self, keys: Sequence[str]) -> set[str]:
        with self._claims.transaction():
            return {process for process, held in self._rivals() if not held.isdisjoint(keys)}

    def limiter(self, quota: str, clock: Clock) -> Limiter:
        return LocalLimiter(clock)

    def ledger(self, name: str) -> SharedLedger:
        raise InputError('A run that spans processes needs `cache = "valkey://host:port/0"`, not a folder.')

    def close(self) -> None:
        if self._lock.is_locked:
            self._lock.release()
            # Without the lock the claims are void, so a full disk may leave their row behind.
            with suppress(JudgeEngineError), self._claims.transaction():
                self._survives(self._holder)
        self._opened.close()

    def _hold(self, keys: set[str]) -> None:
        self._claims.put_many({self._holder: "\n".join([this_process(), *keys]).encode()})
        self._held = keys

    def _rivals(self) -> Iterator[tuple[str, set[str]]]:
        """Each other living holder's process and keys."""
        others = [holder for holder in list(self._claims.keys()) if holder != self._holder]
        for row in self._claims.get_many(list(filter(self._survives, others))).values():
            process, *keys = row.decode(errors="replace").split("\n")
            yield process, set(keys)

    def _survives(self, holder: str) -> bool:
        """Whether a holder is alive. What a dead one left is cleared away."""
        if holder.isalnum():  # It comes from the file, and goes into a path.
            lock = self._lock_of(holder)
            try:
                lock.acquire(blocking=False)
            except Timeout:
                return True
            lock.release()
            Path(lock.lock_file).unlink(missing_ok=True)
        self._claims.delete_many([holder])
        return False

    def _lock_of(self, holder: str) -> FileLock:
        return FileLock(self._locks / f"{holder}.lock", thread_local=False)


def _make_folder(folder: Path) -> None:
    with suppress(FileExistsError):
        folder.mkdir(parents=True)
        _share(folder)


def _share(path: Path) -> None:
    """Let the group that may write a folder also write what this user has made in it."""
    around = path.parent.stat()
    if os.name == "posix" and around.st_mode & stat.S_IWGRP:
        with suppress(PermissionError, FileNotFoundError):  # Another user made it, and has done this.
            if not path.is_symlink():
                os.chown(path, -1, around.st_gid)
                path.chmod(around.st_mode & (0o7777 if path.is_dir() else 0o666))
