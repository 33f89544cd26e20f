"""Small histories whose answers are worked out on paper. 2020-01-01 to 2024-01-01 is 1461 days: 48 months."""

import json
from datetime import date
from pathlib import Path

import polars as pl
import pytest
from browser import opened, overflows
from pytest import approx

from judge_engine import InputError, SaturationSettings, track_saturation
from judge_engine.saturation.index import saturation_index


@pytest.fixture
def track(tmp_path):
    def track(scores, benchmarks, header="benchmark,date,score", out=None, **settings):
        for name, text in (("scores", f"{header} {scores}"), ("benchmarks", benchmarks)):
            (tmp_path / f"{name}.csv").write_text("\n".join(text.split()), "utf-8")
        settings = SaturationSettings(**{"today": date(2028, 1, 1)} | settings)
        return track_saturation(tmp_path / "scores.csv", tmp_path / "benchmarks.csv", settings, out=out)

    return track


def column(result, name):
    return result.benchmarks[name].to_list()


def halved_once(names):
    return " ".join(f"{name},2020-01-01,0.2 {name},2024-01-01,0.6" for name in names)


@pytest.mark.parametrize(
    "columns", ["higher_is_better E,0.8,no", "lower_is_better e,0.8,yes", "ceiling e,0.8,0"]
)
def test_lower_is_better(track, columns):
    # The error falls from 0.4 to 0.1, which is two halvings. Neither 0.45 nor the second 0.1 is a record.
    result = track(
        "e,2020-01-01,0.5 e,2020-01-01,0.4 e,2021-01-01,0.45 e,2024-01-01,0.1 e,2025-01-01,0.1",
        f"benchmark,chance,{columns}",
    )
    assert result.records["gap_closure"].to_list() == approx([0.5, 0.875])
    assert (result.halving.intervals, result.halving.median_months) == (1, approx(24))
    assert result.halving.low_months is None


def test_human_ceilings(track):
    # To experts at 0.7 the gap goes from 0.5 to 0.1; to experts at 0.5 it goes below the floor.
    tables = (
        halved_once("abcde"),
        "benchmark,chance,human a,0.25,0.7 b,0.25,0.2 c,0.25,0.25 d,0.25, e,0.25,0.5",
    )
    assert track(*tables).intervals["halving_months"].to_list() == approx([48] * 5)
    result = track(*tables, ceiling="human")
    assert result.intervals["halving_months"].to_list() == approx([20.672475])  # 48 · ln 2 / ln 5
    assert result.excluded["status"].to_list() == [
        *["human_baseline_not_above_chance"] * 2,
        "no_human_baseline",
    ]
    assert (column(result, "gap_closure")[4], column(result, "dropped_by_gap_floor")[4]) == (approx(1.4), 1)


def test_the_gap_floor_keeps_its_edge(track):
    result = track("a,2020-01-01,0.5 a,2021-01-01,0.999 a,2022-01-01,0.9991", "benchmark,chance a,0")
    assert (column(result, "intervals"), column(result, "dropped_by_gap_floor")) == ([1], [1])


def test_inclusion_rules_and_exceptions(track):
    result = track(
        halved_once("abcdefg") + " h,2020-01-01,0.5 h,2021-01-01,0.4",
        """benchmark,chance,source_family,exception,exclude a,0,PwC,, b,0,TDC,, c,0,tdc,checked, d,0,blog,,
        e,0,blog,audited, f,,epoch,, g,0,epoch,,leaked h,0,,, i,0,,,""",
    )
    assert result.intervals["benchmark"].to_list() == ["a", "c", "e"]
    assert dict(result.excluded.select("benchmark", "status").rows()) == {
        "b": "too_few_records",
        "d": "unapproved_source",
        "f": "no_chance_baseline",
        "g": "excluded_by_exception",
        "h": "too_few_records",
        "i": "too_few_records",
    }


def test_domains_and_windows(track):
    tables = halved_once("ab") + " b,2028-01-01,0.9", "benchmark,chance,domain a,0,Bio b,0,Code"
    assert track(*tables).domains.select("domain", "median_months").rows() == [
        ("Bio", approx(48)),
        ("Code", approx(36)),
    ]
    assert column(track(*tables, domains=("bio",)), "status") == ["included", "other_domain"]
    assert track(*tables, since=date(2024, 1, 1)).halving.median_months == approx(24)
    assert track(*tables, since=date(2024, 1, 2)).halving.median_months is None
    assert track(*tables, today=date(2027, 12, 31)).halving.intervals == 2


