"""Turns as they are gathered, with each tool's result set beside the call that it answers."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from judge_engine.transcripts.blocks import Call, Result
from judge_engine.transcripts.records import Message

_QUOTED_CHARS = 200
_MOST_AWAITED = 100
"""No judge counts this far, so the results of any more name their calls."""


class Conversation:
    """A judge sees no ids, and takes results to come in the order of their calls.

    So results that were logged together are put in that order, and one that still stands elsewhere says
    which call it answers.
    """

    def __init__(self) -> None:
        self._messages: list[Message] = []
        self.agent = ""
        self._results: list[Result] = []
        self._awaited: dict[str, list[Call]] = defaultdict(list)
        """By agent, the calls that its next results would be taken to answer."""
        self._overdue: dict[str, Call] = {}
        self._calling = False

    def speak_as(self, agent: str) -> None:
        self._place_results()
        self.agent = agent

    def add(self, message: Message, calls: Sequence[Call] = ()) -> None:
        if self._results:
            self._place_results()
        if message.role == "assistant" and not self._calling and self._awaited[self.agent]:
            self._stop_awaiting()
        if calls:
            self._awaited[self.agent] += calls
        self._calling = message.role == "assistant"
        self._messages.append(replace(message, agent=self.agent) if self.agent else message)

    def add_call(self, call: Call) -> None:
        """A call that is an item of its own belongs to the reply before it."""
        if self._results or not self._calling:
            self.add(Message("assistant"))
        last = self._messages[-1]
        self._messages[-1] = replace(last, tool_calls=(*last.tool_calls, call.call))
        if call.id:  # Without one, the provider ran the tool, and no result need follow.
            self._awaited[self.agent].append(call)

    def add_result(self, result: Result) -> None:
        awaited = self._awaited[self.agent]
        if not self._results and result.id and awaited and awaited[0].id == result.id:  # It is in its place.
            del awaited[0]
            self._messages.append(Message("tool", result.text, error=result.error, agent=self.agent))
            self._calling = False
        else:
            self._results.append(result)

    def messages(self) -> tuple[Message, ...]:
        self._place_results()
        return tuple(self._messages)

    def _place_results(self) -> None:
        results, self._results, self._calling = self._results, [], False
        if not results:
            return
        awaited = self._awaited[self.agent]
        if len(results) == 1 and len(awaited) <= 1 and not results[0].id:  # There is nothing to order.
            awaited.clear()
            self._messages.append(Message("tool", results[0].text, error=results[0].error, agent=self.agent))
            return
        places = _places(results, awaited)
        # One whose call is unknown keeps its place, and the others are sorted around it.
        known = iter(sorted((place, at) for at, place in enumerate(places) if place is not None))
        order = (at if place is None else next(known)[1] for at, place in enumerate(places))
        answered, expected = set(), 0
        for at in order:
            result, place = results[at], places[at]
            call = self._overdue.pop(result.id, None) if place is None else awaited[place]
            if call is None or place == expected:
                place, call = expected, None
            answered.add(place)
            while expected in answered:
                expected += 1
            text = f"{_answering(call)}\n{result.text}".strip() if call else result.text
            self._messages.append(Message("tool", text, error=result.error, agent=self.agent))
        awaited[:] = [call for place, call in enumerate(awaited) if place not in answered]
        if len(awaited) > _MOST_AWAITED:
            self._stop_awaiting()

    def _stop_awaiting(self) -> None:
        self._overdue |= {call.id: call for call in self._awaited.pop(self.agent) if call.id}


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
