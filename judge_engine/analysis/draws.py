"""How the labelled transcripts were picked. Only labels that were drawn at random speak for the rest.

A draw has a row for every transcript of a run, with its `stratum` and its `position` in the order.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from hashlib import sha256
from typing import Literal

import numpy as np
import polars as pl

from judge_engine.analysis.scores import TRANSCRIPT, Scores
from judge_engine.analysis.trusted import Trusted
from judge_engine.judging.questions import Criterion
from judge_engine.runs.reader import Run
from judge_engine.runs.schema import DRAW, FULL
from judge_engine.stats.stratified import chance_if_random, positions

Kind = Literal["sample", "random", "chosen"]

MIN_LABELS = 20
"""Fewer correct no mean."""
_MIN_LABELLED_SHARE = 0.9
"""Of a sample, as far as it was labelled. With more gaps, the rest are as good as chosen."""
_RARE = 1 / 3
_MAX_RARE_STRATA = 3
_NOT_RANDOM = 0.01
"""Labels that are truly random are refused at most this often."""


@dataclass(frozen=True, eq=False)
class Basis:
    kinds: dict[str, Kind]
    """For each criterion that has labels."""
    drawn: pl.DataFrame
    """The labels that speak for the rest, each with its `weight`. One that was skipped is null."""
    strata: pl.DataFrame | None = None
    """The draw, if they come from one."""
    notes: Sequence[str] = ()


def draw(scores: pl.DataFrame, criteria: Sequence[Criterion], seed: str) -> pl.DataFrame:
    """Strata are the rarest verdicts of any judge, and the rest. A scale counts as three verdicts."""
    full = scores.filter(variant=FULL)
    everyone = full.select(TRANSCRIPT).unique().sort(TRANSCRIPT)
    low, high = (
        pl.col("criterion").replace_strict(
            {each.name: float((each.scale or (0, 1))[end]) for each in criteria}
        )
        for end in (0, 1)
    )
    third = (3 * (pl.col("score") - low) / (high - low)).floor().clip(0, 2).cast(pl.String)
    given = full.select(*TRANSCRIPT, "criterion", verdict=pl.coalesce("label", third)).drop_nulls().unique()
    rare = (
        given.group_by("criterion", "verdict")
        .len()
        .filter(pl.col("len") < _RARE * everyone.height)
        .sort("len", "criterion", "verdict")
        .with_columns(stratum=pl.int_range(1, pl.len() + 1).clip(upper_bound=_MAX_RARE_STRATA))
    )
    rarest = given.join(rare, on=["criterion", "verdict"]).group_by(TRANSCRIPT).agg(pl.col("stratum").min())
    stratum = everyone.join(rarest, on=TRANSCRIPT, how="left", maintain_order="left")["stratum"].fill_null(0)
    # A transcript keeps its lot when others join the run, so a new draw reuses many of the labels.
    hashes = b"".join(sha256(f"{seed}{name}".encode()).digest()[:8] for name in everyone.iter_rows())
    lots = np.frombuffer(hashes, ">u8") / 2.0**64
    return everyone.with_columns(stratum, position=positions(stratum.to_numpy(), lots))


def covers(order: pl.DataFrame, scores: pl.DataFrame) -> bool:
    """Whether each scored transcript had its chance to be drawn."""
    return scores.filter(variant=FULL).join(order, on=TRANSCRIPT, how="anti").is_empty()


def basis_of(trusted: Trusted, scores: pl.DataFrame, *, of_all: bool) -> Basis:
    """A sample's labels if there are any; else all, if they are declared random and look it; else none.

    `of_all` says that `scores` are those of the whole study, and not only of the labelled transcripts.
    """
    labels = trusted.labels
    kinds: dict[str, Kind] = dict.fromkeys(labels["criterion"].unique(), "chosen")
    evenly = labels.with_columns(weight=1.0)
    orders = [Run(each).scan(DRAW).collect() for each in trusted.folders if (each / DRAW).is_file()]
    samples = [(_labelled_part(order, labels), order) for order in orders]
    note = ""
    for drawn, order in sorted(samples, key=lambda each: -each[0].height):
        if drawn.is_empty():
            note = note or (
                f"A sample counts once its first {MIN_LABELS} transcripts or more are labelled, in order and "
                f"with at most {1 - _MIN_LABELLED_SHARE:.0%} skipped. These labels fall short of that."
            )
        elif of_all and not covers(order, scores):
            note = "The run has transcripts that the sample was not drawn from. Run `sample` on this folder."
        else:
            kinds |= dict.fromkeys(drawn["criterion"].unique(), "sample")
            return Basis(kinds, drawn, order, list(_left_out(drawn, labels)))
    if trusted.from_sample and not orders:
        note = (
            "The sample that these labels came from is gone. Put its run folder in their drawn_from column."
        )
    if trusted.declared_random and not trusted.from_sample:
        note = _against_random(Scores(scores).beside_labels(evenly)) if of_all else ""
        if not note:
            few = any(size < MIN_LABELS for size in labels["criterion"].unique_counts())
            notes = [f"It takes {MIN_LABELS} labels to correct a mean."] * few
            return Basis(dict.fromkeys(kinds, "random"), evenly, notes=notes)
    return Basis(kinds, evenly.clear(), notes=[note] if note else [])


def _labelled_part(order: pl.DataFrame, labels: pl.DataFrame) -> pl.DataFrame:
    """For each criterion, the start of the draw that is all but wholly labelled.

    It ends where the labels most outnumber the gaps, so a stray label further on does not make gaps of the
    transcripts before it.
    """
    so_far, position = pl.col("so_far"), pl.col("position")
    ends = (
        labels.join(order, on=TRANSCRIPT)
        .with_columns(so_far=position.rank().over("criterion").cast(pl.Int64))
        .filter(so_far >= MIN_LABELS, so_far >= _MIN_LABELLED_SHARE * position)
        .group_by("criterion")
        .agg(end=position.sort_by(position - 2 * so_far, position).first())
    )
    sized = order.with_columns(size=pl.len().over("stratum"))
    return (
        sized.join(ends, how="cross")
        .filter(position <= pl.col("end"))
        .select(*TRANSCRIPT, "criterion", weight=pl.col("size") / pl.len().over("criterion", "stratum"))
        .join(labels, on=["criterion", *TRANSCRIPT], how="left")
    )


def _left_out(drawn: pl.DataFrame, labels: pl.DataFrame) -> Iterator[str]:
    if skipped := drawn.filter(pl.col("score").is_null(), pl.col("label").is_null()).height:
        yield f"The sample lacks {skipped:,} of its labels. Corrected intervals allow for any answer there."
    if others := labels.height - drawn.height + skipped:
        yield f"{others:,} of the labels lie outside the sample, and enter no figure that rests on it."


def _against_random(values: pl.DataFrame) -> str:
    """What in the judges' own verdicts shows that the labelled transcripts are no even draw, if anything."""
    groups = values.sort("criterion", "judge", "label").partition_by("criterion", "judge", "label")
    for group in groups:
        judged, taken = group["value"].to_numpy(), group["weight"].is_not_null().to_numpy()
        if chance_if_random(judged, taken, group["item"].to_numpy()) * len(groups) < _NOT_RANDOM:
            what = " ".join(filter(None, group.select("criterion", "label").row(0)))
            return (
                f"Despite labels_are_random, the labelled transcripts are unlike the rest, so they correct "
                f"nothing. Judge {group['judge'][0]!r} gives {what} a mean of {judged[taken].mean():.3g} on "
                f"them and {judged.mean():.3g} on all, or spreads it otherwise."
            )
    return ""
