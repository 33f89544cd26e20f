"""Shorten a transcript that is too long for the judge: tool outputs first, then the middle."""

from collections import Counter
from collections.abc import Callable
from itertools import groupby

from judge_engine.transcripts.parts import Kind, Part, Span, join, size, slices
from judge_engine.transcripts.tokens import is_within

MIN_OUTPUT_CHARS = 400
"""A tool's output keeps this much, enough to show whether the call worked, before the middle is cut."""

_MARK = "\n[… {:,} characters cut …]\n"
_WORTH_CUTTING = 100  # A shorter stretch can cost fewer tokens than its mark.


def cut_to_fit(parts: list[Part], max_tokens: int) -> list[Part]:
    """Parts whose joined text is within `max_tokens`. Empty if there is no room even for the marks."""

    def fits(candidate: list[Part]) -> bool:
        # By the estimate no token is over four characters, so most that is too long need not be joined.
        return size(candidate) <= 4 * max_tokens and is_within(join(candidate), max_tokens)

    if fits(parts):
        return parts
    total = size(parts)
    shortest_outputs = _output_spans(parts, MIN_OUTPUT_CHARS)

    def with_outputs_of(chars: int) -> list[Part]:
        return _cut(parts, _output_spans(parts, chars))

    def with_ends_of(chars: int) -> list[Part]:
        # The ending holds the answer, so it gets two thirds of the room.
        middle = (chars // 3, total - (chars - chars // 3))
        return _cut(parts, _merge([*shortest_outputs, middle]))

    longest = min(max(len(part.text) for part in parts), 4 * max_tokens) if parts else 0
    return (
        (shortest_outputs and _largest(with_outputs_of, fits, MIN_OUTPUT_CHARS, longest))
        or _largest(with_ends_of, fits, 0, total if shortest_outputs else min(total, 4 * max_tokens))
        or []
    )


def _largest(
    shorten: Callable[[int], list[Part]], fits: Callable[[list[Part]], bool], low: int, high: int
) -> list[Part] | None:
    """The shortening that keeps most and still fits, to within 2%, by bisection."""
    best = shorten(low)
    if not fits(best):
        return None
    while high - low > 1 + low // 50:
        middle = (low + high) // 2
        if fits(candidate := shorten(middle)):
            best, low = candidate, middle
        else:
            high = middle
    return best


def _output_spans(parts: list[Part], chars: int) -> list[Span]:
    """What to cut so that each tool output keeps `chars` characters, half from each end."""
    spans, end = [], 0
    for part in parts:
        if not part.is_mark:
            start, end = end, end + len(part.text)
            if part.kind in ("output", "error") and end - start > chars + _WORTH_CUTTING:
                spans.append((start + chars // 2, end - chars // 2))
    return spans


def _merge(spans: list[Span]) -> list[Span]:
    merged: list[Span] = []
    for start, end in sorted(spans):
        if merged and start <= merged[-1][1]:
            merged[-1] = (merged[-1][0], max(end, merged[-1][1]))
        else:
            merged.append((start, end))
    return merged


def _cut(parts: list[Part], spans: list[Span]) -> list[Part]:
    """Mark each span once for each kind of text in it, so that a view removes a channel with its marks."""
    kept: list[Part] = []
    for span, pieces in groupby(slices(parts, spans), key=lambda piece: piece[1]):
        if span is None:
            kept += (part for part, _ in pieces)
            continue
        chars: Counter[Kind] = Counter()
        firsts: dict[Kind, Part] = {}
        for part, _ in pieces:
            if not part.is_mark:
                chars[part.kind] += len(part.text)
                firsts.setdefault(part.kind, part)
        kept += (firsts[kind].mark(_MARK.format(n)) for kind, n in chars.items())
    return kept
