"""Studies with default settings, through the real SDKs, against the simulated server at its worst."""

import dataclasses

import pytest
from studies import all_solved, attempt, hosted

import judge_engine
from judge_engine import serving
from judge_engine.config.judge import JudgeSettings
from judge_engine.providers.thinking import thinks

PAIRS = {"protocols": ["pairwise"]}


@pytest.fixture
def lab(lab):
    return lab.data(*all_solved(5, 5, items=6))


def judged(lab, server, out="out", **settings):
    return judge_engine.run(lab.study(hosted(server, **settings), run=PAIRS), lab / out).summary


def change(server, **options):
    server.options = dataclasses.replace(server.options, **options)


def test_a_thinking_judge_is_priced_and_finishes(lab):
    with serving(thinking_tokens=2500, highest_cap=20_000) as server:
        notes = judge_engine.plan(lab.study(hosted(server), run=PAIRS)).notes
        summary = judged(lab, server)
    assert any("If it thinks" in note for note in notes)
    assert (summary.status, server.billed.calls) == ("complete", 60)
    assert server.wasted.calls == summary.failed.get("cut_off", 0) <= 3


def test_a_higher_cap_pays_again_only_for_what_was_cut_off_and_the_plan_says_so(lab):
    with serving(thinking_tokens=2500) as server:
        cut = judged(lab, server, max_output_tokens=4096).failed["cut_off"]
        plan = judge_engine.plan(
            lab.study(hosted(server, max_output_tokens=10**5), run=PAIRS), out=lab / "out"
        )
        assert any(f"{cut} calls are sent again, because they were cut off" in note for note in plan.notes)
        assert (plan.calls, judge_engine.run(plan, lab / "out").summary.failed) == (cut, {})
        assert judged(lab, server, max_output_tokens=100).failed == {}
    assert server.calls == 60 + cut


@pytest.mark.parametrize("resets", [False, True])
def test_an_outage_is_waited_out_and_not_booked(lab, caplog, resets):
    with serving(faults_after=40, outage_s=0.4, outage_resets=resets) as server:
        summary = judged(lab, server)
    bill = (server.billed.prompt + 4 * server.billed.output) / 1e6
    assert (summary.status, summary.failed, server.billed.calls) == ("complete", {}, 60)
    assert bill - 1e-9 <= summary.total_cost_usd <= 1.5 * bill
    assert "is paused" in caplog.text


def test_a_rejection_of_every_call_stops_the_judge_in_the_servers_words(lab):
    lab.data(*all_solved(5, 5, items=30))
    with serving(faults_after=20, fault_rate=1, fault="no-schema") as server:
        assert "response_format" in judged(lab, server).reasons[0]
    assert server.calls < 200


def test_errors_inside_billed_replies_are_mended_by_a_resume(lab):
    with serving(billed_fault_rate=0.6) as server:
        first = judged(lab, server)
        change(server, billed_fault_rate=0)
        second = judged(lab, server)
    assert (first.status, second.status) == ("incomplete", "complete")
    assert second.calls == 60 - first.judged


def test_truncated_prompts_are_sent_again_once_the_server_has_a_larger_context(lab):
    lab.data([attempt(model, 1, f"then {model} checked the output again " * 400) for model in "abc"])
    (lab / "models.csv").unlink()
    with serving(context_tokens=2048, truncate=True, tells_context=True) as server:
        assert [judged(lab, server).failed for _ in range(2)] == [{"truncated_input": 3}] * 2
        assert server.calls == 3
        change(server, context_tokens=65_536)
        server.models.clear()  # It was restarted, and has loaded no model.
        assert (judged(lab, server).judged, server.calls) == (3, 6)


def test_snapshots_behind_one_name_stop_a_run_until_they_are_listed(lab):
    with serving(snapshots=2) as server:
        assert "accepted_models" in judged(lab, server).reasons[0]
        names = [group.model for group in judge_engine.cache_stats(lab / "cache").judges]
        assert (judged(lab, server, accepted_models=names).status, server.calls) == ("complete", 60)


def test_one_slot_is_not_flooded(lab):
    with serving(slots=1, latency_s=0.02) as server:
        assert (judged(lab, server, timeout_s=1).status, server.calls) == ("complete", 60)


def test_the_terminal_and_the_summary_say_what_is_estimated(lab, cli):
    with serving(reports_usage=False) as server:
        printed = cli("run", lab.study(hosted(server), run=PAIRS), "--out", lab / "out", "--yes").stdout
    run = judge_engine.open_run(lab / "out")
    assert run.summary.estimated_usd == pytest.approx(run.summary.total_cost_usd)
    assert run.summary.total_estimated_usd == pytest.approx(run.summary.cost_usd)
    assert printed.count("of it estimated") == 2
    assert "of it estimated" in (run.path / "report.html").read_text()


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"model": "claude-opus-5"}, True),
        ({"model": "gpt-5.6", "reasoning_effort": "none"}, False),
        ({"model": "o4-mini"}, True),
        ({"model": "gpt-4o"}, False),
        ({"model": "claude-sonnet-4-5", "extra_body": {"thinking": {"type": "enabled"}}}, True),
        ({"model": "our-judge"}, None),
    ],
)
def test_a_thinking_model_is_known_by_its_name_or_settings(settings, expected):
    assert thinks(JudgeSettings(provider="openai", **settings)) is expected


def test_a_folder_of_the_first_release_resumes_under_another_cap(lab, monkeypatch):
    def with_the_cap(settings, url, cap=None):
        return f'{{"max_output_tokens":9000,"model":"sim","provider":"openai","url":"{url}"}}'

    with serving() as server:
        with monkeypatch.context() as patch:
            patch.setattr("judge_engine.providers.hosted.identity", with_the_cap)
            judged(lab, server, max_output_tokens=9000)
        assert judge_engine.plan(lab.study(hosted(server), run=PAIRS)).calls == 60
        assert [judged(lab, server, out).cached for out in ("out", "new")] == [60, 60]
