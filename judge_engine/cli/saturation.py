"""`judge-engine saturation`."""

import re
from datetime import date, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option

import judge_engine
from judge_engine.cli.terminal import print_json, print_table, say, tell

if TYPE_CHECKING:
    from judge_engine.saturation.analysis import Saturation

_DAY = ["%Y-%m-%d"]


def saturation(
    scores: Annotated[Path, Argument(help="A table of benchmark, model, date and score.")],
    benchmarks: Annotated[Path, Option(help="A table of benchmark, chance, ceiling, test_size and more.")],
    json: Annotated[bool, Option("--json", help="Print every result as JSON.")] = False,
    out: Annotated[Path | None, Option(help="A folder for tidy tables and an offline page.")] = None,
    today: Annotated[datetime | None, Option(formats=_DAY, help="Ignore later scores.")] = None,
    since: Annotated[datetime | None, Option(formats=_DAY, help="Pool intervals from this day on.")] = None,
    ceiling: Annotated[
        Literal["theoretical", "human"], Option(help="The best possible score, or the human experts'.")
    ] = "theoretical",
    domain: Annotated[list[str] | None, Option(help="Pool only this domain. Repeatable.")] = None,
    source: Annotated[list[str] | None, Option(help="Approve only this source family. Repeatable.")] = None,
    target: Annotated[float, Option(help="The share of the gap whose closing is projected.")] = 0.9,
    exponent: Annotated[float, Option(help="The weight of test size in the saturation index.")] = 0.5,
    seed: Annotated[int, Option(help="For the bootstrap.")] = 0,
) -> None:
    """Tell which benchmarks are saturated, and how fast the rest are going."""
    from judge_engine.saturation.evidence import FAMILIES

    settings = judge_engine.SaturationSettings(
        today=today.date() if today else date.today(),
        since=since.date() if since else None,
        ceiling=ceiling,
        domains=tuple(domain or ()),
        sources=tuple(source or FAMILIES),
        target=target,
        exponent=exponent,
        seed=seed,
    )
    result = judge_engine.track_saturation(scores, benchmarks, settings, out=out)
    if json:
        print_json(result.to_dict())
    else:
        _present(result)
    for note in result.notes:
        tell(f"note: {note}")
    if out:
        tell(f"Wrote {out / 'saturation.html'} and its tables.")


def _present(result: "Saturation") -> None:
    from judge_engine.saturation.wording import backtest_sentences, currency, overview

    say(f"{result.headline}\n{currency(result)}\n")
    table = overview(result)
    # Stacked headings leave the width of a narrow terminal to the names and dates.
    headings = [re.sub(r" (?=\(|[a-z]+$)", "\n", name) for name in table.columns]
    print_table("Benchmarks", headings, table.rows())
    if result.domains.height:
        header = ["Domain", "Benchmarks", "Intervals", "Median", "25%", "75%", "95% low", "95% high"]
        print_table("Halving time by domain, in months", header, result.domains.rows())
    if result.excluded.height:
        print_table("Not pooled", ["Benchmark", "Reason"], result.excluded.drop("status").rows())
    if exceptions := result.benchmarks.select("benchmark", "exception").drop_nulls().rows():
        print_table("Exceptions", ["Benchmark", "Reason"], exceptions)
    grades = ", ".join(f"{count} {grade}" for grade, count in result.grades.items() if count)
    say(f"Confidence: {grades}. {result.coverage or 0:.0%} of scores name their source.")
    for sentence in backtest_sentences(result.backtest):
        say(sentence)
