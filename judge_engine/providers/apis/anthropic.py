"""Anthropic's Messages API."""

import re
from functools import lru_cache
from typing import Any

from msgspec import Struct
from msgspec.structs import asdict, replace

from judge_engine.config.judge import JudgeSettings
from judge_engine.errors import InputError
from judge_engine.providers.apis.base import Answer, Api, Json, Stream, decode, encode
from judge_engine.providers.names import claude_version
from judge_engine.providers.records import Request, Stop, Usage

_STOPS: dict[str | None, Stop] = {
    "end_turn": "complete",
    "stop_sequence": "complete",
    "max_tokens": "cut_off",
    "model_context_window_exceeded": "cut_off",
    "refusal": "refused",
}
_BILLED_REFUSALS = ("bio", "frontier_llm", "reasoning_extraction")
_SAMPLING = {"temperature": 1, "top_p": None, "top_k": None}
"""Each with the value that every model accepts."""
_EARLIER_VERSIONS = {
    "anthropic": "2023-06-01",
    "bedrock": "bedrock-2023-05-31",
    "vertex": "vertex-2023-10-16",
}
"""Of the API. The SDK's own, 2026-10-21, takes no sampling settings, and Bedrock's older models reject it."""
_MIN_CACHED_TOKENS = {
    r"haiku-4-5|opus-4-[56]": 4096,
    r"opus-4-7": 2048,
    r"opus-5|fable-5|-5-5": 512,
    r"": 1024,
}


class _Thinking(Struct, gc=False):
    thinking_tokens: int | None = None


class _Usage(Struct, gc=False):
    input_tokens: int | None = None
    output_tokens: int | None = None
    cache_read_input_tokens: int | None = None
    cache_creation_input_tokens: int | None = None
    output_tokens_details: _Thinking | None = None
    inference_geo: str | None = None

    def by_class(self) -> Usage | None:
        prompt = (
            self.input_tokens or 0,
            self.cache_read_input_tokens or 0,
            self.cache_creation_input_tokens or 0,
        )
        thinking = (self.output_tokens_details or _Thinking()).thinking_tokens or 0
        if not any(prompt) or self.output_tokens is None:
            return None
        return Usage(*prompt, self.output_tokens, thinking)


class _Block(Struct, gc=False):
    type: str = ""
    text: str = ""
    thinking: str | None = None


class _Refusal(Struct, gc=False):
    category: str | None = None
    explanation: str | None = None


class _Message(Struct, gc=False):
    model: str | None = None
    content: list[_Block] | None = None
    stop_reason: str | None = None
    stop_details: _Refusal | None = None
    usage: _Usage | None = None
    error: Any = None


class _Delta(_Block):
    stop_reason: str | None = None
    stop_details: _Refusal | None = None


class _Event(Struct, gc=False):
    type: str = ""
    message: _Message | None = None
    content_block: _Block | None = None
    delta: _Delta | None = None
    usage: _Usage | None = None
    error: Any = None


class Messages(Api):
    path = "/v1/messages"

    def __init__(self, settings: JudgeSettings) -> None:
        super().__init__(settings)
        self.min_cached_tokens = next(
            tokens for models, tokens in _MIN_CACHED_TOKENS.items() if re.search(models, settings.model)
        )
        self._version = None
        older = claude_version(settings.model) < (4, 7)
        given = {"temperature": settings.temperature} | settings.extra_body
        sampling = [name for name in _SAMPLING if given.get(name) is not None]
        for name in sampling:
            if not older and given[name] != _SAMPLING[name]:
                raise InputError(
                    f"The model {settings.model} rejects `{name}`, as Claude does from 4.7 on. "
                    "Remove it from the judge."
                )
        if settings.provider == "anthropic":
            self.headers = {"anthropic-version": _EARLIER_VERSIONS["anthropic"]} if sampling else {}
        elif sampling or (older and settings.provider == "bedrock"):
            self._version = _EARLIER_VERSIONS[settings.provider]

    def fields(self, request: Request) -> Json:
        output: Json = {"effort": effort} if (effort := self.settings.reasoning_effort) else {}
        if request.schema:
            output["format"] = {"type": "json_schema", "schema": _accepted(encode(request.schema))}
        content = self.content(request, "text", {"cache_control": {"type": "ephemeral"}}, _image)
        return {
            "model": self.settings.model,
            "max_tokens": self.cap(request),
            "system": request.system or None,
            "messages": [{"role": "user", "content": content}],
            "temperature": self.settings.temperature,
            "output_config": output or None,
            "anthropic_version": self._version,
        }

    def read(self, content: bytes) -> Answer:
        return _read(decode(content, _Message))

    def stream(self) -> Stream:
        return _MessagesStream()


class _MessagesStream(Stream):
    def __init__(self) -> None:
        self._message = _Message()
        self._text, self._thoughts = list[str](), list[str]()

    def add(self, event: bytes) -> None:
        told, message = decode(event, _Event), self._message
        if told.type == "message_delta" and told.delta:
            message.stop_reason = told.delta.stop_reason or message.stop_reason
            message.stop_details = told.delta.stop_details or message.stop_details
            counts = {name: count for name, count in asdict(told.usage or _Usage()).items() if count}
            output = told.usage.output_tokens if told.usage else None
            message.usage = replace(message.usage or _Usage(), **counts | {"output_tokens": output})
            self.whole = bool(message.stop_reason)
        elif block := told.delta or told.content_block:
            self._text.append(block.text if block.type.startswith("text") else "")
            self._thoughts.append(block.thinking or "")
        elif told.message:
            # Its output is counted only by the last events.
            message.model, message.usage = (
                told.message.model,
                replace(told.message.usage or _Usage(), output_tokens=None),
            )
        elif told.error:
            message.error = told.error
            self.whole = self.over = True
        self.over |= told.type == "message_stop"

    def answer(self) -> Answer:
        self._message.content = [_Block("text", "".join(self._text), "".join(self._thoughts))]
        return _read(self._message)


def _read(message: _Message) -> Answer:
    blocks, told = message.content or (), message.usage or _Usage()
    text, usage = "".join(block.text for block in blocks if block.type == "text"), told.by_class()
    thoughts = "".join(block.thinking or "" for block in blocks)
    answer = Answer(text, usage, message.model, thoughts=thoughts, region=told.inference_geo)
    if (stop := _STOPS.get(message.stop_reason, "provider_error")) == "complete":
        return answer
    why = message.stop_details or _Refusal()
    detail = ": ".join(filter(None, (message.stop_reason, why.category, why.explanation)))
    free = (
        stop == "refused" and not (text or (usage and usage.output)) and why.category not in _BILLED_REFUSALS
    )
    return replace(answer, stop=stop, detail=detail, error=message.error, free=free)


def _image(media_type: str, data: str) -> Json:
    return {"type": "image", "source": {"type": "base64", "media_type": media_type, "data": data}}


@lru_cache(maxsize=64)
def _accepted(schema: bytes) -> Json:
    """The API rejects bounds such as `minimum`; this moves them into the descriptions."""
    from anthropic import transform_schema

    return transform_schema(decode(schema, Json))
