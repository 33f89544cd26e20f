"""The few shapes of chart that the report needs. Users' names stay in the data, never in a specification.

Each returns None when there is nothing to draw.
"""

from typing import Any

import altair as alt
import polars as pl

from judge_engine.reporting.charts import BLUE, GREY, MUTED, ORANGE, PALETTE

MAX_ROWS = 150
"""A chart with a row for each name shows the first so many."""

PLAIN = ",.3~r"

_SHAPES = ("circle", "diamond", "square", "triangle-up", "cross", "triangle-down", "triangle-left")
_ROW = alt.Y("name:N", sort=None, title=None)
_HEADROOM = 10
_ENDS = ("value", "low", "high")
_DASHED: dict[str, Any] = {"color": MUTED, "strokeDash": [4, 3]}


def points(
    rows: pl.DataFrame, name: str, value: str, *, prefix: str | None = None, **more: Any
) -> pl.DataFrame:
    """`name, value, low, high`, as the charts take them. `prefix` is as in `outline.estimate`."""
    start = f"{value}_" if prefix is None else prefix
    return rows.select(name=name, value=value, low=f"{start}low", high=f"{start}high", **more)


def intervals(
    rows: pl.DataFrame, title: str, *, rule: float | None = None, log: bool = False, form: str = PLAIN
) -> alt.LayerChart | None:
    """A dot and a line for each `name`. Rows of one name are told apart by `series`."""
    rows, extent = _first_names(_drawable(rows, log))
    if rows.is_empty():
        return None
    base = alt.Chart(rows).encode(y=_ROW, tooltip=_tooltip(rows, form), **_series(rows))
    step = _step(rows)
    if "series" in rows and rows.drop_nulls("low")["name"].is_duplicated().any():
        base = base.encode(yOffset=alt.YOffset("series:N", sort=None, scale=alt.Scale(paddingOuter=0.6)))
        step = 14 + 10 * rows["series"].n_unique()
    x = alt.X("value:Q", title=title, **_axis(rows, log, form, rule))
    lines = base.mark_rule(strokeWidth=2, color=BLUE, opacity=0.55).encode(x="low:Q", x2="high:Q")
    layers = [base.mark_point().encode(x=x, **_series(rows, "shape")), lines, *_rule("x", rule)]
    return alt.LayerChart(layer=layers, title=extent, height=step * rows["name"].n_unique())


def against_references(targets: pl.DataFrame, references: pl.DataFrame) -> alt.LayerChart | None:
    """The targets' intervals and any `truth`, and a row that marks each reference's `truth`."""
    targets, extent = _first_names(_drawable(targets, log=False))
    if targets.is_empty():
        return None
    marks = pl.concat(
        [
            references.select(
                "model", name=pl.lit("All references"), value="truth", series=pl.lit("Reference")
            ),
            targets.select("name", *_ENDS, model="name", series=pl.lit("Predicted")),
            targets.select("name", model="name", value="truth", series=pl.lit("True")).drop_nulls(),
        ],
        how="diagonal",
    )
    kinds = marks["series"].unique(maintain_order=True).to_list()
    base = alt.Chart(marks).encode(y=_ROW, tooltip=_tooltip(marks.drop("name"), PLAIN))
    dots = base.mark_point().encode(
        x=alt.X("value:Q", title="Capability", **_axis(marks, False, PLAIN)),
        color=alt.Color("series:N", title=None, scale=alt.Scale(domain=kinds, range=[GREY, BLUE, ORANGE])),
        shape=alt.Shape(
            "series:N", title=None, scale=alt.Scale(domain=kinds, range=["square", *_SHAPES[:2]])
        ),
    )
    lines = base.mark_rule(strokeWidth=2, color=BLUE, opacity=0.55)
    lines = lines.encode(x=alt.X("low:Q", title="Capability"), x2="high:Q")
    layers = [lines, dots, *_rule("x", max(references["truth"]))]
    return alt.LayerChart(layer=layers, title=extent, height=_step(marks) * (targets.height + 1))


def against_truth(rows: pl.DataFrame, title: str) -> alt.LayerChart | None:
    """Predictions over their `truth`, with the diagonal on which a perfect one lies."""
    rows = rows.drop_nulls(["value", "truth"])
    if rows.is_empty():
        return None
    base = alt.Chart(rows).encode(
        x=alt.X("truth:Q", title=title, scale=alt.Scale(zero=False, padding=16), axis=alt.Axis(tickCount=6)),
        tooltip=_tooltip(rows, PLAIN),
        **_series(rows),
    )
    y = alt.Y(
        "value:Q", title="Predicted capability", scale=alt.Scale(zero=False), axis=alt.Axis(tickCount=6)
    )
    both = [*rows["truth"], *rows["value"]]
    diagonal = alt.Chart(pl.DataFrame({"truth": [min(both), max(both)]})).mark_line(**_DASHED)
    layers = [
        base.mark_point().encode(y=y, **_series(rows, "shape")),
        base.mark_rule(color=BLUE, opacity=0.25).encode(y="low:Q", y2="high:Q"),
        diagonal.encode(x="truth:Q", y="truth:Q"),
    ]
    return alt.LayerChart(layer=layers, width=640, height=360)


