"""Turns that an Inspect sample's `messages` leave out and only its `events` hold.

`messages` is the conversation as the main agent last saw it. It lacks the work of an agent that was called
as a tool, holds only a filtered copy of one that was handed off to, and may have been trimmed to fit.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import Any, NamedTuple

from judge_engine.transcripts.messages import content_text

Turn = dict[str, Any]


class _Generation(NamedTuple):
    turn: Turn
    event: dict[str, Any]
    caller: str | None
    """The id of the tool call that ran the sub-agent. None for the main agent."""
    results: dict[str, Turn]


def whole_conversation(sample: Any, model: str, resolve: Callable[[Any], Any]) -> list[Turn]:
    """The sample's messages, with each missing turn put back once, where it happened."""
    messages: list[Turn] = resolve(sample.get("messages") or [])
    generations, handoffs = _generations(sample["events"], model)
    places = {key: at for at, turn in enumerate(messages) for key in _keys(turn)}
    anchors = [next((places[key] for key in _keys(made.turn) if key in places), None) for made in generations]
    if None not in anchors and not handoffs:
        return messages

    pool = (sample.get("events_data") or {}).get("messages") or []
    inputs = [turn for made in generations for turn in made.event.get("input") or ()]
    results = {turn.get("tool_call_id"): turn for turn in reversed(pool + inputs) if turn["role"] == "tool"}
    main = {at for at, made in zip(anchors, generations, strict=True) if made.caller is None}
    unclaimed = [content_text(turn["content"]) for at, turn in enumerate(messages) if at not in main]
    known = {turn.get("id") for turn in messages}
    answered = {turn.get("tool_call_id") for turn in messages if turn["role"] == "tool"}

    after: dict[int, list[Turn]] = defaultdict(list)
    nested: dict[str, list[Turn]] = defaultdict(list)
    cursor = next((at for at, turn in enumerate(messages) if turn["role"] == "user"), -1)
    for made, anchor in zip(generations, anchors, strict=True):
        if anchor is not None and made.caller not in handoffs:
            cursor = anchor
            while cursor + 1 < len(messages) and messages[cursor + 1]["role"] == "tool":
                cursor += 1
            continue
        turn = resolve(made.turn)
        calls = [call["id"] for call in turn.get("tool_calls") or ()]
        if made.caller is None and not calls and any(_said(turn) in text for text in unclaimed):
            continue  # A solver quoted or edited this reply, or it is a simulated user's.
        into = after[cursor] if made.caller is None else nested[made.caller]
        if into:
            into += resolve([turn for turn in _feedback(made.event, pool) if turn.get("id") not in known])
        known.update(turn.get("id") for turn in into[-8:])
        into.append(turn)
        found = (made.results.get(c) or results.get(c) for c in calls if made.caller or c not in answered)
        into += resolve(list(filter(None, found)))

    copies = _handoff_copies(messages, handoffs, nested, main)
    turns = after[-1] + [t for at, own in enumerate(messages) for t in [own][at in copies :] + after[at]]
    return list(_with_sub_agents(turns, nested, handoffs))


