"""From a run's judgments to its tables, whichever the job."""

from collections.abc import Iterator

import polars as pl

from judge_engine.analysis.diagnostics import diagnose
from judge_engine.analysis.leaderboard import leaderboard
from judge_engine.errors import NotComputableError
from judge_engine.runs.schema import FULL, SHARED
from judge_engine.saturation.separation import separation
from judge_engine.study.docket import Docket
from judge_engine.study.fitting import Fitter
from judge_engine.study.inputs import Inputs
from judge_engine.study.planning import Prepared
from judge_engine.study.predicting import all_fits, prediction_tables
from judge_engine.study.remarks import Remark, Skip, in_words, skips_table
from judge_engine.study.scoring import score_tables
from judge_engine.study.selection import USABLE, of_variant
from judge_engine.tasks.items import ITEM

_COMPARED = (*ITEM, "models", "ranks")
_CHANNELS = ("reasoning", "message", "tool_call", "tool_output")


def read_judgments(judgments: pl.LazyFrame, inputs: Inputs, docket: Docket) -> pl.LazyFrame:
    """Those to analyse: of a run that stopped early, only whole items, which are balanced."""
    made, planned = judgments.filter(pl.col("kind") != "recorded"), docket.planned
    if inputs.job == "score" or inputs.earlier or _count(made) >= planned.total():
        return judgments
    key = ["judge", "domain", "period", *ITEM]
    due = pl.LazyFrame([(*item, count) for item, count in planned.items()], [*key, "due"], orient="row")
    partial = made.group_by(key).len().join(due, on=key).filter(pl.col("len") < pl.col("due"))
    whole = judgments.join(partial.collect().lazy(), on=key, how="anti", maintain_order="left")
    return whole if _count(whole) else judgments


def analyse(prepared: Prepared, judgments: pl.LazyFrame, notes: list[str]) -> dict[str, pl.DataFrame]:
    """Every table of the run. What could not be computed is added to `notes`."""
    inputs, grid = prepared.inputs, prepared.grid
    tables = {"separation": separation(inputs.corpus.index), "channels": _channels(inputs)}
    remarks = [*grid.notes, *grid.skipped]
    if inputs.job != "score":
        compared = judgments.filter(USABLE, variant=FULL).select("judge", *_COMPARED, "score", "chars")
        judge_models = {name: inputs.study.judges[name].model for name in inputs.judge_names}
        tables["diagnostics"] = diagnose(compared.collect(), _with_abilities(inputs), judge_models)
    if inputs.correct_only:
        fitter = Fitter(inputs, grid, judgments, prepared.embedder)
        if (fits := all_fits(inputs, grid, fitter, judgments)).height:
            tables |= prediction_tables(inputs, grid, fits, notes)
        remarks += fitter.remarks
    elif inputs.job == "rank":
        tables["leaderboard"] = pl.concat(
            [pl.DataFrame(), *_leaderboards(judgments, inputs.study.task.seed, remarks)], how="diagonal"
        )
    elif _count(judgments):
        tables |= score_tables(judgments, inputs.forms[0].criteria, inputs.trusted)
        if inputs.trusted is not None and tables["trusted_agreement"].is_empty():
            notes.append(
                "No transcript with a trusted label has a score, so nothing is checked or corrected."
            )
    notes += in_words(remarks)
    return tables | {"skipped": skips_table(remarks)}


def _count(judgments: pl.LazyFrame) -> int:
    return int(judgments.select(pl.len()).collect().item())


def _leaderboards(judgments: pl.LazyFrame, seed: int, remarks: list[Remark]) -> Iterator[pl.DataFrame]:
    """One for each domain, judge and variant, and one for the part of `full` that the views share."""
    usable = judgments.filter(USABLE)
    boards = usable.select("domain", "judge", "variant").unique(maintain_order=True).collect()
    for domain, judge, variants in (
        boards.group_by("domain", "judge", maintain_order=True).agg("variant").rows()
    ):
        own = usable.filter(domain=domain, judge=judge)
        thinned = len(variants) > 1 and 0 < _count(of_variant(own, SHARED)) < _count(of_variant(own, FULL))
        for variant in [*variants, *[SHARED] * thinned]:
            try:
                board = leaderboard(of_variant(own, variant).select(_COMPARED).collect(), seed)
            except NotComputableError as error:
                remarks.append(Skip(str(error), domain, variant=variant, judge=judge))
            else:
                labels = pl.DataFrame({"domain": domain, "variant": variant, "judge": judge})
                yield labels.join(board, how="cross", maintain_order="right")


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
    counts = [pl.col(f"{name}_chars").alias(name) for name in _CHANNELS]
    observed = pl.concat(
        inputs.observed(task).select("row", "domain", *counts) for task in inputs.tasks.tasks
    )
    # A model is a target in one task and a reference in the next.
    once = observed.lazy().filter(pl.col("row").is_first_distinct())
    sums = once.group_by("domain").agg(pl.col(_CHANNELS).sum()).collect()
    chars = sums.unpivot(index="domain", variable_name="channel", value_name="chars")
    share = pl.col("chars") / pl.col("chars").sum().over("domain")
    return chars.with_columns(share=share.fill_nan(None)).sort("domain", maintain_order=True)
