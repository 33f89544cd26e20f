"""A model's version, from its name as a vendor, a cloud, a gateway or a deployment spells it."""

import re

Version = tuple[int, int]

_CLAUDE = re.compile(r"claude-(?:[a-z]+-)?v?(\d)(?!\d)(?:[-.](\d)(?!\d))?", re.IGNORECASE)
_GPT = re.compile(r"gpt-?(\d)(?!\d)(?:(?:\.|[-_](?=\d(?:[-_]|$)))(\d+))?", re.IGNORECASE)


def claude_version(model: str) -> Version:
    """(4, 6) for us.anthropic.claude-opus-4-6-v1, and (0, 0) if the name shows none."""
    return _version(_CLAUDE, model)


def gpt_version(model: str) -> Version:
    """(5, 6) for prod-GPT-5-6, and (0, 0) if the name shows none."""
    return _version(_GPT, model)


def _version(pattern: re.Pattern[str], model: str) -> Version:
    found = pattern.search(model)
    return (int(found[1]), int(found[2] or 0)) if found else (0, 0)
