"""The saturation page."""

from pathlib import Path

import altair as alt
import polars as pl

from judge_engine.reporting.charts import BLUE, GREY, INK, MUTED, ORANGE, SKY, WASH
from judge_engine.reporting.page import write_page
from judge_engine.saturation import projection
from judge_engine.saturation.analysis import Saturation
from judge_engine.saturation.wording import backtest_sentences, currency, overview

MAX_CHARTED = 100
"""Charts show the benchmarks with the most records; the tables show all."""

_NAME = alt.Y("benchmark:N", sort=None, title=None)
_YEARS = alt.Axis(
    format="%Y", tickCount={"interval": "year", "step": 1}, labelOverlap=True, labelSeparation=8
)


def write_saturation_page(result: Saturation, path: Path) -> None:
    charted = result.benchmarks.sort("records", descending=True, maintain_order=True).head(MAX_CHARTED)
    write_page(
        path,
        "saturation.html",
        title="Benchmark saturation",
        styles=["saturation.css"],
        result=result,
        overview=overview(result),
        currency=currency(result),
        charted=charted.height,
        backtest=list(backtest_sentences(result.backtest)),
        projection=projection,
        charts={
            "closure": _closure(result, charted),
            "halving": _halving(result, charted),
            "outlook": _outlook(result, charted),
            "lifespans": _lifespans(charted),
            "grades": _grades(result),
        },
    )


def _rule(**position: object) -> alt.Chart:
    """One reference line, such as x=12."""
    ((channel, value),) = position.items()
    frame = pl.DataFrame({"at": [value]})
    kind = "T" if frame.schema["at"].is_temporal() else "Q"
    line: alt.Chart = alt.Chart(frame).mark_rule(color=MUTED, strokeDash=[4, 3])
    return line.encode(**{channel: f"at:{kind}"})


def _closure(result: Saturation, charted: pl.DataFrame) -> alt.TopLevelMixin | None:
    # Only a chart may take an unknown chance level as zero.
    guessed = pl.col("chance").is_null() & pl.col("higher_is_better") & (pl.col("ceiling") > 0)
    records = (
        result.records.join(
            charted.select("benchmark", "chance", "ceiling", "higher_is_better"), on="benchmark"
        )
        .select(
            "date",
            "model",
            "score",
            benchmark=pl.when(guessed).then("* " + pl.col("benchmark")).otherwise("benchmark"),
            closed=pl.when(guessed).then(pl.col("score") / pl.col("ceiling")).otherwise("gap_closure"),
        )
        .drop_nulls("closed")
    )
    if records.is_empty():
        return None
    base = alt.Chart().encode(
        alt.X("date:T", title=None, axis=alt.Axis(format="%Y", tickCount=3, grid=False, labelFontSize=10)),
        alt.Y(
            "closed:Q",
            title=None,
            axis=alt.Axis(format=".0%", values=[0, 1], grid=False),
            scale={"nice": False, "domain": {"unionWith": [0, 1]}},
        ),
    )
    points = base.mark_point(size=20).encode(
        tooltip=["model:N", "date:T", "score:Q", alt.Tooltip("closed:Q", title="gap closed", format=".1%")]
    )
    target = alt.Chart().transform_sample(1).mark_rule(color=GREY, strokeDash=[4, 3])
    panel = alt.layer(
        target.encode(y=alt.datum(result.settings.target)),
        base.mark_line(interpolate="step-after", strokeWidth=1.5),
        points,
        data=records,
    ).properties(width=134, height=76, view={"fill": WASH})
    order = alt.EncodingSortField("closed", op="max", order="descending")
    facet = alt.Facet("benchmark:N", sort=order, title=None, header={"labelLimit": 130, "labelPadding": 4})
    grid: alt.FacetChart = panel.facet(facet, columns=6, spacing=16).resolve_axis(x="independent")
    return grid


