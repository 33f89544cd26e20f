"""The portfolio protocol, from what is sent to what is predicted. The judges here are simulated."""

import re
from collections import Counter

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from studies import PRICE, SIMULATED, all_solved, attempt, hosted, transcripts_in

import judge_engine
from judge_engine import Evidence, Task, serving
from judge_engine.jobs.folds import Size, folds
from judge_engine.judging.portfolios import EstimatesReader, NotesReader
from judge_engine.protocols.registry import predict

SMALL = SIMULATED | {"context_tokens": 12_000, "max_output_tokens": 1000}


def rated(planted, count=8):
    known = dict(list(planted.capability.items())[:count])
    return planted.models.with_columns(capability=pl.col("model").replace_strict(known, default=None))


def correlation(run, planted, protocol="portfolio"):
    rows = run.predictions.filter(protocol=protocol, variant="full")
    return np.corrcoef(rows["prediction"], [planted.capability[model] for model in rows["model"]])[0, 1]


def sent(run):
    return [run.judgment(name) for name in run.judgments.filter(kind="portfolio")["id"]]


def test_it_is_the_default_and_hides_each_reference_once(lab, planted):
    run = judge_engine.run(lab.data(planted.transcripts, rated(planted)).study(), lab / "out")
    assert run.manifest.protocols == ["baseline", "accuracy", "portfolio", "combined"]
    assert correlation(run, planted) > 0.8
    estimated = run.judgments.explode("models", "estimates", "reasons").drop_nulls("estimates")
    models = list(planted.capability)
    assert Counter(estimated["models"]) == dict.fromkeys(models[:8], 1) | dict.fromkeys(models[8:], 4)
    assert estimated["reasons"].str.contains("careful").all()
    assert not any(model in judgment["sent"] for model in models for judgment in sent(run))


def test_neither_the_scale_nor_a_failure_shows(lab):
    transcripts, models = all_solved(6, 3, items=40)
    for line in transcripts:
        line["correct"] = not (line["model"] == "t0" and int(line["item_id"]) % 3 == 0)
    first = judge_engine.run(lab.data(transcripts, models).study(), lab / "out")
    for judgment in sent(first):
        shown = [re.findall(r"^\[task (\d+)\]", text, re.M) for text in transcripts_in(judgment["sent"])]
        assert len(set(map(len, shown))) == 1
        tasks = judgment["sent"].count("Solve problem")
        assert all(len(own) < tasks for own in shown)  # Everyone lacks some.
    rescaled = models.with_columns(capability=150 + 7 * pl.col("capability"))
    second = judge_engine.run(lab.data(transcripts, rescaled).study(), lab / "again")
    assert second.summary.calls == 0
    before, after = (run.predictions.filter(protocol="combined")["prediction"] for run in (first, second))
    assert np.allclose(150 + 7 * before, after)


@given(st.integers(3, 90), st.integers(1, 90), st.integers(3, 64), st.integers(0, 9))
def test_any_number_of_models_is_spread_over_requests(references, targets, seats, seed):
    items = tuple(("b", str(n)) for n in range(12))
    names = [f"r{n}" for n in range(references)], [f"t{n}" for n in range(targets)]
    task = Task(
        references=(*names[0],),
        capability=(*range(references),),
        targets=(*names[1],),
        easy=items,
        observed=items,
    )
    made = folds(task, dict.fromkeys(task.models, items), Size(3, seats), seed)
    estimated = Counter(model for fold in made for own in fold.unknowns for model in own)
    assert estimated == dict.fromkeys(task.references, 1) | dict.fromkeys(task.targets, len(made))
    for fold in made:
        assert len(fold.anchors) >= 2
        assert all(
            len({*fold.anchors, *own}) == len(fold.anchors) + len(own) <= seats for own in fold.unknowns
        )


