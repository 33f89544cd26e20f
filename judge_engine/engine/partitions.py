"""What a Dask worker does: it puts one partition of a judge's calls through the ordinary engine."""

import pickle
from collections.abc import Callable
from dataclasses import astuple
from typing import Any, Literal, Self

import anyio
from msgspec import Struct

from judge_engine.config.judge import JudgeSettings
from judge_engine.engine.calls import Call, Estimate, Judge, Outcome, Tally
from judge_engine.engine.engine import Engine
from judge_engine.errors import InputError, JudgeEngineError
from judge_engine.providers.records import Provider, ProviderError, Quota, Reply, Request
from judge_engine.providers.registry import make_provider

PROGRESS_TOPIC = "judge-engine"
_WATCH_EVERY_S = 0.1
_WATCHES_PER_REPORT = 10

Order = Literal["halt", "interrupt"]
"""Both end the sending. A halt waits for every reply on its way, and an interrupt for `GRACE_S` at most."""

_orders: dict[str, Order] = {}


def give_order(stream: str, order: Order) -> None:
    """Run on every worker, to reach the threads that hold this stream's partitions."""
    _orders[stream] = order


class _Obedient:
    """A provider that stops its judge, as a refused key would, once there is an order for its stream."""

    def __init__(self, provider: Provider, stream: str) -> None:
        self._provider, self._stream = provider, stream

    def __getattr__(self, name: str) -> Any:
        return getattr(self._provider, name)

    async def __aenter__(self) -> Self:
        await self._provider.__aenter__()
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        await self._provider.__aexit__(*exc_info)

    async def complete(self, request: Request) -> tuple[Reply, Quota | None]:
        if self._stream in _orders:
            raise ProviderError("The judge was halted elsewhere.", action="stop_judge", kind="halted")
        return await self._provider.complete(request)


class Parcel(Struct, frozen=True, gc=False):
    """A `Call` that needs nothing from the coordinator's disk."""

    position: int
    digest: bytes
    size: int
    tokens: int
    prefix: tuple[bytes, int, int] | None
    request: Request
    read: Callable[[str], object | None]

    @classmethod
    def of(cls, position: int, call: Call) -> Self:
        return cls(position, call.digest, call.size, call.tokens, call.prefix, call.build(), call.read)

    def build(self) -> Request:
        return self.request


class Partition(Struct, frozen=True, kw_only=True):
    stream: str
    """Names one judge's partitions in one round."""
    judge: str
    settings: JudgeSettings
    identity: str
    estimate: Estimate
    """For all the judge's calls, so that the engine's guards weigh a partition as they would a run."""
    cache: str
    budget_usd: float | None
    ledger: str
    detach: bool
    parcels: list[Parcel]


class Receipt(Struct):
    """What came of a partition. A call that was not reached has no outcome."""

    outcomes: list[tuple[int, Outcome]] = []
    cost_usd: float = 0.0
    halt: tuple[Literal["over_budget", "stopped", "detached"], str] | None = None
    error: JudgeEngineError | None = None


def judge_partition(pickled: bytes) -> Receipt:
    """The partition comes as bytes, which the scheduler passes on without unpacking them."""
    from distributed import get_worker

    receipt = Receipt()
    try:
        anyio.run(_judge, pickle.loads(pickled), receipt)
    except JudgeEngineError as error:
        kind = InputError if isinstance(error, InputError) else JudgeEngineError
        receipt.error = kind(f"On the worker {get_worker().address}: {error}")
    return receipt


async def _judge(partition: Partition, receipt: Receipt) -> None:
    provider: Any = _Obedient(make_provider(partition.settings), partition.stream)
    judge = Judge(partition.judge, provider, partition.settings)
    if judge.provider.identity != partition.identity:
        raise InputError(
            f"Judge {judge.name!r} has another endpoint or other defaults than in the plan. "
            "Give it a `base_url`, and install the same version of judge-engine everywhere."
        )

    def receive(_: Judge, parcel: Parcel, outcome: Outcome) -> None:
        receipt.outcomes.append((parcel.position, outcome))

    with Engine(partition.cache, budget_usd=partition.budget_usd, shared_ledger=partition.ledger) as engine:
        work = [(judge, partition.parcels, partition.estimate)]
        try:
            async with anyio.create_task_group() as watched:
                watched.start_soon(_watch, partition.stream, engine.tally, watched.cancel_scope)
                for halt in await engine.run(work, receive, detach=partition.detach):
                    if partition.stream not in _orders:  # The coordinator knows the reason for its own.
                        receipt.halt = halt.kind, halt.message
                watched.cancel_scope.cancel()
        except ExceptionGroup as group:
            raise group.exceptions[0] from None
        receipt.cost_usd = engine.tally.cost_usd or 0.0


async def _watch(stream: str, tally: Tally, judging: anyio.CancelScope) -> None:
    """Report progress. Stop on an interrupt, or when the task is cancelled or its worker closes."""
    from distributed import Reschedule, Status, get_worker

    worker = get_worker()
    task = worker.state.tasks[worker.get_current_task()]
    while True:
        for _ in range(_WATCHES_PER_REPORT):
            if _orders.get(stream) == "interrupt":
                return judging.cancel()
            if task.state == "cancelled" or worker.status in (Status.closing, Status.closed):
                raise Reschedule  # Dask may yet want the result, and a part would pass for the whole.
            await anyio.sleep(_WATCH_EVERY_S)
        worker.log_event(PROGRESS_TOPIC, (task.key, astuple(tally)))
