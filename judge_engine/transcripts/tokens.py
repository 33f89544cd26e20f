"""How many tokens a text may take, without knowing the judge's tokenizer."""

from string import ascii_lowercase

_CHEAP = (ascii_lowercase + " ").encode()


def estimate_tokens(text: str) -> int:
    """A quarter of a token for each lower-case letter or space, and 1⅛ for every other UTF-8 byte.

    Tokenizers merge the letters of words, but may spend a token on each digit, symbol or byte of a rare
    script. Because the estimate is a sum over bytes, removing text never raises it.
    """
    data = text.encode(errors="replace")
    return (2 * len(data) + 7 * len(data.translate(None, _CHEAP)) + 7) // 8