def curves(rows: pl.DataFrame, x_title: str, y_title: str) -> alt.LayerChart | None:
    """A ratio with its band over the steps in `name`, for each `series`."""
    rows = _drawable(rows, log=True)
    if rows.is_empty():
        return None
    # One wild draw would otherwise flatten every line.
    rows = rows.with_columns(pl.col("high").clip(upper_bound=_HEADROOM * pl.col("value").max().clip(1)))
    steps = alt.X("name:O", sort=None, title=x_title, axis=alt.Axis(labelAngle=0))
    base = alt.Chart(rows).encode(x=steps, **_series(rows))
    y = alt.Y("value:Q", title=y_title, **_axis(rows, True, PLAIN, 1))
    layers = [
        base.mark_point().encode(
            y=y, tooltip=_tooltip(rows.drop("high", "low"), PLAIN), **_series(rows, "shape")
        ),
        base.mark_line().encode(y=y),
        base.mark_area(opacity=0.1).encode(y="low:Q", y2="high:Q"),
        *_rule("y", 1),
    ]
    return alt.LayerChart(layer=layers, width=640, height=260)


def against_cost(rows: pl.DataFrame, cost_title: str, title: str, *, log: bool) -> alt.LayerChart | None:
    """Values over their `cost`. A stepped line joins the rows that are `efficient`."""
    rows = _drawable(rows, log).drop_nulls("cost")
    if rows.is_empty():
        return None
    x = alt.X(
        "cost:Q", title=cost_title, scale=alt.Scale(type="sqrt", padding=14), axis=alt.Axis(tickCount=6)
    )
    y = alt.Y("value:Q", title=title, **_axis(rows, log, PLAIN))
    base = alt.Chart(rows).encode(x=x, tooltip=_tooltip(rows, PLAIN), **_series(rows))
    layers = [
        base.mark_point().encode(y=y, **_series(rows, "shape")),
        base.mark_rule(color=BLUE, opacity=0.25).encode(y="low:Q", y2="high:Q"),
    ]
    if "efficient" in rows:
        best = alt.Chart(rows.filter("efficient").select("cost", "value"))
        layers.append(best.mark_line(interpolate="step-after", **_DASHED).encode(x=x, y=y))
    return alt.LayerChart(layer=layers, height=340)


def bars(rows: pl.DataFrame, title: str, form: str) -> alt.Chart | None:
    """A bar for each `name`, stacked by `series`."""
    rows, extent = _first_names(rows.filter(pl.col("value") > 0))
    if rows.is_empty():
        return None
    stacked = rows.with_row_index("order")
    plot: alt.Chart = alt.Chart(
        stacked, title=extent, height=(_step(rows) + 4) * rows["name"].n_unique()
    ).mark_bar()
    return plot.encode(
        x=alt.X("value:Q", title=title, axis=alt.Axis(format=form, tickCount=5)),
        y=_ROW,
        order="order:Q",
        tooltip=_tooltip(rows, form),
        **_series(rows, alone=True),
    )


def _first_names(rows: pl.DataFrame) -> tuple[pl.DataFrame, str]:
    """The rows that fit, and a title that says so if some do not."""
    names = rows["name"].n_unique()
    kept = rows.filter(
        pl.col("name").is_in(rows["name"].unique(maintain_order=True).head(MAX_ROWS).implode())
    )
    return kept, f"The first {MAX_ROWS} of {names:,}" * (names > MAX_ROWS)


def _drawable(rows: pl.DataFrame, log: bool) -> pl.DataFrame:
    """A log scale has no zero, so a value or an end that lies there is not drawn."""
    ends = pl.col(_ENDS)
    kept = pl.when(ends.is_finite() & ((ends > 0) | (not log))).then(ends)
    return rows.with_columns(kept.name.keep()).drop_nulls("value")


def _step(rows: pl.DataFrame) -> int:
    return 24 if rows["name"].n_unique() <= 30 else 16


def _axis(rows: pl.DataFrame, log: bool, form: str, rule: float | None = None) -> dict[str, Any]:
    if not log:
        return {
            "scale": alt.Scale(zero=False, nice=False, padding=16),
            "axis": alt.Axis(format=form, tickCount=6),
        }
    values = [value for value in (rule, *(each for end in _ENDS for each in rows[end])) if value]
    low, high = min(values) / 1.3, max(values) * 1.3
    leads = (1, 1.5, 2, 3, 5, 7) if high / low < 8 else (1, 2, 5) if high / low < 500 else (1,)
    ticks = [tick for power in range(-12, 13) for lead in leads if low <= (tick := lead * 10**power) <= high]
    axis = alt.Axis(format=form, values=ticks, labelOverlap=True)
    return {"scale": alt.Scale(type="log", domain=[low, high], nice=False), "axis": axis}


def _series(rows: pl.DataFrame, channel: str = "color", *, alone: bool = False) -> dict[str, Any]:
    """Series differ in shape as well as colour, so that they survive printing in grey."""
    if "series" not in rows or rows["series"].n_unique() < (1 if alone else 2):
        return {}
    names = rows["series"].unique(maintain_order=True).to_list()
    scale = {"domain": names, "range": PALETTE if channel == "color" else _SHAPES}
    return {channel: {"field": "series", "type": "nominal", "title": None, "scale": scale}}


def _rule(channel: str, at: float | None) -> list[alt.Chart]:
    line: alt.Chart = alt.Chart(pl.DataFrame({"value": [at]})).mark_rule(**_DASHED)
    return [] if at is None else [line.encode(**{channel: "value:Q"})]


def _tooltip(rows: pl.DataFrame, form: str) -> list[dict[str, str]]:
    number = {"type": "quantitative", "format": ".1%" if "%" in form else PLAIN}
    return [
        {"field": name} | (number if dtype.is_numeric() else {"type": "nominal"})
        for name, dtype in rows.schema.items()
    ]
