"""TARFs and accumulators through the jobs."""

import datetime

import numpy as np
import pandas as pd
import pytest

import reports
import risk
from risk.greeks.redemption_watch import redemption_watch
from risk.greeks.trades import trade_risk
from risk.market.settings import MarketSettings
from risk.validation import redemptions
from tests.scenarios.explain.test_explain import causes, explain
from tests.support.days import figure
from tests.support.small import history_of, trades, valued
from tests.support.tarfs import ACCUMULATOR, MARKET, TARF

CONFIG = {"var": {"window": 100}}
BOOK = trades(TARF, ACCUMULATOR, TARF | {"target": 0.035}, ACCUMULATOR | {"barrier": 1.17})


def test_a_fixing_is_no_event_and_moves_no_value():
    result = explain(trades(accrued=0.02, **TARF), trades(accrued=0.05, **TARF), MARKET)
    found = causes(result)
    assert set(found) == {"time", "spot", "rates", "vol"} and result["explain_trades"]["event"].tolist() == [""]
    assert abs(causes(result, approach="greeks")["calendar"]) < 20 < 50_000 < found["spot"]


@pytest.mark.parametrize(
    "terms",
    [TARF | {"target": 0.035}, *(ACCUMULATOR | {"barrier": 1.18, "guaranteed_fixings": count} for count in (0, 5))],
)
def test_the_end_is_an_event_of_the_book_left_alone(terms):
    assert set(causes(explain(trades(**terms), trades(**terms), MARKET))) == {"knocked"}


def test_the_last_guaranteed_fixing_is_no_second_knock_out():
    rows = trades(ACCUMULATOR | {"barrier": 1.17, "guaranteed_fixings": 3})
    assert "knocked" not in causes(explain(rows, rows, MARKET))


def test_a_fixing_that_is_paid_between_the_two_days_is_a_cash_flow():
    """It bought 2m at 1.15, and they were worth 1.16 when they came."""
    found = causes(explain(trades(**TARF), trades(**TARF), MARKET, {"as_of": "2025-08-22"}, since="2025-08-15"))
    assert set(found) == {"time", "spot", "rates", "vol", "cash_flows"} - {"spot"}
    assert found["cash_flows"] == pytest.approx(-20_000, abs=400)


def test_the_watch_after_a_move_is_the_watch_on_that_market():
    cells = TARF | {"window_start": "2025-10-17"}
    history, fallen = history_of(MARKET), history_of(MARKET.assign(**{"FX.EURUSD": 1.18 * np.exp(-0.05)}))
    moves = {("EURUSD", "down"): history.today.bumps("EURUSD", spot=-0.05)}
    before, after = (
        redemption_watch(trade_risk(risk.load_book(trades(**cells), one), one.today), one.today, moves).iloc[0]
        for one in (history, fallen)
    )
    assert before["remaining_notional"] == 6 * 2e6 and np.isnan(before["pnl_up"])
    assert before["expected_life"] < before["expected_life_down"] < 0.5
    assert before[["pnl_down", "delta_down", "expected_life_down"]].tolist() == pytest.approx(
        [after["pv"] - before["pv"], after["delta"], after["expected_life"]], rel=3e-3
    )


def test_the_run_reports_those_that_are_running(tmp_path):
    result = reports.run(CONFIG, positions=BOOK, market=MARKET, out=tmp_path)
    assert result["redemption_watch"]["trade_id"].tolist() == ["T0", "T1"] and result["greek_checks"]["passed"].all()
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "Notional if it never ends" in page and "Not run for EURUSD: no tail is fitted" in page
    assert "Redemption watch" in pd.ExcelFile(tmp_path / "report.xlsx", engine="openpyxl").sheet_names


def test_whatif_gives_the_var_of_the_book_with_the_trade(tmp_path):
    config, proposed = (
        CONFIG | {"output": str(tmp_path)},
        trades(trade_id="N", premium=5e4, premium_date="2025-09-19", **TARF),
    )
    reports.run(config, positions=BOOK, market=MARKET)
    found = reports.whatif(proposed, config, positions=BOOK, market=MARKET, write=False)
    whole = reports.run(CONFIG, positions=pd.concat([BOOK, proposed]), market=MARKET, write=False)
    assert figure(found) == pytest.approx(figure(whole))


