"""Providers by the name that a study file gives them."""

from collections.abc import Callable

from judge_engine.config.judge import JudgeSettings
from judge_engine.errors import InputError, suggest
from judge_engine.providers.endpoints import ENDPOINTS
from judge_engine.providers.hosted import Hosted
from judge_engine.providers.records import Provider
from judge_engine.providers.simulated import Simulated
from judge_engine.transcripts import vision

Factory = Callable[[JudgeSettings], Provider]

_FACTORIES: dict[str, Factory] = {"simulated": Simulated, **dict.fromkeys(ENDPOINTS, Hosted)}


def register_provider(name: str, factory: Factory) -> None:
    """Let `provider = name` in a study file call `factory` with that judge's settings.

    Their `max_output_tokens` is always a number.
    """
    _FACTORIES[name] = lambda settings: factory(
        settings.model_copy(update={"max_output_tokens": settings.reply_room})
    )


def make_provider(settings: JudgeSettings) -> Provider:
    """This sends nothing and needs no key."""
    if settings.provider not in _FACTORIES:
        known = [*_FACTORIES, "recorded"]
        raise InputError(
            f"Unknown provider {settings.provider!r}. {suggest(settings.provider, known)} "
            'For any OpenAI-compatible server, use provider = "openai" with its base_url.'
        )
    provider = _FACTORIES[settings.provider](settings)
    if settings.batch and not hasattr(provider, "batches"):
        raise InputError(f"Provider {settings.provider!r} cannot send batches. Remove `batch = true`.")
    return provider


def takes_images(settings: JudgeSettings) -> bool:
    """A plug-in provider is sent none unless its judge says so: it may never look at `Request.images`."""
    if settings.images is not None:
        return settings.images
    hosted = settings.provider in ENDPOINTS
    return settings.provider == "simulated" or (hosted and vision.takes_images(settings.model))


def obstacle(provider: Provider) -> str | None:
    """What would keep this provider from sending, such as a missing key, and the remedy."""
    try:
        if hasattr(provider, "check"):
            provider.check()
    except InputError as error:
        return str(error)
    return None
