import subprocess
import sys
import traceback
from urllib.parse import urlsplit

import pytest

from judge_engine.errors import InputError
from judge_engine.providers.records import ProviderError
from judge_engine.providers.registry import obstacle
from judge_engine.simulation.service import Scripted

pytestmark = pytest.mark.anyio

KEY = "sk-test-0123456789"
CLOUDS = {
    "azure": {"api_version": "2024-10-21"},
    "bedrock": {"region": "us-east-1"},
    "vertex": {"region": "global", "project": "p"},
}
AMBIENT = [
    "OPENAI_API_KEY",
    "OPENAI_ADMIN_KEY",
    "OPENAI_ORG_ID",
    "OPENAI_PROJECT_ID",
    "ANTHROPIC_API_KEY",
    "ANTHROPIC_AUTH_TOKEN",
    "AZURE_OPENAI_API_KEY",
    "AZURE_OPENAI_AD_TOKEN",
    "AWS_BEARER_TOKEN_BEDROCK",
]


@pytest.mark.parametrize("variable", [None, "JUDGE_KEY"])
@pytest.mark.parametrize("provider", ["openai", "anthropic", *CLOUDS])
async def test_nothing_of_a_vendors_reaches_another_endpoint(serve, ask, monkeypatch, provider, variable):
    server, other = serve(), serve()
    for name in AMBIENT:
        monkeypatch.setenv(name, "ambient-value")
    for vendor in ("OPENAI", "ANTHROPIC"):
        monkeypatch.setenv(f"{vendor}_CUSTOM_HEADERS", "X-Team: ambient-value\nX-Api-Key: ambient-value")
        monkeypatch.setenv(f"{vendor}_BASE_URL", other.url)
    monkeypatch.setenv("JUDGE_KEY", KEY)
    await ask(server, provider=provider, api_key_env=variable, **CLOUDS.get(provider, {}))
    headers = server.requests[0].headers
    assert "ambient" not in str(headers)
    sent = {headers[name].removeprefix("Bearer ") for name in headers.keys() & {"authorization", "api-key"}}
    assert sent == ({KEY} if variable else set())


@pytest.mark.parametrize("provider", ["openai", "anthropic"])
async def test_an_ambient_authorization_header_does_not_displace_the_key(serve, ask, monkeypatch, provider):
    server = serve()
    monkeypatch.setenv(f"{provider.upper()}_CUSTOM_HEADERS", "Authorization: Bearer ambient-value")
    monkeypatch.setenv("JUDGE_KEY", KEY)
    await ask(server, provider=provider, api_key_env="JUDGE_KEY")
    await ask(server, provider=provider)
    assert [seen.headers.get("authorization") for seen in server.requests] == [f"Bearer {KEY}", None]


@pytest.mark.parametrize("provider", ["openai", "anthropic"])
async def test_the_vendors_key_goes_to_the_vendor(serve, ask, as_vendor, monkeypatch, provider):
    as_vendor(provider, server := serve())
    variable = f"{provider.upper()}_API_KEY"
    with pytest.raises(InputError, match=variable):
        await ask(None, provider=provider)
    monkeypatch.setenv(variable, f"{KEY}\n")
    await ask(None, provider=provider)
    assert server.requests[0].headers["authorization"] == f"Bearer {KEY}"


async def test_an_ambient_base_url_is_neither_followed_nor_ignored(serve, ask, as_vendor, monkeypatch):
    as_vendor("openai", serve())
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    monkeypatch.setenv("OPENAI_BASE_URL", serve().url)
    with pytest.raises(InputError, match=r"OPENAI_BASE_URL is set.*base_url"):
        await ask(None)


