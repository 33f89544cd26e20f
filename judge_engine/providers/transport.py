"""The SDKs' own aiohttp clients, set up for one host, and what their failures mean."""

from typing import Any

import aiohttp
import httpx2

from judge_engine.providers.records import ProviderError

NO_KEY = "judge-engine-has-no-key"
"""Keeps an SDK from looking for a key of its own. A header that holds it is not sent."""

CONNECT_S = 30
FAILURES = httpx2.HTTPError, aiohttp.ClientError, TimeoutError

_LIMITS = httpx2.Limits(
    max_connections=2**20,  # The engine bounds the calls in flight. To this client, None means 100.
    keepalive_expiry=4,  # vLLM and llama.cpp close a connection at 5 s, perhaps as a call sets off.
)
_UNSENT = aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError, aiohttp.ClientHttpProxyError


def http_client(sdk: Any, proxy: str | None) -> httpx2.AsyncClient:
    """It follows no redirect, and takes only its certificates from the environment."""
    client: httpx2.AsyncClient = sdk.DefaultAioHttpClient(
        proxy=proxy,
        trust_env=False,
        verify=httpx2.create_ssl_context(),
        follow_redirects=False,
        limits=_LIMITS,
        event_hooks={"request": [_drop_placeholder]},
    )
    return client


async def _drop_placeholder(request: httpx2.Request) -> None:
    for name, value in request.headers.raw:
        if value.endswith(NO_KEY.encode()):
            del request.headers[name.decode()]


def lost(error: BaseException, host: str, timeout_s: float) -> ProviderError:
    """Neither vendor takes an idempotency key, so a call counts as billed if a connection was made.

    aiohttp's error decides, since the SDKs give a dropped connection the type of one that was never made.
    """
    while error.__cause__ and not isinstance(error, aiohttp.ClientError | TimeoutError):
        error = error.__cause__
    # An error with a message also prints its URL, which for a proxy may hold a password.
    words = getattr(error, "message", None) or str(error) or f"waited {timeout_s:g} s (`timeout_s`)"
    return ProviderError(
        f"No reply from {host}: {words}",
        action="stop_judge" if isinstance(error, aiohttp.ClientSSLError) else "retry",
        kind="timeout" if isinstance(error, TimeoutError) else "connection",
        maybe_billed=not isinstance(error, _UNSENT),
    )
