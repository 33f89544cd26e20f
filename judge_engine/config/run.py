"""The `[run]` table of the study file."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import (
    BeforeValidator,
    Field,
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
    StringConstraints,
)

from judge_engine.config.effects import Affects, Table

ONE_OR_MORE = BeforeValidator(lambda given: [given] if isinstance(given, str | Path) else given)
ListSize = Annotated[int, Field(ge=2, le=26)]


class RunSettings(Table):
    """What is asked of the judges, and what it may cost."""

    protocols: Annotated[
        Annotated[tuple[str, ...], ONE_OR_MORE, Field(min_length=1)] | None, Affects.EXTENT
    ] = None
    """When left out: `baseline`, `accuracy`, `combined` and a judge's `portfolio` or `listwise`."""
    design: Annotated[Literal["sparse", "complete"], Affects.PROMPT] = "sparse"
    """`sparse` puts each transcript in two pairs. `complete` takes all with a reference, in both orders."""
    list_size: Annotated[ListSize, Affects.PROMPT] = 8
    """The most transcripts in one list, from 2 to 26."""
    list_order: Annotated[Literal["by_item", "balanced"], Affects.PROMPT] = "by_item"
    """`by_item` shuffles each list. `balanced` evens out positions, so adding items changes every list."""
    repeats: Annotated[PositiveInt, Affects.EXTENT] = 1
    """How many times each group is judged."""
    budget_usd: Annotated[NonNegativeFloat | None, Affects.SPEED] = None
    """The most that the run folder may cost, over all its resumes."""
    cache: Annotated[
        str, BeforeValidator(lambda given: str(given) if isinstance(given, Path) else given), Affects.SPEED
    ] = "cache"
    """Where replies are kept: a folder, or `valkey://host:port/0`."""
    scheduler: Annotated[Annotated[str, StringConstraints(min_length=1)] | None, Affects.SPEED] = None
    """A Dask scheduler's address. Its workers read the logs and send the calls. Needs a cache in Valkey."""
    max_unusable: Annotated[float, Field(ge=0, le=1), Affects.REPORT] = 0.05
    """The share of each kind of judgment that may fail in a complete run."""
    interval_width: Annotated[PositiveFloat | None, Affects.STOPPING] = None
    """Judge in rounds, and stop judging a target once its headline interval is this narrow."""
    round_items: Annotated[PositiveInt, Affects.EXTENT] = 10
    """The items in each such round."""
    withheld_reasoning: Annotated[Literal["remove", "keep"], Affects.PROMPT] = "remove"
    """If only some models' reasoning is visible, `remove` shows nobody's, and `keep` shows what there is."""
    self_judgments: Annotated[Literal["keep", "remove"], Affects.ANALYSIS] = "keep"
    """`remove` leaves a judge's own model out of the references."""
