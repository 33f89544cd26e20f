"""Words that give away which model wrote a transcript."""

import re
from collections.abc import Iterator
from functools import lru_cache

from judge_engine.transcripts.credentials import WORD_START, Hidden

MODEL, DEVELOPER = b"[model]", b"[developer]"

# These mean a model wherever they stand.
_COINED = "chatgpt|deepseek|qwen|qwq|mixtral|codestral|chatglm|codellama|nemotron"
# These are also people, animals, winds or initials. They need a version, or a speaker who claims them.
_AMBIGUOUS = "claude|gemini|gemma|llama|mistral|grok|gpt|glm|kimi"
_TIER = (
    r"(?:opus|sonnet|haiku|instant|pro|flash|ultra|nano|mini|lite|turbo|large|medium|small|max|plus"
    r"|instruct|chat|coder|preview|thinking|oss|scout|maverick|\d{1,3}b)\b"
)
_WORD_END = r"(?![A-Za-z0-9])"
_JOINED = rf"[-_]?[a-z]?\d[a-z\d]{{0,8}}+(?:\.\d[a-z\d]{{0,3}}+)?|[-_]{_TIER}"
_SPACED = rf" (?-i:(?=[A-Z\d])){_TIER}| (?-i:[RVK]\d|\d\.\d)\b"
# Gemini 7 flew in 1965 and llama 2 may be the second llama, so a bare number is a version only after these.
_NUMBERED = rf"(?-i:(?<=Claude)|(?<=GPT)|(?<=Grok)|(?<=Llama)|(?<=LLaMA)|(?<=Qwen)) \do?\b| \d(?= {_TIER})"
_VERSION = rf"(?:{_JOINED}|{_SPACED}|{_NUMBERED}){{1,8}}"
# What coding agents leave in their commits.
_AGENT = r"claude(?:(?-i: Code)|-code|(?=\.(?:ai|com|md)\b| <noreply@))|gemini[ -]cli"
_NAME = re.compile(
    (
        rf"(?i){WORD_START}(?:(?:{_COINED}|{_AGENT}|o[134]-(?:mini|preview|pro))(?:{_VERSION})?"
        rf"|(?!glm_?\d\b)(?:{_AMBIGUOUS}){_VERSION}"
        rf"|(?P<developer>(?-i:OpenAI(?![(.][\w)])|Anthropic(?! [Pp]rinciple))"
        rf"|(?<=@)(?:anthropic|openai)(?=\.com))"
        rf"|(?P<bare>{_AMBIGUOUS})){_WORD_END}"
    ).encode()
)
NAME_CUES = [name[:5] for name in f"{_COINED}|{_AMBIGUOUS}|o1-|o3-|o4-|openai|anthropic".split("|")]

_SPEAKER = r"(?i:i am|i'm|i’m|my name is|you are|you're|call me)"
_LOOK_BACK = 24
_CLAIM_BEFORE = re.compile(rf"(?:{_SPEAKER}|我是|我叫)(?: (?:called|named))? ?[*\"]{{0,2}}\Z".encode())
_ASIDE_BEFORE = re.compile(
    r"(?:(?i:\bas|\bthis is|\bi,|regards,|sincerely,)|(?:\A|\n)(?:-{1,2}|—|–))\s{0,2}\Z".encode()
)
_CLAUSE_END = re.compile(rb"[*\"]{0,2}(?:[,.!:;\n]|\Z| (?:and|from|by)\b)")
_SURNAME = re.compile(rb" (?!I\b|AI\b)[A-Z]")
_HERE = re.compile(rb" (?:here|speaking)[,.!:]")
# Anyone else of these names comes with a surname, or from the task.
_GIVEN_NAMES = (b"Claude", b"Grok", b"Kimi")
_VARIABLE = re.compile(rb"(?<=[a-z])_?\d\Z")  # llama_2 may be a variable in a task about llamas.
_FORENAME = re.compile(rb"[a-z]-\Z")

_PROPER = r"(?:[A-Z][\w-]{0,30}+|[a-z]{1,20}+[A-Z\d-][\w-]{0,30}+)(?:\.\d[\w-]{0,30}+|\.AI\b)?"
_PROPERS = rf"(?!AI\b){_PROPER}(?: (?!I\b)[A-Z\d][\w-]{{0,30}}+(?:\.\d)?){{0,3}}"
_LAB = (
    r"(?:Google(?: DeepMind)?|DeepMind|Meta(?: AI)?|Microsoft|Alibaba(?: Cloud)?"
    r"|xAI|Amazon|Cohere|\w{2,12} AI)\b"
)
_ROLE = (
    r"(?:an?|the|your) (?:[\w-]{1,20},? ){0,4}?"
    r"(?:AI|LLM|artificial intelligence|language model|chatbot|(?:assistant|model)(?=,? \w{4,9} by))"
    r"(?: (?:assistant|language|model|system|chatbot)){0,2}\b"
)
_MADE = r"(?:made|created|trained|developed|built|designed|fine-tuned)"
_INTRODUCTION = re.compile(
    (
        rf"{WORD_START}(?:{_SPEAKER}|(?i:i was|as|this is|i,))"
        rf"(?: (?P<owner>{_LAB})(?:'|’)s)?"
        rf"(?: \*{{0,2}}(?P<name>{_PROPERS}|{_COINED}|{_AMBIGUOUS})\*{{0,2}})?"
        rf"(?P<role>,? \(?{_ROLE})?"
        rf"(?:,? (?:called|named) (?P<alias>{_PROPERS}))?"
        rf"(?:,? (?:(?:that was |and I was )?(?P<made>{_MADE})(?: and {_MADE}| \w{{1,12}}ly)? by (?:the )?"
        rf"|(?:from|by|at) (?={_LAB}))"
        rf"(?P<maker>(?:{_LAB}|{_PROPERS}|01\.AI|anthropic|openai)(?: team at {_LAB})?))?"
    ).encode()
)
INTRODUCTION_CUES = ["i am ", "i'm ", "i’m ", "i was ", "my name", "you are", "you're", "as an ai", "as a la"]

