"""Predictions of real models, from model-labelled rankings."""

import runpy
from pathlib import Path

import pytest

BENCHMARK = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "accuracy.py"))
measure, geometric = BENCHMARK["measure"], BENCHMARK["geometric"]


@pytest.fixture(scope="module")
def data(shared):
    return BENCHMARK["Data"](shared, BENCHMARK["JUDGED"])


@pytest.fixture(scope="module")
def blind(data):
    return [data.blind(corpus, f"{corpus}-lists") for corpus in BENCHMARK["JUDGED"]]


def test_combined(blind):
    ratios, inside, width = measure(blind, "combined")
    assert geometric(ratios.values()) <= 0.18 and inside >= 0.9 and width <= 2.2


def test_transcripts_alone(blind):
    ratios, inside, _ = measure([case.saturated() for case in blind], "combined")
    assert geometric(ratios.values()) <= 0.31 and inside >= 0.9


def test_sparse_pairs(data):
    cases = [data.blind("zeroeval-maths", "zeroeval-maths-pairs")]
    assert measure(cases, "pairwise")[0]["zeroeval-maths"] <= 0.25
    # The figure that an independent implementation gave.
    assert measure(cases, "pairwise_paper")[0]["zeroeval-maths"] == pytest.approx(0.52, abs=0.005)
