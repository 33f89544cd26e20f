"""The Score job: its tasks, and its results as tidy tables."""

from pathlib import Path
from typing import Literal

import polars as pl

from judge_engine.analysis.scores import TRANSCRIPT, Scores
from judge_engine.analysis.sweeps import known_sum
from judge_engine.config.study import Study
from judge_engine.errors import InputError
from judge_engine.io.tables import Column, place, read_table
from judge_engine.judging.verdicts import Criterion
from judge_engine.runs.schema import PANEL
from judge_engine.tasks import sampling
from judge_engine.tasks.building import Tasks
from judge_engine.tasks.items import ITEM, distinct_items
from judge_engine.tasks.roster import require_known
from judge_engine.tasks.task import Task

_ANY_ATTEMPT = ["model", *ITEM]
_YES_NO = {"yes": 1.0, "no": 0.0}


def scoring_tasks(index: pl.DataFrame, study: Study) -> Tasks:
    """Every transcript, unless `[task]` names fewer targets, domains or items."""
    if PANEL in study.judges:
        raise InputError(f"The name of [judges.{PANEL}] is reserved for the mean of all. Choose another.")
    settings, tasks = study.task, []
    require_known("targets", settings.targets, set(index["model"].unique()))
    require_known("domains", settings.domains, set(index["domain"].unique()))
    most = settings.items if "items" in settings.model_fields_set else None
    for domain in sorted(settings.domains or index["domain"].unique()):
        own = index.filter(pl.col("model").is_in(settings.targets) | (not settings.targets), domain=domain)
        items = tuple(sampling.by_benchmark(distinct_items(own).rows(), settings.seed))
        models = tuple(own["model"].unique().sort())
        if models:
            tasks.append(Task(job="rank", domain=domain, targets=models, easy=items, observed=items[:most]))
    if not tasks:
        raise InputError("[task] targets have no transcript in those domains. Name others.")
    return Tasks(tasks=tuple(tasks))


def read_trusted(path: Path, criteria: tuple[Criterion, ...], index: pl.DataFrame) -> pl.DataFrame:
    """Trusted labels, from a table with a row for each transcript and a column for each criterion."""
    aliases = ("score", "label", "verdict") if len(criteria) == 1 else ()
    columns = dict.fromkeys(_ANY_ATTEMPT, Column("text")) | {"attempt": Column("integer", required=False)}
    for criterion in criteria:
        if criterion.name in (*columns, "line"):
            raise InputError(f"{path} cannot have a column for criterion {criterion.name!r}. Rename that.")
        columns[criterion.name] = Column(_column_kind(criterion), nullable=True, aliases=aliases)
    rows = read_table(path, columns)
    firsts = index.group_by(_ANY_ATTEMPT).agg(pl.col("attempt").min())
    first = rows[_ANY_ATTEMPT].join(firsts, on=_ANY_ATTEMPT, how="left", maintain_order="left")["attempt"]
    rows = rows.with_columns(pl.col("attempt").fill_null(first))

    def refuse(wrong: pl.DataFrame, fault: str) -> None:
        if wrong.height:
            raise InputError(f"{place(path, min(wrong['line']))} {fault}.")

    unmatched = rows.join(index, on=TRANSCRIPT, how="anti")
    refuse(unmatched, "matches no transcript. Check its model, benchmark, item_id and attempt")
    refuse(rows.filter(~pl.struct(TRANSCRIPT).is_first_distinct()), "labels a transcript again. Keep one row")
    labels = []
    for criterion in criteria:
        name, given = criterion.name, pl.col(criterion.name)
        score, label = given.cast(pl.Float64), pl.lit(None, pl.String)
        if scale := criterion.scale:
            refuse(rows.filter(~given.is_between(*scale)), f"has a {name} off the scale {list(scale)}")
        elif not _is_yes_no(criterion):
            spelling = {each.lower(): each for each in criterion.labels or ()}
            score, label = (
                pl.lit(None, pl.Float64),
                given.str.to_lowercase().replace_strict(spelling, default=None),
            )
            unknown = rows.filter(given.is_not_null() & label.is_null())
            refuse(unknown, f"has an unknown {name}. Choose from: {', '.join(spelling.values())}")
        labels.append(
            rows.drop_nulls(name).select(*TRANSCRIPT, criterion=pl.lit(name), score=score, label=label)
        )
    return pl.concat(labels)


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
        worth = _YES_NO if _is_yes_no(criterion) else {}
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


def _column_kind(criterion: Criterion) -> Literal["number", "flag", "text"]:
    return "number" if criterion.scale else "flag" if _is_yes_no(criterion) else "text"


def _is_yes_no(criterion: Criterion) -> bool:
    return set(criterion.labels or ()) == set(_YES_NO)
