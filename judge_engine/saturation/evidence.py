"""Where a timeline's scores come from, and how far they can be trusted."""

import re
from dataclasses import dataclass

from judge_engine.saturation.history import Benchmark, Score

FAMILIES = ("papers-with-code", "tdc", "epoch", "official-benchmark", "manual", "mixed")
GRADES = ("high", "medium", "low", "ungraded")

# TDC's history is rebuilt from archived leaderboard pages.
_GRADE_OF = {"papers-with-code": "high", "epoch": "high", "official-benchmark": "high", "tdc": "medium"}
_SPELLINGS = {
    "pwc": "papers-with-code",
    "paperswithcode": "papers-with-code",
    "epoch-ai": "epoch",
    "therapeutics-data-commons": "tdc",
    "official": "official-benchmark",
    "curated": "manual",
}


@dataclass(frozen=True, slots=True)
class Evidence:
    provenance: str | None
    """The source family of the scores, or "mixed"."""
    confidence: str
    sourced: int
    """How many scores name a source of their own."""


def family(name: str) -> str:
    """A source family in its usual spelling."""
    name = "-".join(re.findall(r"[^\W_]+", name.casefold())) or name
    return _SPELLINGS.get(name, name)


def weigh(benchmark: Benchmark) -> Evidence:
    """A timeline is as good as its weakest score. A stated grade stands unless some score is manual."""
    families = {_family_of(score) or benchmark.source_family for score in benchmark.scores}
    if "manual" in families:
        confidence = "low"
    else:
        grades = (_GRADE_OF.get(each or "", "ungraded") for each in families)
        confidence = benchmark.confidence or max(grades, key=GRADES.index, default="ungraded")
    families.discard(None)
    return Evidence(
        provenance="mixed" if len(families) > 1 else next(iter(families), None),
        confidence=confidence,
        sourced=sum(bool(score.source or score.source_family) for score in benchmark.scores),
    )


def _family_of(score: Score) -> str | None:
    """`source` is usually a citation, but may be the name of a family."""
    if score.source_family:
        return family(score.source_family)
    return named if score.source and (named := family(score.source)) in FAMILIES else None
