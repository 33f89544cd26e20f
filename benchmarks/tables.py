"""CPU time to read a million rows of verdicts, beside the usual unchecked ways of reading them."""

import csv
import tempfile
import time
from pathlib import Path
from statistics import median

import numpy as np
import polars as pl

from judge_engine.io.tables import Column, read_table

ROWS = 1_000_000
COLUMNS = dict.fromkeys(["model_a", "model_b", "winner", "item_id"], Column("text")) | {
    "score": Column("number")
}


def dict_reader(path: Path) -> object:
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def main() -> None:
    rng = np.random.default_rng(0)
    models = [f"model-{number}" for number in range(100)]
    table = {name: rng.choice(models, ROWS) for name in ("model_a", "model_b")}
    table |= {"winner": rng.choice(["a", "b", "tie"], ROWS), "item_id": rng.integers(5000, size=ROWS)}
    readers = {
        "read_table": lambda path: read_table(path, COLUMNS),
        "csv.DictReader": dict_reader,
        "polars.read_csv": pl.read_csv,
    }
    seconds: dict[str, list[float]] = {name: [] for name in readers}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "verdicts.csv"
        pl.DataFrame(table | {"score": rng.random(ROWS).round(4)}).write_csv(path)
        for _ in range(3):
            for name, read in readers.items():
                start = time.process_time()
                read(path)
                seconds[name].append(time.process_time() - start)
    for name, times in seconds.items():
        print(f"{name:16} {median(times):5.2f} s  {median(times) / median(seconds['read_table']):.2f}×")


if __name__ == "__main__":
    main()
