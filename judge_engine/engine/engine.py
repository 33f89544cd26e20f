"""The engine: it turns calls into outcomes, within a budget and each judge's limits, paying once for each.

In a round, each judge has a `CallQueue`, which answers what it can from the store and offers the rest; an
`Executor`, which sends them; and a `Scheduler`, which decides whether a call may go and when to stop.
"""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, suppress
from hashlib import blake2b
from pathlib import Path
from typing import Self, TypeVar, cast

import anyio
from anyio.abc import TaskGroup

from judge_engine.engine.backends import open_store
from judge_engine.engine.breaker import Breaker
from judge_engine.engine.budget import Budget
from judge_engine.engine.calls import Call, Estimate, Halt, Judge, Outcome, Tally
from judge_engine.engine.caps import Caps
from judge_engine.engine.ceiling import Ceiling
from judge_engine.engine.claims import Claims
from judge_engine.engine.clock import SYSTEM_CLOCK, Clock
from judge_engine.engine.estimates import estimate, is_priced
from judge_engine.engine.executors import Executor
from judge_engine.engine.executors.batch import BatchExecutor
from judge_engine.engine.executors.collector import Collector
from judge_engine.engine.executors.live import LiveExecutor
from judge_engine.engine.health import Health
from judge_engine.engine.journal import Journal
from judge_engine.engine.ledger import LocalLedger
from judge_engine.engine.limiter import Limiter
from judge_engine.engine.pacing import Pacer
from judge_engine.engine.queue import CallQueue
from judge_engine.engine.replies import Replies
from judge_engine.engine.scheduler import Experience, RoundContext, Scheduler
from judge_engine.engine.state import reply_key
from judge_engine.engine.store import UnavailableError, insistently
from judge_engine.engine.window import Window
from judge_engine.errors import InputError, JudgeEngineError
from judge_engine.providers.records import Batches

C = TypeVar("C", bound=Call)

GRACE_S = 120.0
"""The longest that a cancelled or failed run waits for the replies on their way, which are paid for."""
_SHORTEST_GRACE_S = 3.0
_CLOSING_S = 2.0


