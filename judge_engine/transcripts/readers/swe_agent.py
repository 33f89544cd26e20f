"""SWE-agent's `.traj` files. `history` gives the opening, and `trajectory` the steps."""

import re
from collections.abc import Iterator
from itertools import takewhile
from typing import Any

from judge_engine.config.reading import ReadSettings
from judge_engine.transcripts.blocks import as_text
from judge_engine.transcripts.decoding import decode
from judge_engine.transcripts.messages import read_messages, reply
from judge_engine.transcripts.readers.entry import Entry, generation_settings, run_setup
from judge_engine.transcripts.records import Message, ToolCall, Transcript
from judge_engine.transcripts.source import Source

# Running out of money, context or patience is the agent's own failure; these are not.
_BROKEN = re.compile(r"exit_(api|error|environment_error)\b")


def recognise(source: Source, settings: ReadSettings) -> bool:
    return source.has("trajectory", "info") and isinstance(source.first["trajectory"], list)


def read(source: Source, settings: ReadSettings) -> Iterator[Entry]:
    log = source.first
    config = log.get("replay_config") or {}
    config = decode(config) if isinstance(config, str) else config
    agent = config.get("agent") or {}
    model = agent.get("model") or {}
    actions = ((agent.get("tools") or {}).get("parse_function") or {}).get("type")
    problem = config.get("problem_statement") or {}
    history = [turn for turn in log.get("history") or () if not turn.get("is_demo")]
    opening = read_messages(list(takewhile(lambda turn: turn["role"] != "assistant", history)))
    status = as_text(log["info"].get("exit_status"))
    # An agent that retries saves each try in a folder of its own, and here the one that it chose.
    tries = range(len(log.get("attempts") or ()))
    source.absorbed += [str(source.path.parent / f"attempt_{number}" / source.path.name) for number in tries]
    yield Entry(
        Transcript(
            model=model.get("name") or "",
            benchmark="",
            item_id=problem.get("id") or source.path.name.partition(".traj")[0],
            messages=(*opening, *_steps(log["trajectory"], history)),
            metadata={"exit_status": status},
        ),
        errored=bool(_BROKEN.search(status)) or _is_unfinished(log["info"]),
        run=str(source.path),
        settings=generation_settings(model | (model.get("completion_kwargs") or {})) | {"actions": actions},
        setup=run_setup((agent.get("templates") or {}).get("system_template")),
    )


def _is_unfinished(info: Any) -> bool:
    """The file is saved after each step, with a null status until the last."""
    return info.get("exit_status", "") is None


def _steps(trajectory: list[Any], history: list[Any]) -> Iterator[Message]:
    """Only `history` has structured calls and thinking, but it can lack a step, so match them by action."""
    replies = [turn for turn in history if turn["role"] == "assistant"]
    at = 0
    for step in trajectory:
        action = as_text(step.get("action")).strip()
        told = Message("assistant")
        if at < len(replies) and as_text(replies[at].get("action")).strip() == action:
            told, at = read_messages([replies[at] | {"action": None, "thought": None}])[0], at + 1
        calls = told.tool_calls or ([ToolCall(action.split()[0], action)] if action else [])
        text = as_text(step.get("thought", step.get("response")))
        yield reply(text, told.reasoning, calls, told.reasoning_withheld)
        if calls or step.get("observation"):
            yield Message("tool", as_text(step.get("observation")))
