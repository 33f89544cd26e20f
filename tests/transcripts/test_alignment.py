import pytest
from logs import chat, inspect_log, native, noted, read, sample, write

from judge_engine import InputError, corpus_from, open_corpus


def outcomes(corpus):
    return corpus.index.select("model", "item_id", "attempt", "correct").rows()


def test_items_line_up_and_misfits_are_reported():
    spaced = native("b", "1", messages=chat("What is 2+2? "))
    assert corpus_from([native("a", 1), spaced]).notes == []
    corpus = corpus_from(
        [native("a", 1), native("b", "1", messages=chat("What is 3 + 3?")), native("b", "01")]
    )
    assert noted(corpus, "not the text of their question: 'sums/1'")
    assert noted(corpus, "line up with nothing: 'sums/01'")


def test_a_retry_replaces_its_run_and_a_rerun_follows_it(tmp_path):
    crashed = sample(2, "I", error={"message": "sandbox died"})
    write(tmp_path / "z.json", inspect_log(sample(1, "I"), crashed, sample(3, "I"), status="error"))
    write(tmp_path / "y.json", inspect_log(sample(1, "I"), sample(2, "C"), created="2025-01-02"))
    write(tmp_path / "x.json", inspect_log(sample(1, "C"), created="2025-01-03", task_id="second"))
    corpus = read(tmp_path)
    assert outcomes(corpus) == [
        ("a", "1", 1, False),
        ("a", "1", 2, True),
        ("a", "2", 1, True),
        ("a", "3", 1, False),
    ]
    assert noted(corpus, "retry") and noted(corpus, "further attempts")
    assert outcomes(read(tmp_path / "z.json"))[1] == ("a", "2", 1, None)


def test_different_settings_are_kept_apart(tmp_path):
    for name, effort in [("x", "low"), ("y", "high")]:
        config = {"reasoning_effort": effort, "temperature": 1, "max_connections": len(effort)}
        write(tmp_path / f"{name}.json", inspect_log(sample(), task_id=name, model_generate_config=config))
    write(tmp_path / "z.json", inspect_log(sample(), model="b", model_generate_config={"temperature": 0}))
    assert read(tmp_path).index["model"].to_list() == [
        "a (reasoning_effort=high)",
        "a (reasoning_effort=low)",
        "b",
    ]


def test_different_task_arguments_are_different_benchmarks(tmp_path):
    for model, subject in ["ax", "ay", "bx"]:
        log = inspect_log(sample(), model=model, task_id=model + subject, task_args={"subject": subject})
        write(tmp_path / f"{model}{subject}.json", log)
    assert read(tmp_path).index["benchmark"].to_list() == [f"sums (subject={subject})" for subject in "xyx"]


@pytest.mark.parametrize(
    ("values", "pass_score", "expected"),
    [
        (["C", "P", "I", "N", float("nan"), "odd"], None, [True, False, False, False, None, None]),
        (["C", "P", 0.4], 0.5, [True, True, False]),
        ([1, 7, 9], None, [None, None, None]),
        ([1, 7, 9], 8, [False, False, True]),
    ],
)
def test_scores_become_outcomes_by_a_stated_rule(tmp_path, values, pass_score, expected):
    write(tmp_path / "a.json", inspect_log(*(sample(number, value) for number, value in enumerate(values))))
    corpus = read(tmp_path, pass_score=pass_score)
    assert corpus.index["correct"].to_list() == expected
    assert noted(corpus, "pass_score") == (pass_score is None)


def test_one_of_several_scorers_is_chosen_openly(tmp_path):
    scores = {"match": {"value": "I"}, "rubric": {"value": {"right": True}}}
    write(tmp_path / "a.json", inspect_log(sample(scores=scores)))
    assert not read(tmp_path).load(0).correct and noted(read(tmp_path), "rubric.right")
    assert read(tmp_path, scorer=["absent", "rubric.right"]).load(0).correct
    with pytest.raises(InputError, match=r"its scorers are match, rubric\.right"):
        read(tmp_path, scorer="absent")


@pytest.fixture
def unlabelled(tmp_path):
    for model, item in ["a1", "a2", "b1"]:
        write(tmp_path / "logs" / "lab" / model / f"task-{item}.json", chat(f"Question {item}"))
    return tmp_path / "logs"


