"""The answer of the Score job."""

from collections.abc import Iterator
from typing import Any

import polars as pl

from judge_engine.analysis.frames import interval
from judge_engine.reporting import plots, validation
from judge_engine.reporting.claims import Claim, decide
from judge_engine.reporting.links import link
from judge_engine.reporting.outline import (
    MEANS,
    Answer,
    Part,
    Section,
    chart,
    estimate,
    fold,
    model_links,
    section,
    table,
)
from judge_engine.reporting.reliability import agreement, reliability
from judge_engine.reporting.score_ablations import score_ablations
from judge_engine.reporting.trusted import against_labels, corrections
from judge_engine.reporting.wording import SIGNIFICANT, count, digits, question, with_interval
from judge_engine.runs.reader import Run
from judge_engine.runs.schema import FULL, PANEL
from judge_engine.stats.findings import Finding

_NO_VALUE = "(none)"


def scores(run: Run) -> Answer | None:
    means = run.table("score_means")
    if means is None or not means.filter(variant=FULL)["mean"].count():
        return _labelled_only(run)
    judge = answering(means)
    full = means.filter(variant=FULL, judge=judge)
    rubric, corrected = run.manifest.study["rubric"], corrections(run)
    claims, sections = [], []
    for rows in full.drop_nulls("mean").partition_by("criterion"):
        name = rows["criterion"][0]
        asked = rubric["criteria"].get(name, rubric)
        prefix = f"{name}: " if rubric["criteria"] else ""
        whole = None
        if corrected is not None:
            whole = corrected.filter(pl.col("model").is_null(), judge=judge, criterion=name)
        form = _form(rows, asked)
        address = link(variant=FULL, criterion=name if prefix else None)
        answer = Claim("score", prefix + _verdict(rows, asked, form), tone="answer", link=address)
        answer = with_gap(answer, run.table("score_differences"), rows, among=full["criterion"].n_unique())
        claims += [answer, *_correction(whole, form), *_checks(run, name, prefix)]
        sections.append(_criterion(run, means.filter(criterion=name), rows, asked, prefix))
    transcripts = full.unique(["model", "criterion"]).group_by("criterion").agg(pl.col("n").sum())["n"].max()
    figures = [
        ("Transcripts scored", format(transcripts, ","), f"of {count(full['model'].n_unique(), 'model')}")
    ]
    changes, ablations = score_ablations(run, means, judge)
    return Answer(
        [*claims, *changes], figures, [*sections, against_labels(run, judge), ablations, agreement(run)]
    )


def _labelled_only(run: Run) -> Answer | None:
    """A folder of `validate` has no means."""
    if (checked := run.table("validation")) is None:
        return None
    names = checked["criterion"].unique(maintain_order=True)
    claims = [each for name in names for each in _checks(run, name, f"{name}: " * (len(names) > 1))]
    return Answer(["Only the labelled transcripts were judged.", *claims], [], [against_labels(run, "")])


def _checks(run: Run, criterion: str, prefix: str) -> list[Claim]:
    checked = run.table("validation")
    if checked is None:
        return reliability(run, criterion, prefix)
    own = checked.filter(criterion=criterion)
    # Agreement takes no weights, and a sample is full of hard cases.
    others = reliability(run, criterion, prefix, with_labels="sample" not in own["labels"])
    return [*validation.judged_by_labels(own, prefix), *others]


def answering(means: pl.DataFrame) -> str:
    """The judge whose scores are the answer: the only one, or else the panel."""
    judges = means["judge"].unique()
    return PANEL if len(judges) > 1 else str(judges[0])


def _form(rows: pl.DataFrame, asked: dict[str, Any]) -> str:
    """Digits enough for the scale and, of shares, for the largest: 0.4% is not 0%."""
    return digits(asked["scale"]) if asked["scale"] else digits([0, *rows["mean"]], percent=True)


def _measure(asked: dict[str, Any]) -> str:
    if asked["scale"]:
        return "Mean score, from {:g} to {:g}".format(*asked["scale"])
    return "Share of transcripts" if set(asked["labels"] or ()) - {"yes", "no"} else "Share answered yes"


def _verdict(rows: pl.DataFrame, asked: dict[str, Any], form: str) -> str:
    if rows["label"].count():
        shares = rows.group_by("label").agg(share=(pl.col("mean") * pl.col("n")).sum() / pl.col("n").sum())
        label, share = shares.sort("share", "label").row(-1)
        return f"The most common label is “{label}”, on {share:.0%} of the transcripts."
    ranked = rows.sort("mean", "model").select("model", "mean", "low", "high").rows()
    lowest, highest = (
        f"{with_interval(mean, low, high, form)} for {model}"
        for model, mean, low, high in (ranked[0], ranked[-1])
    )
    what = "mean score" if asked["scale"] else "share of yes"
    scale = ", on a scale from {:g} to {:g}".format(*asked["scale"]) if asked["scale"] else ""
    if len(ranked) == 1:
        return f"The judge's {what} is {highest}{scale}."
    return f"The judge's {what} runs from {lowest} to {highest}{scale}."


