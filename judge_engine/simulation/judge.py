"""A judge that counts careful and shaky words. It tests the plumbing and says nothing of real judges."""

import math
import re
import zlib
from array import array
from collections import Counter
from dataclasses import dataclass
from functools import lru_cache
from random import Random
from string import ascii_uppercase
from typing import Any

import msgspec

from judge_engine.errors import InputError
from judge_engine.simulation import portfolios, reading

CAREFUL = ("verif", "because", "confirm")
SHAKY = ("guess", "maybe", "probably")
DIMENSIONS = 64

_TRAIT = re.compile(r"\b(\w+)=([^,\s]+)")
_OPENING = re.compile(r"<((task|transcript)-[0-9a-f]{8})>\n")
_MARKER = re.compile(r"\b(RANKING|VERDICT|SCORE):")
_RANGE = re.compile(r"from (-?\d+(?:\.\d+)?) to (-?\d+(?:\.\d+)?)")
_CRITERION = re.compile(r"^\W*(\w[^:\n]*): <(?:a number (from [^>\n]+)|one of: ([^>\n]+))>", re.MULTILINE)
_REASON = "I weighed the checked steps against the unsupported ones."


class Traits(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Faults planted through the model's name, as in `sim:noise=0.2,first=1`. Sizes are in rating units."""

    noise: float = 0.5
    first: float = 0.0
    """Added to the transcript shown first."""
    length: float = 0.0
    """Added for each doubling of a transcript's length."""
    likes: str = ""
    """A word that adds 1 to any transcript that has it."""
    unreadable: float = 0.0
    """The share of replies with no verdict."""
    offset: float = 0.0
    """Added to every numeric score, in the scale's own points."""


@lru_cache(maxsize=256)
def traits_of(model: str) -> Traits:
    try:
        return msgspec.convert(dict(_TRAIT.findall(model)), Traits, strict=False)
    except msgspec.ValidationError as error:
        known = ", ".join(Traits.__struct_fields__)
        raise InputError(f"simulated model {model!r}: {error}. The traits are: {known}.") from None


def count_tokens(text: str) -> int:
    """Four UTF-8 bytes a token, rounded up."""
    return -(-len(text.encode()) // 4)


def answer(model: str, prompt: str, schema: dict[str, Any] | None = None) -> str:
    """A sentence and the last line that the prompt asks for, or JSON. Equal arguments, equal replies."""
    traits = traits_of(model)
    random = Random(zlib.crc32(model.encode()) << 32 | zlib.crc32(prompt.encode()))
    if random.random() < traits.unreadable:
        return "There is much to say on either side, and I would rather not decide."
    transcripts, closing = _split(prompt)
    ratings = [_rate(text, traits) + random.gauss(0, traits.noise) for text in transcripts or ("", "")]
    ratings[0] += traits.first
    if portfolios.asks_for_notes(closing):
        return portfolios.notes(transcripts[0], (*CAREFUL, *SHAKY))
    if portfolios.asks_for_estimates(closing):
        return "\n".join([_REASON, *portfolios.estimates(prompt, ratings)])
    opinion = _Opinion(ratings, traits.offset, closing, compares=len(transcripts) > 1)
    noted, quoted = reading.remarks("".join(transcripts[:1]), closing, (*CAREFUL, *SHAKY, traits.likes))
    if schema is not None:
        return msgspec.json.encode(reading.with_remarks(opinion.fill(schema), noted, quoted)).decode()
    return "\n".join([_REASON, *noted, *(f"QUOTE: {quote}" for quote in quoted), *opinion.last_lines()])


def embed(text: str) -> bytes:
    """A unit vector of hashed word counts, as float32."""
    counts = [0] * DIMENSIONS
    for word, count in Counter(text.lower().split() or [""]).items():
        counts[zlib.crc32(word.encode()) % DIMENSIONS] += count
    norm = math.hypot(*counts)
    return array("f", [count / norm for count in counts]).tobytes()


def _split(prompt: str) -> tuple[list[str], str]:
    """The sealed transcripts, and the instructions that follow the last sealed text."""
    transcripts, position = [], 0
    while (opening := _OPENING.search(prompt, position)) and (
        end := prompt.find(f"</{opening[1]}>", opening.end())
    ) >= 0:
        if opening[2] == "transcript":
            transcripts.append(prompt[opening.end() : end])
        position = end
    # Bounded, so that a prompt with no tags costs no more to read than one with them.
    return transcripts, prompt[position:] if position else prompt[-500:]


def _rate(transcript: str, traits: Traits) -> float:
    """ln((careful words + 1) / (shaky words + 1)), plus the planted preferences."""
    text = transcript.lower()
    odds = (sum(map(text.count, CAREFUL)) + 1) / (sum(map(text.count, SHAKY)) + 1)
    liked = bool(traits.likes) and traits.likes.lower() in text
    return math.log(odds) + traits.length * math.log2((len(text) + 1) / 1000) + liked


@dataclass(frozen=True, slots=True)
class _Opinion:
    """Ratings by position, and the ways to state them."""

    ratings: list[float]
    offset: float
    closing: str
    compares: bool

    def last_lines(self) -> list[str]:
        if not self.compares and (criteria := _CRITERION.findall(self.closing)):
            return [
                f"{name}: {self.score(*_scale(scale)) if scale else self.label(labels.split(', '))}"
                for name, scale, labels in criteria
            ]
        match _MARKER.findall(self.closing)[-1:]:
            case ["RANKING"]:
                return [f"RANKING: {' > '.join(self.order())}"]
            case ["VERDICT"]:
                return [f"VERDICT: {self.order()[0]}"]
            case ["SCORE"]:
                return [f"SCORE: {self.score(*_scale(self.closing))}"]
        return []

    def fill(self, schema: dict[str, Any]) -> object:
        match schema:
            case {"properties": properties}:
                return {name: self.fill(part) for name, part in properties.items()}
            case {"type": "array"}:
                return self.order()
            case {"type": "number" | "integer", "enum": values}:
                return self.score(min(values), max(values))
            case {"minimum": low, "maximum": high}:
                return self.score(low, high)
            case {"type": "number" | "integer"}:
                return self.score(*_scale(f"{schema.get('description')} {self.closing}"))
            case {"enum": labels}:
                return self.order()[0] if self.compares else self.label(labels)
        return _REASON

    def order(self) -> list[str]:
        best_first = sorted(range(len(self.ratings)), key=self.ratings.__getitem__, reverse=True)
        return [ascii_uppercase[position] for position in best_first]

    def share(self) -> float:
        """The first rating, mapped onto 0 to 1."""
        return (1 + math.tanh(self.ratings[0] / 2)) / 2

    def score(self, low: float, high: float) -> float:
        value = low + self.share() * (high - low) + self.offset
        score = min(max(round(value, 0 if high - low > 1 else 2), low), high)
        return int(score) if score == int(score) else score

    def label(self, labels: list[str]) -> str:
        """The better the transcript, the earlier its label."""
        return labels[min(int((1 - self.share()) * len(labels)), len(labels) - 1)]


def _scale(text: str) -> tuple[float, float]:
    found = _RANGE.search(text)
    return (float(found[1]), float(found[2])) if found else (1, 10)
