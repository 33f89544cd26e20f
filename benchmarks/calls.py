"""Time of every Python call, on the inputs of commands.py. The imports are done by then, as in a notebook.

python benchmarks/calls.py
"""

import json
import os
import tempfile
import time
from functools import partial
from pathlib import Path
from urllib.request import urlopen

import polars as pl
from commands import CORPORA, USUAL, print_table, table_commands, write_study

import judge_engine as je


def study_calls(folder):
    logs, cache, study, rubric = (folder / name for name in ("logs", "cache", "predict.toml", "rubric.toml"))
    run, scored, export = folder / "run", folder / "scored", folder / "export.jsonl.gz"
    lines = [json.loads(line) for file in logs.iterdir() for line in file.read_text().splitlines()]
    frame = pl.DataFrame({"row": range(len(lines)), "text": [json.dumps(line["messages"]) for line in lines]})
    judge = {"provider": "simulated", "model": "sim"}
    judge_rows = partial(je.judge, frame, "Careful? {row} {text}", judge=judge, cache=folder / "rows")
    return {
        "open_corpus, first read": partial(je.open_corpus, logs),
        "open_corpus, indexed": partial(je.open_corpus, logs),
        "corpus_from": partial(je.corpus_from, lines),
        "describe": partial(je.describe, logs),
        "init": partial(je.init, logs, out=folder / "study.toml"),
        "plan": partial(je.plan, study),
        "run": partial(je.run, study, run),
        "run, rubric": partial(je.run, rubric, scored),
        "judge": judge_rows,
        "judge, cached": judge_rows,
        "validate": partial(je.validate, rubric, folder / "validated"),
        "sample": partial(je.sample, scored, 100),
        "compare": partial(je.compare, run, "alder-3", "alder-1"),
        "open_run, with its judgments": lambda: je.open_run(scored).judgments,
        "write_pages": lambda: je.write_pages(je.open_run(scored)),
        "report_charts": lambda: je.report_charts(je.open_run(run)),
        "save_charts": lambda: je.save_charts(je.open_run(run)),
        "viewing": partial(view, scored),
        "cache_stats": partial(je.cache_stats, cache),
        "export_cache": partial(je.export_cache, cache, export),
        "import_cache": partial(je.import_cache, folder / "other", export),
        "prune_cache": partial(je.prune_cache, folder / "other", everything=True),
    }


def table_calls(folder, scale):
    table_commands(folder, scale)
    verdicts, public, scores, benchmarks = (
        pl.read_csv(folder / f"{name}.csv") for name in ("verdicts", "public", "scores", "benchmarks")
    )
    return {
        "rank": partial(je.rank, verdicts),
        "capability": partial(je.capability, public),
        "track_saturation": partial(je.track_saturation, scores, benchmarks),
    }


def view(run):
    with je.viewing(run) as address, urlopen(address) as page:
        page.read()


def timed(calls):
    seconds = {}
    for name, call in calls.items():
        start = time.monotonic()
        call()
        seconds[name] = f"{time.monotonic() - start:.2f}"
    return seconds


def on_corpus(folder, size):
    folder.mkdir()
    write_study(folder, folder.name, size)
    return timed(study_calls(folder))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch)
        os.environ["JUDGE_ENGINE_HOME"] = str(root / "home")
        on_corpus(root / "imports", USUAL | {"items": 40})
        timed(table_calls(root, 1))
        print_table({name: on_corpus(root / name, size) for name, size in CORPORA.items()})
        print_table({name: timed(table_calls(root, scale)) for name, scale in (("usual", 1), ("10×", 10))})
