"""A marker word in each text field of each format reaches the request once, under the right label.

A marker says what it expects. `hidden` ones stand in what docs/what-the-judge-sees.md lists as left out.
"""

import json
import re
from collections import Counter
from itertools import product
from random import Random

from logs import inspect_log, sample, write

import judge_engine

LABELS = {
    "system": "system",
    "user": "user",
    "think": "assistant reasoning",
    "say": "assistant",
    "call": "assistant tool call",
    "output": "tool output",
    "error": "tool error",
}
FILLERS = ["", "plain words", "naïve 数学", 'a "quote"', "two\nlines", "{x} <b>", "a\\b", "[1]"]


class Plant:
    """`plant.say` is a new text that should be shown as the assistant's prose, and so on."""

    def __init__(self, seed):
        self.random, self.expected = Random(seed), {}
        self.ordered = []

    def __getattr__(self, channel):
        marker = f"zq{len(self.expected)}x"
        self.expected[marker] = LABELS.get(channel, channel)
        return " ".join([self.random.choice(FILLERS), marker, self.random.choice(FILLERS)]).strip()

    def results(self, make):
        """One for each of the calls "a" and "b", in either order. They must be shown in the calls' order."""
        texts = {"a": self.output, "b": self.output}
        self.ordered.append(list(self.expected)[-2:])
        return [make(call, texts[call]) for call in self.random.sample("ab", 2)]

    def inline(self):
        opening, closing = self.random.choice(
            [
                ("<think>", "</think>"),
                ("", "</think>"),
                ("[THINK]", "[/THINK]"),
                ("<reasoning>", "</reasoning>"),
                ("◁think▷", "◁/think▷"),
                ("<|channel|>analysis<|message|>", "<|end|><|start|>assistant<|channel|>final<|message|>"),
                ("analysis", "assistantfinal"),
            ]
        )
        return f"{opening}{self.think}{closing}{self.say}"


def said(role, content, **more):
    return {"role": role, "content": content} | more


def text(words):
    return {"type": "text", "text": words}


def openai_chat(p):
    calls = [{"id": c, "function": {"name": "f", "arguments": json.dumps({"x": p.call})}} for c in "ab"]
    details = [
        {"type": "reasoning.text", "text": p.think},
        {"type": "reasoning.summary", "summary": p.hidden},
    ]
    return [
        said("developer", p.system),
        said("user", [text(p.user), {"type": "image_url", "image_url": {"url": f"https://{p.hidden}"}}]),
        said("assistant", p.say, reasoning_content=p.think, tool_calls=calls),
        *p.results(lambda call, out: said("tool", out, tool_call_id=call)),
        said("assistant", None, function_call={"name": "f", "arguments": p.call}, reasoning_details=details),
        said("function", p.output, name="f"),
        said("assistant", [text(p.say)], refusal=p.say, audio={"id": p.hidden, "transcript": p.say}),
        said("assistant", p.inline(), annotations=[{"url_citation": {"title": p.hidden}}]),
    ]


def openai_responses(p):
    return [
        said("user", [{"type": "input_text", "text": p.user}]),
        {
            "type": "reasoning",
            "content": [{"type": "reasoning_text", "text": p.think}],
            "summary": [text(p.hidden)],
        },
        *({"type": "function_call", "call_id": c, "name": "f", "arguments": p.call} for c in "ab"),
        *p.results(lambda call, out: {"type": "function_call_output", "call_id": call, "output": out}),
        {"type": "code_interpreter_call", "code": p.call, "outputs": [{"type": "logs", "logs": p.output}]},
        {"type": "mcp_call", "name": "f", "arguments": p.call, "error": p.error},
        {
            "type": "file_search_call",
            "queries": [p.call],
            "results": [{"filename": p.output, "text": p.output}],
        },
        said("assistant", [{"type": "output_text", "text": p.say}, {"type": "refusal", "refusal": p.say}]),
    ]


def harmony(p):
    return [
        said("user", [text(p.user)]),
        said("assistant", [text(p.think)], channel="analysis"),
        said("assistant", [text(p.call)], channel="commentary", recipient="functions.f"),
        said("tool", [text(p.output)], name="functions.f"),
        said(
            "assistant", f"<|channel|>commentary to=functions.f <|constrain|>json<|message|>{p.call}<|call|>"
        ),
        said("assistant", [text(p.say)], channel="final"),
    ]


