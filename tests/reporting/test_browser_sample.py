"""What judgments.html holds of a run that is too large for it."""

import polars as pl
from studies import all_solved, attempt

import judge_engine
from judge_engine.reporting.browser import records, sample
from judge_engine.reporting.browser.records import Records

PAIRS = {"protocols": ["baseline", "pairwise"], "design": "complete"}


def whole(held):
    """The judgments that have all their texts."""
    ids = set(held.texts["id"])
    return [row for row in held.judgments.to_dicts() if {row["frame"], *row["shown"]} <= ids]


def test_a_sample_has_a_failure_and_every_model_and_its_rows_are_the_runs(lab, monkeypatch):
    judge = {"provider": "simulated", "model": "sim:unreadable=0.2"}
    run = judge_engine.run(lab.data(*all_solved(4, 2, items=5)).study(judge, run=PAIRS), lab / "out")
    monkeypatch.setattr(sample, "MAX_JUDGMENTS", 30)
    monkeypatch.setattr(records, "STRETCH_ROWS", 7)
    held = sample.sample(Records(run)).judgments
    assert (held.height, held["models"].explode().n_unique()) == (30, 6)
    assert held["failure"].count()
    columns = ["id", "models", "reply", "shown"]
    assert held[columns].equals(run.judgments.join(held, on="id", how="semi", maintain_order="left")[columns])


def test_the_text_stays_within_its_limit(lab, monkeypatch):
    transcripts, models = all_solved(4, 2, items=5)
    transcripts[0] = attempt("r0", 0, "Ein größerer Schritt. " * 2000)
    monkeypatch.setattr(sample, "MAX_TEXT_BYTES", 8_000)
    run = judge_engine.run(lab.data(transcripts, models).study(run=PAIRS), lab / "out")
    held = sample.sample(Records(run))
    size = sum(len(text.encode()) for text in [*held.texts["text"], *held.judgments["reply"]])
    assert 6_000 < size <= 8_000
    page = (run.path / "judgments.html").read_text("utf-8")
    assert f"a sample: {held.judgments.height} of the run's 140" in page


def test_long_transcripts_do_not_crowd_out_the_rest(lab, monkeypatch):
    transcripts, _ = all_solved(3, 0, items=10)
    transcripts[:10] = [attempt("r0", item, f"Step {item}. " * 2000) for item in range(10)]
    monkeypatch.setattr(sample, "MAX_TEXT_BYTES", 50_000)
    study = lab.data(transcripts).study(rubric={"prompt": "How good?", "scale": [1, 10]})
    held = [row["models"][0] for row in whole(sample.sample(Records(judge_engine.run(study, lab / "out"))))]
    assert (held.count("r1"), held.count("r2"), held.count("r0")) == (10, 10, 2)


def test_long_tasks_are_not_all_read_into_memory(lab, monkeypatch):
    transcripts, _ = all_solved(2, 0, items=40)
    for line in transcripts:
        line["messages"][0]["content"] += " Read this long passage." * 100
    monkeypatch.setattr(sample, "MAX_TEXT_BYTES", 12_000)
    run = judge_engine.run(lab.data(transcripts).study(rubric={"prompt": "Good?"}), lab / "out")
    every = pl.read_parquet(run.path / "texts.parquet")["id"]
    assert 0 < sample._texts(Records(run), every)["text"].str.len_bytes().sum() <= 48_000
    assert whole(sample.sample(Records(run)))
