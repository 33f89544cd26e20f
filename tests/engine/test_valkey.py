import shutil
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from unittest.mock import Mock

import anyio
import pytest
from scripted import Scripted, asks, judge, run

from judge_engine import cache_stats, prune_cache
from judge_engine.engine.backends import open_store
from judge_engine.engine.engine import Engine
from judge_engine.errors import InputError, JudgeEngineError

pytestmark = pytest.mark.anyio


@pytest.fixture
def anyio_backend():
    """The server keeps real time."""
    return "asyncio"


async def together(*runs):
    async with anyio.create_task_group() as group:
        for each in runs:
            group.start_soon(lambda awaitable: awaitable, each)


def under_one_budget(address, budget_usd, spent_usd=0.0):
    with closing(open_store(address)) as store:
        store.ledger("run").open({"earlier": spent_usd})
    return {"budget_usd": budget_usd, "shared_ledger": "run"}


@pytest.mark.parametrize(
    ("options", "setting"),
    [
        (["--maxmemory-policy", "allkeys-lru"], "maxmemory-policy"),
        (["--appendonly", "no"], "appendonly"),
        (["--cluster-enabled", "yes", "--cluster-port", "{port}"], "cluster-enabled"),
    ],
)
def test_an_unfit_server_is_refused(start_valkey, free_tcp_port, options, setting):
    with pytest.raises(InputError, match=f"`{setting}`"):
        Engine(start_valkey(*(option.format(port=free_tcp_port) for option in options)).address)


@pytest.mark.parametrize(("setting", "value"), [("maxmemory", 1), ("min-replicas-to-write", 1)])
async def test_replies_in_hand_outlast_a_refusal_to_write(start_valkey, setting, value):
    server, provider = start_valkey("--maxmemory-policy", "volatile-lru"), Scripted(latency=0.005)

    async def refuse_for_a_while():
        while len(provider.sent) < 50:
            await anyio.sleep(0.001)
        server.command("CONFIG", "SET", setting, value)
        await anyio.sleep(0.3)
        assert len(provider.sent) < 300
        server.command("CONFIG", "SET", setting, 0)

    main = judge(provider, concurrency=8, requests_per_minute=1e6)
    await together(refuse_for_a_while(), run(server.address, main, asks(300)))
    assert len(provider.sent) == cache_stats(server.address).replies == 300


async def test_a_full_server_can_be_pruned(start_valkey):
    server = start_valkey()
    await run(server.address, judge(Scripted()), asks(5))
    server.command("CONFIG", "SET", "maxmemory", 1)
    assert (prune_cache(server.address, everything=True), cache_stats(server.address).replies) == (5, 0)


def test_listing_batches_does_not_fetch_their_notes(start_valkey):
    server = start_valkey()
    with closing(open_store(server.address)) as store:
        store.batches.put_many({"tag": bytes(10**6)})
        assert list(store.batches.keys()) == ["tag"]
    assert server.command("INFO")["total_net_output_bytes"] < 10**5


def test_a_scan_gives_a_repeated_key_once():
    pytest.importorskip("valkey", reason="needs the valkey extra")
    from judge_engine.engine.valkey import ValkeyTable

    server = Mock()
    server.do.side_effect = [(6, {b"a": b"", b"b": b""}), (1, {}), (0, {b"b": b"", b"c": b""})]
    assert list(ValkeyTable(server, "replies").keys()) == ["a", "b", "c"]


async def test_a_user_needs_only_the_documented_rights(start_valkey, monkeypatch):
    server = start_valkey()
    rights = "~judge-engine:* +@read +@write +@scripting +info +time +select"
    server.command("ACL", "SETUSER", "judge", "on", ">hunter2", *rights.split())
    monkeypatch.setenv("VALKEY_PASSWORD", "hunter2")
    address = f"valkey://judge@127.0.0.1:{server.port}/1"
    main, options = judge(Scripted(), requests_per_minute=1e6), under_one_budget(address, 1)
    assert len((await run(address, main, asks(3), **options)).verdicts) == 3


def test_a_server_that_is_loading_is_waited_for(start_valkey):
    server = start_valkey("--key-load-delay", "2000", "--loading-process-events-interval-bytes", "1024")
    with closing(open_store(server.address)) as store:
        for number in range(1100):
            store.replies.put_many({str(number): b"{}"})
    options = under_one_budget(server.address, 1)
    server.kill()
    with ThreadPoolExecutor() as pool:
        pool.submit(server.start)
        with Engine(server.address, **options):
            pass


