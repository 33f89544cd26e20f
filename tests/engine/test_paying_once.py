import asyncio
import os
import pickle
import sqlite3
from collections import Counter
from contextlib import closing

import anyio
import diskcache
import pytest
from scripted import Ask, Scripted, asks, error, judge, run

from judge_engine import prune_cache
from judge_engine.engine.backends import open_store
from judge_engine.engine.engine import Engine
from judge_engine.errors import InputError

pytestmark = pytest.mark.anyio


async def test_a_second_run_sends_nothing_and_needs_no_key(cache):
    first, second = Scripted(), Scripted()
    cold = await run(cache, judge(first), asks(300))
    warm = await run(cache, judge(second), asks(300))
    assert cold.verdicts == warm.verdicts == {str(n): str(n) for n in range(300)}
    assert (len(first.sent), second.sent, second.entered) == (300, [], 0)
    assert (cold.tally.calls, warm.tally.calls, warm.tally.cached, warm.tally.cost_usd) == (300, 0, 300, 0)
    assert cold.tally.cost_usd == pytest.approx(first.billed)
    assert sum(outcome.cost_usd for *_, outcome in warm.outcomes) == pytest.approx(first.billed)
    assert cold.halts == warm.halts == []


async def test_a_cache_tells_which_outcomes_it_has_no_reply_for(cache):
    [(*_, outcome)] = (await run(cache, judge(Scripted()), asks(1))).outcomes
    with Engine(cache) as engine:
        assert engine.unanswered([outcome.key, "other"]) == ["other"]


async def test_another_judge_is_really_called(cache):
    other = Scripted(identity="y")
    await run(cache, judge(Scripted()), asks(5))
    await run(cache, judge(other), asks(5))
    assert len(other.sent) == 5


async def test_replicates_have_entries_of_their_own(cache):
    provider, totals = Scripted(), []
    for count in (5, 5, 7):
        await run(cache, judge(provider), [Ask("same", replicate) for replicate in range(count)])
        totals.append(len(provider.sent))
    assert totals == [5, 5, 7]


async def test_only_calls_without_a_reply_are_sent_again(cache):
    def outage(name):
        if name in {"3", "50", "99"}:
            raise error()

    during, after = await run(cache, judge(Scripted(outage)), asks(100)), Scripted()
    assert during.failures == dict.fromkeys(["3", "50", "99"], "server")
    assert sum(not outcome.final for *_, outcome in during.outcomes) == 3
    assert (await run(cache, judge(after), asks(100))).failures == {}
    assert sorted(after.sent) == ["3", "50", "99"]


async def test_replies_meet_their_calls_in_any_order(cache):
    provider = Scripted(lambda name: anyio.sleep({"1": 0.06, "2": 0.09, "3": 0.01}.get(name, 0)))
    result = await run(cache, judge(provider, requests_per_minute=1e6), asks(4))
    assert list(result.verdicts.items()) == [(name, name) for name in "0312"]


async def test_identical_calls_in_one_run_are_paid_once(cache):
    provider = Scripted(latency=0.005)
    result = await run(cache, [judge(provider), judge(provider, "twin")], asks(50) * 6)
    assert (len(provider.sent), provider.entered, len(result.outcomes)) == (50, 1, 600)
    assert (result.tally.calls, result.tally.cached) == (50, 550)


async def test_engines_on_one_cache_share_the_calls(either_cache):
    provider, results = Scripted(latency=0.01), []

    async def one():
        results.append(await run(either_cache, judge(provider), asks(600)))

    async with anyio.create_task_group() as group:
        for _ in range(3):
            group.start_soon(one)
    assert len(provider.sent) == 600
    assert [len(result.verdicts) for result in results] == [600] * 3


async def test_only_an_unreadable_reply_is_asked_again_and_all_are_kept(cache):
    replies = {"0": {"text": "hmm"}, "1": {"stop": "cut_off"}, "2": {"stop": "refused", "detail": "no"}}
    provider = Scripted(replies.get)
    for _ in range(2):
        result = await run(cache, judge(provider), asks(4))
        assert Counter(provider.sent) == {"0": 3, "1": 1, "2": 1, "3": 1}
        assert result.failures == {"0": "unreadable", "1": "cut_off", "2": "refused"}
        assert result.verdicts == {"0": None, "1": None, "2": None, "3": "3"}
        assert sum(outcome.usage.output for *_, outcome in result.outcomes) == 6 * 20


async def test_a_new_reader_starts_from_the_earliest_reply(cache):
    texts = iter(["SCORE: first", "VERDICT: second"])
    provider = Scripted(lambda name: {"text": next(texts)})
    assert (await run(cache, judge(provider), [Ask("q")])).verdicts == {"q": "second"}
    assert (await run(cache, judge(provider), [Ask("q", marker="SCORE: ")])).verdicts == {"q": "first"}
    assert len(provider.sent) == 2


async def test_calls_are_drawn_and_built_lazily(cache):
    provider, done, ahead, built = Scripted(), [], [], []

    class Counted(Ask):
        def build(self):
            built.append(len(built) + 1 - len(done))
            return Ask.build(self)

    def calls():
        for number in range(5000):
            ahead.append(number - len(done))
            yield Counted(str(number))

    main = judge(provider, concurrency=20)
    with Engine(cache) as engine:
        estimate = engine.estimate(main, asks(5000))
        await engine.run([(main, calls(), estimate)], lambda *outcome: done.append(None))
    assert (len(done), max(built), provider.peak) == (5000, 20, 20)
    assert max(ahead) < 200


async def test_a_pickled_or_damaged_entry_is_not_read(cache, tmp_path):
    class Trap:
        def __reduce__(self):
            return open, (str(tmp_path / "sprung"), "w")

    provider = Scripted()
    first, second = (outcome.key for *_, outcome in (await run(cache, judge(provider), asks(2))).outcomes)
    with diskcache.Cache(cache / "replies") as raw:
        raw[f"{first}-0"], raw[f"{second}-0"] = Trap(), pickle.dumps(Trap())
    for _ in range(2):
        assert (await run(cache, judge(provider), asks(2))).failures == {}
    assert len(provider.sent) == 4
    assert not (tmp_path / "sprung").exists()


def test_a_cache_of_another_format_is_refused(cache):
    with Engine(cache):
        pass
    sqlite3.connect(cache / "replies" / "cache.db").execute("PRAGMA user_version = 2").connection.close()
    with pytest.raises(InputError, match="format 2"):
        Engine(cache)


async def test_a_wait_for_another_run_says_who_is_waited_for(either_cache, caplog):
    keys = [outcome.key for *_, outcome in (await run(either_cache, judge(Scripted()), asks(2))).outcomes]
    prune_cache(either_cache, everything=True)
    with closing(open_store(either_cache)) as suspended:
        suspended.claim(keys[:1])
        asyncio.get_running_loop().call_later(20, suspended.release, keys[:1])
        assert len((await run(either_cache, judge(Scripted()), asks(2))).verdicts) == 2
    assert caplog.text.count(f"Waiting for process {os.getpid()} of ") == 1
