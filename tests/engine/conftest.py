import pytest

from judge_engine.engine import waiting


@pytest.fixture(autouse=True)
def _short_backoff(monkeypatch):
    monkeypatch.setattr(waiting, "FIRST_BACKOFF_S", 0.001)


@pytest.fixture
def cache(tmp_path):
    return tmp_path / "cache"


@pytest.fixture(params=["disk", "valkey"])
def either_cache(request, cache):
    return cache if request.param == "disk" else request.getfixturevalue("start_valkey")().address
