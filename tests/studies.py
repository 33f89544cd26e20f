"""Small studies on disk, for tests that go through the CLI or the public API."""

import json
import re
import struct
import zlib
from dataclasses import dataclass
from pathlib import Path

import polars as pl
import tomli_w

SIMULATED = {"provider": "simulated", "model": "sim"}
PRICE = {"input": 1.0, "output": 4.0}


def hosted(server, provider="openai", **settings):
    """A judge behind a simulated server, called through the real SDK."""
    return {"provider": provider, "model": "sim", "base_url": server.url, "price": PRICE} | settings


def attempt(model, item, text=None, **fields):
    """One transcript in the native form. By default its text names no model, yet is its own."""
    text = text or f"I worked through problem {item} with method {model.encode().hex()}, and checked it."
    messages = [{"role": "user", "content": f"Solve problem {item}."}, {"role": "assistant", "content": text}]
    return {
        "model": model,
        "benchmark": "b",
        "item_id": str(item),
        "correct": True,
        "messages": messages,
    } | fields


def all_solved(references=8, targets=8, items=1):
    """Transcripts and a models table: `r0`… have capabilities 0, 1, …, and `t0`… have none."""
    known = [f"r{n}" for n in range(references)]
    models = known + [f"t{n}" for n in range(targets)]
    table = pl.DataFrame({"model": models, "capability": [*map(float, range(references)), *[None] * targets]})
    return [attempt(model, item) for model in models for item in range(items)], table


def png(width, height):
    """A real, black PNG."""

    def chunk(data):
        return struct.pack(">I", len(data) - 4) + data + struct.pack(">I", zlib.crc32(data))

    header = struct.pack(">IIBBBBB", width, height, 1, 0, 0, 0, 0)
    rows = zlib.compress(bytes(height * (1 + -(-width // 8))))
    return b"\x89PNG\r\n\x1a\n" + b"".join(map(chunk, (b"IHDR" + header, b"IDAT" + rows, b"IEND")))


def transcripts_in(prompt):
    return [text for _, text in re.findall(r"<(transcript-\w{8})>\n(.*?)\n</\1>", prompt, re.DOTALL)]


@dataclass
class Lab:
    """A folder with logs, a models table and a study file."""

    folder: Path

    def data(self, transcripts, models=None):
        (self.folder / "logs.jsonl").write_text("".join(json.dumps(line) + "\n" for line in transcripts))
        if models is not None:
            models.write_csv(self.folder / "models.csv")
        return self

    def study(self, judge=SIMULATED, **tables):
        data = {"transcripts": ["logs.jsonl"]}
        if (self.folder / "models.csv").exists():
            data["models"] = "models.csv"
        tables = {"data": data, "judges": {"main": judge} if judge else {}} | tables
        (self.folder / "study.toml").write_text(tomli_w.dumps(tables))
        return self.folder / "study.toml"

    def __truediv__(self, name):
        return self.folder / name
