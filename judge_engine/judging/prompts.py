"""A prompt asks for one kind of judgment. It holds the template, the question, and how the answer is read."""

from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import msgspec

from judge_engine.config.rubric import CriterionSettings, RubricSettings
from judge_engine.errors import InputError
from judge_engine.judging import quotes, verdicts
from judge_engine.judging.portfolios import NotesReader
from judge_engine.judging.questions import LABELS, Choice, Criterion, Question, Ranking, Rubric, Verdict
from judge_engine.judging.replies import plain
from judge_engine.judging.requests import ReplyReader
from judge_engine.judging.templates import Template, built_in, shows_transcript
from judge_engine.judging.texts import seal
from judge_engine.runs.schema import PART, Frame, lone_criterion
from judge_engine.transcripts.masking import mask_credentials
from judge_engine.transcripts.records import Transcript

Values = tuple[tuple[str, str], ...]
"""Placeholders, and what fills them."""

BARE_CHARS = 20
"""A shorter transcript is a bare answer."""

_SIZES: dict[str, int] = {"absolute": 1, "rubric": 1, "notes": 1, "pairwise": 2, "listwise": 3}


DECISION = "decision"
_WHERE_TO_QUOTE = {
    False: "Write each on a line of its own that starts with `QUOTE: `.",
    True: f"List them in the field `{quotes.FIELD}`.",
}


class Step(NamedTuple):
    """A request on the way through a long transcript, which covers parts `first` to `last`."""

    name: str
    """`PART`, `MERGE` or `DECISION`."""
    first: int
    last: int
    parts: int


class VerdictReader:
    """The `ReplyReader` for a choice, a ranking or a rubric."""

    def __init__(
        self,
        question: Question,
        convention: str = "last_line",
        pattern: str | None = None,
        quoting: bool = False,
        provisional: bool = False,
    ) -> None:
        self._asked = question, convention, pattern, quoting, provisional
        self._read = verdicts.reader(question, convention, pattern)
        self._quoting, self._provisional = quoting, provisional

    def __call__(self, reply: str) -> Verdict | None:
        return self._read(quotes.without_quotes(reply) if self._quoting else reply)

    def __reduce__(self) -> tuple[object, ...]:
        return VerdictReader, self._asked

    def columns(self, verdict: Any) -> dict[str, object]:
        """Ranks by position are also put in words: `B > A`, or `A = B` for a tie."""
        if not isinstance(self._asked[0], Rubric):
            order = [label for _, label in sorted(zip(verdict, LABELS, strict=False))]
            return {"ranks": verdict, "verdict": (" = " if verdict == (1, 1) else " > ").join(order)}
        answers = [answer if isinstance(answer, str) else f"{answer:.15g}" for answer in verdict]
        if self._provisional:  # It has no answers, so that nothing can count it as a score.
            return {"verdict": f"provisional: {'; '.join(answers)}"}
        score = verdict[0] if len(verdict) == 1 and not isinstance(verdict[0], str) else None
        return {"score": score, "answers": answers, "verdict": "; ".join(answers)}


@dataclass(frozen=True, eq=False)
class Prompt:
    kind: str
    template: Template
    criteria: tuple[Criterion, ...] = ()
    convention: str = "last_line"
    pattern: str | None = None
    structured: bool = False
    correct_only: bool = False
    evidence: bool = False
    step: Step | None = None

    def __post_init__(self) -> None:
        self.template.require(_SIZES[self.kind])
        self.reader(_SIZES[self.kind])

    @cached_property
    def shows_one(self) -> bool:
        return _SIZES[self.kind] == 1

    @cached_property
    def whole(self) -> bool:
        """A prompt that does not state the task shows the transcripts' own opening messages."""
        return "task" not in self.template.placeholders

    @property
    def min_chars(self) -> int:
        """The shortest transcript worth comparing. Among correct ones, a bare answer tells nothing."""
        return BARE_CHARS if self.correct_only else 1

    @lru_cache(maxsize=256)  # noqa: B019 (prompts are few and small)
    def reader(self, size: int) -> ReplyReader:
        if self.kind == "notes":
            return NotesReader()
        provisional = self.step is not None and self.step.name != DECISION
        return VerdictReader(self.question(size), self.convention, self.pattern, self.evidence, provisional)

    @lru_cache(maxsize=256)  # noqa: B019
    def at(self, step: Step) -> "Prompt":
        return replace(self, step=step)

    def values(self, transcript: Transcript, task: str) -> Values:
        """What the template takes from an item's transcript."""
        return tuple(
            (name, task if name == "task" else self._field(transcript, name))
            for name in self.template.placeholders
            if name in ("task", "target") or name.startswith("metadata.")
        )

    def frame(self, size: int, values: Values) -> Frame:
        question, asides = self.question(size), self._asides
        form = "Answer in JSON." if self.structured else verdicts.instruction(question)
        filled = {name: seal(name, text) if name == "task" else text for name, text in values} | {
            "count": str(size),
            "outcomes": _outcomes(size, self.correct_only),
            "format": f"{asides}\n\n{form}" if asides else form,
        }
        stretches = self.template.around(size, filled)
        if asides and "format" not in self.template.placeholders:
            stretches[-1] += f"{asides}\n\nAfter that, give your answer in the form that is asked for above."
        schema = verdicts.schema(question) if self.structured else None
        return Frame(stretches, quotes.with_quotes(schema) if schema and self.evidence else schema)

    @cached_property
    def _asides(self) -> str:
        """The paragraphs that are added to the template: on reading in parts, and on quoting."""
        asides = [built_in(f"rubric_{self.step.name}").format(**self.step._asdict())] if self.step else []
        if self.evidence:
            source = " Take them from those that the notes quote." * bool(
                self.step and self.step.name != PART
            )
            asides.append(f"{built_in('rubric_evidence')}{source} {_WHERE_TO_QUOTE[self.structured]}")
        return "".join(f"\n\n{aside}" for aside in asides)

    def question(self, size: int) -> Question:
        if self.kind == "pairwise":
            # The built-in line offers no tie. Other teams' conventions often do.
            return Choice(ties="format" not in self.template.placeholders)
        return Ranking(size) if self.kind == "listwise" else Rubric(self.criteria)

    def _field(self, transcript: Transcript, name: str) -> str:
        value: object = {"target": transcript.target or None, "metadata": transcript.metadata}
        for key in name.split("."):
            value = value.get(key) if isinstance(value, dict) else None
        if value is None:
            raise InputError(
                f"{self.template.place} uses {{{name}}}, which {transcript.model}'s transcript of "
                f"{transcript.benchmark} {transcript.item_id} lacks. Add it to the log, or leave it out of "
                f"the prompt. That transcript's metadata has: {', '.join(transcript.metadata) or 'nothing'}."
            )
        return as_text(value)


