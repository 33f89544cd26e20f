"""A leaderboard from verdicts that were given already."""

import logging
from collections.abc import Sequence
from pathlib import Path

import polars as pl

from judge_engine.analysis.leaderboard import leaderboard
from judge_engine.commands.verdicts import read_verdicts
from judge_engine.errors import InputError, suggest
from judge_engine.io.tables import Source, place

_log = logging.getLogger(__name__)


def rank(
    verdicts: Source | Sequence[Source], *, judge: str | None = None, position: bool = False, seed: int = 0
) -> pl.DataFrame:
    """A Bradley-Terry leaderboard with 95% intervals, from files, folders or frames of verdicts.

    Each is a table of `model_a, model_b, winner`, a run, or the judgments of MT-Bench, Arena-Hard, AlpacaEval
    or promptfoo. `item_id` marks verdicts on the same prompt, which are resampled together; a row without one
    is its own item. `judge` keeps one judge's verdicts. `position` fits the gain from being `model_a`, which
    came first. The result has `model, strength, low, high, win_rate, judgments, items, component, flag`.
    What was skipped is counted in a logged warning.
    """
    if seed < 0:
        raise InputError(f"The seed is {seed}. Use 0 or more.")
    sources = [verdicts] if isinstance(verdicts, str | Path | pl.DataFrame) else verdicts
    where = ", ".join(map(place, sources[:3])) or "The list"
    notes: list[str] = []
    judgments = read_verdicts(sources, notes, needs_order=position)
    if judgments.is_empty():
        raise InputError(f"{where} has no verdicts. Give at least one that compares two models.")
    if judge is not None:
        judges = judgments["judge"].drop_nulls().unique()
        if judge not in judges:
            remedy = suggest(judge, judges) if len(judges) else "Add a 'judge' column, or rank all verdicts."
            raise InputError(f"{where} has no verdict by the judge {judge!r}. {remedy}")
        judgments = judgments.filter(judge=judge)

    models = pl.col("models").list
    for unusable, reason in (
        (pl.col("ranks").is_null(), "that gave no verdict"),
        ((models.len() == 2) & (models.first() == models.last()), "that compare a model with itself"),
    ):
        if count := judgments.select(unusable.sum()).item():
            notes.append(f"Skipped {count:,} of {judgments.height:,} judgments, those {reason}.")
            judgments = judgments.filter(~unusable)
    for note in dict.fromkeys(notes):
        _log.warning("%s", note)
    return leaderboard(judgments.drop("judge"), seed, position=position)
