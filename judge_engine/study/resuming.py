"""Whether a study may run into a folder: it must lose none of the results there, and pay for none again."""

import os
from pathlib import Path

import polars as pl

from judge_engine.analysis.selection import USABLE
from judge_engine.config.effects import Affects
from judge_engine.config.loading import load_study
from judge_engine.config.study import Study
from judge_engine.engine.backends import is_address
from judge_engine.engine.engine import Engine
from judge_engine.errors import InputError
from judge_engine.jobs.job import Job
from judge_engine.judging.requests import Round
from judge_engine.protocols.portfolio import PORTFOLIO
from judge_engine.runs import schema
from judge_engine.runs.reader import Run, open_run
from judge_engine.runs.schema import Manifest
from judge_engine.study.manifest import Difference, differences
from judge_engine.study.upgrading import is_former, since_then, was_ignored

_SAMPLED_JUDGMENTS = 400
_ASKED_AS = {schema.PART: "rubric"}
"""Parts take the place of one request, in which an earlier release would have cut the transcript."""


def resumed(study: Study, folder: Path) -> Study:
    """The study, with the defaults under which the folder was begun, wherever it states none."""
    if study.task.extends or not (folder / schema.MANIFEST).exists():
        return study
    before = open_run(folder).manifest
    kept = {"list_order": before.study["run"]["list_order"]}
    if (
        before.protocols
        and before.judges
        and study.judges
        and bool(study.rubric) == bool(before.study["rubric"])
    ):
        kept["protocols"] = before.protocols
    return load_study(study, run={key: kept[key] for key in kept.keys() - study.run.model_fields_set})


def recall_caps(job: Job, folder: Path | None) -> None:
    """Tell each judge the output caps that it had in this folder and in the run that it extends."""
    begun = open_run(folder) if folder and (folder / schema.MANIFEST).exists() else None
    for run in filter(None, (begun, job.inputs.earlier)):
        for judge in job.judges:
            if cap := run.manifest.study["judges"].get(judge.name, {}).get("max_output_tokens"):
                judge.earlier_caps.add(cap)


def require_place(folder: Path, job: Job) -> None:
    """Refuse a place that cannot be a run folder."""
    if file := next((path for path in (folder, *folder.parents) if path.is_file()), None):
        raise InputError(f"{file} is a file. Give --out a folder.")
    if _is_among_logs(folder, job):
        raise InputError(
            f"{folder} holds logs, and results there would be taken for logs. Choose another --out."
        )
    if not (folder / schema.MANIFEST).exists():
        for name in (
            *schema.RESULTS,
            schema.SUMMARY,
            schema.JUDGMENTS,
            schema.TABLES,
            schema.IMAGES,
            schema.PARTIAL,
        ):
            if (folder / name).exists():
                raise InputError(f"{folder} is not a run folder, and has a {name}. Choose another --out.")


def require_same_study(folder: Path, job: Job, now: Manifest, first: Round, price: str) -> None:
    """Refuse a folder with results that this study would not reproduce. `price` says what it would send."""
    if not (folder / schema.MANIFEST).exists():
        return
    run = open_run(folder)
    complete = run.summary.status == "complete"
    if not (run.summary.judged or complete):
        return
    found = [
        each for each in differences(run.manifest, now) if _matters(each) and not was_ignored(each, run, job)
    ]
    # A judge that stopped a run may be mended, as its message asked, and a run that is too large cut down.
    if changed := [each for each in found if complete or not _may_be_mended(each)]:
        names = (each.loss for each in changed)
        reread = is_former(run) and any(each.effect == Affects.DATA for each in changed)
        why = f"{since_then(job, first)} " if reread else ""
        raise InputError(
            f"{folder} holds the results of another study, which differs in: {', '.join(names)}. "
            f"{why}Choose another --out. The cache still serves every judgment that the two "
            f"share, and {price}."
        )
    tables = {each.table for each in found}
    same = [judge for judge in job.judges if f"judge {judge.name}" not in tables]
    if not (same and run.summary.judged):
        return
    sample = _sample(run, job, [judge.name for judge in same])
    # More items make other portfolios, which then take the place of the earlier ones.
    grown = any(each.key == "items" for each in differences(run.manifest, now))
    if stale := _asked_otherwise(sample.filter(~pl.col("kind").is_in(PORTFOLIO) | (not grown)), first):
        why = f"{since_then(job, first)} " if is_former(run) else ""
        raise InputError(
            f"{folder} holds judgments whose prompts would now read otherwise, such as {stale}, so a resume "
            f"would pay for them again. {why}If you changed max_output_tokens, which decides how "
            f"transcripts are cut, undo that. Otherwise choose another --out, and {price}."
        )
    _require_replies(
        run, job, sample.filter(pl.col("judge").is_in([j.name for j in same if j.provider.host]))
    )


