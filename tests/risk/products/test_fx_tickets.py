"""FX swaps, strategies, premiums, cash settlement and amounts: each against its parts, and through its life."""

from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import reports
import risk
from tests.risk.positions.test_legs import SMILING, SWAP, refusals, run
from tests.scenarios.explain.test_explain import causes, explain
from tests.support.small import AS_OF, FLAT, SLOPED, history_of, quotes, trades, valued

FIGURES = ["pv", "pv_local", "delta", "gamma", "vega", "theta", "rho_dom", "rho_for", "vanna", "volga", "charm"]
STILL = quotes(FLAT, 130).assign(**FLAT)
WINGS = {"put_strike": 1.15, "call_strike": 1.22}
KIKO = {"product": "kiko", "barrier_type": "down_in_up_out", "barrier_low": 1.15, "barrier_high": 1.3}
PREMIUM = {"premium": 20_000, "premium_ccy": "USD", "premium_date": "2025-09-19"}
EVERY_KIND = [
    SWAP, {"product": "straddle"}, {"product": "strangle", **WINGS}, {"product": "risk_reversal", **WINGS}, KIKO,
    PREMIUM, PREMIUM | {"premium_ccy": "JPY"}, {"product": "ndo", "underlying": "USDJPY", "strike": 145},
    {"product": "barrier", "barrier_type": "up_out", "barrier": 1.3, "monitoring": "expiry"},
    {"trade_id": "S", "leg": "front"}, {"trade_id": "S", "leg": "back", "expiry": "2026-06-17", "buy_sell": "sell"},
]  # fmt: skip


def ticket_and_parts(kind, low, high, size):
    def option(side, strike, times=1):
        return {"call_put": side, "strike": strike, "notional": times * size}

    forward = {"product": "forward", "expiry": None}
    wings = {"product": kind, "put_strike": low, "call_strike": high}
    knock_out = {"product": "barrier", "barrier_type": "up_out", "barrier": 1.1 * high, "strike": low}
    double = {"barrier_type": "double_out", "barrier": None, "barrier_low": 0.9 * low, "barrier_high": 1.1 * high}
    payment = {"product": "cash", "expiry": None, "delivery": "2025-09-19", "notional": -np.sign(size) * 20_000}
    return {
        "fx_swap": (
            SWAP | {"strike": low, "far_strike": high},
            forward | {"strike": low, "delivery": SWAP["delivery"]},
            forward | {"strike": high, "delivery": SWAP["far_delivery"], "notional": -size},
        ),
        "straddle": ({"product": kind, "strike": low}, option("call", low), option("put", low)),
        "strangle": (wings, option("call", high), option("put", low)),
        "risk_reversal": (wings, option("call", high), option("put", low, -1)),
        "kiko": (
            KIKO | {"strike": low, "barrier_low": 0.9 * low, "barrier_high": 1.1 * high},
            knock_out,
            knock_out | double | {"notional": -size},
        ),
        "premium": (PREMIUM, {}, payment | {"underlying": "USD"}),
    }[kind]


@pytest.mark.parametrize("kind", ["fx_swap", "straddle", "strangle", "risk_reversal", "kiko", "premium"])
@settings(max_examples=3)
@given(st.floats(1.08, 1.17), st.floats(1.18, 1.28), st.sampled_from([1e6, -7e6]))
def test_a_ticket_equals_its_parts_in_value_greeks_and_var(kind, low, high, size):
    ticket, *parts = ticket_and_parts(kind, low, high, size)
    result = run(trades(ticket | {"book": "Desk"}, *(part | {"book": "Parts"} for part in parts), notional=size))
    figures = result.valuations[FIGURES].to_numpy()
    np.testing.assert_allclose(figures[0], figures[1:].sum(axis=0), rtol=1e-9, atol=1e-7)
    var = result.var.pivot(index="measure", columns="book", values="value")
    np.testing.assert_allclose(var["Desk"], var["Parts"], rtol=1e-9)
    components = result.trade_attribution.groupby("trade_book", observed=True)["component_es"].sum()
    assert components["Desk"] == pytest.approx(components["Parts"]) and result.greek_checks["passed"].all()


