"""Turns from a list of messages, in the shape of any of the main APIs, servers and frameworks.

`read_messages` takes those of OpenAI (Chat, Responses and harmony), Anthropic, Gemini, Bedrock, Ollama,
Cohere, Inspect, LangChain, Pydantic AI, the AI SDK, OpenTelemetry and the fine-tuning formats, and any mix.
The tables here name a message's own fields, and `blocks` reads its content. A reader marks a sub-agent's
messages by adding the key `sub_agent`, with its name.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import filterfalse, groupby
from typing import Any

from msgspec.structs import replace

from judge_engine.transcripts import chat
from judge_engine.transcripts.blocks import (
    ANSWERED_IDS,
    TOOL_NAMES,
    Call,
    Piece,
    Result,
    Thought,
    as_text,
    block_text,
    calls_in,
    error_text,
    first,
    first_filled,
    is_failure,
    join,
    pieces,
    thought_text,
)
from judge_engine.transcripts.conversation import Conversation
from judge_engine.transcripts.media import inline_image
from judge_engine.transcripts.reasoning import has_markup, open_reasoning, separate
from judge_engine.transcripts.records import Message, Role, ToolCall
from judge_engine.transcripts.strays import is_bookkeeping, refuse_strays

Turn = dict[str, Any]

SUB_AGENT = "sub_agent"

_SPEAKERS: dict[Role, str] = {
    "system": "system developer instructions",
    "user": "user human prompter",
    "assistant": "assistant ai model gpt chatgpt bot chatbot bard bing agent",
    "tool": "tool function ipython observation environment tool_response function_response function-response"
    " tool_result toolresult",
}
_CALLERS = ("function_call", "function-call", "tool_call")
"""Roles of the fine-tuning formats for a turn whose content is a call."""
_ROLES: dict[str, Role] = {name: role for role, names in _SPEAKERS.items() for name in names.split()}
_ROLES |= dict.fromkeys(_CALLERS, "assistant")

_OWN_ROLES = tuple(_SPEAKERS)
_ROLE_KEYS = ("role", "from", "speaker", "author", "sender")
_CONTENT = ("content", "parts", "contents", "value", "text", "message")
_REASONING = (
    *("reasoning_content", "reasoningContent", "reasoning", "reasoning_text"),
    *("thinking", "thought", "tool_plan"),
)
_REASONING_BLOCKS = ("reasoning_details", "thinking_blocks")
_CALLS = ("tool_calls", "toolCalls", "tool_call", "function_call", "function_calls")
_OWN_FIELDS = frozenset({*_REASONING, *_REASONING_BLOCKS, *_CALLS, "invalid_tool_calls", "refusal"})
_BESIDE_CONTENT = _OWN_FIELDS | {"reasoning_withheld", "channel", "recipient"}
_READ = _OWN_FIELDS | {*_ROLE_KEYS, "content", "images", "audio", "tool_call_id", "name", "id", SUB_AGENT}
_ITEM_INPUTS = ("arguments", "input", "action", "actions", "operation", "code", "queries", "revised_prompt")
_LANGCHAIN_CLASS = re.compile(r"(?:message)?(?:chunk)?$")
# Items of the Responses API that steer the service and hold no one's work.
_HOUSEKEEPING = re.compile(
    r"compaction|item_reference|mcp_(list_tools|approval)|configuration_update|reasoning_deadline|current_time"
)


def read_messages(turns: Any) -> tuple[Message, ...]:
    """Raises `ValueError` for a message that holds text which has no place in a turn."""
    if not isinstance(turns, list):
        raise ValueError(f"the messages are {as_text(turns)[:40]!r}, where a list is needed")
    conversation = Conversation()
    if plain := chat.as_plain(turns):
        _add_plain(conversation, plain)
    else:
        _add_any(conversation, turns)
    return conversation.messages()


def is_message(value: object) -> bool:
    """Whether this says who speaks, in one of the shapes that `read_messages` takes."""
    try:
        return isinstance(value, dict) and (
            "role" in value
            or value.get("type") == "function_call"
            or any(turn["role"] in _ROLES for turn in _unwrapped(value))
        )
    except (ValueError, TypeError, AttributeError):
        return False


def reply(text: str, reasoning: str = "", calls: Iterable[ToolCall] = (), withheld: bool = False) -> Message:
    """An assistant's turn, with any reasoning that is written into its text moved out."""
    if has_markup(text):
        thoughts, text, written = separate(text)
        reasoning = join([reasoning, *filterfalse(reasoning.__contains__, thoughts)])
        calls = tuple(calls) or written
    # Beside readable reasoning, ciphertext is only its signature.
    return Message("assistant", text, reasoning, withheld and not reasoning, tuple(calls))


