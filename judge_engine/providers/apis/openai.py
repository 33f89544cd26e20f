"""OpenAI's Chat Completions, Responses and embeddings, which compatible servers speak too."""

import re
from array import array
from base64 import b64decode, b64encode
from collections.abc import Iterable
from typing import Any, ClassVar

from msgspec import Raw, Struct

from judge_engine.config.judge import JudgeSettings
from judge_engine.errors import InputError
from judge_engine.providers.apis.base import Answer, Api, Json, Stream, decode
from judge_engine.providers.endpoints import on_vendor
from judge_engine.providers.faults import classify
from judge_engine.providers.names import gpt_version
from judge_engine.providers.records import Request, Stop, Usage

_OPENAI_MODEL = re.compile(r"(?:^|[/:.])(?:gpt-\d(?!\d)|o\d(?:-|$))")
_AZURE_HOST = re.compile(r"//[^/]+\.(openai|cognitiveservices|services\.ai)\.azure\.\w+/")
_FIXED_SAMPLING = re.compile(r"o\d|gpt-5(-mini|-nano|-pro)?(-\d{4}|$)")
_BREAKPOINT = {"prompt_cache_breakpoint": {"mode": "explicit"}}
_STOPS: dict[str, Stop] = {
    # After OpenAI's own words come those that compatible servers and gateways pass on from other vendors.
    **dict.fromkeys(("stop", "completed", "complete", "end", "end_turn", "finished"), "complete"),
    **dict.fromkeys(("eos", "eos_token", "stop_sequence", "normal"), "complete"),
    **dict.fromkeys(("length", "max_output_tokens", "max_tokens", "model_length"), "cut_off"),
    "model_context_window_exceeded": "cut_off",
    **dict.fromkeys(("content_filter", "content_filtered", "refusal", "safety", "sensitive"), "refused"),
    **dict.fromkeys(("prohibited_content", "recitation", "blocklist", "guardrail_intervened"), "refused"),
}


class _Details(Struct, gc=False):
    cached_tokens: int | None = None
    cache_write_tokens: int | None = None
    reasoning_tokens: int | None = None


class _Usage(Struct, gc=False):
    """Under the names that Responses uses. Input includes cache reads and writes."""

    input_tokens: int | None = None
    output_tokens: int | None = None
    total_tokens: int | None = None
    input_tokens_details: _Details | None = None
    output_tokens_details: _Details | None = None
    cost: Any = None
    cost_details: Any = None
    is_byok: Any = None

    def stated_cost_usd(self) -> float | None:
        """OpenRouter's. With the user's own key upstream, `cost` is only its fee."""
        match self.cost, self.is_byok, self.cost_details:
            case int() | float(), None | False, _:
                return float(self.cost)
            case int() | float(), True, {"upstream_inference_cost": int() | float() as upstream}:
                return float(self.cost + upstream)
        return None

    def by_class(self) -> Usage | None:
        if not self.input_tokens or (self.output_tokens is None and self.total_tokens is None):
            return None
        cache, thinking = self.input_tokens_details or _Details(), self.output_tokens_details or _Details()
        read, written = cache.cached_tokens or 0, cache.cache_write_tokens or 0
        # Some compatible servers count reasoning in the total alone.
        output = max(self.output_tokens or 0, (self.total_tokens or 0) - self.input_tokens)
        fresh = max(self.input_tokens - read - written, 0)
        return Usage(fresh, read, written, output, min(thinking.reasoning_tokens or 0, output))


class _ChatUsage(_Usage, rename=lambda name: name.replace("input", "prompt").replace("output", "completion")):
    input_tokens: int | None = None
    output_tokens: int | None = None
    input_tokens_details: _Details | None = None
    output_tokens_details: _Details | None = None


class _Part(Struct, gc=False):
    type: str = ""
    text: str | None = None
    refusal: str | None = None


class _Message(Struct, gc=False):
    content: str | list[_Part] | None = None
    refusal: str | None = None
    reasoning: Any = None
    reasoning_content: Any = None

    def text(self) -> str:
        return _text(self.content, "text") if isinstance(self.content, list) else self.content or ""

    def thoughts(self) -> str:
        return str(self.reasoning or self.reasoning_content or "")


class _Choice(Struct, gc=False):
    message: _Message | None = None
    delta: _Message | None = None
    finish_reason: str | None = None
    error: Any = None


class _Envelope(Struct, gc=False):
    model: str | None = None
    service_tier: str | None = None
    error: Any = None


class _Completion(_Envelope):
    choices: list[_Choice] | None = None
    usage: _ChatUsage | None = None


class _Output(Struct, gc=False):
    content: list[_Part] | None = None
    phase: str | None = None


class _Response(_Envelope):
    status: str | None = None
    incomplete_details: dict[str, Any] | None = None
    output: list[_Output] | None = None
    usage: _Usage | None = None


class _ResponseEvent(Struct, gc=False):
    type: str = ""
    response: Raw = Raw(b"{}")
    item: Raw = Raw(b"{}")
    error: Any = None


class _Vector(Struct, gc=False):
    embedding: str | list[float]


