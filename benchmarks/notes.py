"""Judging from notes against lists, on reasoning that is too long for portfolios, and without that reasoning.

    python benchmarks/notes.py DATA OUT URL [--items 5] [--ablate]

The models are those of `corpora/lineage-2025` whose whole reasoning is in the logs. The earlier half are the
references, and the truth is ability on the hard items. Only the nearly saturated `lineage-8` is judged.
URL and OUT are as for portfolios.py.
"""

import argparse
from pathlib import Path

import polars as pl

import judge_engine

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for argument in ("data", "out"):
        parser.add_argument(argument, type=Path)
    parser.add_argument("url")
    parser.add_argument("--items", type=int, default=5)
    parser.add_argument("--ablate", action="store_true", help="Also judge without the reasoning.")
    given = parser.parse_args()
    folder = given.data / "corpora/lineage-2025"
    corpus = judge_engine.open_corpus([folder / "transcripts.jsonl.gz"])
    whole = (
        corpus.index.group_by("model")
        .agg(pl.col("reasoning_chars").mean())
        .filter(pl.col("reasoning_chars") > 5000)
    )
    models = (
        pl.read_csv(folder / "models.csv")
        .join(whole, on="model")
        .sort("release_date", "model")["model"]
        .to_list()
    )
    references, targets = models[: len(models) // 2], models[len(models) // 2 :]
    backtest = {"data": {"transcripts": corpus}, "task": {"references": references, "targets": targets}}
    free = judge_engine.run(backtest | {"run": {"cache": given.out / "cache"}}, given.out / "truth")
    known = free.table("answer").select("model", capability="truth")
    judge = {"provider": "openai", "model": "reader", "base_url": given.url, "context_tokens": 200_000}
    study = {
        "data": {
            "transcripts": [folder / "transcripts.jsonl.gz"],
            "where": "benchmark = 'lineage-8'",
            "models": known,
        },
        "task": {"targets": targets, "items": given.items},
        "judges": {"main": judge | {"concurrency": 1000, "timeout_s": 7200}},
        "run": {
            "protocols": ["portfolio", "listwise"],
            "cache": given.out / "cache",
            "withheld_reasoning": "keep",
        },
        "experiments": {"remove": ["reasoning"] * given.ablate},
    }
    run = judge_engine.run(study, given.out / f"items-{given.items}")
    print(
        run.judgments.group_by("variant", "kind").agg(pl.len(), pl.col("chars").list.sum().sum()).write_csv()
    )
    print(
        run.table("errors")
        .select("protocol", "n", "ratio", "ratio_low", "ratio_high", "coverage", "width")
        .write_csv(float_precision=2)
    )
    if given.ablate:
        print(run.table("ablations").write_csv(float_precision=2))