class Engine:
    """Use it as a context manager.

    `cache` is a folder or a `valkey://` address. `ledger` is the file that counts `budget_usd` over all
    resumes. `shared_ledger` names an open ledger in Valkey, which takes the place of `ledger`. `remote`
    makes an executor that has other processes send the calls, and spend from that shared ledger.
    """

    def __init__(
        self,
        cache: Path | str,
        ledger: Path | None = None,
        budget_usd: float | None = None,
        *,
        shared_ledger: str | None = None,
        remote: Callable[[Scheduler, CallQueue], Executor] | None = None,
        clock: Clock = SYSTEM_CLOCK,
    ) -> None:
        if budget_usd is not None and not budget_usd >= 0:
            raise InputError(f"`budget_usd` is {budget_usd}. Give zero or more dollars.")
        self.tally = Tally()
        self._remote, self._clock = remote, clock
        self._experience: dict[Judge, Experience] = {}
        self._limiters: dict[str, Limiter] = {}
        with ExitStack() as opened:
            # One of many workers may start while the server restarts; a person wants to hear at once.
            store = insistently(open_store, cache) if shared_ledger else open_store(cache)
            self._store = opened.enter_context(closing(store))
            book = (
                store.ledger(shared_ledger)
                if shared_ledger
                else opened.enter_context(closing(LocalLedger(ledger)))
            )
            self._budget = insistently(Budget, book, budget_usd, self.tally)
            self._opened = opened.pop_all()
        self._claims = Claims(store, clock)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self._opened.close()

    def estimate(self, judge: Judge, calls: Iterable[Call]) -> Estimate:
        """What these calls would take. Nothing is sent, and no key is needed."""
        known = self._experience_of(judge)
        journal = Journal(self._store.batches, known.replies)
        return estimate(judge, calls, known.replies, journal, known.sample, self._clock)

    def stored(self, judge: Judge, calls: Iterable[C]) -> Iterator[tuple[C, Outcome | None]]:
        """Each call with the outcome that its stored replies give it, if they do. Nothing is sent."""
        source, replies = iter(calls), self._experience_of(judge).replies
        while states := replies.next_states(source):
            insistently(replies.replay, states)
            yield from ((cast(C, state.call), state.outcome() if state.done else None) for state in states)

    def unanswered(self, keys: Sequence[str]) -> list[str]:
        """Those of these outcomes' keys for which no reply is stored."""
        found = insistently(self._store.replies.get_many, [reply_key(key, 0) for key in keys])
        return [key for key in keys if reply_key(key, 0) not in found]

    async def run(
        self,
        work: Sequence[tuple[Judge, Iterable[C], Estimate]],
        on_outcome: Callable[[Judge, C, Outcome], None],
        *,
        detach: bool = False,
    ) -> list[Halt]:
        """Give `on_outcome` each call's outcome, in any order, and return the halts that left some without.

        With `detach`, batches are submitted and not waited for; a later run collects them.
        """
        round_ = RoundContext(
            self._store, self._claims, self._budget, self.tally, self._clock, on_outcome, detach
        )
        queues = []
        for judge, calls, expected in work:
            self._check(judge)
            round_.schedulers.append(Scheduler(round_, judge, expected, self._experience_of(judge)))
            queues.append(CallQueue(round_.schedulers[-1], calls))
        grace = anyio.CancelScope(shield=True)
        try:
            async with anyio.create_task_group() as supervised:
                supervised.start_soon(self._run_judges, round_, queues, grace)
                try:
                    await round_.ended.wait()
                except BaseException:
                    round_.abort()
                    raise
                finally:
                    if round_.aborted:
                        grace.deadline = anyio.current_time() + _grace_s(round_)
        finally:
            for queue in queues:
                queue.release()
            # If these fail, the claims lapse and the ledger stays on the high side.
            with suppress(JudgeEngineError):
                self._claims.flush()
            with suppress(JudgeEngineError):
                if round_.aborted:
                    self._reconcile(ended=True)
                else:
                    insistently(self._reconcile, ended=True)
        if round_.error is not None:
            raise round_.error
        return [halt for queue in queues if (halt := queue.halt)]

    async def _run_judges(
        self, round_: RoundContext, queues: list[CallQueue], grace: anyio.CancelScope
    ) -> None:
        try:
            with grace:
                async with anyio.create_task_group() as books:
                    books.start_soon(self._keep_books, round_)
                    async with anyio.create_task_group() as judges:
                        for scheduler, queue in zip(round_.schedulers, queues, strict=True):
                            judges.start_soon(self._run_judge, scheduler, queue)
                    books.cancel_scope.cancel()
        finally:
            with anyio.move_on_after(_CLOSING_S, shield=True):
                await round_.providers.aclose()
            round_.ended.set()

    async def _run_judge(self, scheduler: Scheduler, queue: CallQueue) -> None:
        async with anyio.create_task_group() as background:
            executor = await self._executor(scheduler, queue, background)
            scheduler.handling_batches = False
            with scheduler.guarded():
                await executor.execute()
            scheduler.stalled = True
            if scheduler.halted:
                queue.release()
                with scheduler.guarded():
                    await queue.deliver_stored()
            scheduler.halt("stopped", "")  # Wakes the collector. With nothing unfinished, it is not reported.

    async def _executor(self, scheduler: Scheduler, queue: CallQueue, background: TaskGroup) -> Executor:
        if self._remote:
            return self._remote(scheduler, queue)
        # Even a live judge may have batches out, from before its setting was changed.
        if (api := _batches(scheduler.judge)) is not None:
            collector = Collector(scheduler, queue, api)
            with scheduler.guarded():
                await collector.collect()
            background.start_soon(collector.watch)
            if scheduler.judge.settings.batch:
                return BatchExecutor(scheduler, queue, api)
        return LiveExecutor(scheduler, queue)

    async def _keep_books(self, round_: RoundContext) -> None:
        """Return what the ledger holds ahead, and show that its reservations are alive."""
        while True:
            await anyio.sleep(1.0)
            try:
                with suppress(UnavailableError):
                    self._reconcile(ended=False)
            except JudgeEngineError as error:
                round_.abort(error)

    def _reconcile(self, *, ended: bool) -> None:
        self._budget.reconcile()
        if self._remote:
            self._budget.count_workers(ended=ended)

    def _check(self, judge: Judge) -> None:
        if judge.settings.batch and _batches(judge) is None:
            raise InputError(f"Judge {judge.name!r} has no batch API. Remove `batch` from its settings.")
        if not is_priced(judge):
            if self._budget.limit_usd is not None:
                raise InputError(
                    f"Judge {judge.name!r}: no price is known for {judge.settings.model!r}, so `budget_usd` "
                    "cannot be kept. Give the judge a `price`, such as { input = 1.0, output = 4.0 }."
                )
            self.tally.cost_usd = self.tally.total_cost_usd = None

    def _experience_of(self, judge: Judge) -> Experience:
        if judge not in self._experience:
            if (quota := _quota_name(judge)) not in self._limiters:
                self._limiters[quota] = self._store.limiter(quota, self._clock)
            self._experience[judge] = Experience(
                pacer=Pacer(judge, self._limiters[quota], self._clock),
                window=Window(judge.settings, self._clock),
                caps=(caps := Caps(judge)),
                breaker=Breaker(judge.name, caps, self._clock),
                ceiling=Ceiling(judge),
                health=Health(judge.settings.accepted_models),
                replies=insistently(Replies, self._store.replies, judge, caps),
            )
        return self._experience[judge]


def _grace_s(round_: RoundContext) -> float:
    """A call that takes three times as long as any of its judge's so far is taken to hang."""
    usual = [3 * scheduler.slowest_s or GRACE_S for scheduler in round_.schedulers]
    return min(GRACE_S, max([_SHORTEST_GRACE_S, *usual]))


def _batches(judge: Judge) -> Batches | None:
    return getattr(judge.provider, "batches", None)


def _quota_name(judge: Judge) -> str:
    """Providers count a quota by key, model and region. The name shows neither."""
    settings = judge.settings
    variable = settings.api_key_env or ("" if settings.base_url else f"{settings.provider.upper()}_API_KEY")
    parts = settings.base_url or settings.provider, settings.model, os.environ.get(variable, "")
    place = settings.region, settings.project
    return blake2b(repr(parts + place).encode(), digest_size=8).hexdigest()
