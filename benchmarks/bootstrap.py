"""`rank` on a million simulated verdicts among 100 models, against `evalica.bootstrap`.

Run `python benchmarks/bootstrap.py` where evalica is installed too. Times are CPU seconds. Ours is the whole
of `rank` on a data frame, with 2,000 draws. evalica, which resamples rows, is timed at two small numbers of
draws and scaled to 2,000.
"""

import time

import evalica
import numpy as np
import polars as pl

import judge_engine
from judge_engine.protocols.leaderboard import DRAWS

VERDICTS, MODELS = 1_000_000, 100
FEW, MORE = 2, 8


def simulated_verdicts(random):
    strength = random.normal(size=MODELS)
    first = random.integers(MODELS, size=VERDICTS)
    second = (first + random.integers(1, MODELS, size=VERDICTS)) % MODELS
    lead = strength[first] - strength[second] + random.logistic(size=VERDICTS)
    winner = np.select([lead > 0.2, lead < -0.2], ["a", "b"], "tie")
    return pl.DataFrame({"model_a": first, "model_b": second, "winner": winner}).cast(pl.String)


def timed(function, *arguments, **options):
    start = time.process_time()
    result = function(*arguments, **options)
    return time.process_time() - start, result


def evalica_seconds(verdicts):
    """The time for `DRAWS` draws, and the strengths."""
    spelling = {"a": evalica.Winner.X, "b": evalica.Winner.Y, "tie": evalica.Winner.Draw}
    first, second, winners = (column.to_list() for column in verdicts)
    arguments = evalica.bradley_terry, first, second, [spelling[winner] for winner in winners]
    (few, _), (more, result) = (
        timed(evalica.bootstrap, *arguments, n_resamples=draws, bootstrap_method="percentile", random_state=0)
        for draws in (FEW, MORE)
    )
    return few + (more - few) / (MORE - FEW) * (DRAWS - FEW), np.log(result.result.scores)


def main():
    random = np.random.default_rng(0)
    verdicts = simulated_verdicts(random)
    print("| Items | judge-engine, s | evalica, s | Ratio | Largest difference in strength |")
    print("|---|---|---|---|---|")
    for items in (1_000, 100_000, VERDICTS):
        ours, board = timed(judge_engine.rank, verdicts.with_columns(item_id=np.arange(VERDICTS) % items))
        theirs, strength = evalica_seconds(verdicts)
        difference = board["strength"].to_numpy() - (strength - strength.mean())[board["model"].to_list()]
        print(
            f"| {items:,} | {ours:.1f} | {theirs:,.0f} | {theirs / ours:.0f}× | {abs(difference).max():.0e} |"
        )


if __name__ == "__main__":
    main()
