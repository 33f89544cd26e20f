"""What a study has to say about one of its fits: why it is missing, or what to know of it."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import asdict, dataclass, fields

import polars as pl

from judge_engine.runs.notes import Note
from judge_engine.runs.schema import FULL

_MAX_NAMES = 10


@dataclass(frozen=True, slots=True)
class Remark:
    """An empty field means all of its kind."""

    reason: str
    domain: str = ""
    period: str = ""
    variant: str = ""
    judge: str = ""
    protocol: str = ""


class Skip(Remark):
    """Something that could not be computed. The rest of the study goes on."""

    def __str__(self) -> str:
        return in_words([self])[0].text


def in_words(remarks: Iterable[Remark]) -> list[Note]:
    """Each reason once, after all that it applies to."""
    alike: defaultdict[tuple[bool, str], list[Remark]] = defaultdict(list)
    for remark in remarks:
        alike[isinstance(remark, Skip), remark.reason].append(remark)
    return [
        Note(f"Not computed ({_places(own)}): {reason}", "not_computed")
        if skipped
        else Note(f"{_places(own)}: {reason}")
        for (skipped, reason), own in alike.items()
    ]


def skips_table(remarks: Iterable[Remark]) -> pl.DataFrame:
    skips = [asdict(remark) for remark in remarks if isinstance(remark, Skip)]
    table = pl.DataFrame(skips, {field.name: pl.String for field in fields(Remark)})
    return table.select(pl.exclude("reason"), "reason").unique(maintain_order=True)


def _places(remarks: list[Remark]) -> str:
    rows = [(r.variant, r.protocol, r.judge, f"{r.domain} {r.period}".strip()) for r in remarks]
    kinds = zip(("variant ", "", "judge ", "in "), zip(*rows, strict=True), strict=True)
    told = [(lead, [*dict.fromkeys(names)]) for lead, names in kinds if all(names)]
    return "; ".join(lead + _listed(names) for lead, names in told if names != [FULL] or len(told) == 1)


def _listed(names: list[str]) -> str:
    more = len(names) - _MAX_NAMES
    return ", ".join(names[:_MAX_NAMES]) + f" and {more} more" * (more > 0)
