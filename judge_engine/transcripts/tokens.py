"""How many tokens a text may take, without knowing the judge's tokenizer."""

from string import ascii_lowercase, digits

_CHEAP, _DIGITS = (ascii_lowercase + " ").encode(), digits.encode()


def estimate_tokens(text: str) -> int:
    """¼ for each lower-case letter or space, 1⅝ for a digit, 1⅛ for any other byte; at most the UTF-8 size.

    Tokenizers merge the letters of words, but may spend a token on each symbol, each byte of a rare script,
    each digit and the space before it. The estimate only counts bytes, so removing text never raises it.
    """
    data = text.encode(errors="replace")
    dense = data.translate(None, _CHEAP)
    eighths = 2 * len(data) + 11 * len(dense) - 4 * len(dense.translate(None, _DIGITS))
    return min(len(data), (eighths + 7) // 8)


def is_within(text: str, max_tokens: int) -> bool:
    """Whether the estimate is at most `max_tokens`. Most texts are too short to need it."""
    return 4 * len(text) <= max_tokens or estimate_tokens(text) <= max_tokens
