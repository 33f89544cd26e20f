from itertools import combinations

import numpy as np
import polars as pl
import pytest
import scipy
from planted import World, duels, evidence_of, judgments_of, task_of

from judge_engine.analysis.differences import difference_table, prediction_estimates, strength_estimates
from judge_engine.analysis.leaderboard import leaderboard
from judge_engine.protocols.registry import predict

NO_GAMES = judgments_of([])


def duel(wins, losses):
    return difference_table(strength_estimates(duels({("a", "b"): (wins, losses)}))).row(0, named=True)


@pytest.mark.parametrize(
    ("wins", "losses", "verdict"),
    [(23, 1, "better"), (200, 0, "better"), (3, 0, "unsettled"), (55, 45, "unsettled"), (9, 9, "tie")],
)
def test_a_lead_is_settled_as_the_counts_warrant(wins, losses, verdict):
    assert duel(wins, losses)["verdict"] == verdict


def test_two_models_get_wilsons_interval():
    found, wilson = duel(130, 70), scipy.stats.binomtest(130, 200).proportion_ci(method="wilson")
    assert scipy.special.expit([found["low"], found["high"]]) == pytest.approx(list(wilson), abs=0.002)


def test_the_items_asked_for_would_settle_it():
    times = 1 + duel(55, 45)["more_items"] / 100
    scaled = [duel(round(55 * times * more), round(45 * times * more))["verdict"] for more in (0.8, 1.1)]
    assert scaled == ["unsettled", "better"]
    assert duel(501, 499)["more_items"] == np.inf


def test_the_noise_of_a_distant_third_model_cancels():
    judgments = duels({("a", "b"): (130, 70), ("b", "c"): (9, 1)})
    board = leaderboard(judgments, draws=200)
    assert board["low"][0] < board["high"][1]
    lead = difference_table(strength_estimates(judgments)).row(0, named=True)
    assert lead["verdict"] == "better"
    assert lead["difference"] == pytest.approx(board["strength"][0] - board["strength"][1])


def test_models_that_never_met_have_no_difference():
    table = difference_table(strength_estimates(duels({("a", "b"): (9, 3), ("c", "d"): (5, 4)})))
    assert table.select("model", "other").rows() == [("a", "b"), ("c", "d")]


def predicted(**predictions):
    task = task_of({"r0": 0, "r1": 1, "r2": 2, "r3": 3}, predictions)
    rows = pl.DataFrame({"model": list(predictions), "prediction": list(predictions.values())})
    return prediction_estimates(task, rows.with_columns(scale=1.0, dof=1e6), NO_GAMES)


def test_predictions_far_beyond_the_references_share_most_of_their_error():
    estimates = predicted(a=1.4, b=1.6, c=9.0, d=9.2)
    near, far, known = estimates.between([("b", "a"), ("d", "c"), ("a", "r1")]).se
    assert far < 0.5 and 1.2 < near < 2**0.5 and known == pytest.approx(1)


def test_differences_of_predictions_cover_the_truth():
    inside = []
    for seed in range(25):
        world = World(seed, references=6, ahead=2)
        lists, truth = world.lists(), dict(zip(world.names, world.theta, strict=True))
        fit = predict(world.task, evidence_of(lists), "listwise")
        table = difference_table(prediction_estimates(world.task, fit.targets, lists))
        rows = table.filter(pl.all_horizontal(pl.col("model", "other").is_in(world.task.targets))).iter_rows(
            named=True
        )
        inside += [row["low"] < truth[row["model"]] - truth[row["other"]] < row["high"] for row in rows]
    assert np.mean(inside) >= 0.93


@pytest.mark.parametrize("name", ["svelte", "farel"])
def test_differences_between_real_models_cover_their_true_gap(shared, name):
    """The rankings are model-labelled."""
    folder = shared / "saturated" / name
    truth = pl.read_csv(folder / "truth.csv").rows_by_key("role")
    task = task_of(dict(truth["reference"]), dict(truth["target"]))
    groups = pl.read_csv(folder / "lists.csv").sort("position").group_by("group")
    lists = judgments_of(groups.agg(pl.col("item_id").first(), "model", "rank").drop("group").rows())
    estimates = prediction_estimates(task, predict(task, evidence_of(lists), "listwise").targets, lists)
    _, low, high = estimates.between(list(combinations(task.targets, 2))).interval()
    gaps = np.array([one - other for one, other in combinations(dict(truth["target"]).values(), 2)])
    assert np.mean(((low < gaps) & (gaps < high))[np.isfinite(low)]) >= 0.93
