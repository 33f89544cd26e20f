import gzip

import anyio
import pytest
from aiohttp import test_utils, web

from judge_engine.providers.records import ProviderError, Request
from judge_engine.simulation.service import Scripted

pytestmark = pytest.mark.anyio


async def test_the_timeout_bounds_a_whole_reply_but_only_the_silences_of_a_download(judge):
    async def trickle(request):
        response = web.StreamResponse()
        await response.prepare(request)
        for _ in range(12):
            await response.write(b"\n")
            await anyio.sleep(0.05)
        return response

    app = web.Application()
    app.router.add_route("*", "/{_:.*}", trickle)
    async with (
        test_utils.TestServer(app, host="127.0.0.1") as server,
        judge(provider="anthropic", base_url=str(server.make_url("/")), timeout_s=0.5) as provider,
    ):
        assert [result async for result in provider.batches.results("batch")] == []
        with pytest.raises(ProviderError, match="timeout_s"):
            await provider.complete(Request("Hello"))


async def test_a_request_states_its_host_and_length(serve, ask):
    await ask(server := serve())
    headers = server.requests[0].headers
    assert headers.keys() >= {"host", "content-length"}
    assert headers["content-type"] == "application/json"


async def test_a_compressed_reply_is_read(serve, ask):
    body = b'{"choices": [{"message": {"content": "SCORE: 7"}, "finish_reason": "stop"}]}'
    server = serve(script=[Scripted(200, gzip.compress(body), headers={"content-encoding": "gzip"})])
    assert (await ask(server)).text == "SCORE: 7"


async def test_a_failed_handshake_stops_the_judge_and_is_not_billed(serve, ask, wire):
    with pytest.raises(ProviderError) as caught:
        await ask(None, base_url=serve().url.replace("http:", "https:"), **wire)
    assert (caught.value.action, caught.value.maybe_billed) == ("stop_judge", False)


async def test_more_calls_are_in_flight_than_the_clients_usual_hundred(serve, judge):
    server = serve(latency_s=60, streams=False)
    async with judge(server) as provider, anyio.create_task_group() as calls:
        for _ in range(120):
            calls.start_soon(provider.complete, Request("Hello"))
        with anyio.fail_after(30):
            while server.calls < 120:
                await anyio.sleep(0.01)
        calls.cancel_scope.cancel()
