"""What makes a study the same study: whether it may resume in a folder, or extend an earlier run."""

import os
from collections.abc import Iterable
from hashlib import sha256
from pathlib import Path

import msgspec
import polars as pl

from judge_engine.engine.backends import is_address
from judge_engine.engine.engine import Engine
from judge_engine.errors import InputError
from judge_engine.runs import schema
from judge_engine.runs.reader import Run
from judge_engine.study.extending import frozen_tasks
from judge_engine.study.inputs import Inputs
from judge_engine.study.selection import USABLE
from judge_engine.study.variants import ABLATIONS
from judge_engine.tasks.task import Task

_FROZEN = ("judge ", "prompt ", "protocol ", "experiment ", "run ", "references")
"""The facts that `extends` may not change."""
_RANKED = "ranked models' transcripts"
_SAMPLED_REPLIES = 400


def require_same_basis(inputs: Inputs, earlier: Run) -> None:
    before, now = earlier.manifest.identity, identity_of(inputs)
    facts = sorted(name for name in before.keys() | now.keys() if name.startswith(_FROZEN))
    changed = [name for name in facts if before.get(name) != now.get(name)]
    if _RANKED in before and before[_RANKED] != _ranked(inputs, frozen_tasks(earlier).values()):
        changed.append(_RANKED)
    if changed:
        raise InputError(
            f"Cannot extend {earlier.path}, because this has changed since: {', '.join(changed)}. "
            "New predictions would not be comparable. Undo that, or remove `extends` and run in full."
        )


def require_room(folder: Path, inputs: Inputs) -> None:
    """Refuse a folder that holds results which this study would not reproduce."""
    if file := next((path for path in (folder, *folder.parents) if path.is_file()), None):
        raise InputError(f"{file} is a file. Give --out a folder.")
    if _is_among_logs(folder, inputs):
        raise InputError(
            f"{folder} holds logs, and results there would be taken for logs. Choose another --out."
        )
    if not (folder / schema.MANIFEST).exists():
        for name in (*schema.RESULTS, schema.SUMMARY, schema.JUDGMENTS, schema.TABLES):
            if (folder / name).exists():
                raise InputError(f"{folder} is not a run folder, and has a {name}. Choose another --out.")
        return
    run = Run(folder)
    complete = run.summary.status == "complete"
    if not (run.summary.judged or complete):
        return
    now = identity_of(inputs)
    changed = [name for name, value in run.manifest.identity.items() if now.get(name) != value]
    hosted = [
        each.name for each in inputs.judges if each.provider.host and f"judge {each.name}" not in changed
    ]
    if not complete:  # A judge that stopped a run may be mended, as its message asked.
        changed = [name for name in changed if not name.startswith("judge ")]
    elif not changed and _items(inputs.tasks.tasks) < _items(frozen_tasks(run).values()):
        changed = ["fewer items"]
    elif not changed and inputs.study.run.repeats < run.manifest.study["run"]["repeats"]:
        changed = ["fewer repeats"]
    if changed:
        raise InputError(
            f"{folder} holds the results of another study, which differs in: {', '.join(changed)}. "
            "Choose another --out. The cache still serves every judgment that the two share."
        )
    if hosted and run.summary.judged:
        _require_replies(run, inputs, hosted)


def _is_among_logs(folder: Path, inputs: Inputs) -> bool:
    """Whether the folder is searched for logs, and has some. A run folder that has none is passed over."""
    named = inputs.study.data.transcripts
    if not isinstance(named, tuple):
        return False
    within, *searched = (os.path.abspath(path) + os.sep for path in (folder, *named))  # noqa: PTH100
    return within.startswith(tuple(searched)) and any(
        log.path.startswith(within) for log in inputs.corpus.logs
    )


def _require_replies(run: Run, inputs: Inputs, judges: list[str]) -> None:
    """Refuse to resume on a cache that has lost what the folder paid for, as when a study file has moved."""
    if not (run.path / schema.JUDGMENTS).exists():
        raise InputError(
            f"{run.path} has lost its {schema.JUDGMENTS}. Choose another --out: the cache serves the replies."
        )
    paid = run.scan(schema.JUDGMENTS).filter(pl.col("judge").is_in(judges), USABLE)
    if inputs.earlier:
        paid = paid.join(inputs.earlier.scan(schema.JUDGMENTS), on="key", how="anti")
    sample = paid.select("key").gather_every(1 + run.summary.judged // _SAMPLED_REPLIES).collect()["key"]
    cache, before = inputs.study.run.cache, run.manifest.study["run"]["cache"]
    with Engine(cache) as engine:
        if engine.unanswered(sample.to_list()):
            remedy = "Name the cache that has them in [run] cache, or `cache import` them"
            if before != cache and (is_address(before) or Path(before).exists()):
                remedy = f"Set [run] cache to {before}"
            raise InputError(
                f"{run.path} holds judgments whose replies are not in the cache, so a resume would pay for "
                f"them again. {remedy}, or choose another --out to judge anew."
            )


def identity_of(inputs: Inputs) -> dict[str, str]:
    """A resume may add to these, and may change what is not here, such as limits and the budget."""
    study, asked = inputs.study, inputs.study.experiments
    task = study.task.model_dump(mode="json", exclude={"items", "extends"})
    references = {model for each in inputs.tasks.tasks for model in each.references}
    known = ("model", "domain", "capability", "capability_se")
    rated = [] if inputs.models is None else _of(references, inputs.models).select(known).rows()
    facts: dict[str, object] = {
        "transcripts": inputs.corpus.digest,
        "models table": None if inputs.models is None else _hash(inputs.models.sort(pl.all()).rows()),
        "references' transcripts": _transcripts_of(references, inputs),
        **({_RANKED: _ranked(inputs, inputs.tasks.tasks)} if inputs.job == "rank" else {}),
        "references' capability": _hash(sorted(map(str, rated))),
        **{f"task {name}": value for name, value in task.items()},
        **{f"run {name}": getattr(study.run, name) for name in ("design", "list_size", "self_judgments")},
        "run reasoning shown": [not inputs.withheld(task) for task in inputs.tasks.tasks],
        **{f"judge {judge.name}": _hash(judge.provider.identity) for judge in inputs.judges},
        **{f"judge {name}": "recorded" for name in inputs.rankings},
        **{f"rankings {name}": _hash(rows.drop("line").rows()) for name, rows in inputs.rankings.items()},
        **{f"prompt {form.kind}": _hash([form.template.text, form.criteria]) for form in inputs.forms},
        **{f"protocol {name}": "used" for name in inputs.protocols},
        **{
            f"experiment {name}:{value}": "run"
            for name in (*ABLATIONS, "list_size")
            for value in getattr(asked, name)
        },
    }
    return {name: str(value) for name, value in facts.items()}


def _ranked(inputs: Inputs, tasks: Iterable[Task]) -> str:
    """A ranking has no references. Its newcomers are judged beside the models that it has ranked."""
    return _transcripts_of({model for task in tasks for model in task.targets}, inputs)


def _transcripts_of(models: set[str], inputs: Inputs) -> str:
    corpus = inputs.corpus
    rows = _of(models, corpus.index.select("model", "row"))["row"]
    return corpus.digest if len(rows) == len(corpus) else corpus.digest_of(rows)


def _of(models: set[str], table: pl.DataFrame) -> pl.DataFrame:
    return table.filter(pl.col("model").is_in(list(models)))


def _items(tasks: Iterable[Task]) -> int:
    return sum(len(task.observed) for task in tasks)


def _hash(value: object) -> str:
    return sha256(msgspec.json.encode(value)).hexdigest()