@pytest.mark.parametrize("names", ["abcde", "abcdef"])
def test_the_headline_has_an_interval_only_from_six_benchmarks(track, names):
    result = track(halved_once(names), " ".join(["benchmark,chance", *(f"{name},0" for name in names)]))
    assert ("95% interval" in result.headline) == (len(names) == 6)


def test_the_bootstrap_draws_whole_benchmarks(track):
    # Drawn singly, nine intervals near 12 months would always outvote one of 48. Drawn whole, 48 wins 1 in 4.
    many = " ".join(f"b,{2010 + k}-01-01,{1 - 0.5**k}" for k in range(10))
    halving = track(f"{halved_once('a')} {many}", "benchmark,chance a,0 b,0").halving
    assert (halving.low_months, halving.high_months) == approx((12, 48), abs=0.05)


def test_plateau_counts_records_since_2022_however_old(track):
    result = track(
        "a,2021-12-31,0.1 a,2027-12-01,0.2 a,2027-12-02,0.2 b,2022-01-01,0.1 b,2022-01-02,0.2 "
        "c,2019-01-01,0.5",
        "benchmark a b c",
    )
    assert column(result, "records_since_2022") == [1, 2, 0]
    assert column(result, "activity") == ["plateau", "active", "plateau"]


def test_a_projection_knows_its_records_and_whether_it_is_out_of_date(track):
    steps = [(0, 0.1), (2, 0.5), (4, 0.7), (5, 0.8)]
    rows = [
        f"{name},{start + year}-01-01,{score}"
        for name, start in (("new", 2024), ("old", 2010))
        for year, score in steps
    ]
    result = track(" ".join(rows), "benchmark,chance new,0 old,0", today=date(2029, 2, 1))
    assert result.data_end == date(2029, 1, 1)
    assert column(result, "stale") == column(result, "overdue") == [False, True]
    assert column(result, "pace_records") == [3, 3]


def test_lifespans(track):
    result = track(
        halved_once("abd") + " c,2024-01-01,0.9",
        "benchmark,chance,introduced,saturation_date a,0,2016-01-01,2020-01-01 "
        "b,0,2016-01-01, c,0,2016-01-01, d,0,,",
    )
    assert column(result, "lifespan_months") == [48, 144, 96, None]
    assert column(result, "lifespan_is_lower_bound") == [False, True, False, None]


def test_provenance_confidence_and_coverage(track):
    result = track(
        "a,0.1,paper, a,0.2,, b,0.1,,epoch b,0.2,TDC, c,0.1,, c,0.2,,manual d,0.1,, d,0.2,,",
        "benchmark,source_family a,epoch b,epoch c,official-benchmark d,",
        header="benchmark,score,source,source_family",
    )
    assert column(result, "provenance") == ["epoch", "mixed", "mixed", None]
    assert column(result, "confidence") == ["high", "medium", "low", "ungraded"]
    assert (column(result, "coverage"), result.coverage) == ([0.5, 1, 0.5, 0], 0.5)
    assert result.grades == {"high": 1, "medium": 1, "low": 1, "ungraded": 1}


def test_the_index_takes_each_models_best_score_in_either_direction():
    # SE² = (0.09 + 0.25) / √100, so R² = 0.16 / 0.034.
    scores = pl.DataFrame(
        {"model": list("aabcdef"), "score": [90, 89, 80, 70, 60, 50, 10], "benchmark": "up"}
    )
    errors = scores.with_columns(score=1 - pl.col("score") / 100, benchmark=pl.lit("down"))
    result = track_saturation(
        pl.concat(
            [scores, errors, scores.head(5).with_columns(benchmark=pl.lit("few"))], how="vertical_relaxed"
        ),
        pl.DataFrame({"benchmark": ["down", "few", "up"], "ceiling": [0, 100, 100], "test_size": 100}),
    )
    assert column(result, "index") == [approx(0.009042, abs=1e-6), None, approx(0.009042, abs=1e-6)]
    assert column(result, "leaders_similar") == [False, None, False]