def _generations(events: list[Any], model: str) -> tuple[list[_Generation], set[str]]:
    """The agents' replies in order, without graders' and summarisers'; and the calls that are handoffs."""
    generations: list[_Generation] = []
    handoffs: set[str] = set()
    awaited: dict[str, _Generation] = {}
    # For each span: the tool call it lies in, whether an agent runs there, and whether it is scoring.
    spans: dict[str | None, tuple[str | None, bool, bool]] = {}

    def walk(events: list[Any], outer: tuple[str | None, bool, bool]) -> None:
        ending: dict[str, Any] = {}
        for event, following in pairwise([*events, ending]):
            kind, variety = event["event"], event.get("type")
            span = event.get("parent_id" if kind == "span_begin" else "span_id")
            caller, in_agent, scoring = spans.get(span, outer)
            if kind == "span_begin":
                is_agent = variety == "agent" or (in_agent and variety != "tool")
                spans[event["id"]] = caller, is_agent, scoring or variety in ("scorer", "scorers", "scanner")
            elif kind == "step" and variety == "scorer":  # Logs from before spans.
                return
            elif kind == "tool" and not scoring:
                if made := awaited.pop(event["id"], None):
                    result = {"content": _result_content(event.get("result")), "error": event.get("error")}
                    made.results[event["id"]] = {"role": "tool", "tool_call_id": event["id"], **result}
                if event.get("agent"):
                    handoffs.add(event["id"])
                if span is not None:
                    spans[span] = event["id"], False, False
                walk(event.get("events") or [], (event["id"], bool(event.get("agent")), False))
            elif kind == "model" and not scoring and not event.get("utility") and not event.get("error"):
                if not (choices := event["output"].get("choices")):
                    continue
                turn = choices[0]["message"]
                calls = turn.get("tool_calls") or ()
                summary = (following.get("event"), following.get("type")) == ("compaction", "summary")
                if (event["model"] == model or (in_agent and caller)) and (calls or not summary):
                    generations.append(made := _Generation(turn, event, caller, {}))
                    awaited.update((call["id"], made) for call in calls)

    walk(events, (None, False, False))
    return generations, handoffs


def _result_content(result: Any) -> Any:
    return result if isinstance(result, str | list) else [result] if isinstance(result, dict) else str(result)


def _keys(turn: Turn) -> list[str]:
    """What identifies a reply: its id, or its calls' where it was edited or the log is older than ids."""
    if turn["role"] != "assistant":
        return []
    return list(filter(None, [turn.get("id"), *(call.get("id") for call in turn.get("tool_calls") or ())]))


def _said(turn: Turn) -> str:
    content = turn["content"]
    texts = [content] if isinstance(content, str) else [b["text"] for b in content if b["type"] == "text"]
    return "\n".join(texts).strip()


def _feedback(event: Any, pool: list[Turn]) -> list[Turn]:
    """What the user said between the previous reply and this one."""
    ranges = event.get("input_refs") or ()
    turns = event.get("input") or [turn for start, end in ranges for turn in pool[start:end]]
    last = max((at for at, turn in enumerate(turns) if turn["role"] == "assistant"), default=len(turns))
    return [turn for turn in turns[last:] if turn["role"] == "user"]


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
            retold = list(_texts(call, nested))
        elif at in main or call in own_calls:
            retold = None
        elif retold is not None and (
            turn["role"] != "user" or not _said(turn) or any(text in _said(turn) for text in retold)
        ):
            copies.add(at)
    return copies


def _texts(call: str, nested: dict[str, list[Turn]]) -> Iterator[str]:
    return filter(None, (_said(turn) for turn in nested[call] if turn["role"] != "assistant"))


def _with_sub_agents(turns: list[Turn], nested: dict[str, list[Turn]], handoffs: set[str]) -> Iterator[Turn]:
    for turn in turns:
        call = turn.get("tool_call_id") if turn["role"] == "tool" else None
        inner = list(_with_sub_agents(nested.pop(call, []), nested, handoffs)) if call else []
        if call in handoffs:
            yield from (turn, *inner)
            continue
        if inner and inner[-1]["role"] == "tool" and _said(inner[-1]) == _said(turn):
            inner.pop()  # The sub-agent's answer is the call's result, which follows.
        elif inner and not inner[-1].get("tool_calls") and _said(inner[-1]) == _said(turn):
            last = inner.pop()
            if isinstance(last["content"], list) and (
                rest := [b for b in last["content"] if b["type"] != "text"]
            ):
                inner.append(last | {"content": rest})
        yield from (*inner, turn)
    # A sub-agent that was cut off by a limit returned no result to stand before.
    for turn in turns[-1:]:
        for call_made in turn.get("tool_calls") or ():
            yield from _with_sub_agents(nested.pop(call_made["id"], []), nested, handoffs)
