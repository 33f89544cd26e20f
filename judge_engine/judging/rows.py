"""`judge`: each row of a data frame, judged with the cache, limits, budget and batches, without a study."""

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, TypeVar, cast

import narwhals.stable.v2 as nw

from judge_engine.config.judge import JudgeSettings
from judge_engine.config.loading import validated
from judge_engine.config.rubric import CriterionSettings
from judge_engine.engine.calls import Judge, Outcome
from judge_engine.engine.engine import Engine
from judge_engine.errors import InputError, suggest
from judge_engine.judging import verdicts
from judge_engine.judging.prompts import VerdictReader, as_text, criterion_of
from judge_engine.judging.questions import Rubric
from judge_engine.judging.requests import Condition, JudgeRequest, Round, Shown, StoredFrame
from judge_engine.judging.rounds import Progress, blocking, judge_rounds
from judge_engine.judging.templates import split
from judge_engine.judging.texts import Texts
from judge_engine.providers.registry import make_provider
from judge_engine.runs.schema import Frame

_log = logging.getLogger(__name__)
_Frame = TypeVar("_Frame")
_ADDED = ("reply", "failure", "cost_usd")


def judge(
    frame: _Frame,
    prompt: str,
    *,
    judge: Mapping[str, Any] | JudgeSettings,
    scale: Sequence[float] | None = None,
    labels: Sequence[str] | None = None,
    cache: str | Path,
    budget_usd: float | None = None,
    on_progress: Callable[[Progress], None] | None = None,
) -> _Frame:
    """Judge each row of a Polars, pandas or Arrow frame. It spends without asking, up to `budget_usd`.

    `{column}` in the prompt is that row's cell, and `judge` has the keys of a `[judges.NAME]` table. The
    answer is a `score` on the `scale`, or a `label`: one of `labels`, or else yes or no. The frame comes back
    in its own type and order, with that column, `reply`, `failure` and `cost_usd`.
    """
    asked = partial(judge_async, frame, prompt, judge=judge, scale=scale, labels=labels, cache=cache)
    return blocking(partial(asked, budget_usd=budget_usd, on_progress=on_progress))


async def judge_async(
    frame: _Frame,
    prompt: str,
    *,
    judge: Mapping[str, Any] | JudgeSettings,
    scale: Sequence[float] | None = None,
    labels: Sequence[str] | None = None,
    cache: str | Path,
    budget_usd: float | None = None,
    on_progress: Callable[[Progress], None] | None = None,
) -> _Frame:
    """`judge`, for a running event loop."""
    settings = validated(JudgeSettings, judge, "judge")
    answer = validated(CriterionSettings, {"scale": scale, "labels": labels}, "judge()")
    column = "score" if answer.scale else "label"
    question = Rubric((criterion_of(column, answer),))
    table = _table(frame, (column, *_ADDED))
    condition = Condition(Judge(settings.model, make_provider(settings), settings), "rubric")
    requests = list(_requests(table, prompt, condition, question))
    outcomes: dict[int, Outcome] = {}

    def receive(request: JudgeRequest, outcome: Outcome) -> None:
        outcomes[request.number] = outcome

    with Engine(cache if "://" in str(cache) else Path(cache).expanduser(), budget_usd=budget_usd) as engine:
        halts = await judge_rounds(
            engine, [Round(requests)], receive, total=len(requests), on_progress=on_progress
        )
    failures: list[str | None] = ["missing"] * len(table)
    for halt in halts:
        _log.warning("%d rows were not judged. %s", len(requests) - len(outcomes), halt.message)
        for request in requests:
            failures[request.number] = halt.kind
    cells = _cells(outcomes, failures)
    types = nw.Float64 if answer.scale else nw.String, nw.String, nw.String, nw.Float64
    added = zip((column, *_ADDED), cells, types, strict=True)
    series = (nw.new_series(*each, backend=table.implementation) for each in added)
    return cast(_Frame, table.with_columns(*series).to_native())


def _table(frame: Any, added: Sequence[str]) -> nw.DataFrame[Any]:
    try:
        table: nw.DataFrame[Any] = nw.from_native(frame, eager_only=True)
    except TypeError:
        raise InputError(
            f"judge() takes a Polars, pandas or Arrow frame, not a {type(frame).__name__}. Collect it first."
        ) from None
    if taken := [name for name in added if name in table.columns]:
        raise InputError(f"The frame has a column {taken[0]!r}, where the result would go. Rename it.")
    return table


def _requests(
    table: nw.DataFrame[Any], prompt: str, condition: Condition, question: Rubric
) -> Iterator[JudgeRequest]:
    """One for each row that has all its cells, numbered by the row."""
    columns = [name for name in table.columns if isinstance(name, str)]
    (head, *between), names = split(prompt.strip(), columns)
    for name in set(names) - set(columns):
        raise InputError(
            f"The prompt uses {{{name}}}, which is no column. {suggest(name, columns)} "
            f"For plain text, write \\{{{name}}}."
        )
    if not names:
        raise InputError("The prompt shows no cell. Name a column in braces, as in {answer}.")
    texts = Texts()
    around = Frame([head, f"\n\n{verdicts.instruction(question)}"])
    stored = StoredFrame.of(around, VerdictReader(question), texts)
    missing = table.select(nw.any_horizontal(nw.col(*set(names)).is_null(), ignore_nulls=True))[:, 0]
    for number, (absent, *cells) in enumerate(
        zip(missing.to_list(), *(table[n].to_list() for n in names), strict=True)
    ):
        if not absent:
            text = texts.add(
                "".join(as_text(cell) + after for cell, after in zip(cells, between, strict=True))
            )
            yield JudgeRequest(condition, ("", ""), stored, (Shown("", 1, text, text.chars),), number=number)


def _cells(outcomes: Mapping[int, Outcome], failures: list[str | None]) -> list[list[Any]]:
    """Answers, replies, failures and costs. Of rows that share a reply, the first bears its cost."""
    answers: list[Any] = [None] * len(failures)
    replies, costs, paid = answers.copy(), list[float | None]([0.0] * len(failures)), set()
    for row, outcome in sorted(outcomes.items()):
        answers[row], failures[row] = outcome.verdict and outcome.verdict[0], outcome.failure
        replies[row] = outcome.reply or outcome.detail
        if outcome.key not in paid:
            paid.add(outcome.key)
            costs[row] = outcome.cost_usd
    return [answers, replies, failures, costs]
