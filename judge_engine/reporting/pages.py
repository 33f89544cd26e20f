"""The pages and charts of a run folder. Altair is imported only once they are asked for."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from judge_engine.reporting.page import write_page
from judge_engine.runs import REPORT, Run

if TYPE_CHECKING:
    import altair as alt

_NAME_CHARS = 60


def write_pages(run: Run) -> Path:
    """Build the report and the judgment browser from the folder alone, and return the report's path."""
    from judge_engine.reporting.judgments import write_browser
    from judge_engine.reporting.report import outline

    write_browser(run)
    report = outline(run)
    write_page(
        run.path / REPORT,
        "report.html",
        title=report.title,
        styles=["report.css"],
        report=report,
        job=run.manifest.job,
    )
    return run.path / REPORT


def report_charts(run: Run) -> "dict[str, alt.TopLevelMixin]":
    """The report's Altair charts in its order, by names such as `predicted-against-true`."""
    from judge_engine.reporting.charts import THEME
    from judge_engine.reporting.report import outline

    charts: dict[str, alt.TopLevelMixin] = {}
    for section in outline(run).sections:
        for chart in section.charts():
            name = re.sub(r"[^a-z0-9]+", "-", chart.title.lower())[:_NAME_CHARS].strip("-") or "chart"
            charts[f"{name}-{len(charts) + 1}" if name in charts else name] = chart.plot.configure(**THEME)
    return charts


def save_charts(
    run: Run, form: Literal["svg", "png"] = "svg", folder: str | Path | None = None
) -> list[Path]:
    """Save each of the report's charts in `folder`, which is `charts` in the run folder unless given."""
    from judge_engine.reporting.charts import save_chart

    charts, folder = report_charts(run), Path(folder or run.path / "charts")
    folder.mkdir(parents=True, exist_ok=True)
    paths = [folder / f"{name}.{form}" for name in charts]
    for chart, path in zip(charts.values(), paths, strict=True):
        save_chart(chart, path)
    return paths
