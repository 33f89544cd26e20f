import polars as pl
import pytest

from judge_engine.judging.texts import Texts


@pytest.mark.parametrize("size", [1, 18, 100, 1 << 20])
def test_the_table_holds_each_text_once_wherever_a_batch_ends(size):
    store = Texts()
    expected = [*{store.add("é" * length).id: "é" * length for length in [*range(60), 5]}.items()]
    assert pl.concat(store.batches(size, without=dict(expected[:30]))).rows() == expected[30:]


def test_a_text_that_recurs_after_it_was_forgotten_keeps_its_id_and_is_saved_once(monkeypatch):
    monkeypatch.setattr("judge_engine.judging.texts._REMEMBERED", 2)
    store, words = Texts(), ["a", "", "bé", "c", "a", "bé"]
    added = [store.add(word) for word in words]
    assert [store.read(text) for text in added] == words
    assert added[0].offset != added[4].offset
    assert pl.concat(store.batches(1)).rows() == [(text.id, store.read(text)) for text in added[:4]]
