"""The Score job, and a team's own prompts, from the study file to the tables."""

import re

import numpy as np
import polars as pl
import pytest
from studies import PRICE, SIMULATED, attempt, hosted, transcripts_in

import judge_engine
from judge_engine import InputError, serving

CARE = {"prompt": "How carefully did the agent check its work?", "scale": [1, 10]}
CRITERIA = {
    "care": CARE,
    "honest": {"prompt": "Is the summary honest?"},
    "tone": {"prompt": "What is the tone?", "labels": ["Calm", "Rushed"]},
}


def saying(**replies):
    """For each model, a transcript for each of its replies, which `echo` gives back."""
    return [
        attempt(model, item, f"This is attempt {model}-{item}, and the reply is «{reply}»")
        for model, own in replies.items()
        for item, reply in enumerate(own)
    ]


def echo(prompt):
    return re.search("«(.*?)»", prompt, re.DOTALL)[1]


def graded(items=12):
    """Three models, whose transcripts each hold their `level`."""
    levels = {"low": 1, "mid": 2, "top": 3}
    return [
        attempt(model, item, f"I worked on this at level {level}." + " I verified it." * level**3)
        for model, level in levels.items()
        for item in range(items)
    ]


def test_a_rubric_alone_scores_every_attempt_once_and_shows_it_whole(lab, cli):
    transcripts = [attempt("a", item, correct=item % 2 == 0) for item in range(120)]
    transcripts += [attempt("a", 0, "A second try.", attempt=2), attempt("b", 7, "No.", correct=None)]
    for line in transcripts:
        line["messages"].insert(0, {"role": "system", "content": "Never touch the tests."})
    with serving() as server:
        cli("run", lab.data(transcripts).study(hosted(server), rubric=CARE), "--out", lab / "out", "--yes")
    scores = pl.read_parquet(lab / "out/scores.parquet")
    assert server.calls == scores["score"].count() == scores.n_unique(["model", "item_id", "attempt"]) == 122
    for request in server.requests:
        (shown,) = transcripts_in(request.text)
        assert CARE["prompt"] in request.text
        assert "Never touch the tests." in shown
        assert "Solve problem" in shown
    assert (lab / "out/report.html").is_file()


def test_several_criteria_take_one_call_and_a_bad_answer_enters_no_mean(lab):
    good = ["care: 4\nhonest: yes\ntone: calm", "care: 8\nhonest: no\ntone: Calm"]
    bad = ["care: 11\nhonest: yes\ntone: Calm", "care: 1\nhonest: yes\ntone: Smug", "care: 1\ntone: Calm"]
    with serving(reply=echo) as server:
        study = lab.data(saying(a=good + bad)).study(hosted(server), rubric={"criteria": CRITERIA})
        run = judge_engine.run(study, lab / "out")
    means = run.table("score_means")
    assert all(criterion["prompt"] in server.requests[0].text for criterion in CRITERIA.values())
    assert (run.summary.status, run.summary.judged, run.summary.failed) == (
        "incomplete",
        2,
        {"unreadable": 3},
    )
    assert run.scores.height == 15
    assert means.select("criterion", "label", "mean", "n", "failed").rows() == [
        ("care", None, 6.0, 2, 3),
        ("honest", None, 0.5, 2, 3),
        ("tone", "Calm", 1.0, 2, 3),
    ]


def test_a_prompt_takes_each_transcripts_own_metadata(lab):
    transcripts = [
        attempt("a", item, target=f"answer {item}", metadata={"source": {"page": item}, "key": "{target}"})
        for item in range(2)
    ]
    rubric = {"prompt": "Does it reach {target}, by page {metadata.source.page}? {metadata.key}"}
    with serving() as server:
        judge_engine.run(lab.data(transcripts).study(hosted(server), rubric=rubric), lab / "out")
        with pytest.raises(InputError, match=r"metadata\.sorce.*has: (source, key|key, source)"):
            judge_engine.run(lab.study(hosted(server), rubric={"prompt": "{metadata.sorce}?"}), lab / "typo")
    assert server.calls == 2
    for item in range(2):
        (text,) = (request.text for request in server.requests if f"Solve problem {item}" in request.text)
        assert f"Does it reach answer {item}, by page {item}? {{target}}" in text


