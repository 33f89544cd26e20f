"""The few shapes of chart that the report needs, each None when there is nothing to draw.

They are plain Vega-Lite: every run ends by building them, and Altair would double what that costs.
Users' names stay in the data, and never enter a field's name or an expression.
"""

from typing import Any

import polars as pl

from judge_engine.reporting.charts import BLUE, GREY, INK, MUTED, ORANGE, PALETTE, Spec
from judge_engine.reporting.links import links

MAX_ROWS = 150
"""A chart with a row for each name shows the first so many."""
PLAIN = ",f"
"""With no precision given, an axis takes as many digits as tell its ticks apart."""
_ROUND, _EXACT = ",.3~r", ",.5~r"

_SHAPES = ("circle", "diamond", "square", "triangle-up", "cross", "triangle-down", "triangle-left")
_ENDS = ("value", "low", "high")
_HEADROOM = 10
_TALL = 800
_ROW = {"field": "name", "type": "nominal", "sort": None, "title": None}
_LINE = {"type": "rule", "strokeWidth": 2, "color": BLUE, "opacity": 0.55}
_FAINT_LINE = {"type": "rule", "color": BLUE, "opacity": 0.25}
_DASHED = {"color": MUTED, "strokeDash": [4, 3]}


def points(
    rows: pl.DataFrame, name: str, value: str, *, prefix: str | None = None, **more: Any
) -> pl.DataFrame:
    """`name, value, low, high`, as the charts take them. `prefix` is as in `outline.estimate`.

    A model's mark gets a `link` to its judgments.
    """
    more |= {"link": links(rows)} if name == "model" else {}
    start = f"{value}_" if prefix is None else prefix
    return rows.select(name=name, value=value, low=f"{start}low", high=f"{start}high", **more)


def intervals(
    rows: pl.DataFrame,
    title: str,
    *,
    rule: float | None = None,
    log: bool = False,
    form: str = PLAIN,
    colours: tuple[str, ...] = (),
) -> Spec | None:
    """A dot and a line for each `name`. Rows of one name are told apart by `series`."""
    rows, extent = _first_names(_drawable(rows, log))
    if rows.is_empty():
        return None
    shared, step = (
        {"y": _ROW, "tooltip": _tooltip(rows, form)} | _series(rows, looks=colours, always=bool(colours)),
        _step(rows),
    )
    if "series" in rows and rows.drop_nulls("low")["name"].is_duplicated().any():
        shared["yOffset"] = {"field": "series", "scale": {"domain": _names(rows), "paddingOuter": 0.6}}
        step = 14 + 10 * rows["series"].n_unique()
    x = _number("value", title, form) | (_logarithmic(rows, rule) if log else {})
    layers = [_layer("point", **shared, **_series(rows, "shape"), x=x), _layer(_LINE, **shared, **_span("x"))]
    return _chart(rows, *layers, *_rule("x", rule), title=extent, height=step * rows["name"].n_unique())


def against_references(targets: pl.DataFrame, references: pl.DataFrame) -> Spec | None:
    """The targets' intervals and any `truth`, and a row that marks each reference's `truth`."""
    targets, extent = _first_names(_drawable(targets, log=False))
    if targets.is_empty():
        return None
    kinds = {
        "Reference": references.select(
            "model", links(references), name=pl.lit("All references"), value="truth"
        ),
        "Predicted": targets.select("name", "link", *_ENDS, model="name"),
        "True": targets.select("name", "link", model="name", value="truth").drop_nulls(),
    }
    rows = pl.concat([own.with_columns(series=pl.lit(kind)) for kind, own in kinds.items()], how="diagonal")
    shared = {"y": _ROW, "tooltip": _tooltip(rows.drop("name"))}
    looks = _series(rows, "color", (GREY, BLUE, ORANGE)) | _series(rows, "shape", ("square", *_SHAPES[:2]))
    x = _number("value", "Capability")
    return _chart(
        rows,
        _layer(_LINE, **shared, **_span("x") | {"x": x | {"field": "low"}}),
        _layer("point", **shared, **looks, x=x),
        *_rule("x", max(references["truth"])),
        title=extent,
        height=_step(rows) * (targets.height + 1),
    )


