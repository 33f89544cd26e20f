"""Reading a study file, with errors that name the key and the remedy."""

import os
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from judge_engine.config.study import Study
from judge_engine.errors import InputError, suggest

_Value = TypeVar("_Value")
_Table = TypeVar("_Table", bound=BaseModel)


def load_study(source: str | Path | Mapping[str, Any] | Study, **changes: Mapping[str, Any]) -> Study:
    """A study from its TOML file, whose paths are relative to it, or from the same tables as dictionaries.

    Each keyword changes keys of one table: `load_study("study.toml", run={"budget_usd": 5})`.
    """
    if isinstance(source, Study) and not changes:
        return source
    tables: Mapping[str, Any]
    if isinstance(source, str | Path):
        place, folder, tables = str(source), Path(source).parent, _read(Path(source))
    else:
        place, folder, tables = "The study", Path(), _given(source) if isinstance(source, Study) else source
    for name, keys in changes.items():
        given = tables.get(name, {})
        tables = {**tables, name: {**given, **keys} if isinstance(given, Mapping) else given}
    study = _anchored(validated(Study, tables, place), folder.absolute())
    if "://" in study.run.cache:
        return study
    cache = str(_anchored(Path(study.run.cache), folder.absolute()))
    return study.model_copy(update={"run": study.run.model_copy(update={"cache": cache})})


def validated(table: type[_Table], given: object, place: str) -> _Table:
    """The settings, or an error that names each wrong key."""
    try:
        return table.model_validate(given)
    except ValidationError as error:
        # A value that fits no member of a union is reported once for each; the first says enough.
        faults = {_key(table, fault["loc"])[0]: _explain(table, fault) for fault in reversed(error.errors())}
        raise InputError("\n".join(f"{place}: {fault}" for fault in reversed(faults.values()))) from None


def tables_of(annotation: Any) -> Iterator[type[BaseModel]]:
    """The settings classes within a field's type."""
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in get_args(annotation):
        yield from tables_of(argument)


def _read(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(
            f"Cannot read {path}: {error.strerror}. `judge-engine init` writes a study file."
        ) from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise InputError(
            f"{path} is not valid TOML: {error}. "
            "A [table] may stand once. Text needs straight quotes, and a path with backslashes single ones."
        ) from None


def _given(settings: BaseModel) -> dict[str, Any]:
    values = {name: getattr(settings, name) for name in settings.model_fields_set}
    return {name: _given(value) if isinstance(value, BaseModel) else value for name, value in values.items()}


def _anchored(value: _Value, folder: Path) -> _Value:
    """The same settings, with every path made absolute."""
    made: Any = value
    match value:
        case Path():
            made = folder / os.path.expanduser(value)  # noqa: PTH111 (Path's raises on an unknown user)
        case tuple():
            made = tuple(_anchored(each, folder) for each in value)
        case dict():
            made = {name: _anchored(each, folder) for name, each in value.items()}
        case BaseModel():
            made = value.model_copy(
                update={n: _anchored(getattr(value, n), folder) for n in value.model_fields_set}
            )
    return made  # type: ignore[no-any-return]


def _key(table: type[BaseModel], location: Sequence[str | int]) -> tuple[str, type[BaseModel]]:
    """A key's dotted name, and the class of the table that holds it."""
    names: list[str] = []
    steps = iter(map(str, location))
    for name in steps:
        names.append(name)
        annotation = table.model_fields[name].annotation if name in table.model_fields else None
        if (inner := next(tables_of(annotation), None)) is None:
            break
        if getattr(annotation, "__origin__", None) is dict:
            names += [entry] if (entry := next(steps, None)) else []
        table = inner
    return ".".join(names), table


def _explain(root: type[BaseModel], fault: ErrorDetails) -> str:
    key, table = _key(root, fault["loc"])
    name = key.rpartition(".")[2]
    if fault["type"] == "extra_forbidden":
        for home, field in Study.model_fields.items() if root is Study else ():
            if any(name in each.model_fields for each in tables_of(field.annotation)):
                return f"unknown key `{key}`. It belongs under [{home}{'.NAME' * (home == 'judges')}]."
        return f"unknown key `{key}`. {suggest(name, table.model_fields)}"
    if fault["type"] == "missing":
        return f"`{key}` is missing. docs/study-file.md describes it."
    if fault["type"] == "model_type":
        return (
            f"`{key}` must be a table, with a heading such as [{'judges.main' if 'judges' in key else key}]."
        )
    message = fault["msg"].removeprefix("Value error, ").replace("a valid tuple", "a list, in [brackets]")
    return f"{f'`{key}`: ' if key else ''}{message}{'.' * (not message.endswith(('.', '?')))}"
