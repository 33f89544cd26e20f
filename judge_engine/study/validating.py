"""Trying prompts and judges on the labelled transcripts alone, before paying for the rest."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from judge_engine.analysis.scores import TRANSCRIPT
from judge_engine.analysis.validation import paired
from judge_engine.config.experiments import ExperimentSettings
from judge_engine.config.loading import load_study
from judge_engine.errors import InputError, JudgeEngineError
from judge_engine.io.tables import write_csv
from judge_engine.jobs.choice import choose_job, refuse_unused
from judge_engine.jobs.score import labelled_only
from judge_engine.judging.rounds import Progress
from judge_engine.runs.reader import Run
from judge_engine.runs.schema import JUDGMENTS
from judge_engine.study.manifest import fingerprint
from judge_engine.study.planning import Plan, StudyLike, plan_job
from judge_engine.study.running import run

_VERDICTS = ("score", "label", "trusted_score", "trusted_label")
_LABELLED = ("variant", "judge", "criterion", "repeat", *TRANSCRIPT, *_VERDICTS, "weight", "overruled")


@dataclass(frozen=True, slots=True)
class PlannedStudy:
    """One study's part in a validation."""

    name: str
    plan: Plan
    folder: Path


@dataclass(frozen=True, eq=False)
class Validation:
    table: pl.DataFrame
    """A row for each study, judge and criterion, and for each named label."""
    confusion: pl.DataFrame
    disagreements: pl.DataFrame
    """Each verdict that a label overrules, with the judge's `reply`. The furthest off come first."""
    runs: dict[str, Run]
    """Each study's run folder. Check its `summary.status`."""


def plan_validation(studies: StudyLike | Sequence[StudyLike], out: str | Path) -> list[PlannedStudy]:
    """Price `validate`. Nothing is sent."""
    given = [studies] if isinstance(studies, str) or not isinstance(studies, Sequence) else studies
    if not given:
        raise InputError("There is nothing to validate. Name one study or more.")
    plans = []
    for name, source in zip(_names(given), given, strict=True):
        study = load_study(source, run={"repeats": 1}).model_copy(
            update={"experiments": ExperimentSettings()}
        )
        if not (study.rubric and study.rubric.trusted_labels):
            raise InputError(f"{name} has no labels to be validated by. Add [rubric] trusted_labels.")
        job = labelled_only(choose_job(study), Path(out))
        refuse_unused(job, study)
        planned = plan_job(job)
        # Each wording has a folder of its own, so a prompt can be changed and tried again in the same place.
        mark = fingerprint(planned.prepared.manifest, job.attempts.rows["row"].to_list())
        planned.require_folder(folder := Path(out) / f"{name}-{mark}")
        plans.append(PlannedStudy(name, planned, folder))
    return plans


def validate(
    studies: StudyLike | Sequence[StudyLike] | list[PlannedStudy],
    out: str | Path,
    *,
    on_progress: Callable[[Progress], None] | None = None,
) -> Validation:
    """Judge the labelled transcripts of each study, and set the results side by side in the folder `out`.

    The requests are those of the full run, which therefore finds their replies in the cache. It spends
    without asking: `plan_validation` gives the price, and its result can stand in for `studies`.
    """
    planned = (
        [each for each in studies if isinstance(each, PlannedStudy)] if isinstance(studies, list) else []
    )
    plans = planned or plan_validation(studies, out)  # type: ignore[arg-type]
    for each in plans:
        each.plan.require_ready()
    runs = {each.name: run(each.plan, each.folder, on_progress=on_progress) for each in plans}
    for name, done in runs.items():
        if "validation" not in done.tables:
            raise JudgeEngineError(" ".join([f"{name} got no usable verdict.", *done.summary.reasons]))

    def stacked(table_of: Callable[[Run], pl.DataFrame | None]) -> pl.DataFrame:
        tables = ((name, table_of(done)) for name, done in runs.items())
        parts = [own.select(pl.lit(name).alias("study"), pl.all()) for name, own in tables if own is not None]
        return pl.concat(parts) if parts else pl.DataFrame()

    gains = paired(stacked(lambda done: done.scores.select(_LABELLED)))
    table = stacked(lambda done: done.table("validation"))
    table = table.join(gains, on=["study", "judge", "criterion"], how="left", maintain_order="left")
    found = Validation(table, stacked(lambda done: done.table("confusion")), stacked(_disagreements), runs)
    write_csv(found.table, Path(out) / "validation.csv")
    write_csv(found.confusion, Path(out) / "confusion.csv")
    write_csv(found.disagreements, Path(out) / "disagreements.csv")
    return found


def _names(studies: Sequence[StudyLike]) -> Iterator[str]:
    """Each file's own name, with its place in the list where that does not tell them apart."""
    stems = [Path(each).stem if isinstance(each, str | Path) else "study" for each in studies]
    return (stem if stems.count(stem) == 1 else f"{stem}-{place}" for place, stem in enumerate(stems, 1))


def _disagreements(done: Run) -> pl.DataFrame:
    replies = done.scan(JUDGMENTS).select("reply", judgment="id")
    gap = pl.when(pl.col("label").is_null()).then(pl.col("score") - pl.col("trusted_score")).abs()
    return (
        done.scores.lazy()
        .filter("overruled")
        .join(replies, on="judgment", maintain_order="left")
        .sort("judge", "criterion", -gap, "trusted_label", maintain_order=True)
        .select(
            "judge", "criterion", *TRANSCRIPT, *_VERDICTS, "judgment", "reply", "log", "sample_id", "epoch"
        )
        .collect()
    )
