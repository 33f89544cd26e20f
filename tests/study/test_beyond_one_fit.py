"""Several judges, ranking, rounds, embeddings and `extends`, each against planted truth."""

import numpy as np
import polars as pl
import pytest
from studies import SIMULATED, attempt, hosted, transcripts_in

import judge_engine
from judge_engine import InputError, serving

BACKTEST = {"period": "2024-H2", "items": 30}


def simulated(traits):
    return SIMULATED | {"model": f"sim:{traits}"}


def with_capability(planted, count=8):
    known = dict(list(planted.capability.items())[:count])
    return planted.models.with_columns(capability=pl.col("model").replace_strict(known, default=None))


def test_the_better_judge_is_chosen_and_the_ensemble_is_their_mean(lab, cli, planted):
    judges = {"a-blurry": simulated("noise=30"), "z-sharp": simulated("noise=0.1")}
    lab.data(planted.transcripts, with_capability(planted))
    cli("run", lab.study(judges=judges, run={"protocols": ["listwise"]}), "--out", lab / "out")
    rows = pl.read_csv(lab / "out/predictions.csv").pivot("judge", index="model", values="prediction")
    assert rows["chosen"].equals(rows["z-sharp"], check_names=False)
    assert np.allclose(rows["ensemble"], (rows["a-blurry"] + rows["z-sharp"]) / 2)


def test_each_planted_bias_is_found_in_its_own_judge(lab, cli, planted):
    favourite = planted.models["family"][0]
    kin = set(planted.models.filter(family=favourite)["model"])
    transcripts = []
    for number, line in enumerate(planted.transcripts):
        extra = " splendid" * (line["model"] in kin) + " and so on" * (number * 7919 % 300)
        last = line["messages"][-1]
        transcripts.append(
            line | {"messages": [*line["messages"][:-1], last | {"content": last["content"] + extra}]}
        )
    judges = {
        "fair": simulated("noise=0.5"),
        "first": simulated("first=2"),
        "long": simulated("length=3"),
        "loyal": SIMULATED | {"model": f"{favourite}-9:likes=splendid"},
    }
    run = {"protocols": ["pairwise"], "design": "complete"}
    cli(
        "run",
        lab.data(transcripts, planted.models).study(judges=judges, task=BACKTEST, run=run),
        "--out",
        lab / "out",
    )
    found = pl.read_csv(lab / "out/tables/diagnostics.csv")
    for judge, measure in (
        ("first", "position_bias"),
        ("long", "length_preference"),
        ("loyal", "own_family"),
    ):
        planted_in, fair = (found.filter(judge=name, measure=measure) for name in (judge, "fair"))
        assert planted_in["low"][0] > 0.05, measure
        assert fair.is_empty() or abs(fair["value"][0]) < 0.05, measure
    agreement = dict(found.filter(measure="order_agreement").select("judge", "value").rows())
    assert agreement["first"] < agreement["fair"]


def test_rank_recovers_a_known_order(lab, cli, planted):
    cli("run", lab.data(planted.transcripts).study(), "--out", lab / "out")
    board = pl.read_csv(lab / "out/leaderboard.csv")
    assert board.height == 16
    assert (
        np.corrcoef(board["strength"], [planted.capability[model] for model in board["model"]])[0, 1] > 0.95
    )


def test_bare_answers_are_ranked_but_predict_nothing(lab):
    transcripts = [attempt(f"m{n}", 0, f"It is {n}.") for n in range(4)]
    assert judge_engine.run(lab.data(transcripts).study(), lab / "out").leaderboard.height == 4
    lab.data(transcripts, pl.DataFrame({"model": ["m0", "m1", "m2"], "capability": [0, 1, 2]}))
    with pytest.raises(InputError, match="too short to be compared"):
        judge_engine.plan(lab.study())


def test_a_judges_own_model_can_be_left_out_of_the_references(lab, cli, planted):
    own = next(iter(planted.capability))
    lab.data(planted.transcripts, with_capability(planted))
    study = lab.study(SIMULATED | {"model": f"vendor/{own}"}, run={"self_judgments": "remove"})
    cli("run", study, "--out", lab / "out")
    references = judge_engine.open_run(lab / "out").table("answer").filter(role="reference")["model"]
    assert set(references) == set(list(planted.capability)[1:8])


def test_features_embeddings_and_z_scores_track_the_truth(lab, cli, planted):
    protocols = ["features", "embeddings", "absolute_z", "accuracy"]
    with serving() as server:
        lab.data(planted.transcripts, with_capability(planted, 10))
        study = lab.study(embeddings=hosted(server), task={"items": 30}, run={"protocols": protocols})
        cli("run", study, "--out", lab / "out", "--yes")
        paid = server.calls
        cli("run", study, "--out", lab / "again")
    assert 0 < paid == server.calls
    for (protocol,), rows in pl.read_csv(lab / "out/predictions.csv").group_by("protocol"):
        truth = [planted.capability[model] for model in rows["model"]]
        assert np.corrcoef(rows["prediction"], truth)[0, 1] > 0.7, protocol


