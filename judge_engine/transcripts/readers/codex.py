"""Codex's rollout files, and what `codex exec --json` prints.

A rollout holds each item of the Responses API that the model saw or wrote. Its events repeat those for the
terminal, so they give only errors, sub-agents, and the messages of a rollout that has no others.
"""

import re
from collections.abc import Iterator
from typing import Any

from judge_engine.config.reading import ReadSettings
from judge_engine.io.objects import Location
from judge_engine.transcripts.blocks import as_text, content_text
from judge_engine.transcripts.messages import SUB_AGENT, Turn, read_messages
from judge_engine.transcripts.readers.entry import Entry
from judge_engine.transcripts.records import Transcript
from judge_engine.transcripts.source import NotALogError, Source

Record = dict[str, Any]

_ADDED = re.compile(r"\s*(<(environment_context|user_instructions)>|# AGENTS\.md instructions)")
_SPAWNED = re.compile(r'\{\s*"agent_id":\s*"([\w-]+)"')
_OWN_ENDINGS = re.compile(r"context.?window", re.IGNORECASE)
_SPEAKERS = {"user_message": "user", "agent_message": "assistant"}
_OUTPUTS = ("aggregated_output", "result", "agents_states")


def recognise(source: Source, settings: ReadSettings) -> bool:
    match source.first:
        case {"type": "session_meta", "payload": _} | {"type": "thread.started"}:
            return True
        case {"id": _, "timestamp": _, "instructions": _}:  # The first line of the earliest rollouts.
            return bool(source.first.keys() <= {"id", "timestamp", "instructions", "git"})
    return False


def read(source: Source, settings: ReadSettings) -> Iterator[Entry]:
    if source.first.get("type") == "thread.started":
        yield _printed(source)
        return
    if _origin(source):
        raise NotALogError("a sub-agent's part of a session")
    rollout = _Rollout(source, source)
    source.place = ""
    if not rollout.question:
        raise NotALogError("a session without turns")
    if len({context.get("model") for context in rollout.contexts}) > 1:
        source.note("A session changed its model, and counts for the first")
    context = rollout.contexts[0] if rollout.contexts else {}
    yield Entry(
        Transcript(
            model=context.get("model") or "", benchmark="", item_id="", messages=read_messages(rollout.turns)
        ),
        errored=bool(rollout.error) and not _OWN_ENDINGS.search(rollout.error),
        run=str(source.path),
        started=source.first["timestamp"],
        settings={"agent": "codex", "reasoning_effort": context.get("effort")},
        question=rollout.question,
    )


