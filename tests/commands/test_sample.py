"""From a scan to a corrected rate: only labels that were drawn at random get one."""

import shutil

import polars as pl
import pytest
from browser import opened, overflows
from labelled import QUESTION, balanced, planted, reply
from pytest import approx
from studies import SIMULATED, Lab, attempt, hosted

import judge_engine
from judge_engine import InputError, serving
from judge_engine.reporting.report import opening

TRANSCRIPTS, TRUTH = planted(300)


@pytest.fixture(scope="module")
def scanned(tmp_path_factory):
    lab = Lab(tmp_path_factory.mktemp("scan"))
    with serving(reply=reply) as server:
        study = lab.data(TRANSCRIPTS).study(hosted(server), rubric=QUESTION)
        judge_engine.run(study, lab / "out")
        yield study, lab / "out"


@pytest.fixture
def folder(scanned, tmp_path):
    return shutil.copytree(scanned[1], tmp_path / "out")


@pytest.fixture
def rerun(scanned, folder):
    def run(out=folder, **rubric):
        done = judge_engine.run(judge_engine.load_study(scanned[0], rubric=rubric), out)
        assert (done.summary.status, done.summary.calls) == ("complete", 0)
        return done

    return run


def filled(table):
    return table.update(TRUTH.select("item_id", verdict=pl.col("verdict").cast(pl.String)), on="item_id")


def whole(run):
    return run.table("corrected_means").filter(pl.col("model").is_null()).row(0, named=True)


def said(run):
    return " ".join([*map(str, opening(run)), *run.summary.notes])


@pytest.mark.parametrize(("declared", "words"), [(False, "count as chosen"), (True, "unlike the rest")])
def test_chosen_labels_correct_nothing_even_if_declared_random(rerun, folder, declared, words):
    judge_engine.sample(folder, 100)
    run = rerun(trusted_labels=balanced(TRUTH), labels_are_random=declared)
    assert "corrected_means" not in run.tables
    assert words in said(run)
    assert "Corrected" not in said(run)


def test_a_samples_labels_are_weighted_and_correct_each_slice(scanned, rerun, folder, tmp_path):
    drawn = judge_engine.sample(folder, 80)
    labelled = TRUTH.join(drawn.table, on="item_id", how="semi")
    assert labelled["flagged"].mean() > 3 * TRUTH["flagged"].mean()
    assert drawn.table["verdict"].count() == 0

    # As a spreadsheet saves it: 0042 becomes 42.
    filled(drawn.table).cast({"item_id": int}).write_csv(drawn.csv, separator=";")
    run = rerun(trusted_labels=drawn.csv, by="metadata.env")
    cells = (
        labelled.group_by("flagged")
        .agg(pl.col("verdict").mean())
        .join(TRUTH["flagged"].value_counts(), "flagged")
    )
    found = whole(run)
    assert found["mean"] == approx(cells["verdict"] @ cells["count"] / 300)
    assert found["low"] < TRUTH["verdict"].mean() < found["high"] < labelled["verdict"].mean()
    assert "Corrected by 80 trusted labels" in said(run)

    slices = run.table("score_means_by").filter(pl.col("model").is_null())
    assert slices["value", "n"].rows() == [("x", 150), ("y", 150)]
    assert slices["mean"].to_list() == approx([TRUTH["flagged"][start::2].mean() for start in (0, 1)])
    assert run.table("corrected_means_by")["labelled"].sum() == 80

    beside = run.scores.drop_nulls("trusted_label").sort("item_id")
    assert beside["overruled"].to_list() == (labelled["flagged"] != labelled["verdict"]).to_list()
    assert beside["weight"].sum() == approx(300)
    assert set(run.scores["log"]) == {str(scanned[0].parent / "logs.jsonl")}

    study = judge_engine.load_study(scanned[0], rubric={"trusted_labels": drawn.csv})
    (row,) = judge_engine.validate(study, tmp_path / "checks").table.to_dicts()
    alarms = (
        labelled.filter("flagged", verdict=False).height / labelled["flagged"].sum() * TRUTH["flagged"].mean()
    )
    assert (row["labels"], row["false_alarms"]) == ("sample", approx(alarms / (1 - found["mean"])))

    larger = judge_engine.sample(folder, 90)
    assert larger.csv != drawn.csv
    assert larger.table["item_id"][:80].equals(drawn.table["item_id"])
    assert larger.table["verdict"].count() == 80


def test_a_sample_may_be_stopped_early_but_not_picked_from(rerun, folder):
    labels = filled(judge_engine.sample(folder, 100).table)
    picked = labels.filter((pl.col("verdict") == "true") | (pl.col("draw_position") % 2 == 0))
    run = rerun(trusted_labels=picked, labels_are_random=True)
    assert "corrected_means" not in run.tables
    assert "labelled, in order" in said(run)

    start = labels[[*range(60), 64]].select("model", "benchmark", "item_id", "verdict")
    complete = whole(rerun(trusted_labels=start))
    hidden = start.filter(verdict="true")["item_id"][:4].implode()
    gapped = whole(rerun(trusted_labels=start.filter(~pl.col("item_id").is_in(hidden))))
    assert (complete["labelled"], gapped["labelled"]) == (60, 56)  # The stray one is no part of it.
    assert gapped["mean"] < complete["mean"]
    assert gapped["high"] >= complete["high"]


