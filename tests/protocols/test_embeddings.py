import os
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from judge_engine.errors import InputError, MissingExtraError
from judge_engine.protocols.embeddings import LocalEmbedder, chunks, pool
from judge_engine.transcripts.tokens import estimate_tokens


@given(st.text(max_size=300), st.integers(8, 60))
def test_chunks_fit_and_cover_the_text(text, max_tokens):
    pieces = chunks(text, max_tokens, 0)
    assert "".join(pieces) == text
    assert all(0 < estimate_tokens(piece) <= max_tokens for piece in pieces)


def test_chunks_overlap():
    assert chunks("abcdefghijklmnopqrstuvwxyz" * 2, 8, 1) == [
        "abcdefghijklmnopqrstuvwxyzabcdef",
        "cdefghijklmnopqrstuvwxyz",
    ]
    with pytest.raises(InputError, match="overlap"):
        chunks("text", 100, 100)


def test_pooling_weighs_directions_by_length():
    assert pool([[10, 0], [0, 0.1]], [3, 4]) == pytest.approx([0.6, 0.8])
    assert pool([[0, 0]], [1]) == pytest.approx([0, 0])


def test_the_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    with pytest.raises(MissingExtraError, match="embeddings"):
        LocalEmbedder("any")


def test_a_folder_without_a_model(tmp_path):
    pytest.importorskip("onnxruntime", reason="needs the embeddings extra")
    with pytest.raises(InputError, match=r"has no onnx/model\.onnx"):
        LocalEmbedder(str(tmp_path))


@pytest.mark.skipif(
    os.environ.get("JUDGE_ENGINE_TEST_DOWNLOADS") != "1",
    reason="downloads a model; set JUDGE_ENGINE_TEST_DOWNLOADS=1",
)
def test_a_real_model_reads_meaning_and_the_whole_text():
    pytest.importorskip("onnxruntime", reason="needs the embeddings extra")
    embedder = LocalEmbedder("Xenova/all-MiniLM-L6-v2")
    long = "A cat sat on the mat. " * 100 + "Income tax is due in April. " * 400
    vectors = embedder.embed(["A cat sat.", "A kitten is sitting.", "Tax law", long, ""])
    cat, kitten, tax, mostly_tax, _ = vectors
    assert np.linalg.norm(vectors, axis=1) == pytest.approx(1, abs=1e-5)
    assert cat @ kitten > cat @ tax + 0.3
    assert mostly_tax @ tax > mostly_tax @ cat
    assert np.array_equal(embedder.embed(["Tax law"])[0], tax)
