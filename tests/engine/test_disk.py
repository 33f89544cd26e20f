import asyncio
import os
import pickle
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

import anyio
import diskcache
import pytest
from scripted import Scripted, asks, judge, run

from judge_engine import InputError, JudgeEngineError, cache_stats, export_cache, import_cache, prune_cache
from judge_engine.engine.disk import DiskStore, DiskTable
from judge_engine.engine.maintenance import forget_batches
from judge_engine.engine.store import patiently


def test_a_new_table_is_a_diskcache_that_writes_ahead_and_never_evicts(tmp_path):
    with closing(DiskTable(tmp_path)) as table:
        table.put_many({"key": b"value"})
        assert (tmp_path / "cache.db-wal").stat().st_size
    with diskcache.Cache(tmp_path) as library:
        assert (library["key"], len(library), library.eviction_policy) == (b"value", 1, "none")
        assert library.check() == []


def test_many_may_create_one_cache_at_once(tmp_path):
    def claim(folder):
        with closing(DiskStore(folder)) as store:
            store.replies.put_many(dict.fromkeys(store.claim(["key"]), b"{}"))

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(claim, [tmp_path / str(number // 6) for number in range(30)]))
    with closing(DiskStore(tmp_path / "4")) as store:
        assert list(store.replies.keys()) == ["key"]


def test_a_folder_is_never_swapped_for_the_one_that_a_variable_names(tmp_path, monkeypatch):
    monkeypatch.setenv("PLACE", "elsewhere")
    with pytest.raises(InputError, match="environment variable"):
        DiskStore(tmp_path / "$PLACE")
    assert not list(tmp_path.iterdir())


def test_settings_in_the_file_turn_on_no_eviction(tmp_path):
    DiskTable(tmp_path).close()
    diskcache.Cache(tmp_path, eviction_policy="least-recently-stored", size_limit=1, cull_limit=10).close()
    with closing(DiskTable(tmp_path)) as table:
        table.put_many({str(number): bytes(50_000) for number in range(20)})
        assert len(list(table.keys())) == 20
    assert not list(tmp_path.rglob("*.val"))


def test_nothing_planted_in_a_cache_is_unpickled_or_obeyed(cache, tmp_path):
    class Trap:
        def __init__(self, padding=""):
            self.padding = padding

        def __reduce__(self):
            return open, (str(tmp_path / "sprung"), "w"), None, None, iter([("padding", self.padding)])

    provider = Scripted()
    keys = [f"{outcome.key}-0" for *_, outcome in anyio.run(run, cache, judge(provider), asks(4)).outcomes]
    (tmp_path / "decoy").mkdir()
    for table in ("replies", "batches", "holders"):
        with diskcache.Cache(cache / table) as library:
            # In a row, in a file beside the database, as plain bytes, and as a key.
            library[keys[0]], library[keys[1]] = Trap(), Trap("x" * 50_000)
            library[keys[2]], library[Trap()] = pickle.dumps(Trap()), b"{}"
        with closing(sqlite3.connect(cache / table / "cache.db", isolation_level=None)) as db:
            db.execute("INSERT INTO Settings VALUES ('_directory', ?)", [str(tmp_path / "decoy")])

    assert cache_stats(cache).replies == export_cache(cache, tmp_path / "export") == 1
    assert import_cache(cache, tmp_path / "export") == 0
    with pytest.raises(JudgeEngineError, match="prune --open-batches"):
        anyio.run(run, cache, judge(provider), asks(4))
    assert forget_batches(cache) == 1
    assert len(anyio.run(run, cache, judge(provider), asks(4)).verdicts) == 4
    assert (len(provider.sent), prune_cache(cache, everything=True)) == (4 + 3, 4)
    assert not (tmp_path / "sprung").exists()
    assert not list((tmp_path / "decoy").iterdir())


def test_a_damaged_or_foreign_database_is_named(tmp_path):
    diskcache.Cache(tmp_path).close()
    with pytest.raises(InputError, match="format 0"):
        DiskTable(tmp_path)
    (tmp_path / "cache.db").write_bytes(b"not a database" * 100)
    with pytest.raises(JudgeEngineError, match="Restore it"):
        DiskTable(tmp_path)


def test_a_run_that_holds_the_database_is_waited_for_aloud(tmp_path, caplog):
    with closing(DiskTable(tmp_path)) as table, closing(sqlite3.connect(tmp_path / "cache.db")) as suspended:
        suspended.execute("BEGIN IMMEDIATE")

        async def write():
            asyncio.get_running_loop().call_soon(suspended.rollback)
            await patiently(lambda: table.put_many({"key": b"value"}))

        anyio.run(write)
        assert table.get_many(["key"]) == {"key": b"value"}
    assert "Another run has locked the cache" in caplog.text


AS_A_USER = """
import os, signal, sys, anyio
from scripted import Scripted, asks, judge, run

def script(name):
    if name == sys.argv[3]:
        os.kill(os.getpid(), signal.SIGKILL)

anyio.run(run, sys.argv[1] + "-warm-up", judge(Scripted()), asks(1))  # Imports need root's rights.
os.setgroups([4000]), os.setgid(int(sys.argv[2])), os.setuid(int(sys.argv[2])), os.umask(0o022)
print(len(anyio.run(run, sys.argv[1], judge(Scripted(script)), asks(30)).verdicts))
"""


@pytest.mark.skipif(not hasattr(os, "getuid") or os.getuid(), reason="needs root, to act as two users")
def test_two_users_of_a_group_writable_cache_never_lock_each_other_out():
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    with TemporaryDirectory() as scratch:
        Path(scratch).chmod(0o755)
        (cache := Path(scratch, "cache")).mkdir()
        os.chown(cache, 4001, 4000)
        cache.chmod(0o775)
        for user, killed_at, code in ((4002, "9", -9), (4001, "20", -9), (4002, "", 0)):
            command = [sys.executable, "-c", AS_A_USER, cache, str(user), killed_at]
            done = subprocess.run(command, capture_output=True, text=True, env=environment, timeout=60)
            assert done.returncode == code, done.stderr
    assert done.stdout == "30\n"
