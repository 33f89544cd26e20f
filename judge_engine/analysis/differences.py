"""Which of two models is ahead, by how much, and whether that is settled.

Two intervals may overlap although the difference is clear, since much of their error is shared: the same
items, the same opponents, the same references. So every such claim rests on the difference's own interval.
"""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations, pairwise

import numpy as np
import polars as pl

from judge_engine.analysis.selection import USABLE
from judge_engine.protocols.comparisons import LISTWISE, PAIRWISE
from judge_engine.protocols.evidence import games_of
from judge_engine.protocols.portfolio import FEWEST_ATTEMPTS, FOLDS, MOST_ATTEMPTS
from judge_engine.runs.reader import Run
from judge_engine.runs.schema import FULL, JUDGMENTS
from judge_engine.stats.arrays import Floats, Integers
from judge_engine.stats.bootstrap import StrengthFit
from judge_engine.stats.bounds import Bounds
from judge_engine.stats.bradley_terry import components
from judge_engine.stats.differences import Differences, prediction_covariance, variance_between
from judge_engine.tasks.extension import frozen_tasks
from judge_engine.tasks.items import ITEM, distinct_models
from judge_engine.tasks.task import Task

Pair = tuple[str, str]

RANKED = pl.col("kind").is_in([*PAIRWISE, *LISTWISE])
ITEMS_FOR_FOLDS = FOLDS * FEWEST_ATTEMPTS
"""With fewer, the folds of a portfolio study share items."""
ALL_PAIRS_UP_TO = 60
"""Among more models, the table holds the leader against each, and each against the next."""
COLUMNS = {
    **dict.fromkeys(("domain", "period", "judge", "model", "other"), pl.String()),
    **dict.fromkeys(("difference", "low", "high", "chance_better"), pl.Float64()),
    "verdict": pl.String(),
    "items": pl.Int64(),
    "more_items": pl.Float64(),
}


@dataclass(frozen=True, slots=True, kw_only=True)
class Estimates:
    """Models on one scale, with the covariance of their errors."""

    models: Sequence[str]
    value: Floats
    covariance: Floats
    """NaN between models that are not on the same scale."""
    sampling: Floats
    """The part of the covariance that more items would remove. NaN where the run cannot tell."""
    dof: Floats
    items: Floats
    most_items: float = np.inf
    log_odds: bool = False
    bounds: Bounds | None = None
    judged: "Estimates | None" = None
    """Beside predictions, what the judge says before that is put on the scale of capability."""

    def between(self, pairs: Sequence[Pair]) -> Differences:
        one, other = self._numbers(pairs)
        variance = variance_between(self.covariance, one, other)
        return Differences(
            value=np.where(
                np.isnan(self.covariance[one, other]), np.nan, self.value[one] - self.value[other]
            ),
            se=np.sqrt(variance),
            dof=np.minimum(self.dof[one], self.dof[other]),
            items=np.minimum(self.items[one], self.items[other]),
            sampling=np.minimum(variance_between(self.sampling, one, other), variance),
            most_items=self.most_items,
            log_odds=self.log_odds,
            bounded=self.bounds and (self.value[other], self.bounds),
        )

    def usual_pairs(self) -> list[Pair]:
        """The model that is ahead comes first."""
        order = [self.models[n] for n in np.argsort(-self.value.round(9), kind="stable")]
        if len(order) <= ALL_PAIRS_UP_TO:
            return list(combinations(order, 2))
        return [*((order[0], model) for model in order[1:]), *pairwise(order[1:])]

    def _numbers(self, pairs: Sequence[Pair]) -> Integers:
        number = {model: n for n, model in enumerate(self.models)}
        return np.array([[number[pair[side]] for pair in pairs] for side in (0, 1)], np.int64)


Scales = Iterator[tuple[dict[str, str], Estimates]]
"""Estimates, each with its `domain, period, judge`."""


