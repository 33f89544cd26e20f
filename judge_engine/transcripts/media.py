"""Media that a log embeds. They become placeholders in the text, and pictures are kept beside it.

Readers leave a picture in the text as a data URI. `without_media` then lifts it out, together with any that
a tool printed, when the transcript is stored. No address is ever opened.
"""

import binascii
import re
from base64 import b64decode, b64encode
from hashlib import sha256
from string import ascii_letters, digits

from msgspec.structs import replace

from judge_engine.transcripts.records import Image, Message, ToolCall

IMAGE = "[image]"

# How each kind of file starts in base64. WebP and WAV share RIFF's start.
_STARTS = {
    **dict.fromkeys(["iVBORw0KGg", "/9j/", "R0lGOD", "UklGR"], IMAGE),
    **dict.fromkeys(["SUQzA", "SUQzB", "T2dnUw", "ZkxhQw"], "[audio]"),  # MP3, Ogg, FLAC
    **dict.fromkeys(["GkXfo", *(f"AAAA{size}GZ0eX" for size in "FGHI")], "[video]"),  # WebM, MP4
    "JVBERi0": "[document]",
}
_SIGNATURES = {
    "image/png": re.compile(rb"\x89PNG"),
    "image/jpeg": re.compile(rb"\xff\xd8\xff"),
    "image/gif": re.compile(rb"GIF8"),
    "image/webp": re.compile(rb"RIFF....WEBP", re.DOTALL),
}
_CUES = [cue.encode() for cue in ("base64", *_STARTS)]
_SHORTEST = 48
"""Less base64 than this holds no picture. It is an example in code or prose."""
_IS_DIGIT = bytes(chr(byte) in ascii_letters + digits + "+/\\" for byte in range(256))
_RUN = b"\1" * _SHORTEST
_DIGIT, _BREAK = "[A-Za-z0-9+/]", r"(?:\r?\n|(?:\\+r)?\\+n)"
_WRAPPED = rf"(?:{_DIGIT}{{60,76}}+{_BREAK}){{2,}}+(?:{_DIGIT}{{1,76}}+=*+(?=[\r\n\\\"']|\Z))?"
_UNBROKEN = rf"(?=(?:{_DIGIT}|\\/){{{_SHORTEST}}})(?:{_DIGIT}++|\\/)++=*+"
_ENCODED = re.compile(
    r"(?:data:(?P<type>image|audio|video|font|application)\\?/(?P<subtype>[\w.+-]{1,80})(?:;[\w=.-]{1,80}){0,3}?;base64,"
    rf"|(?:(?<!{_DIGIT})|(?<=\\n))(?=(?P<start>{'|'.join(_STARTS)})))(?P<data>{_WRAPPED}|{_UNBROKEN})"
)
_NOT_DATA = re.compile(rf"{_BREAK}|\\")
_PLACEHOLDER = re.compile(r"\[(?:image|audio|video|document|file)\](?<![\w\])]\[image\])(?<![\w\])]\[file\])")


def inline_image(data: object) -> str:
    """What a reader puts in the text for a picture, given as a data URI, base64 or bytes, or by address."""
    if isinstance(data, bytes):
        data = b64encode(data).decode()
    if not isinstance(data, str):
        return IMAGE
    encoded = data.partition(";base64,")[2] if data.startswith("data:") else data
    # Google's SDK writes the alphabet that is safe in a URL.
    encoded = "".join(encoded.split()).replace("-", "+").replace("_", "/")
    is_picture = encoded.startswith(tuple(_STARTS)) and re.fullmatch(_UNBROKEN, encoded)
    return f"data:image/png;base64,{encoded}" if is_picture else IMAGE


def may_hold_media(packed: bytes) -> bool:
    """Ordinary text has no long run of base64's digits, and one pass shows that."""
    return _RUN in packed.translate(_IS_DIGIT) and any(cue in packed for cue in _CUES)


def count_placeholders(text: str) -> int:
    return len(_PLACEHOLDER.findall(text))


def without_media(message: Message) -> Message:
    """The turn with a placeholder for all that is encoded in it, and the pictures of its text in `images`."""
    text, images = (message.text, message.images) if message.images else _lift(message.text)
    return replace(
        message,
        text=text,
        images=images,
        reasoning=with_placeholders(message.reasoning),
        error=with_placeholders(message.error),
        tool_calls=tuple(ToolCall(c.name, with_placeholders(c.arguments)) for c in message.tool_calls),
    )


def with_placeholders(text: str) -> str:
    return _lift(text)[0]


def _lift(text: str) -> tuple[str, tuple[Image, ...]]:
    if not text or not any(cue in text for cue in ("base64", *_STARTS)):
        return text, ()
    images, removed = [], 0

    def placeholder(found: re.Match[str]) -> str:
        nonlocal removed
        data = _decoded(found["data"])
        media_type = next((name for name, start in _SIGNATURES.items() if start.match(data)), None)
        if media_type:
            images.append(Image(found.start() - removed, media_type, sha256(data).hexdigest(), data))
            shown = IMAGE
        elif found["start"]:
            shown = "[audio]" if data[8:12] == b"WAVE" else _STARTS[found["start"]]
        elif found["type"] in ("image", "audio", "video"):
            shown = f"[{found['type']}]"
        else:
            shown = "[document]" if found["subtype"] == "pdf" else "[file]"
        removed += found.end() - found.start() - len(shown)
        return shown

    return _ENCODED.sub(placeholder, text), tuple(images)


def _decoded(encoded: str) -> bytes:
    """Nothing where the data was cut short, as a judge would refuse the picture."""
    try:
        return b64decode(_NOT_DATA.sub("", encoded) if "\\" in encoded else encoded)
    except binascii.Error:
        return b""
