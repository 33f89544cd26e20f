"""The HTTP client under the SDKs: their requests, sent straight through aiohttp.

The SDKs' own aiohttp client still passes each request through httpx's cookies, redirects, authentication and
streams. A judge needs none of them, and `benchmarks/providers.py` shows what they cost.
"""

from functools import lru_cache
from typing import Any
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

import aiohttp
import httpx2

from judge_engine.providers.records import ProviderError

NO_KEY = "judge-engine-has-no-key"
"""Keeps an SDK from looking for a key of its own. A header that holds it is not sent."""

_CONNECT_S = 30
_IDLE_S = 4
"""Under the five seconds after which vLLM and llama.cpp close a connection, perhaps as a request sets off."""

_parse_url = lru_cache(maxsize=64)(httpx2.URL)


class Transport(httpx2.AsyncClient):
    """For one host. It follows no redirect, and its pool has no limit: the engine bounds calls in flight."""

    def __init__(self, url: str, timeout_s: float) -> None:
        super().__init__(transport=httpx2.AsyncBaseTransport())
        parts, proxies = urlsplit(url), getproxies()
        self._host = parts.netloc
        self._timeout_s = timeout_s
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(
                limit=0,
                keepalive_timeout=_IDLE_S,
                ssl=httpx2.create_ssl_context() if parts.scheme == "https" else True,
            ),
            cookie_jar=aiohttp.DummyCookieJar(),
            proxy=None if proxy_bypass(parts.netloc) else proxies.get(parts.scheme, proxies.get("all")),
            timeout=aiohttp.ClientTimeout(total=timeout_s, sock_connect=_CONNECT_S),
        )

    def build_request(self, method: str, url: httpx2.URL | str, **options: Any) -> httpx2.Request:
        content = options.get("content")
        if not isinstance(content, bytes) or options.get("params"):
            return super().build_request(method, url, **options)
        url = _parse_url(url) if isinstance(url, str) else url
        return httpx2.Request(method, url, headers=options["headers"], stream=httpx2.ByteStream(content))

    async def send(self, request: httpx2.Request, **_options: Any) -> httpx2.Response:
        headers = {name.decode(): value.decode() for name, value in request.headers.raw}
        try:
            async with self._session.request(
                request.method,
                str(request.url),
                headers={name: value for name, value in headers.items() if NO_KEY not in value},
                data=await request.aread() or None,
                allow_redirects=False,
            ) as response:
                content = await response.read()
        except (aiohttp.ClientError, TimeoutError) as error:
            raise self._lost(error) from None
        # httpx is slow to copy and search headers, so they are handed on as aiohttp parsed them.
        return httpx2.Response(
            response.status,
            headers={"content-type": response.content_type},
            content=content,
            request=request,
            extensions={"headers": response.headers},
        )

    async def aclose(self) -> None:
        await self._session.close()

    def _lost(self, error: Exception) -> ProviderError:
        """Neither vendor takes an idempotency key, so a call counts as billed if a connection was made."""
        unsent = (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError, aiohttp.ClientHttpProxyError)
        # An error with a message also prints its URL, which for a proxy may hold a password.
        words = getattr(error, "message", None) or str(error) or f"waited {self._timeout_s:g} s (`timeout_s`)"
        return ProviderError(
            f"No reply from {self._host}: {words}",
            action="stop_judge" if isinstance(error, aiohttp.ClientSSLError) else "retry",
            kind="timeout" if isinstance(error, TimeoutError) else "connection",
            maybe_billed=not isinstance(error, unsent),
        )
