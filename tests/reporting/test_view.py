"""`judge-engine view`: whom it answers, and what it leaves alone."""

import shutil
import signal
import subprocess
import sys
from pathlib import Path
from urllib.parse import urlsplit

import httpx2
import pytest

from judge_engine import InputError, open_run, viewing

EVERYTHING = {"terms": [["all", ""]]}


@pytest.fixture
def folder(tmp_path):
    return Path(shutil.copytree(Path(__file__).parents[1] / "formats/1/run", tmp_path / "run"))


@pytest.fixture(scope="module")
def client():
    with httpx2.Client(trust_env=False) as client:
        yield client


def test_nothing_is_served_without_the_token_or_under_another_name(folder, client):
    with viewing(folder) as address:
        base, parts = address.rpartition("/")[0], urlsplit(address)
        assert parts.hostname == "127.0.0.1"
        origin, token = base.rsplit("/", 1)
        for start in (origin, f"{origin}/{token[:-1]}", f"{origin}/{token}x", f"{origin}/é"):
            for path in ("", "judgments.html", "report.html", "list", "judgments"):
                refused = client.get(f"{start}/{path}")
                assert refused.status_code == 403
                assert token not in refused.text
        for host, status in {"example.com": 403, "localhost.example.com": 403, "localhost:9000": 200}.items():
            assert client.post(f"{base}/list", json=EVERYTHING, headers={"Host": host}).status_code == status
        assert client.get(f"{base}/texts.parquet").status_code == 404
        assert client.get(address).headers["Cache-Control"] == "no-store"
    with viewing(folder) as again:
        assert token not in again


def test_bad_input_gets_a_reason(folder, client, tmp_path):
    with viewing(folder) as address:
        base = address.rpartition("/")[0]
        assert "terms" in client.post(f"{base}/list", json={"terms": []}).text
        assert "`judge-engine report DIR` builds it" in client.get(f"{base}/report.html").text
        assert client.post(f"{base}/judgments", json=["no-such"]).json()["columns"]["id"] == []
        with (
            pytest.raises(InputError, match="Cannot listen on port"),
            viewing(folder, port=urlsplit(base).port),
        ):
            pass
    with pytest.raises(InputError, match=r"has no manifest\.json"), viewing(tmp_path):
        pass


def test_results_that_a_run_replaces_are_read_anew(folder, client):
    judgments = open_run(folder).judgments
    with viewing(folder) as address:
        base = address.rpartition("/")[0]
        assert client.post(f"{base}/list", json=EVERYTHING).json()["count"] == judgments.height
        judgments.tail(2).write_parquet(folder / "judgments.parquet")
        last = client.post(f"{base}/judgments", json=[judgments["id"][-1]]).json()["columns"]
        assert last["reply"] == [judgments["reply"][-1]]


def test_the_command_prints_its_address_and_writes_nothing(folder, client, tmp_path, monkeypatch):
    def files():
        return {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")}

    monkeypatch.setenv("JUDGE_ENGINE_HOME", str(tmp_path / "home"))
    before, command = files(), [sys.executable, "-m", "judge_engine", "view", folder]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as view:
        try:
            address = view.stdout.readline().strip()
            assert "Sensitive." in client.get(address).text
            found = client.post(address.replace("judgments.html", "list"), json=EVERYTHING | {"search": "e"})
            assert found.json()["count"]
            view.send_signal(signal.SIGINT)
            assert "Traceback" not in view.communicate(timeout=30)[1]
        finally:
            view.kill()
    assert files() == before