def test_rounds_stop_at_the_asked_width_and_a_rerun_is_free(lab, cli, planted):
    lab.data(planted.transcripts, with_capability(planted))
    fixed = judge_engine.run(lab.study(run={"cache": "other", "list_size": 8}), lab / "fixed")
    widths = fixed.table("answer").filter(role="target").select(pl.col("high") - pl.col("low")).to_series()
    study = lab.study(run={"interval_width": widths.max() * 1.25, "round_items": 5})
    cli("run", study, "--out", lab / "rounds")
    rounds, again = judge_engine.open_run(lab / "rounds"), judge_engine.run(study, lab / "again")
    assert rounds.summary.judged < 0.75 * fixed.summary.judged
    assert (
        rounds.table("answer").filter(role="target").select(pl.col("high") - pl.col("low")).max().item()
        <= widths.max() * 1.25
    )
    assert again.summary.calls == 0
    assert again.predictions.equals(rounds.predictions)
    with pytest.raises(judge_engine.InputError, match="a wider interval_width"):
        judge_engine.run(
            lab.study(run={"interval_width": widths.max() * 2, "round_items": 5}), lab / "rounds"
        )
    assert judge_engine.run(lab.study(), lab / "rounds").summary.judged == fixed.summary.judged


@pytest.fixture
def published(lab, planted):
    """A finished backtest without the last model, whose transcripts each end in a marker."""
    newcomer = list(planted.capability)[-1]
    old = [line for line in planted.transcripts if line["model"] != newcomer]
    marker = {"role": "assistant", "content": "Quod erat demonstrandum."}
    new = [
        line | {"messages": [*line["messages"], marker]}
        for line in planted.transcripts
        if line["model"] == newcomer
    ]
    run = {"protocols": ["baseline", "absolute", "pairwise", "listwise", "combined"]}
    with serving() as server:
        judge_engine.run(
            lab.data(old, planted.models).study(hosted(server), task=BACKTEST, run=run), lab / "old"
        )
        yield server, newcomer, old + new, run | {"cache": "empty"}


def test_extends_sends_only_the_newcomers_groups_and_moves_nothing(lab, cli, planted, published):
    server, newcomer, transcripts, _ = published
    before = len(server.requests)
    cli(
        "run",
        lab.data(transcripts).study(hosted(server), task={"extends": "old"}, run={"cache": "empty"}),
        "--out",
        lab / "new",
        "--yes",
    )
    sent = [transcripts_in(request.text) for request in list(server.requests)[before:]]
    assert sent
    assert all(sum("Quod erat" in text for text in shown) == 1 for shown in sent)
    old, new = ((lab / name / "predictions.csv").read_text().splitlines() for name in ("old", "new"))
    assert new[: len(old)] == old
    added = judge_engine.open_run(lab / "new").predictions.filter(model=newcomer)
    assert added.height == len(new) - len(old) == 5
    assert added["prediction"].null_count() == 0
    assert judge_engine.open_run(lab / "new").judgments["id"].is_unique().all()
    assert pl.read_parquet(lab / "new/texts.parquet")["id"].is_unique().all()


def test_extends_refuses_another_judge_or_changed_references(lab, published):
    server, _, transcripts, run = published
    with pytest.raises(InputError, match="judge main"):
        study = lab.data(transcripts).study(hosted(server, temperature=1), task={"extends": "old"}, run=run)
        judge_engine.run(study, lab / "new")
    transcripts = [transcripts[0] | {"correct": not transcripts[0]["correct"]}, *transcripts[1:]]
    with pytest.raises(InputError, match="references"):
        judge_engine.run(
            lab.data(transcripts).study(hosted(server), task={"extends": "old"}, run=run), lab / "new"
        )


def test_a_ranking_is_extended_only_beside_the_transcripts_that_it_ranked(lab):
    logs = [attempt(f"m{n}", item) for n in range(5) for item in range(3)]
    judge_engine.run(lab.data(logs[:9]).study(), lab / "three")
    judge_engine.run(lab.data(logs[:12]).study(task={"extends": "three"}), lab / "four")
    assert judge_engine.plan(lab.data(logs).study(task={"extends": "four"})).calls == 3
    logs[9] = attempt("m3", 0, "Another way altogether.")
    with pytest.raises(InputError, match="ranked models' transcripts"):
        judge_engine.plan(lab.data(logs).study(task={"extends": "four"}))
