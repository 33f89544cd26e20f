"""How good the predictions were, in a backtest.

Every function takes predictions with the columns `domain, period, variant, judge, protocol, model,
prediction, low, high, scale, dof, truth`, one row for each value of the first six, and skips rows without a
truth. The unit of every test is the target model: within a group, its rows from several domains are averaged
first.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import permutations
from typing import TYPE_CHECKING

import numpy as np
import polars as pl
import scipy

from judge_engine.analysis.dependence import design_effect
from judge_engine.analysis.frames import Row, arrays, interval, named, summarise
from judge_engine.errors import NotComputableError
from judge_engine.runs.schema import FULL
from judge_engine.stats.arrays import Floats
from judge_engine.stats.findings import Finding
from judge_engine.stats.significance import (
    Interval,
    bootstrap_ratio,
    mean_test,
    permutation_p,
    slope_test,
    student_log_density,
    two_sample_test,
)
from judge_engine.tasks.task import Task

if TYPE_CHECKING:
    from judge_engine.stats.nuts import Convergence

SETUP = ("variant", "judge", "protocol")
TARGET = ("domain", "period", "model")
_PAIRED = "Paired t-test"


def evaluate(predictions: pl.DataFrame, by: Sequence[str] = SETUP, *, seed: int = 0) -> pl.DataFrame:
    """Each group's error, and how it compares with `baseline` on the same targets in the same variant.

    Columns: `n` targets; `mse`, its `ratio` to the baseline's and its paired `difference` from it; `llr`, the
    mean log ratio of the predictive densities at the truth; `coverage` and mean `width` of the intervals. The
    first four have `_low` and `_high`, and `difference` and `llr` have `_p`.
    """
    scored = _scored(predictions)
    scored = _beside(scored, scored.filter(protocol="baseline"), on=[*TARGET, "variant"]).with_columns(
        llr=pl.col("log_density") - pl.col("other_log_density"),
        covered=pl.col("truth").is_between("low", "high"),
        width=pl.col("high") - pl.col("low"),
    )

    def row(targets: pl.DataFrame) -> Row:
        mse, low, high, _ = mean_test(*arrays(targets, "error"))
        return (
            *(targets.height, mse, max(low, 0), high),
            *_against_other(targets, seed),
            *mean_test(*arrays(targets, "llr")),
            *targets.select("covered", "width").mean().row(0),
        )

    columns = ["n", *named("mse", p=False), *_COMPARISON, *named("llr"), "coverage", "width"]
    targets = _by_target(scored, by, "error", "paired_error", "other_error", "llr", "covered", "width")
    return summarise(targets, by, columns, row)


def compare_variants(predictions: pl.DataFrame, by: Sequence[str] = SETUP, *, seed: int = 0) -> pl.DataFrame:
    """Each variant against `full`, with the same judge and protocol, on the targets that both predicted.

    Columns: `n, mse, full_mse`, and `ratio` and `difference` as in `evaluate`. By the
    `design_effect`, the report widens that test.
    """
    scored = _scored(predictions)
    others, full = scored.filter(pl.col("variant") != FULL), scored.filter(variant=FULL)
    paired = _beside(others, full, on=[*TARGET, "judge", "protocol"]).drop_nulls("other_error")

    def row(group: pl.DataFrame) -> Row:
        targets = _by_target(group, [], "paired_error", "other_error")
        errors = targets.select("paired_error", "other_error").mean().row(0)
        return targets.height, *errors, *_against_other(targets, seed), design_effect(group)

    return summarise(paired, by, ["n", "mse", "full_mse", *_COMPARISON, "design_effect"], row)


@dataclass(frozen=True, slots=True)
class Contrast:
    """Two ways to predict, on the targets that both predicted."""

    mse: float
    other_mse: float
    finding: Finding
    """Of the first's squared error minus the other's."""


def contrast(own: pl.DataFrame, other: pl.DataFrame, *, against: str) -> Contrast:
    """Each frame holds one set-up's predictions, and `against` names the other's in words."""
    paired = _beside(_scored(own), _scored(other), on=list(TARGET))
    errors, others = arrays(
        _by_target(paired, [], "paired_error", "other_error"), "paired_error", "other_error"
    )
    finding = Finding(
        estimate=mean_test(errors - others),
        test=_PAIRED,
        against=against,
        n=len(errors),
        unit="model",
        design_effect=design_effect(paired),
    )
    return Contrast(mean_test(errors).value, mean_test(others).value, finding)


def findings(compared: pl.DataFrame, *, against: str) -> list[Finding]:
    """Rows of `compare_variants` that answer one question together, and so share the level."""
    return [
        Finding(
            estimate=interval(row, "difference"),
            test=_PAIRED,
            against=against,
            n=row["n"],
            unit="model",
            among=compared.height,
            design_effect=row.get("design_effect", 1.0),
        )
        for row in compared.to_dicts()
    ]


def coverage(predictions: pl.DataFrame) -> Finding:
    """The share of intervals that hold the truth, and the chance of so few if each did 95% of the time."""
    missed = predictions.with_columns(missed=~pl.col("truth").is_between("low", "high"))
    (misses,) = arrays(_by_target(missed, [], "missed"), "missed")
    # The binomial tail, in a form that takes a model which missed in only some of its domains.
    p = scipy.special.betainc(misses.sum(), len(misses) - misses.sum() + 1, 0.05) if misses.any() else 1
    estimate = Interval(float(1 - misses.mean()), p=float(p))
    return Finding(
        estimate=estimate, test="Binomial test", against="95%", n=len(misses), unit="model", null=0.95
    )


def compare_targets(predictions: pl.DataFrame, column: str, by: Sequence[str] = SETUP) -> pl.DataFrame:
    """The error for each kind of target that `column` tells apart, such as `reasoning` or `above_best_bin`.

    Columns: `n`, `mse`, `bias` (prediction minus truth), and the `difference` in squared error from all other
    targets, by Welch's test. Squared errors are skewed, so the report goes by `permutation_p`.
    """
    targets = _by_target(_scored(predictions).drop_nulls(column), [*by, column], "error", "miss")
    kinds = targets.select(kind=pl.col(column).unique())
    crossed = targets.rename({column: "own"}).join(kinds.rename({"kind": column}), how="cross")

    def row(group: pl.DataFrame) -> Row:
        inside = (group["own"] == group[column]).to_numpy()
        error, miss = arrays(group, "error", "miss")
        mse, low, high, _ = mean_test(error[inside])
        difference = two_sample_test(error[inside], error[~inside])
        return (
            int(inside.sum()),
            mse,
            max(low, 0),
            high,
            *mean_test(miss[inside]),
            *difference,
            permutation_p(error, inside),
        )

    columns = ["n", *named("mse", p=False), *named("bias"), *named("difference"), "permutation_p"]
    return summarise(crossed, [*by, column], columns, row).filter(pl.col("n") > 0)


def above_best(predictions: pl.DataFrame, tasks: Iterable[Task]) -> pl.DataFrame:
    """Add `above_best`, the truth minus the best reference's, and `above_best_bin`, its quartile (1–4)."""
    rows = [
        (task.domain, task.period, task.as_given(task.capability).max()) for task in tasks if task.references
    ]
    best = pl.DataFrame(rows, {"domain": pl.String, "period": pl.String, "best": pl.Float64}, orient="row")
    gaps = predictions.join(best, on=["domain", "period"], how="left", maintain_order="left")
    place = pl.col("above_best").rank("dense")
    gaps = gaps.with_columns(above_best=pl.col("truth") - pl.col("best")).drop("best")
    return gaps.with_columns(above_best_bin=1 + 4 * (place - 1) // place.max())


def error_slope(
    predictions: pl.DataFrame, column: str = "above_best", by: Sequence[str] = SETUP
) -> pl.DataFrame:
    """How squared error grows with a numeric column: `n` and `slope`, with its interval and test."""
    targets = _by_target(_scored(predictions).drop_nulls(column), by, column, "error")
    return summarise(
        targets, by, ["n", *named("slope")], lambda g: (g.height, *slope_test(*arrays(g, column, "error")))
    )


@dataclass(frozen=True, slots=True, kw_only=True)
class ErrorModel:
    """Posterior medians with 95% intervals, as `value, low, high`."""

    ratios: pl.DataFrame
    """By `judge, protocol, domain`: error over the baseline's. The pooled ratio has a null domain."""
    contrasts: pl.DataFrame
    """By `judge, protocol, other_judge, other_protocol, domain`: error over the other's."""
    spreads: pl.DataFrame
    """By `judge, protocol`: the standard deviation of the log ratio between domains."""
    convergence: "Convergence"


def model_errors(
    predictions: pl.DataFrame, *, variant: str = FULL, draws: int = 2000, seed: int = 0
) -> ErrorModel:
    """Fit the hierarchical Gamma model of `stats.glm` to one variant. Needs the `bayes` extra."""
    from judge_engine.stats.glm import fit_gamma_glm

    scored = _scored(predictions).filter(variant=variant).sort(*TARGET, "protocol", "judge")
    arms = scored.filter(pl.col("protocol") != "baseline").select("judge", "protocol").unique().sort(pl.all())
    if arms.is_empty() or "baseline" not in scored["protocol"]:
        raise NotComputableError(
            f"The error model needs baseline and another protocol in {variant!r}, with truth."
        )
    codes = scored.join(
        arms.with_row_index("arm", 1), on=["judge", "protocol"], how="left", maintain_order="left"
    )
    codes = codes.select(
        pl.col("arm").fill_null(0),
        pl.col("domain").rank("dense") - 1,
        target=pl.struct(TARGET).rank("dense") - 1,
    )
    fit = fit_gamma_glm(
        scored["error"].to_numpy(), *codes.to_numpy().astype(np.intp).T, draws=draws, seed=seed
    )

    domains = [None, *scored["domain"].unique().sort()]
    effects = np.concatenate([fit.pooled[..., None], fit.by_domain], axis=2)
    numbered, places = list(enumerate(arms.rows())), list(enumerate(domains))
    return ErrorModel(
        ratios=_posterior(
            ["judge", "protocol", "domain"],
            (((*arm, domain), np.exp(effects[:, p, d])) for p, arm in numbered for d, domain in places),
        ),
        contrasts=_posterior(
            ["judge", "protocol", "other_judge", "other_protocol", "domain"],
            (
                ((*arm, *other, domain), np.exp(effects[:, p, d] - effects[:, q, d]))
                for (p, arm), (q, other) in permutations(numbered, 2)
                for d, domain in places
            ),
        ),
        spreads=_posterior(["judge", "protocol"], ((arm, fit.spread[:, p]) for p, arm in numbered)),
        convergence=fit.convergence,
    )


def _posterior(keys: list[str], draws: Iterable[tuple[Row, Floats]]) -> pl.DataFrame:
    schema = dict.fromkeys(keys, pl.String) | dict.fromkeys(["value", "low", "high"], pl.Float64)
    rows = [(*key, *np.quantile(values, [0.5, 0.025, 0.975]).tolist()) for key, values in draws]
    return pl.DataFrame(rows, schema, orient="row")


def _scored(predictions: pl.DataFrame) -> pl.DataFrame:
    numbers = ["truth", "prediction", "low", "high", "dof"]
    known = predictions.cast(dict.fromkeys(numbers, pl.Float64)).drop_nulls(numbers[:2])
    truth, prediction, low, high, dof = (known[name].to_numpy() for name in numbers)
    # On a bounded scale the two sides of an interval differ, so each has its own spread.
    scale = np.abs(np.where(truth > prediction, high, low) - prediction) / scipy.special.stdtrit(dof, 0.975)
    density = student_log_density(truth, prediction, scale, dof)
    miss = pl.col("prediction") - pl.col("truth")
    return known.with_columns(miss=miss, error=miss**2, log_density=pl.Series(density).fill_nan(None))


def _beside(scored: pl.DataFrame, other: pl.DataFrame, on: list[str]) -> pl.DataFrame:
    """Each row with the matching row of `other`. `paired_error` is its error where it has a match."""
    other = other.select(*on, other_miss="miss", other_error="error", other_log_density="log_density")
    joined = scored.join(other, on=on, how="left", validate="m:1", nulls_equal=True)
    return joined.with_columns(paired_error=pl.when(pl.col("other_error").is_not_null()).then("error"))


def _by_target(scored: pl.DataFrame, by: Sequence[str], *columns: str) -> pl.DataFrame:
    keys = list(dict.fromkeys([*by, "model"]))
    # Sorted, so that a seed resamples the same targets whatever order the rows came in.
    return scored.group_by(keys).agg(pl.col(columns).mean()).sort(keys)


_COMPARISON = [*named("ratio", p=False), *named("difference")]


def _against_other(targets: pl.DataFrame, seed: int) -> Row:
    own, other = arrays(targets, "paired_error", "other_error")
    return *bootstrap_ratio(own, other, seed=seed)[:3], *mean_test(own - other)
