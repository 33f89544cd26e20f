import random
from collections import Counter

import pytest
from scripted import Ask, Scripted, ScriptedBatches, asks, error, judge, run

from judge_engine.engine.budget import Budget
from judge_engine.engine.calls import Tally
from judge_engine.engine.engine import Engine
from judge_engine.engine.ledger import LocalLedger
from judge_engine.errors import InputError
from judge_engine.providers.records import Usage

pytestmark = pytest.mark.anyio


async def test_calls_that_start_together_stay_within_the_budget(cache):
    provider = Scripted(price=(0, 1000), cap=100, output=100, latency=0.01)
    result = await run(cache, judge(provider), asks(50), budget_usd=1)
    assert 0.9 <= round(provider.billed, 9) <= 1
    assert [halt.kind for halt in result.halts] == ["over_budget"]
    assert len(result.outcomes) == len(provider.sent)


@pytest.fixture(params=["live", "batch"])
def either_way(request):
    """Makes a provider and its judge. Batches get twice the list price, so that both ways cost the same."""

    def make(script=None, **options):
        batch = request.param == "batch"
        provider = Scripted(script, price=(1.0 + batch, 4.0 + 4 * batch), **options)
        ScriptedBatches(provider)
        return provider, judge(provider, batch=batch)

    return make


def long_reply(to, tokens):
    return lambda name: {"usage": Usage(100, output=tokens)} if name == to else None


@pytest.mark.parametrize("budget", [0.2, 0.05, 0.012, 0.006])
async def test_a_cap_far_above_real_replies_does_not_strand_the_budget(cache, either_way, budget):
    provider, main = either_way(cap=4096)
    result = await run(cache, main, asks(3000), budget_usd=budget)
    assert 0.9 * budget <= provider.billed <= budget
    assert result.failures == {}


async def test_a_lowered_cap_is_as_high_as_the_budget_allows(cache, either_way):
    _, main = either_way(long_reply("0", 2380), cap=4096)
    assert (await run(cache, main, asks(1), budget_usd=0.01)).verdicts == {"0": "0"}


async def test_a_cap_is_not_lowered_to_where_replies_often_end(cache, either_way):
    provider, main = either_way(
        lambda name: {"usage": Usage(100, output=20 if int(name) % 4 else 900)}, cap=4096
    )
    result = await run(cache, main, asks(200), budget_usd=0.0173)
    assert result.halts[0].kind == "over_budget"
    assert len(result.verdicts) == len(provider.sent) > 8


async def test_a_reply_cut_off_by_the_budget_is_no_outcome_and_is_lost_only_once(cache, tmp_path, either_way):
    provider, main = either_way(long_reply("30", 4000), cap=4096)
    ledger, tallied = tmp_path / "ledger.json", 0
    for budget in (0.02, 0.02, 0.03):
        short = await run(cache, main, asks(200), ledger=ledger, budget_usd=budget)
        assert ("30" in short.verdicts, short.halts[0].kind) == (False, "over_budget")
        assert short.tally.total_cost_usd == pytest.approx(provider.billed)
        assert provider.billed <= 0.02
        tallied += short.tally.calls
    assert (provider.sent.count("30"), tallied) == (1, len(provider.sent))
    assert (await run(cache, main, asks(200), ledger=ledger, budget_usd=1)).verdicts["30"] == "30"


@pytest.mark.parametrize(("kind", "failures"), [("overflow", {"1": "overflow"}), ("bad_request", {})])
async def test_a_rejection_under_a_lowered_cap_stands_unless_the_cap_may_be_why(
    cache, either_way, kind, failures
):
    def script(name):
        if name == "1":
            raise error("fail_item", kind)

    result = await run(cache, either_way(script, cap=4096)[1], asks(3), budget_usd=0.01)
    assert (result.failures, bool(result.halts)) == (failures, not failures)


async def test_the_budget_covers_all_resumes_and_raising_it_reuses_the_work(cache, tmp_path):
    provider, ledger = Scripted(), tmp_path / "ledger.json"
    for budget in (0.02, 0.02, 0.03):
        result = await run(cache, judge(provider), asks(300), ledger=ledger, budget_usd=budget)
        assert 0.9 * budget <= provider.billed <= budget
        assert result.tally.total_cost_usd == pytest.approx(provider.billed)
    result = await run(cache, judge(provider), asks(300), ledger=ledger, budget_usd=1)
    assert (len(provider.sent), len(result.verdicts), result.halts) == (300, 300, [])


async def test_stored_outcomes_are_delivered_after_the_money_is_gone(cache):
    await run(cache, judge(Scripted()), asks(5000)[-10:])
    result = await run(cache, judge(Scripted()), asks(5000), budget_usd=0)
    assert (len(result.verdicts), result.halts[0].kind) == (10, "over_budget")


async def test_a_call_with_an_unknown_outcome_counts_as_its_worst_case(cache, either_way):
    def time_out(name):
        raise error(kind="provider_error", maybe_billed=True)

    provider, main = either_way(time_out)
    result = await run(cache, main, asks(1))
    assert result.tally.total_cost_usd >= len(provider.sent) * Scripted().cost(Usage(400, output=100)) > 0


async def test_a_reply_without_usage_counts_as_its_worst_case_under_a_budget(cache, either_way):
    _, main = either_way(lambda name: {"estimated": name != "0"}, cap=1000)
    result = await run(cache, main, asks(3), budget_usd=1)
    assert 2 < result.tally.total_cost_usd / Scripted().cost(Usage(400, output=1000)) < 2.1


