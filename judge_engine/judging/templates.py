"""Prompt templates. Their `{placeholders}` are filled once, so users' text is never read as a template."""

import re
from collections.abc import Collection, Mapping
from functools import cache
from importlib.resources import files
from string import ascii_uppercase

from judge_engine.errors import InputError, suggest

_VALUES = ("task", "target", "count", "outcomes", "format")
_TRANSCRIPTS = ("transcripts", "transcript", "transcript_a", "transcript_b")
# The names that published judge prompts use, so that those work unchanged.
_ALIASES = {
    **dict.fromkeys(("question", "instruction", "input", "prompt"), "task"),
    **dict.fromkeys(("reference", "ref_answer_1", "reference_answer", "expected_answer"), "target"),
    **{
        f"{word}{theirs}": f"transcript{ours}"
        for word in ("answer", "response", "output")
        for theirs, ours in (("", ""), ("_a", "_a"), ("_b", "_b"), ("_1", "_a"), ("_2", "_b"))
    },
}


@cache
def built_in(name: str) -> str:
    return (files("judge_engine.prompts") / f"{name}.md").read_text(encoding="utf-8").strip()


def shows_transcript(text: str) -> bool:
    """Whether `text` is a whole template, rather than a question to put into one."""
    return any(name in _TRANSCRIPTS for name in split(text)[1])


class Template:
    """A checked template. `place` says where it was written, for messages."""

    def __init__(self, text: str, place: str) -> None:
        self.text = text
        self.place = place
        self._literals, self.placeholders = split(text)
        for name in self.placeholders:
            if name not in _VALUES + _TRANSCRIPTS and not name.startswith("metadata."):
                raise InputError(
                    f"{place}: {{{name}}} is not a placeholder. {suggest(name, _VALUES + _TRANSCRIPTS)} "
                    f"For a transcript's own field write {{metadata.{name}}}; for plain text, \\{{{name}}}."
                )

    def require(self, size: int) -> None:
        """Refuse a template that cannot show `size` transcripts, each once and in order."""
        fitting = [["transcripts"]]
        fitting += {1: [["transcript"]], 2: [["transcript_a", "transcript_b"]]}.get(size, [])
        if [name for name in self.placeholders if name in _TRANSCRIPTS] not in fitting:
            ways = " or ".join(" then ".join(f"{{{name}}}" for name in way) for way in fitting)
            raise InputError(f"{self.place}: to show {size} transcript(s), the prompt needs {ways}, once.")

    def around(self, size: int, values: Mapping[str, str]) -> list[str]:
        """The `size + 1` stretches of text before, between and after the transcripts."""
        stretches = [self._literals[0]]
        for name, literal in zip(self.placeholders, self._literals[1:], strict=True):
            if name == "transcripts":
                for position, label in enumerate(ascii_uppercase[:size]):
                    stretches[-1] += "\n\n" * (position > 0) + f"Transcript {label}:\n"
                    stretches.append("")
            elif name in _TRANSCRIPTS:
                stretches.append("")
            else:
                stretches[-1] += values[name]
            stretches[-1] += literal
        return stretches


def split(text: str, own: Collection[str] | None = None) -> tuple[list[str], list[str]]:
    """The literal stretches of a template, and the placeholders between them.

    `own` are names to look for in place of ours, whatever characters they hold.
    """
    word = "|".join([*map(re.escape, filter(None, own or ())), r"[A-Za-z_][\w.]*"])
    placeholder = re.compile(rf"\\(\{{)|\{{\{{\s*({word})\s*\}}\}}|\{{({word})\}}")
    literals, names, end = [""], [], 0
    for found in placeholder.finditer(text):
        literals[-1] += text[end : found.start()] + (found[1] or "")
        end = found.end()
        if name := found[2] or found[3]:
            names.append(_ALIASES.get(name, name) if own is None else name)
            literals.append("")
    literals[-1] += text[end:]
    return literals, names