def as_text(value: object) -> str:
    """A cell or a piece of metadata, as a judge is shown it."""
    return mask_credentials(
        value if isinstance(value, str) else msgspec.json.encode(value, enc_hook=str).decode()
    )


def capability_prompt(kind: str, *, correct_only: bool) -> Prompt:
    """The built-in question: how capable is the author?"""
    template = Template(built_in(kind), f"prompts/{kind}.md")
    return Prompt(kind, template, (Criterion("score", (1, 10)),), correct_only=correct_only)


def rubric_prompt(kind: str, rubric: RubricSettings) -> Prompt:
    """The team's own question, inside our prompt or as a whole prompt of theirs."""
    if kind != "rubric" and (rubric.criteria or rubric.trusted_labels or rubric.evidence or rubric.by):
        raise InputError(
            f"{kind} compares on one question, without criteria, trusted_labels, evidence or by. "
            f"Give [rubric] a prompt alone, or take {kind} out of [run] protocols."
        )
    convention = "json" if rubric.structured else rubric.verdict
    prompt = Prompt(
        *(kind, _template(kind, rubric), criteria_of(rubric), convention, rubric.pattern, rubric.structured),
        evidence=rubric.evidence,
    )
    if not (prompt.structured or prompt.pattern):
        _require_readable(prompt)
    return prompt


def criteria_of(rubric: RubricSettings) -> tuple[Criterion, ...]:
    asked = rubric.criteria or {lone_criterion(rubric.scale): rubric}
    return tuple(criterion_of(name, each) for name, each in asked.items())


def criterion_of(name: str, settings: CriterionSettings) -> Criterion:
    return Criterion(name, settings.scale, settings.labels or (None if settings.scale else ("yes", "no")))


def _template(kind: str, rubric: RubricSettings) -> Template:
    text, place = rubric.prompt, str(rubric.prompt_file or "[rubric] prompt")
    if rubric.prompt_file:
        try:
            text = rubric.prompt_file.read_text(encoding="utf-8-sig")
        except (OSError, UnicodeDecodeError) as error:
            raise InputError(f"Cannot read [rubric] prompt_file {place} as UTF-8 text: {error}") from None
    listed = "\n".join(f"{name}: {each.prompt}" for name, each in rubric.criteria.items() if each.prompt)
    if not shows_transcript(text):
        if not (question := f"{text.strip()}\n\n{listed}".strip()):
            raise InputError(f"{place} is empty, and no criterion has a prompt. Write the question there.")
        frame = built_in("rubric" if kind == "rubric" else "rubric_comparison")
        return Template(frame.replace("{rubric}", question), place)
    if listed and "{rubric}" not in text:
        raise InputError(f"{place} would hide the criteria's prompts. Put {{rubric}} where they belong.")
    return Template(text.replace("{rubric}", listed) if listed else text, place)


def _require_readable(prompt: Prompt) -> None:
    """Refuse a prompt that asks for one form of answer while another would be read."""
    template, last_line = prompt.template, prompt.convention == "last_line"
    if "format" in template.placeholders:
        if not last_line:
            raise InputError(
                f"{template.place} would ask for a last line, but replies would be read as "
                f"{prompt.convention!r}. Remove [rubric] verdict, or give a whole prompt, with "
                "{transcript}, that asks for that form."
            )
    elif last_line:
        for marker in verdicts.markers(prompt.question(_SIZES[prompt.kind])):
            if f"{marker}:".casefold() not in plain(template.text).casefold():
                raise InputError(
                    f"{template.place} does not ask for a last line `{marker}: …`. End it with {{format}}, "
                    "or name its own convention with [rubric] verdict or pattern (see docs/verdicts.md)."
                )


def _outcomes(size: int, correct_only: bool) -> str:
    if not correct_only:
        return "The result may be right or wrong." if size == 1 else "Their results may be right or wrong."
    return f"{({1: 'It', 2: 'Both'}).get(size, 'All')} reached a result that was marked correct."
