"""The markups in which models write their reasoning into a reply. Transcripts and verdicts share them."""

import re
from typing import NamedTuple

from judge_engine.transcripts.records import ToolCall


class Markup(NamedTuple):
    opening: str
    closing: str
    in_template: bool = True
    """A chat template may write the opening, so that the reply holds only the closing."""
    only_in: str = ""
    """A pattern that the reply must match from its start, where the tags also have another use."""


MARKUPS = (
    Markup("<think>", "</think>"),  # DeepSeek, Qwen, GLM and most others
    Markup("<thinking>", "</thinking>", in_template=False),
    # Gemini's compatible API runs the answer on from the tag. Agents that are prompted to explain each step
    # use the same tag on lines of its own, and that is prose.
    Markup("<thought>", "</thought>", in_template=False, only_in=r"(?s)<thought>(?>.*?</thought>)[\w*#]"),
    Markup("<reasoning>", "</reasoning>", in_template=False),  # gpt-oss on Bedrock
    Markup("<scratchpad>", "</scratchpad>", in_template=False),
    Markup("[THINK]", "[/THINK]"),  # Magistral
    Markup("◁think▷", "◁/think▷"),  # Kimi
    Markup("<seed:think>", "</seed:think>"),
    Markup("<mm:think>", "</mm:think>"),  # MiniMax
    Markup("<longcat_think>", "</longcat_think>"),
    Markup("<|channel>thought", "<channel|>"),  # Gemma
    Markup("<|START_THINKING|>", "<|END_THINKING|>"),  # Command
    Markup("<|inner_prefix|>", "<|inner_suffix|>"),  # Apertus
    Markup("<|begin_of_thought|>", "<|end_of_thought|>"),  # Sky-T1, OpenThoughts
    Markup("Here is my thought process:", "Here is my response:", in_template=False),  # Granite
)

_BY_OPENING = {markup.opening: markup for markup in MARKUPS}
_OPENINGS = {markup.closing: markup.opening for markup in MARKUPS if markup.in_template}
_ANY_OPENING = "|".join(map(re.escape, _BY_OPENING))
# An opening counts only at the start of a line, outside code: elsewhere the model is writing about tags.
_OPENING_OR_FENCE = re.compile(rf"^[ \t]*+(```|{_ANY_OPENING})", re.MULTILINE)
_NEXT_OPENING = re.compile(rf"[ \t]*+({_ANY_OPENING})")
_LONE_CLOSING = re.compile("|".join(map(re.escape, _OPENINGS)))
_OPENING_AT_END = re.compile(
    rf"(?:^|(?<=[>\]:])|(?<=: ))({'|'.join(map(re.escape, _OPENINGS.values()))})\Z", re.MULTILINE
)
_AROUND_ANSWER = re.compile(r"<\|(?:(?:begin|end)_of_solution|(?:START|END)_RESPONSE)\|>")
_TAG = re.compile(
    "|".join(re.escape(tag) for m in MARKUPS for tag in m[:2] if tag[0] == "<" and not m.only_in)
    + r"|<\|channel\|>|</thought>[\w*#]"
)
_STARTS = ("analysis", *(markup.opening for markup in MARKUPS if markup.opening[0].isalpha()))

# gpt-oss writes a run of messages, each with a header that names its channel and any tool that it calls.
_HARMONY_START = re.compile(r"\s*(?:<\|start\|>assistant[^<]{0,80})?<\|channel\|>")
_HARMONY_HEADER = re.compile(
    r"((?:<\|start\|>[^<]{0,80})?<\|channel\|>[^<]{0,120}(?:<\|constrain\|>[^<]{0,40})?)(?:<\|message\|>|\Z)"
)
_HARMONY_END = re.compile(r"<\|(?:end|return|call)\|>\s*\Z")
# What is left of it when a decoder skips special tokens.
_BARE_START = re.compile(r"analysis(?=[A-Z]|.*?assistant(?:final|commentary))", re.DOTALL)
_BARE_HEADER = re.compile(r"((?:\A|assistant)(?:analysis|commentary|final)(?: to=[\w.-]+ ?(?:json|code)?)?)")
_RECIPIENT = re.compile(r"\bto=(?!assistant)(?:functions\.)?([\w.-]+)")


class Separated(NamedTuple):
    thoughts: list[str]
    answer: str
    calls: list[ToolCall]
    """Those that the markup itself holds."""


def separate(text: str) -> Separated:
    """A reply's reasoning and the rest. Reasoning that never closes was cut off, and runs to the end."""
    if _HARMONY_START.match(text):
        return _channels(text, _HARMONY_HEADER)
    if _BARE_START.match(text):
        return _channels(text, _BARE_HEADER)
    thoughts, rest = [], text
    if lone := _LONE_CLOSING.search(text):
        before = text[: lone.start()]
        if _OPENINGS[lone[0]] not in before and not before.endswith("`"):
            thoughts, rest = [before], text[lone.end() :]
    answer, done, at, in_code = [], 0, 0, False
    unused = {markup.opening for markup in MARKUPS if markup.only_in and not re.match(markup.only_in, text)}
    while found := (at == done and _NEXT_OPENING.match(rest, at)) or _OPENING_OR_FENCE.search(rest, at):
        at = found.end()
        if found[1] == "```":
            in_code = not in_code
        elif not in_code and found[1] not in unused:
            closing = _BY_OPENING[found[1]].closing
            if (end := rest.find(closing, at)) < 0:
                if closing[0].isalpha():  # Ordinary words are a markup only with their closing.
                    break
                end = len(rest)
            answer.append(rest[done : found.start()])
            thoughts.append(rest[at:end])
            done = at = end + len(closing)
    if not thoughts:
        return Separated([], text, [])
    kept = _AROUND_ANSWER.sub("", "".join([*answer, rest[done:]]))
    return Separated([thought.strip() for thought in thoughts], kept.strip(), [])


def open_reasoning(prompt: str) -> tuple[str, str]:
    """A prompt without the opening that its chat template put at its end, and that opening, or ""."""
    trimmed = prompt.rstrip()
    found = _OPENING_AT_END.search(trimmed, max(0, len(trimmed) - 40))
    return (trimmed[: found.start()], found[1]) if found else (prompt, "")


def has_markup(text: str) -> bool:
    """Whether `separate` may find any. Most replies have none, and this is much quicker."""
    if "<" in text and _TAG.search(text):
        return True
    return text.startswith(_STARTS) or "◁" in text or ("[" in text and "THINK]" in text)


def _channels(text: str, header: re.Pattern[str]) -> Separated:
    thoughts: list[str] = []
    calls = []
    first, *pieces = header.split(text)
    answers = [first.strip()]
    for head, content in zip(pieces[::2], pieces[1::2], strict=True):
        said = _HARMONY_END.sub("", content).strip()
        if recipient := _RECIPIENT.search(head):
            calls.append(ToolCall(recipient[1], said))
        else:
            (thoughts if "analysis" in head else answers).append(said)
    return Separated(thoughts, "\n\n".join(filter(None, answers)), calls)
