import pytest
from pydantic import ValidationError

from judge_engine.config.judge import JudgeSettings
from judge_engine.errors import InputError
from judge_engine.providers import registry

KEY = "sk-proj-0123456789"


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"model": ""}, "needs `model`"),
        ({"provider": "recorded"}, "needs `file`"),
        ({"provider": "vertex", "region": "global"}, "needs `project`"),
        ({"region": "eu"}, "only for provider 'bedrock' or 'vertex'"),
        ({"provider": "anthropic", "api": "responses"}, "only the Messages API"),
        ({"api_key": KEY}, "api_key_env"),
        ({"api_key_env": KEY}, "name of an environment variable"),
        ({"base_url": f"https://me:{KEY}@example.invalid/v1"}, "no user name"),
        ({"base_url": f"https://example.invalid/v1?key={KEY}"}, "no user name"),
        ({"base_url": "localhost:8000"}, "must be a URL"),
        ({"base_url": "http://localhost:port"}, "must be a URL"),
        ({"extra_headers": {"X-Api-Key": KEY}}, "extra_headers_env"),
        ({"extra_headers": {"X-Team": "a\nb"}}, "one line"),
        ({"extra_body": {"max_tokens": 9}}, "set `max_output_tokens`"),
        ({"context_tokens": 2048}, "leaves no room"),
        ({"price": {"input": float("inf"), "output": 1}}, "finite"),
    ],
)
def test_bad_settings_are_refused_without_repeating_a_key(judge, settings, words):
    with pytest.raises(ValidationError, match=words) as caught:
        judge(**settings)
    assert KEY not in str(caught.value)


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"provider": "opnai"}, "Did you mean 'openai'"),
        ({"provider": "simulated", "batch": True}, "cannot send batches"),
        ({"provider": "bedrock", "region": "us-east-1", "batch": True}, "cannot send batches"),
        ({"provider": "simulated", "model": "sim:nose=1"}, "The traits are: noise"),
    ],
)
def test_providers_that_cannot_be_made(judge, settings, words):
    with pytest.raises(InputError, match=words):
        judge(**settings)


def test_identity_covers_what_affects_a_reply_and_nothing_else(judge):
    same = [
        {"base_url": "https://API.openai.com/v1/", "api": "chat", "max_output_tokens": 4096},
        {
            "concurrency": 1,
            "requests_per_minute": 1,
            "tokens_per_minute": 1,
            "max_attempts": 1,
            "timeout_s": 1,
        },
        {"max_output_tokens": 9, "accepted_models": ["m-1"]},
        {"batch": True, "price": {"input": 1, "output": 1}, "context_tokens": 9000},
        {"api_key_env": "OTHER", "extra_headers_env": {"X-Gate": "GATE"}},
    ]
    different = [
        {},
        {"provider": "anthropic"},
        {"provider": "simulated"},
        {"model": "n"},
        {"base_url": "http://127.0.0.1/v1"},
        {"api": "responses"},
        {"temperature": 0},
        {"reasoning_effort": "low"},
        {"extra_body": {"seed": 1}},
        {"extra_headers": {"X-Route": "a"}},
    ]
    assert {judge(**settings).identity for settings in same} == {judge().identity}
    assert len({judge(**settings).identity for settings in different}) == len(different)
    assert judge(extra_body={"a": 1, "b": 2}).identity == judge(extra_body={"b": 2, "a": 1}).identity


def test_a_provider_can_be_registered(monkeypatch):
    monkeypatch.setattr(registry, "_FACTORIES", {})
    registry.register_provider("mine", lambda settings: (settings.model, settings.max_output_tokens))
    assert registry.make_provider(JudgeSettings(provider="mine", model="m")) == ("m", 4096)