def strength_estimates(judgments: pl.DataFrame, models: Sequence[str] | None = None) -> Estimates:
    """Bradley-Terry strengths, from judgments with `benchmark, item_id, models, ranks`."""
    models = models or distinct_models(judgments)
    value, items = np.full((2, len(models)), np.nan)
    covariance = np.full((len(models), len(models)), np.nan)
    if judgments.height:
        games = games_of(judgments, models)
        component = components(games.wins)
        for label in np.flatnonzero(np.bincount(component) > 1):
            members = component == label
            fit = StrengthFit(games.among(members))
            value[members], items[members] = fit.strength, fit.items
            covariance[np.ix_(members, members)] = fit.covariance()
    dof = np.where(items > 1, items - 1, np.nan)
    return Estimates(
        models=models,
        value=value,
        covariance=covariance,
        sampling=covariance,
        dof=dof,
        items=items,
        log_odds=True,
    )


def prediction_estimates(task: Task, predictions: pl.DataFrame, judgments: pl.DataFrame) -> Estimates:
    """The references at their known capability, and the targets' Student-t `prediction, scale, dof`.

    Any protocol's predictions will do. The `judgments`, from `side_by_side`, show how much of the error is
    the luck of the items.
    """
    targets = pl.DataFrame({"model": task.targets}).join(
        predictions, on="model", how="left", maintain_order="left"
    )
    prediction, scale, dof = (targets[name].to_numpy() for name in ("prediction", "scale", "dof"))
    prediction = task.as_fitted(prediction)
    known, size = len(task.references), len(task.models)
    capability = np.array(task.capability)
    covariance = np.zeros((size, size))
    covariance[:known, :known] = np.diag(np.square(task.capability_se or [0.0] * known))
    covariance[known:, known:] = prediction_covariance(prediction, scale, capability)
    value = np.concatenate([capability, prediction])

    is_estimated = "portfolio" in judgments["kind"]
    judged = (
        portfolio_estimates(task, judgments) if is_estimated else strength_estimates(judgments, task.models)
    )
    signal = judged.value
    both = np.isfinite(value + signal)
    tracked = both.sum() > 1 and np.ptp(signal[both]) > 1e-9
    slope = np.polyfit(signal[both], value[both], 1)[0] if tracked else np.nan
    is_target = np.arange(size) >= known
    return Estimates(
        models=task.models,
        value=value,
        covariance=covariance,
        sampling=np.where(np.outer(is_target, is_target), slope**2 * judged.covariance, 0),
        dof=np.concatenate([np.full(known, np.inf), dof]),
        items=np.full(size, float(len(task.observed))),
        most_items=judged.most_items,
        bounds=task.bounds,
        judged=judged,
    )


def portfolio_estimates(task: Task, judgments: pl.DataFrame) -> Estimates:
    """Each model's mean over its folds, with the spread between folds pooled over the models.

    Judges and repeats read the same attempts, so they are averaged first. The spread is unknown where the
    folds read the same items, as they do from notes or from very few.
    """
    shown = judgments.select("judge", "group", "models", "estimates").explode("models", "estimates")
    shown = shown.drop_nulls("estimates")
    # A reference is hidden in one fold, which every extension of the run repeats.
    is_target = pl.col("models").is_in(task.targets)
    fold = pl.when(is_target).then(pl.col("group").rank("dense").over("judge", "models"))
    estimate = pl.col("estimates")
    folds = shown.group_by("models", fold, maintain_order=True).agg(estimate.mean())
    means = folds.group_by("models").agg(
        value=estimate.mean(), n=pl.len(), squares=estimate.var(0) * pl.len()
    )
    own = pl.DataFrame({"models": task.models}).join(means, on="models", how="left", maintain_order="left")
    independent = len(task.observed) >= ITEMS_FOR_FOLDS and not judgments["from_notes"].any()
    value, count, squares = (own[name].to_numpy() for name in ("value", "n", "squares"))
    dof = np.nansum(count - 1) * independent or np.nan
    # Estimates are whole numbers. One more point of spread keeps those that all agree from looking certain.
    covariance = np.diag((np.nansum(squares) + 1) / dof / count)
    return Estimates(
        models=task.models,
        value=value,
        covariance=covariance,
        sampling=covariance,
        dof=np.full(own.height, dof),
        items=np.full(own.height, float(len(task.observed))),
        most_items=FOLDS * MOST_ATTEMPTS,
    )


