"""The `[task]` table of the study file."""

import re
from typing import Annotated, Literal, Self

from pydantic import Field, NonNegativeInt, PositiveInt, model_validator

from judge_engine.config.effects import Affects, Table

TOP = 3
"""How many of the strongest references decide which items are easy, and are candidates for judge."""


class TaskSettings(Table):
    """Whose capability is known, whose is wanted, and how many items are judged."""

    period: Annotated[str | None, Affects.PROMPT] = None
    """Backtest the models released in this half-year, such as `2024-H2`, or in each one: `all`."""
    references: Annotated[tuple[str, ...], Affects.PROMPT] = ()
    """Backtest with these references, whatever their dates."""
    targets: Annotated[tuple[str, ...], Affects.PROMPT] = ()
    """The models to predict, rank or score. When left out, all that are not references."""
    domains: Annotated[tuple[str, ...], Affects.PROMPT] = ()
    """The domains to make tasks of. All when left out."""
    items: Annotated[PositiveInt, Affects.EXTENT] = 100
    """The most items that are judged in each task. The Score job takes all unless this is set."""
    seed: Annotated[NonNegativeInt, Affects.PROMPT] = 0
    """Decides which items are drawn."""
    easy_top: Annotated[Annotated[int, Field(ge=TOP)] | Literal["all"], Affects.PROMPT] = TOP
    """An item is easy when this many of the strongest references solve it. `all` adds the targets too."""
    distance: Annotated[int, Affects.PROMPT] = 1
    """Half-years from the references to the targets. Negative when the references are the later ones."""
    irt: Annotated[Literal["mode", "nuts"], Affects.ANALYSIS] = "mode"
    """How the item response model is fitted. `nuts` needs the `bayes` extra."""
    irt_models: Annotated[Literal["all", "earlier"], Affects.ANALYSIS] = "all"
    """Whose answers shape the items' parameters. `earlier` leaves out the targets and all later models."""
    bounds: Annotated[tuple[float, float] | None, Affects.ANALYSIS] = None
    """The ends of the capability scale, such as `[0, 1]`. Predictions then stay between them."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.period is not None and not re.fullmatch(r"all|[0-9]{4}-H[12]", self.period):
            raise ValueError(f'period is {self.period!r}; write a half-year such as "2024-H2", or "all"')
        if self.period and (self.references or self.targets):
            raise ValueError("period chooses the references and targets; give either it or their names")
        if self.bounds and self.bounds[0] >= self.bounds[1]:
            raise ValueError("bounds are the lowest and then the highest capability, such as [0, 1]")
        if self.distance == 0:
            raise ValueError("distance 0 would make the targets their own references")
        named = [*self.references, *self.targets]
        if twice := sorted({name for name in named if named.count(name) > 1}):
            raise ValueError(f"references and targets name {', '.join(twice)} more than once")
        return self