def test_the_password_comes_from_the_environment_and_shows_nowhere(start_valkey, monkeypatch):
    address = start_valkey("--requirepass", "hunter2").address
    monkeypatch.setenv("VALKEY_PASSWORD", "hunter3")
    within = [address.replace("//", f"//:{password}@") for password in ("hunter2", "1/hunter2", "1#hunter2")]
    for wrong in (address, *within, f"{address}?password=hunter2"):
        with pytest.raises(InputError, match="VALKEY_PASSWORD") as raised:
            Engine(wrong)
        assert "hunter" not in str(raised.value)
    monkeypatch.setenv("VALKEY_PASSWORD", "hunter2")
    with Engine(address):
        pass


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl")
async def test_tls_checks_the_certificate(start_valkey, tmp_path, free_tcp_port):
    key, certificate = tmp_path / "key.pem", tmp_path / "cert.pem"
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
    names = ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate]
    subprocess.run([*command.split(), *names], check=True, capture_output=True)
    files = ["--tls-cert-file", certificate, "--tls-key-file", key]
    start_valkey("--tls-port", str(free_tcp_port), "--tls-auth-clients", "no", *files)
    address = f"valkeys://127.0.0.1:{free_tcp_port}/0"
    with pytest.raises(JudgeEngineError, match="certificate"):
        Engine(address)
    assert len((await run(f"{address}?ssl_ca_certs={certificate}", judge(Scripted()), asks(3))).verdicts) == 3


def test_a_wrong_address_is_reported_at_once(start_valkey, cache):
    (server := start_valkey()).kill()
    with pytest.raises(JudgeEngineError, match="Cannot reach"):
        Engine(server.address)
    for wrong in (
        "valkey://127.0.0.1:port",
        f"redis://127.0.0.1:{server.port}",
        f"{server.address}?colour=red",
        f"{server.address}db",
    ):
        with pytest.raises(InputError, match="`cache`"):
            Engine(wrong)
    with pytest.raises(InputError, match="valkey://"):
        Engine(cache, shared_ledger="run")


def test_a_slow_holder_keeps_its_lease_and_a_dead_one_loses_it(start_valkey):
    from judge_engine.engine.valkey import ValkeyStore

    address = start_valkey().address
    with closing(ValkeyStore(address, 0.4)) as slow, closing(ValkeyStore(address, 0.4)) as dead:
        slow.claim(["slow"])
        dead.claim(["dead"])
        dead._closed.set()
        with closing(ValkeyStore(address, 0.4)) as other:
            seen = []
            for _ in range(12):
                seen.append(other.claim(["slow", "dead"]))
                time.sleep(0.1)
    assert (seen[0], seen[-1]) == ([], ["dead"])


async def test_engines_share_one_quota(start_valkey):
    address, times = start_valkey().address, []
    main = judge(Scripted(lambda name: times.append(time.monotonic())), requests_per_minute=12_000)
    await together(*(run(address, main, asks(100, replicate=each)) for each in range(3)))
    assert len(times) == 300
    assert times[-1] - times[0] >= 300 / 200 - 0.55


async def test_engines_keep_one_budget(start_valkey):
    address, provider = start_valkey().address, Scripted(latency=0.002)
    options = under_one_budget(address, 1.1, spent_usd=1)
    await together(*(run(address, judge(provider), asks(400, replicate=n), **options) for n in range(3)))
    assert 0.09 <= provider.billed <= 0.1
    with closing(open_store(address)) as store:
        store.ledger("run").seal()
        assert sum(store.ledger("run").balances().values()) == pytest.approx(1 + provider.billed)
        assert store.ledger("other").balances() == {}


@pytest.mark.parametrize("command", [["FLUSHALL"], ["DEL", "judge-engine:ledger:run:total"]])
async def test_an_emptied_or_sealed_ledger_stops_the_spending(start_valkey, command):
    server = start_valkey()

    def lose_midway(name):
        if name == "300":
            server.command(*command)

    provider = Scripted(lose_midway)
    with pytest.raises(JudgeEngineError, match="no longer holds"):
        await run(server.address, judge(provider), asks(2000), **under_one_budget(server.address, 0.1))
    assert provider.billed <= 0.1


async def test_a_restart_loses_nothing(start_valkey):
    server, provider, meanwhile = start_valkey(), Scripted(latency=0.005), []

    async def restart():
        while len(provider.sent) < 200:
            await anyio.sleep(0.001)
        server.kill()
        meanwhile.append(len(provider.sent))
        await anyio.sleep(0.5)
        meanwhile.append(len(provider.sent))
        server.start()

    main, options = judge(provider, concurrency=8), under_one_budget(server.address, 1)
    await together(restart(), *(run(server.address, main, asks(600), **options) for _ in range(2)))
    assert meanwhile[1] - meanwhile[0] <= 2 * 8
    again = await run(server.address, main, asks(600), **options)
    assert (len(provider.sent), len(again.verdicts)) == (600, 600)
    assert again.tally.total_cost_usd == pytest.approx(provider.billed)
