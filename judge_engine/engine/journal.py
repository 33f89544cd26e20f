"""The batches that a judge has out. They are noted in the store, so every run that shares it knows them."""

import msgspec

from judge_engine.engine.replies import Replies
from judge_engine.engine.state import call_id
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
    """From release 0.1.0: the keys of requests that went with a lower output cap than the judge's."""
    caps: list[int] = []
    """Each request's output cap, in the order of `keys`."""
    estimated_usd: float = 0.0
    """The part of `cost_usd` that the provider did not report."""
    missed_at: float = 0.0
    """Unix time at which it was first sought in vain, after a submission that gave no id."""


def read_record(value: bytes) -> BatchRecord | None:
    """None for a damaged record."""
    try:
        return msgspec.json.decode(value, type=BatchRecord)
    except (ValueError, TypeError):
        return None


class Journal:
    def __init__(self, table: Table, replies: Replies) -> None:
        self._table = table
        self._replies = replies
        self.records: dict[str, BatchRecord] = {}
        self.pending: dict[str, str] = {}
        """The tag of the batch that holds each call, by `call_id`."""

    def refresh(self) -> None:
        """Learn of batches that other runs submitted."""
        for tag in list(self._table.keys()):
            if tag.startswith(self._replies.judge_ids) and tag not in self.records:
                self._replies.note(tag.partition("-")[0])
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
        self.pending.update(dict.fromkeys(map(call_id, record.keys), record.tag))
        return record

    def _forget(self, tag: str) -> None:
        if record := self.records.pop(tag, None):
            for call in map(call_id, record.keys):
                if self.pending.get(call) == tag:
                    del self.pending[call]