def test_every_kind_of_ticket_goes_through_every_job(tmp_path):
    methods = ["historical", "monte_carlo", "delta_normal", "delta_gamma"]
    config = {"var": {"window": 100, "methods": methods, "monte_carlo": {"paths": 512}}}
    config["stress"] = {"scenarios": {"Euro falls": {"FX.EURUSD": "-8%"}}}
    given = {"positions": trades(*EVERY_KIND), "market": quotes(SLOPED, 130), "write": False}
    result = reports.run(config, **given | {"write": True}, out=tmp_path)
    ids = result.valuations["trade_id"]
    assert len(ids) == len(EVERY_KIND) - 1 and result.greek_checks["passed"].all()
    assert (result.var["value"] > 0).all() and len(result.stress)
    assert "Cash flows" in (tmp_path / "report.html").read_text(encoding="utf-8")
    assert len(reports.backtest({"var": {"window": 100}}, days=5, **given)["backtest"])
    checked = reports.validate({}, **given)["trades"]
    assert checked["trade_id"].tolist() == ids.tolist() and checked["verdict"].str.startswith("passed").all()
    closing = given["positions"].assign(trade_id=lambda rows: rows["trade_id"] + "x")
    closing["buy_sell"] = np.where(closing["buy_sell"] == "sell", "buy", "sell")
    after = reports.whatif(closing, {"var": {"window": 100}}, **given)
    assert len(after.valuations) == len(ids) and after.var["value"].abs().max() < 1e-4


@pytest.mark.parametrize("kind", ["up_out", "up_in", "down_out", "down_in", "double_out", "double_in"])
@pytest.mark.parametrize("side", ["call", "put"])
def test_a_barrier_at_expiry_is_its_payoff_under_the_smiles_density(kind, side):
    """The density is the second difference of vanillas by strike (Breeden and Litzenberger 1978)."""
    strikes = np.arange(80, 230.01, 0.25)
    calls = valued(trades(*({"strike": strike} for strike in strikes), underlying="USDJPY"), SMILING)["pv"].to_numpy()
    spot, weights = strikes[1:-1], np.diff(calls, 2) / 0.25
    low, high = (0 if "up" in kind else 136.125), (np.inf if "down" in kind else 151.125)
    pays = ((low < spot) & (spot < high)) == kind.endswith("out")
    rebate = 0.5 * kind.endswith("in")
    expected = weights @ np.where(pays, np.maximum((spot - 144) * (1 if side == "call" else -1), 0), rebate)
    cells = {"barrier_type": kind, "barrier_low": low or None, "barrier_high": high if high < np.inf else None}
    cells |= {"product": "barrier", "underlying": "USDJPY", "strike": 144, "call_put": side, "rebate": rebate}
    table = valued(trades({"monitoring": "expiry"}, {"window_start": "2026-03-18"}, **cells), SMILING)
    assert table["pv"].tolist() == pytest.approx([expected] * 2, rel=1e-3, abs=1e-3)


def test_reconcile_has_one_row_for_a_ticket_and_finds_its_cause():
    market = quotes(SLOPED, 130)
    book = trades(*EVERY_KIND[:4], PREMIUM, *EVERY_KIND[-2:], {})
    ours = valued(book, history_of(market))[["trade_id", "pv", "pv_local", "delta", "vega"]]
    stale = market.copy()
    stale.loc[stale.index[-1], "FX.EURUSD"] = stale["FX.EURUSD"].iloc[-2]
    theirs = ours.copy()
    theirs.iloc[1] = valued(book, history_of(stale))[ours.columns].iloc[1]
    theirs.iloc[2, 1:] *= 1.7
    table = reports.reconcile(theirs.drop(3), {}, positions=book, market=market, write=False)["reconciliation"]
    values = table[table["measure"] == "pv"].set_index("trade_id")
    assert values["status"].to_dict() == dict.fromkeys(ours["trade_id"], "match") | {
        "T1": "explained", "T2": "explained", "T3": "missing_vendor"
    }  # fmt: skip
    assert "yesterday's spot" in values["cause"]["T1"] and "another notional" in values["cause"]["T2"]
    assert values["ours"]["T3"] == pytest.approx(ours["pv"][3])


