"""mini-swe-agent's `.traj.json` files. The earliest are bare message lists, which `table` reads."""

from collections.abc import Iterator

from judge_engine.transcripts.messages import as_text, read_messages
from judge_engine.transcripts.readers.entry import Entry, generation_settings
from judge_engine.transcripts.records import Transcript
from judge_engine.transcripts.settings import ReadSettings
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
    model = (log["info"].get("config") or {}).get("model") or {}
    status = as_text(log["info"].get("exit_status"))
    turns = []
    for turn in log["messages"]:
        if turn.get("object") == "response":
            turns += turn["output"]
        elif turn.get("role") != "exit":
            turns.append(turn)
    yield Entry(
        Transcript(
            model=model.get("model_name") or "",
            benchmark="",
            item_id=as_text(log.get("instance_id")) or source.path.name.partition(".traj")[0],
            messages=read_messages(turns),
            metadata={"exit_status": status},
        ),
        errored=status not in _OWN_ENDINGS,
        run=str(source.path),
        settings=generation_settings(model.get("model_kwargs") or {}),
    )
