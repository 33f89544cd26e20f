"""How a verdict is asked for, and how it is read. A reply without a clear verdict gives None."""

import re
from collections.abc import Callable
from typing import Any

import msgspec

from judge_engine.errors import InputError, suggest
from judge_engine.judging import remarks
from judge_engine.judging.conventions import CONVENTIONS, Subject
from judge_engine.judging.fields import Field, fields_of
from judge_engine.judging.questions import LABELS, Choice, Question, Ranking, Rubric, Verdict
from judge_engine.judging.replies import (
    answer_part,
    bare,
    json_object,
    json_or_answer,
    own_values,
    plain,
    words_of,
)

Reader = Callable[[str], Verdict | None]

_SHORT_REPLY_CHARS = 400
"""A longer reply that says what the judge cannot do has gone on to judge."""


def instruction(question: Question) -> str:
    """The closing words of a prompt, which ask for what the `last_line` convention reads."""
    fields = fields_of(question)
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
    return [field.marker for field in fields_of(question)]


def schema(question: Question) -> dict[str, Any]:
    """A strict JSON schema for what the `json` convention reads. The reasons come before the verdict."""
    answers = {field.names[0]: field.schema for field in fields_of(question)}
    if "justification" in map(bare, answers):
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
    fields = fields_of(question)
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


def _verdict(fields: list[Field], values: list[str | None]) -> Verdict | None:
    verdict: Verdict = ()
    for field, value in zip(fields, values, strict=True):
        if value is None or (parsed := field.parse(value)) is None:
            return None
        verdict += parsed
    return verdict


def _last_line_reader(fields: list[Field]) -> Reader:
    find = own_values([field.marker for field in fields])
    usual_start = f"{fields[0].marker}: " if len(fields) == 1 else None

    def read(reply: str) -> Verdict | None:
        text = answer_part(reply)
        if len(text) < _SHORT_REPLY_CHARS and "I" in text and remarks.declines(words_of(text)):
            return None
        if usual_start:
            before, _, value = text.rpartition("\n")[2].partition(usual_start)
            if value and not before and ":" not in value and (verdict := fields[0].parse(value)):
                return verdict
        return _verdict(fields, find(text))

    return read


def _by_json(fields: list[Field], name: str) -> _Find:
    if name and len(fields) > 1:
        raise InputError(
            f"'json:{name}' names one field. Use 'json', which reads a field for each criterion."
        )
    wanted = [[bare(each) for each in ((name,) if name else field.names)] for field in fields]

    def find(text: str) -> list[str | None]:
        found = {bare(key): value for key, value in json_object(text).items()}
        return [next((_as_text(found[key]) for key in keys if key in found), None) for keys in wanted]

    return find


def _as_text(value: object) -> str:
    if isinstance(value, list):
        return " > ".join(map(str, value))
    return value if isinstance(value, str) else msgspec.json.encode(value).decode()


def _by_pattern(fields: list[Field], pattern: str) -> _Find:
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


def _by_convention(question: Question, field: Field, name: str) -> _Find:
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
