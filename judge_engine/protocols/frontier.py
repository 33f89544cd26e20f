"""Error against cost over set-ups, and the cheapest one that is nearly as good as the best."""

import numpy as np
import polars as pl

from judge_engine.stats.irt import Floats

_SETUP = ["variant", "judge", "protocol"]
_RESAMPLES = 2000
_MIN_MODELS = 4


def frontier(fits: pl.DataFrame, *, margin: float, seed: int = 0) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Each set-up's mean squared error and cost from an empty cache; and one row on which to choose.

    Cost is in dollars, or in characters read where the judges have no price. Bands resample the models.
    Choosing and scoring on the same models flatters the choice. `optimism` is Efron's bootstrap estimate of
    how much: the choice is made again on each resample, and scored both there and on all the models.
    """
    unit = "cost_usd" if fits["cost_usd"].sum() and not fits["cost_usd"].has_nulls() else "chars"
    scored = fits.with_columns(error=(pl.col("prediction") - pl.col("truth")) ** 2).drop_nulls("error")
    # A set-up that leaves some models unpredicted could look good by missing the hard ones.
    cells = pl.struct("domain", "period", "model").n_unique()
    scored = scored.filter(cells.over(_SETUP) == cells)
    if scored.is_empty():
        return pl.DataFrame(), pl.DataFrame()
    costs = scored.group_by(*_SETUP, "domain", "period", "draw").agg(pl.col(unit).first())
    costs = costs.group_by(*_SETUP, "domain", "period").agg(pl.col(unit).mean())
    costs = costs.group_by(_SETUP).agg(cost=pl.col(unit).sum()).sort("cost", *_SETUP)
    by_model = scored.group_by(*_SETUP, "model").agg(pl.col("error").mean()).sort("model")
    lists = by_model.group_by(_SETUP).agg("error")
    errors = np.array(costs.join(lists, on=_SETUP, maintain_order="left")["error"].to_list())

    models, cost = errors.shape[1], costs["cost"].to_numpy()
    weights = (
        np.random.default_rng(seed).multinomial(models, np.full(models, 1 / models), _RESAMPLES) / models
    )
    mse, resampled = errors.mean(axis=1), weights @ errors.T
    low, high = np.quantile(resampled, [0.025, 0.975], axis=0)
    efficient = [not np.any((cost <= own) & (mse < error)) for own, error in zip(cost, mse, strict=True)]
    table = costs.with_columns(
        unit=pl.lit(unit), mse=mse, mse_low=low, mse_high=high, efficient=pl.Series(efficient)
    )

    pick, best = _cheapest(mse, cost, margin), int(mse.argmin())
    picks = [_cheapest(draw, cost, margin) for draw in resampled]
    optimism = float(np.mean(mse[picks] - resampled[range(_RESAMPLES), picks]))
    words = f"The cheapest set-up within {margin:.0%} of the lowest error is {_describe(table, pick)}."
    if pick != best:
        words += f" The lowest is {_describe(table, best)}."
    if models >= _MIN_MODELS:
        words += (
            f" It was chosen and scored on the same {models} models, which flatters it: "
            f"on new ones, expect an error nearer {mse[pick] + max(optimism, 0):.3g}."
        )
    return table, table[pick].with_columns(margin=margin, optimism=optimism, advice=pl.lit(words))


def _cheapest(mse: Floats, cost: Floats, margin: float) -> int:
    close = np.flatnonzero(mse <= mse.min() * (1 + margin))
    return int(close[np.lexsort((mse[close], cost[close]))[0]])


def _describe(table: pl.DataFrame, row: int) -> str:
    setup = table.row(row, named=True)
    judge = f" with judge {setup['judge']}" * bool(setup["judge"])
    amount = (
        f"${setup['cost']:,.2f}" if setup["unit"] == "cost_usd" else f"{setup['cost']:,.0f} characters read"
    )
    return f"{setup['protocol']}{judge} ({setup['variant']}), at an error of {setup['mse']:.3g} for {amount}"