def test_the_buyer_owes_the_premium_until_it_is_paid():
    rows = [
        {}, PREMIUM, PREMIUM | {"buy_sell": "sell"}, PREMIUM | {"premium_date": "2025-09-16"},
        {"premium": 20_000, "trade_date": AS_OF}, PREMIUM | {"premium_ccy": "EUR"}, PREMIUM | {"status": "void"},
        PREMIUM | {"expiry": "2025-09-01", "status": "expired"},
    ]  # fmt: skip
    table = valued(trades(*rows), history_of())
    option, owed = table["pv"][0], 20_000 * np.exp(-0.04 * 2 / 365)
    expected = [option, option - owed, owed - option, option, option - owed, option - 1.18 * owed, 0, -owed]
    assert table["pv"].tolist() == pytest.approx(expected)
    assert table["delta"][5] == pytest.approx(table["delta"][0] - owed)


@pytest.mark.parametrize(
    ("cells", "column", "remedy"),
    [
        ({"premium": 9000}, "premium_date", "give it, or the trade_date"),
        (PREMIUM | {"premium": -9000}, "premium", "without a sign"),
        (PREMIUM | {"premium": 0.012}, "premium", "give the whole amount"),
        (PREMIUM | {"underlying": "USDJPY", "strike": 146, "premium_ccy": None}, "premium_ccy", "give the currency"),
        (PREMIUM | {"premium_ccy": "USX"}, "premium_ccy", "USX"),
        ({"product": "straddle", "call_put": "call"}, "call_put", "straddle has no call_put"),
        ({"product": "strangle", "put_strike": 1.22, "call_strike": 1.15}, "put_strike", "swap them"),
        ({"product": "risk_reversal", "put_strike": 1.15}, "call_strike", "is missing"),
        (KIKO | {"barrier_type": "up_out"}, "barrier_type", "up_in_down_out|down_in_up_out|up_in_up_out"),
        ({"product": "ndo", "settlement_ccy": "JPY"}, "settlement_ccy", "must be EUR or USD"),
        (SWAP | {"Direction": "Sell"}, "Direction", "map it to buy_sell"),
    ],
)
def test_bad_tickets_are_refused_with_row_and_remedy(cells, column, remedy):
    ((row, at, message),) = refusals(trades({}, cells))
    assert (row, at) == (2, column) and any(part in message for part in remedy.split("|"))


def test_a_tag_may_agree_with_either_leg():
    tags = {"Direction": "Buy", "Value Date": SWAP["delivery"], "Maturity": SWAP["far_delivery"]}
    assert valued(trades(SWAP | tags), SMILING)["pv"].item() == valued(trades(SWAP), SMILING)["pv"].item()


def test_a_fixed_ndo_is_cash_in_its_settlement_currency():
    fixed = {"product": "ndo", "underlying": "USDJPY", "strike": 140, "expiry": "2025-09-16"}
    rows = {"fixing": 150}, {"fixing": 150, "product": "european", "settlement_ccy": "JPY"}, {}, {"fixing": 139}
    table = valued(trades(*rows, **fixed), history_of(STILL))
    yen = 146 * np.exp(0.042 * 2 / 365)
    dollars = [10 / 150 * np.exp(-0.04 / 365), 10 * np.exp(0.002 / 365) / yen, 6 / 146 * np.exp(-0.04 / 365), 0]
    assert (table["pv"] / 1e6).tolist() == pytest.approx(dollars)
    assert table["status"].tolist() == ["settling"] * 3 + ["expired"]
    holed = STILL.assign(**{"FX.USDJPY": np.where(STILL["date"] == "2025-09-16", np.nan, 146.0)})
    with pytest.raises(risk.InputError, match=r"fixing: the trade fixed on 2025-09-16.*give it here"):
        valued(trades(**fixed), history_of(holed))


