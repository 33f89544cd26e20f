"""Sets the attempts of many logs side by side, so that like is compared with like.

Each step that decides something by a rule says so in `notes`.
"""

import json
from collections.abc import Iterable, Sequence
from typing import Any

import polars as pl

from judge_engine.config.reading import ReadSettings
from judge_engine.errors import InputError
from judge_engine.transcripts.labels import fill, label
from judge_engine.transcripts.readers.entry import brief

ERRORED, NO_OUTPUT = "ended in an error", "holds no output of the model"
"""Why an attempt is missing, as the index says it."""

_ITEM = ["benchmark", "item_id"]
_ANSWER = ["model", *_ITEM]
_ATTEMPT = [*_ANSWER, "attempt"]


def align(
    rows: pl.DataFrame,
    files: Sequence[str],
    settings: ReadSettings,
    notes: list[str],
    *,
    allow_unnamed: bool = False,
) -> pl.DataFrame:
    """Fully labelled rows, one for each model, item and attempt, in that order."""
    rows = label(rows.with_columns(sample_id="item_id", epoch="attempt"), files, settings, notes)
    if not allow_unnamed and (unnamed := rows.filter(model="")).height:
        raise InputError(
            f"{_where(unnamed.row(0, named=True), files)}: the log does not name its model. "
            'Under [data], set `model`, `labels`, or a `pattern` such as "{model}/*".'
        )
    rows = _name_items(rows, notes)
    rows = _tell_apart(rows, "benchmark", "task_settings", _ANSWER, notes)
    rows = _tell_apart(rows, "model", "settings", ["model", "benchmark"], notes)
    rows = _tell_apart(rows, "model", "setup", _ANSWER, notes)
    rows = _order_runs(_drop_retried(rows, notes), notes)
    rows = rows.drop("pictures_hash", "run", "started", "settings", "task_settings", "setup")
    rows = _decide_outcomes(rows, settings.pass_score, notes)
    rows = _mark_missing(rows, settings.keep_errors).drop("score", "errored", "has_output")
    rows = _sorted(rows)
    _refuse_duplicates(rows, files)
    notes += _misfits(rows)
    return rows


def _name_items(rows: pl.DataFrame, notes: list[str]) -> pl.DataFrame:
    unnamed = pl.col("item_id") == ""
    if not (count := rows.select(unnamed.sum()).item()):
        return rows
    notes.append(f"{count:,} attempts have no item id, so they are matched by the text of their question.")
    # Such logs number no attempts either, so a repeated question is a further run and no duplicate.
    own_run = pl.int_range(pl.len()).cast(pl.String).str.zfill(10)
    rows = rows.with_columns(run=pl.when(unnamed & (pl.col("run") == "")).then(own_run).otherwise("run"))
    # The same words about another picture are another question.
    question, pictures = pl.col("question_hash"), pl.col("pictures_hash")
    asked = pl.when(pictures.n_unique().over(question) > 1).then(question ^ pictures).otherwise(question)
    return fill(rows, "item_id", pl.format("question-{}", asked))


def _tell_apart(
    rows: pl.DataFrame, name: str, column: str, within: list[str], notes: list[str]
) -> pl.DataFrame:
    """Where rows that agree on `within` differ in their settings, add those that differ to the name."""
    if rows[column].n_unique() < 2:
        return rows
    clashes = rows.group_by(within).agg(pl.col(column).unique().sort()).filter(pl.col(column).list.len() > 1)
    differing: dict[str, set[str]] = {}
    for was, texts in clashes.filter(pl.col(name) != "").select(name, column).unique().rows():
        first, *others = (json.loads(text or "{}") for text in texts)
        keys = {key for other in others for key in first | other if first.get(key) != other.get(key)}
        differing.setdefault(was, set()).update(keys)
    names = []
    for was, text in rows.select(name, column).unique().rows():
        values = json.loads(text or "{}")
        shown = ", ".join(f"{k}={brief(v)}" for k, v in values.items() if k in differing.get(was, ()))
        names.append((was, text, f"{was} ({shown})" if shown else was))
    for was, keys in sorted(differing.items()):
        notes.append(
            f"The {name} {was!r} was run with different {', '.join(sorted(keys))}; each is kept apart."
        )
    renames = pl.DataFrame(names, [name, column, "renamed"], orient="row")
    renamed = rows.select(name, column).join(renames, on=[name, column], maintain_order="left")["renamed"]
    return rows.with_columns(renamed.alias(name))


def _drop_retried(rows: pl.DataFrame, notes: list[str]) -> pl.DataFrame:
    """Of the logs of one run, the last to hold an attempt gives it."""
    if not (rows["run"] != "").any():
        return rows
    latest = pl.col("file").sort_by(~pl.col("errored"), "started", "file").last().over(*_ATTEMPT, "run")
    keep = rows.select((pl.col("run") == "") | (pl.col("file") == latest)).to_series()
    if keep.all():
        return rows
    notes.append(
        f"{(~keep).sum():,} attempts are also in a retry or a copy of their log. "
        "The latest that did not end in an error is used."
    )
    return rows.filter(keep)


