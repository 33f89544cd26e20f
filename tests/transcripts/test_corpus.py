import gzip
import json
import pickle

import pytest
from hypothesis import given
from hypothesis import strategies as st
from logs import chat, native, noted, read, write

from judge_engine import InputError, corpus_from, open_corpus
from judge_engine.io import compression
from judge_engine.io.compression import zstd
from judge_engine.transcripts import decoding, source
from judge_engine.transcripts.records import Message, ToolCall, Transcript

CALL = {"id": "", "type": "function", "function": {"name": "add", "arguments": '{"a": 2}'}}


def test_a_native_line_keeps_everything(tmp_path):
    messages = [
        {"role": "user", "content": "Add."},
        {"role": "assistant", "content": None, "reasoning_content": "Use it.", "tool_calls": [CALL]},
        {"role": "tool", "content": "4"},
        {"role": "assistant", "content": "Four"},
    ]
    extras = {"attempt": 2, "domain": "maths", "options": ["3", "4"], "target": "4", "metadata": {"k": [1]}}
    corpus = read(write(tmp_path / "a.jsonl", native(item_id=7, messages=messages, **extras)))
    assert corpus.load(0) == Transcript(
        **extras
        | {"model": "a", "benchmark": "sums", "item_id": "7", "correct": True, "options": ("3", "4")},
        messages=(
            Message("user", "Add."),
            Message("assistant", reasoning="Use it.", tool_calls=(ToolCall("add", '{"a": 2}'),)),
            Message("tool", "4"),
            Message("assistant", "Four"),
        ),
    )
    assert corpus.index.row(0) == (
        0,
        "a",
        "sums",
        "7",
        2,
        "maths",
        True,
        7,
        4,
        11,
        1,
        1,
        2,
        False,
        0,
        0,
        None,
    )
    assert pickle.loads(pickle.dumps(corpus)).load(0) == corpus.load(0)


@pytest.mark.parametrize("compress", [bytes, gzip.compress, zstd.compress])
def test_bom_crlf_blank_lines_and_compression_change_nothing(tmp_path, compress):
    lines = [native("b"), native("a")]
    text = "\ufeff\r\n" + "\r\n \r\n".join(map(json.dumps, lines))
    (tmp_path / "log").write_bytes(compress(text.encode()))
    assert read(tmp_path / "log").digest == corpus_from(reversed(lines)).digest


@pytest.mark.parametrize("change", [{"correct": False}, {"model": "b"}, {"messages": chat(answer="5")}])
def test_the_digest_covers_labels_and_text(change):
    assert corpus_from([native()]).digest != corpus_from([native(**change)]).digest


def test_a_lone_surrogate_is_replaced(tmp_path):
    line = native("m\ud83d", messages=chat(answer="cut \ud83d, whole 😀"), metadata={"n": 10**30})
    for corpus in read(write(tmp_path / "a.jsonl", line)), corpus_from([line]):
        assert (corpus.load(0).model, corpus.load(0).messages[1].text) == ("m\ufffd", "cut \ufffd, whole 😀")


@pytest.mark.parametrize("position", [0, 1, 2])
@pytest.mark.parametrize(
    "bad",
    [
        '{"model": "a", "bench',
        "not json",
        "[1]",
        json.dumps(native(correct="maybe")),
        json.dumps(native(model=None)),
        json.dumps(native(messages=[{"role": "narrator"}])),
        json.dumps({key: value for key, value in native().items() if key != "messages"}),
        '{"metadata": ' + "[" * 100_000,
    ],
    ids=range(8),
)
def test_a_bad_line_is_named(tmp_path, bad, position):
    lines = [json.dumps(native("x")), json.dumps(native("y"))]
    lines.insert(position, bad)
    (tmp_path / "a.jsonl").write_text("\n".join(lines))
    with pytest.raises(InputError, match=rf"a\.jsonl, line {position + 1}: "):
        read(tmp_path)


def test_duplicates_name_both_places(tmp_path):
    write(tmp_path / "a.jsonl", native("z"), native(item_id=1))
    write(tmp_path / "b.jsonl", native(item_id="1"))
    with pytest.raises(InputError, match=r"b\.jsonl, line 1: a duplicate of .*a\.jsonl, line 2"):
        read(tmp_path)


def test_a_folder_skips_what_is_no_log_and_a_named_file_does_not(tmp_path):
    log = write(tmp_path / "a.jsonl", native())
    (tmp_path / "models.csv").write_text("model,capability\na,1\n")
    (tmp_path / "study.toml").write_text("[data]\n")
    (tmp_path / "loop").symlink_to(tmp_path)
    for name in ("run/manifest.json", "run/summary.json", "cache/cache.db", ".git/x.json", "old/b.jsonl"):
        write(tmp_path / name, native())
    write(tmp_path / "list.json", [1, 2])
    corpus = read([tmp_path, log], exclude=["old"])
    reasons = {path.rpartition("/")[2]: reason for path, reason in corpus.skipped}
    assert len(corpus) == 1
    assert reasons.keys() == {"models.csv", "study.toml", "loop", "run", "cache", ".git", "old", "list.json"}
    assert (reasons["run"], reasons["cache"]) == ("a run folder", "a cache")
    for name in ("models.csv", "missing.jsonl"):
        with pytest.raises(InputError, match=name):
            open_corpus([log, tmp_path / name])
    assert len(open_corpus(tmp_path / "*.jsonl")) == 1


def test_limits(tmp_path, monkeypatch):
    deep = {}
    for _ in range(source.MAX_NESTING):
        deep = {"in": deep}
    with pytest.raises(InputError, match="nested deeper than the limit"):
        read(write(tmp_path / "deep.jsonl", native(metadata=deep)))
    for module in source, decoding:
        monkeypatch.setattr(module, "MAX_RECORD_BYTES", 1 << 20)
    big = native(messages=chat("x" * (3 << 20)))
    for path in write(tmp_path / "big.jsonl", native("b"), big), write(tmp_path / "big.json", [big]):
        with pytest.raises(InputError, match="over the limit of 1 MB"):
            read(path)
    (tmp_path / "wide.gz").write_bytes(
        gzip.compress(json.dumps(native()).encode() + (b" " * 9999 + b"\n") * 900)
    )
    monkeypatch.setattr(compression, "MAX_EXPANSION", 100)
    with pytest.raises(InputError, match="decompresses to over"):
        read(tmp_path / "wide.gz")


class Trickle:
    """A text file that gives a few characters at a time, so that every value meets a window's edge."""

    def __init__(self, text, step):
        self.pieces = (text[at : at + step] for at in range(0, len(text), step))

    def read(self, size):
        return next(self.pieces, "")


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=8,
)


@given(st.lists(VALUES), st.integers(1, 9), st.sampled_from([None, 2]))
def test_streaming_gives_what_the_standard_parser_does(values, step, indent):
    scanner = decoding.Scanner(Trickle(json.dumps(values, indent=indent), step))
    assert [value for _, value in scanner.members()] == values


@pytest.mark.parametrize(
    ("name", "attempts", "correct", "with_calls"),
    [("agentdojo-utility", 2037, 1095, 1848), ("zeroeval-maths", 38_424, 19_447, 0)],
)
def test_public_corpora_have_their_published_counts(shared, name, attempts, correct, with_calls):
    corpus = open_corpus(shared / "corpora" / name)
    index = corpus.index
    assert (index.height, index["correct"].sum(), (index["tool_calls"] > 0).sum()) == (
        attempts,
        correct,
        with_calls,
    )
    assert noted(corpus, "share an id but not") == (name == "agentdojo-utility")
