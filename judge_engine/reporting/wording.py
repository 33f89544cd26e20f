"""The report's vocabulary, for a reader who has not seen the manual."""

import re
from collections.abc import Iterable, Sequence
from decimal import Decimal
from math import floor, log10, sqrt

import polars as pl

from judge_engine.runs.schema import CHOSEN, FULL

PROTOCOLS = {
    "baseline": "Guesses the references' mean for every model. The yardstick.",
    "best_reference": "Guesses that every model equals the best reference.",
    "time_trend": "Extends the references' trend over release dates.",
    "accuracy": "Uses only the share of easy items that a model solved. It needs no judge.",
    "features": "Uses counts such as length and tool calls. It needs no judge.",
    "features_paper": "Counted features as published, with no limit on how far one can pull.",
    "embeddings": "Uses embeddings of the transcripts.",
    "absolute": "The judge rates one transcript at a time.",
    "absolute_z": "The same ratings, standardised within each item.",
    "pairwise": "The judge picks the better of two transcripts.",
    "pairwise_paper": "Pairs, with the published estimator.",
    "pairwise_pinned": "Pairs, with the references held at their known capability.",
    "listwise": "The judge ranks several transcripts at once.",
    "portfolio": "The judge estimates each model from several attempts, beside models of known capability.",
    "combined": "Weighs the available signals by how well each tracks the references.",
    "chosen": "Of several judges, the one that predicts the references best.",
    "ensemble": "The mean of all the judges' predictions.",
}
BASELINES = ("baseline", "best_reference", "time_trend")

FAILURES = {
    "unreadable": "The reply held no verdict in the form asked for.",
    "cut_off": "The reply reached the limit on output before its verdict.",
    "refused": "The judge declined to answer.",
    "policy": "The provider's policy blocked the request.",
    "overflow": "The request did not fit the judge's context.",
    "too_large": "The request was larger than the provider accepts.",
    "truncated_input": "The server read only part of the request.",
    "model_changed": "Another model answered than at the start of the run.",
    "bad_request": "The provider rejected the request.",
    "missing": "A batch came back without this reply.",
    **dict.fromkeys(("rate_limit", "overloaded"), "The provider was too busy at every try."),
    **dict.fromkeys(("server_error", "provider_error"), "The provider failed to answer."),
    **dict.fromkeys(("timeout", "connection"), "No reply arrived."),
    **dict.fromkeys(("billing", "authentication", "permission"), "The provider refused the account."),
}

SIGNIFICANT = "#.3g"
"""A format for figures whose size is not known beforehand."""

_QUESTION_CHARS = 300
_FOLDERS = re.compile(r"(?<![\w.:/])(?:~|[A-Za-z]:)?(?:[/\\]+[^/\\\n'\"]*[^\s/\\'\"])+[/\\](?=\S)")

SETUP = (
    pl.when(pl.col("judge") == "").then("protocol").otherwise(pl.format("{} ({})", "protocol", "judge"))
).alias("setup")
TASK = pl.concat_str("domain", "period", separator=" ").str.strip_chars().alias("task")
_ACTIONS = {"remove:": "Without ", "keep:": "Only ", "random:": "Random cut like ", "_": " "}
VIEW = pl.col("variant").replace(FULL, "Full text").str.replace_many(_ACTIONS).alias("view")
FLAG = pl.col("flag").str.replace_all("_", " ")


def charted(rows: pl.DataFrame) -> pl.DataFrame:
    """Of several judges, charts show the chosen one. Tables show all."""
    return setups(rows.filter(pl.col("judge").is_in(["", CHOSEN])) if CHOSEN in rows["judge"] else rows)


def setups(rows: pl.DataFrame) -> pl.DataFrame:
    """Add `setup`: the protocol, and its judge where there are several."""
    several = rows.filter(pl.col("judge") != "")["judge"].n_unique() > 1
    return rows.with_columns(SETUP if several else pl.col("protocol").alias("setup"))


def without_folders(text: str) -> str:
    """An absolute path is reduced to its last name."""
    return _FOLDERS.sub("", text)


def question(prompt: str) -> str:
    """A team's own question, unless it is long enough to quote transcripts as examples."""
    return f"The judge was asked: “{prompt.strip()}” " if 0 < len(prompt) <= _QUESTION_CHARS else ""


def count(number: int, noun: str, plural: str = "") -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def number(value: float, form: str = ".2f") -> str:
    """With a true minus sign, and never an exponent."""
    text = format(value, "z" + form)
    return (format(Decimal(text), ",f") if form.endswith("g") else text).replace("-", "−")


def digits(values: Iterable[float | None], *, percent: bool = False) -> str:
    """The format in which these values' range has three digits or, as a percentage, two."""
    known = [value for value in values if value is not None]
    spread = (max(known) - min(known) or abs(known[0])) if known else 0
    power = floor(log10(spread) + 1e-9) if spread else 0
    return f".{min(max(-1 - power, 0), 4)}%" if percent else f",.{min(max(2 - power, 0), 9)}f"


def miss(mse: float) -> str:
    """The typical miss for a mean squared error, to at least two significant digits."""
    return number(sqrt(mse), "#.2g" if mse < 1 else SIGNIFICANT)


def with_interval(value: float, low: float | None, high: float | None, form: str = ".2f") -> str:
    if low is None or high is None or not low < high:
        return number(value, form)
    return f"{number(value, form)} ({number(low, form)} to {number(high, form)})"


def chance(probability: float) -> str:
    """Rounding never makes a certainty."""
    return "over 99%" if probability > 0.99 else "under 1%" if probability < 0.01 else f"{probability:.0%}"


def dollars(amount: float | None) -> str:
    if amount is None:
        return "price unknown"
    return f"${amount:,.2f}" if amount == 0 or amount >= 0.1 else f"${amount:.4f}"


def partly_estimated(amount: float | None, estimated_usd: float) -> str:
    """Dollars, with the part of them that no provider reported."""
    shown = amount is not None and estimated_usd >= 5e-5
    return dollars(amount) + f" ({dollars(estimated_usd)} of it estimated)" * shown


def listed(names: Sequence[str], most: int = 4) -> str:
    shown = [*names[: most - 1], f"{len(names) - most + 1:,} others"] if len(names) > most else names
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))
