"""What a run has to say about itself."""

from typing import Literal

from msgspec import Struct

NoteKind = Literal[
    "choice", "unseen", "skipped_file", "not_computed", "error_model", "pilot", "unfinished", "unusable"
]
"""A `choice` is something left out or decided by a rule, and `unseen` is media that a judge was not sent.
The last three are why a run is not complete."""


class Note(Struct, frozen=True):
    text: str
    kind: NoteKind = "choice"
    forwardable: bool = True
    """False if it may quote a file or a provider, and so must stay out of the report."""
