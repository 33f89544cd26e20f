"""How far predictions can be trusted: their error where the truth is known, beside simpler ways'."""

from dataclasses import replace
from math import sqrt

import polars as pl

from judge_engine.analysis.dependence import checked
from judge_engine.analysis.evaluation import TARGET, Contrast, contrast, coverage, evaluate
from judge_engine.reporting import plots, wording
from judge_engine.reporting.charts import BLUE, GREY, ORANGE, RED
from judge_engine.reporting.claims import Claim, Tone, decide
from judge_engine.reporting.links import link
from judge_engine.reporting.notices import stopped_early
from judge_engine.reporting.outline import (
    Answer,
    Column,
    Figure,
    Section,
    chart,
    fold,
    section,
    table,
    terms,
)
from judge_engine.reporting.wording import SIGNIFICANT, TASK, charted, count, listed, miss
from judge_engine.runs.reader import Run
from judge_engine.runs.schema import FULL, TABLES

_FREE = {
    "accuracy": "accuracy alone",
    "features": "counting features",
    "features_paper": "counting features",
    "time_trend": "the trend over release dates",
    "best_reference": "guessing the best reference's capability",
    "baseline": "guessing the references' mean",
}
"""The protocols that cost nothing."""
_VERDICTS = {
    "below": "Clearly better",
    "unclear": "Not clearly different",
    "above": "Clearly worse",
    "too_little": "Too few models",
}
_COLOURS = {_VERDICTS["below"]: BLUE, _VERDICTS["unclear"]: ORANGE, _VERDICTS["above"]: RED}
_ERRORS: dict[str, Column] = {
    "n": "Models",
    "mse": ("Mean squared error", SIGNIFICANT),
    "ratio": ("÷ baseline", ".2f"),
    "llr": ("Log-likelihood gain", ".2f"),
    "coverage": ("Inside interval", ".0%"),
    "width": ("Interval width", SIGNIFICANT),
}


def checked_fits(run: Run, *variants: str) -> pl.DataFrame:
    fits = run.scan(f"{TABLES}/fits.parquet").filter(pl.col("variant").is_in(variants)).collect()
    return checked(fits).drop_nulls("prediction")


def headline(run: Run) -> pl.Expr:
    return (pl.col("protocol") == run.manifest.headline) & (pl.col("judge") == run.manifest.headline_judge)


def checks(run: Run) -> Answer:
    """Every figure is taken on the tasks and models that the answer covers, so that like meets like."""
    every = checked_fits(run, FULL).with_columns(TASK)
    if (own := every.filter(headline(run))).is_empty():
        unknown = "No model of known capability could be predicted, so the error is unknown."
        return Answer([Claim("error", unknown, tone="warning")], [], [])
    fits = _covering(every, own)
    gain = contrast(own, fits.filter(protocol="baseline"), against=_FREE["baseline"])
    held, inside = coverage(own), own.filter(pl.col("truth").is_between("low", "high")).height
    so_far = " so far" * stopped_early(run.summary)
    claims = [_error(own, gain, so_far, everywhere=own["task"].n_unique() == every["task"].n_unique())]
    figures: list[Figure] = [(f"Typical miss{so_far}", miss(gain.mse), "root mean square, in capability")]
    yardstick = ""
    if run.manifest.headline_judge:
        free = best_free(own, fits)
        yardstick = free.finding.against
        claims += [_judge_adds(run, free, claims[0].tone), *_judge_alone(run, fits)]
        figures.append(("With no judge", miss(free.other_mse), yardstick))
    if run.manifest.headline != "baseline" and yardstick != _FREE["baseline"]:
        claims.append(_gain(gain))
        figures.append(("The baseline's miss", miss(gain.other_mse), _FREE["baseline"]))
    if held.verdict == "below":
        words = f"The intervals held only {held.estimate.value:.0%} of the time, so read them as too narrow."
        claims.append(Claim("coverage", words, held, "warning"))
    figures.append(("Inside the interval", f"{inside:,} of {own.height:,}", "predictions; the aim is 95%"))
    return Answer(claims, figures, [_against_truth(own), _protocols(run, fits)])


def standings(fits: pl.DataFrame) -> pl.DataFrame:
    """Each protocol's errors, best first, with its typical `miss` and its `verdict` against the baseline."""
    baseline = fits.filter(protocol="baseline")
    tested = [
        (*setup, _VERDICTS[found.verdict], found.adjusted.p)
        for setup, own in fits.filter(pl.col("protocol") != "baseline").group_by("judge", "protocol")
        for found in [contrast(own, baseline, against=_FREE["baseline"]).finding]
    ]
    schema = {"judge": pl.String, "protocol": pl.String, "verdict": pl.String, "p": pl.Float64}
    return (
        evaluate(fits, ["judge", "protocol"])
        .join(pl.DataFrame(tested, schema, orient="row").fill_nan(None), on=["judge", "protocol"], how="left")
        .with_columns(pl.col("^mse.*$").sqrt().name.map(lambda name: name.replace("mse", "miss")))
        .sort("mse", "protocol", "judge")
    )


def comparable_fits(run: Run) -> pl.DataFrame:
    every = checked_fits(run, FULL).with_columns(TASK)
    return _covering(every, every.filter(headline(run)))


def _covering(fits: pl.DataFrame, own: pl.DataFrame) -> pl.DataFrame:
    """The fits of the same models as `own`, by the protocols that ran on all of its tasks."""
    same = fits.join(own, on=TARGET, how="semi", maintain_order="left")
    return same.filter(pl.col("task").n_unique().over("judge", "protocol") == own["task"].n_unique())


