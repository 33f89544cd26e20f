"""Running a study on Dask: workers parse logs, and send the calls that the cache cannot answer.

Nothing here spends or paces. Each worker's engine does that, through the ledger and the quota in Valkey.
"""

import logging
import pickle
import secrets
import threading
import time
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from math import ceil
from pathlib import Path
from typing import Any

import anyio
from msgspec.structs import replace

from judge_engine.config.run import RunSettings
from judge_engine.engine.backends import open_store
from judge_engine.engine.calls import Call, Estimate, Halt, Judge, Outcome, Tally
from judge_engine.engine.engine import GRACE_S, Engine
from judge_engine.engine.entries import judge_id, next_jobs, replay
from judge_engine.engine.health import Health
from judge_engine.engine.partitions import (
    PROGRESS_TOPIC,
    Order,
    Parcel,
    Partition,
    Receipt,
    give_order,
    judge_partition,
)
from judge_engine.engine.spending import settle, shared_ledger
from judge_engine.engine.store import Store, patiently
from judge_engine.errors import InputError, JudgeEngineError, MissingExtraError
from judge_engine.runs import schema

_log = logging.getLogger(__name__)

_CONNECT_S = 5
_POLL_S = 0.02
_RECEIPT_S = 6.0
"""How long an interrupted run waits for workers that have no paid reply on its way."""
_TASKS_PER_THREAD = 2
_WAVES = 32
"""The most calls in a partition, in multiples of `concurrency`. Its last wave leaves connections idle."""
_PARTITION_BYTES = 32 << 20


def map_files(address: str, function: Callable[[Any], Any], jobs: Sequence[Any]) -> Iterator[Any]:
    """Like `map`, on the workers, with a bounded number of results waiting to be taken."""
    if not jobs:
        return
    with closing(_Scheduler(address)) as scheduler:
        waiting, flying = deque(jobs), deque[Any]()
        while waiting or flying:
            if waiting and len(flying) < scheduler.room:
                flying.append(scheduler.submit(function, waiting.popleft()))
            elif flying[0].done():
                yield scheduler.result(flying.popleft())
            else:
                time.sleep(_POLL_S)


@contextmanager
def open_engine(settings: RunSettings, folder: Path) -> Iterator["Engine | Cluster"]:
    """The engine of a run folder: the ordinary one, or with a scheduler its stand-in."""
    settle(settings, folder)
    if not settings.scheduler:
        with Engine(settings.cache, folder / schema.LEDGER, settings.budget_usd) as engine:
            yield engine
        return
    with (
        closing(open_store(settings.cache)) as store,
        shared_ledger(store, folder) as ledger,
        Engine(settings.cache, budget_usd=settings.budget_usd, shared_ledger=ledger) as engine,
        closing(_Scheduler(settings.scheduler)) as scheduler,
    ):
        yield Cluster(scheduler, engine, store, settings, ledger)


class _Scheduler:
    """A Dask client, with its errors turned into ours."""

    def __init__(self, address: str) -> None:
        try:
            import distributed
        except ModuleNotFoundError as error:
            raise MissingExtraError("[run] scheduler", "cluster") from error
        self._place = f"the Dask scheduler at {address}"
        try:
            self.client: Any = distributed.Client(address, timeout=_CONNECT_S, set_as_default=False)
        except (OSError, ValueError, TypeError, RuntimeError) as error:
            kind = JudgeEngineError if isinstance(error, OSError) else InputError
            raise kind(
                f"Cannot reach {self._place}: {error}. Start it, or change [run] scheduler."
            ) from error
        self._threads, self._counted_at = 0, 0.0
        if not self.threads:
            _log.warning("Waiting for a worker to join %s.", self._place)

    @property
    def threads(self) -> int:
        if time.monotonic() > self._counted_at + 1:
            with self._reporting():
                self._threads = sum(self.client.nthreads().values())
            self._counted_at = time.monotonic()
        return self._threads

    @property
    def room(self) -> int:
        """How many tasks to keep in flight."""
        return _TASKS_PER_THREAD * max(1, self.threads)

    def submit(self, function: Callable[[Any], Any], argument: object) -> Any:
        with self._reporting(), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            return self.client.submit(function, argument, pure=False)

    def result(self, future: Any) -> Any:
        from distributed import KilledWorker

        with self._reporting():
            error = future.exception() if future.status == "error" else None
            if error is None:
                return future.result()
        if isinstance(error, JudgeEngineError):
            raise error
        if isinstance(error, KilledWorker):
            raise JudgeEngineError(
                "Several workers died on the same task. See their logs, give them more memory, and run again."
            ) from error
        raise JudgeEngineError(
            f"A task failed on the cluster: {error!r}. See its logs, and check that the scheduler and every "
            "worker have this version of judge-engine."
        ) from error

    def order(self, stream: str, order: Order) -> None:
        """Returns at once, so that a dead worker holds up nothing."""

        def tell() -> None:
            with suppress(JudgeEngineError), self._reporting():  # Without a scheduler, tasks stop anyway.
                self.client.run(give_order, stream, order, on_error="ignore")

        threading.Thread(target=tell, daemon=True).start()

    def close(self) -> None:
        from distributed.utils import silence_logging_cmgr

        # A client that has lost its scheduler logs a traceback as it closes, after the loss is reported.
        with silence_logging_cmgr(logging.CRITICAL):
            self.client.close()

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        from distributed.client import ClosedClientError

        try:
            yield
        except (OSError, CancelledError, ClosedClientError) as error:
            raise JudgeEngineError(f"Lost {self._place}. Start it, and run again to resume.") from error


