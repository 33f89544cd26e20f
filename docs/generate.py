"""Write the two reference pages from the code: `python docs/generate.py`."""

import inspect
import json
import re
from pathlib import Path

import typer.main

from judge_engine import Study
from judge_engine.cli.app import app
from judge_engine.config.effects import Affects
from judge_engine.config.loading import tables_of

_EFFECTS = re.findall(r'= "(\w+)"\n +"""(.*)"""', inspect.getsource(Affects))
NOTICE = "<!-- Written by docs/generate.py. -->"


def study_file():
    lines = [
        NOTICE,
        "# The study file\n",
        "A study is a TOML file. Its paths are relative to the file, and an unknown key is an error. "
        "[configs/](../configs) has examples that run offline.",
        "\nWhat a key *affects* decides whether a [resume](run-folder.md#resuming) may change it.\n",
        "| Affects | Meaning |\n|---|---|",
        *(f"| {name} | {meaning} |" for name, meaning in _EFFECTS),
    ]
    described = set()

    def describe(name, table):
        if table in described:
            return
        described.add(table)
        lines.append(
            f"\n## `[{name}]`\n\n{inspect.getdoc(table)}\n\n"
            "| Key | Default | Affects | Meaning |\n|---|---|---|---|"
        )
        inner = []
        for key, field in table.model_fields.items():
            if nested := next(tables_of(field.annotation), None):
                inner.append((f"{name}.{key}{'.NAME' * isinstance(field.default, dict)}", nested))
            default = "required" if field.is_required() else _value(field.default) * (not nested)
            meaning = " ".join((field.description or "").split())
            lines.append(f"| `{key}` | {default} | {table.effect(key)} | {meaning} |")
        for each in inner:
            describe(*each)

    for name, field in Study.model_fields.items():
        if field.description:
            lines.append(f"\n## `[{name}]`\n\n{field.description}")
        describe(name + ".NAME" * isinstance(field.default, dict), next(tables_of(field.annotation)))
    return "\n".join(lines) + "\n"


def commands():
    lines = [
        NOTICE,
        "# Commands\n",
        "Results go to stdout and progress to stderr. The exit code is 0 when complete, 1 when incomplete\n"
        "or failed, 2 for bad input and 130 when interrupted.",
    ]

    def describe(name, command):
        if hasattr(command, "commands"):
            for word, each in command.commands.items():
                describe(f"{name} {word}".strip(), each)
            return
        lines.append(
            f"\n## `{name}`\n\n{inspect.cleandoc(command.help)}\n\n"
            "| Argument | Default | Meaning |\n|---|---|---|"
        )
        for given in command.params:
            names = given.opts if given.param_type_name == "option" else [given.metavar or given.name.upper()]
            default = "required" if given.required else _value(given.default or None)
            lines.append(f"| `{', '.join(names)}` | {default} | {given.help or ''} |")

    describe("", typer.main.get_command(app))
    return "\n".join(lines) + "\n"


def _value(default):
    return "" if default in (None, "", (), {}, []) else f"`{json.dumps(default, default=str)}`"


PAGES = {"study-file.md": study_file, "commands.md": commands}

if __name__ == "__main__":
    for page, write in PAGES.items():
        (Path(__file__).parent / page).write_text(write(), encoding="utf-8")
