"""Which of a corpus's attempts a job looks at."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Self

import polars as pl

from judge_engine.tasks.items import ITEM, item_frame, starts_run
from judge_engine.tasks.responses import attempts_made
from judge_engine.tasks.task import Item, Task
from judge_engine.transcripts.corpus import Corpus

_IS_FIRST = starts_run("model", *ITEM)
"""The index is sorted by model and item. `unique` would copy the whole of it."""
_IS_THERE = pl.col("missing").is_null()


@dataclass(frozen=True, eq=False)
class Attempts:
    corpus: Corpus
    rows: pl.DataFrame
    """Those rows of its index that count."""
    correct_only: bool = False
    """Whether a judge is shown only the correct ones."""

    @classmethod
    def first(cls, corpus: Corpus, *, correct_only: bool = False) -> Self:
        """Each model's first attempt at each item. One that is missing was not made."""
        return cls(corpus, attempts_made(corpus.index).filter(_IS_FIRST), correct_only)

    def at(self, task: Task, items: Collection[Item]) -> pl.DataFrame:
        """The task's models' attempts at these items."""
        return _at(self.rows, task, items)

    def observed(self, task: Task) -> pl.DataFrame:
        """The attempts whose text is read."""
        return self.at(task, task.observed).filter(
            _IS_THERE, pl.col("correct") if self.correct_only else True
        )


def outcomes(index: pl.DataFrame, tasks: Sequence[Task], *, frozen: bool) -> pl.DataFrame:
    """Each model's first outcome on each item or, if all its attempts are missing, why.

    That includes items that cannot be judged, as when one of two models crashed. `frozen` tasks keep to
    their own items.
    """
    rows = index.select("domain", "model", *ITEM, "correct", "missing")
    if rows["missing"].count():
        rows = rows.sort("model", *ITEM, ~_IS_THERE, maintain_order=True)
    firsts = rows.filter(_IS_FIRST)
    own = pl.concat(_at(firsts, task, task.easy) if frozen else _of(firsts, task) for task in tasks)
    return own.unique(maintain_order=True) if any(task.period for task in tasks) else own


def _of(rows: pl.DataFrame, task: Task) -> pl.DataFrame:
    return rows.filter(pl.col("model").is_in(task.models), domain=task.domain)


def _at(rows: pl.DataFrame, task: Task, items: Collection[Item]) -> pl.DataFrame:
    own = _of(rows, task)
    # A join copies every column. A filter that keeps all rows, as is usual, copies none.
    wanted = item_frame(items).with_columns(wanted=True)
    return own.filter(own.select(ITEM).join(wanted, on=ITEM, how="left", maintain_order="left")["wanted"])
