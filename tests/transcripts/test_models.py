import polars as pl
import pytest
from logs import chat, native

from judge_engine import InputError, corpus_from
from judge_engine.transcripts.models import read_models, withholding


def test_a_model_has_one_row_for_each_domain(tmp_path):
    (path := tmp_path / "models.csv").write_text("model,domain,capability\na,maths,1\na,code,2\nb,,\n")
    assert read_models(path)["capability"].to_list() == [1, 2, None]
    path.write_text(path.read_text() + "b,,3\n")
    with pytest.raises(InputError, match="line 5: 'b' is listed twice"):
        read_models(path)


def test_only_a_model_that_reasons_can_withhold():
    sealed = [{"role": "assistant", "content": [{"type": "redacted_thinking", "data": "x"}]}]
    lines = [native("plain"), native("listed"), native("sealed", messages=sealed)]
    models = read_models(
        pl.DataFrame({"model": ["plain", "listed", "open"], "reasoning": [False, True, True]})
    )
    assert withholding(corpus_from(lines).index, models) == []
    index = corpus_from([*lines, native("open", messages=chat(answer="<think>Hm</think>4"))]).index
    assert (withholding(index, models), withholding(index, None)) == (["listed", "sealed"], ["sealed"])
