"""The answer of the Rank job."""

import polars as pl

from judge_engine.reporting import plots, wording
from judge_engine.reporting.outline import (
    MAX_PANELS,
    Answer,
    Chart,
    Part,
    chart,
    estimate,
    fold,
    panels,
    section,
    table,
    terms,
)
from judge_engine.reporting.wording import FLAG, VIEW, count, listed
from judge_engine.runs.reader import Run
from judge_engine.runs.schema import FULL, SHARED

_NAMED_BOARDS = 4
_STRENGTH = "Strength, in log-odds"
_COLUMNS = {
    "model": "Model",
    **estimate("strength", "Strength", prefix=""),
    "win_rate": ("Win rate", ".0%"),
    "judgments": "Judgments",
    "items": "Items",
    "flag": "Cautions",
}


def ranking(run: Run) -> Answer | None:
    if (boards := run.table("leaderboard")) is None or FULL not in boards["variant"]:
        return None
    judge = pl.format("by judge {}", "judge") if boards["judge"].n_unique() > 1 else pl.lit("")
    name = pl.concat_str("domain", judge, separator=" ").str.strip_chars()
    boards = boards.with_columns(FLAG, board=name).sort("board", maintain_order=True)
    full = boards.filter(variant=FULL)
    each = full.partition_by("board")
    leaderboard = section(
        "Leaderboard",
        wording.question((run.manifest.study["rubric"] or {}).get("prompt", ""))
        + "A lead of 1 in strength means that the judge prefers a model's work about 73% of the time. "
        "Each line is a 95% interval, and 0 is the mean. "
        "This is the judge's preference, which need not be capability.",
        *panels([(board["board"][0], _board(board)) for board in each[:MAX_PANELS]]),
        fold("Every model's figures", table(full, **_COLUMNS)),
    )
    varied = [
        fold(board["board"][0] or "Strength in each variant", _variants(board), table(board, **_COLUMNS))
        for board in boards.partition_by("board")[:MAX_PANELS]
        if board["variant"].n_unique() > 1
    ]
    ablations = section("Ablations", "The same models, ranked on other views of their transcripts.", *varied)
    figures = [("Models ranked", f"{full['model'].n_unique():,}", f"on {count(len(each), 'leaderboard')}")]
    return Answer([_leader(board) for board in each[:_NAMED_BOARDS]], figures, [leaderboard, ablations])


def _leader(board: pl.DataFrame) -> str:
    where = f" ({board['board'][0]})" if board["board"][0] else ""
    if board["component"].n_unique() > 1:
        return f"No model leads{where}: they fall into groups that were never compared with each other."
    top = board.row(0, named=True)
    lead = f"{top['model']} ranks first of {board.height}{where}"
    lead += f", winning {top['win_rate']:.0%} of its comparisons."
    if rivals := board[1:].filter(pl.col("high") >= board["low"].head(1))["model"].to_list():
        return f"{lead} Its interval overlaps with {listed(rivals)}, so the lead is not settled."
    if board["low"].has_nulls():
        return f"{lead} There are too few items to say how sure that is."
    return f"{lead} Its interval lies above every other."


def _board(board: pl.DataFrame) -> list[Part | None]:
    rows = plots.points(board, "model", "strength", prefix="", series=pl.format("Group {}", "component"))
    plot = plots.intervals(rows, _STRENGTH, rule=0)
    return [chart(f"Leaderboard {board['board'][0]}".strip(), plot), terms(wording.cautions(board))]


def _variants(board: pl.DataFrame) -> Chart | None:
    """Views are set beside the full text of the same groups, where failures left them fewer."""
    if SHARED in board["variant"]:
        board = board.filter(pl.col("variant") != FULL).with_columns(pl.col("variant").replace(SHARED, FULL))
    rows = plots.points(board, "model", "strength", prefix="", series=VIEW)
    return chart(f"Ablations {board['board'][0]}".strip(), plots.intervals(rows, _STRENGTH, rule=0))
