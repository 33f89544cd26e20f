"""What is worth paying for: the one recommendation, and the judges side by side."""

import polars as pl

from judge_engine.analysis.evaluation import SETUP, findings
from judge_engine.analysis.frontier import describe
from judge_engine.reporting import plots
from judge_engine.reporting.claims import Claim, decide
from judge_engine.reporting.links import link
from judge_engine.reporting.outline import Answer, chart, estimate, fold, section, table, tested
from judge_engine.reporting.wording import SIGNIFICANT, listed, miss, setups
from judge_engine.runs.reader import Run
from judge_engine.runs.schema import ENSEMBLE
from judge_engine.stats.findings import Finding
from judge_engine.stats.significance import Interval

_UNITS = {
    "cost_usd": ("Cost in dollars", ",.4f"),
    "chars": ("Characters read", ",.0f"),
    "judgments": ("Judgments", ",.0f"),
}


def frontier(run: Run) -> Answer | None:
    if (rows := run.table("frontier")) is None:
        return None
    if "p" not in rows:  # A folder of release 0.1.0.
        again = "Run the study again to test which set-up is worth its cost. That sends nothing."
        return Answer([], [], [section("Cost against accuracy", "", again)])
    choice = run.table("frontier_choice")
    unit, form = _UNITS[rows["unit"][0]]
    advised = (
        pl.lit(False) if choice is None else pl.struct(SETUP) == choice.select(pl.struct(SETUP)).to_series()
    )
    points = plots.points(
        setups(rows),
        "setup",
        "mse",
        variant="variant",
        cost="cost",
        efficient="efficient",
        advised=advised,
        series="protocol",
    )
    evidence = section(
        "Cost against accuracy",
        "Each mark is a set-up, at what it would cost from an empty cache. Lower and further left is better, "
        "and the dashed line is the least error that each amount buys.",
        chart("Cost against accuracy", plots.against_cost(points, unit, "Mean squared error", log=True)),
        None
        if choice is None or not choice["optimism"][0]
        else "Choosing and scoring on the same models flatters the choice. "
        f"On other models, expect a typical miss nearer {miss(choice['mse'][0] + choice['optimism'][0])}.",
        fold(
            "Every set-up",
            table(
                rows,
                cost=(unit, form),
                **estimate("mse", "Mean squared error", SIGNIFICANT),
                efficient="On the line",
                p=("p, that it is no worse than any", ".3f"),
            ),
        ),
    )
    return Answer([_recommendation(rows, choice)], [], [evidence])


def _recommendation(rows: pl.DataFrame, choice: pl.DataFrame | None) -> Claim:
    best = rows["mse"].arg_min() or 0
    pick, lowest = (rows[best] if choice is None else choice).row(0, named=True), rows["mse"][best]
    finding = Finding(
        estimate=Interval(pick["mse"] - lowest, p=pick["p"]),
        test="Paired permutation test",
        against=f"all {rows.height - 1} other set-ups",
        n=pick["models"],
        unit="model",
    )
    words = f"{pick.get('advice')} It typically misses by {miss(pick['mse'])}"
    rival = f"The least miss is {miss(lowest)}, by {describe(rows, best)}"
    plain = f"{words}, the least of all."
    return decide(
        "recommendation",
        finding,
        whether="any set-up is worth its cost",
        above=f"{pick.get('advice')} {rival}, and its own {miss(pick['mse'])} is within the study's margin.",
        below=plain,
        unclear=plain if pick["mse"] == lowest else f"{words}. {rival}, but that lead could be chance.",
        tone="answer",
    )


def judges(run: Run) -> Answer | None:
    rows, choices = run.table("judges_against_chosen"), run.table("judge_choice")
    if rows is None or choices is None:
        return None
    # A judge that served in every task would be set against itself.
    rows = rows.filter(pl.col("difference") != 0).sort(
        pl.col("protocol") != run.manifest.headline, "protocol"
    )
    if rows.is_empty():
        return None
    protocols = rows.partition_by("protocol")
    found = [findings(own, against="the judge that served") for own in protocols]
    every = pl.concat(map(tested, protocols, found))
    served = listed(choices.filter(protocol=rows["protocol"][0])["judge"].unique().sort().to_list())
    points = plots.points(every, "judge", "difference", series="protocol")
    evidence = section(
        "The judges compared",
        "In each task, the predictions come from the judge that fits the references best, whatever it costs. "
        "Right of the dashed line, another judge, or the ensemble of all, did worse.",
        f"The predictions above come from {served}.",
        *rivals(protocols[0], found[0]),
        chart("The judges compared", plots.intervals(points, "Change in mean squared error", rule=0)),
        fold(
            "Which judge served, and the errors",
            table(choices, judge="Judge", lomo_mse=("Error on the references", SIGNIFICANT)),
            table(
                every,
                judge="Judge",
                mse=("Mean squared error", SIGNIFICANT),
                **estimate("difference", "Change", SIGNIFICANT),
                difference_p=("p", ".3f"),
            ),
        ),
    )
    return Answer([], [], [evidence])


def rivals(rows: pl.DataFrame, found: list[Finding]) -> list[Claim]:
    claims = []
    for row, finding in zip(rows.to_dicts(), found, strict=True):
        who = "the ensemble" if row["judge"] == ENSEMBLE else f"judge {row['judge']}"
        misses = f"it misses by {miss(row['mse'])}, against {miss(row['chosen_mse'])}"
        above, below, unclear = (
            f"Using {who} throughout is {how}: {misses}."
            for how in ("clearly worse", "clearly better", "not clearly different")
        )
        claims.append(
            decide(
                "judge",
                finding,
                whether=f"{who} differs",
                above=above,
                below=below,
                unclear=unclear,
                link=link(row),
            )
        )
    return claims
