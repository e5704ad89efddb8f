from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import QuantLib as ql

import risk
from risk.greeks.buckets import sensitivities
from risk.greeks.trades import greek_checks, trade_risk
from risk.positions.columns import open_positions, positions_frame, reopen_positions
from risk.positions.loading import read_book
from risk.pricing.baskets.spread import spread_values
from risk.valuation.revaluation import prepared
from tests.support.commodities import AVERAGE, CRACK, ENERGY, SPREAD, SWAP, tickets
from tests.support.small import history_of, quotes, valued

REFERENCE = Path(__file__).parents[2] / "reference"
ORE = pd.read_csv(REFERENCE / "commodity_swap.csv")
SPREADS = pd.read_csv(REFERENCE / "spread_option.csv")
HISTORY = history_of(quotes(ENERGY, 130))


def ore_market(**terms):
    curve, fixings = (pd.read_csv(REFERENCE / f"commodity_swap_{name}.csv") for name in ("curve", "fixings"))
    frame = fixings.pivot(index="date", columns="contract", values="price")
    frame.loc["2025-06-30", curve["month"]] = curve["price"].to_numpy()
    frame = frame.add_prefix("CMD.WTI.").assign(**{"IR.USD.2Y": 0.043, "VOL.WTI.2Y.ATM": 0.35})
    return history_of(frame.rename_axis(columns=None).reset_index(), commodities={"WTI": terms})


def refusals(positions, history=HISTORY):
    with pytest.raises(risk.InputError) as error:
        risk.load_book(positions, history)
    return [(problem.row, problem.column, problem.message) for problem in error.value.problems]


@pytest.mark.parametrize("row", list(ORE.query("product == 'swap'").itertuples()), ids=lambda row: row.Index)
def test_swaps_are_ores(row):
    terms = {"window_start": row.start, "window_end": row.end, "strike": row.strike, "roll_days": row.roll_days}
    assert valued(tickets(SWAP | terms), ore_market())["pv"].item() == pytest.approx(row.ore, abs=1e-4)


@pytest.mark.parametrize("row", list(ORE.query("product == 'apo'").itertuples()), ids=lambda row: row.Index)
def test_average_price_options_match_a_simulation(row):
    history = ore_market(correlation_decay=row.beta)
    paid = np.busday_offset(row.end, 5, busdaycal=history.layout.calendars.business_days("WTI"))
    terms = {"window_start": row.start, "window_end": row.end, "strike": row.strike, "call_put": row.type}
    found = valued(tickets(SWAP | terms | {"product": "asian", "delivery": str(paid)}), history)["pv"].item()
    assert found == pytest.approx(row.check_simulation, abs=4 * row.simulation_se)


def test_spread_options_have_their_exact_values():
    root, sign = np.sqrt(SPREADS["years"]), np.where(SPREADS["type"] == "Call", 1.0, -1.0)
    terms = SPREADS["f1"], SPREADS["f2"], SPREADS["vol1"] * root, SPREADS["vol2"] * root, SPREADS["strike"]
    found = spread_values(*terms, SPREADS["rho"], sign) * np.exp(-SPREADS["rate"] * SPREADS["years"])
    np.testing.assert_allclose(found, SPREADS["exact_quadrature"], atol=1e-8)


def test_a_booked_spread_has_its_exact_value():
    row = SPREADS.iloc[18]
    levels = {
        "CMD.A": row.f1,
        "CMD.B": row.f2,
        "VOL.A.1Y.ATM": row.vol1,
        "VOL.B.1Y.ATM": row.vol2,
        "IR.USD.1Y": row.rate,
    }
    terms = {"underlying": "A", "underlying_2": "B", "call_put": "put", "strike": row.strike, "correlation": row.rho}
    booked = tickets(terms | {"product": "spread", "expiry": "2026-09-17", "notional": 1})
    assert valued(booked, history_of(levels))["pv"].item() == pytest.approx(row.exact_quadrature, abs=1e-8)


