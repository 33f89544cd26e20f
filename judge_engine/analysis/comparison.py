"""A new model against an old one in a finished run, and the gate that a regression fails."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import polars as pl

from judge_engine.analysis.attrition import Check, attrition
from judge_engine.analysis.differences import ITEMS_FOR_FOLDS, scales_of, side_by_side, verdicts
from judge_engine.analysis.meetings import Record, judged_meetings, record, scored_meetings
from judge_engine.errors import InputError, suggest
from judge_engine.runs.reader import Run
from judge_engine.runs.schema import FULL, JUDGMENTS, SCORES
from judge_engine.stats.differences import Differences, paired

LEVEL = 0.05
"""The one-sided level of the gate. A run with several differences shares it among them."""

Direction = Literal["higher", "lower"]
Unit = Literal["strength", "capability", "points", "share"]

_FLIPPED = {"better": "worse", "worse": "better"}
_UNDIRECTED = {"better": "higher", "worse": "lower"}


@dataclass(frozen=True, slots=True, kw_only=True)
class Difference:
    """The new model minus the old, in one domain or on one criterion."""

    about: dict[str, str]
    """As far as they apply: `domain, period, judge, criterion, label`."""
    unit: Unit
    better: Direction | None
    """None for a rubric whose direction was not given."""
    difference: float
    low: float | None
    high: float | None
    chance_better: float | None
    verdict: Literal["better", "worse", "higher", "lower", "tie", "unsettled"]
    items: int
    more_items: float | None
    """How many would settle it: infinite if no number would, None if the run cannot tell."""
    record: Record
    """Oriented like `difference`, whichever direction is better."""
    worse: bool
    """Whether the new model is worse by more than the margin."""
    outranked: bool = False
    """Whether, beside a prediction, the judge's own rankings or estimates clearly favour the old model."""
    chance_preferred: float | None = None
    """Beside a prediction, the chance that the judge favours the new model, if the run can tell."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Comparison:
    new: str
    old: str
    margin: float
    differences: list[Difference]
    checks: list[Check]
    notes: list[str]

    @property
    def worse(self) -> bool:
        """Whether the gate fails."""
        judged = any(each.worse or each.outranked for each in self.differences)
        return judged or any(check.worse for check in self.checks)

    @property
    def undirected(self) -> list[Difference]:
        """Clear changes on a rubric that may be regressions, since nobody said which way is better."""
        directed = {each.about.get("criterion") for each in self.differences if each.better}
        changed = [each for each in self.differences if each.verdict in _UNDIRECTED.values()]
        return [each for each in changed if each.about.get("criterion") not in directed]


@dataclass(frozen=True, slots=True)
class _Measure:
    about: dict[str, str]
    unit: Unit
    found: Differences
    meetings: pl.DataFrame
    preference: Differences | None = None
    """Beside a prediction, the difference in strength or in the judge's estimates."""


def compare_models(
    run: Run, new: str, old: str, margin: float, better: Mapping[str, Direction]
) -> Comparison:
    """`better` gives a rubric's direction by criterion, label or `criterion.label`, and under "" for all."""
    measures, notes = [], []
    for measure in (_scored if (run.path / SCORES).exists() else _judged)(run, new, old):
        if np.isfinite(measure.found.value[0]):
            measures.append(measure)
        else:
            where = " ".join(filter(None, measure.about.values()))
            notes.append(f"No judgment puts the two on one scale{f' for {where}' * bool(where)}.")
    directions = _directions(run, measures, better)
    level = LEVEL / max(sum(map(bool, directions)), 1)
    found = [_tested(*each, margin, level) for each in zip(measures, directions, strict=True)]

    if any(each.unit == "capability" and each.chance_preferred is None for each in found):
        notes.append(
            "Only a large difference can show in this run. The judge's own preference is tested too where it "
            f"read lists, or whole portfolios on {ITEMS_FOR_FOLDS} items or more."
        )

    if _is_weak(run, (new, old)):
        notes.append("The references do not confirm that this run's evidence tracks capability.")

    if (attempts := run.table("attempts")) is None:
        checks = []
        notes.append(
            "Accuracy and missing attempts were not checked: an earlier release wrote this folder, without "
            "them. Run its study again to add them. The cache makes that free."
        )
    else:
        checks = attrition(attempts, new, old)
        if "accuracy" not in {check.name for check in checks}:
            notes.append("Accuracy was not checked: on no item do the logs give an outcome for both models.")
    return Comparison(new=new, old=old, margin=margin, differences=found, checks=checks, notes=notes)


