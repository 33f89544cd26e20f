"""Capability numbers from public benchmark scores, or from a published index."""

from collections.abc import Mapping
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np
import polars as pl
import scipy

from judge_engine.errors import InputError, suggest
from judge_engine.io.tables import Column, Source, place, read_table
from judge_engine.stats.arrays import Floats, Integers
from judge_engine.stats.benchmark_curves import fit_curves
from judge_engine.stats.threads import one_thread
from judge_engine.tasks.roster import note

MAX_BENCHMARKS = 1000
"""Each step of the fit factors a matrix of twice as many rows."""

_MODEL = Column("text", nullable=True, aliases=("model_version", "model_name", "name"))
_BENCHMARK = ("dataset", "task", "eval")
_SCORES = {
    "model": _MODEL,
    "benchmark": Column("text", aliases=_BENCHMARK),
    "score": Column("number", nullable=True, aliases=("performance", "accuracy", "value")),
}
_INDEX = {
    "model": _MODEL,
    "capability": Column(
        "number",
        nullable=True,
        aliases=("eci", "eci_score", "intelligence_index", "arena_score", "rating", "elo", "score", "index"),
    ),
    "capability_se": Column("number", required=False, aliases=("se", "stderr", "standard_error")),
    "low": Column("number", required=False, aliases=("ci_low", "rating_lower", "rating_q025")),
    "high": Column("number", required=False, aliases=("ci_high", "rating_upper", "rating_q975")),
    "eci_low": Column("number", required=False, aliases=("eci_ci_low",)),
    "eci_high": Column("number", required=False, aliases=("eci_ci_high",)),
    "release_date": Column("date", required=False, aliases=("date",)),
}
_INTERVALS = {"": 0.95, "eci_": 0.90}
"""What the interval under each prefix covers. Epoch AI publishes 90% intervals."""


@dataclass(frozen=True, slots=True)
class Capabilities:
    models: pl.DataFrame
    """`model, capability, capability_se`, strongest first, and the number of `benchmarks` behind each."""
    benchmarks: pl.DataFrame
    """`benchmark, difficulty, slope, models`: score = sigmoid(slope · (capability − difficulty))."""
    notes: list[str]


def capability(scores: Source, *, anchors: Mapping[str, float] | None = None) -> Capabilities:
    """Fit one scale to a file or frame of `model, benchmark, score`, which may be sparse.

    Capabilities have mean 0 and standard deviation 1, unless `anchors` gives those of two models. Of a
    model's several scores on one benchmark, the best counts.
    """
    notes: list[str] = []
    table = _linked(_read_scores(scores, notes), notes)
    models, benchmarks = (table.group_by(name).len().sort(name) for name in ("model", "benchmark"))
    if models.height < 2 or table.select(pl.col("score").n_unique().over("benchmark").max()).item() < 2:
        raise InputError(f"{place(scores)} has no benchmark on which two models differ. Add more scores.")
    if benchmarks.height > MAX_BENCHMARKS:
        raise InputError(
            f"{place(scores)} has {benchmarks.height:,} benchmarks, and at most {MAX_BENCHMARKS:,} can be "
            "fitted. Give each benchmark's mean score, not its items."
        )
    with one_thread():
        fitted = fit_curves(*_numbers(table), table["score"].to_numpy())
    curves, se = fitted.rescaled(*_units(models["model"].to_list(), fitted.capability, anchors))
    return Capabilities(
        models.select("model", capability=curves.capability, capability_se=se, benchmarks="len").sort(
            "capability", descending=True, maintain_order=True
        ),
        benchmarks.select("benchmark", difficulty=curves.difficulty, slope=curves.slope, models="len"),
        notes,
    )


