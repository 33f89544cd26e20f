"""From a run's judgments to its tables, whichever the job."""

import polars as pl

from judge_engine.protocols.diagnostics import diagnose
from judge_engine.protocols.evidence import ITEM
from judge_engine.protocols.leaderboard import leaderboard
from judge_engine.runs import FULL
from judge_engine.saturation.separation import separation
from judge_engine.study.docket import Docket
from judge_engine.study.fitting import USABLE, Fitter
from judge_engine.study.inputs import Inputs
from judge_engine.study.planning import Prepared
from judge_engine.study.predicting import all_fits, prediction_tables
from judge_engine.study.remarks import in_words, skips_table
from judge_engine.study.scoring import score_tables

_USED = (
    *("domain", "period", "variant", "judge", "kind", "group", "repeat", *ITEM),
    *("models", "chars", "ranks", "score", "failure", "cost_usd"),
)
_USED_IN_SCORING = ("id", "attempts", "answers")
_CHANNELS = ("reasoning", "message", "tool_call", "tool_output")


def read_judgments(judgments: pl.LazyFrame, inputs: Inputs, docket: Docket) -> pl.DataFrame:
    """The columns that analysis needs. Of a run that stopped early, only whole items, which are balanced."""
    if inputs.job == "score":
        return judgments.select(*_USED, *_USED_IN_SCORING).collect()
    rows = judgments.select(_USED).collect()
    if inputs.earlier or (rows["kind"] != "recorded").sum() >= docket.planned.total():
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
    inputs, grid, usable = prepared.inputs, prepared.grid, judgments.filter(USABLE)
    tables = {"separation": separation(inputs.corpus.index), "channels": _channels(inputs)}
    remarks = [*grid.notes, *grid.skipped]
    if inputs.correct_only:
        fitter = Fitter(inputs, grid, judgments, prepared.embedder)
        if (fits := all_fits(inputs, grid, fitter, judgments)).height:
            tables |= prediction_tables(inputs, grid, fits, notes)
        remarks += fitter.remarks
    elif inputs.job == "score" and judgments.height:
        tables |= score_tables(judgments, inputs.forms[0].criteria, inputs.trusted)
        if inputs.trusted is not None and tables["trusted_agreement"].is_empty():
            notes.append(
                "No transcript with a trusted label has a score, so nothing is checked or corrected."
            )
    elif usable.height:
        tables["leaderboard"] = _leaderboards(usable, inputs.study.task.seed)
    if inputs.job != "score" and usable.height:
        judge_models = {name: inputs.study.judges[name].model for name in inputs.judge_names}
        tables["diagnostics"] = diagnose(usable.filter(variant=FULL), _with_abilities(inputs), judge_models)
    notes += in_words(remarks)
    return tables | {"skipped": skips_table(remarks)}


def _leaderboards(usable: pl.DataFrame, seed: int) -> pl.DataFrame:
    boards = usable.select("domain", "variant", "judge").unique(maintain_order=True)
    return pl.concat(
        pl.DataFrame([key]).join(leaderboard(usable.filter(**key), seed), how="cross", maintain_order="right")
        for key in boards.to_dicts()
    )


def _with_abilities(inputs: Inputs) -> pl.DataFrame | None:
    """The models table, where a backtest's `capability` is each model's mean ability over the tasks."""
    if inputs.tasks.abilities.is_empty():
        return inputs.models
    abilities = inputs.tasks.abilities.group_by("model").agg(capability=pl.col("ability").mean())
    if inputs.models is None:
        return abilities.with_columns(family=pl.lit(None, pl.String))
    families = inputs.models.group_by("model").agg(pl.col("family").drop_nulls().first())
    return abilities.join(families, on="model", how="left")


def _channels(inputs: Inputs) -> pl.DataFrame:
    """Each channel's share of the observed text, by domain."""
    observed = pl.concat(inputs.observed(task) for task in inputs.tasks.tasks).unique("row")
    sums = observed.group_by("domain").agg(pl.col(f"{name}_chars").sum().alias(name) for name in _CHANNELS)
    chars = sums.unpivot(index="domain", variable_name="channel", value_name="chars")
    share = pl.col("chars") / pl.col("chars").sum().over("domain")
    return chars.with_columns(share=share.fill_nan(None)).sort("domain", maintain_order=True)
