from contextlib import ExitStack

import pytest

from judge_engine.config.judge import JudgeSettings
from judge_engine.providers.endpoints import ENDPOINTS
from judge_engine.providers.records import Request
from judge_engine.providers.registry import make_provider
from judge_engine.simulation.server import serving


@pytest.fixture
def serve():
    """Start a simulated server that lasts until the test ends."""
    with ExitStack() as stack:
        yield lambda **options: stack.enter_context(serving(**options))


@pytest.fixture(params=["chat", "responses", "anthropic"])
def wire(request):
    """The settings that choose each generating API in turn."""
    if request.param == "anthropic":
        return {"provider": "anthropic"}
    return {"provider": "openai", "api": request.param}


@pytest.fixture
def judge():
    def make(server=None, **settings):
        place = {"base_url": server.url} if server else {}
        return make_provider(JudgeSettings(**{"provider": "openai", "model": "m", **place, **settings}))

    return make


@pytest.fixture
def ask(judge):
    """One request through a provider of its own, and the reply."""

    async def send(server, request="SCORE: <a number from 1 to 10>", **settings):
        async with judge(server, **settings) as provider:
            reply, _ = await provider.complete(Request(request) if isinstance(request, str) else request)
        return reply

    return send


@pytest.fixture
def as_vendor(monkeypatch):
    """Let a loopback server stand where a vendor's own endpoint would."""

    def move(provider, server):
        url = server.url.removesuffix("/v1")
        monkeypatch.setitem(ENDPOINTS, provider, ENDPOINTS[provider]._replace(url=lambda _: url))

    return move
