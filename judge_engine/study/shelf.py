"""Dockets kept between runs, so that a plan, a pilot, the run and its resumes render each transcript once.

A docket's file holds its store of texts, then its slates, then the store's size. It appears whole, by a
rename, under a name that covers its inputs and the code, so processes share the folder without locks.
"""

import io
import os
import time
from collections import Counter
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path

import msgspec

from judge_engine.io.files import DOCKETS, code_version, own_files, private_folder, replacing
from judge_engine.judging.groups import Slate
from judge_engine.judging.texts import Texts
from judge_engine.study.docket import Docket
from judge_engine.study.drafting import Drafter

_KEPT_FILES = 64
_KEPT_BYTES = 2 << 30
_KEPT_S = 30 * 86_400
_UNFINISHED_S = 86_400
_decode = msgspec.msgpack.Decoder(tuple[list[Slate], dict[str, int]]).decode


def kept_docket(drafter: Drafter) -> Docket:
    """The whole docket, drafted only if it is not on the shelf."""
    with private_folder(DOCKETS) as shelf:
        path = shelf / f"{code_version('**/*.py')}-{drafter.fingerprint()}"
        table = path.with_suffix(".parquet")
        _make_room(shelf, path.name)
        try:
            docket = _read(drafter, path)
            os.utime(path)
        except (OSError, ValueError, OverflowError, msgspec.DecodeError):  # Missing, or damaged.
            table.unlink(missing_ok=True)
            with replacing(path, durable=True) as partial:
                _write(drafter, partial)
            docket = _read(drafter, path)
    docket.table = table
    return docket


def _write(drafter: Drafter, path: Path) -> None:
    with io.FileIO(path, "w+") as file:
        docket = drafter.advance(drafter.blank(Texts(file)))
        size = docket.texts.flush()
    with path.open("ab") as out:
        out.write(msgspec.msgpack.encode((docket.slates, docket.too_short)))
        out.write(size.to_bytes(8))


def _read(drafter: Drafter, path: Path) -> Docket:
    """The file stays open, so that a run outlives its removal."""
    with ExitStack() as on_failure:
        file = on_failure.enter_context(io.FileIO(path))
        file.seek(-8, io.SEEK_END)
        size = file.seek(int.from_bytes(file.read(8)))
        slates, too_short = _decode(memoryview(file.readall())[:-8])
        on_failure.pop_all()
    return replace(drafter.blank(Texts(file, size)), slates=slates, too_short=Counter(too_short))


def _make_room(shelf: Path, wanted: str) -> None:
    """Keep only the dockets that were used lately. Another process may be doing the same."""
    found = []
    for path in own_files(shelf):
        with suppress(FileNotFoundError):
            if path.stem != wanted:
                found.append((path.stat(), path))
    now, total = time.time(), 0
    for count, (stat, path) in enumerate(sorted(found, key=lambda each: -each[0].st_mtime)):
        age = now - stat.st_mtime
        total += stat.st_size
        surplus = count >= _KEPT_FILES or total > _KEPT_BYTES or age > _KEPT_S
        if age > _UNFINISHED_S if path.suffix == ".partial" else surplus:
            with suppress(OSError):
                path.unlink()
