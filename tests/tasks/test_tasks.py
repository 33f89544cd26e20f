from collections import Counter
from datetime import date

import msgspec
import numpy as np
import polars as pl
import pytest
from pydantic import ValidationError
from pytest import approx

from judge_engine.config.task import TaskSettings
from judge_engine.errors import InputError, NotComputableError
from judge_engine.tasks.building import build_tasks, expected_accuracy
from judge_engine.tasks.task import Task
from judge_engine.transcripts.corpus import open_corpus
from judge_engine.transcripts.models import COLUMNS, read_models

NAMES = [f"model-{n:02}" for n in range(15)]
OLD, MIDDLE, NEW = NAMES[:5], NAMES[5:10], NAMES[10:]
ABILITY = np.linspace(-1, 2, 15)
IS_NEW = pl.col("model").is_in(NEW)


def simulated_index():
    """Two benchmarks that use the same ids, the second of multiple choice."""
    rng = np.random.default_rng(0)
    items = pl.DataFrame({"benchmark": ["open", "quiz"], "n_options": [0, 4]}).join(
        pl.DataFrame({"item_id": np.arange(200).astype(str)}), how="cross"
    )
    correct = ABILITY[:, None] + rng.logistic(size=(15, 400)) > rng.normal(0, 1.5, 400)
    attempts = pl.DataFrame({"model": NAMES}).join(items, how="cross", maintain_order="left_right")
    return attempts.with_columns(attempt=1, domain=pl.lit(""), missing=None, correct=correct.ravel())


def table(**columns):
    return pl.DataFrame(dict.fromkeys(COLUMNS) | {"model": NAMES} | columns)


INDEX = simulated_index()
DATED = table(release_date=[date(2024, 6, 30)] * 5 + [date(2024, 7, 1)] * 5 + [date(2025, 1, 1)] * 5)
RATED = table(capability=[*ABILITY[:10].tolist(), *[None] * 5])


def build(index=INDEX, models=DATED, observed=(), **settings):
    return build_tasks(index, models, TaskSettings(**settings), observed=observed)


def task(*arguments, **settings):
    (only,) = build(*arguments, **settings).tasks
    return only


def among(items):
    return pl.concat_str("benchmark", "item_id").is_in([benchmark + item_id for benchmark, item_id in items])


def flipped(where):
    return INDEX.with_columns(pl.col("correct") ^ where)


def test_a_backtest_splits_items_by_the_three_strongest_references():
    built = build(period="2025-H1")
    (made,) = built.tasks
    assert (made.has_truth, list(made.references), list(made.targets)) == (True, MIDDLE, NEW)
    strongest = built.abilities.filter(role="reference").sort("ability", descending=True)["model"][:3]
    assert list(made.judge_candidates) == strongest.to_list()
    solved = INDEX.filter(pl.col("model").is_in(made.judge_candidates)).group_by("benchmark", "item_id")
    assert set(made.easy) == {item for item, rows in solved if rows["correct"].all()}
    assert built.items.filter(role="hard").height == 400 - len(made.easy)
    assert np.corrcoef([*made.capability, *built.truth["truth"]], ABILITY[5:])[0, 1] > 0.9
    assert set(built.items.select("benchmark", "c").rows()) == {("open", 0), ("quiz", 0.25)}
    assert msgspec.json.decode(msgspec.json.encode(made), type=Task) == made


def test_expected_accuracy_matches_the_share_of_hard_items_solved():
    built = build(period="2025-H1")
    hard = INDEX.filter(IS_NEW, ~among(built.tasks[0].easy)).group_by("model").agg(pl.mean("correct"))
    assert expected_accuracy(built.items, built.truth["truth"]) == approx(
        hard.sort("model")["correct"], abs=0.04
    )


def test_only_first_attempts_decide_and_all_count_toward_truth():
    once = build(period="2025-H1")
    retries = INDEX.filter(pl.col("model").is_in(MIDDLE + NEW)).with_columns(attempt=2, correct=True)
    twice = build(pl.concat([retries, INDEX]), period="2025-H1")
    top = pl.col("model").is_in(twice.tasks[0].judge_candidates)
    assert INDEX.filter(top, among(twice.tasks[0].easy))["correct"].all()
    assert (twice.truth["truth"] > once.truth["truth"]).all()


def test_an_item_without_a_deciders_outcome_leaves_the_task():
    index = INDEX.with_columns(pl.when(pl.col("item_id") != "7").then("correct"))
    assert build(index, period="2025-H1").items.height == 398


