"""The engine: it turns calls into outcomes, within a budget and each judge's limits, paying once for each."""

import os
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, suppress
from hashlib import blake2b
from pathlib import Path
from typing import Self, TypeVar, cast

import anyio

from judge_engine.engine.backends import open_store
from judge_engine.engine.batches import Batcher, Collector
from judge_engine.engine.budget import Budget
from judge_engine.engine.calls import Call, Estimate, Halt, Judge, Outcome, Tally
from judge_engine.engine.ceiling import Ceiling
from judge_engine.engine.claims import Claims
from judge_engine.engine.entries import entry_key, judge_id, next_jobs, replay
from judge_engine.engine.estimates import estimate, is_priced
from judge_engine.engine.feed import Feed
from judge_engine.engine.lane import Experience, Lane, Run
from judge_engine.engine.ledger import LocalLedger
from judge_engine.engine.limiter import Limiter
from judge_engine.engine.live import Live
from judge_engine.engine.pacing import Pacer
from judge_engine.engine.store import UnavailableError, insistently
from judge_engine.engine.waiting import HaltedError
from judge_engine.errors import InputError, JudgeEngineError
from judge_engine.providers.records import Batches, ProviderError

C = TypeVar("C", bound=Call)

GRACE_S = 120.0
"""The longest that a cancelled or failed run waits for the replies on their way, which are paid for."""
_SHORTEST_GRACE_S = 3.0
_CLOSING_S = 2.0


class Engine:
    """Use it as a context manager.

    `cache` is a folder or a `valkey://` address. `ledger` is the file that counts `budget_usd` over all
    resumes. `shared_ledger` names an open ledger in Valkey, which takes the place of `ledger`.
    """

    def __init__(
        self,
        cache: Path | str,
        ledger: Path | None = None,
        budget_usd: float | None = None,
        *,
        shared_ledger: str | None = None,
    ) -> None:
        if budget_usd is not None and not budget_usd >= 0:
            raise InputError(f"`budget_usd` is {budget_usd}. Give zero or more dollars.")
        self.tally = Tally()
        self._experience: dict[tuple[str, str], Experience] = {}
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
        self._claims = Claims(store)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self._opened.close()

    def estimate(self, judge: Judge, calls: Iterable[Call]) -> Estimate:
        """What these calls would take. Nothing is sent, and no key is needed."""
        return estimate(self._store, judge, calls, self._experience_of(judge).sample)

    def stored(self, judge: Judge, calls: Iterable[C]) -> Iterator[tuple[C, Outcome | None]]:
        """Each call with the outcome that its stored replies give it, if they do. Nothing is sent."""
        source = iter(calls)
        while jobs := next_jobs(judge_id(judge), source):
            insistently(replay, self._store.replies, jobs)
            yield from ((cast(C, job.call), job.outcome() if job.done else None) for job in jobs)

    def unanswered(self, keys: Sequence[str]) -> list[str]:
        """Those of these outcomes' keys for which no reply is stored."""
        found = insistently(self._store.replies.get_many, [entry_key(key, 0) for key in keys])
        return [key for key in keys if entry_key(key, 0) not in found]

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
        run = Run(self._store, self._claims, self._budget, self.tally, on_outcome, detach)
        feeds = []
        for judge, calls, expected in work:
            self._check(judge)
            run.lanes.append(Lane(run, judge, expected, self._experience_of(judge)))
            feeds.append(Feed(run.lanes[-1], calls))
        grace = anyio.CancelScope(shield=True)
        try:
            async with anyio.create_task_group() as supervised:
                supervised.start_soon(_run_lanes, run, feeds, grace)
                try:
                    await run.ended.wait()
                except BaseException:
                    run.abort()
                    raise
                finally:
                    if run.aborted:
                        grace.deadline = anyio.current_time() + _grace_s(run)
        finally:
            for feed in feeds:
                feed.release()
            # If these fail, the claims lapse and the ledger stays on the high side.
            with suppress(JudgeEngineError):
                self._claims.flush()
            with suppress(JudgeEngineError):
                if run.aborted:
                    self._budget.reconcile()
                else:
                    insistently(self._budget.reconcile)
        if run.error is not None:
            raise run.error
        return [halt for lane, feed in zip(run.lanes, feeds, strict=True) if (halt := _halt_of(lane, feed))]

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
        key = judge.name, judge.provider.identity
        if key not in self._experience:
            if (quota := _quota_name(judge)) not in self._limiters:
                self._limiters[quota] = self._store.limiter(quota)
            self._experience[key] = Experience(Pacer(judge, self._limiters[quota]), Ceiling(judge))
        return self._experience[key]


