"""A vendor's SDK client, which never retries and keeps its credentials to itself.

The SDKs read keys, URLs and headers from the environment on their own. Here every one is given explicitly,
so that what belongs to a vendor never reaches a judge's own `base_url`.
"""

import os
from collections.abc import Awaitable, Iterator, Mapping
from contextlib import contextmanager
from importlib import import_module
from typing import Any, cast

import msgspec
from httpx2 import Response

from judge_engine.config.judge import JudgeSettings
from judge_engine.providers.apis.base import decode
from judge_engine.providers.endpoints import ENDPOINTS, access, on_vendor, url_of
from judge_engine.providers.faults import classify
from judge_engine.providers.records import ProviderError
from judge_engine.providers.transport import NO_KEY, Received, Transport

_SHORTEST_SECRET = 8
"""A shorter key, such as "EMPTY", may be an ordinary word too."""


class Connection:
    def __init__(self, settings: JudgeSettings) -> None:
        endpoint, vendor = ENDPOINTS[settings.provider], on_vendor(settings)
        key, secret_headers, proxy = access(settings)
        # A header's value may be "Bearer KEY".
        words = {value.split()[-1] for value in (key, *secret_headers.values()) if value}
        self._secrets = [word.encode() for word in words if len(word) >= _SHORTEST_SECRET]
        self._signs_in = vendor and not key
        self._anonymous = not (vendor or words)
        self._provider, self._url = settings.provider, url_of(settings)
        self._sdk = sdk = import_module(endpoint.sdk)

        key = key if vendor else key or NO_KEY
        headers = {}
        for name in () if vendor else _ambient_headers(endpoint.sdk):
            # Omitting this one would take the judge's own key with it.
            carries_key = name.lower() == "authorization" and settings.provider != "azure"
            headers[name] = f"Bearer {key}" if carries_key else sdk.omit
        limits = {"max_retries": 0, "timeout": settings.timeout_s}
        options = {
            "base_url": self._url,
            "default_headers": headers | settings.extra_headers | secret_headers,
            "http_client": Transport(self._url, proxy, settings.timeout_s),
        }
        self.client = endpoint.make(sdk, settings, key, options | limits)

        # For every call the SDKs would add telemetry, copy each default and make up a key that is never sent.
        self.client.platform_headers = dict
        self._options: dict[str, Any] = limits | {
            "params": {},
            "headers": {},
            "post_parser": None,
            "idempotency_key": "unused",
        }
        if endpoint.sdk == "openai":
            unsent = dict.fromkeys(("x-stainless-retry-count", "x-stainless-read-timeout"), sdk.omit)
            self._options |= {"headers": unsent, "security": {"bearer_auth": True}}

    def post(self, path: str, content: bytes) -> Awaitable[Received]:
        if self._provider in ("openai", "anthropic"):
            sent = self.client.post(
                self._url + path, cast_to=Response, content=content, options=self._options
            )
        else:
            # The cloud clients move the model from the body to the path, so they need it decoded.
            sent = self.client.post(path, cast_to=Response, body=msgspec.json.decode(content))
        return cast("Awaitable[Received]", sent)

    def redact(self, content: bytes) -> bytes:
        """Some servers quote the key that they were given."""
        for secret in self._secrets:
            content = content.replace(secret, b"[redacted]")
        return content

    def error(self, status: int, content: bytes, headers: Mapping[str, str]) -> ProviderError:
        content = self.redact(content)
        try:
            body = decode(content, object)
        except ValueError:
            body = content.decode(errors="replace")
        error = classify(status, body, headers)
        if self._anonymous and status in (401, 403) and error.action == "stop_judge":
            error.args = (f"{error} (No key was sent. Name the variable that holds it in `api_key_env`.)",)
        return error

    @contextmanager
    def translating_errors(self) -> Iterator[None]:
        """Raise the SDK's errors as `ProviderError`, and without them: they hold the request's headers."""
        try:
            yield
        except self._sdk.APIStatusError as error:
            raise self.error(error.status_code, error.response.content, error.response.stated) from None
        except self._sdk.APIConnectionError as error:
            # Anthropic's SDK wraps whatever the transport raises.
            raise error.__cause__ or error from None
        except Exception as error:
            if isinstance(error, ProviderError) or not self._signs_in:
                raise
            # The clouds' libraries share no error type, and some raise a bare RuntimeError.
            message = f"Could not sign in to {self._provider}: {error}"
            raise ProviderError(message, action="stop_judge", kind="authentication") from None


def _ambient_headers(sdk: str) -> list[str]:
    """The names of the headers that this SDK fills from the environment."""
    lines = os.environ.get(f"{sdk.upper()}_CUSTOM_HEADERS", "").split("\n")
    names = [line.partition(":")[0].strip() for line in lines if ":" in line]
    return [*names, "OpenAI-Organization", "OpenAI-Project"] if sdk == "openai" else names
