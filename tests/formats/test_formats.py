"""Data that was stored in each format still opens whole. Never write these samples again."""

import shutil
from pathlib import Path

import pytest

import judge_engine


@pytest.fixture(params=sorted(path.name for path in Path(__file__).parent.glob("[0-9]*")))
def sample(request, tmp_path):
    """A study of four models on two items, with its cache, an export of that, and its run folder."""
    return shutil.copytree(Path(__file__).parent / request.param, tmp_path / "sample")


def test_a_run_folder_opens_and_its_pages_are_built_again(sample):
    run = judge_engine.open_run(sample / "run")
    assert (run.summary.status, run.summary.judged) == ("complete", 10)
    assert set(run.predictions["protocol"]) == {"baseline", "pairwise", "listwise"}
    assert all(run.table(name).height for name in run.tables)
    assert all("Solve problem" in run.judgment(name)["sent"] for name in run.judgments["id"])
    assert "t0" in judge_engine.write_pages(run).read_text()


def test_a_cache_and_a_ledger_still_serve_their_study(sample):
    before = judge_engine.open_run(sample / "run").summary
    resumed = judge_engine.run(sample / "study.toml", sample / "run").summary
    assert (resumed.calls, resumed.cached) == (0, 10)
    assert resumed.total_cost_usd == pytest.approx(before.total_cost_usd)
    assert resumed.total_cost_usd > 0


def test_an_export_is_imported_whole(sample):
    shutil.rmtree(sample / "replies")
    judge_engine.import_cache(sample / "replies", sample / "export.jsonl")
    plan = judge_engine.plan(sample / "study.toml", out=sample / "run")
    assert (plan.calls, plan.cached) == (0, 10)
