import math

import numpy as np
import polars as pl
import pytest

from judge_engine.saturation.separation import separation


def attempts(solved, items=100, prefix="m"):
    """Model k solves the first solved[k] items."""
    rows = [
        (f"{prefix}{k}", "b", str(i), 0, i < count) for k, count in enumerate(solved) for i in range(items)
    ]
    return pl.DataFrame(rows, ["model", "benchmark", "item_id", "attempt", "correct"], orient="row")


def assess(frame):
    return separation(frame).row(0, named=True)


def test_close_leaders_are_worth_judging():
    row = assess(attempts([98, 97, 97, 96, 96, 40]))
    assert row["index"] == pytest.approx(math.exp(-(0.02**2) / ((0.98 * 0.02 + 0.96 * 0.04) / 10)))
    assert (row["models"], row["items"], row["level"], row["separates"]) == (6, 100, "very_high", False)
    assert "so judging is worth paying for." in row["advice"]


def test_distant_leaders_are_separated():
    row = assess(attempts([90, 80, 70, 60, 50]))
    assert (row["best"], row["fifth"], row["separates"]) == (0.9, 0.5, True)


def test_a_benchmark_far_from_its_ceiling_is_not_called_saturated():
    row = assess(attempts([19, 18, 17, 17, 16], items=43))
    assert (row["level"], row["separates"]) == ("very_high", False)
    assert "saturated" not in row["advice"]
    assert "(37.2% to 44.2%) on 43 items" in row["advice"] and "Run more items" in row["advice"]


def test_a_few_items_separate_nothing():
    assert assess(attempts([4, 3, 2, 1, 0], items=4))["separates"] is False


def test_equal_models_are_rarely_called_separate():
    rng, frame = np.random.default_rng(0), attempts([0] * 5, items=40)
    draws = [frame.with_columns(benchmark=pl.lit(str(n)), correct=rng.random(200) < 0.7) for n in range(200)]
    assert separation(pl.concat(draws))["separates"].mean() <= 0.05


def test_a_benchmark_that_nobody_solves_is_not_sold_as_worth_judging():
    assert "too hard" in assess(attempts([2, 1, 1, 0, 0]))["advice"]


def test_fewer_than_five_models_have_no_index():
    row = assess(attempts([90, 50]))
    assert (row["index"], row["fifth"], row["separates"]) == (None, None, True)
    assert "needs five models" in row["advice"]
    assert assess(attempts([90]))["separates"] is None


def test_no_outcomes_give_no_verdict():
    row = assess(attempts([1, 2]).with_columns(correct=None))
    assert (row["models"], row["best"], row["separates"]) == (2, None, None)
    assert separation(attempts([1]).clear()).is_empty()


def test_leaders_are_compared_on_shared_items_and_a_trial_run_does_not_lead():
    frame = pl.concat([attempts([60], items=80, prefix="a"), attempts([72, 50]), attempts([3], 3, "trial")])
    row = assess(frame)
    assert (row["items"], row["best"]) == (80, 0.9)
