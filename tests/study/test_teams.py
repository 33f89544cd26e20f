"""Colleagues on one Valkey server, and one run on a Dask cluster. Every party is a real process."""

import dataclasses
import os
import signal
import subprocess
import sys
import time
from base64 import b64encode
from contextlib import ExitStack, closing, contextmanager
from subprocess import DEVNULL, PIPE

import anyio
import pytest
from agent_runs import ACT, CHEATED, SMALL, agent_run, finder
from servers import DaskCluster, wait_until
from studies import all_solved, hosted, png

import judge_engine
from judge_engine import InputError, JudgeEngineError, open_run, serving
from judge_engine.engine.cluster import map_files
from judge_engine.engine.limiter import BURST_S
from judge_engine.simulation.service import Scripted

PAIRS = {"protocols": ["baseline", "pairwise"]}
CALLS = 300
IN_FLIGHT = 4
KEY = "only-the-workers-have-this-key"


@pytest.fixture
def lab(lab):
    return lab.data(*all_solved(5, 5, items=CALLS // 10))


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    pytest.importorskip("distributed", reason="needs the cluster extra")
    with closing(DaskCluster(tmp_path_factory.mktemp("dask"))) as cluster:
        cluster.add_workers(2, os.environ | {"JUDGE_KEY": KEY})
        yield cluster


@pytest.fixture
def on_cluster(start_valkey, request, lab):
    """Writes the study for a server. Keywords go to [run], and `.valkey` is its cache."""

    def study(server, judge=None, **run):
        judge = {"api_key_env": "JUDGE_KEY", "concurrency": IN_FLIGHT, "max_output_tokens": 100} | (
            judge or {}
        )
        shared = {"cache": study.valkey.address, "scheduler": request.getfixturevalue("cluster").address}
        return lab.study(hosted(server, **judge), run=PAIRS | shared | run)

    study.valkey = start_valkey()
    return study


@contextmanager
def started(study, out, options="--yes"):
    command = [sys.executable, "-m", "judge_engine", "run", study, "--out", out, *options.split()]
    with subprocess.Popen(command, stdin=PIPE, stdout=DEVNULL, stderr=PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


def ended(process, code=0):
    messages = process.communicate(timeout=120)[1]
    assert process.returncode == code, messages
    assert "Traceback" not in messages
    return messages


def billed_usd(server):
    return (server.billed.input + 4 * server.billed.output) / 1e6


def alone(lab, server):
    """The same study in one process, on a cache folder."""
    server.options = dataclasses.replace(server.options, latency_s=0)
    return judge_engine.run(lab.study(hosted(server, max_output_tokens=100), run=PAIRS), lab / "alone")


def test_three_processes_pay_once_within_one_rate_limit(lab, start_valkey):
    per_second, times = 60, []

    def reply(prompt):
        """It depends on the order of arrival, so only shared replies can give equal predictions."""
        times.append(time.monotonic())
        return f"VERDICT: {'AB'[len(times) % 2]}"

    with serving(reply=reply) as server, ExitStack() as stack:
        judge = hosted(server, requests_per_minute=60 * per_second, concurrency=IN_FLIGHT)
        study = lab.study(judge, run=PAIRS | {"cache": start_valkey().address})
        processes = [stack.enter_context(started(study, lab / name, "")) for name in "abc"]
        assert all(any("[y/N]" in line for line in process.stderr) for process in processes)
        for process in processes:
            print("y", file=process.stdin, flush=True)
        for process in processes:
            ended(process)
    runs = [open_run(lab / name) for name in "abc"]
    assert server.calls == sum(run.summary.calls for run in runs) == CALLS
    assert all(run.summary.calls for run in runs)
    busiest = max(sum(start <= sent < start + 1 for sent in times) for start in times)
    assert busiest <= (1 + BURST_S) * per_second + 3 * IN_FLIGHT
    assert len({(run.path / "predictions.csv").read_bytes() for run in runs}) == 1


def test_a_password_reaches_no_file_or_message(lab, cli, start_valkey, monkeypatch):
    address = start_valkey("--requirepass", "hunter2").address
    study = lab.study(run={"cache": address.replace("//", "//:hunter2@")})
    refused = cli("run", study, "--out", lab / "out", code=2)
    assert "VALKEY_PASSWORD" in refused.stderr
    monkeypatch.setenv("VALKEY_PASSWORD", "hunter2")
    done = cli("run", lab.study(run={"cache": address}), "--out", lab / "out")
    assert "hunter2" not in refused.stdout + refused.stderr + done.stdout + done.stderr
    assert not any(b"hunter2" in path.read_bytes() for path in lab.folder.rglob("*") if path.is_file())


def test_workers_make_the_run_folder_that_one_process_makes(lab, on_cluster):
    seen = []
    with serving(latency_s=0.05) as server:
        study = on_cluster(server)
        run = judge_engine.run(study, lab / "out", on_progress=seen.append)
        assert (server.calls, run.summary.calls) == (CALLS, CALLS)
        assert run.summary.cost_usd == pytest.approx(billed_usd(server))
        assert {request.headers["authorization"] for request in server.requests} == {f"Bearer {KEY}"}
        again = judge_engine.run(study, lab / "again").summary
        assert (server.calls, again.cached, again.cost_usd) == (CALLS, CALLS, 0)
        single = alone(lab, server)
    assert run.judgments.equals(single.judgments)
    assert run.predictions.equals(single.predictions)
    assert any(0 < progress.done < CALLS for progress in seen)
    assert seen[-1].done == CALLS


def test_workers_read_a_transcript_in_parts_with_its_image(lab, on_cluster):
    long = agent_run(0, 40, 20)
    long["messages"][9]["content"] = f"data:image/png;base64,{b64encode(png(64, 64)).decode()}"
    with serving(reply=finder) as server:
        shared = judge_engine.load_study(on_cluster(server)).run.model_dump(include={"cache", "scheduler"})
        judge = hosted(server, api_key_env="JUDGE_KEY", images=True, **SMALL)
        (lab / "models.csv").unlink()
        study = lab.data([long]).study(judge, rubric=CHEATED | {"evidence": True}, run=shared)
        run = judge_engine.run(study, lab / "out")
    assert run.scores["label"].to_list() == ["yes"]
    assert run.quotes["quote", "invented"].unique().rows() == [(ACT, False)]
    assert [image.data for request in server.requests for image in request.images] == [png(64, 64)]


def test_workers_read_the_logs_and_name_a_damaged_line(lab, cluster, on_cluster):
    with (lab / "logs.jsonl").open("a") as logs:
        logs.write("{cut off\n")
    with serving() as server, pytest.raises(InputError, match=r"logs\.jsonl, line 301"):
        judge_engine.plan(on_cluster(server))
    assert "line 301" in cluster.log


def test_a_killed_worker_and_a_restarted_server_cost_only_the_calls_in_flight(lab, cluster, on_cluster):
    (doomed,) = cluster.add_workers(1, os.environ | {"JUDGE_KEY": "doomed-worker"})
    with serving(latency_s=0.1) as server:
        with started(on_cluster(server, budget_usd=0.2), lab / "out") as process:
            wait_until(
                lambda: sum("doomed" in sent.headers["authorization"] for sent in [*server.requests]) > 6
            )
            doomed.kill()
            on_cluster.valkey.kill()
            before = server.calls
            time.sleep(1)
            assert server.calls <= before + 2 * IN_FLIGHT
            on_cluster.valkey.start()
            ended(process)
        run = open_run(lab / "out")
        assert CALLS <= server.calls <= CALLS + IN_FLIGHT
        assert billed_usd(server) - 1e-9 <= run.summary.total_cost_usd <= 0.2
        assert run.predictions.equals(alone(lab, server).predictions)


def test_workers_keep_one_budget_over_resumes_and_servers(lab, on_cluster, start_valkey):
    with serving() as server:
        for _ in range(2):
            summary = judge_engine.run(on_cluster(server, budget_usd=0.05), lab / "out").summary
            assert (summary.status, summary.judged) == ("over_budget", server.calls)
            assert 0.045 <= billed_usd(server) <= 0.05
        judge_engine.export_cache(on_cluster.valkey.address, lab / "replies.jsonl.gz")
        on_cluster.valkey = start_valkey()
        judge_engine.import_cache(on_cluster.valkey.address, lab / "replies.jsonl.gz")
        summary = judge_engine.run(on_cluster(server, budget_usd=1), lab / "out").summary
    assert (summary.status, server.calls) == ("complete", CALLS)
    assert summary.total_cost_usd == pytest.approx(billed_usd(server))


def test_one_refused_key_stops_every_worker(lab, on_cluster):
    with serving(
        latency_s=0.1, script=[None] * 20 + [Scripted(401, "Wrong key", "invalid_api_key")]
    ) as server:
        summary = judge_engine.run(on_cluster(server), lab / "out").summary
    assert "Wrong key" in summary.reasons[0]
    assert summary.judged == server.billed.calls < 50


def test_replies_of_two_models_are_not_mixed_across_partitions(lab, on_cluster):
    with serving(model_changes_after=20) as server:
        run = judge_engine.run(on_cluster(server), lab / "out")
    assert "model changed" in run.summary.reasons[0]
    assert run.judgments.filter(run.judgments["failure"].is_null())["answered_by"].n_unique() == 1


def test_stored_replies_keep_their_verdicts_when_a_new_model_is_heard_first(lab, on_cluster):
    with serving(model_changes_after=CALLS) as server:
        keys = judge_engine.run(on_cluster(server), lab / "first").judgments["key"]
        on_cluster.valkey.command("HDEL", "judge-engine:replies", *(keys[:-20] + "-0"))
        summary = judge_engine.run(on_cluster(server, {"concurrency": 1}), lab / "out").summary
    assert "model changed" in summary.reasons[0]
    assert summary.judged == 20


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_workers_stop_with_the_coordinator_and_nothing_is_paid_twice(lab, on_cluster, ending):
    with serving(latency_s=0.2) as server:
        with started(on_cluster(server), lab / "out") as process:
            wait_until(lambda: server.calls >= 20)
            process.send_signal(ending)
            ended(process, 130 if ending == signal.SIGINT else -ending)
        time.sleep(1)
        assert server.calls < 75
        if ending == signal.SIGINT:
            summary = open_run(lab / "out").summary
            assert (summary.status, summary.judged) == ("interrupted", server.calls)
        server.options = dataclasses.replace(server.options, latency_s=0)
        judge = hosted(server, max_output_tokens=100)
        run = judge_engine.run(
            lab.study(judge, run=PAIRS | {"cache": on_cluster.valkey.address}), lab / "out"
        )
    assert server.calls == CALLS
    assert run.summary.total_cost_usd == pytest.approx(billed_usd(server))


@pytest.mark.anyio
async def test_an_interrupted_run_waits_for_its_workers_slow_replies(lab, on_cluster):
    with serving(latency_s=7) as server, anyio.CancelScope() as scope:
        await judge_engine.run_async(
            on_cluster(server, budget_usd=1),
            lab / "out",
            on_progress=lambda _: server.calls and scope.cancel(),
        )
    summary = open_run(lab / "out").summary
    assert (summary.judged, summary.total_cost_usd) == (server.calls, pytest.approx(billed_usd(server)))


def test_a_killed_run_is_not_forgotten_on_another_cache(lab, on_cluster, start_valkey):
    def resume(cache):
        judge, run = hosted(server, max_output_tokens=100), PAIRS | {"cache": cache, "budget_usd": 0.05}
        return judge_engine.run(lab.study(judge, run=run), lab / "out").summary

    with serving(latency_s=0.3) as server:
        with started(on_cluster(server, budget_usd=0.05), lab / "out"):
            wait_until(lambda: server.calls >= 40)
        server.options = dataclasses.replace(server.options, latency_s=0)
        other = start_valkey().address
        for cache in (other, "folder"):
            with pytest.raises(InputError, match=r"lacks its ledger. The folder had counted \$0\.0"):
                resume(cache)
        for cache in (on_cluster.valkey.address, other):
            judge_engine.export_cache(on_cluster.valkey.address, lab / "replies.jsonl")
            judge_engine.import_cache(cache, lab / "replies.jsonl")
            summary = resume(cache)
            assert (summary.status, summary.total_cost_usd) == (
                "over_budget",
                pytest.approx(billed_usd(server)),
            )
    assert billed_usd(server) <= 0.05


def test_a_worker_that_is_shut_down_hands_its_partition_on(lab, cluster, on_cluster):
    (leaving,) = cluster.add_workers(1, os.environ | {"JUDGE_KEY": "leaving-worker"})
    with serving(latency_s=0.05) as server, started(on_cluster(server), lab / "out") as process:
        wait_until(lambda: any("leaving" in sent.headers["authorization"] for sent in [*server.requests]))
        leaving.terminate()
        ended(process)
    assert open_run(lab / "out").summary.judged == server.calls == CALLS


@pytest.mark.parametrize(
    ("function", "words"), [(open, "FileNotFoundError"), (billed_usd, "deserialization")]
)
def test_a_failed_task_is_not_blamed_on_the_connection(cluster, function, words):
    """The scheduler cannot import this module, as if it lacked judge-engine."""
    with pytest.raises(JudgeEngineError, match=f"A task failed.*{words}"):
        list(map_files(cluster.address, function, ["absent"]))


def test_a_key_that_workers_lack_is_named(lab, on_cluster, monkeypatch):
    monkeypatch.setenv("OTHER_KEY", "only-the-coordinator-has-this")
    with serving() as server, pytest.raises(InputError, match=r"On the worker .*OTHER_KEY"):
        judge_engine.run(on_cluster(server, {"api_key_env": "OTHER_KEY"}), lab / "out")
    assert server.calls == 0


def test_what_a_cluster_needs_is_named(lab, monkeypatch, free_tcp_port):
    pytest.importorskip("distributed", reason="needs the cluster extra")
    run = {"scheduler": f"tcp://127.0.0.1:{free_tcp_port}"}
    with pytest.raises(InputError, match="valkey://"):
        judge_engine.plan(lab.study(run=run))
    run["cache"] = f"valkey://127.0.0.1:{free_tcp_port}/0"
    with pytest.raises(InputError, match="`batch`"):
        judge_engine.plan(lab.study({"provider": "openai", "model": "m", "batch": True}, run=run))
    with pytest.raises(JudgeEngineError, match="Cannot reach the Dask scheduler"):
        judge_engine.plan(lab.study(run=run))
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(InputError, match="'cluster' extra"):
        judge_engine.plan(lab.study(run=run))


def test_a_lost_scheduler_ends_the_run_and_its_workers(lab, start_valkey, tmp_path_factory):
    pytest.importorskip("distributed", reason="needs the cluster extra")
    with closing(DaskCluster(tmp_path_factory.mktemp("dask"))) as cluster, serving(latency_s=0.2) as server:
        cluster.add_workers(1)
        shared = {"cache": start_valkey().address, "scheduler": cluster.address}
        with started(
            lab.study(hosted(server, concurrency=IN_FLIGHT), run=PAIRS | shared), lab / "out"
        ) as run:
            wait_until(lambda: server.calls)
            cluster.scheduler.kill()
            assert "Lost the Dask scheduler" in ended(run, 1)
        before = server.calls
        time.sleep(0.5)
        assert server.calls <= before + IN_FLIGHT
