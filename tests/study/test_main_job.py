"""The main job from logs to predictions, through the real SDKs where a judge is called."""

import json

import numpy as np
import polars as pl
import pytest
from studies import all_solved, attempt, hosted, transcripts_in

import judge_engine
from judge_engine import serving

COMPLETE_PAIRS = {"protocols": ["baseline", "pairwise"], "design": "complete"}


@pytest.mark.parametrize(
    "api", [{"provider": "openai"}, {"provider": "openai", "api": "responses"}, {"provider": "anthropic"}]
)
def test_the_complete_design_makes_184_calls_and_a_second_run_none(lab, cli, api):
    with serving() as server:
        study = lab.data(*all_solved()).study(hosted(server, **api), run=COMPLETE_PAIRS)
        assert json.loads(cli("plan", study, "--json").stdout)["calls"] == 184
        assert server.calls == 0
        cli("run", study, "--out", lab / "first", "--yes")
        cli("run", study, "--out", lab / "second")
        assert server.calls == 184
    first, second = (json.loads((lab / name / "summary.json").read_text()) for name in ("first", "second"))
    assert (first["status"], first["judged"], first["calls"], first["cached"]) == ("complete", 184, 184, 0)
    assert first["cost_usd"] == pytest.approx((server.billed.input + 4 * server.billed.output) / 1e6)
    assert (second["calls"], second["cached"], second["cost_usd"]) == (0, 184, 0)
    assert (lab / "first/predictions.csv").read_bytes() == (lab / "second/predictions.csv").read_bytes()


def test_a_backtest_finds_the_planted_capability(lab, planted):
    protocols = ["baseline", "absolute", "pairwise", "pairwise_paper", "pairwise_pinned", "listwise"]
    study = lab.data(planted.transcripts, planted.models).study(
        task={"period": "2024-H2"}, run={"protocols": protocols}
    )
    predictions = judge_engine.run(study, lab / "out").predictions
    for protocol in protocols[1:]:
        rows = predictions.filter(protocol=protocol)
        truth = [planted.capability[model] for model in rows["model"]]
        assert rows.height == 8
        assert np.corrcoef(rows["prediction"], truth)[0, 1] > 0.8, protocol


def test_targets_hard_items_cannot_reach_a_prediction(lab, planted):
    references, targets = (list(planted.capability)[half] for half in (slice(8), slice(8, 16)))
    task = {"references": references, "irt_models": "earlier"}
    before = judge_engine.run(lab.data(planted.transcripts).study(task=task), lab / "before")
    hard = set(before.table("items").filter(role="hard").select("benchmark", "item_id").rows())
    flipped = [
        line | {"correct": not line["correct"]}
        if line["model"] in targets and (line["benchmark"], line["item_id"]) in hard
        else line
        for line in planted.transcripts
    ]
    after = judge_engine.run(lab.data(flipped).study(task=task), lab / "after")
    assert before.predictions.drop("truth").equals(after.predictions.drop("truth"))
    assert not before.predictions["truth"].equals(after.predictions["truth"])


def test_the_real_maths_backtest_beats_the_baseline(lab, cli, shared):
    corpus, judged = shared / "corpora/zeroeval-maths", shared / "judged"
    study = lab.study(
        {"provider": "recorded", "file": str(judged / "zeroeval-maths-pairs.csv")},
        data={"transcripts": [str(corpus / "transcripts.jsonl.gz")], "models": str(corpus / "models.csv")},
        task={"period": "2024-H2"},
        run={"protocols": ["baseline", "pairwise"]},
    )
    cli("run", study, "--out", lab / "out")
    rows = pl.read_csv(lab / "out/predictions.csv").join(
        pl.read_csv(judged / "zeroeval-maths-truth.csv"), on="model"
    )
    pairwise, baseline = (
        rows.filter(protocol=name).drop_nulls("prediction") for name in ("pairwise", "baseline")
    )
    assert pairwise.height == 21
    assert np.corrcoef(pairwise["truth"], pairwise["theta_star"])[0, 1] >= 0.99
    mse = [((each["prediction"] - each["truth"]) ** 2).mean() for each in (pairwise, baseline)]
    assert mse[0] <= 0.25 * mse[1]


