"""Both vendors' batch and file APIs. A batch is answered and billed when it is submitted."""

import re
import time
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import partial
from random import Random
from typing import TypeVar
from uuid import uuid4

import msgspec
from aiohttp import web

from judge_engine.simulation.judge import count_tokens
from judge_engine.simulation.service import Scripted, Service
from judge_engine.simulation.streams import Json
from judge_engine.simulation.wire import CHAT, MESSAGES, WIRES, Wire, exchange, respond

_CUSTOM_ID = re.compile(r"[a-zA-Z0-9_-]{1,64}")
_T = TypeVar("_T")

Result = tuple[str, int | None, object]
"""A request's id, status and response body. The status is None if the batch ended first."""


@dataclass(frozen=True)
class Batch:
    """What the API shows before and after `ends_at`."""

    running: Json
    ended: Json
    ends_at: float
    results: bytes = b""
    queued_tokens: int = 0

    def state(self) -> Json:
        return self.running | self.ended if time.time() >= self.ends_at else self.running


def batch_routes(service: Service) -> list[web.RouteDef]:
    routes = [
        ("POST", "messages/batches", _create_anthropic),
        ("GET", "messages/batches/{id}/results", _results),
        ("POST", "batches", _create_openai),
        ("GET", "batches", _list),
        ("GET", "batches/{id}", _retrieve),
        ("DELETE", "batches/{id}", _delete_batch),
        ("POST", "files", _upload),
        ("GET", "files/{id}/content", _download),
        ("DELETE", "files/{id}", _delete_file),
    ]
    return [
        web.route(method, "/{_:(.*/)?}" + path, partial(serve, service)) for method, path, serve in routes
    ]


def _run(service: Service, wire: Wire, bodies: list[tuple[str, Json]], path: str) -> list[Result]:
    """Each request's result, shuffled as the vendors' may be."""
    ids = {custom_id for custom_id, _ in bodies}
    if not ids or len(ids) < len(bodies) or not all(map(_CUSTOM_ID.fullmatch, ids)):
        raise _error(
            web.HTTPBadRequest, wire, "A batch needs requests, each with a valid custom_id of its own."
        )
    answered = bodies[: service.options.batch_expires_after]
    results: list[Result] = [(custom_id, None, None) for custom_id, _ in bodies[len(answered) :]]
    for custom_id, body in answered:
        status, reply, _ = exchange(service, wire, body, path=path, headers={}, limited=False)
        results.append((custom_id, status, msgspec.Raw(reply) if isinstance(reply, bytes) else reply))
    Random(service.options.seed).shuffle(results)
    return results


async def _create_openai(service: Service, request: web.Request) -> web.Response:
    asked = msgspec.json.decode(await request.read())
    lines = msgspec.json.Decoder().decode_lines(_get(service.files, asked["input_file_id"]))
    wire = WIRES[asked["endpoint"].removeprefix("/v1/")]
    running = asked | {"id": f"batch_{uuid4().hex}", "object": "batch", "created_at": int(time.time())}
    running |= {"status": "in_progress", "request_counts": {"total": len(lines), "completed": 0, "failed": 0}}
    tokens = 0
    if limit := service.options.batch_queue_tokens:
        tokens = sum(count_tokens(wire.read(line["body"]).text) for line in lines)
        unfinished = [batch for batch in service.batches.values() if batch.ends_at > time.time()]
        if tokens + sum(batch.queued_tokens for batch in unfinished) > limit:
            message = f"Enqueued token limit reached. Limit: {limit:,} enqueued tokens."
            errors = {"data": [{"code": "token_limit_exceeded", "message": message}]}
            service.batches[running["id"]] = Batch(running, {"status": "failed", "errors": errors}, 0)
            return respond(running)
    results = _run(service, wire, [(line["custom_id"], line["body"]) for line in lines], request.path)
    files: dict[str, list[Json]] = {}
    early = "cancelled" if service.options.batch_cancelled else "expired"
    unanswered = {"code": f"batch_{early}", "message": f"The batch was {early} before this request ran."}
    for custom_id, status, body in results:
        files.setdefault("output_file_id" if status == 200 else "error_file_id", []).append(
            {
                "custom_id": custom_id,
                "response": {"status_code": status, "body": body} if status else None,
                "error": None if status else unanswered,
            }
        )
    completed = len(files.get("output_file_id", []))
    ended = {
        "status": "completed" if all(status for _, status, _ in results) else early,
        "request_counts": {"total": len(lines), "completed": completed, "failed": len(lines) - completed},
        **{name: _store(service, msgspec.json.Encoder().encode_lines(rows)) for name, rows in files.items()},
    }
    ends_at = time.time() + service.options.batch_s
    service.batches[running["id"]] = Batch(running, ended, ends_at, queued_tokens=tokens)
    return respond(running)


