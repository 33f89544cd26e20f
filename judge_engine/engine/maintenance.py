"""Looking into a cache, moving its replies to another, and deleting some."""

import gzip
import io
import itertools
import re
import time
import zlib
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Literal, get_args

import msgspec

from judge_engine.engine.backends import is_address, open_store
from judge_engine.engine.formats import FORMAT, check_format
from judge_engine.engine.journal import read_record
from judge_engine.engine.state import StoredReply, decode, encode, reply_key
from judge_engine.engine.store import Store, insistently, pages
from judge_engine.errors import InputError, JudgeEngineError, suggest
from judge_engine.io.files import replacing
from judge_engine.providers.records import Stop

_KEY = re.compile(r"[0-9a-f]{16}-[0-9a-f]{32}-[0-9]{1,6}")
FAILURES = tuple(stop for stop in get_args(Stop) if stop != "complete")
_LONGEST_LINE = 64 * 2**20


@dataclass(slots=True)
class JudgeStats:
    """What a cache holds from one judge and one answering model."""

    judge: str
    """The first part of its keys."""
    model: str
    replies: int = 0
    bytes: int = 0
    cost_usd: float | None = 0.0
    estimated_usd: float = 0.0
    """The part of `cost_usd` that is guessed, because the server reported no usage."""


@dataclass(frozen=True, slots=True)
class CacheStats:
    replies: int
    open_batches: int
    judges: list[JudgeStats]


class _Header(msgspec.Struct):
    contents: Literal["judge-engine cache"]
    format: int


class _Row(msgspec.Struct, tag="reply"):
    key: str
    entry: StoredReply


class _End(msgspec.Struct, tag="end"):
    replies: int


def cache_stats(cache: Path | str) -> CacheStats:
    groups: dict[tuple[str, str], JudgeStats] = {}
    with closing(_open_existing(cache)) as store:
        for key, entry, size in _entries(store):
            name, cost_usd = (key.partition("-")[0], entry.reply.model), entry.reply.cost_usd
            group = groups.get(name) or groups.setdefault(name, JudgeStats(*name))
            group.replies += 1
            group.bytes += size
            group.estimated_usd += (cost_usd or 0.0) * entry.reply.estimated
            group.cost_usd = None if cost_usd is None or group.cost_usd is None else group.cost_usd + cost_usd
        open_batches = len(_open_batches(store))
    judges = [groups[name] for name in sorted(groups)]
    return CacheStats(sum(group.replies for group in judges), open_batches, judges)


def export_cache(cache: Path | str, file: Path | str) -> int:
    """Write every reply as JSON Lines, gzipped if the name ends in `.gz`. Returns how many."""
    path, count = Path(file), 0
    with closing(_open_existing(cache)) as store:
        try:
            with (
                replacing(path) as draft,
                gzip.open(draft, "wb", 4) if path.suffix == ".gz" else draft.open("wb") as lines,
            ):
                lines.write(encode(_Header("judge-engine cache", FORMAT)) + b"\n")
                for key, entry, _ in _entries(store):
                    lines.write(encode(_Row(key, entry)) + b"\n")
                    count += 1
                lines.write(encode(_End(count)) + b"\n")
        except OSError as error:
            raise JudgeEngineError(f"Cannot write {path}: {error.strerror}. Choose another place.") from error
    return count


def import_cache(cache: Path | str, file: Path | str) -> int:
    """Add an export's replies, keeping any that the cache has. Returns how many were new.

    The whole file is checked first, so a damaged one changes nothing.
    """
    for _ in _rows(Path(file)):
        pass
    added = 0
    with closing(open_store(cache)) as store:
        for rows in pages(_rows(Path(file))):
            known = store.replies.get_many([row.key for row in rows])
            new = {row.key: encode(row.entry) for row in rows if not decode(known.get(row.key, b""))}
            insistently(store.replies.put_many, new)
            added += len(new)
    return added


