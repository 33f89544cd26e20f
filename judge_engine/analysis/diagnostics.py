"""What sways a judge besides the quality of the work, and how far judges agree.

Each ranking is broken into its pairs. In a pair, `a` is the model that sorts first, and `win` is 1 when it
ranked higher, 0 when lower and ½ for a tie. Intervals are clustered by item, which also allows for pairs of
one list.
"""

from collections.abc import Iterator, Mapping

import numpy as np
import polars as pl

from judge_engine.analysis.families import kin
from judge_engine.analysis.frames import arrays, item_totals
from judge_engine.stats.arrays import Floats, Integers, Mask, sigmoid
from judge_engine.stats.bradley_terry import pairs_within
from judge_engine.stats.significance import Interval, clustered_logistic, clustered_mean, clustered_share
from judge_engine.tasks.items import distinct_models, item_numbers, model_numbers

MEASURES = {
    "position_bias": "How much likelier a transcript is to win when shown earlier. 0 is none.",
    "length_preference": "How much likelier a model is to beat one rival when it writes more. 0 is none.",
    "own_family": "How much more often the judge's own family wins than with other judges. 0 is none.",
    "own_family_given_capability": "Its chance to beat an equally capable outsider, minus ½. 0 is none.",
    "order_agreement": "The share of verdicts that stay the same when the order is swapped.",
    "judge_agreement": "The share of verdicts that another judge gives too.",
}

_SCHEMA = pl.Schema(
    {
        **dict.fromkeys(["judge", "measure"], pl.String()),
        **dict.fromkeys(Interval._fields, pl.Float64()),
        **dict.fromkeys(["n", "items"], pl.Int64()),
    }
)

_SLICE_ROWS = 1 << 15

_Measured = tuple[Interval, int, int]
"""An estimate, and the pairs and the items that it rests on."""


def diagnose(
    judgments: pl.DataFrame, models: pl.DataFrame | None, judge_models: Mapping[str, str]
) -> pl.DataFrame:
    """`judge, measure, value, low, high, p, n` (pairs) and `items`, for each of `MEASURES` that can be had.

    `judgments` are the usable ones of one variant: `judge, benchmark, item_id, models, ranks, score, chars`.
    `judge_models` gives each judge's model name, where it has one.
    """
    rows = []
    if judgments.height:
        names = distinct_models(judgments)
        numbered = judgments.with_columns(item=item_numbers(judgments))
        pairs = {judge: _pairs(numbered.filter(judge=judge), names) for judge in judgments["judge"].unique()}
        family = {
            judge: np.isin(
                names, list(kin(judge_models[judge], names, models) if judge_models.get(judge) else ())
            )
            for judge in pairs
        }
        for judge in sorted(pairs):
            measured = _measures(judge, pairs, family, _capability(models, names))
            rows += [(judge, name, *interval, n, items) for name, (interval, n, items) in measured if n]
    return pl.DataFrame(rows, _SCHEMA, orient="row").fill_nan(None)


def _measures(
    judge: str, pairs: Mapping[str, pl.DataFrame], family: Mapping[str, Mask], capability: Floats
) -> Iterator[tuple[str, _Measured]]:
    own, peers = pairs[judge], [other for other in pairs if other != judge]
    yield "position_bias", _effect_within_rivals(own, "position")
    yield "length_preference", _effect_within_rivals(own, "length")
    if family[judge].any():
        mixed = own.with_columns(side=_lead(family[judge]))
        # A peer is no yardstick where its own family takes part.
        neutral = [pairs[peer].filter(_lead(family[peer]) == 0) for peer in peers]
        yield "own_family", _favour_over_peers(mixed, pl.concat([own.clear(), *neutral]))
        yield "own_family_given_capability", _favour_over_capability(mixed, capability)
    first = own.filter("first")
    yield "order_agreement", _agreement(first.filter(position=1), first.filter(position=-1), "cell")
    if peers:
        others = pl.concat(pairs[peer].filter("first") for peer in peers)
        yield "judge_agreement", _agreement(first, others, "cell", "position")


def _pairs(judgments: pl.DataFrame, names: list[str]) -> pl.DataFrame:
    """One judge's pairs: `item, a, b`, those three as one `cell`, and `win`.

    `position` and `length` are 1 where `a` was shown earlier or was longer, −1 where `b` was, and otherwise
    0. `first` marks the first verdict on a cell in each order.
    """
    rankings = judgments.filter(pl.col("models").list.len() > 1)
    if rankings.height:  # In slices, because the arrays between take several times the memory of the pairs.
        pairs = pl.concat(_pairs_in(part, names, ranked=True) for part in rankings.iter_slices(_SLICE_ROWS))
    else:
        pairs = _pairs_in(judgments, names, ranked=False)
    return pairs.with_columns(first=(3 * pl.col("cell") + pl.col("position")).is_first_distinct())


