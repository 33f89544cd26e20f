"""Anthropic's Messages API."""

import re
from functools import lru_cache
from typing import Any

from msgspec import Struct

from judge_engine.config.judge import JudgeSettings
from judge_engine.providers.apis.base import Answer, Api, Json, decode, encode
from judge_engine.providers.records import Request, Stop, Usage

_STOPS: dict[str | None, Stop] = {
    "end_turn": "complete",
    "stop_sequence": "complete",
    "max_tokens": "cut_off",
    "model_context_window_exceeded": "cut_off",
    "refusal": "refused",
}
_BILLED_REFUSALS = ("bio", "frontier_llm", "reasoning_extraction")
_MIN_CACHED_TOKENS = {
    r"haiku-4-5|opus-4-[56]": 4096,
    r"opus-4-7": 2048,
    r"opus-5|fable-5|-5-5": 512,
    r"": 1024,
}


class _Thinking(Struct, gc=False):
    thinking_tokens: int | None = None


class _Usage(Struct, gc=False):
    input_tokens: int = 0
    output_tokens: int | None = None
    cache_read_input_tokens: int | None = None
    cache_creation_input_tokens: int | None = None
    output_tokens_details: _Thinking | None = None

    def by_class(self) -> Usage | None:
        prompt = (self.input_tokens, self.cache_read_input_tokens or 0, self.cache_creation_input_tokens or 0)
        thinking = (self.output_tokens_details or _Thinking()).thinking_tokens or 0
        if not any(prompt) or self.output_tokens is None:
            return None
        return Usage(*prompt, self.output_tokens, thinking)


class _Block(Struct, gc=False):
    type: str
    text: str = ""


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


class Messages(Api):
    path = "/v1/messages"

    def __init__(self, settings: JudgeSettings) -> None:
        super().__init__(settings)
        self.min_cached_tokens = next(
            tokens for models, tokens in _MIN_CACHED_TOKENS.items() if re.search(models, settings.model)
        )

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
        }

    def read(self, content: bytes) -> Answer:
        message = decode(content, _Message)
        text = "".join(block.text for block in message.content or () if block.type == "text")
        usage = (message.usage or _Usage()).by_class()
        stop = _STOPS.get(message.stop_reason, "provider_error")
        if stop == "complete":
            return Answer(text, usage, message.model)
        why = message.stop_details or _Refusal()
        detail = ": ".join(filter(None, (message.stop_reason, why.category, why.explanation)))
        free = (
            stop == "refused"
            and not (text or (usage and usage.output))
            and why.category not in _BILLED_REFUSALS
        )
        return Answer(text, usage, message.model, stop, detail, message.error, free=free)


def _image(media_type: str, data: str) -> Json:
    return {"type": "image", "source": {"type": "base64", "media_type": media_type, "data": data}}


@lru_cache(maxsize=64)
def _accepted(schema: bytes) -> Json:
    """The API rejects bounds such as `minimum`; this moves them into the descriptions."""
    from anthropic import transform_schema

    return transform_schema(decode(schema, Json))
