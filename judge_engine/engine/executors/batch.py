"""The batch executor, and the collector that turns finished batches into stored replies."""

import logging
import secrets
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from itertools import repeat
from typing import TypeVar

import anyio
from msgspec.structs import replace

from judge_engine.engine.journal import BatchRecord
from judge_engine.engine.queue import CallQueue
from judge_engine.engine.replies import CHUNK, CallState, StoredReply, decode, encode, may_be_the_cap
from judge_engine.engine.scheduler import Scheduler
from judge_engine.engine.store import patiently
from judge_engine.engine.waiting import HaltedError, is_passing, retry
from judge_engine.providers.records import Batches, ProviderError, Reply

T = TypeVar("T")

_log = logging.getLogger(__name__)

_QUICKEST_POLL_S = 0.1
_SLOWEST_POLL_S = 60.0
_TRIAL_CALLS = 100
_TRIAL_SHARE = 0.02
_LISTED_WITHIN_S = 10.0
"""How long a batch may take to appear in the provider's list after its submission began."""

_MISSING = ProviderError("The batch ended without a result for this request.", action="retry", kind="missing")

_Errors = dict[str, ProviderError | None]
"""By reply key. None is no fault of the request, which goes again without using up an attempt."""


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
                state.cap = None
                line = api.encode(state.reply_key, state.build())
                if len(line) >= api.max_bytes:
                    message = "The request is larger than a whole batch may be."
                    self._queue.finish(state, ProviderError(message, action="fail_item", kind="too_large"))
                    continue
                if len(self._states) >= api.max_requests or self._bytes + len(line) >= api.max_bytes:
                    await self._submit()
                await self._make_room(state.call.tokens)
                reserved_usd = await scheduler.reserve(state, self._submit)
                self._states.append(state)
                self._lines.append(api.encode(state.reply_key, state.build()) if state.cap else line)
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

    async def _see_results(self) -> None:
        """A batch cannot be stopped for useless replies, so an untried judge's first is small."""
        await self._submit()
        while self._scheduler.parked:
            await self._scheduler.sleep(_QUICKEST_POLL_S)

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
            await scheduler.sleep(_QUICKEST_POLL_S)

    async def _submit(self) -> None:
        if not self._states:
            return
        scheduler, round_ = self._scheduler, self._scheduler.round
        states, lines = self._states, self._lines
        record = BatchRecord(
            tag=f"{scheduler.identity}-{secrets.token_hex(8)}",
            since=scheduler.clock.unix(),
            keys=[state.reply_key for state in states],
            worst_usd=self._reserved,
            lowered=[state.reply_key for state in states if state.cap],
        )
        # The claim tells others that a record without an id is not yet the work of a kill.
        await patiently(round_.claims.take, [record.tag])
        try:
            await patiently(scheduler.journal.write, record)
            await patiently(round_.budget.open_batch, record.tag, sum(self._reserved))
            scheduler.handling_batches = True
            self._clear()
            try:
                batch_id = await _persist(scheduler, partial(self._start, lines, record.tag))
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