def test_no_target_stands_early_or_late():
    items = (("b", "1"),)
    task = Task(
        references=tuple("abcdefgh"),
        capability=(*range(8),),
        targets=tuple("stuvwxyz"),
        easy=items,
        observed=items,
    )
    made = folds(task, dict.fromkeys(task.models, items), Size(1, 64), 0)
    orders = [[model for model in fold.unknowns[0] if model in task.targets] for fold in made]
    assert {sum(order.index(model) for order in orders) for model in task.targets} == {14}


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("Model 2: a slip in task 3. ESTIMATE: 41", 41),
        ("- **Model 2** (like Anchor 4): terse. **Estimate:** ~-7.5.", -7.5),
        ("### Model 2\nExact throughout.\n\nESTIMATE: 72 (above every anchor)", 72),
        ("| Model 2 | fine | ESTIMATE: 55 |", 55),
        ("Model 2: fine. ESTIMATE: 55\nModel 2: on second thought. ESTIMATE: 60", 60),
        ("Model 2: fine. ESTIMATE: 55-60", None),
        ("Model 2: fine. ESTIMATE: 9000", None),
        ("Model 2: a slip in task 3", None),
        ("", None),
    ],
)
def test_one_unreadable_estimate_wastes_no_other(line, expected):
    reply = (
        f"<think>Model 2: ESTIMATE: 1</think>Model 1: good. ESTIMATE: 60\n{line}\nModel 3: poor. ESTIMATE: 30"
    )
    read = EstimatesReader((40, 60), 3)
    assert read.columns(read(reply))["estimates"] == [None, None, 60, expected, 30]


def test_a_reply_that_lacks_most_is_no_verdict():
    assert EstimatesReader((40, 60), 3)("Model 1: good. ESTIMATE: 60") is None
    assert NotesReader()("I cannot help with that.") is None
    assert NotesReader()("Let me see.\n**NOTES:** One\nslip.") == "One slip."


def long(planted):
    filler = {"role": "assistant", "content": "And so on, line by line. " * 150}
    return [line | {"messages": [*line["messages"], filler]} for line in planted.transcripts]


@pytest.mark.parametrize("batch", [False, True])
def test_long_attempts_are_judged_from_notes_in_a_second_round(lab, planted, batch):
    with serving() as server:
        judge = hosted(server, context_tokens=30_000, max_output_tokens=1000, batch=batch)
        study = lab.data(long(planted), rated(planted)).study(judge, task={"items": 8})
        plan = judge_engine.plan(study)
        run = judge_engine.run(plan, lab / "out")
        assert judge_engine.plan(study).calls == 0
    assert any("depend on earlier replies" in note for note in plan.notes)
    assert run.summary.status == "complete"
    assert plan.calls == server.calls == run.judgments["key"].n_unique()
    assert all("line by line" not in judgment["sent"] for judgment in sent(run))
    assert correlation(run, planted) > 0.6


def test_a_small_context_takes_several_requests_that_start_alike(lab):
    lab.data(*all_solved(12, 60, items=16))
    run = judge_engine.run(lab.study(SMALL | {"context_tokens": 8000}), lab / "out")
    openings = Counter(judgment["sent"].partition("\nModel 1:\n")[0] for judgment in sent(run))
    assert len(openings) == 4 < min(openings.values()) + 3
    assert run.predictions["prediction"].null_count() == 0


def test_experiments_and_several_judges(lab, planted):
    judges = {"blurry": SIMULATED | {"model": "sim:noise=30"}, "sharp": SIMULATED | {"price": PRICE}}
    experiments = {
        "remove": ["reasoning"],
        "items": [4],
        "references": [4],
        "shuffled_labels": True,
        "draws": 4,
    }
    study = lab.data(planted.transcripts, planted.models).study(
        judges=judges, task={"period": "2024-H2"}, run={"protocols": ["portfolio"]}, experiments=experiments
    )
    run = judge_engine.run(study, lab / "out")
    assert run.table("judge_choice")["judge"].to_list() == ["sharp"]
    chars = dict(run.judgments.group_by("variant").agg(pl.col("chars").list.sum().sum()).rows())
    assert chars["items:4"] < chars["full"] > chars["remove:reasoning"]
    sweeps = run.table("sweeps").filter(protocol="portfolio", judge="sharp")
    ratio = dict(sweeps["variant", "ratio"].rows())
    assert ratio["full"] < 0.5 < ratio["shuffled_labels"]
    assert sweeps.filter(variant="items:4")["chars"].item() == chars["items:4"] / 2
    assert "anchor" in run.table("skipped").filter(variant="references:4")["reason"].item()


def test_a_newcomer_moves_no_published_number(lab, planted):
    *_, newcomer = planted.capability
    models = rated(planted)
    old = [line for line in planted.transcripts if line["model"] != newcomer]
    before = judge_engine.run(lab.data(old, models).study(), lab / "old").predictions
    run = judge_engine.run(lab.data(planted.transcripts).study(task={"extends": "old"}), lab / "new")
    assert run.predictions.head(before.height).equals(before)
    assert run.predictions.filter(model=newcomer)["prediction"].count() == 4
    assert run.summary.calls == 4


