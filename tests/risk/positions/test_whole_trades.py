"""Every cell is read, refused or declared; and what an option is between expiry and delivery."""

import numpy as np
import pandas as pd
import pytest

import reports
import risk
from reports.config.loading import load_config
from risk.book import book_spellings
from risk.positions.columns import open_positions
from risk.positions.loading import read_book
from risk.problems import InputError
from risk.products import registry
from risk.products.assembly import product_columns
from risk.products.simulation import SIMULATION_COLUMNS
from risk.tables.names import name_key
from tests.scenarios.explain.test_explain import causes, explain
from tests.support.commodities import AVERAGE, ENERGY, SPREAD, SWAP
from tests.support.small import AS_OF, FLAT, history_of, quotes, trades, valued

MARKET = history_of(FLAT | ENERGY, 30)
TERMS = {
    "swap": SWAP | {"window_start": "2025-09-01", "window_end": "2025-12-31", "expiry": None},
    "average_price_option": AVERAGE | {"product": "average_price_option", "expiry": None},
    "spread": SPREAD | {"expiry": None},
    "sensitivity": {"underlying": "IR.USD.1Y", "expiry": None},
    "asian": {"window_start": AS_OF, "average": "geometric", "expiry": "2025-11-18"},
    "cash": {"underlying": "EUR"},
    "barrier": {"barrier_type": "up_out", "barrier": 1.3},
    "touch": {"barrier_type": "up_in", "barrier": 1.3},
    "fx_swap": {"expiry": None, "delivery": "2025-10-01", "far_delivery": "2026-03-20", "far_strike": 1.22},
    "strangle": {"put_strike": 1.15, "call_strike": 1.22},
    "risk_reversal": {"put_strike": 1.15, "call_strike": 1.22},
    "kiko": {"barrier_type": "down_in_up_out", "barrier_low": 1.15, "barrier_high": 1.3},
    "tarf": {
        "fixing_frequency": "weekly",
        "window_start": "2026-02-18",
        "strike": 1.18,
        "target": 0.05,
        "final_payment": "full",
    },
    "accumulator": {
        "fixing_frequency": "weekly",
        "window_start": "2026-02-18",
        "barrier_type": "up_out",
        "barrier": 1.22,
    },
    "ndo": {"delivery": "2026-04-20"},
    "ndf": {"delivery": "2026-04-20"},
}
OURS = {
    "far_strike": 1.25, "far_delivery": "2026-06-17", "far_notional": 2e6, "put_strike": 1.1, "call_strike": 1.3,
    "underlying_2": "HO", "contract_2": "2026-02", "weight": 2, "weight_2": 2, "side_weight": 2, "correlation": 0.5,
    "roll_days": 2, "strip": "monthly", "unit": "gal",
    "target": 0.02, "target_type": "cash", "final_payment": "exact", "accrued": 0.01, "leverage": 3, "knock_in": 1.1,
    "pivot": 1.25, "upper_strike": 1.3, "upper_knock_in": 1.35, "inverted": "yes", "strikes": "1.15;1.16",
    "fixing_frequency": "biweekly", "fixing_dates": "2026-01-14;2026-03-18", "past_fixings": "1.19",
    "settlement_days": 9,
    "settlement_dates": "2026-04-20", "knock_out": "continuous", "knock_out_date": "2025-09-10",
    "guaranteed_fixings": 3, "knocked_in": "yes", "premium": 25_000,
    "strike": 1.17, "call_put": "put", "barrier_type": "down_in", "barrier": 1.25, "barrier_low": 1.1,
    "barrier_high": 1.27, "rebate": 0.01, "window_start": "2025-10-15", "window_end": "2025-11-03", "fixing": 1.19,
    "monitoring": "monthly", "touched": "yes", "t_start": 0.1, "t_end": 0.2, "t_elapsed": 0.1, "n_fixings": 3,
    "vol_step": 0.01, "average": "arithmetic", "average_so_far": 1.15, "payout": "asset", "cash": 2.0, "pay_at": "hit",
    "settlement_ccy": "EUR", "multiplier": 1000, "status": "Cancelled", "buy_sell": "sell", "contract": "2026-03",
}  # fmt: skip
THEIRS = {
    "Contract Size": 1000, "LOT_SIZE": 100, "Lots": 5, "Quantity": 7, "BoughtAmount": 2e6, "Gearing": 2, "UoM": "MT",
    "Ccy": "USD", "Deal Currency": "JPY", "Trade Status": "VOID", "IsCancelled": "Y", "Active": "N", "Stage": "Deleted",
    "LongShort": "Short", "B/S": "S", "Direction": "Sell", "Pay/Rec": "Pay", "LegNo": 2,
    "FarLegDate": "2026-06-18", "Strike2": 1.25, "Prem": 25_000, "PremiumPayDate": "2025-09-19", "KO Level": 1.4,
    "Value Date": "2026-05-05", "Maturity": "2026-07-07", "Style": "Bermudan", "Trade Price": 1.11,
    "Target Profit": 0.3,
    "FARRATE": 1.2, "ISCANCELLED": "Y", "DEALTCCY": "USD", "KOLEVEL": 1.4, "PREMIUMAMT": "USD 200,000", "Is Buy": "N",
    "Settle Date": 20260617, "Pay Dt": 46190,
}  # fmt: skip
DELIVERABLE = ("european", "tarf", "accumulator", "straddle", "strangle", "risk_reversal")
IN_DOLLARS = ("swap", "average_price_option", "spread", "sensitivity")
STILL = quotes(FLAT, 130).assign(**FLAT)
EXPIRED = {"expiry": "2025-09-16", "trade_date": "2025-09-01"}


