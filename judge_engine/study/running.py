"""Running a study: judge, in rounds where asked; then fit, predict and report."""

import signal
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import wait
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import anyio
import polars as pl
from anyio.from_thread import start_blocking_portal

from judge_engine.engine.calls import Call, Estimate, Halt, Judge, Outcome
from judge_engine.engine.engine import Engine
from judge_engine.engine.folder import open_engine
from judge_engine.errors import InputError
from judge_engine.judging.groups import Group, Groups
from judge_engine.judging.texts import Texts
from judge_engine.reporting.pages import write_pages
from judge_engine.runs import schema
from judge_engine.runs.reader import Run
from judge_engine.runs.schema import FULL
from judge_engine.study.drafting import Drafter, Target
from judge_engine.study.embedding import Chunk
from judge_engine.study.fitting import Fitter
from judge_engine.study.folder import claimed, write_results, write_texts
from judge_engine.study.known import include_known
from judge_engine.study.log import JudgmentLog
from judge_engine.study.planning import Plan, StudyLike, plan
from judge_engine.study.predicting import all_fits, headline
from judge_engine.study.results import analyse, read_judgments
from judge_engine.study.summary import Ending, summarise
from judge_engine.study.variants import Grid

_PROGRESS_EVERY_S = 0.2
_MAIN_TABLES = ("answer", "leaderboard", "scores")


@dataclass(frozen=True, slots=True)
class Progress:
    done: int
    total: int
    calls: int
    cached: int
    cost_usd: float | None


def run(
    study: StudyLike | Plan,
    out: str | Path,
    *,
    pilot: int | None = None,
    detach: bool = False,
    on_progress: Callable[[Progress], None] | None = None,
) -> Run:
    """`run_async`, blocking. It works where an event loop is already running, as in a notebook."""
    planned = study if isinstance(study, Plan) else plan(study, out=out)
    if hasattr(signal, "siginterrupt"):  # Polars makes waits restart after Ctrl-C, which hides it.
        signal.siginterrupt(signal.SIGINT, True)
    with start_blocking_portal() as portal:
        job = partial(run_async, planned, out, pilot=pilot, detach=detach, on_progress=on_progress)
        running = portal.start_task_soon(job)
        # Ctrl-C may reach another thread, and then a wait without a timeout would never see it.
        while not wait([running], timeout=0.1).done:
            pass
        return running.result()


async def run_async(
    study: StudyLike | Plan,
    out: str | Path,
    *,
    pilot: int | None = None,
    detach: bool = False,
    on_progress: Callable[[Progress], None] | None = None,
) -> Run:
    """Run a study into the folder `out`, or resume it there. It spends without asking: see `plan`.

    `pilot` judges only so many groups for each judge, spread over the design. With `detach`, batches are
    submitted and left for a later run to collect. Check `summary.status` of the result.
    """
    planned = study if isinstance(study, Plan) else plan(study, out=out)
    planned.require_ready()
    inputs, folder = planned.prepared.inputs, Path(out)
    with claimed(folder, inputs):
        if pilot and Run(folder).summary.status == "complete":
            raise InputError(f"{folder} holds a complete run, which a pilot would replace. Give a new --out.")
        with open_engine(inputs.study.run, folder) as engine:
            session = _Session(planned, folder, engine, detach)
            try:
                async with anyio.create_task_group() as background:
                    if on_progress:
                        background.start_soon(session.report_progress, on_progress)
                    await (session.judge_pilot(pilot) if pilot else session.judge())
                    background.cancel_scope.cancel()
            except anyio.get_cancelled_exc_class():
                session.finish(interrupted=True)
                raise
            except BaseExceptionGroup as group:
                raise group.exceptions[0] from None
        return session.finish(pilot=bool(pilot))


