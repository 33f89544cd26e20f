"""From judgments and transcripts to every protocol's predictions, in every variant."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from copy import copy
from dataclasses import replace
from functools import cache, lru_cache, partial
from typing import NamedTuple, Self
from zlib import crc32

import numpy as np
import polars as pl
from numpy.typing import NDArray

from judge_engine.analysis import trials
from judge_engine.analysis.problem import Problem
from judge_engine.analysis.remarks import Remark, Skip
from judge_engine.analysis.selection import USABLE, of_variant
from judge_engine.analysis.trials import Trial
from judge_engine.analysis.variants import Variant
from judge_engine.errors import NotComputableError
from judge_engine.protocols.evidence import JUDGMENTS, Evidence
from judge_engine.protocols.features import features
from judge_engine.protocols.portfolio import PORTFOLIO
from judge_engine.protocols.registry import JUDGED, PROTOCOLS, Fit, predict
from judge_engine.runs.schema import FULL, SHARED
from judge_engine.tasks.items import ITEM
from judge_engine.tasks.task import NO_ITEM, Task
from judge_engine.transcripts.records import Transcript
from judge_engine.transcripts.views import View

FIT_KEY = ["domain", "period", "variant", "draw", "judge", "protocol", "role", "model"]

_Described = tuple[NDArray[np.floating], float | None] | None
"""A vector and its cost, if there is one."""
_Describe = Callable[[Transcript], _Described]
_Embed = Callable[..., _Described]
"""Takes a transcript and a `view`."""
_COLUMNS = (pl.col(*JUDGMENTS.names(), "cost_usd"), pl.col("chars").list.sum(), USABLE.alias("usable"))
_LABELS = {
    **dict.fromkeys(("domain", "period", "variant"), pl.String),
    "draw": pl.Int32,
    **dict.fromkeys(("judge", "protocol"), pl.String),
    **dict.fromkeys(("judgments", "chars"), pl.Int64),
    **dict.fromkeys(("cost_usd", "lomo_mse"), pl.Float64),
}


class Spending(NamedTuple):
    """What a fit's evidence would take from an empty cache, failed judgments included."""

    judgments: int
    chars: int
    cost_usd: float | None


class Fitted(NamedTuple):
    variant: Variant
    draw: int
    judge: str
    protocol: str
    spending: Spending
    fit: Fit


