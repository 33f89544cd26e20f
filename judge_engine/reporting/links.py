"""Addresses in the judgment browser, which lead from the report to its evidence."""

from collections.abc import Mapping
from urllib.parse import quote, urlencode

import polars as pl

from judge_engine.runs.schema import BROWSER, CHOSEN, ENSEMBLE, PANEL, SHARED

_FILTERS = ("model", "domain", "judge", "variant", "criterion", "label", "failure")
_DERIVED = {"judge": (CHOSEN, ENSEMBLE, PANEL), "variant": (SHARED,)}
"""Names that results have, and no judgment does."""


def link(row: Mapping[str, object] = {}, /, **more: object) -> str:
    """The judgments behind a row of results. Its columns that the browser cannot filter by are ignored."""
    given = {**row, **more}
    filters = {
        name: given[name] for name in _FILTERS if given.get(name) not in (None, "", *_DERIVED.get(name, ()))
    }
    return f"{BROWSER}#{urlencode(filters, quote_via=quote)}".rstrip("#")


def links(rows: pl.DataFrame) -> pl.Series:
    """Each row's `link`, which it may already have."""
    if "link" in rows:
        return rows["link"]
    return pl.Series("link", map(link, rows.iter_rows(named=True)), pl.String)
