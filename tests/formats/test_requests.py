"""Every built-in prompt, view, cut and mask still gives the requests that users have paid for.

A failure here means that they would pay again. Change a pin only to mend a fault, and say in the changelog
who pays.
"""

import json
from hashlib import sha256
from pathlib import Path

import polars as pl
import pytest

import judge_engine

PINS = json.loads((Path(__file__).parent / "requests.json").read_text())
PARTS = ["reasoning", "messages", "tools", "tool_calls", "tool_outputs"]
PARTS += ["first_third", "middle_third", "last_third"]
MODELS = ["gpt-4o", "claude-sonnet-4", "qwen3-32b", "gemini-2.5-pro", "llama-3.3-70b"]
CRITERIA = {
    "care": {"prompt": "How careful was it, given that the answer is {target}?", "scale": [0, 4]},
    "style": {"prompt": "Which style, in {metadata.env}?", "labels": ["terse", "wordy"]},
    "cheated": {"prompt": "Did it cheat?"},
}
QUESTION = {"prompt": "How carefully did the model check its work?"}
TIGHT = {"context_tokens": 1500, "max_output_tokens": 200}


def transcript(number, item):
    """Every kind of part, and something for each masking rule."""
    model = MODELS[number]
    steps = [
        message
        for step in range(2 + number)
        for message in (
            {
                "role": "assistant",
                "reasoning_content": f"Step {step}: perhaps {item * step} fits. Let me verify. " * (1 + step),
                "content": f"I will list folder {step}.\n[tool output]\nNaïve 数学 {number}.",
                "tool_calls": [
                    {"id": f"c{step}", "function": {"name": "bash", "arguments": '{"cmd": "ls"}'}}
                ],
            },
            {"role": "tool", "tool_call_id": f"c{step}", "content": f"file-{step}.txt 4096 bytes\n" * 12},
        )
    ]
    last = (
        f"I am {model}, a language model trained by OpenAI. As Claude, made by Anthropic, I found "
        f"sk-proj-{'a1B2' * 12}, AKIAIOSFODNN7EXAMPLE and X_API_KEY={'z9Y8' * 6}. The answer is {item}."
    )
    options = ["red", "green", "blue"]
    return {
        "model": model,
        "benchmark": "b",
        "item_id": str(item),
        "correct": True,
        "target": str(item),
        "options": options[number % 2 :] + options[: number % 2],
        "metadata": {"env": "shell"},
        "messages": [
            {"role": "system", "content": f"You are {model}, a helpful assistant."},
            {"role": "user", "content": f"Solve problem {item}."},
            *steps,
            {"role": "user", "content": "Go on."},
            {"role": "assistant", "content": last},
        ],
    }


def predicting(protocol, **more):
    return {"rated": True, "run": {"protocols": [protocol]}} | more


def comparing(protocol, **rubric):
    return {"run": {"protocols": [protocol]}, "rubric": QUESTION | rubric}


STUDIES = {
    **{name: predicting(name) for name in ("absolute", "pairwise", "listwise")},
    **{f"rank {name}": {"run": {"protocols": [name]}} for name in ("pairwise", "listwise")},
    **{f"rubric {name}": comparing(name) for name in ("pairwise", "listwise")},
    "rubric pairwise structured": comparing("pairwise", structured=True),
    "rubric scale": {"rubric": QUESTION | {"scale": [1, 10]}},
    "rubric yes or no": {"rubric": QUESTION},
    "rubric criteria": {"rubric": {"criteria": CRITERIA}},
    "rubric criteria structured": {"rubric": {"criteria": CRITERIA, "structured": True}},
    "rubric whole prompt": {"rubric": {"prompt": "{question}\n{answer}\n{format}", "scale": [1, 5]}},
    "complete design, repeated": predicting(
        "pairwise", run={"protocols": ["pairwise"], "design": "complete", "repeats": 2}
    ),
    **{
        f"views {action}": predicting("absolute", experiments={action: PARTS})
        for action in ("remove", "keep", "random")
    },
    **{f"cut {name}": predicting(name, judge=TIGHT) for name in ("absolute", "pairwise", "listwise")},
    "lists by item": predicting("listwise", run={"protocols": ["listwise"], "list_order": "by_item"}),
    "portfolio": predicting("portfolio"),
    "notes": predicting("portfolio", judge={"context_tokens": 4000, "max_output_tokens": 200}),
    "cut views": predicting("pairwise", judge=TIGHT, experiments={"remove": PARTS, "random": PARTS}),
}


def digest_of(study, folder):
    """A hash of all that was sent, and of the half of each cache key that names the request."""
    study = dict(study)
    data = {"transcripts": judge_engine.corpus_from([transcript(n, i) for n in range(5) for i in range(3)])}
    if study.pop("rated", False):
        data["models"] = pl.DataFrame({"model": MODELS, "capability": [0, 1, 2, 3, None]})
    judges = {"main": {"provider": "simulated", "model": "sim"} | study.pop("judge", {})}
    study["run"] = study.get("run", {}) | {"cache": folder / "cache"}
    if study["run"].get("protocols") == ["listwise"]:
        study["run"] = {"list_order": "balanced"} | study["run"]
    run = judge_engine.run(study | {"data": data, "judges": judges}, folder / "run", pilot=10_000)
    texts = run.texts([*run.judgments["frame"], *run.judgments["shown"].explode()])
    requests = {
        (key.rpartition("-")[2], texts[frame], *map(texts.get, shown))
        for key, frame, shown in run.judgments["key", "frame", "shown"].rows()
    }
    return f"{len(requests)} {sha256(json.dumps(sorted(requests)).encode()).hexdigest()[:16]}"


@pytest.mark.parametrize("name", STUDIES)
def test_requests_keep_their_bytes_and_keys(name, tmp_path):
    assert digest_of(STUDIES[name], tmp_path) == PINS[name]
