"""Error against cost over set-ups, and the one to recommend: the cheapest that is not clearly worse."""

import numpy as np
import polars as pl

from judge_engine.analysis.evaluation import SETUP, contrast
from judge_engine.analysis.sweeps import errors, spending
from judge_engine.runs.schema import CHOSEN, FULL
from judge_engine.stats.arrays import Mask
from judge_engine.stats.findings import FEWEST, LEVEL
from judge_engine.stats.significance import RESAMPLES, behind_any, clustered_mean

_FOLDS = 10


def frontier(
    fits: pl.DataFrame, *, margin: float, answer: tuple[str, str, str] | None = None, seed: int = 0
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Each set-up's mean squared error and cost from an empty cache; and the one row to choose.

    `fits` are as in `sweeps`. Only set-ups that ran on every task take part. Bands resample the models.
    `p` tests that a set-up is no worse than any other, and too few `models` give no choice.
    The choice is never one that the run's `answer` clearly beats, which would contradict the report.
    Choosing and scoring on the same models flatters the choice. `optimism` says by how much: the choice
    is made again without each tenth of the models, and scored on that tenth.
    """
    by_model = errors(fits).group_by(*SETUP, "model").agg(pl.col("error").mean()).sort("model")
    setups = spending(fits).join(by_model.group_by(SETUP).agg("error"), on=SETUP)
    repeated = (pl.col("protocol") == "baseline") & (pl.col("variant") != FULL)
    setups = setups.filter(~repeated, pl.col("tasks") == pl.col("tasks").max())
    answered = [
        np.array(own) for *setup, own in setups.select(*SETUP, "error").rows() if tuple(setup) == answer
    ]
    # The chosen judge is no set-up that one could buy: choosing it takes every judge's judgments.
    setups = setups.filter(pl.col("judge") != CHOSEN)
    unit = _unit(setups)
    setups = setups.sort(unit, *SETUP)
    cost, error = setups[unit].to_numpy(), np.array(setups["error"].to_list())

    effect = _design_effects(fits, setups, answer if answered else None)

    models = error.shape[1]
    p = [behind_any(error, row, design_effect=own, seed=seed) for row, own in enumerate(effect)]
    weights = np.random.default_rng(seed).multinomial(models, np.full(models, 1 / models), RESAMPLES) / models
    mse = error.mean(axis=1)
    low, high = np.quantile(weights @ error.T, [0.025, 0.975], axis=0)
    beaten = ((cost[:, None] <= cost) & (mse[:, None] < mse)).any(axis=0)
    table = setups.select(
        *SETUP, cost=unit, unit=pl.lit(unit), mse=mse, mse_low=low, mse_high=high, efficient=~beaten
    ).with_columns(p=np.array(p), models=models)
    if models < FEWEST["model"]:
        return table, table.clear()

    def choose(used: Mask) -> int:
        """Set-ups are tested from the cheapest up until one stands, so the tests need not share the level."""
        own = error[:, used]
        mean, ones = own.mean(axis=1), np.ones(used.sum())

        def stands(row: int) -> bool:
            gaps = (clustered_mean(own[row] - each[used], ones, inflation=effect[row]) for each in answered)
            return mean[row] <= mean.min() * (1 + margin) or not (
                any(gap.value > 0 and gap.p < LEVEL for gap in gaps)
                or behind_any(own, row, design_effect=effect[row], seed=seed) < LEVEL
            )

        return int(next(filter(stands, np.lexsort((mean, cost)))))

    pick, fold = choose(np.full(models, True)), np.arange(models) % _FOLDS
    unseen = [error[choose(fold != k), fold == k] for k in np.unique(fold)]
    optimism = max(float(np.concatenate(unseen).mean() - mse[pick]), 0.0)
    advice = f"The cheapest set-up that is not clearly worse than any other is {describe(table, pick)}."
    return table, table[pick].with_columns(margin=margin, optimism=optimism, advice=pl.lit(advice))


def describe(table: pl.DataFrame, row: int) -> str:
    """A set-up of the frontier, and its cost, in words."""
    setup = table.row(row, named=True)
    judge = f" with judge {setup['judge']}" * bool(setup["judge"])
    variant = f" and {setup['variant'].replace(':', ' = ')}" * (setup["variant"] != FULL)
    cost = setup["cost"]
    amount = {
        "cost_usd": f"${cost:,.2f}" if cost >= 0.1 else f"${cost:.4f}",
        "chars": f"{cost:,.0f} characters read",
        "judgments": f"{cost:,.0f} judgments",
    }[setup["unit"]]
    return f"“{setup['protocol']}”{judge}{variant}, {f'for {amount}' if cost else 'which is free'}"


def _unit(setups: pl.DataFrame) -> str:
    """The most telling measure of cost that every set-up has."""
    if setups["cost_usd"].sum() and not setups["cost_usd"].has_nulls():
        return "cost_usd"
    return "judgments" if setups.filter(pl.col("judgments") > 0, chars=0).height else "chars"


def _design_effects(fits: pl.DataFrame, setups: pl.DataFrame, answer: tuple[str, ...] | None) -> list[float]:
    """Each set-up's against the answer or else the best, by its first draw."""
    first = fits.filter(draw=0).partition_by(SETUP, as_dict=True)
    best = first[answer or setups.sort(pl.col("error").list.mean()).select(SETUP).row(0)]
    return [
        contrast(first[setup], best, against="").finding.design_effect
        for setup in setups.select(SETUP).rows()
    ]
