"""A tidy table for each family of experiments. `fits` are the rows on which error is measured."""

import polars as pl

from judge_engine.analysis import evaluation
from judge_engine.analysis.evaluation import SETUP
from judge_engine.analysis.frontier import frontier
from judge_engine.analysis.problem import Problem
from judge_engine.analysis.selection import EXPERIMENT
from judge_engine.analysis.sweeps import spending, sweep
from judge_engine.analysis.variants import ABLATIONS
from judge_engine.errors import NotComputableError
from judge_engine.runs.notes import Note
from judge_engine.runs.schema import CHOSEN, FULL, SHARED

Tables = dict[str, pl.DataFrame]

_BUDGETS = ("items", "fraction", "list_size")


def experiment_tables(problem: Problem, fits: pl.DataFrame, refused: set[str], notes: list[Note]) -> Tables:
    asked, seed = problem.study.experiments, problem.study.task.seed
    is_view = EXPERIMENT.is_in(ABLATIONS) | (pl.col("variant") == SHARED)
    full, swept = fits.filter(variant=FULL), fits.filter(~is_view, EXPERIMENT != "sensitivity")
    paid = problem.judge_names or "embeddings" in problem.protocols
    tables = _ablations(fits.filter(is_view), seed) | _sweeps(swept, seed) | _judges(full, seed)
    if paid and (len(problem.judge_names) > 1 or swept.filter(EXPERIMENT.is_in(_BUDGETS)).height):
        tables |= _frontier(problem, swept)
    if asked.groups and "groups" not in refused:
        tables["target_groups"] = _target_groups(problem, full, ["judge", "protocol"])
        if (views := fits.filter(EXPERIMENT.is_in(ABLATIONS))).height:
            tables["target_groups_by_view"] = _target_groups(problem, views, list(SETUP))
        if "above_best" in asked.groups:
            placed = evaluation.above_best(full, problem.tasks.tasks)
            tables["error_slope"] = evaluation.error_slope(placed, by=["judge", "protocol"])
    if asked.glm:
        tables |= _error_model(full, seed, notes)
    return tables


def by_reference_strength(every: pl.DataFrame, fits: pl.DataFrame, seed: int) -> pl.DataFrame:
    """The sweep over references, its subsets split into thirds by their mean capability."""
    draw = ["domain", "period", "variant", "draw"]
    subsets = every.filter(EXPERIMENT == "references", role="reference", protocol="baseline")
    if subsets.is_empty():
        return pl.DataFrame()
    third = (3 * (pl.col("truth").rank("ordinal") - 1) // pl.len()).over(draw[:-1])
    means = subsets.group_by(draw).agg(pl.col("truth").mean()).sort(draw)
    return pl.concat(
        sweep(rows, seed=seed).select(pl.lit(name).alias("strength"), pl.all())
        for number, name in enumerate(("weakest", "middle", "strongest"))
        if (rows := fits.join(means.filter(third == number), on=draw, how="semi")).height
    )


def _ablations(fits: pl.DataFrame, seed: int) -> Tables:
    """Each view against the full text, and against the baseline, on the `judgments` that all views share."""
    fits = fits.with_columns(pl.col("variant").replace(SHARED, FULL))

    def table(*by: str) -> pl.DataFrame:
        keys = [*by, *SETUP]
        changes = evaluation.compare_variants(fits.filter(pl.col("protocol") != "baseline"), keys, seed=seed)
        gains = evaluation.evaluate(fits, keys, seed=seed).select(
            *keys, pl.col("^ratio.*$").name.prefix("baseline_")
        )
        counts = spending(fits, by).select(*keys, pl.col("judgments").cast(pl.Int64))
        return changes.join(gains, on=keys).join(counts, on=keys).sort(keys)

    return {"ablations": table(), "ablations_by_domain": table("domain")} if fits.height else {}


def _sweeps(fits: pl.DataFrame, seed: int) -> Tables:
    if fits["variant"].n_unique() < 2:
        return {}
    names = EXPERIMENT.alias("experiment"), pl.col("variant").str.extract(":(.*)").alias("value")
    return {
        "sweeps": sweep(fits, seed=seed).select(*names, pl.all()),
        "sweeps_by_domain": sweep(fits, ["domain"], seed=seed).select(*names, pl.all()),
    }


def _judges(full: pl.DataFrame, seed: int) -> Tables:
    """Each judge and the ensemble, paired with the chosen judge as a variant is with `full`."""
    if CHOSEN not in full["judge"]:
        return {}
    name = pl.format("judge:{}", "judge").replace(f"judge:{CHOSEN}", FULL)
    judged = full.filter(pl.col("judge") != "").with_columns(variant=name, name="judge", judge=pl.lit(""))
    paired = evaluation.compare_variants(judged, ["name", "protocol"], seed=seed)
    return {"judges_against_chosen": paired.rename({"name": "judge", "full_mse": "chosen_mse"})}


def _frontier(problem: Problem, fits: pl.DataFrame) -> Tables:
    options = fits.filter(
        EXPERIMENT.is_in([FULL, *_BUDGETS]), pl.col("protocol").is_in([*problem.protocols, "baseline"])
    )
    study, answer = problem.study, (FULL, problem.headline_judge, problem.headline)
    table, choice = frontier(options, margin=study.experiments.margin, answer=answer, seed=study.task.seed)
    return {"frontier": table, "frontier_choice": choice}


def _target_groups(problem: Problem, fits: pl.DataFrame, by: list[str]) -> pl.DataFrame:
    fits = evaluation.above_best(fits, problem.tasks.tasks)
    if problem.models is not None:
        kinds = problem.models.group_by("model").agg(pl.col("reasoning", "open_weights").drop_nulls().first())
        fits = fits.join(kinds, on="model", how="left")

    def compared(group: str) -> pl.DataFrame:
        column = "above_best_bin" if group == "above_best" else group
        table = evaluation.compare_targets(fits, column, by).rename({column: "value"})
        return table.select(pl.lit(group).alias("group"), pl.all()).cast({"value": pl.String})

    return pl.concat(map(compared, dict.fromkeys(problem.study.experiments.groups)))


def _error_model(full: pl.DataFrame, seed: int, notes: list[Note]) -> Tables:
    try:
        fitted = evaluation.model_errors(full, seed=seed)
    except NotComputableError as error:
        notes.append(Note(str(error), "error_model"))
        return {}
    check = fitted.convergence
    converged = f"NUTS converged (R-hat {check.r_hat:.3f}, {check.effective_draws:.0f} effective draws)"
    notes.append(Note(f"{check.warning or converged}.", "error_model"))
    return {f"glm_{name}": getattr(fitted, name) for name in ("ratios", "contrasts", "spreads")}
