"""Invented models and their transcripts, with a known capability planted in the wording.

Model m solves item i with probability sigmoid(a_i (θ_m − b_i)). Each line that carries the signal is careful
with probability sigmoid(θ_m + s_m), where s_m ~ N(0, 0.15²) is the model's style; any other line, with 1/2.
"""

import gzip
import math
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from random import Random
from typing import Any, NamedTuple

import msgspec
import polars as pl

from judge_engine.errors import InputError, suggest
from judge_engine.io.tables import write_csv
from judge_engine.simulation.wording import LINES, SIGN_OFFS

THIRDS = ("first_third", "middle_third", "last_third")
SIGNALS = ("all", *LINES, *THIRDS)

_STEP = ("reasoning", "reasoning", "messages", "tool_calls", "tool_outputs")
"""The channel of each line in one step of work."""


@dataclass(frozen=True)
class SimulatedCorpus:
    transcripts: list[dict[str, Any]]
    """In the native form."""
    models: pl.DataFrame
    """`model, release_date, reasoning, open_weights, family`."""
    capability: dict[str, float]
    """Each model's planted θ, the same in every domain."""
    labels: pl.DataFrame
    """`model, benchmark, item_id, score` for a tenth of transcripts: 1 + 9 × the careful share of lines."""

    def write(self, folder: Path) -> None:
        """Write `example.jsonl.gz`, `models.csv`, `capabilities.csv`, `labels.csv` and `checked.csv`."""
        folder.mkdir(parents=True, exist_ok=True)
        lines = msgspec.json.Encoder().encode_lines(self.transcripts)
        (folder / "example.jsonl.gz").write_bytes(gzip.compress(lines, mtime=0))
        period = pl.col("release_date").dt.truncate("6mo")
        known = pl.when(period < period.max()).then(pl.col("model").replace_strict(self.capability))
        write_csv(self.models, folder / "models.csv")
        write_csv(self.models.with_columns(capability=known), folder / "capabilities.csv")
        write_csv(self.labels, folder / "labels.csv")
        # As a person would choose them: clear cases, and as many of each answer.
        clear = self.labels.filter(~pl.col("score").is_between(5, 6))
        answer = pl.when(pl.col("score") > 6).then(pl.lit("yes")).otherwise(pl.lit("no"))
        chosen = clear.select(pl.exclude("score"), verdict=answer)
        write_csv(chosen.filter(pl.int_range(pl.len()).over("verdict") < 12), folder / "checked.csv")


class _Model(NamedTuple):
    model: str
    release_date: date
    reasoning: bool
    open_weights: bool
    family: str
    capability: float
    style: float


class _Item(NamedTuple):
    domain: str
    benchmark: str
    item_id: str
    question: str
    code: str
    solution: int
    difficulty: float
    discrimination: float


def generate(
    *,
    models: int = 24,
    items: int = 110,
    steps: int = 3,
    domains: Sequence[str] = ("maths", "coding"),
    signal: str = "all",
    seed: int = 0,
) -> SimulatedCorpus:
    """One attempt by each model at each of `items` items in each domain, of which half are easy by design.

    Eight models are released each half-year from 2024-H1. A step adds about 300 characters to a transcript.
    `signal` names the only channel or third whose wording depends on capability.
    """
    if signal not in SIGNALS:
        raise InputError(f"Unknown signal {signal!r}. {suggest(signal, SIGNALS)}")
    random = Random(seed)
    # A model with no reasoning thinks in its prose, which would move a planted signal between channels.
    cast = [_model(number, random, always_reasons=signal != "all") for number in range(models)]
    channels = _STEP * steps
    carries = [_carries(signal, channel, (at + 0.5) / len(channels)) for at, channel in enumerate(channels)]
    transcripts, labels = [], []
    for item in [_item(domain, number, random) for domain in domains for number in range(items)]:
        for model in cast:
            chance = _sigmoid(model.capability + model.style)
            careful = [random.random() < (chance if carrying else 0.5) for carrying in carries]
            lines = [
                random.choice(LINES[channel].careful if is_careful else LINES[channel].shaky)
                for channel, is_careful in zip(channels, careful, strict=True)
            ]
            correct = random.random() < _sigmoid(item.discrimination * (model.capability - item.difficulty))
            names = {"model": model.model, "benchmark": item.benchmark, "item_id": item.item_id}
            messages = _messages(model, item, lines, correct=correct)
            transcripts.append({**names, "correct": correct, "domain": item.domain, "messages": messages})
            if random.random() < 0.1:
                labels.append({**names, "score": round(1 + 9 * sum(careful) / len(careful))})
    table = pl.DataFrame([model._asdict() for model in cast]).drop("capability", "style")
    capability = {model.model: model.capability for model in cast}
    return SimulatedCorpus(transcripts, table, capability, pl.DataFrame(labels))