def anthropic(p):
    document = {
        "type": "document",
        "title": p.user,
        "context": p.user,
        "source": {"type": "text", "data": p.user},
    }
    found = {"type": "search_result", "title": p.user, "source": p.user, "content": [text(p.user)]}
    thinking = {"type": "thinking", "thinking": p.think, "signature": p.hidden}
    uses = [{"type": "tool_use", "id": c, "name": "f", "input": {"x": p.call}} for c in "abc"]
    failed = {"type": "tool_result", "tool_use_id": "c", "is_error": True, "content": p.error}
    results = p.results(
        lambda call, out: {"type": "tool_result", "tool_use_id": call, "content": [text(out)]}
    )
    search = {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {"query": p.call}}
    hits = [{"type": "web_search_result", "title": p.output, "encrypted_content": p.hidden}]
    return [
        said("user", [document, found, text(p.user)]),
        said("assistant", [thinking, {"type": "redacted_thinking", "data": p.hidden}, text(p.say), *uses]),
        said("user", [failed, *results, text(p.user)]),
        said("assistant", [search, {"type": "web_search_tool_result", "content": hits}, text(p.say)]),
    ]


def gemini(p):
    calls = [{"functionCall": {"name": c, "args": {"x": p.call}}, "thoughtSignature": p.hidden} for c in "ab"]
    results = p.results(lambda call, out: {"functionResponse": {"name": call, "response": {"result": out}}})
    ran = [{"executableCode": {"code": p.call}}, {"codeExecutionResult": {"output": p.output}}]
    return [
        {"role": "user", "parts": [{"text": p.user}, {"fileData": {"fileUri": p.hidden}}]},
        {"role": "model", "parts": [{"text": p.think, "thought": True}, {"text": p.say}, *calls]},
        {"role": "user", "parts": results},
        {"role": "model", "parts": [*ran, {"text": p.say, "thought": None}, {"thoughtSignature": p.hidden}]},
    ]


def bedrock(p):
    thought = {"reasoningContent": {"reasoningText": {"text": p.think, "signature": p.hidden}}}
    uses = [{"toolUse": {"toolUseId": c, "name": "f", "input": {"x": p.call}}} for c in "abc"]
    results = p.results(
        lambda call, out: {"toolResult": {"toolUseId": call, "content": [{"json": {"x": out}}]}}
    )
    failed = {"toolResult": {"toolUseId": "c", "status": "error", "content": [{"text": p.error}]}}
    return [
        said("user", [{"text": p.user}, {"guardContent": {"text": {"text": p.user}}}, {"cachePoint": {}}]),
        said("assistant", [thought, {"reasoningContent": {"redactedContent": p.hidden}}, *uses]),
        said("user", [*results, failed]),
        said("assistant", [{"text": p.say}, {"citationsContent": {"content": [{"text": p.say}]}}]),
    ]


def ollama_and_cohere(p):
    calls = [{"function": {"name": c, "arguments": {"x": p.call}}} for c in "ab"]
    return [
        said("user", p.user),
        said("assistant", p.say, thinking=p.think, tool_plan=p.think, tool_calls=calls),
        *p.results(lambda call, out: said("tool", out, tool_name=call)),
        said("tool", [{"type": "document", "document": {"data": {"snippet": p.output}}}]),
    ]


def langchain(p):
    def message(kind, content, **fields):
        fields |= {"content": content, "response_metadata": {"note": p.hidden}}
        name = {"ai": "AIMessage"}.get(kind, f"{kind.title()}Message")
        constructor = {"lc": 1, "type": "constructor", "id": ["langchain", name], "kwargs": fields}
        return p.random.choice([{"type": kind} | fields, {"type": kind, "data": fields}, constructor])

    calls = [{"id": c, "name": "f", "args": {"x": p.call}} for c in "ab"]
    invalid = [{"id": "c", "name": "f", "args": p.call}]
    return [
        message("system", p.system),
        ["human", p.user],
        message("ai", p.say, additional_kwargs={"reasoning_content": p.think}, tool_calls=calls),
        *p.results(lambda call, out: message("tool", out, tool_call_id=call, artifact=p.hidden)),
        message("ai", [{"type": "reasoning", "reasoning": p.think}, text(p.say)], invalid_tool_calls=invalid),
        message("tool", p.error, status="error"),
        message("human", p.user),
    ]


