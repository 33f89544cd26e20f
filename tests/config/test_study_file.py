import pytest
from studies import SIMULATED, all_solved

import judge_engine
from judge_engine import InputError


@pytest.mark.parametrize(
    ("tables", "message"),
    [
        ({"run": {"budget": 5}}, "`run.budget`. Did you mean 'budget_usd'?"),
        ({"run": {"period": "2024-H2"}}, "It belongs under [task]"),
        ({"judge": SIMULATED | {"concurency": 3}}, "`judges.main.concurency`. Did you mean 'concurrency'?"),
        ({"judge": SIMULATED | {"price": {"input": 1}}}, "`judges.main.price.output` is missing"),
        ({"judge": {"provider": "openai"}}, "needs `model`"),
        ({"judges": SIMULATED}, "[judges.main]"),
        ({"taks": {}}, "Did you mean 'task'?"),
        ({"task": {"items": 0}}, "`task.items`: Input should be greater than 0"),
        ({"run": {"protocols": ["pairwize"]}}, "Did you mean 'pairwise'?"),
        ({"judge": None, "run": {"protocols": ["pairwise"]}}, "needs a judge"),
        ({"experiments": {"remove": ["tool"]}}, "Did you mean 'tools'?"),
        ({"rubric": {"criteria": {"care": {"promt": "?"}}}}, "`rubric.criteria.care.promt`"),
        ({"rubric": {"prompt": "Does it match {metadata.answer}?"}}, "lacks"),
    ],
)
def test_a_mistake_is_named_with_its_remedy(lab, tables, message):
    with pytest.raises(InputError) as refusal:
        judge_engine.plan(lab.data(*all_solved()).study(**tables))
    assert message in str(refusal.value)


def test_a_key_in_the_study_file_is_refused_and_not_repeated(lab, cli):
    done = cli("plan", lab.data(*all_solved()).study(SIMULATED | {"api_key": "hunter2"}), code=2)
    assert "api_key_env" in done.stderr
    assert "hunter2" not in done.stderr


def test_paths_are_relative_to_the_file_however_it_was_saved(lab, monkeypatch, tmp_path_factory):
    study = lab.data(*all_solved()).study()
    study.write_bytes(b"\xef\xbb\xbf" + study.read_bytes().replace(b"\n", b"\r\n"))
    monkeypatch.chdir(tmp_path_factory.mktemp("elsewhere"))
    assert judge_engine.run(study, "out").summary.status == "complete"
    assert (lab / "cache").is_dir()