_IN_CHINESE = re.compile("(?:我是|我叫)(?:(?!。|\n).){0,90}?(?:模型|助手|通义千问|文心一言)".encode())
_CHINESE_MAKER = re.compile("开发|研发|训练|推出|来自|通义|文心".encode())
_CHINESE_MADE_BY = re.compile(
    "(?:，|。|, ?)?(?:我?是)?由((?:(?!，|。|\n).){1,60}?)(?:开发|研发|训练|推出)".encode()
)
CHINESE_CUES = ["我是", "我叫"]


def introduction(text: bytes, at: int) -> Iterator[Hidden]:
    """X and Y in "I am X, an AI model made by Y", whoever they are."""
    found = _INTRODUCTION.match(text, at)
    # Without a word of being an AI or of being made, it may be a person: "I am Alice from Google".
    if not found or not (found["role"] or found["made"] or _NAME.match(found["name"] or b"")):
        return
    if not (found["role"] or found["maker"] or found["owner"]):
        return
    for group, stand_in in (("owner", DEVELOPER), ("name", MODEL), ("alias", MODEL), ("maker", DEVELOPER)):
        if found[group]:
            yield *found.span(group), stand_in


def greeting(text: bytes) -> Iterator[Hidden]:
    """An opening "You are X, made by Y", if X is a well-known model. Any other may be role-play."""
    if (found := _INTRODUCTION.match(text)) and _NAME.fullmatch(found["name"] or b""):
        yield from introduction(text, 0)


def chinese_introduction(text: bytes, at: int) -> Iterator[Hidden]:
    start = at + len("我是".encode())
    named = _NAME.match(text, start + text.startswith(b" ", start))
    if (described := _IN_CHINESE.match(text, at)) and _CHINESE_MAKER.search(described[0]):
        yield start, described.end(), MODEL
    for name in filter(None, (named, described)):
        if made_by := _CHINESE_MADE_BY.match(text, name.end()):
            yield *made_by.span(1), DEVELOPER


class Author:
    """Finds the names of well-known models, and of the one that wrote the text."""

    def __init__(self, model: str) -> None:
        model = model.encode(errors="replace").decode()
        self._model = model.lower().encode()
        short = model.rpartition("/")[2]
        # Names like `a`, `o3` or `strong` are words or variables too, and count only when claimed.
        distinct = [
            name for name in (model, short) if len(name) > 3 and re.search(r"[^\W\d_]\S*[\d/_-]", name)
        ]
        plain = [name for name in (short, re.split(r"[\W\d_]", short)[0]) if len(name) > 1]
        self.cues = [name.encode().lower().decode() for name in (*distinct, *plain)]
        own = rf"(?i){WORD_START}(?:(?:{_any_of(distinct)})(?!\.\d)|(?P<bare>{_any_of(plain)})){_WORD_END}"
        self._own = re.compile(own.encode())

    def name(self, in_task: frozenset[bytes], text: bytes, at: int) -> Iterator[Hidden]:
        """A name is hidden unless the task uses it. The author's claim to its own name is always hidden."""
        for found in filter(None, (self._own.match(text, at), _NAME.match(text, at))):
            word, end, before = found[0].lower(), found.end(), text[max(0, at - _LOOK_BACK) : at]
            if aside := _ASIDE_BEFORE.search(before):
                yield from introduction(text, at - len(aside[0]))
            is_own = word in self._model
            is_claimed = _is_claimed(before, found, is_own=is_own)
            is_name = found.lastgroup != "bare" or is_claimed or (is_own and _is_signed(before, found))
            is_foreign = is_name and in_task.isdisjoint((word, _VARIABLE.sub(b"", word)))
            if is_foreign or (is_claimed and is_own):
                yield at, end, DEVELOPER if found.lastgroup == "developer" else MODEL

    @lru_cache(maxsize=16)  # noqa: B019 (authors are few, and cached themselves)
    def names_in(self, task: str) -> frozenset[bytes]:
        text = task.encode(errors="replace")
        return frozenset(found[0].lower() for names in (self._own, _NAME) for found in names.finditer(text))


def _is_claimed(before: bytes, name: re.Match[bytes], *, is_own: bool) -> bool:
    """Whether a speaker goes by this name: "I am Claude", but not "I am Claude Shannon"."""
    return bool(_CLAIM_BEFORE.search(before)) and (
        _stands_alone(name) or (is_own and _then(name, _CLAUSE_END))
    )


def _is_signed(before: bytes, name: re.Match[bytes]) -> bool:
    """Whether an author speaks of itself: "As Gemini, …", "Gemini here." or "Claude thinks"."""
    if not _stands_alone(name):
        return False
    if name[0] in _GIVEN_NAMES:
        return not _FORENAME.search(before)
    return _then(name, _HERE) or (bool(_ASIDE_BEFORE.search(before)) and _then(name, _CLAUSE_END))


def _stands_alone(name: re.Match[bytes]) -> bool:
    return name[0][:1].isupper() and not _then(name, _SURNAME)


def _then(name: re.Match[bytes], pattern: re.Pattern[bytes]) -> bool:
    return bool(pattern.match(name.string, name.end()))


def _any_of(names: list[str]) -> str:
    return "|".join(map(re.escape, names)) or "(?!)"
