import json
import re
import tomllib

import pytest
from logs import chat, inspect_log, native, sample, write

from judge_engine import InputError, describe, init
from judge_engine.config.loading import load_study


def test_logs_go_through_init_and_run_as_a_ranking(cli, tmp_path):
    for length, model in enumerate("abc", 1):
        samples = [
            sample(n, messages=chat(f"Question {n}", "Let me work it out. " * 2 * length)) for n in range(6)
        ]
        write(tmp_path / 'my "logs"' / f"{model}.json", inspect_log(*samples, model=model))
    cli("init", 'my "logs"', "--out", "studies/first.toml", cwd=tmp_path)
    assert (tmp_path / "studies/models.csv").read_text().split()[1:] == ["a,,,,,", "b,,,,,", "c,,,,,"]
    cli("run", tmp_path / "studies/first.toml", "--out", tmp_path / "run", "--yes")
    summary = json.loads((tmp_path / "run/summary.json").read_text())
    assert summary["status"] == "complete" and summary["judged"] > 0


def test_nothing_is_overwritten(tmp_path):
    log = write(tmp_path / "a.jsonl", native("a"), native("b"))
    (tmp_path / "models.csv").write_text("mine")
    [study] = init(log, out=tmp_path).written
    assert (tmp_path / "models.csv").read_text() == "mine"
    assert tomllib.loads(study.read_text())["data"] == {"transcripts": ["a.jsonl"]}
    with pytest.raises(InputError, match="exists already"):
        init(log, out=tmp_path)


@pytest.mark.parametrize(
    ("layout", "pattern"),
    [
        ("{m}/{i}.json", "logs/{model}/*"),
        ("{i}/{m}/x.json", "logs/*/{model}/*"),
        ("{i}/{m}.json", "{model}.json"),
    ],
)
def test_unnamed_models_get_the_pattern_that_lines_items_up(tmp_path, layout, pattern):
    for model, item in ["a1", "a2", "b1", "b2"]:
        write(tmp_path / "logs" / layout.format(m=model, i=item), chat(f"Question {item}"))
    draft = init(tmp_path / "logs", out=tmp_path)
    assert load_study(tmp_path / "study.toml").data.pattern == pattern
    assert describe(tmp_path / "study.toml").models == ["a", "b"]
    assert "is a guess" in draft.notes[0] and "# labels = " in draft.written[0].read_text()


def test_one_model_is_scored_and_every_suggestion_is_a_valid_setting(tmp_path):
    write(tmp_path / "solo" / "a.json", chat())
    study = init(tmp_path / "solo", out=tmp_path).written[0]
    assert load_study(study).rubric and load_study(study).data.model == "solo"
    text = re.sub(r"^(# )+(?=\w+ = |\[)", "", study.read_text(), flags=re.MULTILINE)
    study.write_text(text.replace('model = ""', 'model = "judge"'))
    assert load_study(study).judges["main"].price.output == 4
