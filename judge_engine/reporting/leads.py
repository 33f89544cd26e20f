"""The difference between two models, in words."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl

from judge_engine.reporting.wording import chance
from judge_engine.stats.arrays import sigmoid
from judge_engine.stats.findings import FEWEST, Finding
from judge_engine.stats.significance import NAN, Interval


def preferred(lead: float, low: float | None, high: float | None) -> str:
    """A lead in strength, as the share of games that it wins."""
    share, least, most = map(chance, sigmoid(np.array([lead, low, high], np.float64)))
    return share if low is None else f"{share} ({least} to {most})"


def gap_finding(gap: Mapping[str, Any], against: str, among: int) -> Finding:
    """A row of `differences`, as one of `among` that might have been stated."""
    low, high, better = (NAN if gap[name] is None else gap[name] for name in ("low", "high", "chance_better"))
    return Finding(
        estimate=Interval(gap["difference"], low, high, 2 * min(better, 1 - better)),
        test="Paired difference",
        against=against,
        n=gap["items"],
        unit="item",
        among=among,
    )


def standing(gap: Mapping[str, Any], among: int = 1) -> str:
    """Whether a row of `differences` is settled. Its leader may have been picked from `among` models."""
    if gap["verdict"] == "tie":
        return "That is a tie."
    if gap["low"] is None or gap["items"] < FEWEST["item"]:
        return "There are too few items to say how sure that is."
    if gap["verdict"] == "unsettled":
        return f"That difference is not settled. {to_settle(gap['more_items'])}"
    if not gap_finding(gap, gap["other"], among).clear:
        return f"That difference is not settled: the best of {among:,} models can get such a lead by luck."
    return "That difference is settled."


def contenders(leads: pl.DataFrame) -> list[str]:
    """The models that may be as good as the leader, from its rows of `differences`.

    To be clear of every other takes no allowance for their number. To be clear of only some does: among equal
    models, the first and the last are the two that luck has set furthest apart, of all pairs.
    """
    if (leads["verdict"] == "better").all():
        return []
    pairs = math.comb(leads.height + 1, 2)
    return [gap["other"] for gap in leads.to_dicts() if not gap_finding(gap, gap["other"], pairs).clear]


def to_settle(more_items: float | None) -> str:
    """What it would take to settle a difference, from its `more_items`."""
    if more_items is None:
        return "This run cannot tell whether more items would settle it."
    if math.isinf(more_items):
        return "No practical number of items would settle it."
    return f"If the difference holds, about {float(f'{more_items:.2g}'):,.0f} more items would settle it."
