"""How fast logs are indexed and loaded, and in how much memory.

    python benchmarks/logs.py [--megabytes 50 500] [--inspect PYTHON_WITH_INSPECT_AI] [--s3 URL] [PATH...]

Each measurement runs in a process of its own, with an empty index. `--s3` names an S3 server on loopback that
takes any credentials, such as SeaweedFS or moto, and needs `--inspect`.
"""

import argparse
import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

OURS = """
from judge_engine.transcripts.corpus import open_corpus
def work():
    global corpus
    corpus = open_corpus(sys.argv[1:])
    return len(corpus)
"""
OURS_LOADING = OURS.replace("len(corpus)", "sum(1 for row in range(len(corpus)) if corpus.load(row))")
INSPECT = """
from inspect_ai.log import read_eval_log
def work():
    return sum(len(read_eval_log(path, resolve_attachments=True).samples) for path in sys.argv[1:])
"""
OURS_S3 = "import s3fs" + OURS
INSPECT_S3 = """
from inspect_ai.log import list_eval_logs, read_eval_log
def work():
    logs = list_eval_logs(sys.argv[1])
    return sum(len(read_eval_log(log, resolve_attachments=True).samples) for log in logs)
"""
DOWNLOADS = """
import judge_engine, s3fs
calls, call = [], s3fs.S3FileSystem._call_s3
def counted(self, method, *arguments, **options):
    calls.append(method)
    return call(self, method, *arguments, **options)
s3fs.S3FileSystem._call_s3 = counted
def work():
    judge_engine.describe(sys.argv[1])
    return calls.count("get_object")
"""
LOADING = """
import random
from judge_engine.transcripts.corpus import open_corpus
corpus = open_corpus(sys.argv[1:])
rows = random.Random(0).choices(range(len(corpus)), k=100_000)
def work():
    return sum(1 for row in rows if corpus.load(row))
"""
# Imports are left out of the time, and workers are counted in it.
HARNESS = """
import json, resource, sys, time
{setup}
def usage():
    return [resource.getrusage(who) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)]
def cpu():
    return sum(each.ru_utime + each.ru_stime for each in usage())
wall, before = time.perf_counter(), cpu()
count = work()
peaks = [each.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10) for each in usage()]
print(json.dumps([count, time.perf_counter() - wall, cpu() - before, *peaks]))
"""
WRITE_EVAL = """
import sys
from inspect_ai import Task, eval
from inspect_ai.dataset import Sample
from inspect_ai.model import ModelOutput, ModelUsage, get_model
from inspect_ai.scorer import includes
def answer(messages, *_):
    output = ModelOutput.from_content("mockllm", f"As for {messages[-1].text} " * 100)
    output.usage = ModelUsage()
    return output
samples = [Sample(f"question {n}, in full", target="7") for n in range(int(sys.argv[2]))]
task = Task(samples, scorer=includes(), epochs=5)
eval(task, model=get_model("mockllm/model", custom_outputs=answer), log_dir=sys.argv[1], display="none")
"""


def measure(setup: str, paths: Sequence[Path | str], home: Path, python: str = sys.executable) -> list[float]:
    """Attempts, wall seconds, CPU seconds, and the peak megabytes of the process and its largest worker."""
    command = [python, "-c", HARNESS.format(setup=setup), *map(str, paths)]
    done = subprocess.run(
        command, env=os.environ | {"JUDGE_ENGINE_HOME": str(home)}, stdout=subprocess.PIPE, check=True
    )
    figures: list[float] = json.loads(done.stdout)
    return figures


def write_native(folder: Path, files: int, lines: int) -> None:
    """Transcripts of 4 KB, by 20 models."""
    folder.mkdir()
    words = random.Random(0).choices(["the", "sum", "of", "both", "is", "check", "so", "17", "x²"], k=50_000)
    text = " ".join(words)
    for file in range(files):
        with (folder / f"{file}.jsonl").open("w") as out:
            for line in range(lines):
                item = file // 20 * lines + line
                start = (file + item) % 100_000
                messages = [
                    {"role": "user", "content": f"Question {item}: {text[:300]}"},
                    {"role": "assistant", "content": text[start : start + 3100]},
                ]
                labels = {"model": f"model-{file % 20}", "benchmark": "sums", "item_id": f"item-{item:08}"}
                print(json.dumps(labels | {"correct": line % 3 > 0, "messages": messages}), file=out)