def completion(prompt: str, text: str) -> tuple[Message, Message]:
    """A prompt as a chat template wrote it, which may end by opening the reasoning, and what followed."""
    prompt, opening = open_reasoning(prompt)
    said = reply(text if text.lstrip().startswith(opening) else opening + text)
    return Message("user", prompt.rstrip() if opening else prompt), said


def as_prompt(messages: Sequence[Message]) -> tuple[Message, ...]:
    """Turns that were given to the model, with worked examples folded in so that none passes for its own."""
    turns = [message for message in messages if message.role != "system"]
    if all(message.role == "user" for message in turns):
        return tuple(messages)
    text = join(
        " ".join(
            [
                f"{turn.role.title()}: {join([turn.reasoning, turn.text, turn.error])}",
                *(f"{call.name}({call.arguments})" for call in turn.tool_calls),
            ]
        )
        for turn in turns
    )
    return (*(message for message in messages if message.role == "system"), Message("user", text))


def with_hidden_reasoning(messages: Sequence[Message]) -> tuple[Message, ...]:
    """For an attempt that was billed for reasoning: mark it as withheld unless the log shows some."""
    if any(message.reasoning for message in messages):
        return tuple(messages)
    return tuple(replace(m, reasoning_withheld=True) if m.role == "assistant" else m for m in messages)


def _add_plain(conversation: Conversation, turns: Iterable[chat.Plain]) -> None:
    for turn in turns:
        text = turn.content or ""
        if isinstance(turn, chat.Assistant):
            calls = turn.tool_calls or ()
            conversation.add(reply(text, turn.reasoning_content or "", [c.call for c in calls]), calls)
        elif isinstance(turn, chat.Tool):
            conversation.add_result(Result(text, "", turn.tool_call_id or "", turn.name or ""))
        else:
            conversation.add(Message("user" if isinstance(turn, chat.User) else "system", text))


def _add_any(conversation: Conversation, turns: list[Any]) -> None:
    instructions = None
    for turn in _with_speakers([bare for given in turns for bare in _unwrapped(given)]):
        if (agent := turn.get(SUB_AGENT) or "") != conversation.agent:
            conversation.speak_as(agent)
        if turn["role"] == "instructions":  # They come again with each request.
            if turn.get("content") in (None, instructions):
                continue
            instructions = turn["content"]
        if role := _ROLES.get(turn["role"]):
            _add_turn(conversation, role, turn)
        else:
            _add_item(conversation, turn)


def _unwrapped(turn: Any) -> Sequence[Turn]:
    """A message out of its framework's wrapping, with a `role` in lower case, or "" for an item."""
    if isinstance(turn, dict) and turn.get("role") in _OWN_ROLES and "additional_kwargs" not in turn:
        return (turn,)
    match turn:
        case [str(role), content]:
            return _unwrapped({"role": role, "content": content})
        case {"lc": _, "id": [*_, str(name)], "kwargs": dict(fields)}:
            return _unwrapped({"type": name} | fields | _marked(turn))
        case {"type": str(kind), "data": {"content": _} as fields}:
            return _unwrapped({"type": kind} | fields | _marked(turn))
        case {"additional_kwargs": dict(more)}:  # What LangChain has no field for, or has parsed into one.
            own = {key: value for key, value in turn.items() if value and key != "additional_kwargs"}
            return _unwrapped({key: more[key] for key in _READ & more.keys()} | own)
        case {"kind": "request", "parts": list(parts)}:  # Pydantic AI's: all that is not the model's.
            given = {"role": "instructions", "content": turn.get("instructions")}
            return [each | _marked(turn) for each in (given, *map(_request_part, parts))]
        case {"kind": "response", "parts": list(parts)}:
            return [{"role": "assistant", "content": parts} | _marked(turn)]
        case dict():
            speaker = first(turn, _ROLE_KEYS)
            role = as_text(speaker.get("role") if isinstance(speaker, dict) else speaker).lower()
            kind = _LANGCHAIN_CLASS.sub("", as_text(turn.get("type")).lower(), count=1)
            if not role and kind in ("human", "ai", "user", "assistant", "system", "tool", "function"):
                role = kind
            if role in _CALLERS:
                rest = {key: value for key, value in turn.items() if key not in _CONTENT}
                return [rest | {"role": "assistant", "tool_calls": first(turn, _CONTENT)}]
            return [turn | {"role": role}]
    raise ValueError(f"a message is {as_text(turn)[:40]!r}, where an object with a role is needed")


