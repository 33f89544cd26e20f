"""What a set of logs holds, before anything is judged."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from judge_engine.config.reading import ReadSettings
from judge_engine.saturation.separation import separation
from judge_engine.transcripts.blocks import as_text
from judge_engine.transcripts.corpus import Corpus, as_read, open_corpus
from judge_engine.transcripts.masking import mask_credentials
from judge_engine.transcripts.selection import leaves

_VALUES_SHOWN, _VALUE_CHARS = 5, 40
_CHANNELS = ["reasoning_chars", "message_chars", "tool_call_chars", "tool_output_chars"]


@dataclass(frozen=True, slots=True, kw_only=True)
class Description:
    """Totals, then tables as lists of rows."""

    attempts: int
    scored: int
    """Attempts that have an outcome."""
    correct: int | None
    """None when no attempt has an outcome."""
    missing: dict[str, int]
    """How many attempts will not be judged, by the reason."""
    models: list[str]
    tool_calls: int
    images: int
    """Pictures that the logs embed."""
    other_media: int
    """Placeholders for which the logs hold no picture: addresses, sound, video and documents."""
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
    fields: list[dict[str, Any]]
    """Each field of the metadata, for `where` and `by`: how many attempts have it, and its first values."""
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
    corpus = as_read(logs, settings) if isinstance(logs, Corpus) else _open(logs, settings)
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
        missing=dict(sorted(index["missing"].drop_nulls().value_counts().rows())),
        images=int(index["images"].sum()),
        other_media=int(index["other_media"].sum()),
        has_reasoning=bool(index["reasoning_chars"].sum() or index["reasoning_withheld"].any()),
        items=len(coverage),
        items_shared=int((coverage > 1).sum()),
        items_common=int((coverage == len(models)).sum()),
        by_model=_by_model(index).to_dicts(),
        benchmarks=separation(index).to_dicts(),
        fields=_fields(corpus),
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


def _fields(corpus: Corpus) -> list[dict[str, Any]]:
    counts: Counter[str] = Counter()
    values: dict[str, dict[str, None]] = defaultdict(dict)
    for _, metadata in corpus.metadata():
        for path, value in leaves(metadata):
            if value is not None:
                counts[path] += 1
                if len(values[path]) <= _VALUES_SHOWN:
                    values[path][mask_credentials(as_text(value)[:1000])[:_VALUE_CHARS]] = None
    return [
        {
            "field": path,
            "attempts": count,
            "values": sorted(values[path])[:_VALUES_SHOWN],
            "has_more_values": len(values[path]) > _VALUES_SHOWN,
        }
        for path, count in sorted(counts.items(), key=lambda field: (-field[1], field[0]))
    ]


def _by_model(index: pl.DataFrame) -> pl.DataFrame:
    chars = pl.sum_horizontal(_CHANNELS)
    totals = index.group_by("model").agg(
        pl.len().alias("attempts"),
        pl.struct("benchmark", "item_id").n_unique().alias("items"),
        pl.col("missing").count(),
        pl.col("correct").count().alias("scored"),
        pl.col("correct").mean().alias("accuracy"),
        pl.col("tool_calls").sum(),
        pl.col("reasoning_withheld").sum(),
        pl.col(_CHANNELS).mean().name.prefix("mean_"),
        chars.median().alias("median_chars"),
        chars.max().alias("max_chars"),
    )
    return totals.sort("accuracy", "model", descending=[True, False], nulls_last=True)
