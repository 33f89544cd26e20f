"""Drawing transcripts for people to label, so that their labels can correct a judge's means."""

import json
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import polars as pl

from judge_engine.analysis.draws import covers, draw
from judge_engine.analysis.scores import TRANSCRIPT
from judge_engine.analysis.trusted import DRAWN_FROM, KEY, require_free_names
from judge_engine.config.rubric import RubricSettings
from judge_engine.errors import InputError, JudgeEngineError
from judge_engine.io.files import replacing
from judge_engine.io.tables import write_csv
from judge_engine.judging.prompts import criteria_of
from judge_engine.judging.questions import Criterion
from judge_engine.reporting.labelling import readings, write_labelling_page
from judge_engine.reporting.notices import stopped_early
from judge_engine.runs.reader import Run, open_run
from judge_engine.runs.schema import DRAW, FULL, SAMPLE

MAX_SIZE = 5000
_CELL_CHARS = 16_000
"""A spreadsheet's cell holds 32,767 UTF-16 units, and a character may take two."""
_PLACE, _TEXT = "draw_position", "transcript_text"


@dataclass(frozen=True, eq=False)
class Sample:
    table: pl.DataFrame
    """A row for each transcript, in the order to label them, and a column to fill for each criterion."""
    csv: Path
    """The same table, for a spreadsheet."""
    page: Path
    """A page on which to read and label them."""


def sample(run: Run | Path | str, size: int) -> Sample:
    """Draw transcripts of a scored run, more often those with a rare verdict. Nothing is sent.

    The table shows no verdict and no weight, which would sway a labeller: the draw is recorded in the run
    folder. A larger sample begins with the smaller one, and labels that the run has are filled in.
    """
    run = run if isinstance(run, Run) else open_run(run)
    if not 1 <= size <= MAX_SIZE:
        raise InputError(f"The size is {size:,}. Give a number from 1 to {MAX_SIZE:,}.")
    if "score_means" not in run.tables:
        raise InputError(f"{run.path} has no means to correct. Name the folder of a `run` with a [rubric].")
    if stopped_early(run.summary):
        raise InputError(
            f"The run in {run.path} stopped early. Finish it, so that any transcript can be drawn."
        )
    rubric, scores = RubricSettings.model_validate(run.manifest.study["rubric"]), run.scores
    criteria = criteria_of(rubric)
    require_free_names(criteria, _PLACE, _TEXT)
    try:
        drawn = _order(run, scores, criteria).sort("position").head(size)
        read = readings(run, drawn)
        table = _with_answers(drawn.select(pl.col("position").alias(_PLACE), *TRANSCRIPT), scores, criteria)
        table = table.with_columns(
            pl.Series(_TEXT, [_cell("\n\n".join(part.text for part in each.parts)) for each in read]),
            pl.Series(KEY, map(json.dumps, drawn.select(TRANSCRIPT).rows())),
            pl.lit(str(run.path.resolve())).alias(DRAWN_FROM),
        )
        made = Sample(table, _unused(run.path / SAMPLE), run.path / SAMPLE / "label.html")
        write_csv(table, made.csv, bom=True)
        write_labelling_page(made.page, table.drop(_TEXT), read, rubric, criteria)
    except OSError as error:
        raise JudgeEngineError(f"Cannot write to {run.path / SAMPLE}: {error.strerror or error}.") from error
    return made


def _order(run: Run, scores: pl.DataFrame, criteria: tuple[Criterion, ...]) -> pl.DataFrame:
    """The folder's draw, made anew only if the run has grown."""
    if (run.path / DRAW).exists() and covers(order := run.scan(DRAW).collect(), scores):
        return order
    # Another prompt gets other transcripts, since it may have been tuned on these.
    order = draw(scores, criteria, f"{run.manifest.seed} {run.manifest.identity['prompt rubric']}")
    (run.path / SAMPLE).mkdir(exist_ok=True)
    with replacing(run.path / DRAW) as partial:
        order.write_parquet(partial)
    return order


def _with_answers(rows: pl.DataFrame, scores: pl.DataFrame, criteria: tuple[Criterion, ...]) -> pl.DataFrame:
    for criterion in criteria:
        column, kind = ("trusted_score", pl.Float64) if criterion.scale else ("trusted_label", pl.String)
        answer = (pl.col(column) if column in scores else pl.lit(None, kind)).alias(criterion.name)
        known = scores.filter(variant=FULL, criterion=criterion.name).select(*TRANSCRIPT, answer)
        rows = rows.join(known.unique(TRANSCRIPT), on=TRANSCRIPT, how="left", maintain_order="left")
    return rows


def _cell(text: str) -> str:
    if len(text) <= _CELL_CHARS:
        return text
    half = _CELL_CHARS // 2
    return f"{text[:half]}\n\n[… too long for a cell: read it in label.html …]\n\n{text[-half:]}"


def _unused(folder: Path) -> Path:
    """An earlier table may hold somebody's work."""
    paths = (folder / f"labels{f'-{number}' * (number > 1)}.csv" for number in count(1))
    return next(path for path in paths if not path.exists())
