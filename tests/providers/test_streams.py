import json

import anyio
import pytest
from aiohttp import test_utils, web
from hypothesis import given
from hypothesis import strategies as st

from judge_engine.providers.events import splitter
from judge_engine.providers.records import ProviderError, Request, Usage
from judge_engine.simulation.service import Scripted
from judge_engine.simulation.streams import aws_frame

pytestmark = pytest.mark.anyio

TEXT = "Naïve 数学.\r\n\r\ndata: more\nSCORE: 7"
USAGE = {"choices": [], "usage": {"prompt_tokens": 10, "completion_tokens": 5}}
START = {"type": "message_start", "message": {"usage": {"input_tokens": 10, "output_tokens": 1}}}
WORDS = {"type": "content_block_delta", "delta": {"type": "text_delta", "text": "SCORE: 7"}}
OVERLOADED = {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}


def delta(reason=None, **fields):
    return {"choices": [{"delta": fields, "finish_reason": reason}]}


def sse(*events):
    return "".join(f"data: {each if isinstance(each, str) else json.dumps(each)}\n\n" for each in events)


def streamed(*events):
    return Scripted(200, sse(*events).encode(), headers={"content-type": "text/event-stream; charset=utf-8"})


async def test_a_stream_gives_what_a_whole_reply_gives(serve, ask, wire):
    server, deaf = serve(reply=lambda _: TEXT), serve(reply=lambda _: TEXT, streams=False)
    replies = [await ask(server, **wire), await ask(server, stream=False, **wire), await ask(deaf, **wire)]
    assert [seen.body.get("stream") for seen in server.requests] == [True, None]
    assert replies == [replies[0]] * 3
    assert (replies[0].text, replies[0].stop, replies[0].estimated) == (TEXT, "complete", False)


async def test_a_long_reply_outlasts_an_idle_limit_and_the_timeout(serve, ask, wire):
    server = serve(latency_s=0.6, idle_limit_s=0.3)
    assert (await ask(server, timeout_s=0.45, **wire)).stop == "complete"
    with pytest.raises(ProviderError) as caught:
        await ask(server, stream=False, **wire)
    assert (caught.value.kind, caught.value.maybe_billed) == ("connection", True)


@pytest.mark.parametrize(
    "settings", [{}, {"api": "responses"}, {"provider": "anthropic"}, {"provider": "bedrock", "region": "r"}]
)
async def test_a_stream_that_breaks_off_is_no_reply_and_may_be_billed(serve, ask, settings):
    with pytest.raises(ProviderError) as caught:
        await ask(serve(break_rate=1, reply=lambda _: "SCORE: 1\n" * 20), **settings)
    error = caught.value
    assert (error.action, error.kind, error.maybe_billed) == ("retry", "provider_error", True)


@pytest.mark.parametrize(
    ("provider", "events", "action", "billed"),
    [
        ("openai", [delta(content="SCORE: 1")], "retry", True),
        ("openai", [delta(content="SCORE: 1"), "[DONE]"], "retry", True),
        ("openai", [delta(content="SCORE: 1"), '{"choices": [{"de', delta("stop")], "retry", True),
        ("openai", [delta(content="SCORE: 1"), {"error": {"message": "Died"}}], "retry", True),
        ("openai", [{"error": {"message": "Later", "code": "429"}}], "slow_down", False),
        ("anthropic", [START, WORDS], "retry", True),
        ("anthropic", [START, WORDS, OVERLOADED], "slow_down", True),
        ("anthropic", [OVERLOADED], "slow_down", False),
    ],
)
async def test_a_stream_that_ends_without_its_reply(serve, ask, provider, events, action, billed):
    with pytest.raises(ProviderError) as caught:
        await ask(serve(script=[streamed(*events)]), provider=provider)
    assert (caught.value.action, caught.value.maybe_billed) == (action, billed)


async def test_an_error_event_of_the_responses_api_is_classified(serve, ask):
    event = {"type": "error", "code": "insufficient_quota", "message": "No credit"}
    with pytest.raises(ProviderError, match="No credit") as caught:
        await ask(serve(script=[streamed(event)]), api="responses")
    assert caught.value.action == "stop_judge"


