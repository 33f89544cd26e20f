"""The batches that a judge has out. They are noted in the store, so every run that shares it knows them."""

import msgspec

from judge_engine.engine.store import Table
from judge_engine.errors import JudgeEngineError


class BatchRecord(msgspec.Struct):
    """One batch. The record is written before the batch is submitted."""

    tag: str
    since: float
    """Unix time, just before submission."""
    keys: list[str]
    """The reply keys of its requests."""
    ids: list[str] = []
    """Its id; none if a kill lost it, and several while it is unclear which batch is this one."""
    cost_usd: float | None = None
    """Set once its results are stored."""
    worst_usd: list[float] = []
    """Each request's reservation, in the order of `keys`."""
    lowered: list[str] = []
    """The keys of requests that went with a lower output cap than the judge's."""


def read_record(value: bytes) -> BatchRecord | None:
    """None for a damaged record."""
    try:
        return msgspec.json.decode(value, type=BatchRecord)
    except (ValueError, TypeError):
        return None


class Journal:
    def __init__(self, table: Table, judge: str) -> None:
        self._table = table
        self._judge = judge
        self.records: dict[str, BatchRecord] = {}
        self.pending: dict[str, str] = {}
        """The tag of the batch that holds each reply key."""

    def refresh(self) -> None:
        """Learn of batches that other runs submitted."""
        for tag in list(self._table.keys()):
            if tag.startswith(self._judge) and tag not in self.records:
                self.reread(tag)

    def reread(self, tag: str) -> BatchRecord | None:
        value = self._table.get_many([tag]).get(tag)
        self._forget(tag)
        if value is None:
            return None
        if (record := read_record(value)) is None:  # Passing over it would pay for its calls again.
            raise JudgeEngineError(
                f"The cache's record of batch {tag!r} is damaged. "
                "Restore the cache, or give its batches up with `judge-engine cache prune --open-batches`."
            )
        return self._remember(record)

    def write(self, record: BatchRecord) -> None:
        self._table.put_many({record.tag: msgspec.json.encode(record)})
        self._forget(record.tag)
        self._remember(record)

    def remove(self, tag: str) -> None:
        self._table.delete_many([tag])
        self._forget(tag)

    def _remember(self, record: BatchRecord) -> BatchRecord:
        self.records[record.tag] = record
        self.pending.update(dict.fromkeys(record.keys, record.tag))
        return record

    def _forget(self, tag: str) -> None:
        if record := self.records.pop(tag, None):
            for key in record.keys:
                if self.pending.get(key) == tag:
                    del self.pending[key]
