"""Checkpoints that join a ranking day by day, and scales that have bounds."""

import numpy as np
import polars as pl
import pytest
from studies import all_solved, attempt

import judge_engine
from judge_engine import InputError, compare, run
from judge_engine.reporting.report import opening, outline

ITEMS = 40


def lists(quality, groups):
    """A recorded judge's rankings of each group on each item, from these models' planted quality."""
    rows = []
    for number, group in enumerate(groups):
        random = np.random.default_rng(number)
        for item in range(ITEMS):
            seen = np.array([quality[model] for model in group]) + random.gumbel(size=len(group))
            ranks = (-seen).argsort().argsort() + 1
            rows += [
                (f"{number}-{item}", "b", item, *each)
                for each in zip(group, range(1, 99), ranks, strict=False)
            ]
    return pl.DataFrame(rows, ["group", "benchmark", "item_id", "model", "position", "rank"], orient="row")


def recorded(lab, quality, table, **tables):
    lab.data([attempt(model, item) for model in quality for item in range(ITEMS)], table)
    lists(quality, [list(quality)]).write_csv(lab / "lists.csv")
    return lab.study({"provider": "recorded", "model": "reader", "file": "lists.csv"}, **tables)


def said(finished):
    return " ".join(claim.words for claim in opening(finished))


def test_published_strengths_stay_put_as_stronger_checkpoints_join(lab, planted):
    order = sorted(planted.capability, key=planted.capability.get)
    boards = []
    for day, models in enumerate([order[:4], order[:4] + order[-3:], order[:5] + order[-3:]]):
        lab.data([line for line in planted.transcripts if line["model"] in models])
        task = {"extends": f"day{day - 1}"} if day else {"items": 30}
        boards.append(run(lab.study(task=task), out=lab / f"day{day}").leaderboard)
        assert day == 0 or boards[-1].join(boards[-2], on="model", how="semi").equals(boards[-2])
    strength = dict(boards[-1].select("model", "strength").rows())
    [found] = compare(lab / "day1", order[-1], order[0]).differences
    assert found.verdict == "better" and found.low < strength[order[-1]] - strength[order[0]] < found.high
    assert np.mean([strength[model] for model in order[-3:]]) > 1


def test_the_trend_marks_the_drop_and_opens_with_the_chance_against_the_first_step(lab):
    quality = {"s100": 0, "s200": 0.1, "s900": 2, "s1000": 0.3, "s1100": 2.5}
    table = pl.DataFrame({"model": list(quality), "step": [int(model[1:]) for model in quality]})
    finished = run(recorded(lab, quality, table), out=lab / "run")
    board = finished.leaderboard.rows_by_key("model", named=True, unique=True)
    assert board["s100"]["beats"] == 0.5 and board["s1100"]["beats"] == pytest.approx(0.92, abs=0.06)
    words = said(finished)
    assert words.startswith(f"The latest checkpoint, s1100, beats s100 {board['s1100']['beats']:.0%} (")
    assert words.count("fell below") == 1 and "s1000 fell below s900" in words
    [chart] = outline(finished).sections[0].charts()
    assert [point["time"] for point in chart.plot["layer"][-1]["data"]["values"]] == [1000]


def test_a_checkpoint_that_left_no_log_of_some_items_fails_the_gate(lab):
    lab.data([attempt(model, item) for model, items in (("old", 40), ("new", 30)) for item in range(items)])
    found = compare(run(lab.study(), out=lab / "run"), "new", "old")
    assert [(check.name, check.lost) for check in found.checks if check.worse] == [("missing", 10)]


def test_a_model_that_the_study_left_out_is_not_taken_for_one_that_crashed(lab):
    lab.data([attempt(model, item) for model in "abc" for item in range(12)])
    finished = run(lab.study(task={"targets": ["a", "b"]}), out=lab / "run")
    with pytest.raises(judge_engine.JudgeEngineError, match="'c' is in the logs, but took no part"):
        compare(finished, "c", "a")


