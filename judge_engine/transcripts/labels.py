"""Labels that a log does not hold: from its path, from a side table, or from a setting."""

import os
import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path, PurePath

import polars as pl

from judge_engine.config.reading import ReadSettings
from judge_engine.errors import InputError, suggest
from judge_engine.io.tables import Column, read_table
from judge_engine.transcripts.readers.entry import OUTCOME_WORDS, as_score, is_missing

_FIELDS = {"model": str, "benchmark": str, "item_id": str, "attempt": int, "domain": str}
_TABLE = {
    name: Column("integer" if name == "attempt" else "text", required=False, nullable=True)
    for name in ("file", *_FIELDS, "correct")
}


def label(rows: pl.DataFrame, files: Sequence[str], settings: ReadSettings, notes: list[str]) -> pl.DataFrame:
    """In falling precedence: the side table, the pattern, the log, the settings."""
    if settings.pattern:
        rows = _override(rows, _from_paths(settings.pattern, files, notes), ["file"])
    for name in ("model", "benchmark", "domain"):
        given = getattr(settings, name)
        if given != ReadSettings.model_fields[name].default and rows.height and "" not in rows[name]:
            why = f"every log names its {name}, which only `pattern` and `labels` override"
            if name != "model":
                raise unused(name, why)
            notes.append(f"`model` is not used: {why}.")  # In many formats, only some files name it.
        rows = fill(rows, name, given)
    if settings.labels:
        rows = _from_table(rows, settings.labels, files, notes)
    if settings.domains:
        benchmarks = set(rows["benchmark"].unique())
        if benchmarks and benchmarks.isdisjoint(settings.domains):
            name = min(settings.domains)
            raise unused("domains", f"no log holds {name!r}. {suggest(name, benchmarks)[:-1]}")
        for name in sorted(settings.domains.keys() - benchmarks):
            notes.append(f"`domains` names {name!r}, which no log holds. {suggest(name, benchmarks)}")
        domain = pl.col("benchmark").replace_strict(settings.domains, default=pl.col("domain"))
        rows = rows.with_columns(domain=domain)
    return rows


def unused(setting: str, why: str) -> InputError:
    return InputError(f"`{setting}` would have no effect: {why}. Remove it from [data].")


def fill(rows: pl.DataFrame, column: str, value: str | pl.Expr) -> pl.DataFrame:
    """`rows` with `value` wherever the column is empty."""
    if not (rows[column] == "").any():
        return rows
    given = pl.lit(value) if isinstance(value, str) else value
    return rows.with_columns(pl.when(pl.col(column) == "").then(given).otherwise(column).alias(column))


def _from_paths(pattern: str, files: Sequence[str], notes: list[str]) -> pl.DataFrame:
    names = re.findall(r"\{(.*?)\}", pattern)
    for name in names:
        if name not in _FIELDS:
            raise InputError(f"`pattern` has the unknown field {{{name}}}. {suggest(name, _FIELDS)}")
    special = {"**/": "(?:[^/]+/)*", "*": "[^/]*", "{attempt}": r"(\d{1,9})"}
    pieces = re.split(r"(\*\*/|\*|\{.*?\})", pattern.removeprefix("./").removeprefix("/"))
    regex = "".join(special.get(p) or ("([^/]+)" if p.startswith("{") else re.escape(p)) for p in pieces)
    matcher = re.compile(f"(?:^|/){regex}$")
    labels, unmatched = [], []
    for number, file in enumerate(files):
        if found := matcher.search(PurePath(file).as_posix()):
            parts = defaultdict(list)
            for name, part in zip(names, found.groups(), strict=True):
                parts[name].append(part)
            labels.append({"file": number} | {n: _FIELDS[n]("/".join(part)) for n, part in parts.items()})
        else:
            unmatched.append(file)
    if not labels:
        raise InputError(f"`pattern` {pattern!r} matches the end of no log's path, such as {files[0]}.")
    if unmatched:
        notes.append(f"`pattern` does not match {len(unmatched):,} logs, such as {unmatched[0]}.")
    return pl.DataFrame(labels, schema_overrides={"file": pl.UInt32})


