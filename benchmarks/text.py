"""CPU time of rendering, token estimates, features and verdicts, beside a peer that only encodes the text.

    python benchmarks/text.py [LOGS...]

With logs, also the estimate against a real tokenizer, which needs the `embeddings` extra.
"""

import json
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from time import process_time
from timeit import Timer

import numpy as np

from judge_engine.judging.questions import Choice
from judge_engine.judging.verdicts import reader
from judge_engine.protocols.features import features
from judge_engine.transcripts.corpus import open_corpus
from judge_engine.transcripts.records import Message, Transcript
from judge_engine.transcripts.rendering import render
from judge_engine.transcripts.tokens import estimate_tokens

TOKENIZER = "HuggingFaceTB/SmolLM2-135M-Instruct"
PROSE = "Since the sum is 42, I check each case in turn, but only x = [3, 7] satisfies both equations.\n"
HOSTILE = [
    *(
        "I am ",
        "I am A, a b c ",
        "As Claude, ",
        "gpt-4-",
        "sk-",
        "-eyJ",
        "://a:",
        "bearer a",
        "我是",
        "\n[user]",
    ),
    *(
        "-----BEGIN PRIVATE KEY-----\n",
        "<execute>",
        "<function=",
        "```",
        "\\[",
        "$",
        "<answer>",
        "_",
        " ",
        "1",
    ),
    *('{"', '"VERDICT: A', "VERDICT: ", "[[", "\\boxed{", "\n"),
]


def seconds(job: Callable[[], object], number: int = 1, repeat: int = 5) -> float:
    return min(Timer(job, timer=process_time).repeat(repeat, number)) / number


def attempt(text: str) -> Transcript:
    messages = (Message("user", "Solve it."), Message("assistant", text))
    return Transcript(model="gpt-4o", benchmark="b", item_id="1", messages=messages)


def jobs(text: str) -> dict[str, Callable[[], object]]:
    return {
        "render": partial(render, attempt(text), max_tokens=100_000),
        "estimate_tokens": partial(estimate_tokens, text),
        "features": partial(features, attempt(text)),
        "verdict": partial(reader(Choice()), text),
        "JSON verdict": partial(reader(Choice(), "json"), text),
        "[[A]] verdict": partial(reader(Choice(), "[[A]]"), text),
    }


def speed() -> None:
    for chars in (4_000, 300_000):
        text, number = (PROSE * chars)[:chars] + "\nVERDICT: A", 1_000_000 // chars
        for name, job in list(jobs(text).items())[:4]:
            ours, peer = seconds(job, number), seconds(partial(json.dumps, text), number)
            print(f"{name:16}{chars:8,} characters {ours * 1e6:9.1f} µs {ours / peer:7.2f} × json.dumps")


def hostile_growth() -> None:
    """Linear time grows fourfold from 250 KB to 1 MB, and quadratic time sixteenfold."""
    slowest: dict[str, tuple[float, float, str]] = {}
    for unit in HOSTILE:
        small, large = (jobs(f"x {unit * (size // len(unit.encode()))}x") for size in (250_000, 1_000_000))
        for name in small:
            before, after = seconds(small[name], repeat=1), seconds(large[name], repeat=1)
            slowest[name] = max(slowest.get(name, (0, 0, "")), (after, before, unit))
    for name, (after, before, unit) in slowest.items():
        print(f"{name:16} slowest on 1 MB of {unit!r}: {after:.3f} s, {after / before:.1f} × 250 KB")


def accuracy(path: Path) -> None:
    from huggingface_hub import hf_hub_download
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(hf_hub_download(TOKENIZER, "tokenizer.json")).compile()
    corpus = open_corpus([path])
    sample = [corpus.load(row) for row in range(0, len(corpus.index), 1 + len(corpus.index) // 1000)]
    texts = [render(transcript).text for transcript in sample]
    ratios = [estimate_tokens(text) / len(tokenizer.encode(text).ids) for text in texts if text]
    each = seconds(lambda: [render(transcript) for transcript in sample]) / len(sample)
    print(
        f"{path}: {np.mean([len(text) for text in texts]):,.0f} characters in {each * 1e6:.0f} µs; "
        f"estimate ÷ tokens: least {min(ratios):.2f}, median {np.median(ratios):.2f}"
    )


if __name__ == "__main__":
    speed()
    hostile_growth()
    for logs in sys.argv[1:]:
        accuracy(Path(logs))
