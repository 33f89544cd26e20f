"""What the simulated server does with a request, in any wire format: limits, faults, billing."""

import math
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from random import Random
from time import monotonic
from typing import Any

from msgspec import Struct

from judge_engine.errors import InputError
from judge_engine.runs.schema import SIMULATED
from judge_engine.simulation.behaviour import Behaviour, BehaviourOptions, thinking_tokens
from judge_engine.simulation.faults import FAULTS, FaultName
from judge_engine.simulation.judge import answer, count_tokens
from judge_engine.transcripts.vision import Image, image_tokens

MIN_CACHED_TOKENS = 1024
_MAX_CACHED_PREFIXES = 100_000


@dataclass
class Scripted(Exception):  # noqa: N818 (it may as well be a success)
    """A response given in place of the judge's. A text `body` is put in the API's own error envelope."""

    status: int
    body: str | bytes | dict[str, Any] | list[dict[str, Any]] = "The server had an error."
    code: str | None = None
    headers: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class Options(BehaviourOptions):
    """How the server behaves. docs/simulation.md describes each."""

    requests_per_minute: float | None = None
    tokens_per_minute: float | None = None
    burst_s: float = 60.0
    limit_headers: bool = True
    context_tokens: int | None = None
    truncate: bool = False
    tells_context: bool = False
    streams: bool = True
    idle_limit_s: float | None = None
    break_rate: float = 0.0
    reports_usage: bool = True
    fault_rate: float = 0.0
    fault: FaultName = "server-error"
    script: Iterable[Scripted | None] = ()
    reply: Callable[[str], str] | None = None
    only_reasons: bool = False
    model_changes_after: int | None = None
    batch_s: float = 0.0
    batch_expires_after: int | None = None
    batch_cancelled: bool = False
    """Whether a batch that ends early was cancelled, and did not expire."""
    batch_queue_tokens: int | None = None
    record: int = 1000


class Prompt(Struct, frozen=True):
    model: str
    text: str
    cached_chars: int = 0
    """The length of the start of `text` that is marked for the prompt cache."""
    schema: dict[str, Any] | None = None
    max_output_tokens: int | None = None
    embedding: bool = False
    images: tuple[Image, ...] = ()


class Billed(Struct):
    """Calls that were answered, and their tokens in exclusive classes."""

    calls: int = 0
    input: int = 0
    cache_read: int = 0
    cache_write: int = 0
    output: int = 0

    def add(self, other: "Billed") -> None:
        for name in self.__struct_fields__:
            setattr(self, name, getattr(self, name) + getattr(other, name))

    @property
    def prompt(self) -> int:
        return self.input + self.cache_read + self.cache_write

    @property
    def tokens(self) -> int:
        return self.prompt + self.output


class Answer(Struct, frozen=True):
    model: str
    text: str
    billed: Billed
    cut_off: bool
    reasoning_tokens: int
    failed: bool = False
    """An error ended it, after it was billed."""


class Seen(Struct, frozen=True):
    """A request as it arrived. `text` is all that the judge would read, and header names are lower case."""

    path: str
    headers: dict[str, str]
    body: dict[str, Any]
    text: str
    images: tuple[Image, ...] = ()


class Bucket:
    """Refills evenly and holds `burst_s` seconds' worth. A full one admits any amount, into debt."""

    def __init__(self, per_minute: float, burst_s: float) -> None:
        self.per_minute = per_minute
        self._rate = per_minute / 60
        self._capacity = self.level = self._rate * burst_s
        self._updated = monotonic()

    def wait_s(self, amount: float) -> float:
        now = monotonic()
        self.level = min(self._capacity, self.level + (now - self._updated) * self._rate)
        self._updated = now
        return max(0.0, min(amount, self._capacity) - self.level) / self._rate

    def refill_s(self) -> float:
        return (self._capacity - self.level) / self._rate