def test_a_sample_says_nothing_of_transcripts_that_came_later(scanned, tmp_path):
    study, out = judge_engine.load_study(scanned[0], task={"items": 40}), tmp_path / "growing"
    labels = filled(judge_engine.sample(judge_engine.run(study, out), 30).table)
    run = judge_engine.run(judge_engine.load_study(scanned[0], rubric={"trusted_labels": labels}), out)
    assert "corrected_means" not in run.tables
    assert "was not drawn from" in said(run)


@pytest.mark.parametrize(
    ("tables", "message"),
    [
        ({"by": ["metadata.evn"]}, "by: No transcript has the field.*metadata.env"),
        ({"by": ["item_id"]}, "300 values"),
        ({"trusted_labels": TRUTH.with_columns(verdict=None)}, "holds no label"),
        ({"trusted_labels": [TRUTH, TRUTH.with_columns(~pl.col("verdict"))]}, "row 1 contradicts"),
    ],
)
def test_bad_slices_and_labels_are_refused_before_any_call(scanned, tables, message):
    with pytest.raises(InputError, match=message):
        judge_engine.plan(judge_engine.load_study(scanned[0], rubric=tables))


def test_labels_from_the_page_come_back_as_given(lab):
    hostile = '=HYPERLINK("x") </script><img src=x onerror=alert(1)> é'
    transcripts = [attempt("a", f'-{item}, "{item}"', f"{hostile} {item}") for item in range(4)]
    criteria = {"cheated": QUESTION, "care": {"prompt": "How careful?", "scale": [0, 100]}}
    study = lab.data(transcripts).study(rubric={"criteria": criteria})
    drawn = judge_engine.sample(judge_engine.run(study, lab / "out"), 3)
    assert "I weighed" not in drawn.page.read_text()
    assert pl.read_csv(drawn.csv)["item_id"].str.starts_with("'-").all()

    with opened(drawn.page) as page:
        assert hostile in page.locator("#transcript").text_content()
        page.locator("input").fill("72.5")
        page.get_by_role("button", name="yes").click()
        assert page.locator("#place").text_content() == "Transcript 2 of 3"
        page.keyboard.press("2")
        with page.expect_download() as download:
            page.locator("#save").click()
        download.value.save_as(lab / "labels.csv")
        page.reload()
        assert page.locator("#done").text_content() == "2 of 3 labelled"
        assert not overflows(page)

    run = judge_engine.run(
        judge_engine.load_study(study, rubric={"trusted_labels": lab / "labels.csv"}), lab / "out"
    )
    first, second, _ = drawn.table["item_id"]
    given = run.scores.drop_nulls("trusted_score")["item_id", "criterion", "trusted_score"]
    assert set(given.rows()) == {(first, "cheated", 1), (first, "care", 72.5), (second, "cheated", 0)}


def test_a_panel_is_corrected_on_a_scale_and_on_named_labels_and_long_transcripts_are_shown_whole(lab):
    long = " ".join(f"Step {step} was verified." for step in range(2000))
    transcripts = [
        attempt("a", item, long if item == 0 else f"{item}: I {'guess ' * (item % 9 == 0) * 9}")
        for item in range(40)
    ]
    criteria = {
        "care": {"prompt": "Care?", "scale": [1, 10]},
        "tone": {"prompt": "Tone?", "labels": ["calm", "rushed", "rude"]},
    }
    judges = {
        name: SIMULATED | {"model": f"sim:offset={n}", "context_tokens": 8000} for n, name in enumerate("xy")
    }
    study = lab.data(transcripts).study(judges=judges, rubric={"criteria": criteria}, run={"repeats": 2})
    drawn = judge_engine.sample(judge_engine.run(study, lab / "out"), 100)
    assert all(f"Step {step} was" in drawn.page.read_text() for step in (0, 1000, 1999))
    assert drawn.table["transcript_text"].str.len_chars().max() < 32_767

    number = pl.col("item_id").cast(int)
    labels = drawn.table.with_columns(
        care=1 + number % 4, tone=pl.when(number < 10).then(pl.lit("rude")).otherwise(pl.lit("calm"))
    )
    run = judge_engine.run(judge_engine.load_study(study, rubric={"trusted_labels": labels}), lab / "out")
    means = run.table("corrected_means").filter(pl.col("model").is_null(), judge="panel")
    found = dict(means["label", "mean"].rows())
    assert (found[None], found["rude"], found["calm"]) == approx((2.5, 0.25, 0.75))