def _grace_s(run: Run) -> float:
    """A call that takes three times as long as any of its judge's so far is taken to hang."""
    usual = [3 * lane.slowest_s or GRACE_S for lane in run.lanes]
    return min(GRACE_S, max([_SHORTEST_GRACE_S, *usual]))


async def _keep_books(run: Run) -> None:
    """Return what the ledger holds ahead, and show that its reservations are alive."""
    while True:
        await anyio.sleep(1.0)
        try:
            with suppress(UnavailableError):
                run.budget.reconcile()
        except JudgeEngineError as error:
            run.abort(error)


async def _run_lanes(run: Run, feeds: list[Feed], grace: anyio.CancelScope) -> None:
    try:
        with grace:
            async with anyio.create_task_group() as books:
                books.start_soon(_keep_books, run)
                async with anyio.create_task_group() as lanes:
                    for lane, feed in zip(run.lanes, feeds, strict=True):
                        lanes.start_soon(_run_lane, lane, feed)
                books.cancel_scope.cancel()
    finally:
        with anyio.move_on_after(_CLOSING_S, shield=True):
            await run.providers.aclose()
        run.ended.set()


async def _run_lane(lane: Lane, feed: Feed) -> None:
    async with anyio.create_task_group() as helpers:
        executor: Live | Batcher = Live(lane, feed)
        # Even a live judge may have batches out, from before its setting was changed.
        if (api := _batches(lane.judge)) is not None:
            collector = Collector(lane, feed, api)
            await _guarded(lane, collector.collect)
            helpers.start_soon(_guarded, lane, collector.watch)
            if lane.judge.settings.batch:
                executor = Batcher(lane, feed, api)
        lane.handling_batches = False
        await _guarded(lane, executor.execute)
        lane.stalled = True
        if lane.halted:
            feed.release()
            await _guarded(lane, feed.deliver_stored)
        lane.halt("stopped", "")  # Wakes the collector. With nothing unfinished, it is not reported.


async def _guarded(lane: Lane, step: Callable[[], Awaitable[None]]) -> None:
    """Turn a failure into a halt, so that no task is cancelled while a paid reply is on its way."""
    try:
        await step()
    except HaltedError:
        pass
    except ProviderError as error:
        lane.halt("stopped", str(error))
    except Exception as error:
        lane.run.abort(error)


def _halt_of(lane: Lane, feed: Feed) -> Halt | None:
    if feed.unfinished:
        return lane.halted
    if feed.left_in_batches:
        message = f"{feed.left_in_batches:,} calls are submitted in batches. Run again to collect them. "
        message += "Until then, this folder's cost includes their worst case."
        return Halt(lane.judge, "detached", message)
    return None


def _batches(judge: Judge) -> Batches | None:
    return getattr(judge.provider, "batches", None)


def _quota_name(judge: Judge) -> str:
    """Providers count a quota by key, model and region. The name shows neither."""
    settings = judge.settings
    variable = settings.api_key_env or ("" if settings.base_url else f"{settings.provider.upper()}_API_KEY")
    parts = settings.base_url or settings.provider, settings.model, os.environ.get(variable, "")
    place = settings.region, settings.project
    return blake2b(repr(parts + place).encode(), digest_size=8).hexdigest()
