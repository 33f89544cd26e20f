"""The keys of the study file's `[data]` table that say how logs are read."""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import FiniteFloat, ValidationError

from judge_engine.config.effects import Affects, Table
from judge_engine.errors import InputError, suggest


class Columns(Table):
    """Which column of a table holds what. A dot reaches into nested JSON, as in `output.text`."""

    model: Annotated[str | None, Affects.DATA] = None
    """The model's name."""
    benchmark: Annotated[str | None, Affects.DATA] = None
    """The benchmark's name."""
    item_id: Annotated[str | None, Affects.DATA] = None
    """The item's id within its benchmark."""
    attempt: Annotated[str | None, Affects.DATA] = None
    """An integer that orders repeats of one item."""
    domain: Annotated[str | None, Affects.DATA] = None
    """The group of benchmarks that share one capability scale."""
    correct: Annotated[str | None, Affects.DATA] = None
    """The outcome: true or false, or a score."""
    messages: Annotated[str | None, Affects.DATA] = None
    """A list of OpenAI or Anthropic messages, or JSON text that holds one."""
    prompt: Annotated[str | None, Affects.DATA] = None
    """The task, in a table without `messages`."""
    response: Annotated[str | None, Affects.DATA] = None
    """The reply, in a table without `messages`."""
    reasoning: Annotated[str | None, Affects.DATA] = None
    """The reasoning before `response`."""
    options: Annotated[str | None, Affects.DATA] = None
    """A list of the choices offered."""
    target: Annotated[str | None, Affects.DATA] = None
    """The right answer."""


class ReadSettings(Table):
    """What the logs leave unsaid, and which of their scores is the outcome."""

    format: Annotated[str | None, Affects.DATA] = None
    """Read only files of this format. Each file's is detected from its content when left out."""
    exclude: Annotated[tuple[str, ...], Affects.DATA] = ()
    """Patterns of files and folders to pass over, such as `*.partial.json`."""
    where: Annotated[str | None, Affects.DATA] = None
    """A SQL condition that selects transcripts by their fields and metadata, such as `metadata.env = 'b'`."""
    keep_errors: Annotated[bool, Affects.DATA] = False
    """Judge attempts that ended in an API or sandbox error, if they hold any output. They have no outcome."""
    ignore_fields: Annotated[tuple[str, ...], Affects.DATA] = ()
    """Fields of your own in messages that the judge need not see. Text in an unknown field is an error."""
    columns: Annotated[Columns, Affects.DATA] = Columns()
    """The columns of a CSV, Parquet or JSON table, where they have other names than the usual ones."""
    scorer: Annotated[str | tuple[str, ...], Affects.DATA] = ()
    """The scorer or metric that gives the outcome; of a list, the first that a log has."""
    filter: Annotated[str | None, Affects.DATA] = None
    """The lm-evaluation-harness filter to read in tasks that have several. The first when left out."""
    pass_score: Annotated[FiniteFloat | None, Affects.DATA] = None
    """The lowest score that counts as correct. 1 when left out, for scores between 0 and 1."""
    pattern: Annotated[str | None, Affects.DATA] = None
    """The end of each log's path, such as `{model}/{benchmark}/{item_id}.json`. It overrides the log."""
    labels: Annotated[Path | None, Affects.DATA] = None
    """A side table of outcomes and other labels, by file or by item. It overrides the log and `pattern`."""
    model: Annotated[str, Affects.DATA] = ""
    """The model of logs that name none."""
    benchmark: Annotated[str, Affects.DATA] = "default"
    """The benchmark of logs that name none."""
    domain: Annotated[str, Affects.DATA] = ""
    """The domain of logs that name none."""
    domains: Annotated[dict[str, str], Affects.DATA] = {}
    """The domain of each benchmark. It overrides the log."""

    @classmethod
    def from_assignments(cls, assignments: Iterable[str]) -> Self:
        """From texts such as `pass_score=0.5` and `columns.response=answer`. A repeated list key grows."""
        values: dict[str, Any] = {}
        for assignment in assignments:
            key, equals, value = assignment.partition("=")
            table, dot, name = key.partition(".")
            if not equals:
                raise InputError(f"{assignment!r} is not of the form KEY=VALUE.")
            if table not in cls.model_fields:
                raise InputError(f"Unknown key {table!r}. {suggest(table, cls.model_fields)}")
            if table == "columns" and name not in Columns.model_fields:
                raise InputError(f"Unknown key {key!r}. {suggest(name, Columns.model_fields)}")
            if key in ("exclude", "scorer", "ignore_fields"):
                values.setdefault(key, []).append(value)
            elif dot and table in ("columns", "domains"):
                values.setdefault(table, {})[name] = value
            else:
                values[key] = value
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            fault = error.errors()[0]
            raise InputError(f"{fault['loc'][0]} is {fault['input']!r}: {fault['msg']}.") from None
