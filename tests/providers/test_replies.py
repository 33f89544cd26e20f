from array import array
from base64 import b64decode

import msgspec
import pytest
from aiohttp import test_utils, web
from anthropic.types import MessageCreateParams
from openai.types.chat import CompletionCreateParams
from openai.types.responses import ResponseCreateParams
from pydantic import TypeAdapter

from judge_engine.providers.records import ProviderError, Quota, Request, Usage
from judge_engine.simulation.judge import answer, embed
from judge_engine.simulation.service import Scripted

pytestmark = pytest.mark.anyio

PRICE = {"input": 2, "cache_write": 2.5, "cache_read": 0.2, "output": 10}
SCHEMA = {
    "type": "object",
    "properties": {"score": {"type": "number", "minimum": 1, "maximum": 10}},
    "required": ["score"],
    "additionalProperties": False,
}
TOKENS = {"input_tokens": 10, "output_tokens": 5}


def chat(finish_reason="stop", usage=None, **message):
    choice = {"message": {"content": "SCORE: 7", **message}, "finish_reason": finish_reason}
    return {"choices": [choice], "usage": usage or {"prompt_tokens": 10, "completion_tokens": 5}}


async def test_the_reply_and_usage_are_the_servers(serve, ask, wire):
    server = serve()
    reply = await ask(server, Request("Rate é. SCORE: 1", system="Be fair."), **wire)
    assert reply.text == answer("m", "Be fair.\n\nRate é. SCORE: 1")
    assert reply.usage == Usage(input=server.billed.input, output=server.billed.output)
    assert (reply.model, reply.stop, reply.cost_usd) == ("m (simulated)", "complete", None)


async def test_the_simulated_provider_answers_as_its_server_does(serve, ask):
    here, there = await ask(None, provider="simulated"), await ask(serve())
    assert (here.text, here.usage, here.cost_usd) == (there.text, there.usage, 0)
    priced = await ask(None, provider="simulated", price=PRICE, max_output_tokens=3)
    assert (priced.stop, priced.cost_usd) == ("cut_off", pytest.approx((8 * 2 + 3 * 10) / 1e6))


async def test_bodies_agree_with_the_sdks_types(serve, ask, wire):
    server = serve()
    request = Request("Start. End.", system="Be fair.", schema=SCHEMA, shared_chars=6)
    reply = await ask(server, request, model="gpt-5.6", reasoning_effort="low", **wire)
    assert 1 <= msgspec.json.decode(reply.text)["score"] <= 10
    shapes = {"chat": CompletionCreateParams, "responses": ResponseCreateParams, None: MessageCreateParams}
    body = server.requests[0].body
    # Validation drops unknown fields, so any difference is a field that the API does not have.
    adapter = TypeAdapter(shapes[wire.get("api")])
    assert msgspec.to_builtins(adapter.validate_python(body), enc_hook=list) == body
    assert '"low"' in msgspec.json.encode(body).decode()


@pytest.mark.parametrize(
    ("settings", "fields"),
    [
        ({}, {"max_tokens": 4096}),
        (
            {"model": "gpt-4o", "temperature": 0},
            {"max_completion_tokens": 4096, "store": False, "temperature": 0},
        ),
        ({"api": "responses"}, {"max_output_tokens": 4096, "store": False}),
        ({"provider": "anthropic", "max_output_tokens": 64_000}, {"max_tokens": 64_000}),
        (
            {"api": "responses", "reasoning_effort": "low", "extra_body": {"reasoning": {"summary": "auto"}}},
            {"max_output_tokens": 4096, "store": False, "reasoning": {"effort": "low", "summary": "auto"}},
        ),
    ],
)
async def test_only_what_is_set_is_sent(serve, ask, settings, fields):
    server = serve()
    await ask(server, stream=False, **settings)
    body = server.requests[0].body
    assert {name: body[name] for name in body.keys() - {"model", "messages", "input"}} == fields


async def test_each_token_is_in_one_price_class(serve, judge, wire):
    text, server = "a" * 40_000 + "b" * 40, serve(reply=lambda _: "c" * 2000)
    async with judge(server, model="gpt-5.6", price=PRICE, **wire) as provider:
        first, second = [(await provider.complete(Request(text, shared_chars=40_000)))[0] for _ in range(2)]
    assert (first.usage, first.cost_usd) == (Usage(10, 0, 10_000, 500), pytest.approx(0.03002))
    assert (second.usage, second.cost_usd) == (Usage(10, 10_000, 0, 500), pytest.approx(0.00702))