@dataclass(eq=False)
class _Stream:
    """One judge's calls in one round."""

    judge: Judge
    calls: Iterator[Call]
    estimate: Estimate
    name: str = field(default_factory=lambda: secrets.token_hex(8))
    unsent: deque[Call] = field(default_factory=deque)
    seen: int = 0
    stored: int = 0
    exhausted: bool = False
    halt: Halt | None = None

    @property
    def pending(self) -> bool:
        """After a halt, the calls that are paid for are still delivered."""
        if self.halt:
            return not self.exhausted and self.stored < self.estimate.cached + self.estimate.waiting
        return not self.exhausted or bool(self.unsent)

    @property
    def fraction(self) -> float:
        return (self.seen - len(self.unsent)) / max(1, self.estimate.total)


@dataclass(slots=True)
class _Flight:
    future: Any
    stream: _Stream
    calls: list[Call]
    progress: Tally = field(default_factory=Tally)


class Cluster:
    """Stands in for `Engine`. The coordinator's own engine only estimates and reads the ledger."""

    def __init__(
        self, scheduler: _Scheduler, engine: Engine, store: Store, settings: RunSettings, ledger: str
    ) -> None:
        self.estimate = engine.estimate
        self.tally = Tally(total_cost_usd=engine.tally.total_cost_usd)
        self._scheduler, self._engine, self._store = scheduler, engine, store
        self._partition = partial(
            Partition, cache=settings.cache, budget_usd=settings.budget_usd, ledger=ledger
        )
        self._ledger = store.ledger(ledger)
        self._before_usd = engine.tally.total_cost_usd or 0.0
        self._health: dict[Judge, Health] = {}
        self._flights: dict[str, _Flight] = {}
        self._landed = Tally()
        self._streams: list[_Stream] = []
        self._error: Exception | None = None
        scheduler.client.subscribe_topic(PROGRESS_TOPIC, self._hear)

    async def run(
        self,
        work: Sequence[tuple[Judge, Iterable[Call], Estimate]],
        on_outcome: Callable[[Judge, Call, Outcome], None],
        *,
        detach: bool = False,
    ) -> list[Halt]:
        # With no calls, the engine only checks that the budget can be kept for these judges.
        await self._engine.run([(judge, (), estimate) for judge, _, estimate in work], on_outcome)
        self._streams = [_Stream(judge, iter(calls), estimate) for judge, calls, estimate in work]
        self._on_outcome = on_outcome
        for judge, _, estimate in work:
            self._health.setdefault(judge, Health()).expect(estimate)
        try:
            while (pending := [each for each in self._streams if each.pending]) or self._flights:
                if pending and len(self._flights) < self._scheduler.room:
                    # The judge that is furthest behind goes first, so that a budget cuts all of them alike.
                    await self._advance(min(pending, key=lambda stream: stream.fraction), detach)
                    await anyio.lowlevel.checkpoint()
                else:
                    await anyio.sleep(_POLL_S)
                self._collect()
        finally:
            with anyio.CancelScope(shield=True):
                await self._wind_up()
        if self._error:
            raise self._error
        return [stream.halt for stream in self._streams if stream.halt]

    async def _advance(self, stream: _Stream, detach: bool) -> None:
        """Ship a partition if one is ready, or else look up more calls and deliver those that are stored."""
        concurrency = stream.judge.settings.concurrency
        share = ceil(stream.estimate.calls / self._scheduler.room)
        size = max(concurrency, min(share, _WAVES * concurrency))
        if not stream.halt and (stream.exhausted or len(stream.unsent) >= size):
            return self._ship(stream, size, detach)
        jobs = next_jobs(judge_id(stream.judge), stream.calls)
        await patiently(replay, self._store.replies, jobs)
        stream.seen += len(jobs)
        stream.exhausted = not jobs
        for job in jobs:
            if job.done:
                stream.stored += 1
                self._deliver(stream, job.call, job.outcome())
            elif not stream.halt:
                stream.unsent.append(job.call)
        return None

    def _ship(self, stream: _Stream, size: int, detach: bool) -> None:
        judge, calls, room = stream.judge, list[Call](), _PARTITION_BYTES
        while stream.unsent and len(calls) < size and room > 0:
            calls.append(stream.unsent.popleft())
            room -= calls[-1].size
        partition = self._partition(
            stream=stream.name,
            judge=judge.name,
            settings=judge.settings,
            identity=judge.provider.identity,
            estimate=stream.estimate,
            detach=detach,
            parcels=[Parcel.of(position, call) for position, call in enumerate(calls)],
        )
        future = self._scheduler.submit(judge_partition, pickle.dumps(partition))
        self._flights[future.key] = _Flight(future, stream, calls)

    def _collect(self) -> None:
        for key in [key for key, flight in self._flights.items() if flight.future.done()]:
            flight = self._flights.pop(key)
            stream = flight.stream
            receipt: Receipt = self._scheduler.result(flight.future)
            self._landed.cost_usd = (self._landed.cost_usd or 0.0) + receipt.cost_usd
            self._error = self._error or receipt.error
            if receipt.error or receipt.halt:
                kind, message = receipt.halt or ("stopped", "")
                for each in self._streams if receipt.error or kind == "over_budget" else [stream]:
                    self._halt(each, Halt(each.judge, kind, message))
            for position, outcome in receipt.outcomes:
                self._deliver(stream, flight.calls[position], outcome)
        self._count()

    def _deliver(self, stream: _Stream, call: Call, outcome: Outcome) -> None:
        """A worker sees one partition, so only the coordinator can tell that all came from one model."""
        health = self._health[stream.judge]
        if health.changed(outcome.model):
            detail = f"{outcome.model} answered, not {health.model}."
            outcome = replace(outcome, verdict=None, failure="model_changed", detail=detail)
            if not outcome.cached and (reason := health.after_reply(outcome.model, None, "")):
                self._halt(stream, Halt(stream.judge, "stopped", reason))
        self._landed.calls += outcome.calls
        self._landed.cached += outcome.cached
        self._on_outcome(stream.judge, call, outcome)

    def _halt(self, stream: _Stream, halt: Halt) -> None:
        if not stream.halt:
            stream.halt = halt
            self._scheduler.order(stream.name, "halt")

    async def _wind_up(self) -> None:
        """Take what interrupted workers have finished, and then the ledger's word on the cost."""
        for stream in {flight.stream for flight in self._flights.values()}:
            self._scheduler.order(stream.name, "interrupt")
        latest = anyio.current_time() + GRACE_S
        with anyio.move_on_after(_RECEIPT_S) as waiting, suppress(JudgeEngineError):
            while self._flights:
                await anyio.sleep(_POLL_S)
                self._collect()
                if self._ledger.rivals("folder", busy=False):
                    waiting.deadline = min(latest, anyio.current_time()) + _RECEIPT_S
        self._flights.clear()
        await self._engine.run([], self._on_outcome)
        self._landed.cost_usd = max(0.0, (self._engine.tally.total_cost_usd or 0.0) - self._before_usd)
        self._count()

    def _hear(self, event: tuple[float, tuple[str, tuple[Any, ...]]]) -> None:
        _, (key, progress) = event
        if flight := self._flights.get(key):
            flight.progress = Tally(*progress)

    def _count(self) -> None:
        tally, parts = self.tally, [self._landed, *(flight.progress for flight in self._flights.values())]
        tally.calls, tally.cached = sum(part.calls for part in parts), sum(part.cached for part in parts)
        tally.cost_usd = tally.total_cost_usd = None
        if self._engine.tally.cost_usd is not None:
            tally.cost_usd = sum(part.cost_usd or 0.0 for part in parts)
            tally.total_cost_usd = self._before_usd + tally.cost_usd
