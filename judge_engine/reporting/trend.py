"""How a line of models has moved over training steps or dates, and where it dropped."""

from typing import Any

import polars as pl

from judge_engine.analysis.differences import differences
from judge_engine.analysis.trend import successions
from judge_engine.reporting import plots
from judge_engine.reporting.claims import Claim
from judge_engine.reporting.leads import gap_finding
from judge_engine.reporting.links import link
from judge_engine.reporting.outline import MAX_PANELS, Answer, Part, chart, panels, section
from judge_engine.reporting.wording import number
from judge_engine.runs.reader import Run

_SCALE = ("domain", "period", "judge")
_NAMED_DROPS = 3


def trend(run: Run, estimates: pl.DataFrame, value: str, title: str) -> Answer:
    """`estimates` has `model, low, high`, the `value`, the `panel` to draw it in, and its scale's labels."""
    if (timeline := run.table("timeline")) is None:
        return Answer([], [], [])
    time = timeline.columns[-1]
    placed = estimates.drop_nulls(value).join(timeline, on="model").sort("panel", time, "model")
    each = [own for own in placed.partition_by("panel")[:MAX_PANELS] if own[time].n_unique() > 1]
    pairs = [successions(own, time) for own in each]
    gaps = differences(run, sorted({pair for own in pairs for pair in own}))

    claims: list[Claim] = []
    drawn: list[tuple[str, list[Part | None]]] = []
    for own, steps in zip(each, pairs, strict=True):
        changes = gaps.filter(**{name: own[name][0] for name in _SCALE if name in own}).to_dicts()
        tested = {
            row["model"]: _change(row, len(steps)) for row in changes if (row["model"], row["other"]) in steps
        }
        drops = {model: claim for model, claim in tested.items() if claim.tone == "warning"}
        points = plots.points(
            own,
            "model",
            value,
            prefix="",
            time=time,
            series="family",
            drop=pl.col("model").is_in(list(drops)),
        )
        plot = plots.over_time(points, "Step" if time == "step" else "Release date", title)
        drawn.append((own["panel"][0], [chart(f"Trend {own['panel'][0]}".strip(), plot), *drops.values()]))
        claims += drops.values()
    guide = "Each line is a 95% interval. A ring marks a model that is clearly below the one before it."
    # Dates alone may line up unrelated models, among which a drop is no news.
    related = time == "step" or (timeline["family"] != "").all()
    return Answer(claims[-_NAMED_DROPS:] if related else [], [], [section("Trend", guide, *panels(drawn))])


def _change(row: dict[str, Any], among: int) -> Claim:
    finding = gap_finding(row, "the model before", among)
    words = f"{row['model']} fell below {row['other']}, by {number(-row['difference'], '#.2g')}."
    return Claim("drop", words, finding, "warning" if finding.verdict == "below" else "detail", link(row))
