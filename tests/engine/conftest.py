import shutil
import socket
import subprocess

import pytest

from judge_engine.engine import waiting


@pytest.fixture(autouse=True)
def _short_backoff(monkeypatch):
    monkeypatch.setattr(waiting, "FIRST_BACKOFF_S", 0.001)


@pytest.fixture
def cache(tmp_path):
    return tmp_path / "cache"


class ValkeyServer:
    """A real server on a free loopback port, which a test may kill and start again."""

    def __init__(self, program, folder, options):
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            self.port = probe.getsockname()[1]
        self.address = f"valkey://127.0.0.1:{self.port}/0"
        self._command = [program, "--bind", "127.0.0.1", "--port", str(self.port), "--dir", str(folder)]
        self._command += ["--save", "", "--appendonly", "yes", *options]
        self.start()

    def start(self):
        self._process = subprocess.Popen(self._command, stdout=subprocess.PIPE, text=True)
        if not any("ready to accept" in line.lower() for line in self._process.stdout):
            pytest.fail("the server did not start")

    def kill(self):
        self._process.kill()
        self._process.wait()
        self._process.stdout.close()


@pytest.fixture
def start_valkey(tmp_path_factory):
    pytest.importorskip("valkey", reason="needs the valkey extra")
    program = shutil.which("valkey-server") or shutil.which("redis-server")
    if program is None:
        pytest.skip("needs valkey-server or redis-server on PATH")
    servers = []

    def start(*options):
        servers.append(ValkeyServer(program, tmp_path_factory.mktemp("valkey"), options))
        return servers[-1]

    yield start
    for server in servers:
        server.kill()


@pytest.fixture(params=["disk", "valkey"])
def either_cache(request, cache):
    return cache if request.param == "disk" else request.getfixturevalue("start_valkey")().address