def against_truth(rows: pl.DataFrame, title: str) -> Spec | None:
    """Predictions over their `truth`, with the diagonal on which a perfect one lies."""
    rows = rows.drop_nulls(["value", "truth"])
    if rows.is_empty():
        return None
    x, y = _number("truth", title), _number("value", "Predicted capability")
    both = [*rows["truth"], *rows["value"]]
    diagonal = pl.DataFrame({"truth": [min(both), max(both)]}).with_columns(value="truth")
    line = _layer({"type": "line"} | _DASHED, x=x, y=y) | _data(diagonal)
    return _chart(rows, *_upright(rows, x, y), line, width=640, height=360)


def against_cost(rows: pl.DataFrame, cost_title: str, title: str, *, log: bool) -> Spec | None:
    """Values over their `cost`. A stepped line joins the `efficient` rows, and a ring marks the `advised`."""
    rows = _drawable(rows, log).drop_nulls("cost")
    if rows.is_empty():
        return None
    x = _number("cost", cost_title, ".3~s" if max(rows["cost"]) > 1e4 else _ROUND)
    x["scale"] = {"type": "sqrt", "padding": 14, "nice": False}
    y = _number("value", title) | (_logarithmic(rows) if log else {})
    layers = _upright(rows, x, y)
    if "efficient" in rows:
        steps = _layer({"type": "line", "interpolate": "step-after"} | _DASHED, x=x, y=y)
        layers.append(steps | _data(rows.filter("efficient").select("cost", "value")))
    if "advised" in rows:
        ring = {"type": "point", "filled": False, "size": 420, "color": INK}
        advised = rows.filter("advised").select("cost", "value")
        side = (
            {"align": "right", "dx": -12}
            if (advised["cost"] > max(rows["cost"]) / 4).any()
            else {"align": "left", "dx": 12}
        )
        label = {"type": "text", "text": "Recommended", "dy": 17, "fontWeight": 700} | side
        layers += [_layer(mark, x=x, y=y) | _data(advised) for mark in (ring, label)]
    return _chart(rows, *layers, height=340)


def curves(rows: pl.DataFrame, x_title: str, y_title: str) -> Spec | None:
    """A ratio with its band over the steps in `name`, for each `series`."""
    rows = _drawable(rows, log=True)
    if rows.is_empty():
        return None
    # One wild draw would otherwise flatten every line.
    rows = rows.with_columns(pl.col("high").clip(upper_bound=_HEADROOM * max(1, *rows["value"])))
    shared = {"x": _ROW | {"title": x_title, "axis": {"labelAngle": 0}}} | _series(rows)
    y = _number("value", y_title) | _logarithmic(rows, 1)
    return _chart(
        rows,
        _layer("point", **shared, **_series(rows, "shape"), y=y, tooltip=_tooltip(rows.drop("low", "high"))),
        _layer("line", **shared, y=y),
        _layer({"type": "area", "opacity": 0.1, "color": BLUE}, **shared, **_span("y")),
        *_rule("y", 1),
        width=640,
        height=260,
    )


def over_time(rows: pl.DataFrame, time_title: str, title: str) -> Spec | None:
    """Values over their `time`, a step or a date, with a line for each `series` and a ring on each `drop`."""
    x = _number("time", time_title)
    if rows["time"].dtype == pl.Date:
        rows = rows.cast({"time": pl.String})
        x = {
            "field": "time",
            "type": "temporal",
            "title": time_title,
            "scale": {"type": "utc", "padding": 16},
        }
    y = _number("value", title)
    line = _layer({"type": "line", "opacity": 0.5}, x=x, y=y, **_series(rows))
    ring = _layer({"type": "point", "filled": False, "size": 420, "color": ORANGE}, x=x, y=y)
    drops = _data(rows.filter("drop").select("time", "value"))
    return _chart(rows.drop("drop"), line, *_upright(rows.drop("drop"), x, y), ring | drops, height=300)


def bars(rows: pl.DataFrame, title: str, form: str) -> Spec | None:
    """A bar for each `name`, stacked by `series`."""
    rows, extent = _first_names(rows.filter(pl.col("value") > 0))
    if rows.is_empty():
        return None
    # Stacked here, because Vega's own stacking fails on a name such as "constructor".
    high = pl.col("value").cum_sum().over("name")
    stacked = rows.with_columns(high=high, low=high - pl.col("value"))
    x = _number("low", title, form) | {"scale": {"zero": True, "nice": False}}
    looks = _series(rows, always=True)
    layer = _layer("bar", **looks, **_span("x") | {"x": x}, y=_ROW, tooltip=_tooltip(rows, form))
    height = (_step(rows) + 4) * rows["name"].n_unique()
    return _chart(stacked, layer, title=extent, height=height)