async def test_a_reply_is_kept_when_only_its_usage_is_lost(serve, ask):
    reply = await ask(serve(script=[streamed(delta(content="SCORE: 7"), delta("stop"), '{"choi')]))
    assert (reply.text, reply.stop, reply.estimated) == ("SCORE: 7", "complete", True)


async def test_thinking_and_keep_alives_are_not_part_of_the_reply(serve, ask):
    thinking = {"type": "content_block_delta", "delta": {"type": "thinking_delta", "thinking": "SCORE: 1"}}
    end = {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": 5}}
    script = [
        streamed("ping", delta(reasoning_content="SCORE: 1"), delta(content="SCORE: 7"), USAGE, "[DONE]"),
        streamed(START, {"type": "ping"}, thinking, WORDS, end),
    ]
    server = serve(script=script)
    for provider in ("openai", "anthropic"):
        reply = await ask(server, provider=provider)
        assert (reply.text, reply.stop, reply.usage) == ("SCORE: 7", "complete", Usage(10, output=5))


async def test_a_streamed_refusal_is_one(serve, ask):
    reply = await ask(serve(script=[streamed(delta(refusal="I can"), delta("stop", refusal="not."), USAGE)]))
    assert (reply.stop, reply.detail) == ("refused", "I cannot.")


@pytest.mark.parametrize(
    ("status", "words", "field"),
    [
        (400, "Your organization must be verified to stream this model.", "stream"),
        (422, "stream_options: Extra inputs are not permitted", "stream_options"),
        (403, "Not authorized to perform: bedrock:InvokeModelWithResponseStream", "stream"),
        (400, "'max_tokens' is not supported with this model. Use 'max_completion_tokens'.", "max_tokens"),
    ],
)
async def test_what_a_server_turns_down_is_not_sent_again(serve, judge, status, words, field):
    server = serve(script=[Scripted(status, words)])
    async with judge(server) as provider:
        for _ in range(2):
            assert (await provider.complete(Request("Hello")))[0].stop == "complete"
    assert [field in seen.body for seen in server.requests] == [True, False, False]


async def test_a_bad_request_that_only_mentions_a_stream_changes_nothing(serve, judge):
    server = serve(script=[Scripted(400, "Cannot read: a stream of words")] * 2)
    async with judge(server) as provider:
        with pytest.raises(ProviderError):
            await provider.complete(Request("Hello"))
        await provider.complete(Request("Hello"))
    assert server.requests[-1].body["stream"]


@pytest.mark.parametrize("filler", [": keep-alive\n\n", sse(delta())])
async def test_a_stream_that_gets_nowhere_times_out(judge, filler):
    async def stuck(request):
        response = web.StreamResponse(headers={"content-type": "text/event-stream"})
        await response.prepare(request)
        for _ in range(200):
            await response.write(filler.encode())
            await anyio.sleep(0.02)
        return response

    app = web.Application()
    app.router.add_post("/{_:.*}", stuck)
    async with (
        test_utils.TestServer(app, host="127.0.0.1") as server,
        judge(base_url=str(server.make_url("/")), timeout_s=0.1) as provider,
    ):
        with pytest.raises(ProviderError, match="timeout_s"):
            await provider.complete(Request("Hello"))


@given(st.integers(1, 200), st.sampled_from(["\n", "\r\n", None]))
def test_events_do_not_depend_on_how_the_bytes_arrive(size, newline):
    events = [delta(content=TEXT), USAGE]
    if newline:
        text = ": hello\n\nevent: x\n" + sse(*events).replace(', "usage', ',\ndata:"usage')
        body, split = text.replace("\n", newline).encode(), splitter("text/event-stream")
    else:
        body, split = b"".join(map(aws_frame, events)), splitter("application/vnd.amazon.eventstream")
    found, rest = [], b""
    for start in range(0, len(body), size):
        whole, rest = split(rest + body[start : start + size])
        found += whole
    assert (list(map(json.loads, found)), rest) == (events, b"")