def _error(own: pl.DataFrame, gain: Contrast, so_far: str, *, everywhere: bool) -> Claim:
    models = gain.finding.n
    on = (
        f"Checked against the true capability of {count(models, 'model')}"
        if "target" in own["role"]
        else f"When each of {count(models, 'reference')} is predicted from the others"
    )
    where = "" if everywhere else f", in {listed(own['task'].unique().sort().to_list())} only"
    words = f"{on}{where}, predictions{so_far} typically miss by {miss(gain.mse)}."
    return Claim("error", words, tone="answer" if "target" in own["role"] else "detail")


def _gain(gain: Contrast) -> Claim:
    guess = f"{gain.finding.against}, which misses by {miss(gain.other_mse)}"
    return decide(
        "gain",
        gain.finding,
        whether=f"the predictions beat {guess}",
        below=f"The predictions are clearly better than {guess}.",
        above=f"The predictions are clearly worse than {guess}.",
        unclear=f"The predictions are not clearly better than {guess}.",
        warns=("above", "unclear"),
    )


def best_free(own: pl.DataFrame, fits: pl.DataFrame) -> Contrast:
    """`own` against the best protocol that costs nothing. To beat that one is to beat them all."""
    free = fits.filter(pl.col("protocol").is_in(list(_FREE)), judge="").sort("protocol")
    rivals = [
        contrast(own, rows, against=_FREE[rows["protocol"][0]]) for rows in free.partition_by("protocol")
    ]
    # One that predicts fewer of the models would be measured on other ground.
    best = min(rivals, key=lambda rival: (-rival.finding.n, rival.other_mse))
    if best.finding.estimate.value > 0:  # It won, and may have been the luckiest of several.
        best = replace(best, finding=replace(best.finding, among=len(rivals)))
    return best


def _judge_adds(run: Run, free: Contrast, tone: Tone) -> Claim:
    yardstick = free.finding.against
    figure = f"{yardstick} misses by {miss(free.other_mse)} on the same models"
    if stopped_early(run.summary):
        return Claim(
            "judge_adds", f"With no judge, {figure}. Either may lead by luck until the run is finished."
        )
    return decide(
        "judge_adds",
        free.finding,
        whether=f"the judge added anything to what was free, where {figure}",
        below=f"The judge clearly added to what was free: {figure}.",
        above=f"The judge did clearly worse than what was free: {figure}.",
        unclear=f"The judge added nothing clear to what was free: {figure}.",
        warns=("above", "unclear") if yardstick == _FREE["baseline"] else ("above",),
        tone=tone,
        link=link(variant=FULL),
    )


def _judge_alone(run: Run, fits: pl.DataFrame) -> list[Claim]:
    """The tasks in which no protocol that rests on the judge alone was confirmed by the references."""
    alone = fits.filter(pl.col("protocol") != "combined", judge=run.manifest.headline_judge)
    weak = pl.col("flag").str.contains("weak_signal").fill_null(False).all()
    tasks = alone.group_by("task", "domain").agg(weak).filter("flag").sort("task")
    if tasks.is_empty() or stopped_early(run.summary):
        return []
    where = f" in {listed(tasks['task'].to_list())}" * any(tasks["task"])
    words = (
        f"The references do not confirm that the judge's verdicts track capability{where}. "
        "Read its reasons, and try another judge or more references before you pay for more."
    )
    only = tasks["domain"][0] if tasks.height == 1 else None
    return [Claim("weak_judge", words, tone="warning", link=link(domain=only, variant=FULL))]


def _against_truth(own: pl.DataFrame) -> Section | None:
    rows = plots.points(own, "model", "prediction", prefix="", truth="truth", series="task")
    title, axis, guide = (
        (
            "Predicted against true",
            "True",
            "The truth was measured on hard items, which no prediction could see.",
        )
        if "target" in own["role"]
        else (
            "Each reference, predicted from the others",
            "Known",
            "The new models' truth is unknown, so each reference takes a turn as one. "
            "A model beyond all the references is harder to predict than these.",
        )
    )
    plot = plots.against_truth(rows, f"{axis} capability")
    return section(title, f"{guide} A perfect prediction lies on the dashed line.", chart(title, plot))


def _protocols(run: Run, fits: pl.DataFrame) -> Section | None:
    errors = standings(fits)
    rows = plots.points(charted(errors), "setup", "miss", series=pl.col("verdict").fill_null("Baseline"))
    colours = tuple(_COLOURS.get(each, GREY) for each in rows["series"].unique(maintain_order=True))
    guess = sqrt(errors.filter(protocol="baseline")["mse"].item())
    used = {*errors["protocol"], *errors["judge"]}
    by_task = evaluate(fits, ["task", "judge", "protocol"]).sort("task", "mse")
    compared = by_task.filter(headline(run) | pl.col("protocol").is_in(wording.BASELINES))
    tasks = plots.intervals(plots.points(compared, "task", "mse", series="protocol"), "Mean squared error")
    return section(
        "Protocols against the baselines",
        "A protocol is a way to predict. Each is checked on the answer's models, if it predicts them, "
        "and set against the baseline by a paired t-test on them. The dashed line is the baseline on all. "
        f"The report's answer uses “{run.manifest.headline}”, which was fixed before any result was seen.",
        chart(
            "Protocols",
            plots.intervals(rows, "Typical miss, with its 95% interval", rule=guess, colours=colours),
        ),
        fold(
            "What each protocol does",
            terms({name: words for name, words in wording.PROTOCOLS.items() if name in used}),
        ),
        fold("Errors, tests and coverage", table(errors, **_ERRORS, p=("p", ".3f"))),
        fold(
            "Error by period and domain",
            chart("Error by period and domain", tasks),
            table(by_task, **_ERRORS),
        )
        if by_task["task"].n_unique() > 1
        else None,
    )