@pytest.mark.parametrize("currency", ["USD", "JPY"])
def test_an_ndo_that_pays_late_keeps_parity_with_the_ndf(currency):
    terms = {"underlying": "USDJPY", "strike": 140, "delivery": "2026-05-20", "settlement_ccy": currency}
    rows = {}, {"call_put": "put", "buy_sell": "sell"}, {"product": "ndf", "buy_sell": "sell"}
    assert valued(trades(*rows, product="ndo", **terms), SMILING)[FIGURES].sum().abs().max() < 1e-6


def test_an_exercised_straddle_is_only_the_leg_that_was_in_the_money():
    rows = trades({"product": "straddle", "status": "exercised"}, {"call_put": "put"}, expiry="2025-09-16")
    first, second = valued(rows, history_of(STILL))["pv"]
    assert first == pytest.approx(second) and first > 0


def test_a_kiko_follows_its_two_barriers():
    plain = {"product": "barrier", "barrier_type": "up_out", "barrier": 1.3}
    dipped = STILL.assign(**{"FX.EURUSD": np.where(STILL["date"] == "2025-09-10", 1.149, 1.18)})
    rows = KIKO | {"knocked_in": "yes"}, KIKO | {"trade_date": "2025-09-01"}, plain, KIKO | {"touched": "yes"}, KIKO
    table = valued(trades(*rows), history_of(dipped))
    assert table["pv"][:2].tolist() == pytest.approx([table["pv"][2]] * 2)
    assert table["pv"][3] == 0 < table["pv"][4] < table["pv"][2]
    assert table["status"].tolist() == ["knocked_in", "knocked_in", "live", "knocked_out", "live"]
    watch = run(trades(KIKO)).barrier_watch.set_index("barrier")
    assert watch.index.tolist() == [1.15, 1.3] and watch["value_jump"][1.3] == pytest.approx(
        -valued(trades(KIKO), history_of(quotes(SLOPED, 130)))["pv"].item()
    )


def amounts(*rows):
    columns = ["bought_ccy", "bought_amount", "sold_ccy", "sold_amount"]
    frame = pd.DataFrame(rows, columns=columns).assign(product="forward", delivery="2026-03-20")
    return frame.assign(trade_id=frame.index)


def test_bought_and_sold_amounts_give_the_pair_side_and_rate():
    given = amounts(("EUR", 1e6, "USD", 1.19e6), ("USD", 1.19e6, "EUR", -1e6), ("JPY", 290e6, "usd", 2e6))
    table = valued(given, SMILING)
    assert table["underlying"].tolist() == ["EURUSD", "EURUSD", "USDJPY"]
    assert table[["notional", "strike"]].to_numpy().tolist() == [[1e6, 1.19], [-1e6, 1.19], [-2e6, 145]]
    assert [problem[:2] for problem in refusals(given.assign(strike=[1.19, 1.2, None]))] == [(2, "strike")]
    assert [problem[:2] for problem in refusals(amounts(("EUR", 1e6, "USD", None)))] == [(1, "sold_amount")]


def test_the_ladder_has_each_legs_payments():
    ndf = {"product": "ndf", "underlying": "USDJPY", "strike": 140, "book": "NDF"}
    result = run(trades(SWAP, PREMIUM | {"expiry": "2026-06-17"}, ndf))
    flows = result.cash_flows.assign(date=lambda rows: rows["date"].astype(str)).set_index(["book", "currency", "date"])
    fixed = flows.loc["Desk", "fixed"]
    assert fixed[fixed != 0].to_dict() == pytest.approx({
        ("EUR", "2025-09-19"): 1e6, ("EUR", "2026-03-20"): -1e6,
        ("USD", "2025-09-19"): -1.18e6 - 20_000, ("USD", "2026-03-20"): 1.19e6,
    })  # fmt: skip
    (paid,) = flows.loc["NDF"].itertuples()
    forward = result.valuations["forward"][2]
    assert paid.Index[0] == "USD" and (paid.fixed, paid.floating) == (0, pytest.approx(1e6 * (1 - 140 / forward)))
    assert flows.loc["ALL", "contingent"].sum() > result.legs["pv"][2] > 0


