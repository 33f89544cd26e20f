"""Turns as they are gathered, with each tool's result set beside the call that it answers."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from judge_engine.transcripts.blocks import Call, Result
from judge_engine.transcripts.records import Message, ToolCall

_NO_CALL = Call(ToolCall("", ""))
_QUOTED_CHARS = 200
_MOST_AWAITED = 100
"""No judge counts this far, so the results of any more name their calls."""


class Conversation:
    """A judge sees no ids, and takes results to come in the order of their calls.

    So results that were logged together are put in that order, and one that still stands elsewhere says
    which call it answers.
    """

    def __init__(self) -> None:
        self.agent = ""
        self._messages: list[Message] = []
        self._calling = False
        self._awaited: list[Call] = []
        """The calls that this agent's next results would be taken to answer."""
        self._awaited_by_others: dict[str, list[Call]] = {}
        self._overdue: dict[str, Call] = {}
        self._unplaced: list[Result] = []
        """The results of the last messages, from the first that did not answer the next call."""

    def speak_as(self, agent: str) -> None:
        self._place_results()
        self._awaited_by_others[self.agent] = self._awaited
        self.agent, self._awaited, self._calling = agent, self._awaited_by_others.pop(agent, []), False

    def add(self, message: Message, calls: Sequence[Call] = ()) -> None:
        if self._unplaced:
            self._place_results()
        is_reply = message.role == "assistant"
        if is_reply and self._awaited and not self._calling:
            self._stop_awaiting()
        self._awaited += calls
        self._calling = is_reply
        self._messages.append(replace(message, agent=self.agent) if self.agent else message)

    def add_call(self, call: Call) -> None:
        """A call that is an item of its own belongs to the reply before it."""
        if not self._calling:
            self.add(Message("assistant"))
        last = self._messages[-1]
        self._messages[-1] = replace(last, tool_calls=(*last.tool_calls, call.call))
        if call.id:  # Without one, the provider ran the tool, and no result need follow.
            self._awaited.append(call)

    def add_result(self, result: Result) -> None:
        self._messages.append(Message("tool", result.text, error=result.error, agent=self.agent))
        self._calling = False
        due = self._awaited[0] if self._awaited else _NO_CALL
        if not self._unplaced and result.id == due.id and (result.id or result.name in ("", due.call.name)):
            del self._awaited[:1]
        else:
            self._unplaced.append(result)

    def messages(self) -> tuple[Message, ...]:
        self._place_results()
        return tuple(self._messages)

    def _place_results(self) -> None:
        if not (results := self._unplaced):
            return
        logged, places = self._messages[-len(results) :], _places(results, self._awaited)
        del self._messages[-len(results) :]
        # One whose call is unknown keeps its place, and the others are sorted around it.
        known = iter(sorted((place, at) for at, place in enumerate(places) if place is not None))
        answered, expected = set[int | None](), 0
        for at in [at if place is None else next(known)[1] for at, place in enumerate(places)]:
            message, place = logged[at], places[at]
            call = self._overdue.pop(results[at].id, None) if place is None else self._awaited[place]
            if call is None or place == expected:
                answered.add(expected)
            else:
                answered.add(place)
                message = replace(message, text=f"{_answering(call)}\n{message.text}".strip())
            while expected in answered:
                expected += 1
            self._messages.append(message)
        self._awaited = [call for place, call in enumerate(self._awaited) if place not in answered]
        self._unplaced = []
        if len(self._awaited) > _MOST_AWAITED:
            self._stop_awaiting()

    def _stop_awaiting(self) -> None:
        self._overdue |= {call.id: call for call in self._awaited if call.id}
        self._awaited = []


def _places(results: Iterable[Result], calls: Sequence[Call]) -> list[int | None]:
    """Which call each result answers: by its id or, where it has none, by the tool's name."""
    by_key = defaultdict(list)
    for place, call in reversed(list(enumerate(calls))):
        by_key[call.id].append(place)
        by_key[f"name {call.call.name}"].append(place)
    found = (by_key.get(result.id or f"name {result.name}") for result in results)
    return [places.pop() if places else None for places in found]


def _answering(call: Call) -> str:
    arguments = call.call.arguments
    shown = arguments if len(arguments) <= _QUOTED_CHARS else f"{arguments[:_QUOTED_CHARS]}…"
    return f"(In answer to {call.call.name}({shown}))"
