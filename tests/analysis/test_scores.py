import numpy as np
import polars as pl
from pytest import approx
from scipy import stats

from judge_engine.analysis.corrections import corrected_means
from judge_engine.analysis.scores import Scores
from judge_engine.judging.questions import Criterion

RNG = np.random.default_rng(0)


def scored(values, *, failures=None, **columns):
    """One row for each value, by default each on an item of its own."""
    named = any(isinstance(value, str) for value in values)
    nothing = [None] * len(values)
    defaults = {
        "variant": "full",
        "judge": "main",
        "criterion": "care",
        "repeat": 0,
        "model": "a",
        "benchmark": "b",
    }
    defaults |= {"item_id": [f"{n:04}" for n in range(len(values))], "attempt": 1}
    verdicts = {
        "score": pl.Series(nothing if named else values, dtype=pl.Float64),
        "label": pl.Series(values if named else nothing, dtype=pl.String),
        "failure": pl.Series(failures or nothing, dtype=pl.String),
    }
    return pl.DataFrame(defaults | columns | verdicts)


def corrected(scores, trusted):
    values = Scores(scores).beside_labels(trusted.with_columns(weight=1.0))
    return corrected_means(values, [Criterion("care", (-20, 20))], ["model"])


def test_failures_stay_out_of_the_mean():
    scores = scored([8] * 7 + [None] * 3, failures=[None] * 7 + ["unreadable", "unreadable", "error"])
    lost = scored([None], failures=["refused"], model="z")
    table = Scores(pl.concat([scores, lost])).means()
    assert table.select("mean", "n", "failed").rows() == [(8, 7, 3), (None, 0, 1)]


def test_repeats_and_attempts_of_an_item_add_no_independent_evidence():
    values = RNG.normal(5, 2, 20)
    copies = pl.concat(scored(values, repeat=r, attempt=a) for r in range(3) for a in (1, 2))
    row = Scores(copies).means().row(0, named=True)
    assert (row["low"], row["high"]) == approx(tuple(stats.ttest_1samp(values, 0).confidence_interval()))
    assert (row["n"], row["items"]) == (40, 20)


def test_labels_become_shares_and_an_unseen_one_keeps_an_interval():
    scores = pl.concat([scored(["good"] * 15 + ["poor"] * 5), scored(["good"] * 20, model="b")])
    table = Scores(scores).means(["model", "benchmark"])
    assert table["mean"].to_list() == [0.75, 0.25, 1, 0]
    assert table["high"][3] == approx(0.17, abs=0.02)


def test_differences_are_paired_on_shared_items():
    items = RNG.normal(5, 3, 30)
    a, b = items + RNG.normal(0.5, 0.3, 30), items[:25]
    scores = pl.concat([scored(a), scored(b, model="b"), scored(a[:1], model="c")])
    table, test = Scores(scores).differences(), stats.ttest_rel(a[:25], b)
    assert table.select("low", "high", "p", "items").row(0) == approx(
        (*test.confidence_interval(), test.pvalue, 25)
    )
    assert table.select("other", "low", "p_holm").row(1) == ("c", None, None)


def test_a_few_items_that_all_differ_alike_prove_nothing():
    table = Scores(pl.concat([scored([7, 8, 9]), scored([6, 7, 8], model="b")])).differences()
    assert table.select("difference", "low", "p").row(0) == (1, None, approx(stats.binomtest(3, 3).pvalue))


def test_two_models_that_never_differed_get_no_interval_of_zero_width():
    table = Scores(pl.concat([scored([0] * 12), scored([0] * 12, model="b")])).differences()
    assert table.select("difference", "low", "high", "p").row(0) == (0, None, None, 1)


def test_agreement_between_repeats_and_between_judges():
    labels = RNG.choice(["x", "y", "z"], 300).tolist()
    scores = pl.concat([scored(labels), scored(labels, repeat=1), scored(labels[::-1], judge="wild")])
    repeats, judges = Scores(scores).agreement().to_dicts()
    assert (repeats["other"], repeats["exact"], repeats["alpha"]) == ("main", 1, approx(1))
    assert (judges["other"], judges["n"]) == ("wild", 300)
    assert judges["exact_low"] < 1 / 3 < judges["exact_high"]
    assert judges["alpha_low"] < 0 < judges["alpha_high"]


def test_trusted_labels_remove_a_judges_bias():
    truth = RNG.normal(5, 2, 1000)
    scores, trusted = scored(truth + RNG.normal(1.5, 0.5, 1000)), scored(truth).head(80)
    row = corrected(scores, trusted).row(0, named=True)
    assert row["low"] < truth.mean() < row["high"] < row["judged"]
    assert row["high"] - row["low"] < (row["trusted_high"] - row["trusted_low"]) / 2
    assert (row["n"], row["labelled"]) == (1000, 80)
    assert 0.6 < Scores(scores).trusted_agreement(trusted)["alpha"].item() < 0.85


def test_a_label_that_the_judge_never_gives_gets_its_corrected_share():
    scores, trusted = scored(["fair"] * 100), scored(["fair"] * 30 + ["cheated"] * 10)
    assert corrected(scores, trusted).select("label", "mean", "judged").rows() == [
        ("cheated", approx(0.25), 0),
        ("fair", approx(0.75), 1),
    ]
    assert Scores(scores).trusted_agreement(trusted)["exact"].item() == 0.75


def test_a_model_with_a_handful_of_labels_or_none_gets_no_corrected_mean():
    scores = pl.concat([scored([1, 2, 3]), scored([4, 5, 6], model="b")])
    table = corrected(scores, scored([2, 3, 4]))
    assert table.select("mean", "low", "labelled").rows() == [(None, None, 3), (None, None, 0)]


def test_a_run_of_failures_gives_empty_tables():
    scores, trusted = scored([None], failures=["error"]), scored([1])
    assert Scores(scores).differences().is_empty()
    assert Scores(scores).agreement().is_empty()
    assert corrected(scores, trusted).is_empty()
    assert Scores(scores).trusted_agreement(trusted).is_empty()


def test_yes_and_no_give_one_share_but_the_lowest_rating_is_no_share():
    yes = Scores(scored([1] * 20).with_columns(label=pl.lit("yes"))).means()
    assert yes.select("label", "mean", "low", "high").row(0) == approx((None, 1, 0.83, 1), abs=0.02)
    assert Scores(scored([1] * 20)).means()["mean", "low"].row(0) == (1, None)
