from contextlib import closing

import pytest
from servers import wait_until

from judge_engine import InputError, JudgeEngineError
from judge_engine.config.run import RunSettings
from judge_engine.engine.backends import open_store
from judge_engine.engine.folder import settle, shared_ledger
from judge_engine.engine.ledger import LocalLedger
from judge_engine.runs import schema


def counted_usd(folder):
    with closing(LocalLedger(folder / schema.LEDGER)) as ledger:
        return ledger.total()


def test_spending_adds_up_over_servers_and_ends_with_its_run(start_valkey, tmp_path):
    first, second = start_valkey(), start_valkey()
    for number, server in enumerate([first, second, first], start=1):
        with closing(open_store(server.address)) as store:
            with shared_ledger(store, tmp_path) as name:
                assert store.ledger(name).post({f"worker-{number}": 1.0}) == number
                assert store.ledger(name).balance("worker-1") == 1
            with pytest.raises(JudgeEngineError, match="no longer holds"):
                store.ledger(name).post({"straggler": 1.0})
        settle(RunSettings(budget_usd=5), tmp_path)
        assert counted_usd(tmp_path) == number


def test_the_last_copy_stands_when_the_server_loses_its_data(start_valkey, tmp_path, caplog):
    server = start_valkey()
    with closing(open_store(server.address)) as store, shared_ledger(store, tmp_path) as name:
        store.ledger(name).post({"worker": 2.5})
        wait_until(lambda: (file := tmp_path / schema.LEDGER).exists() and "2.5" in file.read_text())
        server.command("FLUSHALL")
    with pytest.raises(InputError, match=r"counted \$2\.5"):
        settle(RunSettings(cache=server.address, budget_usd=5), tmp_path)
    settle(RunSettings(cache=server.address), tmp_path)
    assert "last seconds" in caplog.text
    assert counted_usd(tmp_path) == 2.5
