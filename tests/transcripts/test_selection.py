import pytest
from logs import inspect_log, native, read, sample, write
from studies import SIMULATED

import judge_engine
from judge_engine import InputError, corpus_from

ROWS = [
    native("a", 1, metadata={"env": "a", "steps": 3, "limits": {"cpu": 0.5}, "two words": "it's"}),
    native("a", 2, metadata={"env": "b", "steps": 12, "limits": {"cpu": 2}, "hard": True}, correct=False),
    native("b", 3, metadata={"env": "b", "tags": ["x", "y"], "a.b": 1}),
    native("b", 4),
]


@pytest.mark.parametrize(
    ("condition", "items"),
    [
        ("metadata.env = 'b'", "23"),
        ("metadata.env <> 'b'", "1"),
        ("metadata.env IS NULL", "4"),
        ("metadata.steps > 5 OR metadata.limits.cpu BETWEEN 0 AND .6", "12"),
        ("model IN ('a') and not correct", "2"),
        ("metadata.hard", "2"),
        ("upper(metadata.env) = 'A'", "1"),
        ("metadata.\"two words\" = 'it''s'", "1"),
        ("metadata.tags LIKE '%\"y\"%' AND metadata.tags.0 = 'x' AND metadata.a.b = 1", "3"),
        ("CAST(item_id AS INT) % 2 = 0 AND message_chars >= 1", "24"),
        ("metadata.env != 'select * from read_csv(1)'", "123"),
    ],
)
def test_a_condition_selects_by_fields_and_metadata(condition, items):
    chosen = corpus_from(ROWS).where(condition)
    assert "".join(each.item_id for each in chosen.load_many(chosen.index["row"])) == items
    assert chosen.digest == corpus_from(row for row in ROWS if str(row["item_id"]) in items).digest


@pytest.mark.parametrize(
    ("condition", "message"),
    [
        ("metadata.envv = 'b'", "field 'metadata.envv'. Did you mean 'metadata.env'"),
        ("env = 'b'", "field 'env'.*metadata.env"),
        ('metadata.env = "b"', "field 'b'.*single quotes"),
        ("metadata.env = 'z'", "No transcript meets"),
        ("metadata.env > 3", "metadata.env is String"),
        ("metadata.env = 'b", "cannot be read from"),
        ("metadata.env = ", "cannot be"),
        ("model = 'a' model", "cannot be"),
        ("metadata.steps", "cannot be"),
        ("", "cannot be"),
    ],
)
def test_a_bad_condition_is_explained(condition, message):
    with pytest.raises(InputError, match=message):
        corpus_from(ROWS).where(condition)


@pytest.mark.parametrize(
    "query", ["SELECT * FROM read_csv('{}')", "FROM \"read_csv\"('{}')", "/**/ TABLE '{}'", "FROM '{}'"]
)
def test_a_condition_reads_no_file(tmp_path, query):
    (path := tmp_path / "models.csv").write_text("model\na\n")
    with pytest.raises(InputError, match="`where` cannot be"):
        corpus_from(ROWS).where(f"model IN ({query.format(path)})")


@pytest.mark.parametrize("in_memory", [False, True])
def test_a_study_judges_only_what_it_selects(tmp_path, in_memory):
    logs = corpus_from(ROWS) if in_memory else write(tmp_path / "a.jsonl", *ROWS)
    study = {"data": {"transcripts": logs, "where": "metadata.env = 'b'"}, "judges": {"j": SIMULATED}}
    run = judge_engine.run(study | {"rubric": {"prompt": "Was it careful?"}}, tmp_path / "run")
    assert sorted(run.judgments["item_id"]) == ["2", "3"]


def test_an_inspect_logs_own_metadata_lies_under_each_samples(tmp_path):
    samples = sample(1), sample(2, metadata={"env": "own"})
    bare = read(write(tmp_path / "bare.json", inspect_log(*samples)))
    log = inspect_log(*samples, metadata={"env": "shared"}, task_args={"level": 2})
    corpus = read(write(tmp_path / "a.json", log))
    assert (corpus.digest, corpus.load(0).metadata["env"]) == (bare.digest, "shared")
    assert corpus.fields(["metadata.env", "metadata.task_args.level"], [1, 0]).rows() == [
        (1, "own", 2),
        (0, "shared", 2),
    ]
    assert [
        (each["field"], each["attempts"], each["values"]) for each in judge_engine.describe(corpus).fields
    ] == [
        ("metadata.env", 2, ["own", "shared"]),
        ("metadata.task_args.level", 2, ["2"]),
    ]


def test_each_attempt_leads_back_to_its_log_and_its_own_id(tmp_path):
    logs = [write(tmp_path / f"{run}/q.json", inspect_log(sample(7), task_id=run)) for run in "xy"]
    corpus = read(tmp_path, pattern="{item_id}.json")
    assert corpus.fields(["item_id", "attempt", "log", "sample_id", "epoch"]).rows() == [
        (0, "q", 1, str(logs[0]), "7", 1),
        (1, "q", 2, str(logs[1]), "7", 1),
    ]


@pytest.mark.parametrize(
    "setting",
    [
        {"filter": "strict"},
        {"scorer": "match"},
        {"columns": {"response": "answer"}},
        {"benchmark": "sums"},
        {"domains": {"sum": "maths"}},
    ],
    ids=str,
)
def test_a_setting_that_no_log_would_use_is_refused(tmp_path, setting):
    with pytest.raises(InputError, match=f"`{next(iter(setting))}` would have no effect"):
        read(write(tmp_path / "a.jsonl", *ROWS), **setting)


def test_a_fallback_model_that_no_log_needs_is_only_noted(tmp_path):
    corpus = read(write(tmp_path / "a.jsonl", *ROWS), model="other")
    assert "other" not in corpus.index["model"]
    assert any("`model` is not used" in note for note in corpus.notes)


def test_a_pass_score_that_no_log_needs_is_only_noted(tmp_path):
    corpus = read(log := write(tmp_path / "a.jsonl", *ROWS), pass_score=0.5)
    assert corpus.index.equals(read(log).index)
    assert any("`pass_score` is not used" in note for note in corpus.notes)


def test_a_setting_that_one_log_uses_is_taken(tmp_path):
    write(tmp_path / "a.jsonl", *ROWS)
    write(tmp_path / "b.json", inspect_log(sample(9)))
    assert len(read(tmp_path, scorer="match", pass_score=0.5)) == 5


def test_a_corpus_in_memory_takes_no_setting_for_reading_files(tmp_path):
    with pytest.raises(InputError, match="`pass_score` would have no effect"):
        judge_engine.plan(
            {"data": {"transcripts": corpus_from(ROWS), "pass_score": 0.5}, "judges": {"j": SIMULATED}}
        )