def read_capabilities(source: Source) -> tuple[pl.DataFrame, list[str]]:
    """`model, capability, capability_se, release_date` from an index or from benchmark scores, and notes."""
    named = read_table(source, {"model": _MODEL, "benchmark": Column("text", False, aliases=_BENCHMARK)})
    if named["benchmark"].drop_nulls().n_unique() > 1:
        fitted = capability(source)
        return fitted.models.drop("benchmarks").with_columns(release_date=pl.lit(None, pl.Date)), fitted.notes
    from_intervals = [
        (pl.col(f"{prefix}high") - pl.col(f"{prefix}low")).abs() / (2 * NormalDist().inv_cdf(0.5 + level / 2))
        for prefix, level in _INTERVALS.items()
    ]
    index = read_table(source, _INDEX).drop_nulls(["model", "capability"])
    repeated = index.filter(pl.col("capability").n_unique().over("model") > 1)["model"]
    best = index.sort("capability", descending=True).unique("model", keep="first", maintain_order=True)
    return (
        best.select("model", "capability", pl.coalesce("capability_se", *from_intervals), "release_date"),
        note("Listed more than once in the index, so the highest figure counts", set(repeated)),
    )


def _read_scores(source: Source, notes: list[str]) -> pl.DataFrame:
    rows = read_table(source, _SCORES)
    table = rows.drop_nulls(["model", "score"])
    if table.height < rows.height:
        notes.append(f"Rows without a model or a score are left out: {rows.height - table.height:,}.")
    for line, score in (
        table.filter(~pl.col("score").is_between(0, 100)).select("line", "score").head(1).rows()
    ):
        raise InputError(
            f"{place(source, line)}: the score is {score:g}. Give a share from 0 to 1, or a percentage."
        )
    is_percent = pl.col("score").max().over("benchmark") > 1
    percentages, shares = table.filter(is_percent), table.filter(~is_percent & (pl.col("score") > 0))
    if percentages.height and shares.height:
        raise InputError(
            f"{place(source)} has scores above 1 for {percentages['benchmark'][0]!r}, but none for "
            f"{shares['benchmark'][0]!r}. Write every score as a share from 0 to 1, or with a % sign."
        )
    best = pl.col("score").max() / (100 if percentages.height else 1)
    return table.group_by("model", "benchmark").agg(best).sort("model", "benchmark")


def _linked(table: pl.DataFrame, notes: list[str]) -> pl.DataFrame:
    """The scores of the largest set of models that shared benchmarks link."""
    shared = table.filter(pl.len().over("benchmark") > 1)
    if shared.height:
        model, benchmark = _numbers(shared)
        took = scipy.sparse.csr_array((np.ones(len(model)), (model, benchmark)))
        links = scipy.sparse.block_array([[None, took], [took.T, None]])
        group = scipy.sparse.csgraph.connected_components(links)[1][: took.shape[0]]
        shared = shared.filter(group[model] == np.bincount(group).argmax())
    notes += note("Left out, sharing no benchmark with the rest", set(table["model"]) - set(shared["model"]))
    return shared


def _numbers(table: pl.DataFrame) -> tuple[Integers, Integers]:
    model, benchmark = table.select(pl.col("model", "benchmark").rank("dense").cast(pl.Int64) - 1)
    return model.to_numpy(), benchmark.to_numpy()


def _units(
    models: list[str], fitted: Floats, anchors: Mapping[str, float] | None
) -> tuple[Floats, Floats, float, float]:
    """The arguments of `Curves.rescaled`."""
    if not anchors:
        spread = fitted - fitted.mean()
        return np.full(len(models), 1 / len(models)), spread / (len(models) * spread.std()), 0, 1
    for model in anchors:
        if model not in models:
            raise InputError(f"The anchor {model!r} has no fitted capability. {suggest(model, models)}")
    if len(anchors) != 2 or len(set(anchors.values())) != 2 or not np.isfinite([*anchors.values()]).all():
        raise InputError("Anchors set the scale's origin and unit. Give two models, with different numbers.")
    weaker, stronger = sorted(anchors, key=anchors.__getitem__)
    origin, end = (np.equal(models, model).astype(np.float64) for model in (weaker, stronger))
    if (end - origin) @ fitted < 1e-6:
        raise InputError(
            f"The scores do not put {stronger!r} above {weaker!r}. Choose anchors further apart."
        )
    return origin, end - origin, anchors[weaker], anchors[stronger] - anchors[weaker]
