"""`judge-engine init`."""

import shlex
import sys
from pathlib import Path
from typing import Annotated

from typer import Option, confirm

import judge_engine
from judge_engine.cli.describe import Assignments, Paths
from judge_engine.cli.terminal import plain, say, tell


def init(
    paths: Paths,
    out: Annotated[Path, Option(help="The study file to write, or its folder.")] = Path("study.toml"),
    assignments: Assignments = None,
    capability: Annotated[
        Path | None,
        Option(help="A published index, or benchmark scores. The models it lists are references."),
    ] = None,
    targets: Annotated[
        list[str] | None,
        Option("--target", metavar="MODEL", help="Predict this model even if it is listed. May be repeated."),
    ] = None,
    yes: Annotated[bool, Option("--yes", "-y", help="Accept every proposed match of names.")] = False,
) -> None:
    """Write a commented study file for these logs, and a models table to fill in."""

    def is_same(model: str, listed: str) -> bool:
        return yes or (sys.stdin.isatty() and confirm(plain(f"Is {model} the same as {listed}?"), err=True))

    settings = judge_engine.ReadSettings.from_assignments(assignments or ())
    draft = judge_engine.init(
        paths, settings, out=out, capability=capability, targets=targets or (), confirm=is_same
    )
    for note in draft.notes:
        tell(f"Note: {note}")
    say(f"Wrote {' and '.join(map(str, draft.written))}.")
    say(f"Rehearse it offline: judge-engine run {shlex.quote(str(draft.written[0]))} --out run")
