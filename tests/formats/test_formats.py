"""Data that was stored in each format still opens whole. Never write a released format's sample again."""

import shutil
from pathlib import Path

import pytest
from polars.testing import assert_frame_equal

import judge_engine
from judge_engine.runs.schema import FORMAT_VERSION

JUDGED = {"1": 10, "2": 5}
PROTOCOLS = {"1": {"baseline", "pairwise", "listwise"}, "2": {"baseline", "portfolio", "listwise"}}


@pytest.fixture(params=[str(number) for number in range(1, FORMAT_VERSION + 1)])
def sample(request, tmp_path):
    """A study of four models on two items, with its cache, an export of that, and its run folder."""
    return shutil.copytree(Path(__file__).parent / request.param, tmp_path / request.param)


def test_a_run_folder_opens_and_its_pages_are_built_again(sample):
    run = judge_engine.open_run(sample / "run")
    assert (run.summary.status, run.summary.judged) == ("complete", JUDGED[sample.name])
    assert set(run.predictions["protocol"]) == PROTOCOLS[sample.name]
    assert all(run.table(name).height for name in run.tables)
    assert all("Solve problem" in run.judgment(name)["sent"] for name in run.judgments["id"])
    assert "t0" in judge_engine.write_pages(run).read_text()


def test_a_cache_and_a_ledger_still_serve_their_study(sample):
    run = judge_engine.open_run(sample / "run")
    before, predictions = run.summary, run.predictions
    again = judge_engine.run(sample / "study.toml", sample / "run")
    assert_frame_equal(again.predictions, predictions, check_row_order=False)
    resumed = again.summary
    assert (resumed.calls, resumed.cached) == (0, JUDGED[sample.name])
    assert resumed.total_cost_usd == pytest.approx(before.total_cost_usd)
    assert resumed.total_cost_usd > 0


def test_an_export_is_imported_whole(sample):
    shutil.rmtree(sample / "replies")
    judge_engine.import_cache(sample / "replies", sample / "export.jsonl")
    plan = judge_engine.plan(sample / "study.toml", out=sample / "run")
    assert (plan.calls, plan.cached) == (0, JUDGED[sample.name])
