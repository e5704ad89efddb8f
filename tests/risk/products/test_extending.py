"""The worked product of docs/extending.md, taken from the page and imported as a user's own module."""

import importlib
import re
import sys
from dataclasses import replace

import pandas as pd
import pytest
import QuantLib as ql

import reports
import risk
from risk.greeks.trades import greek_checks, trade_risk
from risk.kernel.maths import log
from risk.positions.columns import open_positions
from risk.positions.loading import read_book
from risk.pricing.models import Formula
from risk.pricing.payoffs import smile_digital
from risk.products import register, registry
from risk.products.settings import PricingSettings
from risk.validation.checks import validate_book
from risk.validation.repricing import Repricer
from tests import ROOT
from tests.support.small import AS_OF, SLOPED, history_of, trades, valued

PAGE = (ROOT / "docs" / "extending.md").read_text(encoding="utf-8")
SOURCE = re.findall(r"^```python\n(.*?)^```", PAGE, re.MULTILINE | re.DOTALL)[0]
SMILING = history_of(SLOPED, days=5)
EXPIRED = {"expiry": "2025-09-16", "fixing": 1.3}


@pytest.fixture(scope="module")
def module(tmp_path_factory):
    folder = tmp_path_factory.mktemp("own")
    (folder / "capped.py").write_text(SOURCE, encoding="utf-8")
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(folder)
        yield importlib.import_module("capped")
    del sys.modules["capped"]


@pytest.fixture(autouse=True)
def capped(module):
    register(module.PRODUCT)
    return module.PRODUCT


def test_the_calculator_gives_quantlibs_call_spread():
    row = {"product": "capped", "call_put": "call", "strike": 1.2, "cap": 1.25}
    found = risk.price(pd.DataFrame([row | {"spot": 1.18, "r_dom": 0.0, "r_for": 0.0, "vol": 0.08, "t_years": 1.0}]))
    bought, sold = (ql.blackFormula(ql.Option.Call, level, 1.18, 0.08) for level in (1.2, 1.25))
    assert found["price"][0] == pytest.approx(bought - sold, rel=1e-12)


def test_a_digital_in_a_formula_is_the_built_in_one(module, capped):
    def pays_one(market, terms):
        return market.discount * smile_digital(market, terms.strike, log(terms.strike), terms.sign)

    def build(own):
        strike = own.level("strike")
        own.price_with(Formula("closed_form", pays_one, module.Capped), True, module.Capped(strike, strike, own.sign()))

    register(replace(capped, build=build))
    rows = {}, {"call_put": "put"}, {"expiry": AS_OF, "strike": 1.1}
    moves = risk.ScenarioSet.from_frame(pd.DataFrame({"FX.EURUSD": [-0.08, 0.02]}))
    for history in SMILING, history_of(days=5):
        own, built_in = (trades(*rows, product=product) for product in ("capped", "digital"))
        for figure in "pv", "delta", "gamma", "vega":
            assert list(valued(own, history)[figure]) == pytest.approx(list(valued(built_in, history)[figure]))
        ours, theirs = (risk.revalue(risk.load_book(t, history), history.today, moves) for t in (own, built_in))
        assert ours == pytest.approx(theirs)


def test_a_run_gives_the_figures_of_two_europeans(tmp_path):
    config = reports.init(tmp_path / "example")
    books = trades({"product": "capped", "cap": 1.25}), trades({}, {"strike": 1.25, "buy_sell": "sell"})
    own, spread = (reports.run(config, positions=book.assign(book="FX/Options"), write=False) for book in books)
    figures = ["pv", "delta", "gamma", "vega", "theta"]
    assert list(own.valuations[figures].sum()) == pytest.approx(list(spread.valuations[figures].sum()))
    assert list(own.var["value"]) == pytest.approx(list(spread.var["value"]))
    assert list(own.stress["pnl"]) == pytest.approx(list(spread.stress["pnl"]))


def test_its_greeks_pass_their_check_on_the_expiry_day_too():
    rows = trades({}, {"expiry": AS_OF, "strike": 1.1799}, product="capped", cap=1.25)
    assert greek_checks(trade_risk(risk.load_book(rows, SMILING), SMILING.today), SMILING.today)["passed"].all()


def test_an_expired_trade_is_owed_its_capped_payout():
    table = valued(trades(EXPIRED, product="capped", cap=1.25), SMILING)
    assert table["status"][0] == "settling" and table["pv"][0] == pytest.approx(50_000, rel=1e-3)


def test_an_expired_trade_without_a_fixing_takes_that_days_close():
    rows = trades({"expiry": "2025-09-16", "strike": 1.0, "cap": 1.1}, product="capped")
    assert valued(rows, SMILING)["pv"][0] == pytest.approx(100_000, rel=1e-3)


def test_its_own_check_refuses_a_row():
    with pytest.raises(risk.InputError, match="must be above a call's strike"):
        risk.load_book(trades(product="capped", cap=1.15), SMILING)


@pytest.mark.parametrize("posing_as", [None, "barrier"])
def test_validation_says_not_checked_for_a_product_without_an_engine(posing_as):
    rows = trades({}, EXPIRED, product="capped", cap=1.25)
    if posing_as:
        register(replace(registry()[posing_as], name="own"))
        rows = trades({}, {"monitoring": "weekly"}, product="own", barrier_type="up_out", barrier=1.3)
    loaded = read_book(open_positions(rows), SMILING)
    book = risk.load_book(rows, SMILING)
    found = validate_book(Repricer(book, loaded.table, SMILING, PricingSettings()))
    # What the solver prices is simulated too, whatever its product is called. QuantLib is never asked.
    assert list(found["trades"]["verdict"]) == ["passed by another check" if posing_as else "not checked"] * 2
    assert found["validation"].empty == (not posing_as)
    gross, unchecked = found["coverage"][["gross_value", "unchecked_value"]].sum()
    assert gross > 0 and (unchecked == gross) == (not posing_as)


@pytest.mark.parametrize("row", [{}, EXPIRED])
def test_a_trade_that_its_product_leaves_without_a_value_is_refused(capped, row):
    register(replace(capped, build=lambda trades: None))
    with pytest.raises(risk.InputError, match="must call"):
        risk.load_book(trades(row, product="capped", cap=1.25), SMILING)


@pytest.mark.parametrize("name", ["european", "My Product"])
def test_a_taken_or_unreadable_name_cannot_be_registered(capped, name):
    with pytest.raises(ValueError, match=name):
        register(replace(capped, name=name))
