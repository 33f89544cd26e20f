"""What each family of experiments found."""

import polars as pl

from judge_engine.analysis.frames import interval
from judge_engine.reporting import costs, plots
from judge_engine.reporting.ablations import ablations
from judge_engine.reporting.checks import headline
from judge_engine.reporting.claims import Claim, decide, most_telling
from judge_engine.reporting.notices import stopped_early
from judge_engine.reporting.outline import Answer, Section, chart, estimate, fold, section, table
from judge_engine.reporting.wording import (
    BASELINES,
    SIGNIFICANT,
    charted,
    listed,
    miss,
    number,
    setups,
    without_folders,
)
from judge_engine.runs.reader import Run
from judge_engine.runs.schema import FULL
from judge_engine.stats.findings import Finding
from judge_engine.stats.significance import Interval

_RATIO = "Squared error ÷ the baseline's (lower is better)"
_CURVES = {
    "items": ("Fewer items", "Items judged"),
    "fraction": ("Fewer judgments", "Share of the judgments"),
    "list_size": ("List size", "Transcripts in a list"),
    "references": ("Fewer references", "References"),
    "easy_top": ("The saturation boundary", "Strongest references that must solve an easy item"),
    "distance": ("Distance in time", "Half-years from the references to the targets"),
}
_BUDGETS = ("items", "fraction", "list_size")
_CONTROLS = {
    "shuffled_labels": (
        "Shuffled names",
        "With the models' names swapped at random, any gain should vanish.",
    ),
    "without_self": ("Without the judge's own model", "It is left out of the references."),
    "transfer": ("Transfer between domains", "One domain's capability, from another's transcripts."),
}
_GROUPS = {
    "reasoning": {"true": "Reasons", "false": "Does not reason"},
    "open_weights": {"true": "Open weights", "false": "Closed weights"},
    "above_best": {
        "1": "Lowest quarter",
        "2": "Second quarter",
        "3": "Third quarter",
        "4": "Highest quarter",
    },
}
_SWEEP = {
    "mse": ("Mean squared error", SIGNIFICANT),
    **estimate("ratio", "÷ baseline"),
    "draws": "Draws",
    "unpredicted": ("Left to the baseline", ".0%"),
}


def experiments(run: Run) -> list[Answer]:
    """A run that stopped early has judged some set-ups more than others, so none is compared or priced."""
    families = (ablations, costs.frontier, costs.judges, _sweeps, _target_groups, _error_model)
    return [] if stopped_early(run.summary) else [found for family in families if (found := family(run))]


def _charted(rows: pl.DataFrame) -> pl.DataFrame:
    return charted(rows.filter(~pl.col("protocol").is_in(BASELINES)))


def _sweeps(run: Run) -> Answer | None:
    sweeps, by_domain = run.table("sweeps"), run.table("sweeps_by_domain")
    if sweeps is None or by_domain is None:
        return None
    settings = run.manifest.study["task"] | run.manifest.study["run"] | {"items": "all"}
    parts: list[Section | None] = []
    claims: list[Claim] = []
    for name in sweeps["experiment"].unique(maintain_order=True):
        rows = (by_domain if name == "transfer" else sweeps).filter(pl.col("experiment").is_in([name, FULL]))
        varied = rows.filter(pl.col("protocol") != "baseline", experiment=name)
        rows = rows.join(varied, on=["judge", "protocol"], how="semi", maintain_order="left")
        if name in _CURVES:
            (title, steps), guide = _CURVES[name], ""
            unchanged = str(settings[name]) if name in ("list_size", "easy_top", "distance") else "all"
            drawn = (
                _charted(rows)
                .with_columns(pl.col("value").fill_null(unchanged))
                .unique(["value", "setup"], maintain_order=True)
            )
            drawn = drawn.sort(pl.col("value").cast(pl.Float64, strict=False), "setup", nulls_last=True)
            plot = plots.curves(
                plots.points(drawn, "value", "ratio", series="setup"), steps, "Squared error ÷ the baseline's"
            )
        elif name in _CONTROLS:
            title, guide = _CONTROLS[name]
            label = pl.when(experiment=FULL).then(pl.lit("Unchanged")).otherwise(pl.lit(title))
            if name == "transfer":
                label = pl.format("{} from {}", "domain", pl.coalesce("value", "domain"))
            drawn = _charted(rows).with_columns(name=label).sort("name", "setup")
            plot = plots.intervals(
                plots.points(drawn, "name", "ratio", series="setup"), _RATIO, rule=1, log=True
            )
        else:
            continue
        own = rows.filter(headline(run))
        if name == "shuffled_labels":
            claims += shuffle_control(own)
        elif name not in _BUDGETS or "frontier" not in run.tables:  # There, the recommendation is the answer.
            claims += _span(title, own)
        figures = fold("Figures", table(rows, **_SWEEP))
        parts.append(section(title, guide, chart(title, plot), figures, folded=bool(parts)))
    evidence = section(
        "Sweeps and controls",
        "Does the result hold when one thing changes? Errors are given as a share of the baseline's, "
        "so under 1 is a gain. A band holds the middle 95% of random draws or, with one draw, is a "
        "95% interval. A very high one is cut short.",
        *parts,
    )
    return Answer(claims, [], [evidence])


