"""The messages in what was sent to a model and in what came back, wherever an API or a tracer puts them."""

from contextlib import suppress
from typing import Any

from judge_engine.transcripts.blocks import as_text
from judge_engine.transcripts.decoding import decode
from judge_engine.transcripts.messages import Turn, is_message
from judge_engine.transcripts.readers.responses import replies

INSTRUCTIONS = ("system", "instructions", "system_instruction", "systemInstruction")
_PROMPTS = ("messages", "input", "contents", "prompt")


def parsed(value: Any) -> Any:
    """The object or list that a string holds as JSON. Anything else is returned as it is."""
    if isinstance(value, str) and value.lstrip().startswith(("[", "{")):
        with suppress(ValueError):
            return decode(value)
    return value


def sent(payload: Any) -> list[Turn]:
    """The turns of a request. One that holds no messages is shown whole, as the user's."""
    match request := parsed(payload):
        case None | "" | []:
            return []
        case [list(batch)] if is_conversation(batch):
            return batch
        case list() if is_conversation(request):
            return request
        case dict() if is_message(request):
            return [request]
        case dict() if key := next((key for key in _PROMPTS if request.get(key)), None):
            if not isinstance(payload, str) or "model" in request or is_conversation(request[key]):
                return instructions(request) + sent(request[key])
        case [{"parts": _}, *_]:  # Gemini lets the user's role go unsaid.
            return [{"role": "user"} | turn for turn in request]
    return [{"role": "user", "content": as_text(payload)}]


def instructions(request: Turn) -> list[Turn]:
    config = request.get("config")
    fields = request | (config if isinstance(config, dict) else {})
    return [{"role": "system", "content": parsed(fields[key])} for key in INSTRUCTIONS if fields.get(key)]


def received(payload: Any) -> list[Turn]:
    """The turns of a response, or of its first choice. One that holds no messages is the reply itself."""
    match response := parsed(payload):
        case None | "" | []:
            return []
        case dict() if is_conversation(turns := replies(response)):
            return list(turns)
        case {"object": "response", "output": list(items)}:
            return items
        case {"generations": [[{"message": dict(turn)}, *_], *_]}:
            return [turn]
        case {"generations": [[{"text": str(text)}, *_], *_]}:
            return [{"role": "assistant", "content": text}]
        case {"content": {"role": _} as turn} | [{"message": {"role": _} as turn}, *_]:
            return [turn]
        case dict() if _is_reply(response):
            return [response]
        case list() if any(map(_is_reply, response)):
            return response
        case [{"toolName": _} | {"function": {"name": _}}, *_] | {
            "type": "function",
            "function": {"name": _},
        }:
            return [{"role": "assistant", "tool_calls": response}]
        case {"tool_calls": list()}:
            return [{"role": "assistant"} | response]
        case [{"type": "text" | "thinking" | "tool_use"}, *_] if not isinstance(payload, str):
            return [{"role": "assistant", "content": response}]
    return [{"role": "assistant", "content": as_text(payload)}]


def is_conversation(value: Any) -> bool:
    return isinstance(value, list) and any(map(is_message, value))


def _is_reply(value: Any) -> bool:
    """A model may itself write JSON that has a `role`, such as a person's job."""
    return is_message(value) and as_text(value.get("role")).lower() in ("", "assistant", "model", "ai")
