"""How well the protocols predict real models, from model-labelled rankings of their transcripts.

Run `python benchmarks/accuracy.py DATA`, where DATA holds `corpora/` and `judged/`. A ratio is the targets'
mean squared error over the baseline's. Ratios are averaged geometrically, first within a corpus.
"""

import sys
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import polars as pl

from judge_engine.config.task import TaskSettings
from judge_engine.errors import NotComputableError
from judge_engine.protocols.evidence import JUDGMENTS, Evidence
from judge_engine.protocols.registry import predict
from judge_engine.tasks.building import build_tasks
from judge_engine.tasks.task import Task
from judge_engine.transcripts.corpus import open_corpus
from judge_engine.transcripts.models import read_models

JUDGED = ["zeroeval-maths", "mint-tool-use", "agentdojo-utility"]
ITEM = ["benchmark", "item_id"]
SPLITS = 12


@dataclass(frozen=True)
class Case:
    corpus: str
    task: Task
    evidence: Evidence
    truth: np.ndarray

    def saturated(self):
        outcomes = self.evidence.outcomes.with_columns(correct=True)
        return replace(self, evidence=replace(self.evidence, outcomes=outcomes))

    def with_few_outcomes(self, seed):
        items = self.evidence.outcomes[ITEM].unique().sort(ITEM).sample(30, seed=seed)
        return replace(
            self, evidence=replace(self.evidence, outcomes=self.evidence.outcomes.join(items, on=ITEM))
        )

    def judged_by(self, judgments):
        return replace(self, evidence=replace(self.evidence, judgments=judgments))


class Data:
    def __init__(self, folder, names):
        self.folder = folder
        corpora = {name: folder / "corpora" / name for name in names}
        self.index = {name: open_corpus([at / "transcripts.jsonl.gz"]).index for name, at in corpora.items()}
        self.models = {name: read_models(at / "models.csv") for name, at in corpora.items()}

    def table(self, name):
        return pl.read_csv(self.folder / "judged" / f"{name}.csv", schema_overrides={"item_id": pl.String})

    def rankings(self, name):
        groups = self.table(name).sort("group", "position").group_by("group", maintain_order=True)
        return groups.agg(
            pl.col(ITEM).first(), pl.col("chars").sum(), kind=pl.lit("recorded"), models="model", ranks="rank"
        ).with_columns(score=pl.lit(None, pl.Float64))

    def evidence(self, corpus, easy, judgments):
        return Evidence(self.index[corpus].join(easy, on=ITEM), judgments, self.models[corpus])

    def blind(self, corpus, rankings, among=None):
        """The published split as a Predict job: the references' capability, and the easy items only."""
        truth = pl.read_csv(self.folder / "judged" / f"{corpus}-truth.csv")
        truth = truth if among is None else truth.filter(pl.col("model").is_in(list(among)))
        references, targets = truth.filter(role="reference"), truth.filter(role="target")
        task = Task(
            references=tuple(references["model"]),
            capability=tuple(references["theta_star"]),
            targets=tuple(targets["model"]),
            easy=(),
            observed=(),
        )
        evidence = self.evidence(corpus, self.table(f"{corpus}-easy"), self.rankings(rankings))
        return Case(corpus, task, evidence, targets["theta_star"].to_numpy())

    def backtests(self, corpus, most=None):
        """Backtests cut at random dates, each with its own easy items and truth, and `most` references."""
        random = np.random.default_rng(0)
        judgments, models = pl.DataFrame(schema=JUDGMENTS), self.models[corpus].drop_nulls("release_date")
        if corpus in JUDGED:
            judgments = self.rankings(f"{corpus}-lists")
            models = models.filter(pl.col("model").is_in(judgments["models"].explode().to_list()))
        for _ in range(SPLITS):
            day = models["release_date"].to_physical().to_numpy() + random.normal(0, 60, len(models))
            names, cut = models["model"].gather(day.argsort()), int(len(models) * random.uniform(0.4, 0.7))
            references = names[:cut].gather(random.permutation(cut)[:most])
            settings = TaskSettings(references=references.to_list(), targets=names[cut:].to_list())
            try:
                built = build_tasks(self.index[corpus], None, settings, observed=judgments[ITEM].rows())
            except NotComputableError:
                continue
            (task,), truth = built.tasks, dict(built.truth["model", "truth"].rows())
            evidence = self.evidence(corpus, pl.DataFrame(task.easy, ITEM, orient="row"), judgments)
            yield Case(corpus, task, evidence, np.array([truth[model] for model in task.targets]))


