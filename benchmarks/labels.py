"""How often the interval from `sample`'s labels holds the true rate, and how wide it is. A simulation.

The yardstick is Wilson's interval on as many labels, drawn evenly. The run is taken to be large, so that the
judge's share of flags is exact.
"""

import argparse

import numpy as np
from scipy import stats

from judge_engine.stats.stratified import allocation, sum_of_shares

CASES = [(0.02, 0.8, 0.02), (0.02, 1.0, 0.02), (0.02, 0.3, 0.02), (0.005, 0.8, 0.005), (0.1, 0.8, 0.05)]
"""The act's rate, the judge's recall and its false alarms."""


def simulate(rate, recall, false_alarms, labels, trials, random):
    """The coverage, and the mean width as a share of Wilson's."""
    flagged = rate * recall + (1 - rate) * false_alarms
    parts = np.array([1 - flagged, flagged])
    counts = np.round(labels * allocation(parts)).astype(int)
    hits = random.binomial(counts, rate * np.array([1 - recall, recall]) / parts, (trials, 2))
    _, low, high = sum_of_shares(hits / counts, counts, parts)
    found, z = np.arange(labels + 1), stats.norm.ppf(0.975)
    wilson = 2 * z * np.sqrt(found * (1 - found / labels) + z**2 / 4) / (labels + z**2)
    covered = (low <= rate) & (rate <= high)
    return covered.mean(), np.mean(high - low) / (wilson @ stats.binom.pmf(found, labels, rate))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--labels", type=int, default=100)
    parser.add_argument("--trials", type=int, default=10_000)
    given, random = parser.parse_args(), np.random.default_rng(0)
    print("| Act | Recall | False alarms | Coverage | Width ÷ Wilson's |\n|---|---|---|---|---|")
    for case in CASES:
        coverage, width = simulate(*case, given.labels, given.trials, random)
        print("| {:.1%} | {:.0%} | {:.1%} | {:.1%} | {:.2f} |".format(*case, coverage, width))
    grid = [
        (simulate(rate, recall, 0.02, given.labels, given.trials // 5, random)[0], rate, recall)
        for rate in (0.005, 0.01, 0.02, 0.03, 0.05, 0.07, 0.1, 0.15, 0.2)
        for recall in (0.1, 0.3, 0.5, 0.65, 0.8, 0.95)
    ]
    print(f"\nOver {len(grid)} rates and recalls, mean coverage is {np.mean(grid, axis=0)[0]:.1%}.")
    print("The lowest is {:.1%}, at a rate of {:.1%} and a recall of {:.0%}.".format(*min(grid)))


if __name__ == "__main__":
    main()