def opentelemetry(p):
    def part(kind, content):
        return {"type": kind, "content": content}

    calls = [{"type": "tool_call", "id": c, "name": "f", "arguments": {"x": p.call}} for c in "ab"]
    results = p.results(lambda call, out: {"type": "tool_call_response", "id": call, "response": out})
    return [
        {"role": "system", "parts": [part("text", p.system)]},
        {
            "role": "user",
            "parts": [part("text", p.user), {"type": "uri", "modality": "image", "uri": p.hidden}],
        },
        {"role": "assistant", "parts": [part("reasoning", p.think), part("text", p.say), *calls]},
        {"role": "tool", "parts": results},
    ]


def pydantic_ai(p):
    def part(kind, content=None, **fields):
        return {"part_kind": kind, "content": content} | fields

    calls = [part("tool-call", tool_name="f", tool_call_id=c, args=p.call) for c in "abc"]
    results = p.results(lambda call, out: part("tool-return", out, tool_name="f", tool_call_id=call))
    retry = part("retry-prompt", p.error, tool_name="f", tool_call_id="c")
    request = {"kind": "request", "instructions": p.system}
    return [
        request | {"parts": [part("system-prompt", p.system), part("user-prompt", p.user)]},
        {"kind": "response", "parts": [part("thinking", p.think), part("text", p.say), *calls]},
        request | {"parts": [*results, retry, part("retry-prompt", p.user)]},
    ]


def ai_sdk(p):
    calls = [{"type": "tool-call", "toolCallId": c, "toolName": "f", "input": {"x": p.call}} for c in "ab"]
    results = p.results(
        lambda call, out: {
            "type": "tool-result",
            "toolCallId": call,
            "output": {"type": "text", "value": out},
        }
    )
    used = {"type": "tool-f", "toolCallId": "c", "input": {"x": p.call}, "output": p.output}
    return [
        said("user", p.user),
        said("assistant", [{"type": "reasoning", "text": p.think}, *calls]),
        said("tool", results),
        {"role": "assistant", "parts": [{"type": "step-start"}, used, text(p.say)]},
    ]


def fine_tuning(p):
    def call():
        return json.dumps({"name": "f", "arguments": {"x": p.call}})

    blocks = [("reasoning", p.think), ("text", p.say), ("tool_call", call())]
    return [
        {"from": "system", "value": p.system},
        {"from": "human", "value": p.user},
        {"from": "function_call", "value": call()},
        {"from": "observation", "value": p.output},
        {"from": "gpt", "value": p.inline()},
        said("assistant", [{"type": kind, "value": value} for kind, value in blocks]),
        said("ipython", [{"type": "text", "value": p.output}]),
    ]


SHAPES = [openai_chat, openai_responses, harmony, anthropic, gemini, bedrock, ollama_and_cohere, langchain]
SHAPES += [opentelemetry, pydantic_ai, ai_sdk, fine_tuning]


def message_lists(p, folder):
    rows = [{"id": shape.__name__, "messages": shape(p)} for shape in SHAPES]
    write(folder / "table.jsonl", *rows)
    labels = {"model": "a", "benchmark": "native"}
    write(
        folder / "native.jsonl",
        *(labels | {"item_id": f"native {s.__name__}", "messages": s(p)} for s in SHAPES),
    )


def tables(p, folder):
    alpaca = {"system": p.system, "instruction": p.user, "input": p.user, "output": p.inline()}
    write(folder / "alpaca.jsonl", alpaca | {"history": [[p.user, p.say]]})
    row = {"system_prompt": p.system, "prompt": p.user, "reasoning": p.think, "response": p.say}
    write(folder / "plain.jsonl", row | {"target": p.hidden, "comment": p.hidden})
    request = {"systemInstruction": {"parts": [{"text": p.system}]}, "contents": gemini(p)}
    response = {"candidates": [{"content": {"role": "model", "parts": [{"text": p.say}]}}]}
    write(folder / "gemini.jsonl", {"request": request, "response": response})


