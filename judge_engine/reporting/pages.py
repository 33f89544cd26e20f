"""The pages and charts of a run folder."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from judge_engine.errors import JudgeEngineError
from judge_engine.reporting.browser.page import write_browser
from judge_engine.reporting.charts import Spec, chart_spec, heading, save_chart
from judge_engine.reporting.outline import Chart
from judge_engine.reporting.page import write_page
from judge_engine.reporting.report import outline
from judge_engine.runs.reader import Run
from judge_engine.runs.schema import REPORT

if TYPE_CHECKING:
    import altair as alt

_NAME_CHARS = 60


def write_pages(run: Run) -> Path:
    """Build the report and the judgment browser from the folder alone, and return the report's path."""
    write_browser(run)  # First, since the charts' scripts may take 100 MB that is never given back.
    report, path = outline(run), run.path / REPORT
    write_page(
        path, "report.html", title=report.title, styles=["report.css"], report=report, job=run.manifest.job
    )
    return path


def report_charts(run: Run) -> "dict[str, alt.LayerChart]":
    """The report's charts in its order, as Altair charts, by names such as `predicted-against-true`."""
    import altair as alt

    return {name: alt.LayerChart.from_dict(chart_spec(spec)) for name, spec in _named(run).items()}


def save_charts(
    run: Run, form: Literal["svg", "png"] = "svg", folder: str | Path | None = None
) -> list[Path]:
    """Save each of the report's charts in `folder`, which is `charts` in the run folder unless given."""
    folder = Path(folder or run.path / "charts")
    charts = {folder / f"{name}.{form}": spec for name, spec in _named(run).items()}
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for path, spec in charts.items():
            save_chart(spec, path)
    except OSError as error:
        raise JudgeEngineError(f"Cannot save charts in {folder}: {error.strerror or error}.") from error
    return list(charts)


def _named(run: Run) -> dict[str, Spec]:
    """A title may hold a domain's name, so only its letters and digits reach a file's."""
    charts: dict[str, Spec] = {}
    report = outline(run)
    for chart, guide in (each for section in report.sections for each in section.walk()):
        if isinstance(chart, Chart):
            name = re.sub(r"[^a-z0-9]+", "-", chart.title.lower())[:_NAME_CHARS].strip("-")
            title = heading(chart.plot, chart.title, [*report.caveats, guide])
            charts[f"{name}-{len(charts) + 1}" if name in charts else name] = chart.plot | {"title": title}
    return charts
