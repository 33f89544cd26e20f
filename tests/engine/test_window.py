"""Calls in flight under default settings, against servers of every size."""

import asyncio
import random

import anyio
import pytest
from scripted import Scripted, asks, error, judge, now, run

from judge_engine.providers.records import Quota

pytestmark = pytest.mark.anyio


def lognormal(median_s, spread):
    rng = random.Random(0)
    return lambda: median_s * rng.lognormvariate(0, spread)


def with_slots(slots, seconds, timeout_s=600):
    """Serves calls in turn, and also those whose callers have given up."""
    turns, serving = asyncio.Semaphore(slots), []

    async def serve():
        async with turns:
            await anyio.sleep(seconds())

    async def script(name):
        serving.append(asyncio.create_task(serve()))
        if not (await asyncio.wait(serving[-1:], timeout=timeout_s))[0]:
            raise error(kind="timeout", maybe_billed=True)

    return script


async def test_a_slow_judge_soon_fills_the_quota_that_it_states(cache):
    times, start = [], now()
    provider = Scripted(lambda name: times.append(now() - start), latency=10)
    provider.quota = Quota(requests=1800)
    await run(cache, judge(provider), asks(1500))
    assert sum(20 <= at < 30 for at in times) > 0.9 * 300
    assert sum(30 <= at < 50 for at in times) > 0.95 * 600


@pytest.mark.parametrize(("spread", "timeout_s"), [(1, 600), (0.3, 45)])
async def test_without_a_limit_the_window_grows_until_the_server_is_full(cache, spread, timeout_s):
    seconds = lognormal(20, spread)
    script = with_slots(200, lambda: min(seconds(), 40 if timeout_s < 600 else 500), timeout_s)

    await run(cache, judge(provider := Scripted(script), timeout_s=timeout_s), asks(1500))
    assert provider.peak >= 200
    assert len(provider.sent) < 1.05 * 1500


@pytest.mark.parametrize(
    ("slots", "median_s", "spread", "timeout_s"),
    [(1, 0.2, 0, 600), (1, 30, 0.5, 600), (1, 70, 0, 600), (1, 2, 0, 5), (1, 3, 0, 5), (4, 60, 0.5, 600)],
)
async def test_a_small_server_is_kept_busy_and_few_calls_are_repeated(
    cache, slots, median_s, spread, timeout_s
):
    provider, start = Scripted(with_slots(slots, lognormal(median_s, spread), timeout_s)), now()
    main = judge(provider, timeout_s=timeout_s)
    result = await run(cache, main, asks(100), timeout_s=10**5)
    assert (result.failures, result.halts, len(provider.sent) < 105) == ({}, [], True)
    assert now() - start < 1.35 * 100 * median_s / slots


async def test_a_server_that_turns_away_what_it_cannot_take_fails_no_call(cache):
    def script(name):
        if provider.in_flight > 2:
            raise error("slow_down", "overloaded")

    provider, start = Scripted(script, latency=20), now()
    assert (await run(cache, judge(provider), asks(100))).failures == {}
    assert now() - start < 1.2 * 100 * 20 / 2


@pytest.mark.parametrize("kind", ["timeout", "overloaded"])
async def test_scattered_errors_do_not_choke_a_large_server(cache, kind):
    rng, times, start = random.Random(0), [], now()

    async def script(name):
        times.append(now() - start)
        if rng.random() < 0.03:
            await anyio.sleep(600 * (kind == "timeout"))
            raise error("retry" if kind == "timeout" else "slow_down", kind)

    await run(cache, judge(Scripted(script, latency=10)), asks(700))
    assert times[650] < 650 * 10 / 64


async def test_a_useless_judge_gets_no_wider_window(cache):
    provider = Scripted(lambda name: {"stop": "cut_off"}, latency=10)
    assert (await run(cache, judge(provider), asks(5000))).halts
    assert len(provider.sent) < 50


async def test_a_set_concurrency_is_kept_to(cache):
    await run(cache, judge(provider := Scripted(latency=10), concurrency=20), asks(200))
    assert provider.peak == 20


async def test_a_few_calls_that_hang_together_do_not_keep_the_window_shut(cache):
    async def script(name):
        if len(provider.sent) <= 2:
            await anyio.sleep(150)
            raise error(kind="timeout", maybe_billed=True)

    provider, start = Scripted(script, latency=10), now()
    await run(cache, judge(provider, timeout_s=150), asks(300))
    assert now() - start < 300
