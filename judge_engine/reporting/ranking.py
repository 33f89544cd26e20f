"""The answer of the Rank job."""

import polars as pl

from judge_engine.analysis.differences import differences
from judge_engine.reporting import plots, wording
from judge_engine.reporting.claims import Claim
from judge_engine.reporting.leads import contenders, preferred, standing, to_settle
from judge_engine.reporting.links import link
from judge_engine.reporting.outline import (
    MAX_PANELS,
    Answer,
    Chart,
    Column,
    Part,
    chart,
    estimate,
    flags,
    fold,
    model_links,
    panels,
    section,
    table,
)
from judge_engine.reporting.trend import trend
from judge_engine.reporting.wording import FLAG, VIEW, count, listed
from judge_engine.runs.reader import Run
from judge_engine.runs.schema import FULL, SHARED
from judge_engine.stats.findings import FEWEST

_STRENGTH = "Strength, in log-odds"
_COLUMNS = {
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
    beats: dict[str, Column] = {"beats": (f"Beats {full['versus'][0]}", ".0%")} if "versus" in full else {}
    columns = {"model": "Model", **beats, **_COLUMNS}
    leaderboard = section(
        "Leaderboard",
        wording.question((run.manifest.study["rubric"] or {}).get("prompt", ""))
        + "A lead of 1 in strength means that the judge prefers a model's work about 73% of the time. "
        "Each line is a 95% interval, and 0 is the mean of the first run's models. "
        "This is the judge's preference, which need not be capability.",
        *panels([(board["board"][0], _board(board)) for board in each[:MAX_PANELS]]),
        fold("Every model's figures", table(full, **columns)),
    )
    varied = [
        fold(board["board"][0] or "Strength in each variant", _variants(board), table(board, **columns))
        for board in boards.partition_by("board")[:MAX_PANELS]
        if board["variant"].n_unique() > 1
    ]
    ablations = section("Ablations", "The same models, ranked on other views of their transcripts.", *varied)
    figures = [("Models ranked", f"{full['model'].n_unique():,}", f"on {count(len(each), 'leaderboard')}")]
    gaps, moves = differences(run), trend(run, full.with_columns(panel="board"), "strength", _STRENGTH)
    leads = [
        Claim("leader", words, tone="answer", link=link(board.row(0, named=True), model=None))
        for board in each[:MAX_PANELS]
        for words in (_latest(run, board), _leader(board, gaps))
        if words
    ]
    return Answer([*leads, *moves.sentences], figures, [*moves.sections, leaderboard, ablations])


def _latest(run: Run, board: pl.DataFrame) -> str:
    """The last checkpoint or, without steps, the leader against the model that it is to beat."""
    if "versus" not in board or (opponent := board["versus"][0]) not in board["model"]:
        return ""
    timeline = run.table("timeline")
    order = timeline.reverse() if timeline is not None and "step" in timeline else board
    model = next((model for model in order["model"] if model in board["model"]), opponent)
    if model == opponent:
        return ""
    for gap in _own(differences(run, [(model, opponent)]), board).to_dicts():
        subject, among = (
            (f"The latest checkpoint, {model},", 1) if "step" in order else (model, board.height - 1)
        )
        share = preferred(gap["difference"], gap["low"], gap["high"])
        return f"{subject} beats {opponent} {share} of the time{_where(board)}. {standing(gap, among)}"
    return ""


def _leader(board: pl.DataFrame, gaps: pl.DataFrame) -> str:
    where, gaps = _where(board), _own(gaps, board)
    if board["component"].n_unique() > 1:
        return f"No model leads{where}: they fall into groups that were never compared with each other."
    top = gaps["model"][0]
    leads = gaps.filter(model=top)
    if tied := leads.filter(verdict="tie")["other"].to_list():
        return f"{listed([top, *tied])} tie for first place of {board.height}{where}."
    second = leads.row(0, named=True)
    share = preferred(second["difference"], second["low"], second["high"])
    lead = f"{top} ranks first of {board.height}{where}."
    if top != board["model"][0]:  # A published row does not move when later judgments disagree.
        lead = f"The table keeps earlier strengths as published. Counting the latest judgments too, {lead}"
    lead += f" It beats the runner-up, {second['other']}, {share} of the time."
    rivals = leads.filter(verdict="unsettled")
    if second["items"] < FEWEST["item"] or rivals["low"].has_nulls():
        return f"{lead} There are too few items to say how sure that is."
    if rivals.is_empty():
        return f"{lead} Its lead over every other model is settled."
    more = to_settle(rivals["more_items"].to_numpy().max())
    return f"{lead} Its lead over {listed(contenders(leads))} is not settled. {more}"


def _where(board: pl.DataFrame) -> str:
    return f" ({board['board'][0]})" if board["board"][0] else ""


def _own(gaps: pl.DataFrame, board: pl.DataFrame) -> pl.DataFrame:
    return gaps.filter(domain=board["domain"][0], judge=board["judge"][0])


def _board(board: pl.DataFrame) -> list[Part | None]:
    rows = plots.points(board, "model", "strength", prefix="", series=pl.format("Group {}", "component"))
    plot = plots.intervals(rows, _STRENGTH, rule=0)
    return [
        chart(f"Leaderboard {board['board'][0]}".strip(), plot),
        model_links("Read the judgments of", board),
        flags(board),
    ]


def _variants(board: pl.DataFrame) -> Chart | None:
    """Views are set beside the full text of the same groups, where failures left them fewer."""
    if SHARED in board["variant"]:
        board = board.filter(pl.col("variant") != FULL).with_columns(pl.col("variant").replace(SHARED, FULL))
    rows = plots.points(board, "model", "strength", prefix="", series=VIEW)
    return chart(f"Ablations {board['board'][0]}".strip(), plots.intervals(rows, _STRENGTH, rule=0))