def test_portfolio_predictions_are_compared_on_the_judges_own_estimates(lab, planted):
    known = dict(list(planted.capability.items())[:8])
    table = pl.DataFrame({"model": list(known), "capability": list(known.values())})
    finished = run(lab.data(planted.transcripts, table).study(task={"items": 30}), out=lab / "run")
    order = finished.table("answer").filter(role="target").sort("prediction")["model"]
    [found] = compare(finished, order[-1], order[0]).differences
    assert found.difference > 0 and found.record.wins > found.record.losses
    estimates = finished.judgment(found.record.judgments[-1]["judgments"][0])
    estimate = dict(zip(estimates["models"], estimates["estimates"], strict=True))
    assert found.record.judgments[-1]["lead"] == estimate[order[-1]] - estimate[order[0]]
    assert finished.table("differences").filter(verdict="unsettled")["more_items"].null_count() == 0


SCORES = {"r0": 0.55, "r1": 0.7, "r2": 0.8, "r3": 0.9, "r4": 0.95, "r5": 0.98}


def scored(lab, scores=SCORES, **task):
    quality = {model: np.log(score / (1 - score)) for model, score in SCORES.items()} | {"mid": 1.8, "top": 5}
    table = pl.DataFrame({"model": list(scores), "capability": list(scores.values())})
    return recorded(lab, quality, table, task=task, run={"protocols": ["baseline", "listwise"]})


def test_with_bounds_every_figure_stays_between_them(lab):
    finished = run(scored(lab, bounds=[0, 1]), out=lab / "run")
    answer = finished.table("answer").rows_by_key("model", named=True, unique=True)
    assert finished.table("fits")["low"].min() > 0 and finished.table("fits")["high"].max() < 1
    assert {model: answer[model]["truth"] for model in SCORES} == SCORES
    assert answer["mid"]["prediction"] == pytest.approx(0.858, abs=0.05) and answer["top"]["beats_best"] > 0.5
    [found] = compare(finished, "mid", "top").differences
    assert found.difference == pytest.approx(answer["mid"]["prediction"] - answer["top"]["prediction"])
    assert found.worse and not compare(finished, "mid", "top", margin=-found.high + 0.05).worse
    assert "bounds" not in said(finished)
    known = finished.table("fits").filter(variant="full", protocol="listwise", role="reference")
    assert known["lomo_mse"][0] == pytest.approx(((known["prediction"] - known["truth"]) ** 2).mean())


def test_without_bounds_a_value_beyond_1_says_what_to_set(lab):
    finished = run(scored(lab), out=lab / "run")
    assert finished.predictions["high"].max() > 1 and "bounds = [0, 1]" in said(finished)


def test_a_reference_may_lie_at_a_bound_but_not_beyond(lab):
    finished = run(scored(lab, SCORES | {"r5": 1.0}, bounds=[0, 1]), out=lab / "run")
    assert finished.predictions["prediction"].is_between(0.5, 1).all()
    with pytest.raises(InputError, match="'r5' is 98, outside"):
        judge_engine.plan(scored(lab, SCORES | {"r5": 98.0}, bounds=[0, 1]))


def test_earlier_judgments_do_not_make_up_for_a_newcomers_failed_ones(lab, monkeypatch):
    transcripts, _ = all_solved(0, 5, items=4)
    settings = {"list_size": 2, "max_unusable": 0.6}
    run(lab.data([line for line in transcripts if line["model"] != "t4"]).study(run=settings), lab / "old")
    monkeypatch.setattr("judge_engine.providers.simulated.answer", lambda *_: "They all look able.")
    study = lab.data(transcripts).study(task={"extends": "old"}, run=settings)
    assert run(study, lab / "new", pilot=2).judgments["failure"].to_list() == ["unreadable"] * 2
    summary = run(study, lab / "new").summary
    assert summary.failed["unreadable"] < 0.6 * summary.planned
    assert summary.status == "incomplete" and "8 of 8 judgments are unusable" in summary.reasons[0]


def test_a_pilot_of_a_recorded_judge_has_nothing_to_try(lab):
    study = recorded(lab, {"a": 0, "b": 1}, None)
    assert run(study, lab / "run", pilot=1).summary.planned == 0
    assert run(study, lab / "run").summary.status == "complete"
