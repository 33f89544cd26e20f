"""A finished response as the events that each API would stream, a token at a time."""

import struct
from base64 import b64encode
from collections.abc import Iterator
from typing import Any
from zlib import crc32

import msgspec

Json = dict[str, Any]
Event = Json | None
"""None is the `[DONE]` that ends a chat completion."""


def chat_events(reply: Json, request: Json) -> Iterator[Event]:
    [choice] = reply["choices"]
    chunk = {"object": "chat.completion.chunk"} | {name: reply[name] for name in ("id", "created", "model")}
    deltas = [{"role": "assistant"}, *({"content": text} for text in _tokens(choice["message"]["content"]))]
    for delta in deltas:
        yield chunk | {"choices": [{"index": 0, "delta": delta, "finish_reason": None}]}
    yield chunk | {"choices": [{"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]}]}
    if "usage" in reply and request.get("stream_options", {}).get("include_usage"):
        yield chunk | {"choices": [], "usage": reply["usage"]}
    yield None


def responses_events(reply: Json, _request: Json) -> Iterator[Event]:
    opening: Json = reply | {"status": "in_progress", "incomplete_details": None, "output": [], "usage": None}
    place = {"item_id": "msg_0", "output_index": 0, "content_index": 0, "logprobs": []}
    text = "".join(part["text"] for item in reply["output"] for part in item.get("content", ()))
    events: list[Json] = [
        {"type": "response.created", "response": opening},
        *({"type": "response.output_text.delta", "delta": token, **place} for token in _tokens(text)),
        {"type": f"response.{reply['status']}", "response": reply},
    ]
    return (event | {"sequence_number": number} for number, event in enumerate(events))


def messages_events(reply: Json, _request: Json) -> Iterator[Event]:
    usage = reply.get("usage", {})
    opening = {"content": [], "stop_reason": None, "usage": usage | {"output_tokens": 1}}
    yield {"type": "message_start", "message": reply | opening}
    for index, block in enumerate(reply["content"]):
        yield {"type": "content_block_start", "index": index, "content_block": block | {"text": ""}}
        for text in _tokens(block["text"]):
            delta = {"type": "text_delta", "text": text}
            yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    totals = {name: count for name, count in usage.items() if name.startswith("output")}
    yield {"type": "message_delta", "delta": {"stop_reason": reply["stop_reason"]}, "usage": totals}
    yield {"type": "message_stop"}


def _tokens(text: str) -> Iterator[str]:
    return (text[start : start + 4] for start in range(0, len(text), 4))


def server_sent(event: Event) -> bytes:
    if event is None:
        return b"data: [DONE]\n\n"
    name = f"event: {event['type']}\n".encode() if "type" in event else b""
    return b"%sdata: %s\n\n" % (name, msgspec.json.encode(event))


def aws_frame(event: Event) -> bytes:
    """As Bedrock sends it, in AWS's event stream encoding."""
    named = {b":event-type": b"chunk", b":content-type": b"application/json", b":message-type": b"event"}
    headers = b"".join(
        bytes([len(name)]) + name + struct.pack(">BH", 7, len(value)) + value for name, value in named.items()
    )
    payload = msgspec.json.encode({"bytes": b64encode(msgspec.json.encode(event)).decode()})
    prelude = struct.pack(">II", 16 + len(headers) + len(payload), len(headers))
    frame = prelude + struct.pack(">I", crc32(prelude)) + headers + payload
    return frame + struct.pack(">I", crc32(frame))
