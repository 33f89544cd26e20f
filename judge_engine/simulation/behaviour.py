"""What a real server puts its callers through: long thoughts, uneven replies, few slots and outages."""

import asyncio
from contextlib import AbstractAsyncContextManager, nullcontext
from dataclasses import dataclass
from random import Random
from time import monotonic
from zlib import crc32

_THINKING_SPREAD = 0.9
"""With a median of 2,500 tokens, one reply in a hundred takes over 20,000."""


@dataclass(frozen=True, kw_only=True)
class BehaviourOptions:
    latency_s: float = 0.0
    latency_spread: float = 0.0
    slots: int | None = None
    thinking_tokens: int = 0
    highest_cap: int | None = None
    faults_after: int = 0
    outage_s: float = 0.0
    outage_resets: bool = False
    billed_fault_rate: float = 0.0
    snapshots: int = 1
    seed: int = 0


class Behaviour:
    """The state behind those options. It is given them at each use, since a test may change them."""

    def __init__(self, options: BehaviourOptions) -> None:
        self._random, self._latencies = Random(options.seed + 1), Random(options.seed + 2)
        self._outage_began: float | None = None
        self.slot: AbstractAsyncContextManager[object] = (
            asyncio.Semaphore(options.slots) if options.slots else nullcontext()
        )

    def latency_s(self, options: BehaviourOptions) -> float:
        return options.latency_s * self._latencies.lognormvariate(0, options.latency_spread)

    def is_down(self, options: BehaviourOptions, billed_calls: int) -> bool:
        if not options.outage_s or billed_calls < options.faults_after:
            return False
        self._outage_began = self._outage_began or monotonic()
        return monotonic() < self._outage_began + options.outage_s

    def fails_after_billing(self, options: BehaviourOptions) -> bool:
        return self._random.random() < options.billed_fault_rate

    def snapshot(self, options: BehaviourOptions) -> str:
        """The end of the answering model's name."""
        return f"-{1 + self._random.randrange(options.snapshots)}" if options.snapshots > 1 else ""


def thinking_tokens(options: BehaviourOptions, prompt: str) -> int:
    """The same for the same prompt, so a reply that was cut off needs a higher cap, and not just luck."""
    if not options.thinking_tokens:
        return 0
    random = Random(crc32(prompt.encode(errors="replace"), options.seed))
    return round(options.thinking_tokens * random.lognormvariate(0, _THINKING_SPREAD))
