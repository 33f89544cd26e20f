"""The ledger: the most that a run can have been billed, kept where a crash cannot lose it.

Each engine, and each batch, has an account that only its owner writes. A balance covers what was spent and
what is reserved, so the account of a killed process already counts its unfinished calls as billed.
"""

import os
from collections.abc import Mapping
from math import fsum
from pathlib import Path
from typing import Protocol

import msgspec
from filelock import FileLock, Timeout

from judge_engine.engine.formats import FORMAT, check_format
from judge_engine.errors import InputError, JudgeEngineError


class Ledger(Protocol):
    def post(self, balances: Mapping[str, float], limit_usd: float | None = None) -> float | None:
        """Set balances and return the new total, or change nothing and return None if it passes the limit."""

    def total(self) -> float: ...

    def balance(self, account: str) -> float | None: ...

    def balances(self) -> Mapping[str, float]: ...

    def rivals(self, account: str, *, busy: bool) -> bool:
        """Say whether this account awaits replies, and learn whether another living one does."""


class _Book(msgspec.Struct):
    format: int
    accounts: dict[str, float] = {}


class LocalLedger:
    """A JSON file that one process holds at a time, or just memory when there is no path."""

    def __init__(self, path: Path | None) -> None:
        self._path = path
        self._accounts: dict[str, float] = {}
        if path is None:
            return
        self._lock = FileLock(f"{path}.lock", thread_local=False)
        try:
            self._lock.acquire(blocking=False)
        except Timeout:
            raise InputError(f"Another run is using {path}. Wait for it, or use another folder.") from None
        except OSError as error:
            raise self._failure(error) from error
        try:
            self._accounts = _read(path)
        except BaseException:
            self.close()
            raise

    def post(self, balances: Mapping[str, float], limit_usd: float | None = None) -> float | None:
        accounts = {**self._accounts, **balances}
        total = fsum(accounts.values())
        if limit_usd is not None and total > limit_usd:
            return None
        if self._path is not None and accounts != self._accounts:
            draft = self._path.with_name(f"{self._path.name}.new")
            try:
                with draft.open("wb") as file:
                    file.write(msgspec.json.encode(_Book(FORMAT, accounts)))
                    file.flush()
                    os.fsync(file.fileno())
                draft.replace(self._path)
            except OSError as error:
                raise self._failure(error) from error
        self._accounts = accounts
        return total

    def total(self) -> float:
        return fsum(self._accounts.values())

    def balance(self, account: str) -> float | None:
        return self._accounts.get(account)

    def balances(self) -> Mapping[str, float]:
        return self._accounts

    def rivals(self, account: str, *, busy: bool) -> bool:
        return False

    def close(self) -> None:
        if self._path is not None:
            self._lock.release()

    def _failure(self, error: OSError) -> JudgeEngineError:
        return JudgeEngineError(
            f"Cannot write the ledger {self._path}: {error.strerror}. "
            "Check that the folder can be written and its disk has room, then run again."
        )


def _read(path: Path) -> dict[str, float]:
    if not path.exists():
        return {}
    try:
        book = msgspec.json.decode(path.read_bytes(), type=_Book)
    except (ValueError, OSError) as error:
        raise InputError(
            f"Cannot read the ledger {path}: {error}. Restore it, or delete it to count from zero."
        ) from error
    check_format(book.format, f"The ledger {path}")
    return book.accounts
