"""Plans and results, as a terminal shows them."""

from collections.abc import Collection
from textwrap import indent, shorten

import polars as pl

from judge_engine import Plan, Run
from judge_engine.cli.terminal import print_table, say, tell
from judge_engine.runs import FULL, JUDGMENTS, REPORT

_PILOT_REPLIES = 3


def dollars(amount: float | None) -> str:
    if amount is None:
        return "price unknown"
    return f"${amount:,.2f}" if amount == 0 or amount >= 0.1 else f"${amount:.4f}"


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
        print_table("Plan", header, rows, stderr=stderr)
    if plan.cut:
        write(
            "Cut to fit the context: "
            + ", ".join(f"{share:.1%} of {model}" for model, share in plan.cut.items())
        )
    write(f"Calls to send: {plan.calls:,}. Cached: {plan.cached:,}. Cost: {dollars(plan.cost_usd)}.")
    if plan.budget_usd is not None:
        short = plan.cost_usd is not None and plan.cost_usd > plan.budget_usd
        write(f"Budget: {dollars(plan.budget_usd)}{', so the run may stop before its end' * short}.")
    if plan.cost_usd is None:
        write("A cost or a budget needs the judge's price, such as price = { input = 1.0, output = 4.0 }.")
    write(f"Text goes to: {', '.join(plan.hosts)}." if plan.hosts else "No text leaves this process.")


def print_run(run: Run, *, told: Collection[str]) -> None:
    manifest = run.manifest
    if (
        run.summary.planned and not run.summary.judged
    ):  # What the free protocols say is not what was asked for.
        _print_summary(run)
        return
    for note in run.summary.notes:
        if note not in told:
            tell(f"note: {note}")
    if any(judge.simulated for judge in manifest.judges.values()):
        say("SIMULATION: the judge is simulated. These figures say nothing about real judges or models.\n")
    if (answer := run.table("answer")) is not None:
        targets = answer.filter(role="target").sort(
            "domain", "period", -pl.col("prediction"), nulls_last=True
        )
        columns = "domain", "period", "model", "prediction", "low", "high", "truth", "flag"
        _print(f"Predicted capability ({manifest.headline}), with 95% intervals", targets.select(columns))
    if (errors := run.table("errors")) is not None:
        on = "the targets" if manifest.job == "backtest" else "each reference, predicted from the others"
        shown = errors.sort("mse").select("judge", "protocol", "n", "mse", "ratio", "llr", "coverage")
        _print(f"Error on {on}", shown.rename({"ratio": "÷ baseline"}))
    if (board := run.table("leaderboard")) is not None:
        columns = "domain", "judge", "model", "strength", "low", "high", "win_rate", "flag"
        _print("Leaderboard, with 95% intervals", board.filter(variant=FULL).select(columns))
    if (means := run.table("score_means")) is not None:
        _print("Mean scores, with 95% intervals", means.filter(variant=FULL).drop("variant", "items"))
    if (choice := run.table("frontier_choice")) is not None:
        say(choice["advice"][0])
    _print_summary(run)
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
        say(indent(shorten(row["reply"] or row["detail"], 600, placeholder=" …"), "    ") + "\n")
    say(f"{failed.height / max(judgments.height, 1):.0%} of the pilot's judgments failed.")
    _print_summary(run)


def _print_summary(run: Run) -> None:
    summary = run.summary
    failed = ", ".join(f"{kind} ({count:,})" for kind, count in summary.failed.items())
    usable = f"{summary.status}: {summary.judged:,} usable judgments of {summary.planned:,}."
    say(f"{usable} Failed: {failed}." if failed else usable)
    judges = run.manifest.judges.values()
    cost = "Pretend cost" if judges and all(judge.simulated for judge in judges) else "Cost"
    say(
        f"Calls: {summary.calls:,}. Cache hits: {summary.cached:,}. {cost}: {dollars(summary.cost_usd)} now, "
        f"{dollars(summary.total_cost_usd)} for this folder."
    )
    for reason in summary.reasons:
        tell(reason)


def _print(title: str, table: pl.DataFrame) -> None:
    """Columns that say nothing are left out."""
    kept = [column.name for column in table if any(value not in (None, "") for value in column)]
    print_table(title, kept, table.select(kept).rows())