class Fitter:
    """Gathers each variant's evidence and fits it. What there is to say about that is kept in `remarks`."""

    def __init__(
        self, problem: Problem, variants: Sequence[Variant], judgments: pl.LazyFrame, embed: _Embed | None
    ) -> None:
        self.problem = problem
        self.variants = variants
        self._embed = embed
        self._empty = judgments.clear().select(_COLUMNS).collect()
        self.judgments = judgments
        self._outcomes = cache(self._read_outcomes)
        self._features = cache(self._count_features)
        self._embeddings = cache(self._read_embeddings)
        # Variants that start from the same evidence come in a row, each with every judge in turn.
        recent = lru_cache(2 * len(problem.judge_names) + 1)
        self._judged, self._abridged = recent(self._read_judged), recent(self._abridge)
        self.remarks: list[Remark] = []

    def aside(self) -> Self:
        """A fitter with the same evidence, whose remarks are not added to this one's."""
        twin = copy(self)
        twin.remarks = []
        return twin

    def forget_judgments(self) -> None:
        """Free those that it has read. Its caches refer back to it, so letting go of it does not."""
        self._judged.cache_clear()
        self._abridged.cache_clear()

    def fit_all(self) -> Iterator[Fitted]:
        problem = self.problem
        for variant in self.variants:
            yield from self.fit(variant, "")
            for judge in problem.judge_names if any(map(problem.needs_judge, variant.protocols)) else []:
                if judge not in problem.recorded or (variant.source or variant).name == FULL:
                    yield from self.fit(variant, judge)

    def fit(self, variant: Variant, judge: str, items: pl.DataFrame | None = None) -> Iterator[Fitted]:
        """The variant's protocols that need a judge or, without one, the others. `items` limits judgments."""
        protocols = [name for name in variant.protocols if self.problem.needs_judge(name) == bool(judge)]
        try:
            for draw, trial in enumerate(self._trials(variant, judge, items) if protocols else []):
                usable = replace(trial.evidence, judgments=trial.evidence.judgments.filter("usable"))
                for protocol in protocols:
                    try:
                        fit = predict(trial.task, usable, protocol)
                    except NotComputableError as error:
                        self._say(Skip(str(error), judge=judge, protocol=protocol), variant)
                        continue
                    for note in fit.notes if variant.name == FULL else ():
                        self._say(Remark(note, judge=judge, protocol=protocol), variant)
                    yield Fitted(variant, draw, judge, protocol, _spending(trial.evidence, protocol), fit)
        except NotComputableError as error:
            self._say(Skip(str(error), judge=judge), variant)

    def _say(self, remark: Remark, variant: Variant) -> None:
        """Keep a remark, unless it is about a fit that the study made for its own purposes."""
        task, asked = variant.task, remark.protocol in ("", *self.problem.protocols)
        if asked and variant.experiment != "sensitivity" and variant.name != SHARED:
            self.remarks.append(replace(remark, domain=task.domain, period=task.period, variant=variant.name))

    def _trials(self, variant: Variant, judge: str, items: pl.DataFrame | None) -> Iterator[Trial]:
        study, task = self.problem.study, variant.task
        if variant.experiment == "sensitivity" and variant.source:
            evidence = self._abridged(variant.source, judge)
        else:
            evidence = self._evidence(variant, judge, items)
        for draw in range(variant.draws):
            # Every judge and protocol gets the same subsets, so that their errors can be paired.
            random = np.random.default_rng([study.task.seed, crc32(variant.name.encode()), draw])
            trial = Trial(task, evidence, study.judges[judge].model if judge else "", random)
            if study.run.self_judgments == "remove":
                trial = trials.without_self(trial)
            yield variant.alter(trial) if variant.alter else trial

    def _abridge(self, variant: Variant, judge: str) -> Evidence:
        return trials.abridged(variant.task, self._evidence(variant, judge))

    def _evidence(self, variant: Variant, judge: str, items: pl.DataFrame | None = None) -> Evidence:
        """Features count reasoning even where it is kept from judges."""
        source, models = variant.source or variant, self.problem.models
        counted = "features" in {PROTOCOLS[name].needs for name in self.problem.protocols}
        with_reasoning = replace(variant.view, shows_reasoning=True)
        return Evidence(
            outcomes=self._outcomes(source.task),
            judgments=self._judgments_of(variant, judge, items) if judge else self._empty,
            models=None if models is None else models.drop("capability", "capability_se"),
            features=self._features(source.task, with_reasoning) if counted else None,
            embeddings=self._embeddings(source.task, source.view),
        )

    def _judgments_of(self, variant: Variant, judge: str, items: pl.DataFrame | None) -> pl.DataFrame:
        source = variant.source or variant
        where = source.task.domain, source.task.period, judge
        judgments = self._judged(*where, SHARED if variant.name == SHARED else source.name)
        if variant.items:
            own = self._judged(*where, variant.name)
            judgments = judgments.filter(~pl.col("kind").is_in(PORTFOLIO)).vstack(own)
        if items is not None:
            judgments = judgments.join(items, on=ITEM, how="semi")
        if not judgments["usable"].any():
            raise NotComputableError(
                "No judgment is usable."
                if judgments.height
                else "Nothing was judged, or too little text is left."
            )
        if variant.experiment == "list_size":  # Only the lists change, also for `combined`.
            return judgments.vstack(self._judged(*where, FULL).filter(pl.col("kind") != "listwise"))
        return judgments

    def _read_judged(self, domain: str, period: str, judge: str, variant: str) -> pl.DataFrame:
        """Notes count under `NO_ITEM`, so that they stay with the estimates that were made from them."""
        own = of_variant(self.judgments.filter(domain=domain, period=period, judge=judge), variant)
        item = (
            pl.when(kind="notes").then(pl.lit(blank)).otherwise(name).alias(name)
            for name, blank in zip(ITEM, NO_ITEM, strict=True)
        )
        return own.with_columns(item).select(_COLUMNS).collect()

    def _read_outcomes(self, task: Task) -> pl.DataFrame:
        return self.problem.attempts.at(task, task.easy).select("model", *ITEM, "correct").drop_nulls()

    def _count_features(self, task: Task, view: View) -> pl.DataFrame | None:
        return self._described(task, lambda transcript: (features(transcript, view), 0.0))

    def _read_embeddings(self, task: Task, view: View) -> pl.DataFrame | None:
        return self._described(task, partial(self._embed, view=view)) if self._embed else None

    def _described(self, task: Task, describe: _Describe) -> pl.DataFrame | None:
        """The `vector` and its `cost_usd`, for each observed transcript that has one."""
        observed = self.problem.attempts.observed(task)
        found = [
            describe(transcript) for transcript in self.problem.attempts.corpus.load_many(observed["row"])
        ]
        if not any(found):
            return None
        vectors, costs = zip(*filter(None, found), strict=True)
        rows = observed.filter(list(map(bool, found))).select("model", *ITEM)
        return rows.with_columns(
            vector=np.array(vectors, np.float32), cost_usd=pl.Series(costs, dtype=pl.Float64)
        )


