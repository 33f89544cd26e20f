"""CPU per judgment through `judge-engine run`, cold and cached, against a plain AsyncOpenAI loop.

    python benchmarks/cpu.py [SHAPE ...] [--sizes A B] [--repeats 3] [--inspect PYTHON] [--curator PYTHON]

A cold run starts with no index or cache. A cached one writes a new run folder from both.
Each peer is given as the Python of an environment that has it.
"""

import argparse
import sys
import tempfile
from collections import defaultdict
from pathlib import Path
from statistics import median

from harness import PEERS, SHAPES, Server, Shape, Study, measure, serving

PEER_SIZES = (500, 3500)

Timing = tuple[int, float, float]
"""Judgments, and the CPU seconds of a cold and of a cached run."""


def ours(shape: Shape, server: Server, size: int) -> Timing:
    with tempfile.TemporaryDirectory() as folder:
        study = Study(Path(folder, "study"), shape, size)
        # A budget and limits, so that the ledger and the limiter are at work.
        study.configure(server, {"budget_usd": 1e6}, requests_per_minute=1e9, tokens_per_minute=1e12)
        cold = study.run("cold")
        # The difference between two sizes is here about as large as the noise in start-up.
        cached = median(study.run(f"cached-{number}").cpu_s for number in range(3))
        judged = study.summary("cold")["calls"]
        assert study.summary("cached-0")["cached"] == judged >= size
    return judged, cold.cpu_s, cached


def theirs(python: str, name: str, server: Server, size: int) -> Timing:
    with tempfile.TemporaryDirectory() as folder:
        command = python, PEERS, name, server.url, size, folder
        return size, measure(*command).cpu_s, 0.0 if name == "plain" else measure(*command).cpu_s


def slopes(small: Timing, large: Timing) -> tuple[float, ...]:
    """Seconds for each further judgment, cold and cached, and the seconds of a cold run of none."""
    cold, cached = ((b - a) / (large[0] - small[0]) for a, b in zip(small[1:], large[1:], strict=True))
    return cold, cached, small[1] - cold * small[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shapes", nargs="*", default=list(SHAPES), help=", ".join(SHAPES))
    parser.add_argument("--sizes", type=int, nargs=2, default=(1000, 11000))
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--inspect")
    parser.add_argument("--curator")
    arguments = parser.parse_args()
    found = defaultdict(list)
    with serving() as server:

        def time_peer(python: str, name: str) -> None:
            found[name].append(slopes(*(theirs(python, name, server, size) for size in PEER_SIZES)))

        ours(SHAPES["sparse"], server, 1)  # The first report on a machine bundles its scripts.
        for _ in range(arguments.repeats):
            for number, name in enumerate(arguments.shapes):
                if number % 3 == 0:
                    time_peer(sys.executable, "plain")
                found[name].append(slopes(*(ours(SHAPES[name], server, size) for size in arguments.sizes)))
            for name in ("inspect", "curator"):
                if python := getattr(arguments, name):
                    time_peer(python, name)
    plain = median(cold for cold, *_ in found["plain"])
    print(f"{'':10} {'cold µs':>8} {'ratio':>6} {'cached µs':>10} {'ratio':>6} {'start-up s':>11}")
    for name, repeats in found.items():
        cold, cached, fixed = map(median, zip(*repeats, strict=True))
        again = f"{1e6 * cached:10.0f} {cached / plain:6.3f}" if cached else ""
        print(f"{name:10} {1e6 * cold:8.0f} {cold / plain:6.2f} {again:17} {fixed:11.1f}")


if __name__ == "__main__":
    main()
