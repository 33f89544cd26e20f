"""A models table in which the models that a public list knows are references."""

from collections.abc import Callable, Collection, Sequence

import polars as pl

from judge_engine.commands.capability import read_capabilities
from judge_engine.errors import InputError, suggest
from judge_engine.io.tables import Source, place
from judge_engine.protocols.predictive import MIN_REFERENCES
from judge_engine.tasks.names import match_names

Confirm = Callable[[str, str], bool]
"""Whether a model in the logs is the one that the list names."""


def fill_models(
    models: Sequence[str], source: Source, targets: Collection[str], confirm: Confirm | None
) -> tuple[pl.DataFrame, list[str]]:
    """The table, and what to check in it.

    A match that is neither certain nor confirmed is only proposed, in `listed_as` and `listed_capability`:
    a wrong reference would bend every prediction.
    """
    for name in targets:
        if name not in models:
            raise InputError(f"The target {name!r} is in no log. {suggest(name, models)}")
    listed, notes = read_capabilities(source)
    # A spreadsheet would round longer numbers, and a run could then no longer be extended.
    listed = listed.with_columns(pl.col("capability", "capability_se").round_sig_figs(8))
    matches = match_names(models, dict(listed.select("model", "release_date").rows()))
    rows = pl.DataFrame(
        {
            "model": models,
            "listed_as": [matches[name].listed if name in matches else None for name in models],
        },
        {"model": pl.String, "listed_as": pl.String},
    ).join(listed, left_on="listed_as", right_on="model", how="left", maintain_order="left")
    candidates = {name: match for name, match in matches.items() if name not in targets}
    references = [
        name
        for name, match in candidates.items()
        if match.certain or (confirm and confirm(name, match.listed))
    ]
    if proposed := [
        f"{name} as {match.listed}" for name, match in candidates.items() if name not in references
    ]:
        notes.append(
            f"Perhaps listed too: {'; '.join(proposed)}. To confirm one, copy its `listed_capability` to "
            "`capability` in the models table. Until then it is predicted."
        )
    if len(references) == len(models):
        newest = rows.sort("release_date", "capability")["model"][-1]
        references.remove(newest)
        notes.append(
            f"Every model is listed, so {newest} is held out and predicted. To predict another, empty its "
            "`capability` in the models table."
        )
    if len(candidates) < MIN_REFERENCES:
        raise InputError(
            f"Predicting needs {MIN_REFERENCES} references, and {place(source)} lists {len(candidates)} of "
            "these models. Add the logs of more public models, or leave out --capability to rank them."
        )
    notes.append(f"{len(references):,} of {len(models):,} models are references, from {place(source)}.")
    known = pl.when(pl.col("model").is_in(references)).then(
        pl.col("release_date", "capability", "capability_se")
    )
    return rows.select("model", known, "listed_as", listed_capability="capability"), notes
