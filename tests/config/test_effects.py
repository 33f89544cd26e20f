import pytest
from studies import SIMULATED, all_solved

import judge_engine
from judge_engine import InputError, Study
from judge_engine.config.loading import tables_of


def tables(model):
    for field in model.model_fields.values():
        for table in tables_of(field.annotation):
            yield table
            yield from tables(table)


@pytest.mark.parametrize("table", dict.fromkeys(tables(Study)))
def test_every_setting_declares_what_it_affects(table):
    assert [key for key in table.model_fields if table.effect(key) is None] == []


@pytest.mark.parametrize(
    ("references", "settings", "words"),
    [
        (0, {"run": {"interval_width": 1}}, r"\[run\] interval_width .* Rank job"),
        (0, {"run": {"interval_width": 1}, "rubric": {"prompt": "Good?"}}, "interval_width .* Score job"),
        (0, {"run": {"list_size": 3}, "rubric": {"prompt": "Good?"}}, "list_size"),
        (0, {"task": {"irt_models": "earlier"}}, "irt_models"),
        (3, {"run": {"round_items": 3}}, r"needs \[run\] interval_width"),
        (3, {"run": {"design": "complete"}}, "needs the pairwise protocol"),
        (3, {"task": {"distance": 2}}, r"needs \[task\] period"),
        (3, {"embeddings": SIMULATED}, "needs the embeddings protocol"),
    ],
)
def test_a_setting_that_the_job_would_ignore_is_refused(lab, references, settings, words):
    with pytest.raises(InputError, match=words):
        judge_engine.plan(lab.data(*all_solved(references, 2)).study(**settings))
