import numpy as np
import pandas as pd
import pytest

import reports
from scenarios.var import each_book, grouped_pnl
from tests.support.days import LINEAR, MARKET, MIXED
from tests.support.small import trades


def run(positions, split=None, **var):
    config = {"var": var, "attribution": split or {}}
    return reports.run(config, positions=positions, market=MARKET, write=False)


@pytest.mark.parametrize(
    "var",
    [
        {},
        {"methods": "age_weighted", "horizon": 10, "scaling": "root_time"},
        {"methods": "stressed"},
        {"methods": "delta_normal"},
        {"methods": "monte_carlo", "monte_carlo": {"paths": 2_000}},
    ],
)
def test_each_books_parts_are_those_that_it_would_have_alone(var, monkeypatch):
    result = run(MIXED, **var)
    monkeypatch.setattr(each_book, "LARGE_BOOK", 4)
    monkeypatch.setattr(grouped_pnl, "MOST_NUMBERS_BY_LEG", 0)
    pd.testing.assert_frame_equal(run(MIXED, **var)["book_attribution"], result["book_attribution"], atol=1e-6)
    parts, es = result["book_attribution"], result["var"].query("measure == 'es'").set_index("book")["value"]
    for _, sums in parts.groupby(["by", "book"])["component_es"].sum().groupby("by"):
        assert sums.droplevel("by").to_dict() == pytest.approx(es.to_dict(), rel=1e-4)
    alone = run(MIXED[MIXED["book"] == "FX/Options"], **var)["trade_attribution"].set_index("trade_id")["component_es"]
    own = parts.query("book == 'FX/Options' and by == 'trade'").set_index("group")["component_es"]
    assert own.to_dict() == pytest.approx(alone.to_dict(), rel=1e-4)


def test_a_book_that_hedges_the_firm_has_losses_of_its_own():
    cash = {"product": "cash", "underlying": "EUR", "expiry": None}
    result = run(
        trades(
            {"book": "Long", "notional": 9e7}, *({"book": "Short", "notional": -n * 1e4} for n in range(1, 31)), **cash
        )
    )
    assert (result["trade_attribution"].query("trade_book == 'Short'")["component_es"] < 0).all()
    own = result["book_attribution"].query("book == 'Short' and by == 'trade'")
    assert own["group"].tolist() == [*(f"T{n}" for n in range(30, 20, -1)), each_book.OTHERS]
    assert own["share"].tolist() == pytest.approx(np.append(np.arange(30, 20, -1), 210) / 465)


def test_the_factors_of_a_linear_book_leave_little_over():
    shares = run(LINEAR)["book_attribution"].query("book == 'FX/Euro' and by == 'factor'").set_index("group")["share"]
    assert shares.index[0] == "FX.EURUSD" and abs(shares[each_book.NON_LINEAR]) < 1e-3
    assert "book_attribution" not in run(LINEAR, {"each_book": False})
