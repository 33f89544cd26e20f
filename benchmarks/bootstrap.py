"""`rank` on a million simulated verdicts among 100 models, against `evalica.bootstrap`.

Run `python benchmarks/bootstrap.py` where evalica is installed too. Times are CPU seconds. Ours is the whole
of `rank` on a data frame, with 2,000 draws. evalica, which resamples rows, is timed at two small numbers of
draws and scaled to 2,000. Verdict tables given as arguments are ranked by both too, and the strengths
compared.
"""

import sys
import time

import evalica
import numpy as np
import polars as pl

import judge_engine
from judge_engine.analysis.leaderboard import DRAWS, leaderboard

VERDICTS, MODELS = 1_000_000, 100
FEW, MORE = 2, 8


def simulated_verdicts(random):
    strength = random.normal(size=MODELS)
    first = random.integers(MODELS, size=VERDICTS)
    second = (first + random.integers(1, MODELS, size=VERDICTS)) % MODELS
    lead = strength[first] - strength[second] + random.logistic(size=VERDICTS)
    winner = np.select([lead > 0.2, lead < -0.2], ["a", "b"], "tie")
    return pl.DataFrame({"model_a": first, "model_b": second, "winner": winner}).cast(pl.String)


def simulated_lists(random, models):
    """Every model on each of 100 items, in lists of 8."""
    strength, rows = random.normal(size=models), []
    for item in range(100):
        seen = strength + random.gumbel(size=models)
        for group in np.array_split(random.permutation(models), -(-models // 8)):
            ranks = (-seen[group]).argsort().argsort() + 1
            rows.append(("b", str(item), [f"m{number}" for number in group], ranks.tolist()))
    return pl.DataFrame(rows, ["benchmark", "item_id", "models", "ranks"], orient="row")


def timed(function, *arguments, **options):
    start = time.process_time()
    result = function(*arguments, **options)
    return time.process_time() - start, result


def for_evalica(verdicts):
    spelling = {"a": evalica.Winner.X, "b": evalica.Winner.Y, "tie": evalica.Winner.Draw}
    first, second, winners = (verdicts[name].to_list() for name in ("model_a", "model_b", "winner"))
    return first, second, [spelling[winner] for winner in winners]


def difference(board, verdicts):
    """The largest difference between our strengths and evalica's."""
    theirs = np.log(evalica.bradley_terry(*for_evalica(verdicts), tolerance=1e-9, limit=10_000).scores)
    return abs(board["strength"].to_numpy() - (theirs - theirs.mean())[board["model"].to_list()]).max()


def evalica_seconds(verdicts):
    arguments = evalica.bradley_terry, *for_evalica(verdicts)
    (few, _), (more, _) = (
        timed(evalica.bootstrap, *arguments, n_resamples=draws, bootstrap_method="percentile", random_state=0)
        for draws in (FEW, MORE)
    )
    return few + (more - few) / (MORE - FEW) * (DRAWS - FEW)


def main(paths):
    for path in paths:
        print(f"{path}: strengths differ by {difference(judge_engine.rank(path), pl.read_csv(path)):.0e}")
    random = np.random.default_rng(0)
    verdicts = simulated_verdicts(random)
    print("| Items | judge-engine, s | evalica, s | Ratio | Largest difference in strength |")
    print("|---|---|---|---|---|")
    for items in (1_000, 100_000, VERDICTS):
        ours, board = timed(judge_engine.rank, verdicts.with_columns(item_id=np.arange(VERDICTS) % items))
        theirs, gap = evalica_seconds(verdicts), difference(board, verdicts)
        print(f"| {items:,} | {ours:.1f} | {theirs:,.0f} | {theirs / ours:.0f}× | {gap:.0e} |")
    for models in (100, 300, 600):
        print(f"{models} models in lists: {timed(leaderboard, simulated_lists(random, models))[0]:.1f} s")


if __name__ == "__main__":
    main(sys.argv[1:])
