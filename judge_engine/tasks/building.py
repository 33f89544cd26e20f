"""From the index of attempts and the models table to tasks, with their truth kept apart."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl
from msgspec.structs import replace

from judge_engine.config.task import TOP, TaskSettings
from judge_engine.errors import InputError, NotComputableError
from judge_engine.stats.arrays import Floats, Mask
from judge_engine.stats.bounds import Bounds, measured_log_odds
from judge_engine.stats.irt import IrtFit, Items
from judge_engine.tasks import sampling
from judge_engine.tasks.items import distinct_items
from judge_engine.tasks.periods import period_of, shift
from judge_engine.tasks.responses import Responses, attempts_made
from judge_engine.tasks.roster import note, reconcile, require_known, require_rankable
from judge_engine.tasks.task import Item, Task

Known = Mapping[str, tuple[float, float]]
"""Capability and its standard error, by model."""

_TEXT, _NUMBER = pl.String(), pl.Float64()
_TASK = {"domain": _TEXT, "period": _TEXT}
_TRUTH = _TASK | {"model": _TEXT, "truth": _NUMBER, "truth_se": _NUMBER}
_ITEMS = _TASK | {"benchmark": _TEXT, "item_id": _TEXT, **dict.fromkeys("abc", _NUMBER), "role": _TEXT}
_ABILITIES = _TASK | {"model": _TEXT, "role": _TEXT, "ability": _NUMBER, "ability_se": _NUMBER}


@dataclass(frozen=True, slots=True)
class Skipped:
    domain: str
    period: str
    reason: str

    def __str__(self) -> str:
        return _about(self.domain, self.period, self.reason)


@dataclass(frozen=True, slots=True, kw_only=True)
class Tasks:
    """The tasks of a study. Each frame starts with a task's `domain` and `period`."""

    tasks: tuple[Task, ...]
    truth: pl.DataFrame = field(default_factory=pl.Schema(_TRUTH).to_frame)
    """`model, truth, truth_se`, for each target whose capability is known."""
    items: pl.DataFrame = field(default_factory=pl.Schema(_ITEMS).to_frame)
    """`benchmark, item_id, a, b, c, role` (`easy` or `hard`), where an item response model was fitted."""
    abilities: pl.DataFrame = field(default_factory=pl.Schema(_ABILITIES).to_frame)
    """`model, role, ability, ability_se`: θ on all items. `role` is `reference`, `target` or null."""
    skipped: tuple[Skipped, ...] = ()
    notes: tuple[str, ...] = ()


def build_tasks(
    index: pl.DataFrame,
    models: pl.DataFrame | None,
    settings: TaskSettings,
    *,
    observed: Collection[Item] = (),
) -> Tasks:
    """One task for each domain and period that the settings ask for and the data can support.

    `observed` are items that were judged already. They replace the sample and never count toward truth.
    """
    logged, domains = set(index["model"].unique()), set(index["domain"].unique())
    require_known("references", settings.references, logged)
    require_known("targets", settings.targets, logged)
    require_known("domains", settings.domains, domains)
    found = _Found(notes=[] if models is None else reconcile(logged, domains, models))
    periods = _periods(models, logged, found) if settings.period else {}
    rated = [] if models is None else models.drop_nulls("capability").to_dicts()
    if rated and (settings.period or settings.references):
        found.notes.append("A backtest measures capability on hard items; the capability column is not used.")

    recorded = set(observed)
    if recorded and (strays := recorded - set(distinct_items(index).rows())):
        found.notes.append(
            f"Judged items without transcripts are left out: {len(strays)}, such as {min(strays)}."
        )
    for name in sorted(set(settings.domains) or domains):
        if (made := attempts_made(index.filter(pl.col("domain") == name))).is_empty():
            found.skipped.append(Skipped(name, "", "Every attempt ended in an error or holds no output."))
            continue
        responses = Responses(made)
        is_recorded = np.array([item in recorded for item in responses.items])
        domain = _Domain(name, responses, settings, is_recorded, periods, found)
        for period in _target_periods(settings, periods):
            try:
                if period or settings.references:
                    found.tasks.append(domain.backtest(period))
                elif rated:
                    found.tasks.append(domain.predict(_capabilities(rated, name)))
                else:
                    found.tasks.append(domain.rank())
            except NotComputableError as error:
                found.skipped.append(Skipped(name, period, str(error)))
    if not found.tasks:
        raise NotComputableError("\n".join(["No task can be built.", *map(str, found.skipped), *found.notes]))
    return Tasks(
        tasks=tuple(found.tasks),
        truth=pl.DataFrame(found.truth, _TRUTH, orient="row"),
        items=pl.DataFrame(found.items, _ITEMS, orient="row"),
        abilities=pl.DataFrame(found.abilities, _ABILITIES, orient="row"),
        skipped=tuple(found.skipped),
        notes=tuple(found.notes),
    )


