"""Results in words, the same in the terminal and on the page."""

from collections.abc import Iterator
from datetime import date
from typing import Any

import polars as pl

from judge_engine.saturation.analysis import Saturation
from judge_engine.saturation.backtest import Backtest
from judge_engine.saturation.projection import LEVEL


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
            "Lifespan (months)": _show(
                "≥ " * bool(row["lifespan_is_lower_bound"]) + "{lifespan_months:.0f}", row
            ),
            "Activity": _show("{activity}", row),
            outlook: _outlook(row, result.settings.today),
        }
        for row in ranked.iter_rows(named=True)
    ]
    return pl.DataFrame([column for column in pl.DataFrame(rows) if (column != "–").any()])


def backtest_sentences(backtest: Backtest) -> Iterator[str]:
    if not backtest.horizons:
        yield "These histories are too short to backtest the projection."
    for each in backtest.horizons:
        verdict = "not clearly different"
        if each.gain_low is not None and each.gain_high is not None:
            verdict = "better" if each.gain_low > 0 else "worse" if each.gain_high < 0 else verdict
        yield (
            f"Projected {each.months} months ahead, gap closure was off by {each.error * 100:.1f} points, "
            f"against {each.no_change_error * 100:.1f} for “no change”: {verdict} (n = {each.forecasts:,})."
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


def _outlook(row: dict[str, Any], today: date) -> str:
    match row["outlook"]:
        case "reached":
            return f"reached {row['reached']:%Y-%m}"
        case "projected":
            high = f"{row['projected_high']:%Y-%m}" if row["projected_high"] else "never"
            text = f"{row['projected']:%Y-%m} ({row['projected_low']:%Y-%m} to {high})"
        case "stalled":
            text = "stalled"
        case "too_early":
            text = "too few records"
        case _:
            return "–"
    # A projection says little about today if the benchmark has not been run for a year.
    return text + (f", last score {row['last_score']:%Y}" if (today - row["last_score"]).days > 365 else "")
