"""The pages of a run folder."""

from pathlib import Path

from judge_engine.reporting.page import write_page
from judge_engine.runs import REPORT, Run


def write_pages(run: Run) -> Path:
    """Build the pages from the folder alone, and return the report's path."""
    write_page(run.path / REPORT, "report.html", title="judge-engine report", run=run)
    return run.path / REPORT
