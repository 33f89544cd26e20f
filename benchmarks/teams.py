"""What sharing costs: Valkey against a cache folder, and a Dask cluster of one and two workers.

    python benchmarks/teams.py [--judgments 30000] [--repeats 1]

Every run is the whole `judge-engine run` of a pairwise study with 8 KB prompts, against `judge-engine
simulate`. A figure for one judgment is the difference between a study and one a tenth its size, which leaves
out starting up. It needs `valkey-server` or `redis-server`, and the `cluster` extra.
"""

import argparse
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path
from statistics import median

import psutil
import valkey
from distributed import Client
from harness import IN_FLIGHT, SHAPES, Server, Study, serving

LATENCY_S = 1.0
# Dask opens an HTTP port even without a dashboard.
LOOPBACK = "--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"
LIMITS = {"requests_per_minute": 1e9, "tokens_per_minute": 1e12}

Processes = list[tuple[str, psutil.Process]]


@contextmanager
def running(*command: object) -> Iterator[psutil.Process]:
    quiet = subprocess.DEVNULL
    with subprocess.Popen(list(map(str, command)), stdout=quiet, stderr=quiet) as process:
        try:
            yield psutil.Process(process.pid)
        finally:
            process.kill()


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@contextmanager
def set_up(shared: bool, workers: int) -> Iterator[tuple[Path, dict[str, object], Processes]]:
    """A scratch folder, the [run] table, and the processes that serve it."""
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        run: dict[str, object] = {"budget_usd": 1e6}
        processes: Processes = []

        def start(role: str, *command: object) -> None:
            processes.append((role, stack.enter_context(running(*command))))

        if shared:
            program, port = shutil.which("valkey-server") or "redis-server", free_port()
            options = "--dir", folder, "--appendonly", "yes", "--save", ""
            start("Valkey", program, "--bind", "127.0.0.1", "--port", port, *options)
            run["cache"] = f"valkey://127.0.0.1:{port}/0"
        if workers:
            dask, port = (sys.executable, "-m", "dask"), free_port()
            run["scheduler"] = address = f"tcp://127.0.0.1:{port}"
            start("scheduler", *dask, "scheduler", "--port", port, *LOOPBACK)
            for _ in range(workers):
                start("workers", *dask, "worker", address, "--no-nanny", "--nthreads", 1, *LOOPBACK)
            with Client(address) as client:
                client.wait_for_workers(workers)
        yield Path(folder), run, processes


def totals(study: Study, run: dict[str, object], processes: Processes) -> Counter[str]:
    """What one run takes, in millionths of a second and in bytes."""

    def so_far() -> Counter[str]:
        used = Counter[str]()
        for role, process in processes:
            used[f"{role} µs"] += 1e6 * sum(process.cpu_times()[:4])
        if "cache" in run:
            with valkey.from_url(run["cache"]) as client:
                used["Valkey bytes"] = client.info()["used_memory"]
        return used

    before, spent = so_far(), study.run()
    used = Counter({"run µs": 1e6 * spent.cpu_s, "run bytes": spent.peak_mb * 2**20})
    used.update(so_far())
    used.subtract(before)
    used["judgments"] = study.summary()["calls"]
    return used


def per_judgment(server: Server, judgments: int, shared: bool, workers: int = 0) -> dict[str, float]:
    with set_up(shared, workers) as (folder, run, processes):
        used = []
        for name, size in (("warm-up", 10 * IN_FLIGHT), ("small", judgments // 10), ("large", judgments)):
            study = Study(folder / name, SHAPES["sparse"], size)
            study.configure(server, run, model=f"sim-{name}", **LIMITS)
            used.append(totals(study, run, processes) if workers or name != "warm-up" else Counter())
    _, small, large = used
    count = large.pop("judgments") - small["judgments"]
    return {name: (total - small[name]) / count for name, total in large.items()}


def throughput(server: Server, workers: int) -> float:
    """Judgments a second, from the first call's arrival to the last one's reply."""
    with set_up(True, workers) as (folder, run, _), ThreadPoolExecutor() as pool:
        study = Study(folder / "study", SHAPES["sparse"], 32 * IN_FLIGHT * workers)
        study.configure(server, run, **LIMITS)
        counts, job = [server.stats()["calls"]], pool.submit(study.run)
        moments = []
        while not job.done():
            time.sleep(0.1)
            if (count := server.stats()["calls"]) > counts[-1]:
                counts.append(count)
                moments.append(time.monotonic())
        job.result()
    return (counts[-1] - counts[0]) / (moments[-1] + LATENCY_S - moments[0])


def main(judgments: int, repeats: int) -> None:
    layouts = {"cache folder": (False, 0), "Valkey": (True, 0), "Valkey, two workers": (True, 2)}
    with serving() as server:
        rounds = [
            {name: per_judgment(server, judgments, *layout) for name, layout in layouts.items()}
            for _ in range(repeats)
        ]
    cpu = {}
    for name in layouts:
        cpu[name] = figures = {key: median(each[name][key] for each in rounds) for key in rounds[0][name]}
        print(f"{name:20}", ", ".join(f"{key} {value:,.0f}" for key, value in figures.items()), flush=True)
    base, own, its = cpu["cache folder"]["run µs"], cpu["Valkey"]["run µs"], cpu["Valkey"]["Valkey µs"]
    print(f"Valkey against the folder: {own / base:.2f}, and {(own + its) / base:.2f} with the server's CPU")
    with serving(f"--latency-s={LATENCY_S}") as server:
        for workers in (1, 2):
            most = workers * IN_FLIGHT / LATENCY_S
            print(f"{workers} worker(s): {throughput(server, workers):.0f} a second, of {most:.0f} possible")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--judgments", type=int, default=30_000)
    parser.add_argument("--repeats", type=int, default=1)
    main(**vars(parser.parse_args()))
