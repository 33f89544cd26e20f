"""OpenHands' events: a saved trajectory, a folder of events, or the `output.jsonl` of an evaluation.

An event of the first versions is an `action` or an `observation`. One of the agent SDK has a `kind`.
"""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from judge_engine.config.reading import ReadSettings
from judge_engine.transcripts.blocks import as_text
from judge_engine.transcripts.messages import SUB_AGENT, Turn, read_messages, with_hidden_reasoning
from judge_engine.transcripts.readers.entry import Entry, as_score, generation_settings
from judge_engine.transcripts.readers.responses import bills_reasoning, replies
from judge_engine.transcripts.records import Transcript
from judge_engine.transcripts.source import NotALogError, Source

Event = dict[str, Any]

_EVENT_FILE = re.compile(r"(?:event-)?(\d+)(?:-[\w-]+)?\.json")
# Running out of steps, money or context, or going in circles, is the agent's own failure.
_OWN_ENDINGS = re.compile(r"max(imum)?.?(iteration|budget)|stuck|context.?window", re.IGNORECASE)
_SILENT = {"null", "change_agent_state", "agent_state_changed", "recall", "condensation_request"}
_CONTROLS = {"thought", "blocking", "hidden", "confirmation_state", "is_confirmed", "keep_prompt", "action"}


def recognise(source: Source, settings: ReadSettings) -> bool:
    match source.first:
        case {"history": [[first, _], *_] | [first, *_]} | [first, *_] if _is_event(first):
            return True
        case {"instance_id": _, "history": None | [], "test_result": _}:
            return True
    return _is_event(source.first) and "source" in source.first


def _is_event(value: Any) -> bool:
    match value:
        case {"kind": str(kind), "source": _}:
            return kind.endswith("Event")
        case {"action": str(), "args": dict(), "source": _} | {"action": "message", "wait_for_response": _}:
            return True
        case {"observation": str(), "extras": _, "source": _}:
            return True
    return False


def read(source: Source, settings: ReadSettings) -> Iterator[Entry]:
    if source.has("history"):
        for row in source.records():
            yield _entry(row, source)
    elif source.path.parent.name == "events" and (found := _EVENT_FILE.fullmatch(source.path.name)):
        if int(found[1]):
            raise NotALogError("one event of a conversation; name its folder")
        agent = (source.beside("../base_state.json") or {}).get("agent") or {}
        yield _entry({"history": list(_folder(source)), "metadata": agent}, source)
    else:
        history = list(source.records())
        source.place = ""
        yield _entry({"history": history}, source)


def _folder(source: Source) -> Iterator[Event]:
    named = ((_EVENT_FILE.fullmatch(path.name), path) for path in source.files_in(source.path.parent))
    for _, name in sorted((int(found[1]), path.name) for found, path in named if found):
        source.absorbed += [str(source.path.parent / name)] * (name != source.path.name)
        yield source.beside(name)


def _entry(row: dict[str, Any], source: Source) -> Entry:
    events = [e for each in row.get("history") or () for e in (each if isinstance(each, list) else [each])]
    about = row.get("metadata") or {}
    llm = about.get("llm_config") or about.get("llm") or {}
    responses = list(filter(None, map(_response, events)))
    turns = list(_sdk_turns(events) if events and "kind" in events[0] else _turns(events))
    if row.get("instruction") and not any(turn["role"] == "user" for turn in turns):
        turns.insert(0, {"role": "user", "content": row["instruction"]})
    messages = read_messages(turns)
    error = as_text(row.get("error")) or _last_error(events)
    result = row.get("test_result") or {}
    reports = row.get("report") or {}, result.get("report") or {}, result, row
    return Entry(
        Transcript(
            model=llm.get("model") or (responses[0].get("model") if responses else None) or "",
            benchmark=about.get("dataset") or "",
            item_id=as_text(row.get("instance_id")),
            messages=with_hidden_reasoning(messages) if any(map(bills_reasoning, responses)) else messages,
        ),
        next((as_score(report["resolved"]) for report in reports if "resolved" in report), None),
        errored=bool(error) and not _OWN_ENDINGS.search(error),
        run=f"{source.path} {source.place}",
        started=as_text(events[0].get("timestamp")) if events else "",
        settings=generation_settings(llm) | {"agent": about.get("agent_class") or "openhands"},
        question=as_text(row.get("instance_id")),
    )


def _response(event: Event) -> dict[str, Any]:
    return (event.get("tool_call_metadata") or {}).get("model_response") or {}


def _last_error(events: list[Event]) -> str:
    """The error after which the agent did nothing more."""
    for event in reversed(events):
        match event:
            case {"kind": "ConversationErrorEvent"}:
                return f"{event['code']} {event['detail']}"
            case {"extras": {"agent_state": "error"} as state}:
                return as_text(state)
            case {"source": "agent", "action": _} | {"source": "agent", "llm_message": _}:
                break
    return ""


