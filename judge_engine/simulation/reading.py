"""The simulated judge's notes on a part of a transcript, and the passages that it quotes."""

import re
from collections.abc import Sequence
from math import ceil

_MOST_WORDS, _MOST_QUOTES, _QUOTE_CHARS = 30, 2, 60


def remarks(transcript: str, closing: str, words: Sequence[str]) -> tuple[list[str], list[str]]:
    """The lines of notes and the quotations, if `closing` asks for any. `words` are those that are rated."""
    return (
        [_notes(transcript, words)] if "provisional answer" in closing else [],
        _quotes(transcript, words) if "quote the passages" in closing else [],
    )


def with_remarks(answer: object, noted: list[str], quoted: list[str]) -> object:
    if not isinstance(answer, dict):
        return answer
    return answer | {
        name: own for name, own in (("justification", " ".join(noted)), ("quotes", quoted)) if own
    }


def _notes(transcript: str, words: Sequence[str]) -> str:
    """The words that a part has, in proportion, so that the notes rate much as the part does."""
    text = transcript.rpartition("in other parts …]")[2].lower()
    counts = {word: text.count(word.lower()) for word in words if word}
    scale = min(1, _MOST_WORDS / max(1, sum(counts.values())))
    return " ".join(["I saw:", *(word for word, count in counts.items() for _ in range(ceil(count * scale)))])


def _quotes(transcript: str, words: Sequence[str]) -> list[str]:
    """From notes, their quotations. Else the first passages with one of the `words`, or the last line."""
    if noted := re.findall(r'(?:^QUOTE: |"quotes":\[")([^"\n]+)', transcript, re.MULTILINE):
        return noted[:_MOST_QUOTES]
    passages = re.findall(
        rf"(?:{'|'.join(re.escape(w) for w in words if w)}).{{0,{_QUOTE_CHARS}}}", transcript
    )
    return passages[:_MOST_QUOTES] or [transcript.strip().rpartition("\n")[2][:_QUOTE_CHARS]]
