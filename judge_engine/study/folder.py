"""Writing a run folder, and telling whether a study may resume in one or extend it."""

import shutil
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from hashlib import sha256
from importlib.metadata import version
from pathlib import Path

import msgspec
import polars as pl
from filelock import FileLock, Timeout

from judge_engine import runs
from judge_engine.errors import InputError, JudgeEngineError
from judge_engine.runs import JudgeRecord, Manifest, Run, Summary
from judge_engine.study.inputs import Inputs
from judge_engine.study.variants import ABLATIONS
from judge_engine.tables import replacing, write_csv

_RESULTS = (runs.PREDICTIONS, runs.LEADERBOARD, runs.SCORES, runs.REPORT, runs.BROWSER)
_PACKAGES = ("judge-engine", "anthropic", "choix", "genai-prices", "numpy", "openai", "polars", "scipy")
_PARQUET_ONLY = ("fits",)
_FROZEN = ("judge", "prompt", "protocol", "experiment", "run", "references")


def require_room(folder: Path, inputs: Inputs) -> None:
    """Refuse a folder that holds another study's results, and an `extends` whose basis has changed."""
    identity = _identity(inputs)
    if inputs.earlier:
        before = inputs.earlier.manifest.identity
        changed = [
            name
            for name in sorted(before.keys() | identity.keys())
            if name.partition(" ")[0] in _FROZEN and before.get(name) != identity.get(name)
        ]
        if changed:
            raise InputError(
                f"Cannot extend {inputs.earlier.path}, because this has changed since: {', '.join(changed)}. "
                "New predictions would not be comparable. Undo that, or remove `extends` and run in full."
            )
    if folder.is_file():
        raise InputError(f"{folder} is a file. Give --out a folder.")
    if not (folder / runs.MANIFEST).exists():
        if taken := [
            name
            for name in (*_RESULTS, runs.SUMMARY, runs.JUDGMENTS, runs.TABLES)
            if (folder / name).exists()
        ]:
            raise InputError(
                f"{folder} is not a run folder, and its {taken[0]} would be replaced. Choose another --out."
            )
        return
    run = Run(folder)
    if not (run.summary.judged or run.summary.status == "complete"):
        return
    # A judge that stopped a run may be mended, as its message asked.
    mendable = ("judge ",) * (run.summary.status != "complete")
    held = {name: value for name, value in run.manifest.identity.items() if not name.startswith(mendable)}
    if changed := [name for name, value in held.items() if identity.get(name) != value]:
        raise InputError(
            f"{folder} holds the results of another study, which differs in: {', '.join(changed)}. "
            "Choose another --out. The cache still serves every judgment that the two share."
        )


@contextmanager
def claimed(folder: Path, inputs: Inputs) -> Iterator[None]:
    """Hold the folder for one run. A new one is marked as unfinished at once, in case of a kill."""
    require_room(folder, inputs)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with FileLock(folder / ".lock", blocking=False):
            if not (folder / runs.MANIFEST).exists():
                _write_json(folder / runs.MANIFEST, _manifest(inputs))
            if not (folder / runs.SUMMARY).exists():
                _write_json(folder / runs.SUMMARY, Summary(reasons=["The run has not finished."]))
            yield
    except Timeout:
        raise InputError(
            f"Another run is writing to {folder}. Wait for it, or choose another --out."
        ) from None
    except (OSError, pl.exceptions.ComputeError) as error:
        if not isinstance(error, OSError) and "IO error" not in str(error):  # As Polars words a full disk.
            raise
        raise JudgeEngineError(
            f"Cannot write to {folder}: {error}. Replies so far are in the cache: mend that and run again."
        ) from error


