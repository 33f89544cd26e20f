"""Errors meant for the user. Each message names the place and the remedy; anything else is a bug."""

from collections.abc import Iterable
from difflib import get_close_matches


class JudgeEngineError(Exception):
    """The work could not be finished. The CLI prints the message and exits with 1."""


class InputError(JudgeEngineError):
    """A file, setting or argument is wrong. The CLI prints the message and exits with 2."""


class NotComputableError(InputError):
    """The data cannot support this task or variant. A study reports the reason and finishes the others."""


class MissingExtraError(InputError):
    """A feature needs an optional part of the install."""

    def __init__(self, feature: str, extra: str) -> None:
        super().__init__(
            f"{feature} needs the '{extra}' extra. Add it to what you installed, "
            f'as in: pip install ".[{extra}]"'
        )


def suggest(word: str, known: Iterable[str]) -> str:
    """A sentence that offers the known word nearest to a misspelt one, or else lists some of them."""
    choices = sorted(known)
    if nearest := get_close_matches(word, choices, n=1):
        return f"Did you mean {nearest[0]!r}?"
    return f"Choose from: {', '.join(choices[:20])}{', …' if len(choices) > 20 else ''}."
