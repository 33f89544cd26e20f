"""Turns that an Inspect sample's `messages` leave out and only its `events` hold.

`messages` is the conversation as the main agent last saw it. It lacks the work of an agent that was called
as a tool, holds only a filtered copy of one that was handed off to, and may have been trimmed to fit.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import Any, NamedTuple

from judge_engine.transcripts.blocks import content_text
from judge_engine.transcripts.messages import SUB_AGENT, Turn


class _Scope(NamedTuple):
    """Where in a sample an event happened."""

    caller: str | None = None
    """The id of the enclosing tool call. None for the main agent."""
    agents: tuple[str, ...] = ()
    """The names of the agents that are running, from the outermost, or from the enclosing tool."""
    in_agent: bool = False
    scoring: bool = False


class _Generation(NamedTuple):
    turn: Turn
    event: dict[str, Any]
    caller: str | None
    results: dict[str, Turn]
    agents: tuple[str, ...]


def whole_conversation(sample: Any, model: str, resolve: Callable[[Any], Any]) -> list[Turn]:
    """The sample's messages, with each missing turn put back once, where it happened."""
    messages: list[Turn] = resolve(sample.get("messages") or [])
    generations, handoffs = _generations(sample["events"], model)
    generations = [made._replace(turn=resolve(made.turn)) for made in generations]
    anchors = _anchors(generations, messages)
    pool = (sample.get("events_data") or {}).get("messages") or []
    for made, anchor in zip(generations, anchors, strict=True):
        if anchor is not None and made.caller is None:
            _undo_edits(messages, anchor, made, lambda event: resolve(_input(event, pool)))
    names = _sub_agent_names(generations)
    if None not in anchors and not handoffs and not any(names):
        return messages

    inputs = [turn for made in generations for turn in made.event.get("input") or ()]
    results = {turn.get("tool_call_id"): turn for turn in reversed(pool + inputs) if turn["role"] == "tool"}
    main = {at for at, made in zip(anchors, generations, strict=True) if made.caller is None}
    unclaimed = [content_text(turn["content"]) for at, turn in enumerate(messages) if at not in main]
    known = {turn.get("id") for turn in messages}
    answered = {turn.get("tool_call_id") for turn in messages if turn["role"] == "tool"}

    after: dict[int, list[Turn]] = defaultdict(list)
    nested: dict[str, list[Turn]] = defaultdict(list)
    cursor = next((at for at, turn in enumerate(messages) if turn["role"] == "user"), -1)
    instructed: set[tuple[str, str]] = set()
    spoken: set[str] = set()

    def news(made: _Generation, name: str, has_spoken: bool) -> list[Turn]:
        """What an agent was told since its last reply that the messages lack. Instructions come once."""
        given = _input(made.event, pool)
        system = resolve([turn for turn in given if turn["role"] == "system" and turn.get("id") not in known])
        told = [turn for turn in system if name and (name, _said(turn)) not in instructed]
        if name or has_spoken:
            told += resolve(
                [turn for turn in _feedback(given, opens=bool(name)) if turn.get("id") not in known]
            )
        known.update(turn.get("id") for turn in told)
        instructed.update((name, _said(turn)) for turn in system)
        return [turn | {SUB_AGENT: name} for turn in told]

    for made, anchor, name in zip(generations, anchors, names, strict=True):
        if anchor is not None and made.caller not in handoffs:
            after[anchor - 1] += news(made, name, has_spoken=False) if name else ()
            cursor = anchor
            while cursor + 1 < len(messages) and messages[cursor + 1]["role"] == "tool":
                cursor += 1
            if name and made.caller is None:
                messages[anchor : cursor + 1] = [
                    own | {SUB_AGENT: name} for own in messages[anchor : cursor + 1]
                ]
            continue
        turn = made.turn
        calls = [call["id"] for call in turn.get("tool_calls") or ()]
        if made.caller is None and not calls and name not in spoken and _is_retold(turn, name, unclaimed):
            continue
        spoken.update(filter(None, [name]))
        into = after[cursor] if made.caller is None else nested[made.caller]
        into += news(made, name, has_spoken=bool(into))
        found = (made.results.get(c) or results.get(c) for c in calls if made.caller or c not in answered)
        into += (own | {SUB_AGENT: name} for own in [turn, *resolve(list(filter(None, found)))])

    copies = _handoff_copies(messages, handoffs, nested, main)
    turns = after[-1]
    for at, turn in enumerate(messages):
        turns += after[at] if at in copies else [turn, *after[at]]
    return list(_with_sub_agents(turns, nested, handoffs))


