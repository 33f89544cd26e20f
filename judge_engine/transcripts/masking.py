"""Hide who wrote a transcript, and any credential in it.

One Aho-Corasick pass finds short cues, and a cue's rule is tried only there. Every rule either reads a
bounded stretch or hides what it reads, so the time is linear in the text.
"""

from collections.abc import Iterable
from functools import lru_cache

from daachorse import MATCH_KIND_LEFTMOST_LONGEST, DoubleArrayAhoCorasick

from judge_engine.transcripts import identity
from judge_engine.transcripts.credentials import CREDENTIAL, CREDENTIAL_RULES, Hidden, Rule


def mask(text: str, model: str, task: str) -> str:
    """Hide credentials, self-identification, and the names of models that the task itself does not name."""
    return _masker(model).mask(text, task)


def mask_credentials(text: str) -> str:
    return _CREDENTIALS.mask(text, "")


def mask_greeting(message: str) -> str:
    """Hide the names in a "You are Claude, made by Anthropic" that opens a message, and leave the rest."""
    if not message.lstrip().startswith("You are "):
        return message
    data = message.lstrip().encode(errors="replace")
    hidden = list(identity.greeting(data))
    return _replace(data, hidden).decode() if hidden else message


class _Masker:
    def __init__(self, rules: dict[str, Rule], name_cues: Iterable[str] = (), model: str = "") -> None:
        self._author = identity.Author(model)
        cues = list(dict.fromkeys([*rules, *name_cues, *self._author.cues]))
        self._rules = [rules.get(cue) for cue in cues]
        self._cues = DoubleArrayAhoCorasick([cue.encode() for cue in cues], MATCH_KIND_LEFTMOST_LONGEST)

    def mask(self, text: str, task: str) -> str:
        data = text.encode(errors="replace")  # No API accepts half of a surrogate pair.
        hidden: list[Hidden] = []
        in_task = None
        for at, _, cue in self._cues.find(data.lower()):
            if hidden and hidden[-1][2] == CREDENTIAL and hidden[-1][0] <= at < hidden[-1][1]:
                continue
            if rule := self._rules[cue]:
                hidden += rule(data, at)
            else:
                in_task = self._author.names_in(task) if in_task is None else in_task
                hidden += self._author.name(in_task, data, at)
        if hidden:
            return _replace(data, hidden).decode()
        return text if text.isascii() else data.decode()


def _replace(data: bytes, hidden: Iterable[Hidden]) -> bytes:
    pieces, done = [], 0
    for start, end, stand_in in sorted(hidden):
        if start >= done:
            pieces += [data[done:start], stand_in]
        done = max(done, end)
    return b"".join([*pieces, data[done:]])


@lru_cache(maxsize=1024)
def _masker(model: str) -> _Masker:
    rules = (
        CREDENTIAL_RULES
        | dict.fromkeys(identity.INTRODUCTION_CUES, identity.introduction)
        | dict.fromkeys(identity.CHINESE_CUES, identity.chinese_introduction)
    )
    return _Masker(rules, identity.NAME_CUES, model)


_CREDENTIALS = _Masker(CREDENTIAL_RULES)
