"""Running a study: judge its rounds, have the job make its results, and write the run folder."""

from collections.abc import Callable, Iterator
from functools import partial
from operator import attrgetter
from pathlib import Path

import anyio
import polars as pl
from msgspec.structs import replace

from judge_engine.analysis.remarks import in_words, skips_table
from judge_engine.engine.folder import open_engine
from judge_engine.errors import InputError
from judge_engine.jobs.job import Results
from judge_engine.judging.judgments import Judgments
from judge_engine.judging.requests import JudgeRequest, Round
from judge_engine.judging.rounds import Progress, blocking, judge_rounds
from judge_engine.reporting.pages import write_pages
from judge_engine.runs import schema, writer
from judge_engine.runs.notes import Note
from judge_engine.runs.reader import Run
from judge_engine.runs.schema import Manifest, Summary
from judge_engine.study.planning import Plan, Prepared, StudyLike, plan
from judge_engine.study.resuming import resumed
from judge_engine.study.summary import Ending, summarise


def run(
    study: StudyLike | Plan,
    out: str | Path,
    *,
    pilot: int | None = None,
    detach: bool = False,
    on_progress: Callable[[Progress], None] | None = None,
) -> Run:
    """`run_async`, blocking. It works where an event loop is already running, as in a notebook."""
    return blocking(partial(_run, _planned(study, Path(out)), Path(out), pilot, detach, on_progress))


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
    return await _run(_planned(study, Path(out)), Path(out), pilot, detach, on_progress)


def _planned(study: StudyLike | Plan, folder: Path) -> Plan:
    if not isinstance(study, Plan):
        return plan(study, out=folder)
    if not study.prepared.suits(resumed(study.prepared.given, folder)):
        return plan(study.prepared.given, out=folder)
    study.require_folder(folder)
    return study


async def _run(
    planned: Plan,
    folder: Path,
    pilot: int | None,
    detach: bool,
    on_progress: Callable[[Progress], None] | None,
) -> Run:
    if pilot is not None and pilot < 1:
        raise InputError(f"A pilot of {pilot} would try nothing. Give 1 or more, or None for a full run.")
    planned.require_ready()
    prepared, inputs = planned.prepared, planned.prepared.job.inputs
    with writer.claimed(folder, prepared.manifest) as scratch:
        if pilot and Run(folder).summary.status == "complete":
            raise InputError(f"{folder} holds a complete run, which a pilot would replace. Give a new --out.")
        first, texts = prepared.take_first_round()
        so_far = Judgments(scratch, texts, inputs.numbered_before)
        rounds, total = prepared.job.rounds(first, so_far), planned.calls + planned.cached + planned.waiting
        if pilot:  # It starts from no known judgments, which would pass for its own.
            so_far.expect(first)
            trial = Round(list(_spread(first, pilot)))
            rounds, total = iter([trial]), len(trial.requests)
        del first, texts  # The analysis needs their memory.
        with open_engine(inputs.study.run, folder) as engine:
            try:
                halts = await judge_rounds(
                    engine, rounds, so_far.add, total=total, detach=detach, on_progress=on_progress
                )
            except anyio.get_cancelled_exc_class():
                _finish(prepared, so_far, Ending(tally=engine.tally, interrupted=True), folder, scratch)
                raise
        return _finish(
            prepared, so_far, Ending(tally=engine.tally, halts=halts, pilot=bool(pilot)), folder, scratch
        )


def _spread(asked: Round, size: int) -> Iterator[JudgeRequest]:
    """So many of each judge's requests, evenly spaced by length, so that their mean cost is that of all."""
    for judge in dict.fromkeys(request.condition.judge for request in asked.requests):
        own = sorted(
            (each for each in asked.requests if each.condition.judge is judge), key=attrgetter("size")
        )
        count = min(size, len(own))
        picked = (own[(2 * step + 1) * len(own) // (2 * count)] for step in range(count))
        yield from sorted(picked, key=attrgetter("number"))


def _finish(prepared: Prepared, so_far: Judgments, ending: Ending, folder: Path, scratch: Path) -> Run:
    job, earlier = prepared.job, prepared.job.inputs.earlier
    (made := scratch / "results").mkdir()
    so_far.save(made, *([earlier.scan(schema.TEXTS)] if earlier else []))
    judgments, results = Run(made).scan(schema.JUDGMENTS), Results()
    notes = [*job.notes(), *so_far.notes]
    if not (ending.interrupted or ending.pilot):
        results = job.in_folder(folder).results(judgments, so_far)
        remarks = job.remarks + results.remarks
        results.tables |= job.overview() | {"skipped": skips_table(remarks)}
        notes += results.notes + in_words(remarks)
    max_unusable = job.inputs.study.run.max_unusable
    summary = summarise(
        judgments, so_far, ending, results, earlier=earlier, max_unusable=max_unusable, notes=notes
    )
    writer.write_tables(made, results.tables)
    writer.write_json(made / schema.MANIFEST, _as_answered(prepared.manifest, judgments))
    before = Run(folder)
    is_less = _completeness(summary, Run(made)) < _completeness(before.summary, before)
    if is_less:
        kept = f"{folder} keeps its earlier results, which are more complete. These are in {schema.PARTIAL}/."
        summary = summary.saying(
            reasons=summary.of_kind("pilot", "unfinished", "unusable"), notes=[*notes, Note(kept)]
        )
    writer.write_json(made / schema.SUMMARY, summary)
    if not ending.interrupted:
        write_pages(Run(made))
    if is_less:
        spent = {name: getattr(summary, name) for name in ("total_cost_usd", "total_estimated_usd")}
        writer.write_json(folder / schema.SUMMARY, replace(before.summary, **spent))
        return Run(writer.set_aside(folder, made))
    writer.replace_results(folder, made)
    return Run(folder)


def _completeness(summary: Summary, run: Run) -> tuple[bool, bool, int]:
    """Whether a run is complete; else whether it has results; else how much it judged."""
    is_analysed = bool(run.tables) and (summary.judged > 0 or summary.status == "complete")
    return summary.status == "complete", is_analysed, summary.judged


def _as_answered(manifest: Manifest, judgments: pl.LazyFrame) -> Manifest:
    """A judge that the simulated server answered for is marked so, whatever its settings say."""
    answers = judgments.select("judge", "answered_by").unique().collect()
    rehearsed = set(answers.filter(pl.col("answered_by").str.ends_with(schema.SIMULATED))["judge"])
    judges = {
        name: replace(judge, simulated=judge.simulated or name in rehearsed)
        for name, judge in manifest.judges.items()
    }
    return replace(manifest, judges=judges)
