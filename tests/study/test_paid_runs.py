"""Money, failures and resumes, as a user meets them."""

import dataclasses
import json
import signal
import subprocess
import sys
import time

import polars as pl
import pytest
from studies import Lab, all_solved, hosted

import judge_engine
from judge_engine import InputError, serving
from judge_engine.simulation.service import Scripted

PAIRS = {"protocols": ["baseline", "pairwise"]}


def summary(folder):
    return json.loads((folder / "summary.json").read_text())


def test_nothing_is_sent_without_consent(lab, cli):
    with serving() as server:
        study = lab.data(*all_solved()).study(hosted(server))
        refused = cli("run", study, "--out", lab / "out", code=1)
        assert server.calls == 0
        assert "127.0.0.1" in refused.stderr
        assert "--yes" in refused.stderr
        cli("run", study, "--out", lab / "out", input="y\n")
        assert server.calls > 0


def test_a_model_without_a_price_is_not_priced_at_zero(lab):
    judge = {"provider": "openai", "model": "unheard-of", "base_url": "http://127.0.0.1:9/v1"}
    assert judge_engine.plan(lab.data(*all_solved()).study(judge)).cost_usd is None


def test_failures_are_counted_by_kind_and_enter_no_mean(lab):
    transcripts, _ = all_solved(0, 1, items=10)
    replies = iter(["SCORE: 8"] * 7 + ["I cannot say."] * 20)
    overflow = Scripted(400, "maximum context length exceeded", "context_length_exceeded")
    with serving(reply=lambda prompt: next(replies), script=[overflow]) as server:
        study = lab.data(transcripts).study(hosted(server), rubric={"prompt": "Careful?", "scale": [1, 10]})
        run = judge_engine.run(study, lab / "out")
    assert (run.summary.judged, run.summary.failed) == (7, {"overflow": 1, "unreadable": 2})
    assert run.summary.status == "incomplete"
    assert run.table("score_means").select("mean", "n", "failed").row(0) == (8, 7, 3)


def test_more_repeats_make_only_the_new_calls(lab):
    lab.data(*all_solved(3, 1))
    for repeats, calls in ((5, 15), (5, 0), (7, 6)):
        assert judge_engine.run(lab.study(run={"repeats": repeats}), lab / "out").summary.calls == calls
    with pytest.raises(InputError, match="fewer repeats"):
        judge_engine.run(lab.study(run={"repeats": 5}), lab / "out")


def test_a_resume_sends_only_what_got_no_reply(lab, cli):
    outage = [None] * 20 + [Scripted(500, "down")] * 3
    with serving(script=outage) as server:
        study = lab.data(*all_solved(5, 5, items=10)).study(hosted(server, max_attempts=1), run=PAIRS)
        cli("run", study, "--out", lab / "out", "--yes", code=1)
        assert summary(lab / "out")["failed"] == {"server_error": 3}
        cli("run", study, "--out", lab / "out", "--yes")
    assert server.calls == 103
    assert (summary(lab / "out")["judged"], summary(lab / "out")["calls"]) == (100, 3)


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_an_ended_run_resumes_without_paying_again(lab, ending):
    with serving(latency_s=0.05) as server:
        study = lab.data(*all_solved(5, 5, items=10)).study(hosted(server, concurrency=2), run=PAIRS)
        command = [sys.executable, "-m", "judge_engine", "run", study, "--out", lab / "out", "--yes"]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
            while server.calls < 40 and process.poll() is None:
                time.sleep(0.01)
            process.send_signal(ending)
            assert "Traceback" not in process.communicate(timeout=60)[1]
        if ending != signal.SIGKILL:
            assert (process.returncode, summary(lab / "out")["status"]) == (130, "interrupted")
            assert 38 <= summary(lab / "out")["judged"] < 100
        assert summary(lab / "out")["status"] != "complete"
        server.options = dataclasses.replace(server.options, latency_s=0)
        run = judge_engine.run(study, lab / "out")
    assert server.calls <= 100 + 2 * (ending == signal.SIGKILL)
    assert run.judgments["id"].n_unique() == run.summary.judged == 100
    assert run.summary.total_cost_usd >= (server.billed.input + 4 * server.billed.output) / 1e6 - 1e-9


def test_a_second_ctrl_c_does_not_wait_and_the_ledger_covers_what_it_left(lab):
    with serving(latency_s=3) as server:
        study = lab.data(*all_solved(5, 5, items=10)).study(hosted(server, concurrency=2), run=PAIRS)
        command = [sys.executable, "-m", "judge_engine", "run", study, "--out", lab / "out", "--yes"]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
            while len(server.requests) < 3 and process.poll() is None:
                time.sleep(0.01)
            for _ in range(2):
                process.send_signal(signal.SIGINT)
                time.sleep(0.7)
            assert "Ctrl-C again" in process.communicate(timeout=60)[1]
        assert (process.returncode, summary(lab / "out")["status"]) == (130, "incomplete")
        server.options = dataclasses.replace(server.options, latency_s=0)
        run = judge_engine.run(study, lab / "out")
    assert run.summary.total_cost_usd >= (server.billed.input + 4 * server.billed.output) / 1e6