class Collector:
    """Sees to the batches that this run waits for or pays for, whoever submitted them."""

    def __init__(self, scheduler: Scheduler, queue: CallQueue, api: Batches) -> None:
        self._scheduler = scheduler
        self._queue = queue
        self._api = api

    async def watch(self) -> None:
        """Look often at a new batch, and less often as it ages."""
        scheduler, look_at = self._scheduler, 0.0
        while self._queue.unfinished:
            parked = [
                record.since for tag in scheduler.parked if (record := scheduler.journal.records.get(tag))
            ]
            if scheduler.parked and scheduler.clock.unix() >= look_at:
                await self.collect()
                age_s = scheduler.clock.unix() - max(parked, default=scheduler.clock.unix())
                look_at = scheduler.clock.unix() + min(_SLOWEST_POLL_S, age_s / 5)
            await scheduler.sleep(_QUICKEST_POLL_S)

    async def collect(self) -> None:
        scheduler, round_ = self._scheduler, self._scheduler.round
        await patiently(scheduler.journal.refresh)
        for tag in {*scheduler.journal.records, *scheduler.parked}:
            if round_.aborted:  # The provider keeps the results, so nothing is lost by leaving now.
                return
            wanted = (
                round_.detach
                or tag in scheduler.parked
                or await patiently(round_.budget.ledger.balance, tag) is not None
            )
            if wanted and tag in await patiently(round_.claims.take, [tag]):
                try:
                    await self._collect(tag)
                except ProviderError as error:
                    if error.kind != "not_found":
                        raise
                    scheduler.halt(
                        "stopped",
                        f"The provider does not know an open batch: {error} Collect it with the key that "
                        "submitted it, or give it up with `judge-engine cache prune --open-batches`.",
                    )
                finally:
                    round_.claims.drop(tag)
        await patiently(round_.claims.flush)

    async def _collect(self, tag: str) -> None:
        scheduler, round_ = self._scheduler, self._scheduler.round
        record = await patiently(scheduler.journal.reread, tag)
        errors: _Errors | None = None
        if record is not None and record.cost_usd is None:
            await scheduler.connect()
            if (errors := await self._fetch(record)) is None:
                if not round_.detach:
                    scheduler.parked.setdefault(tag, [])  # It holds money, even before a state waits for it.
                return
            for key, error in errors.items():
                if error and error.action == "stop_judge":
                    scheduler.halt("stopped", str(error))
                elif error and error.action == "fail_item":
                    scheduler.rejected[key] = error
        if record := scheduler.journal.records.get(tag):
            await self._close(record)
        del scheduler.batched_tokens[tag]
        if states := scheduler.parked.pop(tag, None):
            await self._return(states, errors)
        round_.money.ring()

    async def _fetch(self, record: BatchRecord) -> _Errors | None:
        """Store a finished batch's replies, note its cost and return its errors. None while it runs."""
        scheduler, api = self._scheduler, self._api
        ids = record.ids or await _persist(
            scheduler, partial(api.find, record.tag, record.since, len(record.keys))
        )
        if not ids and scheduler.clock.unix() < record.since + _LISTED_WITHIN_S:
            return None
        running = False
        for batch_id in ids:
            if not await _persist(scheduler, partial(api.finished, batch_id)):
                running = True
                continue
            try:
                cost_usd, errors, answered = await _persist(scheduler, partial(self._store, batch_id, record))
            except ProviderError as error:
                if error.kind != "batch_failed":
                    raise
                errors = dict.fromkeys(record.keys, None if self._shrink_room(record, error) else error)
                cost_usd, answered = 0.0, len(record.keys)
            if answered or record.ids:
                await patiently(
                    scheduler.journal.write, BatchRecord(record.tag, record.since, [], [batch_id], cost_usd)
                )
                return errors
        if running:
            return None
        await patiently(scheduler.journal.write, BatchRecord(record.tag, record.since, [], [], 0.0))
        return {}

    def _shrink_room(self, record: BatchRecord, error: ProviderError) -> bool:
        """Learn from a batch that overfilled the provider's queue. False if fewer tokens would not help."""
        scheduler = self._scheduler
        if not (limit := error.quota and error.quota.queued_tokens):
            return False
        queued = scheduler.batched_tokens.total()
        # Below the limit, it is other people's batches that fill the queue, or the estimate is too low.
        scheduler.batch_room = min(scheduler.batch_room, queued / 2 if 0 < queued <= limit else limit)
        return len(record.keys) > 1 or len(scheduler.batched_tokens) > 1

    async def _store(self, batch_id: str, record: BatchRecord) -> tuple[float, _Errors, int]:
        """Join by key. A key that is unknown, or that came before, is passed over."""
        round_, cost_usd, strays = self._scheduler.round, 0.0, 0
        unanswered = dict(zip(record.keys, record.worst_usd or repeat(0.0), strict=False))
        lowered = set(record.lowered)
        errors: _Errors = {}
        entries: dict[str, bytes] = {}
        async for key, result in self._api.results(batch_id):
            if not key and isinstance(result, ProviderError):
                errors[key] = result
                continue
            if key not in unanswered:
                strays += 1
                continue
            cost_usd += _most_billed(result, unanswered.pop(key))
            if key in lowered and may_be_the_cap(result):
                await patiently(round_.budget.note_cut, key)
                round_.tally.calls += isinstance(result, Reply)
                errors[key] = None
            elif isinstance(result, ProviderError):
                errors[key] = result
            else:
                entries[key] = encode(StoredReply(result, int(self._scheduler.clock.unix())))
            if len(entries) >= 8 * CHUNK:
                await patiently(round_.store.replies.put_many, entries)
                entries = {}
        await patiently(round_.store.replies.put_many, entries)
        answered = len(record.keys) - len(unanswered)
        if answered and strays:
            _log.warning("Batch %s held %d results with an unknown or repeated id.", batch_id, strays)
        return cost_usd, errors, answered

    async def _close(self, record: BatchRecord) -> None:
        """Settle and delete. The record of another run's batch stays, to tell that run the cost."""
        scheduler, budget, cost_usd = self._scheduler, self._scheduler.round.budget, record.cost_usd or 0.0
        ours = await patiently(budget.ledger.balance, record.tag) is not None
        if ours:
            await patiently(budget.close_batch, record.tag, cost_usd)
        for batch_id in record.ids:
            await scheduler.connect()
            with suppress(ProviderError):  # The provider drops it within a month anyway.
                await _persist(scheduler, partial(self._api.delete, batch_id))
        if ours:
            await patiently(scheduler.journal.remove, record.tag)
        elif record.ids:
            await patiently(scheduler.journal.write, replace(record, ids=[]))

    async def _return(self, states: list[CallState], errors: _Errors | None) -> None:
        """Give calls back to the queue, which delivers those that are done and offers the others again."""
        scheduler, again = self._scheduler, []
        for start in range(0, len(states), CHUNK):
            chunk = states[start : start + CHUNK]
            found = await patiently(
                scheduler.round.store.replies.get_many, [state.reply_key for state in chunk]
            )
            for state in chunk:
                if (value := found.get(state.reply_key)) and (stored := decode(value)):
                    scheduler.ceiling.learn(state, stored.reply)
                    scheduler.receive(state, stored)
                elif (
                    errors is not None
                    and (error := errors.get(state.reply_key, _MISSING))
                    and is_passing(error)
                ):
                    state.errors += 1
                    if state.errors >= scheduler.judge.settings.max_attempts:
                        self._queue.finish(state, error)
                        continue
                if state.done:
                    self._queue.finish(state)
                else:
                    again.append(state)
            await anyio.lowlevel.checkpoint()
        self._queue.look_again(again)


def _most_billed(result: Reply | ProviderError, worst_usd: float) -> float:
    if isinstance(result, ProviderError):
        return worst_usd * result.maybe_billed
    return max(result.cost_usd or 0.0, worst_usd * result.estimated)


async def _persist(scheduler: Scheduler, attempt: Callable[[], Awaitable[T]]) -> T:
    try:
        return await attempt()
    except ProviderError as error:
        return await retry(attempt, error, scheduler.judge.settings.max_attempts, scheduler.sleep)