def prune_cache(
    cache: Path | str,
    *,
    judge: str | None = None,
    model: str | None = None,
    older_than_days: float | None = None,
    failure: str | None = None,
    everything: bool = False,
    dry_run: bool = False,
) -> int:
    """Delete the replies that meet every condition given. Returns how many.

    `failure` is one of `FAILURES`, or "any". A failure that a later reply has mended is kept.
    """
    if everything == any(condition is not None for condition in (judge, model, older_than_days, failure)):
        raise InputError("Say which replies to delete: --judge, --model, --older-than, --failure or --all.")
    if failure not in (None, "any", *FAILURES):
        raise InputError(f"--failure is {failure!r}. {suggest(failure or '', ['any', *FAILURES])}")
    if older_than_days is not None and not older_than_days > 0:
        raise InputError(f"--older-than is {older_than_days}. Give a number of days above zero.")
    before, count = time.time() - (older_than_days or 0) * 86_400, 0
    with closing(_open_existing(cache)) as store:
        chosen = (
            key
            for key, entry, _ in _entries(store)
            if judge in (None, key.partition("-")[0])
            and model in (None, entry.reply.model)
            and (older_than_days is None or entry.stored_at < before)
            and (failure is None or _ends_in_failure(store, key, entry, failure))
        )
        for keys in pages(chosen):
            count += len(keys)
            if not dry_run:
                insistently(store.replies.delete_many, keys)
    return count


def forget_batches(cache: Path | str) -> int:
    """Give up the batches not yet collected, so that their calls are sent again. Returns how many."""
    with closing(_open_existing(cache)) as store:
        tags = _open_batches(store)
        store.batches.delete_many(tags)
    return len(tags)


def _open_existing(cache: Path | str) -> Store:
    if not is_address(cache) and not Path(cache, "replies").is_dir():
        raise InputError(f"There is no cache in {cache}. Give the folder that the study's `cache` names.")
    return open_store(cache)


def _ends_in_failure(store: Store, key: str, stored: StoredReply | None, failure: str) -> bool:
    """Whether this reply and its call's later ones are all such failures. A gap would hide the later ones."""
    call, _, attempt = key.rpartition("-")
    later = (reply_key(call, number) for number in itertools.count(int(attempt) + 1))
    while stored is not None:
        if stored.reply.stop not in (FAILURES if failure == "any" else (failure,)):
            return False
        stored = decode(store.replies.get_many([key := next(later)]).get(key, b""))
    return True


def _open_batches(store: Store) -> list[str]:
    """A damaged record counts, so that it can be given up."""
    records = store.batches.get_many(list(store.batches.keys()))
    return [
        tag for tag, value in records.items() if not (record := read_record(value)) or record.cost_usd is None
    ]


def _entries(store: Store) -> Iterator[tuple[str, StoredReply, int]]:
    for keys in pages(store.replies.keys()):
        for key, value in store.replies.get_many(keys).items():
            if _KEY.fullmatch(key) and (entry := decode(value)):
                yield key, entry, len(value)


def _rows(path: Path) -> Iterator[_Row]:
    read = msgspec.json.Decoder(_Row | _End).decode
    number = 1
    try:
        with path.open("rb") as raw:
            file: io.BufferedIOBase = gzip.GzipFile(fileobj=raw) if raw.peek(2)[:2] == b"\x1f\x8b" else raw
            lines = iter(partial(file.readline, _LONGEST_LINE), b"")
            check_format(msgspec.json.decode(next(lines, b""), type=_Header).format, f"The export {path}")
            for number, line in enumerate(lines, start=2):
                row = read(line)
                if isinstance(row, _End):
                    if row.replies != number - 2 or next(lines, None):
                        raise ValueError("lines were added or removed")
                    return
                if not _KEY.fullmatch(row.key):
                    raise ValueError("the key is not one of ours")
                yield row
            raise ValueError("it ends early")
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from error
    except (ValueError, EOFError, RecursionError, zlib.error) as error:
        raise InputError(
            f"{path}, line {number}: {error}. Give a whole file written by `judge-engine cache export`."
        ) from error
