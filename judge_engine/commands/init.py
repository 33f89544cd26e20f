"""A first study file for a set of logs: one that runs as it is, and says what to change."""

import json
import os
import re
import textwrap
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import Any

import polars as pl

from judge_engine.commands.references import Confirm, fill_models
from judge_engine.config.reading import ReadSettings
from judge_engine.errors import InputError
from judge_engine.io.objects import is_url
from judge_engine.io.tables import Source, write_csv
from judge_engine.transcripts.corpus import Corpus, open_corpus
from judge_engine.transcripts.models import read_models

_STUDY = """\
# A judge-engine study of {attempts:,} attempts by {models:,} model(s). Paths are relative to this file.
#   judge-engine describe {name}          what is read from the logs
#   judge-engine plan {name}              what it would send and cost
#   judge-engine run {name} --out run     judge, fit and report

[data]
{data}

[task]
# With no `capability` in the models table, the models are ranked against each other.
# Give some of them one, and the others are predicted on that scale. Or replay history:
# period = "all"   # a half-year such as "2025-H1", or "all"; needs each `release_date`
items = 100   # the most items to judge
seed = 0

# The simulated judge is free and offline. It rehearses the run; its verdicts say nothing about your models.
[judges.rehearsal]
provider = "simulated"
model = "simulated"

# For real results, delete the table above, uncomment this one and name a model.
# [judges.main]
# provider = "openai"   # or "anthropic"; the key comes from OPENAI_API_KEY or ANTHROPIC_API_KEY
# model = ""
# # base_url = "http://127.0.0.1:8000/v1"   # any compatible server
# # price = {{ input = 1.0, output = 4.0 }}   # dollars per million tokens, for a model of unknown price

[run]
budget_usd = 20   # for one run folder, over all its resumes
cache = "cache"

# {rubric_reason}
{off}[rubric]
{off}prompt = "How carefully did the model check its work?"
{off}scale = [1, 10]
{off}evidence = true   # the judge quotes the passages that decided it
"""


@dataclass(frozen=True, slots=True)
class Draft:
    """The files that `init` wrote, and what to check in them."""

    written: list[Path]
    notes: list[str]


def init(
    paths: Sequence[Path | str] | Path | str,
    settings: ReadSettings = ReadSettings(),  # noqa: B008 (frozen)
    *,
    out: Path | str = "study.toml",
    capability: Source | None = None,
    targets: Sequence[str] = (),
    confirm: Confirm | None = None,
) -> Draft:
    """Write a study file for these logs, and a models table beside it. Neither replaces an existing file.

    `capability` is a published index or a table of benchmark scores. The models that it lists become
    references, except for `targets`. `confirm(model, listed_name)` decides on names that only nearly match.
    """
    study = Path(out) if Path(out).suffix and not Path(out).is_dir() else Path(out) / "study.toml"
    table = study.with_name("models.csv")
    if study.exists():
        raise InputError(f"{study} exists already. Edit it, or choose another name with --out.")
    if capability is not None and table.exists():
        raise InputError(f"{table} exists already. Move it, or choose another folder with --out.")
    if capability is None and targets:
        raise InputError("--target keeps a model from being a reference, so it needs --capability too.")
    given = [paths] if isinstance(paths, Path | str) else paths
    corpus = open_corpus(given, settings, allow_unnamed=True)
    if not len(corpus):
        raise InputError(" ".join(["The logs hold no attempts.", *corpus.notes]))
    notes = []
    if "" in corpus.index["model"]:
        guess, corpus = _name_models(given, corpus, settings)
        settings = settings.model_copy(update=guess)
        notes.append(f"Some logs name no model, so `{next(iter(guess))}` is a guess. Check it.")
    notes += corpus.reading_notes
    models = corpus.index["model"].unique().sort()
    fits = not table.exists() or _lists_all(table, models)
    if not fits:
        notes.append(f"The existing {table.name} does not list these models, so the study does not use it.")
    rows = models.to_frame().with_columns(**dict.fromkeys(("release_date", "capability", "capability_se")))
    if capability is not None:
        rows, to_check = fill_models(models.to_list(), capability, targets, confirm)
        notes += to_check
    comparable = _can_compare(corpus)
    if not comparable:
        notes.append("No two models share an item with text to compare, so the study only scores them.")

    data = [
        f"transcripts = {_toml([_relative(path, study) for path in given])}",
        f'{"" if fits else "# "}models = "{table.name}"   # fill in what you know; only `model` is required',
        *_setting_lines(settings, corpus, study),
        *(line for note in notes for line in _comment(note)),
    ]
    text = _STUDY.format(
        attempts=len(corpus),
        models=len(models),
        name=_printable(study.name),
        data="\n".join(data),
        rubric_reason=f"{'Uncomment to score' if comparable else 'Score'} transcripts on your rubric.",
        off="# " if comparable else "",
    )
    written = [study] if table.exists() else [study, table]
    try:
        study.parent.mkdir(parents=True, exist_ok=True)
        with study.open("x", encoding="utf-8") as file:
            file.write(text)
        if table in written:
            write_csv(rows.with_columns(reasoning=None, open_weights=None), table)
    except OSError as error:
        raise InputError(
            f"Cannot write {study}: {error.strerror}. Choose another place with --out."
        ) from error
    return Draft(written, notes)


