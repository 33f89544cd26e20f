"""The lines of an answer: the form in which each is asked for, and what its value means."""

import re
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from msgspec import Struct

from judge_engine.errors import InputError
from judge_engine.judging import remarks
from judge_engine.judging.questions import LABELS, Choice, Criterion, Question, Ranking, Rubric, Verdict
from judge_engine.judging.replies import WRAPPING, bare, words_of

_NUMBER = re.compile(
    r"(?P<score>[-+]?[0-9]*\.?[0-9]+(?:e-[0-9]+)?)(?: ?(?:/|out of) ?(?P<top>[0-9]+(?:\.[0-9]+)?))?"
)
_BETTER_THAN = re.compile(r"(?:-*|=)>+|[→⟶⇒➔➜≻]|&gt;|\\(?:gt|succ|to|rightarrow)\b")
_PLACE = re.compile(r"\((?:best|worst|strongest|weakest)\)")
_FAVOURITE = re.compile(r"(?:transcript )?([a-z]) is (?:\w+ly )?(?:the )?best")
_MAX_VALUE_CHARS = 2000


class Field(Struct, frozen=True):
    """One line of the answer."""

    marker: str
    names: tuple[str, ...]
    """What a JSON field or a pattern's group may be called. The schema uses the first."""
    form: str
    schema: dict[str, Any]
    parse: Callable[[str], Verdict | None]


def fields_of(question: Question) -> list[Field]:
    if isinstance(question, Rubric):
        return [_criterion_field(each, alone=len(question.criteria) == 1) for each in question.criteria]
    if not 2 <= question.size <= len(LABELS):
        raise InputError(f"A judge compares 2 to {len(LABELS)} transcripts at once, not {question.size}.")
    return [_choice_field(question) if isinstance(question, Choice) else _ranking_field(question)]


def _choice_field(question: Choice) -> Field:
    labels = LABELS[: question.size]
    ranks: dict[str, Verdict] = {best: tuple(1 if each == best else 2 for each in labels) for best in labels}
    if question.ties:
        ranks["TIE"] = (1,) * question.size
    form, allowed = f"<one of: {', '.join(ranks)}>", {"type": "string", "enum": list(ranks)}
    by_key = {bare(label): verdict for label, verdict in ranks.items()}
    parse = _parser(lambda key: by_key.get(_label(key)), _denies_order)
    return Field("VERDICT", ("verdict", "winner"), form, allowed, parse)


def _ranking_field(question: Ranking) -> Field:
    labels = list(LABELS[: question.size])
    keys = [bare(label) for label in labels]

    def parse(key: str) -> Verdict | None:
        if sorted(order := key.split(" > ")) != keys:
            order = [_label(each) for each in _BETTER_THAN.split(_PLACE.sub("", key))]
        return tuple([order.index(each) + 1 for each in keys]) if sorted(order) == keys else None

    form = " > ".join(["<letter>"] * question.size)
    allowed = {"type": "array", "items": {"type": "string", "enum": labels}, "description": "Best first."}
    return Field("RANKING", ("ranking",), form, allowed, _parser(parse, _denies_order))


def _criterion_field(criterion: Criterion, *, alone: bool) -> Field:
    marker = criterion.name if not alone else "SCORE" if criterion.scale else "VERDICT"
    names = (criterion.name, marker.lower())
    if criterion.scale is None:
        labels = list(criterion.labels or ())
        by_key: dict[str, Verdict] = {bare(label): (label,) for label in labels}
        for true, false in (("yes", "no"), ("pass", "fail")):
            if set(by_key) == {true, false}:
                by_key |= {"true": by_key[true], "false": by_key[false]}
        allowed = {"type": "string", "enum": labels}
        return Field(marker, names, f"<one of: {', '.join(labels)}>", allowed, _parser(by_key.get))
    low, high = criterion.scale

    def parse(key: str) -> Verdict | None:
        found = _NUMBER.fullmatch(key.replace("%", "/100"))
        if not found or (found["top"] and float(found["top"]) != high):
            return None
        return (score,) if low <= (score := float(found["score"])) <= high else None

    # Anthropic's structured output refuses `minimum` and `maximum`, so the range is given in words.
    form = f"<a number from {low:g} to {high:g}>"
    read = _parser(parse, lambda score, remark: remarks.names_another_scale(remark, score[0], low, high))
    return Field(marker, names, form, {"type": "number", "description": form}, read)


def _parser(
    parse: Callable[[str], Verdict | None], denies: Callable[[Verdict, str], bool] = lambda *_: False
) -> Callable[[str], Verdict | None]:
    """Give `parse` the bare answer, from the first line. What follows may be anything that lets it stand.

    `denies` says whether a remark goes against a verdict in a way that is particular to the question.
    """

    @lru_cache(maxsize=4096)
    def read(value: str) -> Verdict | None:
        line, _, below = words_of(value).partition("\n")
        readings = [(key, rest) for start, rest in remarks.splits(line) if parse(key := bare(start))]
        # The longest, since one label may start with another.
        answer, remark = max(readings, key=lambda each: len(each[0]), default=("", ""))
        if (verdict := parse(answer)) is None or not (remark or below):
            return verdict

        def differs(words: str) -> bool | None:
            return other != verdict if (other := parse(bare(words))) else None

        stands = not (denies(verdict, remark) or remarks.takes_back(answer, remark, below, differs))
        return verdict if stands else None

    return lambda value: read(value[:_MAX_VALUE_CHARS])


def _denies_order(ranks: Verdict, remark: str) -> bool:
    if len(set(ranks)) == 1:
        return False
    best = _FAVOURITE.fullmatch(remark.rstrip(".)"))
    return remarks.calls_it_a_tie(remark) or (best is not None and best[1].upper() != LABELS[ranks.index(1)])


def _label(key: str) -> str:
    return key.strip(WRAPPING).removeprefix("transcript ")