def index(name: str, paths: list[Path], home: Path) -> None:
    count, wall, cpu, peak, worker = measure(OURS, paths, home)
    again = measure(OURS, paths, home)[1]
    load_us = measure(LOADING, paths, home)[2] * 10
    print(
        f"{name}: {count:,} attempts in {wall:.2f} s ({cpu:.2f} s CPU), again in {again:.2f} s; "
        f"peak {peak:.0f} MB, worker {worker:.0f} MB; load {load_us:.1f} µs"
    )


def against_inspect(python: str, folder: Path) -> None:
    subprocess.run([python, "-c", WRITE_EVAL, folder / "eval", "100"], check=True)
    logs = list((folder / "eval").iterdir())
    ratios = []
    for turn in range(5):
        ours, theirs = measure(OURS_LOADING, logs, folder / f"{turn}"), measure(INSPECT, logs, folder, python)
        assert ours[0] == theirs[0]
        ratios.append(theirs[2] / ours[2])
    print(
        f".eval, {ours[0]} samples: read_eval_log takes {statistics.median(ratios):.1f} times our CPU "
        f"(five interleaved runs, {min(ratios):.1f} to {max(ratios):.1f})"
    )


def in_a_bucket(python: str, endpoint: str, folder: Path, count: int = 1000) -> None:
    """Copies of one real log of ten samples, which each reader must download and parse in full."""
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        del os.environ[name]
    os.environ.update(
        AWS_ENDPOINT_URL=endpoint,
        AWS_ACCESS_KEY_ID="dummy",
        AWS_SECRET_ACCESS_KEY="dummy",
        AWS_DEFAULT_REGION="us-east-1",
        AWS_EC2_METADATA_DISABLED="true",
        AWS_CONFIG_FILE=os.devnull,
        AWS_SHARED_CREDENTIALS_FILE=os.devnull,
    )
    import s3fs

    subprocess.run([python, "-c", WRITE_EVAL, folder / "small", "2"], check=True)
    [log] = (folder / "small").iterdir()
    storage, url = s3fs.S3FileSystem(), "s3://benchmark/logs"
    storage.mkdirs(url, exist_ok=True)
    storage.pipe({f"{url}/{number}/{log.name}": log.read_bytes() for number in range(count)})
    _, wall, cpu, *_ = measure(OURS_S3, [url], folder)
    print(f"{count:,} logs of {log.stat().st_size / 1e3:.0f} KB in S3: {wall:.1f} s ({cpu:.1f} s CPU)")
    downloads, again, *_ = measure(DOWNLOADS, [url], folder)
    print(f"A second describe: {again:.1f} s, {downloads} downloads")
    samples, their_wall, their_cpu, *_ = measure(INSPECT_S3, [url], folder, python)
    assert samples == 10 * count
    print(f"Inspect takes {their_wall / wall:.1f} times as long, and {their_cpu / cpu:.1f} times the CPU")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="*", type=Path, help="logs of your own to index")
    parser.add_argument("--megabytes", nargs="*", type=int, default=[50, 500])
    parser.add_argument("--files", type=int, default=10_000, help="how many one-line logs to index")
    parser.add_argument("--inspect", help="a Python that has inspect-ai installed")
    parser.add_argument("--s3", help="the address of an S3 server on loopback")
    options = parser.parse_args()
    cases = [(f"{size} MB", 20, size * 250 // 20) for size in options.megabytes]
    cases += [(f"{options.files:,} files", options.files, 1)] if options.files else []
    for name, files, lines in cases:
        with tempfile.TemporaryDirectory() as folder:
            write_native(logs := Path(folder, "logs"), files, lines)
            index(
                f"{name} ({sum(f.stat().st_size for f in logs.iterdir()) / 1e6:,.0f} MB)",
                [logs],
                Path(folder),
            )
    with tempfile.TemporaryDirectory() as folder:
        for path in options.paths:
            index(path.name, [path], Path(folder))
        if options.s3:
            in_a_bucket(options.inspect, options.s3, Path(folder))
        elif options.inspect:
            against_inspect(options.inspect, Path(folder))


if __name__ == "__main__":
    main()
