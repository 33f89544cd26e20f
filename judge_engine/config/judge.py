"""A `[judges.NAME]` table of the study file."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import (
    ConfigDict,
    Field,
    JsonValue,
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
    field_validator,
    model_validator,
)

from judge_engine.config.effects import Affects, Table

USUAL_CAP = 4096
"""The tokens that a prompt leaves for the reply, unless `max_output_tokens` is set."""

_VARIABLE = re.compile(r"[A-Z_][A-Z0-9_]*|[A-Za-z_][A-Za-z0-9_]{,23}")
_SECRET_NAME = re.compile(r"(?:^|[-_])(?:(?:api)?key|token|secret|password|auth|authorization|cookie)$", re.I)
_HEADER_NAME = re.compile(r"[A-Za-z0-9_.-]+")

_RESERVED_FIELDS = {
    "model": "set `model`",
    **dict.fromkeys(("max_tokens", "max_completion_tokens", "max_output_tokens"), "set `max_output_tokens`"),
    **dict.fromkeys(("messages", "input"), "the prompt goes there"),
    **dict.fromkeys(("n", "background", "encoding_format"), "its replies could not be read"),
    "stream": "set `stream`",
    "api_key": "name an environment variable in `api_key_env`",
}
_ONLY_FOR = {
    "file": ("recorded",),
    "api_version": ("azure",),
    "region": ("bedrock", "vertex"),
    "project": ("vertex",),
}
_REQUIRED = {
    "recorded": ("file",),
    "azure": ("model", "base_url"),
    "bedrock": ("model", "region"),
    "vertex": ("model", "region", "project"),
}


class Price(Table):
    """Dollars per million tokens."""

    input: Annotated[NonNegativeFloat, Affects.SPEED]
    """For the prompt."""
    output: Annotated[NonNegativeFloat, Affects.SPEED]
    """For the reply, reasoning included."""
    cache_read: Annotated[NonNegativeFloat | None, Affects.SPEED] = None
    """For tokens read from the provider's prompt cache. The same as `input` when left out."""
    cache_write: Annotated[NonNegativeFloat | None, Affects.SPEED] = None
    """For tokens written to that cache. 1.25 times `input` when left out."""


