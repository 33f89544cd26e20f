"""`judge-engine init`."""

import shlex
from pathlib import Path
from typing import Annotated

from typer import Option

import judge_engine
from judge_engine.cli.describe import Assignments, Paths
from judge_engine.cli.terminal import say, tell


def init(
    paths: Paths,
    out: Annotated[Path, Option(help="The study file to write, or its folder.")] = Path("study.toml"),
    assignments: Assignments = None,
) -> None:
    """Write a commented study file for these logs, and a models table to fill in."""
    draft = judge_engine.init(paths, judge_engine.ReadSettings.from_assignments(assignments or ()), out=out)
    for note in draft.notes:
        tell(f"Note: {note}")
    say(f"Wrote {' and '.join(map(str, draft.written))}.")
    say(f"Rehearse it offline: judge-engine run {shlex.quote(str(draft.written[0]))} --out run")
