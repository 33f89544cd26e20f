"""What makes two judges the same judge, and so lets one use the other's stored replies."""

import msgspec

from judge_engine.config.effects import Affects
from judge_engine.config.judge import USUAL_CAP, JudgeSettings

_IN_THE_URL = {"base_url", "region", "project"}
_SAMPLING = {"temperature", "reasoning_effort"}


def identity(settings: JudgeSettings, url: str | None, cap: int = USUAL_CAP) -> str:
    """Canonical JSON of the settings that affect a reply, where they differ from their defaults.

    The output cap is not one of them. Release 0.1.0 included it, so its default stays as a constant, and
    another `cap` gives the identity under which that release stored the replies of a judge with that cap.
    """
    embeds = settings.api == "embeddings"
    names = settings.affecting(Affects.REPLY) - _IN_THE_URL - (_SAMPLING if embeds else set())
    chosen = settings.model_dump(include=names, exclude_defaults=True)
    chosen |= {"max_output_tokens": 0 if embeds else cap} | ({"url": url} if url else {})
    return msgspec.json.encode(chosen, order="sorted").decode()
