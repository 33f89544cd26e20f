import numpy as np
import polars as pl
from pytest import approx

from judge_engine.analysis.dependence import checked, design_effect


def test_the_design_effect_accounts_for_noise_that_the_references_pass_on():
    """Both set-ups miss by 1, plus their own noise, less the mean of the references' noise."""
    random, means, plain, widened = np.random.default_rng(0), [], [], []
    roles = pl.DataFrame(
        {"model": range(25), "role": ["reference"] * 5 + ["target"] * 20, "truth": range(25)}
    )
    labels = {name: pl.lit("") for name in ("domain", "period", "variant", "draw", "judge", "protocol")}
    targets = checked(roles.with_columns(**labels))
    for noise in random.normal(0, 0.2, (150, 2, 25)):
        miss, other = 1 + noise[:, 5:] - noise[:, :5].mean(axis=1, keepdims=True)
        difference = miss**2 - other**2
        means.append(difference.mean())
        plain.append(difference.var(ddof=1) / 20)
        widened.append(plain[-1] * design_effect(targets.with_columns(miss=miss, other_miss=other)))
    assert np.var(means) > 3 * np.mean(plain)
    assert np.var(means) == approx(np.mean(widened), rel=0.25)
