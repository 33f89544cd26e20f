"""The context that a server says it runs a model with, which may be far less than the model's own."""

from functools import partial
from typing import TYPE_CHECKING, Any

import anyio

if TYPE_CHECKING:
    from judge_engine.providers.connection import Connection

_PATIENCE_S = 3
_LOADING_S = 120


async def ask_context(connection: "Connection", url: str, model: str) -> int | None:
    """This sends no text. Ollama tells only while the model is loaded, as it is just after a reply."""
    with anyio.move_on_after(_PATIENCE_S):
        for path, read in (("/api/ps", _ollama), ("/v1/models", _vllm), ("/props", _llama_cpp)):
            if tokens := await connection.ask(url.removesuffix("/v1") + path, partial(read, model)):
                return tokens
    return None


async def load_model(connection: "Connection", url: str, model: str) -> None:
    """If the server is Ollama, have it load the model, which a request without a prompt does."""
    root = url.removesuffix("/v1")
    with anyio.move_on_after(_PATIENCE_S) as patience:
        if await connection.ask(f"{root}/api/ps", lambda told: isinstance(told["models"], list)):
            patience.deadline += _LOADING_S
            await connection.ask(f"{root}/api/generate", bool, {"model": model})


def _ollama(model: str, told: Any) -> int | None:
    names = model.lower(), f"{model.lower()}:latest"
    return next(
        (int(each["context_length"]) for each in told["models"] if str(each["name"]).lower() in names), None
    )


def _vllm(model: str, told: Any) -> int | None:
    return next((int(each["max_model_len"]) for each in told["data"] if each["id"] == model), None)


def _llama_cpp(_model: str, told: Any) -> int:
    return int(told["default_generation_settings"]["n_ctx"])
