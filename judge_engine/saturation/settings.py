"""The choices that a saturation analysis depends on."""

from dataclasses import dataclass, field
from datetime import date
from typing import get_args

from judge_engine.errors import InputError, suggest
from judge_engine.saturation.evidence import FAMILIES
from judge_engine.saturation.history import Ceiling


@dataclass(frozen=True, slots=True, kw_only=True)
class SaturationSettings:
    today: date = field(default_factory=date.today)
    """Later scores are ignored, and open lifespans are counted to this day."""
    since: date | None = None
    """The window: only intervals that start on or after this day are pooled."""
    ceiling: Ceiling = "theoretical"
    domains: tuple[str, ...] = ()
    """The subject areas to pool; all of them when empty."""
    sources: tuple[str, ...] = FAMILIES
    """The approved source families. A benchmark that names none counts as the user's own curated entry."""
    target: float = 0.9
    """The share of the gap whose closing is projected."""
    exponent: float = 0.5
    """How much the test's size counts in the saturation index."""
    seed: int = 0

    def __post_init__(self) -> None:
        if self.ceiling not in get_args(Ceiling):
            raise InputError(
                f"There is no {self.ceiling!r} ceiling. {suggest(self.ceiling, get_args(Ceiling))}"
            )
        if not 0.05 <= self.target <= 0.999:
            raise InputError(f"The target is {self.target}. Give a share from 0.05 to 0.999, such as 0.9.")
        if not 0 <= self.exponent <= 1:
            raise InputError(f"The exponent is {self.exponent}. Give one from 0 to 1, such as 0.5.")
        if self.seed < 0:
            raise InputError(f"The seed is {self.seed}. Give 0 or more.")
