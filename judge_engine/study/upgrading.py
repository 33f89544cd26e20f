"""What a plan tells someone who has run folders or a cache from release 0.1.0, before they pay."""

from collections.abc import Iterator

from judge_engine.engine.engine import Engine
from judge_engine.jobs.grouping import Grouper
from judge_engine.jobs.job import Job
from judge_engine.judging.requests import Round
from judge_engine.judging.texts import Texts
from judge_engine.runs.reader import Run
from judge_engine.runs.schema import Manifest
from judge_engine.study.manifest import Difference, differences

_SOUGHT_ITEMS = 3


def is_former(run: Run) -> bool:
    return run.manifest.format_version == 1


def was_ignored(difference: Difference, run: Run, job: Job) -> bool:
    """Whether the folder records a setting that changed nothing, and that a study may no longer hold."""
    return is_former(run) and f"{difference.table}.{difference.key}" in job.unused_settings()


def since_then(job: Job, first: Round) -> str:
    """Why release 0.1.0 may have sent other requests for the same study."""
    changes = {
        "attempts with an error or no output are left out": job.inputs.corpus.index["missing"].count(),
        "long transcripts are read whole, in parts": any(each.excerpt.parts for each in first.requests),
        "embedded images are sent": any(each.excerpt.images for each in first.requests),
    }
    found = " and ".join(change for change, applies in changes.items() if applies)
    return f"Since release 0.1.0, {found or 'some logs and replies are read otherwise'} (see CHANGELOG.md)."


def rerun_notes(run: Run, job: Job, now: Manifest, first: Round, price: str | None) -> Iterator[str]:
    """What a run would do to a complete folder of that release. `price` says what it would send, if any."""
    if not (is_former(run) and run.summary.status == "complete"):
        return
    yield (
        f"Release 0.1.0 wrote {run.path}. A run makes its tables anew, and CHANGELOG.md says which "
        "figures move. Another --out keeps them as they are."
    )
    if price and not any(each.effect.is_extent for each in differences(run.manifest, now)):
        yield f"It is complete, yet {price}. {since_then(job, first)}"
    rubric = job.inputs.study.rubric
    if "corrected_means" in run.tables and rubric and not rubric.labels_are_random:
        yield (
            "Its corrected means would be withdrawn, since they hold only for labels drawn at random. "
            "If yours were, set [rubric] labels_are_random = true."
        )


def has_stored_lists(job: Job) -> bool:
    """Whether the cache answers any of the job's first few lists."""
    grouper = Grouper(job, Texts())
    if grouper.left > 1:
        grouper.round(1)  # The first item's lists are much the same in either order.
    lists = Round(
        [each for each in grouper.round(_SOUGHT_ITEMS).requests if each.condition.kind == "listwise"]
    )
    with Engine(job.inputs.study.run.cache) as engine:
        return any(
            outcome for judge, own in lists.calls().items() for _, outcome in engine.stored(judge, own)
        )
