"""The Dask executor: it ships the calls that the cache cannot answer to workers, in partitions.

Nothing here claims, spends or paces. Each worker's engine does that, through Valkey.
"""

import pickle
import secrets
from collections import deque
from contextlib import suppress
from math import ceil
from typing import Any

import anyio

from judge_engine.engine.cluster import POLL_S, DaskClient
from judge_engine.engine.executors.partitions import (
    BuiltCall,
    Order,
    Partition,
    PartitionResult,
    give_order,
    judge_partition,
)
from judge_engine.engine.queue import CallQueue
from judge_engine.engine.scheduler import Scheduler
from judge_engine.engine.state import CallState
from judge_engine.errors import JudgeEngineError

_WIND_UP_S = 6.0
"""How long an interrupted run waits for workers that have no paid reply on its way."""
_WAVES = 32
"""The most calls in a partition, in multiples of `concurrency`. Its last wave leaves connections idle."""
_FEWEST_CALLS, _USUAL_IN_FLIGHT = 64, 256
_PARTITION_BYTES = 32 << 20


class DaskExecutor:
    """`cache` is the address of the Valkey server, and `ledger` the name of the run's ledger there."""

    def __init__(
        self, scheduler: Scheduler, queue: CallQueue, *, client: DaskClient, cache: str, ledger: str
    ) -> None:
        self._scheduler, self._queue, self._client = scheduler, queue, client
        self._cache, self._ledger = cache, ledger
        self._name = secrets.token_hex(8)
        self._unsent: deque[CallState] = deque()
        self._partitions: dict[Any, list[CallState]] = {}
        """The calls that workers have, by future."""
        self._ordered: Order | None = None

    async def execute(self) -> None:
        scheduler, round_ = self._scheduler, self._scheduler.round
        try:
            while not round_.aborted and (self._partitions or self._has_more):
                scheduler.stalled = not self._has_more
                if self._has_more and self._client.has_room and self._is_furthest_behind:
                    await self._advance()
                    await anyio.lowlevel.checkpoint()
                else:
                    await anyio.sleep(POLL_S)
                self._collect()
                if scheduler.halted:
                    self._order("halt")
        finally:
            await self._wind_up()

    @property
    def _has_more(self) -> bool:
        return not self._scheduler.halted and (bool(self._unsent) or not self._queue.exhausted)

    @property
    def _is_furthest_behind(self) -> bool:
        """That judge goes first, so that a budget cuts all of them alike."""
        others = [each for each in self._scheduler.round.schedulers if not (each.stalled or each.halted)]
        return all(self._scheduler.forecast.fraction <= each.forecast.fraction for each in others)

    async def _advance(self) -> None:
        """Ship a partition if one is ready, or else look up more calls."""
        concurrency = self._scheduler.judge.settings.concurrency
        share = ceil(self._scheduler.forecast.estimate.calls / self._client.most_tasks)
        size = max(concurrency or _FEWEST_CALLS, min(share, _WAVES * (concurrency or _USUAL_IN_FLIGHT)))
        if self._queue.exhausted or len(self._unsent) >= size:
            self._ship(size)
        else:
            self._unsent += await self._queue.unclaimed()

    def _ship(self, size: int) -> None:
        scheduler, judge = self._scheduler, self._scheduler.judge
        states, calls, room = list[CallState](), list[BuiltCall](), _PARTITION_BYTES
        while self._unsent and len(states) < size and room > 0:
            states.append(self._unsent.popleft())
            calls.append(built := BuiltCall.of(len(calls), states[-1].call))
            room -= built.size + sum(len(image.data) for _, image in built.request.images)
        partition = Partition(
            sender=self._name,
            judge=judge.name,
            settings=judge.settings,
            identity=judge.provider.identity,
            estimate=scheduler.forecast.estimate,
            cache=self._cache,
            budget_usd=scheduler.round.budget.limit_usd,
            ledger=self._ledger,
            detach=scheduler.round.detach,
            calls=calls,
        )
        self._partitions[self._client.submit(judge_partition, pickle.dumps(partition))] = states
        scheduler.forecast.sent += len(states)

    def _collect(self) -> None:
        scheduler, round_ = self._scheduler, self._scheduler.round
        for future in [future for future in self._partitions if future.done()]:
            states = self._partitions.pop(future)
            result: PartitionResult = self._client.result(future)
            if result.halt:
                for each in round_.schedulers if result.halt[0] == "over_budget" else [scheduler]:
                    each.halt(*result.halt)
            for position, outcome in result.outcomes:
                self._queue.finish_as(states[position], outcome)
            if result.error:
                raise result.error

    def _order(self, order: Order) -> None:
        if self._partitions and self._ordered != order:
            self._ordered = order
            self._client.broadcast(give_order, self._name, order)

    async def _wind_up(self) -> None:
        """Take what interrupted workers have finished."""
        self._order("interrupt")
        with anyio.move_on_after(_WIND_UP_S) as waiting:
            while self._partitions:
                await anyio.sleep(POLL_S)
                with suppress(JudgeEngineError):
                    self._collect()
                    if self._scheduler.round.budget.ledger.rivals("folder", busy=False):
                        waiting.deadline = anyio.current_time() + _WIND_UP_S
