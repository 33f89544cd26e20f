"""The body of a response from a model's API, where a log has kept it whole."""

from typing import Any


def replies(response: dict[str, Any]) -> Any:
    """Its turns: the output items, or the first choice."""
    match response:
        case (
            {"choices": [{"message": message}, *_]}
            | {"candidates": [{"content": message}, *_]}  # Gemini
            | {"output": {"message": message}}  # Bedrock
            | {"message": {"role": _} as message}  # Ollama, Cohere
        ):
            return [message]
        case {"choices": [{"text": text}, *_]}:
            return [{"role": "assistant", "content": text}]
    return response.get("output") or []


def bills_reasoning(response: object) -> bool:
    match response:
        case {
            "usage": {"completion_tokens_details": dict(details)} | {"output_tokens_details": dict(details)}
        }:
            return bool(details.get("reasoning_tokens"))
    return False
