"""mini-swe-agent's `.traj.json` files. The earliest are bare message lists, which `table` reads."""

from collections.abc import Iterator
from typing import Any

from judge_engine.config.reading import ReadSettings
from judge_engine.transcripts.blocks import as_text
from judge_engine.transcripts.messages import read_messages, with_hidden_reasoning
from judge_engine.transcripts.readers.entry import Entry, generation_settings, run_setup
from judge_engine.transcripts.readers.responses import bills_reasoning, replies
from judge_engine.transcripts.records import Transcript
from judge_engine.transcripts.source import Source

# Any other exit status names an exception from the API or the sandbox, or is empty: the run was killed.
_OWN_ENDINGS = {
    "Submitted",
    "LimitsExceeded",
    "TimeExceeded",
    "RepeatedFormatError",
    "ContextWindowExceededError",
}


def recognise(source: Source, settings: ReadSettings) -> bool:
    if not source.has("info", "messages") or source.is_json_lines:
        return False
    info = source.first["info"]
    return "trajectory_format" in source.first or (isinstance(info, dict) and "exit_status" in info)


def read(source: Source, settings: ReadSettings) -> Iterator[Entry]:
    log = source.first
    config = log["info"].get("config") or {}
    model, agent = config.get("model") or {}, config.get("agent") or {}
    status = as_text(log["info"].get("exit_status"))
    messages = read_messages([turn for entry in log["messages"] for turn in _turns(entry)])
    if any(bills_reasoning(_response(entry)) for entry in log["messages"]):
        messages = with_hidden_reasoning(messages)
    yield Entry(
        Transcript(
            model=model.get("model_name") or "",
            benchmark="",
            item_id=as_text(log.get("instance_id")) or source.path.name.partition(".traj")[0],
            messages=messages,
            metadata={"exit_status": status},
        ),
        errored=status not in _OWN_ENDINGS,
        run=str(source.path),
        settings=generation_settings(model.get("model_kwargs") or {}),
        setup=run_setup(agent.get("system_template"), instance_template=agent.get("instance_template")),
    )


def _turns(entry: Any) -> Any:
    if entry.get("object") == "response":
        return replies(entry)
    if entry.get("role") == "exit":
        return []
    # A reply in the wrong form is kept only within the complaint about it.
    is_complaint = (entry.get("extra") or {}).get("interrupt_type") == "FormatError"
    return [*replies(_response(entry)), entry] if is_complaint else [entry]


def _response(entry: Any) -> dict[str, Any]:
    """The API's response that an entry is or holds. One that could not be saved as JSON is text."""
    response = entry if entry.get("object") == "response" else (entry.get("extra") or {}).get("response")
    return response if isinstance(response, dict) else {}