def test_a_pattern_or_a_setting_says_what_logs_do_not(unlabelled):
    with pytest.raises(InputError, match="does not name its model"):
        open_corpus(unlabelled)
    corpus = read(
        unlabelled, pattern="{model}/{model}/task-{item_id}.json", benchmark="b", domains={"b": "d"}
    )
    assert outcomes(corpus) == [("lab/a", "1", 1, None), ("lab/a", "2", 1, None), ("lab/b", "1", 1, None)]
    assert corpus.load(0).domain == "d"
    assert read(unlabelled, pattern="{model}/*").index["item_id"].n_unique() == 2
    for pattern, message in [("{modle}/*", "Did you mean 'model'"), ("{model}.csv", "matches the end of no")]:
        with pytest.raises(InputError, match=message):
            read(unlabelled, pattern=pattern)


@pytest.mark.parametrize(
    "table",
    [
        "model,item_id,correct\na,1,yes\nb,1,0\nc,1,1\n",
        "file,correct\nlogs/lab/a/task-1.json,TRUE\nb/task-1.json,false\nnowhere.json,true\n",
    ],
)
def test_a_side_table_gives_outcomes(unlabelled, table):
    (labels := unlabelled.parent / "labels.csv").write_text(table)
    corpus = read(unlabelled, pattern="{model}/task-{item_id}.json", labels=labels)
    assert corpus.index["correct"].to_list() == [True, None, False]
    assert noted(corpus, "match no attempt, such as line 4")


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("item_id,correct\n1,true\n", "need a `model` column"),
        ("file,correct\ntask-1.json,true\n", "could be 2 logs"),
        ("model,item_id,correct\na,1,true\na,1,false\n", "the same model, item_id"),
        ("model,item_id,correct\na,1,submitted\n", "line 2: `correct` is 'submitted'"),
    ],
)
def test_an_ambiguous_side_table_is_refused(unlabelled, table, message):
    (labels := unlabelled.parent / "labels.csv").write_text(table)
    with pytest.raises(InputError, match=message):
        read(unlabelled, pattern="{model}/task-{item_id}.json", labels=labels)


def test_a_pass_score_for_one_benchmarks_scale_does_not_fail_all_of_another(tmp_path):
    write(tmp_path / "a.json", inspect_log(sample(1, 9), sample(2, 1), task="essays"))
    write(tmp_path / "b.json", inspect_log(sample(1, "C"), sample(2, "P"), task="sums", task_id="second"))
    corpus = read(tmp_path, pass_score=7)
    assert corpus.index["correct"].to_list() == [True, False, True, False]
    assert noted(corpus, "does not apply to 'sums'")


@pytest.mark.parametrize(("pass_score", "last"), [(7, True), (None, None)])
def test_a_label_of_true_holds_whatever_the_scale_of_the_scores(tmp_path, pass_score, last):
    log = write(tmp_path / "a.json", inspect_log(sample(1, 2), sample(2, 8), sample(3, 9)))
    (labels := tmp_path / "labels.csv").write_text("item_id,correct\n1,true\n2,no\n")
    assert read(log, labels=labels, pass_score=pass_score).index["correct"].to_list() == [True, False, last]


@pytest.mark.parametrize("other", [{"benchmark": "essays"}, {"attempt": 2}])
def test_one_label_is_not_the_outcome_of_several_attempts(tmp_path, other):
    log = write(tmp_path / "a.jsonl", native(), native(**other), native(item_id="2"))
    (labels := tmp_path / "labels.csv").write_text("item_id,correct\n2,false\n")
    assert read(log, labels=labels).index["correct"].sum() == 2
    labels.write_text("item_id,correct\n2,false\n1,false\n")
    with pytest.raises(InputError, match=f"line 3: .* Add the column `{min(other)}`"):
        read(log, labels=labels)


def test_a_fallback_models_answer_does_not_count_for_the_model_that_was_asked(tmp_path):
    fallback = [{"model": "a", "fallback_model": "b", "count": 1}]
    corpus = read(write(tmp_path / "a.json", inspect_log(sample(1), sample(2, model_fallbacks=fallback))))
    assert corpus.index["correct"].to_list() == [True, None]
    assert corpus.index["missing"].is_null().to_list() == [True, False]
