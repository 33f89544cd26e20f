"""The report and the terminal say only what was measured."""

import html
import random
import re
import runpy
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit
from xml.etree import ElementTree

import numpy as np
import polars as pl
import pytest
from browser import opened
from scipy import stats
from studies import PRICE, SIMULATED, Lab, all_solved

import judge_engine
from judge_engine.analysis.differences import Estimates, difference_table
from judge_engine.cli.results import print_run
from judge_engine.reporting.cautions import MEANINGS, placed
from judge_engine.reporting.claims import Claim
from judge_engine.reporting.experiments import shuffle_control
from judge_engine.reporting.leads import contenders, standing
from judge_engine.reporting.outline import Table
from judge_engine.reporting.report import opening, outline
from judge_engine.simulation.corpus import generate
from judge_engine.stats.findings import Finding
from judge_engine.stats.significance import clustered_mean, mean_test

NULLS = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "claims.py"))
EXPERIMENTS = {"Ablations", "Cost against accuracy", "The judges compared", "Sweeps and controls"}


def parts(report):
    return [*report.claims, *(part for section in report.sections for part, _ in section.walk())]


def said(run, kind):
    return [part for part in parts(outline(run)) if isinstance(part, Claim) and part.kind == kind]


def miss(rows):
    return ((rows["prediction"] - rows["truth"]) ** 2).mean() ** 0.5


@pytest.fixture(scope="module")
def stopped(tmp_path_factory):
    """Runs one study of two domains, two judges and three experiments, from an empty cache, to a budget."""
    lab, made = Lab(tmp_path_factory.mktemp("stopped")), generate(models=16, items=50, steps=1)
    lab.data(made.transcripts, made.models)
    judge = SIMULATED | {"max_output_tokens": 100}
    judges = {"dear": judge | {"price": {"input": 60.0, "output": 60.0}}, "cheap": judge | {"price": PRICE}}

    def run(budget):
        study = lab.study(
            judges=judges,
            task={"period": "2024-H2", "items": 8},
            run={
                "budget_usd": budget,
                "cache": f"cache-{budget}",
                "protocols": ["accuracy", "listwise", "combined"],
            },
            experiments={"remove": ["reasoning"], "items": [4], "draws": 2},
        )
        return judge_engine.run(study, lab / f"out-{budget}")

    return run


@pytest.mark.parametrize("seed", range(5))
def test_a_run_stopped_at_any_budget_claims_nothing_without_evidence(stopped, seed):
    # One budget from each power of ten, from too little for a call to about half of the study.
    run = stopped(10 ** (seed - 4 + random.Random(seed).random() * 0.7))
    report, judged = outline(run), run.judgments
    notice = dict(report.notices)["Partial run."]
    assert run.summary.status == "over_budget"
    assert "raise budget_usd" in notice and "withheld" in notice
    assert not EXPERIMENTS & {section.title for section in report.sections}
    assert not {"ablations", "frontier", "frontier_choice", "judge_choice", "sweeps"} & set(run.tables)
    assert report.figures[-1][0] == "Pretend cost so far" and "empty cache" not in report.figures[-1][2]
    for name, column in (("maths", "domain"), ("coding", "domain"), ("dear", "judge"), ("cheap", "judge")):
        assert (name in notice or "Nothing was judged." in notice) == (name not in judged[column])

    for part in parts(report):
        if isinstance(part, Claim) and re.search("clearly|favours|passed|failed", part.words):
            assert part.finding.enough and part.kind in ("gain", "bias")
            assert part.kind == "gain" or 10 <= part.finding.n <= judged.n_unique(["benchmark", "item_id"])
        if isinstance(part, Table):
            for low in (name for name in part.columns if name.endswith("low")):
                assert not (part.rows[low] == part.rows[low.replace("low", "high")]).any()

    if (answer := run.table("answer")) is not None:
        own = answer.filter(role="target").drop_nulls("prediction")
        free = (
            run.table("fits").filter(judge="", variant="full").join(own, on=["domain", "model"], how="semi")
        )
        least = min(map(miss, free.partition_by("protocol")))
        words = " ".join(claim.words for claim in report.claims)
        stated = re.search(r"so far typically miss by (.*?)\. With no judge, .*? by (.*?) on the same", words)
        assert [*map(float, stated.groups())] == pytest.approx([miss(own), least], abs=0.005)
        errors = run.table("errors").filter(judge="")
        assert errors["mse"].min() ** 0.5 == pytest.approx(least)
        assert (" only," in words) == (own["domain"].n_unique() == 1)


