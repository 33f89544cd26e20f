import pytest

from judge_engine.config.rubric import RubricSettings
from judge_engine.errors import InputError
from judge_engine.judging.prompts import rubric_prompt
from judge_engine.judging.templates import Template


def test_values_are_substituted_once():
    template = Template('{question} {"k": 1} \\{x} A: {answer_a} B: {{ answer_b }}.', "here")
    assert template.around(2, {"task": "{answer_a}"}) == ['{answer_a} {"k": 1} {x} A: ', " B: ", "."]


@pytest.mark.parametrize(
    ("kind", "settings", "message"),
    [
        ("rubric", {"prompt": "Rate {transcirpt}"}, "Did you mean 'transcript'"),
        ("rubric", {"prompt": "Rate {transcript}"}, "does not ask for a last line"),
        ("rubric", {"prompt": "{transcript} {transcript} {format}"}, "once"),
        ("pairwise", {"prompt": "{answer_b} {answer_a} {format}"}, "{transcript_a} then {transcript_b}"),
        ("listwise", {"prompt": "{answer_a} {answer_b} {format}"}, "{transcripts}"),
        ("rubric", {"prompt": "Good?", "scale": (1, 10), "verdict": "Rating: [[7]]"}, "would be read as"),
        ("rubric", {"prompt": "{transcript}", "verdict": "[[A]]"}, "reads verdicts on"),
    ],
)
def test_a_prompt_that_could_not_work_is_refused(kind, settings, message):
    with pytest.raises(InputError) as refusal:
        rubric_prompt(kind, RubricSettings(**settings))
    assert message in str(refusal.value)
