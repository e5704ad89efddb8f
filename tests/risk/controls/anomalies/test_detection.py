import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from typer.testing import CliRunner

import reports
from reports.cli import app
from risk.controls.anomalies.detection import detect
from tests import PUBLIC_DATA
from tests.support.numenta import tally

DAYS = np.arange(1500)
NAB_WINDOWS = {  # Numenta's labels
    "art_daily_small_noise": [],
    "art_daily_jumpsup": [("2014-04-10 16:15", "2014-04-12 01:45")],
    "nyc_taxi": [
        ("2014-10-30 15:30", "2014-11-03 22:30"),
        ("2014-11-25 12:00", "2014-11-29 19:00"),
        ("2014-12-23 11:30", "2014-12-27 18:30"),
        ("2014-12-29 21:30", "2015-01-03 04:30"),
        ("2015-01-24 20:30", "2015-01-29 03:30"),
    ],
}


def wave(n, period):
    return np.sin(2 * np.pi * np.arange(n) / period)


def found(values, freq="D"):
    return detect(pd.date_range("2001-01-01", periods=len(values), freq=freq), np.asarray(values, float))


def flagged(result):
    return np.flatnonzero(result.points["anomaly"]).tolist()


@pytest.mark.parametrize("seed", range(100, 104))
@pytest.mark.parametrize(
    "usual",
    [1000 + 0 * wave(84, 12), 1000 + 4 * np.arange(84) + 150 * wave(84, 12), 1000 + 400.0 * (np.arange(84) % 12 == 11)],
    ids=["flat", "trend and season", "December bonus"],
)
def test_six_one_off_costs_in_84_months(usual, seed):
    random = np.random.default_rng(seed)
    months = np.sort(random.choice(84, 6, replace=False))
    costs = usual + random.normal(0, 20, 84)
    costs[months] += random.uniform(160, 900, 6)
    assert flagged(found(costs, "ME")) == months.tolist()


@pytest.mark.parametrize(("period", "freq", "years"), [(12, "MS", 8), (52, "W", 6), (365, "D", 5)])
@pytest.mark.parametrize("oddity", ["flat", "inverted", "raised"])
@pytest.mark.parametrize("year", [0, 2, -1])
def test_one_odd_year_among_seasonal_years(period, freq, years, oddity, year):
    n = period * years
    season, odd = 10 * wave(n, period), np.arange(n) // period == year % years
    changed = {"flat": 0 * season, "inverted": -season, "raised": season + 7}[oddity]
    result = found(
        np.linspace(100, 115, n) + np.where(odd, changed, season) + np.random.default_rng(n).normal(size=n), freq
    )
    assert result.periods == pytest.approx([period], abs=0.5)
    assert result.points["anomaly"][odd].mean() > 0.75
    assert result.points["anomaly"][~odd].mean() < 0.015


@pytest.mark.parametrize(
    ("pattern", "periods"),
    [
        (0 * DAYS, []),
        (10 * wave(1500, 37) + DAYS / 50, [37]),
        (5 * wave(1500, 7) + 10 * wave(1500, 365.25), [7, 365.25]),
        (20.0 * pd.date_range("2001-01-01", periods=1500).is_month_end, [365.25 / 12]),
        ((5 + DAYS / 60) * wave(1500, 30), [30]),
        ((DAYS / 100) ** 2 + 5 * wave(1500, 17), [17]),
        (20.0 * (DAYS % 100 < 30), [100]),
    ],
    ids=["noise", "trend", "two seasons", "month ends", "growing season", "bending trend", "square wave"],
)
def test_the_pattern_is_not_flagged_but_a_spike_in_it_is_despite_gaps(pattern, periods):
    random = np.random.default_rng(50)
    values = pattern + random.normal(size=1500)
    values[900] += 9
    kept = (random.random(1500) > 0.1) & (abs(DAYS - 400) > 40) | (DAYS == 900)
    order = random.permutation(np.flatnonzero(kept))
    result = detect(pd.date_range("2001-01-01", periods=1500)[order], values[order])
    assert sorted(result.periods) == periods
    assert order[flagged(result)].tolist() == [900]


def test_a_bad_tick_in_a_price_is_one_anomaly():
    prices = 100 * np.exp(np.random.default_rng(3).normal(0, 0.01, 1000).cumsum())
    prices[500] *= 1.1
    result = found(prices, "B")
    assert (flagged(result), result.periods, result.step) == ([500], (), "weekday")


def test_real_exchange_rates_have_no_season_and_few_anomalies():
    result = reports.anomalies(PUBLIC_DATA / "eurofxref-hist.zip", values=["AUD", "CHF", "BGN"])
    assert result.series["period"].isna().all()
    assert (result.series["anomalies"] < 0.005 * result.series["values"]).all()
    assert result.episodes.query("series == 'CHF'")["start"].iloc[0] == pd.Timestamp("2015-01-15")


