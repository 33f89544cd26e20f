"""OpenTelemetry and Langfuse. One agent's run is written in each convention, and must read the same."""

import json
import random

import pytest
from logs import chat, noted, outline, read, write

from judge_engine import InputError

CALL = {"id": "c", "type": "function", "function": {"name": "double", "arguments": "21"}}
RUN = [
    {"role": "system", "content": "Be brief."},
    {"role": "user", "content": "Double 21."},
    {"role": "assistant", "content": "Wait.", "tool_calls": [CALL]},
    {"role": "tool", "content": "42", "tool_call_id": "c"},
    {"role": "assistant", "content": "It is 42."},
]
TOLD = ["system Be brief.", "user Double 21.", "assistant Wait. double(21)", "tool 42", "assistant It is 42."]


def flat(prefix, value):
    if not isinstance(value, dict | list):
        return {prefix: value}
    parts = value.items() if isinstance(value, dict) else enumerate(value)
    return {key: leaf for name, part in parts for key, leaf in flat(f"{prefix}.{name}", part).items()}


def gen_ai(asked, reply):
    def with_parts(turn):
        if turn["role"] == "tool":
            return {"role": "tool", "parts": [{"type": "tool_call_response", "id": "c", "response": "42"}]}
        calls = [{"type": "tool_call", "id": "c"} | call["function"] for call in turn.get("tool_calls", ())]
        return {"role": turn["role"], "parts": [{"type": "text", "content": turn["content"]}, *calls]}

    return {
        "gen_ai.operation.name": "chat",
        "gen_ai.system_instructions": json.dumps(with_parts(asked[0])["parts"]),
        "gen_ai.input.messages": json.dumps(list(map(with_parts, asked[1:]))),
        "gen_ai.output.messages": json.dumps([with_parts(reply)]),
    }


def open_inference(asked, reply):
    def wrapped(turn):
        return {
            "message": turn | {"tool_calls": [{"tool_call": call} for call in turn.get("tool_calls", ())]}
        }

    turns = flat("llm.input_messages", list(map(wrapped, asked))) | flat(
        "llm.output_messages", [wrapped(reply)]
    )
    return {"openinference.span.kind": "LLM"} | turns


def open_llmetry(asked, reply):
    return flat("gen_ai.prompt", asked) | flat("gen_ai.completion", [reply])


def as_events(asked, reply):
    events = [turn | {"event.name": f"gen_ai.{turn['role']}.message"} for turn in asked]
    return {"events": json.dumps([*events, {"event.name": "gen_ai.choice", "message": reply}])}


def ai_sdk(asked, reply):
    calls = [{"toolCallId": "c", "toolName": "double", "input": "21"} for _ in reply.get("tool_calls", ())]
    response = {"text": reply["content"], "toolCalls": json.dumps(calls)}
    return {"ai.prompt.messages": json.dumps(asked)} | flat("ai.response", response)


def otlp(number, attributes, **fields):
    pairs = [{"key": key, "value": {"stringValue": value}} for key, value in attributes.items()]
    span = {"traceId": "t", "spanId": str(number), "startTimeUnixNano": str(9 + number), "attributes": pairs}
    return {"resourceSpans": [{"scopeSpans": [{"spans": [span | fields]}]}]}


def jaeger(number, attributes):
    tags = [{"key": key, "value": value} for key, value in attributes.items()]
    span = {"traceID": "t", "spanID": str(number), "startTime": 9 + number, "tags": tags}
    return {"data": [{"traceID": "t", "spans": [span]}]}


def printed(number, attributes):
    context = {"trace_id": "0xt", "span_id": f"0x{number}"}
    return {"context": context, "parent_id": None, "start_time": f"2026-0{number}", "attributes": attributes}


@pytest.mark.parametrize(
    ("envelope", "convention"),
    [(otlp, c) for c in (gen_ai, open_inference, open_llmetry, as_events, ai_sdk)]
    + [(jaeger, gen_ai), (printed, gen_ai)],
)
def test_each_convention_tells_the_same_run(tmp_path, envelope, convention):
    model = {"gen_ai.request.model": "alder"}
    spans = [envelope(number, convention(RUN[:end], RUN[end]) | model) for number, end in ((1, 4), (0, 2))]
    name = "printed.txt" if envelope is printed else "spans.jsonl"
    corpus = read(write(tmp_path / name, *spans, envelope(2, {"http.method": "GET"})))
    assert (len(corpus), corpus.load(0).model, outline(corpus)) == (1, "alder", TOLD)


