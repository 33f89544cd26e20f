"""OpenAI's Responses API."""

from typing import Any

from msgspec import Raw, Struct

from judge_engine.providers.apis.base import Answer, Json, Stream, decode
from judge_engine.providers.apis.openai import (
    BREAKPOINT,
    Envelope,
    Generating,
    Part,
    answer_of,
    strict,
    text_of,
)
from judge_engine.providers.records import Request


class _Output(Struct, gc=False):
    content: list[Part] | None = None
    phase: str | None = None


class _Response(Envelope):
    status: str | None = None
    incomplete_details: dict[str, Any] | None = None
    output: list[_Output] | None = None


class _ResponseEvent(Struct, gc=False):
    type: str = ""
    response: Raw = Raw(b"{}")
    item: Raw = Raw(b"{}")
    error: Any = None


class Responses(Generating):
    path = "/responses"

    def fields(self, request: Request) -> Json:
        effort = self.settings.reasoning_effort
        content = self.content(request, "input_text", BREAKPOINT, _image)
        return {
            **self.common,
            "instructions": request.system or None,
            "input": [{"role": "user", "content": content}],
            "max_output_tokens": self.cap(request),
            "store": False,
            "reasoning": effort and {"effort": effort},
            "text": request.schema and {"format": {"type": "json_schema", **strict(request.schema)}},
        }

    def read(self, content: bytes) -> Answer:
        return _read(decode(content, _Response))

    def stream(self) -> Stream:
        return _ResponsesStream()


class _ResponsesStream(Stream):
    """The last event holds the whole response, though some gateways leave its output to the items' events."""

    def __init__(self) -> None:
        self._response = _Response()
        self._items: list[_Output] = []

    def add(self, event: bytes) -> None:
        told = decode(event, _ResponseEvent)
        if told.type in ("response.completed", "response.incomplete", "response.failed"):
            self._response = decode(bytes(told.response), _Response)
            self.whole = self.over = True
        elif told.type == "response.output_item.done":
            self._items.append(decode(bytes(told.item), _Output))
        elif told.type == "error" or told.error:
            self._response.error = told.error or decode(event, object)
            self.whole = self.over = True

    def answer(self) -> Answer:
        self._response.output = self._response.output or self._items
        return _read(self._response)


def _read(response: _Response) -> Answer:
    # Commentary on the way may hold a verdict that the answer then withdraws.
    outputs = [output for output in response.output or () if output.phase != "commentary"]
    parts = [part for output in outputs for part in output.content or ()]
    reason = (response.incomplete_details or {}).get("reason") or response.status
    refusal = "".join(part.refusal or "" for part in parts)
    text, thoughts = text_of(parts, "output_text"), text_of(parts, "reasoning_text")
    return answer_of(response, text, reason, refusal, response.error, thoughts)


def _image(media_type: str, data: str) -> Json:
    return {"type": "input_image", "image_url": f"data:{media_type};base64,{data}", "detail": "high"}