def with_gap(answer: Claim, differences: pl.DataFrame | None, rows: pl.DataFrame, *, among: int) -> Claim:
    """Say whether the lowest and the highest model really differ. Some two always lie furthest apart."""
    if differences is None or rows["label"].count() or rows.height < 2:
        return answer
    ends = rows.sort("mean", "model")["model"].gather([0, -1]).sort()
    own = {name: rows[name][0] for name in ("variant", "judge", "criterion")}
    if (pair := differences.filter(**own, model=ends[0], other=ends[1])).is_empty():
        return answer
    row = pair.row(0, named=True)
    finding = Finding(
        estimate=interval({"difference": row["difference"], "p": row["p_holm"]}, "difference", prefix=""),
        test="Paired t-test (Holm's, over all pairs)",
        against="no difference",
        n=row["items"],
        unit="item",
        among=among,
    )
    clear = "Those two clearly differ."
    gap = decide(
        "gap", finding, whether="they differ", above=clear, below=clear, unclear="That gap could be chance."
    )
    return Claim(gap.kind, f"{answer.words} {gap.words}", finding, answer.tone, answer.link)


def _correction(rows: pl.DataFrame | None, form: str) -> list[Claim]:
    """Of named labels, the one that the judge gives most."""
    if rows is None or not rows["mean"].count():
        return []
    whole = rows.drop_nulls("mean").sort("judged", "label").row(-1, named=True)
    judged = "" if whole["label"] else f"Over all transcripts the judge gives {whole['judged']:{form}}. "
    corrected = with_interval(whole["mean"], whole["low"], whole["high"], form)
    return [
        Claim(
            "corrected",
            f"{judged}Corrected by {count(whole['labelled'], 'trusted label')}, that is {corrected}.",
            tone="answer",
        )
    ]


def _criterion(
    run: Run, every: pl.DataFrame, rows: pl.DataFrame, asked: dict[str, Any], prefix: str
) -> Section | None:
    name, judge, form = rows["criterion"][0], rows["judge"][0], plots.PLAIN if asked["scale"] else "%"

    def plot(title: str, means: pl.DataFrame, series: str) -> Part | None:
        if rows["label"].count() and series != "label":
            return None
        order = means.sort(-pl.col("mean").mean().over("model"), "model", series, nulls_last=True)
        points = plots.points(order, "model", "mean", prefix="", series=series)
        drawn = (
            plots.bars(_by_label(points, asked["labels"]), _measure(asked), form)
            if rows["label"].count()
            else plots.intervals(points, _measure(asked), form=form)
        )
        return chart(prefix + title, drawn)

    def own(table_name: str) -> pl.DataFrame | None:
        found = run.table(table_name)
        return None if found is None else found.filter(variant=FULL, judge=judge, criterion=name)

    by_judge = every.filter(variant=FULL)
    differences = own("score_differences")
    return section(
        f"Scores: {name}" if prefix else "Scores",
        question(asked["prompt"])
        + ("These are the means of all the judges. " if every["judge"].n_unique() > 1 else "")
        + ("" if rows["label"].count() else "Each line is a 95% interval. ")
        + "A failed judgment enters no mean."
        + " These are the judge's own scores, before your labels correct them."
        * (corrections(run) is not None),
        plot("Scores by model", rows, "label"),
        model_links("Read the judgments of", rows.drop("label")),
        fold("Every model's figures", table(rows, model="Model", **MEANS)),
        *_slices(own("score_means_by"), corrections(run, "corrected_means_by"), asked, prefix),
        fold("By benchmark", table(own("score_means_by_benchmark"), benchmark="Benchmark", **MEANS)),
        fold("By judge", plot("Scores by judge", by_judge, "judge"), table(by_judge, **MEANS))
        if by_judge["judge"].n_unique() > 1
        else None,
        section(
            "Differences between models",
            "Each pair is compared on shared items. The adjusted p allows for testing every pair.",
            table(
                None if differences is None else differences.sort("p", nulls_last=True),
                model="Model",
                other="Minus",
                **estimate("difference", "Difference", SIGNIFICANT, prefix=""),
                p_holm=("Adjusted p", ".3f"),
                items="Items",
            ),
            folded=True,
        ),
    )


def sliced(means: pl.DataFrame, corrected: pl.DataFrame | None) -> pl.DataFrame:
    """Each slice's mean over all models, beside any `corrected` one."""
    rows = means.filter(pl.col("model").is_null()).drop("model")
    if corrected is not None:
        keys = ["judge", "criterion", "by", "value", "label"]
        fixed = corrected.select(*keys, corrected="mean", corrected_low="low", corrected_high="high")
        rows = rows.join(fixed, on=keys, how="left", nulls_equal=True, maintain_order="left")
    return rows.with_columns(pl.col("value").fill_null(_NO_VALUE))


def _slices(
    means: pl.DataFrame | None, corrected: pl.DataFrame | None, asked: dict[str, Any], prefix: str
) -> Iterator[Section | None]:
    for rows in [] if means is None else means.partition_by("by"):
        field, whole = rows["by"][0], sliced(rows, corrected)
        by_model = rows.drop_nulls("model").with_columns(pl.col("value").fill_null(_NO_VALUE))
        points = plots.points(whole.rename({"value": "slice"}), "slice", "mean", prefix="", series="label")
        plot = plots.intervals(points, _measure(asked), form=plots.PLAIN if asked["scale"] else "%")
        yield section(
            f"By {field}",
            "Over all models. Slices may differ in their models and items too.",
            chart(f"{prefix}Scores by {field}", plot),
            table(whole, value=field, **MEANS, **estimate("corrected", "Corrected", SIGNIFICANT)),
            fold("For each model", table(by_model, value=field, **MEANS))
            if by_model["model"].n_unique() > 1
            else None,
        )


def _by_label(points: pl.DataFrame, labels: list[str]) -> pl.DataFrame:
    """Labels in the rubric's order, and models by their share of the first."""
    first = pl.col("value").filter(series=labels[0]).sum().over("name")
    return points.cast({"series": pl.Enum(labels)}).sort(-first, "name", "series")