class _Rollout:
    def __init__(self, file: Source, session: Source, inherited: frozenset[str] = frozenset()) -> None:
        """`inherited` is the history that a forked sub-agent's file opens with, which is told already."""
        self._session, self._spawned = session, set[str]()
        self.turns: list[Turn] = []
        self.contexts: list[Record] = []
        self.question = self.error = ""
        header = file.first.get("payload", file.first)
        base = header.get("base_instructions") or header.get("instructions")
        if text := base.get("text") if isinstance(base, dict) else base:
            self.turns.append({"role": "system", "content": text})
        records = list(file.records())
        self._has_messages = any(record.get("payload", record).get("role") for record in records)
        for record in records:
            kind, payload = record.get("type"), record.get("payload")
            if kind == "response_item" or (kind and payload is None):
                if not inherited or as_text(payload) not in inherited:
                    inherited = frozenset()
                    self._add_item(payload or record)
            elif kind == "turn_context":
                self.contexts.append(payload)
            elif kind == "compacted" and payload.get("message"):
                self.turns.append({"role": "user", "content": payload["message"]})
            elif kind == "event_msg":
                self._add_event(payload)

    def _add_item(self, item: Record) -> None:
        if item["type"] == "ghost_snapshot":
            return
        if item["type"] == "agent_message":
            said = content_text([block for block in item["content"] if "encrypted_content" not in block])
            item = {"role": "user", "content": f"From {item['author']} to {item['recipient']}:\n{said}"}
        if item.get("role") == "assistant" or item.get("type", "").endswith("_call"):
            self.error = ""
        elif item.get("role") == "user" and not _ADDED.match(text := content_text(item["content"])):
            self.question = self.question or text
        self.turns.append(item)
        if isinstance(item.get("output"), str) and (spawned := _SPAWNED.match(item["output"])):
            self._add_sub_agent(spawned[1])

    def _add_event(self, event: Record) -> None:
        if event.get("type") == "error" or (event.get("type") == "task_complete" and event.get("error")):
            self.error = as_text(event)
        elif not self._has_messages and (role := _SPEAKERS.get(event.get("type", ""))):
            self._add_item({"type": "message", "role": role, "content": event["message"]})
        elif thread := event.get("new_thread_id") or event.get("agent_thread_id"):
            self._add_sub_agent(thread)

    def _add_sub_agent(self, thread: str) -> None:
        if thread in self._spawned:
            return
        self._spawned.add(thread)
        session = self._session
        path = next((path for path in _nearby(session) if f"-{thread}.jsonl" in path.name), None)
        if path is None:
            session.note("A sub-agent's file is not beside its session, so only its report is shown")
        elif path != session.path and str(path) not in session.absorbed:
            session.absorbed.append(str(path))
            number = len(session.absorbed)
            with session.side(path) as side:
                about = side.first["payload"] | (_origin(side).get("thread_spawn") or {})
                turns = _Rollout(side, session, frozenset(map(as_text, self.turns))).turns
            name = (
                " ".join(filter(None, map(about.get, ("agent_role", "agent_nickname"))))
                or f"sub-agent {number}"
            )
            self.turns += [{SUB_AGENT: name} | turn for turn in turns]


def _origin(file: Source) -> Record:
    """How a sub-agent was started. Empty for a session that a person started."""
    match file.first:
        case {"payload": {"source": {"subagent": origin}}}:
            return origin if isinstance(origin, dict) else {"kind": origin}
    return {}


def _nearby(source: Source) -> Iterator[Location]:
    """Rollouts lie in a folder for each day, and a sub-agent may have started on a later one."""
    day = source.path.parent
    yield from source.files_in(day)
    if day.name.isdigit():
        for later in source.files_in(day.parent):
            if later.name > day.name:
                yield from source.files_in(later)


def _printed(source: Source) -> Entry:
    source.note("The log does not hold the prompt, so the judge will not see it")
    items: dict[tuple[int, str], Record] = {}
    turn, has_completed = 0, False
    for event in source.records():
        if "item" in event:
            items[turn, event["item"]["id"]] = event["item"]
        elif event["type"].startswith("turn."):
            turn += 1
            has_completed = event["type"] == "turn.completed" or bool(_OWN_ENDINGS.search(as_text(event)))
    source.place = ""
    messages = read_messages([turn for item in items.values() for turn in _printed_turns(item)])
    return Entry(
        Transcript(model="", benchmark="", item_id=source.first["thread_id"], messages=messages),
        errored=not has_completed,
        run=str(source.path),
        settings={"agent": "codex"},
    )


def _printed_turns(item: Record) -> Iterator[Turn]:
    kind = item.get("type") or item["item_type"]
    if kind == "reasoning":  # Only a summary of it.
        yield {"type": "reasoning"}
    elif "text" in item:
        yield {"role": "assistant", "content": item["text"]}
    elif kind != "error":  # A warning for the person at the terminal.
        unsaid = ("id", "type", "item_type", "status", "exit_code", "error", *_OUTPUTS)
        arguments = {key: value for key, value in item.items() if key not in unsaid}
        yield {"type": "function_call", "name": kind, "arguments": arguments}
        output = next(filter(None, map(item.get, _OUTPUTS)), "")
        error = item.get("error") or (item.get("exit_code") and f"exit code {item['exit_code']}")
        failure = item.get("status") in ("failed", "declined") and item["status"]
        if output or error or failure or kind == "command_execution":
            yield {"role": "tool", "content": as_text(output), "error": error or failure}
