"""What is to be predicted, by which protocols, and from whose judgments."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import polars as pl

from judge_engine.config.study import Study
from judge_engine.protocols.registry import JUDGED, PROTOCOLS
from judge_engine.runs.reader import Run
from judge_engine.runs.schema import CHOSEN
from judge_engine.tasks.attempts import Attempts
from judge_engine.tasks.building import Tasks

_STANDING = (*JUDGED, "any", "outcomes", "embeddings", "features", None)
"""Kinds of evidence, from the one that most deserves the headline."""


@dataclass(frozen=True, eq=False)
class Problem:
    study: Study
    tasks: Tasks
    attempts: Attempts
    models: pl.DataFrame | None
    protocols: Sequence[str]
    judge_names: Sequence[str]
    recorded: Collection[str]
    """The judges that were not called, and so have judgments of `full` alone."""
    earlier: Run | None
    """The run that is extended, whose predictions stand."""

    @property
    def headline(self) -> str:
        """The protocol that gives the answer. It depends on the study file alone."""
        return min(
            self.protocols, key=lambda name: (name != "combined", _STANDING.index(PROTOCOLS[name].needs))
        )

    @property
    def headline_judge(self) -> str:
        if not self.needs_judge(self.headline):
            return ""
        return self.judge_names[0] if len(self.judge_names) == 1 else CHOSEN

    def needs_judge(self, protocol: str) -> bool:
        return PROTOCOLS[protocol].needs in (*JUDGED, "any") and bool(self.judge_names)
