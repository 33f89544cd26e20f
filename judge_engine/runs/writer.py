"""Writing a run folder. Results are made aside, and take the place of the old ones whole or not at all."""

import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec
import polars as pl
from filelock import FileLock, Timeout

from judge_engine.errors import InputError, JudgeEngineError
from judge_engine.io.files import replacing
from judge_engine.io.tables import write_csv
from judge_engine.runs import schema
from judge_engine.runs.notes import Note
from judge_engine.runs.schema import Manifest, Summary

_PARQUET_ONLY = ("fits", "attempts")
_SCRATCH, _COMMITTED, _PLACING = ".scratch", ".committed", ".placing"
_FORMER_SCRATCH = ".parts"
"""What a killed run of release 0.1.0 left. The cache has its replies."""


@contextmanager
def claimed(folder: Path, manifest: Manifest) -> Iterator[Path]:
    """Hold the folder for one run, and give a scratch folder in it.

    A new one is marked as unfinished at once, in case of a kill.
    """
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with _lock(folder):
            _place(folder)
            if not (folder / schema.MANIFEST).exists():
                write_json(folder / schema.MANIFEST, manifest)
            if not (folder / schema.SUMMARY).exists():
                unfinished = Note("The run has not finished.", "unfinished")
                write_json(folder / schema.SUMMARY, Summary().saying(reasons=[unfinished]))
            for name in (_SCRATCH, _FORMER_SCRATCH):
                shutil.rmtree(folder / name, ignore_errors=True)
            (folder / _SCRATCH).mkdir()
            try:
                yield folder / _SCRATCH
            finally:
                shutil.rmtree(folder / _SCRATCH, ignore_errors=True)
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


def write_tables(results: Path, tables: Mapping[str, pl.DataFrame]) -> None:
    (results / schema.TABLES).mkdir()
    for name, table in tables.items():
        if f"{name}.parquet" in schema.RESULTS:
            table.write_parquet(results / f"{name}.parquet")
        elif table.height:
            table.write_parquet(results / schema.TABLES / f"{name}.parquet")
            if name not in _PARQUET_ONLY:
                place = results if f"{name}.csv" in schema.RESULTS else results / schema.TABLES
                write_csv(table, place / f"{name}.csv")


def write_json(path: Path, record: object) -> None:
    with replacing(path) as partial:
        partial.write_bytes(msgspec.json.format(msgspec.json.encode(record)) + b"\n")


def replace_results(folder: Path, results: Path) -> None:
    """One rename commits the new results. If a kill comes after it, the next to open the folder goes on."""
    results.rename(folder / _COMMITTED)
    _place(folder)


def set_aside(folder: Path, results: Path) -> Path:
    """Keep results that are less complete than the folder's beside those, and return where."""
    shutil.rmtree(folder / schema.PARTIAL, ignore_errors=True)
    return results.rename(folder / schema.PARTIAL)


def recover(folder: Path) -> None:
    """Finish placing results that a killed run had committed."""
    if any((folder / name).exists() for name in (_COMMITTED, _PLACING)):
        with suppress(Timeout), _lock(folder):
            _place(folder)


def _place(folder: Path) -> None:
    """Each of the two steps can be repeated."""
    if (folder / _COMMITTED).exists():
        for name in schema.RESULTS:
            (folder / name).unlink(missing_ok=True)
        for name in (schema.TABLES, schema.IMAGES, schema.PARTIAL):
            shutil.rmtree(folder / name, ignore_errors=True)
        (folder / _COMMITTED).rename(folder / _PLACING)
    if (folder / _PLACING).exists():
        for path in sorted((folder / _PLACING).iterdir(), key=lambda path: path.name == schema.SUMMARY):
            path.replace(folder / path.name)
        (folder / _PLACING).rmdir()


def _lock(folder: Path) -> FileLock:
    return FileLock(folder / ".lock", blocking=False)
