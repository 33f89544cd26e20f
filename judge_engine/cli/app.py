"""The `judge-engine` command. Each command imports what it needs when it runs, so `--help` stays quick."""

import logging
import sys
from io import TextIOWrapper
from typing import Annotated

import typer

from judge_engine.cli.cache import cache
from judge_engine.cli.capability import capability
from judge_engine.cli.compare import compare
from judge_engine.cli.describe import describe
from judge_engine.cli.init import init
from judge_engine.cli.rank import rank
from judge_engine.cli.run import demo, plan, run
from judge_engine.cli.sample import sample
from judge_engine.cli.saturation import saturation
from judge_engine.cli.show import report, show, view
from judge_engine.cli.simulate import simulate
from judge_engine.cli.terminal import plain, tell
from judge_engine.cli.validate import validate
from judge_engine.errors import InputError, JudgeEngineError

app = typer.Typer(
    help="Predict model capability from the transcripts of saturated benchmarks.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"judge-engine {version('judge-engine')}")
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    pass


app.command()(demo)
app.command()(init)
app.command()(describe)
app.command()(plan)
app.command()(validate)
app.command()(run)
app.command()(sample)
app.command()(compare)
app.command()(view)
app.command()(show)
app.command()(report)
app.command()(rank)
app.command()(capability)
app.command()(saturation)
app.add_typer(cache, name="cache")
app.command()(simulate)


class _Telling(logging.Handler):
    """Shows a warning as it happens, such as a pause. It may quote a server."""

    def emit(self, record: logging.LogRecord) -> None:
        tell(f"warning: {record.getMessage()}")


def main() -> None:
    logging.getLogger("judge_engine").addHandler(_Telling(logging.WARNING))
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app()
    except JudgeEngineError as error:
        print(f"error: {plain(str(error))}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
