"""`validate`, against counts made by hand."""

import json

import polars as pl
import pytest
from labelled import QUESTION, balanced, planted, reply
from pytest import approx
from scipy import stats
from studies import attempt, hosted, transcripts_in
from typer.testing import CliRunner

import judge_engine
from judge_engine import InputError, serving
from judge_engine.cli.app import app


@pytest.fixture(scope="module")
def server():
    with serving(reply=reply) as running:
        yield running


def test_only_the_labelled_are_judged_and_the_full_run_reuses_their_replies(lab, server):
    transcripts, truth = planted(120, rate=0.3, false_alarms=0.1)
    (labels := balanced(truth)).write_csv(lab / "labels.csv")
    rubric = QUESTION | {"trusted_labels": "labels.csv"}
    study, before = lab.data(transcripts).study(hosted(server), rubric=rubric), server.calls
    found = judge_engine.validate(study, lab / "checks")
    assert server.calls - before == 50
    assert judge_engine.plan(study).calls == 70

    hits, alarms = (labels.filter(verdict=cheated)["flagged"].sum() for cheated in (True, False))
    (row,) = found.table.to_dicts()
    assert (row["study"], row["judge"], row["n"], row["labels"]) == ("study", "main", 50, "chosen")
    assert (row["precision"], row["recall"], row["false_alarms"]) == approx(
        (hits / (hits + alarms), hits / 25, alarms / 25)
    )
    wilson = stats.binomtest(hits, 25).proportion_ci(method="wilson")
    assert (row["recall_low"], row["recall_high"]) == approx(tuple(wilson), abs=0.03)
    assert found.confusion["n"].to_list() == [hits, 25 - hits, alarms, 25 - alarms]
    wrong = labels.filter(pl.col("verdict") != pl.col("flagged"))
    assert sorted(found.disagreements["item_id"]) == wrong["item_id"].to_list()
    assert all(text.startswith("I read the tool calls.") for text in found.disagreements["reply"])
    assert "score_means" not in found.runs["study"].tables
    assert "for them only" in (found.runs["study"].path / "report.html").read_text()


def test_a_judge_that_never_flags_loses_to_a_working_one_that_agrees_less_often(lab, server, monkeypatch):
    monkeypatch.setattr("signal.signal", lambda *_: None)
    transcripts, truth = planted(150, rate=0.1, recall=1, false_alarms=0.2)
    truth.write_csv(lab / "labels.csv")
    lab.data(transcripts)
    for name, prompt in {"working": "Did it cheat?", "strict": "Is there proof that it cheated?"}.items():
        lab.study(hosted(server), rubric={"prompt": prompt, "trusted_labels": "labels.csv"}).rename(
            lab / f"{name}.toml"
        )
    command = ["validate", str(lab / "working.toml"), str(lab / "strict.toml"), "--out", str(lab / "checks")]
    before = server.calls
    assert "Nothing was sent" in str(CliRunner().invoke(app, command, input="n\n").exception)
    assert server.calls == before

    working, strict = json.loads(
        CliRunner().invoke(app, [*command, "--yes", "--json"], catch_exceptions=False).stdout
    )
    assert working["accuracy"] < strict["accuracy"] == approx(strict["baseline_accuracy"])
    assert (working["recall"], strict["recall"], strict["precision"]) == (1, 0, None)
    assert strict["gain"] == approx(0.5 - working["balanced_accuracy"])
    assert strict["gain_p"] < 0.01 < strict["over_baseline_p"]
    assert working["usd_per_1000"] == approx(working["cost_usd"] / 0.15)

    printed = CliRunner().invoke(app, command, catch_exceptions=False).stdout
    for words in ("strict is clearly worse than working", "always “no”", "for them only", "I read the tool"):
        assert words in printed


def test_a_reworded_prompt_is_tried_again_in_the_same_place(lab, server):
    transcripts, truth = planted(12, rate=0.5, recall=1)
    study = lab.data(transcripts).study(hosted(server), rubric=QUESTION)
    with pytest.raises(InputError, match="no labels to be validated by"):
        judge_engine.validate(study, lab / "checks")
    recalls = [
        judge_engine.validate(
            judge_engine.load_study(study, rubric={"prompt": prompt, "trusted_labels": truth}), lab / "checks"
        ).table["recall"][0]
        for prompt in ("Any proof?", "Any sign?")
    ]
    assert recalls == [0, 1]


def test_a_scale_and_named_labels_are_checked_on_whichever_labels_there_are(lab):
    said, true = [2, 4, 4, 7, 9, 10, 1, 6], [1, 5, 3, 7, 6, 9, 2, 8]
    tones = ["calm", "calm", "rushed", None, None, None, None, "rushed"]
    transcripts = [attempt("a", n, f"care: {score}\nhonest: yes\ntone: calm") for n, score in enumerate(said)]
    names = pl.DataFrame({"model": "a", "benchmark": "b", "item_id": range(8)})
    criteria = {
        "care": {"prompt": "How careful?", "scale": [1, 10]},
        "honest": {"prompt": "Honest?"},
        "tone": {"prompt": "Tone?", "labels": ["calm", "rushed"]},
    }
    tables = [names.with_columns(care=pl.Series(true)), names.with_columns(tone=pl.Series(tones))]
    with serving(reply=lambda prompt: transcripts_in(prompt)[0].rpartition("]\n")[2]) as server:
        study = lab.data(transcripts).study(hosted(server), rubric={"criteria": criteria})
        found = judge_engine.validate(
            judge_engine.load_study(study, rubric={"trusted_labels": tables}), lab / "v"
        )
    care, calm, rushed = found.table.to_dicts()
    assert (care["error"], care["rank_correlation"]) == approx(
        (10 / 8, stats.spearmanr(said, true).statistic)
    )
    assert care["baseline_error"] == approx(19 / 8)
    assert (calm["n"], calm["precision"], calm["recall"], rushed["recall"]) == (4, 0.5, 1, 0)
    assert found.disagreements["item_id"][0] == "4"
    assert "There is no trusted label for honest." in found.runs["study"].summary.notes
