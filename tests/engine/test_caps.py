import random
from collections import Counter

import pytest
from scripted import Scripted, ScriptedBatches, asks, error, judge, run

from judge_engine.engine.engine import Engine
from judge_engine.providers.records import ProviderError, Usage

pytestmark = pytest.mark.anyio


class Thinker(Scripted):
    """Like a hosted judge: with no cap set it takes a higher one, and its cap was once in its identity."""

    thinks = None

    def __init__(self, tokens, *, cap=None, server_limit=10**6, **options):
        super().__init__(self.think, cap=cap or 4096, identity=self.former_identity(4096), **options)
        self.tokens, self.server_limit, self.highest_cap = tokens, server_limit, cap or 32_000
        self.api = ScriptedBatches(self)

    def former_identity(self, cap):
        return f"thinker {cap}"

    def charge(self, usage, cap=0):
        return max(usage.input, cap or self.max_output_tokens)

    def think(self, name):
        cap, wanted = self.caps[-1], self.tokens(int(name))
        if cap > self.server_limit:
            raise ProviderError("max_tokens is too large", action="fail_item", kind="bad_request")
        return {
            "usage": Usage(100, output=min(cap, wanted)),
            "stop": "cut_off" if wanted > cap else "complete",
        }


def released(tokens, cap):
    """A judge that stores its replies under the keys of release 0.1.0."""
    provider = Thinker(tokens, cap=cap)
    provider.identity, provider.former_identity = f"thinker {cap}", None
    return provider


def long_at(number, tokens):
    return lambda each: tokens if each == number else 50


@pytest.fixture(params=[False, True], ids=["live", "batch"])
def batch(request):
    return request.param


async def test_a_judge_that_thinks_finishes_by_default_and_wastes_little(cache, batch):
    provider = Thinker(lambda number: round(2500 * random.Random(number).lognormvariate(0, 0.9)), latency=30)
    result = await run(cache, judge(provider, batch=batch), asks(600))
    used = sum(
        provider.cost(Usage(100, output=provider.tokens(int(name))), batch=batch)
        for name, verdict in result.verdicts.items()
        if verdict
    )
    assert (result.halts, len(result.failures) < 6) == ([], True)
    assert used > 0.95 * provider.billed


async def test_short_replies_get_the_usual_cap_and_a_long_one_is_asked_again(cache):
    provider = Thinker(long_at(80, 9000))
    result = await run(cache, judge(provider, concurrency=1), asks(81))
    assert (result.failures, provider.caps) == ({}, [32_000] * 8 + [4096] * 73 + [32_000])


async def test_a_change_of_cap_pays_again_only_for_what_was_cut_off(cache, batch):
    sent = []
    for cap in (1000, 500, 1000, 2000, None, 100):
        provider = Thinker(long_at(1, 3000), cap=cap)
        result = await run(cache, judge(provider, batch=batch), asks(3))
        sent.append(sorted(provider.sent))
    assert (sent, result.failures) == ([["0", "1", "2"], [], [], ["1"], ["1"], []], {})


async def test_the_cap_never_exceeds_the_room_that_the_prompt_leaves(cache):
    provider = Thinker(lambda number: 50_000)
    provider.context_tokens = 10_130
    for _ in range(2):
        assert (await run(cache, judge(provider), asks(1))).failures == {"0": "cut_off"}
    assert provider.caps == [10_000]


@pytest.mark.parametrize("limit", [4096, 8192, 16_384])
async def test_a_model_that_rejects_the_highest_cap_gets_the_most_that_it_takes(cache, batch, limit):
    provider = Thinker(lambda number: limit + (number == 0), server_limit=limit)
    assert (await run(cache, judge(provider, batch=batch), asks(40), budget_usd=99)).failures == {
        "0": "cut_off"
    }
    assert Counter(provider.caps)[limit] == 40
    assert batch or len(provider.sent) < 70
    before = len(provider.sent)
    assert (await run(cache, judge(provider, batch=batch), asks(40))).failures == {"0": "cut_off"}
    assert len(provider.sent) == before


async def test_a_rejection_in_unknown_words_is_tried_once_with_the_usual_cap(cache):
    def script(name):
        raise error("fail_item", "bad_request")

    provider = Thinker(None)
    provider.script = script
    assert (await run(cache, judge(provider), asks(1))).failures == {"0": "bad_request"}
    assert provider.caps == [32_000, 4096]


async def test_a_high_cap_is_charged_to_a_quota_that_counts_it(cache):
    provider = Thinker(lambda number: 5000)
    with pytest.raises(TimeoutError):
        await run(cache, judge(provider, tokens_per_minute=320_000), asks(100), timeout_s=60)
    assert len(provider.sent) in (10, 11)


@pytest.mark.parametrize(
    ("old", "new", "recorded"), [(4096, 9000, None), (6000, 6000, None), (6000, None, 6000)]
)
async def test_replies_of_the_first_release_are_found_and_stay_found(cache, old, new, recorded):
    before = await run(cache, judge(released(long_at(1, 7000), old)), asks(3))
    main = judge(provider := Thinker(long_at(1, 7000), cap=new))
    main.earlier_caps.update({recorded} - {None})
    after = await run(cache, main, asks(3))
    assert provider.sent == ["1"] * (new != old)
    keys = [{call.text: outcome.key for _, call, outcome in each.outcomes} for each in (before, after)]
    assert keys[0]["0"] == keys[1]["0"]
    assert (await run(cache, judge(later := Thinker(long_at(1, 7000), cap=20_000)), asks(3))).failures == {}
    assert later.sent == ["1"] * (new == old)


async def test_an_open_batch_of_the_first_release_is_collected(cache, tmp_path):
    old, ledger = released(lambda number: 50, 6000), tmp_path / "ledger"
    await run(cache, judge(old, batch=True), asks(5), ledger=ledger, detach=True)
    new = Thinker(lambda number: 50, cap=6000)
    new.batches, old.api.done = old.api, False
    with Engine(cache) as engine:
        assert engine.estimate(judge(new), asks(6)).waiting == 5
    old.api.done = True
    result = await run(cache, judge(new, max_attempts=1), asks(6), ledger=ledger)
    assert (new.sent, len(result.verdicts), result.failures) == (["5"], 6, {})
    assert result.tally.total_cost_usd == pytest.approx(old.billed + new.billed)


@pytest.mark.parametrize(
    ("thinks", "tokens", "warns"), [(True, 4000, False), (False, 600, False), (None, 600, True)]
)
def test_the_first_estimate_allows_for_thinking(cache, thinks, tokens, warns):
    provider = Thinker(None)
    provider.thinks = thinks
    with Engine(cache) as engine:
        estimate = engine.estimate(judge(provider), asks(10))
    assert estimate.output_tokens == 10 * tokens
    assert estimate.thinking_usd == (pytest.approx(10 * (130 + 4 * 4000) / 1e6) if warns else None)


async def test_calls_that_were_cut_off_are_priced_as_long_ones(cache):
    def tokens(number):
        return 9000 if number % 3 else 300

    await run(cache, judge(Thinker(tokens, cap=4096)), asks(12))
    with Engine(cache) as engine:
        estimate = engine.estimate(judge(Thinker(tokens)), asks(12))
    assert (estimate.asked_again, estimate.output_tokens) == ({"cut_off": 8}, 8 * 8192)


async def test_many_rejections_of_the_cap_at_once_do_not_stop_the_judge(cache):
    main = judge(
        Thinker(lambda number: 50, server_limit=8192, latency=5), concurrency=100, requests_per_minute=1e6
    )
    assert len((await run(cache, main, asks(150))).verdicts) == 150