def _span(title: str, rows: pl.DataFrame) -> list[Claim]:
    """The range of one set-up's results in a sweep. These are figures, and no test of a difference."""
    rows = rows.drop_nulls("ratio")
    varied, unchanged = rows.filter(pl.col("experiment") != FULL), rows.filter(experiment=FULL)
    if varied.is_empty():
        return []

    def span(own: pl.DataFrame) -> str:
        return " to ".join(dict.fromkeys(number(end(own["ratio"]), "#.2g") for end in (min, max)))

    values = listed(varied["value"].drop_nulls().unique(maintain_order=True).to_list(), most=8)
    words = (
        f"{title}{f' ({values})' * bool(values)}: the squared error is {span(varied)} times the baseline's"
    )
    return [
        Claim("sweep", f"{words}, against {span(unchanged)} unchanged." if unchanged.height else f"{words}.")
    ]


def shuffle_control(rows: pl.DataFrame) -> list[Claim]:
    """It fails if nearly every shuffle still beats the baseline."""
    claims = []
    for row in rows.filter(experiment="shuffled_labels").drop_nulls("ratio").to_dicts():
        finding = Finding(
            estimate=interval(row, "ratio"),
            test="Middle 95% of the results",
            against="the baseline",
            n=row["draws"],
            unit="shuffle",
            null=1,
        )
        figure = f"with the names swapped, the squared error is {row['ratio']:.2f} times the baseline's"
        passed = f"The shuffle control passed: {figure}, which is no clear gain."
        claims.append(
            decide(
                "shuffle_control",
                finding,
                whether="the shuffle control passed",
                below=f"The shuffle control failed: {figure}. So not all the gain comes from the evidence.",
                above=passed,
                unclear=passed,
                warns=("below",),
            )
        )
    return claims


def _target_groups(run: Run) -> Answer | None:
    if (rows := run.table("target_groups")) is None:
        return None
    names = {f"{group} {value}": name for group, values in _GROUPS.items() for value, name in values.items()}
    rows = rows.sort("group", "value").with_columns(kind=pl.format("{} {}", "group", "value").replace(names))
    points = plots.points(_charted(rows).sort("group", "value", "setup"), "kind", "mse", series="setup")
    columns = {
        "kind": "Kind",
        "n": "Models",
        "mse": ("Mean squared error", SIGNIFICANT),
        **estimate("bias", "Bias", SIGNIFICANT),
    }
    evidence = section(
        "Kinds of model",
        "Are some models harder to predict? Quarters order them by their lead over the best reference.",
        chart("Error by kind of model", plots.intervals(points, "Mean squared error")),
        fold("Errors and bias", table(rows, **columns, permutation_p=("p, against the rest", ".3f"))),
        fold(
            "Growth of the error with the lead over the best reference",
            table(run.table("error_slope"), **estimate("slope", "Slope"), slope_p=("p", ".3f")),
        ),
    )
    return Answer(harder_kinds(rows.filter(headline(run))), [], [evidence])


def harder_kinds(rows: pl.DataFrame) -> list[Claim]:
    """Each `kind` whose error clearly differs from the rest's or, if none does, the nearest to it."""
    if "permutation_p" not in rows:  # A folder of release 0.1.0.
        return []
    rows = rows.with_columns(
        fewer=pl.min_horizontal("n", pl.col("n").sum().over("group") - pl.col("n")),
        # Of two kinds, either one's test is the other's.
        repeated=(pl.len().over("group") == 2) & pl.col("difference").lt(0),
    ).filter(~pl.col("repeated").fill_null(False))
    claims = []
    for row in rows.to_dicts():
        finding = Finding(
            estimate=Interval(interval(row, "difference").value, p=row["permutation_p"]),
            test="Permutation test",
            against="the other models",
            n=row["fewer"],
            unit="model",
            among=rows.height,
        )
        kind, figure = f"Models of the kind “{row['kind']}” are clearly", f"they miss by {miss(row['mse'])}"
        claims.append(
            decide(
                "kind",
                finding,
                whether="any kind of model is harder to predict",
                above=f"{kind} harder to predict: {figure}.",
                below=f"{kind} easier to predict: {figure}.",
                unclear="No kind of model is clearly harder to predict than the rest.",
            )
        )
    return most_telling(claims)


def _error_model(run: Run) -> Answer | None:
    title = "A model of the errors"
    notes = [without_folders(note.text) for note in run.summary.of_kind("error_model")]
    if (rows := run.table("glm_ratios")) is None:
        return Answer([], [], [section(title, "It was asked for, and could not be fitted.", *notes)])
    rows = rows.with_columns(pl.col("domain").fill_null("All domains"))
    points = plots.points(setups(rows), "setup", "value", prefix="", series="domain")
    ratio = estimate("value", "Ratio of errors", prefix="")
    evidence = section(
        title,
        "A hierarchical Gamma regression pools the domains. Marks are posterior medians, with 95% intervals.",
        *notes,
        chart("Modelled error", plots.intervals(points, _RATIO, rule=1, log=True)),
        fold("Against the baseline", table(rows, **ratio)),
        fold(
            "Against each other",
            table(
                run.table("glm_contrasts"), other_protocol="Over protocol", other_judge="Of judge", **ratio
            ),
        ),
        fold(
            "Spread between domains",
            table(run.table("glm_spreads"), **estimate("value", "Spread", prefix="")),
        ),
    )
    return Answer([], [], [evidence])