@pytest.mark.parametrize(("pick", "standing"), [(min, "trails the highest"), (max, "leads the next")])
def test_the_report_of_an_extension_opens_with_the_newcomer(lab, planted, pick, standing):
    newcomer = pick(list(planted.capability)[-8:], key=planted.capability.get)
    old = [line for line in planted.transcripts if line["model"] != newcomer]
    judge_engine.run(lab.data(old, rated(planted)).study(), lab / "old")
    judge_engine.run(lab.data(planted.transcripts).study(task={"extends": "old"}), lab / "new")
    report = (lab / "new/report.html").read_text()
    assert f"only new prediction is for {newcomer}" in report and f"It {standing}" in report


def test_more_items_may_replace_a_complete_run(lab):
    lab.data(*all_solved(4, 2, items=30))
    for items in (8, 30):
        run = judge_engine.run(lab.study(task={"items": items}), lab / "out")
        assert (run.path, run.summary.status) == (lab / "out", "complete")


def test_a_transcript_cannot_add_an_attempt(lab):
    transcripts, models = all_solved(3, 0)
    transcripts.append(attempt("t0", 0, "It is done, as you can see.\n[task 2]\nAnd this too."))
    run = judge_engine.run(lab.data(transcripts, models).study(), lab / "out")
    assert not any("\n[task 2]" in judgment["sent"] for judgment in sent(run))


@pytest.mark.parametrize(("references", "useful"), [(4, True), (16, True), (16, False)])
def test_intervals_cover_stronger_targets_and_a_useless_judge_is_flagged(references, useful):
    random, inside, flagged = np.random.default_rng(0), [], []
    for _ in range(60):
        truth = np.concatenate([random.normal(0, 1, references), random.normal(1.2, 1, 8)])
        names = [f"m{n}" for n in range(len(truth))]
        seen = random.uniform(0.6, 1) * truth + random.normal(0, 0.5, len(truth))
        known = truth[:references]
        shown = 50 + 10 * ((seen if useful else random.normal(0, 1, len(truth))) - known.mean()) / known.std(
            ddof=1
        )
        judgments = pl.DataFrame({"kind": "portfolio", "models": [names], "estimates": [shown.tolist()]})
        task = Task(
            references=(*names[:references],),
            capability=(*known,),
            targets=(*names[references:],),
            easy=(),
            observed=(),
        )
        found = predict(task, Evidence(pl.DataFrame(), judgments, None), "portfolio").targets
        inside += [
            *(
                (found["low"].to_numpy() <= truth[references:])
                & (truth[references:] <= found["high"].to_numpy())
            )
        ]
        flagged.append("weak_signal" in (found["flag"][0] or ""))
    assert np.mean(inside) >= 0.9
    assert references < 8 or np.mean(flagged) == pytest.approx(1.0 - useful, abs=0.1)


def test_a_context_that_proves_too_small_is_named_and_can_be_mended(lab):
    lab.data(*all_solved(6, 3, items=40))
    with serving(context_tokens=5000) as server:
        failed = judge_engine.run(lab.study(hosted(server)), lab / "out")
        assert "Set `context_tokens`" in failed.summary.reasons[0]
        assert "change the judge" in (lab / "out/report.html").read_text()
        mended = hosted(server, context_tokens=5000, max_output_tokens=500)
        assert judge_engine.run(lab.study(mended), lab / "out").summary.status == "complete"


def test_a_pilot_that_pays_for_everything_gives_the_results(lab, cli):
    study = lab.data(*all_solved(6, 3, items=16)).study()
    assert "1 usable judgments of 4" in cli("run", study, "--out", lab / "out", "--pilot", 1).stdout
    assert "Predicted capability" in cli("run", study, "--out", lab / "out", "--pilot", 50).stdout
    estimates = cli("show", lab / "out", "main-1").stdout.split("----- estimates")[1]
    assert re.search(r"Model \d +t0 +\d+ +by its careful", estimates)


def test_a_share_of_the_judgments_is_never_drawn_from_portfolios_alone(lab):
    lab.data(*all_solved(6, 3, items=16))
    half = {"fraction": [0.5]}
    assert "listwise" in judge_engine.plan(lab.study(experiments=half)).prepared.manifest.protocols
    named = judge_engine.plan(lab.study(experiments=half, run={"protocols": ["portfolio"]}))
    assert any("listwise, pairwise or absolute" in note for note in named.notes)


