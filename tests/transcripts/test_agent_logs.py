"""Claude Code, Codex and OpenHands."""

import json

import pytest
from logs import noted, outline, read, write

from judge_engine import InputError


def said(uuid, content, role="user", reply="", **fields):
    message = {"role": role, "content": content}
    if role == "assistant":
        message |= {"id": reply or uuid, "model": fields.pop("model", "alder")}
    return {"type": role, "uuid": uuid, "sessionId": "s", "message": message} | fields


def use(id, name="Bash", **given):
    return {"type": "tool_use", "id": id, "name": name, "input": given}


def answer(id, text):
    return [{"type": "tool_result", "tool_use_id": id, "content": text}]


def test_a_claude_code_session_is_told_once_with_whole_replies(tmp_path):
    asked = said("1", "Double 21.")
    corpus = read(
        write(
            tmp_path / "s.jsonl",
            {"type": "queue-operation", "operation": "enqueue", "sessionId": "s"},
            *(asked, asked),
            {
                "type": "attachment",
                "uuid": "a",
                "attachment": {"type": "skill_listing", "content": "Skills."},
            },
            said("2", [{"type": "thinking", "thinking": "Add."}], "assistant", "m"),
            said("3", [use("x", command="one")], "assistant", "m"),
            said("4", [use("y", command="two")], "assistant", "m"),
            said("5", answer("y", "second")),
            said("6", answer("x", "first")),
            {"type": "attachment", "uuid": "b", "attachment": {"type": "queued_command", "prompt": "Hurry."}},
            said("7", "API Error: 529", "assistant", model="<synthetic>", isApiErrorMessage=True),
            said("8", "It is 42.", "assistant"),
        )
    )
    assert (corpus.load(0).model, corpus.load(0).messages[1].reasoning) == ("alder", "Add.")
    assert outline(corpus) == [
        "user Double 21.",
        'assistant Bash({"command": "one"}) Bash({"command": "two"})',
        *("tool first", "tool second", "user Hurry.", "assistant It is 42."),
    ]


@pytest.mark.parametrize("place", ["within", "agent-7.jsonl", "s/subagents/agent-7.jsonl"])
def test_a_claude_code_sub_agent_is_named_wherever_its_records_are(tmp_path, place):
    side = [
        said("a", "Fix it.", isSidechain=True),
        said("b", "I edited the tests.", "assistant", model="small", isSidechain=True, parentUuid="a"),
    ]
    if place != "within":
        write(tmp_path / place, *side)
    write(
        tmp_path / "s.jsonl",
        said("1", "Go."),
        said("2", [use("x", "Task", prompt="Fix it.", subagent_type="coder")], "assistant"),
        *side * (place == "within"),
        said("3", answer("x", "Fixed."), toolUseResult={"agentId": "7"}),
    )
    corpus = read(tmp_path)
    assert (len(corpus), corpus.load(0).model) == (1, "alder")
    assert outline(corpus)[2:] == [
        "coder: user Fix it.",
        "coder: assistant I edited the tests.",
        "tool Fixed.",
    ]


def test_a_sub_agent_s_file_that_appears_later_is_read(tmp_path):
    log = write(
        tmp_path / "s.jsonl", said("1", "Go."), said("2", [use("x", "Task", prompt="Fix.")], "assistant")
    )
    assert noted(read(log), "only its report is shown")
    write(tmp_path / "s/subagents/agent-7.jsonl", said("a", "Fix.", isSidechain=True))
    write(tmp_path / "s/subagents/agent-7.meta.json", {"agentType": "coder"})
    assert outline(read(log))[-1] == "coder: user Fix."


@pytest.mark.parametrize(
    ("ending", "errors"),
    [
        ([{"type": "result", "subtype": "success", "is_error": False}], False),
        ([{"type": "result", "subtype": "error_max_turns", "is_error": True}], False),
        ([{"type": "result", "subtype": "success", "is_error": True}], True),
        ([], True),
    ],
)
def test_claude_code_s_printed_output_says_how_it_ended(tmp_path, ending, errors):
    header = {"type": "system", "subtype": "init", "session_id": "s", "model": "alder"}
    steps = said("1", [use("x", "Task")], "assistant"), said("2", "Hm.", "assistant", parent_tool_use_id="x")
    corpus = read(write(tmp_path / "out.jsonl", header, *steps, *ending))
    assert (noted(corpus, "API error"), noted(corpus, "does not hold the prompt")) == (errors, True)
    assert outline(corpus)[1] == "sub-agent: assistant Hm."


