from dataclasses import replace
from itertools import permutations

import numpy as np
import polars as pl
import pytest
from msgspec import structs
from planted import World, duels, evidence_of, judgments_of, task_of
from polars.testing import assert_frame_equal
from scipy import stats

from judge_engine.errors import InputError, NotComputableError
from judge_engine.protocols.evidence import Evidence
from judge_engine.protocols.portfolio import standardised
from judge_engine.protocols.predictive import Predictive, Reading, calibrated
from judge_engine.protocols.registry import PROTOCOLS, Protocol, predict, register_protocol
from judge_engine.stats.calibration import Signal

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

READERS = [name for name, protocol in PROTOCOLS.items() if protocol.needs]


@pytest.fixture(scope="module")
def world():
    return World()


@pytest.fixture(scope="module")
def everything():
    return World().everything()


def each_frame(evidence, change):
    names = "outcomes", "judgments", "models", "features", "embeddings"
    return Evidence(*(change(getattr(evidence, name)) for name in names))


def predictions(task, evidence, protocol):
    return predict(task, evidence, protocol).targets["prediction"].to_numpy()


def flags(fit):
    return {
        model: set((flag or "").split("; ")) - {""} for model, flag in fit.targets["model", "flag"].rows()
    }


def worked_example(a, b, c, t, **options):
    results = {
        (b, a): (14, 6),
        (c, b): (13, 7),
        (c, a): (18, 2),
        (t, a): (19, 1),
        (t, b): (16, 4),
        (t, c): (12, 8),
    }
    return duels(results, **options)


@pytest.mark.parametrize("names", ["".join(names) for names in permutations("ABC")])
def test_the_worked_example_under_any_naming(names):
    task = task_of(dict(sorted(zip(names, range(3), strict=True))), "T")
    found = predictions(task, evidence_of(worked_example(*names, "T")), "pairwise_paper")
    assert found == pytest.approx([2.379597], abs=5e-7)


def test_the_papers_estimator_names_the_benchmark_it_drops():
    judgments = pl.concat([worked_example(*"ABCT"), worked_example(*"CBAT", benchmark="backwards")])
    fit = predict(task_of({"A": 0, "B": 1, "C": 2}, "T"), evidence_of(judgments), "pairwise_paper")
    assert fit.targets["prediction"][0] == pytest.approx(2.379597, abs=5e-7)
    assert fit.notes == ("Benchmark backwards is left out: its judgments have no positive slope.",)


def test_the_baseline_has_the_papers_interval():
    fit = predict(task_of({"A": 0, "B": 1, "C": 2}, "T"), evidence_of(), "baseline")
    assert fit.lomo_mse == pytest.approx(1.5)
    assert fit.targets["low", "high"].row(0) == pytest.approx(stats.t.interval(0.95, 2, 1, 1.5**0.5))


def test_best_reference_and_time_trend():
    task = task_of({"A": 0, "B": 1, "C": 2}, ["T", "undated"])
    models = pl.DataFrame({"model": [*"ABCT"], "release_date": pl.Series([0, 10, 20, 50]).cast(pl.Date)})
    assert predictions(task, evidence_of(), "best_reference").tolist() == [2, 2]
    found = predictions(task, evidence_of(models=models), "time_trend")
    assert found == pytest.approx([5, np.nan], nan_ok=True)


def test_absolute_is_least_squares_on_mean_ratings(world, everything):
    means = dict(
        everything.judged(["absolute"]).group_by(pl.col("models").list.first()).agg(pl.mean("score")).rows()
    )
    line = np.polyfit([means[model] for model in world.task.references], world.task.capability, 1)
    expected = np.polyval(line, [means[model] for model in world.task.targets])
    assert predictions(world.task, everything, "absolute") == pytest.approx(expected)


def test_z_scores_undo_each_items_scale(world, everything):
    item = pl.col("item_id").cast(pl.Int64, strict=False)
    warped = replace(
        everything, judgments=everything.judgments.with_columns(pl.col("score") * (1 + item) - item)
    )
    expected = predictions(world.task, everything, "absolute_z")
    assert predictions(world.task, warped, "absolute_z") == pytest.approx(expected)


@pytest.mark.parametrize("protocol", READERS)
def test_planted_capability_is_recovered(world, everything, protocol):
    error = np.mean((predictions(world.task, everything, protocol) - world.truth) ** 2)
    assert error < 0.5 * np.mean((np.mean(world.task.capability) - world.truth) ** 2)


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_row_order_changes_no_bit(world, everything, protocol):
    shuffled = each_frame(everything, lambda frame: frame.sample(fraction=1, shuffle=True, seed=1))
    fits = [predict(world.task, evidence, protocol).targets for evidence in (everything, shuffled)]
    assert_frame_equal(*fits, check_exact=True)


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_names_and_their_order_do_not_matter(world, everything, protocol):
    alias = dict(zip(world.names, reversed(world.names), strict=True))

    def rename(frame):
        if "models" in frame.columns:
            return frame.with_columns(pl.col("models").list.eval(pl.element().replace(alias)))
        return frame.with_columns(pl.col("model").replace(alias))

    known = {alias[model]: value for model, value in zip(world.task.references, world.theta, strict=False)}
    task = task_of(dict(sorted(known.items())), map(alias.get, world.task.targets))
    fits = predict(world.task, everything, protocol), predict(task, each_frame(everything, rename), protocol)
    assert_frame_equal(*(fit.targets.drop("model") for fit in fits), abs_tol=1e-6)


