"""The ways to send a judge's calls: one by one, in batches, or from Dask's workers."""

from typing import Protocol


class Executor(Protocol):
    """Made for one judge in one round, from that judge's `Scheduler` and `CallQueue`."""

    async def execute(self) -> None:
        """Take calls from the queue and see each to its outcome, until none is left or the judge halts."""
