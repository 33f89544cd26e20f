"""The simulated judge behind the vendors' HTTP APIs, on loopback."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

import msgspec
from aiohttp import web

from judge_engine.io.loopback import listening
from judge_engine.simulation.batches import batch_routes
from judge_engine.simulation.service import Options, Service
from judge_engine.simulation.streams import Event, Json, aws_frame, server_sent
from judge_engine.simulation.wire import MESSAGES, WIRES, Wire, exchange, respond

_MAX_BODY_BYTES = 256 * 2**20
_CLOUD_PATHS = (
    "/{_:(.*/)?}model/{model}/invoke{aws_stream:(-with-response-stream)?}",
    "/{_:.*}/models/{model}:{__:(r|streamR)awPredict}",
)
_WRITE_EVERY_S = 0.1


@contextmanager
def serving(*, port: int = 0, **options: Any) -> Iterator[Service]:
    """Run the server in a thread. The keywords are the fields of `Options`; port 0 takes a free one."""
    service = Service(Options(**options))
    with listening(_application(service), port) as origin:
        service.url = f"{origin}/v1"
        yield service


def _application(service: Service) -> web.Application:
    # Any prefix is accepted, so that one URL serves both SDKs and their cloud clients.
    routes = [web.post(f"/{{_:(.*/)?}}{path}", partial(_call, service, wire)) for path, wire in WIRES.items()]
    routes += [web.post(path, partial(_call, service, MESSAGES)) for path in _CLOUD_PATHS]
    routes.append(web.get("/{_:(.*/)?}stats", partial(_stats, service)))
    routes.append(web.get("/{_:(.*/)?}api/ps", partial(_loaded_models, service)))
    routes.append(web.post("/{_:(.*/)?}api/generate", partial(_load_model, service)))
    app = web.Application(client_max_size=_MAX_BODY_BYTES)
    app.add_routes([*routes, *batch_routes(service)])
    return app


async def _call(service: Service, wire: Wire, request: web.Request) -> web.StreamResponse:
    try:
        body = msgspec.json.decode(await request.read(), type=dict[str, Any])
    except msgspec.DecodeError:
        body = {}
    if service.behaviour.is_down(service.options, service.billed.calls):
        service.calls += 1
        if service.options.outage_resets:
            _hang_up(request)
        return web.Response(status=502, text="Bad Gateway")
    if "model" in request.match_info:
        body["model"] = request.match_info["model"]
    if request.match_info.get("aws_stream"):
        body["stream"] = True
    sent = {name.lower(): value for name, value in request.headers.items()}
    status, reply, headers = exchange(service, wire, body, path=request.path_qs, headers=sent)
    if service.options.limit_headers:
        for name, bucket in service.buckets.items():
            headers |= wire.limit_headers(name, bucket)
    if status != 200:
        return await _deliver(service, request, status, reply, headers, 0.0)
    async with service.behaviour.slot:  # As in a real queue, a caller who gives up does not free its turn.
        latency_s = service.behaviour.latency_s(service.options)
        return await _deliver(service, request, status, reply, headers, latency_s)


async def _deliver(
    service: Service,
    request: web.Request,
    status: int,
    reply: Json | bytes | list[Event],
    headers: dict[str, str],
    latency_s: float,
) -> web.StreamResponse:
    """A whole reply comes after the latency, and a stream is spread over it."""
    if not isinstance(reply, list):
        if status == 200:
            await _stay_silent(service, request, latency_s)
        return respond(reply, status, headers)
    aws = request.match_info.get("aws_stream")
    headers["content-type"] = "application/vnd.amazon.eventstream" if aws else "text/event-stream"
    events = list(map(aws_frame if aws else server_sent, reply))
    if not ((breaks := service.breaks_stream()) or latency_s):
        return respond(b"".join(events), headers=headers)
    response = web.StreamResponse(headers=headers)
    if breaks:
        del events[len(events) // 2 :]
    writes = min(len(events), 1 + int(latency_s / _WRITE_EVERY_S))
    with suppress(ConnectionError):
        for number in range(writes):
            await _stay_silent(service, request, latency_s / writes)
            await response.prepare(request)
            start, end = (len(events) * each // writes for each in (number, number + 1))
            await response.write(b"".join(events[start:end]))
    if breaks:
        _hang_up(request)
    return response


async def _stay_silent(service: Service, request: web.Request, seconds: float) -> None:
    limit_s = service.options.idle_limit_s
    if limit_s is not None and seconds > limit_s:
        await asyncio.sleep(limit_s)
        _hang_up(request)
    elif seconds:
        await asyncio.sleep(seconds)


def _hang_up(request: web.Request) -> None:
    if request.transport:
        request.transport.close()


async def _loaded_models(service: Service, _request: web.Request) -> web.Response:
    """Ollama's way to tell its context."""
    options = service.options
    told = [{"name": name, "context_length": options.context_tokens} for name in service.models]
    return respond({"models": told if options.tells_context else []})


async def _load_model(service: Service, request: web.Request) -> web.Response:
    service.models.add((await request.json())["model"])
    return respond({"done": True, "done_reason": "load"})


async def _stats(service: Service, _request: web.Request) -> web.Response:
    counts = {"calls": service.calls, "throttled": service.throttled, "tokens": service.billed.tokens}
    return respond({**counts, "billed": service.billed, "wasted": service.wasted})
