"""What each setting affects. The cache key and the checks on resuming and extending derive from this.

A setting declares it in its annotation, as in `temperature: Annotated[float, Affects.REPLY]`.
"""

from enum import StrEnum

from pydantic import BaseModel, ConfigDict

IN_MEMORY = "in memory"
"""What a manifest says of data that came from no file."""


class Affects(StrEnum):
    REPLY = "reply"
    """What a judge answers to a prompt. It is part of the cache key."""
    PROMPT = "prompt"
    """What a judge is asked."""
    ANALYSIS = "analysis"
    """The numbers that come of the judgments."""
    DATA = "data"
    """What is read from the user's files. Runs are compared by what was read, so the files may move."""
    EXTENT = "extent"
    """How much is judged. A resume may add to it."""
    STOPPING = "stopping"
    """A threshold at which judging stops. A resume may lower or remove it."""
    REPORT = "report"
    """What is reported beside the answer. A rerun may change it."""
    SPEED = "speed"
    """Only speed and money."""

    @property
    def is_extent(self) -> bool:
        return self in (Affects.EXTENT, Affects.STOPPING)


class Table(BaseModel):
    """A table of the study file."""

    model_config = ConfigDict(extra="forbid", frozen=True, use_attribute_docstrings=True, allow_inf_nan=False)

    @classmethod
    def effect(cls, key: str) -> Affects | None:
        return next((each for each in cls.model_fields[key].metadata if isinstance(each, Affects)), None)

    @classmethod
    def affecting(cls, *effects: Affects) -> set[str]:
        return {key for key in cls.model_fields if cls.effect(key) in effects}
