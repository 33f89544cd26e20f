"""`judge-engine rank`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import judge_engine
from judge_engine.cli.terminal import print_json, print_table


def rank(
    verdicts: Annotated[
        list[Path],
        Argument(help="Tables of model_a, model_b and winner, a run, or another tool's judgments."),
    ],
    json: Annotated[bool, Option("--json", help="Print the leaderboard as JSON.")] = False,
    judge: Annotated[str | None, Option(help="Use only this judge's verdicts.")] = None,
    position: Annotated[bool, Option("--position", help="Adjust for the gain from being model_a.")] = False,
    seed: Annotated[int, Option(help="For the bootstrap.")] = 0,
) -> None:
    """Give a Bradley-Terry leaderboard from a table of verdicts."""
    from judge_engine.cli.results import explain_flags

    board = judge_engine.rank(verdicts, judge=judge, position=position, seed=seed)
    if json:
        print_json([row | {"seed": seed} for row in board.to_dicts()])
    else:
        title = f"Strength in log-odds, with 95% intervals from resampling items (seed {seed})"
        print_table(title, board.columns, board.rows())
    explain_flags(board)
