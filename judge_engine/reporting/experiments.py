"""A section for each family of experiments."""

import polars as pl

from judge_engine.reporting import plots
from judge_engine.reporting.outline import Section, chart, estimate, fold, section, table
from judge_engine.reporting.predictions import RATIO
from judge_engine.reporting.wording import BASELINES, VIEW, charted, listed, setups, without_folders
from judge_engine.runs.reader import Run
from judge_engine.runs.schema import ERROR_MODEL, FULL

_CURVES = {
    "items": ("Fewer items", "Items judged"),
    "fraction": ("Fewer judgments", "Share of the judgments"),
    "list_size": ("List size", "Transcripts in a list"),
    "references": ("Fewer references", "References"),
    "easy_top": ("The saturation boundary", "Strongest references that must solve an easy item"),
    "distance": ("Distance in time", "Half-years from the references to the targets"),
}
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
    "mse": ("Mean squared error", ".3f"),
    **estimate("ratio", "÷ baseline"),
    "draws": "Draws",
    "unpredicted": ("Left to the baseline", ".0%"),
}
_UNITS = {
    "cost_usd": ("Cost in dollars", ",.3f"),
    "chars": ("Characters read", ",.0f"),
    "judgments": ("Judgments", ",.0f"),
}


def experiments(run: Run) -> list[Section | None]:
    return [
        _ablations(run),
        _frontier(run),
        _judges(run),
        _sweeps(run),
        _target_groups(run),
        _error_model(run),
    ]


def _charted(rows: pl.DataFrame) -> pl.DataFrame:
    return charted(rows.filter(~pl.col("protocol").is_in(BASELINES)))


def _ablations(run: Run) -> Section | None:
    if (rows := run.table("ablations")) is None:
        return None

    # Accuracy reads no text, so no view can change it.
    drawn = _charted(rows.filter(pl.col("protocol") != "accuracy")).with_columns(VIEW)
    drawn = drawn.sort(-pl.col("ratio").mean().over("variant"), "variant", "setup")
    points = plots.points(drawn, "view", "ratio", series="setup")
    columns = {
        "variant": "Variant",
        "mse": ("Mean squared error", ".3f"),
        "full_mse": ("With the full text", ".3f"),
        **estimate("ratio", "Ratio"),
        "baseline_ratio": ("÷ baseline", ".2f"),
        "difference_p": ("p", ".3f"),
    }
    return section(
        "Ablations",
        "Which part of a transcript carries the signal? Right of the dashed line, predictions got worse "
        "when the text was changed. A line that crosses it shows no clear effect, and about one in twenty "
        "misses it by chance.",
        _effects(drawn.filter(protocol=run.manifest.headline)),
        chart(
            "Ablations", plots.intervals(points, "Squared error ÷ that with the full text", rule=1, log=True)
        ),
        fold("Errors and tests", table(rows, **columns)),
        fold("By domain", table(run.table("ablations_by_domain"), **columns)),
    )


def _effects(rows: pl.DataFrame) -> str:
    if rows.is_empty():
        return ""
    protocol = rows["protocol"][0]
    clear = {"higher": rows.filter(pl.col("ratio_low") > 1), "lower": rows.filter(pl.col("ratio_high") < 1)}
    found = [
        f"The error of “{protocol}” was {effect} in these views: {listed(own['view'].to_list()).lower()}."
        for effect, own in clear.items()
        if own.height
    ]
    return " ".join(found) or f"No change had a clear effect on the error of “{protocol}”."


def _frontier(run: Run) -> Section | None:
    rows, choice = run.table("frontier"), run.table("frontier_choice")
    if rows is None or choice is None:
        return None
    unit, form = _UNITS[rows["unit"][0]]
    points = plots.points(
        setups(rows), "setup", "mse", variant="variant", cost="cost", efficient="efficient", series="protocol"
    )
    return section(
        "Cost against accuracy",
        "Each mark is a set-up, at what it would cost from an empty cache. Lower and further left is better, "
        "and the dashed line is the least error that each amount buys.",
        choice["advice"][0],
        chart("Cost against accuracy", plots.against_cost(points, unit, "Mean squared error", log=True)),
        fold(
            "Every set-up",
            table(
                rows,
                cost=(unit, form),
                **estimate("mse", "Mean squared error", ".3f"),
                efficient="On the line",
            ),
        ),
    )


