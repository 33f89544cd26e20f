"""The two encodings of a streamed response: pieces of its body in, each event's JSON out."""

import re
import struct
from base64 import b64decode
from collections.abc import Callable

import msgspec

_DATA = re.compile(rb"^data: ?(.*)", re.MULTILINE)
_AWS_PRELUDE = struct.Struct(">II4x")
_AWS_CHECKSUM_BYTES = 4
_AWS_FAULT = re.compile(rb":(?:exception-type|error-code)\x07\0.([A-Za-z]+)", re.DOTALL)

Split = Callable[[bytes], tuple[list[bytes], bytes]]
"""From what has arrived, the whole events in it and the rest."""


def splitter(content_type: str) -> Split | None:
    """None for a response that is not a stream."""
    if content_type.lower().startswith("text/event-stream"):
        return _server_sent
    return _aws_frames if content_type.startswith("application/vnd.amazon.eventstream") else None


def _server_sent(arrived: bytes) -> tuple[list[bytes], bytes]:
    *blocks, rest = arrived.replace(b"\r\n", b"\n").split(b"\n\n")
    events = [
        block[6:] if block.startswith(b"data: ") and b"\n" not in block else b"\n".join(_DATA.findall(block))
        for block in blocks
    ]
    return list(filter(None, events)), rest


def _aws_frames(arrived: bytes) -> tuple[list[bytes], bytes]:
    """Bedrock's. The SDK reads them only with botocore, which a judge with an API key does without."""
    events = []
    while len(arrived) >= _AWS_PRELUDE.size:
        length, header_length = _AWS_PRELUDE.unpack_from(arrived)
        if len(arrived) < length:
            break
        start = _AWS_PRELUDE.size + header_length
        payload = arrived[start : length - _AWS_CHECKSUM_BYTES]
        if fault := _AWS_FAULT.search(arrived[:start]):
            error = {"type": fault[1].decode(), "message": payload.decode(errors="replace")}
            events.append(msgspec.json.encode({"type": "error", "error": error}))
        else:
            events.append(b64decode(msgspec.json.decode(payload, type=dict).get("bytes", "")))
        arrived = arrived[length:]
    return list(filter(None, events)), arrived
