"""How often the report states an effect where none was planted. The aim is at most 7% for each kind of claim.

`python benchmarks/claims.py` draws results directly and puts them to the report's own tests.
`--studies N` also runs N whole studies of three kinds each, with a simulated judge, and reads their reports.
"""

import argparse
import json
from collections import Counter, defaultdict
from functools import partial
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl

import judge_engine
from judge_engine.analysis import evaluation
from judge_engine.analysis.dependence import checked
from judge_engine.analysis.diagnostics import diagnose
from judge_engine.analysis.differences import difference_table, strength_estimates
from judge_engine.analysis.frontier import frontier
from judge_engine.analysis.scores import Scores
from judge_engine.reporting import biases
from judge_engine.reporting.checks import best_free
from judge_engine.reporting.claims import Claim
from judge_engine.reporting.experiments import harder_kinds
from judge_engine.reporting.leads import contenders, gap_finding, standing
from judge_engine.reporting.reliability import RELIABLE, weakest
from judge_engine.reporting.report import outline
from judge_engine.reporting.score_ablations import view_findings
from judge_engine.reporting.scores import with_gap
from judge_engine.simulation.corpus import generate
from judge_engine.stats.calibration import Signal, calibrate

_FIT = {"domain": "", "period": "", "variant": "full", "draw": 0, "judge": "", "protocol": "listwise"}
_FIT |= {"truth": 0.0, "scale": 1.0, "dof": 9.0, "judgments": 1, "chars": 1, "cost_usd": 0.0}


def equals(random, setups, models=None):
    """Fits of equal expected error. Part of each miss is the model's own, and the tails are heavy."""
    models = models or int(random.choice([6, 8, 16, 32]))
    misses = random.normal(size=models) + random.standard_t(5, (len(setups), models))
    return pl.DataFrame(
        _FIT | labels | {"model": f"m{model:02}", "prediction": miss, "low": miss - 2, "high": miss + 2}
        for labels, own in zip(setups, misses.tolist(), strict=True)
        for model, miss in enumerate(own)
    )


def backtests(random, setups):
    """Equally noisy readings of one signal. Each is calibrated on 8 references, which 8 targets exceed."""
    truth = random.normal(size=16) + np.repeat([0, 1], 8)
    signal, frames = truth + 0.3 * random.normal(size=16), []
    for labels in setups:
        read = Signal("", signal + 0.4 * random.normal(size=16), np.full(16, 0.4**2))
        mean = calibrate([read], truth[:8], np.zeros(8), 16).mean
        rows = {"model": range(16), "role": np.repeat(["reference", "target"], 8), "truth": truth}
        frames.append(
            pl.DataFrame(_FIT | labels | rows | {"prediction": mean, "low": mean - 1, "high": mean + 1})
        )
    return checked(pl.concat(frames))


def gain(random):
    fits = equals(random, [{}, {"protocol": "baseline"}])
    return evaluation.contrast(*fits.partition_by("protocol"), against="").finding.clear


def judge_adds(random):
    fits = equals(
        random, [{"judge": "a"}, *({"protocol": name} for name in ("accuracy", "features", "baseline"))]
    )
    return best_free(fits.filter(judge="a"), fits).finding.clear


def ablation(random):
    """Judges are compared with each other by the same test."""
    fits = backtests(random, [{}, *({"variant": f"remove:{part}"} for part in range(3))])
    return any(each.clear for each in evaluation.findings(evaluation.compare_variants(fits), against=""))


def recommendation(random):
    """Paying for a judge that is no better than the free baseline."""
    judges = [{"judge": f"j{cost}", "cost_usd": float(cost)} for cost in (1, 5, 61)]
    fits = backtests(random, [{"protocol": "baseline"}, *judges])
    return frontier(fits, margin=0.1, answer=("full", "j5", "listwise"))[1]["cost"].item() > 0


def kind(random):
    fits = equals(random, [{}], models=32)
    groups = [
        evaluation.compare_targets(
            fits.with_columns(kind=random.permutation(32) % size), "kind"
        ).with_columns(group=size)
        for size in (2, 4)
    ]
    return any(claim.finding.clear for claim in harder_kinds(pl.concat(groups)))


def coverage(random):
    fits = equals(random, [{}])
    held = fits.with_columns(truth=pl.col("prediction") + 2 / 1.96 * random.normal(size=fits.height))
    return evaluation.coverage(held).verdict == "below"


