import asyncio
from collections import Counter

import anyio
import pytest
from scripted import Scripted, ScriptedBatches, asks, error, judge, run

from judge_engine import forget_batches
from judge_engine.engine.engine import Engine
from judge_engine.errors import InputError
from judge_engine.providers.records import Quota

pytestmark = pytest.mark.anyio


class KilledError(Exception):
    pass


def batched(script=None, **options):
    provider = Scripted(script, **options)
    return provider, ScriptedBatches(provider), judge(provider, batch=True)


def raising(failure):
    def act(*arguments):
        raise failure

    return act


async def test_batches_give_what_live_calls_give_at_half_the_price(either_cache):
    provider, api, main = batched()
    api.max_requests, api.max_bytes = 100, 80 * 500
    with Engine(either_cache) as engine:
        estimates = [engine.estimate(each, asks(200)).cost_usd for each in (main, judge(provider))]
    result = await run(either_cache, main, asks(200) + asks(5))
    assert (api.sizes, api.held, len(result.outcomes)) == ([87, 87, 26], {}, 205)
    assert {(outcome.model, outcome.batch) for *_, outcome in result.outcomes} == {("m", True)}
    assert result.tally.total_cost_usd == pytest.approx(provider.billed)
    assert estimates[0] == pytest.approx(estimates[1] / 2)
    assert (await run(either_cache, judge(provider), asks(200))).verdicts == result.verdicts
    assert len(provider.sent) == 200


async def test_only_what_an_expired_batch_left_is_resubmitted(cache):
    _, api, main = batched()
    api.after_submit = lambda: api.held.update({name: held[:700] for name, held in api.held.items()})
    result = await run(cache, main, asks(1000))
    assert (api.sizes, len(result.verdicts), result.failures) == ([1000, 300], 1000, {})
    assert result.tally.cost_usd == pytest.approx(sum(outcome.cost_usd for *_, outcome in result.outcomes))


async def test_results_are_joined_by_id_and_strays_are_reported(cache, caplog):
    provider, api, _ = batched()

    def garble():
        third, second, first = api.held["batch0"]
        api.held["batch0"] = [third, ("unknown", second[1]), first, (first[0], third[1])]

    api.after_submit = garble
    result = await run(cache, judge(provider, batch=True, max_attempts=1), asks(3))
    assert (result.verdicts, result.failures) == ({"0": "0", "1": None, "2": "2"}, {"1": "missing"})
    assert "2 results with an unknown or repeated id" in caplog.text


async def test_failures_in_a_batch_are_treated_like_live_ones(cache):
    def script(name):
        if name in "01":
            raise error("fail_item", "overflow") if name == "0" else error()
        return {"2": {"text": "?"}, "3": {"stop": "cut_off"}}.get(name)

    provider, _, main = batched(script)
    result = await run(cache, main, asks(5))
    assert result.failures == {"0": "overflow", "1": "server", "2": "unreadable", "3": "cut_off"}
    assert Counter(provider.sent) == {"0": 1, "1": 10, "2": 3, "3": 1, "4": 1}


async def test_detach_and_collect_later(cache, tmp_path):
    provider, api, main = batched(lambda name: name == "0" and raising(error("fail_item", "overflow"))())
    api.done, options = False, {"ledger": tmp_path / "ledger.json", "detach": True}
    for _ in range(2):
        waiting = await run(cache, main, asks(30), **options)
        assert ([halt.kind for halt in waiting.halts], waiting.outcomes) == (["detached"], [])
        assert waiting.tally.total_cost_usd > provider.billed
    api.done = True
    collected = await run(cache, main, asks(30), **options)
    assert (api.sizes, api.held, collected.halts, len(collected.outcomes)) == ([30], {}, [], 30)
    assert collected.tally.total_cost_usd == pytest.approx(provider.billed)


async def test_another_run_collects_an_open_batch_and_its_owner_still_settles(cache, tmp_path):
    provider, api, main = batched()
    ledger, api.done = tmp_path / "ledger.json", False
    await run(cache, main, asks(30), ledger=ledger, detach=True)

    async def finish():
        await anyio.sleep(0.15)
        api.done = True

    async with anyio.create_task_group() as group:
        group.start_soon(finish)
        live = await run(cache, judge(provider), asks(40))
    assert (len(live.verdicts), len(provider.sent)) == (40, 40)
    owner = await run(cache, main, asks(30), ledger=ledger)
    assert owner.tally.total_cost_usd + live.tally.total_cost_usd == pytest.approx(provider.billed)


async def test_a_batch_whose_id_was_lost_is_found_again(cache, tmp_path):
    provider, api, main = batched()
    api.after_submit, ledger = raising(KilledError()), tmp_path / "ledger.json"
    with pytest.raises(KilledError):
        await run(cache, main, asks(30), ledger=ledger)
    with Engine(cache, ledger) as engine:
        assert engine.tally.total_cost_usd >= provider.billed > 0
        estimate = engine.estimate(main, asks(32))
        assert (estimate.calls, estimate.cached, estimate.waiting) == (2, 0, 30)
    result = await run(cache, main, asks(30), ledger=ledger)
    assert (api.sizes, len(result.verdicts)) == ([30], 30)
    assert result.tally.total_cost_usd == pytest.approx(provider.billed)


async def test_a_submission_that_timed_out_is_not_repeated(cache):
    _, api, main = batched()
    api.after_submit = raising(error(kind="timeout", maybe_billed=True))
    assert (len((await run(cache, main, asks(30))).verdicts), api.sizes) == (30, [30])


