import os
import pickle
import shutil
import sys
import tempfile

import fsspec
import pytest
from bucket import Bucket
from logs import chat, inspect_log, native, read, sample, write

import judge_engine
from judge_engine import InputError, open_corpus
from judge_engine.config.loading import load_study
from judge_engine.io.compression import zipfile
from judge_engine.transcripts import source


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """s3fs is given dummy credentials and nowhere else to look for any."""
    folder = tmp_path_factory.mktemp("bucket")
    with Bucket(folder) as bucket, pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            patch.delenv(name)
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        patch.setenv("AWS_CONFIG_FILE", os.devnull)
        patch.setenv("AWS_SHARED_CREDENTIALS_FILE", os.devnull)
        options = {
            "key": "dummy",
            "secret": "dummy",
            "endpoint_url": f"http://127.0.0.1:{bucket.server_port}",
        }
        patch.setitem(fsspec.config.conf, "s3", options)
        yield bucket
        bucket.shutdown()


@pytest.fixture
def bucket(server, tmp_path, monkeypatch):
    monkeypatch.setenv("JUDGE_ENGINE_HOME", str(tmp_path / "home"))
    server.folder, server.sent, server.listings = tmp_path / "bucket", [], 0
    return server


def downloaded(bucket):
    keys, bucket.sent = sorted(key for key, _ in bucket.sent), []
    return keys


def test_only_new_and_changed_objects_are_downloaded(bucket, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(scratch := tmp_path / "scratch"))
    scratch.mkdir()
    for model in "ab":
        write(bucket.folder / f"logs/{model}/run 1#.jsonl", native(model))
    write(bucket.folder / "logs-old/a.jsonl", native("old"))
    (bucket.folder / "logs/notes.txt").write_text("Not a log.")
    corpus = read("s3://lab/logs/")
    assert [log.path for log in corpus.logs] == [f"s3://lab/logs/{model}/run 1#.jsonl" for model in "ab"]
    assert corpus.skipped == [("s3://lab/logs/notes.txt", "not a log in a known format")]
    assert (len(downloaded(bucket)), list(scratch.iterdir())) == (3, [])

    assert read("s3://lab/logs").digest == corpus.digest == read(bucket.folder / "logs").digest
    assert downloaded(bucket) == []
    write(bucket.folder / "logs/a/run 1#.jsonl", native("c"))
    assert list(read("s3://lab/logs").index["model"]) == ["b", "c"]
    assert downloaded(bucket) == ["logs/a/run 1#.jsonl"]


def test_listings_do_not_grow_with_the_number_of_folders(bucket):
    for number in range(12):
        write(bucket.folder / f"logs/{number}/a.jsonl", native(item_id=str(number)))
    assert len(read("s3://lab")) == 12
    assert bucket.listings <= 3


@pytest.mark.parametrize(
    "pattern", ["*/a.jsonl", "**/*.jsonl", "x/**", "?/[ab].jsonl", "x/b.jsonl", "[1]/a.jsonl"]
)
def test_a_pattern_matches_the_same_objects_as_files(bucket, pattern):
    for name in ("x/a", "x/b", "x/deep/a", "y/a", "a", ".hidden/a", "[1]/a"):
        write(bucket.folder / f"{name}.jsonl", native(name))
    assert read(f"s3://lab/{pattern}").digest == read(f"{bucket.folder}/{pattern}").digest


def test_an_object_is_read_with_its_side_files_also_by_a_worker(bucket):
    steps = [{"source": "user", "message": "Go."}, {"source": "agent", "message": "Done."}]
    log = {"schema_version": "ATIF-v1.4", "agent": {"name": "n", "model_name": "m"}, "steps": steps}
    write(bucket.folder / "t/agent/trajectory.json", log | {"continued_trajectory_ref": "./more.json"})
    write(bucket.folder / "t/agent/more.json", log)

    def elsewhere(parse, jobs):
        return map(parse, pickle.loads(pickle.dumps(jobs)))

    for reward in (0, 1):
        result = {"task_name": "t", "verifier_result": {"rewards": {"reward": reward}}}
        write(bucket.folder / "t/result.json", result)
        transcript = open_corpus("s3://lab/t/agent/trajectory.json", map_files=elsewhere).load(0)
        assert (transcript.correct, len(transcript.messages), len(downloaded(bucket))) == (reward, 4, 3)
    assert (len(read("s3://lab/t")), downloaded(bucket)) == (1, [])


def test_an_archive_is_read_and_a_large_object_that_is_no_log_is_not_downloaded(bucket, monkeypatch):
    monkeypatch.setattr(source, "_LARGE_OBJECT_BYTES", 100)
    header = write(bucket.folder / "header.json", inspect_log())
    with zipfile.ZipFile(bucket.folder / "a.eval", "w") as archive:
        archive.write(header, "header.json")
        archive.write(write(header, sample()), "samples/1_epoch_1.json")
    header.unlink()
    (bucket.folder / "weights.bin").write_bytes(bytes(3 << 20))
    assert len(read("s3://lab")) == 1
    assert sum(size for key, size in bucket.sent if key == "weights.bin") == 1 << 20


def test_init_writes_a_study_that_runs_on_a_bucket_and_a_folder(bucket, tmp_path):
    for item in range(4):
        for model in ("x", "y"):
            write(bucket.folder / f"{model}/{item}.json", chat(f"Question {item}?", f"It is {model}."))
    shutil.copytree(bucket.folder / "x", tmp_path / "z")
    [study, _] = judge_engine.init("s3://lab/*/*.json", out=tmp_path).written
    assert load_study(study).data.transcripts == ("s3://lab/*/*.json",)
    assert judge_engine.describe(study).models == ["x", "y"]
    assert judge_engine.run(study, out=tmp_path / "run").summary.status == "complete"
    assert judge_engine.init(["s3://lab/y", tmp_path / "z"], out=tmp_path / "mixed").written


@pytest.mark.parametrize(
    ("url", "message"),
    [
        ("s3://lab/absent", "There is nothing at s3://lab/absent"),
        ("s3://lab/*.csv", r"There is nothing at s3://lab/\*.csv"),
        ("s3://private/logs", "Cannot read s3://private/logs: Access Denied. .*credentials"),
        ("s3://lab/cut.jsonl", "s3://lab/cut.jsonl, line 1: .*truncated"),
        ("ftp://lab/logs", "Give a local path, or s3://"),
    ],
)
def test_an_error_names_the_url(bucket, url, message):
    write(bucket.folder / "cut.jsonl", native()).write_text('{"model": "a", "messages": [{"ro')
    with pytest.raises(InputError, match=message):
        read(url)


@pytest.mark.parametrize(("url", "extra"), [("s3://b", "s3"), ("gs://b", "gcs"), ("az://b", "azure")])
def test_a_missing_extra_is_named(monkeypatch, url, extra):
    monkeypatch.setitem(sys.modules, "fsspec", None)
    with pytest.raises(InputError, match=f"needs the '{extra}' extra"):
        read(url)