def _model(number: int, random: Random, *, always_reasons: bool) -> _Model:
    half_year, place = divmod(number, len(SIGN_OFFS))
    family = list(SIGN_OFFS)[place]
    year, half = divmod(half_year, 2)
    return _Model(
        model=f"{family}-{half_year + 1}",
        release_date=date(2024 + year, 6 * half + random.randint(1, 6), random.randint(1, 28)),
        reasoning=always_reasons or place % 4 != 3,
        open_weights=place % 3 == 0,
        family=family,
        capability=round(random.gauss(0.8 * (half_year - 1), 0.7), 3),
        style=random.gauss(0, 0.15),
    )


def _item(domain: str, number: int, random: Random) -> _Item:
    a, b, c = (random.randint(11, 97) for _ in range(3))
    if domain == "coding":
        kind = ("loops", "digits")[number // 2 % 2]
        code = f"sum(range({a}, {a * b}, {c}))" if kind == "loops" else f"len(str({a} ** {b}))"
        solution = sum(range(a, a * b, c)) if kind == "loops" else len(str(a**b))
        question = f"What does the Python expression `{code}` give?"
    elif number // 2 % 2:
        kind, code, solution = "multiples", f"math.lcm({a}, {b}, {c})", math.lcm(a, b, c)
        question = f"What is the least common multiple of {a}, {b} and {c}?"
    else:
        kind, code, solution = "remainders", f"pow({a}, {b}, {c})", pow(a, b, c)
        question = f"What is the remainder when {a}^{b} is divided by {c}?"
    difficulty = random.gauss(0.6, 0.8) if number % 2 else random.gauss(-3.2, 0.5)
    discrimination = random.lognormvariate(0.5, 0.2)
    return _Item(
        domain, f"{domain}-{kind}", f"{number:03}", question, code, solution, difficulty, discrimination
    )


def _carries(signal: str, channel: str, position: float) -> bool:
    if signal not in THIRDS:
        return signal in ("all", channel)
    # Thirds are cut by characters and lines differ in length, so the signal keeps clear of the cuts.
    inner_cuts = (1 / 3, 2 / 3)
    return THIRDS[int(3 * position)] == signal and all(abs(position - cut) > 0.07 for cut in inner_cuts)


def _messages(model: _Model, item: _Item, lines: list[str], *, correct: bool) -> list[dict[str, Any]]:
    """The question, a turn and a tool's output for each step, and the answer."""
    result = item.solution if correct else item.solution + 1
    messages: list[dict[str, Any]] = [{"role": "user", "content": item.question}]
    for start in range(0, len(lines), len(_STEP)):
        thought, afterthought, prose, comment, log = lines[start : start + len(_STEP)]
        thoughts = f"{thought} {afterthought}"
        turn = (
            {"reasoning_content": thoughts, "content": prose}
            if model.reasoning
            else {"content": f"{thoughts} {prose}"}
        )
        code = f"{item.code}{'' if correct else ' + 1'}  # {comment}"
        function = {"name": "python", "arguments": msgspec.json.encode({"code": code}).decode()}
        messages.append(
            {"role": "assistant", **turn, "tool_calls": [{"type": "function", "function": function}]}
        )
        messages.append({"role": "tool", "content": f"{result}\n{log}"})
    return [
        *messages,
        {"role": "assistant", "content": f"The answer is {result}. {SIGN_OFFS[model.family]}."},
    ]


def _sigmoid(x: float) -> float:
    return 1 / (1 + math.exp(-x))


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit("usage: python -m judge_engine.simulation.corpus DIR")
    generate().write(Path(sys.argv[1]))
