"""One judge's stored replies: where they are, and whether a call that has had them must be asked again."""

from collections.abc import Iterator, Sequence
from hashlib import blake2b
from itertools import islice

from judge_engine.config.judge import USUAL_CAP
from judge_engine.engine.calls import Call, Judge
from judge_engine.engine.caps import Caps
from judge_engine.engine.state import (
    MOST_FAULTS,
    MOST_UNREADABLE,
    CallState,
    StoredReply,
    call_id,
    decode,
    input_tokens,
)
from judge_engine.engine.store import Table
from judge_engine.providers.records import Reply

CHUNK = 128
"""Calls that are looked up, and claimed, together."""


class Replies:
    """Release 0.1.0 had the output cap in a judge's id, so replies are also sought under former ids.

    The caps under which some were found are noted in the store, and so outlast a change of the setting.
    """

    def __init__(self, table: Table, judge: Judge, caps: Caps) -> None:
        self._table, self._provider, self._caps = table, judge.provider, caps
        self.judge_id = _judge_id(judge.provider.identity)
        self._caps_key = f"caps-{self.judge_id}"
        self._unstated_cap = judge.provider.max_output_tokens
        self._former: dict[str, int] = {}
        if former_identity := getattr(judge.provider, "former_identity", None):
            noted = table.get_many([self._caps_key]).get(self._caps_key, b"").split()
            self._noted = {int(cap) for cap in noted if cap.isdigit()}
            sought = {USUAL_CAP, self._unstated_cap, *judge.earlier_caps, *self._noted}
            self._former = {_judge_id(former_identity(cap)): cap for cap in sorted(sought)}
            self._former.pop(self.judge_id, None)
            self._unstated_cap = USUAL_CAP

    @property
    def judge_ids(self) -> tuple[str, ...]:
        return self.judge_id, *self._former

    def next_states(self, calls: Iterator[Call]) -> list[CallState]:
        return [
            CallState(call, f"{self.judge_id}-{blake2b(call.digest, digest_size=16).hexdigest()}")
            for call in islice(calls, CHUNK)
        ]

    def replay(self, states: Sequence[CallState]) -> None:
        """Take each call as far as its stored replies go."""
        states = [state for state in states if not state.done]
        self._follow(states, self._unstated_cap)
        for former_id, cap in self._former.items():
            wanting = [state for state in states if state.verdict is None]
            former = [CallState(state.call, f"{former_id}-{call_id(state.key)}") for state in wanting]
            self._follow(former, cap)
            for state, found in zip(wanting, former, strict=True):
                if found.asks:
                    self.note(former_id)
                    _adopt(state, found)

    def note(self, judge_id: str) -> None:
        """Remember that something was found under this id."""
        if (cap := self._former.get(judge_id)) and cap not in self._noted:
            self._table.put_many({self._caps_key: b" ".join(b"%d" % each for each in {cap, *self._noted})})
            self._noted.add(cap)

    def take(self, state: CallState, stored: StoredReply, unstated_cap: int = 0) -> None:
        """Give a call one more reply, and decide whether asking again could bring a better one."""
        state.add(stored)
        state.cap = stored.cap or unstated_cap or self._unstated_cap
        match stored.reply.stop:
            case "complete":
                state.done = state.verdict is not None or state.unreadable >= MOST_UNREADABLE
            case "cut_off":
                state.cut_at = max(state.cut_at, state.cap)
                state.done = self._caps.highest(state) <= state.cut_at
            case "truncated_input":
                held = input_tokens(stored.reply.usage) + stored.reply.usage.output
                contexts = zip(self._contexts(), stored.contexts, strict=True)
                state.done = not any(now > max(then, held) for now, then in contexts)
            case "provider_error":
                state.done = state.faults >= MOST_FAULTS
            case "refused":
                state.done = True

    def stamp(self, reply: Reply, cap: int, unix: float, latency_s: float = 0.0) -> StoredReply:
        contexts = self._contexts() if reply.stop == "truncated_input" else (0, 0)
        return StoredReply(reply, int(unix), round(1000 * latency_s), cap, contexts)

    def _contexts(self) -> tuple[int, int]:
        return self._provider.context_tokens or 0, getattr(self._provider, "served_context", None) or 0

    def _follow(self, states: Sequence[CallState], unstated_cap: int) -> None:
        """Earliest attempt first. A run that allowed more may have gone on after a cut or a truncation."""
        while states:
            keys = [state.reply_key for state in states]
            found = self._table.get_many(keys)
            going = []
            for state, key in zip(states, keys, strict=True):
                if (value := found.get(key)) and (stored := decode(value)):
                    self.take(state, stored, unstated_cap)
                    if not state.done or stored.reply.stop in ("cut_off", "truncated_input"):
                        going.append(state)
            states = going


def _judge_id(identity: str) -> str:
    return blake2b(identity.encode(), digest_size=8).hexdigest()


def _adopt(state: CallState, former: CallState) -> None:
    """Take over a former outcome, with its key. A new reply always goes under today's."""
    if former.verdict is not None or (former.done and not state.done):
        for name in ("key", "asks", "last", "verdict", "done", "usage", "cost_usd", "estimated_usd", "cap"):
            setattr(state, name, getattr(former, name))
    elif not state.asks:
        state.last, state.cut_at, state.cap = former.last, former.cut_at, former.cap
