"""The Score job's later rounds: from the findings on a long transcript's parts to its one judgment."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import polars as pl
from msgspec.structs import replace

from judge_engine.analysis.sweeps import known_sum
from judge_engine.jobs.job import Job
from judge_engine.judging.items import Presentation, framer
from judge_engine.judging.judgments import Judgments
from judge_engine.judging.reading import Finding, PartRenderer
from judge_engine.judging.replies import json_or_answer
from judge_engine.judging.requests import Condition, Round
from judge_engine.runs.schema import IS_STEP, MERGE, PART, READING
from judge_engine.tasks.items import ITEM
from judge_engine.transcripts.parts import opening_length

_TRANSCRIPT = ["model", *ITEM, "attempt"]


class _Reading(NamedTuple):
    """One judge's reading of one transcript, in one view and repeat: the columns of `READING`, and a row."""

    judge: str
    variant: str
    domain: str
    group: int
    repeat: int
    row: int
    """The transcript's, in the corpus."""


def concluding_rounds(job: Job, so_far: Judgments) -> Iterator[Round]:
    """Each round decides every reading whose findings fit in a request, and condenses those of the others."""
    if PART not in so_far.kinds:
        return
    frame, (prompt,) = framer(so_far.texts), job.prompts
    presentations = {
        (judge.name, variant.name, variant.task.domain): Presentation(
            Condition(judge, prompt.kind, variant.task.domain, variant=variant.name),
            *(prompt, variant.view, judge.prompt_room),
        )
        for judge in job.judges
        for variant in job.variants
    }
    steps = _steps(job, so_far, PART)
    pending = {reading: [Finding(part, part) for part in sorted(own)] for reading, own in steps.items()}
    while pending:
        asked, failed, condensing = Round(), [], {}
        for reading, awaited in pending.items():
            own = steps[reading]
            if failure := next((own[n] for n in sorted(own) if own[n]["failure"]), None):
                failed.append(_failed(failure))
                continue
            findings = [_answered(each, own) for each in awaited]
            transcript = job.inputs.corpus.load(reading.row)
            task = replace(transcript, messages=transcript.messages[: opening_length(transcript.messages)])
            reader, after = PartRenderer({task.model: task}, so_far.texts, frame), []
            for shown, request in reader.conclude(presentations[reading[:3]], findings):
                after.append(Finding(shown[0].first, shown[-1].last) if request else shown[0])
                if request:
                    asked.requests.append(replace(request, group=reading.group, repeat=reading.repeat))
            if len(after) > 1:
                condensing[reading] = after
        if failed:
            so_far.include(pl.LazyFrame(failed))
        if asked.requests:
            yield asked
        if pending := condensing:
            steps = _steps(job, so_far, MERGE)


def concluded(judgments: pl.LazyFrame) -> pl.LazyFrame:
    """The judgments that are scores. One that was reached in steps has their cost and characters too."""
    steps = (
        judgments.filter(IS_STEP)
        .group_by(READING)
        .agg(steps_usd=known_sum("cost_usd"), steps_chars=pl.col("chars").list.sum().sum())
    )
    is_whole = pl.col("parts").is_null()
    return (
        judgments.filter(~IS_STEP)
        .join(steps, on=READING, how="left", maintain_order="left")
        .with_columns(
            cost_usd=pl.col("cost_usd") + pl.when(is_whole).then(0.0).otherwise("steps_usd"),
            chars=pl.concat_list(
                pl.col("chars").list.sum().fill_null(0) + pl.col("steps_chars").fill_null(0)
            ),
        )
        .drop("steps_usd", "steps_chars")
    )


def undecided(judgments: pl.LazyFrame) -> pl.LazyFrame:
    """The readings that a run began and did not conclude."""
    begun = judgments.filter(IS_STEP).select(READING).unique()
    return begun.join(judgments.filter(~IS_STEP), on=READING, how="anti")


def _steps(job: Job, so_far: Judgments, kind: str) -> dict[_Reading, dict[int, dict[str, Any]]]:
    """Each reading's latest step of this kind that starts at each part."""
    columns = (
        *READING,
        *ITEM,
        "id",
        "period",
        "models",
        "attempts",
        "part",
        "parts",
        "failure",
        "detail",
        "reply",
    )
    rows = (
        so_far.scan()
        .filter(kind=kind)
        .select(*columns, model=pl.col("models").list.first(), attempt=pl.col("attempts").list.first())
        .collect()
        .join(job.inputs.corpus.index.select(*_TRANSCRIPT, "row"), on=_TRANSCRIPT, maintain_order="left")
    )
    steps: dict[_Reading, dict[int, dict[str, Any]]] = {}
    for row in rows.iter_rows(named=True):
        steps.setdefault(_Reading(*(row[name] for name in _Reading._fields)), {})[row["part"]] = row
    return steps


def _answered(finding: Finding, steps: dict[int, dict[str, Any]]) -> Finding:
    if finding.text:
        return finding
    reply = steps[finding.first]["reply"]
    return Finding(finding.first, finding.last, json_or_answer(reply))


def _failed(step: dict[str, Any]) -> dict[str, object]:
    """The judgment that a failed step leaves. Nothing is sent for it."""
    detail = f"{step['id']} failed at part {step['part']} of {step['parts']}. {step['detail']}".strip()
    own = {"id": f"{step['id']}-whole", "kind": "rubric", "detail": detail, "cost_usd": 0.0}
    return step | own | {"part": None, "reply": ""}
