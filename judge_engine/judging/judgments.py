"""The judgments so far, written in parts as they arrive, so that replies do not pile up in memory."""

import gc
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import polars as pl
from polars.io.plugins import register_io_source

from judge_engine.engine.calls import Call, Outcome
from judge_engine.engine.engine import Engine
from judge_engine.judging.columns import as_rows
from judge_engine.judging.requests import JudgeRequest, Round
from judge_engine.judging.texts import Texts
from judge_engine.providers.records import Usage
from judge_engine.runs.notes import Note
from judge_engine.runs.schema import IMAGES, JUDGMENT_SCHEMA, JUDGMENTS, TEXT_SCHEMA, TEXTS

_PART_ROWS = 4096
_TEXT_BATCH_BYTES = 2 << 20


class Judgments:
    """What a job's later rounds and its results are made from. Rows are in the order of the design.

    `scratch` is an empty folder for the parts. Requests are numbered from `numbered_before` + 1.
    """

    def __init__(self, scratch: Path, texts: Texts, numbered_before: int = 0) -> None:
        self.texts = texts
        self.saved_texts = pl.LazyFrame(schema=TEXT_SCHEMA)
        """As in `texts.parquet`, once that is saved."""
        self.kinds: set[str] = set()
        """Of the requests so far. A job that asks this first spares a plan the reading of the cache."""
        self.notes: list[Note] = []
        self.others: dict[bytes, Outcome] = {}
        """The outcomes of the calls that are no judgments, by digest."""
        self.unanswered = 0
        """Failures that a resume will try again."""
        self._scratch, self._numbered_before = scratch, numbered_before
        self._requests: list[JudgeRequest] = []
        self._judged: defaultdict[str, bytearray] = defaultdict(bytearray)
        """For each judge, whether each of its requests has an outcome."""
        self._open: defaultdict[tuple[str, int], list[tuple[JudgeRequest, Outcome]]] = defaultdict(list)
        self._parts: list[tuple[tuple[str, int], Path]] = []

    @property
    def unreached(self) -> list[JudgeRequest]:
        """The requests of the rounds so far that have no outcome."""
        return [
            each for each in self._requests if not self._judged[each.condition.judge.name][self._place(each)]
        ]

    def expect(self, asked: Round) -> None:
        self.notes += asked.notes
        for request in asked.requests:
            (judged := self._judged[request.condition.judge.name]).append(False)
            request.number = self._numbered_before + len(judged)
        self._requests += asked.requests

    def add(self, call: Call, outcome: Outcome) -> None:
        if not isinstance(call, JudgeRequest):
            self.others[call.digest] = outcome
            return
        self._judged[call.condition.judge.name][self._place(call)] = True
        self.unanswered += not outcome.final
        part = call.condition.judge.name, (call.number - 1) // _PART_ROWS
        rows = self._open[part]
        rows.append((call, outcome))
        if len(rows) == _PART_ROWS:
            self._close(part)

    def include(self, judgments: pl.LazyFrame | Note) -> None:
        """Add judgments that were made elsewhere, or a note on them. Columns that they lack are null."""
        if isinstance(judgments, Note):
            self.notes.append(judgments)
            return
        rows = pl.concat([pl.LazyFrame(schema=JUDGMENT_SCHEMA), judgments], how="diagonal_relaxed")
        rows.select(JUDGMENT_SCHEMA.names()).cast(JUDGMENT_SCHEMA).sink_parquet(self._next_path(("", 0)))

    def scan(self) -> pl.LazyFrame:
        """As in `judgments.parquet`."""
        for part in list(self._open):
            self._close(part)
        paths = [path for _, path in sorted(self._parts, key=lambda written: written[0])]
        return pl.scan_parquet(paths, glob=False) if paths else pl.LazyFrame(schema=JUDGMENT_SCHEMA)

    def save(self, folder: Path, *earlier_texts: pl.LazyFrame) -> None:
        """Write the judgments, and each of their texts once, in row groups of a few megabytes."""
        judgments = self.scan()
        self._requests = self.unreached  # What follows needs the memory of the others.
        gc.collect()  # It empties Python's list of spare tuples, which would pin some of that.
        judgments.sink_parquet(folder / JUDGMENTS, compression_level=1, row_group_size=4 * _PART_ROWS)
        known = {each for table in earlier_texts for each in table.select("id").collect()["id"]}

        def batches(*_: object) -> Iterator[pl.DataFrame]:
            return self.texts.batches(_TEXT_BATCH_BYTES, without=known)

        rows = 2 * next(batches()).height or None
        table = pl.concat([*earlier_texts, register_io_source(batches, schema=TEXT_SCHEMA)])
        table.sink_parquet(folder / TEXTS, compression="lz4", statistics=False, row_group_size=rows)
        self.texts.save_images(folder / IMAGES)
        self.saved_texts = pl.scan_parquet(folder / TEXTS, glob=False)

    def _place(self, request: JudgeRequest) -> int:
        return request.number - self._numbered_before - 1

    def _close(self, part: tuple[str, int]) -> None:
        requests, outcomes = zip(*sorted(self._open.pop(part), key=lambda row: row[0].number), strict=True)
        as_rows(requests, outcomes).write_parquet(self._next_path(part), compression="lz4", statistics=False)

    def _next_path(self, part: tuple[str, int]) -> Path:
        self._parts.append((part, self._scratch / f"{len(self._parts)}.parquet"))
        return self._parts[-1][1]


class Rehearsal(Judgments):
    """The judgments as far as the cache knows them, by which a plan foresees later rounds. Nothing is sent.

    A request without a stored reply gets its condition's typical one, or else stays unreached. The cache is
    read only if a job asks.
    """

    def __init__(self, scratch: Path, texts: Texts, engine: Engine) -> None:
        super().__init__(scratch, texts)
        self._engine = engine
        self._unread: list[Round] = []

    @property
    def unreached(self) -> list[JudgeRequest]:
        self._catch_up()
        return super().unreached

    def expect(self, asked: Round) -> None:
        self._unread.append(asked)

    def scan(self) -> pl.LazyFrame:
        self._catch_up()
        return super().scan()

    def _catch_up(self) -> None:
        while self._unread:
            super().expect(asked := self._unread.pop(0))
            for judge, calls in asked.calls().items():
                for call, stored in self._engine.stored(judge, calls):
                    if outcome := stored or _typical(call):
                        self.add(call, outcome)


def _typical(call: Call) -> Outcome | None:
    if not (isinstance(call, JudgeRequest) and call.condition.typical_reply):
        return None
    reply = f"{call.condition.typical_reply} {call.number}"  # Equal replies would make equal requests.
    verdict = call.read(reply)
    return Outcome(
        key="", verdict=verdict, failure=None, detail="", reply=reply, usage=Usage(), cost_usd=0.0, calls=0
    )
