"""Which of a corpus's attempts a job looks at."""

from collections.abc import Collection
from dataclasses import dataclass

import polars as pl

from judge_engine.tasks.items import ITEM, item_frame
from judge_engine.tasks.task import Item, Task
from judge_engine.transcripts.corpus import Corpus


@dataclass(frozen=True, eq=False)
class Attempts:
    corpus: Corpus
    rows: pl.DataFrame
    """Those rows of its index that count."""
    readable: pl.Expr
    """Which of them a judge may be shown."""

    def at(self, task: Task, items: Collection[Item]) -> pl.DataFrame:
        """The task's models' attempts at these items."""
        own = self.rows.filter(pl.col("model").is_in(task.models), domain=task.domain)
        # A join copies every column. A filter that keeps all rows, as is usual, copies none.
        wanted = item_frame(items).with_columns(wanted=True)
        return own.filter(own.select(ITEM).join(wanted, on=ITEM, how="left", maintain_order="left")["wanted"])

    def observed(self, task: Task) -> pl.DataFrame:
        """The attempts whose text is read."""
        return self.at(task, task.observed).filter(self.readable)