def test_a_failed_last_call_is_an_error_and_a_trace_without_content_says_what_to_do(tmp_path):
    call = {"gen_ai.operation.name": "chat", "gen_ai.request.model": "alder"}
    failed = otlp(0, call | {"gen_ai.input.messages": json.dumps(RUN[:2])}, status={"code": 2})
    assert noted(read(write(tmp_path / "a.json", failed)), "API error")
    with pytest.raises(InputError, match="have the tracer record inputs and outputs"):
        read(write(tmp_path / "b.json", otlp(0, call)))


def seen(number, given, output, kind="GENERATION", parent=None, **fields):
    about = {"id": str(number), "traceId": "t", "type": kind, "startTime": f"{number:03}", "model": "alder"}
    return about | {"parentObservationId": parent and str(parent), "input": given, "output": output} | fields


def trace(tmp_path, *observations, **settings):
    scores = [{"name": "toxicity", "value": 0}, {"name": "right", "value": 1}]
    download = {"trace": {"id": "t", "scores": scores}, "observations": observations}
    return read(write(tmp_path / "trace.json", download), **settings)


def test_langfuse_s_download_api_and_export_agree(tmp_path):
    steps = [seen(2, json.dumps(RUN[:4]), "It is 42."), seen(1, {"messages": RUN[:2]}, RUN[2])]
    page = {"data": [{"id": "t", "observations": steps}]}
    others = write(tmp_path / "page.json", page), write(tmp_path / "export.jsonl", *steps)
    assert [outline(trace(tmp_path, *steps)), *(outline(read(path)) for path in others)] == [TOLD] * 3


def test_a_score_is_the_outcome_only_when_it_is_named(tmp_path):
    step = seen(1, RUN[:2], RUN[4])
    assert trace(tmp_path, step).load(0).correct is None
    assert trace(tmp_path, step, scorer="right").load(0).correct is True


def test_a_sub_agent_is_named_and_a_result_that_no_request_repeats_is_kept(tmp_path):
    corpus = trace(
        tmp_path,
        seen(1, RUN[:2], RUN[2]),
        seen(2, "21", "42", "TOOL", name="double"),
        seen(3, None, None, "AGENT", 2, name="adder"),
        seen(4, [{"role": "user", "content": "Add."}], "I guessed.", parent=3, model="small"),
    )
    assert outline(corpus) == [*TOLD[:3], "adder: user Add.", "adder: assistant I guessed.", "tool 42"]
    assert corpus.load(0).model == "alder"


def test_a_call_that_two_instruments_record_is_told_once(tmp_path):
    nested = (
        seen(1, "…", {"choices": [{"message": RUN[2]}]}),
        seen(2, "system: Be brief.\nuser: Double 21.", "None", parent=1),
    )
    siblings = (seen(number, RUN[:4], RUN[4], name=f"by {number}") for number in (3, 4))
    assert outline(trace(tmp_path, *nested, *siblings)) == TOLD


def test_a_reply_that_only_the_enclosing_span_recorded_is_kept(tmp_path):
    corpus = trace(tmp_path, seen(1, RUN[:2], "It is 42.", "AGENT"), seen(2, RUN[1:2], None, parent=1))
    assert outline(corpus) == [*TOLD[:2], TOLD[4]]


@pytest.mark.parametrize("seed", range(8))
def test_a_conversation_is_told_whole_however_much_of_it_each_request_repeats(tmp_path, seed):
    draw = random.Random(seed)
    turns, steps = chat()[:1], []
    for number in range(12):
        reply = {
            "role": "assistant",
            "content": draw.choice(["Again.", f"Step {number}."]),
            "tool_calls": [CALL],
        }
        kept = draw.choice([1, 2, 4, 99])
        steps.append(seen(number + 1, turns[:1] + turns[1:][-kept:], reply))
        turns = [*turns, reply, RUN[3] | {"content": draw.choice(["ok", f"found {number}"])}]
    assert outline(trace(tmp_path, *steps)) == outline(read(write(tmp_path / "whole.json", turns[:-1])))
