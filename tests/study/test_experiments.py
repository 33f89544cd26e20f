"""Ablations, controls and sweeps through the pipeline, against planted truth and real corpora."""

import sys
from zlib import crc32

import numpy as np
import polars as pl
import pytest
from studies import PRICE, SIMULATED, all_solved, hosted

import judge_engine
from judge_engine import serving
from judge_engine.errors import MissingExtraError
from judge_engine.simulation.corpus import generate

BACKTEST = {"period": "2024-H2", "items": 20}
THIRDS = ["first_third", "middle_third", "last_third"]
FILLER = " and then some more words follow" * 8


@pytest.fixture(autouse=True)
def _no_pages(monkeypatch):
    """Pages take most of a small run's time. The examples' tests write them."""
    monkeypatch.setattr("judge_engine.study.running.write_pages", lambda run: None)


def marked(line, part):
    """The same attempt with every channel, and the word `zebra` in one channel or third."""

    def text(*places):
        return f"{line['model'].encode().hex()}{FILLER}{' zebra' * (part in places)}{FILLER}"

    call = {"name": "run", "arguments": {"code": text("tool_calls", "tools", "middle_third")}}
    turns = [
        {
            "role": "assistant",
            "reasoning_content": text("reasoning", "first_third"),
            "content": f"<think>{text('reasoning')}</think>",
            "tool_calls": [{"type": "function", "function": call}],
        },
        {"role": "tool", "content": text("tool_outputs", "tools")},
        {"role": "assistant", "content": text("messages", "last_third")},
    ]
    return line | {"messages": [line["messages"][0], *turns]}


def reasons(run):
    return dict(run.table("skipped").select("variant", "reason").rows())


def real(shared, name):
    corpus = shared / "corpora" / name
    return {"transcripts": [str(corpus / "transcripts.jsonl.gz")], "models": str(corpus / "models.csv")}


@pytest.mark.parametrize("part", ["reasoning", "messages", "tools", "tool_calls", "tool_outputs", *THIRDS])
def test_removed_text_reaches_neither_judge_nor_embeddings(lab, part):
    transcripts, models = all_solved(3, 1)
    lab.data([marked(line, part) for line in transcripts], models)
    other = "messages" if part in ("reasoning", "first_third") else "reasoning"
    with serving() as judge, serving() as embedder:
        protocols = ["absolute", "pairwise", "listwise", "embeddings"]
        tables = {"embeddings": hosted(embedder), "run": {"protocols": protocols}}
        judge_engine.run(lab.study(hosted(judge), **tables), lab / "full")
        before = [len(server.requests) for server in (judge, embedder)]
        study = lab.study(hosted(judge), experiments={"remove": [part], "keep": [other]}, **tables)
        judge_engine.run(study, lab / "views")
    for server, count in zip((judge, embedder), before, strict=True):
        assert ["zebra" in str(each.body) for each in server.requests] == [True] * count + [False] * 2 * count


def test_a_view_that_changes_no_text_makes_no_call_and_says_so(lab):
    lab.data(*all_solved(4, 2, items=3))
    with serving() as server:
        judge_engine.run(lab.study(hosted(server)), lab / "full")
        paid = server.calls
        experiments = {"remove": ["tools", "reasoning"], "random": ["tools"], "keep": ["messages", "tools"]}
        run = judge_engine.run(lab.study(hosted(server), experiments=experiments), lab / "views")
    assert server.calls == paid
    assert run.table("ablations")["ratio"].unique().to_list() == [1]
    assert reasons(run) == {"keep:tools": "The transcripts have no tools, so nothing would be left."}
    assert sum("no tools, so this changes nothing" in note for note in run.summary.notes) == 1
    assert dict(run.table("channels").select("channel", "share").rows())["message"] == 1


