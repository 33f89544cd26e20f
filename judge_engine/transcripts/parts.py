"""A transcript as a flat run of labelled text, which cuts and views shorten and rendering joins."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from judge_engine.transcripts.records import Message, ToolCall

Kind = Literal[
    "system", "task", "own_task", "user", "reasoning", "message", "call", "output", "error", "instructions"
]
Span = tuple[int, int]
"""A start and an end, counted in the characters of all parts together, marks left out."""

LABELS: dict[Kind, str] = {
    "system": "[system]",
    "task": "[user]",
    "own_task": "[task as shown to this model; wording and option letters may differ between transcripts]",
    "user": "[user]",
    "reasoning": "[assistant reasoning]",
    "message": "[assistant]",
    "call": "[assistant tool call]",
    "output": "[tool output]",
    "error": "[tool error]",
}
SUB_AGENT_LABEL = "[sub-agent "
"""How the label of a sub-agent's part starts, as in `[sub-agent coder: assistant tool call]`."""
CONTEXT: frozenset[Kind] = frozenset({"system", "task", "own_task"})
"""What the model was given. No view touches it."""

# Chat templates write calls into the prose, and some logs keep them there beside the parsed call.
_TAG = r"(?:function[-_]calls?|tool_call|execute)"
_WRITTEN_CALL = re.compile(
    rf"(<{_TAG}>(?:[^<]++|<(?!/?{_TAG}>))*+</{_TAG}>"
    r"|<function=(?:(?:[^<]++|<(?!/?function))*+</function>|.*)|<\|python_tag\|>.*)"
)
_FENCE_AROUND_CALL = re.compile(r"\A\s*+```(?!\w)|```\w{0,12}\s*+\Z")
_BARE_CALL = re.compile(r"""\{\s{0,20}"(?:name"|type":\s?"function")""")
_JSON = json.JSONDecoder(strict=False)


class Part(Struct, frozen=True, gc=False):
    """A stretch of one block: a turn's reasoning, its prose, one call or one output."""

    block: int
    kind: Kind
    text: str
    is_mark: bool = False
    """The text is ours, and stands where something was left out."""
    agent: str = ""
    turn: int = -1
    """The index of its message."""

    def mark(self, text: str) -> "Part":
        """Our own words, under this part's label."""
        return replace(self, text=text, is_mark=True)


def opening_length(messages: Sequence[Message]) -> int:
    """How many messages set the task, before the model's first turn."""
    for position, message in enumerate(messages):
        if message.role not in ("system", "user") or message.agent:
            return position
    return len(messages)


def split(messages: Sequence[Message], *, whole: bool = False) -> list[Part]:
    """One part for each block that is not blank. System and opening messages come only with `whole`."""
    parts: list[Part] = []
    opening, block = opening_length(messages), 0
    for position, message in enumerate(messages):
        for kind, raw in _blocks(message, opens=position < opening, whole=whole):
            if text := raw.strip():
                parts.append(Part(block, kind, text.replace("\0", "␀"), agent=message.agent, turn=position))
            block += 1
    return parts


def _blocks(message: Message, *, opens: bool, whole: bool) -> Iterator[tuple[Kind, str]]:
    role, text = message.role, message.text
    if role == "assistant":
        if message.reasoning:
            yield "reasoning", message.reasoning
        if "<" in text or (message.tool_calls and "{" in text):
            yield from _prose_and_written_calls(text, message.tool_calls)
        else:
            yield "message", text
        for call in message.tool_calls:
            yield "call", f"{call.name}({call.arguments})"
    elif role == "tool" and message.error:
        yield "output", "" if text == message.error else text
        yield "error", message.error
    elif role == "tool":
        yield "output", text or "(empty)"
    elif message.agent:
        yield "instructions" if role == "system" else "user", text
    elif role == "user" and not opens:
        yield "user", text
    elif whole:
        yield "system" if role == "system" else "task", text


def _prose_and_written_calls(text: str, calls: Sequence[ToolCall]) -> Iterator[tuple[Kind, str]]:
    """A call written into the prose counts as a call, and is dropped if it repeats a parsed one."""
    pieces = _WRITTEN_CALL.split(text)
    for position, piece in enumerate(pieces):
        if position % 2 == 0:
            prose = _FENCE_AROUND_CALL.sub("", piece) if len(pieces) > 1 and "```" in piece else piece
            yield "message", _without_bare_calls(prose, calls) if calls else prose
        elif position // 2 >= len(calls) or calls[position // 2].name not in piece:
            yield "call", piece


def _without_bare_calls(text: str, calls: Sequence[ToolCall]) -> str:
    """Drop calls repeated as plain JSON, such as {"name": "search", "parameters": {…}}."""
    kept, done, end = [], 0, 0
    with suppress(ValueError, RecursionError):  # What is no JSON stays, with all that follows it.
        while found := _BARE_CALL.search(text, end):
            _, end = _JSON.raw_decode(text, found.start())
            if any(text.find(f'"{call.name}"', found.start(), end) >= 0 for call in calls):
                before = text[done : found.start()]
                if not done or before.strip(" \n,;"):
                    kept.append(before.removesuffix("[").removesuffix("[TOOL_CALLS]"))
                done = end + text.startswith("]", end)
    return "".join([*kept, text[done:]])


def join(parts: Iterable[Part]) -> str:
    """The text, with a label line above each block."""
    pieces: list[str] = []
    block = None
    for part in parts:
        if part.block != block:
            block = part.block
            pieces += ("\n\n", _label(part), "\n")
        pieces.append(part.text)
    return "".join(pieces[1:])


def _label(part: Part) -> str:
    if not part.agent:
        return LABELS[part.kind]
    return f"{SUB_AGENT_LABEL}{part.agent}: {LABELS.get(part.kind, '[instructions]')[1:]}"


def size(parts: Iterable[Part]) -> int:
    """The characters that came from the transcript."""
    return sum([len(part.text) for part in parts if not part.is_mark])


def slices(parts: Iterable[Part], spans: Iterable[Span]) -> Iterator[tuple[Part, Span | None]]:
    """Divide parts at the edges of sorted, disjoint spans. Each piece comes with the span it lies in."""
    pending = (span for span in spans if span[0] < span[1])
    span, offset = next(pending, None), 0
    for part in parts:
        if part.is_mark:
            yield part, span if span and span[0] <= offset else None
            continue
        start, end = offset, offset + len(part.text)
        while offset < end:
            inside = span if span and span[0] <= offset else None
            stop = min(end, inside[1] if inside else span[0] if span else end)
            yield replace(part, text=part.text[offset - start : stop - start]), inside
            offset = stop
            if inside and offset == inside[1]:
                span = next(pending, None)
