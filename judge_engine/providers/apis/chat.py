"""OpenAI's Chat Completions."""

from collections.abc import Iterable
from typing import Any, ClassVar

from msgspec import Struct

from judge_engine.providers.apis.base import Answer, Json, Stream, decode
from judge_engine.providers.apis.openai import (
    BREAKPOINT,
    ChatCounts,
    Envelope,
    Generating,
    Part,
    answer_of,
    strict,
    text_of,
)
from judge_engine.providers.records import Request


class _Message(Struct, gc=False):
    content: str | list[Part] | None = None
    refusal: str | None = None
    reasoning: Any = None
    reasoning_content: Any = None

    def text(self) -> str:
        return text_of(self.content, "text") if isinstance(self.content, list) else self.content or ""

    def thoughts(self) -> str:
        return str(self.reasoning or self.reasoning_content or "")


class _Choice(Struct, gc=False):
    message: _Message | None = None
    delta: _Message | None = None
    finish_reason: str | None = None
    error: Any = None


class _Completion(Envelope):
    choices: list[_Choice] | None = None
    usage: ChatCounts | None = None


class Chat(Generating):
    path = "/chat/completions"
    stream_fields: ClassVar[Json] = {"stream": True, "stream_options": {"include_usage": True}}

    def fields(self, request: Request) -> Json:
        system = [{"role": "system", "content": request.system}] if request.system else []
        schema = request.schema and {"type": "json_schema", "json_schema": strict(request.schema)}
        content = self.content(request, "text", BREAKPOINT, _image)
        return {
            **self.common,
            "messages": [*system, {"role": "user", "content": content}],
            # OpenAI's reasoning models reject the older name, and Ollama ignores the newer one.
            "max_completion_tokens" if self.is_openai_model else "max_tokens": self.cap(request),
            "store": False if self.is_openai_model else None,
            "reasoning_effort": self.settings.reasoning_effort,
            "response_format": schema,
        }

    def read(self, content: bytes) -> Answer:
        completion = decode(content, _Completion)
        choice = completion.choices[0] if completion.choices else _Choice()
        message = choice.message or _Message()
        error = completion.error or choice.error
        return answer_of(
            completion, message.text(), choice.finish_reason, message.refusal, error, message.thoughts()
        )

    def stream(self) -> Stream:
        return _ChatStream()


class _ChatStream(Stream):
    def __init__(self) -> None:
        self._total = _Completion()
        self._reason: str | None = None
        self._text, self._refusal, self._thoughts = list[str](), list[str](), list[str]()

    def extend(self, events: Iterable[bytes]) -> None:
        super().extend(events)
        # Some servers never say why they stopped. With no usage either, it may be a gateway that gave up.
        self.whole |= self.over and self._total.usage is not None

    def add(self, event: bytes) -> None:
        chunk, total = decode(event, _Completion), self._total
        total.model = chunk.model or total.model
        total.service_tier = chunk.service_tier or total.service_tier
        total.usage = chunk.usage or total.usage
        total.error = total.error or chunk.error
        if chunk.choices:
            choice = chunk.choices[0]
            self._reason = choice.finish_reason or self._reason
            total.error = total.error or choice.error
            if delta := choice.delta or choice.message:
                self._text.append(delta.text())
                if delta.refusal or delta.reasoning or delta.reasoning_content:
                    self._refusal.append(delta.refusal or "")
                    self._thoughts.append(delta.thoughts())
        if self._reason or total.error:
            self.whole = True

    def answer(self) -> Answer:
        text, refusal, thoughts = map("".join, (self._text, self._refusal, self._thoughts))
        return answer_of(self._total, text, self._reason, refusal, self._total.error, thoughts)


def _image(media_type: str, data: str) -> Json:
    """At the default detail, recent models set no limit to an image's tokens."""
    return {"type": "image_url", "image_url": {"url": f"data:{media_type};base64,{data}", "detail": "high"}}
