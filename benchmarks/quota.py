"""The share of a server's quota that a run uses.

    python benchmarks/quota.py [tokens] [slow] [uneven] [--inspect PYTHON] [--curator PYTHON]

`tokens`: quick replies under a token limit that no header states. Quota used is the rate at which the server
bills between the first fifth of the calls and the last twentieth, which leaves out start-up, the opening
burst and the last replies. The peers take part in this one.
`slow`: default settings, replies of 10 s, and a limit of 1,800 requests a minute in the headers.
`uneven`: default settings, 5,000 log-normal replies with a median of 20 s, and that limit unstated.
"""

import argparse
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from harness import PEERS, SHAPES, Server, Study, measure, serving

from judge_engine.simulation.behaviour import Behaviour, BehaviourOptions

TOKENS_PER_MINUTE = 8_000_000
PER_SECOND = 30
Send = Callable[[Server, Path], object]
Seen = list[tuple[float, dict[str, Any]]]


def watch(send: Send, *options: str) -> Seen:
    """The server's counts, by seconds since its first call, until the run has ended."""
    with (
        serving("--burst-s=2", *options) as server,
        TemporaryDirectory() as folder,
        ThreadPoolExecutor() as pool,
    ):
        sending, seen = pool.submit(send, server, Path(folder)), []
        while not sending.done():
            if (stats := server.stats())["calls"]:
                seen.append((time.monotonic(), stats))
            time.sleep(0.1)
        sending.result()
    return [(at - seen[0][0], stats) for at, stats in seen]


def ours(calls: int, server: Server, folder: Path, **judge: int | None) -> None:
    study = Study(folder / "study", SHAPES["sparse"], calls)
    study.configure(server, **judge)
    study.run()


def throttled(seen: Seen) -> str:
    return f"{seen[-1][1]['throttled'] / seen[-1][1]['calls']:.1%} throttled"


def tokens(peers: dict[str, str]) -> Iterator[str]:
    calls = 2000

    def theirs(name: str, server: Server, folder: Path) -> None:
        measure(peers[name], PEERS, name, server.url, calls, folder, TOKENS_PER_MINUTE)

    senders: dict[str, Send] = {
        "judge-engine, told the limit": partial(ours, calls, tokens_per_minute=TOKENS_PER_MINUTE),
        "judge-engine, not told": partial(ours, calls),
        **{name: partial(theirs, name) for name in peers},
    }
    for name, send in senders.items():
        seen = watch(
            send, f"--tokens-per-minute={TOKENS_PER_MINUTE}", "--latency-s=0.2", "--no-limit-headers"
        )
        steady = [each for each in seen if 0.2 * calls <= each[1]["billed"]["calls"] <= 0.95 * calls]
        (start, first), (end, last) = steady[0], steady[-1]
        used = (last["tokens"] - first["tokens"]) / (end - start) / (TOKENS_PER_MINUTE / 60)
        yield f"{name}: {used:.1%} of the quota, {throttled(seen)}"


def slow(_peers: dict[str, str]) -> Iterator[str]:
    seen = watch(
        partial(ours, 3000, concurrency=None), f"--requests-per-minute={60 * PER_SECOND}", "--latency-s=10"
    )
    for span in ((0, 10), (10, 20), (20, 30), (30, 40), (40, 100)):
        (start, first), (end, last) = (next(each for each in seen if each[0] >= at) for at in span)
        used = (last["billed"]["calls"] - first["billed"]["calls"]) / (end - start) / PER_SECOND
        yield f"from {span[0]} to {span[1]} s: {used:.1%} of the quota"
    yield throttled(seen)


def uneven(_peers: dict[str, str]) -> Iterator[str]:
    """The server's own limit is the time in which it would answer the same replies, sent at its full rate."""
    options = BehaviourOptions(latency_s=20, latency_spread=0.8)
    limits = f"--requests-per-minute={60 * PER_SECOND}", "--no-limit-headers"
    seen = watch(partial(ours, 5000, concurrency=None), "--latency-s=20", "--latency-spread=0.8", *limits)
    calls, server = seen[-1][1]["billed"]["calls"], Behaviour(options)
    least_s = max(number / PER_SECOND + server.latency_s(options) for number in range(calls))
    sent_s = next(at for at, stats in seen if stats["billed"]["calls"] == calls)
    yield f"the run ended after {seen[-1][0]:.0f} s, {seen[-1][0] / least_s:.2f} times the server's limit"
    yield f"the last of {calls:,} calls left after {sent_s:.0f} s; the quota allows {calls / PER_SECOND:.0f}"
    yield throttled(seen)


if __name__ == "__main__":
    checks = {check.__name__: check for check in (tokens, slow, uneven)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checks", nargs="*", default=list(checks), help=", ".join(checks))
    parser.add_argument("--inspect")
    parser.add_argument("--curator")
    arguments = parser.parse_args()
    given = {name: python for name in ("inspect", "curator") if (python := getattr(arguments, name))}
    for name in arguments.checks:
        for line in checks[name](given):
            print(f"{name}: {line}", flush=True)