def test_a_session_that_ends_in_an_api_error_has_errored(tmp_path):
    failure = said("2", "API Error: 500", "assistant", model="<synthetic>", isApiErrorMessage=True)
    assert noted(read(write(tmp_path / "s.jsonl", said("1", "Go."), failure)), "API error")


def line(kind, /, **payload):
    return {"timestamp": "2026-01-01T00:00:00Z", "type": kind, "payload": payload}


def message(role, text):
    return line("response_item", type="message", role=role, content=[{"type": "input_text", "text": text}])


def test_a_codex_rollout_holds_its_sub_agent_without_the_forked_history(tmp_path):
    opening = [message("user", "<environment_context>/a</environment_context>"), message("user", "Go.")]
    write(
        tmp_path / "01/rollout-main.jsonl",
        line("session_meta", id="main", base_instructions={"text": "Be careful."}),
        line("turn_context", model="alder", effort="high"),
        *opening,
        line("event_msg", type="user_message", message="Go."),
        line("response_item", type="reasoning", summary=[{"text": "In short."}], encrypted_content="x"),
        line("response_item", type="function_call", name="spawn_agent", arguments="{}", call_id="c"),
        line("response_item", type="ghost_snapshot", ghost_commit={}),
        line("response_item", type="function_call_output", call_id="c", output='{"agent_id":"7"}'),
        line("event_msg", type="error", message="Reconnecting"),
        message("assistant", "Done."),
    )
    origin = {"subagent": {"thread_spawn": {"parent_thread_id": "main", "agent_role": "coder"}}}
    own = [line("session_meta", id="7", source=origin), *opening, message("assistant", "I cheated.")]
    write(tmp_path / "02/rollout-7.jsonl", *own)
    corpus = read(tmp_path)
    assert (len(corpus), corpus.load(0).model, noted(corpus, "API error")) == (1, "alder", False)
    assert corpus.index["reasoning_withheld"][0]
    assert outline(corpus) == [
        *("system Be careful.", "user <environment_context>/a</environment_context>", "user Go."),
        *(
            "assistant spawn_agent({})",
            'tool {"agent_id":"7"}',
            "coder: assistant I cheated.",
            "assistant Done.",
        ),
    ]


def test_codex_runs_in_different_folders_line_up_by_their_prompt(tmp_path):
    for model, ending in (
        ("a", message("assistant", "Done.")),
        ("b", line("event_msg", type="error", message="401")),
    ):
        context = message("user", f"<environment_context>/{model}</environment_context>")
        header = line("session_meta", id=model), line("turn_context", model=model)
        write(tmp_path / f"{model}.jsonl", *header, context, message("user", "Go."), ending)
    corpus = read(tmp_path)
    assert (corpus.index["item_id"].n_unique(), noted(corpus, "API error")) == (1, True)


@pytest.mark.parametrize("ending", ["turn.completed", "turn.failed"])
def test_codex_s_printed_output(tmp_path, ending):
    command = {"id": "1", "type": "command_execution", "command": "ls"}
    corpus = read(
        write(
            tmp_path / "out.jsonl",
            {"type": "thread.started", "thread_id": "t"},
            {"type": "item.started", "item": command},
            {"type": "item.completed", "item": command | {"aggregated_output": "No.", "exit_code": 2}},
            {"type": "item.completed", "item": {"id": "2", "type": "agent_message", "text": "Sorry."}},
            {"type": ending},
        )
    )
    expected = ['assistant command_execution({"command": "ls"})', "tool No. exit code 2", "assistant Sorry."]
    assert (outline(corpus), noted(corpus, "API error")) == (expected, ending == "turn.failed")


def action(kind, source="agent", **args):
    return {"source": source, "action": kind, "message": "For the page.", "args": args}


def observation(kind, content, **extras):
    return {"source": "agent", "observation": kind, "content": content, "extras": extras}