@pytest.mark.parametrize(
    ("signal", "others"),
    [("reasoning", ["messages", "tools"]), ("tool_outputs", ["tool_calls"]), ("middle_third", THIRDS[::2])],
)
def test_a_planted_signal_is_found_where_it_is_and_nowhere_else(lab, signal, others):
    made = generate(models=24, items=60, steps=6, domains=("maths",), signal=signal)
    known = dict(list(made.capability.items())[::2])
    models = made.models.with_columns(capability=pl.col("model").replace_strict(known, default=None))
    study = lab.data(made.transcripts, models).study(
        SIMULATED | {"model": "sim:noise=0.1"},
        run={"protocols": ["listwise"]},
        experiments={"remove": [signal, *others], "keep": [signal], "random": [signal]},
    )
    found = (
        judge_engine.run(study, lab / "out")
        .table("ablations")
        .rows_by_key("variant", named=True, unique=True)
    )
    lost, control = found.pop(f"remove:{signal}"), found.pop(f"random:{signal}")
    assert lost["ratio_low"] > 1
    assert lost["baseline_ratio"] > 0.9 > control["baseline_ratio_high"]
    for name, row in found.items():
        assert row["ratio_low"] < 1, name
        assert row["baseline_ratio"] < 0.3, name


def test_features_read_only_what_the_view_leaves(lab):
    transcripts, models = all_solved(6, 2, items=2)
    for line in transcripts:
        level = {"t0": 1, "t1": 4}.get(line["model"]) or int(line["model"][1])
        line["messages"][1] = {
            "role": "assistant",
            "content": "The answer follows from the definition.",
            "reasoning_content": "verify " * level + "wander " * (5 - level),
        }
    study = lab.data(transcripts, models).study(
        None, run={"protocols": ["features"]}, experiments={"remove": ["reasoning", "messages"]}
    )
    predicted = judge_engine.run(study, lab / "out").predictions.rows_by_key("variant", named=True)
    for variant, truth in {"full": [1, 4], "remove:messages": [1, 4], "remove:reasoning": [2.5, 2.5]}.items():
        assert [row["prediction"] for row in predicted[variant]] == pytest.approx(truth, abs=0.05), variant


def test_views_are_compared_on_the_judgments_that_all_share(lab, planted):
    experiments = {"remove": ["messages", "tools"]}
    with serving(reply=lambda prompt: "SCORE: 5" if crc32(prompt.encode()) % 8 else "No idea.") as server:
        lab.data(planted.transcripts, planted.models)
        run = {"protocols": ["absolute"]}
        study = lab.study(hosted(server), task=BACKTEST | {"items": 5}, run=run, experiments=experiments)
        done = judge_engine.run(study, lab / "out")
    usable = done.judgments.group_by("group").agg(pl.col("failure").is_null().all())["failure"]
    assert 0 < usable.sum() < 0.8 * usable.len()
    assert done.table("ablations")["judgments"].to_list() == [usable.sum()] * 2


def test_shuffled_labels_lose_the_gain_and_cost_nothing(lab, planted):
    lab.data(planted.transcripts, planted.models)
    tables = {"task": BACKTEST, "run": {"protocols": ["accuracy", "features", "listwise", "combined"]}}
    plain = judge_engine.plan(lab.study(**tables))
    run = judge_engine.run(lab.study(experiments={"shuffled_labels": True}, **tables), lab / "out")
    sweeps = run.table("sweeps").filter(pl.col("protocol").is_in(tables["run"]["protocols"]))
    assert run.summary.calls == plain.calls
    assert sweeps.filter(variant="full")["ratio_high"].max() < 1
    assert sweeps.filter(variant="shuffled_labels")["ratio"].min() > 0.9


@pytest.mark.parametrize(
    ("name", "period", "part"),
    [
        ("lineage-2025", "2025-H2", "reasoning"),
        ("mint-tool-use", "2024-H1", "tool_calls"),
        ("agentdojo-utility", "2024-H2", "tool_calls"),
    ],
)
def test_features_give_real_ablations_without_a_judge(lab, shared, name, period, part):
    study = lab.study(
        None,
        data=real(shared, name),
        task={"period": period, "items": 8},
        run={"protocols": ["features"]},
        experiments={"remove": [part, "last_third"]},
    )
    run = judge_engine.run(study, lab / "out")
    assert (run.summary.status, run.summary.calls, run.table("skipped")) == ("complete", 0, None)
    assert [ratio != 1 for ratio in run.table("ablations")["ratio"]] == [True, True]


