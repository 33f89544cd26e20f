"""Token counts from the text alone, for a server that reports none or reads only part of a prompt."""

import re

from judge_engine.providers.records import Request, Usage
from judge_engine.transcripts.vision import image_tokens

_TOKEN = re.compile(
    r"(?:[A-Z]|(?<![a-z]))[a-z]{1,9}|[a-z]{1,4}|[A-Z]{1,3}|\d{1,3}|[!-/:-@\[-`{-~]{1,2}|\s{2,16}|[^\x00-\x7f]"
)
_UNMERGED = re.compile(r"[^\w\s]?[^\W\d]+|\d{1,3}|[^\w\s]+")
"""Words, groups of digits and runs of marks. Tokenizers split a text there first, and never merge across."""
_FRAMING_TOKENS = 8
_SMALLEST_CONTEXT = 1024


def likely_tokens(text: str) -> int:
    """Within 15% of OpenAI's tokenizers on agents' logs, prose and code, and 45% on Japanese or base64."""
    return _TOKEN.subn("", text)[1]


def likely_input(model: str, request: Request) -> int:
    images = sum(image_tokens(model, image) for _, image in request.images)
    return _FRAMING_TOKENS + likely_tokens(request.system) + likely_tokens(request.text) + images


def prompt_tokens(usage: Usage) -> int:
    return usage.input + usage.cache_read + usage.cache_write


def was_truncated(request: Request, usage: Usage | None, context_tokens: int | None) -> bool:
    """Whether the server dropped part of the prompt. `context_tokens` is the context that it tells of.

    A prompt and a reply that exceed the context were not in it together. If none is told, the sign is a
    count that no tokenizer could make of the prompt.
    """
    if usage is None:
        return context_tokens is not None and context_tokens < _fewest_tokens(request)
    read = prompt_tokens(usage)
    if context_tokens and read <= context_tokens < read + usage.output:
        return True
    # A count below any real context is a placeholder. The second test only saves splitting most prompts.
    if read < _SMALLEST_CONTEXT or (read.bit_count() > 1 and 5 * read > len(request.text)):
        return False
    return read < _fewest_tokens(request)


def _fewest_tokens(request: Request) -> float:
    return 0.9 * _UNMERGED.subn("", request.system + request.text)[1]