def test_exact_patterns_have_only_their_faults():
    for values in np.full(84, 500.0), np.arange(84) * 0.1, wave(84, 12):
        assert flagged(found(values, "MS")) == []
        assert flagged(found(values + 3 * (np.arange(84) == 40), "MS")) == [40]


def test_plain_and_robust_z_scores():
    values = np.random.default_rng(0).normal(5, 2, 60)
    points = found(values).points
    assert points["z"].to_numpy() == pytest.approx(stats.zscore(values, ddof=1))
    robust = (values - np.median(values)) / stats.median_abs_deviation(values, scale="normal")
    assert points["robust_z"].to_numpy() == pytest.approx(robust, rel=1e-5)


@settings(max_examples=80)
@given(
    st.lists(
        st.one_of(st.sampled_from([0, 1, 7, np.nan]), st.floats(-1e12, 1e12, width=64).map(lambda x: round(x, 9))),
        max_size=50,
    ),
    st.sampled_from(["MS", "B", "D", "h", "YS", "W"]),
)
def test_any_series_gets_scores_that_agree_with_its_flags(values, freq):
    points = found(values, freq).points
    assert (np.isfinite(points["score"]) == np.isfinite(values)).all()
    assert (points["anomaly"] == (points["score"] > 1)).all()


@pytest.mark.parametrize(("name", "needed"), [("art_daily_small_noise", 0), ("art_daily_jumpsup", 1), ("nyc_taxi", 4)])
def test_numentas_benchmark(restricted_data, name, needed):
    points = reports.anomalies(restricted_data / f"nab_{name}.csv").anomalies
    windows = [points["time"].between(*window) for window in NAB_WINDOWS[name]]
    assert sum(points["anomaly"][window].any() for window in windows) >= needed
    others = points["anomaly"][~np.any(windows, axis=0)] if windows else points["anomaly"]
    assert others.mean() < 0.005 if windows else not others.any()


def test_the_command_gives_empty_and_constant_series_a_plain_answer(tmp_path):
    costs = 100 + np.random.default_rng(0).normal(size=40)
    costs[7] = 150
    months = pd.period_range("2020-01", periods=40, freq="M").astype(str)
    pd.DataFrame({"month": months, "<b>costs": costs, "rent": 5, "none": None}).to_csv(tmp_path / "a.csv", index=False)
    done = CliRunner().invoke(app, ["anomalies", str(tmp_path / "a.csv"), "--out", str(tmp_path / "o"), "--strict"])
    assert done.exit_code == 1, done.exception
    assert "rent is constant" in done.output
    assert "none is empty" in done.output
    table = pd.read_parquet(tmp_path / "o/anomalies.parquet")
    assert list(table)[:5] == ["series", "time", "value", "score", "anomaly"]
    assert table.loc[table["anomaly"], ["time", "value"]].to_numpy().tolist() == [[pd.Timestamp("2020-08"), 150]]
    assert "<b>costs" not in (tmp_path / "o/anomalies.html").read_text()


@pytest.mark.parametrize("books", [("FX", "Oil"), (101, 102)])
@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (["PnL"], ["{0}", "{1}"]),
        (["pnl", "{1}"], ["{1}"]),
        (["{1}"], ["{1}.pnl", "{1}.var"]),
        (["{1}.pnl"], ["{1}.pnl"]),
        ([], ["{0}.pnl", "{1}.pnl", "{0}.var", "{1}.var"]),
    ],
)
def test_a_table_that_is_long_by_book_gives_a_series_for_each_book(books, values, expected):
    random, days = np.random.default_rng(1), pd.bdate_range("2025-01-01", periods=120)
    table = pd.DataFrame({"date": days.repeat(2), "ref": [f"R{n}" for n in range(240)], "book": books * 120})
    table = table.assign(pnl=random.normal(0, 1, 240), var=random.normal(50, 1, 240))
    table.loc[101, "pnl"] = 30.0
    result = reports.anomalies(table, values=[name.format(*books) for name in values])
    assert result.series["series"].tolist() == [name.format(*books) for name in expected]
    assert set(result.series["values"]) == {120}
    worst = result.episodes.iloc[0]
    assert (worst["series"].removesuffix(".pnl"), worst["start"], worst["value"]) == (str(books[1]), days[50], 30.0)


@pytest.mark.thorough
def test_numentas_real_series(restricted_data):
    total = tally(restricted_data, "seasonal").sum()
    assert total["windows"] == 49
    assert total["found"] >= 42
    assert total["false"] < 0.005 * total["others"]
