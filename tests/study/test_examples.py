"""Every example study runs offline, to a complete result with the tables that it is there to show."""

import pytest

import judge_engine

TABLES = {
    "ablations": {"ablations", "channels", "sweeps"},
    "cost": {"frontier", "frontier_choice", "judges_against_chosen"},
    "demo": {"predictions", "ablations"},
    "paper": {"ablations", "sweeps", "frontier", "target_groups", "error_slope"},
    "predict": {"predictions"},
    "rank": {"leaderboard"},
    "robustness": {"sweeps", "target_groups"},
    "rubric": {"score_means", "corrected_means"},
    "criteria": {"score_agreement", "score_ablations"},
    "compare": {"leaderboard"},
}


@pytest.mark.parametrize(
    "name", sorted(path.stem for path in judge_engine.example("demo").parent.glob("*.toml"))
)
def test_the_example_runs(tmp_path, name):
    # Smaller than the file asks, and without the sampler, which has a test of its own.
    study = judge_engine.load_study(
        judge_engine.example(name),
        task={"items": 4, "domains": ["maths"]},
        run={"cache": str(tmp_path / "cache")},
        experiments={"draws": 2, "glm": False},
    )
    run = judge_engine.run(study, tmp_path / "out")
    assert run.summary.status == "complete"
    assert TABLES[name] <= set(run.tables)
    assert all(judge.simulated for judge in run.manifest.judges.values())
