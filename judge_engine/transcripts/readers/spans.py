"""One transcript out of a trace, whose spans record each call of a model or a tool apart.

Each call of a model repeats the conversation so far, so only what is new in it is told. Calls that continue
one another form a thread. The outermost thread is the attempt's own, and each other is a named sub-agent.
Spans of other kinds, such as chains and retrievers, reach the judge through what the models were sent.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import takewhile
from typing import Any, Literal

from msgspec.structs import replace

from judge_engine.transcripts.blocks import as_text
from judge_engine.transcripts.messages import Turn, read_messages
from judge_engine.transcripts.readers.entry import Entry, generation_settings
from judge_engine.transcripts.readers.payloads import instructions, is_conversation, parsed, received, sent
from judge_engine.transcripts.records import Message, Transcript
from judge_engine.transcripts.source import Source

Kind = Literal["model", "tool", "agent", "other"]
NO_MESSAGES = "its traces hold no messages; have the tracer record inputs and outputs"

_SPEAKER = re.compile(r"^(system|developer|user|assistant|tool): ", re.MULTILINE)


@dataclass(kw_only=True, eq=False)
class Span:
    id: str
    parent: str
    kind: Kind
    name: str
    start: str
    """Sorts by time."""
    input: Any = None
    output: Any = None
    model: str = ""
    settings: dict[str, Any] = field(default_factory=dict)
    has_failed: bool = False


@dataclass(eq=False)
class _Thread:
    owner: Span | None
    """The agent or tool that made the calls."""
    depth: int
    calls: list[Span] = field(default_factory=list)
    told: Counter[object] = field(default_factory=Counter)
    awaits_results: bool = False
    results: list[Message] = field(default_factory=list)
    """What tools gave since the last reply. The next request repeats it, if there is one."""


def entry_of(trace: str, spans: Sequence[Span], source: Source) -> Entry | None:
    """None, with a note, for a trace that recorded no messages."""
    source.place = f"trace {trace}"
    tree = _Tree(sorted(spans, key=lambda span: span.start))
    calls = tree.model_calls() or tree.ends(source)
    if not calls:
        source.note("Traces that hold no messages are left out")
        return None
    story = _Story(tree)
    for span in tree.spans:
        if span in calls:
            story.add_call(span)
        elif span.kind == "tool":
            story.add_tool(span)
    main = min(story.threads, key=lambda thread: (thread.depth, -len(thread.calls)))
    model = main.calls[0].model or next((span.model for span in tree.spans if span.model), "")
    return Entry(
        Transcript(
            model=model, benchmark="", item_id="", messages=story.messages(main), metadata={"trace": trace}
        ),
        errored=main.calls[-1].has_failed,
        run=trace,
        started=tree.spans[0].start,
        settings=generation_settings(main.calls[0].settings | {"max_tokens": None}),
    )


class _Tree:
    def __init__(self, spans: list[Span]) -> None:
        self._by_id = {span.id: span for span in spans}
        self.spans = list(self._by_id.values())

    def above(self, span: Span) -> Iterator[Span]:
        for _ in self.spans:  # Bounded, since parents could form a circle.
            if span.parent not in self._by_id:
                return
            yield (span := self._by_id[span.parent])

    def model_calls(self) -> set[Span]:
        """A call that wraps others is left out. Two instruments that record one call each give their best."""
        calls = [s for s in self.spans if s.kind == "model" and (_request(s) or _reply(s))]
        kept, inner = set(calls), defaultdict(list)
        for call in calls:
            outer = next((s for s in self.above(call) if s in kept or s.kind == "tool"), None)
            if outer in kept:
                inner[outer].append(call)
        for outer, (first, *others) in inner.items():
            if not others and first not in inner:
                first.input = max(first, outer, key=lambda span: len(_request(span))).input
                first.output = outer.output if isinstance(parsed(outer.output), dict) else first.output
        return kept - inner.keys()

    def ends(self, source: Source) -> set[Span]:
        """The outermost span that has an input and an output."""
        whole = [span for span in self.spans if span.input and span.output and span.kind != "tool"]
        if whole:
            source.note("Some traces hold no model's messages, so only their input and output are shown")
        return set(sorted(whole, key=lambda span: len(list(self.above(span))))[:1])

    def around(self, span: Span) -> Iterator[Span]:
        """The spans that enclose a call within its own agent, innermost first."""
        for outer in takewhile(lambda outer: outer.kind != "tool", self.above(span)):
            yield outer
            if outer.kind == "agent":
                return


class _Story:
    def __init__(self, tree: _Tree) -> None:
        self._tree = tree
        self._turns: list[tuple[_Thread | None, Message]] = []
        self._callers: dict[str, _Thread] = {}
        self._latest: tuple[str, list[object]] = "", []
        self.threads: list[_Thread] = []

    def add_call(self, span: Span) -> None:
        given, said = read_messages(_request(span)), read_messages(_reply(span))
        gists = [_gist(message) for message in (*given, *said)]
        if gists == self._latest[1] and span.name != self._latest[0]:  # A second instrument's record.
            return
        self._latest = span.name, gists
        thread = self._thread_for(span, given)
        if not thread.calls and all(message.role != "system" for message in given):
            self._tell(thread, self._instructions(span))
        new, repeats = [], Counter[object]()
        last_reply = max((n for n, message in enumerate(given) if message.role == "assistant"), default=-1)
        for number, (message, gist) in enumerate(zip(given, gists, strict=False)):
            repeats[gist] += 1
            is_result = message.role == "tool" and number > last_reply and thread.awaits_results
            if is_result or repeats[gist] > thread.told[gist]:
                new.append(message)
        if not any(message.role == "tool" for message in new):
            new = thread.results + new
        self._tell(thread, [*new, *said])
        thread.calls.append(span)
        thread.results = []
        called = [call.name for message in said for call in message.tool_calls]
        thread.awaits_results = bool(called)
        self._callers |= dict.fromkeys(called, thread)

    def add_tool(self, span: Span) -> None:
        result: Turn = {"role": "tool", "content": as_text(span.output), "is_error": span.has_failed}
        names = [span.name, *(name for name in self._callers if name in span.name)]
        if thread := next(filter(None, map(self._callers.get, names)), None):
            thread.results += read_messages([result]) if span.output or span.has_failed else ()
        elif span.input or span.output:  # The program called it, or the reply that did was not recorded.
            call = {
                "role": "assistant",
                "tool_calls": [{"name": span.name, "arguments": as_text(span.input)}],
            }
            self._turns += [(None, message) for message in read_messages([call, result])]

    def messages(self, main: _Thread) -> tuple[Message, ...]:
        names: dict[_Thread | None, str] = {None: "program", main: ""}
        counts = Counter[str]()
        for thread in self.threads:
            self._tell(thread, thread.results)
            self._tell(thread, self._unrecorded_ending(thread))
            if thread is not main:
                counts[name := thread.owner.name if thread.owner else "agent"] += 1
                names[thread] = name if counts[name] == 1 else f"{name} {counts[name]}"
        return tuple(replace(m, agent=names[thread] or m.agent) for thread, m in self._turns)

    def _tell(self, thread: _Thread, messages: Sequence[Message]) -> None:
        thread.told.update(map(_gist, messages))
        self._turns += [(thread, message) for message in messages]

    def _instructions(self, span: Span) -> Sequence[Message]:
        """Some tracers record the system message with the agent or the response, and not with the request."""
        for payload in map(parsed, [span.output, *(outer.input for outer in self._tree.around(span))]):
            if isinstance(payload, dict) and payload.keys() & {"object", "prompt", "messages"}:
                payload = instructions(payload)
            if is_conversation(payload) and (system := [t for t in payload[:1] if t.get("role") == "system"]):
                return read_messages(system)
        return ()

    def _unrecorded_ending(self, thread: _Thread) -> Sequence[Message]:
        """A streamed reply may be recorded only as the output of a span around the call."""
        last = thread.calls[-1]
        outer = next((span for span in self._tree.around(last) if span.output), last)
        is_wrapper = outer.kind == "model" and isinstance(parsed(outer.output), str)
        if last.has_failed or (_reply(last) and not is_wrapper):
            return ()
        return [message for message in read_messages(_reply(outer)) if not thread.told[_gist(message)]]

    def _thread_for(self, span: Span, given: Sequence[Message]) -> _Thread:
        owners = [each for each in self._tree.above(span) if each.kind in ("agent", "tool")]
        owner = owners[0] if owners else None
        replies = [_gist(message) for message in given if message.role == "assistant"]
        opening = [_gist(message) for message in given if message.role in ("system", "user")][:2]
        for thread in reversed(self.threads):
            is_same_agent = (owner and owner.name) == (thread.owner and thread.owner.name)
            continues = any(map(thread.told.get, replies)) and any(map(thread.told.get, opening))
            restates = owner is thread.owner and all(map(thread.told.get, opening))
            last = thread.calls[-1]
            # A request that holds no list of messages leaves the conversation so far with the server.
            follows = (
                not replies and (span.parent, span.model) == (last.parent, last.model) and _is_bare(span)
            )
            if is_same_agent and (continues or restates or follows):
                return thread
        self.threads.append(_Thread(owner, len(owners)))
        return self.threads[-1]


def _gist(message: Message) -> object:
    """What a turn still has when a later request repeats it."""
    return message.role, message.text.strip(), message.error, tuple(call.name for call in message.tool_calls)


def _request(span: Span) -> list[Turn]:
    if isinstance(span.input, str) and _SPEAKER.match(span.input):  # OpenLIT joins them into one text.
        _, *parts = _SPEAKER.split(span.input)
        pairs = zip(parts[::2], parts[1::2], strict=True)
        return [{"role": role, "content": text.strip()} for role, text in pairs if text.strip() != "None"]
    return list(map(_with_calls, sent(span.input)))


def _is_bare(span: Span) -> bool:
    return _request(span) == [{"role": "user", "content": as_text(span.input)}]


def _reply(span: Span) -> list[Turn]:
    return [] if span.output == "None" else list(map(_with_calls, received(span.output)))


def _with_calls(turn: Turn) -> Turn:
    """Some tracers write a reply's calls as its content."""
    match isinstance(turn, dict) and parsed(turn.get("content")):
        case [{"id": _, "function": {"name": _, "arguments": _}}, *_] as calls:
            return {"role": "assistant", "tool_calls": calls}
    return turn
