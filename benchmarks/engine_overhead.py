"""CPU per call of the engine, on each store, against a plain AsyncOpenAI loop.

    python benchmarks/engine_overhead.py [--calls 3000] [--repeats 5]
    python benchmarks/engine_overhead.py --scale 1000000

Prompts are 8 KB with 128 in flight, against `judge-engine simulate` in another process. "Alone" rows use a
provider that answers at once, and so time the engine by itself. The Valkey rows need `valkey-server` or
`redis-server`, and count this process's CPU only. `--scale` gives time and memory for that many calls.
"""

import argparse
import gc
import resource
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from statistics import median

import anyio
from msgspec import Struct

from judge_engine.engine.calls import Judge
from judge_engine.engine.engine import Engine
from judge_engine.providers.records import Reply, Request, Usage
from judge_engine.providers.registry import make_provider
from judge_engine.providers.settings import JudgeSettings, Price

IN_FLIGHT = 128
PROMPT = "Eight kilobytes " * 512
REPLY = Reply("A is more careful. " * 10 + "\nVERDICT: A", Usage(2048, output=50), 0.002248, "bench")


class Ask(Struct, gc=False):
    digest: bytes
    size: int = len(PROMPT)
    tokens: int = len(PROMPT) // 3
    prefix: None = None

    def build(self) -> Request:
        return Request(PROMPT)

    def read(self, text: str) -> str:
        return text[-1]


def make_judge(url: str, *, alone: bool) -> Judge:
    """With a price and limits, so that the ledger and the limiter are at work."""
    settings = JudgeSettings(
        provider="openai",
        model="bench",
        base_url=url,
        concurrency=IN_FLIGHT,
        price=Price(input=1, output=4),
        requests_per_minute=1e9,
        tokens_per_minute=1e12,
    )
    provider = make_provider(settings)

    async def complete(request: Request) -> tuple[Reply, None]:
        await anyio.lowlevel.checkpoint()
        return REPLY, None

    if alone:
        provider.complete = complete
    return Judge("bench", provider, settings)


async def judge_all(cache: Path | str, judge: Judge, count: int, salt: str) -> None:
    def calls() -> Iterator[Ask]:
        return (Ask(f"{salt}{number}".encode()) for number in range(count))

    shared = salt if isinstance(cache, str) else None
    with (
        tempfile.TemporaryDirectory() as folder,
        Engine(cache, Path(folder, "ledger.json"), 1e6, shared_ledger=shared) as engine,
    ):
        halts = await engine.run([(judge, calls(), engine.estimate(judge, calls()))], lambda *_: None)
    assert not halts and engine.tally.calls + engine.tally.cached == count


async def plain_loop(url: str, count: int) -> None:
    from openai import AsyncOpenAI

    async def work(client: AsyncOpenAI, numbers: Iterator[int]) -> None:
        for _ in numbers:
            await client.chat.completions.create(
                model="bench", messages=[{"role": "user", "content": PROMPT}]
            )

    async with AsyncOpenAI(base_url=url, api_key="none") as client, anyio.create_task_group() as workers:
        numbers = iter(range(count))
        for _ in range(IN_FLIGHT):
            workers.start_soon(work, client, numbers)


@contextmanager
def serving(*command: str) -> Iterator[int]:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    quiet = subprocess.DEVNULL
    with subprocess.Popen([*command, "--port", str(port)], stdout=quiet, stderr=quiet) as server:
        try:
            while server.poll() is None:
                with socket.socket() as probe:
                    if probe.connect_ex(("127.0.0.1", port)) == 0:
                        break
                time.sleep(0.1)
            yield port
        finally:
            server.terminate()


def cpu_s(*job: object) -> float:
    start = time.process_time()
    anyio.run(*job)
    return time.process_time() - start


def compare(folder: str, count: int, repeats: int) -> None:
    with ExitStack() as servers:
        port = servers.enter_context(serving(sys.executable, "-m", "judge_engine", "simulate"))
        url = f"http://127.0.0.1:{port}/v1"
        caches: dict[str, Path | str] = {"disk": Path(folder, "cache")}
        if program := shutil.which("valkey-server") or shutil.which("redis-server"):
            options = "--bind", "127.0.0.1", "--dir", folder, "--appendonly", "yes"
            caches["valkey"] = f"valkey://127.0.0.1:{servers.enter_context(serving(program, *options))}/0"
        real, alone = make_judge(url, alone=False), make_judge(url, alone=True)
        cpu_s(judge_all, caches["disk"], real, 200, "warm-up")
        gc.freeze()
        times = defaultdict(list)
        for repeat in range(repeats):
            times["plain AsyncOpenAI loop"].append(cpu_s(plain_loop, url, count) / count)
            for name, cache in caches.items():
                times[f"{name}, cold"].append(cpu_s(judge_all, cache, real, count, f"r{repeat}-") / count)
                for state in ("cold", "cached"):
                    spent_s = cpu_s(judge_all, cache, alone, 5 * count, f"a{repeat}-")
                    times[f"{name}, {state}, alone"].append(spent_s / (5 * count))
    for name, each in times.items():
        ratio = median(each) / median(times["plain AsyncOpenAI loop"])
        print(f"{name:24} {1e6 * median(each):7.1f} µs  {ratio:.3f}")


def scale(folder: str, count: int) -> None:
    judge = make_judge("http://127.0.0.1:1/v1", alone=True)
    for size in (count // 10, count):
        spent_s = cpu_s(judge_all, Path(folder, str(size)), judge, size, "")
        peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        print(f"{size:>10,} calls  {1e6 * spent_s / size:6.1f} µs each  peak {peak_mb:.0f} MB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", type=int, default=3000)
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--scale", type=int)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if arguments.scale:
            scale(scratch, arguments.scale)
        else:
            compare(scratch, arguments.calls, arguments.repeats)
