"""From a run's judgments to its tables, whichever the job."""

from dataclasses import asdict

import polars as pl

from judge_engine.protocols.diagnostics import diagnose
from judge_engine.protocols.leaderboard import leaderboard
from judge_engine.runs import FULL
from judge_engine.saturation.separation import separation
from judge_engine.study.docket import Docket
from judge_engine.study.fitting import Fitter
from judge_engine.study.inputs import ITEM, Inputs
from judge_engine.study.planning import Prepared
from judge_engine.study.predicting import all_fits, prediction_tables
from judge_engine.study.scoring import score_tables
from judge_engine.study.variants import Skip

_SETUP = ["domain", "period", "variant", "judge"]
_USED = (
    *_SETUP,
    "kind",
    "group",
    "repeat",
    *ITEM,
    "models",
    "chars",
    "ranks",
    "score",
    "failure",
    "cost_usd",
)
_CHANNELS = ("reasoning", "message", "tool_call", "tool_output")


def read_judgments(judgments: pl.LazyFrame, inputs: Inputs, docket: Docket) -> pl.DataFrame:
    """The columns that analysis needs. Of a run that stopped early, only whole items, which are balanced."""
    rows = judgments.select(
        *_USED, *(("id", "attempts", "answers") if inputs.job == "score" else ())
    ).collect()
    if inputs.job == "score" or inputs.earlier or rows.height >= docket.planned.total() + _recorded(rows):
        return rows
    key = ["judge", "domain", "period", *ITEM]
    planned = pl.DataFrame(
        [(*item, count) for item, count in docket.planned.items()], [*key, "planned"], orient="row"
    )
    partial = rows.group_by(key).len().join(planned, on=key).filter(pl.col("len") < pl.col("planned"))
    whole = rows.join(partial, on=key, how="anti", maintain_order="left")
    return whole if whole.height else rows


def analyse(prepared: Prepared, judgments: pl.DataFrame, notes: list[str]) -> dict[str, pl.DataFrame]:
    """Every table of the run. What could not be computed is added to `notes`."""
    inputs, skipped = prepared.inputs, list(prepared.grid.skipped)
    usable = judgments.filter(pl.col("failure").is_null())
    tables = {"separation": separation(inputs.corpus.index), "channels": _channels(inputs)}
    if inputs.job == "score":
        tables |= (
            score_tables(judgments, inputs.forms[0].criteria, inputs.trusted) if judgments.height else {}
        )
    elif inputs.job == "rank":
        tables["leaderboard"] = _leaderboards(usable, inputs.study.task.seed)
    else:
        fitter = Fitter(inputs, prepared.grid, judgments, prepared.embedder)
        fits = all_fits(inputs, prepared.grid, fitter, judgments)
        tables |= prediction_tables(inputs, prepared.grid, fits, notes) if fits.height else {}
        notes += fitter.notes
        skipped += fitter.skipped
    if inputs.job != "score" and usable.height:
        models = {name: inputs.study.judges[name].model for name in inputs.judge_names}
        tables["diagnostics"] = diagnose(usable.filter(variant=FULL), inputs.models, models)
    notes += map(str, skipped)
    return tables | {"skipped": pl.DataFrame(map(asdict, skipped), dict.fromkeys(Skip.__slots__, pl.String))}


def _recorded(judgments: pl.DataFrame) -> int:
    return int((judgments["kind"] == "recorded").sum())


def _leaderboards(usable: pl.DataFrame, seed: int) -> pl.DataFrame:
    boards = [
        leaderboard(rows, seed).select(
            pl.lit(domain).alias("domain"),
            pl.lit(variant).alias("variant"),
            pl.lit(judge).alias("judge"),
            pl.all(),
        )
        for (domain, variant, judge), rows in usable.group_by(
            "domain", "variant", "judge", maintain_order=True
        )
    ]
    return pl.concat(boards) if boards else pl.DataFrame()


def _channels(inputs: Inputs) -> pl.DataFrame:
    """Each channel's share of the observed text, by domain."""
    observed = pl.concat(inputs.observed(task) for task in inputs.tasks.tasks).unique("row")
    sums = observed.group_by("domain").agg(pl.col(f"{name}_chars").sum().alias(name) for name in _CHANNELS)
    chars = sums.unpivot(index="domain", variable_name="channel", value_name="chars").sort(
        "domain", maintain_order=True
    )
    return chars.with_columns(share=(pl.col("chars") / pl.col("chars").sum().over("domain")).fill_nan(None))
