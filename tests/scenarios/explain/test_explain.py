import numpy as np
import pandas as pd
import pytest

import reports
from reports.jobs.explain.page import explain_page
from tests.support.days import FORWARD, MIXED, figure, run
from tests.support.small import FLAT, SLOPED, quotes, trades

STILL = quotes(FLAT, 130).assign(**FLAT)
YESTERDAY = "2025-09-16"


def explain(before, after, market, top=None, **more):
    config = {"var": {"window": 100}, **(top or {})}
    result = reports.explain(config, before=before, positions=after, market=market, write=False, **more)
    totals = result["explain"].groupby(["book", "approach"])["pnl"].sum().unstack()
    change = result["daily_pnl"].set_index("book").eval("pv_after - pv_before")
    assert totals.sub(change, axis=0).abs().max(axis=None) < 1e-6
    return result


def causes(result, book="ALL", approach="revaluation"):
    pnl = result["explain"].query("book == @book and approach == @approach").set_index("cause")["pnl"]
    return pnl[pnl.abs() > 1e-6].to_dict()


def moved(market, last_days=1, **levels):
    market = market.copy()
    for name, level in levels.items():
        market.loc[market.index[-last_days:], name.replace("_", ".")] = level
    return market


def value(positions, market, as_of=None):
    return run(positions, market, {"as_of": as_of}, window=100)["valuations"]["pv"].sum()


@pytest.mark.parametrize(
    ("levels", "cause"),
    [({"FX_EURUSD": 1.19}, "spot"), ({"IR_USD_1Y": 0.042}, "rates"), ({"VOL_EURUSD_1Y_ATM": 0.09}, "vol")],
)
def test_one_move_has_one_cause(levels, cause):
    market = moved(STILL, **levels)
    found = causes(explain(trades(), trades(), market))
    assert set(found) == {"time", cause}
    assert found[cause] == pytest.approx(value(trades(), market) - value(trades(), STILL), rel=2e-3)
    assert sum(found.values()) == pytest.approx(value(trades(), market) - value(trades(), market, YESTERDAY))


@pytest.mark.parametrize("smile", ["sticky_delta", "sticky_strike"])
def test_greeks_explain_an_ordinary_day(smile):
    market = quotes(SLOPED, 130)
    if smile == "sticky_delta":
        market = moved(market, **{"VOL_USDJPY_6M_RR25": -0.013})
    by_trade = explain(MIXED, MIXED, market, {"smile": smile})["explain_trades"]
    gross = by_trade[["time", "spot", "rates", "vol"]].abs().sum(axis=1)
    assert (by_trade["unexplained"].abs() < (0.02 if smile == "sticky_delta" else 0.15) * gross).all()


def test_each_event_has_its_cause():
    barrier = {"product": "barrier", "barrier_type": "up_out", "barrier": 1.19, "strike": 1.1, "rebate": 0.002}
    cash = {"product": "cash", "underlying": "USD", "expiry": None, "strike": None, "call_put": ""}
    cases = {
        "kept": {},
        "amended": {},
        "cancelled": {},
        "moved": {},
        "expired": {"expiry": YESTERDAY, "strike": 1.15},
        "knocked": barrier,
        "cash": cash,
        "future": {"product": "future", "strike": None, "call_put": ""},
    }
    before = trades(*({"trade_id": name, "book": name, **terms} for name, terms in cases.items())).set_index(
        "trade_id", drop=False
    )
    after = before.drop(["cancelled", "expired"]).assign(desk="a tag is no term")
    after.loc["amended", "notional"], after.loc["cash", "notional"], after.loc["moved", "book"] = 3e6, 1.03e6, "there"
    after = pd.concat([after, trades({"trade_id": "new", "book": "new"})], ignore_index=True)
    market = moved(STILL, FX_EURUSD=1.195)
    result, call = explain(before.reset_index(drop=True), after, market), value(trades(), market)
    held = causes(result, "kept")
    assert set(held) == {"time", "spot"}
    assert causes(result, "new") == pytest.approx({"new": call})
    assert causes(result, "amended") == pytest.approx(held | {"amended": 2 * call}, rel=0.01)
    assert causes(result, "cancelled") == pytest.approx(held | {"cancelled": -call}, rel=0.01)
    assert causes(result, "moved")["amended"] == pytest.approx(-causes(result, "there")["amended"], rel=0.01)
    assert causes(result, "expired") == pytest.approx({"cash_flows": -30_000}, rel=1e-3)
    assert causes(result, "cash") == pytest.approx({"cash_flows": 30_000})
    assert causes(result, "knocked") == pytest.approx({"knocked": 2000 - value(trades(barrier), STILL, YESTERDAY)})
    future = causes(result, "future")
    assert (future["spot"], sum(future.values())) == pytest.approx((15_000, 0), rel=0.02, abs=1e-6)