@pytest.mark.parametrize("correlation", [-1, -0.999, 0.5, 0.9999, 1])
def test_spreads_keep_parity_and_margrabes_value_at_any_correlation(correlation):
    first, second, vols = np.full(3, 70.0), np.full(3, 66.0), (np.full(3, 0.3), np.full(3, 0.25))
    calls, puts = (spread_values(first, second, *vols, np.array([-5, 0, 9.0]), correlation, sign) for sign in (1, -1))
    assert calls - puts == pytest.approx([9, 4, -5], abs=1e-8)
    total_vol = np.sqrt(0.3**2 + 0.25**2 - 2 * correlation * 0.3 * 0.25)
    assert calls[1] == pytest.approx(ql.blackFormula(ql.Option.Call, 66, 70, total_vol), abs=1e-5)


BOOKS = {
    "swap": SWAP,
    "spot swap": SWAP | {"contract": "spot"},
    "crack swap": SWAP | {"underlying": "HO", "underlying_2": "WTI", "strike": 30},
    "average": AVERAGE,
    "strip": AVERAGE | {"strip": "monthly", "window_end": "2025-12-31"},
    "calendar spread": SPREAD,
    "crack spread": CRACK,
    "spread at a correlation of 1": SPREAD | {"correlation": 1, "strike": 1.5},
    "crack at a correlation of 1": CRACK | {"correlation": 1, "strike": 34},
    "crack at a correlation of -1": CRACK | {"correlation": -1},
}


@pytest.mark.parametrize("name", BOOKS)
def test_greeks_pass_their_check_and_each_contract_has_its_own_delta_and_vega(name):
    book, market = risk.load_book(tickets(BOOKS[name]), HISTORY), HISTORY.today
    found = trade_risk(book, market)
    buckets, checks = sensitivities(found, market)
    assert greek_checks(found, market)["passed"].all() and checks["passed"].all()
    for row in buckets.query("book == 'ALL'").itertuples():
        step = {"1%": 0.01 * market.levels[row.factor], "bp": 1e-4, "vol point": 0.01}[row.per] / 1000
        moves = risk.ScenarioSet([row.factor], ["absolute"], np.array([[step, -step]]))
        up, down = risk.revalue(book, market, moves)[0]
        assert row.value == pytest.approx(500 * (up - down), rel=1e-3, abs=1e-5)


@pytest.mark.parametrize("name", ["average", "strip", "calendar spread", "crack spread"])
def test_an_options_legs_add_up_to_its_value_on_a_moved_market(name):
    frame = quotes(ENERGY, 130)
    moves = {factor: 0.03 * (number % 5 - 2) for number, factor in enumerate(ENERGY) if factor[:2] != "IR"}
    moves["CMD.WTI.M1"] = 0.0  # today's fixing
    frame.loc[129, list(moves)] *= np.exp(list(moves.values()))
    book = risk.load_book(tickets(BOOKS[name]), HISTORY)
    shocks = risk.ScenarioSet(list(moves), ["log"] * len(moves), np.array(list(moves.values()))[:, None])
    reloaded = valued(tickets(BOOKS[name]), history_of(frame))["pv"].item()
    assert risk.revalue(book, HISTORY.today, shocks)[0, 0] == pytest.approx(reloaded, rel=1e-9)


@pytest.mark.parametrize("vols", ["lognormal", "normal"])
@pytest.mark.parametrize("contract", ["front", "spot"])
def test_a_strip_of_calls_less_one_of_puts_is_the_swap(contract, vols):
    levels = ENERGY | ({"VOL.WTI.1Y.ATM": 20.0} if vols == "normal" else {})
    strip = SWAP | {"product": "asian", "strip": "monthly", "contract": contract}
    rows = strip | {"call_put": "call"}, strip | {"call_put": "put"}, SWAP | {"contract": contract}
    table = valued(tickets(*rows), history_of(quotes(levels, 130), commodities={"WTI": {"vols": vols}}))
    call, put, swap = table["pv"]
    assert call - put == pytest.approx(swap, abs=1e-6 + 4 * table["std_error"].sum())


