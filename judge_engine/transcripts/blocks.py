"""The blocks of a message's content, as each API and framework spells them.

A block says what it is in its `type`. Those of Gemini and Bedrock say it by their one key instead.
"""

import json
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from typing import Any

from msgspec import Struct

from judge_engine.transcripts.decoding import decode
from judge_engine.transcripts.media import inline_image
from judge_engine.transcripts.records import ToolCall
from judge_engine.transcripts.strays import is_bookkeeping, refuse_strays, texts_in

Block = dict[str, Any]


class Thought(Struct, frozen=True, gc=False):
    text: str
    withheld: bool = False


class Call(Struct, frozen=True, gc=False):
    call: ToolCall
    id: str = ""


class Result(Struct, frozen=True, gc=False):
    text: str
    error: str = ""
    id: str = ""
    name: str = ""


Piece = str | Thought | Call | Result
_Read = Callable[[Block], Iterator[Piece]]

_MEDIA = {name: name for name in ("image", "audio", "video", "document", "file")} | {"screenshot": "image"}
_MEDIUM = re.compile(rf"(?<![a-z])({'|'.join(_MEDIA)})(?![a-z])")
_PAYLOADS = (
    *("source", "image_url", "imageUrl", "input_audio", "audio_url", "video_url", "document_url", *_MEDIA),
    *("data", "base64", "bytes", "file_data", "url", "uri", "file_url", "file_id", "value"),
)
_MEDIA_TYPES = ("modality", "mime_type", "mimeType", "media_type", "mediaType")
_OF_MEDIA = {*_PAYLOADS, "text", "title", "filename", "identifier", "caption", "context", "transcript"}
_WRAPPER = re.compile("text|refusal|logs|json|_result$")
_MARKING = re.compile(r"^(index|thought)$|[sS]ignature|cache_control|part_?[mM]etadata")
_TEXT_KEYS = ("text", "refusal", "logs", "content", "value", "json")
TOOL_NAMES = ("name", "toolName", "tool_name")
_THOUGHTS = ("thinking", "reasoning", "text", "content", "value", "reasoningText")
_CALLED = ("function", "custom", "server_tool_call", *TOOL_NAMES)
ANSWERED_IDS = ("tool_call_id", "tool_use_id", "call_id", "toolCallId", "toolUseId")
_CALL_IDS = (*ANSWERED_IDS, "id")
_ARGUMENTS = ("arguments", "input", "args", "parameters")
_OUTPUTS = ("content", "result", "response", "output", "value", "server_tool_call_response")

_to_json = json.JSONEncoder(ensure_ascii=False, default=str).encode


def as_text(value: object) -> str:
    """A string as it is, nothing as "", and anything else as JSON."""
    if isinstance(value, str):
        return value
    return "" if value is None else _to_json(value)


def join(texts: Iterable[str], separator: str = "\n\n") -> str:
    return separator.join(filter(None, texts))


def first(fields: Block, keys: Iterable[str]) -> Any:
    for key in keys:
        if key in fields and (value := fields[key]) is not None:
            return value
    return None


def first_filled(fields: Block, keys: Iterable[str]) -> Any:
    """As `first`, passing over empty values too."""
    for key in keys:
        if key in fields and (value := fields[key]):
            return value
    return None


def content_text(content: object) -> str:
    """The text of a string or a list of blocks. Data that is no block is shown as JSON."""
    if not isinstance(content, list):
        return as_text(content)
    return join(map(block_text, content), "\n")


def pieces(content: Iterable[Any], *, strict: bool = False) -> Iterator[Piece]:
    """With `strict`, an unknown block that holds text is an error: it could be reasoning or a call."""
    for block in content:
        if not isinstance(block, dict):
            yield content_text(block)
            continue
        kind, fields = _kind(block)
        if read := _reader(kind):
            yield from read(fields)
            continue
        is_unknown = kind and first(block, _TEXT_KEYS) is None and kind not in _OPAQUE
        if strict and is_unknown and not _medium(kind, fields):
            refuse_strays(block, f"a block of type {kind!r}")
        yield block_text(block)