class _Session:
    """One invocation of a run."""

    def __init__(self, planned: Plan, folder: Path, engine: Engine, detach: bool) -> None:
        self._plan = planned
        self._prepared = planned.prepared
        self._inputs = planned.prepared.inputs
        self._docket = planned.prepared.docket
        self._folder = folder
        self._engine = engine
        self._detach = detach
        self._log = JudgmentLog(folder)
        self._halts: list[Halt] = []
        self._done = 0
        self._total = planned.calls + planned.cached + planned.waiting
        self._notes = list(planned.prepared.notes)
        include_known(self._log, self._inputs, self._notes)

    async def judge(self) -> None:
        calls, settings = self._prepared.calls(), self._inputs.study.run
        if settings.interval_width is None or not self._inputs.correct_only:
            return await self._send(calls, self._plan.estimates)
        await self._send({judge: own for judge, own in calls.items() if judge not in self._inputs.judges})
        drafter = Drafter(self._inputs, self._prepared.grid.variants)
        docket = self._docket = drafter.blank(Texts())
        settled: set[Target] = set()
        while not (drafter.finished or self._halts):
            before = len(docket.slates)
            if len(drafter.advance(docket, settings.round_items, settled).slates) > before:
                await self._send(docket.work(since=before))
                settled |= self._narrower_than(settings.interval_width)
        targets = sum(len(task.targets) for task in self._inputs.tasks.tasks)
        self._notes.append(
            f"{len(settled)} of {targets} targets reached an interval width of {settings.interval_width:g}."
        )
        return None

    async def judge_pilot(self, size: int) -> None:
        work = {judge: _spread(groups, size) for judge, groups in self._docket.work().items()}
        self._total = sum(map(len, work.values()))
        await self._send(work)

    async def report_progress(self, on_progress: Callable[[Progress], None]) -> None:
        try:
            while True:
                on_progress(self._progress())
                await anyio.sleep(_PROGRESS_EVERY_S)
        finally:
            on_progress(self._progress())

    def finish(self, *, interrupted: bool = False, pilot: bool = False) -> Run:
        inputs, tables = self._inputs, {}
        write_texts(self._folder, self._docket, inputs.earlier)  # First, since the judgments refer to them.
        self._log.save()
        saved = Run(self._folder).scan(schema.JUDGMENTS)
        if not (interrupted or pilot):
            tables = analyse(self._prepared, read_judgments(saved, inputs, self._docket), self._notes)
        summary = summarise(
            saved,
            self._engine.tally,
            Ending(
                interrupted=interrupted,
                pilot=pilot,
                halts=self._halts,
                unreached=self._docket.planned.total() - self._log.count,
                unanswered=self._log.unfinished,
                unembedded=self._prepared.embedder.failures if self._prepared.embedder else 0,
                has_result=any(tables[name].height for name in _MAIN_TABLES if name in tables),
            ),
            max_unusable=inputs.study.run.max_unusable,
            notes=self._notes,
        )
        done = write_results(self._folder, inputs, summary, tables)
        if not interrupted:
            write_pages(done)
        return done

    async def _send(
        self, calls: Mapping[Judge, Iterable[Call]], estimates: Mapping[Judge, Estimate] | None = None
    ) -> None:
        work = [
            (judge, own, estimates[judge] if estimates else self._engine.estimate(judge, own))
            for judge, own in calls.items()
        ]
        self._halts += await self._engine.run(work, self._receive, detach=self._detach)

    def _progress(self) -> Progress:
        tally = self._engine.tally
        return Progress(self._done, self._total, tally.calls, tally.cached, tally.cost_usd)

    def _receive(self, judge: Judge, call: Call, outcome: Outcome) -> None:
        self._done += 1
        if isinstance(call, Group):
            self._log.add(call, outcome)
        elif isinstance(call, Chunk) and self._prepared.embedder:
            self._prepared.embedder.receive(call, outcome)

    def _narrower_than(self, width: float) -> set[Target]:
        inputs = self._inputs
        grid = Grid([variant for variant in self._prepared.grid.variants if variant.name == FULL])
        judgments = read_judgments(self._log.scan(), inputs, self._docket)
        fits = all_fits(inputs, grid, Fitter(inputs, grid, judgments, self._prepared.embedder), judgments)
        if fits.is_empty():
            return set()
        narrow = headline(inputs, fits).filter(pl.col("high") - pl.col("low") <= width, role="target")
        return set(narrow.select("domain", "period", "model").rows())


def _spread(groups: Groups, size: int) -> list[Group]:
    """So many groups, evenly spaced by length, so that their mean cost is close to that of all."""
    if size >= len(groups):
        return list(groups)
    by_length = sorted(groups, key=lambda group: group.size)
    picked = [by_length[(2 * step + 1) * len(groups) // (2 * size)] for step in range(size)]
    return sorted(picked, key=lambda group: group.number)