async def test_text_that_is_sent_once_is_not_written_to_the_prompt_cache(serve, ask, wire):
    server = serve()
    await ask(server, "a" * 40_000, model="gpt-5.6", **wire)
    assert server.billed.cache_write == 0
    body = server.requests[0].body
    assert wire["provider"] == "anthropic" or body["prompt_cache_options"] == {"mode": "explicit"}


@pytest.mark.parametrize(
    ("provider", "model", "shortest"),
    [
        ("openai", "gpt-5.6-sol", 1024),
        ("openai", "openai/gpt-6", 1024),
        ("openai", "prod-GPT-5-6", 1024),
        ("openai", "gpt-5.5", None),
        ("openai", "gpt-5-2025-08-07", None),
        ("openai", "gpt-35-turbo", None),
        ("anthropic", "claude-haiku-4-5", 4096),
        ("anthropic", "claude-sonnet-5", 1024),
        ("anthropic", "claude-opus-5", 512),
    ],
)
def test_the_shortest_prefix_worth_marking(judge, provider, model, shortest):
    caches = judge(provider=provider, model=model).caches_prefix
    assert next(filter(caches, range(5000)), None) == shortest


async def test_a_cap_spent_on_reasoning_is_a_billed_cut_off(serve, ask, wire):
    reply = await ask(serve(only_reasons=True), max_output_tokens=100, **wire)
    assert (reply.text, reply.stop, reply.usage.output, reply.usage.reasoning) == ("", "cut_off", 100, 100)


@pytest.mark.parametrize(
    ("settings", "body", "stop", "detail"),
    [
        ({}, chat(content=None, refusal="I cannot."), "refused", "I cannot."),
        ({}, chat("content_filter"), "refused", "content_filter"),
        ({}, chat("something_new"), "provider_error", "something_new"),
        *(({}, chat(reason), "complete", "") for reason in ("eos_token", "end_turn", "end", "STOP")),
        ({}, chat("MAX_TOKENS"), "cut_off", "MAX_TOKENS"),
        ({}, chat("content_filter: PROHIBITED_CONTENT"), "refused", "PROHIBITED_CONTENT"),
        (
            {"api": "responses", "max_output_tokens": 5},
            {"status": "completed", "usage": TOKENS},
            "cut_off",
            "",
        ),
        ({}, chat("model_length"), "cut_off", "model_length"),
        ({}, chat(None), "complete", ""),
        ({"max_output_tokens": 5}, chat(None), "cut_off", ""),
        ({}, chat() | {"usage": {"prompt_tokens": 10.0, "completion_tokens": 5.0}}, "complete", ""),
        (
            {},
            chat() | {"error": {"code": 502, "message": "Upstream died"}},
            "provider_error",
            "Upstream died",
        ),
        (
            {"api": "responses"},
            {
                "status": "incomplete",
                "incomplete_details": {"reason": "reasoning_deadline_exceeded"},
                "usage": TOKENS,
            },
            "provider_error",
            "reasoning_deadline_exceeded",
        ),
        (
            {"api": "responses"},
            {"status": "failed", "error": {"code": "bio_policy", "message": "Blocked"}, "usage": TOKENS},
            "refused",
            "Blocked",
        ),
        (
            {"api": "responses"},
            {
                "status": "completed",
                "output": [{"content": [{"type": "refusal", "refusal": "No."}]}],
                "usage": TOKENS,
            },
            "refused",
            "No.",
        ),
        (
            {"provider": "anthropic"},
            {"stop_reason": "schema_enforcement_failed", "usage": TOKENS},
            "provider_error",
            "schema_enforcement_failed",
        ),
    ],
)
async def test_stops(serve, ask, settings, body, stop, detail):
    reply = await ask(serve(script=[Scripted(200, body)]), **settings)
    assert (reply.stop, reply.usage) == (stop, Usage(input=10, output=5))
    assert detail in reply.detail


@pytest.mark.parametrize(("category", "output", "cost"), [("cyber", 0, 0), ("bio", 0, 20), ("cyber", 1, 30)])
async def test_an_anthropic_refusal_is_billed_by_category(serve, ask, category, output, cost):
    usage = {"input_tokens": 10, "output_tokens": output}
    body = {"content": [], "stop_reason": "refusal", "stop_details": {"category": category}, "usage": usage}
    reply = await ask(serve(script=[Scripted(200, body)]), provider="anthropic", price=PRICE)
    assert (reply.stop, reply.detail) == ("refused", f"refusal: {category}")
    assert reply.cost_usd == pytest.approx(cost / 1e6)


