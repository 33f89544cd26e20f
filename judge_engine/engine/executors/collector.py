"""The collector, which turns finished batches into stored replies."""

import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import zip_longest
from typing import TypeVar

import anyio
from msgspec.structs import replace

from judge_engine.engine.breaker import OUTAGE_S
from judge_engine.engine.journal import BatchRecord
from judge_engine.engine.queue import CallQueue
from judge_engine.engine.replies import CHUNK
from judge_engine.engine.scheduler import Scheduler
from judge_engine.engine.state import CallState, call_id, decode, encode
from judge_engine.engine.store import patiently
from judge_engine.engine.waiting import is_passing, retry
from judge_engine.providers.records import Batches, ProviderError

T = TypeVar("T")

_log = logging.getLogger(__name__)

QUICKEST_POLL_S = 0.1
_SLOWEST_POLL_S = 60.0
_LISTED_WITHIN_S = 10.0
"""How long a batch may take to appear in the provider's list after its submission."""
_SILENT_OUTAGE_S = 10.0

_MISSING = ProviderError("The batch ended without a result for this request.", action="retry", kind="missing")

_Errors = dict[str, ProviderError | None]
"""By `call_id`. None is no fault of the request, which may go again without using up an attempt."""


@dataclass(slots=True)
class _Results:
    errors: _Errors = field(default_factory=dict)
    answered: int = 0
    cost_usd: float = 0.0
    estimated_usd: float = 0.0


