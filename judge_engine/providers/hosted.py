"""A model behind an HTTP API, called through the vendor's SDK."""

import re
from typing import TYPE_CHECKING, Self
from urllib.parse import urlsplit

import anyio
from msgspec.structs import replace

from judge_engine.config.judge import JudgeSettings
from judge_engine.providers.apis.anthropic import Messages
from judge_engine.providers.apis.base import Answer, Api, Stream
from judge_engine.providers.apis.chat import Chat
from judge_engine.providers.apis.embeddings import Embeddings
from judge_engine.providers.apis.responses import Responses
from judge_engine.providers.batches import BATCHES
from judge_engine.providers.context import ask_context, load_model
from judge_engine.providers.counting import likely_input, likely_tokens, prompt_tokens, was_truncated
from judge_engine.providers.endpoints import ENDPOINTS, access, on_vendor, url_of
from judge_engine.providers.faults import classify, status_of
from judge_engine.providers.headers import quota_in
from judge_engine.providers.identity import identity
from judge_engine.providers.prices import Tariff
from judge_engine.providers.records import Action, ProviderError, Quota, Reply, Request, Usage
from judge_engine.providers.thinking import HIGHEST_CAP, thinks

if TYPE_CHECKING:
    from judge_engine.providers.connection import Connection

_OPENAI_APIS: dict[str, type[Api]] = {"chat": Chat, "responses": Responses, "embeddings": Embeddings}
_SHORT_CALL_CHARS = 512
"""This fits any context, so there is no need to ask for it."""
_QUIRKS = {
    "no_stream": re.compile(r"\bstream(ing|_options)?\b|InvokeModelWithResponseStream", re.IGNORECASE),
    "newer_cap": re.compile(r"\b[Uu]se \W?max_completion_tokens"),
}
"""What some servers need done otherwise, by the words in which they turn a call down."""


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
        self.highest_cap = self.max_output_tokens and (settings.max_output_tokens or HIGHEST_CAP)
        self.thinks = thinks(settings)
        self.identity = identity(settings, self._url)
        self.served_context: int | None = None
        if settings.provider in BATCHES:
            self.batches = BATCHES[settings.provider](self)

    def former_identity(self, cap: int) -> str:
        return identity(self._settings, self._url, cap)

    @property
    def context_tokens(self) -> int | None:
        return self._tariff.context_tokens

    def cost(self, usage: Usage, *, batch: bool = False) -> float | None:
        return self._tariff.cost(usage, batch=batch)

    def charge(self, usage: Usage, cap: int = 0) -> int:
        prompt = prompt_tokens(usage)
        match self._settings.provider, self._on_vendor:
            case "openai", True:
                return max(prompt, cap or self.max_output_tokens)
            case "azure", _:
                return prompt + (cap or self.max_output_tokens)
            case "anthropic", True:
                return prompt - usage.cache_read
        return prompt + usage.output

    def caches_prefix(self, tokens: int) -> bool:
        return self.api.min_cached_tokens is not None and tokens >= self.api.min_cached_tokens

    def check(self) -> None:
        access(self._settings)

    async def __aenter__(self) -> Self:
        from judge_engine.providers.connection import Connection

        self.connection = Connection(self._settings, self.api)
        self._quirks = frozenset[str]() if self._settings.stream else frozenset({"no_stream"})
        self._asking = anyio.Lock()
        self._has_asked = self._on_vendor or self._settings.provider not in ("openai", "anthropic")
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        await self.connection.client.close()
        del self.connection

    async def complete(self, request: Request) -> tuple[Reply, Quota | None]:
        content, headers = await self._call(request)
        if isinstance(content, bytes):
            answer = self._answer(content)
        else:
            # A key that is quoted may have come in several pieces.
            answer = content.answer()
            answer = replace(answer, text=self.connection.redact(answer.text.encode()).decode())
        if not self._has_asked and len(request.text) + len(answer.text) > _SHORT_CALL_CHARS:
            await self._ask_context()
        return self._reply(answer, request), quota_in(headers)

    async def _call(self, request: Request) -> tuple[bytes | Stream, dict[str, str]]:
        """A call that is turned down for a quirk was free, and goes again. What works is remembered."""
        quirks = self._quirks
        while True:
            body = self.api.body(request)
            if "no_stream" not in quirks:
                body |= self.api.stream_fields
            if "newer_cap" in quirks and "max_tokens" in body:
                body["max_completion_tokens"] = body.pop("max_tokens")
            try:
                response = await self.connection.call(body)
            except ProviderError as error:
                named = {name for name, words in _QUIRKS.items() if words.search(str(error))}
                if error.kind not in ("bad_request", "permission") or named <= quirks:
                    raise
                quirks |= named
            else:
                self._quirks |= quirks
                return response

    async def ask_context(self) -> None:
        """Learn `served_context` before any reply."""
        if not self._has_asked:
            await load_model(self.connection, self._url, self._settings.model)
            self.served_context = await ask_context(self.connection, self._url, self._settings.model)

    async def _ask_context(self) -> None:
        async with self._asking:
            if not self._has_asked:
                self.served_context = await ask_context(self.connection, self._url, self._settings.model)
                self._has_asked = True

    def read(self, content: bytes, request: Request | None) -> Reply:
        """The reply in a response with status 200. A batch's results come without their `request`."""
        return self._reply(self._answer(content), request)

    def _answer(self, content: bytes) -> Answer:
        try:
            answer = self.api.read(content)
        except ValueError as error:
            raise _unreadable(content, str(error)) from None
        if answer.stop == "provider_error" and not (answer.usage or answer.text or answer.error):
            raise _unreadable(content)
        return answer

    def _reply(self, answer: Answer, request: Request | None) -> Reply:
        if answer.stop == "provider_error" and answer.error and not answer.usage:
            raise _inside_200(answer)
        cap = self.api.cap(request) if request else self.max_output_tokens
        usage = answer.usage or self._likely_usage(answer, request, cap)
        stop, detail = answer.stop, answer.detail
        if stop == "provider_error" and answer.text and not (detail or answer.error):
            # Some servers never say why they stopped.
            stop = "cut_off" if usage.output >= cap else "complete"
        if request and not self._on_vendor:
            if was_truncated(request, answer.usage, self.served_context):
                stop, detail = "truncated_input", self._truncation(request, usage)
            elif (
                stop == "complete"
                and answer.usage
                and usage.output == cap
                and isinstance(self.api, Responses)
            ):
                stop = "cut_off"  # Ollama calls every response completed.
        batch = request is None
        cost = self._price(answer, usage, batch)
        return Reply(answer.text, usage, cost, answer.model or "", stop, detail, batch, not answer.usage)

    def _likely_usage(self, answer: Answer, request: Request | None, cap: int) -> Usage:
        """A server that reports no usage is not free. Reasoning that it does not show is missed."""
        reasoning = min(cap, likely_tokens(answer.thoughts))
        output = cap if answer.stop == "cut_off" else min(cap, reasoning + likely_tokens(answer.text))
        return Usage(
            likely_input(self._settings.model, request or Request("")), output=output, reasoning=reasoning
        )

    def _truncation(self, request: Request, usage: Usage) -> str:
        context = self.served_context or prompt_tokens(usage)
        needed = max(prompt_tokens(usage), likely_input(self._settings.model, request)) + usage.output
        cap = (
            "" if 2 * self.max_output_tokens <= context else f" and its `max_output_tokens` to {context // 4}"
        )
        return (
            f"The server holds {context:,} tokens, and dropped part of a call of about {needed:,}. "
            f"Give it a larger context, or set the judge's `context_tokens` to {context}{cap}."
        )

    def _price(self, answer: Answer, usage: Usage, batch: bool) -> float | None:
        if answer.stated_cost_usd is not None and self.host == "openrouter.ai" and not self._settings.price:
            return answer.stated_cost_usd
        cost = self._tariff.cost(usage, batch=batch, service_tier=answer.service_tier, region=answer.region)
        return 0.0 if answer.free and cost is not None else cost


def _unreadable(content: bytes, why: str = "no reply in it") -> ProviderError:
    """A body with usage was billed, and would come back in the same shape. Any other may soon pass."""
    message = f"HTTP 200, but not a reply of this API ({why}): {content[:200].decode(errors='replace')}"
    action: Action = "fail_item" if b'_tokens"' in content else "retry"
    return ProviderError(message, action=action, kind="provider_error", maybe_billed=True)


def _inside_200(answer: Answer) -> ProviderError:
    """A server that fails after it has sent its status. Only a call that it turned away was surely free."""
    error = classify(status_of(answer.error), answer.error, {})
    error.maybe_billed = error.action != "slow_down" or bool(answer.text or answer.thoughts)
    error.kind = "provider_error" if error.action == "retry" else error.kind
    return error
