"""Langfuse's traces: as its pages download them, as its API gives them, or as exported observations."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace

from judge_engine.config.reading import ReadSettings
from judge_engine.transcripts.blocks import as_text
from judge_engine.transcripts.messages import Turn
from judge_engine.transcripts.readers.entry import Entry, as_score, choose_scorer
from judge_engine.transcripts.readers.payloads import is_conversation, parsed
from judge_engine.transcripts.readers.spans import NO_MESSAGES, Kind, Span, entry_of
from judge_engine.transcripts.source import NotALogError, Source

_KINDS: dict[str, Kind] = {"GENERATION": "model", "TOOL": "tool", "AGENT": "agent"}


def recognise(source: Source, settings: ReadSettings) -> bool:
    return _holds_observations(source.row)


def _holds_observations(record: Any) -> bool:
    match record:
        case {"data": [inner, *_]} | {"observations": [inner, *_]} | {"trace": inner}:
            return _holds_observations(inner)
        case {"id": _, "type": str(kind)}:
            return kind.isupper() and bool(_trace_id(record))
    return False


def read(source: Source, settings: ReadSettings) -> Iterator[Entry]:
    found = False
    for trace, observations in _traces(source):
        whole = Span(id="", parent="-", kind="other", name="", start=as_text(trace.get("timestamp")))
        whole.input, whole.output = trace.get("input"), trace.get("output")
        if entry := entry_of(trace["id"], [whole, *map(_span, observations)], source):
            given = [score for score in trace.get("scores") or () if isinstance(score, dict)]
            scores = {score["name"]: score.get("value") for score in given if not score.get("observationId")}
            # A score may be of anything, such as toxicity, so none is the outcome until it is named.
            chosen = choose_scorer(sorted(scores), source, settings) if settings.scorer else None
            if scores and not chosen:
                source.note(f"Set `scorer` to take outcomes from one of {', '.join(sorted(scores)[:8])}")
            found = True
            yield replace(entry, score=as_score(scores.get(chosen)))
    if not found:
        raise NotALogError(NO_MESSAGES)


def _trace_id(observation: dict[str, Any]) -> Any:
    return observation.get("traceId") or ("start_time" in observation and observation.get("trace_id"))


def _traces(source: Source) -> Iterator[tuple[dict[str, Any], list[Any]]]:
    loose = defaultdict(list)
    for page in source.records():
        for record in page.get("data") or [page]:
            if "trace" in record or "observations" in record:
                trace = record.get("trace", record)
                yield trace, record.get("observations") or trace.get("observations") or []
            else:
                loose[_trace_id(record)].append(record)
    yield from (({"id": id}, observations) for id, observations in loose.items())


def _span(observation: dict[str, Any]) -> Span:
    fields = {key.replace("_", "").lower(): value for key, value in observation.items()}
    metadata = parsed(fields.get("metadata"))
    attributes = parsed(metadata.get("attributes")) if isinstance(metadata, dict) else None
    attributes = attributes if isinstance(attributes, dict) else {}
    kind = _KINDS.get(fields["type"], "other")
    # Before Langfuse had a type for agents, a span said so in its attributes.
    agent = kind == "other" and (attributes.get("gen_ai.agent.name") or attributes.get("agent_name"))
    settings = parsed(fields.get("modelparameters"))
    return Span(
        id=fields["id"],
        parent=fields.get("parentobservationid") or "",
        kind="agent" if agent else kind,
        name=agent or attributes.get("gen_ai.tool.name") or fields.get("name") or "",
        start=as_text(fields.get("starttime")),
        input=_mended(fields.get("input")),
        output=fields.get("output"),
        model=fields.get("model") or fields.get("providedmodelname") or "",
        settings=settings if isinstance(settings, dict) else {},
        has_failed=fields.get("level") == "ERROR",
    )


def _mended(given: Any) -> Any:
    """Its handler for LangChain lists tools' definitions as turns, and gives a message's name as its role."""
    if not is_conversation(listed := parsed(given)):
        return given
    turns: list[Turn] = []
    tools = set[str]()
    for turn in listed:
        match turn:
            case {"role": "tool", "content": {"type": "function"} | {"input_schema": _}}:
                continue
            case {"tool_calls": list(calls)}:
                tools |= {(call.get("function") or call).get("name") for call in calls}
            case {"role": str(name)} if name in tools:
                turn = turn | {"role": "tool", "name": name}
        turns.append(turn)
    return turns
