"""What `judge-engine run` does with hard judges and servers, kills, a pilot and a short budget.

    python benchmarks/endurance.py [CHECK ...] [--logs PATH ...]

`--logs` adds transcripts of your own to the check of `plan`. `outage` and `one_slot` are slow.
"""

import argparse
import json
import subprocess
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from random import Random

from harness import IN_FLIGHT, JUDGE_ENGINE, SHAPES, Study, serving

from judge_engine.runs.schema import LEDGER

SPARSE = SHAPES["sparse"]
KILLS = 20


def long_transcripts(folder: Path) -> Iterator[str]:
    # Two seconds of this limit are 100,000 tokens, less than one request.
    with serving("--context-tokens=200000", "--tokens-per-minute=3e6", "--burst-s=2") as server:
        study = Study(folder, replace(SPARSE, chars=800_000, models=6, per_item=6), 6)
        study.configure(server, context_tokens=200_000)
        study.run()
        stats, summary = server.stats(), study.summary()
    yield (
        f"{summary['judged']} judged, {sum(summary['failed'].values())} failed, {stats['throttled']} "
        f"throttled, {stats['tokens'] // summary['judged']:,} tokens a request"
    )


def only_reasoning(folder: Path) -> Iterator[str]:
    with serving("--only-reasons", "--latency-s=0.2") as server:
        study = Study(folder, SPARSE, 10_000)
        study.configure(server)
        study.run(code=1)
        yield f"stopped after {server.stats()['calls']} of {study.summary()['planned']:,} calls"


def thinking(folder: Path) -> Iterator[str]:
    with serving("--thinking-tokens=2500", "--latency-s=0.5") as server:
        study = Study(folder, SPARSE, 2000)
        study.configure(server, concurrency=None)
        study.run()
        wasted, summary = server.billed_usd("wasted") / server.billed_usd(), study.summary()
    yield f"{summary['status']}, failed: {summary['failed']}, {wasted:.1%} of the bill wasted"


def one_slot(folder: Path) -> Iterator[str]:
    with serving("--slots=1", "--latency-s=12") as server:  # 64 calls at once would outlast the timeout.
        study = Study(folder, SPARSE, 64)
        study.configure(server, concurrency=None)
        study.run()
        yield f"{server.stats()['calls']} calls for {study.summary()['judged']} judgments"


def outage(folder: Path) -> Iterator[str]:
    def wait_out(kind: str, *options: str) -> str:
        with serving("--latency-s=2", "--faults-after=300", "--outage-s=600", *options) as server:
            study = Study(folder / kind, SPARSE, 1000)
            study.configure(server, {"budget_usd": 20}, concurrency=None)
            study.run()
            stats, summary = server.stats(), study.summary()
            booked = summary["total_cost_usd"] / server.billed_usd()
        failed = stats["calls"] - stats["billed"]["calls"]
        return f"{kind}: {summary['status']} after {failed} failed requests, ledger {booked:.3f} of the bill"

    with ThreadPoolExecutor() as pool:
        runs = pool.submit(wait_out, "502s"), pool.submit(wait_out, "resets", "--outage-resets")
        yield from (run.result() for run in runs)


def kills(folder: Path) -> Iterator[str]:
    random, repaid, shortfall = Random(0), [], []
    with serving("--fault-rate=0.2", "--latency-s=0.05") as server, serving() as calm:
        study = Study(folder, SPARSE, 10_000)
        study.configure(calm)
        study.run("clean")
        study.configure(server, {"cache": "killed", "budget_usd": 1000})
        for _ in range(KILLS):
            goal, quiet = server.stats()["calls"] + random.randrange(1, 800), subprocess.DEVNULL
            with subprocess.Popen(study.command(), env=study.env, stdout=quiet, stderr=quiet) as process:
                while server.stats()["calls"] < goal and process.poll() is None:
                    time.sleep(random.uniform(0, 0.02))
                process.kill()
            time.sleep(0.2)  # The server may still be reading requests.
            repaid.append(server.stats()["billed"]["calls"] - _plan(study)["cached"] - sum(repaid))
            ledger = folder / "out" / LEDGER
            shortfall.append(server.billed_usd() - sum(json.loads(ledger.read_text())["accounts"].values()))
        study.run()
        shortfall.append(server.billed_usd() - study.summary()["total_cost_usd"])
    same = len({(folder / out / "predictions.csv").read_bytes() for out in ("clean", "out")}) == 1
    yield f"{study.summary()['status']}, predictions {'identical' if same else 'DIFFERENT'}"
    yield f"one kill repaid at most {max(repaid)} calls, with {IN_FLIGHT} in flight"
    yield f"the ledger was under the bill {sum(usd > 1e-9 for usd in shortfall)} times"


def pilot(folder: Path, *logs: Path) -> Iterator[str]:
    for number, source in enumerate([None, *logs]):
        shape = replace(SPARSE, predicts=False)
        study = Study(folder / str(number), shape, 2000)
        with serving() as server:
            study.configure(server, logs=source)
            before = _plan(study)["cost_usd"]
            study.run("out", "--pilot=50")
            after = server.billed_usd() + _plan(study)["cost_usd"]
            study.run()
            billed = server.billed_usd()
        name = source.name if source else "generated"
        yield f"{name}: off by {before / billed - 1:+.0%} before a pilot, {after / billed - 1:+.1%} after"


def budget(folder: Path) -> Iterator[str]:
    for batch, usd in ((batch, usd) for batch in (False, True) for usd in (0.05, 0.25, 2)):
        with serving() as server:
            study = Study(folder / f"{batch}-{usd}", SPARSE, 4000)
            study.configure(server, {"budget_usd": usd}, batch=batch)
            study.run(code=1)
            used = server.billed_usd() / (2 if batch else 1) / usd
        yield f"{'batch' if batch else 'live'}, ${usd}: {study.summary()['status']} at {used:.1%}"


def _plan(study: Study) -> dict:
    command = [*JUDGE_ENGINE, "plan", study.folder / "study.toml", "--json"]
    return json.loads(subprocess.check_output(command, env=study.env))


if __name__ == "__main__":
    every = long_transcripts, only_reasoning, thinking, pilot, budget, kills, one_slot, outage
    checks = {check.__name__: check for check in every}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checks", nargs="*", default=list(checks), help=", ".join(checks))
    parser.add_argument("--logs", type=Path, nargs="+", default=[])
    arguments = parser.parse_args()
    for name in arguments.checks:
        with tempfile.TemporaryDirectory() as scratch:
            for line in checks[name](Path(scratch, "study"), *(arguments.logs if name == "pilot" else ())):
                print(f"{name}: {line}", flush=True)
