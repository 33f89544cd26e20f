"""Sending rounds of requests through the engine, one after the other."""

import signal
from collections.abc import Awaitable, Callable, Iterable
from concurrent.futures import wait
from dataclasses import dataclass
from typing import Any, TypeVar

import anyio
from anyio.from_thread import start_blocking_portal

from judge_engine.engine.calls import Halt, Judge, Outcome
from judge_engine.engine.engine import Engine
from judge_engine.judging.requests import Round

_Result = TypeVar("_Result")
_PROGRESS_EVERY_S = 0.2


@dataclass(frozen=True, slots=True)
class Progress:
    done: int
    total: int
    calls: int
    cached: int
    cost_usd: float | None
    estimated_usd: float = 0.0
    """The part of `cost_usd` that no provider reported."""


async def judge_rounds(
    engine: Engine,
    rounds: Iterable[Round],
    receive: Callable[[Any, Outcome], None],
    *,
    total: int,
    detach: bool = False,
    on_progress: Callable[[Progress], None] | None = None,
) -> list[Halt]:
    """Give `receive` each call with its outcome, and return the halts that ended the judging early.

    A round is taken from `rounds` only when the one before has ended, so it can depend on its replies.
    """
    done, halts = 0, list[Halt]()

    def count(_: Judge, call: Any, outcome: Outcome) -> None:
        nonlocal done
        done += 1
        receive(call, outcome)

    def progress() -> Progress:
        tally = engine.tally
        return Progress(
            done, max(done, total), tally.calls, tally.cached, tally.cost_usd, tally.estimated_usd
        )

    async def report(tell: Callable[[Progress], None]) -> None:
        try:
            while True:
                tell(progress())
                await anyio.sleep(_PROGRESS_EVERY_S)
        finally:
            tell(progress())

    try:
        async with anyio.create_task_group() as background:
            if on_progress:
                background.start_soon(report, on_progress)
            for asked in rounds:
                work = [
                    (judge, calls, asked.estimates.get(judge) or engine.estimate(judge, calls))
                    for judge, calls in asked.calls().items()
                ]
                if halts := await engine.run(work, count, detach=detach):
                    break
            background.cancel_scope.cancel()
    except BaseExceptionGroup as group:
        raise group.exceptions[0] from None
    return halts


def blocking(work: Callable[[], Awaitable[_Result]]) -> _Result:
    """Wait for async work, also where an event loop is already running, as in a notebook."""
    if hasattr(signal, "siginterrupt"):  # Polars makes waits restart after Ctrl-C, which hides it.
        signal.siginterrupt(signal.SIGINT, True)
    with start_blocking_portal() as portal:
        running = portal.start_task_soon(work)
        # Ctrl-C may reach another thread, and then a wait without a timeout would never see it.
        while not wait([running], timeout=0.1).done:
            pass
        return running.result()
