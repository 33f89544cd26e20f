import random

import pytest
from scripted import SkippingLoop


@pytest.fixture
def anyio_backend():
    """Waits take no time."""
    return "asyncio", {"loop_factory": SkippingLoop}


@pytest.fixture(autouse=True)
def _seeded_jitter(monkeypatch):
    monkeypatch.setattr("judge_engine.engine.waiting.random", random.Random(0))


@pytest.fixture
def cache(tmp_path):
    return tmp_path / "cache"


@pytest.fixture(params=["disk", "valkey"])
def either_cache(request, cache):
    return cache if request.param == "disk" else request.getfixturevalue("start_valkey")().address