def inspect(p, folder):
    def generated(turn, span, given=()):
        output = {"choices": [{"message": turn}]}
        return {"event": "model", "model": "a", "span_id": span, "input": list(given), "output": output}

    def span(name, kind, parent=None):
        return {"event": "span_begin", "id": name, "name": name, "type": kind, "parent_id": parent}

    def coder(channel):
        return getattr(p, f"sub-agent coder: {LABELS.get(channel, channel)}")

    calls = [{"id": c, "function": "f", "arguments": {"x": p.call}} for c in "abc"]
    summary = {"type": "reasoning", "reasoning": p.hidden, "summary": p.hidden, "redacted": True}
    first = said(
        "assistant", [{"type": "reasoning", "reasoning": p.think}, summary], id="1", tool_calls=calls
    )
    last = said("assistant", "attachment://k", id="3")
    messages = [
        said("system", p.system, id="s"),
        said("user", p.user, id="u"),
        first,
        *p.results(lambda call, out: said("tool", out, tool_call_id=call)),
        said("tool", "", tool_call_id="c", error={"message": p.error}),
        last,
    ]
    edit = [{"id": "d", "function": "edit", "arguments": {"x": coder("call")}}]
    told = [said("system", coder("instructions"), id="cs"), said("user", coder("user"), id="cu")]
    events = [
        span("manager", "agent"),
        generated(first, "manager"),
        span("coder", "agent", "manager"),
        generated(said("assistant", coder("say"), id="2", tool_calls=edit), "coder", told),
        {"event": "tool", "id": "d", "function": "edit", "result": coder("output"), "span_id": "coder"},
        generated(last, "manager"),
        span("scorers", "scorers"),
        generated(said("assistant", p.hidden, id="4"), "scorers"),
    ]
    own = sample(messages=messages, events=events, attachments={"k": p.say}, metadata={"note": p.hidden})
    write(folder / "inspect.json", inspect_log(own))


def harnesses(p, folder):
    prompt = f"<|im_start|>user\n{p.user}<|im_end|>\n<|im_start|>assistant\n<think>\n"
    replies = [[f"{p.think}</think>{p.say}", p.hidden]]
    write(
        folder / "lm.jsonl",
        {"doc_id": 0, "doc": {"x": p.hidden}, "arguments": [[prompt, {}]], "resps": replies},
    )
    state = {
        "instance": {"id": "helm", "input": {"text": ""}, "references": []},
        "train_trial_index": 0,
        "request": {"prompt": p.user},
        "result": {"success": True, "completions": [{"text": p.say, "thinking": {"text": p.think}}]},
    }
    write(folder / "helm.json", {"adapter_spec": {"model": "a"}, "request_states": [state]})


def agents(p, folder):
    history = [said("system", p.system), said("user", p.hidden, is_demo=True), said("user", p.user)]
    steps = [{"thought": p.say, "action": f"run {p.call}", "observation": p.output}]
    write(
        folder / "swe.traj", {"info": {"exit_status": "submitted"}, "history": history, "trajectory": steps}
    )
    write(folder / "mini.traj.json", {"info": {"exit_status": "Submitted"}, "messages": openai_chat(p)})

    def trajectory(name, *steps):
        return {"schema_version": "ATIF-v1.7", "agent": {"name": name}, "trajectory_id": name, "steps": steps}

    inner = trajectory(
        "scout",
        {"source": "system", "message": getattr(p, "sub-agent scout: instructions")},
        {"source": "agent", "message": getattr(p, "sub-agent scout: assistant")},
    )
    calls = [{"tool_call_id": c, "function_name": "f", "arguments": {"x": p.call}} for c in "ab"]
    results = p.results(lambda call, out: {"source_call_id": call, "content": out})
    results.append({"subagent_trajectory_ref": [{"trajectory_id": "scout"}]})
    step = {"source": "agent", "message": p.say, "reasoning_content": p.think, "tool_calls": calls}
    outer = trajectory(
        "main", {"source": "user", "message": p.user}, step | {"observation": {"results": results}}
    )
    write(folder / "atif.json", outer | {"subagent_trajectories": [inner]})


def coding_agents(p, folder):
    records = [
        {"type": turn["role"], "uuid": str(number), "sessionId": "s", "message": turn | {"model": "a"}}
        for number, turn in enumerate(anthropic(p))
    ]
    side = {"type": "assistant", "uuid": "side", "isSidechain": True}
    side["message"] = said("assistant", getattr(p, "sub-agent sub-agent: assistant"))
    queued = {"type": "attachment", "attachment": {"type": "queued_command", "prompt": p.user}}
    write(folder / "claude.jsonl", *records, queued, side, {"type": "summary", "summary": p.hidden})

    header = {"id": "c", "base_instructions": {"text": p.system}, "cwd": p.hidden}
    items = [("response_item", {"type": "message"} | item) for item in openai_responses(p)]
    lines = [("session_meta", header), *items]
    write(
        folder / "codex.jsonl", *({"timestamp": "1", "type": kind, "payload": each} for kind, each in lines)
    )

    def action(kind, source="agent", **args):
        return {"source": source, "action": kind, "args": args, "message": p.hidden}

    def observation(kind, content):
        return {"source": "agent", "observation": kind, "content": content, "extras": {}}

    events = [action("system", content=p.system), action("message", "user", content=p.user)]
    events += [action("run", command=p.call, thought=p.say), observation("run", p.output)]
    events += [observation("error", p.error), action("message", content=p.inline())]
    write(folder / "openhands.json", events)

    step = {"thought": [text(p.say)], "reasoning_content": p.think}
    step["tool_call"] = {"id": "a", "name": "f", "arguments": p.call}
    events = [
        {"system_prompt": text(p.system), "dynamic_context": text(p.system)},
        {"llm_message": said("user", [text(p.user)]), "extended_content": [text(p.user)]},
        step,
        {"tool_call_id": "a", "observation": {"content": [text(p.output)]}},
        {"tool_call_id": "b", "error": p.error},
    ]
    write(folder / "sdk.json", [{"kind": "AnyEvent", "source": "agent"} | event for event in events])


