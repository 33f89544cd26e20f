"""What a Dask worker does: it puts one partition of a judge's calls through the ordinary engine."""

import pickle
from collections.abc import Callable
from typing import Any, Literal, Self

import anyio
from msgspec import Struct

from judge_engine.config.judge import JudgeSettings
from judge_engine.engine.calls import Call, Estimate, Judge, Outcome
from judge_engine.engine.engine import Engine
from judge_engine.errors import InputError, JudgeEngineError
from judge_engine.providers.records import Provider, ProviderError, Quota, Reply, Request
from judge_engine.providers.registry import make_provider

_WATCH_EVERY_S = 0.1

Order = Literal["halt", "interrupt"]
"""Both end the sending. A halt waits for every reply on its way, and an interrupt for `GRACE_S` at most."""

_orders: dict[str, Order] = {}


def give_order(sender: str, order: Order) -> None:
    """Run on every worker, to reach the threads that hold this sender's partitions."""
    _orders[sender] = order


class _Obedient:
    """A provider that stops its judge, as a refused key would, once there is an order for its sender."""

    def __init__(self, provider: Provider, sender: str) -> None:
        self._provider, self._sender = provider, sender

    def __getattr__(self, name: str) -> Any:
        return getattr(self._provider, name)

    async def __aenter__(self) -> Self:
        await self._provider.__aenter__()
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        await self._provider.__aexit__(*exc_info)

    async def complete(self, request: Request) -> tuple[Reply, Quota | None]:
        if self._sender in _orders:
            raise ProviderError("The judge was halted elsewhere.", action="stop_judge", kind="halted")
        return await self._provider.complete(request)


class BuiltCall(Struct, frozen=True, gc=False):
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
    sender: str
    """Names the executor, which has one judge's partitions in one round."""
    judge: str
    settings: JudgeSettings
    identity: str
    estimate: Estimate
    """For all the judge's calls, so that the engine's guards weigh a partition as they would a run."""
    cache: str
    budget_usd: float | None
    ledger: str
    detach: bool
    calls: list[BuiltCall]


class PartitionResult(Struct):
    """What came of a partition. A call that was not reached has no outcome."""

    outcomes: list[tuple[int, Outcome]] = []
    halt: tuple[Literal["over_budget", "stopped", "detached"], str] | None = None
    error: JudgeEngineError | None = None


def judge_partition(pickled: bytes) -> PartitionResult:
    """The partition comes as bytes, which the scheduler passes on without unpacking them."""
    from distributed import get_worker

    result = PartitionResult()
    try:
        anyio.run(_judge, pickle.loads(pickled), result)
    except JudgeEngineError as error:
        kind = InputError if isinstance(error, InputError) else JudgeEngineError
        result.error = kind(f"On the worker {get_worker().address}: {error}")
    return result


async def _judge(partition: Partition, result: PartitionResult) -> None:
    provider: Any = _Obedient(make_provider(partition.settings), partition.sender)
    judge = Judge(partition.judge, provider, partition.settings)
    if judge.provider.identity != partition.identity:
        raise InputError(
            f"Judge {judge.name!r} has another endpoint or other defaults than in the plan. "
            "Give it a `base_url`, and install the same version of judge-engine everywhere."
        )

    def receive(_: Judge, call: BuiltCall, outcome: Outcome) -> None:
        result.outcomes.append((call.position, outcome))

    with Engine(partition.cache, budget_usd=partition.budget_usd, shared_ledger=partition.ledger) as engine:
        work = [(judge, partition.calls, partition.estimate)]
        try:
            async with anyio.create_task_group() as watched:
                watched.start_soon(_watch, partition.sender, watched.cancel_scope)
                for halt in await engine.run(work, receive, detach=partition.detach):
                    if partition.sender not in _orders:  # The coordinator knows the reason for its own.
                        result.halt = halt.kind, halt.message
                watched.cancel_scope.cancel()
        except ExceptionGroup as group:
            raise group.exceptions[0] from None


async def _watch(sender: str, judging: anyio.CancelScope) -> None:
    """Stop on an interrupt, or when the task is cancelled or its worker closes."""
    from distributed import Reschedule, Status, get_worker

    worker = get_worker()
    task = worker.state.tasks[worker.get_current_task()]
    while _orders.get(sender) != "interrupt":
        if task.state == "cancelled" or worker.status in (Status.closing, Status.closed):
            raise Reschedule  # Dask may yet want the result, and a part would pass for the whole.
        await anyio.sleep(_WATCH_EVERY_S)
    judging.cancel()
