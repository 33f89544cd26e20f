"""Which files lie under the paths that the user named."""

import glob
import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from judge_engine.errors import InputError
from judge_engine.io.files import DOCKETS, INDEX, home_folder


class Skipped(NamedTuple):
    path: str
    reason: str


def find_files(paths: Iterable[Path | str], exclude: Sequence[str]) -> tuple[dict[Path, bool], list[Skipped]]:
    """Each file once, in order, with whether it was named outright; and what was passed over."""
    files: dict[Path, bool] = {}
    skipped: dict[Path, str] = {}
    seen: dict[tuple[int, int], Path] = {}
    home = home_folder()

    def visit(path: Path, named: bool) -> None:
        try:
            if not named and (reason := _reason_to_pass(path, exclude, home)):
                skipped[path] = reason
                return
            found = path.stat()
            if (first := seen.setdefault((found.st_dev, found.st_ino), path)) != path:
                skipped[path] = f"the same as {first}"
            elif path.is_dir():
                for child in _trajectories(path) or sorted(path.iterdir()):
                    visit(child, False)
            elif path.is_file():
                files[path] = named or files.get(path, False)
            elif named:
                raise InputError(f"{path} is a pipe or a device. Save its content to a file.")
            else:
                skipped[path] = "not a regular file"
        except OSError as error:
            raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from error

    for given in paths:
        # Links stay unresolved: the names on the way may hold the labels that `pattern` reads.
        path = Path(os.path.abspath(os.path.expanduser(given)))  # noqa: PTH100, PTH111
        matches = [] if path.exists() else sorted(glob.glob(str(path), recursive=True))  # noqa: PTH207
        for match in matches:
            visit(Path(match), False)
        if not matches:
            visit(path, True)
    return dict(sorted(files.items())), [Skipped(str(p), why) for p, why in skipped.items() if p not in files]


def _trajectories(folder: Path) -> list[Path]:
    """Those of a Harbor trial, whose other files tell the same run again or are the agent's own output."""
    if not (folder / "result.json").exists():
        return []
    return sorted([*folder.glob("agent/trajectory.json"), *folder.glob("steps/*/agent/trajectory.json")])


def _reason_to_pass(path: Path, exclude: Sequence[str], home: Path) -> str:
    if any(path.match(pattern) for pattern in exclude):
        return "excluded"
    if path.name.startswith(".") or path.name in ("__pycache__", "__MACOSX"):
        return "hidden"
    if not path.is_dir():
        return "" if path.exists() else "a broken link"
    if path in (home / INDEX, home / DOCKETS) or (path / "cache.db").exists():
        return "a cache"
    if path.suffix == ".checkpoints":
        return "Inspect's checkpoints"
    if (path / "manifest.json").exists() and any(
        (path / n).exists() for n in ("summary.json", "report.html")
    ):
        return "a run folder"
    return ""
