"""Time and peak memory of `judge-engine run`, at a tenth of a size and at that size.

python benchmarks/scale.py [--judgments 1000000] [--shape complete]
"""

import argparse
import tempfile
from pathlib import Path

from harness import SHAPES, Study, serving

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--judgments", type=int, default=1_000_000)
    parser.add_argument("--shape", choices=SHAPES, default="complete")
    arguments = parser.parse_args()
    for size in (arguments.judgments // 10, arguments.judgments):
        with serving() as server, tempfile.TemporaryDirectory() as folder:
            study = Study(Path(folder, "study"), SHAPES[arguments.shape], size)
            study.configure(server)
            for state in ("cold", "cached"):
                spent, judged = study.run(state), study.summary(state)["judged"]
                each = f"{1e6 * spent.cpu_s / judged:4.0f} µs of CPU each"
                print(
                    f"{judged:9,} {state:6} {each}, {spent.wall_s:4.0f} s, {spent.peak_mb:5.0f} MiB",
                    flush=True,
                )
