"""Simulated evidence about models of planted capability."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from judge_engine.protocols.evidence import JUDGMENTS, OUTCOMES, Evidence
from judge_engine.tasks.task import Task


def task_of(capability, targets, **fields):
    """A Predict job from a mapping of references to their capability."""
    fields = {"easy": (), "observed": (), **fields}
    references, values = tuple(capability), tuple(map(float, capability.values()))
    return Task(references=references, capability=values, targets=tuple(targets), **fields)


def judgments_of(rows, kind="recorded", benchmark="maths"):
    """Judgments from rows of (item, models, ranks)."""
    names = "kind", "benchmark", "item_id", "models", "ranks"
    rows = [(kind, benchmark, str(item), list(models), list(ranks)) for item, models, ranks in rows]
    return pl.DataFrame([dict(zip(names, row, strict=True)) for row in rows], JUDGMENTS)


def duels(results, **options):
    """Judgments from {(first, second): (wins, losses)}, a pair's games each on another item."""
    rows = [
        (item, pair, (1, 2) if item < wins else (2, 1))
        for pair, (wins, losses) in results.items()
        for item in range(wins + losses)
    ]
    return judgments_of(rows, **options)


def evidence_of(judgments=None, outcomes=None, models=None, **vectors):
    judgments = pl.DataFrame(schema=JUDGMENTS) if judgments is None else judgments
    return Evidence(
        pl.DataFrame(schema=OUTCOMES) if outcomes is None else outcomes, judgments, models, **vectors
    )


@dataclass
class World:
    """References drawn from N(0, 1), and targets that are `ahead` of them."""

    seed: int = 0
    references: int = 10
    targets: int = 6
    ahead: float = 1.0
    items: int = 30

    def __post_init__(self):
        self.random = np.random.default_rng(self.seed)
        self.names = [f"model-{number}" for number in range(self.references + self.targets)]
        self.theta = self.random.normal(size=len(self.names))
        self.theta[self.references :] += self.ahead
        self.truth = self.theta[self.references :]
        known = dict(zip(self.names[: self.references], self.theta, strict=False))
        self.task = task_of(known, self.names[self.references :])

    def impression(self, slope, style):
        """Models × items: capability, a lasting style of each model's own, and noise."""
        lasting = slope * self.theta + style * self.random.normal(size=len(self.names))
        return lasting[:, None] + self.random.normal(size=(len(self.names), self.items))

    def lists(self, slope=1.0, style=0.4, size=8):
        seen, rows = self.impression(slope, style), []
        for item in range(self.items):
            for group in np.array_split(self.random.permutation(len(seen)), -(-len(seen) // size)):
                ranks = (-seen[group, item]).argsort().argsort() + 1
                rows.append((item, [self.names[model] for model in group], ranks.tolist()))
        return judgments_of(rows)

    def cells(self, **columns):
        return pl.DataFrame(
            {
                "model": np.repeat(self.names, self.items),
                "benchmark": "maths",
                "item_id": np.tile(np.arange(self.items).astype(str), len(self.names)),
                **columns,
            }
        )

    def outcomes(self, slope=0.6, style=0.2, ease=0.5):
        return self.cells(correct=(self.impression(slope, style) + ease > 0).ravel())

    def ratings(self):
        rows = self.cells(score=5 + self.impression(1.0, 0.4).ravel())
        rows = rows.with_columns(
            kind=pl.lit("absolute"), models=pl.concat_list("model"), ranks=None, estimates=None
        )
        return rows.select(JUDGMENTS.names()).cast(JUDGMENTS)

    def estimates(self, readings=4):
        """Each model's estimates, on the scale that a judge of portfolios sees."""
        known = self.theta[: self.references]
        seen = 0.8 * (self.theta - known.mean()) + 0.3 * self.random.normal(size=len(self.names))
        shown = 50 + 10 * (seen + 0.3 * self.random.normal(size=(readings, len(seen)))) / known.std(ddof=1)
        row = {"kind": "portfolio", "benchmark": "", "item_id": ""}
        cells = [
            (model, value) for own in shown.tolist() for model, value in zip(self.names, own, strict=True)
        ]
        return pl.DataFrame(
            [row | {"models": [model], "estimates": [value]} for model, value in cells], JUDGMENTS
        )

    def vectors(self, slopes=(1.0, 0.5, 0.0)):
        columns = [self.impression(slope, 0.3).ravel() for slope in slopes]
        return self.cells(vector=np.column_stack(columns).astype(np.float32))

    def everything(self):
        days = (20_000 + 100 * self.impression(1.0, 1.0)[:, 0]).astype(int)
        models = pl.DataFrame({"model": self.names, "release_date": pl.Series(days).cast(pl.Date)})
        judgments = pl.concat([self.lists(), self.ratings()])
        outcomes, *vectors = self.outcomes(), self.vectors(), self.vectors()
        return Evidence(outcomes, judgments.vstack(self.estimates()), models, *vectors)
