"""`plan`, `run` and `demo`."""

import gc
import os
import signal
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import judge_engine
from judge_engine.cli.terminal import print_json, say, show_cursor, tell
from judge_engine.errors import JudgeEngineError

if TYPE_CHECKING:
    from judge_engine import Plan, Progress

_ECHO_S = 0.5
"""A wrapper may pass on a signal that this process got as well."""

StudyFile = Annotated[Path, typer.Argument(metavar="STUDY", help="The study file.")]


def plan(
    study: StudyFile,
    out: Annotated[
        Path | None, typer.Option(help="Price it as `run` would resume it in this folder.")
    ] = None,
    json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """Show the calls, tokens, dollars and time that a study would take. Nothing is sent."""
    _tune_memory()
    from judge_engine.cli.results import print_plan

    planned = judge_engine.plan(study, out=out)
    if json:
        print_json(planned.as_dict())
    else:
        print_plan(planned, stderr=False)
        for obstacle in planned.obstacles:
            say(f"Before it can run: {obstacle}")


def run(
    study: StudyFile,
    out: Annotated[Path, typer.Option(help="The run folder.")],
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Spend without asking.")] = False,
    pilot: Annotated[
        int | None, typer.Option(min=1, help="Send only this many groups per judge, to refine the estimate.")
    ] = None,
    detach: Annotated[
        bool, typer.Option("--detach", help="Submit batches and leave. Run again to collect.")
    ] = False,
) -> None:
    """Judge, fit, predict and report. Running it again resumes."""
    _tune_memory()
    from judge_engine.cli.results import dollars, print_plan

    planned = judge_engine.plan(study, out=out)
    print_plan(planned, stderr=True)
    planned.require_ready()
    if pilot and _is_whole(planned, pilot):
        tell(f"A pilot of {pilot:,} is the whole study, so this is a full run. --pilot 1 tries one call.")
        pilot = None
    if planned.hosts and not yes:
        question = "Send these calls?"
        if pilot:
            calls = min(pilot * len({line.judge for line in planned.lines}), planned.calls)
            cost = planned.cost_usd and planned.cost_usd * calls / planned.calls
            question = f"Send only a pilot of up to {calls:,} calls? Cost: {dollars(cost)}."
        confirm(question)
    _execute(planned, out, pilot=pilot, detach=detach)


def demo(out: Annotated[Path, typer.Option(help="The run folder.")] = Path("runs/demo")) -> None:
    """Run the example study offline, with a simulated judge, and write its report."""
    study = judge_engine.load_study(
        judge_engine.example("demo"), run={"cache": str(out.absolute() / "cache")}
    )
    _execute(judge_engine.plan(study, out=out), out)


def confirm(question: str) -> None:
    # Under the handler that Polars installs, waiting for an answer would ignore Ctrl-C.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    tell(f"{question} [y/N]")
    if sys.stdin.readline().strip().lower() not in ("y", "yes"):
        raise JudgeEngineError("Nothing was sent. Answer y, or pass --yes.")


@contextmanager
def judging() -> "Iterator[Callable[[Progress], None]]":
    """Show progress, and stop in good order on a signal."""
    from judge_engine.cli.progress import progress_bar

    _wind_down_on_signals()
    try:
        with progress_bar() as update:
            yield update
    except KeyboardInterrupt:
        tell("Interrupted. Every reply so far is kept: run the same command to resume.")
        raise typer.Exit(130) from None


def _is_whole(planned: "Plan", pilot: int) -> bool:
    requests = Counter[str]()
    for line in planned.lines:
        requests[line.judge] += line.calls + line.cached + line.waiting
    return 1 < max(requests.values(), default=0) <= pilot


def _execute(planned: "Plan", out: Path, *, pilot: int | None = None, detach: bool = False) -> None:
    from judge_engine.cli.results import print_pilot, print_plan, print_run

    with judging() as update:
        done = judge_engine.run(planned, out, pilot=pilot, detach=detach, on_progress=update)
    if pilot:
        print_pilot(done)
        say("The rest of the study, estimated from the pilot:")
        print_plan(replace(planned.again(), notes=[]), stderr=False)  # They were shown with the first plan.
    else:
        print_run(done, told=planned.notes)
    if done.summary.status != "complete" and not (pilot and len(done.summary.reasons) == 1):
        raise typer.Exit(1)


def _wind_down_on_signals() -> None:
    """The first signal stops the run in good order. A later one is a kill, which the ledger allows for."""
    first: float | None = None

    def handle(*_: object) -> None:
        nonlocal first
        if first is None:
            first = time.monotonic()
            tell("Stopping, once the replies on their way are stored. Ctrl-C again gives them up.")
            raise KeyboardInterrupt
        if time.monotonic() - first > _ECHO_S:
            show_cursor()
            os._exit(130)

    signal.signal(signal.SIGINT, handle)
    signal.signal(signal.SIGTERM, handle)


def _tune_memory() -> None:
    """Call this before Polars is imported. Only our own process may be tuned so."""
    gc.set_threshold(200_000, 20, 100)  # A run makes millions of short-lived objects, and few cycles.
    # Polars holds freed memory for 1.5 s, in which the next steps add theirs to the peak.
    os.environ.setdefault("_RJEM_MALLOC_CONF", "dirty_decay_ms:0,muzzy_decay_ms:0")
