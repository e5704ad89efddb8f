import numpy as np
import pandas as pd
import pytest

import reports
import risk
from tests.scenarios.explain.test_explain import causes, explain
from tests.support.commodities import ENERGY, tickets
from tests.support.days import figure
from tests.support.small import SLOPED, history_of, quotes

MARKET = quotes(SLOPED | ENERGY, 130)
HISTORY = history_of(MARKET)
FACTORS = ["IR.USD.2Y", "IR.EUR.1Y", "FX.EURUSD", "FX.USDJPY", "CMD.WTI.M2"]
FACTORS += ["VOL.USDJPY.6M.ATM", "VOL.EURUSD.1M.RR25", "VOL.WTI.1Y.ATM"]


def imported(*factors, notional=-4000.0):
    return tickets(*({"product": "sensitivity", "underlying": name, "notional": notional} for name in factors))


@pytest.mark.parametrize("name", FACTORS)
def test_the_pnl_is_the_notional_for_each_unit_of_the_factors_move(name):
    book, moves = risk.load_book(imported(name), HISTORY), HISTORY.moves(list(SLOPED | ENERGY), 100)
    level = HISTORY.today.levels[name]
    unit = {"IR": 1e-4, "VOL": 0.01}.get(name.split(".")[0], 0.01 * level)
    expected = -4000 * (HISTORY.today.shocked(moves, [name])[0] - level) / unit
    # The yen's rates over the spot lag move today's exchange rate a little.
    found = risk.revalue(book, HISTORY.today, moves)[0]
    np.testing.assert_allclose(found, expected, rtol=1e-4 if name == "FX.USDJPY" else 1e-9, atol=1e-6)


def test_imported_risk_counts_in_greeks_stress_and_limits_and_is_reported(tmp_path):
    config = {"var": {"window": 100}, "stress": {"scenarios": {"Rates up": {"IR.*": "+50bp"}}}}
    config["limits"] = [{"book": "ALL", "measure": "var", "threshold": 1}]
    result = reports.run(config, positions=imported(*FACTORS), market=MARKET, out=tmp_path)
    buckets = result["sensitivities"].query("book == 'ALL'").set_index("factor")["value"]
    assert buckets[FACTORS].tolist() == pytest.approx([-4000] * len(FACTORS), rel=1e-6)
    assert result["greek_checks"]["passed"].all() and result["sensitivity_checks"]["passed"].all()
    table = result["valuations"].set_index("underlying")
    assert table["pv"].abs().max() < 1e-6
    assert [table["rho_dom"]["IR.EUR.1Y"], table["vega"]["VOL.WTI.1Y.ATM"]] == pytest.approx([-4000, -4000])
    assert result["stress"].query("scenario == 'Rates up'")["pnl"].iloc[0] == pytest.approx(-400_000)
    firm = result["imported"].iloc[0]
    assert firm["imported_var"] == firm["var"] == figure(result) == result["limits"]["value"][0]
    assert firm["var_without"] == 0 and "Imported risk" in (tmp_path / "report.html").read_text()


def test_explain_gives_the_days_move_to_its_cause():
    rows = imported("IR.USD.2Y")
    gain = -4000 * MARKET["IR.USD.2Y"].diff().iloc[-1] / 1e-4
    assert causes(explain(rows, rows, MARKET)) == pytest.approx({"rates": gain, "cash_flows": -gain})


@pytest.mark.parametrize("has_named_contracts", [False, True])
def test_the_front_month_has_a_pnl_on_the_day_after_its_contract_expires(has_named_contracts):
    market = quotes(ENERGY, 130, "2025-09-23")  # the October contract last traded on the 22nd
    before, after = market.iloc[-2], market.iloc[-1]
    if has_named_contracts:
        market = market.assign(**{"CMD.WTI.2025-12": np.append(market["CMD.WTI.M3"][:-1], after["CMD.WTI.M2"])})
    future = {"product": "future", "underlying": "WTI.2025-10", "notional": 1000, "strike": 60, "trade_id": "F"}
    rows = pd.concat([imported("CMD.WTI.M1", "CMD.WTI.M2", "CMD.WTI.M3"), tickets(future)])
    gains = [-4000 * 100 * (after[f"CMD.WTI.M{now}"] / before[f"CMD.WTI.M{now + 1}"] - 1) for now in (1, 1, 2)]
    found = explain(rows, rows, market)["explain_trades"].set_index("trade_id").loc[["T0", "T1", "T2", "F"]]
    for column in ("spot", "delta", "risk_theoretical"):
        assert found[column].tolist() == pytest.approx([*gains, 0])
    replayed = reports.backtest({"var": {"window": 100}}, positions=rows[:1], market=market, days=2, write=False)
    held = gains[0] * before["CMD.WTI.M1"] / after["CMD.WTI.M1"]  # today's barrels, at that day's price
    assert replayed["backtest"]["pnl"].iloc[-1] == pytest.approx(held)


@pytest.mark.parametrize(
    ("cells", "words"),
    [
        ({"underlying": "IR.USD.7Y"}, "no IR.USD.7Y; add it, or map the risk to IR.USD"),
        ({"underlying": "USD 5Y"}, "is not a risk factor"),
        ({"notional_ccy": "EUR"}, "write USD"),
        ({"expiry": "2030-01-01"}, "has no date"),
    ],
)
def test_a_row_that_the_market_cannot_move_is_refused(cells, words):
    with pytest.raises(risk.InputError, match=words):
        risk.load_book(imported("IR.EUR.1Y").assign(**cells), HISTORY)
