"""How fast logs are indexed and loaded, and in how much memory.

    python benchmarks/logs.py [--megabytes 50 500] [--inspect PYTHON_WITH_INSPECT_AI] [PATH...]

Each measurement runs in a process of its own, with an empty index.
"""

import argparse
import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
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
task = Task([Sample(f"question {n}, in full", target="7") for n in range(100)], scorer=includes(), epochs=5)
eval(task, model=get_model("mockllm/model", custom_outputs=answer), log_dir=sys.argv[1], display="none")
"""


def measure(setup: str, paths: list[Path], home: Path, python: str = sys.executable) -> list[float]:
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
    subprocess.run([python, "-c", WRITE_EVAL, folder / "eval"], check=True)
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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="*", type=Path, help="logs of your own to index")
    parser.add_argument("--megabytes", nargs="*", type=int, default=[50, 500])
    parser.add_argument("--files", type=int, default=10_000, help="how many one-line logs to index")
    parser.add_argument("--inspect", help="a Python that has inspect-ai installed")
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
        if options.inspect:
            against_inspect(options.inspect, Path(folder))


if __name__ == "__main__":
    main()
