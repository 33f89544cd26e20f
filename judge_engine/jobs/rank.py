"""The Rank job: a leaderboard of models whose capability nobody knows, or on a question of the user's."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import polars as pl

from judge_engine.analysis.differences import difference_tables, scales
from judge_engine.analysis.leaderboard import extended, leaderboard, versus
from judge_engine.analysis.remarks import Remark, Skip
from judge_engine.analysis.selection import USABLE, count, of_variant
from judge_engine.errors import InputError, NotComputableError
from judge_engine.jobs.comparing import Comparing
from judge_engine.jobs.grouping import Grouper
from judge_engine.jobs.inputs import Inputs
from judge_engine.jobs.job import FOR_PREDICTING, Results
from judge_engine.jobs.variants import expand
from judge_engine.judging.judgments import Judgments
from judge_engine.judging.prompts import capability_prompt, rubric_prompt
from judge_engine.judging.requests import Round
from judge_engine.judging.texts import Texts
from judge_engine.protocols.registry import comparing_kinds
from judge_engine.runs.schema import FULL, SHARED
from judge_engine.tasks.attempts import Attempts
from judge_engine.tasks.building import Tasks
from judge_engine.tasks.items import ITEM
from judge_engine.tasks.roster import require_known


def rank_job(inputs: Inputs, tasks: Tasks, protocols: tuple[str, ...]) -> "Rank":
    rubric, kinds = inputs.study.rubric, comparing_kinds(protocols)
    if not (kinds and inputs.study.judges):
        raise InputError(
            "No model has a capability, so they can only be ranked, which needs a judge and the listwise or "
            "pairwise protocol. Add those, or give [task] a period, or the models table a capability column."
        )
    if named := inputs.study.task.versus:
        require_known("versus", [named], {model for task in tasks.tasks for model in task.models})
    job = Rank(
        name="rank",
        inputs=inputs,
        tasks=tasks,
        attempts=Attempts.first(inputs.corpus),
        prompts=[
            rubric_prompt(kind, rubric) if rubric else capability_prompt(kind, correct_only=False)
            for kind in kinds
        ],
        protocols=protocols,
    )
    return expand(job)


@dataclass(eq=False, kw_only=True)
class Rank(Comparing):
    def first_round(self, texts: Texts) -> Round:
        return Grouper(self, texts).round()

    def results(self, judgments: pl.LazyFrame, so_far: Judgments) -> Results:
        judgments, remarks = self.balanced(judgments, so_far), list[Remark]()
        boards = pl.concat([pl.DataFrame(), *self._leaderboards(judgments, remarks)], how="diagonal")
        tables = {
            "diagnostics": self.diagnostics(judgments),
            "leaderboard": versus(boards, self._opponent(boards)) if boards.height else boards,
            "differences": difference_tables(scales(self.tasks.tasks, judgments)),
        }
        return Results(tables, remarks=remarks, answered=not boards.is_empty())

    def unused_settings(self) -> dict[str, str]:
        return super().unused_settings() | FOR_PREDICTING

    def _leaderboards(self, judgments: pl.LazyFrame, remarks: list[Remark]) -> Iterator[pl.DataFrame]:
        """One for each domain, judge and variant, and one for the part of `full` that the views share."""
        usable, seed = judgments.filter(USABLE), self.inputs.study.task.seed
        boards = usable.select("domain", "judge", "variant").unique(maintain_order=True).collect()
        for domain, judge, variants in (
            boards.group_by("domain", "judge", maintain_order=True).agg("variant").rows()
        ):
            own = usable.filter(domain=domain, judge=judge)
            thinned = len(variants) > 1 and 0 < count(of_variant(own, SHARED)) < count(of_variant(own, FULL))
            for variant in [*variants, *[SHARED] * thinned]:
                try:
                    board = leaderboard(
                        of_variant(own, variant).select(*ITEM, "models", "ranks").collect(), seed
                    )
                except NotComputableError as error:
                    remarks.append(Skip(str(error), domain, variant=variant, judge=judge))
                else:
                    labels = {"domain": domain, "variant": variant, "judge": judge}
                    board = pl.DataFrame(labels).join(board, how="cross", maintain_order="right")
                    if self._published is not None:
                        board = extended(board, self._published.filter(**labels))
                    yield board

    @cached_property
    def _published(self) -> pl.DataFrame | None:
        return self.inputs.earlier.table("leaderboard") if self.inputs.earlier else None

    def _opponent(self, boards: pl.DataFrame) -> str:
        """The model whose chance of being beaten is told. It stays the same as the run is extended."""
        if named := self.inputs.study.task.versus:
            return named
        if self._published is not None and "versus" in self._published:
            return str(self._published["versus"][0])
        return str((self.timeline if "step" in self.timeline else boards)["model"][0])