def _chart(rows: pl.DataFrame, *layers: Spec, **properties: Any) -> Spec:
    """Where no row has an interval, their layer is left out. A tall chart has its scale on top."""
    drawn = [layer for layer in layers if rows["high"].count() or not {"x2", "y2"} & layer["encoding"].keys()]
    tall = {"config": {"axisX": {"orient": "top"}}} if properties["height"] > _TALL else {}
    return _data(rows) | {"layer": drawn} | properties | tall


def _data(rows: pl.DataFrame) -> Spec:
    return {"data": {"values": rows.to_dicts()}}


def _layer(mark: object, **encoding: object) -> Spec:
    return {"mark": mark, "encoding": encoding}


def _upright(rows: pl.DataFrame, x: Spec, y: Spec) -> list[Spec]:
    """Dots with vertical intervals."""
    shared = {"x": x, "tooltip": _tooltip(rows)} | _series(rows)
    return [
        _layer("point", **shared, **_series(rows, "shape"), y=y),
        _layer(_FAINT_LINE, **shared, **_span("y")),
    ]


def _rule(channel: str, at: float | None) -> list[Spec]:
    line = _layer({"type": "rule"} | _DASHED, **{channel: {"field": "value", "type": "quantitative"}})
    return [] if at is None else [line | {"data": {"values": [{"value": at}]}}]


def _span(channel: str) -> Spec:
    return {channel: {"field": "low", "type": "quantitative"}, f"{channel}2": {"field": "high"}}


def _number(field: str, title: str, form: str = PLAIN) -> Spec:
    scale, axis = {"zero": False, "nice": False, "padding": 16}, {"format": form, "tickCount": 6}
    return {"field": field, "type": "quantitative", "title": title, "scale": scale, "axis": axis}


def _logarithmic(rows: pl.DataFrame, rule: float | None = None) -> Spec:
    """A log scale with round ticks, fewer the more powers of ten it spans."""
    values = [value for value in (rule, *(each for end in _ENDS for each in rows[end])) if value]
    low, high = min(values) / 1.3, max(values) * 1.3
    leads = (1, 1.5, 2, 3, 5, 7) if high / low < 8 else (1, 2, 5) if high / low < 500 else (1,)
    ticks = [tick for power in range(-12, 13) for lead in leads if low <= (tick := lead * 10**power) <= high]
    return {
        "scale": {"type": "log", "domain": [low, high], "nice": False},
        "axis": {"format": _ROUND, "values": ticks, "labelOverlap": True},
    }


def _series(
    rows: pl.DataFrame, channel: str = "color", looks: tuple[str, ...] = (), *, always: bool = False
) -> Spec:
    """Series differ in shape as well as colour, so that they survive printing in grey."""
    if "series" not in rows or not (always or rows["series"].n_unique() > 1):
        return {}
    scale = {"domain": _names(rows), "range": list(looks or (PALETTE if channel == "color" else _SHAPES))}
    return {channel: {"field": "series", "type": "nominal", "title": None, "scale": scale}}


def _names(rows: pl.DataFrame) -> list[str]:
    """The series as they come, unless they are an Enum, which has an order of its own."""
    names = rows["series"].unique(maintain_order=True)
    return (names.sort() if names.dtype == pl.Enum else names).to_list()


def _tooltip(rows: pl.DataFrame, form: str = PLAIN) -> list[Spec]:
    number = {"type": "quantitative", "format": ".3~p" if "%" in form else _EXACT}
    return [
        {"field": name} | (number if dtype.is_numeric() else {"type": "nominal"})
        for name, dtype in rows.schema.items()
        if name != "link"
    ]


def _first_names(rows: pl.DataFrame) -> tuple[pl.DataFrame, str]:
    """The rows that fit, and a title that says so if some do not."""
    names = rows["name"].unique(maintain_order=True)
    kept = rows.filter(pl.col("name").is_in(names.head(MAX_ROWS).implode()))
    return kept, f"The first {MAX_ROWS} of {len(names):,}" * (len(names) > MAX_ROWS)


def _drawable(rows: pl.DataFrame, log: bool) -> pl.DataFrame:
    """A log scale has no zero, so a value or an end that lies there is not drawn."""
    ends = pl.col(_ENDS)
    kept = pl.when(ends.is_finite() & ((ends > 0) | (not log))).then(ends)
    return rows.with_columns(kept.name.keep()).drop_nulls("value")


def _step(rows: pl.DataFrame) -> int:
    return 24 if rows["name"].n_unique() <= 30 else 16
