"""The answer of the Score job."""

from collections.abc import Iterator
from typing import Any

import polars as pl

from judge_engine.analysis.frames import interval
from judge_engine.reporting import plots, validation
from judge_engine.reporting.claims import Claim, decide, most_telling
from judge_engine.reporting.links import link, links
from judge_engine.reporting.notices import stopped_early
from judge_engine.reporting.outline import (
    Answer,
    Part,
    Section,
    chart,
    estimate,
    fold,
    model_links,
    section,
    table,
    tested,
)
from judge_engine.reporting.reliability import reliability
from judge_engine.reporting.wording import SIGNIFICANT, VIEW, count, digits, number, question, with_interval
from judge_engine.runs.reader import Run
from judge_engine.runs.schema import FULL, PANEL
from judge_engine.stats.findings import Finding

_MEANS = {
    **estimate("mean", "Mean", SIGNIFICANT, prefix=""),
    "n": "Transcripts",
    "items": "Items",
    "failed": "Failed",
}
_NO_VALUE = "(none)"
_AGREEMENT = {"n": "Transcripts", **estimate("exact", "Same verdict", ".0%"), **estimate("alpha", "Alpha")}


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
    changes, ablations = _ablations(run, means, judge)
    return Answer([*claims, *changes], figures, [*sections, _trusted(run, judge), ablations, _agreement(run)])


def corrections(run: Run, name: str = "corrected_means") -> pl.DataFrame | None:
    """The rows with a figure. An old folder, without `validation`, took any labels for random."""
    rows = run.table(name) if "validation" in run.tables else None
    return rows.drop_nulls("mean") if rows is not None and rows["mean"].count() else None


def _labelled_only(run: Run) -> Answer | None:
    """A folder of `validate` has no means."""
    if (checked := run.table("validation")) is None:
        return None
    names = checked["criterion"].unique(maintain_order=True)
    claims = [each for name in names for each in _checks(run, name, f"{name}: " * (len(names) > 1))]
    return Answer(["Only the labelled transcripts were judged.", *claims], [], [_trusted(run, "")])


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
        fold("Every model's figures", table(rows, model="Model", **_MEANS)),
        *_slices(own("score_means_by"), corrections(run, "corrected_means_by"), asked, prefix),
        fold("By benchmark", table(own("score_means_by_benchmark"), benchmark="Benchmark", **_MEANS)),
        fold("By judge", plot("Scores by judge", by_judge, "judge"), table(by_judge, **_MEANS))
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
            table(whole, value=field, **_MEANS, **estimate("corrected", "Corrected", SIGNIFICANT)),
            fold("For each model", table(by_model, value=field, **_MEANS))
            if by_model["model"].n_unique() > 1
            else None,
        )


def _by_label(points: pl.DataFrame, labels: list[str]) -> pl.DataFrame:
    """Labels in the rubric's order, and models by their share of the first."""
    first = pl.col("value").filter(series=labels[0]).sum().over("name")
    return points.cast({"series": pl.Enum(labels)}).sort(-first, "name", "series")


def _ablations(run: Run, means: pl.DataFrame, judge: str) -> tuple[list[Claim], Section | None]:
    if (rows := run.table("score_ablations")) is None or stopped_early(run.summary):
        return [], None
    setup = ["variant", "judge", "criterion"]
    rows = rows.join(means.group_by(setup).agg(pl.col("items").max()), on=setup, maintain_order="left")
    judges = rows.sort(pl.col("judge") != judge, maintain_order=True).partition_by("judge")
    found = [view_findings(own) for own in judges]
    rows = pl.concat(map(tested, judges, found))
    charts = []
    for own in rows.partition_by("criterion"):
        name = pl.concat_str(VIEW, "label", separator=": ", ignore_nulls=True)
        points = plots.points(own.with_columns(name=name), "name", "difference", series="judge")
        criterion = own["criterion"][0]
        plot = plots.intervals(points, f"{criterion}: change in the mean", rule=0)
        charts.append(chart(f"Ablations {criterion}", plot))
    changes = table(rows, variant="Variant", n="Transcripts", **estimate("difference", "Change", SIGNIFICANT))
    claims = most_telling(map(_change, judges[0].with_columns(VIEW).to_dicts(), found[0]))
    return claims, section(
        "Ablations",
        "Which part of a transcript drives its score? Each mark is the change from the full text, on the "
        "same transcripts. A line that crosses zero shows no clear effect.",
        *charts,
        fold("Changes, and each model's mean in each view", changes, table(means, **_MEANS)),
    )