def block_text(block: Any) -> str:
    if not isinstance(block, dict):
        return block if isinstance(block, str) else content_text(block)
    kind, fields = _kind(block)
    if kind in _OPAQUE and (kind != "data" or isinstance(block.get("data"), dict)):
        return ""
    if medium := _medium(kind, fields):
        return _media_text(medium, fields)
    if "stdout" in block:
        return join([as_text(block["stdout"]), as_text(block.get("stderr"))], "\n")
    for key in _TEXT_KEYS:
        if key in block and _is_only(key, kind, block):
            return as_text(block[key]) if "json" in (key, kind) else block_text(block[key])
    if not kind and block and _is_only("", kind, block) and any("ignature" in key for key in block):
        return ""
    return as_text({key: value for key, value in block.items() if not key.startswith("encrypted")})


def _is_only(key: str, kind: str, block: Block) -> bool:
    """Whether nothing is lost by showing one field for the block. In a tool's data, every field counts."""
    if not (others := block.keys() - (key, "type")):
        return True
    if _WRAPPER.search(kind):
        return not any(texts_in({name: block[name] for name in others}))
    return all(block[name] is None or _MARKING.search(name) for name in others)


def _kind(block: Block) -> tuple[str, Block]:
    """What a block is, and its fields."""
    if isinstance(kind := block.get("type") or block.get("part_kind"), str):
        return kind, block
    if block.get("thought") is True:
        return "thought", block
    if "media_type" in block and isinstance(kind := block.get("kind"), str):
        return kind, block
    for key, fields in block.items():
        if isinstance(fields, dict) and key in _KEYED and _is_only(key, "", block):
            return _KEYED[key], fields
    return "", block


def _medium(kind: str, fields: Block) -> str:
    if kind in ("blob", "uri", "binary", "media", "file"):
        if media_type := _MEDIUM.search(as_text(first(fields, _MEDIA_TYPES))):
            return media_type[1]
        if kind != "file":
            return "file"
    if not (found := _MEDIUM.search(kind)):
        return ""
    # A tool may list things of the type "file", with their names, paths or text.
    rest = {key: value for key, value in fields.items() if key not in _OF_MEDIA}
    is_listing = any(texts_in(rest)) or (fields.get("name") and first(fields, _PAYLOADS) is None)
    return "" if is_listing else _MEDIA[found[1]]


def _media_text(medium: str, fields: Block) -> str:
    """A placeholder, with any text that the medium is or comes with."""
    written = [as_text(fields.get(key)) for key in ("caption", "context", "transcript")]
    payload: Any = fields
    while isinstance(payload, dict):
        inner = first(payload, ("text", *_PAYLOADS, "content"))
        is_text = payload.get("text") or {payload.get("type"), payload.get("source_type")} & {
            "text",
            "content",
        }
        if is_text or (medium == "document" and isinstance(payload.get("data"), dict)):
            written = [as_text(fields.get("title")), *written, content_text(inner)]
            break
        payload = inner
    return join([inline_image(payload) if medium == "image" else f"[{medium}]", *written], "\n")


def thought_text(block: Block) -> str:
    """A block's reasoning, or "" where it holds only ciphertext or a summary."""
    if block.get("redacted"):
        return ""
    return block_text(first_filled(block, _THOUGHTS))


def _thought(block: Block) -> Iterator[Piece]:
    text = thought_text(block)
    hidden = ("redacted", "data", "signature", "summary", "encrypted_content", "redactedContent")
    if not text and not any(map(block.get, hidden)):
        refuse_strays(block, "a block of reasoning")
    yield Thought(text, not text and any(map(block.get, hidden)))


def call_in(fields: Any) -> Call:
    """A call, from an entry of `tool_calls` or a block."""
    given = as_text(fields["id"]) if "function" in fields and fields.get("id") else _call_id(fields)
    inner = first(fields, _CALLED)
    if isinstance(inner, dict):
        inner, fields = inner.get("name") or fields.get("name"), inner
    if inner is None:
        raise ValueError("a tool call has no name")
    arguments = first(fields, _ARGUMENTS)
    if arguments is None:
        arguments = {k: v for k, v in fields.items() if v and not is_bookkeeping(k) and v != inner} or None
    return Call(ToolCall(as_text(inner), as_text(arguments)), given)


def calls_in(written: Any) -> list[Call]:
    """Calls as the fine-tuning formats write them: one or a list, often as JSON in a string."""
    if isinstance(written, list):
        return [*map(call_in, written)]
    if not isinstance(written, str):
        return [call_in(written)]
    with suppress(ValueError):
        return calls_in(decode(written))
    name = re.match(r"\s*([\w.]+)\(", written)
    return [Call(ToolCall(name[1] if name else "call", written))]