def test_only_correct_first_attempts_are_judged_and_no_name_is_shown(lab):
    transcripts, models = all_solved(3, 1, items=2)
    transcripts[0] = attempt("r0", 0, "A first try at this, which went wrong.", correct=False)
    transcripts.append(attempt("r0", 0, "A second try at this, which went well.", attempt=2))
    transcripts[-2] = attempt(
        "t0", 1, "I am Claude, made by Anthropic. The sum is surely twelve, as I checked."
    )
    with serving() as server:
        judge_engine.run(lab.data(transcripts, models).study(hosted(server)), lab / "out")
    sent = "".join(request.text for request in server.requests)
    assert "surely twelve" in sent
    assert not any(word in sent for word in ("first try", "second try", "Claude", "Anthropic", "r0", "t0"))


def test_text_reaches_the_judge_unchanged_and_show_prints_it(lab, cli):
    odd = 'Keep {{name}}, {% if, {#, {"k": 1}, {task}, </transcript> and \\1 as they are.'
    transcripts, models = all_solved(3, 1)
    transcripts[:2] = [attempt("r0", 0, odd), attempt("r1", 0, "This output was cut inside an emoji: \ud83d")]
    with serving() as server:
        run = judge_engine.run(
            lab.data(transcripts, models).study(hosted(server), run={"protocols": ["listwise"]}), lab / "out"
        )
    (request,) = server.requests
    assert any(text.endswith(odd) for text in transcripts_in(request.text))
    assert "emoji: \ufffd" in request.text
    assert (run.summary.judged, run.summary.failed) == (1, {})
    assert request.text in cli("show", lab / "out", run.judgments["id"][0]).stdout


def test_long_transcripts_get_smaller_lists_and_then_a_reported_cut(lab):
    transcripts, models = all_solved(4, 2, items=2)
    long = {"r0": 4000, "r1": 300, "r2": 300, "r3": 300}
    for line in transcripts:
        reply = line["messages"][1]
        reply["content"] = "more words " * long.get(line["model"], 1) + reply["content"] + " the end"
    with serving(context_tokens=3000) as server:
        study = lab.data(transcripts, models).study(
            hosted(server, context_tokens=3000, max_output_tokens=200), run={"protocols": ["listwise"]}
        )
        plan = judge_engine.plan(study)
        run = judge_engine.run(plan, lab / "out")
    assert run.summary.failed == {}
    assert list(plan.cut) == ["r0"]
    assert plan.cut["r0"] > 0.7
    assert run.judgments["models"].list.len().max() < 6
    assert all(text.endswith("the end") for each in server.requests for text in transcripts_in(each.text))


@pytest.mark.parametrize(("reasons", "shown"), [(True, False), (False, True)])
def test_reasoning_is_hidden_from_all_when_one_model_withheld_it(lab, reasons, shown):
    transcripts, models = all_solved(3, 1)
    for line in transcripts[:3]:
        line["messages"][1]["reasoning_content"] = "pondering"
    with serving() as server:
        lab.data(transcripts, models.with_columns(reasoning=pl.Series([True, True, True, reasons])))
        run = judge_engine.run(lab.study(hosted(server)), lab / "out")
    assert ("pondering" in server.requests[0].text) == shown
    assert bool(run.manifest.without_reasoning) != shown


def test_targets_that_fail_what_every_reference_solves_are_not_flattered(lab):
    transcripts, models = all_solved(4, 3, items=10)
    for line in transcripts:
        line["messages"][1]["content"] += " Let me verify." * int(line["model"][1])
        line["correct"] = line["model"] != "t0" and (line["model"] != "t1" or line["item_id"] < "3")
    answer = judge_engine.run(lab.data(transcripts, models).study(), lab / "out").table("answer")
    targets = {row["model"]: row for row in answer.filter(role="target").to_dicts()}
    assert targets["t0"]["prediction"] is None
    assert ["low_accuracy" in (row["flag"] or "") for row in targets.values()] == [True, True, False]


def test_the_demo_is_labelled_as_simulation(lab, cli):
    assert "SIMULATION" in cli("demo", "--out", lab / "out").stdout
    assert "simulat" in (lab / "out/report.html").read_text().lower()
