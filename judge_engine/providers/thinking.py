"""Whether a model thinks before it answers, which makes its replies thousands of tokens long."""

import re

from judge_engine.config.judge import JudgeSettings
from judge_engine.providers.names import claude_version, gpt_version

HIGHEST_CAP = 32_000
"""The output cap when none is set. OpenAI advises 25,000, and every Claude that thinks takes this."""

_THINKERS = re.compile(r"\bo[134]\b|gpt-oss|reasoner|thinking|\br1\b|qwq|gemini-(2\.5|[3-9])", re.IGNORECASE)


def thinks(settings: JudgeSettings) -> bool | None:
    """None if neither the settings nor the model's name tell."""
    if settings.api == "embeddings":
        return False
    if settings.reasoning_effort:
        return settings.reasoning_effort not in ("none", "minimal")
    if isinstance(thinking := settings.extra_body.get("thinking"), dict):
        return thinking.get("type") != "disabled"
    if _THINKERS.search(settings.model):
        return True
    generation = max(claude_version(settings.model), gpt_version(settings.model))[0]
    return generation >= 5 if generation else None