def test_a_budget_stops_on_whole_items_and_raising_it_reuses_them(lab, cli):
    with serving() as server:
        judge = hosted(server, max_output_tokens=100)
        lab.data(*all_solved(5, 5, items=30))
        cli("run", lab.study(judge, run=PAIRS | {"budget_usd": 0.05}), "--out", lab / "out", "--yes", code=1)
        stopped = judge_engine.open_run(lab / "out")
        assert stopped.summary.status == "over_budget"
        assert 0.045 <= stopped.summary.total_cost_usd <= 0.05
        assert stopped.table("fits").filter(protocol="pairwise", variant="full")["judgments"][0] % 10 == 0
        assert stopped.predictions["prediction"].null_count() == 0
        cli("run", lab.study(judge, run=PAIRS | {"budget_usd": 5}), "--out", lab / "out", "--yes")
    assert server.calls == 300


@pytest.mark.parametrize("protocol", ["pairwise", "listwise", "absolute"])
def test_raising_items_reuses_every_judgment(lab, planted, protocol):
    lab.data(planted.transcripts, planted.models)
    few, many = (
        judge_engine.run(
            lab.study(task={"period": "2024-H2", "items": items}, run={"protocols": [protocol]}), lab / "out"
        ).summary
        for items in (7, 19)
    )
    assert many.cached >= few.judged
    assert many.calls + many.cached == many.judged > few.judged


def test_a_pilot_is_reused_and_brings_the_plan_within_a_tenth(lab, cli, planted):
    with serving() as server:
        lab.data(planted.transcripts, planted.models)
        study = lab.study(hosted(server), task={"period": "2024-H2"}, run=PAIRS)
        assert "VERDICT" in cli("run", study, "--out", lab / "out", "--pilot", 50, "--yes").stdout
        assert server.calls == 50
        plan = judge_engine.plan(study)
        run = judge_engine.run(study, lab / "out")
    assert server.calls == 50 + plan.calls
    assert plan.cost_usd == pytest.approx(run.summary.cost_usd, rel=0.1)


def test_rows_do_not_depend_on_timing_or_on_batches(lab):
    lab.data(*all_solved(4, 4, items=5))
    with serving() as server:
        live = judge_engine.run(lab.study(hosted(server), run=PAIRS), lab / "live")
        study = lab.study(hosted(server, batch=True), run=PAIRS | {"cache": "other"})
        batch = judge_engine.run(study, lab / "batch")
    same = ["id", "models", "verdict", "key"]
    assert live.judgments.select(same).equals(batch.judgments.select(same))
    assert live.predictions.equals(batch.predictions)
    assert batch.summary.cost_usd == pytest.approx(live.summary.cost_usd / 2)


@pytest.mark.parametrize("provider", ["openai", "anthropic"])
def test_a_batch_that_someone_cancelled_is_not_submitted_again_unasked(lab, provider):
    with serving(batch_expires_after=30, batch_cancelled=True) as server:
        study = lab.data(*all_solved(4, 4, items=5)).study(hosted(server, provider, batch=True), run=PAIRS)
        stopped = judge_engine.run(study, lab / "out").summary
        assert (stopped.status, stopped.judged, server.calls) == ("incomplete", 30, 30)
        assert "was cancelled" in stopped.reasons[0]
        assert (judge_engine.run(study, lab / "out").summary.status, server.calls) == ("complete", 40)


def test_a_judge_that_gives_nothing_usable_yields_no_prediction_of_its_own(lab):
    with serving(reply=lambda prompt: "Both are fine.") as server:
        run = judge_engine.run(lab.data(*all_solved(items=3)).study(hosted(server)), lab / "out")
    assert run.summary.status == "incomplete"
    assert set(run.summary.failed) == {"unreadable"}
    assert run.predictions.filter(pl.col("judge") == "main").is_empty()


def test_another_studys_folder_is_left_alone(lab):
    lab.data(*all_solved(3, 1, items=2))
    judge_engine.run(lab.study(), lab / "out")
    with pytest.raises(InputError, match="fewer items"):
        judge_engine.run(lab.study(task={"items": 1}), lab / "out")
    before = (lab / "out/predictions.csv").read_bytes()
    with pytest.raises(InputError, match=r"another study.*judge main"):
        judge_engine.run(lab.study({"provider": "simulated", "model": "other"}), lab / "out")
    with pytest.raises(InputError, match="a pilot would replace"):
        judge_engine.run(lab.study(), lab / "out", pilot=1)
    assert (lab / "out/predictions.csv").read_bytes() == before


