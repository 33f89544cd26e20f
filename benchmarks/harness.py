"""What the engine's benchmarks share: a server in another process, studies on disk, and measured commands."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from pydoc_data.topics import topics
from random import Random
from typing import Any, NamedTuple
from urllib.request import urlopen

import tomli_w

IN_FLIGHT = 128
PRICE = {"input": 1.0, "output": 4.0, "cache_read": 1.0, "cache_write": 1.0}
JUDGE_ENGINE = [sys.executable, "-m", "judge_engine"]
PEERS = Path(__file__).with_name("peers.py")
_HOME = tempfile.TemporaryDirectory()
# Python's reference manual: prose and code, much as agents write.
_TEXT = "\n".join(topics.values()).encode("ascii", "ignore").decode()


class Spent(NamedTuple):
    cpu_s: float
    """User and system time of every thread, and of the child processes that it waited for."""
    wall_s: float
    peak_mb: float


def measure(*command: object, env: dict[str, str] | None = None, code: int = 0) -> Spent:
    with tempfile.TemporaryFile("w+") as output:
        start = time.monotonic()
        process = subprocess.Popen(list(map(str, command)), stdout=output, stderr=output, env=env)
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        output.seek(0)
        assert process.returncode == code, output.read()[-3000:]
    return Spent(usage.ru_utime + usage.ru_stime, time.monotonic() - start, usage.ru_maxrss / 1024)


@dataclass(frozen=True)
class Server:
    url: str

    def stats(self) -> dict[str, Any]:
        with urlopen(f"{self.url}/stats") as response:
            return json.load(response)

    def billed_usd(self, part: str = "billed") -> float:
        billed = self.stats()[part]
        return sum(billed[kind] * rate for kind, rate in PRICE.items()) / 1e6


@contextmanager
def serving(*options: str) -> Iterator[Server]:
    command = [*JUDGE_ENGINE, "simulate", "--port=0", *options]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as process:
        try:
            yield Server(process.stdout.readline().strip())
        finally:
            process.terminate()


@dataclass(frozen=True)
class Shape:
    """A kind of study. `chars` for each transcript makes a prompt of about 8 KB."""

    chars: int
    per_item: int
    """Judgments on one item."""
    tables: dict[str, Any]
    models: int = 32
    predicts: bool = True
    provider: str = "openai"


_PAIRS = {"protocols": ["pairwise"]}
SHAPES = {
    "complete": Shape(3500, 32 * 31 - 16 * 15, {"run": _PAIRS | {"design": "complete"}}),
    "sparse": Shape(3500, 32, {"run": _PAIRS}),
    "anthropic": Shape(3500, 32, {"run": _PAIRS}, provider="anthropic"),
    "rank": Shape(3500, 32, {"run": _PAIRS}, predicts=False),
    "listwise": Shape(800, 4, {"run": {"protocols": ["listwise"]}}),
    "absolute": Shape(7000, 32, {"run": {"protocols": ["absolute"]}}),
    "rubric": Shape(7400, 32, {"rubric": {"prompt": "How careful?", "scale": [1, 10]}}, predicts=False),
}


@dataclass
class Study:
    """A folder with logs for at least so many judgments, which no cache or index knows yet."""

    folder: Path
    shape: Shape
    judgments: int
    items: int = field(init=False)

    def __post_init__(self) -> None:
        shape, random = self.shape, Random(0)
        self.items = -(-self.judgments // shape.per_item)
        self.folder.mkdir(parents=True)
        shutil.rmtree(Path(_HOME.name, "index"), ignore_errors=True)
        text = _TEXT * (shape.chars // len(_TEXT) + 2)
        with (self.folder / "logs.jsonl").open("w") as logs:
            for model, item in ((m, i) for m in range(shape.models) for i in range(self.items)):
                start, step = random.randrange(len(_TEXT)), round(shape.chars * random.uniform(0.8, 1.2) / 4)
                a, b, c, d = (text[start + n * step : start + (n + 1) * step] for n in range(4))
                turns = [
                    ("user", f"Solve problem {item}."),
                    ("assistant", a),
                    ("tool", b),
                    ("assistant", c + d),
                ]
                messages = [{"role": role, "content": content} for role, content in turns]
                line = {"model": f"m{model}", "benchmark": "b", "item_id": item, "correct": True}
                print(json.dumps(line | {"messages": messages}), file=logs)
        known = [f"m{model},{model}\n" for model in range(0, shape.models, 2)]
        (self.folder / "models.csv").write_text("".join(["model,capability\n", *known]))

    def configure(
        self, server: Server, run: dict[str, Any] | None = None, logs: Path | None = None, **judge: object
    ) -> None:
        shape, transcripts = self.shape, str(logs.absolute() if logs else "logs.jsonl")
        usual = {"model": "sim", "base_url": server.url, "concurrency": IN_FLIGHT, "price": PRICE}
        main = {"provider": shape.provider} | usual | judge
        tables = {
            "data": {"transcripts": [transcripts]} | ({"models": "models.csv"} if shape.predicts else {}),
            "task": {"items": self.items},
            "judges": {"main": {key: value for key, value in main.items() if value is not None}},
            **shape.tables,
            "run": shape.tables.get("run", {}) | (run or {}),
        }
        (self.folder / "study.toml").write_text(tomli_w.dumps(tables))

    @property
    def env(self) -> dict[str, str]:
        return os.environ | {"JUDGE_ENGINE_HOME": _HOME.name}

    def command(self, out: str = "out") -> list[object]:
        return [*JUDGE_ENGINE, "run", self.folder / "study.toml", "--out", self.folder / out, "--yes"]

    def run(self, out: str = "out", *options: object, code: int = 0) -> Spent:
        return measure(*self.command(out), *options, env=self.env, code=code)

    def summary(self, out: str = "out") -> dict[str, Any]:
        return json.loads((self.folder / out / "summary.json").read_text())
