"""What a judge is asked, and how its answer is read. A reply without a clear verdict gives None."""

import re
from collections.abc import Callable
from functools import lru_cache
from string import ascii_uppercase
from typing import Any

import msgspec
from msgspec import Struct

from judge_engine.errors import InputError, suggest
from judge_engine.judging import remarks
from judge_engine.judging.conventions import CONVENTIONS, Subject
from judge_engine.judging.replies import answer_part, json_object, json_or_answer, own_values, plain

Verdict = tuple[float | str, ...]
"""Ranks by position, where 1 is best and a tie is equal ranks; or a number or label for each criterion."""
Reader = Callable[[str], Verdict | None]

LABELS = ascii_uppercase


class Choice(Struct, frozen=True):
    """Which transcript is best?"""

    size: int = 2
    ties: bool = False


class Ranking(Struct, frozen=True):
    """In what order do the transcripts stand, best first?"""

    size: int


class Criterion(Struct, frozen=True):
    """A number on a scale, or one of some labels."""

    name: str
    scale: tuple[float, float] | None = None
    labels: tuple[str, ...] | None = None

    def __post_init__(self) -> None:
        if (self.scale is None) == (self.labels is None):
            raise InputError(f"The criterion {self.name!r} needs either a scale or labels.")
        if self.scale and not self.scale[0] < self.scale[1]:
            raise InputError(f"The scale of {self.name!r} must run from low to high, such as [1, 10].")
        if self.labels is not None and not 2 <= len(self.labels) == len(set(map(_key, self.labels)) - {""}):
            raise InputError(
                f"{self.name!r} needs two or more labels that differ by more than case or marks."
            )


class Rubric(Struct, frozen=True):
    """How does one transcript do on each criterion?"""

    criteria: tuple[Criterion, ...]

    def __post_init__(self) -> None:
        if not 1 <= len(self.criteria) == len({_key(each.name) for each in self.criteria} - {""}):
            raise InputError("A rubric needs one or more criteria, with names that differ by more than case.")


Question = Choice | Ranking | Rubric


class _Field(Struct, frozen=True):
    """One line of the answer."""

    marker: str
    names: tuple[str, ...]
    """What a JSON field or a pattern's group may be called. The schema uses the first."""
    form: str
    schema: dict[str, Any]
    parse: Callable[[str], Verdict | None]


def instruction(question: Question) -> str:
    """The closing words of a prompt, which ask for what the `last_line` convention reads."""
    fields = _fields(question)
    lines = "\n".join(f"{field.marker}: {field.form}" for field in fields)
    if len(fields) > 1:
        return f"End your reply with these lines, one for each criterion, in exactly this form:\n{lines}"
    if isinstance(question, Ranking):
        order = (
            f"names each of {', '.join(LABELS[: question.size])} exactly once, best first and with no ties"
        )
        return f"End your reply with one last line that {order}, in exactly this form:\n{lines}"
    return f"End your reply with one last line in exactly this form:\n{lines}"


def markers(question: Question) -> list[str]:
    """The words that open the lines which the `last_line` convention reads."""
    return [field.marker for field in _fields(question)]


def schema(question: Question) -> dict[str, Any]:
    """A strict JSON schema for what the `json` convention reads. The reasons come before the verdict."""
    answers = {field.names[0]: field.schema for field in _fields(question)}
    if "justification" in map(_key, answers):
        raise InputError(
            "Structured output keeps the field 'justification' for reasons. Rename that criterion."
        )
    properties = {"justification": {"type": "string"}} | answers
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }


def reader(question: Question, convention: str = "last_line", pattern: str | None = None) -> Reader:
    """A function from a reply to its verdict. A pattern, if given, takes the convention's place."""
    fields = _fields(question)
    if pattern is not None:
        find = _by_pattern(fields, pattern)
    elif convention == "last_line":
        return _last_line_reader(fields)
    elif convention.partition(":")[0] == "json":
        find = _by_json(fields, convention.partition(":")[2])
        return lambda reply: _verdict(fields, find(json_or_answer(reply)))
    else:
        find = _by_convention(question, fields[0], convention)
    return lambda reply: _verdict(fields, find(answer_part(reply)))


_Find = Callable[[str], list[str | None]]
"""From a reply, the text of each field's answer."""


def _verdict(fields: list[_Field], values: list[str | None]) -> Verdict | None:
    verdict: Verdict = ()
    for field, value in zip(fields, values, strict=True):
        if value is None or (parsed := field.parse(value)) is None:
            return None
        verdict += parsed
    return verdict


