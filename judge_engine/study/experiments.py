"""A tidy table for each family of experiments."""

import polars as pl

from judge_engine.errors import NotComputableError
from judge_engine.protocols import evaluation
from judge_engine.protocols.frontier import frontier
from judge_engine.runs import FULL
from judge_engine.study.inputs import Inputs
from judge_engine.study.variants import ABLATIONS, SHARED, Grid

_EXPERIMENT = pl.col("variant").str.split(":").list.first()
_SETUP = ["variant", "judge", "protocol"]
_BUDGETS = (FULL, "items", "fraction", "list_size")


def experiment_tables(
    inputs: Inputs, grid: Grid, fits: pl.DataFrame, notes: list[str]
) -> dict[str, pl.DataFrame]:
    """`fits` are the rows on which error is measured."""
    asked, seed = inputs.study.experiments, inputs.study.task.seed
    full, tables = fits.filter(variant=FULL), {}
    ablated = fits.filter(
        _EXPERIMENT.is_in(ABLATIONS) | (pl.col("variant") == SHARED), pl.col("protocol") != "baseline"
    )
    if ablated.height:
        ablated = ablated.with_columns(pl.col("variant").replace(SHARED, FULL))
        tables["ablations"] = evaluation.compare_variants(ablated, _SETUP, seed=seed)
        tables["ablations_by_domain"] = evaluation.compare_variants(ablated, ["domain", *_SETUP], seed=seed)
    swept = fits.filter(~_EXPERIMENT.is_in([*ABLATIONS, "sensitivity"]), pl.col("variant") != SHARED)
    if swept["variant"].n_unique() > 1:
        tables["sweeps"] = _sweeps(swept, [])
        tables["sweeps_by_domain"] = _sweeps(swept, ["domain"])
    if asked.items or asked.fraction or asked.list_size or len(inputs.judge_names) > 1:
        options = swept.filter(_EXPERIMENT.is_in(_BUDGETS), pl.col("protocol").is_in(inputs.protocols))
        tables["frontier"], tables["frontier_choice"] = frontier(options, margin=asked.margin, seed=seed)
    if inputs.job == "backtest":
        tables |= _target_groups(inputs, full)
    if asked.glm:
        try:
            fitted = evaluation.model_errors(full, seed=seed)
        except NotComputableError as error:
            notes.append(f"glm: {error}")
        else:
            tables |= {f"glm_{name}": getattr(fitted, name) for name in ("ratios", "contrasts", "spreads")}
            notes.append(f"glm: {fitted.convergence}")
    return tables


def _sweeps(fits: pl.DataFrame, by: list[str]) -> pl.DataFrame:
    """Each variant's error and its ratio to the baseline's: the median over draws, and their middle 95%."""
    target = ["domain", "period", "variant", "draw", "model"]
    scored = fits.with_columns(error=(pl.col("prediction") - pl.col("truth")) ** 2).drop_nulls("error")
    baseline = scored.filter(protocol="baseline").select(*target, baseline="error")
    first = pl.struct("domain", "period").is_first_distinct()
    draws = (
        scored.join(baseline, on=target, maintain_order="left")
        .group_by(*by, *_SETUP, "draw", maintain_order=True)
        .agg(
            mse=pl.col("error").mean(),
            ratio=pl.col("error").mean() / pl.col("baseline").mean(),
            cost_usd=pl.when(pl.col("cost_usd").null_count() == 0).then(
                pl.col("cost_usd").filter(first).sum()
            ),
            chars=pl.col("chars").filter(first).sum(),
        )
    )
    bands = (
        pl.col(name).quantile(quantile, "linear").alias(name + end)
        for name in ("mse", "ratio")
        for end, quantile in (("", 0.5), ("_low", 0.025), ("_high", 0.975))
    )
    return (
        draws.group_by(*by, *_SETUP, maintain_order=True)
        .agg(*bands, pl.col("cost_usd", "chars").mean(), draws=pl.len())
        .select(
            _EXPERIMENT.alias("experiment"), pl.col("variant").str.extract(":(.*)").alias("value"), pl.all()
        )
    )


def _target_groups(inputs: Inputs, full: pl.DataFrame) -> dict[str, pl.DataFrame]:
    by, tables, groups = ["judge", "protocol"], {}, []
    full = evaluation.above_best(full, inputs.tasks.tasks)
    for name in inputs.study.experiments.groups:
        rows, column = full, str(name)
        if name == "above_best":
            column = "above_best_bin"
            tables["error_slope"] = evaluation.error_slope(full, name, by)
        elif inputs.models is not None:
            rows = full.join(inputs.models.select("model", name).drop_nulls().unique("model"), on="model")
        else:
            continue
        compared = evaluation.compare_targets(rows, column, by).rename({column: "value"})
        groups.append(compared.select(pl.lit(name).alias("group"), pl.all()).cast({"value": pl.String}))
    return tables | ({"target_groups": pl.concat(groups)} if groups else {})