async def test_half_a_usage_is_not_taken_for_a_free_reply(serve, ask):
    reply = await ask(serve(script=[Scripted(200, chat() | {"usage": {"prompt_tokens": 10}})]))
    assert reply.estimated
    assert reply.usage.output > 0


async def test_a_judges_thinking_is_not_part_of_its_reply(serve, ask):
    blocks = [{"type": "thinking", "thinking": "SCORE: 1"}, {"type": "text", "text": "SCORE: 7"}]
    bodies = [chat(reasoning="SCORE: 1"), {"content": blocks, "stop_reason": "end_turn", "usage": TOKENS}]
    server = serve(script=[Scripted(200, body) for body in bodies])
    assert [(await ask(server, provider=name)).text for name in ("openai", "anthropic")] == ["SCORE: 7"] * 2


async def test_commentary_is_not_part_of_the_reply(serve, ask):
    output = [
        {"type": "message", "phase": phase, "content": [{"type": "output_text", "text": text}]}
        for phase, text in [("commentary", "SCORE: 1"), ("final_answer", "SCORE: 7")]
    ]
    server = serve(script=[Scripted(200, {"status": "completed", "output": output, "usage": TOKENS})])
    assert (await ask(server, api="responses")).text == "SCORE: 7"


@pytest.mark.parametrize(
    ("asked", "served", "factor"), [(None, "priority", 2), ("priority", "default", 1), ("flex", None, 0.5)]
)
def test_a_call_is_priced_by_the_tier_that_served_it(judge, asked, served, factor):
    provider = judge(model="gpt-5.6", extra_body={"service_tier": asked} if asked else {})
    reply = provider.read(msgspec.json.encode(chat() | {"service_tier": served}), Request(""))
    assert reply.cost_usd == pytest.approx(factor * judge(model="gpt-5.6").cost(reply.usage))


async def test_half_an_emoji_is_replaced_both_ways(serve, ask):
    body = msgspec.json.encode(chat(content="HALF 😀 SCORE: 7")).replace(b"HALF", rb"\ud83d")
    server = serve(script=[Scripted(200, body)])
    assert (await ask(server, "cut \ud83d")).text == "\ufffd 😀 SCORE: 7"
    assert server.requests[0].text == "cut \ufffd"


async def test_silent_truncation_is_noticed(serve, ask, wire):
    server = serve(context_tokens=2048, truncate=True)
    assert (await ask(server, "word " * 5000, **wire)).stop == "truncated_input"
    # A run of one character is few tokens to a real tokenizer.
    assert (await ask(server, "-" * 100_000, **wire)).stop == "complete"


@pytest.mark.parametrize("tells", [True, False])
async def test_dense_text_that_loses_little_is_noticed(serve, ask, wire, tells):
    """It has few spaces and few characters a token, as an agent's log has."""
    server = serve(context_tokens=2048, truncate=True, tells_context=tells)
    reply = await ask(server, "x1=y2;" * 1400, **wire)
    assert reply.stop == "truncated_input"
    assert "`context_tokens` to 2048 and its `max_output_tokens` to 512" in reply.detail


async def test_a_prompt_too_long_for_the_told_context_needs_no_usage_to_be_noticed(serve, ask):
    server = serve(context_tokens=1000, truncate=True, tells_context=True, reports_usage=False)
    assert [(await ask(server, "word " * words)).stop for words in (700, 1200)] == [
        "complete",
        "truncated_input",
    ]


async def test_a_server_that_tells_its_context_is_held_to_it(serve, ask, wire):
    server = serve(context_tokens=1000, truncate=True, tells_context=True, reply=lambda _: "a" * 400)
    stops = [(await ask(server, "a" * 4 * tokens, **wire)).stop for tokens in (900, 901, 1100)]
    assert stops == ["complete", "truncated_input", "truncated_input"]


@pytest.mark.parametrize(
    ("path", "told"),
    [
        ("/v1/models", {"data": [{"id": "other", "max_model_len": 9}, {"id": "m", "max_model_len": 1000}]}),
        ("/props", {"default_generation_settings": {"n_ctx": 1000}}),
        ("/api/ps", {"models": [{"name": "m:latest", "context_length": 1000}]}),
    ],
)
async def test_each_server_is_asked_for_its_context_in_its_own_way(ask, path, told):
    async def respond(request):
        reply = chat(usage={"prompt_tokens": 1000, "completion_tokens": 5})
        return web.json_response(reply if request.method == "POST" else told if request.path == path else [])

    app = web.Application()
    app.router.add_route("*", "/{_:.*}", respond)
    async with test_utils.TestServer(app, host="127.0.0.1") as server:
        assert (await ask(None, "a" * 4000, base_url=str(server.make_url("/v1")))).stop == "truncated_input"


