"""`judge-engine sample`."""

from typing import Annotated

from typer import Option

import judge_engine
from judge_engine.cli.show import Folder
from judge_engine.cli.terminal import say


def sample(
    folder: Folder,
    size: Annotated[int, Option(help="How many, in all. A larger sample begins with the smaller.")] = 100,
) -> None:
    """Draw transcripts to label, favouring rare verdicts. Their labels correct the judge's means."""
    from judge_engine.analysis.draws import MIN_LABELS

    drawn = judge_engine.sample(folder, size)
    say(f"Drew {drawn.table.height:,} transcripts. Label them in order: a correction takes {MIN_LABELS}.")
    say(f"In a browser: {drawn.page}")
    say(f"In a spreadsheet: {drawn.csv}")
    say("Then name the saved table in [rubric] trusted_labels, and run the study again, which is free.")
