"""A corpus: a small index of every attempt in memory, and the transcripts on disk until they are needed."""

import hashlib
import io
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import Any, NamedTuple, get_type_hints

import msgspec
import polars as pl

from judge_engine.config.reading import ReadSettings
from judge_engine.errors import InputError, JudgeEngineError, suggest
from judge_engine.transcripts.alignment import align, first_few, missing_notes
from judge_engine.transcripts.bodies import decode_body, with_pictures
from judge_engine.transcripts.discovery import Skipped, find_files
from judge_engine.transcripts.labels import unused
from judge_engine.transcripts.readers.entry import Entry
from judge_engine.transcripts.readers.native import Line
from judge_engine.transcripts.readers.registry import BUILT_IN, READERS
from judge_engine.transcripts.records import Transcript
from judge_engine.transcripts.selection import METADATA, field_column, leaves, read_condition
from judge_engine.transcripts.shards import Footer, LogFile, Row, explain, read_blocks, write_entries
from judge_engine.transcripts.store import MapFiles, shards_for

_LABELS = ["model", "benchmark", "item_id", "attempt", "domain", "correct"]
_INDEX = Row._fields[: Row._fields.index("score")]
_STORED = ["file", "offset", "size", "metadata_size", "pictures_size"]
_SCHEMA = pl.Schema({**get_type_hints(Row), "correct": bool, "score": float})
_ONLY_FOR = {
    "columns": "no log is a table with such columns",
    "filter": "no log is lm-evaluation-harness's with that filter",
    "scorer": "no log has named scores. For a table, set `columns.correct`",
}


class Log(NamedTuple):
    """A file that was read."""

    path: str
    format: str
    attempts: int
    models: list[str]


class _Shard(NamedTuple):
    stored: str | bytes
    log: str | None
    metadata: dict[str, Any]


@dataclass(frozen=True, eq=False, repr=False)
class Corpus:
    index: pl.DataFrame
    """A row per attempt, sorted by model, benchmark, item and attempt.

    `missing` is null, or says why the attempt is not to be judged. `images` counts the pictures that it
    embeds, and `other_media` its other placeholders.
    """
    _notes: list[str]
    _locations: pl.DataFrame
    _shards: Sequence[_Shard]
    logs: list[Log] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)

    @property
    def reading_notes(self) -> list[str]:
        """What was decided by a rule, does not line up, or is missing."""
        return self._notes + missing_notes(self.index)

    @property
    def skipped_notes(self) -> list[str]:
        return _skipped_notes(self.skipped)

    @property
    def notes(self) -> list[str]:
        return self.skipped_notes + self.reading_notes

    def __len__(self) -> int:
        return self.index.height

    def __repr__(self) -> str:
        return f"<Corpus of {len(self):,} attempts by {self.index['model'].n_unique():,} models>"

    def load(self, row: int) -> Transcript:
        """The transcript in this row of the index. Safe to call from several threads."""
        [transcript] = self.load_many([row])
        return transcript

    def load_many(self, rows: Iterable[int], *, images: bool = True) -> Iterator[Transcript]:
        """The transcripts in these rows, one at a time. Without `images`, their pictures stay on disk."""
        for number, together in groupby(map(self._locations.row, rows), itemgetter(len(_LABELS))):
            with _opened(self._shards[number].stored) as shard:
                for row in together:
                    model, benchmark, item_id, attempt, domain, correct, *stored = row
                    _, offset, size, _, table, *_ = stored
                    shard.seek(offset)
                    body = decode_body(shard.read(size))
                    if table and images:
                        body.messages = with_pictures(body.messages, shard.read(table), shard)
                    yield Transcript(
                        model=model,
                        benchmark=benchmark,
                        item_id=item_id,
                        messages=body.messages,
                        correct=correct,
                        attempt=attempt,
                        domain=domain,
                        options=body.options,
                        target=body.target,
                        metadata=self._shards[number].metadata | body.metadata,
                    )

    def origins(self, rows: Iterable[int] | None = None) -> pl.DataFrame:
        """`row, log, sample_id, epoch`: each attempt's file, and the id and number that it has there."""
        located = self._located(rows)
        logs = pl.Series("log", [shard.log for shard in self._shards], pl.String).gather(located["file"])
        return located.select("row", logs, pl.col("sample_id").replace("", None), "epoch")

    def fields(self, names: Sequence[str], rows: Iterable[int] | None = None) -> pl.DataFrame:
        """`row` and these fields: columns of the index or of `origins`, or paths such as `metadata.env`.

        A path is null where an attempt lacks it, and an error if all do. No message is read.
        """
        wanted = pl.Series(rows, dtype=pl.Int64) if rows is not None else self.index["row"]
        found = pl.concat([self.index[wanted], self.origins(wanted).drop("row")], how="horizontal")
        paths = [name for name in dict.fromkeys(names) if name not in found.columns]
        if paths:
            tops = {part for path in paths for part in (path.removeprefix(METADATA), *path.split(".")[1:2])}
            held = [(row, {k: each[k] for k in tops & each.keys()}) for row, each in self.metadata(wanted)]
            for path in paths:
                column = field_column(path, [each for _, each in held])
                if column.null_count() == len(column):
                    self._require(path, found.columns)
                by_row = pl.DataFrame([pl.Series("row", [row for row, _ in held], pl.Int64), column])
                found = found.join(by_row.unique("row"), "row", "left", maintain_order="left")
        return found.select(*dict.fromkeys(["row", *names]))

    def metadata(self, rows: Iterable[int] | None = None) -> Iterator[tuple[int, dict[str, Any]]]:
        """Each of these rows with its metadata, in the order that is quickest to read."""
        located = self._located(rows).select("row", *_STORED).sort("file", "offset")
        for number, together in groupby(located.iter_rows(), itemgetter(1)):
            stored, _, of_log = self._shards[number]
            with _opened(stored) as shard:
                for row, _, offset, size, tail, _ in together:
                    if tail:
                        shard.seek(offset + size - tail)
                    yield row, of_log | msgspec.msgpack.decode(shard.read(tail)) if tail else of_log

    def where(self, condition: str | None) -> "Corpus":
        """The attempts that meet a SQL condition on their `fields`, or all without one."""
        if condition is None:
            return self
        parsed = read_condition(condition)
        try:
            fields = self.fields(parsed.fields)
        except InputError as error:
            raise InputError(f"`where`: {error} Text goes in single quotes.") from error
        rows = parsed.select(fields)
        index = self.index[rows].with_columns(row=pl.int_range(pl.len()))
        note = f"`where` selects {len(rows):,} of {len(self):,} attempts."
        return replace(self, index=index, _notes=[*self._notes, note], _locations=self._locations[rows])

    def _located(self, rows: Iterable[int] | None) -> pl.DataFrame:
        numbered = self._locations.with_columns(self.index["row"])
        return numbered if rows is None else numbered[pl.Series(rows, dtype=pl.Int64)]

    def _require(self, name: str, columns: list[str]) -> None:
        known = {path for _, each in self.metadata() for path, _ in leaves(each)}
        if name not in known:
            hint = suggest(METADATA + name if METADATA + name in known else name, [*known, *columns[1:]])
            raise InputError(f"No transcript has the field {name!r}. {hint}")

    @cached_property
    def digest(self) -> str:
        """A hash of the transcripts and their labels, whatever their files are called or their order."""
        return self.digest_of(self.index["row"])

    def digest_of(self, rows: pl.Series) -> str:
        """The digest that a corpus of only these rows would have."""
        digest, labelled = hashlib.sha256(), self._locations.select(*_LABELS, "body_hash")
        for part in rows.sort().to_frame().iter_slices(16_384):
            digest.update(msgspec.msgpack.encode(labelled[part.to_series()].rows()))
        return digest.hexdigest()