NUDGE = risk.ScenarioSet(["IR.USD.1Y"], ["absolute"], np.array([[1e-4]]))  # so that a sensitivity has a value


def values(rows, tags=(), scenario=None):
    loaded = read_book(open_positions(rows, tags=tags), MARKET)
    assert not loaded.problems
    refused = (loaded.book.ticket_rows["status"] == "refused").to_numpy()
    book = risk.valuation.revaluation.prepared(loaded.book, MARKET.today)
    pv = risk.revalue(book, MARKET.today, scenario, by=book.tickets.of_leg)[:, 0]
    return np.where(refused, np.nan, pv), loaded


def one_of_each(seed):
    random = np.random.default_rng(seed)
    sizes = random.integers(2, 90, len(registry())) * 1e5
    return trades(*({"product": p, **TERMS.get(p, {}), "notional": n} for p, n in zip(registry(), sizes, strict=True)))


@pytest.mark.thorough
def test_filling_any_column_changes_the_value_or_is_refused_or_is_declared():
    # Alone, `accrued_date` has nothing to date.
    assert set(product_columns()) <= {*OURS, *SIMULATION_COLUMNS, "mixing", "accrued_date"}
    for seed, (column, cell) in enumerate((OURS | THEIRS).items()):
        rows = one_of_each(seed)
        before, filled = values(rows, (), NUDGE)[0], rows.assign(**{column: cell})
        assert np.isfinite(before).all()
        # Until it fixes, cash on the spot date is worth what the delivery is.
        is_same = (values(filled, (), NUDGE)[0] == before) & ~(
            rows["product"].isin(DELIVERABLE) & (column == "settlement_ccy")
        )
        is_same &= ~(rows["product"].isin(IN_DOLLARS) & (cell == "USD"))
        assert not (ignored := rows["product"][is_same].tolist()), (column, ignored)
        if column in THEIRS and seed % 3 == 0:
            after, loaded = values(filled, [column], NUDGE)
            assert (after == before).all() and name_key(column) in name_key(loaded.warnings[0])


def test_cells_that_agree_with_the_trade_pass_and_are_named_as_tags():
    cells = {"Value Date": "2026-03-20", "Ccy": "EUR", "Style": "European", "Settlement": "Physical", "Near Rate": 0}
    cells |= {"Prem": 9000, "Prem Ccy": "USD", "Trader": "Long", "Business Unit": "FX", "Direction": "Buy"}
    pv, loaded = values(trades(trade_date="2025-09-01", status="VERIFIED", **cells))
    assert pv == values(trades())[0] and loaded.warnings[0].endswith(", ".join(cells))


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ({"status": "Pending"}, "'Pending' is no known status"),
        ({"status": "Matured"}, "by its terms it runs on"),
        ({"Prem": 9000, "trade_date": "2025-09-16"}, "a premium that is still to be paid"),
        ({"Prem": 9000, "trade_date": "2025-09-01", "premium_date": "2026-03-20"}, "map it to premium"),
        ({"multiplier": 0}, "must be above zero"),
    ],
)
def test_refusals_name_the_remedy(cells, message):
    with pytest.raises(InputError, match=message):
        risk.load_book(trades(**cells), MARKET)