def test_what_is_missing_is_known_before_anything_is_sent(judge, monkeypatch):
    for name in ("OPENAI_API_KEY", "OPENAI_BASE_URL", "GATE", "AWS_BEARER_TOKEN_BEDROCK"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setitem(sys.modules, "boto3", None)
    local = {"base_url": "http://127.0.0.1:1/v1"}
    assert "export OPENAI_API_KEY=" in obstacle(judge())
    assert "export GATE=" in obstacle(judge(extra_headers_env={"X-Gate": "GATE"}, **local))
    assert "'bedrock' extra" in obstacle(judge(provider="bedrock", **CLOUDS["bedrock"]))
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    assert [obstacle(ready) for ready in (judge(), judge(**local), judge(provider="simulated"))] == [None] * 3


async def test_a_key_that_is_an_ordinary_word_stays_in_replies(serve, ask, monkeypatch, wire):
    monkeypatch.setenv("JUDGE_KEY", "anything")
    server = serve(script=[Scripted(401, "Bad key: anything")], reply=lambda _: "It did not do anything.")
    with pytest.raises(ProviderError, match=r"Bad key: \[redacted\]"):
        await ask(server, api_key_env="JUDGE_KEY", **wire)
    assert (await ask(server, api_key_env="JUDGE_KEY", **wire)).text == "It did not do anything."


async def test_a_quoted_credential_is_redacted(serve, ask, judge, monkeypatch, wire):
    monkeypatch.setenv("JUDGE_KEY", KEY)
    monkeypatch.setenv("GATE", "Bearer gate-0123456789")
    quote = f"{KEY} and gate-0123456789"
    server = serve(script=[Scripted(401, quote)], reply=lambda _: quote)
    settings = wire | {"api_key_env": "JUDGE_KEY", "extra_headers_env": {"X-Gate": "GATE"}}
    with pytest.raises(ProviderError) as caught:
        await ask(server, **settings)
    reply = await ask(server, extra_headers={"X-Team": "evals"}, **settings)
    async with judge(server, **settings) as provider:
        shown = [*traceback.format_exception(caught.value), repr(reply), repr(vars(provider))]
    assert "0123456789" not in "".join(shown)
    assert reply.text == "[redacted] and [redacted]"
    assert server.requests[1].headers.items() >= {("x-gate", "Bearer gate-0123456789"), ("x-team", "evals")}


@pytest.mark.parametrize(
    ("provider", "path"),
    [
        ("azure", "/v1/openai/deployments/m/chat/completions?api-version=2024-10-21"),
        ("bedrock", "/v1/model/m/invoke-with-response-stream"),
        ("vertex", "/v1/projects/p/locations/global/publishers/anthropic/models/m:streamRawPredict"),
    ],
)
async def test_cloud_clients(serve, ask, provider, path):
    server = serve()
    assert "SCORE: " in (await ask(server, provider=provider, **CLOUDS[provider])).text
    assert server.requests[0].path == path


@pytest.mark.parametrize(
    ("path", "version"), [("", None), ("/openai/v1/", None), ("/openai/v1", "2024-10-21"), ("", "preview")]
)
async def test_azures_v1_api_has_no_date_or_deployment_in_its_url(serve, ask, monkeypatch, path, version):
    monkeypatch.setenv("JUDGE_KEY", KEY)
    url = (server := serve()).url.removesuffix("/v1") + path
    await ask(None, provider="azure", base_url=url, api_version=version, api_key_env="JUDGE_KEY")
    [seen] = server.requests
    assert (seen.path, seen.headers["authorization"]) == ("/openai/v1/chat/completions", f"Bearer {KEY}")
    assert seen.body.keys() >= {"model", "max_completion_tokens"}


@pytest.mark.parametrize(
    ("provider", "model", "temperature", "version"),
    [
        ("bedrock", "us.anthropic.claude-opus-4-6-v1", None, "bedrock-2023-05-31"),
        ("bedrock", "anthropic.claude-3-5-sonnet-20241022-v2:0", None, "bedrock-2023-05-31"),
        ("bedrock", "global.anthropic.claude-opus-4-7", None, "2026-10-21"),
        ("vertex", "claude-sonnet-4@20250514", 0, "vertex-2023-10-16"),
        ("anthropic", "claude-haiku-4-5", 0, "2023-06-01"),
        ("anthropic", "claude-opus-5", 1, "2023-06-01"),
        ("anthropic", "claude-haiku-4-5", None, "2026-10-21"),
    ],
)
async def test_claude_is_called_in_a_version_that_it_accepts(
    serve, ask, provider, model, temperature, version
):
    server = serve()
    await ask(server, provider=provider, model=model, temperature=temperature, **CLOUDS.get(provider, {}))
    [seen] = server.requests
    assert (seen.body.get("anthropic_version") or seen.headers["anthropic-version"]) == version


@pytest.mark.parametrize(
    ("provider", "model", "settings"),
    [
        ("anthropic", "claude-opus-4-7", {"temperature": 0}),
        ("anthropic", "claude-sonnet-5", {"extra_body": {"top_p": 0.9}}),
        ("bedrock", "us.anthropic.claude-haiku-5-5", {"temperature": 0.2, **CLOUDS["bedrock"]}),
        ("openai", "gpt-5-mini", {"temperature": 0}),
    ],
)
def test_sampling_that_the_model_rejects_is_refused_before_any_call(judge, provider, model, settings):
    with pytest.raises(InputError, match=r"rejects (a )?`(temperature|top_p)`.*Remove it"):
        judge(provider=provider, model=model, **settings)


@pytest.fixture
def dummy_aws(monkeypatch, tmp_path):
    pytest.importorskip("boto3")
    for name in ("AWS_BEARER_TOKEN_BEDROCK", "AWS_PROFILE", "AWS_SESSION_TOKEN"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "none"))
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(tmp_path / "none"))
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "DUMMY")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "dummy")


