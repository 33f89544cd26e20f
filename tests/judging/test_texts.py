import polars as pl
import pytest

from judge_engine.judging.texts import Texts


@pytest.mark.parametrize("size", [1, 18, 100, 1 << 20])
def test_the_table_holds_each_text_once_wherever_a_batch_ends(size):
    store = Texts()
    expected = [*{store.add("é" * length).id: "é" * length for length in [*range(60), 5]}.items()]
    assert pl.concat(store.batches(size, without=dict(expected[:30]))).rows() == expected[30:]
