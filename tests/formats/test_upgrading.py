"""What a plan tells someone who comes from release 0.1.0, before they pay."""

import json
import shutil
import tomllib
from pathlib import Path

import pytest
import tomli_w
from studies import all_solved, hosted
from typer.testing import CliRunner

import judge_engine
from judge_engine import InputError, load_study, serving
from judge_engine.cli.app import app


@pytest.fixture
def former(tmp_path):
    return shutil.copytree(Path(__file__).parent / "1", tmp_path / "former")


def edit(path, change):
    record = json.loads(path.read_text())
    change(record)
    path.write_text(json.dumps(record))


def test_the_plan_command_sees_the_protocols_of_a_folder(former):
    study = tomllib.loads((path := former / "study.toml").read_text())
    del study["run"]["protocols"]
    path.write_text(tomli_w.dumps(study))
    alone, resumed = (
        json.loads(CliRunner().invoke(app, ["plan", str(path), "--json", *more]).stdout)
        for more in ([], ["--out", str(former / "run")])
    )
    assert alone["calls"] > 0
    assert (resumed["calls"], resumed["cached"]) == (0, 10)
    assert "makes its tables anew" in resumed["notes"][-1]


def test_a_setting_that_was_ignored_can_be_removed_as_the_refusal_asks(former):
    edit(former / "run/manifest.json", lambda manifest: manifest["study"]["task"].update(easy_top=4))
    with pytest.raises(InputError, match=r"easy_top.*Remove it"):
        judge_engine.plan(load_study(former / "study.toml", task={"easy_top": 4}), out=former / "run")
    assert judge_engine.plan(former / "study.toml", out=former / "run").calls == 0


def test_a_refusal_names_the_change_that_makes_other_requests(former):
    first, *rest = (logs := former / "logs.jsonl").read_text().splitlines()
    logs.write_text("\n".join([json.dumps(json.loads(first) | {"error": "timeout"}), *rest]))
    with pytest.raises(InputError, match=r"attempts with an error .* are left out.* would be sent for \$"):
        judge_engine.plan(former / "study.toml", out=former / "run")


def test_a_verdict_that_no_longer_counts_is_priced_with_its_reason(former):
    header, first, *rest = (export := former / "export.jsonl").read_text().splitlines()
    stored = json.loads(first)
    stored["entry"]["reply"]["text"] = "I cannot tell."
    export.write_text("\n".join([header, json.dumps(stored), *rest, ""]))
    shutil.rmtree(former / "replies")
    judge_engine.import_cache(former / "replies", export)
    notes = " ".join(judge_engine.plan(former / "study.toml", out=former / "run").notes)
    assert "1 calls are sent again, because they gave no verdict" in notes
    assert "It is complete, yet 1 calls would be sent for $" in notes


def test_corrected_means_are_not_withdrawn_unannounced(lab):
    transcripts, _ = all_solved(0, 1, items=20)
    rows = "".join(f"t0,b,{item},{1 + item % 9}\n" for item in range(20))
    (lab / "labels.csv").write_text("model,benchmark,item_id,score\n" + rows)
    rubric = {"prompt": "Careful?", "scale": [1, 10], "trusted_labels": "labels.csv"}
    study = lab.data(transcripts).study(rubric=rubric | {"labels_are_random": True})
    judge_engine.run(study, lab / "out")
    edit(lab / "out/manifest.json", lambda manifest: manifest.update(format_version=1))
    edit(lab / "out/manifest.json", lambda manifest: [task.update(job="score") for task in manifest["tasks"]])
    assert "labels_are_random" not in " ".join(judge_engine.plan(study, out=lab / "out").notes)
    assert (
        "labels_are_random = true" in judge_engine.plan(lab.study(rubric=rubric), out=lab / "out").notes[-1]
    )


@pytest.mark.parametrize("references", [0, 4], ids=["rank", "predict"])
def test_a_plan_says_how_to_reuse_lists_in_the_former_order(lab, references):
    lab.data(*all_solved(references, 6 - references, items=4))
    with serving() as server:
        study = lab.study(hosted(server))
        assert "list_order" not in " ".join(judge_engine.plan(study).notes)
        judge_engine.run(load_study(study, run={"list_order": "balanced"}), lab / "out")
    *_, note = judge_engine.plan(study).notes
    assert 'list_order = "balanced"' in note
    assert "Then 0 calls would be sent" in note


def test_scores_keep_the_ids_that_they_had(lab):
    """Release 0.1.0 numbered an item's transcripts in one view before those in the next."""
    lab.data(all_solved(0, 2)[0])
    study = lab.study(rubric={"prompt": "Careful?"}, experiments={"remove": ["first_third"]})
    judgments = judge_engine.run(study, lab / "out").judgments.sort("id")
    assert judgments["variant"].to_list() == ["full"] * 2 + ["remove:first_third"] * 2