async def test_bedrock_signs_with_the_clouds_credentials(serve, ask, as_vendor, dummy_aws):
    as_vendor("bedrock", server := serve())
    await ask(None, provider="bedrock", model="arn:aws:bedrock:r:1:profile/m", **CLOUDS["bedrock"])
    # The signature covers the path as the SDK spells it.
    assert server.requests[0].path.startswith("/model/arn:aws:bedrock:r:1:profile%2Fm/")
    assert server.requests[0].headers["authorization"].startswith("AWS4-HMAC-SHA256 Credential=DUMMY/")


async def test_a_failed_sign_in_stops_the_judge(serve, ask, as_vendor, monkeypatch, tmp_path):
    pytest.importorskip("google.auth")
    as_vendor("vertex", serve())
    (broken := tmp_path / "account.json").write_text("{}")
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(broken))
    with pytest.raises(ProviderError, match="Could not sign in to vertex") as caught:
        await ask(None, provider="vertex", **CLOUDS["vertex"])
    assert caught.value.action == "stop_judge"


@pytest.fixture
def proxied(monkeypatch):
    def set_proxy(url, bypass=""):
        monkeypatch.setenv("http_proxy", url)
        monkeypatch.setenv("no_proxy", bypass)

    return set_proxy


@pytest.mark.parametrize("scheme", ["http://", ""])
async def test_the_environments_proxy_is_used_but_not_for_this_machine(serve, ask, proxied, scheme):
    server, proxy = serve(), serve()
    proxied(f"{scheme}user:password@{urlsplit(proxy.url).netloc}")
    await ask(None, base_url="http://judge.invalid/v1")
    await ask(server)
    assert (proxy.calls, server.calls) == (1, 1)
    assert proxy.requests[0].headers["host"] == "judge.invalid"


def test_a_proxy_that_cannot_be_used_is_named_without_its_password(judge, proxied):
    provider = judge(base_url="http://judge.invalid/v1")
    proxied("socks5://user:secret@127.0.0.1:1080")
    assert "Set HTTP_PROXY" in obstacle(provider)
    assert "secret" not in obstacle(provider)
    proxied("socks5://127.0.0.1:1080", bypass="judge.invalid")
    assert obstacle(provider) is None


async def test_a_refusal_of_no_key_says_how_to_give_one(serve, ask, wire):
    with pytest.raises(ProviderError, match=r"Who are you\? .*`api_key_env`"):
        await ask(serve(script=[Scripted(401, "Who are you?")]), **wire)


async def test_bedrocks_api_key_needs_no_extra_and_is_redacted(serve, ask, as_vendor, monkeypatch):
    as_vendor("bedrock", server := serve(reply=lambda _: KEY))
    monkeypatch.setitem(sys.modules, "boto3", None)
    monkeypatch.setenv("AWS_BEARER_TOKEN_BEDROCK", KEY)
    assert (await ask(None, provider="bedrock", **CLOUDS["bedrock"])).text == "[redacted]"
    assert server.requests[0].headers["authorization"] == f"Bearer {KEY}"


def test_a_priced_provider_imports_nothing_heavy_until_it_is_entered():
    script = """
import sys
from judge_engine.providers.records import Usage
from judge_engine.providers.registry import make_provider, obstacle
from judge_engine.config.judge import JudgeSettings
for name in ("openai", "anthropic", "simulated"):
    known = {"price": {"input": 1, "output": 1}, "context_tokens": 9000}
    provider = make_provider(JudgeSettings(provider=name, model="m", **known))
    provider.cost(Usage(1)), provider.context_tokens, provider.caches_prefix(9), provider.charge(Usage(1))
    obstacle(provider)
print(sys.modules.keys() & {"openai", "anthropic", "genai_prices", "aiohttp", "httpx2"})
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"