def _call_id(fields: Block) -> str:
    return as_text(first(fields, _CALL_IDS))


def _call(block: Block) -> Iterator[Piece]:
    yield from calls_in(block.get("value") or block.get("tool_call") or block)
    if "result" in block:  # Inspect keeps a call that the provider ran and its result in one block.
        yield from _result(block)


def _result(block: Block) -> Iterator[Piece]:
    output = first(block, _OUTPUTS)
    text, name = block_text(output), as_text(first(block, TOOL_NAMES))
    if "parts" in block:
        text = join([text, content_text(block["parts"])], "\n")
    if output is None and not text:
        refuse_strays({key: value for key, value in block.items() if key != "errorText"}, "a tool's result")
    if is_failure(block) or (isinstance(output, dict) and output.get("type") in ("error-text", "error-json")):
        yield Result("", text or "error", _call_id(block), name)
    else:
        yield Result(text, error_text(block.get("error")), _call_id(block), name)


def is_failure(fields: Block) -> bool:
    return (
        bool(fields.get("is_error") or fields.get("isError"))
        or fields.get("status") == "error"
        or fields.get("outcome") in ("failed", "denied", "retried")
    )


def error_text(error: Any) -> str:
    return as_text(error.get("message", error) if isinstance(error, dict) else error)


def _code(block: Block) -> Iterator[Piece]:
    yield Call(ToolCall("code_execution", as_text(block.get("code"))))


def _code_result(block: Block) -> Iterator[Piece]:
    failed = block.get("outcome") not in (None, "OUTCOME_OK")
    yield Result(as_text(block.get("output")), block["outcome"] if failed else "")


def _invocation(block: Block) -> Iterator[Piece]:
    """The AI SDK's interface keeps a call and its result in one part, whose type names the tool."""
    fields = {"toolName": _kind(block)[0].removeprefix("tool-")} | (block.get("toolInvocation") or block)
    yield call_in(fields)
    if first(fields, ("output", "result", "errorText")) is not None:
        yield from _result(fields | {"error": fields.get("errorText")})


def _inner(key: str) -> _Read:
    def read(block: Block) -> Iterator[Piece]:
        inner = block.get(key)
        return pieces(inner if isinstance(inner, list) else [inner])

    return read


def _each(read: _Read, kinds: str) -> dict[str, _Read]:
    return dict.fromkeys(kinds.split(), read)


_SHAPES = {
    **_each(_thought, "thinking redacted_thinking reasoning reasoning_text reasoning_content thought think"),
    **_each(_thought, "text_reasoning redacted-reasoning"),
    **_each(_call, "tool_call tool-call toolCall function_call server_tool_call builtin-tool-call"),
    **_each(_call, "invalid_tool_call tool_call_chunk custom_tool_call"),
    **_each(_result, "tool_call_response tool-result toolResult tool-return builtin-tool-return"),
    **_each(_result, "function_response function_result function_call_output server_tool_call_response"),
    **_each(_invocation, "tool-invocation dynamic-tool"),
    "executable_code": _code,
    "code_execution_result": _code_result,
    "non_standard": _inner("value"),
    "cited": _inner("content"),
    "guarded": _inner("text"),
}
_KEYED = {
    **dict.fromkeys(["functionCall", "function_call", "toolUse"], "tool_call"),
    **dict.fromkeys(["functionResponse", "function_response", "toolResult"], "tool_result"),
    **dict.fromkeys(["executableCode", "executable_code"], "executable_code"),
    **dict.fromkeys(["codeExecutionResult", "code_execution_result"], "code_execution_result"),
    **dict.fromkeys(["inlineData", "inline_data", "fileData", "file_data"], "blob"),
    **{name: name for name in ("image", "audio", "video", "document", "cachePoint")},
    "reasoningContent": "reasoning",
    "citationsContent": "cited",
    "guardContent": "guarded",
}
_OPAQUE = {"data", "compaction", "cachePoint", "step-start"}
"""State that a provider wants back, and marks that hold no one's words."""


@lru_cache(maxsize=256)
def _reader(kind: str) -> _Read | None:
    if kind in _SHAPES:
        return _SHAPES[kind]
    # Anthropic has a type for each tool that it runs, and the AI SDK one for each tool.
    if kind.endswith("tool_use"):
        return _call
    if kind.endswith("tool_result"):
        return _result
    return _invocation if kind.startswith("tool-") else None