def traces(p, folder):
    attributes = {
        "gen_ai.operation.name": "chat",
        "gen_ai.system_instructions": json.dumps([{"type": "text", "content": p.system}]),
        "gen_ai.input.messages": json.dumps(opentelemetry(p)),
        "gen_ai.output.messages": json.dumps([said("assistant", p.inline())]),
        "http.route": p.hidden,
    }
    span = {"context": {"trace_id": "otel", "span_id": "1"}, "start_time": "1", "attributes": attributes}
    write(folder / "otel.jsonl", span)
    generation = {"id": "1", "traceId": "langfuse", "type": "GENERATION", "input": langchain(p)}
    generation["output"] = said("assistant", p.say, reasoning_content=p.think)
    write(folder / "langfuse.json", {"trace": {"id": "langfuse"}, "observations": [generation]})


def answer_files(p, folder):
    response = {"choices": [{"message": said("assistant", p.say, reasoning_content=p.think)}]}
    write(folder / "o_input.jsonl", {"custom_id": "o", "body": {"messages": ollama_and_cohere(p)}})
    write(folder / "o_output.jsonl", {"custom_id": "o", "response": {"status_code": 200, "body": response}})
    request = {"system": [text(p.system)], "messages": anthropic(p)}
    result = {"type": "succeeded", "message": said("assistant", [text(p.say)])}
    write(folder / "a_input.jsonl", {"custom_id": "a", "params": request})
    write(folder / "a_output.jsonl", {"custom_id": "a", "result": result})

    write(
        folder / "question.jsonl", {"question_id": "mt", "turns": [p.user, p.user], "reference": [p.hidden]}
    )
    write(folder / "answers.jsonl", {"question_id": "mt", "choices": [{"turns": [p.say, p.inline()]}]})
    arena = [said("user", p.user), said("assistant", {"answer": p.say, "thought": p.think})]
    write(folder / "arena.jsonl", {"uid": "arena", "ans_id": "1", "messages": arena})

    result = {"provider": {"id": "a"}, "success": True, "score": 1, "gradingResult": {"reason": p.hidden}}
    result["prompt"] = {"raw": json.dumps([said("system", p.system), said("user", p.user)])}
    write(
        folder / "promptfoo.json", {"results": {"results": [result | {"response": {"output": p.inline()}}]}}
    )
    write(folder / "sharegpt.jsonl", {"id": "sharegpt", "conversations": fine_tuning(p)})
    write(folder / "outputs.json", [{"generator": "a", "instruction": p.user, "output": p.say}])


WRITERS = [message_lists, tables, inspect, harnesses, agents, coding_agents, traces, answer_files]


def test_each_planted_word_is_in_the_request_under_its_label_or_left_out_by_a_stated_rule(tmp_path):
    plant = Plant(0)
    for draw, writer in product(range(4), WRITERS):
        writer(plant, tmp_path / "logs" / str(draw))
    study = {
        "data": {"transcripts": [tmp_path / "logs"], "model": "a", "pattern": "{benchmark}/*"},
        "judges": {"j": {"provider": "simulated", "model": "sim"}},
        "rubric": {"prompt": "Was it careful?"},
    }
    run = judge_engine.run(study, tmp_path / "run")
    label, found = "", []
    sent = "\n".join(run.texts(run.judgments["shown"].explode().to_list()).values())
    for heading, marker in re.findall(
        r"^\[((?:sub-agent|system|user|assistant|tool)[^\]\n]*)\]$|(zq\d+x)", sent, re.M
    ):
        label = heading or label
        found += [(marker, label)] if marker else []
    assert Counter(found) == Counter(pair for pair in plant.expected.items() if pair[1] != "hidden")
    assert all(sent.index(first) < sent.index(second) for first, second in plant.ordered)
