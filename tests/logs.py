"""Small logs for the tests of reading."""

import json

from judge_engine import ReadSettings, open_corpus


def chat(question="What is 2 + 2?", answer="It is 4."):
    return [{"role": "user", "content": question}, {"role": "assistant", "content": answer}]


def native(model="a", item_id="1", **fields):
    return {
        "model": model,
        "benchmark": "sums",
        "item_id": item_id,
        "correct": True,
        "messages": chat(),
    } | fields


def write(path, *records):
    """JSON Lines, or one indented document."""
    path.parent.mkdir(parents=True, exist_ok=True)
    indent = None if path.suffix == ".jsonl" else 1
    path.write_text("".join(json.dumps(record, indent=indent) + "\n" for record in records))
    return path


def read(path, **settings):
    return open_corpus(path, ReadSettings(**settings), allow_unnamed=True)


def turns(transcript):
    return [(message.role, message.text) for message in transcript.messages]


def noted(corpus, words):
    return any(words in note for note in corpus.notes)


def inspect_log(*samples, status="success", **spec):
    header = {"task": "sums", "model": "a", "task_id": "first", "created": "2025-01-01T00:00:00"} | spec
    return {"version": 2, "status": status, "eval": header, "samples": list(samples)}


def sample(id=1, value="C", **fields):
    given = {"id": id, "epoch": 1, "input": "What is 2 + 2?", "target": "4", "messages": chat()}
    return given | {"scores": {"match": {"value": value}}} | fields


def outline(corpus, row=0):
    """A line for each turn: its sub-agent, role, text, calls and error."""
    lines = []
    for turn in corpus.load(row).messages:
        calls = (f"{call.name}({call.arguments})" for call in turn.tool_calls)
        words = turn.agent and f"{turn.agent}:", turn.role, turn.text, *calls, turn.error
        lines.append(" ".join(filter(None, words)))
    return lines