def _order_runs(rows: pl.DataFrame, notes: list[str]) -> pl.DataFrame:
    """Separate runs of one model on one item are its successive attempts."""
    if rows["run"].n_unique() < 2:
        return rows
    clash = pl.struct(*_ATTEMPT).is_duplicated() & ~pl.struct(*_ATTEMPT, "run").is_duplicated()
    rows = rows.with_columns(rerun=clash & (pl.col("run") != ""))
    rerun = pl.col("rerun").any().over(_ANSWER) & ~pl.struct(*_ATTEMPT, "run").is_duplicated().any().over(
        _ANSWER
    )
    if (repeated := rows.filter("rerun")).height:
        notes.append(
            f"Separate runs repeat {repeated.n_unique(_ANSWER):,} items of "
            f"{_some(repeated['model'].unique())}. They count as further attempts: "
            "by start time, then by path, with those that ended in an error last."
        )
        position = pl.int_range(1, pl.len() + 1).over(
            _ANSWER, order_by=["errored", "started", "run", "attempt"]
        )
        rows = rows.with_columns(attempt=pl.when(rerun).then(position).otherwise("attempt"))
    return rows.drop("rerun")


def _decide_outcomes(rows: pl.DataFrame, pass_score: float | None, notes: list[str]) -> pl.DataFrame:
    score = pl.col("score")
    scores = rows.select("benchmark", score).drop_nulls()
    unbounded = set(scores.filter(~score.is_between(0, 1))["benchmark"].unique())
    passed = score >= (1 if pass_score is None else pass_score)
    if pass_score is None:
        fractional = set(scores.filter(~score.is_in([0.0, 1.0]))["benchmark"].unique()) - unbounded
        if unbounded:
            notes.append(f"Scores in {_some(unbounded)} go beyond 0 to 1: set `pass_score` to get outcomes.")
            passed = pl.when(~pl.col("benchmark").is_in(list(unbounded))).then(passed)
        if fractional:
            notes.append(
                f"Scores in {_some(fractional)} are fractional. Only 1 is correct; see `pass_score`."
            )
    elif rows.height and not scores.height:
        notes.append("`pass_score` is not used: no log has a score, as distinct from true or false.")
    elif unbounded and not 0 < pass_score <= 1 and (bounded := set(scores["benchmark"].unique()) - unbounded):
        notes.append(
            f"`pass_score` does not apply to {_some(bounded)}, whose scores lie in 0 to 1. Only 1 is correct."
        )
        passed = pl.when(pl.col("benchmark").is_in(list(bounded))).then(score >= 1).otherwise(passed)
    return rows.with_columns(correct=pl.when(~pl.col("errored")).then(pl.coalesce("correct", passed)))


def _mark_missing(rows: pl.DataFrame, keep_errors: bool) -> pl.DataFrame:
    errored, silent = pl.col("errored"), ~pl.col("has_output")
    why = pl.when(errored & (silent | (not keep_errors))).then(pl.lit(ERRORED))
    return rows.with_columns(missing=why.when(silent).then(pl.lit(NO_OUTPUT)))


def missing_notes(index: pl.DataFrame) -> list[str]:
    sentences = {
        ERRORED: "ended in a sandbox or API error. They count as missing, not wrong, and are not judged.",
        NO_OUTPUT: "hold no output of the model. They count as missing, and are not judged.",
    }
    counts = index["missing"].drop_nulls().value_counts().sort("missing")
    return [f"{count:,} attempts {sentences[why]}" for why, count in counts.rows()]


def _sorted(rows: pl.DataFrame) -> pl.DataFrame:
    """Sorted in place, a column at a time, so that memory never holds the rows twice."""
    order = rows.select(pl.struct(*_ATTEMPT, pl.int_range(pl.len())).arg_sort()).to_series()
    return pl.DataFrame([rows.drop_in_place(name).rechunk().gather(order) for name in rows.columns])


def _refuse_duplicates(rows: pl.DataFrame, files: Sequence[str]) -> None:
    same = pl.all_horizontal(pl.col(name) == pl.col(name).shift() for name in _ATTEMPT)
    # Two files that name no model may well be two models.
    repeat = same & ((pl.col("model") != "") | (pl.col("file") == pl.col("file").shift()))
    if len(found := rows.select(repeat.arg_true()).to_series()):
        first, second = rows.slice(found[0] - 1, 2).rows(named=True)
        raise InputError(
            f"{_where(second, files)}: a duplicate of {_where(first, files)} (model {first['model']!r}, "
            f"benchmark {first['benchmark']!r}, item {first['item_id']!r}, attempt {first['attempt']}; "
            f"{len(found):,} in all). Remove one, or give each repeat its own `attempt`."
        )


def _misfits(rows: pl.DataFrame) -> Iterable[str]:
    question = pl.col("question_hash")
    items = rows.group_by(_ITEM).agg(
        reworded=question.min() != question.max(),
        alone=pl.col("model").first() == pl.col("model").last(),
        model=pl.col("model").first(),
        straddles=pl.col("domain").hash().min() != pl.col("domain").hash().max(),
    )
    items = items.with_columns(name=pl.format("{}/{}", *_ITEM))
    if len(reworded := items.filter("reworded")["name"]):
        yield (
            f"{len(reworded):,} items share an id but not the text of their question: {_some(reworded)}. "
            "They are still compared."
        )
    if len(straddling := items.filter("straddles")["name"]):
        yield f"Logs disagree on the domain of {_some(straddling)}. Settle it with `domains`."
    if rows["model"].n_unique() > 1 and (alone := items.filter("alone")).height:
        yield (
            f"{alone.height:,} of {items.height:,} items were attempted by one model only and line up with "
            f"nothing: {_some(alone['name'])}, by {_some(alone['model'].unique())}."
        )


def _some(names: Iterable[str]) -> str:
    return first_few([*map(repr, sorted(names))])


def first_few(names: Sequence[str]) -> str:
    return ", ".join(names[:3]) + (f" and {len(names) - 3:,} more" if len(names) > 3 else "")


def _where(row: dict[str, Any], files: Sequence[str]) -> str:
    return ", ".join(filter(None, [files[row["file"]], row["place"]]))
