"""What a protocol returns, and the ways of getting there that protocols share."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import compress

import numpy as np
import polars as pl

from judge_engine.errors import NotComputableError
from judge_engine.stats.arrays import Floats, Mask
from judge_engine.stats.calibration import Signal, calibrate
from judge_engine.stats.significance import correlation_p
from judge_engine.tasks.task import Task

Flags = dict[str, Mask]
"""For each flag, the models that get it."""

MIN_REFERENCES = 3
"""Two fix a line and a third tests it."""
TRACKING = 0.9
"""A signal less likely than this to rise with capability is reported as weak."""
LUCK = 0.05
"""So is one that a useless signal would match more often than this: with few references the prior decides."""
PRIOR_DOF = 4
"""The priors of the calibration know about as much of a signal's scatter as this many references."""


@dataclass(frozen=True, slots=True)
class Predictive:
    """A Student-t distribution for each of `task.models`. A reference's is made from the other references."""

    prediction: Floats
    """NaN where there is none."""
    scale: Floats
    dof: float
    flags: Flags = field(default_factory=dict)
    notes: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Reading:
    """What one kind of evidence says about `task.models`, before it is put on the scale of capability."""

    signals: Sequence[Signal]
    flags: Flags = field(default_factory=dict)
    notes: tuple[str, ...] = ()


def flag_column(flags: Flags) -> pl.Series:
    """Each model's flags joined by "; ", or null."""
    rows = np.column_stack(list(flags.values())).tolist()
    return pl.Series(["; ".join(compress(flags, row)) or None for row in rows], dtype=pl.String)


def require_references(count: int | np.integer, having: str) -> None:
    if count < MIN_REFERENCES:
        raise NotComputableError(
            f"Predicting needs at least {MIN_REFERENCES} references with {having}, and there "
            f"{'is' if count == 1 else 'are'} {count}. Add references, or choose another protocol."
        )


def calibrated(task: Task, *readings: Reading) -> Predictive:
    """The posterior of capability given every signal. A model that has none of them gets no prediction."""
    references, size = len(task.references), len(task.models)
    signals = [signal for reading in readings for signal in reading.signals]
    capability_se = np.array(task.capability_se or [0.0] * references)
    posterior = calibrate(signals, np.array(task.capability), capability_se, size)

    notes = [note for reading in readings for note in reading.notes]
    seen, tracked, above, below, spanned = np.zeros((5, size), np.bool_)
    varying = any(_varies(signal, references) for signal in signals)
    for signal, tracking in zip(signals, posterior.tracking, strict=True):
        has = ~np.isnan(signal.value)
        known = signal.value[:references][has[:references]]
        low, high = (known.min() - 1e-9, known.max() + 1e-9) if len(known) else (-np.inf, np.inf)
        # Beside a signal that has weight, one that has none is no evidence of a model.
        if not varying or _varies(signal, references):
            seen |= has
            above |= signal.value > high
            below |= signal.value < low
        luck = correlation_p(known, np.array(task.capability)[has[:references]])
        if tracking >= TRACKING and luck <= LUCK:
            tracked |= has
            spanned |= (low <= signal.value) & (signal.value <= high)
        else:
            notes.append(_weak_note(signal, references, tracking))
    flags = {
        "above_references": above & ~spanned,
        "below_references": below & ~spanned,
        "weak_signal": seen & ~tracked,
    }
    for reading in readings:
        flags |= {name: marked | flags.get(name, np.False_) for name, marked in reading.flags.items()}
    prediction = np.where(seen | (not readings), posterior.mean, np.nan)
    dof = references - 2 + PRIOR_DOF
    return Predictive(prediction, posterior.sd * np.sqrt(1 - 2 / dof), dof, flags, tuple(notes))


def _varies(signal: Signal, references: int) -> bool:
    known = signal.value[:references]
    return len(set(known[~np.isnan(known)].round(9))) > 1


def _weak_note(signal: Signal, references: int, tracking: float) -> str:
    name = signal.name
    if not _varies(signal, references):
        return f"The {name} signal carries no weight: no two references differ in it."
    if tracking >= TRACKING:
        return (
            f"The {name} signal rises with the references' capability, but so few could line up by chance. "
            "The predictions rely on it unconfirmed: add references."
        )
    return (
        f"The {name} signal does not clearly track the references' capability. "
        "Predictions move toward the baseline, and their intervals widen."
    )


def around(prediction: Floats, posterior: Predictive) -> Predictive:
    """Another estimator's predictions, each with the error that the posterior expects of it.

    That error is √(variance + bias²), so it grows where a regression shrinks or extrapolates too far.
    """
    return replace(
        posterior, prediction=prediction, scale=np.hypot(posterior.scale, prediction - posterior.prediction)
    )


def with_lomo_scale(task: Task, prediction: Floats, notes: tuple[str, ...] = ()) -> Predictive:
    """The published interval: Student-t with n − 1 degrees of freedom, scaled by the leave-one-out error."""
    errors = prediction[: len(task.references)] - task.capability
    errors = errors[~np.isnan(errors)]
    require_references(len(errors), "judgments against other references")
    return Predictive(
        prediction, np.full(len(prediction), np.sqrt(np.mean(errors**2))), len(errors) - 1, {}, notes
    )
