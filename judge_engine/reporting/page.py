"""The shell of every page: one offline file that can run only its own scripts and can fetch nothing."""

import base64
import hashlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import date
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import jinja2
import msgspec
import polars as pl
from markupsafe import Markup

from judge_engine.io.files import home_folder, replacing
from judge_engine.reporting.charts import Spec, chart_spec, heading
from judge_engine.reporting.outline import Column
from judge_engine.reporting.wording import number

_TEMPLATES = Path(__file__).parent / "templates"
_DATA_SLOT = b'<script type="application/jsonl" id="data">'

_Row = Sequence[tuple[str, str]]
"""The class and the text of each cell."""


def write_page(path: Path, template: str, **settings: Any) -> None:
    """Save what `page_bytes` makes. Data may be most of a page, so it goes straight to the file."""
    with replacing(path) as partial, partial.open("wb") as file:
        file.writelines(page_bytes(template, **settings))


def page_bytes(
    template: str,
    *,
    title: str,
    styles: Sequence[str] = (),
    scripts: Sequence[str] = (),
    data: Iterable[object] = (),
    served: bool = False,
    **context: object,
) -> Iterator[bytes]:
    """Render `template` as the body of a page. `styles` and `scripts` name further files in `templates/`.

    A template builds on the macros of `parts.html`. Inline scripts, event attributes and `style` attributes
    are blocked by the page's policy. Scripts find `data` in the element of that id, as lines of JSON.
    A `served` page may fetch from its own server.
    """
    environment = _environment()
    body = environment.get_template(template).render(title=title, served=served, **context)
    css = [_asset(name) for name in ("page.css", *styles)]
    js = [_asset(name) for name in scripts]
    # Users' text cannot forge this tag, since its "<" is escaped everywhere.
    if '<figure class="chart"' in body:
        js = [_vega(), _asset("charts.js"), *js]
    policy = (
        f"default-src 'none'; script-src {_hashes(js)}; style-src {_hashes(css)}; img-src data: blob:; "
        "base-uri 'none'; form-action 'none'" + "; connect-src 'self'" * served
    )
    html = environment.get_template("page.html").render(
        title=title,
        served=served,
        body=Markup(body),
        policy=policy,
        css=css,
        js=js,
        version=version("judge-engine"),
    )
    before, slot, after = html.encode(errors="replace").partition(_DATA_SLOT)
    yield before + slot
    for line in data:
        yield from (_json(line), b"\n")
    yield after


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_TEMPLATES),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "show": _show,
        "cells": _cells,
        "spec": _embedded,
    }
    return environment


def _embedded(chart: Spec, title: str, captions: Sequence[str]) -> Markup:
    """A chart's JSON, with the heading that it gets when it is saved."""
    spec = chart_spec(chart)
    return Markup(_json(spec | {"usermeta": {"heading": heading(spec, title, captions)}}).decode())


def _cells(frame: pl.DataFrame, columns: dict[str, Column] | None) -> tuple[_Row, Iterable[_Row]]:
    """A table's headings and its rows."""
    headings, cells = [], []
    for name, column in (columns or {name: name for name in frame.columns}).items():
        heading, form = (column, "") if isinstance(column, str) else column
        kind = "number" if frame[name].dtype.is_numeric() or frame[name].dtype.is_temporal() else "text"
        headings.append((kind, heading))
        cells.append([(kind, _show(value, form)) for value in frame[name].to_list()])
    return headings, zip(*cells, strict=True)


def _show(value: object, form: str = "") -> str:
    """A value as a reader expects it; `form` is a format specification for numbers."""
    match value:
        case None:
            return "–"
        case bool():
            return "yes" if value else "no"
        case int() | float():
            if isinstance(value, int) and not form:
                return format(value, ",").replace("-", "−")
            return number(value, form or ",.3f") if value == value else "–"
        case date():
            return format(value, form)
        case _:
            return str(value)


def _json(value: object) -> bytes:
    """JSON for a script element, which nothing in it can close."""
    return msgspec.json.encode(value).replace(b"<", rb"\u003c")


def _asset(name: str) -> Markup:
    return Markup((_TEMPLATES / name).read_text(encoding="utf-8"))


def _hashes(sources: Sequence[str]) -> str:
    digests = (base64.b64encode(hashlib.sha256(each.encode()).digest()).decode() for each in sources)
    return " ".join(f"'sha256-{digest}'" for digest in digests) or "'none'"


@cache
def _vega() -> Markup:
    """Vega, Vega-Lite and Vega-Embed. Bundling them takes over a second, so the bundle is kept on disk."""
    kept = home_folder() / f"vega-{version('vl-convert-python')}.js"
    with suppress(OSError):
        return Markup(kept.read_text(encoding="utf-8"))
    import vl_convert

    bundle = vl_convert.javascript_bundle()  # type: ignore[call-arg]
    with suppress(OSError):
        kept.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with replacing(kept) as partial:
            partial.write_text(bundle, encoding="utf-8")
    return Markup(bundle)