def test_a_declared_tag_with_one_of_our_names_is_not_read():
    pv, loaded = values(trades(status="Cancelled"), ["Status"])
    assert pv == values(trades())[0] and loaded.book.trades["tag_status"].item() == "Cancelled"


def test_one_rate_that_the_config_states_holds_for_any_date():
    history = history_of({"FX.EURUSD": 1.18}, fixed={"IR.USD.1Y": "4%", "IR.EUR.1Y": "2%"})
    cash = trades(product="cash", underlying="USD", expiry="2035-09-15")
    assert valued(cash, history)["pv"].item() == pytest.approx(1e6 * np.exp(-0.4))


def test_books_are_spelt_one_way_at_every_level():
    names = ["FX/OPTIONS/g10", "fx / Options", "Oil"]
    assert list(book_spellings(names).values()) == ["FX/Options/g10", "FX/Options", "Oil"]
    assert book_spellings(names[::-1]) == book_spellings(names)
    limits = [{"book": name, "measure": "var", "threshold": 1} for name in ("fx / options", "all")]
    config = load_config({"limits": limits, "attribution": {"books": ["OIL"]}}).config.with_books_spelt_as(names[:1])
    assert [limit.book for limit in config.limits] == ["FX/OPTIONS", "ALL"]


def closes(yesterday, today):
    market = STILL.copy()
    market.loc[market.index[-2:], "FX.EURUSD"] = yesterday, today
    return market


SETTLING = [  # with 1.22 at expiry: terms, and the euros and dollars due for each unit
    ({}, 1, -1.2),
    ({"call_put": "put"}, 0, 0),
    ({"call_put": "put", "fixing": 1.19}, -1, 1.2),
    ({"strike": 1.221, "status": "exercised"}, 1, -1.221),
    ({"product": "american"}, 1, -1.2),
    ({"product": "digital", "cash": 2.0}, 0, 2),
    ({"product": "digital", "payout": "asset"}, 1, 0),
    ({"product": "barrier", "barrier_type": "up_out", "barrier": 1.3}, 1, -1.2),
    ({"product": "barrier", "barrier_type": "up_out", "barrier": 1.21, "trade_date": None}, 0, 0),
    ({"product": "barrier", "barrier_type": "down_out", "barrier": 1.16}, 1, -1.2),  # only today's spot is beyond
    ({"product": "barrier", "barrier_type": "up_in", "barrier": 1.3, "rebate": 0.01}, 0, 0.01),
    ({"product": "touch", "barrier_type": "up_in", "barrier": 1.21}, 0, 1),
    ({"product": "touch", "barrier_type": "up_in", "barrier": 1.21, "pay_at": "hit"}, 0, 0),
    ({"product": "touch", "barrier_type": "up_out", "barrier": 1.3, "payout": "asset"}, 1, 0),
    ({"product": "asian", "window_start": "2025-09-15", "strike": 1.19}, 0, 0.01),
]


def test_an_expired_option_is_what_it_became_at_expiry():
    rows, euros, dollars = zip(*SETTLING, strict=True)
    table = valued(trades(*rows, **EXPIRED), history_of(closes(1.22, 1.15)))
    due = 1e6 * (1.15 * np.array(euros) * np.exp(-0.02 / 365) + np.array(dollars)) * np.exp(-0.04 / 365)
    assert table["pv"].to_numpy() == pytest.approx(due)
    assert table["status"].tolist() == np.where(due != 0, "settling", "expired").tolist()
    assert not table["vega"].any()


def test_validate_and_reconcile_know_an_expired_option():
    book = trades(*(row for row, _, _ in SETTLING), {"status": "void"}, **EXPIRED)
    given = {"positions": book, "market": closes(1.22, 1.15), "write": False}
    checked = reports.validate({}, **given)["trades"]
    assert (checked.loc[checked["status"] == "settling", "verdict"] == "passed by QuantLib").all()
    ours = valued(book, history_of(given["market"]))[["trade_id", "pv", "delta"]].iloc[:-1]
    assert not reports.reconcile(ours, {}, **given).findings
    table = reports.reconcile(ours.assign(pv=ours["pv"].mask(ours.index == 0, 0.0)), {}, **given)["reconciliation"]
    assert table["status"].iloc[0] != "match"


