"""The store: where replies are kept, and who is paying for which call."""

import logging
import os
import socket
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any, ParamSpec, Protocol, TypeVar

import anyio
import tenacity

from judge_engine.engine.clock import Clock
from judge_engine.engine.ledger import Ledger
from judge_engine.engine.limiter import Limiter
from judge_engine.errors import JudgeEngineError

P = ParamSpec("P")
T = TypeVar("T")

_log = logging.getLogger(__name__)

PATIENCE_S = 600.0


class Table(Protocol):
    """JSON bytes by key. Nothing is evicted."""

    def get_many(self, keys: Sequence[str]) -> dict[str, bytes]:
        """The values of those keys that have one."""

    def put_many(self, values: Mapping[str, bytes]) -> None:
        """Write all of them or none."""

    def delete_many(self, keys: Collection[str]) -> None: ...

    def keys(self) -> Iterator[str]:
        """Every key, lazily. Keys may be deleted on the way."""


class SharedLedger(Ledger, Protocol):
    """One that processes share. It takes posts only between `open` and `seal`."""

    def open(self, balances: Mapping[str, float]) -> None: ...

    def seal(self) -> None: ...

    def balances(self) -> dict[str, float]:
        """Every account, also after `seal`. There are none only if the store does not have this ledger."""


class Store(Protocol):
    @property
    def replies(self) -> Table: ...

    @property
    def batches(self) -> Table:
        """Batches that were submitted and are not yet settled."""

    def claim(self, keys: Sequence[str]) -> list[str]:
        """Take, and return, those of a few keys that no other living holder has."""

    def release(self, keys: Collection[str]) -> None: ...

    def holders(self, keys: Sequence[str]) -> set[str]:
        """The other processes that have claimed any of these keys, each as its `this_process`."""

    def limiter(self, quota: str, clock: Clock) -> Limiter:
        """A limiter for this quota, shared as widely as the store allows."""

    def ledger(self, name: str) -> SharedLedger: ...

    def close(self) -> None:
        """Also gives up every claim."""


class UnavailableError(JudgeEngineError):
    """The store is away, locked or full just now. The operation is safe to repeat."""


def this_process() -> str:
    """Words by which a colleague who waits for this process can find it."""
    user = os.environ.get("USER") or os.environ.get("USERNAME") or "an unnamed user"
    return f"process {os.getpid()} of {user} on {socket.gethostname()}"


def pages(values: Iterable[T]) -> Iterator[list[T]]:
    """As many at a time as suit one statement or command."""
    source = iter(values)
    while page := list(islice(source, 400)):
        yield page


def _until_available(seconds: float) -> dict[str, Any]:
    return {
        "retry": tenacity.retry_if_exception_type(UnavailableError),
        "wait": tenacity.wait_random(0.1, 0.4),
        "stop": tenacity.stop_after_delay(seconds),
        "reraise": True,
    }


async def patiently(operation: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """Do something with shared state, waiting if its server is away."""

    async def again() -> T:
        return operation(*args, **kwargs)

    try:
        return operation(*args, **kwargs)
    except UnavailableError as error:
        _log.warning("Waiting for the cache. %s", error)
        return await tenacity.AsyncRetrying(sleep=anyio.sleep, **_until_available(PATIENCE_S))(again)


def insistently(operation: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """`patiently` for code that blocks, and so waits only as long as a restart takes."""
    try:
        return operation(*args, **kwargs)
    except UnavailableError as error:
        _log.warning("Waiting for the cache. %s", error)
        return tenacity.Retrying(**_until_available(PATIENCE_S / 20))(operation, *args, **kwargs)
