"""The batch executor: it gathers calls into batches, and submits them for the collector to see to."""

import secrets
from functools import partial

import anyio
from msgspec.structs import replace

from judge_engine.engine.executors.collector import QUICKEST_POLL_S, persist
from judge_engine.engine.journal import BatchRecord
from judge_engine.engine.queue import CallQueue
from judge_engine.engine.replies import CHUNK
from judge_engine.engine.scheduler import Scheduler
from judge_engine.engine.state import CallState
from judge_engine.engine.store import patiently
from judge_engine.engine.waiting import HaltedError
from judge_engine.providers.records import Batches, ProviderError

_TRIAL_CALLS = 100
_TRIAL_SHARE = 0.02


class BatchExecutor:
    def __init__(self, scheduler: Scheduler, queue: CallQueue, api: Batches) -> None:
        self._scheduler = scheduler
        self._queue = queue
        self._api = api
        self._states: list[CallState] = []
        self._lines: list[bytes] = []
        self._reserved: list[float] = []
        self._bytes = self._tokens = 0

    async def execute(self) -> None:
        """Gather calls into batches, and submit one whenever it is full or nothing can be added now."""
        scheduler, api = self._scheduler, self._api
        trial = (
            _TRIAL_SHARE * scheduler.forecast.estimate.calls >= _TRIAL_CALLS and not scheduler.round.detach
        )
        try:
            while state := await self._queue.next(self._submit):
                if not self._states:
                    await scheduler.connect()
                state.cap = cap = scheduler.caps.choose(state)
                line = self._encode(state)
                if len(line) >= api.max_bytes:
                    message = "The request is larger than a whole batch may be."
                    self._queue.finish(state, ProviderError(message, action="fail_item", kind="too_large"))
                    continue
                if len(self._states) >= api.max_requests or self._bytes + len(line) >= api.max_bytes:
                    await self._submit()
                await self._make_room(state.call.tokens)
                reserved_usd = await scheduler.reserve(state, self._submit)
                self._states.append(state)
                self._lines.append(line if state.cap == cap else self._encode(state))
                self._tokens += state.call.tokens
                self._reserved.append(reserved_usd)
                self._bytes += len(line) + 1
                if trial and scheduler.forecast.sent == _TRIAL_CALLS and not scheduler.health.has_verdict:
                    trial = False
                    await self._see_results()
                if len(self._states) % CHUNK == 0:
                    await anyio.lowlevel.checkpoint()
        finally:
            self._clear()

    def _encode(self, state: CallState) -> bytes:
        return self._api.encode(
            state.reply_key, state.build(self._scheduler.judge.provider.max_output_tokens)
        )

    async def _see_results(self) -> None:
        """A batch cannot be stopped for useless replies, so an untried judge's first is small."""
        await self._submit()
        while self._scheduler.parked:
            await self._scheduler.sleep(QUICKEST_POLL_S)

    async def _make_room(self, tokens: int) -> None:
        """Wait until the provider's queue can take so many more tokens, or is empty."""
        scheduler = self._scheduler
        while (
            queued := self._tokens + scheduler.batched_tokens.total()
        ) and queued + tokens > scheduler.batch_room:
            await self._submit()
            if scheduler.round.detach:
                scheduler.halt(
                    "detached", "The provider's queue is full. Run again to collect batches and go on."
                )
            await scheduler.sleep(QUICKEST_POLL_S)

    async def _submit(self) -> None:
        if not self._states:
            return
        scheduler, round_ = self._scheduler, self._scheduler.round
        states, lines = self._states, self._lines
        record = BatchRecord(
            tag=f"{scheduler.replies.judge_id}-{secrets.token_hex(8)}",
            since=scheduler.clock.unix(),
            keys=[state.reply_key for state in states],
            worst_usd=self._reserved,
            caps=[state.cap for state in states],
        )
        # The claim tells others that a record without an id is not yet the work of a kill.
        await patiently(round_.claims.take, [record.tag])
        try:
            await patiently(scheduler.journal.write, record)
            await patiently(round_.budget.open_batch, record.tag, sum(self._reserved))
            scheduler.handling_batches = True
            self._clear()
            try:
                batch_id = await persist(scheduler, partial(self._start, lines, record.tag), outage_s=0)
            except (ProviderError, HaltedError):
                await patiently(round_.budget.close_batch, record.tag, 0.0)
                await patiently(scheduler.journal.remove, record.tag)
                raise
            if batch_id is not None:
                await patiently(scheduler.journal.write, replace(record, ids=[batch_id]))
        finally:
            scheduler.handling_batches = False
            round_.claims.drop(record.tag)
        for state in states:
            self._queue.park(state, record.tag)

    async def _start(self, lines: list[bytes], tag: str) -> str | None:
        """None if the batch may or may not exist. The collector then looks for it, as after a kill."""
        try:
            return await self._api.submit(lines, tag)
        except ProviderError as error:
            if error.maybe_billed:
                return None
            raise

    def _clear(self) -> None:
        for reserved_usd in self._reserved:
            self._scheduler.settle(reserved_usd, 0.0)
        self._states, self._lines, self._reserved = [], [], []
        self._bytes = self._tokens = 0