def write_results(folder: Path, inputs: Inputs, summary: Summary, tables: Mapping[str, pl.DataFrame]) -> Run:
    """Replace the folder's results. Its summary says `complete` only once the rest is in place."""
    _write_json(folder / runs.SUMMARY, msgspec.structs.replace(summary, status="incomplete"))
    for name in _RESULTS:
        (folder / name).unlink(missing_ok=True)
    shutil.rmtree(folder / runs.TABLES, ignore_errors=True)
    (folder / runs.TABLES).mkdir()
    for name, table in tables.items():
        if name == "scores":
            table.write_parquet(folder / runs.SCORES)
        elif table.height:
            table.write_parquet(folder / runs.TABLES / f"{name}.parquet")
            if name not in _PARQUET_ONLY:
                write_csv(table, folder / ("" if f"{name}.csv" in _RESULTS else runs.TABLES) / f"{name}.csv")
    answers = Run(folder).scan(runs.JUDGMENTS).select("judge", "answered_by").unique().collect()
    rehearsed = answers.filter(pl.col("answered_by").str.ends_with(runs.SIMULATED))["judge"].to_list()
    _write_json(folder / runs.MANIFEST, _manifest(inputs, rehearsed))
    _write_json(folder / runs.SUMMARY, summary)
    return Run(folder)


def _manifest(inputs: Inputs, rehearsed: Collection[str] = ()) -> Manifest:
    study, names = inputs.study, inputs.judge_names
    hosts = {judge.name: judge.provider.host for judge in inputs.judges}
    simulated = {name: study.judges[name].provider == "simulated" or name in rehearsed for name in names}
    return Manifest(
        job=inputs.job,
        headline=inputs.headline,
        headline_judge=inputs.headline_judge,
        judges={
            name: JudgeRecord(
                study.judges[name].provider, study.judges[name].model, hosts.get(name), simulated[name]
            )
            for name in names
        },
        models=sorted(inputs.corpus.index["model"].unique()),
        without_reasoning=[
            f"{t.domain} {t.period}".strip() for t in inputs.tasks.tasks if inputs.withheld(t)
        ],
        study=study.model_dump(mode="json"),
        tasks=msgspec.to_builtins(list(inputs.tasks.tasks)),
        identity=_identity(inputs),
        seed=study.task.seed,
        versions={name: version(name) for name in _PACKAGES},
    )


def _identity(inputs: Inputs) -> dict[str, str]:
    """A resume may add to these, and may change what is not here, such as limits, `items` and the budget."""
    study, asked = inputs.study, inputs.study.experiments
    task = study.task.model_dump(mode="json", exclude={"items", "extends"})
    facts: dict[str, object] = {
        "transcripts": inputs.corpus.digest,
        "models table": None if inputs.models is None else _hash(inputs.models.sort(pl.all()).rows()),
        "references": _hash([_references(inputs, number) for number in range(len(inputs.tasks.tasks))]),
        **{f"task {name}": value for name, value in task.items()},
        **{f"run {name}": getattr(study.run, name) for name in ("design", "list_size", "self_judgments")},
        "run reasoning shown": [not inputs.withheld(task) for task in inputs.tasks.tasks],
        **{f"judge {judge.name}": _hash(judge.provider.identity) for judge in inputs.judges},
        **{f"judge {name}": "recorded" for name in inputs.rankings},
        **{f"rankings {name}": _hash(rows.drop("line").rows()) for name, rows in inputs.rankings.items()},
        **{f"prompt {form.kind}": _hash([form.template.text, form.criteria]) for form in inputs.forms},
        **{f"protocol {name}": "used" for name in inputs.protocols},
        **{
            f"experiment {name}:{value}": "run"
            for name in (*ABLATIONS, "list_size")
            for value in getattr(asked, name)
        },
    }
    return {name: str(value) for name, value in facts.items()}


def _references(inputs: Inputs, number: int) -> object:
    """What the logs and the models table say of one task's references."""
    task = inputs.tasks.tasks[number]
    given = (
        []
        if inputs.models is None
        else inputs.models.select("model", "domain", "capability", "capability_se").rows()
    )
    rows = inputs.corpus.index.filter(pl.col("model").is_in(task.references), domain=task.domain)["row"]
    return sorted(str(row) for row in given if row[0] in task.references), inputs.corpus.digest_of(rows)


def _hash(value: object) -> str:
    return sha256(msgspec.json.encode(value)).hexdigest()


def _write_json(path: Path, record: object) -> None:
    with replacing(path) as partial:
        partial.write_bytes(msgspec.json.format(msgspec.json.encode(record)) + b"\n")
