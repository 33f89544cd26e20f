"""The plain form of Chat Completions, which most logs have, and which msgspec checks faster than tables can.

A message with any other field or content does not fit, and its list is read by the tables of `messages`.
"""

from typing import Any

from msgspec import Struct, ValidationError, convert, field

from judge_engine.transcripts.blocks import Call
from judge_engine.transcripts.records import ToolCall


class _Call(Call, frozen=True, forbid_unknown_fields=True):
    call: ToolCall = field(name="function")
    type: str = ""


class _Turn(Struct, tag_field="role", forbid_unknown_fields=True, gc=False):
    content: str | None = None


class System(_Turn, tag="system"):
    pass


class User(_Turn, tag="user"):
    pass


class Assistant(_Turn, tag="assistant"):
    reasoning_content: str | None = None
    tool_calls: tuple[_Call, ...] | None = None
    # OpenAI's SDK writes these into every reply.
    annotations: Any = None
    refusal: None = None
    function_call: None = None
    audio: None = None


class Tool(_Turn, tag="tool"):
    tool_call_id: str | None = None
    name: str | None = None


Plain = System | User | Assistant | Tool


class _Chat(Struct, array_like=True, gc=False):
    """A struct, since msgspec works out a bare list's type again on each call."""

    turns: list[Plain]


def as_plain(turns: list[Any]) -> list[Plain] | None:
    try:
        return convert([turns], _Chat).turns
    except ValidationError:
        return None
