"""One engine's claims. The store keeps other processes off a call; this keeps its own tasks off it."""

import logging
from collections.abc import Iterable, Set

from judge_engine.engine.clock import Clock
from judge_engine.engine.store import Store

_log = logging.getLogger(__name__)

_SILENT_WAIT_S = 5.0


class Claims:
    def __init__(self, store: Store, clock: Clock) -> None:
        self._store, self._now = store, clock.now
        self._asked_at = -_SILENT_WAIT_S
        self._holders: set[str] = set()
        self._named: set[str] = set()
        self._held: set[str] = set()
        self._dropped: set[str] = set()

    def take(self, keys: Iterable[str]) -> set[str]:
        """Those of the keys that are now the caller's."""
        self.flush()
        wanted = list(set(keys) - self._held)
        granted = set(self._store.claim(wanted)) if wanted else set()
        if len(granted) < len(wanted):
            self._name_holders(set(wanted) - granted)
        self._held |= granted
        return granted

    def drop(self, key: str) -> None:
        """Takes effect for others at the next `flush`. They need no claim to read a stored reply."""
        if key in self._held:
            self._held.remove(key)
            self._dropped.add(key)

    def flush(self) -> None:
        if self._dropped:
            self._store.release(self._dropped)
            self._dropped.clear()

    def _name_holders(self, denied: Set[str]) -> None:
        """Say once who is waited for, if it is the same process at two looks in a row."""
        if self._now() < self._asked_at + _SILENT_WAIT_S:
            return
        before, self._holders, self._asked_at = self._holders, self._store.holders(list(denied)), self._now()
        for holder in sorted((before & self._holders) - self._named):
            self._named.add(holder)
            _log.warning(
                "Waiting for %s, which shares this cache and has taken some of the same calls. "
                "If it is suspended, resume or end it.",
                holder,
            )