@pytest.mark.parametrize("name", [name for name in NULLS["NULLS"] if not name.endswith(("_2", "_32"))])
def test_a_claim_is_rare_where_nothing_was_planted(name):
    null = NULLS["NULLS"][name]
    # So few draws put a true 5% over the line one time in six, and then fresh draws decide.
    assert NULLS["rate"](null, range(43)) <= 0.07 or NULLS["rate"](null, range(1000, 1200)) <= 0.07


def test_a_leader_is_set_apart_from_only_some_models_if_the_lead_survives_every_pair():
    def leads(*strengths):
        size, noise = len(strengths), np.eye(len(strengths)) / 2
        sure = {"covariance": noise, "sampling": noise, "dof": np.full(size, 99), "items": np.full(size, 100)}
        estimates = Estimates(models="abcd"[:size], value=np.array(strengths), **sure)
        return difference_table(estimates).filter(model="a")

    assert contenders(leads(2.2, 0, 0, 0)) == []
    assert contenders(leads(3.5, 3.4, 1.3, 0)) == ["b", "c"]
    [gap] = leads(2.2, 0).to_dicts()
    assert "is settled" in standing(gap)
    assert "best of 7 models" in standing(gap, 7)


def test_findings_that_share_a_question_share_the_level():
    values = np.array([1, 2, 0.5, 3, -0.5, 1, 2, 0.2])
    alone, shared = (
        Finding(estimate=mean_test(values), test="", against="", n=8, unit="model", among=among)
        for among in (1, 5)
    )
    peer = stats.ttest_1samp(values, 0)
    assert (alone.verdict, shared.verdict) == ("above", "unclear")
    assert shared.adjusted[1:] == pytest.approx((*peer.confidence_interval(0.99), 5 * peer.pvalue))


def test_items_that_all_agree_give_no_interval_and_a_finding_only_if_they_are_many():
    for items, verdict in ((2, "too_little"), (30, "above")):
        alike = clustered_mean(np.full(items, 0.3), np.full(items, 3.0))
        assert np.isnan(alike[1:3]).all()
        assert Finding(estimate=alike, test="", against="", n=items, unit="item").verdict == verdict


def test_the_opening_tells_real_rankings_from_shuffled_ones(lab, shared):
    corpus, lists = shared / "corpora/zeroeval-maths", shared / "judged/zeroeval-maths-lists.csv"
    ranks = pl.read_csv(lists, schema_overrides={"item_id": pl.String})
    ranks.with_columns(pl.col("rank").shuffle(seed=0).over("group")).write_csv(lab / "shuffled.csv")
    data = {"transcripts": [str(corpus / "transcripts.jsonl.gz")], "models": str(corpus / "models.csv")}
    found = {}
    for name, file in (("real", lists), ("shuffled", lab / "shuffled.csv")):
        study = lab.study({"provider": "recorded", "file": str(file)}, data=data, task={"period": "2024-H2"})
        found[name] = {claim.kind: claim for claim in opening(judge_engine.run(study, lab / name))}
    assert "weak_judge" not in found["real"]
    assert found["shuffled"]["weak_judge"].tone == "warning"
    assert list(found["shuffled"]) == ["error", "judge_adds", "weak_judge", "gain"]
    assert found["shuffled"]["judge_adds"].words.startswith(
        "The judge added nothing clear to what was free: accuracy"
    )


@pytest.fixture(scope="module")
def planted_channel(tmp_path_factory):
    """Capabilities from 0.80 to 0.83, which only the reasoning shows. Every attempt is correct."""
    lab = Lab(tmp_path_factory.mktemp("channel"))
    made = generate(models=24, items=12, steps=6, domains=("maths",), signal="reasoning")
    known = pl.DataFrame({"model": made.capability.keys(), "capability": made.capability.values()})
    capability = pl.col("capability")
    scaled = 0.8 + 0.03 * (capability - capability.min()) / (capability.max() - capability.min())
    models = known.with_columns(pl.when(pl.col("model") != "birch-2").then(scaled).alias("capability"))
    study = lab.data([line | {"correct": True} for line in made.transcripts], models).study(
        SIMULATED | {"model": "sim:noise=0.1"},
        run={"protocols": ["listwise"]},
        experiments={
            "remove": ["reasoning", "tools"],
            "random": ["reasoning"],
            "shuffled_labels": True,
            "draws": 20,
        },
    )
    return judge_engine.run(study, lab / "out")


