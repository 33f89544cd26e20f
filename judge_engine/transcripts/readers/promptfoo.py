"""promptfoo's output, as JSON or JSON Lines: a result for each test, prompt and provider."""

import json
from collections import Counter
from collections.abc import Iterator
from hashlib import sha256
from typing import Any

from judge_engine.config.reading import ReadSettings
from judge_engine.transcripts.blocks import as_text
from judge_engine.transcripts.messages import Turn, read_messages, with_hidden_reasoning
from judge_engine.transcripts.readers.entry import Entry
from judge_engine.transcripts.readers.payloads import is_conversation, parsed, received, sent
from judge_engine.transcripts.records import Transcript
from judge_engine.transcripts.source import Source

Result = dict[str, Any]

_ERROR = 2
"""The `failureReason` of a call that failed. A failed assertion has 1, and also fills `error`."""


def recognise(source: Source, settings: ReadSettings) -> bool:
    return is_output(source.row)


def read(source: Source, settings: ReadSettings) -> Iterator[Entry]:
    attempts: Counter[tuple[str, str, str]] = Counter()
    for record in source.records():
        for number, result in enumerate(results_in(record), 1):
            if result is not record:
                source.place = f"result {number}"
            attempts[key := (provider(result), prompt_label(result), item_id(result))] += 1
            response, test = result.get("response") or {}, result.get("testCase") or {}
            messages = read_messages(_turns(result, response))
            if ((response.get("tokenUsage") or {}).get("completionDetails") or {}).get("reasoning"):
                messages = with_hidden_reasoning(messages)
            is_graded = (result.get("gradingResult") or {}).get("reason") != "No assertions"
            yield Entry(
                Transcript(
                    model=provider(result),
                    benchmark="",
                    item_id=item_id(result),
                    attempt=attempts[key],
                    messages=messages,
                    correct=bool(result["success"]) if is_graded else None,
                    metadata=(test.get("metadata") or {}) | {"description": test.get("description")},
                ),
                errored=has_errored(result),
                run=record.get("evalId") or str(source.path),
                settings={"prompt": prompt_label(result)},
                question=item_id(result),
            )


def is_output(record: object) -> bool:
    match record:
        case {"results": {"results": [first, *_]}} | {"results": [first, *_]} | first:
            return isinstance(first, dict) and {"provider", "prompt", "success", "score"} <= first.keys()


def results_in(record: dict[str, Any]) -> list[Result]:
    match record:
        case {"results": {"results": list(results)}} | {"results": list(results)}:
            return results
    return [record]


def provider(result: Result) -> str:
    return as_text(result["provider"].get("label") or result["provider"].get("id"))


def prompt_label(result: Result) -> str:
    return as_text(result["prompt"].get("label") or result["prompt"].get("display"))


def item_id(result: Result) -> str:
    """A test is known by its variables. Its position changes with each repeat, and as tests are added."""
    variables = (result.get("testCase") or result).get("vars")
    if not variables:
        return f"test-{result.get('testIdx', 0)}"
    return f"test-{sha256(json.dumps(variables, sort_keys=True).encode()).hexdigest()[:12]}"


def has_errored(result: Result) -> bool:
    response = result.get("response") or {}
    has_failed = bool(result.get("error")) and response.get("output") is None
    return has_failed or bool(response.get("error")) or result.get("failureReason") == _ERROR


def comparisons(result: Result) -> Iterator[tuple[str, bool]]:
    """Each assertion that compared this output with the test's others, and whether it chose this one."""
    grading = result.get("gradingResult") or {}
    for part in grading.get("componentResults") or [grading]:
        if (kind := (part.get("assertion") or {}).get("type")) in ("select-best", "max-score"):
            yield kind, part["pass"]


def _turns(result: Result, response: dict[str, Any]) -> list[Turn]:
    prompt, output = response.get("prompt") or result["prompt"]["raw"], response.get("output")
    # A simulated user and the red team's strategies hold a conversation of their own, which the output ends.
    if is_conversation(held := parsed((response.get("metadata") or {}).get("messages"))):
        replies = (as_text(turn.get("content")) for turn in held if turn.get("role") == "assistant")
        if any(reply and reply in as_text(output) for reply in replies):
            return list(held)
    asked = sent(prompt) if is_conversation(parsed(prompt)) else [{"role": "user", "content": prompt}]
    said = [{"role": "assistant", "content": output}] if isinstance(output, str) else received(output)
    return asked + said
