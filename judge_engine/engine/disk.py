"""The embedded store: diskcache in a folder, shared by the processes of one machine."""

import secrets
import sqlite3
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import diskcache
from filelock import FileLock, Timeout

from judge_engine.engine.formats import FORMAT, check_format
from judge_engine.engine.ledger import Ledger
from judge_engine.engine.limiter import Limiter, LocalLimiter
from judge_engine.errors import InputError, JudgeEngineError

_PAGE = 500


class DiskTable:
    """A diskcache, read and written many rows to a statement.

    Its own `get` and `set` take one key at a time and unpickle whatever a row asks them to. Going
    through its connection is several times quicker, and only ever reads plain bytes.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        with self._reporting():
            self._cache = diskcache.Cache(folder, eviction_policy="none", sqlite_wal_autocheckpoint=8192)
            self._db: sqlite3.Connection = self._cache._con
        with self.writing() as db:
            if (found := db.execute("PRAGMA user_version").fetchone()[0]) == 0:
                db.execute(f"PRAGMA user_version = {FORMAT}")
        check_format(found or FORMAT, f"The cache in {folder}")

    def get_many(self, keys: Sequence[str]) -> dict[str, bytes]:
        found: dict[str, bytes] = {}
        with self._reporting():
            for start in range(0, len(keys), _PAGE):
                page = keys[start : start + _PAGE]
                query = f"SELECT key, value FROM Cache WHERE key IN ({_marks(page)}) AND raw = 1 AND mode = 1"
                found.update(self._db.execute(query, page))
        return found

    def put_many(self, values: Mapping[str, bytes]) -> None:
        with self.writing() as db:
            db.executemany(
                "INSERT INTO Cache (key, raw, mode, value) VALUES (?, 1, 1, ?) "
                "ON CONFLICT (key, raw) DO UPDATE SET mode = 1, value = excluded.value",
                values.items(),
            )

    def delete_many(self, keys: Collection[str]) -> None:
        with self.writing() as db:
            db.executemany("DELETE FROM Cache WHERE key = ? AND raw = 1", zip(keys))

    def keys(self) -> Iterator[str]:
        # Text sorts before every blob, so the upper bound leaves out keys that are not text.
        query = f"SELECT key FROM Cache WHERE key > ? AND key < x'' AND raw = 1 ORDER BY key LIMIT {_PAGE}"
        last = ""
        with self._reporting():
            while page := [key for (key,) in self._db.execute(query, (last,))]:
                yield from page
                last = page[-1]

    def close(self) -> None:
        self._cache.close()

    @contextmanager
    def writing(self) -> Iterator[sqlite3.Connection]:
        with self._reporting(), self._db:
            self._db.execute("BEGIN IMMEDIATE")
            yield self._db

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            raise JudgeEngineError(
                f"Cannot use the cache in {self._folder}: {error}. "
                "Check that the folder can be written and its disk has room, then run again."
            ) from error


class DiskStore:
    """A claim names its holder, who keeps a file locked. The system frees the lock of a killed process."""

    def __init__(self, folder: Path) -> None:
        self._holders = folder.absolute() / "holders"
        self._holder = secrets.token_hex(8)
        self._lock = self._lock_of(self._holder)
        with ExitStack() as opened:
            self.replies = DiskTable(folder / "replies")
            opened.callback(self.replies.close)
            self.batches = DiskTable(folder / "batches")
            opened.callback(self.batches.close)
            with self.replies.writing() as db:
                db.execute("CREATE TABLE IF NOT EXISTS Claims (key TEXT PRIMARY KEY, holder) WITHOUT ROWID")
            self._opened = opened.pop_all()

    def claim(self, keys: Sequence[str]) -> list[str]:
        with self.replies.writing() as db:
            if not self._lock.is_locked:
                self._lock.acquire()
            held = dict(db.execute(f"SELECT key, holder FROM Claims WHERE key IN ({_marks(keys)})", keys))
            rivals = {holder for holder in set(held.values()) - {self._holder} if self._survives(db, holder)}
            free = [key for key in keys if held.get(key) not in rivals]
            db.executemany("REPLACE INTO Claims VALUES (?, ?)", [(key, self._holder) for key in free])
        return free

    def release(self, keys: Collection[str]) -> None:
        with self.replies.writing() as db:
            db.executemany(
                "DELETE FROM Claims WHERE key = ? AND holder = ?", [(key, self._holder) for key in keys]
            )

    def limiter(self, quota: str) -> Limiter:
        return LocalLimiter()

    def ledger(self, name: str) -> Ledger:
        raise InputError('A run that spans processes needs `cache = "valkey://host:port/0"`, not a folder.')

    def close(self) -> None:
        if self._lock.is_locked:
            self._lock.release()
            # Without the lock the claims are void, so a full disk may leave their rows behind.
            with suppress(JudgeEngineError), self.replies.writing() as db:
                self._survives(db, self._holder)
        self._opened.close()

    def _survives(self, db: sqlite3.Connection, holder: str) -> bool:
        """Whether a holder is alive. What a dead one left is cleared away."""
        if holder.isalnum():  # It comes from the database and becomes part of a path.
            lock = self._lock_of(holder)
            try:
                lock.acquire(blocking=False)
            except Timeout:
                return True
            lock.release()
            Path(lock.lock_file).unlink(missing_ok=True)
        db.execute("DELETE FROM Claims WHERE holder = ?", (holder,))
        return False

    def _lock_of(self, holder: str) -> FileLock:
        return FileLock(self._holders / f"{holder}.lock", thread_local=False)


def _marks(values: Sequence[str]) -> str:
    return ",".join("?" * len(values))
