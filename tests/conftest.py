import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings
from servers import ValkeyServer
from studies import Lab

from judge_engine.simulation.corpus import generate

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared():
    """The folder of public data sets that lies beside some checkouts."""
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("needs the public data sets in ../shared/data")
    return folder


@pytest.fixture(scope="session", autouse=True)
def _private_environment(tmp_path_factory):
    """No test sees the user's keys or writes to their index of logs."""
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.startswith(("OPENAI_", "ANTHROPIC_", "AZURE_OPENAI_")):
                patch.delenv(name)
        patch.setenv("JUDGE_ENGINE_HOME", str(tmp_path_factory.mktemp("home")))
        yield


@pytest.fixture
def lab(tmp_path):
    return Lab(tmp_path)


@pytest.fixture(scope="session")
def planted():
    """Sixteen simulated models over two half-years, in one domain, with a known capability."""
    return generate(models=16, items=80, domains=("maths",))


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture(scope="session")
def cli():
    """Run the real command in a process of its own, and check its exit code."""

    def run(*arguments, code=0, **options):
        command = [sys.executable, "-m", "judge_engine", *map(str, arguments)]
        options.setdefault("input", "")
        done = subprocess.run(command, capture_output=True, text=True, timeout=300, **options)
        assert done.returncode == code, done.stdout + done.stderr
        assert "Traceback" not in done.stderr
        return done

    return run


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