class Collector:
    """Sees to the batches that this run waits for or pays for, whoever submitted them."""

    def __init__(self, scheduler: Scheduler, queue: CallQueue, api: Batches) -> None:
        self._scheduler = scheduler
        self._queue = queue
        self._api = api

    async def watch(self) -> None:
        """Look often at a new batch, and less often as it ages."""
        scheduler, unix, look_at = self._scheduler, self._scheduler.clock.unix, 0.0
        with scheduler.guarded():
            while self._queue.unfinished:
                if scheduler.parked and unix() >= look_at:
                    await self.collect()
                    records = filter(None, map(scheduler.journal.records.get, scheduler.parked))
                    age_s = unix() - max((record.since for record in records), default=unix())
                    look_at = unix() + min(_SLOWEST_POLL_S, age_s / 5)
                await scheduler.sleep(QUICKEST_POLL_S)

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
                    scheduler.parked.setdefault(tag, [])  # It holds money, even before a call waits for it.
                return
            self._heed(record, errors)
        if record := scheduler.journal.records.get(tag):
            await self._close(record)
        del scheduler.batched_tokens[tag]
        if states := scheduler.parked.pop(tag, None):
            await self._return(states, errors)
        round_.money.ring()

    def _heed(self, record: BatchRecord, errors: _Errors) -> None:
        scheduler = self._scheduler
        caps = dict(zip(map(call_id, record.keys), record.caps, strict=False))
        for call, error in errors.items():
            if error is not None:
                cap = caps.get(call, scheduler.judge.provider.max_output_tokens)
                if error.action == "fail_item" or scheduler.caps.may_be_blamed(cap, error):
                    scheduler.rejected[call] = error, cap
                elif error.action == "stop_judge":
                    scheduler.halt("stopped", str(error))

    async def _fetch(self, record: BatchRecord) -> _Errors | None:
        """Store a finished batch's replies, note its cost and return its errors. None while it runs."""
        scheduler, api = self._scheduler, self._api
        ids = record.ids or await persist(
            scheduler, partial(api.find, record.tag, record.since, len(record.keys))
        )
        if not (ids or record.missed_at):
            record = replace(record, missed_at=scheduler.clock.unix())
            await patiently(scheduler.journal.write, record)
        if not ids and scheduler.clock.unix() < record.missed_at + _LISTED_WITHIN_S:
            return None
        running = False
        for batch_id in ids:
            if not await persist(scheduler, partial(api.finished, batch_id)):
                running = True
                continue
            try:
                results = await persist(scheduler, partial(self._store, batch_id, record))
            except ProviderError as error:
                if error.kind != "batch_failed":
                    raise
                blamed = None if self._shrink_room(record, error) else error
                results = _Results(dict.fromkeys(map(call_id, record.keys), blamed), len(record.keys))
            if results.answered or record.ids:
                ended = BatchRecord(record.tag, record.since, [], [batch_id], results.cost_usd)
                await patiently(scheduler.journal.write, replace(ended, estimated_usd=results.estimated_usd))
                return results.errors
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

    async def _store(self, batch_id: str, record: BatchRecord) -> _Results:
        """Join by key. A key that is unknown, or that came before, is passed over."""
        scheduler, results, strays = self._scheduler, _Results(), 0
        unanswered = {key: rest for key, *rest in zip_longest(record.keys, record.worst_usd, record.caps)}
        lowered, unwritten = set(record.lowered), dict[str, bytes]()
        async for key, result in self._api.results(batch_id):
            if not key and isinstance(result, ProviderError):
                results.errors[key] = result
                continue
            if key not in unanswered:
                strays += 1
                continue
            worst_usd, cap = (each or 0 for each in unanswered.pop(key))
            if isinstance(result, ProviderError):
                results.errors[call_id(key)] = result
                cost_usd, estimated = worst_usd * result.maybe_billed, True
            else:
                results.errors[call_id(key)] = None
                cost_usd, estimated = (
                    max(result.cost_usd or 0.0, worst_usd * result.estimated),
                    result.estimated,
                )
                cap = result.usage.output if key in lowered else cap
                unwritten[key] = encode(scheduler.replies.stamp(result, int(cap), scheduler.clock.unix()))
            results.cost_usd += cost_usd
            results.estimated_usd += cost_usd * estimated
            if len(unwritten) >= 8 * CHUNK:
                await patiently(scheduler.round.store.replies.put_many, unwritten)
                unwritten = {}
        await patiently(scheduler.round.store.replies.put_many, unwritten)
        results.answered = len(record.keys) - len(unanswered)
        if results.answered and strays:
            _log.warning("Batch %s held %d results with an unknown or repeated id.", batch_id, strays)
        return results

    async def _close(self, record: BatchRecord) -> None:
        """Settle and delete. The record of another run's batch stays, to tell that run the cost."""
        scheduler, budget, cost_usd = self._scheduler, self._scheduler.round.budget, record.cost_usd or 0.0
        ours = await patiently(budget.ledger.balance, record.tag) is not None
        if ours:
            await patiently(budget.close_batch, record.tag, cost_usd, record.estimated_usd)
        for batch_id in record.ids:
            await scheduler.connect()
            with suppress(ProviderError):  # The provider drops it within a month anyway.
                await persist(scheduler, partial(self._api.delete, batch_id), outage_s=0)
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
                    scheduler.receive(state, stored)
                    scheduler.ceiling.learn(state, stored.reply)
                elif (
                    errors is not None
                    and (error := errors.get(call_id(state.key), _MISSING))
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


async def persist(scheduler: Scheduler, attempt: Callable[[], Awaitable[T]], outage_s: float = OUTAGE_S) -> T:
    """Call the batch API until it answers. Failures use up no attempts for the first `outage_s`."""
    start, told = scheduler.clock.now(), False

    def excused() -> bool:
        nonlocal told
        waited_s = scheduler.clock.now() - start
        if _SILENT_OUTAGE_S < waited_s < outage_s and not told:
            told = True
            _log.warning("Judge %r cannot get its batches, and keeps trying: %s", scheduler.judge.name, first)
        return waited_s < outage_s

    try:
        return await attempt()
    except ProviderError as error:
        first = error
    return await retry(attempt, first, scheduler.judge.settings.max_attempts, scheduler.sleep, excused)