def view_findings(changes: pl.DataFrame) -> list[Finding]:
    return [
        Finding(
            estimate=interval(row, "difference"),
            test="Paired t-test",
            against="the full text",
            n=row["items"],
            unit="item",
            among=changes.height,
        )
        for row in changes.to_dicts()
    ]


def _change(row: dict[str, Any], finding: Finding) -> Claim:
    what = f"share of “{row['label']}”" if row["label"] else "mean"
    size = number(abs(row["difference"]), "#.2g")
    above, below = (
        f"In the view “{row['view']}”, the {what} for {row['criterion']} is clearly {side}, by {size}."
        for side in ("higher", "lower")
    )
    return decide(
        "score_ablation",
        finding,
        whether="any part of a transcript drives the scores",
        above=above,
        below=below,
        unclear="No change to the text clearly moved a mean score.",
        tone="answer",
        link=link(row),
    )


def _trusted(run: Run, judge: str) -> Section | None:
    if (agreement := run.table("trusted_agreement")) is None:
        return None
    priced = agreement["cost_usd"].sum() and not agreement["cost_usd"].has_nulls()
    setup = pl.concat_str("judge", "variant", "criterion", separator=", ").alias("setup")
    costs = plots.points(
        agreement.with_columns(setup),
        "setup",
        "alpha",
        cost="cost_usd" if priced else "chars",
        series="judge",
    )
    unit = "Cost in dollars" if priced else "Characters read"
    return section(
        "Against trusted labels",
        "Some transcripts have labels that you trust. Precision is the share of the judge's flags that are "
        "right, and recall the share of true cases that it flags. "
        "Alpha is 1 at perfect agreement and 0 at chance.",
        *_validation(run),
        *_corrected(run, judge),
        fold("Agreement, without weights", table(agreement, judge="Judge", **_AGREEMENT)),
        chart("Agreement against cost", plots.against_cost(costs, unit, "Agreement (alpha)", log=False))
        if agreement.n_unique(["judge", "variant"]) > 1
        else None,
    )


def _validation(run: Run) -> Iterator[Part | None]:
    checked, confusion = run.table("validation"), run.table("confusion")
    if checked is not None:
        yield _whole_table(validation.figures(checked))
    for rows in [] if confusion is None else confusion.partition_by("criterion"):
        yield fold(f"Labels against verdicts: {rows['criterion'][0]}", _whole_table(validation.crossed(rows)))


def _whole_table(rows: pl.DataFrame) -> Part | None:
    return table(rows, **{name: name for name in rows.columns})


def _corrected(run: Run, judge: str) -> Iterator[Part | None]:
    if (corrected := corrections(run)) is None:
        return
    corrected = corrected.filter(judge=judge).sort(pl.col("model").is_not_null(), -pl.col("judged"))
    corrected = corrected.with_columns(links(corrected), pl.col("model").fill_null("All models"))
    for rows in corrected.filter(pl.col("label").is_null()).partition_by("criterion"):
        fixed = plots.points(rows, "model", "mean", prefix="", series=pl.lit("Corrected"))
        judged = rows.select(name="model", value="judged", series=pl.lit("The judge alone"))
        both = pl.concat([fixed, judged], how="diagonal")
        name = rows["criterion"][0]
        yield chart(f"Corrected {name}", plots.intervals(both, f"Mean {name}"))
    yield fold(
        "Corrected means",
        table(
            corrected,
            judged=("The judge alone", SIGNIFICANT),
            **estimate("mean", "Corrected", SIGNIFICANT, prefix=""),
            **estimate("trusted", "Labels alone", SIGNIFICANT),
            labelled="Labels",
        ),
    )


def _agreement(run: Run) -> Section | None:
    if (rows := run.table("score_agreement")) is None:
        return None
    other = pl.when(pl.col("other") == pl.col("judge")).then(pl.lit("its own repeats")).otherwise("other")
    rows, columns = rows.with_columns(other=other), {"judge": "Judge", "other": "With", **_AGREEMENT}
    return section(
        "Agreement",
        "Do judges, or repeats of one judge, give the same verdict? Alpha is 1 if always and 0 at chance.",
        table(rows.filter(variant=FULL), **columns),
        fold(
            "In the other variants",
            table(rows.filter(pl.col("variant") != FULL), variant="Variant", **columns),
        ),
    )
