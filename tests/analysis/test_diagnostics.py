import numpy as np
import polars as pl
import pytest

from judge_engine.analysis.diagnostics import diagnose
from judge_engine.analysis.families import kin

NAMES = np.array(["llama-3-8b", "gpt-4o-mini", "mistral-large", "claude-3-haiku", "gpt-4o", "claude-3-opus"])
ABILITY = np.linspace(-1, 1, 6)
MODELS = pl.DataFrame({"model": NAMES, "capability": ABILITY}).with_columns(family=pl.lit(None, pl.String))
BIASES = {"position_bias", "length_preference", "own_family", "own_family_given_capability"}


def judged(judge="main", *, size=2, position=0.0, length=0.0, family=0.0, noise=1.0, groups=3000, seed=0):
    """Stronger models write more and are shown earlier more often, which must not pass for bias."""
    design, rng = np.random.default_rng(seed), np.random.default_rng([seed, len(judge)])
    shown = np.argsort(design.random((groups, 6)), axis=1)[:, :size]
    shown = np.take_along_axis(shown, np.argsort(design.normal(-ABILITY[shown]), axis=1), axis=1)
    wordiness = design.normal(0, 1, shown.shape)
    merit = ABILITY[shown] + noise * rng.gumbel(size=shown.shape)
    merit += length * wordiness - position * np.arange(size) + family * np.isin(shown, [3, 5])
    return pl.DataFrame(
        {
            "judge": judge,
            "benchmark": "b",
            "item_id": (np.arange(groups) % (groups // 10)).astype(str),
            "models": NAMES[shown].tolist(),
            "ranks": (np.argsort(np.argsort(-merit)) + 1).tolist(),
            "score": merit[:, 0],
            "chars": (1000 * np.exp(ABILITY[shown] + wordiness)).astype(int).tolist(),
        }
    )


def findings(*frames, **judge_models):
    table = diagnose(pl.concat(frames), MODELS, {"main": "claude-sonnet-4"} | judge_models)
    return {row["measure"]: row for row in table.filter(judge="main").to_dicts()}


@pytest.mark.parametrize("size", [2, 4])
@pytest.mark.parametrize(
    ("planted", "expected"),
    [
        ({}, set()),
        ({"position": 0.5}, {"position_bias"}),
        ({"length": 0.5}, {"length_preference"}),
        ({"family": 0.7}, {"own_family", "own_family_given_capability"}),
    ],
)
def test_each_planted_bias_is_found_and_no_other(size, planted, expected):
    found = findings(judged(size=size, **planted), judged("other", size=size))
    assert {name for name in BIASES if found[name]["low"] > 0.03} == expected
    assert all(abs(found[name]["value"]) < 0.05 for name in BIASES - expected)


def test_intervals_cover_zero_when_nothing_is_planted():
    runs = [findings(judged(groups=200, seed=s), judged("other", groups=200, seed=s)) for s in range(40)]
    assert np.mean([run[name]["low"] < 0 < run[name]["high"] for run in runs for name in BIASES]) >= 0.92


def test_a_peers_bias_is_not_blamed_on_the_judge():
    found = findings(judged(), judged("other", family=2), main="gpt-5", other="claude-opus-4")
    assert found["own_family"]["low"] < 0 < found["own_family"]["high"]


def test_agreement_at_its_extremes():
    steady = findings(judged(noise=0), judged("other", noise=0))
    assert steady["order_agreement"]["value"] == steady["judge_agreement"]["value"] == 1
    assert steady["order_agreement"]["low"] < 1
    always_first = findings(judged(position=100))
    assert always_first["order_agreement"]["value"] == 0
    assert always_first["position_bias"]["value"] == pytest.approx(1)


def test_ratings_show_length_preference_but_no_order():
    found = findings(judged(size=1, length=1))
    assert found["length_preference"]["low"] > 0.1
    assert not {"position_bias", "order_agreement"} & found.keys()


def test_measures_without_evidence_are_left_out():
    recorded = judged().with_columns(chars=None, score=None)
    assert diagnose(recorded, None, {})["measure"].to_list() == ["position_bias", "order_agreement"]
    assert diagnose(recorded.clear(), None, {}).is_empty()


def test_the_family_column_wins_over_names():
    names = ["o3-mini", "openai/gpt-4o", "codename", "olmo-2"]
    assert kin("gpt-5", names, None) == {"o3-mini", "openai/gpt-4o"}
    table = pl.DataFrame({"model": names, "family": ["OpenAI", None, "OpenAI", "Ai2"]})
    assert kin("gpt-5", names, table) == {"o3-mini", "openai/gpt-4o", "codename"}
    assert kin("olmo-2", names, table) == {"olmo-2"}
