"""The browser's page: written as a file with a sample in it, or empty, for the server to fill."""

from collections.abc import Iterator
from itertools import chain
from typing import Any

import polars as pl

from judge_engine.reporting import wording
from judge_engine.reporting.browser.index import Index
from judge_engine.reporting.browser.records import Records, columns, image_rows, text_rows
from judge_engine.reporting.browser.sample import sample
from judge_engine.reporting.page import page_bytes, write_page
from judge_engine.runs.reader import Run
from judge_engine.runs.schema import BROWSER

_TEXTS_AT_ONCE = 32


def write_browser(run: Run) -> None:
    records = Records(run)
    index, held = records.index, sample(records)
    contents = {"columns": columns(held.judgments), "terms": list(_terms(index, held.judgments["row"]))}
    texts = map(text_rows, held.texts.iter_slices(_TEXTS_AT_ONCE))
    write_page(
        run.path / BROWSER,
        "judgments.html",
        data=chain([_head(index), contents], texts, ([row] for row in image_rows(held.images))),
        **_settings(index, "judgments-file.js", held.judgments.height),
    )


def served_page(index: Index) -> bytes:
    settings = _settings(index, "judgments-served.js", index.rows.height)
    return b"".join(page_bytes("judgments.html", data=[_head(index)], served=True, **settings))


def _settings(index: Index, source: str, held: int) -> dict[str, Any]:
    return {
        "title": "Judgments (sensitive)",
        "styles": ["transcript.css", "judgments.css"],
        "scripts": [
            "transcript.js",
            "judgment-brief.js",
            "judgment-texts.js",
            "judgment.js",
            source,
            "judgments.js",
        ],
        "held": held,
        "total": index.rows.height,
        "simulated": [name for name, judge in index.run.manifest.judges.items() if judge.simulated],
    }


def _head(index: Index) -> dict[str, object]:
    """What the page knows of the whole run. Users' names are never keys, which JavaScript may inherit."""
    return {
        "total": index.rows.height,
        "menus": list(index.menus().items()),
        "filters": list(index.filters),
        "criteria": list(index.criteria.items()),
        "most_ranked": index.rows["ranks"].list.len().max(),
        "retried": index.rows.select(pl.col("attempts").list.max().gt(1).any()).item(),
        "failures": list(wording.FAILURES.items()),
    }


def _terms(index: Index, held: pl.Series) -> Iterator[tuple[Any, ...]]:
    """Each term's name and value, how many of the run's judgments have it, and the rows of those held.

    Items and subjects are as many as the judgments, so only those that are held are counted.
    """
    is_held = pl.lit(index.mask(held)).gather(pl.col("row"))
    for name, define in index.filters.items():
        terms = (
            define()
            .with_columns(held=is_held)
            .group_by("value")
            .agg(pl.len(), rows=pl.col("row").filter("held"))
        )
        if name in ("item", "subject"):
            terms = terms.filter(pl.col("rows").list.len() > 0)
        found = terms.collect(engine="in-memory").iter_rows()
        yield from sorted((name, str(value), total, own) for value, total, own in found)
