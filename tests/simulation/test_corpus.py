import gzip
import subprocess
import sys
from collections import Counter, defaultdict
from pathlib import Path
from statistics import correlation

import polars as pl
import pytest

from judge_engine.config.task import TaskSettings
from judge_engine.errors import InputError
from judge_engine.simulation.corpus import THIRDS, generate
from judge_engine.simulation.judge import CAREFUL
from judge_engine.simulation.wording import LINES
from judge_engine.tasks.building import build_tasks
from judge_engine.transcripts.corpus import corpus_from, open_corpus
from judge_engine.transcripts.models import read_models
from judge_engine.transcripts.rendering import render
from judge_engine.transcripts.views import View

EXAMPLE = Path(__file__).parents[2] / "transcripts"


def test_the_committed_example_is_what_the_generator_writes(tmp_path):
    subprocess.run([sys.executable, "-m", "judge_engine.simulation.corpus", tmp_path], check=True)
    for name in ("example.jsonl.gz", "models.csv", "capabilities.csv", "labels.csv", "checked.csv"):
        opener = gzip.open if name.endswith(".gz") else open
        with opener(tmp_path / name, "rt") as fresh, opener(EXAMPLE / name, "rt") as committed:
            assert set(fresh) ^ set(committed) == set(), name


def test_the_example_makes_four_tasks_whose_truth_follows_the_planted_capability():
    index = open_corpus([EXAMPLE / "example.jsonl.gz"]).index
    built = build_tasks(index, read_models(EXAMPLE / "models.csv"), TaskSettings(period="all"))
    assert [(len(task.references), len(task.targets)) for task in built.tasks] == [(8, 8)] * 4
    assert min(len(task.easy) for task in built.tasks) >= 40
    known = pl.read_csv(EXAMPLE / "capabilities.csv").drop_nulls("capability")
    assert known.height == 16
    assert built.truth.join(known, on="model").select(pl.corr("truth", "capability")).item() > 0.85


@pytest.mark.parametrize("signal", [*LINES, *THIRDS])
def test_the_signal_is_in_the_chosen_part_and_nowhere_else(signal):
    simulated = generate(models=48, items=12, steps=4, domains=["maths"], signal=signal)
    corpus, careful = corpus_from(simulated.transcripts), defaultdict(Counter)
    for transcript in map(corpus.load, range(corpus.index.height)):
        for how in ("keep", "remove"):
            text = render(transcript, View.parse(f"{how}:{signal}")).text.lower()
            careful[how][transcript.model] += sum(map(text.count, CAREFUL))
    kept, removed = (
        correlation(
            [careful[how][model] for model in simulated.capability], list(simulated.capability.values())
        )
        for how in ("keep", "remove")
    )
    assert kept > 0.9
    assert abs(removed) < 0.4


def test_the_seed_decides_everything():
    assert (
        generate(items=2).transcripts
        == generate(items=2).transcripts
        != generate(items=2, seed=1).transcripts
    )


def test_an_unknown_signal_is_refused():
    with pytest.raises(InputError, match="Did you mean 'reasoning'"):
        generate(signal="reason")
