"""What OpenAI's APIs share, as the vendor and compatible servers speak them."""

import re
from typing import Any

from msgspec import Struct

from judge_engine.config.judge import JudgeSettings
from judge_engine.errors import InputError
from judge_engine.providers.apis.base import Answer, Api, Json
from judge_engine.providers.endpoints import on_vendor
from judge_engine.providers.faults import classify
from judge_engine.providers.names import gpt_version
from judge_engine.providers.records import Stop, Usage

_OPENAI_MODEL = re.compile(r"(?:^|[/:.])(?:gpt-\d(?!\d)|o\d(?:-|$))")
_AZURE_HOST = re.compile(r"//[^/]+\.(openai|cognitiveservices|services\.ai)\.azure\.\w+/")
_FIXED_SAMPLING = re.compile(r"o\d|gpt-5(-mini|-nano|-pro)?(-\d{4}|$)")
BREAKPOINT = {"prompt_cache_breakpoint": {"mode": "explicit"}}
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


class Counts(Struct, gc=False):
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


class ChatCounts(Counts, rename=lambda name: name.replace("input", "prompt").replace("output", "completion")):
    input_tokens: int | None = None
    output_tokens: int | None = None
    input_tokens_details: _Details | None = None
    output_tokens_details: _Details | None = None


class Part(Struct, gc=False):
    type: str = ""
    text: str | None = None
    refusal: str | None = None


class Envelope(Struct, gc=False):
    model: str | None = None
    service_tier: str | None = None
    error: Any = None
    usage: Counts | None = None


class Generating(Api):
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


def strict(schema: Json) -> Json:
    return {"name": "verdict", "schema": schema, "strict": True}


def text_of(parts: list[Part], kind: str) -> str:
    return "".join(part.text or "" for part in parts if part.type == kind)


def answer_of(
    response: Envelope,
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
    usage = response.usage or Counts()
    cost, tier = usage.stated_cost_usd(), response.service_tier
    return Answer(
        text, usage.by_class(), response.model, stop, detail, error or None, cost, tier, thoughts=thoughts
    )
