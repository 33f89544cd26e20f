"""Choosing transcripts by their fields: paths into metadata, and SQL conditions on them."""

import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import polars as pl

from judge_engine.errors import InputError
from judge_engine.transcripts.blocks import as_text
from judge_engine.transcripts.decoding import value_at

METADATA = "metadata."

_NAME = r'(?:[^\W\d]\w*|"(?:[^"]|"")+")'
_TOKEN = re.compile(
    rf"\s*(?:(?P<name>{_NAME}(?:\.(?:{_NAME}|\d+))*)(?P<called>\s*\()?"
    r"|'(?:[^']|'')*'|\d+(?:\.\d*)?(?:[eE][-+]?\d+)?|\.\d+|::\s*\w+|<=>|<>|[<>!=]=|\|\||!?~\*?|[-+*/%<>=(),])"
)
_KEYWORDS = re.compile(
    "and|or|not|in|is|null|true|false|like|ilike|rlike|regexp|between|case|when|then|else|end|distinct|from"
    "|as|escape|date|text|varchar|int|integer|bigint|float|double|real|boolean",
    re.IGNORECASE,
)
# Only a query can name a table, and so a file.
_QUERY = re.compile(r"select|with|table|values|exists|read_\w*", re.IGNORECASE)


class Condition(NamedTuple):
    text: str
    fields: list[str]
    expression: pl.Expr

    def select(self, frame: pl.DataFrame) -> pl.Series:
        """The `row` of those that meet it. As in SQL, a comparison with a null is not met."""
        try:
            rows = frame.filter(self.expression)["row"]
        except pl.exceptions.PolarsError as error:
            types = ", ".join(f"{name} is {frame.schema[name]}" for name in self.fields)
            raise _refused(self.text, f"{_first_line(error)} ({types})") from error
        if rows.is_empty():
            raise InputError(
                f"No transcript meets `where`: {self.text}. "
                "`judge-engine describe` lists the fields and their values."
            )
        return rows


def read_condition(text: str) -> Condition:
    """Only known tokens reach the SQL parser, and each name as a quoted column, so no file can be read."""
    tokens, fields, at = [], [], 0
    while text[at:].strip():
        if not (token := _TOKEN.match(text, at)):
            raise _refused(text, f"it cannot be read from {text[at:].strip()[:20]!r} on")
        at, name = token.end(), token["name"]
        if name and (_QUERY.fullmatch(name) or (token["called"] and not name.isidentifier())):
            raise _refused(text, f"{name} belongs to a query")
        if name and not token["called"] and not _KEYWORDS.fullmatch(name):
            field = re.sub(r'"(")?', r"\1", name)
            fields.append(field)
            tokens.append('"{}"'.format(field.replace('"', '""')))
        else:
            tokens.append(token[0].strip())
    try:
        return Condition(text, sorted(set(fields)), pl.sql_expr(f"({' '.join(tokens)})"))
    except pl.exceptions.PolarsError as error:
        raise _refused(text, _first_line(error)) from error


def _refused(text: str, why: str) -> InputError:
    return InputError(
        f"`where` cannot be {text!r}: {why}. Write a SQL condition with text in single quotes, "
        "such as metadata.env = 'b'."
    )


def _first_line(error: Exception) -> str:
    return str(error).partition("\n")[0].rstrip(".")


def leaves(value: dict[str, Any], prefix: str = METADATA) -> Iterator[tuple[str, Any]]:
    """The path and value of each field, through nested tables."""
    for key, part in value.items():
        if isinstance(part, dict):
            yield from leaves(part, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", part


def field_column(path: str, metadata: Sequence[dict[str, Any]]) -> pl.Series:
    """Numbers or truth values where all are such, and otherwise text. Lists and tables are JSON."""
    inner = path.removeprefix(METADATA)
    values = [value_at(inner, each) if inner != path else None for each in metadata]
    kinds = {type(value) for value in values if value is not None}
    if kinds in ({bool}, {int}):
        return pl.Series(path, values)
    if kinds and kinds <= {int, float}:
        return pl.Series(path, values, pl.Float64).fill_nan(None)
    return pl.Series(path, [None if value is None else as_text(value) for value in values], pl.String)
