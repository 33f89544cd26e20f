"""A private character stands for each picture, so that masks, cuts and views carry it along with the text."""

import re
from collections.abc import Sequence

from msgspec.structs import replace

from judge_engine.transcripts.media import IMAGE
from judge_engine.transcripts.records import Image, Message, ToolCall

_FIRST_MARK = 0xF0000
MARKS = "\U000f0000-\U0010ffff"
_MARK = re.compile(f"[{MARKS}]")


def mark_images(messages: Sequence[Message]) -> tuple[list[Message], list[Image]]:
    """The turns with a mark for each picture, and the pictures by their numbers."""
    images: list[Image] = []
    if not any(message.images for message in messages):
        return list(messages), images

    def unmarked(text: str) -> str:
        return _MARK.sub("\ufffd", text)

    marked = []
    for message in messages:
        pieces, done, text = [], 0, unmarked(message.text)
        for image in message.images:
            pieces += [text[done : image.at], chr(_FIRST_MARK + len(images))]
            done = image.at + len(IMAGE)
            images.append(image)
        marked.append(
            replace(
                message,
                text="".join([*pieces, text[done:]]),
                reasoning=unmarked(message.reasoning),
                error=unmarked(message.error),
                tool_calls=tuple(ToolCall(*map(unmarked, (c.name, c.arguments))) for c in message.tool_calls),
            )
        )
    return marked, images


def without_marks(marked: str, count: int) -> tuple[str, list[tuple[int, int]]]:
    """Text made from the turns of `mark_images` with its placeholders back.

    Also where each of the `count` pictures that are left in it starts, and its number.
    """
    if not count:
        return marked, []
    placed: list[tuple[int, int]] = []

    def placeholder(found: re.Match[str]) -> str:
        if (number := ord(found[0]) - _FIRST_MARK) >= count:
            return found[0]
        placed.append((found.start() + len(placed) * (len(IMAGE) - 1), number))
        return IMAGE

    return _MARK.sub(placeholder, marked), placed
