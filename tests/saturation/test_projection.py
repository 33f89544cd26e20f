from datetime import date, timedelta

import numpy as np
from pytest import approx
from scipy.special import expit, logit

from judge_engine.saturation.backtest import backtest
from judge_engine.saturation.history import Record, first_reaching, months_between
from judge_engine.saturation.projection import trend

START = date(2020, 1, 1)


def day(months):
    return START + timedelta(round(months * 30.4375))


def history(months, logits):
    return [Record(day(m), None, expit(y), 1 - expit(y)) for m, y in zip(months, logits, strict=True)]


def s_curve(pace, months):
    return history(range(months), -2 + pace * np.arange(months))


def test_an_s_curve_is_extended_to_its_crossing():
    middle, low, high = trend(s_curve(0.1, 13), day(12)).dates(0.9)
    assert months_between(START, middle) == approx((logit(0.9) + 2) / 0.1, abs=0.2)
    assert day(12) < low < middle < high


def test_later_records_are_not_seen():
    assert trend(s_curve(0.1, 40), day(12)) == trend(s_curve(0.1, 13), day(12))


def test_short_and_stalled_histories_get_no_date():
    assert trend(s_curve(0.1, 2), day(12)) is None
    assert trend(s_curve(0.1, 5), day(40)).dates(0.9) == (None, None, None)


def test_the_interval_covers_simulated_histories_whose_pace_shifts():
    rng, held = np.random.default_rng(0), []
    for _ in range(400):
        months = np.cumsum(rng.exponential(3, 400))
        logits = -3 + np.cumsum(rng.exponential(0.25, 400))
        months = np.where(months > 24, 24 + (months - 24) * rng.lognormal(0, 0.5), months)
        records = history(months, logits)
        reached = first_reaching(records, 0.9)
        if reached > day(24) and (fitted := trend(records, day(24))):
            _, low, high = fitted.dates(0.9)
            held.append((low or date.max) <= reached <= (high or date.max))
    assert 0.74 < np.mean(held) < 0.86


def test_the_backtest_rewards_a_trend_that_holds():
    days = [day(m) for m in range(60)]
    result = backtest([(s_curve(pace, 60), days) for pace in np.linspace(0.08, 0.1, 6)], 0.9)
    assert all(each.error < 0.02 < each.gain_low for each in result.horizons)
    assert {each.gain.verdict for each in result.horizons} == {"above"}
    assert [each.months for each in result.horizons] == [6, 12, 24]
    assert result.inside > 10 and result.undecided == 0


def test_the_backtest_shows_when_no_change_wins():
    # Progress stops in June 2020, and scores keep coming.
    result = backtest([(s_curve(0.5, 6), [day(m) for m in range(60)])], 0.9)
    assert all(each.no_change_error == 0 < each.error for each in result.horizons)
    assert {each.gain.verdict for each in result.horizons} == {"too_little"}
    assert result.late > 0 == result.inside
