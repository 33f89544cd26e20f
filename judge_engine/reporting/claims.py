"""A sentence with the evidence for it. Whatever a page or a terminal concludes is one of these."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from math import isnan
from typing import Literal

from judge_engine.reporting.wording import count
from judge_engine.stats.findings import FEWEST, Finding

Tone = Literal["answer", "detail", "warning"]


@dataclass(frozen=True, slots=True)
class Claim:
    kind: str
    """The question that it answers, such as `ablation`."""
    words: str
    finding: Finding | None = None
    """The test behind it. A claim that has none only reports a figure."""
    tone: Tone = "detail"
    link: str | None = None
    """The address of the judgments that it rests on."""

    @property
    def basis(self) -> str:
        """The small print: the test, the yardstick and the amount of evidence."""
        if (found := self.finding) is None or not found.enough:
            return ""
        shared, p = f", allowing for {found.among:,} comparisons" * (found.among > 1), found.adjusted.p
        result = "" if isnan(p) else ": p < 0.001" if p < 0.001 else f": p = {p:.3f}"
        return f"{found.test} against {found.against}, on {count(found.n, found.unit)}{shared}{result}."

    def __str__(self) -> str:
        return f"{self.words} ({self.basis[:-1]}.)" if self.basis else self.words


def decide(
    kind: str,
    finding: Finding,
    *,
    whether: str,
    above: str,
    below: str,
    unclear: str,
    warns: Sequence[str] = (),
    tone: Tone = "detail",
    link: str | None = None,
) -> Claim:
    """The sentence for the finding's verdict. `warns` names the verdicts that make it a warning."""
    too_little = (
        f"There is too little evidence to say whether {whether}: "
        f"{count(finding.n, finding.unit)}, where it takes {FEWEST[finding.unit]}."
    )
    words = {"above": above, "below": below, "unclear": unclear, "too_little": too_little}[finding.verdict]
    return Claim(kind, words, finding, "warning" if finding.verdict in warns else tone, link)


def most_telling(claims: Iterable[Claim]) -> list[Claim]:
    """Of several tests of one question, those that are clear or, if none is, the nearest to being so."""
    tested = [(claim, claim.finding) for claim in claims if claim.finding]
    tested.sort(key=lambda each: (not each[1].enough, isnan(p := each[1].estimate.p), 0 if isnan(p) else p))
    return [claim for claim, finding in tested if finding.clear] or [claim for claim, _ in tested[:1]]