def _is_retold(turn: Turn, name: str, texts: list[str]) -> bool:
    """Whether a solver quoted the main agent's reply, or passed on another's whole, as a simulated user's."""
    said = _said(turn)
    return any(said == text.strip() if name else said in text for text in texts)


def _undo_edits(messages: list[Turn], at: int, made: _Generation, given: Callable[[Any], list[Turn]]) -> None:
    """Put back what a solver took out of a reply. One that rewrites the reply may rewrite the prompt too."""
    content = messages[at]["content"]
    if _said(made.turn) not in _said(messages[at]):
        messages[at] = messages[at] | {"content": made.turn["content"]}
        asked = {turn["id"]: turn for turn in given(made.event) if turn["role"] == "user" and turn.get("id")}
        messages[:at] = [asked.get(turn.get("id"), turn) for turn in messages[:at]]
    elif _thoughts(made.turn) and not _thoughts(messages[at]):
        blocks = [{"type": "text", "text": content}] if isinstance(content, str) else content
        messages[at] = messages[at] | {"content": _thoughts(made.turn) + blocks}


def _sub_agent_names(generations: list[_Generation]) -> list[str]:
    """Who gave each reply, or "" for the main agent: the one that runs outside all others, if one does."""
    speakers = sorted({made.agents for made in generations if made.caller is None}, key=len)
    main = speakers[:1] if len(speakers) < 2 or len(speakers[0]) < len(speakers[1]) else []
    return ["" if made.caller is None and made.agents in main else made.agents[-1] for made in generations]


def _generations(events: list[Any], model: str) -> tuple[list[_Generation], set[str]]:
    """The agents' replies in order, without graders' and summarisers'; and the calls that are handoffs."""
    generations: list[_Generation] = []
    handoffs: set[str] = set()
    awaited: dict[str, _Generation] = {}
    spans: dict[str | None, _Scope] = {}
    # A tool's event does not name its span, which is the last one opened under the tool's name.
    opened: dict[str, str] = {}

    def walk(events: list[Any], outer: _Scope) -> None:
        ending: dict[str, Any] = {}
        for event, following in pairwise([*events, ending]):
            kind, variety = event["event"], event.get("type")
            scope = spans.get(event.get("parent_id" if kind == "span_begin" else "span_id"), outer)
            if kind == "step" and variety == "scorer":  # In logs from before spans, scoring comes last.
                return
            if kind == "span_begin":
                scoring = scope.scoring or variety in ("scorer", "scorers", "scanner")
                agents = (*scope.agents, event["name"]) if variety == "agent" else scope.agents
                spans[event["id"]] = _Scope(
                    scope.caller, agents, scope.in_agent or variety == "agent", scoring
                )
                if variety == "tool":
                    opened[event["name"]] = event["id"]
            elif kind == "tool" and not scope.scoring:
                if made := awaited.pop(event["id"], None):
                    result = {"content": _result_content(event.get("result")), "error": event.get("error")}
                    made.results[event["id"]] = {"role": "tool", "tool_call_id": event["id"], **result}
                name = event.get("agent") or event["function"]
                if event.get("agent"):
                    handoffs.add(event["id"])
                if span := opened.pop(event["function"], None):
                    spans[span] = _Scope(event["id"], (name,))
                walk(
                    event.get("events") or [],
                    _Scope(event["id"], (name,), event["id"] in handoffs),
                )
            elif (
                kind == "model" and _is_an_agents(event, scope, model) and (turn := _reply(event, following))
            ):
                generations.append(made := _Generation(turn, event, scope.caller, {}, scope.agents))
                awaited.update((call["id"], made) for call in turn.get("tool_calls") or ())

    walk(events, _Scope())
    # Beside the model that is evaluated, another that speaks within the same agent is a critic or the like.
    own = {made.agents for made in generations if made.caller is None and made.event["model"] == model}
    return [m for m in generations if m.caller or m.event["model"] == model or m.agents not in own], handoffs


def _is_an_agents(event: Any, scope: _Scope, model: str) -> bool:
    """Other models speak too: graders, critics, simulated users, and those that tools call."""
    if scope.scoring or event.get("origin") not in (None, "agent"):
        return False
    return event["model"] == model or scope.in_agent


def _reply(event: Any, following: Any) -> Turn | None:
    """The turn that a model event gave, unless it failed or was housekeeping."""
    choices = event["output"].get("choices")
    if not choices or event.get("error") or event.get("utility"):
        return None
    turn: Turn = choices[0]["message"]
    summarised = (following.get("event"), following.get("type")) == ("compaction", "summary")
    overflowed = choices[0].get("stop_reason") == "model_length"
    return None if overflowed or (summarised and not turn.get("tool_calls")) else turn


