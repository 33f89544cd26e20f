"""One judge's scheduler in one round: whether a call may be paid for, and when to stop."""

from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable, Iterator
from contextlib import AsyncExitStack, contextmanager
from dataclasses import dataclass, field
from math import inf
from typing import Any, Literal

import anyio
from msgspec.structs import replace

from judge_engine.engine.breaker import Breaker
from judge_engine.engine.budget import Budget, Forecast
from judge_engine.engine.calls import Estimate, Halt, Judge, Outcome, Tally
from judge_engine.engine.caps import Caps
from judge_engine.engine.ceiling import Ceiling
from judge_engine.engine.claims import Claims
from judge_engine.engine.clock import Clock
from judge_engine.engine.estimates import Sample
from judge_engine.engine.health import Health
from judge_engine.engine.journal import Journal
from judge_engine.engine.pacing import Pacer
from judge_engine.engine.replies import Replies
from judge_engine.engine.state import CallState, StoredReply, encode, reply_key
from judge_engine.engine.store import Store, patiently
from judge_engine.engine.waiting import Bell, HaltedError
from judge_engine.engine.window import Window
from judge_engine.providers.records import ProviderError
from judge_engine.providers.registry import obstacle

_LEAD = 0.02
_ROUNDING = 1 - 1e-9


@dataclass(frozen=True, slots=True)
class Experience:
    """What an engine has learned of a judge. It carries over from one round to the next."""

    pacer: Pacer
    window: Window
    breaker: Breaker
    caps: Caps
    ceiling: Ceiling
    health: Health
    replies: Replies
    sample: Sample = field(default_factory=Sample)


@dataclass(slots=True)
class RoundContext:
    """What the judges of one round share."""

    store: Store
    claims: Claims
    budget: Budget
    tally: Tally
    clock: Clock
    on_outcome: Callable[[Judge, Any, Outcome], None]
    detach: bool
    schedulers: list["Scheduler"] = field(default_factory=list)
    money: Bell = field(default_factory=Bell)
    providers: AsyncExitStack = field(default_factory=AsyncExitStack)
    entered: set[int] = field(default_factory=set)
    entering: anyio.Lock = field(default_factory=anyio.Lock)
    ended: anyio.Event = field(default_factory=anyio.Event)
    aborted: bool = False
    error: Exception | None = None
    out_of_money: bool = False

    @property
    def awaits_batches(self) -> bool:
        """Whether some of what the ledger counts as used is a worst case that will yet be settled."""
        return any(not each.halted and (each.handling_batches or each.parked) for each in self.schedulers)

    def abort(self, error: Exception | None = None) -> None:
        """Send nothing more. The first error is raised once the replies on their way are stored."""
        self.aborted = True
        self.error = self.error or error
        for scheduler in self.schedulers:
            scheduler.halt("stopped", "")
        self.ended.set()


