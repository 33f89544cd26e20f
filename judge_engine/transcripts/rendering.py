"""The text that a judge reads: the task once, and each model's work on it."""

import re
from string import ascii_uppercase

from msgspec import Struct

from judge_engine.transcripts.cuts import cut_to_fit
from judge_engine.transcripts.masking import mask, mask_credentials
from judge_engine.transcripts.parts import LABELS, Part, blocks, join, opening_length, size, split
from judge_engine.transcripts.records import Transcript
from judge_engine.transcripts.views import FULL, View

_FORGED_LABEL = re.compile(
    rf"\[(?<![^\n]\[)(?={'|'.join(re.escape(label[1:]) for label in LABELS.values())})"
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
    parts = [
        Part(part.block, part.kind, _shown(part, transcript.model, task))
        for part in view.base(split(blocks(transcript.messages, whole=whole)))
    ]
    if own_task := _own_task(transcript, task, shown_task):
        parts.insert(0, Part(-1, "own_task", _quote_labels(mask_credentials(own_task))))
    full_chars = size(parts)
    fitted = parts if max_tokens is None else cut_to_fit(parts, max_tokens)
    cut_chars = 0 if fitted is parts else full_chars - size(fitted)
    shown = view.apply(fitted)
    if view.has_gaps and max_tokens is not None:
        shown = cut_to_fit(shown, max_tokens)  # An ellipsis can outweigh the few letters that it replaces.
    content_chars = size([part for part in shown if part.kind != "own_task"])
    return Rendered(join(shown), cut_chars, full_chars, content_chars)


def _shown(part: Part, model: str, task: str) -> str:
    return _quote_labels(mask_credentials(part.text) if part.kind == "task" else mask(part.text, model, task))


def _quote_labels(text: str) -> str:
    """A model that writes one of our labels must not pass its own words off as a tool's or the user's."""
    return _FORGED_LABEL.sub(r"\\[", text) if "[" in text else text


def _task(transcript: Transcript) -> str:
    opening = transcript.messages[: opening_length(transcript.messages)]
    text = "\n\n".join([message.text for message in opening if message.role == "user"])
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
        own.pop(), shared.pop()
    same = (mine.split() == theirs.split() for mine, theirs in zip(own, shared, strict=False))
    start = next((index for index, equal in enumerate(same) if not equal), len(shared))
    return "\n".join(own[start:])