class JudgeSettings(Table):
    """One judge: who answers, through which API, and within what limits."""

    model_config = ConfigDict(hide_input_in_errors=True)

    provider: Annotated[str, Affects.REPLY]
    """`openai` (or compatible), `anthropic`, `azure`, `bedrock`, `vertex`, `simulated`, `recorded`."""
    model: Annotated[str, Affects.REPLY] = ""
    """The provider's name for the model. Required, except by `recorded`."""
    file: Annotated[Path | None, Affects.DATA] = None
    """The table of rankings that a `recorded` judge reads."""
    base_url: Annotated[str | None, Affects.REPLY] = None
    """Another endpoint than the vendor's."""
    api: Annotated[Literal["chat", "responses", "embeddings"], Affects.REPLY] = "chat"
    """Which of OpenAI's APIs to call: `chat` or `responses`."""
    api_key_env: Annotated[str | None, Affects.SPEED] = None
    """The environment variable that holds the key."""
    requests_per_minute: Annotated[PositiveFloat | None, Affects.SPEED] = None
    """The limit on requests. Learned from headers and 429s when left out."""
    tokens_per_minute: Annotated[PositiveFloat | None, Affects.SPEED] = None
    """The limit on tokens. Learned from headers and 429s when left out."""
    concurrency: Annotated[PositiveInt | None, Affects.SPEED] = None
    """The calls in flight. When left out, it follows the limits, the server's speed and the budget."""
    max_attempts: Annotated[PositiveInt, Affects.SPEED] = 10
    """Tries of one call before a passing fault counts as a failure."""
    batch: Annotated[bool, Affects.SPEED] = False
    """Use the provider's batch API, at half the price."""
    max_output_tokens: Annotated[PositiveInt | None, Affects.SPEED] = None
    """The cap on one reply, reasoning included. When left out, from 4,096 to 32,000, as replies need."""
    accepted_models: Annotated[tuple[str, ...], Affects.EXTENT] = ()
    """The answering models that count as this judge, behind a gateway. When left out, only the first seen."""
    context_tokens: Annotated[PositiveInt | None, Affects.PROMPT] = None
    """The most tokens in prompt and reply together. From the genai-prices package when left out."""
    price: Annotated[Price | None, Affects.SPEED] = None
    """Dollars per million tokens, by class. From genai-prices when left out."""
    temperature: Annotated[NonNegativeFloat | None, Affects.REPLY] = None
    """The sampling temperature. Sent only when set."""
    reasoning_effort: Annotated[str | None, Affects.REPLY] = None
    """How much the model reasons, in the provider's words, such as `low`. Sent only when set."""
    images: Annotated[bool | None, Affects.PROMPT] = None
    """Whether the model takes images. When left out, it is known from the model's name, or else false."""
    timeout_s: Annotated[PositiveFloat, Affects.SPEED] = 600
    """The longest wait for a reply, in seconds. One that keeps arriving may take six times as long."""
    stream: Annotated[bool, Affects.SPEED] = True
    """Ask for replies as streams, which a gateway does not drop as idle."""
    extra_body: Annotated[dict[str, JsonValue], Affects.REPLY] = {}
    """More fields for every request's body. They are merged in one level deep."""
    extra_headers: Annotated[dict[str, str], Affects.REPLY] = {}
    """More headers for every request."""
    extra_headers_env: Annotated[dict[str, str], Affects.SPEED] = {}
    """Secret headers: each one's name, and the environment variable that holds its value."""
    api_version: Annotated[str | None, Affects.REPLY] = None
    """The version of Azure's dated API. Its v1 API is used when this is left out."""
    region: Annotated[str | None, Affects.REPLY] = Field(default=None, pattern=r"^[a-z0-9-]+$")
    """The region of Bedrock or Vertex."""
    project: Annotated[str | None, Affects.REPLY] = None
    """The Google Cloud project of Vertex."""

    @property
    def reply_room(self) -> int:
        return self.max_output_tokens or USUAL_CAP

    @model_validator(mode="before")
    @classmethod
    def _refuse_keys(cls, table: Any) -> Any:
        for name in table if isinstance(table, dict) else ():
            if _SECRET_NAME.search(str(name)):
                raise ValueError(
                    f"`{name}` is not read from a study file. "
                    "Put the key in an environment variable, and name that in `api_key_env`."
                )
        return table

    @field_validator("base_url")
    @classmethod
    def _check_url(cls, url: str | None) -> str | None:
        if url is None:
            return None
        try:
            parts = urlsplit(url)
            valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            valid = False
        if not valid or re.search(r"\s", url):
            raise ValueError("must be a URL such as http://127.0.0.1:8000/v1")
        if "@" in parts.netloc or parts.query or parts.fragment:
            raise ValueError(
                "may hold no user name, password or query. Use `api_key_env` or `extra_headers_env`."
            )
        return parts._replace(netloc=parts.netloc.lower()).geturl().rstrip("/")

    @field_validator("api_key_env", "extra_headers_env")
    @classmethod
    def _check_variables(cls, given: str | dict[str, str] | None) -> str | dict[str, str] | None:
        for name in given.values() if isinstance(given, dict) else [given]:
            if name is not None and not _VARIABLE.fullmatch(name):
                raise ValueError(
                    "takes the name of an environment variable, such as JUDGE_KEY, and not its value"
                )
        return given

    @field_validator("extra_body")
    @classmethod
    def _check_body(cls, body: dict[str, JsonValue]) -> dict[str, JsonValue]:
        for name in body.keys() & _RESERVED_FIELDS:
            raise ValueError(f"may not hold `{name}`: {_RESERVED_FIELDS[name]}")
        return body

    @model_validator(mode="after")
    def _check_headers(self) -> Self:
        if not all(map(_HEADER_NAME.fullmatch, self.extra_headers | self.extra_headers_env)):
            raise ValueError("A header's name may hold only letters, digits and dashes.")
        for name, value in self.extra_headers.items():
            if _SECRET_NAME.search(name):
                raise ValueError(f"The header `{name}` holds a credential. Give it by `extra_headers_env`.")
            if not (value.isascii() and value.isprintable()):
                raise ValueError(f"The header `{name}` must be one line of ASCII.")
        return self

    @model_validator(mode="after")
    def _check_provider(self) -> Self:
        for name in _REQUIRED.get(self.provider, ("model",)):
            if not getattr(self, name):
                raise ValueError(f"A judge with provider {self.provider!r} needs `{name}`.")
        for name, providers in _ONLY_FOR.items():
            if getattr(self, name) is not None and self.provider not in providers:
                raise ValueError(
                    f"`{name}` is only for provider {' or '.join(map(repr, providers))}. Remove it."
                )
        if self.api != "chat" and self.provider in ("anthropic", "bedrock", "vertex"):
            raise ValueError(f"Provider {self.provider!r} has only the Messages API. Remove `api`.")
        if self.api != "embeddings" and self.reply_room >= (self.context_tokens or float("inf")):
            raise ValueError(
                f"`max_output_tokens` ({self.reply_room}) leaves no room for a prompt in "
                f"`context_tokens` ({self.context_tokens}). Lower it."
            )
        return self
