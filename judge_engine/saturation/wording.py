"""Results in words, the same in the terminal and on the page."""

from collections.abc import Iterator
from typing import Any

import polars as pl

from judge_engine.saturation.analysis import Saturation
from judge_engine.saturation.backtest import Backtest
from judge_engine.saturation.history import months_between
from judge_engine.saturation.projection import LEVEL

_VERDICTS = {
    "above": "clearly better",
    "below": "clearly worse",
    "unclear": "not clearly different",
    "too_little": "too few benchmarks to say which is better",
}


def currency(result: Saturation) -> str:
    """Where the data ends, and how much of what follows is out of date."""
    if (end := result.data_end) is None:
        return "No score has a date."
    rows, behind = result.benchmarks, round(months_between(end, result.settings.today))
    words = (
        f"The data ends on {end}" + f", {behind} months before {result.settings.today}" * (behind > 1) + "."
    )
    if stale := rows["stale"].sum():
        words += f" Stale, with no score for a year: {stale:,} of {rows['stale'].count():,} benchmarks."
    if overdue := rows["overdue"].sum():
        words += (
            f" Overdue, having passed with no score to confirm them: {overdue:,} of "
            f"{rows['overdue'].count():,} projected dates."
        )
    return words + " Add newer scores before you rely on those." * bool(stale or overdue)


def overview(result: Saturation) -> pl.DataFrame:
    """A row of text for each benchmark, the most used up first, without the columns that none can fill."""
    ranked = result.benchmarks.sort(
        "gap_closure", "index", descending=True, nulls_last=True, maintain_order=True
    )
    outlook = f"Closes {result.settings.target * 100:g}% ({LEVEL:.0%} interval)"
    rows = [
        {
            "Benchmark": row["benchmark"],
            "Gap closed": _show("{gap_closure:.0%}", row),
            "Saturation index": _show("{index:.2f} {level}", row).replace("_", " "),
            "Halving (months)": _show("{median_halving_months:.1f}", row),
            "Records": _show("{records}", row),
            "Lifespan (months)": _show(
                "≥ " * bool(row["lifespan_is_lower_bound"]) + "{lifespan_months:.0f}", row
            ),
            "Activity": _show("stale, last {last_score:%Y-%m}" if row["stale"] else "{activity}", row),
            outlook: _outlook(row) + (f", on {row['pace_records']} records" if row["projected"] else ""),
        }
        for row in ranked.iter_rows(named=True)
    ]
    return pl.DataFrame([column for column in pl.DataFrame(rows) if (column != "–").any()])


def backtest_sentences(backtest: Backtest) -> Iterator[str]:
    if not backtest.horizons:
        yield "These histories are too short to backtest the projection."
    for each in backtest.horizons:
        yield (
            f"Projected {each.months} months ahead, gap closure was off by {each.error * 100:.1f} points, "
            f"against {each.no_change_error * 100:.1f} for “no change”: {_VERDICTS[each.gain.verdict]} "
            f"(forecasts: {each.forecasts:,}; benchmarks: {each.benchmarks:,})."
        )
    if decided := backtest.early + backtest.inside + backtest.late:
        yield (
            f"The true date fell inside the {LEVEL:.0%} interval in {backtest.inside:,} of {decided:,} "
            f"decided cases (earlier: {backtest.early:,}; later: {backtest.late:,}; "
            f"still undecided: {backtest.undecided:,})."
        )


def _show(form: str, row: dict[str, Any]) -> str:
    try:
        return form.format_map({name: value for name, value in row.items() if value is not None})
    except KeyError:
        return "–"


def _outlook(row: dict[str, Any]) -> str:
    match row["outlook"]:
        case "reached":
            return f"reached {row['reached']:%Y-%m}"
        case "projected" if row["overdue"]:
            return f"overdue since {row['projected']:%Y-%m}"
        case "projected":
            high = f"{row['projected_high']:%Y-%m}" if row["projected_high"] else "never"
            return f"{row['projected']:%Y-%m} ({row['projected_low']:%Y-%m} to {high})"
        case "stalled":
            return "stalled"
        case "too_early":
            return "too few records"
        case _:
            return "–"
