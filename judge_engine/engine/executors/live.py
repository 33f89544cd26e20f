"""The live executor: one request at a time from each of `concurrency` workers."""

import asyncio
from contextlib import suppress
from functools import partial

import anyio
from anyio.abc import TaskGroup

from judge_engine.engine.queue import CallQueue
from judge_engine.engine.replies import CallState, StoredReply, encode, may_be_the_cap
from judge_engine.engine.scheduler import Scheduler
from judge_engine.engine.store import Table, patiently
from judge_engine.engine.waiting import HaltedError, is_passing, retry
from judge_engine.errors import JudgeEngineError
from judge_engine.providers.records import ProviderError, Usage

_OPENING_S = 1.0
_FIRST_HIRING_S = 0.25
_QUICKEST_HIRING_S = 0.004
_ATTEMPTS_TO_REACH = 6
"""A judge that has never answered is more likely at another address than down."""
_GATHER_S = 0.01
_LONGEST_WAIT_S = 900.0


class LiveExecutor:
    def __init__(self, scheduler: Scheduler, queue: CallQueue) -> None:
        self._scheduler = scheduler
        self._queue = queue
        self._writer = _Writer(scheduler.round.store.replies)
        # Every call passes this lock and the writer's event, and anyio's own cost several times more.
        self._gate = asyncio.Lock()
        self._heard = anyio.Event()

    async def execute(self) -> None:
        scheduler = self._scheduler
        if (first := await self._queue.next()) is None:
            return
        await scheduler.connect()
        try:
            async with anyio.create_task_group() as workers:
                workers.start_soon(self._work, first)
                if not scheduler.pacer.heard:
                    # The first answer brings the provider's limits, or shows that the key is wrong.
                    with anyio.move_on_after(_OPENING_S):
                        await self._heard.wait()
                try:
                    await self._hire(workers)
                except Exception as error:  # Raised here, it would cancel the calls on their way.
                    scheduler.round.abort(error)
        finally:
            self._writer.salvage()

    async def _hire(self, workers: TaskGroup) -> None:
        """Start a worker for each further call. Where no limit is known they start one by one and ever
        faster, so that the first 429 is heard before many more calls have met it.
        """
        scheduler = self._scheduler
        for hired in range(1, scheduler.judge.settings.concurrency):
            if (state := await self._queue.next()) is None:
                return
            workers.start_soon(self._work, state)
            if not scheduler.pacer.limited:
                await scheduler.news.wait(max(_QUICKEST_HIRING_S, _FIRST_HIRING_S / hired))

    async def _work(self, state: CallState | None) -> None:
        try:
            while state is not None:
                await self._pursue(state)
                state = await self._queue.next()
        except HaltedError:
            pass
        except Exception as error:
            self._scheduler.round.abort(error)
        finally:
            self._heard.set()

    async def _pursue(self, state: CallState) -> None:
        scheduler, queue = self._scheduler, self._queue
        try:
            while not state.done:
                try:
                    stored = await self._attempt(state)
                except ProviderError as error:
                    attempts = scheduler.judge.settings.max_attempts
                    if error.kind == "connection" and not scheduler.health.has_verdict:
                        attempts = min(attempts, _ATTEMPTS_TO_REACH)
                    stored = await retry(partial(self._attempt, state), error, attempts, scheduler.sleep)
                await self._writer.put(state.reply_key, encode(stored))
                scheduler.receive(state, stored)
        except ProviderError as error:
            queue.finish(state, error)
        else:
            queue.finish(state)
        if state.shared:
            queue.answered(state, replied=state.asks > 0)

    async def _attempt(self, state: CallState) -> StoredReply:
        """Send the call once. If a lowered cap spoils that, it waits for money to go with the full one."""
        round_ = self._scheduler.round
        while True:
            try:
                stored = await self._send(state)
                if not (state.cap and may_be_the_cap(stored.reply)):
                    return stored
                round_.tally.calls += 1
            except ProviderError as error:
                if not (state.cap and may_be_the_cap(error)):
                    raise
            await patiently(round_.budget.note_cut, state.reply_key)

    async def _send(self, state: CallState) -> StoredReply:
        scheduler, pacer = self._scheduler, self._scheduler.pacer
        expected, reserved_usd = await self._admit(state)
        cost_usd = 0.0
        try:
            request = state.build()
            cost_usd = reserved_usd  # Until it is known, the outcome counts as the worst.
            sent_at = scheduler.clock.now()
            self._writer.awaited += 1
            try:
                reply, quota = await scheduler.judge.provider.complete(request)
            finally:
                self._writer.awaited -= 1
            if reply.cost_usd is not None and not (
                reply.estimated and scheduler.round.budget.limit_usd is not None
            ):
                cost_usd = reply.cost_usd
            scheduler.ceiling.learn(state, reply)
        except ProviderError as error:
            if error.maybe_billed:
                scheduler.forecast.lose()
            else:
                cost_usd = 0.0
                pacer.refund(expected)
            self._heed(state, error, sent_at)
            raise
        finally:
            scheduler.settle(reserved_usd, cost_usd)
            self._heard.set()
        pacer.hear(quota)
        pacer.settle(state.call, expected, reply.usage)
        return StoredReply(
            reply, int(scheduler.clock.unix()), round(1000 * (scheduler.clock.now() - sent_at))
        )

    async def _admit(self, state: CallState) -> tuple[Usage | None, float]:
        """Wait, in order of arrival, for quota and then for money."""
        scheduler = self._scheduler
        scheduler.queued += 1
        try:
            async with self._gate:
                while True:
                    expected = scheduler.pacer.expect(state.call)
                    if not (wait_s := await patiently(scheduler.pacer.take, state.call, expected)):
                        return expected, await scheduler.reserve(state)
                    # Replies that used less than expected shorten the wait, so look again soon.
                    await scheduler.sleep(min(wait_s, 0.1))
        finally:
            scheduler.queued -= 1

    def _heed(self, state: CallState, error: ProviderError, sent_at: float) -> None:
        scheduler = self._scheduler
        scheduler.pacer.hear(error.quota)
        if error.action == "stop_judge":
            scheduler.halt("stopped", str(error))
            raise HaltedError
        if is_passing(error) and (wait_s := error.retry_after_s or 0.0) > _LONGEST_WAIT_S:
            scheduler.halt("stopped", f"The provider asks for a wait of {wait_s / 60:.0f} minutes: {error}")
            raise HaltedError
        if error.action == "slow_down":
            scheduler.pacer.slow_down(state.call, sent_at, error)


class _Writer:
    """Stores replies that arrive together in one transaction. The first to arrive writes for all."""

    def __init__(self, replies: Table) -> None:
        self._replies = replies
        self._unwritten: dict[str, bytes] = {}
        self._written: asyncio.Event | None = None
        self.awaited = 0
        """Replies that are on their way, and might join a group."""

    async def put(self, key: str, value: bytes) -> None:
        """Returns once the reply is stored."""
        self._unwritten[key] = value
        while key in self._unwritten:
            if self._written is not None:
                await self._written.wait()
                continue
            self._written = written = asyncio.Event()
            try:
                await anyio.lowlevel.checkpoint()
                if self.awaited:
                    await anyio.sleep(_GATHER_S)
                await patiently(self._write)
            finally:
                self._written = None
                written.set()

    def salvage(self) -> None:
        """A last try for replies whose workers were cancelled or failed."""
        with suppress(JudgeEngineError):
            self._write()

    def _write(self) -> None:
        if self._unwritten:
            self._replies.put_many(self._unwritten)
            self._unwritten = {}
