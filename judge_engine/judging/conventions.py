"""The ways in which well-known judge prompts ask for a verdict, so that a team can keep its prompt."""

import re
from collections import deque
from collections.abc import Callable, Mapping
from enum import StrEnum
from typing import NamedTuple

Find = Callable[[str], str | None]
"""From a reply without markdown, the answer and what follows it, as after `VERDICT:` or `SCORE:`."""

_NUMBER = r"-?\d{1,9}(?:\.\d{1,9})?"


class Subject(StrEnum):
    PAIR = "a pair"
    SCALE = "one scale"
    LABELS = "one set of labels"
    YES_OR_NO = "the labels yes and no, or pass and fail"


class Convention(NamedTuple):
    serves: tuple[Subject, ...]
    find: Find


def _last(pattern: str, meanings: Mapping[str, str] | None = None) -> Find:
    """The last match decides, even when it means nothing."""
    compiled = re.compile(pattern, re.IGNORECASE)

    def find(text: str) -> str | None:
        if not (last := deque(compiled.finditer(text), maxlen=1)):
            return None
        answer = last[0][1] if meanings is None else meanings.get(last[0][1].replace(" ", "").upper())
        return answer and f"{answer.strip()}; {text[last[0].end() :]}"

    return find


def _score_pair(text: str) -> str | None:
    """Two scores alone on the first line."""
    if not (found := re.match(rf"({_NUMBER})[ ,]+({_NUMBER})[ \r]*(?:\n|\Z)", text)):
        return None
    first, second = float(found[1]), float(found[2])
    return "A" if first > second else "B" if second > first else "TIE"


_BETTER_OUTPUT = re.compile(r"(?:^|[.,] |# )Output \(([ab])\)(?: is better\b|\.?\Z)", re.MULTILINE)


def _better_output(text: str) -> str | None:
    """This verdict may come first or last, so a reply that gives both has none."""
    named = set(_BETTER_OUTPUT.findall(text))
    return named.pop() if len(named) == 1 else None


_BRACKETS = r"\[\[([^\[\]\n]{1,40})\]\]"
_PAIR, _SCALE = (Subject.PAIR,), (Subject.SCALE,)
# Not "the answer is 3", which may be the answer to the task.
_LAST_DIGIT = (
    r"(?:(?:\A|\n) *(?:Output: |Choice: )?"
    r"|\b(?:I choose|my choice is) (?:answer |Assistant )?)(\d)\.?\s*\Z"
)
_PREFERENCES = {"A>B": "A", "A>>B": "A", "A=B": "TIE", "B>A": "B", "B>>A": "B"}

CONVENTIONS = {
    "[[A]]": Convention(_PAIR, _last(_BRACKETS, {"A": "A", "B": "B", "C": "TIE"})),
    "[[A>B]]": Convention(_PAIR, _last(_BRACKETS, _PREFERENCES)),
    "1-2-3": Convention(_PAIR, _last(_LAST_DIGIT, {"1": "A", "2": "B", "3": "TIE"})),
    "Output (a)": Convention(_PAIR, _better_output),
    "score_pair": Convention(_PAIR, _score_pair),
    "Rating: [[7]]": Convention((*_SCALE, Subject.LABELS, Subject.YES_OR_NO), _last(_BRACKETS)),
    "<points>": Convention(_SCALE, _last(r"<points>([^<>]{1,40})</points>")),
    "number": Convention(_SCALE, _last(rf"\A({_NUMBER})\.?\Z")),
    "[[A=B]]": Convention((Subject.YES_OR_NO,), _last(_BRACKETS, {"A=B": "true", "A!=B": "false"})),
}