def test_an_ablation_names_its_channel_by_one_test_and_reports_its_controls(planted_channel):
    claims = {claim.kind: claim for claim in opening(planted_channel)}
    (found,) = said(planted_channel, "ablation")
    p = planted_channel.table("ablations").filter(variant="remove:reasoning", protocol="listwise")[
        "difference_p"
    ]
    assert found.words.startswith("The signal clearly depends on the reasoning.")
    assert 3 * p.item() <= found.finding.adjusted.p < 0.05
    assert claims["length_control"].words.startswith("The length control passed: losing the reasoning")
    assert claims["shuffle_control"].words.startswith("The shuffle control passed")
    assert claims["judge_adds"].words.startswith("The judge clearly added")

    drawn = judge_engine.report_charts(planted_channel)["ablations"].to_dict()
    (rows,) = (rows for rows in drawn["datasets"].values() if "name" in rows[0])
    assert [row["name"] for row in rows if row["low"] * row["high"] > 0] == ["Without reasoning"]


@pytest.mark.parametrize(("draws", "words"), [(30, "The shuffle control failed"), (2, "There is too little")])
def test_a_gain_that_survives_shuffling_fails_the_control(draws, words):
    row = {"experiment": "shuffled_labels", "ratio": 0.4, "ratio_low": 0.2, "ratio_high": 0.7, "draws": draws}
    assert shuffle_control(pl.DataFrame(row))[0].words.startswith(words)


def test_digits_follow_the_scale_in_words_on_axes_and_in_the_terminal(planted_channel, capsys):
    answer = planted_channel.table("answer")
    expected = miss(answer.filter(role="reference"))
    assert 0.001 < expected < 0.005
    assert f"typically miss by {expected:.4f}." in said(planted_channel, "error")[0].words
    print_run(planted_channel, told=())
    printed = capsys.readouterr().out
    assert f" {answer.filter(role='target')['low'].item():.4f} " in printed
    assert (
        printed.index("depends on the reasoning") < printed.index("Predicted capability")
        and "llr" not in printed
    )


def test_a_saved_chart_stands_alone_and_marks_lead_to_judgments(planted_channel):
    with opened(planted_channel.path / "report.html") as page:
        figure = page.locator("#predictions figure")
        with page.expect_download() as download:
            figure.get_by_role("button", name="SVG").click()
        text = [node.text or "" for node in ElementTree.parse(download.value.path()).iter()]
        assert "Predictions maths" in text and any(line.startswith("Simulation.") for line in text)
        ticks = [each for each in text if each.startswith("0.8")]
        assert len(set(ticks)) == len(ticks) > 2
        assert "Simulation" not in figure.inner_text()

        for entry in page.locator("nav a").all():
            assert page.locator(f"{entry.get_attribute('href')} h2").inner_text() == entry.inner_text()
        # The page is left only in thought, since `opened` allows no other request.
        page.evaluate(
            "navigation.addEventListener('navigate', (e) => { went = e.destination.url; e.preventDefault() })"
        )
        figure.locator("[aria-label*='Predicted'][aria-roledescription='point']").click()
        assert page.evaluate("went").endswith("judgments.html#model=birch-2&domain=maths&variant=full")
    title = judge_engine.report_charts(planted_channel)["protocols"].title.to_dict()
    assert title["text"] == "Protocols" and title["subtitle"][0].startswith("Simulation.")