def measure(cases, protocol):
    """The ratio for each corpus, the share of targets inside the 95% interval, and its mean width."""
    ratios, intervals = {}, []
    for case in cases:
        found = predict(case.task, case.evidence, protocol).targets.with_columns(truth=case.truth)
        mean = np.mean(case.task.capability)
        # A target without a prediction is scored at the baseline's, and as outside its interval.
        error = found["prediction"].fill_null(mean).to_numpy() - case.truth
        ratios.setdefault(case.corpus, []).append(np.mean(error**2) / np.mean((mean - case.truth) ** 2))
        inside = pl.col("truth").is_between("low", "high").fill_null(False)
        intervals.append(found.select(inside=inside, width=pl.col("high") - pl.col("low")))
    return {corpus: geometric(values) for corpus, values in ratios.items()}, *pl.concat(intervals).mean().row(
        0
    )


def geometric(values):
    return np.exp(np.mean(np.log(list(values))))


def print_table(title, header, rows):
    print(f"\n{title}\n\n| {' | '.join(header)} |\n|{'---|' * len(header)}")
    for row in rows:
        print("|", " | ".join(f"{cell:.3f}" if isinstance(cell, float) else cell for cell in row), "|")


def compare(title, runs):
    rows = []
    for name, cases, protocol in runs:
        ratios, inside, width = measure(cases, protocol)
        by_corpus = [ratios.get(corpus, "") for corpus in JUDGED]
        rows.append([name, *by_corpus, geometric(ratios.values()), f"{inside:.0%}", f"{width:.2f}"])
    print_table(title, ["", *JUDGED, "Mean", "Inside", "Width"], rows)


def against_characters(data):
    """Random shares of the judgments of 8 references and 8 targets: the median ratio of 20 draws."""
    for design, shares in [("complete", [1, 0.3, 0.1, 0.05]), ("lists", [1, 0.5, 0.25])]:
        name = f"zeroeval-maths-16-{design}"
        case = data.blind("zeroeval-maths", name, among=set(data.table(name)["model"]))
        for share in shares:
            draws = [case.evidence.judgments.sample(fraction=share, seed=seed) for seed in range(20)]
            thousands = np.mean([draw["chars"].sum() for draw in draws]) / 1000
            medians = [
                np.median([measure([case.judged_by(draw)], protocol)[0][case.corpus] for draw in draws])
                for protocol in ("pairwise_paper", "listwise", "combined")
            ]
            yield [design, f"{share:.0%}", f"{thousands:,.0f}", *medians]


def main(folder):
    data = Data(folder, [*JUDGED, "lineage-2025"])
    blind = [data.blind(corpus, f"{corpus}-lists") for corpus in JUDGED]
    others = ["listwise", "accuracy", "pairwise_paper", "time_trend", "best_reference", "baseline"]
    compare(
        "Predicting blind, from lists",
        [
            ("`combined`", blind, "combined"),
            ("`combined`, every attempt marked correct", [case.saturated() for case in blind], "combined"),
            *((f"`{protocol}`", blind, protocol) for protocol in others),
            ("`pairwise`, from pairs", [data.blind("zeroeval-maths", "zeroeval-maths-pairs")], "pairwise"),
        ],
    )
    few = [case.with_few_outcomes(seed) for case in blind for seed in range(SPLITS)]
    runs = [("`combined`, outcomes on 30 easy items", few, "combined")]
    for label, most in [("all earlier references", None), ("8 references", 8), ("5 references", 5)]:
        cases = [case for corpus in JUDGED for case in data.backtests(corpus, most)]
        runs += [(f"`{protocol}`, {label}", cases, protocol) for protocol in ("combined", "listwise")]
    runs.append(("`accuracy` on lineage-2025", list(data.backtests("lineage-2025")), "accuracy"))
    compare(f"Other splits: up to {SPLITS} of each corpus", runs)
    print_table(
        "Error against characters read",
        ["Design", "Share judged", "Thousand characters", "`pairwise_paper`", "Bradley-Terry", "`combined`"],
        against_characters(data),
    )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
