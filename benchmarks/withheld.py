"""Does `features` predict better with or without reasoning, on a corpus where some models withhold theirs?"""

import argparse
from pathlib import Path

import numpy as np
import polars as pl

from judge_engine import open_corpus
from judge_engine.config.task import TaskSettings
from judge_engine.protocols.evidence import JUDGMENTS, OUTCOMES, Evidence
from judge_engine.protocols.features import features
from judge_engine.protocols.registry import predict
from judge_engine.tasks.building import build_tasks
from judge_engine.transcripts.models import read_models
from judge_engine.transcripts.views import FULL

ITEM = ["benchmark", "item_id"]


def ratios(index: pl.DataFrame, views: list[pl.DataFrame], references: list[str]) -> list[float]:
    """Each view's mean squared error over the baseline's, on all models but the references."""
    tasks = build_tasks(index, None, TaskSettings(references=tuple(references)))
    (task,) = tasks.tasks
    observed = pl.DataFrame(list(task.observed), ITEM, orient="row")

    def mse(protocol: str, vectors: pl.DataFrame) -> float:
        evidence = Evidence(OUTCOMES.to_frame(), JUDGMENTS.to_frame(), None, vectors.join(observed, on=ITEM))
        rows = predict(task, evidence, protocol).targets.join(tasks.truth, on="model")
        return float(rows.select((pl.col("prediction") - pl.col("truth")).pow(2).mean()).item())

    return [mse("features", vectors) / mse("baseline", vectors) for vectors in views]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path, help="a folder with transcripts.jsonl.gz and models.csv")
    folder = parser.parse_args().corpus
    corpus = open_corpus([folder / "transcripts.jsonl.gz"])
    correct = corpus.index.filter("correct").select("row", "model", *ITEM)
    views = [
        correct.with_columns(
            vector=np.array([features(corpus.load(row), view) for row in correct["row"]])
        ).drop("row")
        for view in (FULL, FULL.without_reasoning())
    ]
    models = read_models(folder / "models.csv").sort("release_date", maintain_order=True)["model"].to_list()
    random = np.random.default_rng(0)
    splits = {
        "the earliest 5 to 24": [models[:count] for count in (5, 8, 12, 16, 20, 24)],
        "12 at random": [random.permutation(models)[:12].tolist() for _ in range(30)],
    }
    for name, references in splits.items():
        found = np.array([ratios(corpus.index, views, each) for each in references])
        mean, median = np.exp(np.log(found).mean(axis=0)), np.median(found, axis=0)
        print(
            f"References {name}, with and without reasoning: mean {mean.round(2)}, median {median.round(2)}"
        )


if __name__ == "__main__":
    main()
