"""Judgments on a rubric, as tidy tables."""

from collections.abc import Sequence

import polars as pl

from judge_engine.analysis.corrections import corrected_means
from judge_engine.analysis.draws import Basis
from judge_engine.analysis.scores import TRANSCRIPT, Scores
from judge_engine.analysis.sweeps import known_sum
from judge_engine.analysis.trusted import YES_NO, is_yes_no
from judge_engine.analysis.validation import IS_LABELLED, confusion, validation
from judge_engine.judging.questions import Criterion
from judge_engine.runs.schema import FULL, PANEL
from judge_engine.tasks.items import ITEM


def score_rows(judgments: pl.LazyFrame, criteria: Sequence[Criterion], facts: pl.DataFrame) -> pl.DataFrame:
    """A row for each verdict, with the `facts` of its transcript."""
    rows = pl.concat(_scores(judgments, *each) for each in enumerate(criteria))
    return rows.join(facts.lazy(), on=TRANSCRIPT, how="left", maintain_order="left").collect()


def with_labels(scores: pl.DataFrame, labels: pl.DataFrame, basis: Basis) -> pl.DataFrame:
    """Each trusted label beside the verdicts on its transcript, with the number that it stands for."""
    keys = ["criterion", *TRANSCRIPT]
    labels = labels.join(basis.drawn.select(*keys, "weight"), on=keys, how="left")
    labels = labels.rename({"score": "trusted_score", "label": "trusted_label"})
    differs = (pl.col(name) != pl.col(f"trusted_{name}") for name in ("score", "label"))
    return scores.join(labels, on=keys, how="left", maintain_order="left").with_columns(
        overruled=pl.coalesce(differs)
    )


def mean_tables(
    scores: pl.DataFrame, criteria: Sequence[Criterion], by: Sequence[str], basis: Basis | None
) -> dict[str, pl.DataFrame]:
    """Several judges also count as one `panel`, whose verdict on a transcript is the mean of theirs."""
    slices = {f"by {field}": field for field in by}
    table = scores.with_columns(pl.col(field).cast(pl.String).alias(name) for name, field in slices.items())
    apart = judged = Scores(table, [*slices])
    if table["judge"].n_unique() > 1:
        judged = Scores(pl.concat([table, table.with_columns(judge=pl.lit(PANEL))]), [*slices])
    means = {
        "score_means": [judged.means()],
        "score_means_by_benchmark": [judged.means(["model", "benchmark"])],
        "score_means_by": [
            _sliced(judged.means([name, *models]), name, field)
            for name, field in slices.items()
            for models in ([], ["model"])
        ],
    }
    if basis and basis.drawn.height:
        values = judged.beside_labels(basis.drawn, basis.strata)
        means["corrected_means"] = [corrected_means(values, criteria, own) for own in ([], ["model"])]
        means["corrected_means_by"] = [
            _sliced(corrected_means(values, criteria, [name]), name, field) for name, field in slices.items()
        ]
    stacked = {name: pl.concat(parts, how="diagonal") for name, parts in means.items() if parts}
    return {name: _within_scale(table, criteria) for name, table in stacked.items()} | {
        "score_differences": judged.differences(),
        "score_agreement": apart.agreement(),
        "score_ablations": judged.changes(),
    }


def label_tables(
    scores: pl.DataFrame, judgments: pl.LazyFrame, labels: pl.DataFrame, basis: Basis
) -> dict[str, pl.DataFrame]:
    """How each judge does against the trusted labels. `scores` are `with_labels`."""
    labelled = scores.filter(IS_LABELLED)
    if not labelled["overruled"].count():
        return {}
    setup = ["variant", "judge"]
    costs = judgments.group_by(setup).agg(
        known_sum("cost_usd"), pl.col("chars").list.sum().cast(pl.Int64).sum(), judgments=pl.len()
    )
    spent = costs.collect()
    agreement = Scores(labelled).trusted_agreement(labels)
    prices = spent.filter(variant=FULL).select(
        "judge", "cost_usd", usd_per_1000=1000 * pl.col("cost_usd") / pl.col("judgments")
    )
    checked = validation(labelled).with_columns(labels=pl.col("criterion").replace_strict(basis.kinds))
    return {
        "trusted_agreement": agreement.join(spent.drop("judgments"), on=setup, maintain_order="left"),
        "validation": checked.join(prices, on="judge", maintain_order="left"),
        "confusion": confusion(labelled),
    }


def _sliced(means: pl.DataFrame, name: str, field: str) -> pl.DataFrame:
    model = pl.col("model") if "model" in means else pl.lit(None, pl.String)
    front = means.select("variant", "judge", "criterion", by=pl.lit(field), value=name, model=model)
    return front.hstack(means.drop(name, *front.columns, strict=False))


def _within_scale(means: pl.DataFrame, criteria: Sequence[Criterion]) -> pl.DataFrame:
    """A t-interval over few items can reach past what any mean could be."""
    scales = {criterion.name: criterion.scale or (0.0, 1.0) for criterion in criteria}
    ends = ({name: float(scale[end]) for name, scale in scales.items()} for end in (0, 1))
    return means.with_columns(pl.col("low", "high").clip(*map(pl.col("criterion").replace_strict, ends)))


def _scores(judgments: pl.LazyFrame, number: int, criterion: Criterion) -> pl.LazyFrame:
    """A yes counts as 1 and a no as 0, so that their mean is the share of yes."""
    answer = pl.col("answers").list.get(number)
    score, label = answer.cast(pl.Float64), pl.lit(None, pl.String)
    if not criterion.scale:
        worth = YES_NO if is_yes_no(criterion) else {}
        score = answer.replace_strict(worth, default=None, return_dtype=pl.Float64)
        label = answer
    return judgments.select(
        "variant",
        "judge",
        pl.lit(criterion.name).alias("criterion"),
        "repeat",
        pl.col("models").list.first().alias("model"),
        *ITEM,
        attempt=pl.col("attempts").list.first().cast(pl.Int64),
        score=score,
        label=label,
        failure="failure",
        judgment="id",
    )