def bias(random):
    """Stronger models win and write more, and the judge cares for neither length nor place."""
    items = int(random.choice([10, 20, 40]))
    shown = np.argsort(random.random((2 * items, 8)), axis=1)[:, :4]
    merit = shown / 3 + random.gumbel(size=shown.shape)
    judgments = pl.DataFrame(
        {
            "judge": "a",
            "benchmark": "b",
            "item_id": (np.arange(2 * items) // 2).astype(str),
            "models": shown.astype(str).tolist(),
            "ranks": np.argsort(np.argsort(-merit)).tolist(),
            "score": None,
            "chars": (1000 * np.exp(shown / 4 + random.normal(size=shown.shape))).astype(int).tolist(),
        }
    )
    traits = diagnose(judgments, None, {}).filter(~pl.col("measure").str.ends_with("agreement"))
    return any(each.clear for each in biases.findings(traits.drop_nulls("value")))


def scored(random, setups, *, noise=1.0):
    """Six equal models. Readings of one transcript share 1 / (1 + noise²) of their variance."""
    items = int(random.choice([10, 20, 40]))
    truth, (item, model) = random.normal(size=6 * items), np.divmod(np.arange(6 * items), 6)
    names = pl.DataFrame({"model": model.astype(str), "item_id": item.astype(str), "benchmark": "b"})
    names = names.with_columns(
        pl.lit(None, pl.String).alias("label"), failure=pl.lit(None, pl.String), attempt=0, repeat=0
    )
    return Scores(
        pl.concat(
            names.with_columns(
                criterion=pl.lit("c"),
                variant=pl.lit(variant),
                judge=pl.lit(judge),
                score=truth + noise * random.normal(size=len(truth)),
            )
            for variant, judge in setups
        )
    )


def gap(random):
    scores = scored(random, [("full", "a")])
    return with_gap(Claim("score", ""), scores.differences(), scores.means(), among=1).finding.clear


def score_ablation(random):
    changes = scored(random, [(variant, "a") for variant in ("full", "x", "y", "z")]).changes()
    return any(each.clear for each in view_findings(changes.with_columns(items=pl.col("n") // 6)))


def reliability(random):
    """The judges' true alpha lies exactly on the floor."""
    scores = scored(random, [("full", judge) for judge in "abc"], noise=np.sqrt(1 / RELIABLE - 1))
    return weakest(scores.agreement(), "c")[0].finding.clear


def ranked(random, models):
    """Equal models, in lists of up to four. Part of a transcript's merit stays the same from list to list."""
    items, size = int(random.choice([10, 20, 40])), min(models, 4)
    orders = np.argsort(random.random((2 * items, models)), axis=1)
    shown = orders[:, : models - models % size].reshape(-1, size)
    item = np.arange(len(shown)) * items // len(shown)
    merit = random.normal(size=(items, models))[item[:, None], shown] + random.gumbel(size=shown.shape)
    judgments = {"benchmark": "b", "item_id": item.astype(str), "models": shown.astype(str).tolist()}
    return strength_estimates(pl.DataFrame(judgments | {"ranks": np.argsort(np.argsort(-merit)).tolist()}))


def leader(random, models):
    """The leader is clear of any other model."""
    gaps = difference_table(ranked(random, models))
    leads = gaps.filter(model=gaps["model"][0])
    return len(contenders(leads)) < leads.height


def versus(random, models):
    """The leader is clear of the model that the study named."""
    gaps = difference_table(ranked(random, models))
    own = gaps.filter(model=gaps["model"][0], other="0").to_dicts()
    return any(standing(gap, models - 1) == "That difference is settled." for gap in own)


def drop(random, models):
    """Some checkpoint fell below the one before it."""
    estimates = ranked(random, models)
    gaps = difference_table(estimates, list(pairwise(estimates.models))).to_dicts()
    return any(gap_finding(gap, "", len(gaps)).verdict == "below" for gap in gaps)


NULLS = {
    null.__name__: null
    for null in (
        gain,
        judge_adds,
        ablation,
        recommendation,
        kind,
        coverage,
        bias,
        gap,
        score_ablation,
        reliability,
    )
} | {
    f"{null.__name__}_of_{models}": partial(null, models=models)
    for null in (leader, versus, drop)
    for models in (2, 8, 32)
}


def rate(null, seeds):
    return np.mean([null(np.random.default_rng(seed)) for seed in seeds])


def _judge(noise, price=1.0):
    return {
        "provider": "simulated",
        "model": f"sim:noise={noise}",
        "price": {"input": price, "output": price},
    }


def _corpus(seed, **settings):
    """Its reasoning says nothing, so removing it changes only the judge's noise."""
    made = generate(domains=("maths",), steps=2, seed=seed, signal="messages", **settings)
    for line in made.transcripts:
        for message in line["messages"]:
            if "reasoning_content" in message:
                message["reasoning_content"] = "I take the next step."
            for call in message.get("tool_calls", ()):
                call["function"]["arguments"] = "{}"
            if message["role"] == "tool":
                message["content"] = "Done."
    return made


def equal_judges(seed):
    """A backtest with a real signal, two idle channels, and three equal judges at different prices."""
    made = _corpus(seed, models=16, items=60)
    judges = {name: _judge(0.5 + n * 1e-6, 8.0**n) for n, name in enumerate(["cheap", "middle", "dear"])}
    study = {"judges": judges, "task": {"period": "2024-H2", "items": 12}, "run": {"protocols": ["listwise"]}}
    study["experiments"] = {"remove": ["reasoning", "tools"]}
    return made.transcripts, made.models, study, {"ablation", "judge", "recommendation", "coverage"}


def no_signal(seed):
    """The references' capability has nothing to do with their transcripts, which the judge ranks by lot."""
    made = _corpus(seed, models=13, items=24)
    capability = [*np.random.default_rng(seed).normal(size=12).tolist(), None]
    models = made.models.select("model", capability=pl.Series(capability))
    study = {"judges": {"main": _judge(1000)}, "experiments": {"shuffled_labels": True, "draws": 20}}
    study["run"] = {"protocols": ["accuracy", "listwise"]}
    return made.transcripts, models, study, {"gain", "judge_adds", "bias", "shuffle_control"}


def equal_models(seed):
    """A rubric over transcripts that were dealt out to the models at random."""
    made, random = _corpus(seed, models=6, items=12), np.random.default_rng(seed)
    for number, line in enumerate(made.transcripts):
        if number % 6 == 0:
            names = random.permutation(6)
        line["model"] = f"model-{names[number % 6]}"
    study = {"judges": {"main": _judge(0.5)}, "experiments": {"remove": ["reasoning", "tools"]}}
    study["rubric"] = {"prompt": "How careful?", "scale": [1, 10]}
    return made.transcripts, None, study, {"gap", "score_ablation"}


def stated(world, seed):
    """For each kind of claim that is null in this world, whether the report of one study made it."""
    transcripts, models, study, kinds = world(seed)
    with TemporaryDirectory() as name:
        folder = Path(name)
        data = {"transcripts": str(folder / "logs.jsonl")}
        Path(data["transcripts"]).write_text("".join(json.dumps(line) + "\n" for line in transcripts))
        if models is not None:
            data["models"] = str(folder / "models.csv")
            models.write_csv(data["models"])
        study = judge_engine.load_study(study | {"data": data}, run={"cache": str(folder / "cache")})
        run = judge_engine.run(study, folder / "out")
        report, choice = outline(run), run.table("frontier_choice")
    parts = [*report.claims, *(part for section in report.sections for part, _ in section.walk())]
    claims = [part for part in parts if isinstance(part, Claim) and part.finding]
    # Fitting noise does cost accuracy, so only the flattering verdict on these is false.
    one_sided = ("gain", "judge_adds", "shuffle_control")
    made = {
        claim.kind
        for claim in claims
        if claim.finding.verdict == "below" or (claim.finding.clear and claim.kind not in one_sided)
    } - {"recommendation"}
    if choice is not None and choice["judge"].item() not in ("", "cheap"):
        made.add("recommendation")
    return {kind: kind in made for kind in kinds}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, default=1000)
    parser.add_argument("--studies", type=int, default=0)
    asked, rates = parser.parse_args(), defaultdict(dict)
    for name, null in NULLS.items() if asked.draws else []:
        rates[name]["drawn"] = f"{rate(null, range(asked.draws)):.1%}"
    for world in (equal_judges, no_signal, equal_models) if asked.studies else []:
        counts = Counter()
        for seed in range(asked.studies):
            counts.update({kind: int(made) for kind, made in stated(world, seed).items()})
        for name, count in counts.items():
            rates[name]["run"] = f"{count / asked.studies:.1%}"
    print(f"| Claim | In {asked.draws:,} drawn results | In {asked.studies:,} whole studies |\n|---|---|---|")
    for name, found in rates.items():
        print(f"| `{name}` | {found.get('drawn', '')} | {found.get('run', '')} |")


if __name__ == "__main__":
    main()
