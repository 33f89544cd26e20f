"""Find the judge's own answer in a reply, among its reasoning, its markdown and what it quotes."""

import re
from collections.abc import Callable, Sequence
from typing import Any
from unicodedata import normalize

import msgspec

from judge_engine.transcripts.reasoning import MARKUPS, separate

_OTHER_SPELLING = re.compile(
    r"<(/?)\|?(?:think(?:ing)?|thoughts|reasoning|reflection|scratch_?pad|analysis"
    r"|inner_monologue|(?:chain_of_)?thought(?:_process)?)\|?(?: \w+=[^<>]{0,80})?>",
    re.IGNORECASE,
)
_FENCED_REASONING = re.compile(r"^```(?:think(?:ing)?|thoughts?|reasoning)\b.*?(?:^```|\Z)", re.M | re.S)
_TAGS = [markup for markup in MARKUPS if not markup.opening[0].isalpha()]
_CLOSING = re.compile("|".join(re.escape(markup.closing) for markup in _TAGS))
_OPENING_A_BLOCK = re.compile(f"(?:{'|'.join(re.escape(markup.opening) for markup in _TAGS)})[ \r]*\n")
_INVISIBLE = re.compile("[\u00ad\u034f\u180e\u200b-\u200f\u202a-\u202e\u2060-\u2069\ufe00-\ufe0f\ufeff]")
_LATEX = re.compile(r"\\(?:boxed|text|textbf|mathbf)\{([^{}\n]{0,200})\}")
_UNDERLINING = re.compile(r"(?<!\w)_++|(?<!_)_++(?!\w)")
WRAPPING = " \t\r\"'“”‘’[]<>()"
_FENCE = "\x1e"  # Stands for a code fence once backticks are gone. It counts as whitespace.

# What may stand between the start of a sentence and a marker that the judge means as its own.
_LEAD_IN = re.compile(
    r"(?:^[\s#•+-]*(?:\d{1,2}[.)] )?|[.!?。] +)"
    r"(?:(?:my|the|final|overall|so|thus|therefore|hence|answer"
    r"|revised|corrected|updated|correction)[,:]? +)*\[?\Z",
    re.IGNORECASE,
)
_REPORTING = re.compile(
    r"\b(?:says|said|ends|wrote|writes|prints|printed|contains|states|includes|reads|claims)\b(?:[^.\n]*:)?\Z"
)
_MENTION = re.compile(
    r"\b(?:(?:for|of|in|on|about|behind)(?: the| this| that| my)?|confidence) \Z", re.IGNORECASE
)
_SENTENCE = re.compile(r"\s*(?:[^\s>.,;(]+ ){2}[^>\n]*(?:\n|\Z)")
_LOOK_BACK = 300
_ESCAPE_OR_HALF_PAIR = re.compile(
    r"(\\\\|\\ud[89ab]..\\ud[c-f]..)|\\ud[89a-f]..|[\ud800-\udfff]", re.IGNORECASE
)
_OBJECT_START = re.compile(r'\{\s*+"')
_JSON_TOKEN = re.compile(r'"(?:[^"\\\n]|\\.)*+"?|[{}]')


def answer_part(reply: str) -> str:
    """The reply without its reasoning. A draft in reasoning that never closes is no verdict."""
    if "<" in reply:
        reply = _OTHER_SPELLING.sub(r"<\1think>", reply)
    if "```" in reply:
        reply = _FENCED_REASONING.sub("", reply)
    answer = separate(reply).answer
    if "<" in answer or "THINK]" in answer or "◁" in answer:
        # In a transcript a tag in mid-line is only text. Here, to be safe, it counts.
        answer = _OPENING_A_BLOCK.split(_CLOSING.split(answer)[-1])[0]
    return answer.strip()


def json_or_answer(reply: str) -> str:
    """A reply in JSON is all answer: a tag inside one of its strings is a quotation."""
    return reply if reply.startswith("{") else answer_part(reply)


def plain(text: str) -> str:
    """The text without emphasis, invisible characters and full-width forms."""
    if not text.isascii():
        text = normalize("NFKC", _INVISIBLE.sub("", text)).replace("−", "-")
    if "\\" in text:
        text = _LATEX.sub(r"\1", _LATEX.sub(r"\1", text))
    if "_" in text:
        text = _UNDERLINING.sub("", text)
    return text.replace("```", _FENCE).replace("`", "").replace("*", "").replace("$", "")


def words_of(text: str) -> str:
    """The lines that hold any, without case or markdown."""
    lines = plain(text).casefold().replace("’", "'").split("\n")
    return "\n".join(" ".join(words) for line in lines if (words := line.split()))


def bare(text: str) -> str:
    """What is left of a name or an answer without case, markdown, quotes and a full stop."""
    return (
        " ".join(plain(text).casefold().replace("_", " ").replace("’", "'").split())
        .rstrip(".!。" + WRAPPING)
        .lstrip(WRAPPING)
    )


def own_values(markers: Sequence[str]) -> Callable[[str], list[str | None]]:
    """A function from a reply to what follows the judge's own last use of each `marker:`.

    That runs to the next marker. One inside quotation marks is passed over, and so is a sentence that merely
    uses the word. Otherwise the last one decides: if it reads like a report of someone else's words there
    is no verdict, whatever came before.
    """
    spellings = ("[ _]+".join(map(re.escape, plain(each).replace("_", " ").split())) for each in markers)
    pattern = re.compile(rf"(?<!\w)(?<!\w-)(?:({')|('.join(spellings)}))[ \t]*:", re.IGNORECASE)

    def find(reply: str) -> list[str | None]:
        text = plain(reply)
        uses = [found for found in pattern.finditer(text) if not _is_passed_over(found)]
        ends = [*(found.start() for found in uses[1:]), len(text)]
        last = {found.lastindex: (found, end) for found, end in zip(uses, ends, strict=False)}
        return [_value(*last[group]) if group in last else None for group in range(1, len(markers) + 1)]

    return find


def _before(found: re.Match[str]) -> tuple[str, str]:
    """The lines above a marker, and its own line up to it."""
    above, _, line = found.string[max(0, found.start() - _LOOK_BACK) : found.start()].rpartition("\n")
    return above.rstrip(" \r\n"), line


def _is_passed_over(found: re.Match[str]) -> bool:
    line = _before(found)[1]
    if _in_quotation(line):
        return True
    after = found.string[found.end() : found.end() + _LOOK_BACK]
    return not _LEAD_IN.search(line) and bool(_MENTION.search(line) or _SENTENCE.match(after))


def _value(found: re.Match[str], end: int) -> str | None:
    above, line = _before(found)
    value, below = found.string[found.end() : end], found.string[found.end() :].lstrip().partition("\n")[2]
    # An exhibit is fenced or introduced as a quotation, and the judge goes on after it.
    afterwards = below.partition(_FENCE)[2] if above.endswith(_FENCE) else _REPORTING.search(above) and below
    return value if _LEAD_IN.search(line) and not (afterwards and afterwards.strip()) else None


def _in_quotation(before: str) -> bool:
    is_open = before.count('"') % 2 or before.count("“") > before.count("”") or before.endswith(("'", "‘"))
    return bool(is_open) and any(map(str.isalpha, before))


def json_object(text: str) -> dict[str, Any]:
    """The last outermost JSON object, bare, fenced or amid prose. Empty if that one is cut off or invalid."""
    text = _ESCAPE_OR_HALF_PAIR.sub(lambda found: found[1] or "?", text)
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