async def test_without_a_budget_lost_replies_count_toward_twice_the_estimate(cache):
    def time_out(name):
        if provider.sent.count(name) < 5:
            raise error(kind="timeout", maybe_billed=True)

    provider = Scripted(time_out)
    result = await run(cache, judge(provider, concurrency=4), asks(500))
    assert "twice its estimate" in result.halts[0].message


async def test_every_billed_reply_is_tallied(cache):
    provider = Scripted(lambda name: {"text": "?"} if name == "0" else None)
    assert (await run(cache, judge(provider), asks(2))).tally.calls == len(provider.sent) == 4


async def test_a_server_that_ignores_the_cap_does_not_break_the_budget(cache):
    provider = Scripted(cap=10, output=1000, latency=0.002)
    await run(cache, judge(provider), asks(200), budget_usd=0.1)
    assert 0.09 <= provider.billed <= 0.1


async def test_a_server_that_adds_a_prompt_of_its_own_does_not_break_the_budget(cache, either_way):
    provider, main = either_way(lambda name: {"usage": Usage(3000, output=20)}, cap=4096)
    await run(cache, main, asks(200), budget_usd=0.0208)
    assert 0.018 < provider.billed <= 0.0208


@pytest.mark.parametrize("usage", [Usage(3000, output=20), Usage(100, output=1000)])
@pytest.mark.parametrize("later", ["resume", "round"])
async def test_what_a_server_adds_is_not_forgotten(cache, tmp_path, usage, later):
    main = judge(provider := Scripted(lambda name: {"usage": usage}))
    rounds = [[asks(40)], [asks(40)]] if later == "resume" else [[asks(40), asks(80)[40:]]]
    for invocation in rounds:
        with Engine(cache, tmp_path / "ledger", budget_usd=0.051) as engine:
            for calls in invocation:
                await engine.run([(main, calls, engine.estimate(main, calls))], lambda *_: None)
    assert 0.046 < provider.billed <= 0.051


async def test_judges_short_of_money_come_equally_far(cache):
    quick, slow = Scripted(identity="quick"), Scripted(identity="slow", price=(3, 12), latency=0.01)
    judges = [judge(quick, "quick"), judge(slow, "slow", concurrency=16)]
    result = await run(cache, judges, asks(1000), budget_usd=0.3)
    done = Counter(each.name for each, *_ in result.outcomes)
    assert abs(done["quick"] - done["slow"]) <= 30
    assert 0.27 <= quick.billed + slow.billed <= 0.3


async def test_an_unpriced_model_is_never_free(cache):
    unpriced = judge(Scripted(price=None))
    with pytest.raises(InputError, match="`price`"):
        await run(cache, unpriced, asks(3), budget_usd=5)
    assert unpriced.provider.sent == []
    result = await run(cache, unpriced, asks(3))
    assert (result.tally.cost_usd, result.outcomes[0][2].cost_usd) == (None, None)
    with Engine(cache) as engine:
        assert engine.estimate(unpriced, asks(9)).cost_usd is None


async def test_without_a_budget_a_run_stops_short_of_twice_its_estimate(cache):
    provider = Scripted(cap=8000, output=5000)
    stopped = await run(cache, judge(provider), asks(1000))
    assert "twice its estimate" in stopped.halts[0].message
    assert len(provider.sent) < 100
    assert (await run(cache, judge(provider), asks(1000))).halts == []


async def test_a_pilot_of_fifty_brings_the_estimate_within_a_tenth(cache):
    rng = random.Random(0)
    sizes = [rng.randint(500, 9000) for _ in range(1000)]
    calls = [Ask(str(number), size=size, tokens=size // 2) for number, size in enumerate(sizes)]
    provider = Scripted(lambda n: {"usage": Usage(sizes[int(n)] // 4, output=rng.randint(50, 250))}, cap=4096)
    main = judge(provider, requests_per_minute=600_000)
    await run(cache, main, calls[::20])
    piloted = provider.billed
    with Engine(cache) as engine:
        estimate = engine.estimate(main, calls + calls)
    await run(cache, main, calls)
    assert (estimate.calls, estimate.cached) == (950, 1050)
    assert estimate.cost_usd == pytest.approx(provider.billed - piloted, rel=0.1)
    assert estimate.seconds >= 950 / 10_000


def test_a_ledger_serves_one_run_at_a_time_and_is_never_reset_in_silence(cache, tmp_path):
    ledger = tmp_path / "ledger.json"
    with Engine(cache, ledger), pytest.raises(InputError, match="Another run"):
        Engine(cache, ledger)
    ledger.write_text('{"format": 1, "acc')
    with pytest.raises(InputError, match="Cannot read the ledger"):
        Engine(cache, ledger)


def test_live_calls_never_stake_more_than_half_of_what_is_left():
    """A crash forfeits the stake. A batch's is settled by the next run, so it may take all."""
    budget = Budget(LocalLedger(None), 1.0, Tally())
    assert [budget.reserve(0.2) for _ in range(3)] == [True, True, False]
    assert budget.reserve(0.5, batch=True)


async def test_every_total_says_how_much_of_it_is_estimated(cache, tmp_path, either_way):
    _, main = either_way(lambda name: {"estimated": name == "0"})
    options, one_call = {"ledger": tmp_path / "ledger.json", "budget_usd": 1}, 180e-6
    first = await run(cache, main, asks(3), **options)
    assert sorted(outcome.estimated_usd for *_, outcome in first.outcomes) == [0, 0, pytest.approx(one_call)]
    assert first.tally.cost_usd - first.tally.estimated_usd == pytest.approx(2 * one_call)
    later = (await run(cache, main, asks(5), **options)).tally
    assert (later.cost_usd, later.estimated_usd) == (pytest.approx(2 * one_call), 0)
    assert later.total_estimated_usd == pytest.approx(first.tally.estimated_usd)