def _is_weak(run: Run, models: Collection[str]) -> bool:
    if (answer := run.table("answer")) is None:
        return False
    own = answer.filter(pl.col("model").is_in(models), role="target")
    return bool(own["flag"].str.contains("weak_signal").any())


def _judged(run: Run, new: str, old: str) -> Iterator[_Measure]:
    for about, estimates in scales_of(run, among=(new, old)):
        found = estimates.between([(new, old)])
        shown = side_by_side(run.scan(JUDGMENTS), about["domain"], about["period"]).collect()
        if estimates.judged:
            preference = estimates.judged.between([(new, old)])
            yield _Measure(about, "capability", found, judged_meetings(shown, new, old), preference)
        else:
            yield _Measure(
                about, "strength", found, judged_meetings(shown.filter(judge=about["judge"]), new, old)
            )


def _scored(run: Run, new: str, old: str) -> Iterator[_Measure]:
    """Attempts, repeats and judges are averaged within each item."""
    usable = pl.col("failure").is_null() & pl.any_horizontal(pl.col("score", "label").is_not_null())
    scores = run.scan(SCORES).filter(usable, pl.col("model").is_in([new, old]), variant=FULL).collect()
    for (criterion,), own in scores.group_by("criterion", maintain_order=True):
        values: dict[str, pl.Expr] = {"": pl.col("score")}
        if own["score"].has_nulls():
            values = {
                label: (pl.col("label") == label).cast(pl.Float64) for label in own["label"].unique().sort()
            }
        unit: Unit = "share" if own["label"].count() else "points"
        # The finest step between two scores, as a scale from 0 to 1 may be answered in tenths.
        step = own["score"].unique().sort().diff().drop_nulls().to_numpy().min(initial=1)
        for label, value in values.items():
            meetings = scored_meetings(own.with_columns(value=value), new, old)
            about = {"criterion": str(criterion), "label": label}
            yield _Measure(about, unit, paired(meetings["lead"].to_numpy(), step), meetings)


def _directions(
    run: Run, measures: list[_Measure], better: Mapping[str, Direction]
) -> list[Direction | None]:
    if not run.manifest.study["rubric"]:
        if better:
            raise InputError(f"--better is for a rubric, and {run.path} has none. Leave it out.")
        return ["higher"] * len(measures)
    names = []
    for measure in measures:
        criterion, label = (measure.about.get(key, "") for key in ("criterion", "label"))
        names.append([f"{criterion}.{label}", label] if label else [criterion, ""])
    known = {name for own in names for name in own}
    for name in better.keys() - known if measures else ():
        what = f"names {name!r}, which this run does not score" if name else "needs the name of a label"
        raise InputError(f"--better {what}. {suggest(name, known - {''})}")
    return [next((better[name] for name in own if name in better), None) for own in names]


def _tested(measure: _Measure, better: Direction | None, margin: float, level: float) -> Difference:
    row = verdicts(measure.found).row(0, named=True)
    if better is None:
        row |= {"verdict": _UNDIRECTED.get(row["verdict"], row["verdict"]), "chance_better": None}
    elif better == "lower":
        row["verdict"] = _FLIPPED.get(row["verdict"], row["verdict"])
        row["chance_better"] = None if row["chance_better"] is None else 1 - row["chance_better"]
    gain = replace(measure.found, value=-measure.found.value) if better == "lower" else measure.found
    # A prediction also doubts that the judge's taste is capability, so it would let most regressions by.
    # Yet where it puts the new model ahead, that taste is outweighed by what else is known.
    preferred = float(measure.preference.chance_above()[0]) if measure.preference else np.nan
    return Difference(
        about=measure.about,
        unit=measure.unit,
        better=better,
        **row,
        record=record(measure.meetings),
        worse=bool(better and gain.chance_above(-margin)[0] < level),
        outranked=margin == 0 and preferred < level and row["difference"] < 0,
        chance_preferred=None if np.isnan(preferred) else preferred,
    )
