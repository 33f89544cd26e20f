"""The engine of a run folder, which counts what it spends in that folder's ledger.

On a cluster, workers spend from a shared ledger in Valkey, one for each invocation. The folder names it
in a file until it is sealed and its accounts are copied, so that a kill can neither lose that spending nor
let it go on.
"""

import logging
import os
import secrets
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from functools import partial
from pathlib import Path

from judge_engine.config.run import RunSettings
from judge_engine.engine.backends import is_address, open_store
from judge_engine.engine.cluster import DaskClient
from judge_engine.engine.engine import GRACE_S, Engine
from judge_engine.engine.executors.dask import DaskExecutor
from judge_engine.engine.ledger import LocalLedger
from judge_engine.engine.store import SharedLedger, Store
from judge_engine.errors import InputError, JudgeEngineError
from judge_engine.runs import schema

_log = logging.getLogger(__name__)

_UNSETTLED = ".shared-ledger"
_COPY_EVERY_S = 1.0


@contextmanager
def open_engine(settings: RunSettings, folder: Path) -> Iterator[Engine]:
    settle(settings, folder)
    if not settings.scheduler:
        with Engine(settings.cache, folder / schema.LEDGER, settings.budget_usd) as engine:
            yield engine
        return
    with (
        closing(open_store(settings.cache)) as store,
        shared_ledger(store, folder) as ledger,
        closing(DaskClient(settings.scheduler)) as client,
        Engine(
            settings.cache,
            budget_usd=settings.budget_usd,
            shared_ledger=ledger,
            remote=partial(DaskExecutor, client=client, cache=settings.cache, ledger=ledger),
        ) as engine,
    ):
        yield engine


@contextmanager
def shared_ledger(store: Store, folder: Path) -> Iterator[str]:
    """The name of a new ledger for workers, which starts as a copy of the folder's."""
    name, ended = secrets.token_hex(8), threading.Event()
    with closing(LocalLedger(folder / schema.LEDGER)) as local:
        shared = store.ledger(name)
        shared.open(local.balances())
        with (folder / _UNSETTLED).open("w") as file:
            print(name, file=file, flush=True)
            os.fsync(file.fileno())

        def keep_copying() -> None:
            while not ended.wait(_COPY_EVERY_S):
                with suppress(JudgeEngineError):
                    local.post(shared.balances())

        copying = threading.Thread(target=keep_copying, daemon=True)
        copying.start()
        try:
            yield name
        finally:
            ended.set()
            copying.join()
            with suppress(JudgeEngineError):  # The next run settles it.
                if _seal(shared, local):
                    (folder / _UNSETTLED).unlink()


def settle(settings: RunSettings, folder: Path) -> None:
    """Count what the workers of a killed run spent, and stop any that are still sending."""
    if not (file := folder / _UNSETTLED).exists():
        return
    name = file.read_text().strip()
    with closing(LocalLedger(folder / schema.LEDGER)) as local:
        settled = not name  # The run ended before it had workers.
        if name and is_address(settings.cache):
            with closing(open_store(settings.cache)) as store:
                settled = _seal(store.ledger(name), local)
        if not settled:
            doubt = (
                f"The last run in {folder} ended abruptly on a cluster, and this cache lacks its ledger. "
                f"The folder had counted ${local.total():.4g}, which may leave out that run's last seconds."
            )
            if settings.budget_usd is not None:
                raise InputError(
                    f"{doubt} Run once with that run's Valkey server as `cache`. "
                    f"If its data is gone, delete {file} to count on from this figure."
                )
            _log.warning(doubt)
    file.unlink()


def _seal(shared: SharedLedger, local: LocalLedger) -> bool:
    """False if the shared ledger is lost."""
    # Sealing forfeits what is reserved, so workers that are stopping first settle their calls.
    deadline = time.monotonic() + GRACE_S
    while shared.rivals("folder", busy=False) and time.monotonic() < deadline:
        time.sleep(0.05)
    shared.seal()
    local.post(final := shared.balances())
    return bool(final)
