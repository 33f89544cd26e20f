"""Text in a field that no known shape of message has. Dropping it would hide it from the judge."""

import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from functools import lru_cache
from typing import Any

# Fields about a turn, which no one said: ids, times, counts, signatures, sources and copies for the provider.
_BOOKKEEPING = re.compile(
    r"(?:\w*_)?(?:ids?|uuid|time|timestamp|at|ms|date|index|idx|type|kind|role|name|model|provider|status"
    r"|reason|usage|tokens|cost|signature|metadata|meta|options|info|details?|version|url|uri|format|language)"
    r"|encrypted\w*|cache_control|annotations|citations|logprobs|extras?|extra_content|internal|source|sources"
    r"|raw|raw_data|provider_specific_fields|header|headers|\w*moderation|artifact|tools|functions|parsed"
    r"|from|phase|channel|recipient|state|error|object|created|score|attributes|caller|tags|outcome"
)
_CAPITAL = re.compile(r"(?<=[a-z])(?=[A-Z])")
# Four words, or as much in a script without spaces. Less is a label, such as a country or a date.
_PROSE = re.compile(r"[^\W\d]\S*+(?:\s++\S++){3}|[\u0e00-\ud7ff]{8}")

_ignored: ContextVar[Collection[str]] = ContextVar("ignored_fields", default=())


@contextmanager
def ignoring(fields: Collection[str]) -> Iterator[None]:
    """Within this, these fields of a message are passed over, whichever reader meets them."""
    token = _ignored.set(fields)
    try:
        yield
    finally:
        _ignored.reset(token)


@lru_cache(maxsize=1024)
def is_bookkeeping(field: str) -> bool:
    return bool(_BOOKKEEPING.fullmatch(_CAPITAL.sub("_", field).lower()))


def texts_in(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value.strip()
    elif isinstance(value, list):
        for part in value:
            yield from texts_in(part)
    elif isinstance(value, dict):
        yield from texts_in([part for key, part in value.items() if not is_bookkeeping(key)])


def refuse_strays(fields: Mapping[str, Any], holder: str, shown: str = "") -> None:
    """Raise if one of these unread fields holds prose that `shown` lacks, or any text if nothing is shown."""
    for field, value in fields.items():
        if is_bookkeeping(field) or field in _ignored.get():
            continue
        for text in texts_in(value):
            if text not in shown and (not shown or _PROSE.search(text[:400])):
                raise ValueError(
                    f"{holder} has text in the unknown field {field!r} ({text[:40]!r}), which the judge "
                    "would not see; move it to `content`, or name the field in `ignore_fields`"
                )
