"""What a judge may be asked."""

from string import ascii_uppercase

from msgspec import Struct

from judge_engine.errors import InputError
from judge_engine.judging.replies import bare

Verdict = tuple[float | str, ...]
"""Ranks by position, where 1 is best and a tie is equal ranks; or a number or label for each criterion."""

LABELS = ascii_uppercase


class Choice(Struct, frozen=True):
    """Which transcript is best?"""

    size: int = 2
    ties: bool = False


class Ranking(Struct, frozen=True):
    """In what order do the transcripts stand, best first?"""

    size: int


class Criterion(Struct, frozen=True):
    """A number on a scale, or one of some labels."""

    name: str
    scale: tuple[float, float] | None = None
    labels: tuple[str, ...] | None = None

    def __post_init__(self) -> None:
        if (self.scale is None) == (self.labels is None):
            raise InputError(f"The criterion {self.name!r} needs either a scale or labels.")
        if self.scale and not self.scale[0] < self.scale[1]:
            raise InputError(f"The scale of {self.name!r} must run from low to high, such as [1, 10].")
        if self.labels is not None and not 2 <= len(self.labels) == len(set(map(bare, self.labels)) - {""}):
            raise InputError(
                f"{self.name!r} needs two or more labels that differ by more than case or marks."
            )


class Rubric(Struct, frozen=True):
    """How does one transcript do on each criterion?"""

    criteria: tuple[Criterion, ...]

    def __post_init__(self) -> None:
        if not 1 <= len(self.criteria) == len({bare(each.name) for each in self.criteria} - {""}):
            raise InputError("A rubric needs one or more criteria, with names that differ by more than case.")


Question = Choice | Ranking | Rubric