class Service:
    """One server's state. Tests read `url`, `requests`, `calls`, `throttled` and `billed`."""

    def __init__(self, options: Options) -> None:
        self.options = options
        self.url = ""
        self.requests: deque[Seen] = deque(maxlen=options.record)
        self.calls = 0
        self.throttled = 0
        self.billed = Billed()
        self.wasted = Billed()
        """The part of `billed` that was cut off, or ended in an error."""
        self.behaviour = Behaviour(options)
        self.models: set[str] = set()
        self.batches: dict[str, Any] = {}
        self.files: dict[str, bytes] = {}
        limits = {"requests": options.requests_per_minute, "tokens": options.tokens_per_minute}
        self.buckets = {name: Bucket(limit, options.burst_s) for name, limit in limits.items() if limit}
        self._script = iter(options.script)
        self._random = Random(options.seed)
        self._prefixes: set[int] = set()

    def serve(self, prompt: Prompt, *, limited: bool = True) -> Answer:
        """Answer and bill one call, or raise the response that it gets instead."""
        self.calls += 1
        if scripted := next(self._script, None):
            raise Scripted(scripted.status, scripted.body, scripted.code, scripted.headers)
        if self._random.random() < self.options.fault_rate and self.billed.calls >= self.options.faults_after:
            status, body, headers = FAULTS[self.options.fault]
            raise Scripted(status, body, headers=headers)
        if (highest := self.options.highest_cap) and (prompt.max_output_tokens or 0) > highest:
            raise Scripted(400, f"max_tokens is too large. This model supports at most {highest}.")
        self.models.add(prompt.model)
        prefix = prompt.text[: prompt.cached_chars]
        result = self._answer(prompt, prefix)
        if limited:
            self._admit(result.billed.tokens)
        if result.billed.cache_write:
            if len(self._prefixes) >= _MAX_CACHED_PREFIXES:
                self._prefixes.clear()
            self._prefixes.add(hash((prompt.model, prefix)))
        self.billed.add(result.billed)
        if result.cut_off or result.failed:
            self.wasted.add(result.billed)
        return result

    def breaks_stream(self) -> bool:
        return bool(self.options.break_rate) and self._random.random() < self.options.break_rate

    def _answer(self, prompt: Prompt, prefix: str) -> Answer:
        options, cap = self.options, prompt.max_output_tokens
        tokens = count_tokens(prompt.text) + sum(image_tokens(prompt.model, each) for each in prompt.images)
        billed = Billed(calls=1, input=self._fit(tokens, cap or 0))
        if (cached := min(count_tokens(prefix), billed.input)) >= MIN_CACHED_TOKENS:
            billed.input -= cached
            if hash((prompt.model, prefix)) in self._prefixes:
                billed.cache_read = cached
            else:
                billed.cache_write = cached
        changed = options.model_changes_after is not None and self.billed.calls >= options.model_changes_after
        model = (f"{prompt.model}-next" if changed else prompt.model) + self.behaviour.snapshot(options)
        model += SIMULATED
        if prompt.embedding:
            return Answer(model, prompt.text, billed, cut_off=False, reasoning_tokens=0)
        if options.only_reasons:
            billed.output = cap or 4096
            return Answer(model, "", billed, cut_off=True, reasoning_tokens=billed.output)
        try:
            text = (
                options.reply(prompt.text)
                if options.reply
                else answer(prompt.model, prompt.text, prompt.schema)
            )
        except InputError as error:
            raise Scripted(404, str(error), "model_not_found") from None
        if self.behaviour.fails_after_billing(options):
            return Answer(model, "", billed, cut_off=False, reasoning_tokens=0, failed=True)
        thought = thinking_tokens(options, prompt.text)
        billed.output = thought + count_tokens(text)
        if cap is not None and billed.output > cap:
            billed.output, thought = cap, min(thought, cap)
            return Answer(model, text[: 4 * (cap - thought)], billed, cut_off=True, reasoning_tokens=thought)
        return Answer(model, text, billed, cut_off=False, reasoning_tokens=thought)

    def _fit(self, tokens: int, cap: int) -> int:
        """The prompt's tokens that the context takes in."""
        context = self.options.context_tokens
        if context is None or tokens + cap <= context:
            return tokens
        if self.options.truncate:
            return min(tokens, context)
        message = f"prompt is too long: {tokens} + {cap} tokens > {context} maximum"
        raise Scripted(400, message, "context_length_exceeded")

    def _admit(self, tokens: int) -> None:
        amounts = {"requests": 1, "tokens": tokens}
        for name, bucket in self.buckets.items():
            if name == "tokens" and tokens > bucket.per_minute:
                message = (
                    f"Request too large: limit {bucket.per_minute:.0f} tokens a minute, requested {tokens}."
                )
                raise Scripted(429, message, "rate_limit_exceeded")
            if wait_s := bucket.wait_s(amounts[name]):
                self.throttled += 1
                hints = {
                    "retry-after": str(math.ceil(wait_s)),
                    "retry-after-ms": str(math.ceil(wait_s * 1000)),
                }
                raise Scripted(429, f"Rate limit reached for {name}.", "rate_limit_exceeded", hints)
        for name, bucket in self.buckets.items():
            bucket.level -= amounts[name]