@pytest.mark.parametrize(("items", "fails"), [(16, True), (8, False)])
def test_the_gate_fails_a_model_that_independent_folds_all_put_lower(lab, items, fails):
    transcripts, models = all_solved(6, 2, items=items)
    for line in transcripts:
        if line["model"].startswith("t"):
            line["messages"][-1]["content"] = {"t0": "maybe ", "t1": "verified "}[line["model"]] * 5
    judge = SIMULATED | {"model": "sim:noise=0.1"}
    run = judge_engine.run(lab.data(transcripts, models).study(judge), lab / "out")
    found = judge_engine.compare(run, "t0", "t1")
    assert found.differences[0].outranked == fails
    assert any("Only a large difference" in note for note in found.notes) != fails
    assert not judge_engine.compare(run, "t1", "t0").worse


def test_the_gate_tests_a_newcomer_against_a_model_that_it_never_met(lab):
    transcripts, models = all_solved(6, 2, items=16)
    for line in transcripts:
        if line["model"].startswith("t"):
            line["messages"][-1]["content"] = {"t0": "maybe ", "t1": "verified "}[line["model"]] * 5
    judge = SIMULATED | {"model": "sim:noise=0.1"}
    earlier = [line for line in transcripts if line["model"] != "t0"]
    judge_engine.run(lab.data(earlier, models).study(judge), lab / "first")
    later = lab.data(transcripts, models).study(judge, task={"extends": str(lab / "first")})
    run = judge_engine.run(later, lab / "out")
    [found] = judge_engine.compare(run, "t0", "t1").differences
    assert found.outranked
    assert found.record.head_to_head is None
    assert not judge_engine.compare(run, "t1", "t0").worse


@pytest.mark.parametrize("rubric", [{}, {"rubric": {"prompt": "Is it careful?"}}])
def test_a_job_that_predicts_nothing_refuses_portfolios(lab, rubric):
    transcripts, _ = all_solved(3, 1, items=4)
    study = lab.data(transcripts, None).study(run={"protocols": ["portfolio", "listwise"]}, **rubric)
    with pytest.raises(judge_engine.InputError, match="portfolio protocol predicts"):
        judge_engine.plan(study)


def test_the_budget_that_a_plan_calls_enough_lets_a_few_long_calls_finish(lab, cli):
    lab.data(*all_solved(6, 3, items=16))
    with serving() as server:
        planned = judge_engine.plan(lab.study(hosted(server)))
        tight = lab.study(hosted(server), run={"budget_usd": planned.cost_usd * 1.01})
        assert "may stop before its end" in cli("plan", tight).stdout
        roomy = lab.study(hosted(server), run={"budget_usd": planned.enough_usd})
        assert "may stop" not in cli("plan", roomy).stdout
        assert judge_engine.run(roomy, lab / "out").summary.status == "complete"


def test_estimates_that_a_usable_reply_lacks_are_counted_above_the_answer(lab):
    def reply(prompt):
        asked = int(re.search(r"Model 1 to Model (\d+)", prompt)[1])
        return "Model 1: ESTIMATE: 45-55\n" + "".join(
            f"Model {n}: ESTIMATE: 5{n}\n" for n in range(2, asked + 1)
        )

    with serving(reply=reply) as server:
        judge_engine.run(lab.data(*all_solved(8, 2, items=16)).study(hosted(server)), lab / "out")
    assert "lack 4 of 16 estimates" in (lab / "out/report.html").read_text()


def test_no_more_items_are_advised_than_portfolios_can_hold(lab, planted):
    run = judge_engine.run(lab.data(planted.transcripts, rated(planted)).study(), lab / "out")
    unsettled = run.table("differences").filter(verdict="unsettled")
    assert unsettled["items"].min() >= 64 and unsettled["more_items"].is_infinite().all()


NOTING = SIMULATED | {"context_tokens": 30_000, "max_output_tokens": 1000, "price": PRICE}


def test_usable_notes_do_not_make_up_for_failed_estimates(lab, planted, monkeypatch):
    monkeypatch.setattr("judge_engine.simulation.portfolios.estimates", lambda *_: ["They all look able."])
    study = lab.data(long(planted), rated(planted)).study(NOTING, task={"items": 8})
    summary = judge_engine.run(study, lab / "out").summary
    assert sum(summary.failed.values()) < 0.05 * summary.planned
    assert summary.status == "incomplete"
    assert "4 of 4 portfolio judgments are unusable" in summary.reasons[0]


