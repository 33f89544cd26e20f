"""What a set of logs holds, before anything is judged."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from judge_engine.config.reading import ReadSettings
from judge_engine.saturation.separation import separation
from judge_engine.transcripts.corpus import Corpus, open_corpus

_CHANNELS = ["reasoning_chars", "message_chars", "tool_call_chars", "tool_output_chars"]


@dataclass(frozen=True, slots=True, kw_only=True)
class Description:
    """Totals, then tables as lists of rows."""

    attempts: int
    scored: int
    """Attempts that have an outcome."""
    correct: int | None
    """None when no attempt has an outcome."""
    models: list[str]
    tool_calls: int
    has_reasoning: bool
    """Some attempt has reasoning, even if it was withheld."""
    items: int
    items_shared: int
    """Items that at least two models attempted."""
    items_common: int
    """Items that every model attempted."""
    by_model: list[dict[str, Any]]
    """Counts, accuracy, mean characters in each channel, and the median and longest transcript."""
    benchmarks: list[dict[str, Any]]
    """Each one's saturation index, and whether accuracy still separates its leaders."""
    files: list[dict[str, Any]]
    skipped: list[dict[str, Any]]
    notes: list[str]


def describe(
    logs: Corpus | Sequence[Path | str] | Path | str,
    settings: ReadSettings = ReadSettings(),  # noqa: B008 (frozen)
) -> Description:
    """Summarise a corpus, the logs at these paths, or those of a study file, as its `[data]` reads them.

    Attempts that name no model have the model "".
    """
    corpus = logs if isinstance(logs, Corpus) else _open(logs, settings)
    index = corpus.index
    models = set(index["model"].unique())
    coverage = index.group_by("benchmark", "item_id").agg(pl.col("model").n_unique())["model"]
    notes = list(corpus.reading_notes)
    if unnamed := (index["model"] == "").sum():
        notes.append(f"{unnamed:,} attempts name no model. A study needs `pattern`, `labels` or `model`.")
    return Description(
        attempts=index.height,
        scored=index["correct"].count(),
        correct=int(index["correct"].sum()) if index["correct"].count() else None,
        models=sorted(models.union(*(log.models for log in corpus.logs)) - {""}),
        tool_calls=int(index["tool_calls"].sum()),
        has_reasoning=bool(index["reasoning_chars"].sum() or index["reasoning_withheld"].any()),
        items=len(coverage),
        items_shared=int((coverage > 1).sum()),
        items_common=int((coverage == len(models)).sum()),
        by_model=_by_model(index).to_dicts(),
        benchmarks=separation(index).to_dicts(),
        files=[log._asdict() for log in corpus.logs],
        skipped=[file._asdict() for file in corpus.skipped],
        notes=notes,
    )


def _open(logs: Sequence[Path | str] | Path | str, settings: ReadSettings) -> Corpus:
    paths = [logs] if isinstance(logs, Path | str) else logs
    if len(paths) != 1 or Path(paths[0]).suffix != ".toml":
        return open_corpus(paths, settings, allow_unnamed=True)
    from judge_engine.config.loading import load_study

    data = load_study(paths[0], data=settings.model_dump(exclude_unset=True)).data
    assert not isinstance(data.transcripts, Corpus)  # A file can hold only paths.
    return open_corpus(data.transcripts, data, allow_unnamed=True)


def _by_model(index: pl.DataFrame) -> pl.DataFrame:
    chars = pl.sum_horizontal(_CHANNELS)
    totals = index.group_by("model").agg(
        pl.len().alias("attempts"),
        pl.struct("benchmark", "item_id").n_unique().alias("items"),
        pl.col("correct").count().alias("scored"),
        pl.col("correct").mean().alias("accuracy"),
        pl.col("tool_calls").sum(),
        pl.col("reasoning_withheld").sum(),
        pl.col(_CHANNELS).mean().name.prefix("mean_"),
        chars.median().alias("median_chars"),
        chars.max().alias("max_chars"),
    )
    return totals.sort("accuracy", "model", descending=[True, False], nulls_last=True)