class Scheduler:
    def __init__(
        self, round_: RoundContext, judge: Judge, estimate: Estimate, experience: Experience
    ) -> None:
        self.round = round_
        self.judge = judge
        self.clock = round_.clock
        self.forecast = Forecast(estimate)
        self.pacer, self.window, self.breaker = experience.pacer, experience.window, experience.breaker
        self.caps, self.ceiling, self.replies = experience.caps, experience.ceiling, experience.replies
        self.health, self._sample = experience.health, experience.sample
        for *_, usage in estimate.usages:
            self.caps.learn(usage.output)
        self.breaker.expect(estimate.cached if estimate.has_verdict else 0)
        self.ceiling.expect(estimate)
        self.health.expect(estimate)
        self.journal = Journal(round_.store.batches, self.replies)
        self.news = Bell()
        self.halted: Halt | None = None
        self.stalled = False
        """The queue has nothing to offer just now."""
        self.queued = 0
        """Calls that wait to be let through."""
        self.handling_batches = True
        """While one is being submitted, and until those of earlier runs have been looked at."""
        self.parked: defaultdict[str, list[CallState]] = defaultdict(list)
        """Calls by the tag of the batch that they wait for."""
        self.batched_tokens: Counter[str] = Counter()
        """The prompt tokens of those calls, by tag. They count also when the run does not wait."""
        self.batch_room = inf
        """The most such tokens that the provider takes at a time."""
        self.rejected: dict[str, tuple[ProviderError, int]] = {}
        """By `call_id`, why a batch turned a request down, and the output cap that it had."""
        self.delivered_cached = 0
        self.slowest_s = 0.0
        """The longest that a live reply has taken in this round. Zero before the first."""
        self._awaits_money = False
        self._woken = anyio.Event()

    def halt(self, kind: Literal["over_budget", "stopped", "detached"], message: str) -> None:
        self.halted = self.halted or Halt(self.judge, kind, message)
        self._woken.set()
        self.news.ring()
        self.round.money.ring()

    @contextmanager
    def guarded(self) -> Iterator[None]:
        """Turn a failure into a halt, so that no task is cancelled while a paid reply is on its way."""
        try:
            yield
        except HaltedError:
            pass
        except ProviderError as error:
            self.halt("stopped", str(error))
        except Exception as error:
            self.round.abort(error)

    async def sleep(self, seconds: float) -> None:
        with anyio.move_on_after(seconds):
            await self._woken.wait()
            raise HaltedError

    async def connect(self) -> None:
        """Enter the provider, which needs its key, unless that is done."""
        round_, provider = self.round, self.judge.provider
        async with round_.entering:
            if id(provider) not in round_.entered:
                await round_.providers.enter_async_context(provider)
                round_.entered.add(id(provider))

    async def ask_context(self) -> None:
        """If stored prompts were truncated, have the server tell whether its context has grown since."""
        provider = self.judge.provider
        if self.forecast.estimate.truncated and hasattr(provider, "ask_context") and not obstacle(provider):
            await self.connect()
            await provider.ask_context()

    async def reserve(
        self, state: CallState, before_waiting: Callable[[], Awaitable[None]] | None = None
    ) -> float:
        """Choose the call's cap, reserve its worst case and return that. Wait while money may come free."""
        round_, budget, lowered = self.round, self.round.budget, None
        if not state.sent and self.forecast.estimate.cost_usd:
            self._check_spending()
        while not self.halted:
            state.cap = lowered or self.caps.choose(state)
            usd = self.ceiling.usd(state, state.cap)
            if not (usd and self._is_ahead()):
                if await patiently(budget.reserve, usd, batch=self.judge.settings.batch):
                    self._awaits_money = False
                    self.forecast.sent += not state.sent
                    state.sent = True
                    round_.money.ring()
                    return usd
                self._awaits_money = True
                if not budget.awaits_replies:
                    hopeful = await patiently(budget.reconcile)
                    if usd < budget.left_usd * _ROUNDING:
                        continue
                    if not hopeful and not round_.awaits_batches:
                        lowered = self._make_do(state)
                        continue
            if before_waiting is not None and any(each._awaits_money for each in round_.schedulers):
                await before_waiting()
            await round_.money.wait(0.1)
        self._awaits_money = False
        raise HaltedError

    async def try_another_cap(self, state: CallState, error: ProviderError) -> bool:
        """Whether the cap may be why a call was rejected. The call then goes again, or stands as cut off."""
        if not self.caps.may_be_blamed(state.cap, error):
            return False
        self.caps.avoid(state, error)
        if state.last and self.caps.highest(state) <= state.cut_at:
            state.done = True
            if state.asks:  # So that no later run tries those caps again.
                last = replace(state.last, cap=self.judge.highest_cap)
                final = {reply_key(state.key, state.asks - 1): encode(last)}
                await patiently(self.round.store.replies.put_many, final)
        return True

    def settle(self, reserved_usd: float, cost_usd: float, *, estimated: bool = False) -> None:
        self.round.budget.settle(reserved_usd, cost_usd, estimated=estimated)
        self.round.money.ring()

    def receive(self, state: CallState, stored: StoredReply) -> None:
        """Give a call a reply that has just been stored, and see what it says about the judge."""
        reply = stored.reply
        self.caps.learn(reply.usage.output, state)
        state.received += 1
        self.round.tally.calls += state.sent
        state.faults += reply.stop == "provider_error"
        self.replies.take(state, stored)
        self.slowest_s = max(self.slowest_s, stored.latency_ms / 1000)
        if state.sent and reply.cost_usd:
            self.forecast.spent_usd += reply.cost_usd
        failure = state.failure if state.done or reply.stop != "cut_off" else None
        if reason := self.health.after_reply(reply.model, failure, reply.detail):
            self.halt("stopped", reason)

    def deliver(self, state: CallState, outcome: Outcome) -> None:
        health, tally = self.health, self.round.tally
        if health.changed(outcome.model):
            detail = f"{outcome.model} answered, not {health.expected}."
            outcome = replace(outcome, verdict=None, failure="model_changed", detail=detail)
            if outcome.calls:
                self.halt("stopped", health.model_changed(outcome.model))
        health.has_verdict |= outcome.failure is None
        tally.calls += outcome.calls - state.received * state.sent
        tally.cached += not outcome.calls
        if state.sent:
            self.forecast.settled += 1
            self.forecast.settled_size += state.call.size
            if state.done:
                self._sample.add(state)
        elif state.done:
            self.delivered_cached += 1
        self.round.on_outcome(self.judge, state.call, outcome)

    def _make_do(self, state: CallState) -> int | None:
        """No more money will come free. Halt, unless much is left and the call can go with a lower cap."""
        round_ = self.round
        if round_.detach and any(each.journal.pending for each in round_.schedulers):
            self.halt(
                "detached", "Open batches have reserved the budget. Run again to collect them and go on."
            )
            return None
        left_usd = round_.budget.left_usd * _ROUNDING
        cap = None if self._nearly_spent() else self.ceiling.affordable_cap(state, left_usd)
        if cap is None:
            round_.out_of_money, worst_usd = True, self.ceiling.usd(state, state.cap)
            self.halt(
                "over_budget",
                f"{self._spent_message()} The next call reserves ${worst_usd:.4g}, the most that it "
                "could cost. What it does not use comes free again.",
            )
        return cap

    def _nearly_spent(self) -> bool:
        """Whether nine tenths of the budget are used."""
        return self.round.budget.used_usd * _ROUNDING > 9 * self.round.budget.left_usd

    def _is_ahead(self) -> bool:
        """Whether money may run short while another judge, with work at hand, is further behind."""
        round_ = self.round
        if len(round_.schedulers) == 1 or round_.budget.limit_usd is None:
            return False
        paying = [each for each in round_.schedulers if each.forecast.estimate.cost_usd and not each.halted]
        needed_usd = sum(each.forecast.projected_usd - each.forecast.spent_usd for each in paying)
        behind = self.forecast.fraction - _LEAD
        return 2 * needed_usd > round_.budget.left_usd and any(
            each.forecast.fraction < behind and (each.queued or not each.stalled) for each in paying
        )

    def _check_spending(self) -> None:
        round_ = self.round
        if round_.budget.limit_usd is not None:
            # A cheap judge could go on long after a dear one has stopped, and leave them far apart.
            if round_.out_of_money and not round_.awaits_batches and self._nearly_spent():
                self.halt("over_budget", self._spent_message())
            return
        estimated_usd = projected_usd = 0.0
        for scheduler in round_.schedulers:
            estimate = scheduler.forecast.estimate
            estimated_usd += estimate.thinking_usd or estimate.cost_usd or 0.0
            projected_usd += scheduler.forecast.projected_usd
        if projected_usd > 2 * estimated_usd > 0:
            self.halt(
                "over_budget",
                f"The run is heading for ${projected_usd:.4g}, more than twice its estimate of "
                f"${estimated_usd:.4g}. Run it again for a new estimate, or set `budget_usd`.",
            )

    def _spent_message(self) -> str:
        budget = self.round.budget
        return f"${budget.used_usd:.4g} of ${budget.limit_usd:g} is used. Raise `budget_usd` to go on."
