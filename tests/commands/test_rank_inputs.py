"""What `rank` reads, and how it counts each tool's judgments."""

import gzip
import json

import polars as pl
import pytest
from logs import write
from polars.testing import assert_frame_equal
from studies import attempt
from typer.testing import CliRunner

from judge_engine import InputError, rank, run
from judge_engine.cli.app import app

BATTLES = [
    {"question_id": f"q{number}", "model_a": "alder", "model_b": "birch", "winner": f"model_{side}"}
    for number, side in enumerate("aaab")
]


def rates(*arguments, **options):
    return dict(rank(*arguments, **options)["model", "win_rate"].rows())


def test_json_in_any_layout_ranks_as_the_same_table_does(tmp_path):
    lines = write(tmp_path / "battles.jsonl", *({"turns": [{"a": float("nan")}]} | row for row in BATTLES))
    (tmp_path / "one-line.json").write_text(json.dumps(BATTLES))
    (tmp_path / "packed").write_bytes(gzip.compress(b"\xef\xbb\xbf\n" + lines.read_bytes()))
    for path in (
        lines,
        write(tmp_path / "list.json", BATTLES),
        tmp_path / "one-line.json",
        tmp_path / "packed",
    ):
        assert_frame_equal(rank(path), rank(pl.DataFrame(BATTLES)))
    assert rates(lines)["alder"] == 0.75


def test_the_command_pools_files_and_folders_and_counts_self_comparisons(tmp_path, caplog):
    write(tmp_path / "more/deep/a.jsonl", *BATTLES[:3], BATTLES[0] | {"model_b": "alder"})
    (tmp_path / "more/README.md").write_text("Battles.")
    paths = [str(tmp_path / "more"), str(write(tmp_path / "b.json", BATTLES[3:]))]
    best, _ = json.loads(CliRunner().invoke(app, ["rank", *paths, "--json"]).stdout)
    assert (best["model"], best["win_rate"], best["judgments"]) == ("alder", 0.75, 4)
    assert caplog.messages == ["Skipped 1 of 5 judgments, those that compare a model with itself."]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (json.dumps(BATTLES[0]) + '\n\n{"model_a": "al', "line 3: the JSON is invalid or cut short"),
        (json.dumps(BATTLES, indent=1)[:-9], "line 24: the JSON is invalid or cut short"),
        (json.dumps(BATTLES[0]) + "\n7", "line 2 is no JSON object"),
        (json.dumps(BATTLES[0]) + '\n{"model_a": "x", "model_b": "y"}', "line 2: winner is empty"),
        ('{"left": "x", "right": "y"}', "no column 'model_a'; its header holds left, right"),
        (
            '{"uid": 1, "model": "x", "games": []}\n{"uid": 2, "model": "x"}',
            "line 2: the field 'games' is missing",
        ),
    ],
)
def test_bad_json_is_named(tmp_path, text, message):
    (tmp_path / "v.jsonl").write_text(text)
    with pytest.raises(InputError, match=message):
        rank(tmp_path / "v.jsonl")


def test_mt_bench_pairs_are_two_games_in_opposite_orders(tmp_path, caplog):
    def row(question, first, second):
        pair = {"question_id": question, "model_1": "x", "model_2": "y", "judge": ["gpt-4", "pair-v2"]}
        return pair | {"g1_winner": first, "g2_winner": second}

    shown_first_wins = [row(number, "model_1", "model_2") for number in range(5)]
    path = write(
        tmp_path / "pair.jsonl", *shown_first_wins, row(5, "model_1", "model_1"), row(6, "error", "tie")
    )
    assert rates(path, judge="gpt-4")["x"] == pytest.approx(7.5 / 13)
    assert "Skipped 1 of 14 judgments, those that gave no verdict." in caplog.messages
    assert rank(path, position=True)["first_advantage"][0] > 1


def test_mt_bench_scores_rank_the_models_on_each_turn(tmp_path):
    scores = {1: {"x": 9, "y": 9, "z": 2}, 2: {"x": 8, "y": 3, "z": -1}}
    rows = [
        {
            "question_id": 81,
            "model": model,
            "judge": ["j", "p"],
            "judgment": "…",
            "score": score,
            "turn": turn,
        }
        for turn, given in scores.items()
        for model, score in given.items()
    ]
    assert rates(write(tmp_path / "single.jsonl", *rows)) == pytest.approx({"x": 2.5 / 3, "y": 0.5, "z": 0})


@pytest.mark.parametrize(
    ("more", "baseline"), [({"question_id": 1}, "baseline"), ({"uid": 1, "baseline": "o"}, "o")]
)
def test_arena_hard_swaps_the_baseline_and_triples_a_strong_preference(tmp_path, more, baseline):
    games = (
        [{"score": "B>>A"}, {"score": "B>A"}],
        [{"score": "A=B"}, None],
        [{"score": None}, {"score": "A>B"}],
    )
    path = write(tmp_path / "x.jsonl", *({"model": "x", "judge": "j", "games": g} | more for g in games))
    assert rates(path) == pytest.approx({"x": 4.5 / 6, baseline: 1.5 / 6})


def test_alpaca_eval_prefers_the_likelier_output_and_has_no_order(tmp_path):
    rows = [
        {"instruction": f"Say {number}.", "generator_1": "base", "generator_2": "x", "preference": preference}
        for number, preference in enumerate([2, 1.9, 1.51, 1.0001, 1.5, 0, None, float("nan"), -1])
    ]
    path = write(tmp_path / "annotations.json", rows)
    assert rates(path)["x"] == pytest.approx(4 / 6)
    with pytest.raises(InputError, match="does not record which answer was shown first"):
        rank(path, position=True)


def test_promptfoo_s_chosen_output_beats_the_others_that_did_not_fail(tmp_path):
    def result(test, provider, chosen, kind="select-best", **more):
        parts = [
            {"pass": True, "assertion": {"type": "contains"}},
            {"pass": chosen, "assertion": {"type": kind}},
        ]
        graded = {"success": chosen, "score": 0, "gradingResult": {"componentResults": parts}}
        return {"testIdx": test, "provider": {"id": provider}, "prompt": {"label": "p"}} | graded | more

    results = [result(0, name, name == "x") for name in "xyz"]
    results += [result(1, "x", False), result(1, "y", True), result(1, "z", False, failureReason=2)]
    results += [result(2, name, False) for name in "xyz"]  # The grader failed.
    path = write(tmp_path / "out.json", {"results": {"results": results}})
    assert rates(path) == pytest.approx({"x": 2 / 3, "y": 0.5, "z": 0})
    with pytest.raises(InputError, match="compared no outputs"):
        rank(write(tmp_path / "out.jsonl", result(0, "x", True, "equals")))


def test_a_run_s_judgments_give_its_own_leaderboard(lab, caplog):
    lab.data(
        [
            attempt(model, item, f"<think>Hm.</think>{model} says {item}.")
            for model in "abc"
            for item in range(6)
        ]
    )
    done = run(lab.study(experiments={"remove": ["reasoning"]}), lab / "out")
    expected = done.table("leaderboard").filter(variant="full")
    for source in (
        lab / "out",
        lab / "out/judgments.parquet",
        pl.read_parquet(lab / "out/judgments.parquet"),
    ):
        board = rank(source)
        assert_frame_equal(board, expected.select(board.columns), check_dtypes=False)
    assert "belong to experiments" in caplog.text
