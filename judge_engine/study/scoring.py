"""The Score job: its tasks, and its results as tidy tables."""

from pathlib import Path

import polars as pl

from judge_engine.errors import InputError, suggest
from judge_engine.judging.verdicts import Criterion
from judge_engine.protocols import sampling, scores
from judge_engine.protocols.roster import require_known
from judge_engine.protocols.task import Task
from judge_engine.protocols.tasks import Tasks
from judge_engine.runs import FULL
from judge_engine.study.settings import Study
from judge_engine.tables import Column, place, read_table

_TRANSCRIPT = ["model", "benchmark", "item_id", "attempt"]
_YES_NO = {"yes": 1.0, "no": 0.0}
_PANEL = "panel"


def scoring_tasks(index: pl.DataFrame, study: Study) -> Tasks:
    """Every transcript, unless `[task]` names fewer targets, domains or items."""
    settings, tasks = study.task, []
    require_known("targets", settings.targets, set(index["model"]))
    require_known("domains", settings.domains, set(index["domain"]))
    most = settings.items if "items" in settings.model_fields_set else None
    for domain in sorted(settings.domains or index["domain"].unique()):
        own = index.filter(domain=domain)
        items = tuple(
            sampling.by_benchmark(own.select("benchmark", "item_id").unique().rows(), settings.seed)
        )
        models = settings.targets or tuple(sorted(own["model"].unique()))
        tasks.append(Task(job="rank", domain=domain, targets=models, easy=items, observed=items[:most]))
    return Tasks(tasks=tuple(tasks))


def read_trusted(path: Path, criteria: tuple[Criterion, ...], index: pl.DataFrame) -> pl.DataFrame:
    """Trusted labels, from a table with a row for each transcript and a column for each criterion."""
    aliases = ("score", "label", "verdict") if len(criteria) == 1 else ()
    columns = {name: Column("text") for name in _TRANSCRIPT[:3]} | {
        "attempt": Column("integer", required=False)
    }
    for criterion in criteria:
        kind = "number" if criterion.scale else "flag" if _is_yes_no(criterion) else "text"
        columns[criterion.name] = Column(kind, nullable=True, aliases=aliases)  # type: ignore[arg-type]
    first = index.group_by(_TRANSCRIPT[:3]).agg(first=pl.col("attempt").min())
    rows = read_table(path, columns).join(first, on=_TRANSCRIPT[:3], how="left", maintain_order="left")
    rows = rows.with_columns(pl.col("attempt").fill_null(pl.col("first")))
    faults = {
        "matches no transcript. Check its model, benchmark and item_id": rows.join(
            index, on=_TRANSCRIPT, how="anti"
        ),
        "labels a transcript again. Keep one row": rows.filter(~pl.struct(_TRANSCRIPT).is_first_distinct()),
    }
    labels = []
    for criterion in criteria:
        given = pl.col(criterion.name)
        score, label = pl.lit(None, pl.Float64), pl.lit(None, pl.String)
        if criterion.scale:
            score = given
            faults[f"has a {criterion.name} off the scale {list(criterion.scale)}"] = rows.filter(
                ~given.is_between(*criterion.scale)
            )
        elif _is_yes_no(criterion):
            score = given.cast(pl.Float64)
        else:
            spelling = {name.lower(): name for name in criterion.labels or ()}
            label = given.str.to_lowercase().replace_strict(spelling, default=None)
            faults[f"has an unknown {criterion.name}. {suggest('', spelling.values())}"] = rows.filter(
                given.is_not_null() & label.is_null()
            )
        own = rows.drop_nulls(criterion.name)
        labels.append(own.select(*_TRANSCRIPT, criterion=pl.lit(criterion.name), score=score, label=label))
    for fault, where in faults.items():
        if where.height:
            raise InputError(f"{place(path, where['line'][0])} {fault.rstrip('.')}.")
    return pl.concat(labels)


def score_tables(
    judgments: pl.DataFrame, criteria: tuple[Criterion, ...], trusted: pl.DataFrame | None
) -> dict[str, pl.DataFrame]:
    table = pl.concat(_scores(judgments, number, criterion) for number, criterion in enumerate(criteria))
    judged = table
    if table["judge"].n_unique() > 1:
        judged = pl.concat([table, table.with_columns(judge=pl.lit(_PANEL))])
    tables = {
        "scores": table,
        "score_means": scores.means(judged),
        "score_means_by_benchmark": scores.means(judged, ["model", "benchmark"]),
        "score_differences": scores.differences(judged),
        "score_agreement": scores.agreement(table),
    }
    if trusted is not None:
        trusted = trusted.join(table.cast({"attempt": pl.Int64}), on=_TRANSCRIPT, how="semi")
        priced = pl.col("cost_usd").null_count() == 0
        costs = judgments.group_by("variant", "judge").agg(
            cost_usd=pl.when(priced).then(pl.col("cost_usd").sum()), chars=pl.col("chars").list.sum().sum()
        )
        full = judged.filter(variant=FULL)
        tables |= {
            "trusted_agreement": scores.trusted_agreement(table, trusted).join(
                costs, on=["variant", "judge"]
            ),
            "corrected_means": pl.concat(
                [scores.corrected_means(full, trusted, by) for by in ((), ("model",))], how="diagonal"
            ),
        }
    return tables


def _scores(judgments: pl.DataFrame, number: int, criterion: Criterion) -> pl.DataFrame:
    """A yes counts as 1 and a no as 0, so that their mean is the share of yes."""
    answer = pl.col("answers").list.get(number)
    score, label = answer.cast(pl.Float64), pl.lit(None, pl.String)
    if not criterion.scale:
        worth = _YES_NO if _is_yes_no(criterion) else {}
        score, label = answer.replace_strict(worth, default=None, return_dtype=pl.Float64), answer
    return judgments.select(
        "variant",
        "judge",
        pl.lit(criterion.name).alias("criterion"),
        "repeat",
        pl.col("models").list.first().alias("model"),
        "benchmark",
        "item_id",
        pl.col("attempts").list.first().cast(pl.Int64).alias("attempt"),
        score.alias("score"),
        label.alias("label"),
        "failure",
        pl.col("id").alias("judgment"),
    )


def _is_yes_no(criterion: Criterion) -> bool:
    return set(criterion.labels or ()) == set(_YES_NO)
