"""The `[rubric]` table of the study file: a team's own question."""

from pathlib import Path
from typing import Annotated, Self

import polars as pl
from pydantic import BeforeValidator, FiniteFloat, InstanceOf, field_serializer, model_validator

from judge_engine.config.effects import IN_MEMORY, Affects, Table
from judge_engine.config.run import ONE_OR_MORE

_Tables = Annotated[
    tuple[Path | InstanceOf[pl.DataFrame], ...],
    BeforeValidator(lambda given: given if isinstance(given, list | tuple) else [given]),
]


class CriterionSettings(Table):
    """One question. With neither `scale` nor `labels`, the answer is yes or no."""

    prompt: Annotated[str, Affects.PROMPT] = ""
    """The question. It may use `{target}` and `{metadata.NAME}`."""
    scale: Annotated[tuple[FiniteFloat, FiniteFloat] | None, Affects.PROMPT] = None
    """The lowest and the highest score."""
    labels: Annotated[tuple[str, ...] | None, Affects.PROMPT] = None
    """The names that the judge chooses from."""


class RubricSettings(CriterionSettings):
    """Score each transcript on a question of your own, or compare transcripts on it."""

    prompt: Annotated[str, Affects.PROMPT] = ""
    """The question, or a whole prompt of your own with a placeholder for the transcript."""
    prompt_file: Annotated[Path | None, Affects.DATA] = None
    """A file that holds `prompt`."""
    criteria: Annotated[dict[str, CriterionSettings], Affects.PROMPT] = {}
    """Several questions, answered in one call: `[rubric.criteria.NAME]`."""
    verdict: Annotated[str, Affects.REPORT] = "last_line"
    """The convention by which replies are read, such as `[[A]]` or `json:FIELD`."""
    pattern: Annotated[str | None, Affects.REPORT] = None
    """A regular expression that captures the verdict, in place of a convention."""
    structured: Annotated[bool, Affects.PROMPT] = False
    """Ask for JSON through the provider's structured output."""
    evidence: Annotated[bool, Affects.PROMPT] = False
    """Have the judge quote the passages that decided it, and check each against the transcript."""
    by: Annotated[tuple[str, ...], ONE_OR_MORE, Affects.REPORT] = ()
    """Fields by which the means are sliced, such as `metadata.env`."""
    trusted_labels: Annotated[_Tables | None, Affects.REPORT] = None
    """One or more tables of labels, by which the judge is checked. In Python, also data frames."""
    labels_are_random: Annotated[bool, Affects.REPORT] = False
    """The labelled transcripts were drawn evenly at random, not by `sample`, so they may correct a mean."""

    @field_serializer("trusted_labels")
    def _describe(self, given: _Tables | None) -> object:
        return given and [IN_MEMORY if isinstance(each, pl.DataFrame) else each for each in given]

    @model_validator(mode="after")
    def _asks_something(self) -> Self:
        if self.prompt and self.prompt_file:
            raise ValueError("give prompt or prompt_file, not both")
        if not (self.prompt or self.prompt_file or self.criteria):
            raise ValueError("give a prompt, a prompt_file or some [rubric.criteria.NAME] tables")
        if self.criteria and (self.scale or self.labels):
            raise ValueError("with several criteria, scale and labels go under each [rubric.criteria.NAME]")
        if self.structured and (self.pattern or self.verdict not in ("last_line", "json")):
            raise ValueError("structured replies are read as JSON; remove verdict and pattern")
        return self
