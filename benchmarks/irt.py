"""The item response fit against girth's `twopl_mml`, on responses drawn from the model's priors.

Run `python benchmarks/irt.py` where girth is installed too. Times are CPU seconds and include the abilities.
Errors are root mean squares against the planted parameters.
"""

import time
import warnings

import girth
import numpy as np

from judge_engine.stats.irt import Items, fit_irt

RUNS = 3


def simulate(random, models, items):
    ability = random.normal(size=models)
    planted = Items(random.lognormal(0, 0.5, items), random.normal(size=items), np.zeros(items))
    return (planted.a, planted.b, ability), random.random((models, items)) < planted.probability(ability)


def ours(solved):
    fit = fit_irt(solved.astype(float), np.ones(solved.shape), np.zeros(solved.shape[1]))
    return fit.items.a, fit.items.b, fit.ability


def theirs(solved):
    # girth cannot place an item that everyone solved or failed. It is spared them, and so are its errors.
    mixed = solved.any(axis=0) & ~solved.all(axis=0)
    responses = solved[:, mixed].T.astype(int)
    with warnings.catch_warnings(action="ignore"):
        fit = girth.twopl_mml(responses)
    a, b = np.full((2, len(mixed)), np.nan)
    a[mixed], b[mixed] = fit["Discrimination"], fit["Difficulty"]
    return a, b, fit["Ability"]


def measure(fitter, planted, solved):
    start = time.process_time()
    found = fitter(solved)
    seconds = time.process_time() - start
    return seconds, *(np.sqrt(np.nanmean((x - y) ** 2)) for x, y in zip(found, planted, strict=True))


def main():
    random = np.random.default_rng(0)
    data = [simulate(random, 50, 500) for _ in range(RUNS)]
    small = np.mean([[measure(fitter, *run) for fitter in (ours, theirs)] for run in data], axis=0)
    large = measure(ours, *simulate(random, 300, 20_000))
    print(
        "| Fit | Models × items | Seconds | Error in a | Error in b | Error in θ |\n|---|---|---|---|---|---|"
    )
    labels = ("judge-engine | 50 × 500", "girth | 50 × 500", "judge-engine | 300 × 20,000")
    for label, figures in zip(labels, [*small, large], strict=True):
        print(f"| {label} | " + " | ".join(f"{figure:.3g}" for figure in figures) + " |")
    print(f"\n{small[1, 0] / small[0, 0]:.0f}× faster")


if __name__ == "__main__":
    main()
