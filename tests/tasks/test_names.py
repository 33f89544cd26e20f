from datetime import date

import pytest

from judge_engine.tasks.names import Match, is_slip, match_names

LISTED = {
    "Claude 3.5 Sonnet": date(2024, 6, 20),
    "Claude 3.5 Sonnet (October 2024)": date(2024, 10, 22),
    "Gemini 2.5 Pro (Mar 2025)": None,
    "Gemini 2.5 Pro (Jun 2025)": None,
    "Gemini 3 Pro": None,
    "GPT-5": None,
    "GPT-5.4 Mini": None,
}


@pytest.mark.parametrize(
    ("one", "other", "slip"),
    [
        ("gemini-2.5-flash", "Gemini 2.5 Flahs", True),
        ("gpt-4o-mini", "openai/GPT4o_mini", True),
        ("claude-sonnet-4", "claude-sonet-4", True),
        ("gemini-2.5-flash", "gemini-2.5-flash-lite", False),
        ("gpt-4", "gpt-4o", False),
        ("llama-3-8b", "llama-3-8b-it", False),
        ("command-r", "command-r+", False),
        ("checkpoint-a", "checkpoint-b", False),
        ("step-10000", "step-1000", False),
    ],
)
def test_a_sibling_is_not_a_slip(one, other, slip):
    assert is_slip(one, other) == is_slip(other, one) == slip


@pytest.mark.parametrize(
    ("model", "match"),
    [
        ("openai/gpt-5.4-mini", Match("GPT-5.4 Mini", True)),
        ("claude-3-5-sonnet-20240620", Match("Claude 3.5 Sonnet", True)),
        ("claude-sonnet-3-5-20241022", Match("Claude 3.5 Sonnet (October 2024)", True)),
        ("gemini-2.5-pro", Match("Gemini 2.5 Pro (Jun 2025)", False)),
        ("gemini-2.5-pro-preview-03-25", Match("Gemini 2.5 Pro (Mar 2025)", False)),
        ("gemini-3-pro-preview", Match("Gemini 3 Pro", False)),
        ("gpt-5-2025-08-07", Match("GPT-5", False)),
        ("gemini-2.5-pro-2025-09-01", None),
        ("gpt-5-mini", None),
        ("gpt-5-our-finetune", None),
        ("gpt-4.5-mini", None),
    ],
)
def test_only_the_same_name_is_a_certain_match(model, match):
    assert match_names([model], LISTED).get(model) == match