async def test_missing_usage_is_estimated_from_all_that_came(serve, ask, wire):
    """OpenAI's o200k tokenizer makes ten tokens of each sentence."""
    sentence = "The quick brown fox jumps over the lazy dog. "
    reply = await ask(serve(reports_usage=False, reply=lambda _: 50 * sentence), 200 * sentence, **wire)
    assert reply.estimated
    assert (reply.usage.input, reply.usage.output) == pytest.approx((2000, 500), rel=0.05)
    thinking = Scripted(200, chat(reasoning_content=100 * sentence) | {"usage": None})
    assert (await ask(serve(script=[thinking]))).usage.output == pytest.approx(1004, rel=0.05)


async def test_anthropic_in_one_region_costs_more_though_the_judge_did_not_ask_for_it(serve, ask):
    body = {"stop_reason": "end_turn", "usage": TOKENS | {"inference_geo": "us"}}
    reply = await ask(serve(script=[Scripted(200, body)]), provider="anthropic", model="claude-opus-5")
    assert reply.cost_usd == pytest.approx(1.1 * (10 * 5 + 5 * 25) / 1e6)


async def test_missing_usage_is_not_free(serve, ask):
    reply = await ask(serve(script=[Scripted(200, chat() | {"usage": None})]), "a" * 4000, price=PRICE)
    assert reply.usage.input >= 1000
    assert reply.cost_usd >= 0.002


def test_openrouters_stated_cost_is_used(judge):
    body = msgspec.json.encode(chat(usage={"prompt_tokens": 10, "completion_tokens": 5, "cost": 0.25}))
    assert judge(base_url="https://openrouter.ai/api/v1").read(body, Request("")).cost_usd == 0.25
    assert judge(base_url="http://127.0.0.1/v1").read(body, Request("")).cost_usd is None


@pytest.mark.parametrize(("own_key", "cost"), [(False, 0.25), (True, 5.25)])
def test_openrouters_cost_includes_what_the_users_own_key_was_charged(judge, own_key, cost):
    usage = {"cost": 0.25, "is_byok": own_key, "cost_details": {"upstream_inference_cost": 5}}
    body = msgspec.json.encode(chat(usage={"prompt_tokens": 10, "completion_tokens": 5, **usage}))
    assert judge(base_url="https://openrouter.ai/api/v1").read(body, Request("")).cost_usd == cost


async def test_embeddings_are_base64_floats(serve, ask):
    listed = {"data": [{"embedding": [0.5, -1]}], "usage": {"prompt_tokens": 2}}
    server = serve(script=[None, Scripted(200, listed), Scripted(200, {"data": []})])
    assert b64decode((await ask(server, "two words", api="embeddings")).text) == embed("two words")
    assert list(array("f", b64decode((await ask(server, api="embeddings")).text))) == [0.5, -1]
    with pytest.raises(ProviderError):
        await ask(server, api="embeddings")


@pytest.mark.parametrize("stated", [True, False])
async def test_limits_are_read_from_headers(serve, judge, wire, stated):
    server = serve(requests_per_minute=60, tokens_per_minute=9000, limit_headers=stated)
    async with judge(server, **wire) as provider:
        _, quota = await provider.complete(Request("Hello"))
    assert quota == (Quota(60, 9000) if stated else None)


def test_each_provider_charges_its_quota_in_its_own_way(judge):
    usage = Usage(input=1000, cache_read=200, cache_write=30, output=4)
    assert judge(max_output_tokens=4096).charge(usage) == 4096
    assert judge(max_output_tokens=100).charge(usage) == 1230
    assert judge(provider="azure", base_url="http://127.0.0.1", api_version="1").charge(usage) == 1230 + 4096
    assert judge(provider="anthropic").charge(usage) == 1030
    assert judge(base_url="http://127.0.0.1/v1").charge(usage) == 1234


async def test_a_request_may_lower_the_cap(serve, ask, wire):
    request = Request("SCORE: 1", max_output_tokens=3)
    for reply in (await ask(serve(), request, **wire), await ask(None, request, provider="simulated")):
        assert (reply.stop, reply.usage.output) == ("cut_off", 3)