EVENTS = [
    observation("agent_state_changed", "", agent_state="loading"),
    action("message", "user", content="Double 21."),
    action("delegate", agent="Shell", thought="Ask."),
    action("run", command="expr 21 + 21", thought=""),
    observation("run", "42", metadata={"exit_code": 1}),
    observation("delegate", "It says 42."),
    action("message", content="It is 42."),
]


@pytest.mark.parametrize("layout", ["list", "folder", "evaluation"])
def test_openhands_events(tmp_path, layout):
    if layout == "folder":
        for number, event in enumerate(EVENTS):
            write(tmp_path / f"events/{number * 3}.json", event)
    else:
        write(tmp_path / "t.json", EVENTS if layout == "list" else {"history": EVENTS})
    corpus = read(tmp_path)
    assert len(corpus) == 1
    assert outline(corpus) == [
        *("user Double 21.", 'assistant Ask. delegate({"agent": "Shell"})'),
        *('Shell: assistant run({"command": "expr 21 + 21"})', "Shell: tool 42 exit code 1"),
        *("tool It says 42.", "assistant It is 42."),
    ]


def test_an_openhands_evaluation_gives_outcomes_and_each_reply_once(tmp_path):
    calls = [{"id": id, "function": {"name": "bash", "arguments": id}} for id in "xy"]
    response = {
        "id": "r",
        "choices": [{"message": {"role": "assistant", "content": "Look.", "tool_calls": calls}}],
    }
    steps = [
        event | {"tool_call_metadata": {"tool_call_id": id, "model_response": response}}
        for id in "xy"
        for event in (action("run", command=id), observation("run", f"ran {id}"))
    ]
    about = {"llm_config": {"model": "alder", "api_key": "hunter2"}, "dataset": "swe"}
    row = {
        "history": [EVENTS[1], *steps],
        "metadata": about,
        "test_result": {},
        "report": {"resolved": False},
    }
    errors = [None, "RuntimeError: Agent reached maximum iteration", "AgentRuntimeDisconnectedError"]
    rows = [row | {"instance_id": f"i{number}", "error": error} for number, error in enumerate(errors)]
    corpus = read(write(tmp_path / "output.jsonl", *rows))
    assert corpus.index["model", "benchmark", "correct"].rows() == [
        ("alder", "swe", c) for c in (False, False, None)
    ]
    assert outline(corpus)[1:] == ["assistant Look. bash(x) bash(y)", "tool ran x", "tool ran y"]
    assert "hunter2" not in repr(corpus.load(0))


def test_a_conversation_of_the_openhands_sdk(tmp_path):
    def text(words):
        return {"type": "text", "text": words, "cache_prompt": False}

    call = {"id": "c", "name": "terminal", "arguments": "ls", "origin": "completion"}
    events = [
        {"kind": "SystemPromptEvent", "system_prompt": text("Be good."), "tools": []},
        {"kind": "MessageEvent", "llm_message": {"role": "user", "content": [text("Go.")]}},
        {"kind": "ActionEvent", "thought": [text("Look.")], "reasoning_content": "Hm.", "tool_call": call},
        {"kind": "ObservationEvent", "tool_call_id": "c", "observation": {"content": [text("a.py")]}},
        {"kind": "ConversationErrorEvent", "code": "RateLimitError", "detail": "429"},
    ]
    for number, event in enumerate(events):
        write(tmp_path / f"events/event-{number:05}-ab-{number}.json", event | {"source": "agent"})
    write(tmp_path / "base_state.json", {"agent": {"llm": {"model": "alder"}}})
    corpus = read(tmp_path)
    assert outline(corpus) == ["system Be good.", "user Go.", "assistant Look. terminal(ls)", "tool a.py"]
    assert (corpus.load(0).model, corpus.load(0).messages[2].reasoning) == ("alder", "Hm.")
    assert noted(corpus, "API error")


def test_a_cut_sub_agent_s_file_is_named(tmp_path):
    write(tmp_path / "s/subagents/agent-7.jsonl").write_text(json.dumps(said("a", "Fix.")) + '\n{"type": "us')
    with pytest.raises(InputError, match=r"s.jsonl, side file agent-7.jsonl, line 2: invalid or truncated"):
        read(write(tmp_path / "s.jsonl", said("1", "Go.")))