def test_a_crack_is_converted_to_barrels_and_a_spread_swap_is_its_two_swaps():
    crack = BOOKS["crack swap"]
    apart = SWAP | {"underlying": "HO", "unit": "BBL", "strike": 92 / 42}, SWAP | {"notional": -1000}
    table = valued(tickets(crack, crack | {"weight": 42}, crack | {"unit": "barrels"}, *apart), HISTORY)
    assert table["pv"][:3].tolist() == pytest.approx([table["pv"][3:].sum()] * 3)


def test_a_correlation_that_is_not_quoted_is_estimated_and_stated():
    row = valued(tickets(CRACK | {"contract": "spot", "contract_2": "spot", "correlation": None}), HISTORY).iloc[0]
    moves = np.log(quotes(ENERGY, 130)[["CMD.HO", "CMD.WTI"]]).diff()
    assert row.correlation == pytest.approx(moves.corr().iloc[0, 1])
    assert row.correlation_source == "estimated from 129 daily moves"


def test_contracts_as_desks_write_them_and_listed_expiries():
    option = {"product": "european", "underlying": "WTI", "call_put": "call", "strike": 62, "notional": 1000}
    rows = {"contract": "2026-01", "expiry": "2025-12-16"}, {"contract": "Jan26"}, {"contract": "CLF26"}
    rows += {"underlying": "CLF26", "notional_ccy": "BBL"}, {"contract": "F26", "notional": 42_000, "unit": "gal"}
    rows += {"underlying": "CLF6"}, {"contract": "clf6"}
    table = valued(tickets(*(option | row for row in rows)), HISTORY)
    assert table["pv"].tolist() == pytest.approx([table["pv"][0]] * 7) and table["expiry"].nunique() == 1


@pytest.mark.parametrize(
    ("row", "column", "words"),
    [
        (SWAP | {"window_end": "2026-12-31"}, "underlying", "the market has no CMD.WTI.2026-06"),
        (SWAP | {"contract": "NGF26"}, "contract", "NG is not a symbol of WTI"),
        (SWAP | {"contract": "Jan6"}, "contract", "is not a contract"),
        (SWAP | {"contract": "2025-11"}, "window_end", "name a later contract, or front"),
        (SWAP | {"window_start": "2026-02-01"}, "window_start", "is after window_end"),
        (SWAP | {"window_start": "2025-11-01", "window_end": "2025-11-02"}, "window_start", "no business day"),
        (SWAP | {"underlying": "EURUSD"}, "underlying", "is no commodity"),
        (SWAP | {"unit": "MT"}, "unit", "cannot be converted to bbl"),
        (SWAP | {"strike": 6200}, "strike", "check its unit"),
        (
            SWAP | {"underlying": "HO", "unit": "bbl", "strike": 15},
            "price_unit",
            "are per bbl or per gal",
        ),
        (SWAP | {"underlying": "HO", "unit": "bbl", "strike": 230}, "price_unit", "whether in cents"),
        (SWAP | {"price_unit": "USD/MT"}, "price_unit", "mt cannot be converted to bbl"),
        (SWAP | {"price_unit": "EUR/bbl"}, "price_unit", "no price in USD"),
        (SWAP | {"price_unit": "USD/bushel"}, "price_unit", "is not a known unit"),
        (SWAP | {"unit": "gal", "notional_ccy": "USD"}, "notional_ccy", "makes the notional money"),
        (AVERAGE | {"average": "geometric"}, "average", "daily and arithmetic"),
        (CRACK | {"weight": 1}, "weight", "give `unit`, or weights that convert"),
        (CRACK | {"correlation": 90}, "correlation", "as a decimal"),
        (SPREAD | {"contract_2": "spot"}, "expiry", "no listed option gives it"),
        (SPREAD | {"contract_2": "Dec25"}, "contract_2", "the same price"),
    ],
)
def test_a_bad_ticket_is_refused_with_its_row_and_a_remedy(row, column, words):
    found = refusals(tickets(SWAP, row))
    assert found[0][:2] == (2, column) and words in found[0][2]