def test_the_index_without_noise():
    assert (saturation_index(1, 1, 50).index, saturation_index(1, 0, 50).index) == (1, 0)


@pytest.mark.parametrize(
    ("scores", "benchmarks", "message"),
    [
        (
            "a,2020-01-01,0.5 a,2021-01-01,85",
            "benchmark,ceiling a,1",
            "scores.csv, line 3: score is 85.*divide by 100",
        ),
        ("a,2020-01-01,85%", "benchmark,ceiling a,100", "scores.csv, line 2:.*as fractions"),
        ("a,2020-01-01,0.5", "benchmark,chance,ceiling a,25,1", "benchmarks.csv, line 2: chance is 25"),
        ("a,2020-01-01,5", "benchmark,chance,ceiling a,25,2", "line 2:.*set higher_is_better"),
        ("a,spring,0.5", "benchmark a", "line 2: date is 'spring'.*year-month-day"),
        ("a,9999-01-01,0.5", "benchmark a", "line 2: the year"),
        ("gsm8,2020-01-01,0.5", "benchmark gsm8k", "line 2: the benchmark 'gsm8'.*Add a row.*'gsm8k'"),
        ("a,2020-01-01,0.5", "benchmark,chance a,0 a,0.5", "line 3: 'a' is listed twice"),
        ("a,2020-01-01,0.5", "benchmark,test_size a,0", "line 2: test_size is 0"),
        ("", "benchmark a", "holds no scores"),
    ],
)
def test_a_refusal_names_the_row_and_the_remedy(track, scores, benchmarks, message):
    with pytest.raises(InputError, match=message):
        track(scores, benchmarks)


def test_what_is_left_out_is_noted(track):
    result = track("a,2020-01-01, a,,0.5 a,2030-01-01,0.9 a,2021-01-01,0.97", "benchmark,ceiling a,0.95")
    assert [note.split()[:3] for note in result.notes] == [
        ["Rows", "without", "a"],
        ["Scores", "without", "a"],
        ["Scores", "dated", "after"],
        ["Scores", "pass", "the"],
    ]


def test_the_command_writes_inert_tables_and_a_page(cli, tmp_path):
    names = ["=1+1", "</script><b>x</b>", "\x1b[31m[red]", "constructor"]
    rows = [
        (name, f"{name}{k}", date(2020 + k, 1, 1), (k + 1) / (7 + n) + 0.05)
        for n, name in enumerate(names)
        for k in range(6)
    ]
    pl.DataFrame(rows, ["benchmark", "model", "date", "score"], orient="row").write_csv(
        tmp_path / "scores.csv"
    )
    known = {
        "chance": [0.0, 0.0, 0.1, None],
        "test_size": 100,
        "introduced": date(2019, 1, 1),
        "domain": names[1],
    }
    pl.DataFrame({"benchmark": names, **known}).write_csv(tmp_path / "benchmarks.csv")
    given = (tmp_path / "benchmarks.csv").read_bytes()
    command = "saturation", "scores.csv", "--benchmarks", "benchmarks.csv", "--today", "2025-06-01"

    shown = cli(*command, "--out", ".", cwd=tmp_path).stdout
    assert r"\x1b[31m[red]" in shown and "\x1b" not in shown
    assert json.loads(cli(*command, "--json", cwd=tmp_path).stdout)["halving"]["intervals"] == 15
    assert "\n'=1+1," in (tmp_path / "saturation_records.csv").read_text("utf-8")
    assert (tmp_path / "benchmarks.csv").read_bytes() == given
    with opened(tmp_path / "saturation.html", width=390) as page:
        assert page.locator("figure.chart").count() == 5
        assert set(page.locator("#benchmarks td:first-child").all_text_contents()) == set(names)
        assert page.locator("b").count() == 0
        assert not overflows(page)


def test_a_page_with_almost_nothing_to_show(track, tmp_path):
    track("a,2020-01-01,0.5", "benchmark a", out=tmp_path / "out")
    with opened(tmp_path / "out" / "saturation.html") as page:
        assert "No halving time" in page.locator(".answer").inner_text()


def test_the_example_in_the_manual_runs():
    manual = (Path(__file__).parents[2] / "docs" / "saturation.md").read_text("utf-8")
    scope = {}
    exec(manual.split("```python")[1].split("```")[0], scope)
    assert scope["result"].halving.intervals == 1
