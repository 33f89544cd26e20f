"""A judge's calls that must be sent. They are drawn lazily, and each is offered by one process only."""

from collections import deque
from collections.abc import Awaitable, Callable, Iterable

import anyio

from judge_engine.engine.calls import Call, Halt, Outcome
from judge_engine.engine.prefixes import Prefixes
from judge_engine.engine.replies import CHUNK
from judge_engine.engine.scheduler import Scheduler
from judge_engine.engine.state import CallState, call_id
from judge_engine.engine.store import patiently
from judge_engine.engine.waiting import is_passing
from judge_engine.providers.records import ProviderError

_POLL_S = 0.05
_OPEN_IN_BATCHES = 200_000


class CallQueue:
    """Stored outcomes are delivered on the way. Any other call is open until `finish`, and meanwhile it is

    - ready to be sent, or with an executor;
    - contested: someone else holds its claim, so it is looked up again soon;
    - parked on a batch that holds its request; or
    - following a call that is writing their common prefix to the provider's prompt cache.
    """

    def __init__(self, scheduler: Scheduler, calls: Iterable[Call]) -> None:
        self._scheduler = scheduler
        self._source = iter(calls)
        self.exhausted = False
        self._open = 0
        settings = scheduler.judge.settings
        self._most_open = _OPEN_IN_BATCHES if settings.batch else 16 * max(CHUNK, settings.concurrency or 0)
        self._ready: deque[CallState] = deque()
        self._contested: deque[CallState] = deque()
        self._poll_at = 0.0
        self._followers: dict[bytes, deque[CallState]] = {}
        self._prefixes = Prefixes(scheduler.judge, scheduler.clock)
        self._claimed: set[str] = set()
        self._left_in_batches = 0

    @property
    def unfinished(self) -> bool:
        return self._open > 0 or not self.exhausted

    @property
    def halt(self) -> Halt | None:
        """Why some calls have no outcome, once the round has ended."""
        if self.unfinished:
            return self._scheduler.halted
        if self._left_in_batches:
            message = f"{self._left_in_batches:,} calls are submitted in batches. Run again to collect them. "
            message += "Until then, this folder's cost includes their worst case."
            return Halt(self._scheduler.judge, "detached", message)
        return None

    @property
    def _wanting(self) -> bool:
        return not self._ready and self.unfinished and not self._scheduler.halted

    async def next(self, before_waiting: Callable[[], Awaitable[None]] | None = None) -> CallState | None:
        """The next call to send, or None when every call has ended or the judge is halted."""
        scheduler = self._scheduler
        while self._wanting:
            scheduler.stalled = not await self._refill()
            if scheduler.stalled:
                if before_waiting is not None:
                    await before_waiting()
                await patiently(scheduler.round.claims.flush)
                if self._wanting:  # News that came during those two rang for nobody.
                    await scheduler.news.wait(_POLL_S if self._contested else 1.0)
        return self._ready.popleft() if self._ready and not scheduler.halted else None

    async def unclaimed(self) -> list[CallState]:
        """The next calls that the store does not finish, for another process to claim and send."""
        return await self._deliver_done(self._pull())

    def finish(self, state: CallState, error: ProviderError | None = None) -> None:
        if error is None:
            return self.finish_as(state, state.outcome())
        if reason := self._scheduler.health.after_error(error):
            self._scheduler.halt("stopped", reason)
        return self.finish_as(state, state.outcome(error.kind, str(error), final=not is_passing(error)))

    def finish_as(self, state: CallState, outcome: Outcome) -> None:
        self._unclaim(state)
        self._open -= 1
        self._scheduler.deliver(state, outcome)
        self._scheduler.news.ring()

    def answered(self, state: CallState, *, replied: bool) -> None:
        """Let a call's followers go: all if its prefix is now cached, or else one to lead in its place."""
        assert state.shared is not None
        digest = state.shared[0]
        if replied:
            self._prefixes.touch(digest)
        if followers := self._followers.pop(digest, None):
            if replied:
                self._ready.extendleft(reversed(followers))
            else:
                self._ready.appendleft(followers.popleft())
                self._followers[digest] = followers
            self._scheduler.news.ring()

    def park(self, state: CallState, tag: str) -> None:
        """The journal now keeps others from sending this call, so it needs no claim."""
        self._unclaim(state)
        self._scheduler.batched_tokens[tag] += state.call.tokens
        if self._scheduler.round.detach:
            self._open -= 1
            self._left_in_batches += 1
        else:
            self._scheduler.parked[tag].append(state)

    def look_again(self, states: Iterable[CallState]) -> None:
        self._contested.extend(states)
        self._poll_at = 0.0
        self._scheduler.news.ring()

    async def deliver_stored(self) -> None:
        """After a halt, go through the remaining calls if the estimate says that some are paid for."""
        scheduler, estimate = self._scheduler, self._scheduler.forecast.estimate
        states = list(self._contested)
        self._contested.clear()
        while not scheduler.round.aborted:
            await self._deliver_done(states)
            if scheduler.delivered_cached >= estimate.cached + estimate.waiting or not (
                states := self._pull()
            ):
                return
            await anyio.lowlevel.checkpoint()

    def release(self) -> None:
        for key in self._claimed:
            self._scheduler.round.claims.drop(key)
        self._claimed.clear()

    async def _refill(self) -> bool:
        """Look up more calls. False if there is nothing to do but wait."""
        moved = False
        if self._contested and self._scheduler.clock.now() >= self._poll_at:
            for _ in range(0, len(self._contested), CHUNK):
                states = [self._contested.popleft() for _ in range(min(CHUNK, len(self._contested)))]
                moved |= await self._sort(states)
                if self._ready:
                    return True
            self._poll_at = self._scheduler.clock.now() + _POLL_S
        if not self.exhausted and self._open < self._most_open:
            await self._sort(self._pull())
            if not self._ready:
                await anyio.lowlevel.checkpoint()
            return True
        return moved

    def _pull(self) -> list[CallState]:
        states = self._scheduler.replies.next_states(self._source)
        self.exhausted = len(states) < CHUNK
        self._open += len(states)
        return states

    async def _sort(self, states: list[CallState]) -> bool:
        """Send each call on its way. False if all of them are contested."""
        scheduler, count = self._scheduler, len(states)
        if not (states := await self._deliver_done(states)):
            return True
        granted = await patiently(scheduler.round.claims.take, [state.key for state in states])
        self._claimed |= granted
        ours = []
        for state in states:
            if state.key in granted:
                granted.remove(state.key)
                state.claimed = state.key
                ours.append(state)
            else:
                self._contested.append(state)
        if not ours:
            return len(states) < count
        # The last holder may have stored a reply, or submitted a batch, since the look-up above.
        await patiently(scheduler.journal.refresh)
        unsent = []
        for state in await self._deliver_done(ours):
            if scheduler.journal.pending and (tag := scheduler.journal.pending.get(call_id(state.key))):
                self.park(state, tag)
            elif scheduler.rejected and (rejection := scheduler.rejected.pop(call_id(state.key), None)):
                error, state.cap = rejection
                if not await scheduler.try_another_cap(state, error):
                    self.finish(state, error)
                elif state.done:
                    self.finish(state)
                else:
                    unsent.append(state)
            else:
                unsent.append(state)
        self._line_up(unsent)
        return True

    async def _deliver_done(self, states: list[CallState]) -> list[CallState]:
        """Deliver the calls that the store finishes, and return the others."""
        await patiently(self._scheduler.replies.replay, states)
        for state in states:
            if state.done:
                self.finish(state)
        return [state for state in states if not state.done]

    def _line_up(self, states: list[CallState]) -> None:
        self._prefixes.mark(states)
        for state in states:
            if state.shared and not self._prefixes.is_warm(digest := state.shared[0]):
                if digest in self._followers:
                    self._followers[digest].append(state)
                    continue
                self._followers[digest] = deque()
            self._ready.append(state)

    def _unclaim(self, state: CallState) -> None:
        if state.claimed:
            self._claimed.remove(state.claimed)
            self._scheduler.round.claims.drop(state.claimed)
            state.claimed = ""
