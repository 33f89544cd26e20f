"""Reading a run folder."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import polars as pl

from judge_engine.errors import InputError
from judge_engine.runs.migrations import migrated_manifest, migrated_summary
from judge_engine.runs.schema import (
    BROWSER,
    FORMAT_VERSION,
    IMAGES,
    JUDGMENT_SCHEMA,
    JUDGMENTS,
    MANIFEST,
    QUOTE_SCHEMA,
    QUOTES,
    SCORES,
    SUMMARY,
    TABLES,
    TEXTS,
    Frame,
    Layout,
    Manifest,
    Summary,
)
from judge_engine.runs.writer import recover

_Record = TypeVar("_Record")


@dataclass(frozen=True)
class Run:
    """A run folder. `docs/run-folder.md` describes each file and table."""

    path: Path

    @cached_property
    def manifest(self) -> Manifest:
        manifest = self._read(MANIFEST, Manifest)
        if manifest.format_version > FORMAT_VERSION:
            raise InputError(f"{self.path} was written by a later judge-engine. Upgrade to open it.")
        return migrated_manifest(manifest)

    @cached_property
    def summary(self) -> Summary:
        return migrated_summary(self._read(SUMMARY, Summary))

    @property
    def predictions(self) -> pl.DataFrame:
        return self._require("predictions")

    @property
    def leaderboard(self) -> pl.DataFrame:
        return self._require("leaderboard")

    @property
    def scores(self) -> pl.DataFrame:
        return self.scan(SCORES).collect()

    @property
    def quotes(self) -> pl.DataFrame:
        """The passages that judges quoted. It is empty without `[rubric] evidence`."""
        return self.scan(QUOTES).collect() if (self.path / QUOTES).exists() else QUOTE_SCHEMA.to_frame()

    @property
    def judgments(self) -> pl.DataFrame:
        return self.scan(JUDGMENTS).collect()

    @property
    def tables(self) -> list[str]:
        return sorted(path.stem for path in (self.path / TABLES).glob("*.parquet"))

    def table(self, name: str) -> pl.DataFrame | None:
        """One of `tables`, or None if it does not apply to this run."""
        return self.scan(f"{TABLES}/{name}.parquet").collect() if name in self.tables else None

    def scan(self, name: str) -> pl.LazyFrame:
        if not (self.path / name).is_file():
            raise InputError(f"{self.path} has no {name}. Run its study to the end first.")
        table = pl.scan_parquet(self.path / name, glob=False)
        try:
            columns = table.collect_schema()
        except pl.exceptions.ComputeError as error:
            raise self._damaged(name, error) from None
        if name == JUDGMENTS and columns != JUDGMENT_SCHEMA:  # An earlier format lacks the later columns.
            return pl.concat([pl.LazyFrame(schema=JUDGMENT_SCHEMA), table], how="diagonal")
        return table

    def judgment(self, name: str) -> dict[str, Any]:
        """The judgment with this id or cache key. `sent` is exactly the text that the judge received.

        `images` has the offset in `sent` and the file of each image that went with it.
        """
        named = (pl.col("id") == name) | (pl.col("key") == name)
        found = self.scan(JUDGMENTS).filter(named).head(1).collect()
        if found.is_empty():
            raise InputError(
                f"{self.path} has no judgment {name!r}. The ids are in {JUDGMENTS} and {BROWSER}."
            )
        judgment = found.row(0, named=True)
        if judgment["frame"] is None:  # A recorded judge was sent nothing.
            return judgment | {"sent": None, "schema": None, "images": []}
        texts = self.texts([judgment["frame"], *judgment["shown"]])
        frame = msgspec.json.decode(texts[judgment["frame"]], type=Frame)
        sent = frame.around([texts[shown] for shown in judgment["shown"]])
        images = [
            (len(frame.stretches[0]) + at, str(self.path / IMAGES / name))
            for layout in self.layouts([judgment["layout"]]).values()
            for at, name in layout.images
        ]
        return judgment | {"sent": sent, "schema": frame.schema, "images": images}

    def layouts(self, ids: list[int]) -> dict[int, Layout]:
        """The turns and images of shown transcripts, by the `layout` of their judgments."""
        return {number: msgspec.json.decode(text, type=Layout) for number, text in self.texts(ids).items()}

    def texts(self, ids: list[int]) -> dict[int, str]:
        """The frames and transcripts that judgments refer to by number."""
        return dict(self.scan(TEXTS).filter(pl.col("id").is_in(ids)).collect(engine="streaming").rows())

    def _require(self, name: str) -> pl.DataFrame:
        if (table := self.table(name)) is None:
            why = " ".join(self.summary.reasons) or f"It is a {self.manifest.job} job."
            raise InputError(f"{self.path} has no {name}. {why}")
        return table

    def _read(self, name: str, record: type[_Record]) -> _Record:
        try:
            return msgspec.json.decode((self.path / name).read_bytes(), type=record)
        except (FileNotFoundError, NotADirectoryError):
            raise InputError(f"{self.path} has no {name}. Name a folder that `run --out` wrote.") from None
        except msgspec.DecodeError as error:
            raise self._damaged(name, error) from None

    def _damaged(self, name: str, error: Exception) -> InputError:
        return InputError(
            f"{self.path / name} is damaged ({error}). Copy it again, or run into a new folder."
        )


def open_run(path: str | Path) -> Run:
    """Reopen a run folder."""
    recover(Path(path))
    run = Run(Path(path))
    _ = run.manifest
    return run
