"""How the simulated judge writes notes, and estimates from portfolios."""

import re
from collections.abc import Sequence
from statistics import fmean, pstdev

_ANCHOR = re.compile(r"^Anchor \d+, capability (-?\d+):\n<transcript-", re.MULTILINE)


def asks_for_notes(closing: str) -> bool:
    return closing.endswith("NOTES: <your notes>")


def asks_for_estimates(closing: str) -> bool:
    return closing.endswith("ESTIMATE: <a number>")


def notes(transcript: str, words: Sequence[str]) -> str:
    """The telling words, in the transcript's own proportions."""
    counts = [transcript.lower().count(word) for word in words]
    share = min(1.0, 40 / max(1, sum(counts)))
    return "NOTES: It wrote " + "".join(
        f"{word} " * round(n * share) for word, n in zip(words, counts, strict=True)
    )


def estimates(prompt: str, ratings: Sequence[float]) -> list[str]:
    """The ratings, given the mean and spread that the anchors' have on their own scale."""
    known = [float(value) for value in _ANCHOR.findall(prompt)]
    anchors, unknowns = ratings[: len(known)], ratings[len(known) :]
    slope = pstdev(known) / (pstdev(anchors) or 1)
    values = (fmean(known) + slope * (rating - fmean(anchors)) for rating in unknowns)
    return [
        f"Model {number}: by its careful and shaky words. ESTIMATE: {min(max(value, -50), 150):.0f}"
        for number, value in enumerate(values, 1)
    ]