def _last_line_reader(fields: list[_Field]) -> Reader:
    find = own_values([field.marker for field in fields])
    usual_start = f"{fields[0].marker}: " if len(fields) == 1 else None

    def read(reply: str) -> Verdict | None:
        text = answer_part(reply)
        if len(text) < _SHORT_REPLY_CHARS and "I" in text and remarks.declines(_words(text)):
            return None
        if usual_start:
            before, _, value = text.rpartition("\n")[2].partition(usual_start)
            if value and not before and ":" not in value and (verdict := fields[0].parse(value)):
                return verdict
        return _verdict(fields, find(text))

    return read


def _by_json(fields: list[_Field], name: str) -> _Find:
    if name and len(fields) > 1:
        raise InputError(
            f"'json:{name}' names one field. Use 'json', which reads a field for each criterion."
        )
    wanted = [[_key(each) for each in ((name,) if name else field.names)] for field in fields]

    def find(text: str) -> list[str | None]:
        found = {_key(key): value for key, value in json_object(text).items()}
        return [next((_as_text(found[key]) for key in keys if key in found), None) for keys in wanted]

    return find


def _as_text(value: object) -> str:
    if isinstance(value, list):
        return " > ".join(map(str, value))
    return value if isinstance(value, str) else msgspec.json.encode(value).decode()


def _by_pattern(fields: list[_Field], pattern: str) -> _Find:
    try:
        compiled = re.compile(pattern, re.MULTILINE)
    except (re.error, OverflowError) as error:
        raise InputError(f"The verdict pattern {pattern!r} is not a regular expression: {error}.") from None
    groups: list[int | str] = [1]
    if len(fields) > 1 or compiled.groups != 1:
        groups = [next((name for name in f.names if name in compiled.groupindex), "") for f in fields]
    if not all(groups):
        wanted = " and ".join(f"(?P<{field.names[0]}>…)" for field in fields)
        raise InputError(f"The verdict pattern {pattern!r} must capture the answer, as in {wanted}.")

    def find(text: str) -> list[str | None]:
        matches = list(compiled.finditer(text))[::-1]
        return [next((found[g] for found in matches if found[g] is not None), None) for g in groups]

    return find


def _by_convention(question: Question, field: _Field, name: str) -> _Find:
    if name not in CONVENTIONS:
        known = ["last_line", "json", *CONVENTIONS]
        raise InputError(f"There is no verdict convention {name!r}. {suggest(name, known)}")
    convention = CONVENTIONS[name]
    asked = None
    match question:
        case Choice(size=2):
            asked = Subject.PAIR
        case Rubric(criteria=[criterion]) if criterion.scale:
            asked = Subject.SCALE
        case Rubric(criteria=[_]):
            asked = Subject.YES_OR_NO if field.parse("true") else Subject.LABELS
    if asked not in convention.serves:
        raise InputError(
            f"The verdict convention {name!r} reads verdicts on {'; '.join(convention.serves)}, which is "
            "not what this judge is asked. Use 'last_line', 'json' or a pattern."
        )
    return lambda text: [convention.find(plain(text))]


def _fields(question: Question) -> list[_Field]:
    if isinstance(question, Rubric):
        return [_criterion_field(each, alone=len(question.criteria) == 1) for each in question.criteria]
    if not 2 <= question.size <= len(LABELS):
        raise InputError(f"A judge compares 2 to {len(LABELS)} transcripts at once, not {question.size}.")
    return [_choice_field(question) if isinstance(question, Choice) else _ranking_field(question)]


def _choice_field(question: Choice) -> _Field:
    labels = LABELS[: question.size]
    ranks: dict[str, Verdict] = {best: tuple(1 if each == best else 2 for each in labels) for best in labels}
    if question.ties:
        ranks["TIE"] = (1,) * question.size
    form, allowed = f"<one of: {', '.join(ranks)}>", {"type": "string", "enum": list(ranks)}
    by_key = {_key(label): verdict for label, verdict in ranks.items()}
    parse = _parser(lambda key: by_key.get(_label(key)), _denies_order)
    return _Field("VERDICT", ("verdict", "winner"), form, allowed, parse)


def _ranking_field(question: Ranking) -> _Field:
    labels = list(LABELS[: question.size])
    keys = [_key(label) for label in labels]

    def parse(key: str) -> Verdict | None:
        if sorted(order := key.split(" > ")) != keys:
            order = [_label(each) for each in _BETTER_THAN.split(_PLACE.sub("", key))]
        return tuple([order.index(each) + 1 for each in keys]) if sorted(order) == keys else None

    form = " > ".join(["<letter>"] * question.size)
    allowed = {"type": "array", "items": {"type": "string", "enum": labels}, "description": "Best first."}
    return _Field("RANKING", ("ranking",), form, allowed, _parser(parse, _denies_order))