def _request_part(part: Turn) -> Turn:
    if part.get("tool_name"):
        failed = part["part_kind"] == "retry-prompt"
        return {"role": "tool", "content": [part | {"part_kind": "tool-return", "is_error": failed}]}
    return part | {"role": "user" if re.match("user|retry", part["part_kind"]) else "system"}


def _marked(turn: Turn) -> Turn:
    return {SUB_AGENT: turn.get(SUB_AGENT)}


def _with_speakers(turns: list[Turn]) -> list[Turn]:
    """Where several agents take the assistant's part, as in a group chat, each turn says whose it is."""
    names = {as_text(turn["name"]) for turn in turns if turn.get("name") and _is_reply(turn)}
    if len(names) < 2:
        return turns
    named, speaker = [], None
    for turn in turns:
        if _ROLES.get(turn["role"]) != "tool":
            speaker = turn.get("name") if _is_reply(turn) else None
        named.append(turn | {SUB_AGENT: turn.get(SUB_AGENT) or as_text(speaker)})
    return named


def _is_reply(turn: Turn) -> bool:
    return _ROLES.get(turn["role"]) == "assistant"


def _add_turn(conversation: Conversation, role: Role, turn: Turn) -> None:
    key = "content" if turn.get("content") else next(filter(turn.get, _CONTENT), "content")
    found = _content(turn.get(key), role)
    if "images" in turn or "audio" in turn:
        found += _attached(turn)
    if role == "tool":
        if set(map(type, found)) != {Result}:
            found = [_tool_result(join(map(_written, found), "\n"), turn)]
    elif not _BESIDE_CONTENT.isdisjoint(turn):
        # A simulated user may have tools too.
        found = _with_own_fields(found, turn) if role == "assistant" else found + _calls(turn)
    if unread := _unread(role, key, *turn):
        shown = join(map(_written, found))
        refuse_strays({name: turn[name] for name in unread}, f"a message of the {role}", shown)
    if role == "assistant":
        _add_reply(conversation, found)
        return
    texts = []
    for piece in found:
        if isinstance(piece, Result):
            conversation.add_result(piece)
        else:
            texts.append(_written(piece))
    if texts or not found:
        conversation.add(Message(role, join(texts, "\n")))


@lru_cache(maxsize=256)
def _unread(role: Role, content_key: str, *fields: str) -> list[str]:
    read = _READ | {content_key, "function" if role == "tool" else ""}  # Inspect's word for the tool's name.
    return [name for name in fields if name not in read and not is_bookkeeping(name)]


def _content(content: Any, role: Role) -> list[Piece]:
    if isinstance(content, str):
        return [content]
    if isinstance(content, list):
        return [*pieces(content, strict=role == "assistant")]
    match content:
        case {"parts": list(parts)}:
            return _content(parts, role)
        case {"type": "text", "text": str()}:
            return [block_text(content)]
    return [as_text(content)]


def _attached(turn: Turn) -> Iterator[str]:
    """Media beside the content: Ollama's and OpenRouter's pictures, and OpenAI's speech."""
    for image in turn.get("images") or ():
        yield block_text(image) if isinstance(image, dict) else inline_image(image)
    if isinstance(audio := turn.get("audio"), dict):
        yield join(["[audio]", as_text(audio.get("transcript"))], "\n")


def _written(piece: Piece) -> str:
    """A piece as text, for a turn that has no channel for it."""
    if isinstance(piece, str):
        return piece
    if isinstance(piece, Call):
        return f"{piece.call.name}({piece.call.arguments})"
    return join([piece.text, piece.error], "\n") if isinstance(piece, Result) else piece.text


def _tool_result(text: str, turn: Turn) -> Result:
    answers = as_text(first(turn, ANSWERED_IDS)) or as_text(turn.get("id") if "requestor" in turn else None)
    name = as_text(first(turn, TOOL_NAMES))
    if turn.get("error"):
        return Result(text, error_text(turn["error"]), answers, name)
    return Result("", text or "error", answers, name) if is_failure(turn) else Result(text, "", answers, name)


def _calls(turn: Turn) -> list[Call]:
    calls = calls_in(given) if (given := first_filled(turn, _CALLS)) else []
    return calls + calls_in(invalid) if (invalid := turn.get("invalid_tool_calls")) else calls