def expected_accuracy(items: pl.DataFrame, capability: Sequence[float] | Floats) -> Floats:
    """Each capability as the share of hard items it would solve. `items` is one task's `Tasks.items`."""
    hard = items.filter(pl.col("role") == "hard")
    if hard.is_empty():
        raise NotComputableError("Expected accuracy needs hard items, which only a backtest has.")
    curves = Items(*(hard[name].to_numpy() for name in "abc"))
    accuracy: Floats = curves.probability(np.asarray(capability, dtype=float)).mean(axis=1)
    return accuracy


@dataclass(slots=True)
class _Found:
    """The rows of `Tasks`, as they are collected."""

    notes: list[str]
    tasks: list[Task] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)
    truth: list[tuple[Any, ...]] = field(default_factory=list)
    items: list[tuple[Any, ...]] = field(default_factory=list)
    abilities: list[tuple[Any, ...]] = field(default_factory=list)


@dataclass(frozen=True, slots=True)
class _Domain:
    """Builds the tasks of one domain. Each job raises `NotComputableError` with the reason it cannot."""

    name: str
    responses: Responses
    settings: TaskSettings
    recorded: Mask
    periods: Mapping[str, str]
    found: _Found

    def backtest(self, period: str) -> Task:
        """Split the items by what the strongest references solve, and measure θ* on the hard ones."""
        responses, settings = self.responses, self.settings
        references, targets, earlier = self._by_date(period) if period else self._by_name()
        if not responses.first_graded.any():
            raise NotComputableError("A backtest needs outcomes, and no transcript says if it is correct.")
        fitted = earlier if settings.irt_models == "earlier" else responses.models
        fit = responses.fit(fitted, settings.irt, settings.seed)
        ability = dict(zip(responses.models, fit.ability.round(9), strict=True))
        strongest = sorted(references, key=lambda model: -ability[model])
        if settings.easy_top != "all" and settings.easy_top > len(references):
            raise NotComputableError(f"easy_top is {settings.easy_top}, with {len(references)} references.")
        easy, hard = self._split(
            references + targets if settings.easy_top == "all" else strongest[: settings.easy_top]
        )

        known = responses.ability_on(hard, fit.items)
        tried = {responses.models[m] for m in np.flatnonzero(responses.first_graded[:, easy].any(axis=1))}
        references = self._keep(period, references, known.keys(), "Left out, with no outcome on a hard item")
        references = self._keep(period, references, tried, "Left out, with no outcome on an easy item")
        targets = self._keep(period, targets, tried, "Left out, with no outcome on an easy item")
        _require_models(
            references, "have both easy and hard items", targets, "has an outcome on an easy item"
        )
        drawn = self._draw_by_difficulty(fit.items.b, strongest[:TOP], easy)
        self._keep(period, targets, known.keys(), "Predicted without a truth, having no hard item")
        task = self._task(period, references, targets, known, strongest, *drawn)
        self._describe(task, fit, easy, hard)
        return task

    def predict(self, known: Known) -> Task:
        """Predict the models without a capability, on the scale of those that have one."""
        named, models = self.settings.targets, self.responses.models
        references = [model for model in models if model in known and model not in named]
        targets = [model for model in models if (model in named if named else model not in known)]
        _require_models(references, "have a capability", targets, "lacks a capability")
        strongest = sorted(references, key=lambda model: -known[model][0])
        if not self.responses.first_graded.any():
            raise NotComputableError("Predictions use correct transcripts, and none says if it is correct.")
        drawn = self._draw_by_benchmark(self.responses.first_solved, references, targets)
        task = self._task("", references, targets, known, strongest, *drawn)
        return self._bounded(task, known, self.settings.bounds) if self.settings.bounds else task

    def rank(self) -> Task:
        """Rank the models on every first attempt, right or wrong."""
        responses, named = self.responses, self.settings.targets
        targets = [model for model in responses.models if model in named or not named]
        if len(targets) < 2:
            raise NotComputableError("Ranking needs transcripts of two models or more.")
        require_rankable(len(targets))
        order, sample = self._draw_by_benchmark(responses.logged, targets, [])
        easy = order[: np.count_nonzero((responses.count(responses.logged, targets) >= 2) | self.recorded)]
        return Task(domain=self.name, targets=(*targets,), easy=(*easy,), observed=(*sample,))

    def _by_date(self, period: str) -> tuple[list[str], list[str], list[str]]:
        """The references, the targets, and the models known by the end of the references' period."""
        before = shift(period, -self.settings.distance)
        dated = {model: self.periods[model] for model in self.responses.models if model in self.periods}
        references = [model for model in dated if dated[model] == before]
        targets = [model for model in dated if dated[model] == period]
        spread = f". The periods with models: {', '.join(sorted(set(dated.values())))}"
        _require_models(references, f"are from {before}{spread}", targets, f"is from {period}{spread}")
        return references, targets, [model for model in dated if period != dated[model] <= before]

    def _by_name(self) -> tuple[list[str], list[str], list[str]]:
        settings, models = self.settings, self.responses.models
        references = self._keep("", sorted(settings.references), models, "Left out, with no transcripts")
        others = sorted(settings.targets or set(models) - set(references))
        targets = self._keep("", others, models, "Left out, with no transcripts")
        _require_models(references, "are named and have transcripts", targets, "is left to predict")
        return references, targets, references

    def _split(self, deciders: list[str]) -> tuple[Mask, Mask]:
        """The easy items, which all of these models solved at first attempt, and the hard ones."""
        responses = self.responses
        easy = (responses.count(responses.first_solved, deciders) == len(deciders)) | self.recorded
        hard = (responses.count(responses.first_graded, deciders) == len(deciders)) & ~easy
        if not easy.any():
            raise NotComputableError(f"No item is easy: none was solved by all of {', '.join(deciders)}.")
        if not hard.any():
            raise NotComputableError(
                f"No item is hard for {', '.join(deciders)}, so capability cannot be measured. "
                "Add a harder benchmark, or predict from a capability column in the models table."
            )
        return easy, hard

    def _draw_by_difficulty(self, b: Floats, top: list[str], easy: Mask) -> tuple[list[Item], list[Item]]:
        """The easy items in sampling order, and the sample.

        It is drawn at the usual boundary. A stricter one only thins it, so that no new item is judged.
        """
        responses, seed = self.responses, self.settings.seed
        usual = responses.count(responses.first_solved, top) == len(top)
        recorded, others = (
            sampling.by_difficulty(dict(zip(responses.chosen(mask), b[mask].tolist(), strict=True)), seed)
            for mask in (self.recorded, usual & ~self.recorded)
        )
        eligible = set(responses.chosen(easy))
        if not (sample := [item for item in recorded or others[: self.settings.items] if item in eligible]):
            raise NotComputableError("None of the sampled items is easy. Raise items or lower easy_top.")
        return [item for item in recorded + others if item in eligible], sample

    def _draw_by_benchmark(
        self, usable: Mask, anchors: list[str], others: list[str]
    ) -> tuple[list[Item], list[Item]]:
        """Every item in sampling order, and the sample, where no difficulty is known.

        Items with usable transcripts of two anchors come first, so that other models can come and go without
        moving them. Items that allow no comparison at all come last and are never drawn.
        """
        responses, seed = self.responses, self.settings.seed
        comparable = (responses.count(usable, models) >= 2 for models in (anchors, anchors + others))
        tiers = np.select([self.recorded, *comparable], [0, 1, 2], 3)
        if not (size := self.recorded.sum() or min(self.settings.items, (tiers < 3).sum())):
            raise NotComputableError("No item has usable transcripts of two models, so none can be compared.")
        seen = responses.count(responses.logged, anchors) > 0
        order = [
            item for mask in (seen, ~seen) for item in sampling.by_benchmark(responses.chosen(mask), seed)
        ]
        order.sort(key=dict(zip(responses.items, tiers.tolist(), strict=True)).__getitem__)
        return order, order[:size]

    def _task(
        self,
        period: str,
        references: list[str],
        targets: list[str],
        known: Known,
        strongest: list[str],
        order: list[Item],
        sample: list[Item],
    ) -> Task:
        """Hand the references' capability to the task, and put the targets' aside."""
        truth = [(self.name, period, model, *known[model]) for model in targets if model in known]
        self.found.truth += truth
        return Task(
            has_truth=bool(truth),
            domain=self.name,
            period=period,
            references=tuple(references),
            capability=tuple(known[model][0] for model in references),
            capability_se=tuple(known[model][1] for model in references),
            targets=tuple(targets),
            judge_candidates=tuple(model for model in strongest if model in references)[:TOP],
            easy=tuple(order),
            observed=tuple(sample),
        )

    def _bounded(self, task: Task, known: Known, bounds: Bounds) -> Task:
        """The task in log-odds."""
        for model in task.models:
            if model in known and not bounds[0] <= known[model][0] <= bounds[1]:
                raise InputError(
                    f"The capability of {model!r} is {known[model][0]:g}, outside [task] bounds "
                    f"{list(bounds)}. Correct the one or the other."
                )
        at_end = [model for model in task.references if known[model][0] in bounds]
        self.found.notes += note("At an end of [task] bounds, so moved just inside", at_end)
        capability, se = measured_log_odds(np.array(task.capability), np.array(task.capability_se), bounds)
        return replace(task, bounds=bounds, capability=(*capability.tolist(),), capability_se=(*se.tolist(),))

    def _keep(self, period: str, models: list[str], allowed: Collection[str], why_not: str) -> list[str]:
        self.found.notes += note(_about(self.name, period, why_not), set(models) - set(allowed))
        return [model for model in models if model in allowed]

    def _describe(self, task: Task, fit: IrtFit, easy: Mask, hard: Mask) -> None:
        key, items = (task.domain, task.period), fit.items
        self.found.items += [
            (
                *key,
                *self.responses.items[i],
                items.a[i],
                items.b[i],
                items.c[i],
                "easy" if easy[i] else "hard",
            )
            for i in np.flatnonzero(easy | hard)
        ]
        roles = dict.fromkeys(task.references, "reference") | dict.fromkeys(task.targets, "target")
        self.found.abilities += [
            (*key, model, roles.get(model), fit.ability[m], fit.ability_se[m])
            for m, model in enumerate(self.responses.models)
        ]
        if fit.warning:
            self.found.notes.append(_about(*key, f"Treat the truth with care: {fit.warning}."))


