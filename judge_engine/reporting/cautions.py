"""The flags of models, in words that say what is so and what to do about it."""

import polars as pl

from judge_engine.reporting.wording import FLAG

MEANINGS = {
    "above references": (
        "Predicted above every reference, which is an extrapolation.",
        "Add a stronger reference to check it.",
    ),
    "below references": (
        "Predicted below every reference, which is an extrapolation.",
        "Add a weaker reference to check it.",
    ),
    "evidence out of range": (
        "Some of the evidence lies beyond the references' range, though the prediction does not.",
        "Go by the whole interval, or add references at that end.",
    ),
    "conflicting signals": (
        "One signal lies above the references' range and another below it.",
        "Read the judgments to see which to believe.",
    ),
    "unlike references": (
        "Writes unlike any reference, so the fit may not carry over.",
        "Add a reference of the same kind.",
    ),
    "first with reasoning": (
        "Reasons while no reference does, so the fit may not carry over.",
        "Add a reference that reasons.",
    ),
    "low accuracy": (
        "Solved far fewer of the easy items than any reference, which a prediction made from correct "
        "transcripts does not reflect.",
        "Read the failed attempts before you rely on it.",
    ),
    "weak signal": (
        "The references do not confirm that the evidence tracks capability.",
        "Add references or items, or try another judge.",
    ),
    "no evidence": (
        "Has no usable evidence, and so no prediction.",
        "Check that it solved some of the items, and that they were judged.",
    ),
    "disconnected": (
        "Some models never met, even through others, so they are not all on one scale.",
        "Run them on the same items.",
    ),
    "unbeaten": ("Never lost, so its strength could be any amount higher.", "Add a stronger rival."),
    "winless": ("Never won, so its strength could be any amount lower.", "Add a weaker rival."),
    "regularised": (
        "Some models never beat the rest, so the order holds but that gap is not measured.",
        "Add items, or a model between the two groups.",
    ),
    "one item": ("Was judged on a single item, so it has no interval.", "Judge more items."),
}
_SIDES = {"above references", "below references"}


def cautions(rows: pl.DataFrame) -> dict[str, tuple[str, pl.DataFrame]]:
    """For each flag that some `model` has: its words, and one row for each such model."""
    flagged = rows.with_columns(FLAG.str.split("; ")).explode("flag").drop_nulls("flag")
    return {
        flag.capitalize(): (" ".join(MEANINGS.get(flag, ())), own.unique("model", maintain_order=True))
        for (flag,), own in flagged.group_by("flag", maintain_order=True)
    }


def placed(answer: pl.DataFrame) -> pl.DataFrame:
    """A fit flags a signal that lies beyond the references'. This says whether the prediction does too."""
    known = pl.col("truth").filter(role="reference")
    side = (
        pl.when(pl.col("prediction") > known.max().over("domain", "period"))
        .then(pl.lit("above references"))
        .when(pl.col("prediction") < known.min().over("domain", "period"))
        .then(pl.lit("below references"))
    )
    flags = [_placed(*row) for row in answer.select(FLAG, side).rows()]
    return answer.with_columns(flag=pl.Series(flags, dtype=pl.String))


def _placed(flag: str | None, side: str | None) -> str | None:
    flags = (flag or "").split("; ")
    if not (signals := _SIDES.intersection(flags)):
        return flag
    found = "conflicting signals" if len(signals | {side} - {None}) > 1 else side or "evidence out of range"
    return "; ".join([found, *(each for each in flags if each not in _SIDES)])
