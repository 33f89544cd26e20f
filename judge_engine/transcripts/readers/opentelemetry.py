"""OpenTelemetry traces, as OTLP JSON, as Jaeger and Tempo export them, or as the Python SDK prints them.

Messages are found by the GenAI conventions, old and new, and those of OpenInference, OpenLLMetry, the AI SDK
and Google's ADK.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from judge_engine.config.reading import ReadSettings
from judge_engine.transcripts.blocks import as_text, first
from judge_engine.transcripts.messages import Turn
from judge_engine.transcripts.readers.entry import Entry
from judge_engine.transcripts.readers.payloads import parsed, received, sent
from judge_engine.transcripts.readers.spans import NO_MESSAGES, Kind, Span, entry_of
from judge_engine.transcripts.source import NotALogError, Source

Fields = dict[str, Any]

_RESOURCES = ("resourceSpans", "resource_spans", "batches")
_SCOPES = ("scopeSpans", "scope_spans", "instrumentationLibrarySpans")
_KIND = ("openinference.span.kind", "gen_ai.operation.name", "traceloop.span.kind", "llm.request.type")
_KINDS: dict[str, Kind] = {
    **dict.fromkeys(["llm", "chat", "generate_content", "text_completion", "completion"], "model"),
    **dict.fromkeys(["tool", "execute_tool"], "tool"),
    **dict.fromkeys(["agent", "invoke_agent"], "agent"),
}
_MODEL = ("gen_ai.request.model", "gen_ai.response.model", "llm.model_name", "ai.model.id")
_TOOL = ("gen_ai.tool.name", "tool.name", "ai.toolCall.name")
_AGENT = ("gen_ai.agent.name", "agent.name")
_INPUT = (
    *("gen_ai.tool.call.arguments", "gcp.vertex.agent.tool_call_args", "ai.toolCall.args", "tool_arguments"),
    *("gen_ai.input.messages", "gen_ai.prompt", "gcp.vertex.agent.llm_request", "ai.prompt.messages"),
    *("ai.prompt", "input.value", "traceloop.entity.input"),
)
_OUTPUT = (
    *("gen_ai.tool.call.result", "gcp.vertex.agent.tool_response", "ai.toolCall.result", "tool_response"),
    *("gen_ai.output.messages", "gen_ai.completion", "gcp.vertex.agent.llm_response"),
    *("output.value", "traceloop.entity.output"),
)
_ERROR = (2, "STATUS_CODE_ERROR", "ERROR")


def recognise(source: Source, settings: ReadSettings) -> bool:
    match source.row:
        case {"resourceSpans": _} | {"resource_spans": _} | {"batches": [{"resource": _}, *_]}:
            return True
        case {"data": [{"traceID": _, "spans": _}, *_]} | {"traceID": _, "spans": _}:
            return True
        case {"context": {"trace_id": _}, "attributes": _} | {"traceId": _, "spanId": _, "attributes": _}:
            return True
    return False


def read(source: Source, settings: ReadSettings) -> Iterator[Entry]:
    traces = defaultdict(list)
    for record in source.records():
        for given in _spans(record):
            trace, span = _span(given)
            traces[trace].append(span)
    found = False
    for trace in list(traces):
        if entry := entry_of(trace, traces.pop(trace), source):
            found = True
            yield entry
    if not found:
        raise NotALogError(NO_MESSAGES)


def _spans(record: Fields) -> Iterator[Fields]:
    if inner := first(record, (*_RESOURCES, *_SCOPES, "data", "spans")):
        yield from (span for each in inner for span in _spans(each))
    elif record.keys() & {"spanId", "span_id", "spanID", "context"}:
        yield record


def _span(given: Fields) -> tuple[str, Span]:
    fields = {key.replace("_", "").lower(): v for key, v in (given | (given.get("context") or {})).items()}
    attributes = _attributes(fields.get("attributes") or fields.get("tags"))
    asked, said = _messages(attributes, fields.get("events") or ())
    kind = _KINDS.get(as_text(first(attributes, _KIND)).lower())
    if not first(attributes, _KIND):
        is_call = first(attributes, _MODEL) and (asked or said)
        kind = "tool" if first(attributes, _TOOL) else "model" if is_call else None
    name = first(attributes, _TOOL if kind == "tool" else _AGENT) or first(fields, ("name", "operationname"))
    status = fields.get("status") or {}
    parents = [link["spanID"] for link in fields.get("references") or ()]
    options = parsed(attributes.get("llm.invocation_parameters"))
    return fields["traceid"], Span(
        id=fields["spanid"],
        parent=first(fields, ("parentspanid", "parentid")) or "".join(parents[:1]),
        kind=kind or "other",
        name=as_text(name),
        start=as_text(first(fields, ("starttimeunixnano", "starttime"))).zfill(20),
        input=asked,
        output=said,
        model=as_text(first(attributes, _MODEL)),
        settings=_below(attributes, "gen_ai.request") | (options if isinstance(options, dict) else {}),
        has_failed=first(status, ("code", "status_code")) in _ERROR or attributes.get("error") is True,
    )


def _attributes(given: Any) -> Fields:
    if not isinstance(given, list):
        return given or {}
    return {pair["key"]: _value(pair.get("value")) for pair in given}


def _value(typed: Any) -> Any:
    """OTLP wraps each value in an object that names its type."""
    if not isinstance(typed, dict):
        return typed
    for kind, value in typed.items():
        if kind.startswith("array"):
            return [_value(each) for each in value.get("values", ())]
        return _attributes(value.get("values")) if kind.startswith("kvlist") else value
    return None


def _messages(attributes: Fields, events: Any) -> tuple[Any, Any]:
    """A span's input and output."""
    asked: list[Turn] = []
    said: list[Turn] = []
    listed = parsed(attributes.get("events"))
    for event in [*events, *(listed if isinstance(listed, list) else ())]:
        name, fields = (
            as_text(event.get("name") or event.get("event.name")),
            _attributes(event.get("attributes", event)),
        )
        if name == "gen_ai.choice":
            said += [_event_turn("assistant", fields)] * (not said)
        elif name.startswith("gen_ai.") and name.endswith(".message"):
            asked.append(_event_turn(name.split(".")[1], fields))
        elif name.startswith("gen_ai."):
            attributes = fields | attributes
    attributes = {key: value for key, value in attributes.items() if value != "{}"}
    asked += _numbered(attributes, "gen_ai.prompt", "user") + _numbered(
        attributes, "llm.input_messages", "user"
    )
    said += _numbered(attributes, "gen_ai.completion", "assistant")[:1]
    said += _numbered(attributes, "llm.output_messages", "assistant")
    if reply := _below(attributes, "ai.response"):
        turn = {
            "content": reply.get("text") or reply.get("object"),
            "reasoning_content": reply.get("reasoning"),
        }
        said.append({"role": "assistant", "tool_calls": reply.get("toolCalls"), **turn})
    request, response = asked or first(attributes, _INPUT), said or first(attributes, _OUTPUT)
    if system := attributes.get("gen_ai.system_instructions"):
        request = [{"role": "system", "content": parsed(system)}, *sent(request)]
    return request, received(response)[:1] if "gen_ai.output.messages" in attributes else response


