"""A transcript as a flat run of labelled text, which cuts and views shorten and rendering joins."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Literal

from msgspec import Struct

from judge_engine.transcripts.records import Message

Kind = Literal["system", "task", "own_task", "user", "reasoning", "message", "call", "output", "error"]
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
CONTEXT: frozenset[Kind] = frozenset({"system", "task", "own_task"})
"""What the model was given. No view touches it."""

# Chat templates write calls into the prose, and some logs keep them there beside the parsed call.
_WRITTEN_CALL = re.compile(
    r"(<(?:function=|tool_call>|function_calls>|execute>|\|python_tag\|>).*?"
    r"(?:</(?:function|tool_call|function_calls|execute)>|\Z))",
    re.DOTALL,
)
_BARE_CALL = re.compile(r"""(?:\[TOOL_CALLS\]\s?)?\[?\{\s{0,20}"(?:name"|type":\s?"function")""")


class Part(Struct, frozen=True, gc=False):
    """A stretch of one block: a turn's reasoning, its prose, one call or one output."""

    block: int
    kind: Kind
    text: str
    is_mark: bool = False
    """The text is ours, and stands where something was left out."""


def opening_length(messages: Sequence[Message]) -> int:
    """How many messages set the task, before the model's first turn."""
    for position, message in enumerate(messages):
        if message.role not in ("system", "user"):
            return position
    return len(messages)


def blocks(messages: Sequence[Message], *, whole: bool = False) -> Iterator[tuple[Kind, str]]:
    """Each block in order. System and opening messages come only with `whole`. Some may be blank."""
    opening = opening_length(messages)
    for position, message in enumerate(messages):
        if message.role == "assistant":
            yield "reasoning", message.reasoning
            yield from _prose_and_calls(message)
        elif message.role == "tool":
            if message.text != message.error:
                yield "output", message.text
            yield "error", message.error
            if not (message.text or message.error):
                yield "output", "(empty)"
        elif message.role == "user" and position >= opening:
            yield "user", message.text
        elif whole:
            yield "system" if message.role == "system" else "task", message.text


def _prose_and_calls(message: Message) -> Iterator[tuple[Kind, str]]:
    """A call written into the prose counts as a call, and is shown once if the log also parsed it."""
    text, calls = message.text, message.tool_calls
    pieces = _WRITTEN_CALL.split(text) if "<" in text else [text]
    echoes = len(calls)
    for position, piece in enumerate(pieces):
        if position % 2 == 0:
            yield "message", _without_bare_calls(piece, message) if calls and "{" in piece else piece
        elif echoes:
            echoes -= 1
        else:
            yield "call", piece
    for call in calls:
        yield "call", f"{call.name}({call.arguments})"


def _without_bare_calls(text: str, message: Message) -> str:
    """Drop calls repeated as plain JSON, such as {"name": "search", "parameters": {…}}."""
    if found := _BARE_CALL.search(text):
        start, end = found.start(), text.rfind("}") + 1
        if text.find(f'"{message.tool_calls[0].name}"', start, end) >= 0:
            return text[:start] + text[end:].removeprefix("]")
    return text


def split(found: Iterable[tuple[Kind, str]]) -> list[Part]:
    """One part for each block that is not blank."""
    return [Part(block, kind, text) for block, (kind, raw) in enumerate(found) if (text := raw.strip())]


def join(parts: Iterable[Part]) -> str:
    """The text, with a label line above each block."""
    pieces: list[str] = []
    block = None
    for part in parts:
        if part.block != block:
            block = part.block
            pieces += ("\n\n", LABELS[part.kind], "\n")
        pieces.append(part.text)
    return "".join(pieces[1:])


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
            yield Part(part.block, part.kind, part.text[offset - start : stop - start]), inside
            offset = stop
            if inside and offset == inside[1]:
                span = next(pending, None)