@pytest.mark.parametrize("row", [SWAP, AVERAGE], ids=["swap", "average"])
def test_a_missing_fixing_is_refused_unless_the_exchange_was_shut(row):
    frame = quotes(ENERGY, 130)
    frame.loc[frame["date"] == "2025-09-10", "CMD.WTI.M1"] = np.nan
    ((number, _, message),) = refusals(tickets(row), history_of(frame))
    assert number == 1 and "no fixing of WTI.2025-10 on 2025-09-10; add it" in message
    assert valued(tickets(row), history_of(frame, commodities={"WTI": {"holidays": ["2025-09-10"]}}))["pv"].item()


@pytest.mark.parametrize("smile", ["sticky_delta", "sticky_strike"])
def test_an_average_of_one_fixing_is_the_option_on_its_contracts_smile(smile):
    own = {"VOL.WTI.2025-12.ATM": 0.4, "VOL.WTI.2025-12.RR25": 0.05, "VOL.WTI.2025-12.BF25": 0.01}
    history, day = history_of(ENERGY | own, smile=smile), {"window_start": "2025-11-14", "window_end": "2025-11-14"}
    plain = {"product": "european", "window_start": None, "window_end": None, "expiry": "2025-11-14"}
    table = valued(tickets(AVERAGE | day | {"strike": 72}, AVERAGE | plain | {"strike": 72}), history)
    average, option = table[["pv", "delta", "gamma", "vega", "theta", "rho_dom"]].to_numpy()
    assert average == pytest.approx(option, rel=1e-3)


def test_an_export_with_decimal_commas_day_first_dates_and_premiums_gives_the_same_values(tmp_path):
    premium = {"premium": 1500.5, "premium_date": "2025-09-19"}
    rows = tickets(SWAP | {"strike": 62.25}, AVERAGE | premium | {"strip": "monthly"}, CRACK | premium)
    typed = rows.replace(r"^(\d{4})-(\d\d)-(\d\d)$", r"\3.\2.\1", regex=True)
    typed.to_csv(tmp_path / "export.csv", sep=";", decimal=",", index=False)
    assert valued(tmp_path / "export.csv", HISTORY)["pv"].tolist() == pytest.approx(
        valued(rows, HISTORY)["pv"].tolist()
    )


def test_both_legs_of_a_spread_expire_with_the_earlier_listed_option():
    legs = risk.load_book(tickets(SPREAD, SPREAD | {"contract": "M6", "contract_2": "M3"}), HISTORY).trades
    assert set(legs["expiry"].astype(str)) == {"2025-11-17"}


@pytest.mark.parametrize("correlation", [-1, 1])
@pytest.mark.parametrize("vols", [(0.3, 0.25), (0.25, 0.3), (0.28, 0.3), (0.0, 0.3), (0.0, 0.0)])
def test_a_spread_with_one_driver_is_the_integral_of_its_payoff(correlation, vols):
    draws, strikes = np.linspace(-9, 9, 200_001), np.array([-5, 0, 3.5, 4.2, 9])
    first, second = (
        price * np.exp(vol * (draws - vol / 2)) for price, vol in ((70, correlation * vols[0]), (66, vols[1]))
    )
    for sign in (1, -1):
        payoff = np.maximum(sign * (first - second - strikes[:, None]), 0)
        exact = np.trapezoid(payoff * np.exp(-(draws**2) / 2), draws) / np.sqrt(2 * np.pi)
        assert spread_values(70.0, 66.0, *vols, strikes, correlation, sign) == pytest.approx(exact, abs=1e-7)


def test_a_ticket_shows_the_notional_that_was_booked():
    rows = tickets(SWAP, SWAP | {"buy_sell": "sell", "notional": 2, "multiplier": 1000}, BOOKS["crack swap"])
    assert valued(rows, HISTORY)["notional"].tolist() == pytest.approx([1000, -2000, 1000])


def test_a_strip_may_be_booked_as_an_average_price_option():
    named = BOOKS["strip"] | {"product": "average_price_option", "contract": None}
    found = valued(tickets(BOOKS["strip"], named, named | {"strip": None}), HISTORY)
    assert found["pv"][0] == found["pv"][1] > 2 * found["pv"][2] and found["product"][1] == "average_price_option"


