"""`judge-engine validate`."""

from pathlib import Path
from textwrap import indent, shorten
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

import judge_engine
from judge_engine.cli.run import confirm, judging
from judge_engine.cli.terminal import print_json, print_table, say, tell

if TYPE_CHECKING:
    from judge_engine import Validation

_DISAGREEMENTS = 5
_REPLY_CHARS = 400


def validate(
    studies: Annotated[list[Path], Argument(metavar="STUDY...", help="Study files with trusted labels.")],
    out: Annotated[Path, Option(help="A folder for the tables, and for each study's judgments.")],
    yes: Annotated[bool, Option("--yes", "-y", help="Spend without asking.")] = False,
    json: Annotated[bool, Option("--json", help="Print JSON.")] = False,
) -> None:
    """Check prompts and judges on the labelled transcripts alone. `run` reuses the replies."""
    from judge_engine.cli.results import print_plan
    from judge_engine.reporting.notices import notices

    parts = judge_engine.plan_validation(studies, out)
    for part in parts:
        tell(f"{part.name}:")
        print_plan(part.plan, stderr=True)
        part.plan.require_ready()
    if not yes and any(part.plan.hosts for part in parts):
        confirm("Send these calls?")
    with judging() as update:
        found = judge_engine.validate(parts, out, on_progress=update)
    for part, run in zip(parts, found.runs.values(), strict=True):
        for note in (*run.summary.notes, *run.summary.reasons):
            if note not in part.plan.notes:
                tell(f"note: {part.name}: {note}")
    for heading, words in dict.fromkeys(each for run in found.runs.values() for each in notices(run)):
        (tell if json else say)(f"{heading.upper()} {words}\n")
    if json:
        print_json(found.table.to_dicts())
    else:
        _print_figures(found)
        _print_disagreements(found, out)
    if any(run.summary.status != "complete" for run in found.runs.values()):
        raise Exit(1)


def _print_figures(found: "Validation") -> None:
    from judge_engine.reporting.validation import compared, crossed, figures, judged_by_labels

    shown = figures(found.table)
    print_table("Against the trusted labels, with 95% intervals", shown.columns, shown.rows(), form=",.2f")
    criteria = found.table.partition_by("criterion", as_dict=True)
    for (name,), rows in criteria.items():
        prefix = f"{name}: " * (len(criteria) > 1)
        if rows["label"].count():
            counts = crossed(found.confusion.filter(criterion=name))
            print_table(f"{prefix}Labelled transcripts", counts.columns, counts.rows())
        for claim in (*judged_by_labels(rows, prefix), *compared(rows, prefix)):
            say(f"{'WARNING. ' * (claim.tone == 'warning')}{claim}\n")


def _print_disagreements(found: "Validation", out: Path) -> None:
    from judge_engine.runs.schema import BROWSER

    for name, run in found.runs.items():
        own = found.disagreements.filter(study=name)
        say(f"{name}: the labels overrule {own.height:,} of the verdicts. Judgments: {run.path / BROWSER}")
        for row in own.head(_DISAGREEMENTS).to_dicts():
            said, true = (row[f"{whose}label"] or f"{row[f'{whose}score']:g}" for whose in ("", "trusted_"))
            where = f"{row['model']}, {row['benchmark']} {row['item_id']}"
            say(f"  {row['judgment']} ({where}): {row['criterion']} is {true}, and the judge said {said}.")
            say(indent(shorten(row["reply"], _REPLY_CHARS, placeholder=" …"), "    "))
        say()
    say(f"Every disagreement, with the judge's reasons: {out / 'disagreements.csv'}")
