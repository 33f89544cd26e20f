"""The user's private folder of shards, which spares parsing a log twice.

A shard appears by an atomic rename under a name of its own, so processes share the folder without locks.
"""

import hashlib
import os
import secrets
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from judge_engine.io.files import INDEX, code_version, private_folder
from judge_engine.io.objects import Location, ObjectPath
from judge_engine.transcripts.retention import discard, hold, sweep
from judge_engine.transcripts.shards import Footer, LogFile, parse, parse_to_bytes, read_footer
from judge_engine.transcripts.source import stamp

MapFiles = Callable[[Callable[[Any], Any], Sequence[Any]], Iterable[Any]]

_VERSIONS_KEPT = 3
"""A corpus of this process may still be reading the shard of a log that has since changed."""
_POOL_BYTES = 48 << 20
"""Less work than this is done sooner than workers start."""
_DOWNLOADS = 16
"""How many objects a process fetches at once."""
_PARSE_SETTINGS = {"format", "columns", "scorer", "filter", "ignore_fields"}
_PARSING_CODE = ["io/*.py", "transcripts/**/*.py"]


def shards_for(logs: Sequence[LogFile], map_files: MapFiles | None) -> list[tuple[str, Footer]]:
    """The path and footer of a current shard for each log, parsing only those that lack one."""
    with private_folder(INDEX) as folder:
        versions = defaultdict(list)
        for name in sorted(os.listdir(folder), reverse=True):  # noqa: PTH208 (names are enough, and faster)
            if not name.endswith(".part"):
                versions[name.partition("-")[0]].append(f"{folder}/{name}")
        recipe = _recipe(logs[0]) if logs else ""
        found, missing, replaced = {}, {}, []
        for log in logs:
            key = _digest(os.fsencode(str(log.path)))
            if current := _current(log.path, (path for path in versions[key] if path.endswith(recipe))):
                found[log.path] = current
            else:
                missing[f"{folder}/{key}-{time.time_ns():x}{secrets.token_hex(4)}-{recipe}"] = log
                replaced += versions[key][_VERSIONS_KEPT - 1 :]
        discard(replaced)
        hold([*missing, *(path for path, _ in found.values())])
        _parse_all(missing, map_files)
        for path, log in missing.items():
            with open(path, "rb") as file:  # noqa: PTH123
                found[log.path] = path, read_footer(file)
        sweep(folder, has_grown=bool(missing))
    return [found[log.path] for log in logs]


def _recipe(log: LogFile) -> str:
    """All but the log that decides a shard's content."""
    readers = [(reader.name, reader.version) for reader in log.readers]
    return _digest(
        f"{code_version(*_PARSING_CODE)}{readers}{log.settings.model_dump_json(include=_PARSE_SETTINGS)}".encode()
    )


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:24]


def _current(log: Location, paths: Iterable[str]) -> tuple[str, Footer] | None:
    for path in paths:
        # A shard that another process removed, or that the disk damaged, is made again.
        with suppress(OSError, ValueError, OverflowError), open(path, "rb") as file:  # noqa: PTH123
            footer = read_footer(file)
            if all(
                stamp(log.at(name) if isinstance(log, ObjectPath) else name) == was
                for name, was in footer.stamps.items()
            ):
                os.utime(path)
                return path, footer
    return None


def _parse_all(logs: dict[str, LogFile], map_files: MapFiles | None) -> None:
    if map_files is not None:
        for path, shard in zip(logs, map_files(parse_to_bytes, list(logs.values())), strict=True):
            with _writing(path) as out:
                out.write(shard)
        return
    work = [_work(log.path) for log in logs.values()]
    if sum(work) - max(work, default=0) < _POOL_BYTES:
        _parse_some(list(logs.items()))
        return
    # Unlike multiprocessing, loky neither forks nor runs the user's script again.
    import loky

    workers = min(loky.cpu_count(), len(logs), 8)
    pool = loky.ProcessPoolExecutor(workers, timeout=10)
    listed, size = list(logs.items()), 1 + len(logs) // (16 * workers)
    try:
        list(pool.map(_parse_some, (listed[start : start + size] for start in range(0, len(logs), size))))
    finally:
        pool.shutdown(kill_workers=True)


def _work(log: Location) -> int:
    """Roughly, the bytes of plain JSON that take as long to read."""
    size = (stamp(log) or (0,))[0]
    return 20_000 + size * (8 if log.suffix in (".gz", ".zst", ".eval", ".parquet") else 1)


def _parse_some(logs: list[tuple[str, LogFile]]) -> None:
    if any(isinstance(log.path, ObjectPath) for _, log in logs):
        with ThreadPoolExecutor(_DOWNLOADS) as threads:
            list(threads.map(_parse_into, *zip(*logs, strict=True)))
    else:
        for path, log in logs:
            _parse_into(path, log)


def _parse_into(path: str, log: LogFile) -> None:
    with _writing(path) as out:
        parse(log, out)


@contextmanager
def _writing(path: str) -> Iterator[IO[bytes]]:
    part = Path(path + ".part")
    try:
        with open(part, "xb", 1 << 16, opener=lambda name, flags: os.open(name, flags, 0o600)) as out:
            yield out
        part.replace(path)
    except BaseException:
        part.unlink(missing_ok=True)
        raise