@pytest.mark.parametrize("out", ["logs", "logs/first"])
def test_results_are_not_written_among_the_logs(lab, out):
    (lab / "logs/first").mkdir(parents=True)
    (lab.data(*all_solved()) / "logs.jsonl").rename(lab / "logs/first/logs.jsonl")
    study = lab.study(data={"transcripts": ["logs"]})
    with pytest.raises(InputError, match="holds logs"):
        judge_engine.run(study, lab / out)
    for harmless in ("logs/run", "logs/run", "."):
        assert judge_engine.run(study, lab / harmless).summary.status == "complete"


def test_a_moved_project_is_not_sent_back_to_where_it_was(lab):
    (lab / "here").mkdir()
    with serving() as server:
        judge_engine.run(Lab(lab / "here").data(*all_solved()).study(hosted(server)), lab / "here/out")
        moved = Lab((lab / "here").rename(lab / "there"))
        with pytest.raises(InputError, match="Name the cache that has them"):
            judge_engine.run(moved.study(hosted(server), run={"cache": "elsewhere"}), moved / "out")
        with pytest.raises(InputError, match=r"present path in \[data\] models"):
            judge_engine.plan(moved.study(data={"transcripts": ["logs.jsonl"]}, task={"extends": "out"}))
        assert judge_engine.run(moved.study(hosted(server)), moved / "out").summary.calls == 0


def test_a_half_copied_run_folder_is_told_by_its_file(lab, cli):
    with serving() as server:
        study = lab.data(*all_solved()).study(hosted(server))
        judgments = judge_engine.run(study, lab / "out").path / "judgments.parquet"
        for size in (100, 0):
            judgments.write_bytes(judgments.read_bytes()[:size])
            assert "judgments.parquet is damaged" in cli("report", lab / "out", code=2).stderr
        judgments.unlink()
        assert "Choose another --out" in cli("run", study, "--out", lab / "out", code=2).stderr


def test_a_missing_key_is_told_before_the_question(lab, cli):
    with serving() as server:
        study = lab.data(*all_solved()).study(hosted(server, api_key_env="UNSET_JUDGE_KEY"))
        assert "UNSET_JUDGE_KEY" in cli("plan", study).stdout
        refusal = cli("run", study, "--out", lab / "out", code=2).stderr
    assert "UNSET_JUDGE_KEY" in refusal
    assert "[y/N]" not in refusal


def test_a_resume_on_another_cache_does_not_pay_again(lab, cli):
    with serving() as server:
        lab.data(*all_solved())
        cli("run", lab.study(hosted(server)), "--out", lab / "out", "--yes")
        paid = len(server.requests)
        moved = lab.study(hosted(server), run={"cache": "elsewhere"})
        refusal = cli("run", moved, "--out", lab / "out", "--yes", code=2).stderr
        assert f"Set [run] cache to {lab / 'cache'}" in refusal
        assert len(server.requests) == paid > 0


def test_no_key_reaches_a_file_or_a_message(lab, cli, monkeypatch):
    monkeypatch.setenv("JUDGE_KEY", key := "hunter2-hunter2-hunter2")
    with serving(script=[None, Scripted(401, f"Incorrect API key: {key}", "invalid_api_key")]) as server:
        study = lab.data(*all_solved(items=3)).study(hosted(server, api_key_env="JUDGE_KEY", concurrency=1))
        done = cli("run", study, "--out", lab / "out", "--yes", code=1)
    assert "Incorrect API key" in done.stderr
    assert key not in done.stdout + done.stderr
    assert not any(key.encode() in path.read_bytes() for path in lab.folder.rglob("*") if path.is_file())


def test_a_second_ctrl_c_ends_a_script_too(lab):
    with serving(latency_s=6) as server:
        study = lab.data(*all_solved()).study(hosted(server))
        script = "import judge_engine, sys; judge_engine.run(*sys.argv[1:])"
        with subprocess.Popen([sys.executable, "-c", script, study, lab / "out"]) as process:
            while not server.requests and process.poll() is None:
                time.sleep(0.01)
            for _ in range(2):
                process.send_signal(signal.SIGINT)
                time.sleep(0.5)
        # Had it waited for the reply, it would have wound down and written its judgments.
        assert process.returncode == -signal.SIGINT
        assert not (lab / "out/judgments.parquet").exists()


def test_new_items_leave_the_lists_of_the_others_as_they_were(lab):
    transcripts, _ = all_solved(0, 16, items=23)
    judge_engine.run(
        lab.data([line for line in transcripts if int(line["item_id"]) < 20]).study(), lab / "out"
    )
    plan = judge_engine.plan(lab.data(transcripts).study())
    assert (plan.calls, plan.cached) == (2 * 3, 2 * 20)
