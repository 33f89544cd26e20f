import numpy as np
import polars as pl
from pytest import approx

from judge_engine.analysis.frontier import frontier
from judge_engine.analysis.sweeps import sweep


def fitted(judge, misses, cost_usd=0.0, **labels):
    """One fit whose predictions miss a truth of 0 by so much. Without a judge it is the baseline."""
    facts = {"domain": "maths", "period": "", "variant": "full", "draw": 0, "judge": judge, "truth": 0.0}
    facts |= dict.fromkeys(("low", "high", "dof"), 1.0)
    facts |= {
        "protocol": "listwise" if judge else "baseline",
        "judgments": 5 * bool(judge),
        "chars": 0,
    } | labels
    rows = pl.DataFrame({"model": range(len(misses)), "prediction": pl.Series(misses, dtype=pl.Float64)})
    return rows.with_columns(
        cost_usd=pl.lit(cost_usd, pl.Float64), **{name: pl.lit(value) for name, value in facts.items()}
    )


def test_the_cheapest_within_the_margin_is_named():
    misses = {"": (2, 0), "poor": (1.5, 1), "fair": (1.04, 2), "wasteful": (1.2, 5), "best": (1, 30)}
    fits = pl.concat(fitted(judge, [miss] * 12, cost) for judge, (miss, cost) in misses.items())
    table, choice = frontier(fits, margin=0.1)
    assert table.filter(~pl.col("efficient"))["judge"].to_list() == ["wasteful"]
    assert (choice["judge"].item(), choice["optimism"].item()) == ("fair", approx(0))
    assert "“listwise” with judge fair, for $2.00" in choice["advice"].item()
    assert frontier(fits, margin=0)[1]["judge"].item() == "best"


def test_a_lead_within_noise_is_not_worth_sixty_times_the_price():
    cheap, dear = np.random.default_rng(1).normal(size=(2, 12))
    fits = pl.concat([fitted("", 3 + cheap), fitted("cheap", cheap, 1), fitted("dear", 0.8 * dear, 61)])
    table, choice = frontier(fits, margin=0.1)
    assert table.filter(judge="dear")["mse"].item() < 0.8 * choice["mse"].item()
    assert choice["judge"].item() == "cheap"
    assert frontier(fits.filter(pl.col("model") < 5), margin=0.1)[1].is_empty()


def test_the_choice_is_never_one_that_the_answer_clearly_beats():
    random = np.random.default_rng(0)
    misses = 1 + random.random(12)
    rivals = [fitted(f"j{n}", misses + random.normal(0, 0.5, 12), 9) for n in range(9)]
    fits = pl.concat([fitted("", misses), fitted("steady", misses - 0.05, 1), *rivals])
    assert frontier(fits, margin=0)[1]["judge"].item() == ""
    assert frontier(fits, margin=0, answer=("full", "steady", "listwise"))[1]["judge"].item() == "steady"


def test_optimism_makes_up_the_luck_in_a_choice_among_equals():
    random, chosen = np.random.default_rng(0), []
    for _ in range(10):
        equals = [fitted(f"j{n}", random.normal(size=30), 1) for n in range(20)]
        chosen.append(frontier(pl.concat([fitted("", [3] * 30), *equals]), margin=0)[1])
    mse, optimism = pl.concat(chosen).select("mse", "optimism").mean().row(0)
    assert mse < 0.7
    assert mse + optimism == approx(1, abs=0.1)


def test_a_model_without_a_prediction_counts_at_the_baselines_error():
    fits = pl.concat([fitted("", [1, 1, 1, 3]), fitted("patchy", [0, 0, 0, None], None)])
    row = sweep(fits).filter(judge="patchy").row(0, named=True)
    assert (row["mse"], row["ratio"], row["unpredicted"], row["cost_usd"]) == (9 / 4, 9 / 12, 1 / 4, None)
    assert frontier(fits, margin=0)[0]["mse", "cost", "unit"].rows() == [
        (3, 0, "judgments"),
        (9 / 4, 5, "judgments"),
    ]


def test_a_sweep_gives_the_median_and_band_of_its_draws_and_the_mean_cost():
    fits = pl.concat(
        fitted(judge, [miss] * 2, cost, draw=draw, variant="items:3")
        for draw in range(41)
        for judge, miss, cost in (("", 10, 0), ("main", draw**0.5, draw))
    )
    row = sweep(fits).filter(judge="main").select("mse", "mse_low", "mse_high", "ratio", "draws", "cost_usd")
    assert row.row(0) == approx((20, 1, 39, 0.2, 41, 20))