def _event_turn(role: str, fields: Fields) -> Turn:
    body = parsed(fields.get("gen_ai.event.content")) or fields
    inner = parsed(body.get("message"))
    body = (
        inner if isinstance(inner, dict) else body | {"content": body.get("content") or body.get("message")}
    )
    content = parsed(body.get("content"))
    is_blocks = isinstance(content, list) and all(isinstance(block, dict) for block in content)
    return {
        "role": role,
        "content": content if is_blocks else body.get("content"),
        "tool_calls": body.get("tool_calls"),
        "tool_call_id": body.get("id"),
    }


def _below(attributes: Fields, prefix: str) -> Fields:
    return {
        key[len(prefix) + 1 :]: value for key, value in attributes.items() if key.startswith(f"{prefix}.")
    }


def _numbered(attributes: Fields, prefix: str, role: str) -> list[Turn]:
    """Messages that were flattened to attributes such as `gen_ai.prompt.0.content`."""
    tree: Fields = {}
    for key, value in _below(attributes, prefix).items():
        # OpenInference names the type of each element of a list.
        *path, last = (
            part for part in key.split(".") if part not in ("message", "message_content", "tool_call")
        )
        if path and path[0].isdigit():
            node = tree
            for part in path:
                node = node.setdefault(part, {})
            node[last] = value
    return [{"role": role} | _with_blocks(turn) for turn in _with_lists(tree) or ()]


def _with_lists(node: Any) -> Any:
    if not isinstance(node, dict):
        return node
    if all(map(str.isdigit, node)):
        return [_with_lists(node[key]) for key in sorted(node, key=int)]
    return {key: _with_lists(value) for key, value in node.items()}


def _with_blocks(turn: Turn) -> Turn:
    """OpenLLMetry writes a list of blocks as JSON, and a missing text as `null`."""
    match parsed(turn.get("content")):
        case [
            {"type": "text" | "input_text" | "image" | "image_url" | "tool_use" | "tool_result"},
            *_,
        ] as blocks:
            return turn | {"content": blocks}
        case "null" | "None" if "tool_calls" in turn:
            return turn | {"content": None}
    return turn
