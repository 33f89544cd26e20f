"""Reading trusted labels, by which a judge is checked and corrected."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, Self

import msgspec
import polars as pl

from judge_engine.analysis.scores import TRANSCRIPT
from judge_engine.config.rubric import RubricSettings
from judge_engine.errors import InputError
from judge_engine.io.tables import Column, Source, place, read_table
from judge_engine.judging.questions import Criterion
from judge_engine.tasks.items import ITEM

YES_NO = {"yes": 1.0, "no": 0.0}

KEY = "transcript_key"
"""A column that names the transcript as JSON. Unlike an id such as 007, no spreadsheet rewrites it."""
DRAWN_FROM = "drawn_from"
"""A column that names the run folder whose sample the row belongs to."""

_ANY_ATTEMPT = ["model", *ITEM]
_NAMING = dict.fromkeys(_ANY_ATTEMPT, Column("text")) | {
    "attempt": Column("integer", required=False),
    KEY: Column("text", required=False),
    DRAWN_FROM: Column("text", required=False),
}


@dataclass(frozen=True, eq=False)
class Trusted:
    labels: pl.DataFrame
    """As `analysis.scores` describes them."""
    declared_random: bool
    folders: tuple[Path, ...]
    """The run folders whose sample they may belong to."""
    from_sample: bool
    """Whether a table says that it does."""
    notes: Sequence[str]

    def also_from(self, folder: Path) -> Self:
        return replace(self, folders=(folder, *self.folders))


def read_trusted(
    rubric: RubricSettings, criteria: Sequence[Criterion], index: pl.DataFrame, *, selected: bool
) -> Trusted:
    """From tables with a row for each transcript and a column for some of the criteria.

    If the index is `selected` from the logs, a row may name a transcript that is not in it.
    """
    require_free_names(criteria)
    parts, folders, notes = [], list[str](), []
    for source in rubric.trusted_labels or ():
        rows = _read(source, criteria, index)
        unmatched = rows.join(index, on=TRANSCRIPT, how="anti")
        if selected and 0 < unmatched.height < rows.height:
            notes.append(f"{unmatched.height:,} rows of labels match no transcript that `where` selects.")
        else:
            _refuse(
                source, unmatched, "matches no transcript. Check its model, benchmark, item_id and attempt"
            )
        rows = rows.join(unmatched, on="line", how="anti")
        again = rows.filter(~pl.struct(TRANSCRIPT).is_first_distinct())
        _refuse(source, again, "labels a transcript again. Keep one row")
        parts += [_labels(source, rows, criterion) for criterion in criteria]
        distinct = pl.concat(parts).unique(
            [*TRANSCRIPT, "criterion", "score", "label"], keep="first", maintain_order=True
        )
        contrary = distinct.filter(~pl.struct(*TRANSCRIPT, "criterion").is_first_distinct())
        _refuse(source, contrary, "contradicts an earlier table of labels. Mend one of them")
        parts, folders = [distinct], [*folders, *rows[DRAWN_FROM].drop_nulls().unique()]
    labels = parts[0].drop("line")
    names = [criterion.name for criterion in criteria]
    if labels.is_empty():
        raise InputError(
            f"[rubric] trusted_labels holds no label. Fill in a column named {' or '.join(map(repr, names))}."
        )
    if lacking := [name for name in names if name not in labels["criterion"]]:
        notes.append(f"There is no trusted label for {', '.join(lacking)}.")
    return Trusted(
        labels, rubric.labels_are_random, tuple(map(Path, sorted(set(folders)))), bool(folders), notes
    )


def require_free_names(criteria: Sequence[Criterion], *taken: str) -> None:
    for criterion in criteria:
        if criterion.name in (*_NAMING, "line", *taken):
            raise InputError(
                f"A table of labels cannot have a column for criterion {criterion.name!r}. Rename that."
            )


def is_yes_no(criterion: Criterion) -> bool:
    return set(criterion.labels or ()) == set(YES_NO)


def _read(source: Source, criteria: Sequence[Criterion], index: pl.DataFrame) -> pl.DataFrame:
    """The rows, each with the whole name of its transcript."""
    alone = len(criteria) == 1
    aliases = ("score", "label", "verdict") if alone else ()
    answers = {
        each.name: Column(_column_kind(each), required=alone, nullable=True, aliases=aliases)
        for each in criteria
    }
    rows = read_table(source, _NAMING | answers)
    keyed = []
    for key, line in rows.select(KEY, "line").drop_nulls().rows():
        try:
            keyed.append((*msgspec.json.decode(key, type=tuple[str, str, str, int]), line))
        except msgspec.DecodeError:
            raise InputError(f"{place(source, line)}: {KEY} was altered. Restore it, or empty it.") from None
    rows = rows.update(pl.DataFrame(keyed, rows.select(*TRANSCRIPT, "line").schema, orient="row"), on="line")
    firsts = index.group_by(_ANY_ATTEMPT).agg(pl.col("attempt").min())
    first = rows[_ANY_ATTEMPT].join(firsts, on=_ANY_ATTEMPT, how="left", maintain_order="left")["attempt"]
    return rows.with_columns(pl.col("attempt").fill_null(first))


def _labels(source: Source, rows: pl.DataFrame, criterion: Criterion) -> pl.DataFrame:
    name, given = criterion.name, pl.col(criterion.name)
    score, label = given.cast(pl.Float64), pl.lit(None, pl.String)
    if scale := criterion.scale:
        _refuse(source, rows.filter(~given.is_between(*scale)), f"has a {name} off the scale {list(scale)}")
    elif is_yes_no(criterion):
        label = pl.when(given).then(pl.lit("yes")).when(~given).then(pl.lit("no"))
    else:
        spelling = {each.lower(): each for each in criterion.labels or ()}
        score = pl.lit(None, pl.Float64)
        label = given.str.to_lowercase().replace_strict(spelling, default=None)
        unknown = rows.filter(given.is_not_null() & label.is_null())
        _refuse(source, unknown, f"has an unknown {name}. Choose from: {', '.join(spelling.values())}")
    return rows.drop_nulls(name).select(*TRANSCRIPT, "line", criterion=pl.lit(name), score=score, label=label)


def _refuse(source: Source, wrong: pl.DataFrame, fault: str) -> None:
    if wrong.height:
        raise InputError(f"{place(source, min(wrong['line']))} {fault}.")


def _column_kind(criterion: Criterion) -> Literal["number", "flag", "text"]:
    return "number" if criterion.scale else "flag" if is_yes_no(criterion) else "text"
