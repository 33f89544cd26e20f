"""Against the saturation study's own table, and an independent computation on Epoch AI's histories."""

import json
from datetime import date

import polars as pl
import pytest
from pytest import approx

from judge_engine import SaturationSettings, track_saturation
from judge_engine.saturation.index import saturation_index
from judge_engine.saturation.wording import currency, overview


@pytest.fixture(scope="module")
def epoch(shared):
    folder = shared / "saturation" / "epoch-ai"
    expected = json.loads((folder / "expected.json").read_text("utf-8"))["theoretical_ceiling"]
    return folder / "scores.csv", folder / "benchmarks.csv", expected


def test_all_sixty_published_indices(shared):
    folder = shared / "saturation" / "akhtar-saturation-index"
    table = pl.read_csv(folder / "benchmarks.csv", infer_schema_length=None)
    for row in table.iter_rows(named=True):
        found = saturation_index(row["score_1"] / 100, row["score_5"] / 100, row["test_size"])
        assert (found.index, found.level) == (
            approx(row["published_index"], abs=1e-8),
            row["published_level"],
        )

    scores = table.unpivot(pl.selectors.starts_with("score_"), index="id", variable_name="model")
    result = track_saturation(
        scores.rename({"id": "benchmark"}), table.select("test_size", benchmark="id", ceiling=100)
    )
    found = result.benchmarks.sort(pl.col("benchmark").cast(int))
    indices = table["published_index"].to_list()
    # The study lists this benchmark's leaders out of order.
    indices[21] = json.loads((folder / "expected.json").read_text("utf-8"))["per_benchmark"]["22"][
        "after_sorting"
    ]["index"]
    assert found["index"].to_list() == approx(indices, abs=1e-8)
    assert found["level"].to_list() == table["published_level"].to_list()
    assert (found.height, found["saturated"].sum()) == (60, 29)


def test_every_envelope_and_interval(cli, epoch):
    scores, benchmarks, expected = epoch
    found = json.loads(
        cli("saturation", scores, "--benchmarks", benchmarks, "--json", "--today", "2026-05-01").stdout
    )
    halving = found["halving"]
    assert (round(halving["median_months"], 3), halving["intervals"], halving["benchmarks"]) == (
        11.636,
        259,
        36,
    )
    assert [halving["low_months"], halving["high_months"]] == approx(expected["pooled"]["ci95"], rel=0.15)
    assert {row["benchmark"] for row in found["benchmarks"]} == set(expected["per_benchmark"])
    for row in found["benchmarks"]:
        wanted = dict(expected["per_benchmark"][row["benchmark"]])
        records, intervals = (
            [each for each in found[name] if each["benchmark"] == row["benchmark"]]
            for name in ("records", "intervals")
        )
        assert [{key: each[key] for key in ("date", "model", "score")} for each in records] == wanted.pop(
            "envelope"
        )
        for each, other in zip(intervals, wanted.pop("intervals"), strict=True):
            each |= {"from": each["start"], "to": each["end"]}
            assert {key: each[key] for key in other} == approx(other, abs=1e-6)
        assert {key: row[key] for key in wanted} == approx(wanted, abs=1e-6)


@pytest.mark.parametrize("since", ["2022-01-01", "2024-01-01"])
def test_windows(epoch, since):
    scores, benchmarks, expected = epoch
    settings = SaturationSettings(today=date(2026, 5, 1), since=date.fromisoformat(since))
    found = track_saturation(scores, benchmarks, settings).halving
    pooled = found.benchmarks, found.intervals, found.median_months, found.q25_months, found.q75_months
    assert pooled == approx(tuple(expected["pooled_starting_from"][since].values()), abs=1e-6)


def test_old_histories_are_told_as_stale_and_passed_dates_as_overdue(epoch):
    scores, benchmarks, _ = epoch
    result = track_saturation(scores, benchmarks, SaturationSettings(today=date(2027, 1, 2)))
    last = pl.read_csv(scores, try_parse_dates=True).group_by("benchmark").agg(pl.col("date").max())
    old = set(last.filter(pl.col("date") < date(2026, 1, 2))["benchmark"])
    shown = overview(result)
    assert set(shown.filter(pl.col("Activity").str.starts_with("stale"))["Benchmark"]) == old
    assert sum(text.startswith("overdue") for text in shown["Closes 90% (80% interval)"]) == 17
    for words in (f"ends on {last['date'].max()}", f"{len(old)} of 41 benchmarks", "17 of 25 projected"):
        assert words in currency(result)
