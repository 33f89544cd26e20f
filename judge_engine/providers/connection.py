"""A vendor's SDK client, which never retries and keeps its credentials to itself.

The SDKs read keys, URLs and headers from the environment on their own. Here every one is given explicitly,
so that what belongs to a vendor never reaches a judge's own `base_url`.
"""

import asyncio
import os
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import aclosing, contextmanager
from importlib import import_module
from typing import Any
from urllib.parse import urlsplit

import httpx2
import msgspec

from judge_engine.config.judge import JudgeSettings
from judge_engine.providers.apis.base import Api, Json, Stream, decode, encode
from judge_engine.providers.endpoints import ENDPOINTS, access, is_dated_azure, on_vendor, url_of
from judge_engine.providers.events import Split, splitter
from judge_engine.providers.faults import classify
from judge_engine.providers.records import ProviderError
from judge_engine.providers.transport import CONNECT_S, FAILURES, NO_KEY, http_client, lost

_SHORTEST_SECRET = 8
"""A shorter key, such as "EMPTY", may be an ordinary word too."""
_WORD = re.compile(rb"[a-z]{1,12}")
"""A stand-in for a key, such as "anything", which a judge may well write of its own accord."""
_LONGEST_STREAM = 6
"""In multiples of `timeout_s`, since a server that is stuck may go on sending pings."""
_LINGER_S = 1.0
"""The wait for a response to end after its last event, which lets its connection be used again."""


