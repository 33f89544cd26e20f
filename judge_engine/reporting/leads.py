"""The difference between two models, in words."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from judge_engine.reporting.wording import chance
from judge_engine.stats.arrays import sigmoid
from judge_engine.stats.findings import FEWEST


def preferred(lead: float, low: float | None, high: float | None) -> str:
    """A lead in strength, as the share of games that it wins."""
    share, least, most = map(chance, sigmoid(np.array([lead, low, high], np.float64)))
    return share if low is None else f"{share} ({least} to {most})"


def standing(gap: Mapping[str, Any]) -> str:
    """Whether a row of `differences` is settled."""
    if gap["verdict"] == "tie":
        return "That is a tie."
    if gap["low"] is None or gap["items"] < FEWEST["item"]:
        return "There are too few items to say how sure that is."
    if gap["verdict"] == "unsettled":
        return f"That difference is not settled. {to_settle(gap['more_items'])}"
    return "That difference is settled."


def to_settle(more_items: float | None) -> str:
    """What it would take to settle a difference, from its `more_items`."""
    if more_items is None:
        return "This run cannot tell whether more items would settle it."
    if math.isinf(more_items):
        return "No practical number of items would settle it."
    return f"If the difference holds, about {float(f'{more_items:.2g}'):,.0f} more items would settle it."
