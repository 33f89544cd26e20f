"""The text that a judge reads: the task once, and each model's work on it."""

import re
from collections.abc import Callable
from itertools import accumulate, groupby
from string import ascii_uppercase

from msgspec import Struct
from msgspec.structs import replace

from judge_engine.transcripts.cuts import cut_to_fit
from judge_engine.transcripts.marks import mark_images
from judge_engine.transcripts.masking import mask, mask_credentials, mask_greeting
from judge_engine.transcripts.parts import LABELS, SUB_AGENT_LABEL, Part, join, opening_length, size, split
from judge_engine.transcripts.records import Image, Transcript
from judge_engine.transcripts.tokens import is_within
from judge_engine.transcripts.views import FULL, View

_BOUNDARY = "\n\0\n"  # No part holds a NUL, and no masking rule reads past this.
_BATCH_CHARS = 1 << 20
_NOT_IN_A_NAME = re.compile(r"[\s\[\]:\0]+")
_FORGED_LABEL = re.compile(
    rf"\[(?<![^\n]\[)(?={'|'.join(re.escape(label[1:]) for label in (*LABELS.values(), SUB_AGENT_LABEL))})"
)


class Rendered(Struct, frozen=True, gc=False):
    text: str
    cut_chars: int
    """Characters cut from the full view to fit the judge's context."""
    full_chars: int
    """Characters of the full view before any cut, without labels."""
    content_chars: int
    """Characters of the transcript in `text`, without labels, marks or a restated task."""


def statement(transcript: Transcript) -> str:
    """The task: the user's opening messages, and the options unless those already list them."""
    return mask_credentials(_task(transcript))


def render(
    transcript: Transcript,
    view: View = FULL,
    *,
    max_tokens: int | None = None,
    whole: bool = False,
    shown_task: str | None = None,
) -> Rendered:
    """Mask the transcript, cut it to `max_tokens`, and then take the view.

    `whole` keeps the system and opening messages. `shown_task` is the statement that the judge reads above
    this transcript: lines that this model saw otherwise, such as shuffled options, are put first. Without
    it, the options always are.
    """
    task = _task(transcript)
    parts = _masked(view.base(split(transcript.messages, whole=whole)), transcript.model, task)
    if own_task := _own_task(transcript, task, shown_task):
        own_task = _quote_labels(mask(own_task, transcript.model, shown_task or task))
        parts.insert(0, Part(-1, "own_task", own_task))
    full_chars = size(parts)
    if view.action == "full" and (max_tokens is None or full_chars <= 4 * max_tokens):
        text = join(parts)
        if max_tokens is None or is_within(text, max_tokens):  # The usual case.
            return Rendered(text, 0, full_chars, full_chars - len(own_task))
    if max_tokens is not None:
        parts = cut_to_fit(parts, max_tokens)
    cut_chars = full_chars - size(parts)
    parts = view.apply(parts)
    if view.has_gaps and max_tokens is not None:
        parts = cut_to_fit(parts, max_tokens)  # An ellipsis can outweigh the few letters that it replaces.
    return Rendered(join(parts), cut_chars, full_chars, size(p for p in parts if p.kind != "own_task"))


def marked_parts(
    transcript: Transcript, view: View, *, whole: bool, sends: Callable[[Image], bool]
) -> tuple[list[Part], list[Image]]:
    """What `view` is a view of, masked and uncut, with a mark for each picture that `sends` accepts."""
    messages = [
        replace(m, images=tuple(filter(sends, m.images))) if m.images else m for m in transcript.messages
    ]
    messages, pictures = mark_images(messages)
    return _masked(view.base(split(messages, whole=whole)), transcript.model, _task(transcript)), pictures


def _masked(parts: list[Part], model: str, task: str) -> list[Part]:
    """Mask the parts before any cut can divide a secret, many in each pass. The task keeps its names."""
    if agents := {part.agent for part in parts if part.agent}:
        names = {
            name: _NOT_IN_A_NAME.sub(" ", mask(name, model, task)).strip()[:80] or "unnamed"
            for name in agents
        }
        parts = [replace(part, agent=names.get(part.agent, "")) for part in parts]
    if size(parts) <= _BATCH_CHARS:
        return _masked_together(parts, model, task)
    ends = accumulate(len(part.text) for part in parts)
    batches = groupby(parts, lambda _: next(ends) // _BATCH_CHARS)
    return [part for _, batch in batches for part in _masked_together(list(batch), model, task)]


def _masked_together(parts: list[Part], model: str, task: str) -> list[Part]:
    text = _BOUNDARY.join([part.text for part in parts])
    masked = _quote_labels(mask(text, model, task))
    if masked == text:
        return parts
    return [
        replace(
            part,
            text=_quote_labels(mask_credentials(mask_greeting(part.text))) if part.kind == "task" else new,
        )
        for part, new in zip(parts, masked.split(_BOUNDARY), strict=True)
    ]


def _quote_labels(text: str) -> str:
    """A model that writes one of our labels must not pass its own words off as a tool's or the user's."""
    return _FORGED_LABEL.sub(r"\\[", text) if "[" in text else text


def _task(transcript: Transcript) -> str:
    opening = transcript.messages[: opening_length(transcript.messages)]
    text = "\n\n".join([mask_greeting(message.text) for message in opening if message.role == "user"])
    if transcript.options and not _lists_options(text, transcript.options):
        return f"{text}\n\n{_options(transcript)}".lstrip("\n")
    return text


def _lists_options(text: str, options: tuple[str, ...]) -> bool:
    """Whether each option follows a label such as `B)` or `2.`; a bare "4" could be part of the question."""
    return all(any(f"{end} {option}" in text for end in ").:]") for option in options)


def _options(transcript: Transcript) -> str:
    options = transcript.options
    labels = ascii_uppercase if len(options) <= len(ascii_uppercase) else range(1, len(options) + 1)
    return "\n".join(f"{label}) {option}" for label, option in zip(labels, options, strict=False))


def _own_task(transcript: Transcript, task: str, shown_task: str | None) -> str:
    if shown_task is None:
        return _options(transcript) if transcript.options else ""
    if task == shown_task:
        return ""
    own, shared = (
        [line for line in map(str.strip, text.splitlines()) if line]
        for text in (mask_credentials(task), shown_task)
    )
    # From the first line that differs to the last, so that a reordering is shown in full.
    while own and shared and own[-1].split() == shared[-1].split():
        del own[-1], shared[-1]
    same = (mine.split() == theirs.split() for mine, theirs in zip(own, shared, strict=False))
    start = next((index for index, equal in enumerate(same) if not equal), len(shared))
    return "\n".join(own[start:])