def test_explain_pays_a_near_leg_and_a_premium_and_earns_nothing_by_it():
    swap = SWAP | {"book": "swap", "delivery": "2025-09-16", "strike": 1.17}
    book = trades(swap, PREMIUM | {"book": "option", "premium_date": "2025-09-16"})
    result = explain(book, book, STILL)
    assert causes(result, "swap")["cash_flows"] == pytest.approx(-10_000, rel=2e-2)
    assert causes(result, "option")["cash_flows"] == pytest.approx(20_000)
    assert result.explain_trades["event"].tolist() == ["cash_flows"] * 2
    assert result.daily_pnl["hypothetical"].abs().max() < 200


def test_explain_takes_a_new_option_net_of_its_premium_and_a_changed_leg_as_an_amendment():
    before = trades({"leg": 1}, {"leg": 2, "strike": 1.25}, trade_id="S")
    after = pd.concat([before[:1], trades(PREMIUM, book="New")])
    result = explain(before, after, STILL)
    table = result.explain_trades.set_index("trade_id")
    assert table["event"].to_dict() == {"S": "amended", "T0": "new"} and table["amended"]["S"] < 0
    assert table["new"]["T0"] == pytest.approx(valued(after, history_of(STILL))["pv"][1])


def test_over_their_lives_tickets_pay_what_their_terms_say():
    """With no interest, what explain pays out day by day is each contract's payoff."""
    market = STILL.assign(**dict.fromkeys(STILL.filter(like="IR."), 0.0))
    days = market["date"][-8:].astype(str).tolist()
    market.loc[market.index[-8:], "FX.EURUSD"] = 1.18, 1.149, 1.21, 1.23, 1.23, 1.23, 1.23, 1.23
    swap = SWAP | {"delivery": days[1], "far_delivery": days[5]}
    rows = swap, {"product": "straddle"}, {"product": "risk_reversal", **WINGS}, KIKO, {"product": "ndo"}
    rows += (PREMIUM | {"premium_date": days[2]}, EVERY_KIND[-3] | {"barrier": 1.22})
    book = trades(*rows, expiry=days[3], trade_date=days[0])
    given = {"positions": book, "before": book, "market": market, "write": False}
    tables = [
        reports.explain({"var": {"window": 100}}, since=since, as_of=day, **given)["explain_trades"]
        for since, day in pairwise(days)
    ]
    totals = pd.concat(tables).groupby("trade_id")[["cash_flows", "amended", "cancelled", "new", "knocked"]].sum()
    paid = [1.149 - 1.18 + 1.19 - 1.23, 0.03, 0.01, 0.03, 0.03, 0.03 - 0.02, 0]
    assert (-totals["cash_flows"] / 1e6).tolist() == pytest.approx(paid)
    assert not totals[["amended", "cancelled", "new"]].any(axis=None) and totals["knocked"]["T3"] != 0


def test_only_a_whole_ticket_is_booked_twice():
    controls = run(trades(SWAP, SWAP | {"far_delivery": "2026-06-17"}, *[{"product": "straddle"}] * 2)).controls
    assert controls.query("check == 'booked_twice' and status == 'suspect'")["subject"].tolist() == ["T3"]


def test_a_stored_day_with_legs_is_explained_without_restating(tmp_path):
    config, book, market = {"var": {"window": 100}, "output": str(tmp_path)}, trades(*EVERY_KIND), quotes(SLOPED, 130)
    before = reports.run(config, positions=book, market=market[:-1], write=True)
    after = reports.run(config, positions=book, market=market, write=False)
    table = after.explain_trades.set_index("trade_id").loc[after.valuations["trade_id"]]
    assert not table[["restated", "amended", "new"]].any(axis=None) and "var_change" in after
    assert table["pv_before"].tolist() == pytest.approx(before.valuations["pv"].tolist())
