"""Claude Code's session files, and what `claude -p --output-format stream-json` prints.

A session is one attempt, told in the order of its file. A sub-agent's records are among the session's or in a
file of their own, and are put before the result of the call that started it.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from judge_engine.config.reading import ReadSettings
from judge_engine.io.objects import Location
from judge_engine.transcripts.blocks import as_text, content_text
from judge_engine.transcripts.messages import SUB_AGENT, Turn, read_messages
from judge_engine.transcripts.readers.entry import Entry
from judge_engine.transcripts.records import Transcript
from judge_engine.transcripts.source import NotALogError, Source

Record = dict[str, Any]

_AGENT_FILE = re.compile(r"agent-(.+)\.jsonl")
_NO_MODEL = "<synthetic>"
"""The model of a reply that Claude Code wrote itself, such as the notice of an API error."""
# Lists of what the agent may use, like the definitions of tools, and counters.
_CATALOGUES = re.compile(
    r".*_(delta|listing|permissions|usage)|budget_usd|total_tokens_reminder|hook_success"
)


def recognise(source: Source, settings: ReadSettings) -> bool:
    match source.row:
        case {"messages": _}:
            return False
        case {"type": "system", "subtype": _, "session_id": _} | {"type": "file-history-snapshot"}:
            return True
        case {"type": str()} as first:
            return bool(first.keys() & {"sessionId", "leafUuid", "parentUuid"})
    return False


def read(source: Source, settings: ReadSettings) -> Iterator[Entry]:
    session = _Session(source)
    source.place = ""
    main = session.threads.pop("", [])
    if not any(record["type"] in ("user", "assistant") for record in main):
        if len(session.threads) != 1 or session.has_own_file():
            raise NotALogError(
                "a sub-agent's part of a session" if session.threads else "a session without turns"
            )
        source.note("A sub-agent's file lies apart from its session, and is read as an attempt of its own")
        _, main = session.threads.popitem()
    turns = [*session.turns(main, ""), *session.remaining()]
    replies = [record for record in main if record["type"] == "assistant"]
    models = Counter(record["message"].get("model") or _NO_MODEL for record in replies)
    del models[_NO_MODEL]
    if len(models) > 1:
        source.note("A session changed its model, and counts for the one that wrote most of its replies")
    if not (question := _question(main)):
        source.note("The log does not hold the prompt, so the judge will not see it")
    yield Entry(
        Transcript(
            model=max(models, key=models.__getitem__, default=session.header.get("model") or ""),
            benchmark="",
            item_id="" if question else session.id or source.path.stem,
            messages=read_messages(turns),
        ),
        errored=_has_errored(session, replies),
        run=str(source.path),
        started=next((record["timestamp"] for record in main if record.get("timestamp")), ""),
        settings={"agent": "claude-code"},
        question=question,
    )


class _Session:
    def __init__(self, source: Source) -> None:
        self._source = source
        self._names: Counter[str] = Counter()
        self._thread_of: dict[str, str] = {}
        self._kinds: dict[str, str] = {}
        self.threads: dict[str, list[Record]] = defaultdict(list)
        """The session's own records under "", and those of each sub-agent that has not been told yet."""
        self.id = ""
        self.header: Record = {}
        self.ending: Record = {}
        """The first and the last record of printed output."""
        self._add(source.records())
        if self.threads.get(""):
            for name in dict.fromkeys(filter(None, [source.path.name.partition(".")[0], self.id])):
                self._add_folder(source.path.parent / name / "subagents")

    def has_own_file(self) -> bool:
        """Whether this is a sub-agent's file, and that of its session lies where Claude Code keeps it."""
        folder = self._source.path.parent
        places = folder / f"{self.id}.jsonl", folder.parent.parent / f"{self.id}.jsonl"
        return any(path != self._source.path and self._exists(path) for path in places)

    def turns(self, records: list[Record], agent: str) -> Iterator[Turn]:
        calls: dict[str, Record] = {}
        for record in _with_whole_replies(records):
            for block in _blocks(record):
                if block.get("type") == "tool_use":
                    calls[block.get("id", "")] = block
                elif call := calls.pop(block.get("tool_use_id", ""), None):
                    yield from self._delegated(call, record.get("toolUseResult"))
            if turn := _turn(record):
                yield turn | {SUB_AGENT: agent}
        for call in calls.values():
            yield from self._delegated(call, None)

    def remaining(self) -> Iterator[Turn]:
        """The sub-agents that no call accounts for."""
        while self.threads:
            yield from self._told(next(iter(self.threads)), {})

    def _add(self, records: Iterable[Record], own_thread: str = "") -> None:
        for record in records:
            self.id = self.id or record.get("sessionId") or record.get("session_id") or ""
            if record.get("subtype") == "init":
                self.header, self.ending = record, {}
            elif record.get("type") == "result":
                self.ending = record
            elif record.get("type") in ("user", "assistant", "attachment", "system"):
                thread = own_thread or record.get("parent_tool_use_id") or ""
                if not thread and record.get("isSidechain"):
                    known = record.get("agentId") or self._thread_of.get(record.get("parentUuid") or "")
                    thread = known or record["uuid"]
                if (uuid := record.get("uuid")) not in self._thread_of:  # A resumed session repeats records.
                    self.threads[thread].append(record)
                if uuid:
                    self._thread_of[uuid] = thread

    def _add_folder(self, folder: Location) -> None:
        for path in self._source.files_in(folder):
            if found := _AGENT_FILE.fullmatch(path.name):
                self._add_file(path, found[1])
                with self._source.side(folder / f"{path.stem}.meta.json") as about:
                    self._kinds[found[1]] = (
                        about.document.get("agentType", "") if about.path.is_file() else ""
                    )
            elif path.is_dir():
                self._add_folder(path)

    def _add_file(self, path: Location, agent_id: str) -> None:
        if str(path) not in self._source.absorbed and self._exists(path):
            self._source.absorbed.append(str(path))
            with self._source.side(path) as side:
                self._add(side.records(), agent_id)

    def _exists(self, path: Location) -> bool:
        with self._source.side(path):
            return path.is_file()

    def _delegated(self, call: Record, outcome: Any) -> Iterator[Turn]:
        given = call["input"] if isinstance(call.get("input"), dict) else {}
        agent_id = outcome.get("agentId", "") if isinstance(outcome, dict) else ""
        if re.fullmatch(r"[\w@-]+", agent_id):
            self._add_file(self._source.path.parent / f"agent-{agent_id}.jsonl", agent_id)
        thread = next((key for key in (call.get("id"), agent_id) if key and key in self.threads), None)
        if thread is None and given.get("prompt"):
            thread = next((k for k, own in self.threads.items() if _question(own) == given["prompt"]), None)
        if thread is not None:
            yield from self._told(thread, given)
        elif call.get("name") in ("Task", "Agent") and not given.get("resume"):
            self._source.note("A sub-agent's file is not beside its session, so only its report is shown")

    def _told(self, thread: str, given: Record) -> Iterator[Turn]:
        kind = as_text(given.get("subagent_type")) or self._kinds.get(thread) or "sub-agent"
        self._names[kind] += 1
        name = kind if self._names[kind] == 1 else f"{kind} {self._names[kind]}"
        return self.turns(self.threads.pop(thread), name)


