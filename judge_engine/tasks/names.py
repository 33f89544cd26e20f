"""When two spellings name one model."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import date
from functools import cache

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_DATES = (
    r"(?<![\d.])(?P<year>20\d\d)-?(?P<month>0[1-9]|1[0-2])-?[0-3]\d(?!\d)",
    rf"\b(?P<month>{'|'.join(_MONTHS)})[a-z]* (?P<year>20\d\d)\b",
    r"(?<=[-_ ])(?P<year>)(?P<month>0[1-9]|1[0-2])-?[0-3]\d\b",
    r"(?<=[-_ ])(?P<year>2[3-9])(?P<month>0[1-9]|1[0-2])\b",
)
_QUALIFIERS = {
    *("preview", "beta", "exp", "experimental", "latest"),
    *("instruct", "it", "chat", "reasoning", "hf", "meta"),
}
"""Words that one list gives and another omits. Others, such as `mini` or `pro`, mark another model."""
_SHORTEST_WORD = 4


@dataclass(frozen=True, slots=True)
class Match:
    listed: str
    """The name in the list."""
    certain: bool
    """The names differ only in case, punctuation, order or a provider, or in a date that agrees."""


def is_slip(one: str, other: str) -> bool:
    """Alike but for case, punctuation, a provider's prefix, or one letter of a long word.

    A further word or another number makes a sibling, as `gemini-2.5-flash-lite` is of `gemini-2.5-flash`.
    """
    ours, theirs = _words(one), _words(other)
    if "".join(ours) == "".join(theirs):
        return True
    changed = [pair for pair in zip(ours, theirs, strict=False) if pair[0] != pair[1]]
    if len(ours) != len(theirs) or len(changed) != 1:
        return False
    written, meant = map(_without_a_letter, changed[0])
    return bool(written & meant)


def match_names(models: Iterable[str], listed: Mapping[str, date | None]) -> dict[str, Match]:
    """The likeliest entry for each model that has one, in a list of names and release dates."""
    families: defaultdict[tuple[str, ...], list[_Name]] = defaultdict(list)
    for name, released in listed.items():
        entry = _Name.of(name, released)
        families[entry.family].append(entry)
    matches = {}
    for model in models:
        own = _Name.of(model)
        if model in listed:
            matches[model] = Match(model, certain=True)
        elif entries := [entry for entry in families[own.family] if not own.contradicts(entry)]:
            same = [entry for entry in entries if own.is_same(entry)]
            best = max(same or entries, key=lambda entry: (own.words == entry.words, entry.month or (0, 0)))
            matches[model] = Match(best.text, certain=len(same) == 1)
    return matches


@dataclass(frozen=True, slots=True)
class _Name:
    text: str
    words: tuple[str, ...]
    """Without the date. Sorted, since `Claude 3.5 Haiku` is also `claude-haiku-3-5`."""
    family: tuple[str, ...]
    """The same without qualifiers, or what stands in brackets."""
    month: tuple[int, int] | None
    """The year, 0 if it is not given, and the month: from the name or else of the release."""
    dated: bool
    """Whether the name itself has a date."""

    @classmethod
    def of(cls, text: str, released: date | None = None) -> "_Name":
        rest, month = text.casefold(), None if released is None else (released.year, released.month)
        if found := next(filter(None, (re.search(pattern, rest) for pattern in _DATES)), None):
            number = int(found["month"]) if found["month"].isdigit() else _MONTHS.index(found["month"]) + 1
            month = 2000 + int(found["year"][-2:]) if found["year"] else 0, number
            rest = f"{rest[: found.start()]} {rest[found.end() :]}"
        bare = _parts(re.sub(r"\((hosted|thinking|high|medium|low)\b.*?\)", "", rest))
        family = tuple(word for word in bare if word not in _QUALIFIERS)
        return cls(text, _parts(rest), family, month, dated=bool(found))

    def is_same(self, entry: "_Name") -> bool:
        return self.words == entry.words and (self._same_month(entry) if self.dated else not entry.dated)

    def contradicts(self, entry: "_Name") -> bool:
        return self.dated and entry.dated and not self._same_month(entry)

    def _same_month(self, entry: "_Name") -> bool:
        if not (self.month and entry.month):
            return False
        (year, month), (its_year, its_month) = self.month, entry.month
        return month == its_month and (year == its_year or not (year and its_year))


def _parts(name: str) -> tuple[str, ...]:
    """The words in alphabetical order, then the numbers in their own."""
    words = _words(name)
    return *sorted(filter(str.isalpha, words)), *(word for word in words if not word.isalpha())


@cache
def _words(name: str) -> list[str]:
    return re.findall(r"[^\W\d_]+|\d+|\+", name.casefold().rpartition("/")[2])


def _without_a_letter(word: str) -> set[str]:
    """Two words share one of these if a letter was added, changed or moved."""
    if not word.isalpha() or len(word) < _SHORTEST_WORD:
        return set()
    return {word, *(word[:place] + word[place + 1 :] for place in range(len(word)))}