def open_corpus(
    paths: Sequence[Path | str] | Path | str,
    settings: ReadSettings = ReadSettings(),  # noqa: B008 (frozen)
    *,
    map_files: MapFiles | None = None,
    allow_unnamed: bool = False,
) -> Corpus:
    """Index the logs in these files and folders. Only new and changed files are parsed.

    `map_files(function, files)` stands in for the local workers: like `map`, it gives the results in order.
    `allow_unnamed` keeps attempts whose model nothing names, under the model "", where they are an error.
    """
    readers = [reader for reader in READERS if settings.format in (None, reader.name)]
    if not readers:
        raise InputError(
            f"Unknown format {settings.format!r}. {suggest(str(settings.format), (r.name for r in READERS))}"
        )
    files, skipped = find_files([paths] if isinstance(paths, Path | str) else paths, settings.exclude)
    shards = shards_for([LogFile(path, settings, readers) for path in files], map_files)
    absorbed = {
        part: path for path, (_, footer) in zip(files, shards, strict=True) for part in footer.absorbed
    }
    # A side file, such as a run's results, is no log, but nor was it passed over.
    consulted = {side for _, footer in shards if not footer.skipped for side in footer.stamps}
    logs = {}
    for (path, named), (shard, footer) in zip(files.items(), shards, strict=True):
        if str(path) in absorbed:
            skipped.append(Skipped(str(path), f"read as part of {absorbed[str(path)].name}"))
        elif not footer.skipped:
            logs[_printable(str(path))] = shard, footer
        elif str(path) in consulted:
            continue
        elif named:
            raise InputError(f"{path}: {footer.skipped}. docs/logs.md lists the formats and their columns.")
        else:
            skipped.append(Skipped(str(path), footer.skipped))
    skipped = sorted(Skipped(_printable(path), _printable(reason)) for path, reason in skipped)
    if not logs:
        raise InputError(" ".join(["Found no logs.", *_skipped_notes(skipped)[:5]]))
    _refuse_unused(settings, [footer for _, footer in logs.values()])
    notes = _merged((_printable(note), path) for path, (_, footer) in logs.items() for note in footer.notes)

    def blocks() -> Iterator[tuple[int, list[list[Any]]]]:
        for number, (shard, footer) in enumerate(logs.values()):
            with open(shard, "rb") as file:  # noqa: PTH123
                yield from ((number, block) for block in read_blocks(file, footer.blocks))

    rows = align(_frame(blocks()), list(logs), settings, notes, allow_unnamed=allow_unnamed)
    totals = rows.group_by("file").agg(pl.len(), pl.col("model").unique().sort())
    held = {file: (count, models) for file, count, models in totals.rows()}
    read = [
        Log(path, footer.format, *held.get(number, (0, [] if footer.blocks else [footer.model])))
        for number, (path, (_, footer)) in enumerate(logs.items())
    ]
    stored = [_Shard(shard, path, footer.metadata) for path, (shard, footer) in logs.items()]
    return _corpus(rows, notes, stored, logs=read, skipped=skipped).where(settings.where)


