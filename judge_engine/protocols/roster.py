"""Line up the models in the transcripts with those in the models table, leaving no mismatch unsaid."""

import re
from collections.abc import Collection, Iterable
from difflib import SequenceMatcher
from itertools import product

import polars as pl

from judge_engine.errors import InputError, suggest


def reconcile(logged: Collection[str], table: pl.DataFrame) -> list[str]:
    """Notes on models that only one side has. Two that look like one name, misspelt, are an error."""
    listed = set(table["model"])
    unlisted, unlogged = sorted(set(logged) - listed), sorted(listed - set(logged))
    for in_logs, in_table in product(unlisted, unlogged):
        if _is_slip(in_logs, in_table):
            raise InputError(
                f"The transcripts have the model {in_logs!r}, and the models table does not. Did you mean "
                f"{in_table!r}, which has no transcripts? Correct that row, or add one for {in_logs!r}."
            )
    return [
        *note("In the transcripts but not in the models table", unlisted),
        *note("In the models table but without transcripts, so left out", unlogged),
    ]


def require_known(setting: str, names: Iterable[str], known: Collection[str]) -> None:
    for name in names:
        if name not in known:
            raise InputError(
                f"[task] {setting} names {name!r}, which no transcript has. {suggest(name, known)}"
            )


def note(what: str, models: Collection[str]) -> list[str]:
    """One sentence that lists the models, or none if there are none."""
    return [f"{what}: {', '.join(sorted(models))}."] if models else []


def _is_slip(one: str, other: str) -> bool:
    """Alike but for case, punctuation, a provider's prefix or a letter. Other digits mean another model."""
    one, other = (re.sub(r".*/|[\W_]", "", name.casefold()) for name in (one, other))
    same_digits = re.sub(r"\D", "", one) == re.sub(r"\D", "", other)
    return same_digits and SequenceMatcher(None, one, other).ratio() >= 0.8
