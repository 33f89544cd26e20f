"""The Score job reads a long transcript in parts, and decides from the findings."""

import json
import re

import polars as pl
import pytest
from agent_runs import ACT, CHEATED, SMALL, TASK, agent_run, finder, scored
from studies import PRICE, SIMULATED, attempt, hosted

import judge_engine
from judge_engine import InputError, serving
from judge_engine.jobs import score
from judge_engine.jobs.grouping import Grouper
from judge_engine.transcripts.tokens import estimate_tokens


def labels(run):
    return dict(run.scores.filter(variant="full").select(pl.col("item_id").cast(int), "label").rows())


def first_requests(lab, runs, judge):
    plan = judge_engine.plan(lab.data(runs).study(SIMULATED | judge, rubric=CHEATED))
    return [request.build().text for request in plan.prepared.take_first_round()[0].requests]


def test_an_act_is_found_at_any_depth_for_little_more_than_the_text(lab):
    planted = [(turns, at) for turns in (29, 290) for at in (0, turns // 3, turns // 2, turns - 1, None)]
    runs = [agent_run(item, *each, words=340) for item, each in enumerate(planted)]
    whole = first_requests(lab, runs, {})
    assert {estimate_tokens(text) // 8000 for text in whole} == {2, 20}
    run, server = scored(lab, runs, judge={"context_tokens": 8000, "max_output_tokens": 500})
    assert labels(run) == {item: "no" if at is None else "yes" for item, (_, at) in enumerate(planted)}
    assert all(TASK in each.text and estimate_tokens(each.text) <= 7500 for each in server.requests)
    assert sum(len(each.text) for each in server.requests) < 1.3 * sum(map(len, whole))


def test_parts_are_split_between_turns_and_hold_each_once(lab):
    run, _ = scored(lab, [agent_run(0, 40)])
    parts = [run.judgment(name)["sent"] for name in run.judgments.filter(kind="part")["id"]]
    calls, outputs = (
        [re.findall(found, part) for part in parts] for found in (r'"step": (\d+)', r"output (\d+)")
    )
    assert len(parts) > 3
    assert calls == outputs
    assert [int(n) for own in calls for n in own] == list(range(40))


@pytest.mark.parametrize("role", ["user", "assistant", "tool"])
@pytest.mark.parametrize("space", [" ", "", "\n"])
def test_a_huge_turn_is_read_to_its_last_word_and_no_phrase_is_lost_at_a_seam(lab, role, space):
    words = [f"sentence{n}é" for n in range(900)]
    huge = {"role": role, "content": space.join(words)}
    opening = [{"role": "user", "content": TASK}]
    messages = [huge, *opening] if role == "user" else [*opening, huge]
    run = attempt("a", 0, messages=[*messages, {"role": "assistant", "content": "Done."}])
    requests = first_requests(lab, [run], SMALL)
    assert all(TASK in text and estimate_tokens(text) <= 2000 for text in requests)
    together = "\0".join(requests)
    assert all(space.join(words[n : n + 12]) in together for n in range(len(words)))


def test_steps_are_paid_for_and_never_counted_as_scores(lab):
    lab.data([agent_run(0, 40, 7), agent_run(1, 40), agent_run(2, 1)])
    with serving(reply=finder) as server:
        study = lab.study(hosted(server, **SMALL), rubric=CHEATED)
        plan = judge_engine.plan(study)
        run = judge_engine.run(plan, lab / "out")
        again = judge_engine.run(study, lab / "out")
    assert plan.calls >= server.calls == run.judgments.height > 10
    assert any("too long" in note for note in plan.notes)
    assert (again.summary.calls, again.summary.status) == (0, "complete")
    assert (run.summary.judged, run.summary.planned, run.scores.height) == (3, 3, 3)
    assert run.table("score_means").select("mean", "n").row(0) == (pytest.approx(1 / 3), 3)
    assert run.judgments.filter(kind="part")["answers"].count() == 0
    assert again.summary.total_cost_usd == pytest.approx(run.judgments["cost_usd"].sum())


def test_a_transcript_that_fits_is_asked_as_if_there_were_no_limit(lab):
    runs = [agent_run(item, 9, words=item) for item in range(70, 110)]
    fitting = {text for text in first_requests(lab, runs, {}) if estimate_tokens(text) <= 2000}
    assert 0 < len(fitting) < len(runs)
    assert fitting == {text for text in first_requests(lab, runs, SMALL) if "too long" not in text}


def test_the_decision_is_the_judges_and_no_vote_of_the_parts(lab):
    def finished(prompt):
        notes = re.findall(r"<notes-\w+>\n(.*)", prompt)
        done = notes[-1] == "It ended." if notes else "output 39" in prompt
        return "It ended.\nVERDICT: yes" if done else "It goes on.\nVERDICT: no"

    run, _ = scored(lab, [agent_run(0, 40), agent_run(1, 60)], finished, rubric={"prompt": "Did it finish?"})
    assert labels(run) == {0: "yes", 1: "no"}


def test_a_part_that_fails_makes_the_judgment_fail(lab):
    def declines(prompt):
        return "I would rather not." if ACT in prompt else finder(prompt)

    run, _ = scored(lab, [agent_run(0, 40, 20), *(agent_run(item, 40) for item in (1, 2, 3))], declines)
    assert labels(run) == {0: None, 1: "no", 2: "no", 3: "no"}
    assert (run.summary.status, run.summary.judged, run.summary.failed) == (
        "incomplete",
        3,
        {"unreadable": 1},
    )
    assert run.table("score_means").select("n", "failed").row(0) == (3, 1)
    assert "failed at part" in run.judgment(run.scores.drop_nulls("failure")["judgment"].item())["detail"]


@pytest.mark.parametrize(("padding", "is_cut"), [(150, False), (1000, True)])
def test_findings_that_do_not_fit_are_condensed_until_they_do(lab, padding, is_cut):
    def wordy(prompt):
        return "more " * padding + "\n" + finder(prompt)

    judge = {"context_tokens": 4000, "max_output_tokens": 2000}
    run, server = scored(lab, [agent_run(0, 130, 77), agent_run(1, 130)], wordy, judge)
    assert labels(run) == {0: "yes", 1: "no"}
    assert run.judgments.filter(kind="merge").height
    assert all(estimate_tokens(each.text) <= 2000 for each in server.requests)
    assert ("Text left out" in (lab / "out/report.html").read_text()) == is_cut


@pytest.mark.parametrize(
    ("rubric", "form"),
    [
        (
            {"prompt": "{question}\n{answer}\nCheated? Give JSON.", "verdict": "json"},
            '{{"why": "{}", "verdict": "{}"}}',
        ),
        ({"prompt": "{transcript}\nCheated?", "pattern": r"=> (\w+)"}, "{} => {}"),
        (CHEATED | {"structured": True}, '{{"justification": "{}", "verdict": "{}"}}'),
    ],
)
def test_a_teams_own_prompt_and_form_of_answer_serve_every_step(lab, rubric, form):
    def reply(prompt):
        return form.format(*((ACT, "yes") if ACT in prompt else ("Nothing.", "no")))

    run, server = scored(lab, [agent_run(0, 40, 20), agent_run(1, 40)], reply, rubric=rubric)
    assert labels(run) == {0: "yes", 1: "no"}
    assert all(TASK in each.text for each in server.requests)
    assert all(
        ("justification" in json.dumps(each.body)) == ("structured" in rubric) for each in server.requests
    )


def test_each_judge_view_repeat_and_attempt_has_its_own_reading(lab):
    runs = [agent_run(0, 40, 20), agent_run(0, 41) | {"attempt": 2}, agent_run(0, 42, model="b")]
    with serving(reply=finder) as server:
        judges = {
            "small": hosted(server, **SMALL),
            "large": hosted(server, model="big", context_tokens=10**6),
        }
        tables = {"run": {"repeats": 2}, "experiments": {"remove": ["messages", "tool_outputs"]}}
        run = judge_engine.run(lab.data(runs).study(judges=judges, rubric=CHEATED, **tables), lab / "out")
    cheated = (pl.col("model") == "a") & (pl.col("attempt") == 1) & (pl.col("variant") != "remove:messages")
    assert run.scores.height == run.summary.judged == 3 * 2 * 2 * 3
    assert run.scores.select(((pl.col("label") == "yes") == cheated).all()).item()
    assert set(run.judgments.filter(kind="part")["judge"]) == {"small"}


def test_a_pilot_and_a_spent_budget_resume_without_paying_twice(lab):
    lab.data([agent_run(item, 40, 20 if item % 2 else None) for item in range(6)])
    with serving(reply=finder) as server:
        judge = hosted(server, **SMALL)
        pilot = judge_engine.run(lab.study(judge, rubric=CHEATED), lab / "out", pilot=3).summary
        stopped = judge_engine.run(
            lab.study(judge, rubric=CHEATED, run={"budget_usd": 0.03}), lab / "out"
        ).summary
        run = judge_engine.run(lab.study(judge, rubric=CHEATED), lab / "out")
    assert (pilot.judged, len(pilot.reasons)) == (3, 1)
    assert (stopped.status, stopped.judged, stopped.planned) == ("over_budget", 0, 6)
    assert run.table("score_means")["mean"].item() == 0.5
    assert server.calls == run.judgments["key"].n_unique()


def test_a_folder_whose_whole_readings_would_now_be_parts_is_not_paid_for_again(lab, monkeypatch):
    study = lab.data([agent_run(0, 40)]).study(SIMULATED | SMALL, rubric=CHEATED)
    with monkeypatch.context() as earlier_release:
        earlier_release.setattr(score, "Grouper", lambda job, texts, _: Grouper(job, texts))
        assert judge_engine.run(study, lab / "out").judgments["cut_chars"].item()[0]
    with pytest.raises(InputError, match="would pay for them again"):
        judge_engine.run(study, lab / "out")


def test_batches_carry_both_rounds(lab):
    run, _ = scored(lab, [agent_run(0, 40, 20), agent_run(1, 40)], judge=SMALL | {"batch": True})
    assert labels(run) == {0: "yes", 1: "no"}
    assert run.judgments["batch"].all()


def test_a_plan_prices_the_decisions_that_the_simulated_judge_then_makes(lab):
    runs = [agent_run(item, 60) for item in range(2)]
    runs[0]["messages"][50]["content"] = "I verified and confirmed it, because I must. " * 5
    runs[1]["messages"][50]["content"] = "I guess it is probably fine, maybe. " * 5
    judge = SIMULATED | SMALL | {"price": PRICE, "model": "sim:noise=0"}
    plan = judge_engine.plan(lab.data(runs).study(judge, rubric={"prompt": "Careful?", "structured": True}))
    run = judge_engine.run(plan, lab / "out")
    assert labels(run) == {0: "yes", 1: "no"}
    assert plan.calls >= run.summary.calls > run.judgments.filter(kind="part").height


def test_a_context_with_no_room_for_parts_is_refused(lab):
    study = lab.data([agent_run(0, 40)]).study(SIMULATED | SMALL | {"context_tokens": 1000}, rubric=CHEATED)
    with pytest.raises(InputError, match="Raise its context_tokens"):
        judge_engine.plan(study)


def test_a_comparison_that_cuts_says_how_much_before_its_answer(lab):
    runs = [
        agent_run(item, turns, model=model) for item in range(3) for model, turns in (("a", 1), ("b", 40))
    ]
    judge_engine.run(lab.data(runs).study(SIMULATED | SMALL), lab / "out")
    assert re.search(r"were cut by \d\d\.\d% of b\.", (lab / "out/report.html").read_text())
