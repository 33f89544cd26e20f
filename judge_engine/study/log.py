"""The judgments of a run, written in parts as they arrive, so that replies do not pile up in memory."""

import shutil
from collections import defaultdict
from pathlib import Path

import polars as pl

from judge_engine.engine.calls import Outcome
from judge_engine.io.files import replacing
from judge_engine.judging.groups import Group
from judge_engine.runs.schema import JUDGMENT_SCHEMA, JUDGMENTS
from judge_engine.study.rows import as_rows

_PART_ROWS = 4096


class JudgmentLog:
    """Rows end up in the order of the design, whatever order they came in."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._parts = folder / ".parts"
        self._open: defaultdict[tuple[str, int], list[tuple[Group, Outcome]]] = defaultdict(list)
        self._written: list[tuple[tuple[str, int], Path]] = []
        self.count = 0
        self.unfinished = 0
        """Failures that a resume will try again."""
        shutil.rmtree(self._parts, ignore_errors=True)
        self._parts.mkdir()

    def add(self, group: Group, outcome: Outcome) -> None:
        self.count += 1
        self.unfinished += not outcome.final
        part = group.sitting.judge, (group.number - 1) // _PART_ROWS
        rows = self._open[part]
        rows.append((group, outcome))
        if len(rows) == _PART_ROWS:
            self._close(part)

    def include(self, judgments: pl.LazyFrame) -> None:
        """Add judgments that were made elsewhere. Columns that they lack are null."""
        rows = pl.concat([pl.LazyFrame(schema=JUDGMENT_SCHEMA), judgments], how="diagonal_relaxed")
        rows.select(JUDGMENT_SCHEMA.names()).cast(JUDGMENT_SCHEMA).sink_parquet(self._next_path(("", 0)))

    def scan(self) -> pl.LazyFrame:
        for part in list(self._open):
            self._close(part)
        paths = [path for _, path in sorted(self._written, key=lambda written: written[0])]
        return pl.scan_parquet(paths, glob=False) if paths else pl.LazyFrame(schema=JUDGMENT_SCHEMA)

    def save(self) -> None:
        with replacing(self._folder / JUDGMENTS) as partial:
            self.scan().sink_parquet(partial, compression_level=1, row_group_size=4 * _PART_ROWS)
        shutil.rmtree(self._parts)

    def _close(self, part: tuple[str, int]) -> None:
        groups, outcomes = zip(*sorted(self._open.pop(part), key=lambda row: row[0].number), strict=True)
        rows = as_rows(groups, outcomes)
        rows.write_parquet(self._next_path(part), compression="lz4", statistics=False)

    def _next_path(self, part: tuple[str, int]) -> Path:
        self._written.append((part, self._parts / f"{len(self._written)}.parquet"))
        return self._written[-1][1]
