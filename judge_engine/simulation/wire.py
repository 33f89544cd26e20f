"""The server's side of each wire format: a body in, a body out."""

from array import array
from base64 import b64decode, b64encode
from collections.abc import Callable, Iterator
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

import msgspec
from aiohttp import web

from judge_engine.simulation.faults import rejection
from judge_engine.simulation.judge import embed
from judge_engine.simulation.service import Answer, Bucket, Prompt, Scripted, Seen, Service
from judge_engine.simulation.streams import Event, Json, chat_events, messages_events, responses_events
from judge_engine.transcripts.vision import MEDIA_TYPES, Image


class Wire(NamedTuple):
    read: Callable[[Json], Prompt]
    write: Callable[[Answer, Json], Json]
    error: Callable[[Scripted], Json]
    limit_headers: Callable[[str, Bucket], dict[str, str]]
    events: Callable[[Json, Json], Iterator[Event]] | None = None


def exchange(
    service: Service, wire: Wire, body: Json, *, path: str, headers: dict[str, str], limited: bool = True
) -> tuple[int, Json | bytes | list[Event], dict[str, str]]:
    """The status, body and headers that answer one request, live or in a batch."""
    try:
        prompt = wire.read(body)
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        return 400, wire.error(Scripted(400, f"The request is malformed: {error!r}")), {}
    service.requests.append(Seen(path, headers, body, prompt.text, prompt.images))
    try:
        if rejected := rejection(path, headers.get("anthropic-version"), body):
            raise Scripted(rejected.status, rejected.body)
        written = wire.write(service.serve(prompt, limited=limited), body)
    except Scripted as scripted:
        reply = wire.error(scripted) if isinstance(scripted.body, str) else scripted.body
        return (
            scripted.status,
            msgspec.json.encode(reply) if isinstance(reply, list) else reply,
            dict(scripted.headers),
        )
    if not service.options.reports_usage:
        del written["usage"]
    if wire.events and body.get("stream") and service.options.streams:
        return 200, list(wire.events(written, body)), {}
    return 200, written, {}


def respond(body: Json | bytes, status: int = 200, headers: dict[str, str] | None = None) -> web.Response:
    content = body if isinstance(body, bytes) else msgspec.json.encode(body)
    return web.Response(
        body=content, status=status, headers={"content-type": "application/json"} | (headers or {})
    )


def _prompt(body: Json, contents: list[Any], schema: Json | None, cap: int | None) -> Prompt:
    """Messages are joined by a blank line, and the blocks of one message by nothing."""
    text, cached_chars, images = "", 0, []
    for content in filter(None, contents):
        text += "\n\n" if text else ""
        for block in [{"text": content}] if isinstance(content, str) else content:
            if "image" in block.get("type", ""):
                images.append(_image(block))
            else:
                text += block["text"]
            if "cache_control" in block or "prompt_cache_breakpoint" in block:
                cached_chars = len(text)
    return Prompt(body["model"], text, cached_chars, schema, cap, images=tuple(images))


def _image(block: Json) -> Image:
    """Only an embedded one: no address is fetched."""
    match block:
        case {"source": {"media_type": media_type, "data": data}}:
            pass
        case {"image_url": {"url": str(url)} | str(url)}:
            media_type, data = url.removeprefix("data:").split(";base64,")
        case _:
            raise ValueError("an image block without an image")
    if media_type not in MEDIA_TYPES:
        raise ValueError(f"an image of type {media_type}")
    return Image(media_type, b64decode(data, validate=True))


def _contents(messages: str | list[Json]) -> list[Any]:
    return [messages] if isinstance(messages, str) else [message["content"] for message in messages]


def _read_chat(body: Json) -> Prompt:
    schema = body.get("response_format", {}).get("json_schema", {}).get("schema")
    cap = body.get("max_completion_tokens", body.get("max_tokens"))
    return _prompt(body, _contents(body["messages"]), schema, cap)


def _read_responses(body: Json) -> Prompt:
    schema = body.get("text", {}).get("format", {}).get("schema")
    contents = [body.get("instructions"), *_contents(body["input"])]
    return _prompt(body, contents, schema, body.get("max_output_tokens"))


def _read_messages(body: Json) -> Prompt:
    schema = body.get("output_config", {}).get("format", {}).get("schema")
    return _prompt(body, [body.get("system"), *_contents(body["messages"])], schema, body["max_tokens"])


def _read_embeddings(body: Json) -> Prompt:
    [text] = [body["input"]] if isinstance(body["input"], str) else body["input"]
    return Prompt(body["model"], text, embedding=True)


def _openai_usage(answer: Answer, prompt: str, output: str) -> Json:
    billed = answer.billed
    return {
        f"{prompt}_tokens": billed.prompt,
        f"{prompt}_tokens_details": {
            "cached_tokens": billed.cache_read,
            "cache_write_tokens": billed.cache_write,
        },
        f"{output}_tokens": billed.output,
        f"{output}_tokens_details": {"reasoning_tokens": answer.reasoning_tokens},
        "total_tokens": billed.tokens,
    }


