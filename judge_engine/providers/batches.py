"""The two vendors' batch APIs. Each line holds the body of a live call, and its result is read like one."""

import io
import re
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import TYPE_CHECKING, Any, cast

from msgspec import Raw, Struct

from judge_engine.providers.apis.base import decode, encode
from judge_engine.providers.faults import status_of
from judge_engine.providers.records import ProviderError, Quota, Reply, Request

if TYPE_CHECKING:
    from anthropic import AsyncAnthropic
    from openai import AsyncOpenAI

    from judge_engine.providers.hosted import Hosted

Result = tuple[str, Reply | ProviderError]

_CLOCK_SKEW_S = 300
_UPLOAD_KEPT_S = 3 * 24 * 3600
"""Past a batch's 24 hours, so that only an upload that was left behind expires."""
_QUEUE_LIMIT = re.compile(r"Limit: (\d[\d,]*) enqueued tokens")


class _Response(Struct):
    status_code: int
    body: Raw = Raw(b"null")


class _Line(Struct):
    """OpenAI's holds a response or an error, and Anthropic's a result."""

    custom_id: str
    response: _Response | None = None
    error: dict[str, Any] | None = None
    result: dict[str, Raw] | None = None


class _Batches:
    def __init__(self, provider: "Hosted") -> None:
        self._provider = provider

    def _translating_errors(self) -> AbstractContextManager[None]:
        return self._provider.connection.translating_errors()

    @contextmanager
    def _creating(self) -> Iterator[None]:
        """A batch may exist although its creation ended in a server error, so it must be looked for."""
        try:
            with self._translating_errors():
                yield
        except ProviderError as error:
            error.maybe_billed |= error.action == "retry" and error.kind != "connection"
            raise

    def _outcome(self, status: int, body: Raw) -> Reply | ProviderError:
        try:
            if status == 200:
                return self._provider.read(self._provider.connection.redact(bytes(body)), None)
        except ProviderError as error:
            return error
        return self._provider.connection.error(status, bytes(body), {})


class OpenAIBatches(_Batches):
    max_requests = 50_000
    max_bytes = 200 * 10**6

    @property
    def _client(self) -> "AsyncOpenAI":
        return cast("AsyncOpenAI", self._provider.connection.client)

    def encode(self, key: str, request: Request) -> bytes:
        api = self._provider.api
        return (
            encode({"custom_id": key, "method": "POST", "url": f"/v1{api.path}", "body": api.body(request)})
            + b"\n"
        )

    async def submit(self, lines: Sequence[bytes], tag: str) -> str:
        try:
            with self._translating_errors():
                upload = await self._client.files.create(
                    file=(f"{tag}.jsonl", b"".join(lines)),
                    purpose="batch",
                    expires_after={"anchor": "created_at", "seconds": _UPLOAD_KEPT_S},
                )
        except ProviderError as error:
            error.maybe_billed = False
            raise
        try:
            with self._creating():
                batch = await self._client.batches.create(
                    input_file_id=upload.id,
                    endpoint=cast(Any, f"/v1{self._provider.api.path}"),
                    completion_window="24h",
                    metadata={"judge_engine": tag},
                )
        except ProviderError as error:
            if not error.maybe_billed:
                with suppress(ProviderError), self._translating_errors():
                    await self._client.files.delete(upload.id)
            raise
        return batch.id

    async def find(self, tag: str, since: float, size: int) -> list[str]:
        found = []
        with self._translating_errors():
            async for batch in self._client.batches.list(limit=100):
                if batch.created_at < since - _CLOCK_SKEW_S:
                    break
                if (batch.metadata or {}).get("judge_engine") == tag:
                    found.append(batch.id)
        return found

    async def finished(self, batch_id: str) -> bool:
        with self._translating_errors():
            batch = await self._client.batches.retrieve(batch_id)
        return batch.status in ("completed", "failed", "expired", "cancelled")

    async def results(self, batch_id: str) -> AsyncIterator[Result]:
        with self._translating_errors():
            batch = await self._client.batches.retrieve(batch_id)
        if batch.status == "failed":
            errors = batch.errors.data if batch.errors else None
            words = "; ".join(f"{error.code}: {error.message}" for error in (errors or [])[:3])
            limit = _QUEUE_LIMIT.search(words)
            raise ProviderError(
                f"Batch {batch_id} was rejected. {words}",
                action="stop_judge",
                kind="batch_failed",
                quota=Quota(queued_tokens=int(limit[1].replace(",", ""))) if limit else None,
            )
        for file_id in filter(None, (batch.output_file_id, batch.error_file_id)):
            with self._translating_errors():
                download = await self._client.files.content(file_id)
            for line in _lines(download.content):
                if line.response:
                    yield line.custom_id, self._outcome(line.response.status_code, line.response.body)
                elif line.error and line.error.get("code") not in ("batch_expired", "batch_cancelled"):
                    yield line.custom_id, self._provider.connection.error(500, encode(line.error), {})
        if batch.status == "cancelled":
            yield "", _cancelled(batch_id)

    async def delete(self, batch_id: str) -> None:
        from openai import NotFoundError

        with self._translating_errors():
            batch = await self._client.batches.retrieve(batch_id)
            for file_id in filter(None, (batch.input_file_id, batch.output_file_id, batch.error_file_id)):
                with suppress(NotFoundError):
                    await self._client.files.delete(file_id)


