import json

import numpy as np
import polars as pl
import pytest
from logs import native, write
from scipy.special import expit

from judge_engine import InputError, capability, init
from judge_engine.transcripts.models import read_models

EPOCH = """Model,Display name,eci,eci_ci_low,eci_ci_high,date,Organization
Alpha 2,Alpha 2,150.0,,,2025-08-07,A
Beta 1.5 (Jun 2025),Beta 1.5 (Jun 2025),140,137,143.58,2025-06-05,"B, Inc."
Gamma Mini,Gamma Mini,130,128,131.29,2024-06-20,C
Delta,Delta,120,118,122,2025-09-01,D
"""


def planted_scores(seed=0, models=120, benchmarks=25):
    """Stronger models took harder benchmarks, so a mean score would say little."""
    random = np.random.default_rng(seed)
    truth, difficulty = random.normal(size=models), np.linspace(-2, 2, benchmarks)
    model, benchmark = np.nonzero(np.abs(truth[:, None] - difficulty) < 0.8)
    slope = random.uniform(1, 3, benchmarks)[benchmark]
    score = expit(slope * (truth[model] - difficulty[benchmark])) + random.normal(0, 0.03, len(model))
    return pl.DataFrame({"model": model, "benchmark": benchmark, "score": score.clip(0, 1)}), truth


def test_planted_capabilities_are_recovered_within_their_standard_errors():
    inside = []
    for seed in range(10):
        scores, truth = planted_scores(seed)
        fitted = capability(scores).models
        truth = truth[fitted["model"].cast(int).to_numpy()]
        miss = fitted["capability"] - (truth - truth.mean()) / truth.std()
        assert miss.std() < 0.08
        inside += list(miss.abs() < 1.96 * fitted["capability_se"])
    assert 0.9 < np.mean(inside) < 0.99


def test_the_published_index_is_reproduced_in_its_own_units(shared):
    fitted = capability(shared / "capability/scores.csv", anchors={"GPT-5": 150, "Claude 3.5 Sonnet": 130})
    both = fitted.models.join(pl.read_csv(shared / "capability/eci.csv"), on="model")
    assert both.height > 170 and np.corrcoef(both["capability"], both["eci"])[0, 1] >= 0.99
    assert (both["capability"] - both["eci"]).abs().median() < 0.5
    assert both.filter(model="GPT-5")["capability_se"][0] == pytest.approx(0, abs=1e-6)
    curves = fitted.benchmarks.join(pl.read_csv(shared / "capability/benchmarks.csv"), on="benchmark")
    assert (curves["difficulty"] - curves["difficulty_right"]).abs().median() < 0.5


def test_percentages_repeats_and_strangers_change_nothing():
    scores, _ = planted_scores(models=20)
    scores = scores.cast({"model": pl.String, "benchmark": pl.String})
    strangers = pl.DataFrame({"model": ["x", "y", None], "benchmark": "own", "score": 0.5})
    messy = pl.concat([scores.with_columns(pl.col("score") / 2), strangers, scores.reverse()])
    found = capability(messy.with_columns(pl.col("score") * 100))
    assert found.models["capability"].to_list() == pytest.approx(capability(scores).models["capability"])
    assert "x, y." in found.notes[1] and found.notes[0].endswith(": 1.")


@pytest.mark.parametrize(
    ("scores", "anchors", "message"),
    [
        ([0.2, 0.4, 1200, 0.5], None, "row 3: the score is 1200"),
        ([0.2, 0.4, 30, 50], None, "above 1 for 'y', but none for 'x'"),
        ([0.2, 0.2, 0.3, 0.3], None, "no benchmark on which two models differ"),
        ([None] * 4, None, "no benchmark on which two models differ"),
        ([0.2, 0.4, 0.3, 0.5], {"a": 1}, "Give two models"),
        ([0.2, 0.4, 0.3, 0.5], {"a": 2, "b": 1}, "do not put 'a' above 'b'"),
    ],
)
def test_scores_that_fix_no_scale_are_refused(scores, anchors, message):
    with pytest.raises(InputError, match=message):
        capability(
            pl.DataFrame({"model": [*"abab"], "benchmark": [*"xxyy"], "score": scores}), anchors=anchors
        )


def test_the_command_writes_a_table_that_init_takes(cli, tmp_path):
    planted_scores(models=30)[0].write_csv(tmp_path / "scores.csv")
    rows = json.loads(cli("capability", "scores.csv", "--json", "--out", "index.csv", cwd=tmp_path).stdout)
    logs = write(tmp_path / "logs.jsonl", *map(native, ["0", "1", "2", "ours"]))
    fitted = {row["model"]: (row["capability"], row["capability_se"]) for row in rows}
    for source in ("scores", "index"):
        table = read_models(
            init(logs, out=tmp_path / source, capability=tmp_path / f"{source}.csv").written[1]
        )
        expected = [*map(pytest.approx, map(fitted.get, "012")), (None, None)]
        assert table.select("capability", "capability_se").rows() == expected


@pytest.mark.parametrize(
    ("options", "capabilities", "said"),
    [
        ({}, [150, None, 120, 130], "beta-1.5 as Beta 1.5 (Jun 2025)"),
        ({"confirm": lambda *names: True}, [150, 140, None, 130], "delta is held out"),
        ({"confirm": lambda *names: True, "targets": ["alpha-2"]}, [None, 140, 120, 130], "3 of 4"),
    ],
)
def test_init_fills_in_only_certain_or_confirmed_matches(tmp_path, options, capabilities, said):
    (tmp_path / "eci.csv").write_text(EPOCH)
    logs = write(tmp_path / "logs.jsonl", *map(native, ["alpha-2", "beta-1.5", "gamma-mini", "delta"]))
    draft = init(logs, out=tmp_path, capability=tmp_path / "eci.csv", **options)
    table = read_models(draft.written[1])
    assert table["capability"].to_list() == capabilities and said in " ".join(draft.notes)
    assert table["capability_se"][-1] == pytest.approx(1, abs=0.001)
