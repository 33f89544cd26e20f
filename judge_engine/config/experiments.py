"""The `[experiments]` table of the study file."""

from typing import Annotated, Literal

from pydantic import (
    Field,
    NonNegativeFloat,
    PositiveInt,
    field_validator,
)

from judge_engine.config.effects import Affects, Table
from judge_engine.config.run import ONE_OR_MORE, ListSize
from judge_engine.errors import suggest
from judge_engine.transcripts.views import CHANNELS, THIRDS

Parts = Annotated[tuple[str, ...], ONE_OR_MORE]


class ExperimentSettings(Table):
    """Variants of the study. Each is compared with the unchanged one, `full`."""

    remove: Annotated[Parts, Affects.EXTENT] = ()
    """Channels or thirds to remove, one at a time."""
    keep: Annotated[Parts, Affects.EXTENT] = ()
    """Channels or thirds to show alone."""
    random: Annotated[Parts, Affects.EXTENT] = ()
    """A control: remove as much text as each of these holds, at random places."""
    shuffled_labels: Annotated[bool, Affects.REPORT] = False
    """A control: swap the models' names at random, under which any gain must vanish."""
    items: Annotated[tuple[PositiveInt, ...], Affects.REPORT] = ()
    """Use random subsets of so many of the judged items. Portfolios are asked for anew at each size."""
    fraction: Annotated[tuple[Annotated[float, Field(gt=0, le=1)], ...], Affects.REPORT] = ()
    """Use a random share of the judgments."""
    references: Annotated[tuple[PositiveInt, ...], Affects.REPORT] = ()
    """Use random subsets of so many references."""
    list_size: Annotated[tuple[ListSize, ...], Affects.EXTENT] = ()
    """Judge lists of these sizes too."""
    easy_top: Annotated[tuple[Annotated[int, Field(ge=3)] | Literal["all"], ...], Affects.REPORT] = ()
    """Move the saturation boundary: an item is easy when so many of the strongest references solve it."""
    distance: Annotated[tuple[int, ...], Affects.EXTENT] = ()
    """Take the references from so many half-years before the targets."""
    transfer: Annotated[bool, Affects.REPORT] = False
    """Predict each domain's capability from every other domain's transcripts."""
    without_self: Annotated[bool, Affects.REPORT] = False
    """Leave each judge's own model out of the references."""
    groups: Annotated[tuple[Literal["reasoning", "open_weights", "above_best"], ...], Affects.REPORT] = ()
    """Compare the error between kinds of target: by `reasoning`, `open_weights` or `above_best`."""
    glm: Annotated[bool, Affects.REPORT] = False
    """Fit the hierarchical Gamma model of the errors. Needs the `bayes` extra."""
    draws: Annotated[PositiveInt, Affects.REPORT] = 30
    """How many random subsets or shuffles each variant takes."""
    margin: Annotated[NonNegativeFloat, Affects.REPORT] = 0.1
    """The frontier counts an error within this share of the lowest as no worse, whatever its test says."""

    @field_validator("remove", "keep", "random")
    @classmethod
    def _known_parts(cls, parts: tuple[str, ...]) -> tuple[str, ...]:
        for part in set(parts) - {*CHANNELS, *THIRDS}:
            raise ValueError(f"{part!r} is not a channel or a third. {suggest(part, [*CHANNELS, *THIRDS])}")
        return parts

    @field_validator("distance")
    @classmethod
    def _apart(cls, distances: tuple[int, ...]) -> tuple[int, ...]:
        if 0 in distances:
            raise ValueError("a distance of 0 would make the targets their own references")
        return distances
