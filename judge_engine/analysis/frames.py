"""Turning estimates into tidy frames."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import polars as pl

from judge_engine.stats.arrays import Floats
from judge_engine.stats.significance import NAN, Interval

Row = Sequence[float | str | None]


def summarise(
    frame: pl.DataFrame,
    by: Sequence[str],
    columns: Sequence[str],
    rows_of: Callable[[pl.DataFrame], Row],
    *,
    counts: Iterable[str] = ("n",),
) -> pl.DataFrame:
    """One row of numbers for each group, sorted by group. NaN becomes null."""
    groups = frame.group_by(by) if by else [((), frame)] if frame.height else []
    schema = frame.select(by).clear().cast({pl.Categorical: pl.String}).schema | dict.fromkeys(
        columns, pl.Float64()
    )
    table = pl.DataFrame([(*key, *rows_of(group)) for key, group in groups], schema, orient="row")
    table = table.fill_nan(None).with_columns(pl.col(counts).cast(pl.Int64))
    return table.sort(by) if by else table


def named(name: str, *, p: bool = True) -> list[str]:
    """Column names for the fields of an `Interval`."""
    return [name, *(f"{name}_{field}" for field in Interval._fields[1 : 3 + p])]


def interval(row: Mapping[str, Any], name: str, *, prefix: str | None = None) -> Interval:
    """The `Interval` in a row's columns, which are as `named` gives them unless `prefix` is given."""
    start = f"{name}_" if prefix is None else prefix
    values = row[name], *(row.get(start + field) for field in Interval._fields[1:])
    return Interval(*(NAN if value is None else value for value in values))


def arrays(frame: pl.DataFrame, *columns: str) -> list[Floats]:
    """These columns, in the rows that have them all."""
    return [column.cast(pl.Float64).to_numpy() for column in frame.select(columns).drop_nulls()]


def item_totals(frame: pl.DataFrame, value: str = "value", item: str = "item") -> list[Floats]:
    """The sum and the count of a column for each item, as the clustered estimators take them."""
    totals = frame.drop_nulls(value).group_by(item).agg(sum=pl.col(value).sum(), size=pl.len()).sort(item)
    return arrays(totals, "sum", "size")
