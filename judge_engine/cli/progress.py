"""The progress bar of a run."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from time import monotonic

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, TextColumn, TimeRemainingColumn
from rich.progress import Progress as Bar

from judge_engine import Progress
from judge_engine.cli.results import duration
from judge_engine.cli.terminal import tell
from judge_engine.reporting.wording import partly_estimated

_LINE_EVERY_S = 30


@contextmanager
def progress_bar() -> Iterator[Callable[[Progress], None]]:
    """A live bar on a terminal. In a log file, a line now and then."""
    console = Console(stderr=True)
    columns = BarColumn(), MofNCompleteColumn(), TextColumn("{task.description}"), TimeRemainingColumn()
    with Bar(
        *columns, console=console, transient=True, auto_refresh=False, disable=not console.is_terminal
    ) as bar:
        task, last_line = bar.add_task("", total=None), monotonic()

        def update(progress: Progress) -> None:
            nonlocal last_line
            cost = partly_estimated(progress.cost_usd, progress.estimated_usd)
            words = f"{progress.calls:,} calls, {progress.cached:,} cached, {cost}"
            bar.update(task, completed=progress.done, total=progress.total, description=words, refresh=True)
            if bar.disable and monotonic() - last_line > _LINE_EVERY_S:
                last_line = monotonic()
                tell(
                    f"{progress.done:,}/{progress.total:,}: {words}; "
                    f"time left: {duration(bar.tasks[0].time_remaining)}"
                )

        yield update