def _periods(models: pl.DataFrame | None, logged: set[str], found: _Found) -> dict[str, str]:
    """Each model's half-year of release."""
    dates = [] if models is None else models.select("model", "release_date").drop_nulls().rows()
    periods = {model: period_of(day) for model, day in dates if model in logged}
    if not periods:
        raise InputError("[task] period needs a models table with a release_date for the logged models.")
    found.notes += note("Without a release date, so neither reference nor target", logged - set(periods))
    return periods


def _target_periods(settings: TaskSettings, periods: Mapping[str, str]) -> list[str]:
    if settings.period != "all":
        return [settings.period or ""]
    dated = sorted(set(periods.values()))
    # Nobody expects a task whose references would lie beyond the data, unless no other is left to explain.
    return [period for period in dated if dated[0] <= shift(period, -settings.distance) <= dated[-1]] or dated


def _capabilities(rated: list[dict[str, Any]], domain: str) -> Known:
    """A row for this domain wins over one that names no domain."""
    rows = [row for row in rated if not row["domain"]] + [row for row in rated if row["domain"] == domain]
    return {row["model"]: (row["capability"], row["capability_se"] or 0.0) for row in rows}


def _require_models(references: list[str], references_are: str, targets: list[str], target_is: str) -> None:
    if not targets:
        raise NotComputableError(f"There are no targets: no model {target_is}.")
    if len(references) < TOP:
        raise NotComputableError(
            f"A task needs {TOP} references, and {len(references)} {references_are}. "
            "Add more such models to the logs and the models table."
        )


def _about(domain: str, period: str, text: str) -> str:
    """The text, led by the name of the task it concerns."""
    return ": ".join(filter(None, [f"{domain} {period}".strip(), text]))