def tabulate(fits: Iterable[Fitted]) -> pl.DataFrame:
    """A row for each model of each fit: the targets, and each reference predicted from the others.

    All is on the user's scale but `scale`, which describes the distribution as it was fitted.
    """
    labels: list[tuple[object, ...]] = []
    parts: list[pl.DataFrame] = []
    facts: list[tuple[int, str, float | None]] = []
    for number, (variant, draw, judge, protocol, spending, fit) in enumerate(fits):
        task = variant.task
        known = dict(zip(task.references, task.as_given(task.capability).tolist(), strict=True))
        facts += [(number, "reference", known[model]) for model in fit.references["model"]]
        facts += [(number, "target", variant.truth.get(model)) for model in fit.targets["model"]]
        parts += [_as_given(part, task) for part in (fit.references, fit.targets)]
        labels.append(
            (task.domain, task.period, variant.name, draw, judge, protocol, *spending, fit.lomo_mse)
        )
    if not labels:
        return pl.DataFrame()
    rows = pl.DataFrame(facts, {"fit": pl.Int64, "role": pl.String, "truth": pl.Float64}, orient="row")
    labelled = pl.DataFrame(labels, _LABELS, orient="row")[rows["fit"]]
    return labelled.hstack(pl.concat(parts, rechunk=True)).hstack(rows.drop("fit"))


def _as_given(rows: pl.DataFrame, task: Task) -> pl.DataFrame:
    if task.bounds is None:
        return rows
    ends = ("prediction", "low", "high")
    return rows.with_columns(
        pl.Series(end, task.as_given(rows[end].to_numpy()), nan_to_null=True) for end in ends
    )


def _spending(evidence: Evidence, protocol: str) -> Spending:
    needs, used = PROTOCOLS[protocol].needs, evidence.judgments
    if needs != "any":
        kinds = PORTFOLIO if needs == "portfolio" else (str(needs), "recorded")
        used = evidence.judged(kinds) if needs in JUDGED else used.clear()
    costs = used["cost_usd"]
    if needs in ("embeddings", "any") and evidence.embeddings is not None:
        costs = pl.concat([costs, evidence.embeddings["cost_usd"]])
    chars = int(used["chars"].cast(pl.Int64).sum())
    return Spending(used.height, chars, None if costs.has_nulls() else float(costs.sum()))
