import shutil
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import anyio
import pytest
from scripted import Scripted, asks, judge, run

from judge_engine.engine.backends import open_store
from judge_engine.engine.engine import Engine
from judge_engine.errors import InputError, JudgeEngineError

pytestmark = pytest.mark.anyio


async def together(*runs):
    async with anyio.create_task_group() as group:
        for each in runs:
            group.start_soon(lambda awaitable: awaitable, each)


@pytest.mark.parametrize(
    ("options", "setting"),
    [(["--maxmemory-policy", "allkeys-lru"], "maxmemory-policy"), (["--appendonly", "no"], "appendonly")],
)
def test_a_server_that_could_lose_replies_is_refused(start_valkey, options, setting):
    with pytest.raises(InputError, match=f"`{setting}`"):
        Engine(start_valkey(*options).address)


def test_a_server_that_is_loading_is_waited_for(start_valkey):
    server = start_valkey("--key-load-delay", "2000", "--loading-process-events-interval-bytes", "1024")
    with closing(open_store(server.address)) as store:
        for number in range(1100):
            store.replies.put_many({str(number): b"{}"})
    server.kill()
    with ThreadPoolExecutor() as pool:
        pool.submit(server.start)
        with Engine(server.address, shared_ledger="run"):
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


def test_a_slow_holder_keeps_its_lease_and_a_dead_one_loses_it(start_valkey, monkeypatch):
    monkeypatch.setattr("judge_engine.engine.valkey.LEASE_S", 0.4)
    address = start_valkey().address
    with closing(open_store(address)) as slow, closing(open_store(address)) as dead:
        slow.claim(["slow"])
        dead.claim(["dead"])
        dead._closed.set()
        with closing(open_store(address)) as other:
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


async def test_engines_keep_one_budget_which_the_folder_remembers(start_valkey, tmp_path, cache):
    address, ledger, provider = start_valkey().address, tmp_path / "ledger", Scripted(latency=0.002)
    await run(cache, judge(provider), asks(100), ledger=ledger)
    options = {"budget_usd": 0.1, "shared_ledger": "run"}
    with Engine(address, ledger, **options):
        await together(*(run(address, judge(provider), asks(400, replicate=n), **options) for n in range(3)))
    assert 0.09 <= provider.billed <= 0.1
    with Engine(cache, ledger) as engine:
        assert engine.tally.total_cost_usd == pytest.approx(provider.billed)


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

    main, options = judge(provider, concurrency=8), {"budget_usd": 1, "shared_ledger": "run"}
    await together(restart(), *(run(server.address, main, asks(600), **options) for _ in range(2)))
    assert meanwhile[1] - meanwhile[0] <= 2 * 8
    again = await run(server.address, main, asks(600), **options)
    assert (len(provider.sent), len(again.verdicts)) == (600, 600)
    assert again.tally.total_cost_usd == pytest.approx(provider.billed)