def _criterion_field(criterion: Criterion, *, alone: bool) -> _Field:
    marker = criterion.name if not alone else "SCORE" if criterion.scale else "VERDICT"
    names = (criterion.name, marker.lower())
    if criterion.scale is None:
        labels = list(criterion.labels or ())
        by_key: dict[str, Verdict] = {_key(label): (label,) for label in labels}
        for true, false in (("yes", "no"), ("pass", "fail")):
            if set(by_key) == {true, false}:
                by_key |= {"true": by_key[true], "false": by_key[false]}
        allowed = {"type": "string", "enum": labels}
        return _Field(marker, names, f"<one of: {', '.join(labels)}>", allowed, _parser(by_key.get))
    low, high = criterion.scale

    def parse(key: str) -> Verdict | None:
        found = _NUMBER.fullmatch(key.replace("%", "/100"))
        if not found or (found["top"] and float(found["top"]) != high):
            return None
        return (score,) if low <= (score := float(found["score"])) <= high else None

    # Anthropic's structured output refuses `minimum` and `maximum`, so the range is given in words.
    form = f"<a number from {low:g} to {high:g}>"
    read = _parser(parse, lambda score, remark: remarks.names_another_scale(remark, score[0], low, high))
    return _Field(marker, names, form, {"type": "number", "description": form}, read)


_NUMBER = re.compile(
    r"(?P<score>[-+]?[0-9]*\.?[0-9]+(?:e-[0-9]+)?)(?: ?(?:/|out of) ?(?P<top>[0-9]+(?:\.[0-9]+)?))?"
)
_WRAPPING = " \t\r\"'“”‘’[]<>()"
_BETTER_THAN = re.compile(r"(?:-*|=)>+|[→⟶⇒➔➜≻]|&gt;|\\(?:gt|succ|to|rightarrow)\b")
_PLACE = re.compile(r"\((?:best|worst|strongest|weakest)\)")
_FAVOURITE = re.compile(r"(?:transcript )?([a-z]) is (?:\w+ly )?(?:the )?best")
_MAX_VALUE_CHARS = 2000
_SHORT_REPLY_CHARS = 400
"""A longer reply that says what the judge cannot do has gone on to judge."""


def _parser(
    parse: Callable[[str], Verdict | None], denies: Callable[[Verdict, str], bool] = lambda *_: False
) -> Callable[[str], Verdict | None]:
    """Give `parse` the bare answer, from the first line. What follows may be anything that lets it stand.

    `denies` says whether a remark goes against a verdict in a way that is particular to the question.
    """

    @lru_cache(maxsize=4096)
    def read(value: str) -> Verdict | None:
        line, _, below = _words(value).partition("\n")
        readings = [(key, rest) for start, rest in remarks.splits(line) if parse(key := _key(start))]
        # The longest, since one label may start with another.
        answer, remark = max(readings, key=lambda each: len(each[0]), default=("", ""))
        if (verdict := parse(answer)) is None or not (remark or below):
            return verdict

        def differs(words: str) -> bool | None:
            return other != verdict if (other := parse(_key(words))) else None

        stands = not (denies(verdict, remark) or remarks.takes_back(answer, remark, below, differs))
        return verdict if stands else None

    return lambda value: read(value[:_MAX_VALUE_CHARS])


def _denies_order(ranks: Verdict, remark: str) -> bool:
    if len(set(ranks)) == 1:
        return False
    best = _FAVOURITE.fullmatch(remark.rstrip(".)"))
    return remarks.calls_it_a_tie(remark) or (best is not None and best[1].upper() != LABELS[ranks.index(1)])


def _words(text: str) -> str:
    """The lines that hold any, without case or markdown."""
    lines = plain(text).casefold().replace("’", "'").split("\n")
    return "\n".join(" ".join(words) for line in lines if (words := line.split()))


def _key(text: str) -> str:
    """What is left of a name or an answer without case, markdown, quotes and a full stop."""
    return (
        " ".join(plain(text).casefold().replace("_", " ").replace("’", "'").split())
        .rstrip(".!。" + _WRAPPING)
        .lstrip(_WRAPPING)
    )


def _label(key: str) -> str:
    return key.strip(_WRAPPING).removeprefix("transcript ")