async def _create_anthropic(service: Service, request: web.Request) -> web.Response:
    asked = msgspec.json.decode(await request.read())["requests"]
    counts = dict.fromkeys(("processing", "succeeded", "errored", "canceled", "expired"), 0)
    batch_id, now = f"msgbatch_{uuid4().hex}", datetime.now(UTC)
    running = {
        "id": batch_id,
        "type": "message_batch",
        "created_at": now.isoformat(),
        "expires_at": (now + timedelta(days=1)).isoformat(),
        "processing_status": "in_progress",
        "request_counts": counts | {"processing": len(asked)},
        "results_url": None,
    }
    lines, early = [], "canceled" if service.options.batch_cancelled else "expired"
    bodies = [(line["custom_id"], line["params"]) for line in asked]
    for custom_id, status, body in _run(service, MESSAGES, bodies, request.path):
        kind = {None: early, 200: "succeeded"}.get(status, "errored")
        counts[kind] += 1
        payload = {"message" if status == 200 else "error": body} if status else {}
        lines.append({"custom_id": custom_id, "result": {"type": kind, **payload}})
    url = str(request.url.with_query(None) / batch_id / "results")
    ended = {"processing_status": "ended", "request_counts": counts, "results_url": url}
    results = msgspec.json.Encoder().encode_lines(lines)
    service.batches[batch_id] = Batch(running, ended, time.time() + service.options.batch_s, results)
    return respond(running)


async def _list(service: Service, request: web.Request) -> web.Response:
    prefix = "msgbatch_" if request.path.endswith("messages/batches") else "batch_"
    ids = [batch_id for batch_id in reversed(service.batches) if batch_id.startswith(prefix)]
    if after := request.query.get("after") or request.query.get("after_id"):
        ids = ids[ids.index(after) + 1 :]
    page = ids[: int(request.query.get("limit", 20))]
    ends = {"first_id": page[0], "last_id": page[-1]} if page else {}
    data = [service.batches[batch_id].state() for batch_id in page]
    return respond({"object": "list", "data": data, "has_more": len(ids) > len(page), **ends})


async def _retrieve(service: Service, request: web.Request) -> web.Response:
    return respond(_get(service.batches, request.match_info["id"]).state())


async def _results(service: Service, request: web.Request) -> web.Response:
    return respond(_ended(service, request.match_info["id"]).results)


async def _delete_batch(service: Service, request: web.Request) -> web.Response:
    _ended(service, batch_id := request.match_info["id"])
    del service.batches[batch_id]
    return respond({"id": batch_id, "type": "message_batch_deleted"})


async def _upload(service: Service, request: web.Request) -> web.Response:
    upload = (await request.post()).get("file")
    if not isinstance(upload, web.FileField):
        raise _error(web.HTTPBadRequest, CHAT, "The form has no file.")
    return respond({"id": _store(service, upload.file.read()), "object": "file", "purpose": "batch"})


async def _download(service: Service, request: web.Request) -> web.Response:
    return respond(_get(service.files, request.match_info["id"]))


async def _delete_file(service: Service, request: web.Request) -> web.Response:
    _get(service.files, file_id := request.match_info["id"])
    del service.files[file_id]
    return respond({"id": file_id, "object": "file", "deleted": True})


def _store(service: Service, content: bytes) -> str:
    service.files[file_id := f"file-{uuid4().hex}"] = content
    return file_id


def _ended(service: Service, batch_id: str) -> Batch:
    batch: Batch = _get(service.batches, batch_id)
    if time.time() < batch.ends_at:
        raise _error(web.HTTPBadRequest, MESSAGES, f"Batch {batch_id} is still in progress.")
    return batch


def _get(stored: dict[str, _T], name: str) -> _T:
    if name not in stored:
        raise _error(web.HTTPNotFound, CHAT, f"No such object: {name}")
    return stored[name]


def _error(kind: type[web.HTTPClientError], wire: Wire, message: str) -> web.HTTPClientError:
    body = msgspec.json.encode(wire.error(Scripted(kind.status_code, message)))
    return kind(text=body.decode(), content_type="application/json")
