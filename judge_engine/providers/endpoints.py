"""Where each provider is, and which credentials go there."""

import os
import re
from collections.abc import Callable
from importlib.util import find_spec
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from judge_engine.config.judge import JudgeSettings
from judge_engine.errors import InputError, MissingExtraError

_LOOPBACK = re.compile(r"localhost|127(\.\d+){3}|0\.0\.0\.0|::1")
_HTTP_PROXY = re.compile(r"https?://([^/?#]*@)?([\w.-]+|\[[\da-f:]+\])(:\d+)?/?", re.IGNORECASE)


class Endpoint(NamedTuple):
    sdk: str
    url: Callable[[JudgeSettings], str | None]
    """The vendor's own."""
    key_variable: str | None
    """Read for the vendor's own endpoint when `api_key_env` is not set."""
    url_variable: str | None
    make: Callable[[Any, JudgeSettings, str | None, dict[str, Any]], Any]
    """The SDK's client, from its module, the settings, the key and the options that all clients share."""
    sign_in: tuple[str, ...] = ()
    """The packages, parents first, with which the SDK finds the cloud's credentials when there is no key."""


def _openai(sdk: Any, _settings: JudgeSettings, key: str | None, options: dict[str, Any]) -> Any:
    return sdk.AsyncOpenAI(api_key=key, admin_api_key="", **options)


def _azure(sdk: Any, settings: JudgeSettings, key: str | None, options: dict[str, Any]) -> Any:
    if not is_dated_azure(settings):
        return _openai(sdk, settings, key, options)
    options["base_url"] = options["base_url"].removesuffix("/openai") + "/openai"
    return sdk.AsyncAzureOpenAI(api_key=key, admin_api_key="", api_version=settings.api_version, **options)


def _anthropic(sdk: Any, _settings: JudgeSettings, key: str | None, options: dict[str, Any]) -> Any:
    return sdk.AsyncAnthropic(api_key=key, open_telemetry=False, **options)


def _bedrock(sdk: Any, settings: JudgeSettings, key: str | None, options: dict[str, Any]) -> Any:
    return sdk.AsyncAnthropicBedrock(api_key=key, aws_region=settings.region, open_telemetry=False, **options)


def _vertex(sdk: Any, settings: JudgeSettings, key: str | None, options: dict[str, Any]) -> Any:
    place = {"region": settings.region, "project_id": settings.project}
    return sdk.AsyncAnthropicVertex(access_token=key, open_telemetry=False, **place, **options)


def _bedrock_url(settings: JudgeSettings) -> str:
    return f"https://bedrock-runtime.{settings.region}.amazonaws.com"


def _vertex_url(settings: JudgeSettings) -> str:
    hosts = {"global": "aiplatform", "us": "aiplatform.us.rep", "eu": "aiplatform.eu.rep"}
    return f"https://{hosts.get(settings.region or '', f'{settings.region}-aiplatform')}.googleapis.com/v1"


ENDPOINTS = {
    "openai": Endpoint(
        "openai", lambda _: "https://api.openai.com/v1", "OPENAI_API_KEY", "OPENAI_BASE_URL", _openai
    ),
    "anthropic": Endpoint(
        "anthropic",
        lambda _: "https://api.anthropic.com",
        "ANTHROPIC_API_KEY",
        "ANTHROPIC_BASE_URL",
        _anthropic,
    ),
    "azure": Endpoint("openai", lambda _: None, None, None, _azure),
    "bedrock": Endpoint(
        "anthropic",
        _bedrock_url,
        "AWS_BEARER_TOKEN_BEDROCK",
        "ANTHROPIC_BEDROCK_BASE_URL",
        _bedrock,
        ("boto3",),
    ),
    "vertex": Endpoint(
        "anthropic", _vertex_url, None, "ANTHROPIC_VERTEX_BASE_URL", _vertex, ("google", "google.auth")
    ),
}


def url_of(settings: JudgeSettings) -> str:
    url = settings.base_url or ENDPOINTS[settings.provider].url(settings) or ""
    if settings.provider == "azure" and not is_dated_azure(settings):
        return url.removesuffix("/v1").removesuffix("/openai") + "/openai/v1"
    # Anthropic's SDK adds /v1 itself.
    return url.removesuffix("/v1") if settings.provider == "anthropic" else url


def is_dated_azure(settings: JudgeSettings) -> bool:
    """Azure's older API has a date and the deployment in each URL. Its v1 API is OpenAI's own."""
    dated = (settings.api_version or "")[:1].isdigit()
    return dated and not (settings.base_url or "").endswith("/openai/v1")


def on_vendor(settings: JudgeSettings) -> bool:
    return url_of(settings) == ENDPOINTS[settings.provider].url(settings)


class Access(NamedTuple):
    """What the environment gives a judge to reach its endpoint."""

    key: str | None
    secret_headers: dict[str, str]
    proxy: str | None


def access(settings: JudgeSettings) -> Access:
    """Raises `InputError` if something is missing. This sends nothing and imports no SDK."""
    endpoint, variable = ENDPOINTS[settings.provider], settings.api_key_env
    _refuse_ambient_url(settings, endpoint)
    if not variable and on_vendor(settings):
        if not endpoint.sign_in or os.environ.get(endpoint.key_variable or ""):
            variable = endpoint.key_variable
        elif not all(map(find_spec, endpoint.sign_in)):
            raise MissingExtraError(
                f"Provider {settings.provider!r} without `api_key_env`", settings.provider
            )
    headers = {name: _secret(source) for name, source in settings.extra_headers_env.items()}
    return Access(_secret(variable) if variable else None, headers, _proxy(url_of(settings)))


def _proxy(url: str) -> str | None:
    """The environment's, read as the SDKs read it. What is meant for this machine never leaves it."""
    from urllib.request import getproxies, proxy_bypass

    parts, proxies = urlsplit(url), getproxies()
    proxy = proxies.get(parts.scheme, proxies.get("all"))
    if not proxy or _LOOPBACK.fullmatch(parts.hostname or "") or proxy_bypass(parts.netloc):
        return None
    proxy = proxy if "://" in proxy else f"http://{proxy}"
    if not _HTTP_PROXY.fullmatch(proxy):
        # It is not quoted, because it may hold a password.
        raise InputError(
            f"The environment's proxy for {parts.netloc} is not an HTTP proxy. "
            f"Set {parts.scheme.upper()}_PROXY to http://HOST:PORT, or add the host to NO_PROXY."
        )
    return proxy


def _refuse_ambient_url(settings: JudgeSettings, endpoint: Endpoint) -> None:
    """Neither guess is safe: the variable may be stale, or the key beside it may be that other server's."""
    ambient = os.environ.get(endpoint.url_variable or "", "").rstrip("/")
    if settings.base_url is None and ambient not in ("", url_of(settings)):
        raise InputError(
            f"{endpoint.url_variable} is set, but only the study file says where transcripts go. "
            f"Give the judge a `base_url`: that server's, or \"{url_of(settings)}\" for the vendor's."
        )


def _secret(variable: str) -> str:
    value = os.environ.get(variable, "").strip()
    if not value:
        raise InputError(
            f"The environment variable {variable} is not set. Give it the key: export {variable}=..."
        )
    if not (value.isascii() and value.isprintable()):
        raise InputError(f"The environment variable {variable} must hold one line of ASCII.")
    return value
