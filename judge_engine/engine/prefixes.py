"""Which requests to mark for a provider's prompt cache. A mark costs extra, and pays only on a repeat."""

import time
from collections import Counter
from collections.abc import Sequence

from judge_engine.engine.calls import Judge
from judge_engine.engine.entries import Job

_WARM_S = 240.0  # Providers keep a prefix for five minutes at least.
_REMEMBERED = 4096


class Prefixes:
    def __init__(self, judge: Judge) -> None:
        self._judge = judge
        self._used: dict[bytes, float] = {}

    def mark(self, jobs: Sequence[Job]) -> None:
        """Set `shared` on those jobs, all about to be sent, whose prefix another call sends too."""
        if self._judge.settings.batch:
            return  # A batch runs in any order, so each request might pay to write the prefix.
        prefixed = [(job, prefix) for job in jobs if (prefix := job.call.prefix)]
        counts = Counter(prefix[0] for _, prefix in prefixed)
        for job, prefix in prefixed:
            digest, _, tokens = prefix
            if (counts[digest] > 1 or self.is_warm(digest)) and self._judge.provider.caches_prefix(tokens):
                job.shared = prefix

    def is_warm(self, digest: bytes) -> bool:
        return digest in self._used and time.monotonic() - self._used[digest] < _WARM_S

    def touch(self, digest: bytes) -> None:
        self._used.pop(digest, None)
        self._used[digest] = time.monotonic()
        if len(self._used) > _REMEMBERED:
            del self._used[next(iter(self._used))]
