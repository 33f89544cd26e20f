"""Damaged input gives a result or an `InputError` that names the file, and nothing else."""

import gzip
import json
from contextlib import contextmanager

import pytest
from hypothesis import given
from hypothesis import strategies as st
from logs import chat, inspect_log, native, read, sample, turns, write

from judge_engine import InputError
from judge_engine.io.tables import read_table
from judge_engine.judging.templates import Template
from judge_engine.transcripts.masking import mask
from judge_engine.transcripts.models import COLUMNS
from judge_engine.transcripts.rendering import render

MODELS = b"model,release_date,capability,reasoning\na,2025-01-02,0.5,yes\nb,3 May 2024,-1.5,no\n"
REQUEST = {"gen_args_0": {"arg_0": "2 + 2?", "arg_1": {"temperature": 0}}}
STEP = {"source": "agent", "message": "Go", "tool_calls": [{"function_name": "f", "arguments": {}}]}
LOGS = {
    "native.jsonl": native(options=["3", "4"], attempt=1, metadata={"level": 1}),
    "inspect.json": inspect_log(sample()),
    "lm-eval.jsonl": {"doc_id": 0, "doc": {"q": 1}, "arguments": REQUEST, "resps": [["4"]], "acc": 1},
    "atif.json": {"schema_version": "ATIF-v1.7", "agent": {"name": "t"}, "steps": [STEP]},
    "swe.traj": {"info": {}, "history": chat(), "trajectory": [{"action": "ls", "observation": "a"}]},
    "mini.traj.json": {"info": {"exit_status": "Submitted"}, "messages": chat()},
}
ODD = [None, True, -1, 2**70, float("nan"), "", "\ud800", "../x", [], [[]], [None], {}, {"role": "tool"}]
SPLICES = st.lists(
    st.tuples(
        st.integers(0, 999), st.integers(0, 3), st.sampled_from([b"", *map(bytes, zip(b'",;\n\r\0\xff.9'))])
    ),
    min_size=1,
    max_size=3,
)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("fuzz")


@contextmanager
def read_or_refused(name):
    try:
        yield
    except InputError as error:
        assert name in str(error)


def spliced(content, splices):
    for at, dropped, added in splices:
        at %= len(content)
        content = content[:at] + added + content[at + dropped :]
    return content


def places(value):
    """Each container within a JSON value, with each of its keys."""
    keys = value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    return [place for key in keys for place in [(value, key), *places(value[key])]]


@pytest.mark.parametrize("name", LOGS)
@given(data=st.data())
def test_a_log_with_a_field_of_the_wrong_shape(folder, name, data):
    log = json.loads(json.dumps(LOGS[name]))
    holder, key = data.draw(st.sampled_from(places(log)))
    holder[key] = data.draw(st.sampled_from(ODD))
    with read_or_refused(name):
        corpus = read(write(folder / name, log))
        for row in range(len(corpus)):
            rendered = render(corpus.load(row), whole=True)
            assert rendered.content_chars <= len(rendered.text)


@given(SPLICES)
def test_a_damaged_gzipped_log_is_whole_or_refused(folder, splices):
    lines = "".join(json.dumps(native(item_id=item)) + "\n" for item in range(3))
    (path := folder / "log.jsonl.gz").write_bytes(spliced(gzip.compress(lines.encode(), mtime=0), splices))
    with read_or_refused(path.name):
        corpus = read(path)
        assert [turns(corpus.load(row))[1] for row in range(len(corpus))] == [("assistant", "It is 4.")] * 3


@given(SPLICES)
def test_a_damaged_table_is_typed_or_refused(folder, splices):
    (path := folder / "models.csv").write_bytes(MODELS)
    schema = read_table(path, COLUMNS).schema
    path.write_bytes(spliced(MODELS, splices))
    with read_or_refused(path.name):
        assert read_table(path, COLUMNS).schema == schema


def texts(*pieces):
    return st.lists(st.sampled_from(pieces), max_size=12).map("".join)


@given(texts("{", "}", "\\", " ", "task", "x", "{task}", "{{ task }}"))
def test_a_template_never_reads_its_values_as_placeholders(text):
    with read_or_refused("prompt.md"):
        template = Template(text, "prompt.md")
        (filled,) = template.around(0, {"task": "<{task}>"})
        assert filled.count("<{task}>") == len(template.placeholders)


WORDS = texts(
    "I am ", "Claude", "GPT-4", " made by ", "我是", "模型", "由", "开发", "é", "\ud800", "(", "/", "-1"
)


@given(WORDS, WORDS, WORDS)
def test_no_text_or_model_name_lets_a_key_through(before, after, model):
    body = "aB3dE6gH9jK2mN5pQ8sT1vW4yZ7cF0hJ"
    assert body not in mask(f"{before}\nghp_{body} {after}", model, "")
