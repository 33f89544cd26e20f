"""Find the judge's own answer in a reply, among its reasoning, its markdown and what it quotes."""

import re
from collections import deque
from collections.abc import Callable
from typing import Any
from unicodedata import normalize

import msgspec

_THINKING = re.compile(r"\s*<think(?:ing)?>")
_INVISIBLE = re.compile("[\u00ad\u034f\u180e\u200b-\u200f\u202a-\u202e\u2060-\u2069\ufe00-\ufe0f\ufeff]")
_LATEX = re.compile(r"\\(?:boxed|text|textbf|mathbf)\{([^{}\n]{0,200})\}")
_FENCE = "```"
_CODE_EDGE = "\x1e"  # Stands for a fence once backticks are gone. It counts as whitespace.

# What may stand between the start of a sentence and a marker that the judge means as its own.
_LEAD_IN = re.compile(
    r"(?:^[\s#•+-]*(?:\d{1,2}[.)] )?|[.!?。] +)"
    r"(?:(?:my|the|final|overall|so|thus|therefore|hence|answer)[,:]? +)*\[?\Z",
    re.IGNORECASE,
)
_LOOK_BACK = 300
_MAX_QUOTATIONS = 20
_HALF_PAIR = re.compile(r"\\u[dD][89a-fA-F][0-9a-fA-F]{2}|[\ud800-\udfff]")
_OBJECT_START = re.compile(r'\{\s*+"')
_JSON_TOKEN = re.compile(r'"(?:[^"\\\n]|\\.)*+"?|[{}]')


def answer_part(reply: str) -> str:
    """The reply after any think block. A draft in one that never closes is no verdict."""
    if "<" in reply:
        for closing in ("</think>", "</thinking>"):
            reply = reply.rpartition(closing)[2]
        if _THINKING.match(reply):
            return ""
    return reply.strip()


def plain(text: str) -> str:
    """The text without emphasis, invisible characters and full-width forms. Underscores become spaces."""
    if not text.isascii():
        text = normalize("NFKC", _INVISIBLE.sub("", text)).replace("−", "-")
    if "\\" in text:
        text = _LATEX.sub(r"\1", _LATEX.sub(r"\1", text))
    return (
        text.replace(_FENCE, _CODE_EDGE).replace("`", "").replace("*", "").replace("$", "").replace("_", " ")
    )


def own_value(marker: str) -> Callable[[str], str | None]:
    """A function from plain text to what follows the judge's own last `marker:`.

    A marker inside quotation marks in a sentence is passed over. Otherwise the last one decides: if it
    reads like a report of someone else's words there is no verdict, whatever came before.
    """
    words = " +".join(map(re.escape, plain(marker).split()))
    markers = re.compile(rf"(?<![^\W_])(?<!\w-){words}[ \t]*:", re.IGNORECASE)

    def find(text: str) -> str | None:
        for found in reversed(deque(markers.finditer(text), maxlen=_MAX_QUOTATIONS)):
            above, _, before = text[max(0, found.start() - _LOOK_BACK) : found.start()].rpartition("\n")
            if _in_quotation(before):
                continue
            value, _, below = text[found.end() :].lstrip().partition("\n")
            is_exhibit = above.rstrip(" \r\n").endswith((":", _CODE_EDGE)) and _is_prose(below)
            return value if _LEAD_IN.search(before) and not is_exhibit else None
        return None

    return find


def _in_quotation(before: str) -> bool:
    is_open = before.count('"') % 2 or before.count("“") > before.count("”") or before.endswith(("'", "‘"))
    return bool(is_open) and any(map(str.isalpha, before))


def _is_prose(below: str) -> bool:
    """Whether more follows than the other lines of a rubric's answer."""
    line = below.lstrip().partition("\n")[0]
    return bool(line) and ":" not in line[:60]


def json_object(text: str) -> dict[str, Any]:
    """The last outermost JSON object, bare, fenced or amid prose. Empty if that one is cut off or invalid."""
    text = _HALF_PAIR.sub("?", text)
    last, position = "", 0
    while opening := _OBJECT_START.search(text, position):
        depth = 0
        for token in _JSON_TOKEN.finditer(text, opening.start()):
            depth += (token[0] == "{") - (token[0] == "}")
            if depth == 0:
                last, position = text[opening.start() : token.end()], token.end()
                break
        else:
            return {}
    try:
        return msgspec.json.decode(last, type=dict[str, Any])
    except (msgspec.DecodeError, RecursionError):
        return {}
