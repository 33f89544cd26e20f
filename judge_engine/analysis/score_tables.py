"""Judgments on a rubric, as tidy tables."""

import polars as pl

from judge_engine.analysis.scores import Scores
from judge_engine.analysis.sweeps import known_sum
from judge_engine.judging.verdicts import Criterion
from judge_engine.runs.schema import PANEL
from judge_engine.tasks.items import ITEM

_YES_NO = {"yes": 1.0, "no": 0.0}


def score_tables(
    judgments: pl.LazyFrame, criteria: tuple[Criterion, ...], trusted: pl.DataFrame | None
) -> dict[str, pl.DataFrame]:
    """Several judges also count as one `panel`, whose verdict on a transcript is the mean of theirs."""
    table = pl.concat(_scores(judgments, *each) for each in enumerate(criteria)).collect()
    apart = judged = Scores(table)
    if table["judge"].n_unique() > 1:
        judged = Scores(pl.concat([table, table.with_columns(judge=pl.lit(PANEL))]))
    tables = {
        "scores": table,
        "score_means": _within_scale(judged.means(), criteria),
        "score_means_by_benchmark": _within_scale(judged.means(["model", "benchmark"]), criteria),
        "score_differences": judged.differences(),
        "score_agreement": apart.agreement(),
        "score_ablations": judged.changes(),
    }
    if trusted is None:
        return tables
    setup = ["variant", "judge"]
    costs = judgments.group_by(setup).agg(
        known_sum("cost_usd"), pl.col("chars").list.sum().cast(pl.Int64).sum()
    )
    agreement = apart.trusted_agreement(trusted).join(costs.collect(), on=setup, maintain_order="left")
    corrected = [judged.corrected_means(trusted, by) for by in ([], ["model"])]
    return tables | {"trusted_agreement": agreement, "corrected_means": pl.concat(corrected, how="diagonal")}


def _within_scale(means: pl.DataFrame, criteria: tuple[Criterion, ...]) -> pl.DataFrame:
    """A t-interval over few items can reach past what any mean could be."""
    scales = {criterion.name: criterion.scale or (0.0, 1.0) for criterion in criteria}
    ends = ({name: float(scale[end]) for name, scale in scales.items()} for end in (0, 1))
    return means.with_columns(pl.col("low", "high").clip(*map(pl.col("criterion").replace_strict, ends)))


def _scores(judgments: pl.LazyFrame, number: int, criterion: Criterion) -> pl.LazyFrame:
    """A yes counts as 1 and a no as 0, so that their mean is the share of yes."""
    answer = pl.col("answers").list.get(number)
    score, label = answer.cast(pl.Float64), pl.lit(None, pl.String)
    if not criterion.scale:
        worth = _YES_NO if is_yes_no(criterion) else {}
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


def is_yes_no(criterion: Criterion) -> bool:
    return set(criterion.labels or ()) == set(_YES_NO)
