import csv
import json

import pytest
from logs import native, write

from judge_engine import InputError, ReadSettings, describe


def test_every_sample_file_has_its_expected_counts(shared):
    with (shared / "formats/expected.csv").open() as file:
        for row in csv.DictReader(file):
            found = describe(shared / "formats" / row.pop("file"))
            assert row == {
                "attempts": str(found.attempts),
                "model": ",".join(found.models),
                "n_correct": "" if found.correct is None else str(found.correct),
                "has_reasoning": str(found.has_reasoning).lower(),
                "n_tool_calls": str(found.tool_calls),
            }
    assert describe(shared / "formats/atif/terminus-2-continued").attempts == 1


def test_the_command_shows_overlap_separation_and_skipped_files(cli, tmp_path):
    lines = [native(f"m{m}\x1b[2J", item, correct=item < 8 * m) for m in range(5) for item in range(40 + m)]
    write(tmp_path / "a.jsonl", *lines)
    (tmp_path / "notes.txt").write_text("Hello")
    found = json.loads(cli("describe", tmp_path, "--json").stdout)
    assert [found[key] for key in ("attempts", "correct", "items", "items_shared", "items_common")] == [
        210,
        80,
        44,
        43,
        40,
    ]
    assert (found["benchmarks"][0]["best"], found["benchmarks"][0]["separates"]) == (0.8, True)
    shown = cli("describe", tmp_path).stdout
    assert "notes.txt: not a log" in shown and "still separates" in shown and "\x1b" not in shown


def test_settings_from_the_command_line():
    given = ["pass_score=0.5", "columns.response=out.text", "exclude=a", "exclude=b", "domains.v1.2=maths"]
    assert ReadSettings.from_assignments(given) == ReadSettings(
        pass_score=0.5, columns={"response": "out.text"}, exclude=["a", "b"], domains={"v1.2": "maths"}
    )
    for bad, message in [
        ("patern=x", "Did you mean 'pattern'"),
        ("pass_score=high", "'high'"),
        ("x", "KEY="),
    ]:
        with pytest.raises(InputError, match=message):
            ReadSettings.from_assignments([bad])
