"""Line up the models in the transcripts with those in the models table, leaving no mismatch unsaid."""

from collections.abc import Collection, Iterable
from itertools import product

import polars as pl

from judge_engine.errors import InputError, NotComputableError, suggest
from judge_engine.tasks.names import is_slip

MAX_MODELS = 1000
"""A draw may invert a models × models matrix."""


def reconcile(models: Collection[str], domains: Collection[str], table: pl.DataFrame) -> list[str]:
    """Notes on what only one side has. Two names that look like one, misspelt, are an error."""
    listed, listed_domains = set(table["model"]), set(table["domain"].drop_nulls())
    unlisted, unlogged = set(models) - listed, listed - set(models)
    strange_domains = listed_domains - set(domains)
    for kind, in_logs, in_table in (("model", unlisted, unlogged), ("domain", domains, strange_domains)):
        for logged, written in product(sorted(in_logs), sorted(in_table)):
            if is_slip(logged, written):
                raise InputError(
                    f"The models table has the {kind} {written!r}, which no transcript has. Did you mean "
                    f"{logged!r}? Correct the table or, if they are different, remove that row."
                )
    dates = table.select("model", "release_date").drop_nulls().unique()
    if twice := dates.filter(pl.col("model").is_duplicated())["model"].sort().to_list():
        raise InputError(f"The models table gives {twice[0]!r} more than one release_date. Make them agree.")
    return [
        *note("In the transcripts but not in the models table", unlisted),
        *note("In the models table but without transcripts, so left out", unlogged),
        *note("Domains in the models table but in no transcript, so left out", strange_domains),
    ]


def require_known(setting: str, names: Iterable[str], known: Collection[str]) -> None:
    for name in names:
        if name not in known:
            raise InputError(
                f"[task] {setting} names {name!r}, which no transcript has. {suggest(name, known)}"
            )


def require_rankable(models: int) -> None:
    if models > MAX_MODELS:
        raise NotComputableError(
            f"There are {models:,} models, and at most {MAX_MODELS:,} can be ranked. "
            "Check that the names are those of models, not of single answers."
        )


def note(what: str, names: Collection[str]) -> list[str]:
    """One sentence that lists the names, or none if there are none."""
    return [f"{what}: {', '.join(sorted(names))}."] if names else []
