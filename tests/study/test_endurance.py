"""Small versions of `benchmarks/endurance.py`, and runs that share a cache or lose their disk."""

import dataclasses
import random
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from studies import all_solved, attempt, hosted

import judge_engine
from judge_engine import serving

PAIRS = {"protocols": ["baseline", "pairwise"]}


def billed_usd(server):
    return (server.billed.prompt + 4 * server.billed.output) / 1e6


def start(study, out):
    command = [sys.executable, "-m", "judge_engine", "run", study, "--out", out, "--yes"]
    return subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)


def wait_for(server, calls, process):
    while server.calls < calls and process.poll() is None:
        time.sleep(0.002)


def test_transcripts_as_long_as_the_context_pass_a_limiter_with_a_smaller_burst(lab):
    transcripts = [attempt(model, 1, f"then {model} checked the output again " * 27_000) for model in "abc"]
    with serving(context_tokens=200_000, tokens_per_minute=15e6, burst_s=0.5) as server:
        study = lab.data(transcripts).study(hosted(server, context_tokens=200_000), run=PAIRS)
        summary = judge_engine.run(study, lab / "out").summary
    assert (summary.judged, summary.failed) == (3, {})
    assert server.billed.prompt > 3 * 150_000


def test_a_judge_that_only_reasons_is_stopped_within_a_fiftieth_of_its_plan(lab):
    with serving(only_reasons=True, latency_s=0.02) as server:
        lab.data(*all_solved(10, 1, items=91))
        study = lab.study(hosted(server, concurrency=128), run=PAIRS | {"design": "complete"})
        summary = judge_engine.run(study, lab / "out").summary
    assert summary.planned > 10_000
    assert server.calls <= 200
    assert any("max_output_tokens" in reason for reason in summary.reasons)


def test_kills_and_passing_faults_change_no_prediction(lab):
    lab.data(*all_solved(5, 5, items=100))
    moments, kills, concurrency = random.Random(0), 2, 16
    with serving() as server:
        clean = judge_engine.run(lab.study(hosted(server), run=PAIRS), lab / "clean")
    with serving(fault_rate=0.2, latency_s=0.005) as server:
        study = lab.study(hosted(server, concurrency=concurrency), run=PAIRS)
        for _ in range(kills):
            with start(study, lab / "out") as process:
                wait_for(server, server.calls + moments.randrange(20, 80), process)
                process.kill()
        run = judge_engine.run(study, lab / "out")
    assert (run.summary.status, run.summary.failed) == ("complete", {})
    assert run.predictions.equals(clean.predictions)
    assert server.billed.calls <= run.summary.judged + kills * concurrency
    assert run.summary.total_cost_usd >= billed_usd(server)


@pytest.mark.parametrize(("batch", "budget_usd"), [(False, 0.1), (True, 0.05)])
def test_a_budget_is_used_up_under_the_default_output_cap(lab, batch, budget_usd):
    transcripts = [attempt(f"m{n}", item, f"Way {n} is long. " * 250) for n in range(6) for item in range(30)]
    with serving() as server:
        study = lab.data(transcripts).study(
            hosted(server, batch=batch), run=PAIRS | {"budget_usd": budget_usd}
        )
        summary = judge_engine.run(study, lab / "out").summary
    assert summary.status == "over_budget"
    assert 0.9 * budget_usd <= billed_usd(server) / (1 + batch) <= budget_usd


def test_two_runs_on_one_cache_pay_once_and_a_folder_takes_one(lab, cli):
    with serving(latency_s=0.2) as server, ThreadPoolExecutor() as pool:
        study = lab.data(*all_solved(5, 5, items=40)).study(hosted(server, concurrency=2), run=PAIRS)
        with start(study, lab / "first") as first:
            wait_for(server, 1, first)
            second = pool.submit(judge_engine.run, study, lab / "second")
            assert "Another run" in cli("run", study, "--out", lab / "first", "--yes", code=2).stderr
            server.options = dataclasses.replace(server.options, latency_s=0)
        assert (first.returncode, second.result().summary.status) == (0, "complete")
    assert server.calls == 400


@pytest.mark.parametrize("room", [100_000, 600_000])
def test_a_full_disk_ends_a_run_with_a_message_and_it_resumes(lab, room):
    pytest.importorskip("resource")
    words = random.Random(0)
    transcripts = [
        attempt(model, item, words.randbytes(1000).hex()) for model in "abcd" for item in range(50)
    ]
    with serving() as server:
        study = lab.data(transcripts).study(hosted(server, concurrency=4), run=PAIRS)
        judge_engine.describe(lab / "logs.jsonl")  # So that the index of the logs is already written.
        # The child limits itself: `preexec_fn` can deadlock once another test has started JAX's threads.
        limit = f"from resource import *; setrlimit(RLIMIT_FSIZE, ({room}, {room}))"
        program = f"{limit}; from judge_engine.cli.app import main; main()"
        command = [sys.executable, "-c", program, "run", study, "--out", lab / "out", "--yes"]
        full = subprocess.run(command, capture_output=True, text=True, timeout=120)
        assert (full.returncode, "error: Cannot" in full.stderr) == (1, True), full.stderr
        assert judge_engine.run(study, lab / "out").summary.status == "complete"
    assert server.calls <= 200 + 4
