"""How often `compare` fails a checkpoint, and how often its intervals hold the truth. All is simulated.

Run `python benchmarks/gate.py [RUNS]`. Each run writes a run folder of 150 items and calls `compare` on it.
The old model is 95% accurate and misses 2% of its attempts, independently of the new one, so all three of the
gate's tests can raise a false alarm. Each model's quality on an item is Gumbel, which makes Bradley-Terry
true, and a judge that sees an item twice agrees with itself, so the second order adds nothing.
"""

import sys
import tempfile
from pathlib import Path

import msgspec
import numpy as np
import polars as pl
from scipy.special import logit

import judge_engine
from judge_engine.jobs.folds import Size, attempts_wanted, folds
from judge_engine.protocols.evidence import OUTCOMES, Evidence
from judge_engine.protocols.portfolio import standardised
from judge_engine.protocols.registry import predict
from judge_engine.runs import schema
from judge_engine.tasks.task import Task

ITEMS, ACCURACY, MISSING, STYLE = 150, 0.95, 0.02, 0.3
DESIGNS = {
    "Rank, two models in both orders": ("rank", 2),
    "Rank, 8 models in one list": ("rank", 8),
    "Rank, 16 models in lists of 8": ("rank", 16),
    "Predict from lists, old is a target": ("predict", 12),
    "Predict from lists, old is a reference": ("predict", 11),
    "Portfolios, old is one of 8 targets": ("portfolio", 18),
    "Portfolios, old is one of 2 targets": ("portfolio", 12),
    "Portfolios, old is a reference": ("portfolio", 11),
    "Score, 1 to 10": ("score", 2),
}
CHECKPOINTS = {"unchanged": {}, "35% head to head": {"rate": 0.35}, "crashes on a fifth": {"crashes": 0.2}}
REFERENCES = 10


def write_run(folder, job, size, *, seed, rate=0.5, crashes=0.0, accuracy=ACCURACY):
    """A folder with the models `new` and `old`. Returns their true difference."""
    random = np.random.default_rng(seed)
    models = np.array([*(f"m{n}" for n in range(size - 2)), "old", "new"])
    capability, style = random.normal(size=size), random.normal(0, STYLE, size)
    capability[-1], style[-1] = capability[-2] + logit(rate), style[-2]
    quality = capability + style + random.gumbel(size=(ITEMS, size))
    missing = random.random((ITEMS, size)) < np.append(np.full(size - 1, MISSING), MISSING + crashes)
    correct = random.random((ITEMS, size)) < np.append(np.full(size - 1, ACCURACY), accuracy)
    attempts = pl.DataFrame(
        {"model": np.tile(models, ITEMS), "item_id": np.arange(ITEMS).repeat(size)}
    ).select(
        "model",
        pl.col("item_id").cast(pl.String),
        domain=pl.lit(""),
        benchmark=pl.lit("b"),
        correct=pl.when(pl.Series(~missing.ravel())).then(pl.Series(correct.ravel())),
        missing=pl.when(pl.Series(missing.ravel())).then(pl.lit("error")),
    )
    known = REFERENCES if job in ("predict", "portfolio") else 0
    items = tuple(("b", str(item)) for item in range(ITEMS))
    task = Task(
        references=tuple(models[:known].tolist()),
        capability=tuple(capability[:known].tolist()),
        targets=tuple(models[known:].tolist()),
        easy=items,
        observed=items,
    )
    files = {"tables/attempts.parquet": attempts}
    if job == "score":
        files[schema.SCORES] = _scores(attempts, quality - quality[:, 0].mean())
    elif job == "portfolio":
        files[schema.JUDGMENTS] = judgments = _portfolios(task, quality, ~missing & correct, seed)
    else:
        files[schema.JUDGMENTS] = judgments = _rankings(
            models, quality, ~missing & (correct | (not known)), random
        )
    protocol = "portfolio" if job == "portfolio" else "listwise"
    if known:
        fit = predict(task, Evidence(OUTCOMES.to_frame(), judgments, None), protocol).targets
        files["tables/fits.parquet"] = _labelled(fit, protocol=protocol, role="target")
    _save(folder, "predict" if known else job, protocol, task, files)
    return logit(rate)


