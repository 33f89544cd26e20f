"""The `[rubric]` table of the study file: a team's own question."""

from pathlib import Path
from typing import Self

from pydantic import BaseModel, ConfigDict, FiniteFloat, model_validator

from judge_engine.judging.verdicts import Criterion


class CriterionSettings(BaseModel):
    """One question. With neither `scale` nor `labels`, the answer is yes or no."""

    model_config = ConfigDict(extra="forbid", frozen=True, use_attribute_docstrings=True)

    prompt: str = ""
    """The question. It may use `{target}` and `{metadata.NAME}`."""
    scale: tuple[FiniteFloat, FiniteFloat] | None = None
    """The lowest and the highest score."""
    labels: tuple[str, ...] | None = None
    """The names that the judge chooses from."""

    def criterion(self, name: str) -> Criterion:
        return Criterion(name, self.scale, self.labels or (None if self.scale else ("yes", "no")))


class RubricSettings(CriterionSettings):
    """Score each transcript on a question of your own, or compare transcripts on it."""

    prompt: str = ""
    """The question, or a whole prompt of your own with a placeholder for the transcript."""
    prompt_file: Path | None = None
    """A file that holds `prompt`."""
    criteria: dict[str, CriterionSettings] = {}
    """Several questions, answered in one call: `[rubric.criteria.NAME]`."""
    verdict: str = "last_line"
    """The convention by which replies are read, such as `[[A]]` or `json:FIELD`."""
    pattern: str | None = None
    """A regular expression that captures the verdict, in place of a convention."""
    structured: bool = False
    """Ask for JSON through the provider's structured output."""
    trusted_labels: Path | None = None
    """A table of labels for some transcripts, to check and correct the judge."""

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

    def asked(self) -> tuple[Criterion, ...]:
        if self.criteria:
            return tuple(settings.criterion(name) for name, settings in self.criteria.items())
        return (self.criterion("score" if self.scale else "verdict"),)
