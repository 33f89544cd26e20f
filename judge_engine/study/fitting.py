"""From judgments and transcripts to every protocol's predictions, in every variant."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache
from zlib import crc32

import numpy as np
import polars as pl
from numpy.typing import NDArray

from judge_engine.errors import NotComputableError
from judge_engine.protocols.evidence import Evidence
from judge_engine.protocols.features import features
from judge_engine.protocols.predict import PROTOCOLS, Fit, predict
from judge_engine.runs import FULL
from judge_engine.study import trials
from judge_engine.study.embedding import Embedder
from judge_engine.study.inputs import ITEM, Inputs
from judge_engine.study.trials import Trial
from judge_engine.study.variants import ABLATIONS, SHARED, Grid, Skip, Variant
from judge_engine.transcripts.records import Transcript
from judge_engine.transcripts.views import View

BASELINES = ("baseline", "best_reference", "time_trend")
FIT_KEY = ["domain", "period", "variant", "draw", "judge", "protocol", "role", "model"]
_GROUP = ["kind", "group", "repeat"]
_LABELS = {
    **dict.fromkeys(("domain", "period", "variant"), pl.String),
    "draw": pl.Int32,
    **dict.fromkeys(("judge", "protocol"), pl.String),
    **dict.fromkeys(("judgments", "chars"), pl.Int64),
    **dict.fromkeys(("cost_usd", "lomo_mse"), pl.Float64),
}


class Fitter:
    """Fits hold a row for each model of each fit: targets, and each reference predicted from the others.

    `judgments`, `chars` and `cost_usd` are what that fit would take from an empty cache.
    """

    def __init__(
        self, inputs: Inputs, grid: Grid, judgments: pl.DataFrame, embedder: Embedder | None
    ) -> None:
        self._inputs = inputs
        self._grid = grid
        self._embedder = embedder
        self._empty = judgments.clear()
        self._judgments = judgments.partition_by("domain", "period", "variant", "judge", as_dict=True)
        self._free_evidence = cache(self._read_transcripts)
        self._fits: list[tuple[tuple[object, ...], Variant, Fit]] = []
        self.skipped: dict[Skip, None] = {}
        self.notes: dict[str, None] = {}

    def fit(
        self, variant: Variant, judge: str, protocols: list[str], *, items: pl.DataFrame | None = None
    ) -> None:
        """Fit one variant with one judge, or with none. `items` limits the judgments, as for an ensemble."""
        task, study = variant.task, self._inputs.study
        try:
            evidence = self._evidence(variant, judge, items)
            for draw in range(variant.draws):
                # Every judge and protocol gets the same subsets, so that their errors can be paired.
                random = np.random.default_rng([study.task.seed, crc32(variant.name.encode()), draw])
                trial = Trial(task, evidence, study.judges[judge].model if judge else "", random)
                if study.run.self_judgments == "remove":
                    trial = trials.without_self(trial)
                self._fit_trial(
                    variant.alter(trial) if variant.alter else trial, variant, draw, judge, protocols
                )
        except NotComputableError as error:
            self._skip(variant, judge, "", str(error))

    def fit_all(self) -> None:
        inputs = self._inputs
        for variant in self._grid.variants:
            protocols = list(
                dict.fromkeys([*inputs.protocols, *(BASELINES if variant.name == FULL else BASELINES[:1])])
            )
            if variant.experiment == "sensitivity":
                protocols = [inputs.headline]
            elif variant.experiment == "list_size":
                protocols = [name for name in protocols if PROTOCOLS[name].needs in ("listwise", "any", None)]
            judged = [name for name in protocols if inputs.needs_judge(name)]
            self.fit(variant, "", [name for name in protocols if name not in judged])
            for judge in inputs.judge_names if judged else []:
                self.fit(variant, judge, judged)

    def take(self) -> pl.DataFrame:
        """The fits made since the last call."""
        fits, self._fits = self._fits, []
        if not fits:
            return pl.DataFrame()
        rows = pl.concat([part for *_, fit in fits for part in (fit.references, fit.targets)], rechunk=True)
        sizes = [fit.references.height + fit.targets.height for *_, fit in fits]
        labels = pl.DataFrame([label for label, *_ in fits], _LABELS, orient="row")[
            np.repeat(range(len(fits)), sizes)
        ]
        roles: list[str] = []
        truth: list[float | None] = []
        for _, variant, fit in fits:
            known = dict(zip(variant.task.references, variant.task.capability, strict=True))
            roles += ["reference"] * fit.references.height + ["target"] * fit.targets.height
            truth += [*map(known.get, fit.references["model"]), *map(variant.truth.get, fit.targets["model"])]
        return labels.hstack(rows).with_columns(
            role=pl.Series(roles), truth=pl.Series(truth, dtype=pl.Float64)
        )

    def _fit_trial(self, trial: Trial, variant: Variant, draw: int, judge: str, protocols: list[str]) -> None:
        task, judgments = trial.task, trial.evidence.judgments
        usable = replace(trial.evidence, judgments=judgments.filter(pl.col("failure").is_null()))
        for protocol in protocols:
            try:
                fit = predict(task, usable, protocol)
            except NotComputableError as error:
                if protocol in self._inputs.protocols:
                    self._skip(variant, judge, protocol, str(error))
                continue
            needs = PROTOCOLS[protocol].needs
            used = (
                judgments
                if needs == "any"
                else judgments.filter(pl.col("kind").is_in([needs or "", "recorded"]))
            )
            cost = None if used["cost_usd"].has_nulls() else used["cost_usd"].sum()
            spent = used.height, used["chars"].list.sum().sum(), cost
            label = task.domain, task.period, variant.name, draw, judge, protocol, *spent, fit.lomo_mse
            self._fits.append((label, variant, fit))
            if variant.name == FULL and protocol in self._inputs.protocols:
                where = " ".join(filter(None, [task.domain, task.period, judge, protocol]))
                self.notes |= dict.fromkeys(f"{where}: {note}" for note in fit.notes)

    def _evidence(self, variant: Variant, judge: str, items: pl.DataFrame | None) -> Evidence:
        source = variant.source or variant
        evidence = self._free_evidence(source)
        if not judge:
            return evidence
        if judge in self._inputs.rankings and source.name != FULL:
            raise NotComputableError("A recorded judge cannot be asked about other text or other groups.")
        judgments = self._own(source, judge)
        if variant.name == SHARED or variant.experiment in ABLATIONS:
            for usable in self._usable_views(source, judge) if _any_usable(judgments) else []:
                judgments = judgments.join(usable, on=_GROUP, how="semi")
        if items is not None:
            judgments = judgments.join(items, on=ITEM, how="semi")
        if not _any_usable(judgments):
            raise NotComputableError(
                "There is no usable judgment: the view leaves no text, or the judge gave none."
            )
        return replace(evidence, judgments=judgments)

    def _own(self, variant: Variant, judge: str) -> pl.DataFrame:
        return self._judgments.get(
            (variant.task.domain, variant.task.period, variant.name, judge), self._empty
        )

    def _usable_views(self, variant: Variant, judge: str) -> Iterator[pl.DataFrame]:
        """The usable groups of each view of this task that has any."""
        for other in self._grid.variants:
            if other.task == variant.task and other.experiment in (FULL, *ABLATIONS) and other.source is None:
                usable = self._own(other, judge).filter(pl.col("failure").is_null()).select(_GROUP)
                if usable.height:
                    yield usable

    def _read_transcripts(self, variant: Variant) -> Evidence:
        inputs, task = self._inputs, variant.task
        needs = {PROTOCOLS[name].needs for name in inputs.protocols}
        return Evidence(
            outcomes=inputs.attempts(task, task.easy).select("model", *ITEM, "correct").drop_nulls(),
            judgments=self._empty,
            models=None if inputs.models is None else inputs.models.drop("capability", "capability_se"),
            features=self._vectors(variant, features) if "features" in needs else None,
            embeddings=self._vectors(variant, self._embedder.vector) if self._embedder else None,
        )

    def _vectors(
        self, variant: Variant, describe: Callable[[Transcript, View], NDArray[np.floating] | None]
    ) -> pl.DataFrame | None:
        observed = self._inputs.observed(variant.task)
        vectors = [describe(self._inputs.corpus.load(row), variant.view) for row in observed["row"]]
        found = [vector for vector in vectors if vector is not None]
        rows = observed.filter([vector is not None for vector in vectors]).select("model", *ITEM)
        return rows.with_columns(vector=np.array(found, np.float32)) if found else None

    def _skip(self, variant: Variant, judge: str, protocol: str, reason: str) -> None:
        if variant.experiment != "sensitivity" and variant.name != SHARED:
            self.skipped[
                Skip(variant.task.domain, variant.task.period, variant.name, judge, protocol, reason)
            ] = None


def _any_usable(judgments: pl.DataFrame) -> bool:
    return judgments["failure"].null_count() > 0
