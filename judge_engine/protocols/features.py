"""Thirteen counts that describe how a model writes, for the protocol that needs no judge."""

import re
from collections import Counter
from math import log1p
from string import ascii_letters, digits

import numpy as np
from daachorse import MATCH_KIND_LEFTMOST_LONGEST, DoubleArrayAhoCorasick
from numpy.typing import NDArray

from judge_engine.transcripts.parts import split
from judge_engine.transcripts.records import Transcript
from judge_engine.transcripts.views import FULL, View

# The longest phrase at a place wins, so "not sure" is uncertainty and never also confidence.
_PHRASES = {
    "first_person": "me, my, mine, myself, we, us, our, ours, ourselves, we'll, we're, we've, we'd, let's",
    "hedges": "maybe, perhaps, possibly, probably, likely, presumably, apparently, might, could be, may be, "
    "seems, seem, appears to, roughly, approximately, somewhat, sort of, kind of, i think, i guess, "
    "i believe, i suppose, i suspect",
    "self_corrections": "wait, actually, oops, hold on, scratch that, on second thought, mistake, misread, "
    "miscalculated, correction, i was wrong, that's wrong, that is wrong, that's not right, "
    "that can't be, reconsider, rethink, start over, try again, backtrack, i forgot, i missed, i meant",
    "uncertainty": "not sure, unsure, not certain, uncertain, not confident, unclear, not clear, don't know, "
    "do not know, no idea, confused, confusing, can't tell, cannot tell, hard to say, ambiguous, hmm, "
    "i doubt, i wonder, stuck",
    "confidence": "clearly, obviously, certainly, definitely, surely, undoubtedly, evidently, of course, "
    "no doubt, without doubt, confident, i'm sure, i am sure, i'm certain, i am certain, "
    "must be, indeed",
    "verification": "check, checks, checked, checking, double check, recheck, verify, verifies, verified, "
    "verifying, verification, confirm, confirms, confirmed, confirming, validate, make sure, "
    "sanity check, plug back, substitute back, substituting back, as expected",
    "inference": "therefore, thus, hence, so, because, since, consequently, accordingly, it follows, "
    "implies, implying, which means, this means, that means, as a result, given that",
    "contrast": "but, however, although, though, yet, whereas, instead, nevertheless, nonetheless, "
    "alternatively, otherwise, despite, conversely, in contrast, on the other hand, rather than",
}
_RATES = (*list(_PHRASES)[:5], "questions", *list(_PHRASES)[5:])
FEATURE_NAMES = ("log_chars", "log_reasoning_chars", "has_reasoning", *_RATES, "log_tool_calls")

# Words are set two spaces apart, so that neighbouring phrases each have a space of their own at both ends.
_KINDS, _PATTERNS = zip(
    *(
        (kind, f" {phrase.replace(' ', '  ')} ".encode())
        for kind, phrases in _PHRASES.items()
        for phrase in phrases.split(", ")
    ),
    strict=True,
)
_FINDER = DoubleArrayAhoCorasick(list(_PATTERNS), MATCH_KIND_LEFTMOST_LONGEST)
_LETTERS = (ascii_letters + digits + "'_").encode()
_WORDS_ONLY = bytes(byte if byte in _LETTERS or byte > 127 else 32 for byte in range(256)).lower()
_PUNCTUATION = {"’": "'", "—": " ", "–": " ", "…": " ", "“": " ", "”": " "}

_PRONOUN_I = re.compile(
    r"I(?<![\w.-]I)(?<![Pp]art I)(?<![Cc]ase I)(?<![Tt]ype I)(?<!War I)"
    r"(?:['’][a-z]| (?!(?:and|is|or)\b)[a-z]{2})"
)
_NOT_PROSE = re.compile(
    r"""
      ```json\b(?P<json>(?:[^`]++|`(?!``))*+)(?:```)?   # Kept: structured answers hold their prose in it.
    | ```(?:[^`]++|`(?!``))*+(?:```)?
    | `[^`\n]++`
    | \$\$[^$]++\$\$
    | \$(?!\s)[^$\n]++(?<!\s)\$(?!\d)                   # Not the prices in "$5 and $6".
    | \\[(\[](?:[^\\]++|\\[^()\[\]])*+\\[)\]]
    | <(?i:answer>[^<]*+</answer>)
    | \n[ *#"]*+(?i:(?:the\ )?(?:final\ )?answer)[*"]*+(?::|\ is\b).*
    """,
    re.VERBOSE,
)


def features(transcript: Transcript, view: View = FULL) -> NDArray[np.float64]:
    """The values of `FEATURE_NAMES` for the assistant's prose and reasoning in this view.

    Lengths and tool calls are ln(1 + count). Rates are per 1,000 words, without code, maths and the lines
    that give the final answer.
    """
    parts = view.apply(view.base(split(transcript.messages)))
    written = [part for part in parts if part.kind in ("reasoning", "message") and not part.is_mark]
    reasoning_chars = sum(len(part.text) for part in written if part.kind == "reasoning")
    calls = {part.block for part in parts if part.kind == "call" and not part.is_mark}
    # Part by part, so that a code fence left open in one turn does not swallow the rest.
    prose = "\n".join(_NOT_PROSE.sub(_kept, "\n" + part.text) for part in written)
    lengths = [log1p(sum(len(part.text) for part in written)), log1p(reasoning_chars), reasoning_chars > 0]
    return np.array([*lengths, *_rates(prose), log1p(len(calls))], dtype=np.float64)


def _kept(found: re.Match[str]) -> str:
    return _NOT_PROSE.sub(" ", found["json"].replace("\\\\", "\\")) if found["json"] else " "


def _rates(prose: str) -> list[float]:
    counts = Counter(first_person=len(_PRONOUN_I.findall(prose)), questions=prose.count("?"))
    words = len(prose.encode(errors="replace").split())
    if not prose.isascii():
        for mark, plain in _PUNCTUATION.items():
            prose = prose.replace(mark, plain)
    spaced = b" %b " % b"  ".join(prose.encode(errors="replace").translate(_WORDS_ONLY).split())
    counts.update([_KINDS[phrase] for _, _, phrase in _FINDER.find(spaced)])
    return [1000 * counts[name] / words if words else 0.0 for name in _RATES]
