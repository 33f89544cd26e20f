"""A task, as a protocol sees it. The targets' truth is kept elsewhere, so no protocol can use it."""

from collections.abc import Sequence

import numpy as np
from msgspec import Struct

from judge_engine.stats.arrays import Floats
from judge_engine.stats.bounds import Bounds, from_log_odds, to_log_odds

Item = tuple[str, str]
"""A benchmark and an id within it."""
NO_ITEM = ("", "")
"""Of a judgment that spans items."""


class Task(Struct, frozen=True, kw_only=True):
    """Whose capability is known, whose is wanted, and which items may be looked at."""

    has_truth: bool = False
    """Whether some target's capability is known, and kept elsewhere, as in a backtest."""
    domain: str = ""
    period: str = ""
    """The targets' half-year, such as `2024-H2`. Empty when the models were not chosen by date."""
    references: tuple[str, ...] = ()
    """The models of known capability. A ranking has none."""
    capability: tuple[float, ...] = ()
    """One for each reference. With `bounds`, in log-odds, like all that a protocol sees and returns."""
    capability_se: tuple[float, ...] = ()
    """The standard error of each capability, 0 where none is known."""
    bounds: Bounds | None = None
    """The ends of the user's scale, if it has any."""
    targets: tuple[str, ...]
    judge_candidates: tuple[str, ...] = ()
    """The three strongest references, strongest first."""
    easy: tuple[Item, ...]
    """Every eligible item, in sampling order."""
    observed: tuple[Item, ...]
    """The items that are judged: a prefix of `easy`."""

    @property
    def name(self) -> str:
        """Its domain and period, as far as it has them."""
        return f"{self.domain} {self.period}".strip()

    @property
    def models(self) -> tuple[str, ...]:
        return self.references + self.targets

    def as_given(self, fitted: Floats | Sequence[float]) -> Floats:
        """Capabilities on the user's scale."""
        values = np.asarray(fitted, np.float64)
        return from_log_odds(values, self.bounds).round(12) if self.bounds else values

    def as_fitted(self, given: Floats) -> Floats:
        return to_log_odds(given, self.bounds) if self.bounds else given
