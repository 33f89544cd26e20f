"""A Dask client, with its errors turned into ours."""

import logging
import threading
import time
import warnings
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import closing, contextmanager, suppress
from typing import Any

from judge_engine.errors import InputError, JudgeEngineError, MissingExtraError

_log = logging.getLogger(__name__)

POLL_S = 0.02
_CONNECT_S = 3
_TASKS_PER_THREAD = 2


def map_files(address: str, function: Callable[[Any], Any], files: Sequence[Any]) -> Iterator[Any]:
    """Like `map`, on the workers, with a bounded number of results waiting to be taken."""
    if not files:
        return
    with closing(DaskClient(address)) as client:
        waiting, futures = deque(files), deque[Any]()
        while waiting or futures:
            if waiting and client.has_room:
                futures.append(client.submit(function, waiting.popleft()))
            elif futures[0].done():
                yield client.result(futures.popleft())
            else:
                time.sleep(POLL_S)


class DaskClient:
    def __init__(self, address: str) -> None:
        try:
            import distributed
        except ModuleNotFoundError as error:
            raise MissingExtraError("[run] scheduler", "cluster") from error
        self._place = f"the Dask scheduler at {address}"
        try:
            self._client: Any = distributed.Client(address, timeout=_CONNECT_S, set_as_default=False)
        except (OSError, ValueError, TypeError, RuntimeError) as error:
            kind = JudgeEngineError if isinstance(error, OSError) else InputError
            raise kind(
                f"Cannot reach {self._place}: {error}. Start it, or change [run] scheduler."
            ) from error
        self._tasks, self._threads, self._counted_at = 0, 0, 0.0
        if not self._count_threads():
            _log.warning("Waiting for a worker to join %s.", self._place)

    @property
    def most_tasks(self) -> int:
        """How many tasks to keep in flight."""
        return _TASKS_PER_THREAD * max(1, self._count_threads())

    @property
    def has_room(self) -> bool:
        return self._tasks < self.most_tasks

    def submit(self, function: Callable[[Any], Any], argument: object) -> Any:
        self._tasks += 1
        with self._reporting(), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            return self._client.submit(function, argument, pure=False)

    def result(self, future: Any) -> Any:
        from distributed import KilledWorker

        self._tasks -= 1
        with self._reporting():
            error = future.exception() if future.status == "error" else None
            if error is None:
                return future.result()
        if isinstance(error, JudgeEngineError):
            raise error
        if isinstance(error, KilledWorker):
            raise JudgeEngineError(
                "Several workers died on the same task. See their logs, give them more memory, and run again."
            ) from error
        raise JudgeEngineError(
            f"A task failed on the cluster: {error!r}. See its logs, and check that the scheduler and every "
            "worker have this version of judge-engine."
        ) from error

    def broadcast(self, function: Callable[..., None], *arguments: object) -> None:
        """Call a function on every worker. Returns at once, so that a dead worker holds up nothing."""

        def tell() -> None:
            with suppress(JudgeEngineError), self._reporting():  # Without a scheduler, tasks stop anyway.
                self._client.run(function, *arguments, on_error="ignore")

        threading.Thread(target=tell, daemon=True).start()

    def close(self) -> None:
        from distributed.utils import silence_logging_cmgr

        # A client that has lost its scheduler logs a traceback as it closes, after the loss is reported.
        with silence_logging_cmgr(logging.CRITICAL):
            self._client.close()

    def _count_threads(self) -> int:
        if time.monotonic() > self._counted_at + 1:
            with self._reporting():
                self._threads = sum(self._client.nthreads().values())
            self._counted_at = time.monotonic()
        return self._threads

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        from distributed.client import ClosedClientError

        try:
            yield
        except (OSError, CancelledError, ClosedClientError) as error:
            raise JudgeEngineError(f"Lost {self._place}. Start it, and run again to resume.") from error
