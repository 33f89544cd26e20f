import random
from itertools import pairwise

import anyio
import pytest
from scripted import Scripted, ScriptedBatches, asks, error, judge, now, run

pytestmark = pytest.mark.anyio


class Outage:
    """From the nth request on, for so long, requests fail at once. Those under way are billed and reset."""

    def __init__(self, provider, failure, *, after, seconds, latency_s=10):
        self.provider, self.failure, self.after, self.seconds = provider, failure, after, seconds
        self.latency_s, self.began, self.times, self.lost_usd = latency_s, anyio.Event(), [], 0
        provider.script = self

    async def __call__(self, name):
        if len(self.provider.sent) > self.after and (not self.times or now() < self.times[0] + self.seconds):
            self.began.set()
            self.times.append(now())
            raise self.failure
        with anyio.move_on_after(self.latency_s):
            await (anyio.sleep_forever() if self.times else self.began.wait())
            self.lost_usd += 180e-6
            raise error(kind="connection", maybe_billed=True)


@pytest.mark.parametrize(
    ("failure", "after"),
    [
        (error(kind="server_error", maybe_billed=True), 0),
        (error(kind="server_error", maybe_billed=True), 300),
        (error(kind="connection", maybe_billed=True), 950),
        (error("slow_down", "overloaded"), 300),
    ],
)
async def test_a_run_waits_out_an_outage_and_books_little_more_than_its_bill(cache, caplog, failure, after):
    outage = Outage(provider := Scripted(cap=4096), failure, after=after, seconds=600)
    result = await run(cache, judge(provider), asks(1000), budget_usd=20)
    assert (len(result.verdicts), result.failures, result.halts) == (1000, {}, [])
    bill = provider.billed + outage.lost_usd
    assert bill - 1e-9 <= result.tally.total_cost_usd <= 1.5 * bill
    assert result.tally.cost_usd - result.tally.estimated_usd == pytest.approx(provider.billed)
    probes = [at for at in outage.times if at > outage.times[0] + 60]
    assert len(probes) < 30
    assert max(later - earlier for earlier, later in pairwise(outage.times)) <= 30
    assert caplog.text.count("is paused") == caplog.text.count("answers again") == 1
    assert "the provider says" in caplog.text


async def test_an_outage_is_no_reason_to_think_a_run_too_dear(cache):
    Outage(provider := Scripted(cap=25), error(kind="connection"), after=160, seconds=60)
    assert (await run(cache, judge(provider), asks(1000))).halts == []


async def test_after_half_an_hour_the_judge_stops_and_a_resume_goes_on(cache, tmp_path):
    options, failure = (
        {"ledger": tmp_path / "ledger", "budget_usd": 0.5},
        error(kind="connection", maybe_billed=True),
    )
    outage = Outage(provider := Scripted(cap=4096), failure, after=50, seconds=10**6, latency_s=0)
    result = await run(cache, judge(provider), asks(500), **options)
    assert (str(failure) in result.halts[0].message, result.failures) == (True, {})
    assert 1800 <= now() - outage.times[0] < 1830
    assert len((await run(cache, judge(Scripted(cap=4096)), asks(500), **options)).verdicts) == 500


@pytest.mark.parametrize("count", [1, 500])
async def test_an_address_that_never_answered_is_given_up_soon(cache, count):
    outage = Outage(provider := Scripted(), error(kind="connection"), after=0, seconds=10**6)
    assert "`base_url`" in (await run(cache, judge(provider), asks(count))).halts[0].message
    assert now() - outage.times[0] < 30


async def test_scattered_faults_and_calls_that_always_fail_are_no_outage(cache, caplog):
    rng = random.Random(0)

    def script(name):
        if int(name) % 100 == 99 or rng.random() < 0.1:
            raise error(kind="server_error", maybe_billed=True)

    result = await run(cache, judge(provider := Scripted(script, latency=3)), asks(1000))
    assert (len(result.failures), result.halts, caplog.text) == (10, [], "")
    assert result.tally.cost_usd < 1.05 * provider.billed


@pytest.mark.parametrize(("wait_s", "stops"), [(None, True), (20, False)])
async def test_two_minutes_of_429s_that_name_no_wait_stop_the_judge(cache, wait_s, stops):
    failure = error("slow_down", "rate_limit", retry_after_s=wait_s)
    outage = Outage(provider := Scripted(), failure, after=100, seconds=300, latency_s=0)
    result = await run(cache, judge(provider), asks(300))
    assert [str(failure) in halt.message for halt in result.halts] == [True] * stops
    assert (120 <= now() - outage.times[0] < 140, result.failures) == (stops, {})


async def test_a_rejection_that_every_call_gets_stops_a_judge_that_had_answered(cache):
    Outage(provider := Scripted(), error("fail_item", "bad_request"), after=100, seconds=10**6, latency_s=0)
    result = await run(cache, judge(provider), asks(5000))
    assert "says bad_request" in result.halts[0].message
    assert len(provider.sent) < 300


async def test_rejections_of_some_calls_stop_neither_a_run_nor_its_resume(cache):
    def script(name):
        if int(name) % 25 == 7:
            raise error("fail_item", "bad_request")

    for _ in range(2):
        result = await run(cache, judge(Scripted(script, latency=10)), asks(1000))
        assert (len(result.failures), result.halts) == (40, [])


async def test_an_open_batch_is_collected_after_an_outage(cache, caplog):
    api, back_at = ScriptedBatches(provider := Scripted()), now() + 600

    async def finished(batch_id):
        if now() < back_at:
            raise error(kind="connection")
        return True

    api.finished = finished
    assert len((await run(cache, judge(provider, batch=True), asks(5))).verdicts) == 5
    assert "keeps trying" in caplog.text
