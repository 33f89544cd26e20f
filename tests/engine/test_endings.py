"""Runs that end badly: cancelled, killed, or out of disk."""

import asyncio
import os
import sqlite3
import subprocess
import sys
from pathlib import Path

import anyio
import pytest
from scripted import Scripted, asks, judge, run

from judge_engine.engine.engine import Engine
from judge_engine.errors import JudgeEngineError

pytestmark = pytest.mark.anyio

DOOMED = """
import os, signal, sys, anyio
from pathlib import Path
from scripted import Scripted, asks, judge, run

def script(name):
    print(name, flush=True)
    if len(provider.sent) == int(sys.argv[2]):
        os.kill(os.getpid(), signal.SIGKILL)

folder, provider = Path(sys.argv[1]), Scripted(script, latency=0.002)
anyio.run(lambda: run(folder / "cache", judge(provider, concurrency=8), asks(200), ledger=folder / "ledger"))
"""


async def test_a_kill_repays_only_calls_in_flight_and_the_ledger_covers_them(tmp_path):
    sent, one_call = 0, (100 + 4 * 20) / 1e6
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[1])}
    for moment in (1, 60, 47):
        command = [sys.executable, "-c", DOOMED, tmp_path, str(moment)]
        killed = subprocess.run(command, capture_output=True, text=True, env=environment, timeout=60)
        assert killed.returncode == -9, killed.stderr
        sent += len(killed.stdout.split())
        with Engine(tmp_path / "cache", tmp_path / "ledger") as engine:
            tally = engine.tally
            assert tally.total_cost_usd >= sent * one_call >= tally.total_cost_usd - tally.total_estimated_usd
    provider = Scripted()
    result = await run(tmp_path / "cache", judge(provider), asks(200), ledger=tmp_path / "ledger")
    assert (len(result.outcomes), len(result.verdicts)) == (200, 200)
    assert sent + len(provider.sent) <= 200 + 1 + 2 * 8


@pytest.mark.parametrize("how", ["scope", "task"])
async def test_cancelling_keeps_the_replies_on_their_way(cache, how):
    def script(name):
        if len(provider.sent) == 40:
            task.cancel() if how == "task" else scope.cancel()

    async def cancellable():
        with scope:
            await run(cache, judge(provider, concurrency=8), asks(100))

    provider, scope = Scripted(script, latency=0.02), anyio.CancelScope()
    task = asyncio.create_task(cancellable())
    await asyncio.wait([task])
    assert task.cancelled() or scope.cancelled_caught
    assert len(provider.sent) <= 48
    await run(cache, judge(provider), asks(100))
    assert len(provider.sent) == 100


async def test_a_slow_judges_first_reply_is_waited_for(cache):
    provider = Scripted(lambda name: scope.cancel(), latency=2.2)
    with anyio.CancelScope() as scope:
        await run(cache, judge(provider), asks(12))
    with Engine(cache) as engine:
        assert engine.estimate(judge(provider), asks(12)).cached == len(provider.sent) > 0


async def test_a_quick_judge_that_hangs_is_not_waited_for_long(cache):
    def script(name):
        if len(provider.sent) == 5:
            provider.latency = 30
            scope.cancel()

    provider = Scripted(script, latency=0.01)
    with anyio.CancelScope() as scope:
        await run(cache, judge(provider, concurrency=1), asks(12))
    with Engine(cache) as engine:
        assert engine.estimate(judge(provider), asks(12)).cached == 4


async def test_a_hanging_call_is_dropped_after_the_grace_and_counted(cache, tmp_path):
    def script(name):
        scope.cancel()

    provider = Scripted(script, latency=3600)
    with anyio.CancelScope() as scope:
        await run(cache, judge(provider), asks(10), ledger=tmp_path / "ledger")
    with Engine(cache, tmp_path / "ledger") as engine:
        assert engine.tally.total_cost_usd >= provider.billed > 0


async def test_a_full_disk_ends_the_run_and_nothing_more_is_sent(cache, tmp_path, monkeypatch):
    connect = sqlite3.connect

    def cramped(*arguments, **options):
        db = connect(*arguments, **options)
        db.execute("PRAGMA max_page_count = 40")
        return db

    provider = Scripted(lambda name: {"text": "VERDICT: " + "x" * 900}, latency=0.001)
    with monkeypatch.context() as patch, pytest.raises(JudgeEngineError, match="disk is full") as raised:
        patch.setattr(sqlite3, "connect", cramped)
        await run(cache, judge(provider, concurrency=8), asks(1000), ledger=tmp_path / "ledger")
    assert isinstance(raised.value.__cause__, sqlite3.OperationalError)
    with Engine(cache, tmp_path / "ledger") as engine:
        assert 0 < len(provider.sent) - 8 <= engine.estimate(judge(provider), asks(1000)).cached
        assert engine.tally.total_cost_usd == pytest.approx(provider.billed)


async def test_nothing_is_sent_when_the_ledger_cannot_be_written(cache, tmp_path):
    (tmp_path / "ledger.new").mkdir()
    provider = Scripted()
    with pytest.raises(JudgeEngineError, match="Cannot write the ledger"):
        await run(cache, judge(provider), asks(10), ledger=tmp_path / "ledger")
    assert provider.sent == []


async def test_a_callers_error_comes_through_bare_and_loses_no_reply(cache):
    def on_outcome(judge, call, outcome):
        if call.text == "20":
            raise KeyError(call.text)

    main = judge(provider := Scripted(latency=0.005), concurrency=8)
    with Engine(cache) as engine:
        with pytest.raises(KeyError):
            await engine.run([(main, asks(100), engine.estimate(main, asks(100)))], on_outcome)
        assert engine.estimate(main, asks(100)).cached == len(provider.sent) < 40
        assert await engine.run([(main, asks(100), engine.estimate(main, asks(100)))], lambda *_: None) == []
    assert len(provider.sent) == 100


async def test_an_error_among_stored_replies_loses_none_that_is_on_its_way(cache):
    def on_outcome(judge, call, outcome):
        if call.text == "300":
            raise KeyError(call.text)

    await run(cache, judge(Scripted()), asks(400)[1:])
    main = judge(Scripted(latency=2))
    with Engine(cache) as engine:
        with pytest.raises(KeyError):
            await engine.run([(main, asks(400), engine.estimate(main, asks(400)))], on_outcome)
        assert engine.estimate(main, asks(400)).cached == 400


def test_an_engine_serves_one_event_loop_after_another(cache):
    main, outcomes = judge(Scripted(latency=0.001)), []
    with Engine(cache, budget_usd=1) as engine:
        for count in (10, 20):
            work = [(main, asks(count), engine.estimate(main, asks(count)))]
            anyio.run(engine.run, work, lambda *outcome: outcomes.append(outcome))
    assert (len(outcomes), len(main.provider.sent)) == (30, 20)
