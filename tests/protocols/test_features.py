from math import log1p

import pytest

from judge_engine.protocols.features import FEATURE_NAMES, features
from judge_engine.transcripts.records import Message, ToolCall, Transcript
from judge_engine.transcripts.views import VIEW_NAMES, View


def measured(*messages, view="full"):
    turns = (Message("user", "Maybe check this?"), *messages)
    transcript = Transcript(model="m", benchmark="b", item_id="1", messages=turns)
    return dict(zip(FEATURE_NAMES, features(transcript, View.parse(view)), strict=True))


def rates(text, view="full"):
    values = measured(Message("assistant", text), view=view)
    return {name: values[name] for name in FEATURE_NAMES[3:12] if values[name]}


def test_a_worked_example():
    reasoning, text = "Wait, I’m not sure. Maybe we check?", "Clearly so, but"
    calls = (ToolCall("verify", "maybe"),) * 2
    values = measured(Message("assistant", text, reasoning, tool_calls=calls), Message("tool", "but but"))
    assert list(values.values()) == pytest.approx(
        [log1p(len(reasoning + text)), log1p(len(reasoning)), 1, 200, *[100] * 8, log1p(2)]
    )


def test_phrases_match_whole_longest_first_and_side_by_side():
    assert rates("butter also waiter") == {}
    assert rates("NOT\n confident") == {"uncertainty": 500}
    assert rates("but but") == {"contrast": 1000}


def test_i_counts_only_as_a_pronoun():
    assert rates("Part I covers i, i.e. I = 2 where I is big") == {}
    assert rates("I see I'm late") == {"first_person": 500}


@pytest.mark.parametrize(
    "other",
    [
        "```py\nbut ? \n```",
        "`but`",
        "$so?$",
        "$$ so $$",
        r"\( so \)",
        r"\[ \frac{so}{2} \]",
        "**Final answer:** so",
    ],
)
def test_code_maths_and_the_answer_line_are_left_out(other):
    assert rates(f"maybe right\n{other}") == {"hedges": 500}


def test_prices_and_json_answers_are_prose():
    assert rates("$5 but only $6") == {"contrast": 250}
    assert rates('```json\n{"reasoning": "maybe $so$\n```') == {"hedges": 500}


def test_views_are_honoured():
    text = "maybe " * 100 + "since " * 100 + "check " * 100 + "."
    assert rates(text, "keep:middle_third") == {"inference": 1000}
    assert set(rates(text, "remove:first_third")) == {"inference", "verification"}
    turn = Message("assistant", "so " * 99 + "so.", "but" * 100, tool_calls=(ToolCall("f", ""),))
    assert measured(turn, view="remove:reasoning")["has_reasoning"] == 0
    assert measured(turn, view="remove:tools")["log_tool_calls"] == 0
    assert measured(turn, view="keep:first_third")["log_tool_calls"] == 0
    assert measured(turn, view="random:reasoning")["log_chars"] == pytest.approx(log1p(300), abs=0.011)


@pytest.mark.parametrize("view", VIEW_NAMES)
def test_an_empty_transcript_is_all_zeros(view):
    assert list(measured(view=view).values()) == [0] * 13
