"""Time and memory of every command, on a usual input and on ten times as much in each direction.

python benchmarks/commands.py
"""

import json
import os
import statistics
import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
import tomli_w
from harness import JUDGE_ENGINE, measure

from judge_engine.simulation.corpus import generate

USUAL = {"models": 24, "items": 200, "steps": 6}
CORPORA = {
    "usual": USUAL,
    "10× models": USUAL | {"models": 240},
    "10× items": USUAL | {"items": 2000},
    "10× length": USUAL | {"steps": 60},
    "4,800 files": USUAL,
}


def write_study(folder, name, size):
    corpus = generate(**size, domains=("maths",))
    (folder / "logs").mkdir()
    lines = [json.dumps(line) + "\n" for line in corpus.transcripts]
    for number, text in enumerate(lines if "files" in name else ["".join(lines)]):
        (folder / f"logs/{number}.jsonl").write_text(text)
    known = dict(list(corpus.capability.items())[: size["models"] * 2 // 3])
    pl.DataFrame({"model": list(known), "capability": list(known.values())}).write_csv(folder / "known.csv")
    study = {
        "data": {"transcripts": ["logs"], "models": "known.csv"},
        "task": {"items": size["items"] // 2},
        "judges": {"main": {"provider": "simulated", "model": "sim"}},
    }
    (folder / "predict.toml").write_text(tomli_w.dumps(study))
    attempts = pl.DataFrame(corpus.transcripts[:: len(lines) // size["items"]])
    attempts.select("model", "benchmark", "item_id", label=pl.col("correct")).write_csv(folder / "labels.csv")
    rubric = {"prompt": "Careful?", "trusted_labels": "labels.csv"}
    (folder / "rubric.toml").write_text(tomli_w.dumps(study | {"rubric": rubric}))


def study_commands(folder):
    cache, run, study = folder / "cache", folder / "run", folder / "predict.toml"
    return {
        "describe, first read": ["describe", folder / "logs"],
        "describe, indexed": ["describe", folder / "logs"],
        "init": ["init", folder / "logs", "--out", folder / "study.toml"],
        "plan": ["plan", study],
        "run": ["run", study, "--out", run],
        "run, cached": ["run", study, "--out", folder / "again"],
        "run, rubric": ["run", folder / "rubric.toml", "--out", folder / "scored"],
        "validate": ["validate", folder / "rubric.toml", "--out", folder / "validated"],
        "sample": ["sample", folder / "scored"],
        "compare": ["compare", run, "alder-3", "alder-1"],
        "report": ["report", run],
        "show": ["show", run, "main-1"],
        "cache stats": ["cache", "stats", cache],
        "cache export": ["cache", "export", cache, folder / "export.jsonl.gz"],
        "cache import": ["cache", "import", folder / "other", folder / "export.jsonl.gz"],
        "cache prune": ["cache", "prune", folder / "other", "--all"],
    }


def table_commands(folder, scale):
    random, rows = np.random.default_rng(0), 100_000 * scale
    a = random.integers(100, size=rows)
    b = (a + random.integers(1, 100, size=rows)) % 100
    winner = np.where(random.logistic(size=rows) < (a - b) / 30, "a", "b")
    verdicts = {
        "model_a": a,
        "model_b": b,
        "winner": winner,
        "item_id": random.integers(rows // 100, size=rows),
    }
    pl.DataFrame(verdicts).write_csv(folder / "verdicts.csv")
    benchmarks, rows = 40 * scale, 3_000 * scale
    days = random.integers(1500, size=rows)
    scores = {
        "benchmark": random.integers(benchmarks, size=rows),
        "model": np.arange(rows),
        "date": np.datetime64("2022-01-01") + days,
        "score": 1 - np.exp(-days / 900 * random.uniform(size=rows)),
    }
    pl.DataFrame(scores).write_csv(folder / "scores.csv")
    pl.DataFrame({"benchmark": range(benchmarks), "chance": 0, "ceiling": 1}).write_csv(
        folder / "benchmarks.csv"
    )
    ability, difficulty = random.normal(size=200 * scale), random.normal(size=40)
    model, benchmark = np.nonzero(random.random((len(ability), 40)) < 0.3)
    score = 1 / (1 + np.exp(difficulty[benchmark] - random.normal(ability[model], 0.2)))
    pl.DataFrame({"model": model, "benchmark": benchmark, "score": score}).write_csv(folder / "public.csv")
    tables = [folder / "scores.csv", "--benchmarks", folder / "benchmarks.csv"]
    return {
        "rank": ["rank", folder / "verdicts.csv"],
        "capability": ["capability", folder / "public.csv"],
        "saturation": ["saturation", *tables, "--out", folder / "out"],
    }


def print_table(columns):
    print("\n| Command | " + " | ".join(columns) + " |\n|---" + "|---" * len(columns) + "|")
    for command in next(iter(columns.values())):
        print(f"| `{command}` | " + " | ".join(each[command] for each in columns.values()) + " |")


def main(root):
    env = os.environ | {"JUDGE_ENGINE_HOME": str(root / "home")}

    def timed(commands):
        spent = {name: measure(*JUDGE_ENGINE, *words, env=env) for name, words in commands.items()}
        return {name: f"{each.wall_s:.1f} s, {each.peak_mb:.0f} MB" for name, each in spent.items()}

    print_table({"first use": timed({"demo": ["demo", "--out", root / "demo"]})})
    pairs = [
        (measure(*JUDGE_ENGINE, "--help").wall_s, measure(sys.executable, "-c", "import openai").wall_s)
        for _ in range(7)
    ]
    ours, theirs = map(statistics.median, zip(*pairs, strict=True))
    print(f"\n--help: {ours:.2f} s, {ours / theirs:.2f} of `import openai`")
    columns = {}
    for name in CORPORA:
        (folder := root / name).mkdir()
        # In a process of its own: a child's peak memory starts from its parent's.
        measure(sys.executable, __file__, folder, name)
        columns[name] = timed(study_commands(folder))
    print_table(columns)
    print_table({name: timed(table_commands(root, scale)) for name, scale in (("usual", 1), ("10×", 10))})


if __name__ == "__main__":
    if len(sys.argv) > 1:
        write_study(Path(sys.argv[1]), sys.argv[2], CORPORA[sys.argv[2]])
    else:
        with tempfile.TemporaryDirectory() as scratch:
            main(Path(scratch))
