"""A variant of a study: the unchanged one, `full`, or one that an experiment makes of it.

It may change what is judged: the view, the list size or the task. Or it may start from another variant's
evidence and `alter` it, which makes no call.
"""

from collections.abc import Callable, Container
from dataclasses import dataclass, replace

from judge_engine.analysis.trials import Trial
from judge_engine.protocols.registry import JUDGED, PROTOCOLS
from judge_engine.tasks.task import Task
from judge_engine.transcripts.views import View

ABLATIONS = ("remove", "keep", "random")


@dataclass(frozen=True, slots=True, eq=False)
class Variant:
    name: str
    task: Task
    truth: dict[str, float]
    view: View
    list_size: int
    protocols: tuple[str, ...]
    source: "Variant | None" = None
    """The variant whose judgments and embeddings it starts from, if it has none of its own."""
    alter: Callable[[Trial], Trial] | None = None
    draws: int = 1
    items: int | None = None
    """How many items it uses, if fewer than its task. A portfolio cannot be thinned, and so is asked anew."""

    @property
    def experiment(self) -> str:
        return self.name.partition(":")[0]

    @property
    def kinds(self) -> Container[str]:
        """The kinds of judgment that it has of its own, of those that the job asks for."""
        if self.source:
            return ("portfolio",) if self.items else ()
        return ("listwise",) if self.experiment == "list_size" else (*JUDGED, "rubric")

    def only(self, *needs: str) -> "Variant":
        """With the baseline, and the protocols that need one of these kinds of evidence."""
        kept = (name for name in self.protocols if PROTOCOLS[name].needs in needs)
        return replace(self, protocols=("baseline", *kept))
