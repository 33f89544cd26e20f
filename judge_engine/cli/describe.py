"""`judge-engine describe`."""

from collections import Counter
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

import judge_engine
from judge_engine.cli.terminal import print_json, print_table, say

if TYPE_CHECKING:
    from judge_engine.commands.describe import Description

Paths = Annotated[list[str], Argument(help="Log files or folders, local or under s3://, gs:// or az://.")]
Assignments = Annotated[
    list[str] | None,
    Option("--set", metavar="KEY=VALUE", help="A [data] key that says how logs are read. May be repeated."),
]

_FIELDS_SHOWN = 30
_COUNTS = {
    "attempts": "attempts",
    "items": "items",
    "missing": "missing",
    "accuracy": "accuracy",
    "withheld": "reasoning_withheld",
}
_LENGTHS = {
    "reasoning": "mean_reasoning_chars",
    "messages": "mean_message_chars",
    "calls": "mean_tool_call_chars",
    "outputs": "mean_tool_output_chars",
    "longest": "max_chars",
}


def describe(
    paths: Paths,
    json: Annotated[bool, Option("--json", help="Print everything as JSON.")] = False,
    assignments: Assignments = None,
) -> None:
    """Show what the logs hold, and what was skipped. Give a study file to read them as it does."""
    found = judge_engine.describe(paths, judge_engine.ReadSettings.from_assignments(assignments or ()))
    if json:
        print_json(found)
    else:
        _show(found)


def _show(found: "Description") -> None:
    formats = Counter(file["format"] for file in found.files)
    outcomes = "none recorded" if found.correct is None else f"{found.correct:,} correct of {found.scored:,}"
    say(f"Files       {', '.join(f'{count:,} {name}' for name, count in formats.most_common())}")
    say(f"Models      {len(found.models):,}")
    say(f"Attempts    {found.attempts:,}")
    say(f"Outcomes    {outcomes}")
    say(f"Tool calls  {found.tool_calls:,}")
    if found.images or found.other_media:
        say(f"Media       {found.images:,} embedded images, {found.other_media:,} other placeholders")
    say(f"Items       {found.items:,}: {found.items_shared:,} shared, {found.items_common:,} by every model")
    if found.attempts:
        say()
        for title, shown in (
            ("Models, and attempts with reasoning withheld", _COUNTS),
            ("Mean characters by channel", _LENGTHS),
        ):
            print_table(title, ["model", *shown], (_model_row(row, shown) for row in found.by_model))
        columns = ["benchmark", "models", "items", "best", "fifth", "index", "level", "separates"]
        title = "Saturation, on the items that each benchmark's five leaders share"
        print_table(title, columns, ([row[name] for name in columns] for row in found.benchmarks))
        for row in found.benchmarks:
            say(f"{row['benchmark']}: {row['advice']}")
    if found.fields:
        say()
        rows = map(_field_row, found.fields[:_FIELDS_SHOWN])
        print_table("Metadata, for `where` and `by`", ["field", "attempts", "values"], rows)
        if (more := len(found.fields) - _FIELDS_SHOWN) > 0:
            say(f"--json lists {more:,} more fields.")
    if found.skipped or found.notes:
        say()
    for file in found.skipped:
        say(f"Skipped {file['path']}: {file['reason']}")
    for note in found.notes:
        say(f"Note: {note}")


def _field_row(field: dict[str, Any]) -> list[object]:
    values = " ".join(", ".join([*field["values"], *["…"] * field["has_more_values"]]).split())
    return [field["field"], field["attempts"], values if len(values) <= 50 else f"{values[:49]}…"]


def _model_row(row: dict[str, Any], shown: dict[str, str]) -> list[object]:
    cells = (round(row[key]) if key.startswith("mean_") else row[key] for key in shown.values())
    return [row["model"] or "(unnamed)", *cells]
