import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import risk
from risk.greeks.trades import greek_checks, trade_risk
from risk.problems import InputError
from tests import REFERENCE
from tests.support.small import AS_OF, FLAT, SLOPED, history_of, quotes, trades, valued

ROW = {"product": "asian", "call_put": "call", "spot": 100.0, "strike": 100.0, "r_dom": 0.05, "r_for": 0.05}
ROW |= {"t_years": 1.0, "vol": 0.3}
OIL = {"IR.USD.1Y": 0.04, "CMD.WTI": 63.0, "CMD.WTI.M1": 64.0, "CMD.WTI.M2": 63.5, "CMD.WTI.M3": 63.1}
OIL["VOL.WTI.1Y.ATM"] = 0.3
SEASONED = {"product": "asian", "window_start": "2025-09-08", "expiry": "2025-09-30", "strike": 1.18}


def test_reference_values():
    found = risk.price(pd.read_csv(REFERENCE / "asian.csv"), greeks=False)
    assert (found["price"] - found["exact"]).abs().max() < 1e-4 and np.isfinite(found["price"]).all()
    published = found[found["method"] == "exact"]
    assert (
        (published["price"] - published["expected"]).abs() <= published["tolerance"] + 4 * published["std_error"]
    ).all()


@pytest.mark.parametrize("levels", [FLAT, SLOPED], ids=["flat", "smile"])
def test_a_stress_beyond_the_widest_total_vol_is_refused(levels):
    history = history_of(levels)
    row = trades(product="asian", call_put="put", window_start=AS_OF, expiry="2026-09-17", monitoring="weekly")
    stress = risk.ScenarioSet.from_frame(
        pd.DataFrame({name: [np.log(100)] for name in levels if "EURUSD" in name and "ATM" in name})
    )
    with pytest.raises(InputError, match="T0 has no finite value"):
        risk.revalue(risk.load_book(row, history), history.today, stress)


def test_where_turnbull_wakeman_is_off():
    rows = pd.DataFrame([ROW, ROW | {"vol": 0.6}]).assign(n_fixings=12, t_start=1 / 12)
    np.testing.assert_allclose(risk.price(rows, greeks=False)["price"], [6.9670200596, 13.843110024], atol=1e-4, rtol=0)


def test_a_huge_vol_against_plain_simulation():
    times = np.arange(1, 33) / 32
    sizes, shapes = np.linalg.eigh(np.minimum.outer(times, times))
    paths = stats.norm.ppf(stats.qmc.Sobol(32, rng=1).random(2**16)) @ (shapes * np.sqrt(sizes))[:, ::-1].T
    truth = np.exp(-0.05) * np.maximum(100 - 100 * np.exp(1.9 * paths - 1.9**2 * times / 2).mean(axis=1), 0).mean()
    row = ROW | {"vol": 1.9, "call_put": "put", "n_fixings": 32, "t_start": 1 / 32, "paths": 2**15}
    assert risk.price(pd.DataFrame([row]), greeks=False)["price"].item() == pytest.approx(truth, abs=5e-3)


def test_the_simulated_geometric_average_meets_the_exact_one():
    rows = pd.DataFrame([ROW | {"n_fixings": 10}, ROW | {"call_put": "put", "t_elapsed": 0.5, "average_so_far": 97}])
    exact, simulated = (risk.price(rows.assign(average="geometric", model=model), greeks=False) for model in ("", "mc"))
    assert ((exact["price"] - simulated["price"]).abs() < 4 * simulated["std_error"]).all()


@given(
    st.floats(40, 200), st.sampled_from([0, 1e-6, 0.003, 0.2, 0.9]), st.sampled_from([0.003, 0.5, 3]),
    st.sampled_from([0, 2, 30]), st.sampled_from([0, 0.2, 4]), st.floats(-0.02, 0.1),
)  # fmt: skip
def test_parity_and_the_order_of_the_two_averages(strike, vol, years, fixings, elapsed, rate):
    row = ROW | {"strike": strike, "vol": vol, "t_years": years, "n_fixings": fixings, "r_dom": rate, "paths": 1024}
    row |= {"t_elapsed": elapsed, "average_so_far": 104.0 if elapsed else np.nan}
    rows = pd.DataFrame([row, row | {"call_put": "put"}, row | {"average": "geometric"}])
    call, put, geometric = risk.price(rows, greeks=False)["price"]
    times = np.linspace(0, years, fixings) if fixings else (np.arange(4000) + 0.5) / 4000 * years
    mean = (104 * elapsed + 100 * np.exp((rate - 0.05) * times).mean() * years) / (elapsed + years)
    assert call - put == pytest.approx(np.exp(-rate * years) * (mean - strike), abs=2e-5)
    assert put >= -1e-7 and call >= geometric - 1e-7