def _ending(answer: Answer, complete: str, cut_off: str, failed: str) -> str:
    return failed if answer.failed else cut_off if answer.cut_off else complete


def _write_chat(answer: Answer, _request: Json) -> Json:
    message = {"role": "assistant", "content": answer.text, "refusal": None}
    return {
        "id": "chatcmpl-simulated",
        "object": "chat.completion",
        "created": 0,
        "model": answer.model,
        "choices": [
            {"index": 0, "message": message, "finish_reason": _ending(answer, "stop", "length", "error")}
        ],
        "usage": _openai_usage(answer, "prompt", "completion"),
    }


def _write_responses(answer: Answer, _request: Json) -> Json:
    status = _ending(answer, "completed", "incomplete", "failed")
    content = [{"type": "output_text", "text": answer.text, "annotations": []}]
    message = {"type": "message", "id": "msg_0", "role": "assistant", "status": status, "content": content}
    return {
        "id": "resp_simulated",
        "object": "response",
        "created_at": 0,
        "model": answer.model,
        "status": status,
        "incomplete_details": {"reason": "max_output_tokens"} if answer.cut_off else None,
        "output": [message if answer.text else {"type": "reasoning", "id": "rs_0", "summary": []}],
        "parallel_tool_calls": False,
        "tool_choice": "none",
        "tools": [],
        "usage": _openai_usage(answer, "input", "output"),
    }


def _write_messages(answer: Answer, _request: Json) -> Json:
    return {
        "id": "msg_simulated",
        "type": "message",
        "role": "assistant",
        "model": answer.model,
        "content": [{"type": "text", "text": answer.text}] if answer.text else [],
        "stop_reason": _ending(answer, "end_turn", "max_tokens", "error"),
        "stop_sequence": None,
        "usage": {
            "input_tokens": answer.billed.input,
            "cache_read_input_tokens": answer.billed.cache_read,
            "cache_creation_input_tokens": answer.billed.cache_write,
            "output_tokens": answer.billed.output,
            "output_tokens_details": {"thinking_tokens": answer.reasoning_tokens},
        },
    }


def _write_embeddings(answer: Answer, request: Json) -> Json:
    packed = embed(answer.text)
    vector = (
        b64encode(packed).decode() if request.get("encoding_format") == "base64" else list(array("f", packed))
    )
    return {
        "object": "list",
        "model": answer.model,
        "data": [{"object": "embedding", "index": 0, "embedding": vector}],
        "usage": {"prompt_tokens": answer.billed.prompt, "total_tokens": answer.billed.tokens},
    }


def _openai_error(error: Scripted) -> Json:
    kind = "server_error" if error.status >= 500 else "invalid_request_error"
    kind = error.code if error.code == "insufficient_quota" else kind
    return {"error": {"message": error.body, "type": kind, "param": None, "code": error.code}}


_ANTHROPIC_ERRORS = {
    400: "invalid_request_error",
    401: "authentication_error",
    402: "billing_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    529: "overloaded_error",
}


def _anthropic_error(error: Scripted) -> Json:
    details = {"details": {"error_code": error.code}} if error.code else {}
    kind = _ANTHROPIC_ERRORS.get(error.status, "api_error")
    return {"type": "error", "error": {"type": kind, "message": error.body, **details}}


def _openai_limits(name: str, bucket: Bucket) -> dict[str, str]:
    return {
        f"x-ratelimit-limit-{name}": f"{bucket.per_minute:.0f}",
        f"x-ratelimit-remaining-{name}": f"{max(bucket.level, 0):.0f}",
        f"x-ratelimit-reset-{name}": f"{bucket.refill_s():.3f}s",
    }


def _anthropic_limits(name: str, bucket: Bucket) -> dict[str, str]:
    reset = datetime.now(UTC) + timedelta(seconds=bucket.refill_s())
    return {
        f"anthropic-ratelimit-{name}-limit": f"{bucket.per_minute:.0f}",
        f"anthropic-ratelimit-{name}-remaining": f"{max(bucket.level, 0):.0f}",
        f"anthropic-ratelimit-{name}-reset": reset.isoformat(),
    }


CHAT = Wire(_read_chat, _write_chat, _openai_error, _openai_limits, chat_events)
RESPONSES = Wire(_read_responses, _write_responses, _openai_error, _openai_limits, responses_events)
EMBEDDINGS = Wire(_read_embeddings, _write_embeddings, _openai_error, _openai_limits)
MESSAGES = Wire(_read_messages, _write_messages, _anthropic_error, _anthropic_limits, messages_events)
WIRES = {"chat/completions": CHAT, "responses": RESPONSES, "embeddings": EMBEDDINGS, "messages": MESSAGES}
"""By the end of the path that each is served on."""
