"""What the invented models write. Each line has exactly one word that the simulated judge counts."""

from typing import NamedTuple


class Lines(NamedTuple):
    """Two ways to fill one place in a transcript. They are about as long, so length carries no signal."""

    careful: tuple[str, ...]
    shaky: tuple[str, ...]


LINES = {
    "reasoning": Lines(
        careful=(
            "I should verify the smallest case before relying on the pattern.",
            "The shortcut is safe because each step keeps the invariant.",
            "Working backwards from the result confirms the last step.",
            "The boundary needs its own check, because the rule changes there.",
        ),
        shaky=(
            "I guess the pattern carries on, so I will not try the other cases.",
            "Maybe the shortcut works here? I am not sure, but I will use it.",
            "That last step is probably fine, although I cannot see why.",
            "Hmm, wait, the boundary might differ. Maybe it does not matter.",
        ),
    ),
    "messages": Lines(
        careful=(
            "I will verify this step before building on it.",
            "This follows because the earlier result is exact.",
            "A second method should confirm the value.",
        ),
        shaky=(
            "My best guess is that this step will do for now.",
            "This is probably close enough to carry on with.",
            "Maybe another attempt will show something.",
        ),
    ),
    "tool_calls": Lines(
        careful=("verify against a direct count", "confirm the edge cases too"),
        shaky=("maybe this one works instead", "first guess, edge cases later"),
    ),
    "tool_outputs": Lines(
        careful=("check: verified on all inputs", "check: both methods confirm it"),
        shaky=("warning: input probably unused", "warning: had to guess a type"),
    ),
}

SIGN_OFFS = {
    "alder": "Splendid",
    "birch": "Indeed",
    "cedar": "Voilà",
    "hazel": "Onward",
    "larch": "Cheers",
    "maple": "Sorted",
    "rowan": "Presto",
    "sorrel": "Lovely",
}
"""Each family of models, and the word with which it ends a transcript."""