def _name_models(
    paths: Sequence[Path | str], corpus: Corpus, settings: ReadSettings
) -> tuple[dict[str, str], Corpus]:
    """The first part of the paths that, taken as the model, makes items line up; failing that, one name."""
    files = [PurePath("/", log.path) for log in corpus.logs]  # One root for paths and URLs.
    root = PurePath(os.path.commonpath([file.parent for file in files]))
    all_unnamed = (corpus.index["model"] == "").all()
    if all_unnamed and not settings.pattern:
        for pattern in _patterns(root, files):
            with suppress(InputError):
                named = open_corpus(paths, settings.model_copy(update={"pattern": pattern}))
                if _can_compare(named):
                    return {"pattern": pattern}, named
    guess = {"model": root.name if all_unnamed and root.name else "unnamed"}
    return guess, open_corpus(paths, settings.model_copy(update=guess))


def _patterns(root: PurePath, files: list[PurePath]) -> Iterator[str]:
    depths = {len(file.relative_to(root).parts) for file in files}
    for level in range(min(depths) - 1):
        below = "*/" * (min(depths) - level - 2) if len(depths) == 1 else "**/"
        yield f"{root.name}/{'*/' * level}{{model}}/{below}*"
    yield "{model}" + re.sub(r".*?((\.\w+)?(\.gz|\.zst)?)$", r"\1", files[0].name, count=1)


def _can_compare(corpus: Corpus) -> bool:
    telling = corpus.index.filter(pl.sum_horizontal("^.*_chars$") > 0)
    coverage = telling.group_by("benchmark", "item_id").agg(pl.col("model").n_unique())
    return bool((coverage["model"] > 1).any())


def _lists_all(table: Path, models: pl.Series) -> bool:
    try:
        return set(models) <= set(read_models(table)["model"])
    except InputError:
        return False


def _setting_lines(settings: ReadSettings, corpus: Corpus, study: Path) -> Iterator[str]:
    """The settings in use, then as comments those that would say what these logs do not."""
    values = settings.model_dump(exclude_defaults=True)
    if settings.labels:
        values["labels"] = _relative(settings.labels, study)
    yield from (f"{key} = {_toml(value)}" for key, value in values.items())
    index = corpus.index
    hints = {
        "pattern": (
            index["item_id"].str.starts_with("question-").any() or "model" in values,
            '"{model}/{item_id}.json"   # take the model or the item from the end of each path',
        ),
        "labels": (
            not index["correct"].count(),
            '"outcomes.csv"   # the logs hold no outcomes; give model, item_id, correct, or file, correct',
        ),
        "benchmark": (
            "default" in index["benchmark"],
            '"my-benchmark"   # for the logs that name none',
        ),
        "domains": (
            index["benchmark"].n_unique() > 1 and (index["domain"] == "").all(),
            _toml({index["benchmark"][0]: "maths"}) + "   # to fit a scale for each group of benchmarks",
        ),
    }
    yield from (f"# {key} = {hint}" for key, (helps, hint) in hints.items() if helps and key not in values)


def _relative(path: Path | str, study: Path) -> str:
    """From the study's real folder, since `..` leaves a linked folder by way of its target."""
    if is_url(path):
        return str(path)
    whole = Path(path).expanduser().absolute()
    try:
        return PurePath(os.path.relpath(whole, study.parent.resolve())).as_posix()
    except ValueError:  # Another drive.
        return whole.as_posix()


def _toml(value: Any) -> str:
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{_toml(key)} = {_toml(part)}" for key, part in value.items()) + " }"
    # JSON's strings, numbers and lists are TOML's too, but for the delete character.
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")


def _comment(text: str) -> list[str]:
    return textwrap.wrap(_printable(text), 110, initial_indent="# Note: ", subsequent_indent="#   ")


def _printable(text: str) -> str:
    return re.sub(r"[\x00-\x1f\x7f]", " ", text)
