import numpy as np
import polars as pl
import pytest
from pytest import approx
from scipy import stats

from judge_engine.analysis import evaluation
from judge_engine.errors import NotComputableError
from judge_engine.tasks.task import Task

TRUTH = np.linspace(-1, 2, 12)
MISS = np.random.default_rng(0).normal(0, 0.4, 12)
REACH = stats.t.ppf(0.975, 7)


def predicted(protocol, prediction, truth=TRUTH, *, scale=0.5, variant="full", domain="maths"):
    return pl.DataFrame({"model": [f"m{n:03}" for n in range(len(truth))], "truth": truth}).with_columns(
        domain=pl.lit(domain),
        period=pl.lit("2025-H1"),
        variant=pl.lit(variant),
        judge=pl.lit("" if protocol == "baseline" else "main"),
        protocol=pl.lit(protocol),
        prediction=prediction,
        low=prediction - REACH * scale,
        high=prediction + REACH * scale,
        scale=scale,
        dof=7,
    )


BASELINE, PAIRWISE = predicted("baseline", 0.0, scale=1.0), predicted("pairwise", TRUTH + MISS)


def test_every_figure_agrees_with_scipy():
    row = evaluation.evaluate(pl.concat([BASELINE, PAIRWISE])).filter(protocol="pairwise").row(0, named=True)
    llr = stats.t.logpdf(TRUTH, 7, TRUTH + MISS, 0.5) - stats.t.logpdf(TRUTH, 7, 0, 1)
    assert (row["n"], row["mse"]) == (12, approx(np.mean(MISS**2)))
    assert row["mse_high"] == approx(stats.ttest_1samp(MISS**2, 0).confidence_interval().high)
    assert row["difference_p"] == approx(stats.ttest_rel(MISS**2, TRUTH**2).pvalue)
    assert (row["llr"], row["llr_p"]) == approx((llr.mean(), stats.ttest_1samp(llr, 0).pvalue))
    assert row["ratio_low"] < row["ratio"] == approx(np.sum(MISS**2) / np.sum(TRUTH**2))
    assert (row["coverage"], row["width"]) == approx((np.mean(abs(MISS) <= 0.5 * REACH), REACH))


def test_a_target_in_two_domains_is_one_unit_and_row_order_is_irrelevant():
    one = pl.concat([BASELINE, PAIRWISE])
    both = pl.concat([one, one.with_columns(domain=pl.lit("coding"))]).sample(
        fraction=1, shuffle=True, seed=1
    )
    assert evaluation.evaluate(both).equals(evaluation.evaluate(one))
    assert evaluation.evaluate(both, ["domain", "protocol"]).height == 4


def test_the_ratio_uses_only_targets_that_the_protocol_predicted():
    row = evaluation.evaluate(pl.concat([BASELINE, PAIRWISE.head(5)])).row(1, named=True)
    assert row["ratio"] == approx(np.sum(MISS[:5] ** 2) / np.sum(TRUTH[:5] ** 2))


def test_what_cannot_be_known_is_null():
    row = evaluation.evaluate(PAIRWISE.head(1)).row(0, named=True)
    assert row["mse"] == approx(MISS[0] ** 2)
    assert [row[name] for name in ("mse_low", "mse_high", "ratio", "llr", "difference_p")] == [None] * 5


def test_without_truth_every_table_is_empty():
    blind = PAIRWISE.with_columns(truth=None, above_best=0.0)
    assert evaluation.evaluate(blind).is_empty()
    assert evaluation.compare_variants(blind).is_empty()
    assert evaluation.compare_targets(blind, "above_best").is_empty()
    assert evaluation.error_slope(blind).is_empty()


def test_a_variant_is_paired_with_full():
    worse = predicted("pairwise", TRUTH + 2 * MISS, variant="remove:reasoning")
    (row,) = evaluation.compare_variants(pl.concat([BASELINE, PAIRWISE, worse])).to_dicts()
    assert (row["variant"], row["ratio"]) == ("remove:reasoning", approx(4))
    assert row["difference_p"] == approx(stats.ttest_rel(4 * MISS**2, MISS**2).pvalue)


def test_an_underestimated_kind_of_target_is_found():
    reasons = np.arange(12) >= 7
    miss = MISS - 2 * reasons
    frame = predicted("pairwise", TRUTH + miss).with_columns(reasoning=reasons)
    row = evaluation.compare_targets(frame, "reasoning").filter("reasoning").row(0, named=True)
    welch = stats.ttest_ind(miss[reasons] ** 2, miss[~reasons] ** 2, equal_var=False)
    assert (row["n"], row["bias"], row["difference_p"]) == approx((5, miss[reasons].mean(), welch.pvalue))


def test_the_baselines_error_grows_above_the_best_reference():
    task = Task(
        has_truth=True,
        domain="maths",
        period="2025-H1",
        references=("r", "s"),
        capability=(-3, -1),
        targets=(),
        easy=(),
        observed=(),
    )
    frame = evaluation.above_best(BASELINE, [task])
    assert frame["above_best"].to_list() == approx(TRUTH + 1)
    assert evaluation.compare_targets(frame, "above_best_bin")["n"].to_list() == [3, 3, 3, 3]
    row = evaluation.error_slope(frame).row(0, named=True)
    assert 0 < row["slope_low"] < row["slope"] == approx(stats.linregress(TRUTH, TRUTH**2).slope)


def test_the_gamma_model_recovers_planted_ratios():
    pytest.importorskip("numpyro", reason="needs the bayes extra")
    rng, planted = np.random.default_rng(0), {"baseline": 1.0, "features": 1.0, "pairwise": 0.2}
    frames = []
    for domain, level in {"coding": 2.0, "maths": 0.5, "science": 1.0}.items():
        targets = level * rng.lognormal(0, 0.5, 30)
        for protocol, ratio in planted.items():
            miss = np.sqrt(rng.gamma(2, targets * ratio / 2))
            frames.append(predicted(protocol, miss, np.zeros(30), domain=domain))
    fit = evaluation.model_errors(pl.concat(frames), draws=300)
    for row in fit.ratios.to_dicts():
        assert row["low"] < planted[row["protocol"]] < row["high"] < 4 * row["low"]
    assert fit.contrasts.filter(protocol="pairwise")["high"].max() < 0.5
    assert fit.convergence.r_hat < 1.05
    with pytest.raises(NotComputableError, match="another protocol"):
        evaluation.model_errors(BASELINE)