def test_every_prefix_is_stratified_and_more_items_only_append():
    built, fewer = build(period="2025-H1"), task(period="2025-H1", items=10)
    (made,) = built.tasks
    assert (fewer.easy, fewer.observed) == (made.easy, made.observed[:10])
    b = {(row[0], row[1]): row[2] for row in built.items.select("benchmark", "item_id", "b").rows()}
    edges = np.quantile([b[item] for item in made.easy], [0, 0.25, 0.5, 0.75, 1])
    rounds = np.sort(np.reshape([b[item] for item in made.observed], (25, 4)))
    assert (edges[:-1] - 0.02 <= rounds).all() and (rounds <= edges[1:] + 0.02).all()
    assert task(period="2025-H1", seed=1).observed != made.observed
    assert task(INDEX.reverse(), period="2025-H1").easy == made.easy


def test_a_stricter_boundary_only_thins_the_sample():
    usual, stricter, strictest = (task(period="2025-H1", easy_top=top) for top in (3, 5, "all"))
    assert set(usual.observed) > set(stricter.observed) > set(strictest.observed)
    assert strictest.easy[: len(strictest.observed)] == strictest.observed
    assert INDEX.filter(pl.col("model").is_in(MIDDLE + NEW), among(strictest.easy))["correct"].all()


def test_a_fit_to_earlier_models_is_blind_to_the_targets():
    for irt_models, blind in (("earlier", True), ("all", False)):
        one, other = (task(i, period="2025-H1", irt_models=irt_models) for i in (INDEX, flipped(IS_NEW)))
        assert (one == other) == blind


def test_recorded_items_are_the_sample_and_never_count_toward_truth():
    recorded = [("open", str(n)) for n in range(40)]
    settings = {"period": "2025-H1", "irt_models": "earlier", "observed": [*recorded, ("gone", "1")]}
    built = build(**settings)
    assert set(built.tasks[0].observed) == set(built.tasks[0].easy[:40]) == set(recorded)
    assert build(flipped(IS_NEW & among(recorded)), **settings).truth.equals(built.truth)
    assert "gone" in built.notes[0]


def test_all_periods_in_each_domain_and_distances_both_ways():
    index = INDEX.with_columns(domain="benchmark").filter(
        (pl.col("benchmark") == "open") | (pl.col("model") > OLD[2])
    )
    built = build(index, period="all")
    assert [(t.domain, t.period) for t in built.tasks] == [
        ("open", "2024-H2"),
        ("open", "2025-H1"),
        ("quiz", "2025-H1"),
    ]
    (skipped,) = built.skipped
    assert str(skipped).startswith("quiz 2024-H2: A task needs 3 references, and 2 are from 2024-H1")
    assert task(index, period="all", domains=["quiz"]) == built.tasks[2]
    assert list(task(period="all", distance=2).references) == OLD
    assert list(task(period="2024-H1", distance=-2).references) == NEW


def test_named_targets_need_only_easy_items():
    settings = {"models": None, "references": MIDDLE, "targets": NEW[:2], "irt_models": "earlier"}
    easy = task(**settings).easy
    built = build(INDEX.filter((pl.col("model") != NEW[0]) | among(easy)), **settings)
    assert (list(built.tasks[0].targets), built.truth["model"].to_list()) == (NEW[:2], [NEW[1]])
    assert built.notes == (f"Predicted without a truth, having no hard item: {NEW[0]}.",)


def test_predict_keeps_its_sample_when_a_target_comes_or_goes():
    made = task(models=RATED)
    assert (made.has_truth, list(made.targets), made.capability) == (False, NEW, approx(ABILITY[:10]))
    assert len(made.easy) == 400
    assert max(Counter(benchmark for benchmark, _ in made.observed).values()) < 56
    novel = INDEX.filter(model=NEW[0]).with_columns(pl.col("item_id") + "x")
    for index in (INDEX.filter(pl.col("model") != NEW[0]), pl.concat([INDEX, novel])):
        assert task(index, RATED).observed == made.observed


def test_predict_never_draws_an_item_that_no_two_models_solved():
    made = task(models=RATED, items=1000)
    solved = INDEX.filter("correct").group_by("benchmark", "item_id")
    assert set(made.observed) == {item for item, rows in solved if rows.height > 1} != set(made.easy)


def test_a_named_target_with_a_capability_is_held_out():
    built = build(models=RATED, targets=[OLD[0]])
    assert OLD[0] not in built.tasks[0].references
    assert built.truth.select("model", "truth").rows() == [(OLD[0], -1)]


