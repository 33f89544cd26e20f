import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from logs import native, read, write

from judge_engine import InputError
from judge_engine.transcripts.messages import completion, read_messages, reply
from judge_engine.transcripts.reasoning import MARKUPS
from judge_engine.transcripts.records import Message, ToolCall


@pytest.mark.parametrize(
    ("given", "reasoning", "text"),
    [
        ("<think>\nHmm.\n</think>\n\nFour.", "Hmm.", "Four."),
        ("Hmm.</think>Four.", "Hmm.", "Four."),
        ("<think>Hmm, and then", "Hmm, and then", ""),
        ("<thinking>A</thinking>\nSo.\n<thinking>B</thinking>", "A\n\nB", "So."),
        ("Strip `<think>` and `</think>` tags.", "", "Strip `<think>` and `</think>` tags."),
        ("Split at `</think>`.", "", "Split at `</think>`."),
    ],
)
def test_think_tags_become_reasoning(given, reasoning, text):
    assert reply(given) == Message("assistant", text, reasoning)


def test_anthropic_blocks():
    use = {"type": "tool_use", "id": "1", "name": "look", "input": {"at": "é"}}
    search = {"type": "server_tool_use", "id": "2", "name": "web_search", "input": {}}
    found = {"type": "web_search_tool_result", "content": [{"title": "T", "encrypted_content": "xyz"}]}
    failed = {"type": "tool_result", "content": [{"type": "text", "text": "No."}], "is_error": True}
    assert read_messages(
        [
            {"role": "assistant", "content": [{"type": "thinking", "thinking": "Hm", "signature": "s"}, use]},
            {"role": "user", "content": [failed, {"type": "image", "source": {"data": "AAAA"}}]},
            {
                "role": "assistant",
                "content": [{"type": "redacted_thinking", "data": "x"}, search, found, "So."],
            },
        ]
    ) == (
        Message("assistant", reasoning="Hm", tool_calls=(ToolCall("look", '{"at": "é"}'),)),
        Message("tool", error="No."),
        Message("user", "[image]"),
        Message("assistant", reasoning_withheld=True, tool_calls=(ToolCall("web_search", "{}"),)),
        Message("tool", '{"title": "T"}'),
        Message("assistant", "So."),
    )


