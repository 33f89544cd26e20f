"""Judgments that a run starts with: those of a run that it extends, and those of recorded judges."""

import polars as pl

from judge_engine.judging.recorded import as_judgments
from judge_engine.runs.schema import FULL, JUDGMENTS
from judge_engine.study.inputs import Inputs
from judge_engine.study.log import JudgmentLog


def include_known(log: JudgmentLog, inputs: Inputs, notes: list[str]) -> None:
    if inputs.earlier:
        earlier = inputs.earlier.scan(JUDGMENTS).filter(pl.col("kind") != "recorded")
        log.include(earlier.with_columns(cached=True))
    for name, rankings in inputs.rankings.items():
        used: set[int] = set()
        for number, task in enumerate(inputs.tasks.tasks, 1):
            rows = as_judgments(rankings, inputs.observed(task)).with_columns(
                id=pl.format("{}-{}-{}", pl.lit(name), number, "group"),
                domain=pl.lit(task.domain),
                period=pl.lit(task.period),
                variant=pl.lit(FULL),
                judge=pl.lit(name),
                kind=pl.lit("recorded"),
                repeat=0,
            )
            used.update(rows["group"])
            log.include(rows.lazy())
        if unused := rankings["group"].n_unique() - len(used):
            notes.append(f"{unused:,} groups of judge {name!r} are unused: too few transcripts are eligible.")