def _blocks(record: Record) -> list[Record]:
    content = record["message"]["content"] if record["type"] in ("user", "assistant") else []
    blocks = content if isinstance(content, list) else [content]
    return [block if isinstance(block, dict) else {"type": "text", "text": block} for block in blocks]


def _with_whole_replies(records: list[Record]) -> list[Record]:
    """Each block of a reply is saved as a record of its own."""
    whole: list[Record] = []
    for record in records:
        reply = record["type"] == "assistant" and record["message"].get("id")
        if reply and whole and whole[-1]["type"] == "assistant" and whole[-1]["message"].get("id") == reply:
            content = _blocks(whole.pop()) + _blocks(record)
            record = record | {"message": record["message"] | {"content": content}}
        whole.append(record)
    return whole


def _turn(record: Record) -> Turn | None:
    """What the model wrote or was shown. Notices for the person at the terminal give nothing."""
    match record:
        case {"type": "user" | "assistant", "message": message} if message.get("model") != _NO_MODEL:
            return {"role": record["type"], "content": message["content"]}
        case {"attachment": {"type": "queued_command", "prompt": text}}:
            return {"role": "user", "content": text}
        case {"type": "system", "subtype": "local_command", "content": text}:
            return {"role": "user", "content": text}
        case {"attachment": {"content": {"type": "image" | "pdf" as medium}}}:
            return {"role": "user", "content": "[image]" if medium == "image" else "[document]"}
        case {"attachment": {"type": kind} as attached} if not _CATALOGUES.fullmatch(kind):
            return {"role": "user", "content": as_text(attached)} if attached.get("itemCount") != 0 else None
    return None


def _question(records: list[Record]) -> str:
    """What was first asked, apart from Claude Code's own additions and commands such as `/clear`."""
    asked = []
    for record in records:
        if record["type"] == "assistant" and record["message"].get("model") != _NO_MODEL:
            break
        if record["type"] == "user" and not record.get("isMeta"):
            asked.append(content_text(record["message"]["content"]))
    return asked[-1] if asked else ""


def _has_errored(session: _Session, replies: list[Record]) -> bool:
    """Reaching a limit on turns, cost or context is the agent's own failure."""
    if session.header:
        ending = session.ending or {"is_error": True}  # The process was killed.
        return bool(ending.get("is_error")) and not as_text(ending.get("subtype")).startswith("error_max")
    last = replies[-1] if replies else {}
    return bool(last.get("isApiErrorMessage")) and "Prompt is too long" not in as_text(last["message"])
