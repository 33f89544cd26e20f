"""Groups and their outcomes as rows of `judgments.parquet`, built a column at a time."""

from collections.abc import Sequence
from operator import attrgetter

import msgspec
import numpy as np
import polars as pl

from judge_engine.engine.calls import Outcome
from judge_engine.judging.groups import Group
from judge_engine.judging.verdicts import LABELS, Verdict
from judge_engine.runs.schema import JUDGMENT_SCHEMA

# Each column, and the attribute that fills it.
_OF_GROUP = {
    **{name: f"sitting.{name}" for name in ("domain", "period", "variant", "judge")},
    "kind": "sitting.form.kind",
    "group": "ordinal",
    "repeat": "repeat",
    "frame": "framing.text.id",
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
_VERDICT_SCHEMA = {name: JUDGMENT_SCHEMA[name] for name in ("ranks", "score", "answers", "verdict")}


def as_rows(groups: Sequence[Group], outcomes: Sequence[Outcome]) -> pl.DataFrame:
    names = {
        "id": [f"{group.sitting.judge}-{group.number}" for group in groups],
        "benchmark": [group.item[0] for group in groups],
        "item_id": [group.item[1] for group in groups],
    }
    shown = (
        _columns([each for group in groups for each in group.shown], _OF_SHOWN)
        .with_columns(row=np.repeat(np.arange(len(groups)), [len(group.shown) for group in groups]))
        .set_sorted("row")
        .group_by("row", maintain_order=True)
        .all()
    )
    parts = shown, _columns(groups, _OF_GROUP), _columns(outcomes, _OF_OUTCOME), _verdicts(groups, outcomes)
    columns = [column for part in parts for column in part]
    return pl.DataFrame(names).hstack(columns).select(JUDGMENT_SCHEMA.names())


def _columns(records: Sequence[object], attributes: dict[str, str]) -> pl.DataFrame:
    values = {name: list(map(attrgetter(path), records)) for name, path in attributes.items()}
    types = {name: JUDGMENT_SCHEMA[name] for name in values}
    return pl.DataFrame(values, {name: getattr(dtype, "inner", dtype) for name, dtype in types.items()})


def _verdicts(groups: Sequence[Group], outcomes: Sequence[Outcome]) -> pl.DataFrame:
    distinct: dict[tuple[Verdict | None, bool], int] = {}
    places = [
        distinct.setdefault((outcome.verdict, len(group.shown) > 1), len(distinct))
        for group, outcome in zip(groups, outcomes, strict=True)
    ]
    # Polars builds list columns from JSON several times faster than from Python's lists.
    lines = msgspec.json.Encoder().encode_lines([_spelt_out(*each) for each in distinct])
    return pl.read_ndjson(lines, schema=_VERDICT_SCHEMA)[places]


def _spelt_out(verdict: Verdict | None, is_comparison: bool) -> dict[str, object]:
    """Ranks by position are also put in words: `B > A`, or `A = B` for a tie."""
    if verdict is None:
        return {"verdict": None}
    if is_comparison:
        order = [label for _, label in sorted(zip(verdict, LABELS, strict=False))]
        return {"ranks": verdict, "verdict": (" = " if verdict == (1, 1) else " > ").join(order)}
    answers = [answer if isinstance(answer, str) else f"{answer:.15g}" for answer in verdict]
    score = verdict[0] if len(verdict) == 1 and not isinstance(verdict[0], str) else None
    return {"score": score, "answers": answers, "verdict": "; ".join(answers)}
