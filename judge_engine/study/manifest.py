"""The manifest says what a study is, down to the hashes of all that it read. Two can be compared."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from hashlib import sha256
from importlib.metadata import version
from typing import Any

import msgspec
import polars as pl
from pydantic_core import to_jsonable_python

from judge_engine.config.effects import Affects, Table
from judge_engine.config.experiments import ExperimentSettings
from judge_engine.config.judge import JudgeSettings
from judge_engine.config.rubric import RubricSettings
from judge_engine.config.run import RunSettings
from judge_engine.config.study import StudyTask
from judge_engine.jobs.job import Job
from judge_engine.runs.schema import JudgeRecord, Manifest
from judge_engine.tasks.extension import newcomers
from judge_engine.tasks.task import Task
from judge_engine.transcripts.corpus import Corpus

RANKED = "ranked models' transcripts"
_TABLES: dict[str, type[Table]] = {
    "task": StudyTask,
    "run": RunSettings,
    "rubric": RubricSettings,
    "embeddings": JudgeSettings,
    "experiments": ExperimentSettings,
}
_PACKAGES = ("judge-engine", "anthropic", "choix", "genai-prices", "numpy", "openai", "polars", "scipy")


def manifest_of(job: Job) -> Manifest:
    study, (headline, headline_judge) = job.inputs.study, job.headline
    hosts = {judge.name: judge.provider.host for judge in job.judges}
    judges = {name: study.judges[name] for name in job.judge_names}
    return Manifest(
        job=job.name,
        protocols=list(job.protocols),
        headline=headline,
        headline_judge=headline_judge,
        judges={
            name: JudgeRecord(judge.provider, judge.model, hosts.get(name), judge.provider == "simulated")
            for name, judge in judges.items()
        },
        models=sorted(job.inputs.corpus.index["model"].unique()),
        newcomers=newcomers(job.inputs.earlier, job.tasks.tasks) if job.inputs.earlier else [],
        without_reasoning=[task.name for task in job.tasks.tasks if job.withheld(task)],
        study=study.model_dump(mode="json"),
        tasks=msgspec.to_builtins(list(job.tasks.tasks)),
        identity=_identity(job),
        seed=study.task.seed,
        versions={name: version(name) for name in _PACKAGES},
    )


def ranked(corpus: Corpus, tasks: Iterable[Task]) -> str:
    """A task without references sets its newcomers beside the models that it has ranked."""
    return _transcripts_of({model for task in tasks if not task.references for model in task.targets}, corpus)


def _identity(job: Job) -> dict[str, str]:
    inputs, models = job.inputs, job.inputs.models
    references = {model for task in job.tasks.tasks for model in task.references}
    known = ("model", "domain", "capability", "capability_se")
    # Steps only place models in the report, so they may be added or mended later.
    rated = [] if models is None else _of(references, models).select(known).rows()
    return {
        "transcripts": inputs.corpus.digest,
        "models table": "None" if models is None else _hash(models.drop("step").sort(pl.all()).rows()),
        "references' transcripts": _transcripts_of(references, inputs.corpus),
        **({} if references else {RANKED: ranked(inputs.corpus, job.tasks.tasks)}),
        "references' capability": _hash(sorted(map(str, rated))),
        **{f"rankings {name}": _hash(rows.drop("line").rows()) for name, rows in inputs.rankings.items()},
        **{f"prompt {prompt.kind}": _hash([prompt.template.text, prompt.criteria]) for prompt in job.prompts},
    }


def _transcripts_of(models: Collection[str], corpus: Corpus) -> str:
    rows = _of(models, corpus.index.select("model", "row"))["row"]
    return corpus.digest if len(rows) == len(corpus) else corpus.digest_of(rows)


def _of(models: Collection[str], table: pl.DataFrame) -> pl.DataFrame:
    return table.filter(pl.col("model").is_in(list(models)))


def _hash(value: object) -> str:
    return sha256(msgspec.json.encode(value)).hexdigest()


@dataclass(frozen=True, slots=True)
class Difference:
    """One way in which two studies differ."""

    table: str
    """Such as `run` or `judge main`. Empty for data."""
    key: str
    effect: Affects
    before: Any
    now: Any

    @property
    def name(self) -> str:
        return f"{self.table} {self.key}".strip()

    @property
    def loss(self) -> str:
        """In words, where it is no growth."""
        less = {Affects.EXTENT: "fewer", Affects.STOPPING: "a wider"}.get(self.effect)
        return f"{less} {self.key}" if less else self.name

    @property
    def is_listed(self) -> bool:
        return isinstance(self.before, list)

    @property
    def is_growth(self) -> bool:
        """Whether the later study only adds to the earlier."""
        if self.effect == Affects.DATA:
            return self.before is None
        if self.effect == Affects.STOPPING:
            return bool((self.now or 0) < (self.before or 0))
        if self.effect == Affects.EXTENT and self.is_listed:
            return set(self.before) <= set(self.now)
        return self.effect == Affects.EXTENT and not (isinstance(self.before, int) and self.now < self.before)


def differences(before: Manifest, now: Manifest) -> Iterator[Difference]:
    """Settings are compared by value, and what they read from files by its hash."""
    for name in sorted(before.identity.keys() | now.identity.keys()):
        if before.identity.get(name) != now.identity.get(name):
            yield Difference("", name, Affects.DATA, before.identity.get(name), now.identity.get(name))
    old, new = _settings(before), _settings(now)
    for (table, key), (effect, value) in old.items():
        if effect != Affects.DATA and (table, key) in new and value != new[table, key][1]:
            yield Difference(table, key, effect, value, new[table, key][1])


def fingerprint(manifest: Manifest, *more: object) -> str:
    """A short name for what a study reads and asks, and for `more`."""
    free = Affects.SPEED, Affects.REPORT, Affects.DATA
    asked = [(key, value) for key, (effect, value) in _settings(manifest).items() if effect not in free]
    return _hash([manifest.identity, asked, more])[:8]


def _settings(manifest: Manifest) -> dict[tuple[str, str], tuple[Affects, Any]]:
    """Each setting, with what it affects. One that an earlier release lacked has its default."""
    study = manifest.study
    resolved = {
        "task": study["task"] | {"items": sum(len(task["observed"]) for task in manifest.tasks)},
        "run": study["run"] | {"protocols": sorted(manifest.protocols)},
    }
    tables: dict[str, tuple[type[Table], Any]] = {
        name: (table, resolved.get(name, study[name])) for name, table in _TABLES.items()
    }
    tables |= {f"judge {name}": (JudgeSettings, study["judges"][name]) for name in manifest.judges}
    settings = {
        (name, key): (effect, values[key] if key in values else to_jsonable_python(field.default))
        for name, (table, values) in tables.items()
        for key, field in table.model_fields.items()
        if values and (effect := table.effect(key))
    }
    hosts = {
        (f"judge {name}", "host"): (Affects.REPLY, judge.host) for name, judge in manifest.judges.items()
    }
    return settings | hosts | {("", "judges"): (Affects.EXTENT, sorted(manifest.judges))}
