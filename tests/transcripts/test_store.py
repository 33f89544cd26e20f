import os
import subprocess
import sys
import time

import pytest
from logs import chat, native, read, write

from judge_engine import InputError, ReadSettings, open_corpus, register_reader
from judge_engine.io.files import INDEX, home_folder
from judge_engine.transcripts.readers.registry import READERS
from judge_engine.transcripts.records import Message, Transcript


@pytest.fixture(autouse=True)
def index(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("JUDGE_ENGINE_HOME", str(tmp_path_factory.mktemp("home")))
    return home_folder() / INDEX


def parsed(path, **settings):
    """The names of the files that opening these logs parses."""
    names = []

    def map_files(function, jobs):
        names.extend(job.path.name for job in jobs)
        return map(function, jobs)

    open_corpus(path, ReadSettings(**settings), map_files=map_files)
    return names


def test_only_what_changed_is_parsed_again(tmp_path, index):
    log = write(tmp_path / "a.jsonl", native("a"))
    write(tmp_path / "b.jsonl", native("b"))
    assert parsed(tmp_path) == ["a.jsonl", "b.jsonl"]
    assert parsed(tmp_path) == parsed(tmp_path, domain="maths") == []
    before = log.stat()
    time.sleep(0.02)
    write(log, native("c"))
    os.utime(log, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert parsed(tmp_path) == ["a.jsonl"]
    assert parsed(tmp_path, ignore_fields=["x"]) == ["a.jsonl", "b.jsonl"]
    assert sorted(os.listdir(tmp_path)) == ["a.jsonl", "b.jsonl"]  # noqa: PTH208
    assert not any(path.stat().st_mode & 0o077 for path in [index, *index.iterdir()])


def test_a_corpus_outlives_a_change_and_old_shards_go(tmp_path, index):
    for length in range(8):
        corpus = read(write(tmp_path / "a.jsonl", native(messages=chat(answer="x" * length))))
        read(write(tmp_path / "a.jsonl", native(messages=chat(answer="y" * 99))))
        assert corpus.load(0).messages[1].text == "x" * length
    assert len(list(index.glob("*-*"))) == 3
    next(index.glob("*-*")).with_suffix(".part").touch()  # As a killed process leaves it.
    for path in index.iterdir():
        os.utime(path, (0, 0))
    read(write(tmp_path / "b.jsonl", native()))
    assert len(list(index.glob("*-*"))) == 1


@pytest.mark.parametrize("kept", [0, 0.5, 0.99])
def test_a_damaged_shard_is_made_again(tmp_path, index, kept):
    digest = read(write(tmp_path / "a.jsonl", native())).digest
    [shard] = index.glob("*-*")
    os.truncate(shard, int(shard.stat().st_size * kept))
    assert read(tmp_path).digest == digest


def test_an_index_that_cannot_be_written_names_the_remedy(tmp_path, monkeypatch):
    log = write(tmp_path / "a.jsonl", native())
    monkeypatch.setenv("JUDGE_ENGINE_HOME", str(log))
    with pytest.raises(InputError, match="JUDGE_ENGINE_HOME"):
        read(log)


def test_two_unguarded_scripts_share_the_index_with_workers(tmp_path):
    lines = [native(f"m{number}") for number in range(6)]
    for number, line in enumerate(lines):
        write(tmp_path / "logs" / f"{number}.jsonl", line)
    (tmp_path / "script.py").write_text(
        "import judge_engine, judge_engine.transcripts.store as store\n"
        "store._POOL_BYTES = 0\n"
        "print(judge_engine.open_corpus('logs').digest)\n"
    )
    command = [sys.executable, "script.py"]
    both = [subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True) for _ in range(2)]
    assert [each.communicate(timeout=120)[0].split() for each in both] == [
        [read(tmp_path / "logs").digest]
    ] * 2


def test_a_registered_reader_is_used(tmp_path, request):
    built_in = list(READERS)
    request.addfinalizer(lambda: READERS.__setitem__(slice(None), built_in))

    def read_lines(source, settings):
        for line in source.lines():
            _, model, text = line.decode().split()
            yield Transcript(model=model, benchmark="b", item_id="1", messages=(Message("assistant", text),))

    (tmp_path / "own.txt").write_text("SAID a yes\nSAID b no\n")
    with pytest.raises(InputError, match="Found no logs"):
        read(tmp_path)
    register_reader("said", lambda source, settings: source.head.startswith(b"SAID"), read_lines)
    assert read(tmp_path).load(1).messages[0].text == "no"


def test_past_its_size_limit_the_index_drops_the_oldest_shards_that_no_process_uses(
    tmp_path, index, monkeypatch
):
    logs = [
        write(tmp_path / f"{name}.jsonl", native(name, messages=chat(answer="x" * 10_000))) for name in "abcd"
    ]
    in_use = read(logs[0])
    script = "import sys, judge_engine; [judge_engine.open_corpus(log) for log in sys.argv[1:]]"
    subprocess.run([sys.executable, "-c", script, *logs[1:3]], check=True)
    monkeypatch.setenv("JUDGE_ENGINE_INDEX_GB", "0.000035")
    read(logs[3])
    assert 30_000 < sum(path.stat().st_size for path in index.glob("*-*")) < 35_000
    assert len(in_use.load(0).messages) == 2
    assert parsed(tmp_path) == ["b.jsonl"]
    monkeypatch.setenv("JUDGE_ENGINE_INDEX_GB", "lots")
    with pytest.raises(InputError, match="JUDGE_ENGINE_INDEX_GB is 'lots'"):
        read(tmp_path)


def test_a_running_study_keeps_its_transcripts_while_another_process_indexes_them_anew(tmp_path):
    running = read(write(tmp_path / "a.jsonl", native()))
    script = (
        "import judge_engine as j; [j.open_corpus('.', j.ReadSettings(ignore_fields=[n])) for n in 'abc']"
    )
    subprocess.run([sys.executable, "-c", script], check=True, cwd=tmp_path)
    assert len(running.load(0).messages) == 2
