"""A Bradley-Terry leaderboard, for when no model's capability is known."""

import numpy as np
import polars as pl

from judge_engine.errors import NotComputableError
from judge_engine.protocols.evidence import shown
from judge_engine.protocols.predictive import flag_column
from judge_engine.stats.bootstrap import StrengthFit
from judge_engine.stats.bradley_terry import break_rankings, components
from judge_engine.tasks.items import distinct_models
from judge_engine.tasks.roster import require_rankable

DRAWS = 2000

_ORDER = (pl.col("component"), -pl.col("strength").round(9), pl.col("model"))


def leaderboard(
    judgments: pl.DataFrame, seed: int = 0, *, position: bool = False, draws: int = DRAWS
) -> pl.DataFrame:
    """Rank the models in `judgments`, which has `benchmark, item_id, models, ranks` as in `Evidence`.

    The columns are `model, strength, low, high, win_rate, judgments, items, component, flag`, strongest
    first. Strengths are log-odds, centred on 0 within a component; models in different components never met,
    even through others, and cannot be compared. The 95% intervals resample whole items, the same draws for
    all models. `position` fits a gain for being shown first, and adds it as the column `first_advantage`.
    """
    judgments = judgments.filter(pl.col("ranks").list.len() > 1)
    models = distinct_models(judgments)
    if len(models) < 2:
        raise NotComputableError("Ranking needs a usable judgment between two models, and there is none.")
    require_rankable(len(models))
    transcripts = shown(judgments, models)
    games = break_rankings(len(models), **transcripts)
    wins = games.wins
    won, lost = wins.sum(axis=1), wins.sum(axis=0)
    component = components(wins)

    strength, reach, advantage = np.full((3, len(models)), np.nan)
    regularised = np.zeros(len(models), np.bool_)
    labels, firsts, sizes = np.unique(component, return_index=True, return_counts=True)
    for label in labels[sizes > 1]:
        members = component == label
        fit = StrengthFit(games.among(members), position=position)
        strength[members], reach[members] = fit.strength, fit.reach(draws, seed)
        advantage[members], regularised[members] = fit.advantage, fit.anchored

    items = games.items_played()
    flags = {
        "disconnected": np.full(len(models), len(labels) > 1),
        "unbeaten": (lost == 0) & (won > 0),
        "winless": (won == 0) & (lost > 0),
        "regularised": regularised,
        "one_item": items == 1,
    }
    board = pl.DataFrame(
        {
            "model": models,
            "strength": strength,
            "low": strength - reach,
            "high": strength + reach,
            "win_rate": won / np.where(won + lost > 0, won + lost, np.nan),
            "judgments": np.bincount(transcripts["model"], minlength=len(models)),
            "items": items,
            "component": np.lexsort((firsts, -sizes)).argsort()[component] + 1,
            "flag": flag_column(flags),
        }
        | ({"first_advantage": advantage} if position else {}),
        nan_to_null=True,
    )
    return board.sort(_ORDER)


def extended(board: pl.DataFrame, published: pl.DataFrame) -> pl.DataFrame:
    """The published rows as they were, and the newcomers of `board` on their scale.

    Centring on 0 again would move every model whenever a stronger one joined. So each component is shifted
    until its published models agree with their published strengths on average, the surest counting most.
    If a newcomer links groups that had never met, their scales cannot all be kept, and `board` stands.
    """
    kept = published.select(board.columns).join(
        board.select("model", now="strength", group="component"), on="model"
    )
    if kept.is_empty() or kept["group"].n_unique() < kept["component"].n_unique():
        return board
    weight = ((pl.col("high") - pl.col("low")) ** -2).fill_null(1e-9)
    shifts = kept.group_by("group").agg(
        shift=((pl.col("strength") - pl.col("now")) * weight).sum() / weight.sum()
    )
    newcomers = board.join(kept, on="model", how="anti").join(
        shifts, left_on="component", right_on="group", how="left"
    )
    placed = newcomers.with_columns(pl.col("strength", "low", "high") + pl.col("shift").fill_null(0))
    return pl.concat(
        rows.select(board.columns) for rows in (kept.with_columns(component="group"), placed)
    ).sort(_ORDER)


def versus(boards: pl.DataFrame, opponent: str) -> pl.DataFrame:
    """Add `beats`, each model's chance of winning a game against the model in `versus`.

    A win rate depends on who the opponents happened to be, and this does not.
    """
    theirs = pl.col("strength").filter(model=opponent).first().over("domain", "variant", "judge", "component")
    return boards.with_columns(versus=pl.lit(opponent), beats=1 / (1 + (theirs - pl.col("strength")).exp()))
