import time

import pytest
from aiohttp import web

from judge_engine.providers.records import ProviderError, Request
from judge_engine.simulation.service import Scripted

pytestmark = pytest.mark.anyio


def echo(prompt):
    return prompt


async def submit(provider, count, tag="tag"):
    # U+2028 ends a line for some readers of JSON Lines.
    lines = [provider.batches.encode(f"{n:064x}", Request(f"Number\u2028{n}")) for n in range(count)]
    return await provider.batches.submit(lines, tag)


async def collect(provider, batch_id):
    return {int(key, 16): outcome async for key, outcome in provider.batches.results(batch_id)}


async def test_results_are_joined_by_key_and_cost_half(serve, judge, wire):
    async with judge(serve(reply=echo), price={"input": 2, "output": 10}, **wire) as provider:
        batch_id = await submit(provider, 20)
        assert await provider.batches.finished(batch_id)
        replies = await collect(provider, batch_id)
        live, _ = await provider.complete(Request("Number\u20287"))
    assert list(replies) != sorted(replies)
    assert {n: reply.text for n, reply in replies.items()} == {n: f"Number\u2028{n}" for n in range(20)}
    assert (replies[7].usage, replies[7].cost_usd, replies[7].batch) == (live.usage, live.cost_usd / 2, True)


async def test_an_expired_batch_gives_what_it_finished(serve, judge, wire):
    script = [Scripted(400, "prompt is too long"), Scripted(500)]
    async with judge(serve(batch_expires_after=7, script=script), **wire) as provider:
        outcomes = await collect(provider, await submit(provider, 10))
    assert sorted(outcomes) == list(range(7))
    assert (outcomes.pop(0).kind, outcomes.pop(1).action) == ("overflow", "retry")
    assert {reply.stop for reply in outcomes.values()} == {"complete"}


async def test_a_garbled_result_costs_none_of_the_others(serve, judge):
    server = serve()
    async with judge(server) as provider:
        batch_id = await submit(provider, 3)
        name = server.batches[batch_id].ended["output_file_id"]
        server.files[name] = b'{"custom_id": "9", "error": null}\n' + server.files[name][1:]
        assert [reply.stop for reply in (await collect(provider, batch_id)).values()] == ["complete"] * 2


async def test_a_running_batch_is_found_again_among_many(serve, judge, wire):
    since = time.time()
    async with judge(serve(batch_s=600), **wire) as provider:
        lost = await submit(provider, 3, "lost")
        for _ in range(101):
            await submit(provider, 1)
        assert await provider.batches.find("lost", since, 3) == [lost]
        assert await provider.batches.find("lost", since + 3600, 3) == []
        assert not await provider.batches.finished(lost)


async def test_deleting_leaves_nothing_and_may_be_repeated(serve, judge, wire):
    server = serve(batch_expires_after=1)
    async with judge(server, **wire) as provider:
        batch_id = await submit(provider, 2)
        for _ in range(2):
            await provider.batches.delete(batch_id)
    assert not server.files
    assert wire["provider"] == "openai" or not server.batches


async def test_a_batch_that_overfills_the_queue_tells_its_limit(serve, judge):
    server = serve(batch_queue_tokens=1000, batch_s=600)
    async with judge(server) as provider:
        taken, rejected = await submit(provider, 200), await submit(provider, 200)
        assert [await provider.batches.finished(batch_id) for batch_id in (taken, rejected)] == [False, True]
        with pytest.raises(ProviderError, match="Enqueued token limit reached") as caught:
            await collect(provider, rejected)
    assert (caught.value.kind, caught.value.quota.queued_tokens) == ("batch_failed", 1000)
    assert server.billed.calls == 200


async def test_errors_of_the_batch_api_are_provider_errors(serve, judge, wire):
    async with judge(serve(), **wire) as provider:
        with pytest.raises(ProviderError, match="No such object"):
            await provider.batches.finished("missing")


async def test_a_refused_submission_leaves_no_upload(serve, judge, wire):
    server = serve()
    async with judge(server, **wire) as provider:
        with pytest.raises(ProviderError, match="custom_id") as caught:
            await provider.batches.submit([provider.batches.encode("twice", Request("Hi"))] * 2, "tag")
    assert not caught.value.maybe_billed
    assert not server.files


async def test_a_server_error_on_submission_may_have_made_a_batch(serve, judge, wire, monkeypatch):
    def fail(*_):
        raise web.HTTPInternalServerError

    monkeypatch.setattr("judge_engine.simulation.batches._run", fail)
    async with judge(serve(), **wire) as provider:
        with pytest.raises(ProviderError) as caught:
            await submit(provider, 1)
    assert caught.value.maybe_billed
