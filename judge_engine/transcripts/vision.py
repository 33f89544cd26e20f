"""Images as models take them: which models do, and for how many tokens.

The rules are those of OpenAI's "Images and vision" at `detail = "high"`, and of Anthropic's "Vision".
"""

import re
from collections.abc import Callable
from functools import partial
from io import BytesIO
from math import ceil, floor, sqrt

from msgspec import Struct

MEDIA_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")
"""What every vendor accepts."""

_SEES = re.compile(
    r"claude-(?!2|v\d|instant)|gpt-(4o|4\.\d|4-turbo|[5-9])|(^|/)o[134](-|$)|gemini|gemma-?[34]"
    r"|llama-?4|llava|pixtral|vision|[-\d]vl\b",
    re.IGNORECASE,
)
_BLIND = re.compile(r"o[13]-mini|-(audio|realtime|search)|(o1|turbo)-preview|gemma-?3[-:](1b|270m)", re.I)
_UNKNOWN_SIDES = 8000, 8000
_CLAUDE_BLOCK_TOKENS = 3


class Image(Struct, frozen=True, gc=False):
    media_type: str
    """One of `MEDIA_TYPES`."""
    data: bytes
    """The file's bytes, and not their base64."""


def takes_images(model: str) -> bool:
    """Whether the name is that of a model which is known to."""
    return bool(_SEES.search(model)) and not _BLIND.search(model)


def image_tokens(model: str, image: Image) -> int:
    """The input tokens that it is billed as. Where the model or the size is unknown, this errs high."""
    rule = next(rule for models, rule in _RULES.items() if re.search(models, model, re.IGNORECASE))
    return rule(*sides(image.data))


def sides(data: bytes) -> tuple[int, int]:
    """The width and height in pixels, or the largest that a vendor takes if the file does not tell."""
    import imagesize

    found = imagesize.get(BytesIO(data))
    return found if min(found) > 0 else _UNKNOWN_SIDES


def _tiles(base: int, each: int, width: float, height: float) -> int:
    scale = min(1, 2048 / max(width, height), 768 / min(width, height))
    return base + each * _squares(width * scale, height * scale, 512)


def _patches(most: int, multiplier: float, width: float, height: float) -> int:
    if _squares(width, height, 32) > most:
        scale = sqrt(32**2 * most / (width * height))
        across = width * scale / 32, height * scale / 32
        scale *= min(max(1, floor(round(count, 6))) / count for count in across)
        width, height = width * scale, height * scale
    return ceil(round(multiplier * min(most, _squares(width, height, 32)), 6))


def _claude(longest: int, most: int, width: float, height: float) -> int:
    scale = min(1, longest / max(width, height))
    return _CLAUDE_BLOCK_TOKENS + min(most, _squares(width * scale, height * scale, 28))


def _squares(width: float, height: float, side: int) -> int:
    return ceil(max(1, round(width)) / side) * ceil(max(1, round(height)) / side)


_RULES: dict[str, Callable[[int, int], int]] = {
    r"claude-(3|\w+-4(-[0-6])?(?!-?\d\b))": partial(_claude, 1568, 1568),
    r"claude": partial(_claude, 2576, 4784),
    r"gpt-4o-mini": partial(_tiles, 2833, 5667),
    r"gpt-(4\.1|5(\.[1-4])?)-(codex-)?mini": partial(_patches, 1536, 1.62),
    r"gpt-(4\.1|5(\.[1-4])?)-nano": partial(_patches, 1536, 2.46),
    r"o4-mini": partial(_patches, 1536, 1.72),
    r"gpt-4": partial(_tiles, 85, 170),
    r"gpt-5(\.1)?(?![.\d])": partial(_tiles, 70, 140),
    r"(^|/)o[13]\b": partial(_tiles, 75, 150),
    r"gpt-[5-9]": partial(_patches, 2500, 1.2),
    # Qwen's rule, which is the dearest of the common open models' for a large image.
    r"": lambda width, height: min(16_384, max(256, _squares(width, height, 28))),
}
