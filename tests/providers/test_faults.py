import socket
import time
from email.utils import formatdate

import pytest

from judge_engine.providers.faults import classify
from judge_engine.providers.records import ProviderError, Quota
from judge_engine.simulation.service import Scripted

pytestmark = pytest.mark.anyio


@pytest.fixture
def fail(ask):
    async def send(*arguments, **settings):
        with pytest.raises(ProviderError) as caught:
            await ask(*arguments, **settings)
        return caught.value

    return send


@pytest.mark.parametrize("provider", ["openai", "anthropic"])
async def test_errors_are_classified_by_body_and_tried_once(serve, fail, provider):
    cases = [
        (429, "Out of credit", "insufficient_quota", "stop_judge", "billing"),
        (429, "No", "project_spend_limit_exceeded", "stop_judge", "billing"),
        (429, "No", "enforced_spend_limit_reached", "stop_judge", "billing"),
        (400, "You have reached your specified API usage limits", None, "stop_judge", "billing"),
        (400, "Your credit balance is too low", None, "stop_judge", "billing"),
        (402, "Pay", None, "stop_judge", "billing"),
        (401, "Bad key", None, "stop_judge", "authentication"),
        (403, "Not here", None, "stop_judge", "permission"),
        (400, "Disabled", "organization_on_hold", "stop_judge", "permission"),
        (400, "Revoked", "cmek_key_disabled", "stop_judge", "permission"),
        (410, "Retired", None, "stop_judge", "not_found"),
        (400, "Slow upload", "request_body_timeout", "retry", "timeout"),
        (503, "Later", "cmek_key_unreachable", "slow_down", "overloaded"),
        (404, "No such model", None, "stop_judge", "not_found"),
        (400, "No temperature", "unsupported_value", "stop_judge", "bad_request"),
        (429, "Too fast", "rate_limit_exceeded", "slow_down", "rate_limit"),
        (429, "Too fast", "ramp_limit_exceeded", "slow_down", "rate_limit"),
        (503, "Busy", None, "slow_down", "overloaded"),
        (529, "Busy", None, "slow_down", "overloaded"),
        (500, "Oops", None, "retry", "server_error"),
        (429, "Request too large for m", "rate_limit_exceeded", "fail_item", "too_large"),
        (400, "Long", "context_length_exceeded", "fail_item", "overflow"),
        (400, "prompt is too long: 9 > 8", None, "fail_item", "overflow"),
        (400, "This model's maximum context length is 8", None, "fail_item", "overflow"),
        (400, "Long", "exceed_context_size_error", "fail_item", "overflow"),
        (403, "Blocked", "misalignment_policy_violation", "fail_item", "refused"),
        (403, "Blocked", "cyber_policy", "fail_item", "policy"),
        (400, "Odd", None, "fail_item", "bad_request"),
    ]
    server = serve(script=[Scripted(*case[:3]) for case in cases])
    for status, message, _, action, kind in cases:
        error = await fail(server, provider=provider)
        assert str(error).startswith(f"HTTP {status}: {message}")
        assert (error.action, error.kind) == (action, kind)
        assert not error.maybe_billed
    assert server.calls == len(cases)


@pytest.mark.parametrize(
    ("fault", "action", "kind", "words"),
    [
        ("server-error", "retry", "server_error", "had an error"),
        ("litellm-no-credit", "stop_judge", "billing", "billing details"),
        ("litellm-budget", "stop_judge", "billing", "Max budget"),
        ("litellm-policy", "fail_item", "policy", "flagged"),
        ("litellm-unknown-model", "stop_judge", "not_found", "model=m"),
        ("gemini-minute", "slow_down", "rate_limit", "429: You exceeded"),
        ("gemini-day", "stop_judge", "billing", "429: You exceeded"),
        ("gemini-spending-cap", "stop_judge", "billing", "spending cap"),
        ("groq-minute", "slow_down", "rate_limit", "TPM"),
        ("vllm-overflow", "fail_item", "overflow", "8192"),
        ("ollama-overflow", "fail_item", "overflow", "context length"),
        ("no-schema", "stop_judge", "bad_request", "Remove `structured`"),
    ],
)
async def test_other_servers_errors_are_known_by_their_words(serve, fail, fault, action, kind, words):
    error = await fail(serve(fault_rate=1, fault=fault))
    assert (error.action, error.kind) == (action, kind)
    assert words in str(error)
    assert action != "slow_down" or error.retry_after_s == 2


async def test_a_limit_for_the_day_is_not_taken_for_one_a_minute(serve, fail):
    assert (await fail(serve(fault_rate=1, fault="groq-minute"))).quota == Quota(tokens=18_000)


def test_openrouters_402_for_calls_in_flight_is_waited_out():
    body = {"error": {"message": "Wait", "metadata": {"limit_source": "openrouter_in_flight_budget"}}}
    error = classify(402, body, {"retry-after": "3"})
    assert (error.action, error.retry_after_s) == ("slow_down", 3)


def test_retry_after_in_each_form():
    def wait(headers):
        return classify(429, "", headers).retry_after_s

    assert wait({"retry-after": "1", "retry-after-ms": "250"}) == 0.25
    assert wait({"retry-after": formatdate(time.time() + 100, usegmt=True)}) == pytest.approx(100, abs=5)
    assert [wait({"retry-after": value}) for value in ("soon", "nan", "inf", "-1", "")] == [None] * 5


async def test_throttling_tells_the_wait_and_the_limit(serve, ask, fail, wire):
    server = serve(requests_per_minute=1)
    await ask(server, **wire)
    error = await fail(server, **wire)
    assert (error.action, error.quota.requests) == ("slow_down", 1)
    assert 30 < error.retry_after_s <= 60


@pytest.mark.parametrize(
    ("body", "action", "kind"),
    [
        ({"error": {"code": 502, "message": "Upstream died"}}, "retry", "provider_error"),
        ({"error": {"code": 402, "message": "No credit"}}, "stop_judge", "billing"),
        ({}, "retry", "provider_error"),
        (b"<html>Sign in</html>", "retry", "provider_error"),
        (b"[]", "retry", "provider_error"),
    ],
)
async def test_a_200_with_no_reply_is_an_error_that_may_be_billed(serve, fail, wire, body, action, kind):
    error = await fail(serve(script=[Scripted(200, body)]), **wire)
    assert (error.action, error.kind, error.maybe_billed) == (action, kind, True)


async def test_a_timeout_may_be_billed_and_a_refused_connection_is_not(serve, fail, wire):
    late = await fail(serve(latency_s=5), timeout_s=0.2, **wire)
    assert (late.action, late.kind, late.maybe_billed) == ("retry", "timeout", True)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        refused = await fail(None, base_url=f"http://127.0.0.1:{deaf.getsockname()[1]}", **wire)
    assert (refused.action, refused.kind, refused.maybe_billed) == ("retry", "connection", False)


async def test_a_redirect_is_not_followed(serve, fail, wire):
    other = serve()
    moved = Scripted(307, "Moved", headers={"location": f"{other.url}/chat/completions"})
    assert (await fail(serve(script=[moved]), **wire)).action == "stop_judge"
    assert other.calls == 0


async def test_a_gateways_page_is_shortened(serve, fail):
    error = await fail(serve(script=[Scripted(504, b"Gateway timeout" + b"." * 100_000)]))
    assert str(error).startswith("HTTP 504: Gateway timeout")
    assert error.maybe_billed
    assert len(str(error)) < 1100