class Connection:
    def __init__(self, settings: JudgeSettings, api: Api) -> None:
        endpoint, vendor = ENDPOINTS[settings.provider], on_vendor(settings)
        key, secret_headers, proxy = access(settings)
        # A header's value may be "Bearer KEY".
        words = {value.split()[-1] for value in (key, *secret_headers.values()) if value}
        self._secrets = [word.encode() for word in words if len(word) >= _SHORTEST_SECRET]
        self._signs_in = vendor and not key
        self._anonymous = not (vendor or words)
        self._settings, self._api, self._url = settings, api, url_of(settings)
        self._sdk = sdk = import_module(endpoint.sdk)

        key = key if vendor else key or NO_KEY
        headers = {}
        for name in () if vendor else _ambient_headers(endpoint.sdk):
            # Omitting this one would take the judge's own key with it.
            carries_key = name.lower() == "authorization" and not is_dated_azure(settings)
            headers[name] = f"Bearer {key}" if carries_key else sdk.omit
        self._http = http_client(sdk, proxy)
        options = {
            "base_url": self._url,
            "default_headers": headers | api.headers | settings.extra_headers | secret_headers,
            "http_client": self._http,
            "max_retries": 0,
            # A batch of 200 MB may take any time, as long as it moves.
            "timeout": httpx2.Timeout(settings.timeout_s, connect=CONNECT_S),
        }
        self.client = endpoint.make(sdk, settings, key, options)
        # A cloud's client signs each request, or moves its model into the path.
        self._is_cloud = settings.provider in ("bedrock", "vertex") or is_dated_azure(settings)
        self._address = httpx2.URL(self._url + api.path)
        self._headers = httpx2.Headers() if self._is_cloud else self._constant_headers()

    def _constant_headers(self) -> httpx2.Headers:
        """What the SDK would send, without its telemetry."""
        headers = self._http.headers.copy()
        for name, value in [*self.client.auth_headers.items(), *self.client.default_headers.items()]:
            headers.pop(name, None)
            if isinstance(value, str) and NO_KEY not in value and not name.lower().startswith("x-stainless"):
                headers[name] = value
        return headers

    async def call(self, body: Json) -> tuple[bytes | Stream, dict[str, str]]:
        """The response, read by its content type, and its headers. A stream may break once it is whole."""
        stream, failure = None, None
        try:
            with self.translating_errors():
                async with (
                    asyncio.timeout(self._settings.timeout_s) as timeout,
                    aclosing(await self._send(body)) as response,
                ):
                    raw = response.headers.raw
                    headers = {name.decode().lower(): value.decode("latin-1") for name, value in raw}
                    if not response.is_success:
                        raise self.error(response.status_code, await response.aread(), headers)
                    if not (self._api.stream_fields and (split := splitter(headers.get("content-type", "")))):
                        return self.redact(await response.aread()), headers
                    await self._follow(response, split, stream := self._api.stream(), timeout)
        except ProviderError as error:
            if stream is None:
                raise
            failure = error
        if stream.whole:
            return stream, headers
        failure = failure or self._lost(EOFError("its stream ended before the reply did"))
        if failure.kind == "connection":
            failure.kind = "provider_error"  # The call was taken up, so unlike a reset it was surely billed.
        raise failure

    async def _send(self, body: Json) -> httpx2.Response:
        """Where calls differ only in their body, the SDK does not build each one: that doubles the CPU."""
        content = encode(body)
        if self._is_cloud:
            response: httpx2.Response = await self.client.post(
                self._api.path, cast_to=httpx2.Response, body=msgspec.json.decode(content), stream=True
            )
            return response
        # Given `content`, httpx would work out headers that aiohttp adds anyway.
        request = httpx2.Request(
            "POST",
            self._address,
            headers=self._headers,
            stream=httpx2.ByteStream(content),
            extensions={"timeout": {"connect": CONNECT_S}},
        )
        request.read()
        return await self._http.send(request, stream=True)

    async def _follow(
        self, response: httpx2.Response, split: Split, stream: Stream, timeout: asyncio.Timeout
    ) -> None:
        """Read a stream to its end. Each event puts the timeout off."""
        rest, timeout_s, now = b"", self._settings.timeout_s, asyncio.get_running_loop().time
        latest = now() + _LONGEST_STREAM * timeout_s
        try:
            async for piece in response.aiter_bytes():
                events, rest = split(rest + piece)
                if events:
                    stream.extend(map(self.redact, events))
                    timeout.reschedule(min(latest, now() + (_LINGER_S if stream.over else timeout_s)))
            if rest:  # The last event may lack its blank line.
                stream.extend(map(self.redact, split(rest + b"\n\n")[0]))
        except ValueError as error:
            raise self._lost(error) from None

    async def ask(self, url: str, read: Callable[[Any], int | None], body: Json | None = None) -> int | None:
        """A number from a server's description of itself, or None if it gives none in this shape."""
        try:
            response = await self._http.request(
                "POST" if body else "GET", url, headers=self._headers, json=body
            )
            return read(response.json()) if response.is_success else None
        except (*FAILURES, ValueError, LookupError, TypeError):
            return None

    def redact(self, content: bytes, *, is_error: bool = False) -> bytes:
        """Some servers quote the key that they were given."""
        for secret in self._secrets:
            if secret in content and (is_error or not _WORD.fullmatch(secret)):
                content = content.replace(secret, b"[redacted]")
        return content

    def error(self, status: int, content: bytes, headers: Mapping[str, str]) -> ProviderError:
        content = self.redact(content, is_error=True)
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
            raise self.error(error.status_code, error.response.content, error.response.headers) from None
        except (self._sdk.APIConnectionError, *FAILURES) as error:
            raise self._lost(error) from None
        except Exception as error:
            if isinstance(error, ProviderError) or not self._signs_in:
                raise
            # The clouds' libraries share no error type, and some raise a bare RuntimeError.
            message = f"Could not sign in to {self._settings.provider}: {error}"
            raise ProviderError(message, action="stop_judge", kind="authentication") from None

    def _lost(self, error: Exception) -> ProviderError:
        return lost(error, urlsplit(self._url).netloc, self._settings.timeout_s)


def _ambient_headers(sdk: str) -> list[str]:
    """The names of the headers that this SDK fills from the environment."""
    lines = os.environ.get(f"{sdk.upper()}_CUSTOM_HEADERS", "").split("\n")
    names = [line.partition(":")[0].strip() for line in lines if ":" in line]
    return [*names, "OpenAI-Organization", "OpenAI-Project"] if sdk == "openai" else names
