"""Which models are of a judge's own family."""

import re
from collections.abc import Iterable

import polars as pl

_LINES = {
    "gpt": r"gpt|\bo[134]\b",
    "claude": r"claude|\b(opus|sonnet|haiku)\b",
    "gemini": r"gemini|gemma",
    "deepseek": r"deepseek",
    "qwen": r"qwen|qwq",
    "llama": r"llama",
    "mistral": r"(mis|mix|minis|magis|codes|devs)tral",
}


def kin(judge_model: str, names: Iterable[str], models: pl.DataFrame | None) -> set[str]:
    """Those of `names` in the judge's family: by the table's `family` column, or else by their names."""
    stated = {} if models is None else dict(models.select("model", "family").drop_nulls().rows())
    guess = _guess(judge_model)
    if judge_model in stated:
        families = {stated[judge_model]}
    else:
        families = {family for name, family in stated.items() if guess in (_guess(name), family.casefold())}
    return {name for name in names if (stated[name] in families if name in stated else _guess(name) == guess)}


def _guess(name: str) -> str:
    """A well-known line of models, or else the first word after any provider's prefix."""
    name = name.casefold().rpartition("/")[2]
    known = (line for line, pattern in _LINES.items() if re.search(pattern, name))
    return next(known, re.split(r"[\W\d_]", name)[0] or name)