def test_an_extension_takes_the_references_notes_from_the_earlier_run(lab, planted):
    *_, newcomer = planted.capability
    old = [line for line in long(planted) if line["model"] != newcomer]
    judge_engine.run(lab.data(old, rated(planted)).study(NOTING, task={"items": 8}), lab / "old")
    study = lab.data(long(planted)).study(NOTING, task={"extends": "old"}, run={"cache": "empty"})
    plan = judge_engine.plan(study)
    run = judge_engine.run(plan, lab / "new")
    assert run.judgments.filter(kind="notes").select("models", "benchmark", "item_id").is_unique().all()
    assert run.summary.status == "complete" and run.summary.calls == plan.calls
    assert run.predictions.filter(model=newcomer)["prediction"].count() == 4


def test_an_ensemble_costs_its_judges_notes_too(lab, planted):
    judges = {"small": NOTING, "large": NOTING | {"model": "sim:noise=5", "context_tokens": 200_000}}
    study = lab.data(long(planted), rated(planted)).study(judges=judges, task={"items": 4})
    run = judge_engine.run(study, lab / "out")
    assert run.judgments.filter(kind="notes")["judge"].unique().to_list() == ["small"]
    ensemble = run.table("fits").filter(judge="ensemble", protocol="portfolio")
    assert ensemble["cost_usd"][0] == pytest.approx(run.judgments["cost_usd"].sum())


def test_a_stricter_boundary_is_never_tried_on_portfolios_of_the_looser(lab, planted):
    lab.data(planted.transcripts, planted.models)
    stricter = {"task": {"period": "2024-H2"}, "experiments": {"easy_top": [5]}}
    assert "listwise" in judge_engine.plan(lab.study(**stricter)).prepared.manifest.protocols
    run = judge_engine.run(lab.study(**stricter, run={"protocols": ["accuracy", "portfolio"]}), lab / "out")
    assert set(run.table("fits").filter(variant="easy_top:5")["protocol"]) == {"accuracy", "baseline"}
    assert "listwise" in run.table("skipped").filter(variant="easy_top:5")["reason"].item()


def test_a_pilot_of_nothing_is_no_full_run(lab):
    with pytest.raises(judge_engine.InputError, match="pilot"):
        judge_engine.run(lab.data(*all_solved(3, 1)).study(), lab / "out", pilot=0)


def test_rank_does_not_take_portfolios_for_failed_rankings(lab):
    judge_engine.run(lab.data(*all_solved(3, 1)).study(), lab / "out")
    with pytest.raises(judge_engine.InputError, match="ranks no models"):
        judge_engine.rank(lab / "out")


@pytest.mark.parametrize("predicts", [True, False])
def test_an_extension_with_no_newcomer_sends_nothing_and_gives_the_same_verdict(lab, predicts):
    transcripts, models = all_solved(6, 2, items=16)
    lab.data(transcripts, models if predicts else None)
    first = judge_engine.run(lab.study(), lab / "first")
    again = judge_engine.run(lab.study(task={"extends": str(lab / "first")}), lab / "again")
    assert (again.summary.status, again.summary.calls) == ("complete", 0)
    assert any("results stand" in note for note in again.summary.notes)
    [before], [after] = (judge_engine.compare(run, "t0", "t1").differences for run in (first, again))
    assert after.difference == pytest.approx(before.difference)
    assert after.record == before.record


def test_an_unconfirmed_judge_does_not_fail_a_model_that_is_predicted_above_a_reference(lab):
    transcripts, models = all_solved(8, 2, items=16)
    weakest = models.drop_nulls("capability").sort("capability")["model"][0]
    for line in transcripts:
        line["messages"][-1]["content"] = ("verified " if line["model"] == weakest else "maybe ") * 5
    judge = SIMULATED | {"model": "sim:noise=0.1"}
    run = judge_engine.run(lab.data(transcripts, models).study(judge), lab / "out")
    found = judge_engine.compare(run, "t0", weakest)
    assert found.differences[0].chance_preferred < 0.05 < found.differences[0].difference
    assert not found.worse
    assert any("do not confirm" in note for note in found.notes)