def _sweeps(run: Run) -> Section | None:
    sweeps, by_domain = run.table("sweeps"), run.table("sweeps_by_domain")
    if sweeps is None or by_domain is None:
        return None
    settings = run.manifest.study["task"] | run.manifest.study["run"] | {"items": "all"}
    parts: list[Section | None] = []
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
                plots.points(drawn, "name", "ratio", series="setup"), RATIO, rule=1, log=True
            )
        else:
            continue
        figures = fold("Figures", table(rows, **_SWEEP))
        parts.append(section(title, guide, chart(title, plot), figures, folded=bool(parts)))
    return section(
        "Sweeps and controls",
        "Does the result hold when one thing changes? Errors are given as a share of the baseline's, "
        "so under 1 is a gain. A band holds the middle 95% of random draws or, with one draw, is a "
        "95% interval. A very high one is cut short.",
        *parts,
    )


def _judges(run: Run) -> Section | None:
    if (rows := run.table("judges_against_chosen")) is None:
        return None
    points, choices = plots.points(rows, "judge", "ratio", series="protocol"), run.table("judge_choice")
    answering = rows.clear() if choices is None else choices.filter(protocol=run.manifest.headline)
    chosen = sorted(set(answering["judge"]))
    return section(
        "Choice of judge",
        "The answer uses the judge that predicts the references best. "
        "Left of the dashed line, another judge, or the ensemble of all, did better.",
        f"It chose {listed(chosen)}." if chosen else None,
        chart(
            "Choice of judge", plots.intervals(points, "Squared error ÷ the chosen judge's", rule=1, log=True)
        ),
        fold(
            "Which was chosen, and the errors",
            table(choices, judge="Chosen", lomo_mse="Error on the references"),
            table(rows, mse=("Mean squared error", ".3f"), **estimate("ratio", "÷ the chosen judge's")),
        ),
    )


def _target_groups(run: Run) -> Section | None:
    if (rows := run.table("target_groups")) is None:
        return None
    names = {f"{group} {value}": name for group, values in _GROUPS.items() for value, name in values.items()}
    rows = rows.sort("group", "value").with_columns(kind=pl.format("{} {}", "group", "value").replace(names))
    points = plots.points(_charted(rows).sort("group", "value", "setup"), "kind", "mse", series="setup")
    columns = {
        "kind": "Kind",
        "n": "Models",
        "mse": ("Mean squared error", ".3f"),
        **estimate("bias", "Bias"),
    }
    return section(
        "Kinds of model",
        "Are some models harder to predict? Quarters order them by their lead over the best reference.",
        chart("Error by kind of model", plots.intervals(points, "Mean squared error")),
        fold("Errors and bias", table(rows, **columns, difference_p=("p, against the rest", ".3f"))),
        fold(
            "Growth of the error with the lead over the best reference",
            table(run.table("error_slope"), **estimate("slope", "Slope"), slope_p=("p", ".3f")),
        ),
    )


def _error_model(run: Run) -> Section | None:
    title = "A model of the errors"
    notes = [
        without_folders(note.removeprefix(ERROR_MODEL))
        for note in run.summary.notes
        if note.startswith(ERROR_MODEL)
    ]
    if (rows := run.table("glm_ratios")) is None:
        return section(title, "It was asked for, and could not be fitted.", *notes)
    rows = rows.with_columns(pl.col("domain").fill_null("All domains"))
    points = plots.points(setups(rows), "setup", "value", prefix="", series="domain")
    ratio = estimate("value", "Ratio of errors", prefix="")
    return section(
        title,
        "A hierarchical Gamma regression pools the domains. Marks are posterior medians, with 95% intervals.",
        *notes,
        chart("Modelled error", plots.intervals(points, RATIO, rule=1, log=True)),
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