def _refuse_unused(settings: ReadSettings, footers: Sequence[Footer]) -> None:
    if any(footer.format not in BUILT_IN for footer in footers):
        return  # A user's own reader may use any.
    used = {setting for footer in footers for setting in footer.used}
    for setting, why in _ONLY_FOR.items():
        if setting not in used and getattr(settings, setting) != ReadSettings.model_fields[setting].default:
            raise unused(setting, why)


def as_read(corpus: Corpus, settings: ReadSettings) -> Corpus:
    """A corpus that is open already, under these settings. Only `where` can still apply."""
    for setting, declared in ReadSettings.model_fields.items():
        if setting != "where" and getattr(settings, setting) != declared.default:
            raise unused(setting, "the transcripts are read already, so it belongs in `open_corpus`")
    return corpus.where(settings.where)


def corpus_from(transcripts: Iterable[Transcript | dict[str, Any]]) -> Corpus:
    """A corpus held in memory, from transcripts or from dictionaries in the native form."""

    def entries() -> Iterator[tuple[Transcript | Entry, str]]:
        for number, given in enumerate(transcripts, 1):
            try:
                made = given if isinstance(given, Transcript) else msgspec.convert(given, Line).entry()
            except (ValueError, msgspec.ValidationError) as error:
                raise InputError(f"Transcript {number}: {explain(error)}.") from error
            yield made, f"number {number}"

    try:
        blocks = write_entries(entries(), out := io.BytesIO())
    except (msgspec.ValidationError, TypeError, RecursionError) as error:
        raise InputError(f"A transcript cannot be stored: {explain(error)}.") from error
    notes: list[str] = []
    rows = _frame((0, block) for block in read_blocks(out, blocks))
    return _corpus(
        align(rows, ["transcripts"], ReadSettings(), notes), notes, [_Shard(out.getvalue(), None, {})]
    )


def _corpus(rows: pl.DataFrame, notes: list[str], shards: Sequence[_Shard], **more: Any) -> Corpus:
    index = rows.select(pl.int_range(pl.len()).alias("row"), *_INDEX, "missing")
    stored = (rows[name].shrink_dtype() for name in _STORED)
    locations = rows.select(*_LABELS, *stored, "body_hash", "sample_id", "epoch")
    return Corpus(index, notes, locations, shards, **more)


def _frame(blocks: Iterable[tuple[int, list[list[Any]]]]) -> pl.DataFrame:
    """Rows as a frame, built a batch at a time whether they come from one log or from thousands."""
    frames: list[pl.DataFrame] = []
    rows: list[list[Any]] = []
    files: list[int] = []

    def flush() -> None:
        frame = pl.DataFrame(list(zip(*rows, strict=True)), _SCHEMA, orient="col")
        frames.append(frame.with_columns(file=pl.Series(files, dtype=pl.UInt32)))
        rows.clear()
        files.clear()

    for file, block in blocks:
        if len(rows) > 8000:
            flush()
        rows += block
        files += [file] * len(block)
    flush()
    return pl.concat(frames)


def _skipped_notes(skipped: list[Skipped]) -> list[str]:
    return _merged((f"Skipped: {reason}", path) for path, reason in skipped)


def _merged(notes: Iterable[tuple[str, str]]) -> list[str]:
    paths = defaultdict(list)
    for note, path in notes:
        paths[note].append(Path(path).name)
    return [f"{note} ({first_few(names)})." for note, names in paths.items()]


def _printable(text: str) -> str:
    return text.encode(errors="backslashreplace").decode()


def _opened(shard: str | bytes) -> io.FileIO | io.BytesIO:
    # Opened for each use: a corpus can span more files than a process may hold open.
    try:
        return io.BytesIO(shard) if isinstance(shard, bytes) else io.FileIO(shard)
    except FileNotFoundError as error:
        raise JudgeEngineError("The index of these logs was removed while in use. Run again.") from error