def _pairs_in(rows: pl.DataFrame, names: list[str], *, ranked: bool) -> pl.DataFrame:
    size = rows["models"].list.len().to_numpy()
    model, item = model_numbers(rows["models"], names), np.repeat(rows["item"].to_numpy(), size)
    chars, counted = np.full(len(model), np.nan), rows["chars"].cast(pl.List(pl.Float64))
    chars[np.repeat(counted.is_not_null().to_numpy(), size)] = counted.drop_nulls().explode().to_numpy()

    if not ranked:  # Each rating is set against the next model's on the same item.
        rank, order = -rows["score"].to_numpy(), np.unique(item * len(names) + model, return_index=True)[1]
        neighbours = np.flatnonzero(np.diff(item[order]) == 0)
        blocks = iter([(order[neighbours], order[neighbours + 1])])
    else:
        rank = rows["ranks"].explode().to_numpy()
        blocks = (block[1:] for block in pairs_within(np.repeat(np.arange(rows.height), size)))

    def oriented(one: Integers, other: Integers) -> pl.DataFrame:
        left, right, longer = model[one], model[other], chars[one] - chars[other]
        lead = 2 * (left < right).astype(np.int8) - 1
        a, b = np.minimum(left, right), np.maximum(left, right)
        return pl.DataFrame(
            {
                "item": item[one].astype(np.int32),
                "a": a.astype(np.int32),
                "b": b.astype(np.int32),
                "cell": (item[one] * len(names) + a) * len(names) + b,
                "win": (1 + lead * np.sign(rank[other] - rank[one]).astype(np.float32)) / 2,
                "position": lead * ranked,
                "length": lead * ((longer > 0).astype(np.int8) - (longer < 0)),
            }
        )

    return pl.concat(oriented(*block) for block in blocks)


def _effect_within_rivals(pairs: pl.DataFrame, sign: str) -> _Measured:
    """P(win | 1) − P(win | −1) between the same two models, so that capability cannot pose as bias.

    This is least squares with a fixed effect for each pair of models.
    """
    number = pl.col("a").cast(pl.Int64) * (pl.col("b").max() + 1) + pl.col("b")
    rows = pairs.select(number, "item", "win", sign).filter(pl.col(sign) != 0)
    rivals, item, win, flag = (column.to_numpy() for column in rows)
    count, flag = np.bincount(rivals), flag > 0
    share, usual = (np.bincount(rivals, values) / np.maximum(count, 1) for values in (flag, win))
    x = flag - share[rivals]
    xy, xx = np.array([np.bincount(item, x * y) for y in (win - usual[rivals], x)])
    varied = count[(share > 0) & (share < 1)]
    # Each fixed effect uses up a degree of freedom.
    inflation = varied.sum() / max(varied.sum() - len(varied), 1)
    xy, xx = xy[xx > 0], xx[xx > 0]
    # The fit lies closest to the heaviest items, which would hide some of their spread.
    effective = xx.sum() ** 2 / (xx @ xx) if len(xx) > 1 else np.inf
    return clustered_mean(xy, xx, inflation=inflation / (1 - 1 / effective)), int(varied.sum()), len(xx)


def _lead(values: Floats | Mask) -> pl.Expr:
    """The value of `a` minus that of `b`, given one for each model."""
    each = pl.lit(pl.Series(values.astype(np.float64), nan_to_null=True))
    return each.gather(pl.col("a")) - each.gather(pl.col("b"))


def _favour_over_peers(own: pl.DataFrame, peers: pl.DataFrame) -> _Measured:
    """The family's wins beyond the peers' verdicts. Both orders weigh the same, so position bias cancels."""
    usual = peers.group_by("cell").agg(usual=pl.col("win").cast(pl.Float64).mean())
    matched = own.filter(pl.col("side") != 0).join(usual, on="cell")
    matched = matched.with_columns(weight=1 / pl.len().over(pl.col("side") * pl.col("position")))
    favour = pl.col("weight") * pl.col("side") * (pl.col("win") - pl.col("usual"))
    totals = matched.group_by("item").agg(favour.sum().alias("favour"), pl.col("weight").sum())
    return clustered_mean(*arrays(totals.sort("item"), "favour", "weight")), matched.height, totals.height


def _favour_over_capability(own: pl.DataFrame, capability: Floats) -> _Measured:
    """sigmoid(β) − ½, in P(win) = sigmoid(k · capability gap + h · position + β · side)."""
    rated = own.with_columns(gap=_lead(capability))
    *columns, side, win, item = arrays(rated, "gap", "position", "side", "win", "item")
    x = np.column_stack([*columns, side])
    gram = x.T @ x
    if np.linalg.matrix_rank(gram) == np.linalg.matrix_rank(gram[:-1, :-1]):
        return Interval(), 0, 0  # Family cannot be told apart from the rest.
    odds = clustered_logistic(x, win, item.astype(np.intp))
    value, low, high = (sigmoid(np.array(odds[:3])) - 0.5).tolist()
    return Interval(value, low, high, odds.p), int(np.count_nonzero(side)), len(np.unique(item[side != 0]))


def _agreement(one: pl.DataFrame, other: pl.DataFrame, *on: str) -> _Measured:
    matched = one.select(*on, "item", "win").join(other.select(*on, other="win"), on=on)
    matched = matched.select("item", value=pl.col("win") == pl.col("other"))
    return clustered_share(*item_totals(matched)), matched.height, matched["item"].n_unique()


def _capability(models: pl.DataFrame | None, names: list[str]) -> Floats:
    """Each model's capability, NaN where it is unknown. Several scales would make all of them so."""
    known = {}
    if models is not None and "capability" in models.columns:
        rated = models.filter(pl.col("model").is_in(names)).select("model", "capability").drop_nulls()
        known = {} if rated["model"].is_duplicated().any() else dict(rated.rows())
    return np.array([known.get(name, np.nan) for name in names])
