"""One engine's claims. The store keeps other processes off a call; this keeps its own tasks off it."""

from collections.abc import Iterable

from judge_engine.engine.store import Store


class Claims:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._held: set[str] = set()
        self._dropped: set[str] = set()

    def take(self, keys: Iterable[str]) -> set[str]:
        """Those of the keys that are now the caller's."""
        self.flush()
        wanted = list(set(keys) - self._held)
        granted = set(self._store.claim(wanted)) if wanted else set()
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
