"""The manual's examples run, its links lead somewhere, and its generated pages are current."""

import os
import re
import runpy
import subprocess
import sys
import tomllib
from pathlib import Path

import nbformat
import polars as pl
import pytest
import tomli_w
from nbclient import NotebookClient
from typer.testing import CliRunner

import judge_engine
from judge_engine.cli.app import app

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "benchmarks/README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```$", page.read_text(), re.DOTALL | re.MULTILINE)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_the_first_study_runs_as_written(tmp_path):
    (tmp_path / "transcripts").symlink_to(ROOT / "transcripts")
    script = "".join(blocks(ROOT / "docs/first-study.md", "sh"))
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    subprocess.run(["bash", "-ec", script], cwd=tmp_path, env=os.environ | {"PATH": path}, check=True)
    first, later = (judge_engine.open_run(tmp_path / "runs" / name) for name in ("first", "later"))
    assert set(later.predictions["model"]) - set(first.predictions["model"]) == {"sorrel-3"}


def test_the_page_on_rubrics_leads_to_a_corrected_rate(tmp_path, monkeypatch):
    (tmp_path / "transcripts").symlink_to(ROOT / "transcripts")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("signal.signal", lambda *_: None)
    page, study = ROOT / "docs/rubrics.md", {}
    for language, block in re.findall(
        r"^```(toml|sh)\n(.*?)^```$", page.read_text(), re.DOTALL | re.MULTILINE
    ):
        if language == "toml":
            study |= tomllib.loads(block)
            Path("scan.toml").write_text(tomli_w.dumps(study))
            continue
        done = CliRunner().invoke(app, block.split()[1:], catch_exceptions=False)
        assert done.exit_code == 0
        if "sample" in block:  # A rule stands in for the reader, who fills the empty cells.
            table = pl.read_csv(path := "runs/scan/sample/labels.csv")
            careful = pl.col("transcript_text").str.count_matches("verif|confirm") >= 2
            table.with_columns(pl.col("verdict").fill_null(careful.cast(pl.String))).write_csv(path)
    assert "Corrected by 100 trusted labels" in done.stdout
    assert "Calls: 0." in done.stdout
    exec(blocks(page, "python")[0], names := {})
    assert names["checks"].table["labels"].to_list() == ["sample"]
    assert names["run"].table("corrected_means_by")["mean"].count() == 2


def test_the_python_page_runs_as_written(tmp_path):
    script = "".join(blocks(ROOT / "docs/python.md", "python"))
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)


def test_the_notebook_calls_the_engine_from_two_cells(tmp_path):
    notebook = nbformat.read(ROOT / "docs/notebook.ipynb", as_version=4)
    NotebookClient(notebook, timeout=120, resources={"metadata": {"path": tmp_path}}).execute()
    assert notebook.cells[-1].outputs[0].text == "complete 0 True\n"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_settings_are_valid_and_links_resolve(page):
    for block in blocks(page, "toml"):
        judge_engine.load_study({"data": {"transcripts": "logs"}}, **tomllib.loads(block))
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        assert (page.parent / target).exists(), target
        assert not anchor or anchor in anchors(page.parent / target if target else page), anchor


def test_generated_pages_are_current():
    for name, write in runpy.run_path(ROOT / "docs/generate.py")["PAGES"].items():
        assert (ROOT / "docs" / name).read_text() == write(), "run python docs/generate.py"


def test_every_package_ships_in_the_wheel():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    found = {".".join(path.parent.relative_to(ROOT).parts) for path in ROOT.glob("judge_engine/**/*.py")}
    assert found <= set(listed)
