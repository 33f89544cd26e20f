"""Which of a transcript's images a judge can be sent, and how much of a request each takes.

The limits are Anthropic's ("Vision"), which are the tightest of the vendors'.
"""

from collections.abc import Sequence

from judge_engine.engine.calls import Judge
from judge_engine.providers.registry import takes_images
from judge_engine.transcripts import records, vision

_MAX_BYTES, _MAX_SIDE = 5 * 2**20 * 3 // 4, 8000
"""Of one image: 5 MB as base64."""
_REQUEST_BYTES = 20_000_000
"""As base64, this leaves room for the text in a request of 32 MB."""
_MANY, _FEW, _SIDE_AMONG_MANY = 100, 20, 2000
"""A request takes 100 images, or 20 if any has a side of over 2,000 pixels."""


def is_sendable(image: records.Image, judge: Judge) -> bool:
    """Any other stays a placeholder, since the provider would refuse the whole request."""
    if not takes_images(judge.settings) or len(image.data) > _MAX_BYTES or _side(image) > _MAX_SIDE:
        return False
    return judge.prompt_room is None or 2 * _tokens(image, judge) <= judge.prompt_room


def weights(images: Sequence[records.Image], judge: Judge) -> list[tuple[int, float]]:
    """Each image's tokens, and its share of what one request may carry."""
    most = _FEW if any(_side(image) > _SIDE_AMONG_MANY for image in images) else _MANY
    return [(_tokens(image, judge), max(1 / most, len(image.data) / _REQUEST_BYTES)) for image in images]


def _tokens(image: records.Image, judge: Judge) -> int:
    return vision.image_tokens(judge.settings.model, vision.Image(image.media_type, image.data))


def _side(image: records.Image) -> int:
    return max(vision.sides(image.data))
