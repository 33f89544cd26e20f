"""A provider, a batch API and calls whose every move a test decides."""

import asyncio
import inspect
import selectors
from dataclasses import dataclass

import anyio

from judge_engine.config.judge import JudgeSettings
from judge_engine.engine.calls import Judge
from judge_engine.engine.clock import SYSTEM_CLOCK, Clock
from judge_engine.engine.engine import Engine
from judge_engine.providers.records import ProviderError, Reply, Request, Usage


class SkippingLoop(asyncio.SelectorEventLoop):
    """An event loop whose time moves only when every task waits, and then jumps to the next timer."""

    def __init__(self):
        loop, self.elapsed = self, 1000.0

        class Skipping(selectors.DefaultSelector):
            def select(self, timeout=None):
                loop.elapsed += (timeout or 0) + 1e-6
                return super().select(0)

        super().__init__(Skipping())
        self.clock = Clock(self.time, lambda: 1.7e9 + self.elapsed)

    def time(self):
        return self.elapsed


def clock():
    return getattr(asyncio.get_running_loop(), "clock", SYSTEM_CLOCK)


def now():
    return clock().now()


@dataclass(frozen=True, slots=True)
class Ask:
    text: str
    replicate: int = 0
    size: int = 400
    tokens: int = 130
    prefix: tuple | None = None
    marker: str = "VERDICT: "

    @property
    def digest(self):
        return f"{self.text}/{self.replicate}".encode()

    def build(self):
        return Request(self.text.ljust(self.size))

    def read(self, text):
        return text.removeprefix(self.marker) if text.startswith(self.marker) else None


def asks(count, **options):
    return [Ask(str(number), **options) for number in range(count)]


def error(action="retry", kind="server", **options):
    return ProviderError(f"the provider says {kind}", action=action, kind=kind, **options)


class Scripted:
    """Counts four bytes a token. `script(name)` may raise, or return the fields to change in the reply."""

    host = None
    context_tokens = None

    def __init__(self, script=None, *, identity="x", price=(1.0, 4.0), latency=0.0, cap=100, output=20):
        self.script, self.identity, self.price, self.latency = script, identity, price, latency
        self.max_output_tokens, self.output = cap, output
        self.sent, self.marked, self.caps = [], [], []
        self.billed = self.entered = self.in_flight = self.peak = 0
        self.quota = None

    def cost(self, usage, *, batch=False):
        if self.price is None:
            return None
        read = usage.input + 0.1 * usage.cache_read + 1.25 * usage.cache_write
        return (read * self.price[0] + usage.output * self.price[1]) / (2e6 if batch else 1e6)

    def charge(self, usage):
        return usage.input + usage.output

    def caches_prefix(self, tokens):
        return tokens >= 100

    async def __aenter__(self):
        self.entered += 1
        return self

    async def __aexit__(self, *exc_info):
        pass

    async def answer(self, request, *, batch=False):
        name = request.text.strip()
        self.sent.append(name)
        self.marked.append(request.shared_chars)
        self.caps.append(request.max_output_tokens or self.max_output_tokens)
        changes = self.script(name) if self.script else None
        changes = (await changes if inspect.isawaitable(changes) else changes) or {}
        usage = changes.get("usage", Usage(len(request.text) // 4, output=self.output))
        if usage.output > (request.max_output_tokens or usage.output):
            usage = Usage(usage.input, output=request.max_output_tokens)
            changes = {"usage": usage, "stop": "cut_off"}
        cost = self.cost(usage, batch=batch)
        self.billed += cost or 0
        return Reply(
            **{"text": f"VERDICT: {name}", "usage": usage, "cost_usd": cost, "model": "m", **changes},
            batch=batch,
        )

    async def complete(self, request):
        self.in_flight += 1
        self.peak = max(self.peak, self.in_flight)
        try:
            reply = await self.answer(request)
            await anyio.sleep(self.latency)
            return reply, self.quota
        finally:
            self.in_flight -= 1


class ScriptedBatches:
    """Answers at submission, and returns the results backwards."""

    max_requests = 1000
    max_bytes = 10**7

    def __init__(self, provider):
        self.provider, provider.batches = provider, self
        self.held, self.tags, self.sizes = {}, {}, []
        self.done = True
        self.after_submit = None

    def encode(self, key, request):
        return f"{key} {request.max_output_tokens or 0} {request.text}".encode()

    async def submit(self, lines, tag):
        results = []
        for line in lines:
            key, cap, text = line.decode().split(" ", 2)
            request = Request(text, max_output_tokens=int(cap) or None)
            try:
                results.append((key, await self.provider.answer(request, batch=True)))
            except ProviderError as failure:
                results.append((key, failure))
        batch_id = f"batch{len(self.sizes)}"
        self.held[batch_id], self.tags[tag] = results[::-1], batch_id
        self.sizes.append(len(lines))
        if self.after_submit:
            self.after_submit()
        return batch_id

    async def find(self, tag, since, size):
        return [self.tags[tag]] if tag in self.tags else []

    async def finished(self, batch_id):
        return self.done

    async def results(self, batch_id):
        for result in self.held[batch_id]:
            yield result

    async def delete(self, batch_id):
        del self.held[batch_id]


def judge(provider, name="main", **settings):
    return Judge(name, provider, JudgeSettings(provider="scripted", model=provider.identity, **settings))


@dataclass
class Result:
    outcomes: list
    halts: list
    tally: object

    @property
    def verdicts(self):
        return {call.text: outcome.verdict for _, call, outcome in self.outcomes}

    @property
    def failures(self):
        return {call.text: outcome.failure for _, call, outcome in self.outcomes if outcome.failure}


async def run(cache, judges, calls, *, detach=False, timeout_s=7200, **options):
    outcomes = []
    with Engine(cache, **{"clock": clock()} | options) as engine, anyio.fail_after(timeout_s):
        judges = judges if isinstance(judges, list) else [judges]
        work = [(each, calls, engine.estimate(each, calls)) for each in judges]
        halts = await engine.run(work, lambda *outcome: outcomes.append(outcome), detach=detach)
    return Result(outcomes, halts, engine.tally)
