"""One look for every chart, in a page or saved for a paper."""

from collections.abc import Iterable
from pathlib import Path
from textwrap import wrap
from typing import TYPE_CHECKING, Any

from judge_engine.errors import InputError

if TYPE_CHECKING:
    import altair as alt

Spec = dict[str, Any]
"""Vega-Lite, or a part of it."""

# Okabe and Ito's colours, which stay distinct under every common form of colour blindness.
BLUE, ORANGE, GREEN, RED, SKY, PURPLE = "#0072b2", "#e69f00", "#009e73", "#d55e00", "#56b4e9", "#cc79a7"
INK, MUTED, GREY, FAINT, WASH = "#1c2430", "#566171", "#9aa3af", "#e6e9ed", "#f5f7f9"
PALETTE = (BLUE, ORANGE, GREEN, RED, SKY, PURPLE, INK, GREY)

_CAPTION_CHARS = 120
_LABELS = {"labelColor": MUTED, "labelFontSize": 12, "titleColor": MUTED, "titleFontSize": 12}
THEME: Spec = {
    "font": "Helvetica, Arial, Liberation Sans, sans-serif",
    "background": "white",
    "view": {"stroke": None, "continuousWidth": 640, "continuousHeight": 300, "step": 20},
    "mark": {"color": BLUE},
    "point": {"filled": True, "size": 60, "opacity": 1},
    "text": {"color": INK, "fontSize": 12},
    "axis": _LABELS
    | {"titleFontWeight": "normal", "titlePadding": 8, "labelPadding": 6, "labelLimit": 220}
    | {"gridColor": FAINT, "domain": False, "ticks": False},
    "legend": _LABELS | {"symbolOpacity": 1, "titleFontWeight": "normal", "orient": "top", "labelLimit": 220},
    "header": _LABELS | {"labelColor": INK, "labelFontWeight": "bold", "labelAnchor": "start"},
    "title": {"anchor": "start", "color": INK, "fontSize": 14, "offset": 12}
    | {"subtitleColor": MUTED, "subtitleFontSize": 11, "subtitlePadding": 6, "frame": "bounds"},
    "range": {"category": list(PALETTE), "heatmap": {"scheme": "viridis"}, "ramp": {"scheme": "viridis"}},
}


def chart_spec(chart: "alt.TopLevelMixin | Spec") -> Spec:
    """The chart as themed Vega-Lite with its data inline. Altair's global theme is left alone."""
    if not isinstance(chart, dict):
        import altair as alt

        with alt.data_transformers.enable("default", max_rows=None), alt.theme.enable("none"):
            # Validation walks every row of data, and only finds our own mistakes: the tests do that.
            chart = chart.to_dict(validate=False)
    return chart | {"config": THEME | chart.get("config", {})}


def heading(spec: Spec, title: str, captions: Iterable[str]) -> Spec:
    """The title under which a chart stands alone. Any that it has within a page becomes a caption."""
    lines = [line for caption in (*captions, spec.get("title", "")) for line in wrap(caption, _CAPTION_CHARS)]
    return {"text": title, "subtitle": lines}


def save_chart(chart: "alt.TopLevelMixin | Spec", path: str | Path) -> None:
    """Save as SVG or PNG, by the file's suffix."""
    import vl_convert

    path, spec = Path(path), chart_spec(chart)
    match path.suffix.lower():
        case ".svg":
            path.write_bytes(vl_convert.vegalite_to_svg(spec, allowed_base_urls=[]).encode())
        case ".png":
            path.write_bytes(vl_convert.vegalite_to_png(spec, scale=3, allowed_base_urls=[]))
        case _:
            raise InputError(f"Cannot save a chart as {path.name}. End the name with .svg or .png.")