def test_a_trade_that_ends_between_the_days_is_paid_on_its_own_day():
    touch = {"product": "barrier", "barrier_type": "up_out", "barrier": 1.19, "rebate": 0.002, "strike": 1.1}
    book = trades(
        {"book": "call", "expiry": "2025-09-12", "strike": 1.15}, {"book": "touch", **touch}, trade_date="2025-09-01"
    )
    result = explain(book, book, moved(moved(STILL, 4, FX_EURUSD=1.2), 3, FX_EURUSD=1.1), since="2025-09-09")
    # Exercised at 1.20 on Friday, it delivers on Tuesday with spot at 1.10.
    assert causes(result, "call")["cash_flows"] == pytest.approx(1e6 * (1.15 - 1.1 * np.exp(-0.02 * 2 / 365)), rel=1e-6)
    assert causes(result, "touch")["cash_flows"] == pytest.approx(-2000)


@pytest.mark.parametrize(
    ("terms", "paid"),
    [
        ({"product": "barrier", "barrier_type": "up_out", "rebate": 0.002}, 2000),
        ({"product": "touch", "barrier_type": "up_in", "pay_at": "hit", "cash": 0.003, "strike": None}, 3000),
        ({"product": "barrier", "barrier_type": "up_in"}, 0),
    ],
)
def test_what_is_due_at_a_hit_is_paid_though_the_trade_also_expires_between_the_days(terms, paid):
    book = trades({"strike": 1.15, **terms}, barrier=1.19, expiry="2025-09-16", trade_date="2025-09-01")
    result = explain(book, book, moved(moved(STILL, 4, FX_EURUSD=1.2), 3, FX_EURUSD=1.1), since="2025-09-09")
    assert causes(result).get("cash_flows", 0) == pytest.approx(-paid)


def test_a_contract_is_followed_across_a_roll():
    market = quotes({"IR.USD.1Y": 0.04}, 130, "2025-09-02").assign(
        **{"CMD.WTI.M1": 60.0, "CMD.WTI.M2": 61.0, "CMD.WTI.M3": 62.0}
    )
    market.iloc[:, 2:] += market["date"].dt.to_period("M").factorize()[0][:, None]
    future = trades({"product": "future", "underlying": "WTI.2025-10", "strike": 60, "call_put": "", "expiry": None})
    top = {"commodities": {"WTI": {"expiry_rule": "month_end"}}}
    assert causes(explain(future, future, market, top, since="2025-08-28")) == {}
    nearby = future.assign(underlying="WTI.M1")  # September, and then October, which is a dollar dearer
    assert causes(explain(nearby, nearby, market, top, since="2025-08-28")) == pytest.approx({"amended": 1e6})


def test_the_change_in_var_goes_to_what_changed():
    market = quotes(FLAT, 130)
    cash = trades({"product": "cash", "underlying": "EUR", "expiry": None})
    more = cash.assign(notional=2e6)
    market = moved(market, FX_EURUSD=0.9 * market["FX.EURUSD"].iloc[-2])
    row = explain(cash, more, market)["var_change"].iloc[0]
    assert row["before"] == pytest.approx(figure(run(cash, market, {"as_of": YESTERDAY}, window=100)))
    assert row["after"] == pytest.approx(figure(run(more, market, window=100)))
    assert (row["positions"], row["market"]) == pytest.approx((row["before"], -0.2 * row["before"]), rel=1e-3)
    assert row["window"] == pytest.approx(row["after"] - 1.8 * row["before"], rel=1e-3)


def test_a_book_that_comes_or_goes_is_all_positions():
    result = explain(trades({"book": "Old"}), trades({"book": "New", **FORWARD}), quotes(FLAT, 130))
    rows = result["var_change"].query("measure == 'var'").set_index("book")
    assert rows.loc["Old", "positions"] == -rows.loc["Old", "before"] < 0 == rows.loc["New", "before"]
    assert np.allclose(rows.eval("before + positions + market + window"), rows["after"])


def test_a_weekend_leaves_nothing_unexplained():
    forward = trades(FORWARD)
    result = explain(forward, forward, STILL, since="2025-09-12", as_of="2025-09-15")
    found, total = causes(result, approach="greeks"), result["daily_pnl"].iloc[0]
    assert found["theta"] + found["calendar"] == pytest.approx(causes(result)["time"], rel=1e-3)
    assert total["risk_theoretical"] == pytest.approx(total["hypothetical"])


def test_a_refused_trade_is_no_change_of_positions(tmp_path):
    config, market = {"var": {"window": 100}, "output": tmp_path}, quotes(FLAT, 130)
    broken = MIXED.assign(strike=MIXED["strike"].mask(MIXED.index == 0, -1.0))
    for day, positions in (15, MIXED), (16, broken), (17, MIXED):
        result = reports.run(config, positions=positions, market=market, as_of=f"2025-09-{day}", allow_partial=True)
        if day > 15:
            change = result["var_change"].set_index(["book", "measure"]).loc["FX/Linear", "es"]
            assert change["positions"] == 0 and abs(change["refused"]) > 10 * abs(change["market"])
            assert change[["before", "market", "window", "refused"]].sum() == pytest.approx(change["after"])
            assert result["var_change_trades"][["trade_id", "cause"]].to_numpy().tolist() == [["T0", "refused"]]


def test_the_page_keeps_a_cause_that_nets_to_zero():
    pair = trades({"notional": 1e6}, {"notional": -1e6})
    page = explain_page(explain(pair, pair, moved(STILL, FX_EURUSD=1.19))).render().decode()
    assert "Spot<small>" in page.partition("Trades that moved most")[2].partition("</thead>")[0]