def side_by_side(judgments: pl.LazyFrame, domain: str, period: str) -> pl.LazyFrame:
    """A task's usable judgments that rank or else estimate several models, on their whole transcripts."""
    own = judgments.filter(USABLE, domain=domain, period=period, variant=FULL)
    own = own.with_columns(from_notes=(pl.col("kind") == "notes").any())
    own = own.filter(RANKED | ((pl.col("kind") == "portfolio") & ~RANKED.any()))
    return own.select("id", "judge", "kind", "group", "from_notes", *ITEM, "models", "ranks", "estimates")


def scales(tasks: Iterable[Task], judgments: pl.LazyFrame, predictions: pl.DataFrame | None = None) -> Scales:
    """Each task's estimates: those of the headline fits in `predictions`, or else each judge's strengths."""
    for task in tasks:
        where = {"domain": task.domain, "period": task.period}
        shown = side_by_side(judgments, **where).drop("id").collect()
        if not task.references:
            for (judge,), own in sorted(shown.partition_by("judge", as_dict=True).items()):
                yield where | {"judge": str(judge)}, strength_estimates(own, task.models)
        elif (
            predictions is not None
            and (own := predictions.filter(**where, variant=FULL, role="target")).height
        ):
            yield where | {"judge": own["judge"][0]}, prediction_estimates(task, own, shown)


def scales_of(run: Run, among: Collection[str] = ()) -> Scales:
    """Those of a Rank or Predict run's tasks that have every model of `among`."""
    manifest, fits = run.manifest, run.table("fits")
    tasks = [task for task in frozen_tasks(run).values() if set(among) <= set(task.models)]
    headline = (
        None if fits is None else fits.filter(protocol=manifest.headline, judge=manifest.headline_judge)
    )
    return scales(tasks, run.scan(JUDGMENTS), headline)


def differences(run: Run, pairs: Sequence[Pair] | None = None) -> pl.DataFrame:
    """The run's table of that name, or its rows for given pairs. What the folder lacks is fitted afresh."""
    if (saved := run.table("differences")) is not None:
        if pairs is None:
            return saved
        own = saved.join(_named(pairs), on=["model", "other"], maintain_order="right")
        if own.height == len(pairs) * saved.n_unique(["domain", "period", "judge"]):
            return own
    return difference_tables(scales_of(run), pairs)


def difference_tables(each: Scales, pairs: Sequence[Pair] | None = None) -> pl.DataFrame:
    """Each `model` minus each `other`, in `COLUMNS`."""
    tables = [
        difference_table(estimates, pairs).with_columns(
            **{name: pl.lit(label) for name, label in where.items()}
        )
        for where, estimates in each
    ]
    return pl.concat([pl.Schema(COLUMNS).to_frame(), *tables], how="diagonal")


def difference_table(estimates: Estimates, pairs: Sequence[Pair] | None = None) -> pl.DataFrame:
    """Pairs that have no difference, such as models that never met, are left out."""
    known = set(estimates.models)
    pairs = estimates.usual_pairs() if pairs is None else [pair for pair in pairs if known.issuperset(pair)]
    return _named(pairs).hstack(verdicts(estimates.between(pairs))).drop_nulls("difference")


def _named(pairs: Sequence[Pair]) -> pl.DataFrame:
    return pl.DataFrame(pairs, {"model": pl.String, "other": pl.String}, orient="row")


def verdicts(found: Differences) -> pl.DataFrame:
    """`difference, low, high, chance_better, verdict, items, more_items`.

    The verdict is `better` or `worse` if the 95% interval leaves out 0, `tie` if the difference is 0, and
    else `unsettled`. `more_items` would settle it: infinite if no number would, null if the run cannot tell.
    """
    found = replace(found, value=np.where(np.abs(found.value) < 1e-9, 0.0, found.value))
    value, low, high = found.interval()
    return pl.DataFrame(
        {
            "difference": value,
            "low": low,
            "high": high,
            "chance_better": np.where(found.value == 0, 0.5, found.chance_above()),
            "verdict": np.select(
                [low > 0, high < 0, found.value == 0], ["better", "worse", "tie"], "unsettled"
            ),
            "items": found.items,
            "more_items": np.select(
                [(low > 0) | (high < 0), found.value == 0], [0, np.inf], found.more_items()
            ),
        },
        nan_to_null=True,
    ).cast({"items": pl.Int64, "verdict": pl.String})