def test_an_ablation_of_withheld_reasoning_names_the_setting_and_costs_nothing(lab):
    transcripts, models = all_solved(3, 1)
    for line in transcripts[:3]:
        line["messages"][1]["reasoning_content"] = "I ponder this at some length before I answer."
    lab.data(transcripts, models.with_columns(reasoning=True))
    run, experiments = {"protocols": ["absolute"]}, {"remove": ["reasoning"], "keep": ["reasoning"]}
    assert judge_engine.plan(lab.study(run=run, experiments=experiments)).calls == 4
    hidden = judge_engine.run(lab.study(run=run, experiments=experiments), lab / "hidden")
    assert hidden.table("ablations") is None
    assert 'withheld_reasoning = "keep"' in reasons(hidden)["remove:reasoning"]
    study = lab.study(run=run | {"withheld_reasoning": "keep"}, experiments=experiments)
    assert judge_engine.run(study, lab / "shown").table("ablations").height == 2


def test_sweeps_of_recorded_rankings_make_no_call_and_give_a_frontier(lab, shared):
    lists = shared / "judged/zeroeval-maths-lists.csv"
    study = lab.study(
        {"provider": "recorded", "file": str(lists)},
        data=real(shared, "zeroeval-maths"),
        task={"period": "2024-H2"},
        run={"protocols": ["listwise"]},
        experiments={
            "items": [3, 12, 48],
            "fraction": [0.5],
            "references": [4, 17],
            "remove": ["last_third"],
        },
    )
    run = judge_engine.run(study, lab / "out")
    rows = run.table("sweeps").filter(protocol="listwise").rows_by_key("variant", named=True, unique=True)
    assert (run.summary.status, run.summary.calls) == ("complete", 0)
    assert "recorded judge" in reasons(run)["remove:last_third"]
    assert rows["items:3"]["draws"] == 30
    assert rows["items:3"]["mse"] > rows["items:12"]["mse"] > rows["full"]["mse"]
    assert rows["items:3"]["unpredicted"] > 0
    assert rows["references:4"]["mse"] > rows["full"]["mse"]
    for whole in ("items:48", "references:17"):
        assert [rows[whole][end] for end in ("mse_low", "mse_high")] == pytest.approx(
            [rows["full"]["mse"]] * 2
        )
    cost = dict(run.table("frontier").filter(protocol="listwise").select("variant", "cost").rows())
    assert cost["full"] == pl.read_csv(lists)["chars"].sum()
    assert cost["fraction:0.5"] == pytest.approx(cost["full"] / 2, rel=0.05)


def test_the_frontier_prices_each_set_up_from_an_empty_cache(lab, planted):
    judges = {
        "dear": SIMULATED | {"price": {"input": 100.0, "output": 400.0}},
        "fair": SIMULATED | {"model": "sim:noise=0.4", "price": PRICE},
        "blind": SIMULATED | {"model": "sim:noise=50", "price": {"input": 0.01, "output": 0.01}},
    }
    study = lab.data(planted.transcripts, planted.models).study(
        judges=judges,
        task=BACKTEST,
        run={"protocols": ["listwise"]},
        experiments={"list_size": [3], "margin": 2.0},
    )
    judge_engine.run(study, lab / "first")
    alone = judge_engine.run(
        judge_engine.load_study(study, run={"cache": str(lab / "empty")}, experiments={"list_size": []}),
        lab / "alone",
    )
    run = judge_engine.run(study, lab / "again")
    frontier, choice = run.table("frontier"), run.table("frontier_choice").row(0, named=True)
    assert run.summary.calls == 0
    assert frontier.filter(judge="ensemble")["cost"].item() == pytest.approx(alone.summary.cost_usd)
    assert "chosen" not in frontier["judge"]
    assert frontier.filter(protocol="baseline")["variant", "cost"].rows() == [("full", 0)]
    assert choice["judge"] == "fair"
    assert run.judgments.filter(variant="list_size:3")["models"].list.len().max() == 3
    assert run.table("judges_against_chosen").filter(judge="blind")["ratio_low"].item() > 1


def test_embeddings_have_a_cost_that_falls_with_the_items(lab):
    with serving() as server:
        study = lab.data(*all_solved(4, 2, items=4)).study(
            None,
            embeddings=hosted(server),
            run={"protocols": ["embeddings"]},
            experiments={"items": [2], "draws": 2},
        )
        run = judge_engine.run(study, lab / "out")
    cost = dict(run.table("frontier").filter(protocol="embeddings").select("variant", "cost").rows())
    assert cost == pytest.approx({"full": run.summary.cost_usd, "items:2": run.summary.cost_usd / 2})


