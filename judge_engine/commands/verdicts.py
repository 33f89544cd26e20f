"""Judgments for `rank`, out of a table of verdicts, a run, or the files of another tool."""

from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path

import polars as pl

from judge_engine.commands.tool_verdicts import tool_for
from judge_engine.errors import InputError
from judge_engine.io.tables import Column, Source, json_records, place, read_table, typed_columns
from judge_engine.runs.schema import FULL, JUDGMENTS

COLUMNS = {
    "model_a": Column("text"),
    "model_b": Column("text"),
    "winner": Column("text"),
    "judge": Column("text", required=False),
    "benchmark": Column("text", required=False),
    "item_id": Column("text", required=False, aliases=("question_id", "prompt_id")),
}

_LEADS = {
    **dict.fromkeys(["a", "model_a"], 1),
    **dict.fromkeys(["b", "model_b"], -1),
    **dict.fromkeys(["tie", "tie (bothbad)", "both_bad", "tie (inconsistent)"], 0),
}
"""By how many places each spelling of `winner` puts `model_a` ahead."""
_SCHEMA = pl.Schema(
    {
        **dict.fromkeys(("judge", "benchmark", "item_id"), pl.String()),
        "models": pl.List(str),
        "ranks": pl.List(pl.Int32),
    }
)
_SUFFIXES = {".csv", ".tsv", ".parquet", ".pq", ".json", ".jsonl", ".ndjson"}


def read_verdicts(sources: Sequence[Source], notes: list[str], *, needs_order: bool) -> pl.DataFrame:
    """`judge, benchmark, item_id, models, ranks`. A judgment that failed has no `ranks`."""
    frames = []
    for number, source in enumerate(chain.from_iterable(map(_files, sources))):
        frame = _from_tool(source, notes, needs_order)
        if frame is None:
            is_run = {"variant", "failure", *_SCHEMA} <= set(typed_columns(source))
            frame = _from_run(source, notes) if is_run else _from_table(source, number)
        frames.append(frame.select(_SCHEMA.names()).cast(_SCHEMA))
    return pl.concat(frames) if frames else _SCHEMA.to_frame()


def _files(source: Source) -> Iterator[Source]:
    if isinstance(source, pl.DataFrame) or not (folder := Path(source)).is_dir():
        yield source
    elif (folder / JUDGMENTS).exists():
        yield folder / JUDGMENTS
    else:
        for path in sorted(folder.glob("[!.]*")):
            if path.is_dir() or _SUFFIXES.intersection(path.suffixes[-2:]):
                yield from _files(path)


def _from_tool(source: Source, notes: list[str], needs_order: bool) -> pl.DataFrame | None:
    records = json_records(source)
    line, first = next(records, (0, None))
    if first is None or (tool := tool_for(first)) is None:
        return None
    if needs_order and not tool.has_order:
        raise InputError(
            f"{source}: {tool.name} does not record which answer was shown first. Leave out --position."
        )

    def rows() -> Iterator[dict[str, object]]:
        nonlocal line
        yield first
        for line, record in records:  # noqa: B007 (for the message)
            yield record

    try:
        frame = pl.DataFrame(list(zip(*tool.read(rows(), notes), strict=True)), _SCHEMA, orient="col")
    except (LookupError, TypeError, AttributeError, ValueError) as error:
        fault = f"the field {error} is missing" if isinstance(error, KeyError) else error
        raise InputError(f"{place(source, line)}: {fault}. Give the file as {tool.name} wrote it.") from None
    return frame


def _from_run(source: Source, notes: list[str]) -> pl.DataFrame:
    run = source.lazy() if isinstance(source, pl.DataFrame) else pl.scan_parquet(source, glob=False)
    compared = run.filter(pl.col("models").list.len() > 1, pl.col("kind") != "portfolio")
    table = compared.select(*_SCHEMA, "variant", "failure", "period", "repeat", "attempts").collect()
    if table.is_empty():
        raise InputError(
            f"{place(source)} ranks no models. A run that scores them, or reads their portfolios, "
            "has its own tables."
        )
    if (full := table.filter(variant=FULL)).height < table.height:
        notes.append(f"Left out {table.height - full.height:,} judgments that belong to experiments.")
    # The periods of a backtest share judgments, which were made once.
    first_period = (
        pl.col("period").first().over("judge", "benchmark", "item_id", "models", "attempts", "repeat")
    )
    once = full.filter(pl.col("period").eq_missing(first_period))
    return once.with_columns(ranks=pl.when(pl.col("failure").is_null()).then("ranks"))


def _from_table(source: Source, number: int) -> pl.DataFrame:
    table = read_table(source, COLUMNS)
    table = table.with_columns(lead=pl.col("winner").str.to_lowercase().replace_strict(_LEADS, default=None))
    for line, winner in table.filter(pl.col("lead").is_null()).select("line", "winner").head(1).rows():
        raise InputError(f"{place(source, line)}: the winner is {winner[:80]!r}. Use a, b or tie.")
    own_item = "line " + pl.col("line").cast(pl.String) + (f" of {number}" if number else "")
    return table.select(
        "judge",
        pl.col("benchmark").fill_null(""),
        item_id=pl.coalesce("id " + pl.col("item_id"), own_item),
        # A pasted no-break space would make two models of one.
        models=pl.concat_list(pl.col("model_a", "model_b").str.replace_all(r"\s+", " ")),
        ranks=pl.concat_list(1 + (pl.col("lead") < 0), 1 + (pl.col("lead") > 0)),
    )
