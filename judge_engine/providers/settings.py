"""A `[judges.NAME]` table of the study file."""

from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, NonNegativeFloat, PositiveFloat, PositiveInt


class Price(BaseModel):
    """Dollars per million tokens."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    input: NonNegativeFloat
    output: NonNegativeFloat
    cache_read: NonNegativeFloat | None = None
    cache_write: NonNegativeFloat | None = None


class JudgeSettings(BaseModel):
    """One judge: who answers, through which API, and within what limits."""

    model_config = ConfigDict(extra="forbid", frozen=True, use_attribute_docstrings=True)

    provider: str
    """`openai` (also any compatible server), `anthropic`, `simulated` or `recorded`."""
    model: str = ""
    """The provider's name for the model. Required, except by `recorded`."""
    file: Path | None = None
    """The table of rankings that a `recorded` judge reads."""
    base_url: str | None = None
    """Another endpoint than the vendor's."""
    api: Literal["chat", "responses", "embeddings"] = "chat"
    """Which of OpenAI's APIs to call."""
    api_key_env: str | None = None
    """The environment variable that holds the key."""
    requests_per_minute: PositiveFloat | None = None
    """Learned from headers when left out."""
    tokens_per_minute: PositiveFloat | None = None
    """Learned from headers when left out."""
    concurrency: PositiveInt = 64
    """A ceiling on calls sent and not yet stored."""
    max_attempts: PositiveInt = 5
    """Tries of one call before a passing fault counts as a failure."""
    batch: bool = False
    """Use the provider's batch API, at half the price."""
    max_output_tokens: PositiveInt = 4096
    """The cap on one reply, reasoning included."""
    context_tokens: PositiveInt | None = None
    """From genai-prices when left out."""
    price: Price | None = None
    """Dollars per million tokens, by class. From genai-prices when left out."""
    temperature: NonNegativeFloat | None = None
    """Sent only when set."""
    reasoning_effort: str | None = None
    """Sent only when set."""
    extra_body: dict[str, Any] = {}
    """More fields for every request's body."""
