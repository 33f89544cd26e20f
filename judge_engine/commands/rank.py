"""A leaderboard from a table of verdicts."""

import polars as pl

from judge_engine.analysis.leaderboard import leaderboard
from judge_engine.errors import InputError, suggest
from judge_engine.io.tables import Column, Source, place, read_table

COLUMNS = {
    "model_a": Column("text"),
    "model_b": Column("text"),
    "winner": Column("text"),
    "judge": Column("text", required=False),
    "benchmark": Column("text", required=False),
    "item_id": Column("text", required=False, aliases=("question_id", "prompt_id")),
}

_LEADS = {"a": 1, "model_a": 1, "b": -1, "model_b": -1, "tie": 0, "tie (bothbad)": 0, "both_bad": 0}
"""By how many places each spelling of `winner` puts `model_a` ahead."""


def rank(
    verdicts: Source, *, judge: str | None = None, position: bool = False, seed: int = 0
) -> pl.DataFrame:
    """A Bradley-Terry leaderboard with 95% intervals, from a file or frame of `model_a, model_b, winner`.

    `item_id` marks verdicts on the same prompt, which are resampled together; a row without one is its own
    item. `judge` keeps one judge's verdicts. `position` fits the gain from being `model_a`, the one shown
    first. The result has `model, strength, low, high, win_rate, judgments, items, component, flag`.
    """
    if seed < 0:
        raise InputError(f"The seed is {seed}. Use 0 or more.")
    table = read_table(verdicts, COLUMNS)
    if table.is_empty():
        raise InputError(f"{place(verdicts)} has no verdicts. Add a row for each under its header.")
    # A pasted no-break space would make two models of one.
    table = table.with_columns(pl.col("model_a", "model_b").str.replace_all(r"\s+", " "))
    if judge is not None:
        judges = table["judge"].drop_nulls().unique()
        if judge not in judges:
            remedy = suggest(judge, judges) if len(judges) else "Add a 'judge' column, or rank all verdicts."
            raise InputError(f"{place(verdicts)} has no verdict by the judge {judge!r}. {remedy}")
        table = table.filter(judge=judge)

    table = table.with_columns(lead=pl.col("winner").str.to_lowercase().replace_strict(_LEADS, default=None))
    for line, winner in table.filter(pl.col("lead").is_null()).select("line", "winner").head(1).rows():
        raise InputError(f"{place(verdicts, line)}: the winner is {winner[:80]!r}. Use a, b or tie.")
    for line, model in table.filter(model_a=pl.col("model_b")).select("line", "model_a").head(1).rows():
        raise InputError(f"{place(verdicts, line)}: {model!r} is compared with itself. Remove the row.")

    judgments = table.select(
        pl.col("benchmark").fill_null(""),
        item_id=pl.coalesce("id " + pl.col("item_id"), "line " + pl.col("line").cast(pl.String)),
        models=pl.concat_list("model_a", "model_b"),
        ranks=pl.concat_list(1 + (pl.col("lead") < 0), 1 + (pl.col("lead") > 0)),
    )
    return leaderboard(judgments, seed, position=position)