def _matters(difference: Difference) -> bool:
    return not (difference.effect in (Affects.SPEED, Affects.REPORT) or difference.is_growth)


def _may_be_mended(difference: Difference) -> bool:
    is_smaller = difference.effect.is_extent and not difference.is_listed
    return is_smaller or f"{difference.table} {difference.key}".lstrip().startswith(("judge", "embeddings"))


def _is_among_logs(folder: Path, job: Job) -> bool:
    """Whether the folder is searched for logs, and has some. A run folder that has none is passed over."""
    named = job.inputs.study.data.transcripts
    if not isinstance(named, tuple):
        return False
    within, *searched = (os.path.abspath(path) + os.sep for path in (folder, *named))  # noqa: PTH100
    return within.startswith(tuple(searched)) and any(
        log.path.startswith(within) for log in job.inputs.corpus.logs
    )


def _sample(run: Run, job: Job, judges: list[str]) -> pl.DataFrame:
    """Some of the judgments that the folder itself paid for."""
    if not (run.path / schema.JUDGMENTS).exists():
        raise InputError(
            f"{run.path} has lost its {schema.JUDGMENTS}. Choose another --out: the cache serves the replies."
        )
    paid = run.scan(schema.JUDGMENTS).filter(pl.col("judge").is_in(judges), USABLE)
    paid = paid.filter(pl.col("parts").is_null() | schema.IS_STEP)  # No first round asks for a decision.
    if job.inputs.earlier:
        paid = paid.join(job.inputs.earlier.scan(schema.JUDGMENTS), on="key", how="anti")
    columns = (
        "id",
        "key",
        "judge",
        "kind",
        "variant",
        "domain",
        "period",
        "benchmark",
        "item_id",
        "frame",
        "shown",
    )
    return paid.select(columns).gather_every(1 + run.summary.judged // _SAMPLED_JUDGMENTS).collect()


def _asked_otherwise(sample: pl.DataFrame, first: Round) -> str | None:
    """The id of a judgment whose condition and item the first round has, but not its request."""
    items = set(sample["item_id"])
    asked: dict[tuple[str, ...], set[tuple[int, ...]]] = {}
    for request in first.requests:
        if request.item[1] in items:
            own = request.condition
            cell = (
                own.judge.name,
                _ASKED_AS.get(own.kind, own.kind),
                own.variant,
                own.domain,
                own.period,
                *request.item,
            )
            asked.setdefault(cell, set()).add(
                (request.frame.text.id, *(each.text.id for each in request.shown))
            )
    for name, _, *labels, frame, shown in sample.with_columns(pl.col("kind").replace(_ASKED_AS)).rows():
        if (requests := asked.get(tuple(labels))) and (frame, *shown) not in requests:
            return str(name)
    return None


def _require_replies(run: Run, job: Job, sample: pl.DataFrame) -> None:
    """Refuse to resume on a cache that has lost what the folder paid for, as when a study file has moved."""
    cache, before = job.inputs.study.run.cache, run.manifest.study["run"]["cache"]
    with Engine(cache) as engine:
        if engine.unanswered(sample["key"].to_list()):
            remedy = "Name the cache that has them in [run] cache, or `cache import` them"
            if before != cache and (is_address(before) or Path(before).exists()):
                remedy = f"Set [run] cache to {before}"
            raise InputError(
                f"{run.path} holds judgments whose replies are not in the cache, so a resume would pay for "
                f"them again. {remedy}, or choose another --out to judge anew."
            )