def test_every_link_matches_judgments_whatever_the_names(lab):
    transcripts, models = all_solved(4, 2, items=2)
    odd = {"t0": 'a&b=c #1 "<i>" +%'}
    lab.data([line | {"model": odd.get(line["model"], line["model"])} for line in transcripts], models[:4])
    run = judge_engine.run(lab.study(), lab / "out")
    addresses = re.findall(r'href="(judgments.html[^"]*)"', (run.path / "report.html").read_text("utf-8"))
    filters = [dict(parse_qsl(urlsplit(html.unescape(each)).fragment)) for each in addresses]
    assert {each.get("model") for each in filters} >= {odd["t0"], "t1"}
    judgments = run.judgments.explode("models").rename({"models": "model"})
    assert all(judgments.filter(True, **each).height for each in filters)


def test_three_judges_get_one_recommendation_which_is_marked(lab, planted):
    judges = {
        name: SIMULATED | {"model": f"sim:noise={noise}", "price": {"input": price, "output": price}}
        for name, noise, price in (("blind", 50, 0.1), ("cheap", 0.1, 1.0), ("dear", 0.05, 61.0))
    }
    study = lab.data(planted.transcripts, planted.models).study(
        judges=judges, task={"period": "2024-H2", "items": 20}, run={"protocols": ["listwise"]}
    )
    run = judge_engine.run(study, lab / "out")
    (advice,) = (claim for claim in opening(run) if claim.kind == "recommendation")
    assert "not clearly worse than any other is “listwise” with judge cheap" in advice.words
    assert not re.search(r"\bchose\b", " ".join(map(str, parts(outline(run)))))
    (drawn,) = next(each for each in outline(run).sections if each.title == "Cost against accuracy").charts()
    label = drawn.plot["layer"][-1]
    assert label["mark"]["text"] == "Recommended"
    assert [row["cost"] for row in label["data"]["values"]] == run.table("frontier_choice")["cost"].to_list()


@pytest.mark.parametrize(("offset", "tone"), [(0, "detail"), (5, "warning")])
def test_a_judge_that_misses_the_labels_has_a_warning_beside_its_answer(lab, capsys, offset, tone):
    corpus = generate(models=8, items=30, domains=("maths",))
    corpus.labels.write_csv(lab / "labels.csv")
    rubric = {"prompt": "How careful?", "scale": [1, 10], "trusted_labels": "labels.csv"}
    judge = SIMULATED | {"model": f"sim:noise=0.1,offset={offset}"}
    run = judge_engine.run(lab.data(corpus.transcripts).study(judge, rubric=rubric), lab / "out")
    both = run.scores.join(corpus.labels, on=["model", "benchmark", "item_id"])
    claim = opening(run)[-1]
    assert f"exactly on {(both['score'] == both['score_right']).mean():.0%} of {both.height} " in claim.words
    assert claim.tone == tone
    print_run(run, told=())
    assert ("WARNING. Judge main matches" in capsys.readouterr().out) == (tone == "warning")


def test_each_of_six_criteria_opens_the_report_with_its_panels_warning(lab):
    criteria = {f"c{n}": {"prompt": f"Question {n}?"} for n in range(6)}
    judges = {"one": SIMULATED, "two": SIMULATED | {"model": "sim:noise=50"}}
    lab.data(generate(models=4, items=10, steps=1, domains=("maths",)).transcripts)
    run = judge_engine.run(lab.study(judges=judges, rubric={"criteria": criteria}), lab / "out")
    found = [(claim.words[:2], claim.tone) for claim in opening(run)]
    assert found == [(name, tone) for name in criteria for tone in ("answer", "warning")]


@pytest.mark.parametrize(
    ("prediction", "flag", "told"),
    [
        (2.5, "above_references; weak_signal", "above references; weak signal"),
        (1.5, "above_references", "evidence out of range"),
        (1.5, "above_references; below_references", "conflicting signals"),
        (-1.0, "above_references", "conflicting signals"),
        (-1.0, "below_references", "below references"),
    ],
)
def test_a_caution_is_true_of_the_prediction_and_says_what_to_do(prediction, flag, told):
    rows = {
        "role": ["reference", "reference", "target"],
        "truth": [0.0, 2.0, 9.0],
        "domain": "",
        "period": "",
    }
    answer = pl.DataFrame(rows | {"prediction": [0, 2, prediction], "flag": [None, None, flag]}, strict=False)
    assert placed(answer)["flag"].to_list() == [None, None, told]
    assert all(MEANINGS[each][1] for each in told.split("; "))
