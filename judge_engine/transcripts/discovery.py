"""Which files lie under the paths that the user named."""

import glob
import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from judge_engine.errors import InputError
from judge_engine.io.files import INDEX, home_folder
from judge_engine.io.objects import Location, ObjectPath, is_url


class Skipped(NamedTuple):
    path: str
    reason: str


def find_files(
    paths: Iterable[Path | str], exclude: Sequence[str]
) -> tuple[dict[Location, bool], list[Skipped]]:
    """Each file once, in order, with whether it was named outright; and what was passed over."""
    files: dict[Location, bool] = {}
    skipped: dict[Location, str] = {}
    seen: dict[tuple[int, int], Path] = {}
    home = home_folder()

    def visit(path: Location, named: bool) -> None:
        try:
            if not named and (reason := _reason_to_pass(path, exclude, home)):
                skipped[path] = reason
                return
            if isinstance(path, Path):
                found = path.stat()
                if (first := seen.setdefault((found.st_dev, found.st_ino), path)) != path:
                    skipped[path] = f"the same as {first}"
                    return
            if is_folder := path.is_dir():
                for child in _trajectories(path) or sorted(path.iterdir(), key=str):
                    visit(child, False)
            if path.is_file():  # In a bucket, one name can be both.
                files[path] = (named and not is_folder) or files.get(path, False)
            elif named and not is_folder:
                raise InputError(f"{path} is a pipe or a device. Save its content to a file.")
            elif not is_folder:
                skipped[path] = "not a regular file"
        except OSError as error:
            raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from error

    for given in paths:
        path, matches = _objects(str(given)) if is_url(given) else _local(given)
        for match in matches:
            visit(match, False)
        if not matches:
            visit(path, True)
    ordered = sorted(files.items(), key=lambda each: str(each[0]).split(os.sep))  # noqa: PTH206
    return dict(ordered), [Skipped(str(p), why) for p, why in skipped.items() if p not in files]


def _local(given: Path | str) -> tuple[Location, Sequence[Location]]:
    """The path, and what it matches if it is a pattern."""
    # Links stay unresolved: the names on the way may hold the labels that `pattern` reads.
    path = Path(os.path.abspath(os.path.expanduser(given)))  # noqa: PTH100, PTH111
    matches = [] if path.exists() else sorted(glob.glob(str(path), recursive=True))  # noqa: PTH207
    return path, [Path(match) for match in matches]


def _objects(url: str) -> tuple[Location, Sequence[Location]]:
    """As `_local`, with one listing of all that lies below the last folder before a wildcard."""
    path = root = ObjectPath.from_url(url)
    while re.search(r"[*?\[]", root.key):
        root = root.parent
    root.list_tree()
    if path.exists():
        return path, []
    if root != path and (matches := list(root.glob(path.key.removeprefix(f"{root.key}/")))):
        return path, matches
    raise InputError(f"There is nothing at {url}. Check the path.")


def _trajectories(folder: Location) -> list[Location]:
    """Those of a Harbor trial, whose other files tell the same run again or are the agent's own output."""
    if not (folder / "result.json").exists():
        return []
    found: list[Location] = [
        *folder.glob("agent/trajectory.json"),
        *folder.glob("steps/*/agent/trajectory.json"),
    ]
    return sorted(found, key=str)


def _reason_to_pass(path: Location, exclude: Sequence[str], home: Path) -> str:
    if any(path.match(pattern) for pattern in exclude):
        return "excluded"
    if path.name.startswith(".") or path.name in ("__pycache__", "__MACOSX"):
        return "hidden"
    if not path.is_dir():
        return "" if path.exists() else "a broken link"
    if path == home / INDEX or (path / "cache.db").exists():
        return "a cache"
    if path.suffix == ".checkpoints":
        return "Inspect's checkpoints"
    if (path / "manifest.json").exists() and any(
        (path / n).exists() for n in ("summary.json", "report.html")
    ):
        return "a run folder"
    return ""
