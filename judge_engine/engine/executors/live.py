"""The live executor: one request for each call, as fast as the window, the quota and the budget allow."""

import asyncio
from contextlib import suppress
from functools import partial
from math import inf
from typing import NamedTuple

import anyio

from judge_engine.engine.queue import CallQueue
from judge_engine.engine.scheduler import Scheduler
from judge_engine.engine.state import CallState, StoredReply, encode
from judge_engine.engine.store import Table, patiently
from judge_engine.engine.waiting import Bell, HaltedError, is_passing, retry
from judge_engine.engine.window import Flight, most_in_flight
from judge_engine.errors import JudgeEngineError
from judge_engine.providers.records import ProviderError, Usage

_GATHER_S = 0.01
_LONGEST_WAIT_S = 900.0
_INSTANT_S = 1.0


class _Admission(NamedTuple):
    """What a request has taken from the quota, the budget and the window."""

    expected: Usage | None
    reserved_usd: float
    flight: Flight


class LiveExecutor:
    def __init__(self, scheduler: Scheduler, queue: CallQueue) -> None:
        self._scheduler, self._queue = scheduler, queue
        self._pacer, self._window, self._breaker = scheduler.pacer, scheduler.window, scheduler.breaker
        self._now = scheduler.clock.now
        self._writer = _Writer(scheduler.round.store.replies)
        # Every call has a task, and passes this lock and the writer's event. anyio's cost several times more.
        self._gate = asyncio.Lock()
        self._room = Bell()

    async def execute(self) -> None:
        scheduler = self._scheduler
        self._window.most = most_in_flight(len(scheduler.round.schedulers))
        await scheduler.ask_context()
        if (state := await self._queue.next()) is None:
            return
        await scheduler.connect()
        try:
            async with asyncio.TaskGroup() as calls:
                with scheduler.guarded():
                    while state is not None:
                        calls.create_task(self._pursue(state, await self._admit(state)))
                        state = await self._queue.next()
        finally:
            self._writer.salvage()

    async def _pursue(self, state: CallState, admission: _Admission) -> None:
        """Send a call until it has an outcome."""
        with self._scheduler.guarded():
            try:
                await self._ask(state, admission)
                while not state.done:
                    await self._ask(state, await self._admit(state))
            except ProviderError as error:
                self._queue.finish(state, error)
            else:
                self._queue.finish(state)
            if state.shared:
                self._queue.answered(state, replied=state.received > 0)

    async def _ask(self, state: CallState, admission: _Admission) -> None:
        try:
            await self._send(state, admission)
        except ProviderError as error:
            scheduler = self._scheduler
            attempts = scheduler.judge.settings.max_attempts
            again = partial(self._send_again, state)
            await retry(again, error, attempts, scheduler.sleep, excused=lambda: self._breaker.paused)

    async def _send_again(self, state: CallState) -> None:
        await self._send(state, await self._admit(state))

    async def _admit(self, state: CallState) -> _Admission:
        """Wait, in order of arrival, for room in the window, for quota and then for money."""
        scheduler, pacer = self._scheduler, self._pacer
        scheduler.queued += 1
        try:
            async with self._gate:
                while not scheduler.halted:
                    if wait_s := self._window.wait_s() or self._breaker.wait_s():
                        await self._room.wait(min(wait_s, 1.0))
                        continue
                    expected, cap = pacer.expect(state.call), scheduler.caps.choose(state)
                    if wait_s := await patiently(pacer.take, state.call, expected, cap):
                        # Replies that used less than expected shorten the wait, so look again soon.
                        await scheduler.sleep(min(wait_s, 0.1))
                        continue
                    reserved_usd = await scheduler.reserve(state)
                    flight = self._window.enter(limited=pacer.limited)
                    self._breaker.send(flight.number)
                    return _Admission(expected, reserved_usd, flight)
                raise HaltedError
        finally:
            scheduler.queued -= 1

    async def _send(self, state: CallState, admission: _Admission) -> None:
        """One request. It keeps its place in the window until its reply is stored."""
        scheduler, flight, paused = self._scheduler, admission.flight, self._breaker.paused
        try:
            stored = await self._request(state, admission)
            latency_s = self._now() - flight.sent_at
            self._breaker.succeed(flight.number)
            await self._writer.put(state.reply_key, encode(stored))
            scheduler.receive(state, stored)
            if paused and not self._breaker.paused:
                self._window.restart()
            self._window.replied(flight, latency_s, usable=state.verdict is not None)
        except ProviderError as error:
            if await scheduler.try_another_cap(state, error):
                return
            self._heed(state, error, flight)
            raise
        finally:
            self._window.leave(flight)
            self._room.ring()
            if refund_usd := self._breaker.refund_usd():
                scheduler.settle(0.0, -refund_usd, estimated=True)

    async def _request(self, state: CallState, admission: _Admission) -> StoredReply:
        """Ask the provider, and settle the money and the quota however that ends."""
        scheduler, provider = self._scheduler, self._scheduler.judge.provider
        cost_usd, estimated = 0.0, True
        self._writer.awaited += 1
        try:
            request = state.build(provider.max_output_tokens)
            cost_usd = admission.reserved_usd  # Until it is known, the outcome counts as the worst.
            reply, quota = await provider.complete(request)
            scheduler.ceiling.learn(state, reply)
            estimated = reply.estimated
            if reply.cost_usd is not None and not (
                estimated and scheduler.round.budget.limit_usd is not None
            ):
                cost_usd = reply.cost_usd
        except ProviderError as error:
            cost_usd = self._book_failure(state, error, admission)
            raise
        finally:
            self._writer.awaited -= 1
            scheduler.settle(admission.reserved_usd, cost_usd, estimated=estimated)
        self._pacer.hear(quota)
        self._pacer.settle(state.call, admission.expected, state.cap, reply.usage)
        latency_s = self._now() - admission.flight.sent_at
        return scheduler.replies.stamp(reply, state.cap, scheduler.clock.unix(), latency_s)

    def _book_failure(self, state: CallState, error: ProviderError, admission: _Admission) -> float:
        """Tell the breaker, and return the dollars to count for a request that got no reply."""
        scheduler, flight = self._scheduler, admission.flight
        elapsed_s, usd = self._now() - flight.sent_at, 0.0
        instant = elapsed_s < _INSTANT_S and error.kind in ("connection", "server_error")
        if error.maybe_billed:
            may_be_long = error.kind == "timeout" or elapsed_s > max(_INSTANT_S, scheduler.slowest_s)
            usd = admission.reserved_usd if may_be_long else scheduler.ceiling.lost_usd(state)
        if error.maybe_billed and not instant:
            scheduler.forecast.lose()
        else:
            self._pacer.refund(admission.expected, state.cap)
        reason = self._breaker.fail(
            flight.number,
            state,
            error,
            instant_usd=usd * instant,
            early=2 * elapsed_s < self._window.quickest_s < inf,
            alone=not self._window.earlier(flight, 5 * _INSTANT_S),
        )
        if reason:
            scheduler.halt("stopped", reason)
        return usd

    def _heed(self, state: CallState, error: ProviderError, flight: Flight) -> None:
        scheduler = self._scheduler
        self._pacer.hear(error.quota)
        self._window.failed(flight, error)
        if error.action == "stop_judge":
            scheduler.halt("stopped", str(error))
            raise HaltedError
        if is_passing(error) and (wait_s := error.retry_after_s or 0.0) > _LONGEST_WAIT_S:
            scheduler.halt("stopped", f"The provider asks for a wait of {wait_s / 60:.0f} minutes: {error}")
            raise HaltedError
        if error.action == "slow_down":
            self._pacer.slow_down(state.call, flight.sent_at, error)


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
        """A last try for replies whose tasks were cancelled or failed."""
        with suppress(JudgeEngineError):
            self._write()

    def _write(self) -> None:
        if self._unwritten:
            self._replies.put_many(self._unwritten)
            self._unwritten = {}
