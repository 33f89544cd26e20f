"""Which requests to mark for a provider's prompt cache. A mark costs extra, and pays only on a repeat."""

from collections import Counter
from collections.abc import Sequence

from judge_engine.engine.calls import Judge
from judge_engine.engine.clock import Clock
from judge_engine.engine.state import CallState

_WARM_S = 240.0  # Providers keep a prefix for five minutes at least.
_REMEMBERED = 4096


class Prefixes:
    def __init__(self, judge: Judge, clock: Clock) -> None:
        self._now = clock.now
        self._judge = judge
        self._used: dict[bytes, float] = {}

    def mark(self, states: Sequence[CallState]) -> None:
        """Set `shared` on those calls, all about to be sent, whose prefix another call sends too."""
        if self._judge.settings.batch:
            return  # A batch runs in any order, so each request might pay to write the prefix.
        prefixed = [(state, prefix) for state in states if (prefix := state.call.prefix)]
        counts = Counter(prefix[0] for _, prefix in prefixed)
        for state, prefix in prefixed:
            digest, _, tokens = prefix
            if (counts[digest] > 1 or self.is_warm(digest)) and self._judge.provider.caches_prefix(tokens):
                state.shared = prefix

    def is_warm(self, digest: bytes) -> bool:
        return digest in self._used and self._now() - self._used[digest] < _WARM_S

    def touch(self, digest: bytes) -> None:
        self._used.pop(digest, None)
        self._used[digest] = self._now()
        if len(self._used) > _REMEMBERED:
            del self._used[next(iter(self._used))]