GAS = history_of(quotes({"CMD.NATGAS": 3.0, "IR.USD.1Y": 0.04, "VOL.NATGAS.1Y.ATM": 0.5}, 130))
GAS_OPTION = {"underlying": "NATGAS", "notional": 1000, "call_put": "call", "strike": 2.8, "expiry": "2026-03-18"}


@pytest.mark.parametrize(("unit", "mmbtu"), [("GJ", 0.94781712), ("therm", 0.1), ("MWh", 3.41214163)])
@pytest.mark.parametrize(
    "gas",
    [
        SWAP | {"underlying": "NATGAS", "contract": "spot", "strike": 2.8},
        GAS_OPTION | {"product": "barrier", "barrier_type": "up_out", "barrier": 5.0},
    ],
)
def test_a_row_in_another_unit_has_the_value_of_the_same_trade_in_the_markets(gas, unit, mmbtu):
    def priced(scale):
        return {name: gas[name] * scale for name in ("strike", "barrier") if name in gas}

    rows = [priced(mmbtu), priced(100 * mmbtu) | {"price_unit": f"USc/{unit}"}, {"price_unit": "USD per MMBtu"}]
    rows += [priced(100 * mmbtu) | {"price_unit": "cents"}] + [{}] * (unit != "GJ")
    positions = tickets(gas, *(gas | {"unit": unit} | row for row in rows))
    plain, *converted = valued(positions, GAS)["pv"]
    assert converted == pytest.approx([mmbtu * plain] * len(rows))
    legs = reopen_positions(positions_frame(read_book(open_positions(positions), GAS).table))
    again = read_book(legs, GAS, vetted=True).book
    assert risk.revalue(again, GAS.today)[0, 0] == pytest.approx(plain + sum(converted))


def test_a_premium_has_no_unit_and_a_payout_is_not_converted():
    option = GAS_OPTION | {"product": "european", "unit": "GJ"}
    paid, unpaid = valued(tickets(option, option | {"premium": 500, "premium_date": "2025-09-17"}), GAS)["pv"]
    assert paid - unpaid == pytest.approx(500)
    assert "payout that cannot be converted" in refusals(tickets(option | {"product": "digital"}), GAS)[0][2]


def test_a_spreads_strike_is_converted_to_its_unit():
    in_cents = CRACK | {"unit": "bbl", "price_unit": "USc/gal", "strike": 3300 / 42}
    in_kbbl = CRACK | {"unit": "kbbl", "notional": CRACK["notional"] / 1000}
    others = in_cents | {"unit": ""}, CRACK | {"unit": "", "price_unit": "US$/bbl"}, in_kbbl, in_kbbl | {"strike": 33e3}
    plain, *converted = valued(positions := tickets(CRACK, in_cents, *others), HISTORY)["pv"]
    assert converted == pytest.approx([plain] * 5)
    legs = reopen_positions(positions_frame(read_book(open_positions(positions), HISTORY).table))
    again = prepared(read_book(legs, HISTORY, vetted=True).book, HISTORY.today)
    assert risk.revalue(again, HISTORY.today)[0, 0] == pytest.approx(6 * plain)


def test_an_fx_row_may_name_its_quote_currency_as_its_price_unit():
    history = history_of(quotes({"FX.EURUSD": 1.2, "IR.USD.1Y": 0.0, "IR.EUR.1Y": 0.0}, 130))
    forward = {"product": "forward", "underlying": "EURUSD", "notional": 100, "strike": 1.1, "delivery": "2026-03-18"}
    plain, named = valued(tickets(forward, forward | {"price_unit": "USD/EUR"}), history)["pv"]
    assert named == plain
    assert "a rate is in USD" in refusals(tickets(forward | {"price_unit": "cents"}), history)[0][2]


def test_thousands_of_barrels_are_priced_per_barrel():
    swap = SWAP | {"underlying": "HO", "strike": 2.3, "notional": 42_000}
    in_kbbl = swap | {"unit": "kbbl", "notional": 1, "strike": 2.3 * 42}
    plain, converted = valued(tickets(swap, in_kbbl), HISTORY)["pv"]
    assert converted == pytest.approx(plain)
