import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from risk.controls.anomalies.detection import detect
from risk.controls.robust import running_median


def wave(n, period):
    return np.sin(2 * np.pi * np.arange(n) / period)


def found(values, freq="MS"):
    return detect(pd.date_range("2001-01-01", periods=len(values), freq=freq), np.asarray(values, float))


def kinds(result):
    return result.points["kind"][result.points["anomaly"]].to_dict()


@pytest.mark.parametrize("size", [-9, 20])
@pytest.mark.parametrize(("n", "period", "freq"), [(36, 12, "MS"), (84, 12, "MS"), (400, 7, "D")])
def test_a_lasting_step_is_reported_and_hides_no_later_spike(n, period, freq, size):
    values = 100 + 8 * wave(n, period) + np.random.default_rng(n + 1000).normal(size=n)
    step, spike = n // 2 + 1, n // 2 + 6
    values[step:] += size
    values[spike] += 12
    result = found(values, freq)
    assert kinds(result) == {step: "step", spike: "point"}
    assert result.points["change"][step] == pytest.approx(size, abs=2)
    assert result.periods == (period,)


@pytest.mark.parametrize(("old", "new"), [(0, 1), (500.1, 550.3), (7, 0)])
@pytest.mark.parametrize(("n", "freq"), [(36, "MS"), (500, "D")])
def test_a_fixed_charge_that_changes_once_has_one_step(old, new, n, freq):
    assert kinds(found(np.where(np.arange(n) < 20, old, new), freq)) == {20: "step"}


def test_a_spike_within_an_odd_year_is_a_point_of_its_own():
    values = 100 + 8 * wave(96, 12) + np.random.default_rng(1000).normal(size=96)
    values[36:48] += 9
    values[42] += 15
    assert kinds(found(values)) == dict.fromkeys(range(36, 48), "stretch") | {42: "point"}


@pytest.mark.parametrize("seed", range(1000, 1006))
@pytest.mark.parametrize("missing", [0, 1])
def test_two_odd_months_in_three_years_outrank_the_decembers(seed, missing):
    random = np.random.default_rng(seed)
    costs = 1000 + 400.0 * (np.arange(36) % 12 == 11) + random.normal(0, 20, 36)
    *odd, gap = random.choice(11, 3, replace=False) + 12 * random.integers(3, size=3)
    costs[odd] += random.uniform(200, 700, 2)
    costs[[gap] * missing] = np.nan
    points = found(costs).points
    assert set(points["score"].nlargest(2).index) == set(odd)
    assert points["anomaly"][odd].all()
    assert not points["anomaly"][11::12].any()


def test_a_slow_swing_is_marked_at_its_peak():
    values = np.random.default_rng(1000).normal(size=2000) + 2.0 * np.exp(-(((np.arange(2000) - 900) / 25) ** 2))
    ((at, kind),) = kinds(found(values, "D")).items()
    assert (kind, abs(at - 900) < 25) == ("swing", True)


def test_bursts_that_are_a_habit_hide_neither_the_largest_nor_a_dip():
    random = np.random.default_rng(1000)
    values = random.normal(size=3000) + (random.random(3000) < 0.08) * random.uniform(5, 60, 3000)
    values[[700, 2100]] = 150, -9
    result = found(values, "h")
    assert {700, 2100} <= set(kinds(result))
    assert len(kinds(result)) < 30
    assert result.habitual > 150


def test_many_spikes_that_stand_apart_are_all_listed():
    random = np.random.default_rng(1000)
    values, spikes = random.normal(size=1500), np.sort(random.choice(1500, 30, replace=False))
    values[spikes] += random.uniform(10, 30, 30)
    assert list(kinds(found(values, "D"))) == spikes.tolist()


def test_clean_series_are_seldom_flagged():
    random, alarms = np.random.default_rng(1000), 0
    for n, freq in [(36, "MS"), (120, "MS"), (600, "B")] * 4:
        for usual in 0.0, 6 * wave(n, 12) + np.arange(n) / 20:
            alarms += bool(kinds(found(usual + random.normal(size=n), freq)))
    assert alarms <= 1


@settings(max_examples=15)
@given(st.integers(0, 199), st.integers(1, 3000))
def test_running_medians_agree_with_pandas(half, n):
    values = np.random.default_rng(n).integers(20, size=n).astype(float)
    expected = pd.Series(values).rolling(2 * half + 1, center=True, min_periods=1).median()
    assert running_median(values, half).tolist() == expected.tolist()


@pytest.mark.parametrize(("n", "freq"), [(50, "D"), (101, "D"), (101, "B"), (365, "D")])
def test_a_series_that_alternates_has_that_season_and_no_anomaly(n, freq):
    result = found(np.arange(n) % 2, freq)
    assert (result.periods, kinds(result)) == ((2,), {})


def test_noise_has_no_season():
    assert not any(found(values, "D").periods for values in np.random.default_rng(5).normal(size=(25, 120)))


def test_three_odd_values_at_an_end_are_points_and_not_a_step_from_the_day_before():
    values = np.random.default_rng(2).normal(size=200)
    values[[0, 1, 2, -3, -2, -1]] += 9
    assert kinds(found(values, "D")) == dict.fromkeys([0, 1, 2, 197, 198, 199], "point")


@pytest.mark.parametrize(("odd", "noise"), [(40.0, 5.0), (40.0, 0.0), (40 + 9 * np.cos(np.arange(12)), 0.0)])
def test_an_odd_year_among_flat_years_is_a_stretch_and_the_month_after_is_usual(odd, noise):
    values = np.random.default_rng(2).normal(500, noise, 120)
    values[60:72] += odd
    result = found(values)
    assert kinds(result) == dict.fromkeys(range(60, 72), "stretch")
    assert result.points["expected"].to_numpy() == pytest.approx(500, abs=8)
