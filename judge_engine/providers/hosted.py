"""A model behind an HTTP API, called through the vendor's SDK."""

from typing import TYPE_CHECKING, Self
from urllib.parse import urlsplit

import msgspec

from judge_engine.config.judge import JudgeSettings
from judge_engine.providers.apis.anthropic import Messages
from judge_engine.providers.apis.base import Answer, Api, encode
from judge_engine.providers.apis.openai import Chat, Embeddings, Responses
from judge_engine.providers.batches import BATCHES
from judge_engine.providers.endpoints import ENDPOINTS, access, on_vendor, url_of
from judge_engine.providers.faults import classify
from judge_engine.providers.headers import quota_in
from judge_engine.providers.prices import Tariff
from judge_engine.providers.records import Action, ProviderError, Quota, Reply, Request, Usage

if TYPE_CHECKING:
    from judge_engine.providers.connection import Connection

_OPENAI_APIS: dict[str, type[Api]] = {"chat": Chat, "responses": Responses, "embeddings": Embeddings}
_SMALLEST_CONTEXT = 1024


class Hosted:
    connection: "Connection"
    """Set while the provider is entered."""

    def __init__(self, settings: JudgeSettings) -> None:
        self._settings = settings
        self._url = url_of(settings)
        self._on_vendor = on_vendor(settings)
        self._tariff = Tariff(settings, self._url)
        anthropic = ENDPOINTS[settings.provider].sdk == "anthropic"
        self.api = Messages(settings) if anthropic else _OPENAI_APIS[settings.api](settings)
        self.host: str | None = urlsplit(self._url).netloc
        self.max_output_tokens = self.api.max_output_tokens
        self.identity = self._identity()
        if settings.provider in BATCHES:
            self.batches = BATCHES[settings.provider](self)

    def _identity(self) -> str:
        settings = self._settings
        sampling = {"temperature", "reasoning_effort"} if settings.api != "embeddings" else set()
        named = {"provider", "model", "api", "api_version", "extra_body", "extra_headers", *sampling}
        chosen = settings.model_dump(include=named, exclude_defaults=True)
        chosen |= {"url": self._url, "max_output_tokens": self.max_output_tokens}
        return msgspec.json.encode(chosen, order="sorted").decode()

    @property
    def context_tokens(self) -> int | None:
        return self._tariff.context_tokens

    def cost(self, usage: Usage, *, batch: bool = False) -> float | None:
        return self._tariff.cost(usage, batch=batch)

    def charge(self, usage: Usage) -> int:
        prompt = usage.input + usage.cache_read + usage.cache_write
        match self._settings.provider, self._on_vendor:
            case "openai", True:
                return max(prompt, self.max_output_tokens)
            case "azure", _:
                return prompt + self.max_output_tokens
            case "anthropic", True:
                return prompt - usage.cache_read
        return prompt + usage.output

    def caches_prefix(self, tokens: int) -> bool:
        return self.api.min_cached_tokens is not None and tokens >= self.api.min_cached_tokens

    def check(self) -> None:
        access(self._settings)

    async def __aenter__(self) -> Self:
        from judge_engine.providers.connection import Connection

        self.connection = Connection(self._settings)
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        await self.connection.client.close()
        del self.connection

    async def complete(self, request: Request) -> tuple[Reply, Quota | None]:
        with self.connection.translating_errors():
            response = await self.connection.post(self.api.path, encode(self.api.body(request)))
        return self.read(self.connection.redact(response.content), request), quota_in(response.stated)

    def read(self, content: bytes, request: Request | None) -> Reply:
        """The reply in a response with status 200. A batch's results come without their `request`."""
        try:
            answer = self.api.read(content)
        except ValueError as error:
            raise _unreadable(content, str(error)) from None
        if answer.usage is None and not answer.text and answer.stop == "provider_error":
            raise _inside_200(answer, content)
        prompt = request.system + request.text if request else ""
        # A server that reports no usage is not free, so count its tokens generously.
        cap = self.api.cap(request) if request else self.max_output_tokens
        visible = cap if answer.stop == "cut_off" else min(len(answer.text) // 3 + 1, cap)
        usage = answer.usage or Usage(input=len(prompt) // 3 + 1, output=visible)
        stop, detail = answer.stop, answer.detail
        if stop == "provider_error" and answer.text and not (detail or answer.error):
            # Some servers never say why they stopped.
            stop = "cut_off" if usage.output >= cap else "complete"
        if answer.usage and not self._on_vendor and _truncated(prompt, usage):
            stop = "truncated_input"
            detail = (
                f"The server read {usage.input:,} tokens of {len(prompt):,} characters. Set `context_tokens`."
            )
        batch = request is None
        cost = self._price(answer, usage, batch)
        return Reply(answer.text, usage, cost, answer.model or "", stop, detail, batch, not answer.usage)

    def _price(self, answer: Answer, usage: Usage, batch: bool) -> float | None:
        if answer.stated_cost_usd is not None and self.host == "openrouter.ai" and not self._settings.price:
            return answer.stated_cost_usd
        cost = self._tariff.cost(usage, batch=batch, service_tier=answer.service_tier)
        return 0.0 if answer.free and cost is not None else cost


def _truncated(prompt: str, usage: Usage) -> bool:
    """Whether the server read fewer tokens than the prompt has words, which no tokenizer makes of it."""
    tokens = usage.input + usage.cache_read + usage.cache_write
    # A count below any real context size is a placeholder. The length test only saves splitting.
    return _SMALLEST_CONTEXT <= tokens < len(prompt) / 5 and tokens < 0.9 * len(prompt.split())


def _unreadable(content: bytes, why: str = "no reply in it") -> ProviderError:
    """A body with usage was billed, and would come back in the same shape. Any other may soon pass."""
    message = f"HTTP 200, but not a reply of this API ({why}): {content[:200].decode(errors='replace')}"
    action: Action = "fail_item" if b'_tokens"' in content else "retry"
    return ProviderError(message, action=action, kind="provider_error", maybe_billed=True)


def _inside_200(answer: Answer, content: bytes) -> ProviderError:
    """A gateway that fails after it has sent its status gives the real one as the error's code."""
    if answer.error is None:
        return _unreadable(content)
    code = answer.error.get("code") if isinstance(answer.error, dict) else None
    error = classify(code if isinstance(code, int) and code >= 400 else 500, answer.error, {})
    error.kind = "provider_error" if error.action == "retry" else error.kind
    error.maybe_billed = True
    return error
