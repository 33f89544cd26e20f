"""Requests and their outcomes as rows of `judgments.parquet`, built a column at a time."""

from collections.abc import Hashable, Sequence
from operator import attrgetter

import msgspec
import numpy as np
import polars as pl

from judge_engine.engine.calls import Outcome
from judge_engine.judging.requests import JudgeRequest, ReplyReader
from judge_engine.runs.schema import JUDGMENT_SCHEMA, VERDICT_SCHEMA

# Each column, and the attribute that fills it.
_OF_REQUEST = {
    **{name: f"condition.{name}" for name in ("domain", "period", "variant", "kind")},
    "judge": "condition.judge.name",
    **{name: name for name in ("group", "repeat")},
    **{name: f"excerpt.{name}" for name in ("layout", "part", "parts")},
    "frame": "frame.text.id",
}
_OF_SHOWN = {
    "models": "model",
    "attempts": "attempt",
    "shown": "text.id",
    "chars": "content_chars",
    "cut_chars": "cut_chars",
}
_OF_OUTCOME = {
    **{name: name for name in ("failure", "detail", "reply", "cost_usd", "batch", "cached", "key")},
    **{f"{n}_tokens": f"usage.{n}" for n in ("input", "cache_read", "cache_write", "output", "reasoning")},
    "answered_by": "model",
}


def as_rows(requests: Sequence[JudgeRequest], outcomes: Sequence[Outcome]) -> pl.DataFrame:
    names = {
        "id": [f"{request.condition.judge.name}-{request.number}" for request in requests],
        "benchmark": [request.item[0] for request in requests],
        "item_id": [request.item[1] for request in requests],
    }
    shown = (
        _columns([each for request in requests for each in request.shown], _OF_SHOWN)
        .with_columns(row=np.repeat(np.arange(len(requests)), [len(request.shown) for request in requests]))
        .set_sorted("row")
        .group_by("row", maintain_order=True)
        .all()
    )
    parts = _columns(requests, _OF_REQUEST), _columns(outcomes, _OF_OUTCOME), _verdicts(requests, outcomes)
    columns = [column for part in (shown, *parts) for column in part]
    return pl.DataFrame(names).hstack(columns).select(JUDGMENT_SCHEMA.names())


def _columns(records: Sequence[object], attributes: dict[str, str]) -> pl.DataFrame:
    values = {name: list(map(attrgetter(path), records)) for name, path in attributes.items()}
    types = {name: JUDGMENT_SCHEMA[name] for name in values}
    return pl.DataFrame(values, {name: getattr(dtype, "inner", dtype) for name, dtype in types.items()})


def _verdicts(requests: Sequence[JudgeRequest], outcomes: Sequence[Outcome]) -> pl.DataFrame:
    distinct: dict[tuple[ReplyReader, Hashable], int] = {}
    places = [
        distinct.setdefault((request.frame.read, outcome.verdict), len(distinct))
        for request, outcome in zip(requests, outcomes, strict=True)
    ]
    cells = [{"verdict": None} if verdict is None else read.columns(verdict) for read, verdict in distinct]
    # Polars builds list columns from JSON several times faster than from Python's lists.
    return pl.read_ndjson(msgspec.json.Encoder().encode_lines(cells), schema=VERDICT_SCHEMA)[places]