def test_validate_checks_each_by_the_other_method(monkeypatch):
    def verdicts():
        rows = pd.concat([BOOK, trades(trade_id="M", model="monte_carlo", **TARF)])
        return reports.validate(CONFIG, positions=rows, market=MARKET, write=False)["trades"]["verdict"].tolist()

    other, known = "passed by another check", "passed by QuantLib"
    assert verdicts() == [other, other, known, known, other]
    honest = redemptions.with_routine
    monkeypatch.setattr(redemptions, "with_routine", lambda *given, **terms: honest(*given, **terms, leverage=2.1))
    assert verdicts() == ["failed", "failed", known, known, "failed"]


def test_reconcile_finds_a_vendor_s_stale_day():
    ours, stale = (valued(BOOK, history_of(market))[["trade_id", "pv"]] for market in (MARKET, MARKET[:-1]))
    vendor = pd.concat([stale[:2], ours[2:]])
    found = reports.reconcile(vendor, CONFIG, positions=BOOK, market=MARKET, write=False)["reconciliation"]
    found = found.sort_values("trade_id")
    assert found["status"].tolist() == ["explained", "explained", "match", "match"]
    assert found["cause"][:2].str.contains("previous day").all()


def test_capital_s_add_on_counts_the_open_fixings_with_their_leverage():
    result = reports.capital(CONFIG, positions=BOOK, market=MARKET, write=False)
    assert result["capital_residual"]["add_on"].sum() == pytest.approx(0.001 * 2 * 6 * 2e6 * 1.18, rel=1e-3)


# The market starts after July's fixing, whose gain was 0.02. August's gain is 0.04, and today's 0.03.
LATE = MARKET.assign(**{"FX.EURUSD": MARKET["FX.EURUSD"].replace(1.14, 1.19)})
WITHOUT_JULY = LATE[LATE["date"] > "2025-07-20"]


def accrued_on(day, market=WITHOUT_JULY, **cells):
    history = risk.load_history(MarketSettings(), as_of=datetime.date.fromisoformat(day), frames=[market])
    return risk.load_book(trades(**TARF | cells), history).ticket_rows["accrued"].item()


@pytest.mark.parametrize(("day", "gains"), [("2025-08-15", 0.02), ("2025-08-18", 0.06), ("2025-09-17", 0.09)])
@pytest.mark.parametrize(("stated_on", "accrued"), [("2025-08-01", 0.02), ("2025-09-17", 0.06)])
@pytest.mark.parametrize("market", [LATE, WITHOUT_JULY])
def test_a_dated_accrued_gives_any_day_its_own_gains(day, gains, stated_on, accrued, market):
    assert accrued_on(day, market, accrued=accrued, accrued_date=stated_on) == pytest.approx(gains)


@pytest.mark.parametrize(
    ("market", "cells", "words"),
    [
        (WITHOUT_JULY, {}, "may hold gains from 2025-08-15 to 2025-09-17.*accrued_date"),
        (
            WITHOUT_JULY[WITHOUT_JULY["date"] != "2025-08-18"],
            {"accrued_date": "2025-09-17"},
            "lacks the fixing of 2025-08-18",
        ),
        (WITHOUT_JULY, {"accrued_date": "2025-09-17", "target": 0.06}, "has reached the target and may stop there"),
        (WITHOUT_JULY, {"accrued_date": "2025-07-01"}, "no fixing of EURUSD on 2025-07-17"),
    ],
)
def test_an_accrued_that_does_not_give_the_day_s_gains_is_refused(market, cells, words):
    with pytest.raises(risk.InputError, match=words):
        accrued_on("2025-08-15", market, accrued=0.06, **cells)


def test_a_dated_path_and_explain_know_the_day_of_the_row(tmp_path):
    config = {"var": {"window": 10, "confidence": 0.9, "es_confidence": 0.9}, "output": str(tmp_path / "out")}
    for day, accrued in (("2025-08-15", 0.02), ("2025-09-17", 0.06)):
        trades(accrued=accrued, **TARF).to_csv(tmp_path / f"{day}.csv", index=False)
    dated = config | {"positions": str(tmp_path / "{as_of}.csv")}
    assert reports.check(dated, as_of="2025-08-15", market=WITHOUT_JULY)["positions"]["accrued"].item() == 0.02
    own, todays = (
        reports.explain(settings, since="2025-08-15", market=WITHOUT_JULY, write=False)["daily_pnl"]["pv_before"]
        for settings in (dated, config | {"positions": str(tmp_path / "2025-09-17.csv")})
    )
    assert todays.tolist() == pytest.approx(own.tolist())