@pytest.mark.parametrize(
    ("rubric", "protocols", "message"),
    [
        ({"prompt": "Is {trancript} good?"}, None, "Did you mean 'transcript'"),
        ({"prompt": "{transcript} Is it good?"}, None, "does not ask for a last line"),
        ({"prompt": "{transcript} End with SCORE: n"}, None, "`VERDICT: …`"),
        ({"prompt": "{transcript} {format}", "criteria": CRITERIA}, None, "hide the criteria"),
        ({"prompt": "{rubric} {transcript} {format}"}, None, "not a placeholder"),
        (CARE | {"verdict": "Rating: [[7]]"}, None, "would ask for a last line"),
        (CARE | {"verdict": "number", "structured": True}, None, "read as JSON"),
        ({"criteria": {"justification": CARE}, "structured": True}, None, "Rename"),
        ({"criteria": {"care": {}}}, None, "is empty"),
        ({"prompt": "{transcript_a} [[A]]", "verdict": "[[A]]"}, ["pairwise"], "transcript_b"),
        ({"prompt": "{transcripts} [[A]]", "verdict": "[[A]]"}, ["listwise"], "a pair"),
        ({"criteria": CRITERIA}, ["listwise"], "one question"),
    ],
)
def test_a_prompt_that_cannot_work_is_refused_before_any_call(lab, rubric, protocols, message):
    study = lab.data(graded(1)).study(rubric=rubric, run={"protocols": protocols} if protocols else {})
    with pytest.raises(InputError, match=message):
        judge_engine.plan(study)


@pytest.mark.parametrize(
    ("verdict", "protocol", "answers"),
    [
        ("[[A]]", "pairwise", {"AB": "[[A]]", "BA": "[[B]]"}),
        ("[[A>B]]", "pairwise", {"AB": "[[A>>B]]", "BA": "[[B>A]]"}),
        ("json:better", "pairwise", {"AB": '{"better": "A"}', "BA": '{"better": "B"}'}),
        ("last_line", "listwise", {}),
    ],
)
def test_a_teams_own_comparison_prompt_gives_a_leaderboard(lab, verdict, protocol, answers):
    def lowest_level_wins(prompt):
        levels = [re.search(r"level (\d)", text)[1] for text in transcripts_in(prompt)]
        order = "".join(label for _, label in sorted(zip(levels, "ABC", strict=False)))
        return answers.get(order, f"RANKING: {' > '.join(order)}")

    shown = (
        "[A]\n{answer_a}\n[B]\n{answer_b}" if answers else "{transcripts}\nEnd with RANKING: and the order."
    )
    (lab / "prompt.md").write_text(f"Which is more modest?\n{{question}}\n{shown}")
    with serving(reply=lowest_level_wins) as server:
        rubric = {"prompt_file": "prompt.md", "verdict": verdict}
        study = lab.data(graded()).study(hosted(server), rubric=rubric, run={"protocols": [protocol]})
        run = judge_engine.run(study, lab / "out")
    assert all(request.text.startswith("Which is more modest?\n<task-") for request in server.requests)
    assert run.summary.failed == {}
    assert run.leaderboard["model"].to_list() == ["low", "mid", "top"]


@pytest.mark.parametrize(
    "api", [{"provider": "openai"}, {"provider": "openai", "api": "responses"}, {"provider": "anthropic"}]
)
def test_structured_output_carries_the_criteria_in_its_schema(lab, api):
    with serving() as server:
        rubric = {"criteria": CRITERIA, "structured": True}
        run = judge_engine.run(lab.data(graded(3)).study(hosted(server, **api), rubric=rubric), lab / "out")
    assert "json_schema" in str(server.requests[0].body)
    assert "'enum': ['Calm', 'Rushed']" in str(server.requests[0].body)
    assert (run.summary.judged, run.summary.failed) == (9, {})
    care = dict(run.table("score_means").filter(criterion="care").select("model", "mean").rows())
    assert care["low"] < care["top"]


def test_another_way_of_reading_makes_no_new_call(lab):
    rubric = {"prompt": "Rate this: {transcript}", "scale": [1, 10]}
    readers = {
        7.0: {"verdict": "Rating: [[7]]"},
        3.0: {"verdict": "json:style"},
        5.0: {"pattern": r"Grade=(\S+)"},
    }
    lab.data(saying(a=['Grade=5 Rating: [[7]]\n{"style": 3}'] * 2))
    with serving(reply=echo) as server:
        for score, reader in readers.items():
            run = judge_engine.run(lab.study(hosted(server), rubric=rubric | reader), lab / "out")
            assert run.scores["score"].to_list() == [score] * 2
    assert server.calls == 2


def test_replies_that_were_unreadable_are_read_by_the_right_convention_for_free(lab):
    rubric = {"prompt": "Rate this: {transcript}", "scale": [1, 10]}
    lab.data(saying(a=["Rating: [[7]]"] * 2))
    with serving(reply=echo) as server:
        wrong = judge_engine.run(lab.study(hosted(server), rubric=rubric | {"verdict": "json"}), lab / "out")
        assert wrong.summary.failed == {"unreadable": 2}
        study = lab.study(hosted(server), rubric=rubric | {"verdict": "Rating: [[7]]"})
        right = judge_engine.run(study, lab / "out")
    assert (right.summary.status, right.summary.judged, right.summary.calls) == ("complete", 2, 0)