def _with_own_fields(content: list[Piece], turn: Turn) -> list[Piece]:
    """A reply's pieces, with the reasoning and the calls that stand beside its content."""
    thought = _own_thought(turn)
    if turn.get("channel") or turn.get("recipient"):
        content = _on_channel(content, turn)
    if (refusal := as_text(turn.get("refusal"))) and refusal not in content:
        content.append(refusal)
    if (calls := _calls(turn)) and Call in map(type, content):
        # LangChain repeats in `tool_calls` the calls of the content.
        known = {call.id or call.call.name for call in calls}
        content = [p for p in content if not (isinstance(p, Call) and (p.id or p.call.name) in known)]
    if thought.text and Thought in map(type, content):
        content = [piece for piece in content if piece != Thought(thought.text)]
    return [thought, *content, *calls]


def _own_thought(turn: Turn) -> Thought:
    # Gateways give the same reasoning twice. The blocks also tell whether it is only a summary.
    if blocks := first_filled(turn, _REASONING_BLOCKS):
        text = join(map(thought_text, blocks))
        return Thought(text, not text)
    text, withheld = "", bool(turn.get("reasoning_withheld"))
    for key in filter(turn.get, _REASONING):
        said = turn[key]
        if isinstance(said, dict | list):
            parts = said if isinstance(said, list) else [said]
            said = join(thought_text(part) if isinstance(part, dict) else as_text(part) for part in parts)
            withheld |= not said
        # An agent's `thought` is often only the part of its reply before the action.
        known = as_text(turn.get("content")) if key == "thought" else text
        if isinstance(said, str) and not (known and said.strip() in known):
            text = join([text, said])
    return Thought(text, withheld)


def _on_channel(content: list[Piece], turn: Turn) -> list[Piece]:
    """In harmony, a message's header says whether its text is reasoning or a call."""
    text = join(map(_written, content), "\n")
    if (recipient := turn.get("recipient")) not in (None, "all", "user"):
        return [Call(ToolCall(recipient.removeprefix("functions."), text))]
    return [Thought(text)] if turn.get("channel") == "analysis" else content


def _add_reply(conversation: Conversation, found: list[Piece]) -> None:
    """One turn, or several where tools ran on the provider's side in the middle of it."""
    has_results = Result in map(type, found)
    groups = groupby(found, lambda piece: isinstance(piece, Result)) if has_results else [(False, found)]
    for is_result, group in groups:
        texts, thoughts, calls, withheld = [], [], [], False
        for piece in group:
            if isinstance(piece, str):
                texts.append(piece)
            elif isinstance(piece, Thought):
                thoughts.append(piece.text)
                withheld |= piece.withheld
            elif isinstance(piece, Call):
                calls.append(piece)
            else:
                conversation.add_result(piece)
        if not is_result and (not has_results or any(texts) or any(thoughts) or calls or withheld):
            conversation.add(
                reply(join(texts, "\n"), join(thoughts), [c.call for c in calls], withheld), calls
            )


def _add_item(conversation: Conversation, item: Turn) -> None:
    """An item of the Responses API, which has a `type` in place of a role."""
    kind = item.get("type")
    if item["role"] or not isinstance(kind, str):
        raise ValueError(f"a message has the role {item['role']!r}; use system, user, assistant or tool")
    answers = as_text(item.get("call_id"))
    unread = {key: value for key, value in item.items() if key not in ("summary", SUB_AGENT)}
    if kind == "reasoning":
        if not (thought := thought_text(item)):
            refuse_strays(unread, "an item of reasoning")
        conversation.add(reply("", thought, withheld=not thought))
    elif kind.endswith("_output"):
        if (output := first(item, ("output", "result", "content", "tools"))) is None:
            refuse_strays(unread, f"an item of type {kind!r}")
        conversation.add_result(Result(block_text(output), id=answers))
    elif kind.endswith("_call") or kind == "program":
        given = first_filled(item, _ITEM_INPUTS) or item.get("queries")
        conversation.add_call(Call(ToolCall(item.get("name") or kind, as_text(given)), answers))
        # A tool that runs on the provider's side has its result in the same item. `result` is an image.
        output = first_filled(item, ("output", "outputs", "results"))
        if not output and item.get("result"):
            output = inline_image(item["result"]) if "image" in kind else item["result"]
        if output or item.get("error"):
            conversation.add_result(Result(block_text(output), error_text(item.get("error")), answers))
        elif not given:
            refuse_strays(unread, f"an item of type {kind!r}")
    elif not _HOUSEKEEPING.match(kind):
        raise ValueError(f"a message of type {kind!r} has no role")