def _halving(result: Saturation, charted: pl.DataFrame) -> alt.TopLevelMixin | None:
    medians = charted.select("benchmark", halving_months="median_halving_months").drop_nulls()
    if medians.is_empty():
        return None
    intervals = (
        medians.sort("halving_months")
        .select("benchmark")
        .join(result.intervals, on="benchmark", maintain_order="left")
    )
    axis = alt.Axis(values=[0.01, 0.1, 1, 10, 100, 1000, 10_000], format=",~r")
    x = alt.X(
        "halving_months:Q",
        title="Months to halve the gap",
        scale={"type": "log", "nice": False, "padding": 10},
        axis=axis,
    )
    months = alt.Tooltip("halving_months:Q", title="months", format=".1f")
    return alt.layer(
        alt.Chart(intervals)
        .mark_point(color=SKY, size=36)
        .encode(x, _NAME, tooltip=["start:T", "end:T", months]),
        alt.Chart(medians)
        .mark_tick(color=INK, thickness=2, size=14, opacity=1)
        .encode(x, _NAME, tooltip=[months]),
        _rule(x=result.halving.median_months),
    )


def _outlook(result: Saturation, charted: pl.DataFrame) -> alt.TopLevelMixin | None:
    edge = pl.lit(result.settings.today).dt.offset_by("10y")
    dates = (
        charted.filter(pl.col("projected") <= edge)
        .sort("projected")
        .select(
            "benchmark",
            "last_score",
            "projected",
            "pace_records",
            "overdue",
            low="projected_low",
            high="projected_high",
        )
        .with_columns(
            end=pl.min_horizontal("high", edge),
            state=pl.when("overdue").then(pl.lit("Overdue")).otherwise(pl.lit("Still ahead")),
        )
    )
    if dates.is_empty():
        return None
    tooltip = ["benchmark:N", "projected:T", "low:T", "high:T", "last_score:T", "pace_records:Q"]
    state = alt.Color(
        "state:N", title=None, scale={"domain": ["Overdue", "Still ahead"], "range": [GREY, BLUE]}
    )
    base = alt.Chart(dates).encode(_NAME, state, tooltip=tooltip)
    return alt.layer(
        base.mark_rule(opacity=0.5, strokeWidth=4).encode(
            alt.X("low:T", title=None, axis=_YEARS), x2="end:T"
        ),
        base.mark_point().encode(x="projected:T"),
        _rule(x=result.settings.today),
    )


def _lifespans(charted: pl.DataFrame) -> alt.TopLevelMixin | None:
    endings = {"given": "Saturated", "target": "Reached the target", "today": "Lower bound"}
    spans = (
        charted.sort("introduced")
        .select(
            "benchmark",
            "introduced",
            end="lifespan_end",
            months="lifespan_months",
            basis=pl.col("lifespan_basis").replace(endings),
        )
        .drop_nulls()
    )
    if spans.is_empty():
        return None
    shades = {
        label: shade
        for label, shade in zip(endings.values(), (ORANGE, BLUE, GREY), strict=True)
        if label in spans["basis"]
    }
    base = alt.Chart(spans).encode(
        _NAME,
        alt.Color("basis:N", title=None, scale={"domain": list(shades), "range": list(shades.values())}),
        tooltip=["benchmark:N", "introduced:T", "end:T", alt.Tooltip("months:Q", format=".0f")],
    )
    ends = alt.Scale(
        domain=list(shades),
        range=["triangle-right" if label == "Lower bound" else "circle" for label in shades],
    )
    return alt.layer(
        base.mark_rule(strokeWidth=3).encode(alt.X("introduced:T", title=None, axis=_YEARS), x2="end:T"),
        base.mark_point(size=110).encode(x="end:T", shape=alt.Shape("basis:N", title=None, scale=ends)),
    )


def _grades(result: Saturation) -> alt.TopLevelMixin:
    grades = pl.DataFrame({"grade": list(result.grades), "benchmarks": list(result.grades.values())})
    base = alt.Chart(grades).encode(alt.X("benchmarks:Q", axis=None), alt.Y("grade:N", sort=None, title=None))
    return alt.layer(
        base.mark_bar(), base.mark_text(align="left", dx=5).encode(text="benchmarks:Q"), width=480
    )
