"""Run folders of earlier formats, read as today's. The files themselves are never changed."""

from msgspec.structs import replace

from judge_engine.runs.notes import Note, NoteKind
from judge_engine.runs.schema import Manifest, Summary

_OPENINGS: dict[str, NoteKind] = {
    "Not computed": "not_computed",
    "glm: ": "error_model",
    "Skipped: ": "skipped_file",
    "This was a pilot.": "pilot",
}
"""Format 1 stored a note's kind in its first words."""
_SETTINGS = ("task ", "run ", "judge ", "protocol ", "experiment ")
"""It also repeated settings among the hashes."""


def migrated_manifest(manifest: Manifest) -> Manifest:
    if manifest.format_version > 1:
        return manifest
    protocols = [name.split(" ", 1)[1] for name in manifest.identity if name.startswith("protocol ")]
    read = {name: value for name, value in manifest.identity.items() if not name.startswith(_SETTINGS)}
    study = manifest.study | {"run": manifest.study["run"] | {"list_order": "balanced"}}
    tasks = [task | {"has_truth": task["job"] == "backtest"} for task in manifest.tasks]
    return replace(manifest, protocols=protocols, identity=read, study=study, tasks=tasks)


def migrated_summary(summary: Summary) -> Summary:
    if summary.typed_notes:
        return summary
    reasons = [_typed(text, "unfinished") for text in summary.reasons]
    return replace(summary, typed_notes=reasons + [_typed(text, "choice") for text in summary.notes])


def _typed(text: str, otherwise: NoteKind) -> Note:
    kind = next((kind for opening, kind in _OPENINGS.items() if text.startswith(opening)), otherwise)
    return Note(text.removeprefix("glm: "), kind, forwardable=kind not in ("skipped_file", "unfinished"))