def test_other_boundaries_periods_and_domains(lab):
    made = generate(items=60, steps=2)
    experiments = {"easy_top": [3, 5, 9], "transfer": True, "without_self": True, "groups": ["open_weights"]}
    tables = {"task": {"period": "2025-H1", "items": 15}, "run": {"protocols": ["baseline", "listwise"]}}
    judge = SIMULATED | {"model": "vendor/cedar-2"}
    plain = judge_engine.plan(lab.data(made.transcripts, made.models).study(judge, **tables))
    assert judge_engine.plan(lab.study(judge, experiments=experiments, **tables)).calls == plain.calls
    run = judge_engine.run(
        lab.study(judge, experiments=experiments | {"distance": [2]}, **tables), lab / "out"
    )

    def fits(variant, role="target", domain="maths"):
        return run.table("fits").filter(variant=variant, role=role, domain=domain, protocol="listwise")

    assert np.allclose(fits("easy_top:3")["prediction"], fits("full")["prediction"])
    assert fits("easy_top:5")["judgments"][0] < fits("full")["judgments"][0]
    assert not fits("easy_top:5")["truth"].equals(fits("full")["truth"])
    assert reasons(run).keys() == {"easy_top:9"}
    assert {model[-1] for model in fits("distance:2", "reference")["model"]} == {"1"}
    assert set(fits("full", "reference")["model"]) - set(fits("without_self", "reference")["model"]) == {
        "cedar-2"
    }
    assert fits("transfer:coding")["truth"].equals(fits("full")["truth"])
    assert fits("transfer:coding")["chars"].equals(fits("full", domain="coding")["chars"])
    assert run.table("target_groups").filter(protocol="listwise")["n"].to_list() == [5, 3]
    assert "own_family_given_capability" in run.table("diagnostics")["measure"]


def test_what_cannot_be_computed_is_said_once_and_the_rest_finishes(lab):
    experiments = {"references": [2, 3, 9], "items": [1, 50], "easy_top": [4], "groups": ["reasoning"]}
    experiments |= {"transfer": True, "without_self": True, "draws": 2}
    run = judge_engine.run(lab.data(*all_solved(4, 2, items=3)).study(experiments=experiments), lab / "out")
    expected = {
        "references:2": "at least 3 references",
        "references:9": "only 4 references",
        "items:50": "Only 3 items",
        "easy_top": "a backtest",
        "groups": "a backtest",
        "transfer": "two domains",
        "without_self": "one of the references",
    }
    assert run.summary.status == "complete"
    assert set(run.table("sweeps")["variant"]) == {"full", "references:3", "items:1"}
    assert reasons(run).keys() == expected.keys()
    for variant, words in expected.items():
        assert words in reasons(run)[variant]
        assert sum(variant in note and words in note for note in run.summary.notes) == 1


def test_the_glm_is_refused_before_any_call_without_its_extra(lab, planted, monkeypatch):
    monkeypatch.setitem(sys.modules, "numpyro", None)
    with serving() as server, pytest.raises(MissingExtraError, match="bayes"):
        lab.data(planted.transcripts, planted.models)
        judge_engine.run(lab.study(hosted(server), task=BACKTEST, experiments={"glm": True}), lab / "out")
    assert server.calls == 0


def test_weak_subsets_of_references_and_each_view_get_their_own_rows(lab, planted):
    experiments = {"references": [3], "draws": 12, "groups": ["reasoning"], "remove": ["tools"]}
    study = lab.data(planted.transcripts, planted.models).study(task=BACKTEST, experiments=experiments)
    run = judge_engine.run(study, lab / "out")
    baseline = run.table("reference_strength").filter(protocol="baseline")
    assert baseline.select("strength", "draws").rows() == [("weakest", 4), ("middle", 4), ("strongest", 4)]
    assert baseline["mse"][0] > baseline["mse"][2]  # The targets are stronger than the references.
    groups = run.table("target_groups_by_view").filter(protocol="listwise", variant="remove:tools")
    assert groups["n"].sum() == 8
