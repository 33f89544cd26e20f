"""Writing a run folder."""

import os
import shutil
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from importlib.metadata import version
from pathlib import Path

import msgspec
import polars as pl
from filelock import FileLock, Timeout

from judge_engine.errors import InputError, JudgeEngineError
from judge_engine.io.files import replacing
from judge_engine.io.tables import write_csv
from judge_engine.runs import schema
from judge_engine.runs.reader import Run
from judge_engine.runs.schema import JudgeRecord, Manifest, Summary
from judge_engine.study.docket import Docket
from judge_engine.study.identity import identity_of, require_room
from judge_engine.study.inputs import Inputs

_PACKAGES = ("judge-engine", "anthropic", "choix", "genai-prices", "numpy", "openai", "polars", "scipy")
_PARQUET_ONLY = ("fits",)


@contextmanager
def claimed(folder: Path, inputs: Inputs) -> Iterator[None]:
    """Hold the folder for one run. A new one is marked as unfinished at once, in case of a kill."""
    require_room(folder, inputs)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with FileLock(folder / ".lock", blocking=False):
            if not (folder / schema.MANIFEST).exists():
                _write_json(folder / schema.MANIFEST, _manifest(inputs))
            if not (folder / schema.SUMMARY).exists():
                _write_json(folder / schema.SUMMARY, Summary(reasons=["The run has not finished."]))
            yield
    except Timeout:
        raise InputError(
            f"Another run is writing to {folder}. Wait for it, or choose another --out."
        ) from None
    except (OSError, pl.exceptions.ComputeError) as error:
        if not isinstance(error, OSError) and "IO error" not in str(error):  # As Polars words a full disk.
            raise
        raise JudgeEngineError(
            f"Cannot write to {folder}: {error}. Replies so far are in the cache: mend that and run again."
        ) from error


def write_texts(folder: Path, docket: Docket, earlier: Run | None) -> None:
    """Write the texts that the judgments refer to. A kept docket has them compressed only once."""
    with replacing(folder / schema.TEXTS) as partial:
        if earlier:
            docket.texts.write_table(partial, earlier.scan(schema.TEXTS))
        elif not (docket.table and _copied(docket.table, partial)):
            docket.texts.write_table(partial)
            if docket.table:
                with suppress(OSError), replacing(docket.table, durable=True) as copy:
                    shutil.copyfile(partial, copy)


def _copied(kept: Path, path: Path) -> bool:
    with suppress(FileNotFoundError):
        os.utime(kept)
        shutil.copyfile(kept, path)
    return path.exists()


def write_results(folder: Path, inputs: Inputs, summary: Summary, tables: Mapping[str, pl.DataFrame]) -> Run:
    """Replace the folder's results. Its summary says `complete` only once the rest is in place."""
    _write_json(folder / schema.SUMMARY, msgspec.structs.replace(summary, status="incomplete"))
    for name in schema.RESULTS:
        (folder / name).unlink(missing_ok=True)
    shutil.rmtree(folder / schema.TABLES, ignore_errors=True)
    (folder / schema.TABLES).mkdir()
    for name, table in tables.items():
        if name == "scores":
            table.write_parquet(folder / schema.SCORES)
        elif table.height:
            table.write_parquet(folder / schema.TABLES / f"{name}.parquet")
            if name not in _PARQUET_ONLY:
                write_csv(
                    table, folder / ("" if f"{name}.csv" in schema.RESULTS else schema.TABLES) / f"{name}.csv"
                )
    answers = Run(folder).scan(schema.JUDGMENTS).select("judge", "answered_by").unique().collect()
    rehearsed = answers.filter(pl.col("answered_by").str.ends_with(schema.SIMULATED))["judge"].to_list()
    _write_json(folder / schema.MANIFEST, _manifest(inputs, rehearsed))
    _write_json(folder / schema.SUMMARY, summary)
    return Run(folder)


def _manifest(inputs: Inputs, rehearsed: Collection[str] = ()) -> Manifest:
    study, names = inputs.study, inputs.judge_names
    hosts = {judge.name: judge.provider.host for judge in inputs.judges}
    simulated = {name: study.judges[name].provider == "simulated" or name in rehearsed for name in names}
    return Manifest(
        job=inputs.job,
        headline=inputs.headline,
        headline_judge=inputs.headline_judge,
        judges={
            name: JudgeRecord(
                study.judges[name].provider, study.judges[name].model, hosts.get(name), simulated[name]
            )
            for name in names
        },
        models=sorted(inputs.corpus.index["model"].unique()),
        without_reasoning=[task.name for task in inputs.tasks.tasks if inputs.withheld(task)],
        study=study.model_dump(mode="json"),
        tasks=msgspec.to_builtins(list(inputs.tasks.tasks)),
        identity=identity_of(inputs),
        seed=study.task.seed,
        versions={name: version(name) for name in _PACKAGES},
    )


def _write_json(path: Path, record: object) -> None:
    with replacing(path) as partial:
        partial.write_bytes(msgspec.json.format(msgspec.json.encode(record)) + b"\n")