def _rankings(models, quality, shown, random):
    rows = []
    for item, seen in enumerate(quality):
        present = random.permutation(np.flatnonzero(shown[item]))
        lists = (
            [present, present[::-1]] if len(models) == 2 else np.array_split(present, -(-len(models) // 8))
        )
        rows += [
            (str(item), models[group].tolist(), ((-seen[group]).argsort().argsort() + 1).tolist())
            for group in lists
            if len(group) > 1
        ]
    judgments = pl.DataFrame(rows, ["item_id", "models", "ranks"], orient="row").with_row_index("id")
    return _labelled(
        judgments.cast({"id": pl.String, "ranks": pl.List(pl.Int8)}),
        kind="listwise",
        benchmark="b",
        failure=None,
    )


def _portfolios(task, quality, shown, seed):
    """The product's own folds, read by a judge who averages the quality of what it is shown."""
    column = {model: number for number, model in enumerate(task.models)}
    solved = {model: {task.observed[n] for n in np.flatnonzero(shown[:, column[model]])} for model in column}
    scale, unit, rows = standardised(task), 10 / np.std(task.capability, ddof=1), []
    for fold in folds(task, solved, Size(attempts_wanted(ITEMS), len(column)), seed):
        seen = {
            model: unit * quality[[int(item) for _, item in items], column[model]].mean()
            for model, items in fold.items.items()
        }
        level = np.mean([scale[model] - seen[model] for model in fold.anchors])
        rows += [(list(own), [(seen[model] + level).round() for model in own]) for own in fold.unknowns]
    judgments = pl.DataFrame(rows, ["models", "estimates"], orient="row").with_row_index("group")
    return _labelled(
        judgments.with_columns(
            pl.col("group").cast(pl.Int64), id=pl.format("{}", "group"), ranks=pl.lit(None, pl.List(pl.Int8))
        ),
        kind="portfolio",
        benchmark="",
        item_id="",
        failure=None,
    )


def _scores(attempts, quality):
    scored = attempts.with_columns(score=(5 + quality.ravel()).round().clip(1, 10), judgment="item_id")
    return _labelled(scored.filter(pl.col("missing").is_null()), criterion="rubric", label=None, failure=None)


def _labelled(rows, **labels):
    labels |= {"domain": "", "period": "", "variant": schema.FULL, "judge": "main"}
    return rows.with_columns(**{name: pl.lit(label, pl.String) for name, label in labels.items()})


def _save(folder, job, protocol, task, files):
    manifest = schema.Manifest(
        job=job,
        headline=protocol,
        headline_judge="main",
        judges={},
        models=list(task.models),
        without_reasoning=[],
        study={"rubric": {"prompt": "Rate it."} if job == "score" else None, "embeddings": None},
        tasks=[msgspec.to_builtins(task)],
        identity={},
        seed=0,
        versions={},
    )
    (folder / schema.TABLES).mkdir(parents=True, exist_ok=True)
    (folder / schema.MANIFEST).write_bytes(msgspec.json.encode(manifest))
    (folder / schema.SUMMARY).write_bytes(msgspec.json.encode(schema.Summary(status="complete")))
    for name, table in files.items():
        table.write_parquet(folder / name)


def measure(folder, job, size, runs, **checkpoint):
    """The share of runs that fail the gate, and the share of intervals that hold the true difference."""
    failed, inside = [], []
    for seed in range(runs):
        truth = write_run(folder, job, size, seed=seed, **checkpoint)
        found = judge_engine.compare(folder, "new", "old", better="higher" if job == "score" else None)
        failed.append(found.worse)
        inside.append(found.differences[0].low <= truth <= found.differences[0].high)
    return np.mean(failed), np.mean(inside)


def main(runs=1000):
    print(f"| Design | {' | '.join(CHECKPOINTS)} |\n|{'---|' * (1 + len(CHECKPOINTS))}")
    for name, design in DESIGNS.items():
        with tempfile.TemporaryDirectory() as folder:
            found = [measure(Path(folder), *design, runs, **each) for each in CHECKPOINTS.values()]
        print(
            f"| {name} |",
            *(f"{failed:.1%} fail, {inside:.1%} inside |" for failed, inside in found),
            flush=True,
        )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
