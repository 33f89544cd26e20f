"""Results are replaced whole, only by the same study's, and only by ones at least as complete."""

import os
from pathlib import Path

import anyio
import pytest
from studies import PRICE, SIMULATED, all_solved, hosted

import judge_engine
from judge_engine import InputError, serving
from judge_engine.simulation.service import Scripted

PAIRS = {"protocols": ["baseline", "pairwise"]}
PRICED = SIMULATED | {"price": PRICE, "max_output_tokens": 100}
RUBRIC = {"prompt": "Careful?", "scale": [1, 10]}


def results(folder):
    names = "judgments.parquet", "predictions.csv", "report.html", "tables/answer.parquet"
    return [(folder / name).read_bytes() for name in names]


def test_a_pilot_leaves_a_partial_run_alone(lab):
    study = lab.data(*all_solved(5, 5, items=10)).study(PRICED, run=PAIRS | {"budget_usd": 0.02})
    judged = judge_engine.run(study, lab / "out").summary.judged
    before = results(lab / "out")
    pilot = judge_engine.run(study, lab / "out", pilot=2)
    assert pilot.summary.judged <= 2 < judged == judge_engine.open_run(lab / "out").summary.judged
    assert results(lab / "out") == before


def test_a_run_clears_away_what_a_killed_run_of_the_first_release_left(lab):
    (left := lab / "out/.parts").mkdir(parents=True)
    (left / "0.parquet").touch()
    judge_engine.run(lab.data(*all_solved(items=1)).study(run=PAIRS), lab / "out")
    assert not left.exists()


def test_a_larger_run_replaces_a_complete_one_only_once_it_is_complete_too(lab):
    lab.data(*all_solved(5, 5, items=10))
    small = judge_engine.run(lab.study(PRICED, task={"items": 2}, run=PAIRS), lab / "out").summary
    before = results(lab / "out")
    larger = judge_engine.run(lab.study(PRICED, run=PAIRS | {"budget_usd": 0.02}), lab / "out")
    kept = judge_engine.open_run(lab / "out").summary
    assert (larger.path, larger.summary.status) == (lab / "out/partial", "over_budget")
    assert (kept.status, results(lab / "out")) == ("complete", before)
    assert kept.total_cost_usd == larger.summary.total_cost_usd > small.total_cost_usd
    assert judge_engine.run(lab.study(PRICED, run=PAIRS), lab / "out").summary.judged == 100
    assert not (lab / "out/partial").exists()


@pytest.mark.anyio
async def test_an_interrupted_rerun_leaves_the_results(lab):
    study = lab.data(*all_solved(items=3)).study(run=PAIRS)
    await judge_engine.run_async(study, lab / "out")
    before = results(lab / "out")
    with anyio.CancelScope() as scope:
        await judge_engine.run_async(study, lab / "out", on_progress=lambda _: scope.cancel())
    assert scope.cancelled_caught
    assert (judge_engine.open_run(lab / "out").summary.status, results(lab / "out")) == ("complete", before)


@pytest.mark.parametrize("step", [1, 2, 3, 6, 10])
def test_a_kill_while_results_are_placed_leaves_the_old_or_the_new(lab, monkeypatch, step):
    lab.data(*all_solved(3, 1, items=2))
    judge_engine.run(lab.study(task={"items": 1}, run=PAIRS), lab / "out")
    moves = []

    def dying(move):
        def moved(source, target):
            moves.extend([target] * (bool(moves) or Path(target).name == ".committed"))
            if len(moves) == step:
                raise SystemError
            move(source, target)

        return moved

    with monkeypatch.context() as patch, pytest.raises(SystemError):
        patch.setattr(os, "rename", dying(os.rename))
        patch.setattr(os, "replace", dying(os.replace))
        judge_engine.run(lab.study(run=PAIRS), lab / "out")
    run = judge_engine.open_run(lab / "out")
    items = 1 if step == 1 else 2
    assert (
        run.summary.judged == run.judgments.height == 4 * items == 4 * len(run.manifest.tasks[0]["observed"])
    )
    assert run.table("fits").filter(protocol="pairwise", variant="full")["judgments"][0] == 4 * items
    assert all(results(lab / "out"))


EMBEDDED = {"run": {"protocols": ["embeddings"]}, "judge": None}


@pytest.mark.parametrize(
    ("before", "after", "words"),
    [
        ({}, {"judge": SIMULATED | {"context_tokens": 9000}}, "judge main context_tokens"),
        ({"rubric": RUBRIC}, {"rubric": RUBRIC | {"structured": True}}, "rubric structured"),
        (
            EMBEDDED | {"embeddings": SIMULATED},
            EMBEDDED | {"embeddings": SIMULATED | {"model": "other"}},
            "embeddings model",
        ),
        ({"run": PAIRS}, {"run": {"protocols": ["pairwise"]}}, "fewer protocols"),
    ],
)
def test_a_changed_setting_does_not_overwrite_a_complete_run(lab, before, after, words):
    lab.data(*all_solved(3, 1, items=2))
    assert judge_engine.run(lab.study(**before), lab / "out").summary.status == "complete"
    with pytest.raises(InputError, match=words):
        judge_engine.run(lab.study(**after), lab / "out")


def test_a_cap_that_would_cut_transcripts_otherwise_is_refused_with_the_cost(lab):
    transcripts, _ = all_solved(0, 3)
    for line in transcripts:
        line["messages"][1]["content"] *= 100
    judge = PRICED | {"context_tokens": 1500}
    judge_engine.run(lab.data(transcripts).study(judge, run={"protocols": ["pairwise"]}), lab / "out")
    with pytest.raises(InputError, match=r"max_output_tokens.*3 calls would be sent for \$"):
        judge_engine.run(
            lab.study(judge | {"max_output_tokens": 400}, run={"protocols": ["pairwise"]}), lab / "out"
        )


def test_extends_does_not_mix_two_embedders(lab):
    transcripts, models = all_solved(3, 2, items=2)
    judge_engine.run(lab.data(transcripts[:-2], models).study(**EMBEDDED, embeddings=SIMULATED), lab / "old")
    other = SIMULATED | {"model": "other"}
    with pytest.raises(InputError, match="embeddings model"):
        judge_engine.plan(lab.data(transcripts).study(**EMBEDDED, embeddings=other, task={"extends": "old"}))


def test_a_plan_that_is_run_twice_forgets_the_first_runs_failures(lab):
    with serving(script=[None, Scripted(500, "down")]) as server:
        study = lab.data(*all_solved(3, 1, items=2)).study(
            **EMBEDDED, embeddings=hosted(server, max_attempts=1)
        )
        plan = judge_engine.plan(study)
        assert [judge_engine.run(plan, lab / "out").summary.status for _ in range(2)] == [
            "incomplete",
            "complete",
        ]
