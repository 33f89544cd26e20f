"""`judge-engine compare`."""

import math
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Exit, Option

import judge_engine
from judge_engine.cli.show import Folder
from judge_engine.cli.terminal import print_json, say
from judge_engine.errors import InputError

if TYPE_CHECKING:
    from judge_engine.analysis.comparison import Comparison

WORSE = 3


def compare(
    folder: Folder,
    new: Annotated[str, Argument(metavar="NEW", help="The model in question.")],
    old: Annotated[str, Argument(metavar="OLD", help="The model that it should match or beat.")],
    margin: Annotated[float, Option(help="The loss to allow, in the difference's units.")] = 0.0,
    better: Annotated[
        list[str] | None,
        Option(
            metavar="[NAME=]higher|lower", help="For a rubric, or one criterion or label. May be repeated."
        ),
    ] = None,
    json: Annotated[bool, Option("--json", help="Print JSON in place of Markdown.")] = False,
) -> None:
    """Say whether NEW is better than OLD, and by how much. Exit with 3 if it is clearly worse."""
    directions: dict[str, Any] = dict(text.rpartition("=")[::2] for text in better or ())
    found = judge_engine.compare(folder, new, old, margin=margin, better=directions)
    if json:
        print_json(_rows(found))
    else:
        say(judge_engine.comparison_markdown(found))
    if found.worse:
        raise Exit(WORSE)
    if found.undirected:
        raise InputError(
            "The scores changed, and that may be a regression. Add --better higher or --better lower, "
            "or --better NAME=lower for one criterion or label."
        )


def _rows(found: "Comparison") -> list[dict[str, Any]]:
    """Flat, for `jq`. A model that was never judged still fails the checks, and gets a row for them."""
    rows = [
        each.about
        | {name: value for name, value in asdict(each).items() if name not in ("about", "record")}
        | {"can_settle": None if each.more_items is None else each.more_items < math.inf}
        | asdict(each.record)
        for each in found.differences
    ]
    checks = dict.fromkeys(("accuracy", "missing")) | {check.name: check for check in found.checks}
    whole = checks | {"gate_fails": found.worse, "notes": found.notes}
    unjudged = dict.fromkeys(("difference", "low", "high", "chance_better"))
    return [{"new": found.new, "old": found.old} | row | whole for row in rows or [unjudged]]