@pytest.mark.parametrize("average", ["arithmetic", "geometric"])
@pytest.mark.parametrize("expiry", [AS_OF, "2026-03-18"])
def test_one_fixing_is_a_european_on_the_smile(average, expiry):
    asian = {"product": "asian", "average": average, "window_start": expiry}
    table = valued(trades(asian, {}, expiry=expiry, strike=1.13), history_of(SLOPED))
    figures = table[["pv", "delta", "gamma", "vega", "theta", "rho_dom", "rho_for"]].to_numpy()
    np.testing.assert_allclose(figures[0], figures[1], rtol=2e-4, atol=0.02)


def test_past_fixings_come_from_the_history():
    frame = quotes(FLAT, 30)
    past = frame.set_index("date")["FX.EURUSD"]["2025-09-08":"2025-09-16"]
    rows = trades(
        {}, {"average_so_far": past.mean()}, {"average": "geometric"}, {"window_end": "2025-09-16"}, **SEASONED
    )
    rows["strike"], history = 1.1, history_of(frame)
    book = risk.load_book(rows, history)
    found = trade_risk(book, history.today)
    assert list(book.trades["fixed_share"]) == [7 / 17, 7 / 17, 7 / 17, 1]
    assert book.trades["average_so_far"][2] == pytest.approx(stats.gmean(past))
    assert found.pv[0] == pytest.approx(found.pv[1]) and found.greeks["delta"][0] == pytest.approx(
        1e6 * 10 / 17, rel=3e-3
    )
    assert found.pv[3] == pytest.approx(1e6 * (past.mean() - 1.1) * np.exp(-0.04 * 15 / 365))
    assert greek_checks(found, history.today)["passed"].all()


def test_a_missing_past_fixing_is_refused_unless_the_average_is_given():
    frame = quotes(FLAT, 30)
    frame.loc[frame["date"] == "2025-09-10", "FX.EURUSD"] = np.nan
    with pytest.raises(InputError, match=r"row 2.*no fixing of EURUSD on 2025-09-10") as refusal:
        risk.load_book(trades({"average_so_far": 1.18}, {}, **SEASONED), history_of(frame))
    assert len(refusal.value.problems) == 1


def test_a_contract_s_fixings_follow_it_through_a_roll():
    frame = quotes(OIL, 40)
    oil = SEASONED | {"underlying": "WTI", "strike": 64, "window_start": "2025-08-18", "expiry": "2025-09-19"}
    book = risk.load_book(trades({"contract": "2025-10"}, {"contract": "SPOT"}, **oil), history_of(frame))
    past = frame.set_index("date")["2025-08-18":"2025-09-16"].drop(pd.Timestamp("2025-09-01"))
    october = past["CMD.WTI.M2"].where(past.index <= "2025-08-20", past["CMD.WTI.M1"])
    assert list(book.trades["average_so_far"]) == pytest.approx([october.mean(), past["CMD.WTI"].mean()])
    with pytest.raises(InputError, match="front month changes"):
        risk.load_book(trades(**oil), history_of(frame))


def test_an_average_of_normal_prices():
    row = ROW | {"model": "bachelier", "spot": -5.0, "strike": -5.0, "vol": 40.0}
    assert risk.price(pd.DataFrame([row]))["price"].item() == pytest.approx(np.exp(-0.05) * 40 / np.sqrt(6 * np.pi))


@pytest.mark.parametrize(
    ("cells", "column"),
    [
        ({"window_start": None}, "window_start"),
        ({"window_start": "2025-10-01"}, "window_start"),
        ({"window_end": "2025-10-01"}, "window_end"),
        ({"window_start": "2025-09-20", "window_end": "2025-09-21"}, "window_start"),
        ({"window_start": "2025-09-22", "average_so_far": 1.2}, "average_so_far"),
        ({"average_so_far": 118}, "average_so_far"),
        ({"window_start": "2024-01-01"}, "average_so_far"),
        ({"monitoring": "continuous"}, "monitoring"),
        ({"model": "closed_form"}, "model"),
        ({"average": "harmonic"}, "average"),
        ({"n_fixings": 12}, "n_fixings"),
    ],
)
def test_bad_trades_are_refused_by_row(cells, column):
    with pytest.raises(InputError) as refusal:
        risk.load_book(trades({}, cells, **SEASONED), history_of(FLAT, days=30))
    assert [(problem.row, problem.column) for problem in refusal.value.problems] == [(2, column)]


@pytest.mark.parametrize(
    ("cells", "column"),
    [
        ({"t_elapsed": 0.5}, "average_so_far"),
        ({"t_start": 1.5}, "t_start"),
        ({"n_fixings": 1e6}, "n_fixings"),
        ({"n_fixings": 12, "vol_step": 0.5}, "vol_step"),
        ({"vol": 3.0}, "product"),
    ],
)
def test_bad_calculator_rows_are_refused(cells, column):
    with pytest.raises(InputError) as refusal:
        risk.price(pd.DataFrame([ROW | cells]))
    assert [problem.column for problem in refusal.value.problems] == [column]
