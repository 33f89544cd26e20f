"""Pacing against a provider's token bucket, on a clock that only moves when everything waits."""

import asyncio
import math
import random
from itertools import pairwise

import pytest
from scripted import Ask, Scripted, asks, error, judge, now, run

from judge_engine.providers.records import ProviderError, Quota

pytestmark = pytest.mark.anyio


class Bucket:
    """Holds a few seconds of tokens. A request larger than that goes when it is full."""

    def __init__(self, tokens_per_minute, tokens, *, burst_s=2, hint=lambda wait_s: None, unit="tokens"):
        self.rate, self.tokens, self.hint, self.unit = tokens_per_minute / 60, tokens, hint, unit
        self.capacity = self.level = burst_s * self.rate
        self.at = None
        self.times, self.costs, self.throttled = [], [], 0

    async def __call__(self, name):
        at, cost = now(), self.tokens(name)
        self.level, self.at = min(self.capacity, self.level + (at - (self.at or at)) * self.rate), at
        if (short := min(cost, self.capacity) - self.level) > 0:
            self.throttled += 1
            await asyncio.sleep(0.02)
            hint_s = self.hint(short / self.rate)
            raise ProviderError(self.unit, action="slow_down", kind="rate_limit", retry_after_s=hint_s)
        self.level -= cost
        self.costs.append(cost)
        self.times.append(at)

    @property
    def used(self):
        """After the first fifth of the calls, which holds the opening burst."""
        start = len(self.times) // 5
        return sum(self.costs[start + 1 :]) / (self.rate * (self.times[-1] - self.times[start]))


def varied(count):
    """Calls whose estimates err high by a third, and their true tokens."""
    rng = random.Random(1)
    sizes = [rng.randrange(2000, 14_000) for _ in range(count)]
    calls = [Ask(str(number), size=size, tokens=size // 3) for number, size in enumerate(sizes)]
    return calls, lambda name: sizes[int(name)] // 4 + 20


@pytest.mark.parametrize("source", ["settings", "headers"])
async def test_a_known_token_quota_is_used_up_without_throttling(cache, source):
    calls, tokens = varied(1000)
    bucket = Bucket(3e6, tokens)
    provider = Scripted(bucket, latency=0.2, cap=4096)
    provider.quota = Quota(tokens=3e6) if source == "headers" else None
    limits = {"tokens_per_minute": 3e6} if source == "settings" else {}
    assert (await run(cache, judge(provider, concurrency=128, **limits), calls)).failures == {}
    assert (bucket.used > 0.98, bucket.throttled) == (True, 0)


@pytest.mark.parametrize(
    ("limit", "latency_s", "options"),
    [
        (8e6, 0.2, {"hint": float}),
        (3e6, 0.2, {"hint": math.ceil}),
        (1e6, 3, {}),
        (600_000, 10, {"burst_s": 60}),
        (500, 2, {"burst_s": 1, "unit": "requests"}),
    ],
)
async def test_an_unknown_quota_is_used_up_at_the_price_of_few_429s(cache, limit, latency_s, options):
    calls, tokens = varied(3000)
    bucket = Bucket(limit, (lambda name: 1) if "unit" in options else tokens, **options)
    assert (
        await run(cache, judge(Scripted(bucket, latency=latency_s), concurrency=128), calls)
    ).failures == {}
    assert bucket.used > 0.95
    assert bucket.throttled < 0.01 * len(calls)


async def test_an_unknown_quota_is_followed_when_it_falls(cache):
    calls, tokens = varied(3000)

    def falling(name):
        bucket.rate = 3e6 / 60 if len(bucket.times) < 500 else 1e6 / 60
        return tokens(name)

    bucket = Bucket(3e6, falling)
    assert (await run(cache, judge(Scripted(bucket, latency=0.2)), calls)).failures == {}
    assert bucket.used > 0.95
    assert bucket.throttled < 0.02 * len(calls)  # It has two limits to find.


async def test_requests_larger_than_the_burst_are_paced_by_their_tokens(cache):
    bucket = Bucket(60_000, lambda name: 10_020)
    main = judge(Scripted(bucket, latency=0.2), concurrency=16, tokens_per_minute=60_000)
    assert len((await run(cache, main, asks(16, size=40_000, tokens=12_000))).verdicts) == 16
    assert (bucket.used > 0.95, bucket.throttled) == (True, 0)


async def test_a_429_holds_back_every_worker(cache):
    times = []

    def script(name):
        times.append(now())
        if len(times) == 40:
            raise error("slow_down", "rate_limit", retry_after_s=5)

    await run(cache, judge(Scripted(script, latency=0.2), concurrency=16), asks(100))
    assert not [at for at in times if times[39] + 0.01 < at < times[39] + 5]


async def test_429s_do_not_use_up_a_calls_attempts(cache):
    def script(name):
        if len(provider.sent) <= 12:
            raise error("slow_down", "rate_limit")

    provider = Scripted(script)
    assert (await run(cache, judge(provider), asks(1))).verdicts == {"0": "0"}


async def test_429s_that_come_at_any_rate_do_not_choke_the_run(cache):
    rng = random.Random(2)

    def script(name):
        if rng.random() < 0.1:
            raise error("slow_down", "rate_limit", retry_after_s=0.02)

    start = now()
    assert (await run(cache, judge(Scripted(script, latency=0.2), concurrency=32), asks(3000))).failures == {}
    assert now() - start < 4 * (3000 * 0.2 / 32)


async def test_requests_are_spread_evenly_over_the_minute(cache):
    times = []
    await run(cache, judge(Scripted(lambda name: times.append(now())), requests_per_minute=60), asks(20))
    assert all(1 <= later - earlier < 1.05 for earlier, later in pairwise(times[1:]))