@pytest.mark.parametrize("killed", [False, True])
async def test_a_batch_that_is_listed_late_after_a_long_upload_is_not_paid_for_twice(cache, killed):
    _, api, main = batched()
    submit = api.submit

    async def lost_at_the_gateway(lines, tag):
        del api.submit
        await anyio.sleep(60)
        await submit(lines, tag)
        asyncio.get_running_loop().call_later(5, api.tags.update, {tag: api.tags.pop(tag)})
        raise KilledError if killed else error(maybe_billed=True)

    api.submit = lost_at_the_gateway
    if killed:
        with pytest.raises(KilledError):
            await run(cache, main, asks(30))
    assert (len((await run(cache, main, asks(30))).verdicts), api.sizes) == (30, [30])


@pytest.mark.parametrize("failure", [KilledError(), error("stop_judge", "billing")])
async def test_a_batch_that_never_started_costs_nothing(cache, tmp_path, failure):
    provider, api, main = batched()
    api.submit, ledger = raising(failure), tmp_path / "ledger.json"
    if isinstance(failure, KilledError):
        with pytest.raises(KilledError):
            await run(cache, main, asks(30), ledger=ledger)
    else:
        assert (await run(cache, main, asks(30), ledger=ledger)).halts[0].message == str(failure)
    del api.submit
    result = await run(cache, main, asks(30), ledger=ledger)
    assert (len(result.verdicts), result.tally.total_cost_usd) == (30, pytest.approx(provider.billed))


async def test_a_batch_that_the_provider_lost_can_be_given_up(cache):
    _, api, main = batched()
    api.finished = raising(error("stop_judge", "not_found"))
    assert "--open-batches" in (await run(cache, main, asks(3))).halts[0].message
    del api.finished
    assert forget_batches(cache) == 1
    assert len((await run(cache, main, asks(3))).verdicts) == 3


@pytest.mark.parametrize(("stop", "sizes"), [("cut_off", [100]), ("complete", [100, 4900])])
async def test_an_untried_judge_gets_a_small_batch_first(cache, stop, sizes):
    _, api, main = batched(lambda name: {"stop": stop})
    api.max_requests = 50_000
    result = await run(cache, main, asks(5000))
    assert (api.sizes, len(result.halts)) == (sizes, stop == "cut_off")


def with_a_queue(api, limit, taken_by_others=0):
    """A batch that would pass the limit is rejected whole. Each request holds 100 tokens."""
    submit, results, rejected = api.submit, api.results, set()

    async def submit_if_room(lines, tag):
        if 100 * (len(lines) + sum(map(len, api.held.values()))) + taken_by_others <= limit:
            return await submit(lines, tag)
        rejected.add(tag)
        api.held[tag] = []
        return tag

    def results_or_rejection(batch_id):
        if batch_id in rejected:
            raise error("stop_judge", "batch_failed", quota=Quota(queued_tokens=limit))
        return results(batch_id)

    api.submit, api.results = submit_if_room, results_or_rejection
    return rejected


@pytest.mark.parametrize(("taken_by_others", "rejections"), [(0, 1), (6000, 2)])
async def test_batches_shrink_to_fit_the_providers_queue(cache, taken_by_others, rejections):
    provider, api, _ = batched()
    rejected = with_a_queue(api, 10_000, taken_by_others)
    result = await run(cache, judge(provider, batch=True, max_attempts=1), asks(200))
    assert (len(result.verdicts), result.failures, len(rejected)) == (200, {}, rejections)
    assert result.tally.total_cost_usd == pytest.approx(provider.billed)


async def test_detached_runs_work_through_a_small_queue(cache, tmp_path):
    provider, api, main = batched()
    with_a_queue(api, 10_000)
    for _ in range(7):
        result = await run(cache, main, asks(200), ledger=tmp_path / "ledger.json", detach=True)
        assert {halt.kind for halt in result.halts} <= {"detached"}
    assert (len(result.verdicts), len(provider.sent), result.halts) == (200, 200, [])


async def test_a_queue_with_no_room_for_one_request_stops_the_judge(cache):
    _, api, main = batched()
    with_a_queue(api, 10_000, taken_by_others=10_000)
    assert "batch_failed" in (await run(cache, main, asks(4))).halts[0].message


async def test_batches_and_live_calls_keep_one_budget(cache):
    provider, _, main = batched(output=70)
    other = Scripted(identity="y", output=70)
    result = await run(cache, [main, judge(other, "live")], asks(300), budget_usd=0.08)
    assert 0.072 <= provider.billed + other.billed <= 0.08
    assert abs(len(provider.sent) - len(other.sent)) <= 10
    assert [halt.kind for halt in result.halts] == ["over_budget"] * 2


async def test_money_held_by_an_earlier_runs_batch_is_waited_for(cache, tmp_path):
    _, api, main = batched(cap=4096)
    api.done, options = False, {"ledger": tmp_path / "ledger.json", "budget_usd": 0.09}
    await run(cache, main, asks(400)[-10:], detach=True, **options)
    asyncio.get_running_loop().call_later(0.2, setattr, api, "done", True)
    result = await run(cache, [judge(Scripted(identity="y", cap=4096), "live"), main], asks(5), **options)
    assert (len(result.outcomes), result.halts) == (10, [])


async def test_batch_without_a_batch_api_is_refused(cache):
    with pytest.raises(InputError, match="no batch API"):
        await run(cache, judge(Scripted(), batch=True), asks(1))