def _result_content(result: Any) -> Any:
    return result if isinstance(result, str | list) else [result] if isinstance(result, dict) else str(result)


def _anchors(generations: list[_Generation], messages: list[Turn]) -> list[int | None]:
    """Where each reply stands among the messages, if it does."""
    places = {key: at for at, turn in enumerate(messages) for key in _keys(turn)}
    anchors = [next((places[key] for key in _keys(made.turn) if key in places), None) for made in generations]
    # An edited reply has a new id, as when `react` turns its last call into text. Its place and words remain.
    claimed = set(anchors)
    replies = [at for at, turn in enumerate(messages) if turn["role"] == "assistant"]
    limit = len(messages)
    for number, made in reversed(list(enumerate(generations))):
        if anchors[number] is None and made.caller is None and (earlier := bisect_left(replies, limit)):
            at = replies[earlier - 1]
            if at not in claimed and _said(made.turn) in _said(messages[at]):
                anchors[number] = at
        limit = limit if (anchor := anchors[number]) is None else anchor
    return anchors


def _keys(turn: Turn) -> list[str]:
    """What identifies a reply: its id and its calls' ids, as far as the log has them."""
    if turn["role"] != "assistant":
        return []
    return list(filter(None, [turn.get("id"), *(call.get("id") for call in turn.get("tool_calls") or ())]))


def _said(turn: Turn) -> str:
    content = turn["content"]
    texts = [content] if isinstance(content, str) else [b["text"] for b in content if b["type"] == "text"]
    return "\n".join(texts).strip()


def _thoughts(turn: Turn) -> list[Any]:
    """A reply's reasoning, which editing it can drop."""
    blocks = turn["content"] if isinstance(turn["content"], list) else ()
    return [block for block in blocks if block["type"] == "reasoning"]


def _input(event: Any, pool: list[Turn]) -> list[Turn]:
    ranges = event.get("input_refs") or ()
    return event.get("input") or [turn for start, end in ranges for turn in pool[start:end]]


def _feedback(turns: list[Turn], *, opens: bool) -> list[Turn]:
    """What the user said since the previous reply. With `opens`, also before the first."""
    replies = (at for at, turn in enumerate(turns) if turn["role"] == "assistant")
    return [
        turn for turn in turns[max(replies, default=0 if opens else len(turns)) :] if turn["role"] == "user"
    ]


def _handoff_copies(
    messages: list[Turn], handoffs: set[str], nested: dict[str, list[Turn]], main: set[int | None]
) -> set[int]:
    """The places of messages that retell a sub-agent's turns, which are read from the events instead."""
    own_calls = {key for at in main if at is not None for key in _keys(messages[at])}
    copies = set()
    retold: list[str] | None = None
    for at, turn in enumerate(messages):
        call = turn.get("tool_call_id") if turn["role"] == "tool" else None
        if call in handoffs and call in nested:
            retold = [text for own in nested[call] if own["role"] != "assistant" and (text := _said(own))]
        elif at in main or call in own_calls:
            retold = None
        elif retold is not None and (
            turn["role"] != "user" or not _said(turn) or any(text in _said(turn) for text in retold)
        ):
            copies.add(at)
    return copies


def _with_sub_agents(turns: list[Turn], nested: dict[str, list[Turn]], handoffs: set[str]) -> Iterator[Turn]:
    for turn in turns:
        call = turn.get("tool_call_id") if turn["role"] == "tool" else None
        inner = list(_with_sub_agents(nested.pop(call, []), nested, handoffs)) if call else []
        if call in handoffs:
            yield from (turn, *inner)
            continue
        yield from (*_without_answer(inner, _said(turn) if inner else ""), turn)
    # A sub-agent that was cut off by a limit returned no result to stand before.
    for turn in turns[-1:]:
        for call_made in turn.get("tool_calls") or ():
            yield from _with_sub_agents(nested.pop(call_made["id"], []), nested, handoffs)


def _without_answer(turns: list[Turn], answer: str) -> list[Turn]:
    """A sub-agent's turns less its closing words, which its caller gets again as the tool's result."""
    if turns and turns[-1]["role"] == "tool" and answer.endswith(_said(turns[-1])):
        turns = turns[:-1]
    if not turns or turns[-1]["role"] != "assistant" or not answer.startswith(_said(turns[-1])):
        return turns
    *earlier, last = turns
    blocks = last["content"] if isinstance(last["content"], list) else []
    rest = [block for block in blocks if block["type"] != "text"]
    return [*earlier, last | {"content": rest}] if rest or last.get("tool_calls") else earlier
