"""The top-level configs/ and transcripts/ folders, as they ship in the wheel."""

from importlib.resources import files
from pathlib import Path

from judge_engine.errors import InputError, suggest


def example(name: str) -> Path:
    """The study file of a bundled example, such as `demo`."""
    studies = {path.stem: path for path in Path(str(files("judge_engine.examples.configs"))).glob("*.toml")}
    if name not in studies:
        raise InputError(f"There is no example named {name!r}. {suggest(name, studies)}")
    return studies[name]