def test_responses_items_drop_the_summary_of_hidden_reasoning():
    assert read_messages(
        [
            {"type": "reasoning", "summary": [{"type": "summary_text", "text": "In short"}]},
            {"type": "function_call", "name": "add", "arguments": "{}", "call_id": "1"},
            {"type": "function_call_output", "output": "4", "call_id": "1"},
            {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Four"}]},
        ]
    ) == (
        Message("assistant", reasoning_withheld=True, tool_calls=(ToolCall("add", "{}"),)),
        Message("tool", "4"),
        Message("assistant", "Four"),
    )


@pytest.mark.parametrize(
    ("item", "arguments", "result"),
    [
        ({"type": "apply_patch_call", "operation": {"diff": "+x"}}, '{"diff": "+x"}', None),
        ({"type": "computer_call", "actions": [{"type": "wait"}]}, '[{"type": "wait"}]', None),
        ({"type": "code_interpreter_call", "code": "2+2", "outputs": [{"logs": "4"}]}, "2+2", ("4", "")),
        ({"type": "file_search_call", "queries": ["q"], "results": [{"text": "hit"}]}, '["q"]', ("hit", "")),
        ({"type": "image_generation_call", "result": "AAAA"}, "", ("[image]", "")),
        ({"type": "mcp_call", "arguments": "{}", "error": {"message": "Down"}}, "{}", ("", "Down")),
    ],
)
def test_responses_tools_keep_their_input_and_result(item, arguments, result):
    call, *results = read_messages([{"type": "mcp_approval_response", "approve": True}, item])
    assert call.tool_calls == (ToolCall(item["type"], arguments),)
    assert [(each.text, each.error) for each in results] == ([result] if result else [])


@pytest.mark.parametrize(
    ("result", "text"),
    [
        ({"type": "computer_screenshot", "image_url": "data:image/png;base64,AAAA"}, "[image]"),
        (
            {"type": "web_fetch_result", "content": {"type": "document", "source": {"data": "AA"}}},
            "[document]",
        ),
        ({"type": "bash_code_execution_result", "content": [], "stdout": "4", "stderr": "!"}, "4\n!"),
        (
            {"type": "advisor_redacted_result", "encrypted_content": "x"},
            '{"type": "advisor_redacted_result"}',
        ),
    ],
)
def test_a_result_that_is_one_block_shows_no_media_or_ciphertext(result, text):
    block = {"role": "assistant", "content": [{"type": "server_tool_result", "content": result}]}
    item = {"type": "computer_call_output", "output": result}
    assert read_messages([block, item]) == (Message("tool", text),) * 2


def test_reasoning_that_a_gateway_repeats_is_kept_once():
    details = [{"type": "reasoning.text", "text": "Hm"}, {"type": "reasoning.encrypted", "data": "x"}]
    turn = {
        "role": "assistant",
        "content": "<think>Hm</think>4",
        "reasoning": "Hm",
        "reasoning_details": details,
    }
    assert read_messages([turn]) == (Message("assistant", "4", "Hm"),)


@pytest.mark.parametrize("markup", [each for each in MARKUPS if not each.only_in])
def test_each_markup_is_reasoning_also_when_cut_off_or_opened_by_the_template(markup):
    opening, closing = markup.opening, markup.closing
    assert reply(f"{opening}\nHmm.\n{closing}\n\nFour.") == Message("assistant", "Four.", "Hmm.")
    if not closing[0].isalpha():
        assert reply(f"{opening}Hmm, and") == Message("assistant", "", "Hmm, and")
    if markup.in_template:
        assert reply(f"Hmm.{closing}Four.") == Message("assistant", "Four.", "Hmm.")
        assert completion(f"Q\n{opening}\n", "Hmm") == (Message("user", "Q"), Message("assistant", "", "Hmm"))


@pytest.mark.parametrize(
    ("given", "reasoning", "text"),
    [
        (
            "<|channel|>analysis<|message|>A<|end|><|start|>assistant<|channel|>final<|message|>B<|return|>",
            "A",
            "B",
        ),
        ("<|channel|>analysis<|message|>A, and", "A, and", ""),
        ("analysisWe add.assistantfinalB", "We add.", "B"),
        ("analysisWe add, and", "We add, and", ""),
        ("<thought>A</thought>B", "A", "B"),
        ("<|begin_of_thought|>A<|end_of_thought|>\n<|begin_of_solution|>B<|end_of_solution|>", "A", "B"),
    ],
)
def test_channels_and_wrapped_answers(given, reasoning, text):
    assert reply(given) == Message("assistant", text, reasoning)


@pytest.mark.parametrize(
    "text",
    [
        "analysis shows that it is four.",
        "Use this template:\n```xml\n<reasoning>why</reasoning>\n```",
        "<thought>\nAs prompted, I explain my step.\n</thought>\n<execute>ls</execute>",
        "Here is my thought process: add them. It is four.",
    ],
)
def test_prose_that_resembles_a_markup_stays_prose(text):
    assert reply(text) == Message("assistant", text)


def calling(*ids):
    calls = [{"id": each, "function": {"name": "stock", "arguments": each}} for each in ids]
    return {"role": "assistant", "tool_calls": calls}


def answering(call):
    return {"role": "tool", "tool_call_id": call, "content": f"count of {call}"}


@pytest.mark.parametrize(
    ("turns", "outputs"),
    [
        ([calling("a", "b"), answering("b"), answering("a")], ["count of a", "count of b"]),
        ([calling("a"), calling("b"), answering("b"), answering("a")], ["count of a", "count of b"]),
        ([calling("a", "b"), answering("b")], ["(In answer to stock(b))\ncount of b"]),
        (
            [calling("a", "b"), answering("a"), calling("c"), answering("b"), answering("c")],
            ["count of a", "(In answer to stock(b))\ncount of b", "count of c"],
        ),
        ([calling("a"), answering("a"), calling("a", "a"), *[answering("a")] * 2], ["count of a"] * 3),
        ([calling("a", "b"), answering("y"), answering("x")], ["count of y", "count of x"]),
    ],
    ids=["parallel", "a turn for each call", "one unanswered", "late", "reused ids", "unknown ids"],
)
def test_results_stand_in_the_order_of_their_calls_or_name_them(turns, outputs):
    assert [turn.text for turn in read_messages(turns) if turn.role == "tool"] == outputs


def test_agents_that_share_a_chat_are_named():
    turns = [
        calling("a") | {"name": "coder"},
        answering("a"),
        {"role": "assistant", "name": "critic", "content": "No"},
    ]
    assert [turn.agent for turn in read_messages(turns)] == ["coder", "coder", "critic"]
    assert [turn.agent for turn in read_messages(turns[:2])] == ["", ""]


@pytest.mark.parametrize(
    ("turn", "named"),
    [
        ({"role": "assistant", "utterance": "Four"}, "field 'utterance'"),
        ({"role": "assistant", "content": "4", "aside": {"said": "I peeked at the key"}}, "field 'aside'"),
        ({"role": "assistant", "content": [{"type": "musing", "musing": "Hm"}]}, "type 'musing'"),
        ({"role": "assistant", "content": [{"type": "reasoning", "steps": ["Hm"]}]}, "field 'steps'"),
        ({"role": "user", "content": [{"type": "tool_result", "payload": "4"}]}, "field 'payload'"),
        ({"type": "function_call_output", "payload": "4"}, "field 'payload'"),
        ({"role": "narrator", "content": "Four"}, "role 'narrator'"),
        ("Four", "'Four'"),
    ],
)
def test_text_that_has_no_place_is_an_error_that_names_it(turn, named):
    with pytest.raises(ValueError, match=named):
        read_messages([turn])


def test_a_field_of_ones_own_can_be_passed_over(tmp_path):
    turn = {"role": "assistant", "content": "4", "country": "New Zealand", "review": "Looks right to me"}
    log = write(tmp_path / "a.jsonl", native(messages=[turn]))
    with pytest.raises(InputError, match=r"line 1: .*'review'.*`ignore_fields`"):
        read(log)
    assert read(log, ignore_fields=["review"]).load(0).messages == (Message("assistant", "4"),)


@pytest.mark.parametrize(
    "data",
    [
        {"type": "file", "name": "a.py"},
        {"type": "profile", "bio": "Hi"},
        {"content": "Hi", "status": "unsent"},
    ],
)
def test_a_tools_data_is_not_taken_for_a_block(data):
    assert read_messages([{"role": "tool", "content": [data]}]) == (Message("tool", json.dumps(data)),)


_TEXT = st.sampled_from([None, "", "a", "b", "<think>Hm</think>So"])
_FUNCTION = st.fixed_dictionaries({"name": st.sampled_from("ab"), "arguments": st.sampled_from(["", "{}"])})
_CALL = st.fixed_dictionaries({"function": _FUNCTION}, optional={"id": st.sampled_from("ab")})
_PLAIN_FIELDS = {
    "system": {},
    "user": {},
    "assistant": {"reasoning_content": _TEXT, "tool_calls": st.lists(_CALL, max_size=3)},
    "tool": {"tool_call_id": _TEXT, "name": _TEXT},
}
_PLAIN_TURN = st.one_of(
    st.fixed_dictionaries({"role": st.just(role)}, optional={"content": _TEXT, **fields})
    for role, fields in _PLAIN_FIELDS.items()
)


@given(st.lists(_PLAIN_TURN, max_size=8))
def test_a_timestamp_on_each_message_changes_nothing(turns):
    assert read_messages(turns) == read_messages([turn | {"timestamp": 1} for turn in turns])


def test_reasoning_in_blocks_beside_plain_text_is_read_without_its_signature():
    blocks = [{"type": "thinking", "thinking": "Hm", "signature": "c2ln"}]
    turn = {"role": "assistant", "content": "So.", "reasoning_content": blocks}
    assert read_messages([turn]) == (Message("assistant", "So.", "Hm"),)


def test_a_tool_of_inspect_may_print_nothing():
    turn = {"role": "tool", "content": "", "tool_call_id": "1", "function": "bash"}
    assert read_messages([turn]) == (Message("tool"),)