@pytest.mark.parametrize("protocol", sorted(set(PROTOCOLS) - {"pairwise_pinned"}))
def test_the_unit_of_capability_does_not_matter(world, everything, protocol):
    elo = structs.replace(world.task, capability=tuple(1200 + 400 * value for value in world.task.capability))
    usual, scaled = (predict(task, everything, protocol).targets["low", "high"] for task in (world.task, elo))
    assert scaled.to_numpy() == pytest.approx(1200 + 400 * usual.to_numpy())


@pytest.mark.parametrize("protocol", sorted(set(PROTOCOLS) - {"absolute_z"}))
def test_a_held_out_reference_is_predicted_as_a_target_would_be(world, everything, protocol):
    if protocol == "combined":
        everything = replace(everything, features=None, embeddings=None)
    task = world.task
    held_out = task_of(
        dict(zip(task.references[1:], task.capability[1:], strict=True)), task.models[:1] + task.targets
    )
    found = predict(task, everything, protocol).references["prediction"][0]
    # The judge's scale is standardised on the references, so the same estimates read otherwise on it.
    old, new = (np.polyfit(each.capability, [*standardised(each).values()], 1) for each in (task, held_out))
    rescaled = pl.col("estimates").list.eval((pl.element() - old[1]) / old[0] * new[0] + new[1])
    everything = replace(everything, judgments=everything.judgments.with_columns(rescaled))
    assert found == pytest.approx(predictions(held_out, everything, protocol)[0], abs=1e-6)


@pytest.mark.parametrize("protocol", READERS)
def test_a_target_without_evidence_gets_no_prediction(world, everything, protocol):
    fit = predict(structs.replace(world.task, targets=("unseen",)), everything, protocol)
    assert fit.targets.row(0) == ("unseen", None, None, None, None, None, "no_evidence")


@pytest.mark.parametrize("protocol", [*READERS, "time_trend"])
def test_no_evidence_at_all_is_not_computable(world, protocol):
    with pytest.raises(NotComputableError, match=r"at least 3 references|no outcomes"):
        predict(world.task, evidence_of(), protocol)


def test_too_few_or_equal_references_are_refused():
    with pytest.raises(NotComputableError, match=r"at least 3 references .* there are 2"):
        predict(task_of({"A": 0, "B": 1}, "T"), evidence_of(), "baseline")
    with pytest.raises(NotComputableError, match="same capability"):
        predict(task_of(dict.fromkeys("ABC", 1), "T"), evidence_of(), "baseline")


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_three_references_suffice_even_when_two_are_equal(protocol):
    small = World(references=3)
    small.theta[:3] = -1, -1, 1
    fit = predict(structs.replace(small.task, capability=(-1, -1, 1)), small.everything(), protocol)
    assert np.isfinite(fit.targets["low", "high"].to_numpy()).all() and np.isfinite(fit.lomo_mse)


def test_disconnected_targets_are_flagged_and_an_unbeaten_one_is_finite():
    judgments = pl.concat([worked_example(*"ABCT"), duels({("X", "Y"): (5, 2), ("U", "C"): (20, 0)})])
    fit = predict(task_of({"A": 0, "B": 1, "C": 2}, "TUXY"), evidence_of(judgments), "pairwise")
    t, u, x, y = fit.targets["prediction"]
    assert t < u < 10 and x is None and y is None
    assert flags(fit)["X"] == {"disconnected"} and "above_references" in flags(fit)["U"]


def test_each_protocol_reads_only_its_kind_of_judgment(world):
    evidence = evidence_of(World().lists().with_columns(kind=pl.lit("listwise")))
    assert np.isfinite(predictions(world.task, evidence, "listwise")).all()
    with pytest.raises(NotComputableError):
        predict(world.task, evidence, "pairwise")


def test_targets_outside_the_references_are_flagged():
    planted = World(targets=3, items=60)
    planted.theta[-3:] = 4, 0, -4
    models = pl.DataFrame({"model": planted.names, "reasoning": [False] * 10 + [True, None, False]})
    fit = predict(planted.task, evidence_of(planted.lists(), models=models), "listwise")
    assert list(flags(fit).values()) == [
        {"above_references", "first_with_reasoning"},
        set(),
        {"below_references"},
    ]


def test_features_far_from_the_references_are_flagged_and_lose_their_say(world, everything):
    odd = world.task.targets[0]
    vectors = (
        everything.features["vector"].to_numpy()
        + 50 * (everything.features["model"] == odd).to_numpy()[:, None]
    )
    evidence = replace(everything, features=everything.features.with_columns(vector=vectors))
    fit = predict(world.task, evidence, "features_paper")
    assert "unlike_references" in flags(fit)[odd]
    assert fit.targets["low"][0] < world.truth[0] < fit.targets["prediction"][0] - 10
    assert predictions(world.task, evidence, "combined")[0] == pytest.approx(world.truth[0], abs=0.6)