class _Vectors(_Envelope):
    data: list[_Vector] | None = None
    usage: _ChatUsage | None = None


class _Generating(Api):
    def __init__(self, settings: JudgeSettings) -> None:
        super().__init__(settings)
        named = _OPENAI_MODEL.search(settings.model) or _AZURE_HOST.search(settings.base_url or "")
        self.is_openai_model = bool(named) or settings.provider == "azure" or on_vendor(settings)
        if (
            on_vendor(settings)
            and _FIXED_SAMPLING.match(settings.model)
            and settings.temperature not in (None, 1)
        ):
            raise InputError(f"The model {settings.model} rejects a `temperature`. Remove it from the judge.")
        # From GPT-5.6 a cache write costs extra, and by default every prompt is written whole.
        recent = gpt_version(settings.model) >= (5, 6)
        premium = settings.price and (settings.price.cache_write or 0) > settings.price.input
        self.min_cached_tokens = 1024 if self.is_openai_model and (recent or premium) else None
        self.common = {
            "model": settings.model,
            "temperature": settings.temperature,
            "prompt_cache_options": {"mode": "explicit"} if self.min_cached_tokens else None,
        }


class Chat(_Generating):
    path = "/chat/completions"
    stream_fields: ClassVar[Json] = {"stream": True, "stream_options": {"include_usage": True}}

    def fields(self, request: Request) -> Json:
        system = [{"role": "system", "content": request.system}] if request.system else []
        schema = request.schema and {"type": "json_schema", "json_schema": _strict(request.schema)}
        content = self.content(request, "text", _BREAKPOINT, _chat_image)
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
        return _answer(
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
        return _answer(self._total, text, self._reason, refusal, self._total.error, thoughts)


class Responses(_Generating):
    path = "/responses"

    def fields(self, request: Request) -> Json:
        effort = self.settings.reasoning_effort
        content = self.content(request, "input_text", _BREAKPOINT, _responses_image)
        return {
            **self.common,
            "instructions": request.system or None,
            "input": [{"role": "user", "content": content}],
            "max_output_tokens": self.cap(request),
            "store": False,
            "reasoning": effort and {"effort": effort},
            "text": request.schema and {"format": {"type": "json_schema", **_strict(request.schema)}},
        }

    def read(self, content: bytes) -> Answer:
        return _read_response(decode(content, _Response))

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
        return _read_response(self._response)


def _read_response(response: _Response) -> Answer:
    # Commentary on the way may hold a verdict that the answer then withdraws.
    outputs = [output for output in response.output or () if output.phase != "commentary"]
    parts = [part for output in outputs for part in output.content or ()]
    reason = (response.incomplete_details or {}).get("reason") or response.status
    refusal = "".join(part.refusal or "" for part in parts)
    text, thoughts = _text(parts, "output_text"), _text(parts, "reasoning_text")
    return _answer(response, text, reason, refusal, response.error, thoughts)


class Embeddings(Api):
    path = "/embeddings"
    stream_fields: ClassVar[Json] = {}

    def __init__(self, settings: JudgeSettings) -> None:
        super().__init__(settings)
        self.max_output_tokens = 0

    def fields(self, request: Request) -> Json:
        return {"model": self.settings.model, "input": request.text, "encoding_format": "base64"}

    def read(self, content: bytes) -> Answer:
        vectors = decode(content, _Vectors)
        vector = vectors.data[0].embedding if vectors.data else []
        # Some compatible servers send numbers whatever is asked for.
        packed = array("f", b64decode(vector, validate=True) if isinstance(vector, str) else vector)
        return _answer(vectors, b64encode(packed).decode(), "stop" if packed else None, None, vectors.error)


def _chat_image(media_type: str, data: str) -> Json:
    """At the default detail, recent models set no limit to an image's tokens."""
    return {"type": "image_url", "image_url": {"url": f"data:{media_type};base64,{data}", "detail": "high"}}


def _responses_image(media_type: str, data: str) -> Json:
    return {"type": "input_image", "image_url": f"data:{media_type};base64,{data}", "detail": "high"}


def _strict(schema: Json) -> Json:
    return {"name": "verdict", "schema": schema, "strict": True}


def _text(parts: list[_Part], kind: str) -> str:
    return "".join(part.text or "" for part in parts if part.type == kind)


def _answer(
    response: _Completion | _Response | _Vectors,
    text: str,
    reason: str | None,
    refusal: str | None,
    error: Any,
    thoughts: str = "",
) -> Answer:
    # Gemini adds its own reason, as in "content_filter: PROHIBITED_CONTENT".
    stop = _STOPS.get((reason or "").partition(":")[0].lower(), "provider_error")
    detail = "" if stop == "complete" else reason or ""
    if refusal:
        stop, detail = "refused", refusal
    elif error:
        fault = classify(200, error, {})
        stop, detail = "refused" if fault.kind in ("refused", "policy") else "provider_error", str(fault)
    usage = response.usage or _Usage()
    cost, tier = usage.stated_cost_usd(), response.service_tier
    return Answer(
        text, usage.by_class(), response.model, stop, detail, error or None, cost, tier, thoughts=thoughts
    )
