"""Plans and results, as a terminal shows them."""

from collections.abc import Callable, Collection
from textwrap import indent

import polars as pl

from judge_engine import Plan, Run
from judge_engine.cli.terminal import print_table, say, tell
from judge_engine.reporting.cautions import cautions
from judge_engine.reporting.checks import comparable_fits, standings
from judge_engine.reporting.notices import cost_label, notices
from judge_engine.reporting.predictions import capability_format, in_order
from judge_engine.reporting.report import opening
from judge_engine.reporting.scores import answering, sliced
from judge_engine.reporting.trusted import corrections
from judge_engine.reporting.wording import charted, listed, miss, partly_estimated
from judge_engine.reporting.wording import dollars as dollars
from judge_engine.runs.schema import BROWSER, FULL, JUDGMENTS, REPORT

_PILOT_REPLIES = 3
_END_CHARS = 300


def duration(seconds: float | None) -> str:
    if seconds is None:
        return "unknown"
    for unit, size in (("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:,.0f} {unit}"
    return f"{seconds:.0f} s"


def print_plan(plan: Plan, *, stderr: bool) -> None:
    write = tell if stderr else say
    for note in plan.notes:
        write(f"note: {note}")
    if plan.lines:
        header = "judge", "variant", "calls", "cached", "input tokens", "output tokens", "cost", "time"
        rows = [
            (
                *(line.judge, line.variant, line.calls, line.cached, line.input_tokens, line.output_tokens),
                *(dollars(line.cost_usd), duration(line.seconds)),
            )
            for line in plan.lines
        ]
        print_table(f"Plan of the {plan.job.title()} job", header, rows, stderr=stderr)
    if plan.cut:
        most_first = sorted(plan.cut.items(), key=lambda each: -each[1])
        write(f"Cut to fit a request: {listed([f'{share:.1%} of {model}' for model, share in most_first])}.")
    write(f"Calls to send: {plan.calls:,}. Cached: {plan.cached:,}. Cost: {dollars(plan.cost_usd)}.")
    if plan.waiting:
        write(f"Waiting in submitted batches: {plan.waiting:,}. `run` collects them.")
    if plan.budget_usd is not None:
        _print_budget(plan.budget_usd, plan.enough_usd, write)
    if plan.cost_usd is None:
        write("A cost or a budget needs the judge's price, such as price = { input = 1.0, output = 4.0 }.")
    write(f"Text goes to: {', '.join(plan.hosts)}." if plan.hosts else "No text leaves this process.")


def _print_budget(budget_usd: float, enough_usd: float | None, write: Callable[[str], None]) -> None:
    if enough_usd is None or enough_usd <= budget_usd:
        write(f"Budget: {dollars(budget_usd)}.")
    else:
        write(
            f"Budget: {dollars(budget_usd)}, so the run may stop before its end. With what a call "
            f"reserves, it may need {dollars(enough_usd)}."
        )


def print_run(run: Run, *, told: Collection[str]) -> None:
    if run.summary.planned and not run.summary.judged:
        # What the free protocols say is not what was asked for.
        _print_summary(run)
        return
    for note in run.summary.notes:
        if note not in told:
            tell(f"note: {note}")
    for heading, words in notices(run):
        say(f"{heading.upper()} {words}\n")
    for claim in opening(run):
        say(f"{'WARNING. ' * (claim.tone == 'warning')}{claim}\n")
    if (answer := run.table("answer")) is not None:
        _print_predictions(run, answer)
    if (board := run.table("leaderboard")) is not None:
        beats = pl.col("beats").alias(f"chance to beat {board['versus'][0]}")
        columns = "domain", "judge", "model", beats, "strength", "low", "high", "flag"
        _print("Leaderboard, with 95% intervals", board.filter(variant=FULL).select(columns))
        explain_flags(board.filter(variant=FULL))
    if (means := run.table("score_means")) is not None:
        _print_scores(run, means)
    _print_summary(run)
    if run.summary.judged:
        say(f"The judge's reasons: {run.path / BROWSER}")
    say(f"Report: {run.path / REPORT}")


def print_pilot(run: Run) -> None:
    rows = (
        run.scan(JUDGMENTS)
        .filter(pl.col("key").is_not_null())
        .select("id", "verdict", "failure", "detail", "reply")
    )
    judgments = rows.collect()
    failed = judgments.drop_nulls("failure")
    for row in pl.concat([judgments.drop_nulls("verdict").head(_PILOT_REPLIES), failed.head(2)]).to_dicts():
        say(f"{row['id']}: {row['verdict'] or row['failure']}")
        say(indent(_ends(row["reply"] or row["detail"] or ""), "    ") + "\n")
    say(f"{failed.height / max(judgments.height, 1):.0%} of the pilot's judgments failed.")
    _print_summary(run)


def explain_flags(rows: pl.DataFrame) -> None:
    for flag, (words, models) in cautions(rows).items():
        tell(f"{flag} ({listed(models['model'].to_list())}). {words}")


def _ends(reply: str) -> str:
    """A long reply loses its middle, since the verdict is at the end."""
    return reply if len(reply) <= 2 * _END_CHARS else f"{reply[:_END_CHARS]} … {reply[-_END_CHARS:]}"


def _print_predictions(run: Run, answer: pl.DataFrame) -> None:
    targets, form = in_order(answer).filter(role="target"), capability_format(answer)
    columns = "domain", "period", "model", "prediction", "low", "high", "truth", "flag"
    _print(
        f"Predicted capability ({run.manifest.headline}), with 95% intervals", targets.select(columns), form
    )
    explain_flags(targets)
    if (fits := comparable_fits(run)).height:
        shown = {
            "protocol": pl.col("setup"),
            "models": pl.col("n"),
            "typical miss": pl.col("miss"),
            "of the baseline's": pl.format("{}%", (100 * pl.col("ratio").sqrt()).round().cast(pl.Int64)),
            "against the baseline": pl.col("verdict"),
        }
        _print(
            "Protocols, each on the models that it predicts", charted(standings(fits)).select(**shown), form
        )
    if (frontier := run.table("frontier")) is not None:
        _print_frontier(frontier)


def _print_frontier(rows: pl.DataFrame) -> None:
    """Each judge's best is shown too, since the question is often which judge will do."""
    is_best = pl.col("mse") == pl.col("mse").min().over("judge")
    unit = rows["unit"][0]
    cost = dollars if unit == "cost_usd" else lambda amount: f"{amount:,.0f} {unit}"
    body = [
        (row["variant"], row["judge"] or None, row["protocol"], cost(row["cost"]), miss(row["mse"]))
        for row in rows.filter(pl.col("efficient") | is_best).sort("cost").to_dicts()
    ]
    header = "variant", "judge", "protocol", "cost", "typical miss"
    print_table("The best set-up for each cost, and for each judge", header, body)


def _print_scores(run: Run, means: pl.DataFrame) -> None:
    judge = answering(means)
    order = "criterion", "label", -pl.col("mean")
    own = means.filter(variant=FULL, judge=judge).sort(*order, nulls_last=True)
    _print(f"Mean scores ({judge}), with 95% intervals", own.drop("variant", "judge", "items"))
    if (slices := run.table("score_means_by")) is not None:
        own = sliced(slices.filter(variant=FULL, judge=judge), corrections(run, "corrected_means_by"))
        _print("By slice, over all models", own.drop("variant", "judge", "items", "failed"))
    if (corrected := corrections(run)) is not None:
        own = corrected.filter(judge=judge).sort(pl.col("model").is_not_null(), *order, nulls_last=True)
        model = pl.col("model").fill_null("all")
        _print(
            "Corrected by trusted labels",
            own.select("criterion", model, "label", "mean", "low", "high", "labelled"),
        )


def _print_summary(run: Run) -> None:
    summary = run.summary
    failed = ", ".join(f"{kind} ({count:,})" for kind, count in summary.failed.items())
    usable = f"{summary.status}: {summary.judged:,} usable judgments of {summary.planned:,}."
    say(f"{usable} Failed: {failed}." if failed else usable)
    cost, now = cost_label(run.manifest), partly_estimated(summary.cost_usd, summary.estimated_usd)
    total = partly_estimated(summary.total_cost_usd, summary.total_estimated_usd)
    say(
        f"Calls: {summary.calls:,}. Cache hits: {summary.cached:,}. "
        f"{cost}: {now} now, {total} for this folder."
    )
    for reason in summary.reasons:
        tell(reason)


def _print(title: str, table: pl.DataFrame, form: str = ",.3f") -> None:
    """Columns that say nothing are left out."""
    kept = [column.name for column in table if any(value not in (None, "") for value in column)]
    print_table(title, kept, table.select(kept).rows(), form=form)