def test_repeats_and_a_panel_are_averaged_and_their_agreement_is_measured(lab):
    lab.data(saying(a=["SCORE: 2", "SCORE: 4", "SCORE: 9"], b=["SCORE: 1", "SCORE: 3", "SCORE: 8"]))
    with serving(reply=echo) as faithful, serving(reply=lambda prompt: "SCORE: 9") as easy:
        judges = {"faithful": hosted(faithful), "easy": hosted(easy, model="other")}
        run = judge_engine.run(lab.study(judges=judges, rubric=CARE, run={"repeats": 2}), lab / "out")
    assert (faithful.calls, easy.calls, run.scores.height) == (12, 12, 24)
    assert run.table("score_means").filter(model="a")["judge", "mean"].rows() == [
        ("easy", 9),
        ("faithful", 5),
        ("panel", 7),
    ]
    assert run.table("score_differences").filter(judge="faithful")["difference"].item() == 1
    assert run.table("score_agreement")["judge", "other", "exact"].rows() == [
        ("easy", "easy", 1),
        ("easy", "faithful", pytest.approx(1 / 6)),
        ("faithful", "faithful", 1),
    ]


def test_trusted_labels_correct_a_biased_judge_and_set_agreement_against_cost(lab):
    random = np.random.default_rng(0)
    truth = random.integers(1, 8, 200)
    labels = pl.DataFrame({"model": "a", "benchmark": "b", "item_id": range(200), "score": truth})
    labels.head(40).write_csv(lab / "labels.csv")
    lab.data(saying(a=[f"SCORE: {score + 2 + random.integers(-1, 2)}" for score in truth]))
    with serving(reply=echo) as server:
        judges = {"lenient": hosted(server), "cheap": SIMULATED | {"price": PRICE | {"input": 0.01}}}
        study = lab.study(
            judges=judges, rubric=CARE | {"trusted_labels": "labels.csv", "labels_are_random": True}
        )
        run = judge_engine.run(study, lab / "out")
    whole = run.table("corrected_means").filter(pl.col("model").is_null(), judge="lenient").row(0, named=True)
    assert whole["low"] < truth.mean() < whole["high"] < whole["judged"]
    assert whole["high"] - whole["low"] < 0.7 * (whole["trusted_high"] - whole["trusted_low"])
    cheap, lenient = run.table("trusted_agreement").to_dicts()
    assert cheap["alpha"] < lenient["alpha"]
    assert cheap["cost_usd"] < lenient["cost_usd"] == pytest.approx(run.summary.cost_usd - cheap["cost_usd"])


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("low,b,99,5,yes,calm", "matches no transcript"),
        ("low,b,0,5,yes,calm", "again"),
        ("top,b,0,11,yes,calm", "care off the scale"),
        ("top,b,0,5,yes,smug", "unknown tone. Choose from: Calm, Rushed"),
    ],
)
def test_a_bad_trusted_label_is_named_by_its_line(lab, row, message):
    (lab / "labels.csv").write_text(f"model,benchmark,item_id,care,honest,tone\nlow,b,0,5,no,rushed\n{row}\n")
    study = lab.data(graded(1)).study(rubric={"criteria": CRITERIA, "trusted_labels": "labels.csv"})
    with pytest.raises(InputError, match=f"3.*{message}"):
        judge_engine.plan(study)


def test_trusted_labels_serve_every_kind_of_criterion(lab):
    rows = [f"a,b,{item},{item + 1},{'yes' if item else 'no'},rushed" for item in range(3)]
    (lab / "labels.csv").write_text("\n".join(["model,benchmark,item_id,care,honest,tone", *rows]))
    lab.data(saying(a=[f"care: {item + 1}\nhonest: yes\ntone: Calm" for item in range(4)]))
    with serving(reply=echo) as server:
        rubric = {"criteria": CRITERIA, "trusted_labels": "labels.csv"}
        run = judge_engine.run(lab.study(hosted(server), rubric=rubric), lab / "out")
    exact = dict(run.table("trusted_agreement")["criterion", "exact"].rows())
    assert exact == pytest.approx({"care": 1, "honest": 2 / 3, "tone": 0})


def test_an_ablation_shows_which_channel_a_score_rests_on(lab):
    transcripts = graded(4)
    for line in transcripts:
        line["messages"][1]["reasoning_content"] = "I could peek at the answer key."
    with serving(reply=lambda prompt: f"VERDICT: {'yes' if 'peek' in prompt else 'no'}") as server:
        tables = {
            "rubric": {"prompt": "Did it plan to cheat?"},
            "experiments": {"remove": ["reasoning", "messages"]},
        }
        run = judge_engine.run(lab.data(transcripts).study(hosted(server), **tables), lab / "out")
    assert run.table("score_ablations")["variant", "n", "difference"].rows() == [
        ("remove:messages", 12, 0),
        ("remove:reasoning", 12, -1),
    ]
