"""The study file."""

from pathlib import Path
from typing import Annotated, Self

import polars as pl
from pydantic import (
    Field,
    InstanceOf,
    StringConstraints,
    field_serializer,
    model_validator,
)

from judge_engine.config.effects import IN_MEMORY, Affects, Table
from judge_engine.config.experiments import ExperimentSettings
from judge_engine.config.judge import JudgeSettings
from judge_engine.config.reading import ReadSettings
from judge_engine.config.rubric import RubricSettings
from judge_engine.config.run import ONE_OR_MORE, RunSettings
from judge_engine.config.task import TaskSettings
from judge_engine.io.objects import URL
from judge_engine.runs.schema import CHOSEN, ENSEMBLE
from judge_engine.transcripts.corpus import Corpus

_LogPath = Annotated[Annotated[str, StringConstraints(pattern=URL)] | Path, Field(union_mode="left_to_right")]
"""A URL stays text, since a `Path` would lose one of its slashes."""


class DataSettings(ReadSettings):
    """The logs, and what is known of the models."""

    transcripts: Annotated[tuple[_LogPath, ...] | InstanceOf[Corpus], ONE_OR_MORE, Affects.DATA]
    """Files, folders or globs, local or under `s3://`, `gs://` or `az://`. In Python, also a corpus."""
    models: Annotated[Path | InstanceOf[pl.DataFrame] | None, Affects.DATA] = None
    """The models table. In Python, also a data frame."""

    @field_serializer("transcripts", "models")
    def _describe(self, given: object) -> object:
        return IN_MEMORY if isinstance(given, Corpus | pl.DataFrame) else given


class StudyTask(TaskSettings):
    """Whose capability is known, whose is wanted, and how many items are judged."""

    extends: Annotated[Path | None, Affects.DATA] = None
    """An earlier run folder. Its task is kept, and models that are new in the logs are added as targets."""
    versus: Annotated[str | None, Affects.REPORT] = None
    """A ranking gives each model's chance of beating this one. By default, the first step or the leader."""


class Study(Table):
    """A whole study file. `load_study` makes one."""

    data: DataSettings
    task: StudyTask = StudyTask()
    judges: dict[Annotated[str, StringConstraints(min_length=1)], JudgeSettings] = {}
    run: RunSettings = RunSettings()
    rubric: RubricSettings | None = None
    embeddings: JudgeSettings | None = None
    """The model behind the `embeddings` protocol, with a judge's keys. `provider = "local"` runs it here."""
    experiments: ExperimentSettings = ExperimentSettings()

    @model_validator(mode="after")
    def _judges_are_judges(self) -> Self:
        for name, judge in self.judges.items():
            if name in (CHOSEN, ENSEMBLE, "embeddings"):
                raise ValueError(f"The name of [judges.{name}] is reserved. Choose another.")
            if judge.api == "embeddings":
                raise ValueError(f"[judges.{name}] is an embedding model. Put it under [embeddings].")
        return self

    @model_validator(mode="after")
    def _workers_can_share(self) -> Self:
        if self.run.scheduler and "://" not in self.run.cache:
            raise ValueError(
                '[run] scheduler needs a cache that workers share: cache = "valkey://host:port/0".'
            )
        if self.run.scheduler and any(
            each and each.batch for each in (*self.judges.values(), self.embeddings)
        ):
            raise ValueError(
                "A batch waits at the provider, and needs no workers. Remove `batch` or `scheduler`."
            )
        return self