def test_explain_pays_nothing_before_delivery():
    book = trades({"book": "call"}, {"book": "gone", "expiry": "2026-03-18"}, **EXPIRED)
    later = book.assign(book=["CALL", "gone"], status=["Live", "Cancelled"])
    result = explain(book, later, closes(1.22, 1.15))
    assert sum(causes(result, "CALL").values()) == pytest.approx(-70_000, rel=2e-3)
    assert not {"cash_flows", "amended"} & {*causes(result, "CALL")} and causes(result, "gone")["cancelled"] < 0


def test_an_option_on_a_contract_that_has_stopped_trading_is_cash():
    market = quotes({"IR.USD.1Y": 0.0, "CMD.WTI.M1": 60.0, "CMD.WTI.M2": 61.0}, 10, "2025-09-24")
    market["IR.USD.1Y"], market["CMD.WTI.M1"] = 0.0, np.where(market["date"] == "2025-09-22", 66.0, 65.0)
    rows = trades({}, {"contract": "2025-11"}, underlying="WTI", strike=55.0, notional=1000, contract="2025-10")
    table = valued(rows.assign(expiry="2025-09-17", delivery="2025-09-30"), history_of(market))
    assert table[["pv", "delta"]].to_numpy() == pytest.approx(np.array([[11_000, 0], [10_000, 1000]]))


def test_an_expiry_without_a_close_needs_a_fixing_only_if_in_doubt():
    history = history_of(closes(np.nan, 1.21))
    assert valued(trades(strike=1.1, **EXPIRED), history)["status"].item() == "settling"
    with pytest.raises(InputError, match="no close that day"):
        valued(trades(**EXPIRED), history)


def test_an_exercise_that_is_also_booked_as_a_forward_is_a_finding():
    rows = trades({}, {"product": "forward"}, strike=1.1, **EXPIRED)
    assert "both count: T0 and T1" in read_book(open_positions(rows), MARKET).findings[0]


@pytest.mark.parametrize(
    "terms",
    [
        {"product": "barrier", "barrier_type": "up_out", "barrier": 1.3, "trade_date": "2025-06-02"},
        {"product": "asian", "window_start": "2025-06-02", "average": "geometric"},
        {"product": "ndf", "expiry": "2025-06-10", "delivery": "2025-09-30"},
        {"expiry": "2025-06-10", "delivery": "2025-09-30"},
    ],
)
def test_a_bad_tick_is_refused_on_a_day_that_a_trade_reads(terms):
    def with_tick(day):
        return history_of(STILL.assign(**{"FX.EURUSD": np.where(STILL["date"] == pd.Timestamp(day), 11.8, 1.18)}))

    risk.load_book(trades(terms), with_tick("2025-05-06"))
    with pytest.raises(InputError, match="2025-06-10"):
        risk.load_book(trades(terms), with_tick("2025-06-10"))


def test_an_option_that_is_exercised_on_its_expiry_day_is_its_forward():
    exercised = valued(trades(expiry=AS_OF, strike=1.181, status="exercised"), MARKET)
    forward = valued(trades(product="forward", call_put="", expiry=AS_OF, strike=1.181), MARKET)
    assert exercised["pv"].item() == pytest.approx(forward["pv"].item()) and exercised["status"].item() == "settling"


@pytest.mark.parametrize("expiry", ["2025-09-16", AS_OF, "2025-09-18"])
def test_a_knock_out_that_only_the_status_knows_of_is_refused(expiry):
    terms = {"product": "barrier", "strike": 1.1, "barrier_type": "up_out", "barrier": 1.3, "trade_date": "2025-09-01"}
    with pytest.raises(InputError, match="says that the trade is over"):
        valued(trades(terms, expiry=expiry, status="knocked out"), MARKET)
    assert valued(trades(terms, expiry=expiry, status="knocked out", touched="yes"), MARKET)["pv"].item() == 0
