"""`view`, `show` and `report`: commands that read a run folder."""

import time
from collections.abc import Iterable
from itertools import count
from pathlib import Path
from string import ascii_uppercase
from typing import Annotated, Any, Literal

import typer

import judge_engine
from judge_engine.cli.terminal import print_json, print_table, say, tell

Folder = Annotated[Path, typer.Argument(metavar="DIR", help="A run folder.")]
_FACTS = (
    *("id", "judge", "answered_by", "variant", "item", "shown", "part", "parts"),
    *("ranks", "verdict", "failure", "detail", "cost_usd"),
)


def view(
    folder: Folder,
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes a free port.")] = 0,
) -> None:
    """Browse every judgment of a run, from a server that only this machine can reach."""
    with judge_engine.viewing(folder, port=port) as address:
        print(address, flush=True)
        tell("Open this address in a browser. It holds the key to the transcripts. Ctrl-C stops the server.")
        while True:  # Once Polars is imported, Ctrl-C no longer ends a wait that has no time limit.
            time.sleep(1)


def show(
    folder: Folder,
    name: Annotated[str, typer.Argument(metavar="ID", help="A judgment's id, or its cache key.")],
    json: Annotated[
        bool, typer.Option("--json", help="Print JSON, in which no character is altered.")
    ] = False,
) -> None:
    """Print one judgment, with exactly what was sent."""
    judgment = judge_engine.open_run(folder).judgment(name)
    if json:
        return print_json(judgment)
    shown = zip(_labels(judgment), judgment["models"], strict=False)
    facts = judgment | {
        "item": f"{judgment['benchmark']} {judgment['item_id']}".strip(),
        "shown": ", ".join(f"{label} = {model}" for label, model in shown),
    }
    for fact in _FACTS:
        if facts[fact] not in (None, ""):
            say(f"{fact + ':':<13}{facts[fact]}")
    for at, path in reversed(judgment["images"]):
        judgment["sent"] = f"{judgment['sent'][:at]}({path}){judgment['sent'][at:]}"
    for part in ("sent", "schema", "reply"):
        if judgment[part] is not None:
            say(f"\n----- {part} -----")
            (print_json if part == "schema" else say)(judgment[part])
    if judgment["estimates"]:
        _print_estimates(judgment)
    return None


def _print_estimates(judgment: dict[str, Any]) -> None:
    """The reply again, with the names that the judge did not see."""
    say("\n----- estimates, where the references have a mean of 50 and a standard deviation of 10 -----")
    rows = zip(_labels(judgment), judgment["models"], judgment["estimates"], judgment["reasons"], strict=True)
    unknowns = list(rows)[-judgment["anchors"].count(None) :]
    print_table("", ("shown as", "model", "estimate", "reason"), unknowns, form="g")


def _labels(judgment: dict[str, Any]) -> Iterable[object]:
    """What the judge calls each model."""
    if anchors := judgment["anchors"]:
        unknown = anchors.count(None)
        counts = {"Anchor": len(anchors) - unknown, "Model": unknown}
        return (f"{word} {number + 1}" for word, size in counts.items() for number in range(size))
    return ascii_uppercase if judgment["sent"] and judgment["kind"] != "portfolio" else count(1)


def report(
    folder: Folder,
    charts: Annotated[
        Literal["svg", "png"] | None, typer.Option(help="Also save each chart in DIR/charts, as svg or png.")
    ] = None,
) -> None:
    """Rebuild the report and the judgment browser from a run folder."""
    run = judge_engine.open_run(folder)
    say(f"Report: {judge_engine.write_pages(run)}")
    for path in judge_engine.save_charts(run, charts) if charts else []:
        say(f"Chart: {path}")
