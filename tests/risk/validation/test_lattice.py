"""The quadrature that checks Asians."""

import math

import numpy as np
import pytest
import QuantLib as ql

import reports
from risk.validation import engines
from risk.validation.figures import Figures
from risk.validation.lattice import average_option
from risk.validation.markets import Inputs
from tests.support.small import FLAT, quotes, trades

ASIAN = {"product": "asian", "window_start": "2025-09-18", "expiry": "2026-03-18", "strike": 1.19}


@pytest.mark.parametrize("days", [[30], [1, 200, 201, 365], [5, 90, 90, 180], [30, 61, 91, 122, 153, 183]])
@pytest.mark.parametrize(("side", "strike", "total_vol"), [(1, 1.01, 0.05), (-1, 0.9, 0.2), (1, 1.5, 0.8)])
def test_it_agrees_with_quantlib_on_few_fixings(days, side, strike, total_vol):
    # QuantLib takes no two fixings on one day, so there they are a hundredth of a day apart.
    ticks = [100 * day + (day in days[:at]) for at, day in enumerate(days)]
    dates, payoff = [engines.TODAY + tick for tick in ticks], ql.PlainVanillaPayoff(side, strike)
    with engines.evaluation_date():
        option = ql.DiscreteAveragingAsianOption(
            ql.Average.Arithmetic, 0.0, 0, dates, payoff, ql.EuropeanExercise(dates[-1])
        )
        given = Inputs(1.0, 1.03, 1.0, total_vol, 0.0, 1.0, 0.0)
        theirs = engines._npv(option, ql.ChoiAsianEngine, given, 20.0, 2**14, days=ticks[-1])
    ours = average_option(side, strike, np.array(days) / days[-1], math.log(1.03), total_vol)
    assert ours == pytest.approx(theirs, abs=1e-5 * total_vol)


def validated(*rows):
    return reports.validate({}, positions=trades(*rows, **ASIAN), market=quotes(FLAT), write=False)


def test_asians_pass_however_often_they_fix():
    result = validated({"monitoring": "daily"}, {"monitoring": "weekly", "call_put": "put"}, {"monitoring": "monthly"})
    assert not result.findings and len(result.validation) == 3 * 7
    assert list(result.trades["verdict"][:2]) == ["passed by another check"] * 2


def test_an_asian_that_is_a_little_wrong_fails(monkeypatch):
    right = Figures.__getitem__
    monkeypatch.setattr(Figures, "__getitem__", lambda self, name: right(self, name) * (1 + 5e-3 * (name == "pv")))
    assert list(validated({"monitoring": "weekly"}).validation.query("~passed")["measure"]) == ["pv"]
