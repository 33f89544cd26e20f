"""What judging in rounds saves over a fixed design. SIMULATION: the models and the judge are invented.

Each seed is a Predict study of 16 references and 8 targets. A fixed design of n items gives some worst
interval width. Rounds are then asked for that width, with every item at their disposal.
"""

import argparse
import tempfile
from pathlib import Path
from unittest.mock import patch

import numpy as np
import polars as pl

import judge_engine
from judge_engine.simulation.corpus import generate

ITEMS = 80
FIXED = (10, 20, 40, ITEMS)
MATCHED = (20, 40)


def studies(seed: int, protocol: str, noise: float, folder: Path) -> list[dict[str, object]]:
    made = generate(models=24, items=ITEMS, domains=("maths",), seed=seed)
    known = dict(list(made.capability.items())[:16])
    models = made.models.with_columns(capability=pl.col("model").replace_strict(known, default=None))
    study = {
        "data": {"transcripts": judge_engine.corpus_from(made.transcripts), "models": models},
        "judges": {"main": {"provider": "simulated", "model": f"sim:noise={noise}"}},
    }

    def measure(design: str, size: int, items: int, **rounds: float) -> dict[str, object]:
        settings = {"protocols": [protocol], "cache": str(folder / "cache"), **rounds}
        run = judge_engine.run(
            study | {"task": {"items": items}, "run": settings}, folder / f"{design}{size}"
        )
        truth = pl.col("model").replace_strict(made.capability)
        figures = run.predictions.filter(protocol=protocol).select(
            width=(pl.col("high") - pl.col("low")).max(),
            mse=((pl.col("prediction") - truth) ** 2).mean(),
            coverage=truth.is_between("low", "high").mean(),
        )
        read = run.judgments["models"].list.len().sum()
        return {"seed": seed, "design": design, "size": size, "read": read, **figures.row(0, named=True)}

    fixed = {size: measure("fixed", size, size) for size in FIXED}
    widths = {size: float(str(fixed[size]["width"])) for size in MATCHED}
    return [*fixed.values(), *(measure("rounds", n, ITEMS, interval_width=w) for n, w in widths.items())]


def saving(rows: pl.DataFrame, size: int, measure: str) -> float:
    """The share of transcripts that rounds spare, against the fixed design with the same mean `measure`."""
    means = rows.group_by("design", "size").agg(pl.col("read", measure).mean())
    fixed = means.filter(design="fixed").sort(measure)
    rounds = means.filter(design="rounds", size=size).row(0, named=True)
    return float(1 - rounds["read"] / np.exp(np.interp(rounds[measure], fixed[measure], fixed["read"].log())))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=30)
    parser.add_argument("--protocol", default="listwise")
    parser.add_argument("--noise", type=float, default=0.5)
    asked = parser.parse_args()
    # The pages take longer to write than the rest of these small runs, and nobody reads them.
    with tempfile.TemporaryDirectory() as folder, patch("judge_engine.study.running.write_pages"):
        seeds = [
            pl.DataFrame(studies(seed, asked.protocol, asked.noise, Path(folder, str(seed))))
            for seed in range(asked.seeds)
        ]
    rows = pl.concat(seeds)
    print(f"SIMULATION: {asked.protocol}, {asked.seeds} seeds")
    print(rows.drop("seed").group_by("design", "size", maintain_order=True).mean())
    picks = np.random.default_rng(0).integers(asked.seeds, size=(300, asked.seeds))
    resamples = [pl.concat(seeds[seed] for seed in pick) for pick in picks]
    for size in MATCHED:
        for measure in ("width", "mse"):
            low, high = np.quantile([saving(each, size, measure) for each in resamples], [0.025, 0.975])
            found = saving(rows, size, measure)
            print(f"Width of {size} items: saved at equal {measure} {found:.0%} [{low:.0%}, {high:.0%}]")


if __name__ == "__main__":
    main()
