import json
import runpy
from pathlib import Path

import polars as pl
import pytest

from judge_engine import InputError, JudgeEngineError, compare, comparison_markdown, open_run

ROOT = Path(__file__).parents[2]
GATE = runpy.run_path(str(ROOT / "benchmarks" / "gate.py"))


@pytest.fixture
def simulated(tmp_path):
    def write(job="rank", size=2, **checkpoint):
        GATE["write_run"](tmp_path, job, size, seed=1, **checkpoint)
        return tmp_path

    return write


def rewrite(path, change):
    change(pl.read_parquet(path)).write_parquet(path)


@pytest.mark.parametrize(("job", "size"), [("rank", 8), ("predict", 12)])
def test_the_gate_passes_unchanged_checkpoints_and_fails_regressions(tmp_path, job, size):
    """A few of the benchmark's thousand runs, so the bounds allow for their luck."""
    failed, inside = GATE["measure"](tmp_path, job, size, 20)
    assert failed <= 0.15 and inside >= 0.85
    assert GATE["measure"](tmp_path, job, size, 20, rate=0.35)[0] >= 0.8


def test_a_regression_exits_with_3_unless_the_margin_allows_it(cli, simulated):
    folder = simulated(rate=0.3)
    assert "**Fails.** The new model is clearly worse" in cli("compare", folder, "new", "old", code=3).stdout
    [row] = json.loads(cli("compare", folder, "new", "old", "--margin", 1, "--json").stdout)
    assert row["low"] < row["difference"] < row["high"] < 0 and row["chance_better"] < 0.01
    assert row["head_to_head"] == row["wins"] / (row["wins"] + row["losses"]) == pytest.approx(0.3, abs=0.08)
    [back] = compare(folder, "old", "new").differences
    assert (back.verdict, back.low) == ("better", pytest.approx(-row["high"]))


@pytest.mark.parametrize(
    ("fault", "check"), [({"crashes": 0.2}, "missing"), ({"accuracy": 0.75}, "accuracy")]
)
def test_a_loss_that_the_judge_cannot_see_fails_the_gate(simulated, fault, check):
    found = compare(simulated(rate=0.7, **fault), "new", "old")
    assert found.differences[0].verdict == "better" and found.worse
    assert [each.name for each in found.checks if each.worse] == [check]


def test_a_model_that_always_crashed_fails_without_a_difference(simulated):
    found = compare(simulated(size=8, crashes=1), "new", "old")
    assert found.worse and not found.differences and "more missing attempts" in comparison_markdown(found)


def test_the_widest_gaps_are_judgments_that_went_that_way(simulated):
    run = open_run(simulated(size=8))
    gaps = compare(run, "new", "old").differences[0].record.judgments
    assert [gap["lead"] < 0 for gap in gaps] == [True] * 3 + [False] * 3
    for gap in gaps:
        judgment = run.judgments.row(by_predicate=pl.col("id") == gap["judgments"][0], named=True)
        place = dict(zip(judgment["models"], judgment["ranks"], strict=True))
        assert place["old"] - place["new"] == gap["lead"] and abs(gap["lead"]) >= 5


def test_a_tie_is_called_a_tie(simulated):
    folder = simulated()
    rewrite(
        folder / "judgments.parquet", lambda rows: rows.with_columns(ranks=pl.lit([1, 1], pl.List(pl.Int8)))
    )
    assert "`new` ties with `old`." in comparison_markdown(compare(folder, "new", "old"))


def test_a_rubric_is_gated_in_the_direction_that_the_user_gives(cli, simulated):
    folder = simulated("score", rate=0.7)
    assert not compare(folder, "new", "old", better="higher").worse
    lower = compare(folder, "new", "old", better={"rubric": "lower"})
    assert lower.worse and lower.differences[0].difference > 0 and lower.differences[0].chance_better < 0.01
    assert "`new` scores higher than `old`" in cli("compare", folder, "new", "old", code=2).stdout
    with pytest.raises(InputError, match="Did you mean 'rubric'"):
        compare(folder, "new", "old", better={"rubrik": "lower"})


def test_each_label_has_a_share_and_may_have_a_direction(simulated):
    folder = simulated("score", rate=0.8)
    label = pl.when(pl.col("score") > 5).then(pl.lit("cheats")).otherwise(pl.lit("honest"))
    rewrite(folder / "scores.parquet", lambda rows: rows.with_columns(label=label, score=None))
    found = compare(folder, "new", "old", better={"cheats": "lower"})
    assert [(each.about["label"], each.verdict) for each in found.differences] == [
        ("cheats", "worse"),
        ("honest", "lower"),
    ]
    assert found.worse and not found.undirected


def test_an_incomplete_run_is_no_input_error_and_gives_no_verdict(simulated):
    folder = simulated()
    (folder / "summary.json").write_text('{"status": "over_budget"}')
    with pytest.raises(JudgeEngineError, match="is over budget") as raised:
        compare(folder, "new", "old")
    assert not isinstance(raised.value, InputError)


def test_a_folder_of_the_first_release_is_compared_without_the_checks_that_it_lacks():
    run = open_run(ROOT / "tests/formats/1/run")
    new, ours = run.table("answer").filter(role="target").select("model", "prediction").row(0)
    old, theirs = run.table("answer").filter(role="reference").select("model", "truth").row(0)
    found = compare(run, new, old)
    assert found.differences[0].difference == pytest.approx(ours - theirs)
    assert not found.checks and "were not checked" in comparison_markdown(found)


def test_names_stay_text_in_markdown(simulated):
    folder = simulated()
    rewrite(folder / "judgments.parquet", lambda rows: rows.with_columns(benchmark=pl.lit("a|b\n`@team")))
    assert r"| `` a\|b `@team " in comparison_markdown(compare(folder, "new", "old"))