def _from_table(rows: pl.DataFrame, path: Path, files: Sequence[str], notes: list[str]) -> pl.DataFrame:
    table = read_table(path, _TABLE)
    table = table.select(column.name for column in table if column.null_count() < table.height)
    if "file" in table.columns:
        keys = ["file"]
    elif "item_id" in table.columns:
        keys = [name for name in ("model", "benchmark", "item_id", "attempt") if name in table.columns]
    else:
        raise InputError(f"{path}: a table of labels needs a `file` or an `item_id` column.")
    if lines := table.filter(pl.struct(keys).is_duplicated())["line"].to_list():
        raise InputError(f"{path}, line {lines[0]}: another row has the same {', '.join(keys)}. Keep one.")
    if "correct" in table.columns:
        scores = [as_score(value) for value in table["correct"]]
        for line, value, score in zip(table["line"], table["correct"], scores, strict=True):
            if score is None and not is_missing(value):
                raise InputError(f"{path}, line {line}: `correct` is {value!r}. Use true, false or a number.")
        said = pl.col("correct").str.to_lowercase().replace_strict(OUTCOME_WORDS, default=None)
        table = table.with_columns(correct=said, score=pl.Series(scores, dtype=pl.Float64))
        if keys != ["file"]:
            _refuse_shared_outcomes(rows, table, keys, path)
    if keys == ["file"]:
        table = table.with_columns(file=_file_numbers(table, path, files))
    if unmatched := table.join(rows.select(keys), on=keys, how="anti")["line"].sort().to_list():
        notes.append(f"{len(unmatched):,} rows of {path.name} match no attempt, such as line {unmatched[0]}.")
    return _override(rows, table.drop("line"), keys)


def _refuse_shared_outcomes(rows: pl.DataFrame, table: pl.DataFrame, keys: list[str], path: Path) -> None:
    if "model" not in keys and rows["model"].n_unique() > 1:
        raise InputError(f"{path}: outcomes need a `model` column, as the logs hold several models.")
    matched = table.drop_nulls("score").select(*keys, "line").join(rows, on=keys)
    for name in ("benchmark", "attempt"):
        if line := matched.filter(pl.col(name).n_unique().over("line") > 1)["line"].min():
            raise InputError(
                f"{path}, line {line!r}: its outcome fits more than one {name}. Add the column `{name}`."
            )


def _file_numbers(table: pl.DataFrame, path: Path, files: Sequence[str]) -> pl.Series:
    """A `file` is a path from the table's folder, or enough of a path's end to tell it from the others."""
    by_ending = defaultdict(list)
    for number, file in enumerate(files):
        parts = PurePath(file).parts
        for start in range(len(parts)):
            by_ending[parts[start:]].append(number)
    lines: dict[int, int] = {}
    numbers: list[int | None] = []
    for name, line in table.select(pl.col("file").fill_null(""), "line").rows():
        whole = PurePath(os.path.abspath(path.parent / name))  # noqa: PTH100
        found = by_ending.get(whole.parts) or by_ending.get(PurePath(name).parts, [])
        if len(found) > 1:
            raise InputError(
                f"{path}, line {line}: {name!r} could be {len(found)} logs. Give more of its path."
            )
        if found and lines.setdefault(found[0], line) != line:
            raise InputError(f"{path}, lines {lines[found[0]]} and {line} name the same log. Keep one.")
        numbers.append(found[0] if found else None)
    return pl.Series(numbers, dtype=pl.UInt32)


def _override(rows: pl.DataFrame, labels: pl.DataFrame, keys: list[str]) -> pl.DataFrame:
    joined = rows.join(labels, on=keys, how="left", suffix="_given", maintain_order="left")
    if "score" in labels.columns:
        # A given score displaces the log's outcome. True and false hold on any scale, and so are no score.
        joined = joined.with_columns(
            correct=pl.when(pl.col("score_given").is_null()).then("correct"),
            score=pl.when(pl.col("score_given").is_null()).then("score"),
            score_given=pl.when(pl.col("correct_given").is_null()).then("score_given"),
        )
    given = [pl.coalesce(f"{name}_given", name).alias(name) for name in labels.columns if name not in keys]
    return joined.with_columns(given).select(rows.columns)
