"""`judge_engine.judge`, the client that has no study."""

import re
import subprocess
import sys

import polars as pl
import pytest
from studies import SIMULATED, hosted

import judge_engine
from judge_engine import InputError, serving

FRAME = pl.DataFrame({"id": [3, 1, 2, 3], "the text": ["three {id}", "one", None, "three {id}"]})
PROMPT = r"Rate \{this}: {the text} (row {id})"


def by_row(prompt):
    return f"SCORE: {re.search(r'row (.)', prompt)[1]}"


@pytest.mark.parametrize("batch", [False, True])
def test_rows_come_back_in_order_and_are_paid_once(tmp_path, batch):
    with serving(reply=by_row) as server:
        asked = {"judge": hosted(server, batch=batch), "scale": (1, 5), "cache": tmp_path}
        judged, again = (judge_engine.judge(FRAME, PROMPT, **asked) for _ in range(2))
    assert judged.columns == [*FRAME.columns, "score", "reply", "failure", "cost_usd"]
    assert judged["score", "failure"].rows() == [(3, None), (1, None), (None, "missing"), (3, None)]
    assert again.equals(judged)
    assert server.calls == 2
    bill = (server.billed.input + 4 * server.billed.output) / 1e6 / (1 + batch)
    assert judged["cost_usd"].sum() == pytest.approx(bill)
    assert any(request.text.startswith("Rate {this}: three {id} (row 3)\n") for request in server.requests)


@pytest.mark.anyio
async def test_labels_and_failures(tmp_path):
    with serving(reply=lambda prompt: "VERDICT: terse" if "one" in prompt[:20] else "No idea.") as server:
        judged = await judge_engine.judge_async(
            FRAME.head(2), PROMPT, judge=hosted(server), labels=["terse", "wordy"], cache=tmp_path
        )
    assert judged["label", "failure", "reply"].rows() == [
        (None, "unreadable", "No idea."),
        ("terse", None, "VERDICT: terse"),
    ]


def test_a_budget_stops_it_and_keeps_what_was_paid(tmp_path):
    frame = pl.DataFrame({"n": range(200)})
    judge = SIMULATED | {"price": {"input": 100, "output": 100}, "max_output_tokens": 100}
    judged = judge_engine.judge(frame, "Is {n} even?", judge=judge, cache=tmp_path, budget_usd=0.3)
    assert set(judged["failure"]) == {None, "over_budget"}
    assert set(judged["label"]) <= {None, "yes", "no"}
    assert 0.2 < judged["cost_usd"].sum() <= 0.3


@pytest.mark.parametrize("library", ["pandas", "pyarrow"])
def test_another_librarys_frame_comes_back_in_its_own_type(tmp_path, library):
    module = pytest.importorskip(library)
    columns = FRAME.to_dict(as_series=False)
    frame = module.table(columns) if library == "pyarrow" else module.DataFrame(columns, index=[9, 7, 8, 9])
    with serving(reply=by_row) as server:
        judged = judge_engine.judge(frame, PROMPT, judge=hosted(server), scale=(1, 5), cache=tmp_path)
    assert type(judged) is type(frame)
    assert pl.DataFrame(judged)["score"].to_list() == [3, 1, None, 3]


@pytest.mark.parametrize(
    ("frame", "prompt", "more", "words"),
    [
        (FRAME, "{the_text}", {}, "Did you mean 'the text'"),
        (FRAME, "Is it good?", {}, "shows no cell"),
        (FRAME.rename({"id": "reply"}), "{reply}", {}, "Rename it"),
        (FRAME.lazy(), "{id}", {}, "Collect it"),
        (FRAME, "{id}", {"judge": SIMULATED | {"temprature": 0}}, "Did you mean 'temperature'"),
        (FRAME, "{id}", {"scale": (1, 5), "labels": ["a", "b"]}, "either a scale or labels"),
    ],
)
def test_bad_input_names_the_remedy(tmp_path, frame, prompt, more, words):
    with pytest.raises(InputError, match=words):
        judge_engine.judge(frame, prompt, **{"judge": SIMULATED, "cache": tmp_path} | more)


def test_it_stands_without_a_study():
    script = "import sys, judge_engine; judge_engine.judge; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert "judge_engine.engine" in loaded
    assert not re.search(r"judge_engine\.(study|jobs|analysis|reporting)", loaded)