def test_each_domain_has_its_own_capabilities():
    quiz = RATED.with_columns(-pl.col("capability"), domain=pl.lit("quiz"))
    tasks = build(INDEX.with_columns(domain="benchmark"), pl.concat([quiz, RATED])).tasks
    assert [made.capability[0] for made in tasks] == [-1, 1]


def test_rank_needs_neither_outcomes_nor_a_table():
    lone = INDEX.head(1).with_columns(item_id=pl.lit("lone"))
    made = task(pl.concat([INDEX, lone]).with_columns(correct=pl.lit(None, pl.Boolean)), None)
    assert (made.has_truth, list(made.targets), made.references, len(made.easy)) == (False, NAMES, (), 400)
    assert task(INDEX.filter(IS_NEW), None).observed == task(models=None).observed


def test_mismatches_are_noted():
    models = DATED.with_columns(
        pl.col("model").replace(NEW[0], "model-99"), pl.when(pl.col("model") != NEW[1]).then("release_date")
    )
    assert [note.split(": ")[1] for note in build(models=models, period="2025-H1").notes] == [
        f"{NEW[0]}.",
        "model-99.",
        f"{NEW[0]}, {NEW[1]}.",
    ]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (
            {"models": RATED.with_columns(pl.col("model").replace("model-03", "org/Modle_03"))},
            "mean 'model-03'",
        ),
        (
            {"index": INDEX.with_columns(domain=pl.lit("maths")), "models": table(domain="math")},
            "mean 'maths'",
        ),
        (
            {"models": pl.concat([DATED, DATED.with_columns(release_date=date(2020, 1, 1))])},
            "one release_date",
        ),
        ({"references": ["modl-01"]}, "Did you mean 'model-01'"),
        ({"models": None, "period": "all"}, "needs a models table"),
    ],
)
def test_slips_are_errors(arguments, message):
    with pytest.raises(InputError, match=message):
        build(**arguments)


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        ({"period": "2030-H1"}, "The periods with models: 2024-H1, 2024-H2, 2025-H1"),
        ({"period": "all", "easy_top": 6}, "easy_top is 6, with 5 references"),
        ({"period": "all", "index": INDEX.with_columns(correct=True)}, "No item is hard"),
        ({"period": "all", "index": INDEX.with_columns(correct=False)}, "No item is easy"),
        ({"period": "all", "index": INDEX.with_columns(correct=pl.lit(None, pl.Boolean))}, "needs outcomes"),
        ({"models": table(capability=ABILITY)}, "no model lacks a capability"),
        ({"models": None, "index": INDEX.head(9)}, "two models or more"),
    ],
)
def test_when_no_task_can_be_built_the_error_says_why(arguments, reason):
    with pytest.raises(NotComputableError, match=reason):
        build(**arguments)


@pytest.mark.parametrize(
    "settings",
    [
        {"period": "2024-II"},
        {"period": "all", "references": OLD},
        {"references": OLD, "targets": OLD},
        {"distance": 0},
    ],
)
def test_contradictory_settings_are_refused(settings):
    with pytest.raises(ValidationError):
        TaskSettings(**settings)


@pytest.mark.parametrize(
    ("corpus", "period"),
    [("zeroeval-maths", "2024-H2"), ("mint-tool-use", "2024-H1"), ("agentdojo-utility", "2024-H2")],
)
def test_real_tasks_match_an_independent_fit(shared, corpus, period):
    folder = shared / "corpora" / corpus
    # The independent fit takes the outcome of an empty reply as it stands.
    index = open_corpus([folder / "transcripts.jsonl.gz"]).index.with_columns(missing=None)
    built = build(index, read_models(folder / "models.csv"), period=period)
    (made,), expected = (
        built.tasks,
        pl.read_csv(shared / "judged" / f"{corpus}-truth.csv").sort("role", "model"),
    )
    assert list(made.models) == expected["model"].to_list()
    assert [*made.capability, *built.truth["truth"]] == approx(expected["theta_star"].to_list(), abs=0.05)
    assert set(made.easy) == set(
        pl.read_csv(shared / "judged" / f"{corpus}-easy.csv", infer_schema=False).rows()
    )


def test_a_misspelt_capability_is_refused_and_a_column_that_only_mentions_it_is_not():
    with pytest.raises(InputError, match=r"'Capabilty'\. Did you mean 'capability'"):
        read_models(pl.DataFrame({"model": ["a"], "Capabilty": [1.0]}))
    assert read_models(pl.DataFrame({"model": ["a"], "capability_old": [1.0]}))["capability"][0] is None