def _turns(events: Iterable[Event]) -> Iterator[Turn]:
    agents, told = [""], set()
    for event in events:
        if event.get("observation") == "delegate" and len(agents) > 1:
            agents.pop()
        turn, response = None, _response(event)
        if "observation" in event:
            turn = _observation(event)
        elif not response:
            turn = _action(event)
        elif (said := as_text(response)) not in told:  # Each of a reply's calls is an action.
            told.add(said)
            [turn] = replies(response)
        if turn:
            yield turn | {SUB_AGENT: agents[-1]}
        if event.get("action") == "delegate":
            agents.append(event.get("args", event)["agent"])


def _action(event: Event) -> Turn | None:
    kind, given = event["action"], event.get("args", event)
    role = "assistant" if event.get("source") == "agent" else "user"
    if kind == "system":
        return {"role": "system", "content": given["content"]}
    if kind == "message":
        images = given.get("image_urls") or given.get("images_urls") or ()
        pictures = [{"type": "image_url", "image_url": {"url": url}} for url in images]
        return {"role": role, "content": [given["content"], *pictures]}
    if kind == "condensation":
        return {"role": "user", "content": given["summary"]} if given.get("summary") else None
    if kind in _SILENT:
        return None
    arguments = {
        key: value for key, value in given.items() if key not in _CONTROLS and value not in (None, "")
    }
    call = {"name": kind, "arguments": arguments}
    role = role if "source" in event else "assistant"
    return {"role": role, "content": given.get("thought"), "tool_calls": [call]}


def _observation(event: Event) -> Turn | None:
    kind, extras = event["observation"], event.get("extras") or {}
    if kind == "recall":  # What the agent is told of the repository, and the skills that the task triggers.
        return {"role": "user", "content": as_text({key: value for key, value in extras.items() if value})}
    if kind in _SILENT:
        return None
    turn = {"role": "tool", "tool_call_id": (event.get("tool_call_metadata") or {}).get("tool_call_id")}
    if kind == "error":
        return turn | {"error": event["content"]}
    content = [event["content"], as_text(extras.get("outputs") or None)]
    if extras.get("screenshot"):
        content.append({"type": "image_url", "image_url": {"url": extras["screenshot"]}})
    code = (extras.get("metadata") or extras).get("exit_code")
    error = extras.get("last_browser_action_error") or (code not in (None, 0, -1) and f"exit code {code}")
    return turn | {"content": content, "error": error}


def _sdk_turns(events: Iterable[Event]) -> Iterator[Turn]:
    """Events of other kinds change the conversation's state, and are shown to no model."""
    for event in events:
        extended = event.get("extended_content") or []
        answer = {"role": "tool", "tool_call_id": event.get("tool_call_id")}
        match event:
            case {"system_prompt": prompt}:
                content = list(filter(None, [prompt, event.get("dynamic_context")]))
                yield {"role": "system", "content": content}
            case {"llm_message": message}:
                content = _sdk_blocks([*message["content"], *extended])
                yield {"role": message["role"], "content": content, **_sdk_reasoning(message)}
            case {"tool_call": call}:
                content = _sdk_blocks(event["thought"])
                yield {"role": "assistant", "content": content, "tool_calls": [call], **_sdk_reasoning(event)}
            case {"observation": {"content": list(blocks)} as seen}:
                failure = seen.get("exit_code") not in (None, 0, -1) and f"exit code {seen['exit_code']}"
                content = _sdk_blocks([*blocks, *extended])
                yield answer | {"content": content, "is_error": seen.get("is_error"), "error": failure}
            case {"observation": seen}:
                yield answer | {"content": as_text(seen.get("output") or seen)}
            case {"tool_call_id": _, "error": error} | {"tool_call_id": _, "rejection_reason": error}:
                yield answer | {"error": error}
            case {"kind": "Condensation" | "CondensationSummaryEvent", "summary": str(summary)}:
                yield {"role": "user", "content": summary}
            case {"kind": "ACPToolCallEvent", "status": "completed" | "failed"}:  # An agent that it ran.
                call = {"name": event["title"], "input": event.get("raw_input")}
                output = as_text(event.get("raw_output"))
                yield {"role": "assistant", "tool_calls": [call]}
                yield {"role": "tool", "content": output, "is_error": event.get("is_error")}


def _sdk_blocks(blocks: list[Any]) -> list[Any]:
    """One block may hold several pictures."""
    return [
        part
        for block in blocks
        for part in [{"type": "image_url", "image_url": {"url": url}} for url in block.get("image_urls", ())]
        or [block]
    ]


def _sdk_reasoning(fields: Event) -> Turn:
    said = {key: fields.get(key) for key in ("reasoning_content", "thinking_blocks")}
    return said | {"reasoning_withheld": bool(fields.get("responses_reasoning_item"))}
