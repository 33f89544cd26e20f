import anyio
import pytest
from aiohttp import test_utils, web

from judge_engine.providers.records import ProviderError, Request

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