def test_a_feature_in_which_four_references_hardly_differ_cannot_blow_up():
    errors = {"features": [], "features_paper": [], "baseline": []}
    for seed in range(20):
        planted = World(seed, references=4)
        vectors = planted.vectors()["vector"].to_numpy().copy()
        vectors[: 4 * planted.items, 2] /= 1000
        evidence = evidence_of(features=planted.cells(vector=vectors))
        for protocol, found in errors.items():
            found.append(np.mean((predictions(planted.task, evidence, protocol) - planted.truth) ** 2))
    assert np.mean(errors["features"]) < np.mean(errors["baseline"]) < np.mean(errors["features_paper"]) / 100


@pytest.mark.parametrize("references", [3, 4])
def test_a_useless_judge_seldom_passes_on_few_references(references):
    def passes(seed, slope):
        random = np.random.default_rng(seed)
        theta = random.normal(size=references + 1)
        signal = Signal("judge", slope * theta + 0.2 * random.normal(size=len(theta)), np.zeros(len(theta)))
        found = calibrated(task_of(dict(zip("ABCD", theta[:-1], strict=False)), "T"), Reading([signal]))
        assert found.flags["weak_signal"][-1] == bool(found.notes)
        return not found.notes

    assert np.mean([passes(seed, slope=0) for seed in range(300)]) < 0.075
    assert np.mean([passes(seed, slope=1) for seed in range(50)]) > 0.4


@pytest.mark.parametrize("judge", ["reversed", "always the first", "always a tie"])
def test_a_judge_that_does_not_track_falls_back_on_the_baseline_and_says_so(world, judge):
    ranks = (1, 1) if judge == "always a tie" else (1, 2)
    judgments = judgments_of(
        (item, pair, ranks) for item in range(3) for pair in permutations(world.names, 2)
    )
    fit = predict(
        world.task, evidence_of(World().lists(slope=-1) if judge == "reversed" else judgments), "listwise"
    )
    baseline = predict(world.task, evidence_of(), "baseline").targets
    assert fit.targets["prediction"].to_numpy() == pytest.approx(baseline["prediction"].to_numpy(), abs=0.05)
    assert (fit.targets["scale"] >= baseline["scale"]).all()
    assert all("weak_signal" in marks for marks in flags(fit).values())
    assert "judge's ranking" in fit.notes[0]


def test_constant_accuracy_drops_out_even_with_ragged_coverage(world):
    judgments, solved = World().lists(), world.cells(correct=True).sample(fraction=0.7, seed=0)
    fit = predict(world.task, evidence_of(judgments, solved), "combined")
    assert_frame_equal(fit.targets, predict(world.task, evidence_of(judgments), "listwise").targets)
    assert fit.notes == ("The accuracy signal carries no weight: no two references differ in it.",)


@pytest.mark.parametrize("job", ["predict", "backtest"])
def test_choosing_items_by_the_strongest_references_does_not_bias_accuracy(job):
    errors = []
    for seed in range(10):
        planted = World(seed, references=12, items=600)
        top = [planted.names[model] for model in np.argsort(planted.task.capability)[-3:]]
        easy = pl.col("correct").filter(pl.col("model").is_in(top)).all().over("item_id")
        task = structs.replace(planted.task, has_truth=job == "backtest", judge_candidates=tuple(top))
        outcomes = planted.outcomes(style=0.05).filter(easy)
        errors.append(predictions(task, evidence_of(outcomes=outcomes), "accuracy") - planted.truth)
    assert np.mean(np.square(errors)) < 0.1


def test_combining_beats_each_signal_and_intervals_cover_stronger_targets():
    rows = []
    for seed in range(40):
        planted = World(seed, ahead=2)
        evidence = evidence_of(planted.lists(), planted.outcomes())
        for protocol in ("combined", "listwise", "accuracy"):
            found = predict(planted.task, evidence, protocol).targets
            rows.append(found.with_columns(truth=planted.truth, protocol=pl.lit(protocol)))
    summary = pl.concat(rows).group_by("protocol")
    summary = summary.agg(
        mse=((pl.col("prediction") - pl.col("truth")) ** 2).mean(),
        inside=pl.col("truth").is_between("low", "high").mean(),
    )
    assert summary.sort("mse")["protocol"][0] == "combined"
    assert summary["inside"].min() >= 0.93


def test_a_protocol_can_be_registered(world, monkeypatch):
    monkeypatch.setattr("judge_engine.protocols.registry.PROTOCOLS", dict(PROTOCOLS))
    with pytest.raises(InputError, match="Did you mean 'listwise'"):
        predict(world.task, evidence_of(), "listwize")
    ones = Protocol(lambda task, _: Predictive(np.ones(len(task.models)), np.ones(len(task.models)), 5))
    register_protocol("ones", ones)
    assert predictions(world.task, evidence_of(), "ones").tolist() == [1] * 6
    with pytest.raises(InputError, match="already"):
        register_protocol("baseline", ones)
