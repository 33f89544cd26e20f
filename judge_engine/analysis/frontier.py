"""Error against cost over set-ups, and the cheapest one that is nearly as good as the best."""

import numpy as np
import polars as pl

from judge_engine.analysis.evaluation import SETUP
from judge_engine.analysis.sweeps import errors, spending
from judge_engine.runs.schema import FULL
from judge_engine.stats.arrays import Floats
from judge_engine.stats.significance import RESAMPLES

_AMOUNTS = {"cost_usd": "${:,.2f}", "chars": "{:,.0f} characters read", "judgments": "{:,.0f} judgments"}
_MIN_MODELS = 4


def frontier(fits: pl.DataFrame, *, margin: float, seed: int = 0) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Each set-up's mean squared error and cost from an empty cache; and the one row to choose.

    `fits` are as in `sweeps`. Only set-ups that ran on every task take part. Bands resample the models.
    Choosing and scoring on the same models flatters the choice. `optimism` says by how much: the choice
    is made again on each resample, and scored on the models which that resample left out.
    """
    by_model = errors(fits).group_by(*SETUP, "model").agg(pl.col("error").mean()).sort("model")
    setups = spending(fits).join(by_model.group_by(SETUP).agg("error"), on=SETUP)
    repeated = (pl.col("protocol") == "baseline") & (pl.col("variant") != FULL)
    setups = setups.filter(~repeated, pl.col("tasks") == pl.col("tasks").max())
    unit = _unit(setups)
    setups = setups.sort(unit, *SETUP)
    cost, error = setups[unit].to_numpy(), np.array(setups["error"].to_list())

    models = error.shape[1]
    weights = np.random.default_rng(seed).multinomial(models, np.full(models, 1 / models), RESAMPLES) / models
    mse, resampled = error.mean(axis=1), weights @ error.T
    low, high = np.quantile(resampled, [0.025, 0.975], axis=0)
    beaten = ((cost[:, None] <= cost) & (mse[:, None] < mse)).any(axis=0)
    table = setups.select(
        *SETUP, cost=unit, unit=pl.lit(unit), mse=mse, mse_low=low, mse_high=high, efficient=~beaten
    )

    pick, best = _cheapest(mse, cost, margin), int(mse.argmin())
    words = f"The cheapest set-up within {margin:.0%} of the lowest error is {_describe(table, pick)}."
    if pick != best:
        words += f" The lowest is {_describe(table, best)}."
    optimism = None
    if models >= _MIN_MODELS:
        picks = [_cheapest(draw, cost, margin) for draw in resampled]
        optimism = max(float(error[picks][weights == 0].mean() - mse[pick]), 0)
    words += " Choosing and scoring on the same models flatters the choice" + (
        f", and {models} are too few to say how much."
        if optimism is None
        else f": on others than these {models}, expect an error nearer {mse[pick] + optimism:.3g}."
    )
    return table, table[pick].with_columns(
        margin=margin, optimism=pl.lit(optimism, pl.Float64), advice=pl.lit(words)
    )


def _unit(setups: pl.DataFrame) -> str:
    """The most telling measure of cost that every set-up has."""
    if setups["cost_usd"].sum() and not setups["cost_usd"].has_nulls():
        return "cost_usd"
    return "judgments" if setups.filter(pl.col("judgments") > 0, chars=0).height else "chars"


def _cheapest(mse: Floats, cost: Floats, margin: float) -> int:
    close = np.flatnonzero(mse <= mse.min() * (1 + margin))
    return int(close[np.lexsort((mse[close], cost[close]))[0]])


def _describe(table: pl.DataFrame, row: int) -> str:
    setup = table.row(row, named=True)
    judge = f" with judge {setup['judge']}" * bool(setup["judge"])
    amount = _AMOUNTS[setup["unit"]].format(setup["cost"])
    return f"{setup['protocol']}{judge} ({setup['variant']}), at an error of {setup['mse']:.3g} for {amount}"
