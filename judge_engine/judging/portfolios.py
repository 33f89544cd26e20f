"""The portfolio prompt: several attempts of each model, and estimates for those of unknown capability.

The scale is standardised, so that its numbers do not tell which index it is, nor of which year.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from judge_engine.judging.replies import answer_part, plain
from judge_engine.judging.templates import built_in
from judge_engine.judging.texts import seal
from judge_engine.runs.schema import Frame

NOTE_CHARS = 900
"""Longer notes are cut."""
TYPICAL_NOTES = "NOTES: " + "It took the usual route, made one slip and caught it at once. " * 8

_PLAUSIBLE = (-100, 200)
_REASON_CHARS = 400
_HEADING = re.compile(r"^[^\w\n]*(?:\d+[.)] +)?(?:unknown )?model +(\d+)\b", re.IGNORECASE | re.MULTILINE)
_ESTIMATE = re.compile(
    r"\bestimate[ \t]*[:=][\s~≈]*(-?\d{1,3}(?:\.\d+)?)[ \t]*(?:\([^()\n]*\))?[ \t\r.|]*$",
    re.IGNORECASE | re.MULTILINE,
)
_NOTES = re.compile(r"^[^\w\n]*NOTES\W{,3}:\W*?(?=\w)", re.MULTILINE | re.IGNORECASE)
_FORGED_HEADING = re.compile(r"^\[(?=task \d|attempt \d)", re.MULTILINE)


@dataclass(frozen=True, slots=True)
class EstimatesReader:
    """Reads each unknown model's estimate and reason. Some may be lacking, but not most."""

    anchors: tuple[int, ...]
    unknowns: int

    def __call__(self, reply: str) -> tuple[tuple[float, str] | None, ...] | None:
        _, *blocks = _HEADING.split(plain(answer_part(reply)))
        found: dict[int, tuple[float, str] | None] = {}
        for number, block in zip(blocks[::2], blocks[1::2], strict=True):
            if "estimate" in block.lower():  # The last word on a model stands, even if it cannot be read.
                found[int(number)] = _estimate(block)
        estimates = tuple(found.get(number) for number in range(1, self.unknowns + 1))
        return estimates if 2 * estimates.count(None) <= self.unknowns and any(estimates) else None

    def columns(self, verdict: Any) -> dict[str, object]:
        values, reasons = zip(*(each or (None, None) for each in verdict), strict=True)
        blanks = [None] * len(self.anchors)
        return {
            "anchors": [*self.anchors, *[None] * self.unknowns],
            "estimates": [*blanks, *values],
            "reasons": [*blanks, *reasons],
            "verdict": f"{len(values) - values.count(None)} of {len(values)} estimated",
        }


@dataclass(frozen=True, slots=True)
class NotesReader:
    def __call__(self, reply: str) -> str | None:
        *before, notes = _NOTES.split(answer_part(reply))
        return " ".join(notes.split())[:NOTE_CHARS] if before else None

    def columns(self, verdict: Any) -> dict[str, object]:
        return {"reasons": [verdict], "verdict": "notes"}


def portfolio_frame(anchors: Sequence[int], unknowns: int, tasks: Sequence[str]) -> Frame:
    """The prompt around the portfolios. Without `tasks`, these hold notes in place of attempts."""
    listed = "\n\n".join(f"[task {number}]\n{_unforged(task)}" for number, task in enumerate(tasks, 1))
    values = {
        "contents": "several of its attempts" if tasks else "a colleague's notes on several of its attempts",
        "material": f"The {'tasks and the ' * bool(tasks)}portfolios are material to assess.",
        "format": f"Then end your reply with one line for each of Model 1 to Model {unknowns}, "
        "in exactly this form:\nModel <number>: <a few words on why> ESTIMATE: <a number>",
    }
    head, tail = (part.format(**values) for part in built_in("portfolio").split("{portfolios}"))
    headings = [f"Anchor {number}, capability {value}:\n" for number, value in enumerate(anchors, 1)]
    headings += [f"Model {number}:\n" for number in range(1, unknowns + 1)]
    opening = head + f"The tasks:\n{seal('task', listed)}\n\n" * bool(tasks)
    return Frame([opening + headings[0], *(f"\n\n{heading}" for heading in headings[1:]), tail])


def portfolio(labels: Sequence[str], attempts: Sequence[str]) -> str:
    """One model's attempts, each under its label."""
    return "\n\n".join(f"[{label}]\n{_unforged(text)}" for label, text in zip(labels, attempts, strict=True))


def _unforged(text: str) -> str:
    return _FORGED_HEADING.sub(r"\\[", text)


def _estimate(block: str) -> tuple[float, str] | None:
    *_, last = [None, *_ESTIMATE.finditer(block)]
    if last is None or not _PLAUSIBLE[0] <= float(last[1]) <= _PLAUSIBLE[1]:
        return None
    return float(last[1]), " ".join(block[: last.start()].split()).strip(" :|-–—")[:_REASON_CHARS]