class AnthropicBatches(_Batches):
    max_requests = 100_000
    max_bytes = 256 * 10**6 - 2 * max_requests  # Room for the commas and brackets around the lines.

    @property
    def _client(self) -> "AsyncAnthropic":
        return cast("AsyncAnthropic", self._provider.connection.client)

    def encode(self, key: str, request: Request) -> bytes:
        return encode({"custom_id": key, "params": self._provider.api.body(request)})

    async def submit(self, lines: Sequence[bytes], tag: str) -> str:
        from anthropic.types.messages import MessageBatch

        content = encode({"requests": list(map(Raw, lines))})
        with self._creating():
            batch = await self._client.post("/v1/messages/batches", cast_to=MessageBatch, content=content)
        return batch.id

    async def find(self, tag: str, since: float, size: int) -> list[str]:
        """These batches carry no tag, so any of the right age and size may be the one."""
        found = []
        with self._translating_errors():
            async for batch in self._client.messages.batches.list(limit=100):
                if batch.created_at.timestamp() < since - _CLOCK_SKEW_S:
                    break
                if sum(batch.request_counts.model_dump().values()) == size:
                    found.append(batch.id)
        return found

    async def finished(self, batch_id: str) -> bool:
        with self._translating_errors():
            batch = await self._client.messages.batches.retrieve(batch_id)
        return batch.processing_status == "ended"

    async def results(self, batch_id: str) -> AsyncIterator[Result]:
        from httpx2 import Response

        # By its documented path: `results_url` may name another host than the one that the key is for.
        with self._translating_errors():
            download = await self._client.get(f"/v1/messages/batches/{batch_id}/results", cast_to=Response)
        for line in _lines(download.content):
            match line.result:
                case {"message": message}:
                    yield line.custom_id, self._outcome(200, message)
                case {"error": error}:
                    status = status_of(decode(bytes(error), dict[str, Any]).get("error"))
                    yield line.custom_id, self._outcome(status, error)
                case {"type": kind} if decode(bytes(kind), str) == "canceled":
                    yield line.custom_id, _cancelled(batch_id)

    async def delete(self, batch_id: str) -> None:
        from anthropic import NotFoundError

        with self._translating_errors(), suppress(NotFoundError):
            await self._client.messages.batches.delete(batch_id)


def _cancelled(batch_id: str) -> ProviderError:
    """Someone wanted the spending to stop, so the rest is not submitted again unasked."""
    message = f"Batch {batch_id} was cancelled. What it finished is kept. Run again to send the rest."
    return ProviderError(message, action="stop_judge", kind="batch_cancelled")


def _lines(content: bytes) -> Iterator[_Line]:
    """A line that cannot be read leaves its request unanswered, and costs none of the others."""
    for line in io.BytesIO(content):
        with suppress(ValueError):
            yield decode(line, _Line)


BATCHES: dict[str, type[OpenAIBatches | AnthropicBatches]] = {
    "openai": OpenAIBatches,
    "anthropic": AnthropicBatches,
}
