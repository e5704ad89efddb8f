"""The solver's values against references, the smile's own vanillas, and solvers that are not ours."""

import numpy as np
import pandas as pd
import pytest
import QuantLib as ql
from scipy.linalg import solve_banded
from scipy.special import ndtri

import risk
from risk.greeks.trades import trade_risk
from risk.pricing.black_scholes import smile_vanilla
from risk.pricing.slices import smile_total_vol
from risk.problems import InputError
from tests import REFERENCE
from tests.risk.pricing.pde.markets import A_YEAR_ON_YEN, TOUCH, YEN, batch_of, book_of, values, without_control
from tests.support.small import FLAT, SLOPED, history_of, trades

UP_OUT = {"barrier_type": "up_out", "barrier": 1.27}
HESTON = {"v0": 0.01, "kappa": 1.5, "theta": 0.014, "sigma": 0.28, "rho": -0.4}
ROW = {"spot": 100.0, "strike": 100.0, "r_dom": 0.005, "r_for": 0.03, "t_years": 1.0, "call_put": "call"}


@pytest.mark.parametrize("name", ["barrier", "double_barrier", "window_barrier", "discrete_barrier", "digital_touch"])
def test_flat_vols_meet_the_references_to_half_a_basis_point(name):
    priced = risk.price(pd.read_csv(REFERENCE / f"{name}.csv").assign(model="local_vol"), greeks=False)
    exact = priced.get("recomputed", priced["expected"])
    assert ((priced["price"] - exact).abs() <= 0.5e-4 * priced["spot"]).all()


@pytest.mark.parametrize("shape", [{}, {"t_start": 0.3, "t_end": 0.8}, {"n_fixings": 6}])
def test_a_unit_of_the_asset_at_the_hit_is_cash_on_the_inverse_pair(shape):
    shared = {"product": "touch", "pay_at": "hit", "barrier_type": "double_in", "t_years": 1.0, "vol": 0.1, **shape}
    direct = {"payout": "asset", "spot": 1.15, "barrier_low": 1.0, "barrier_high": 1.25, "r_dom": 0.06, "r_for": 0.01}
    inverse = {"spot": 1 / 1.15, "barrier_low": 0.8, "barrier_high": 1.0, "r_dom": 0.01, "r_for": 0.06}
    priced = risk.price(pd.DataFrame([direct, inverse]).assign(model="local_vol", **shared), greeks=False)["price"]
    assert priced[0] == pytest.approx(1.15 * priced[1], abs=5e-5)


@pytest.mark.parametrize("total_vol", [1.9, 2.0, 3.8, 4.0, 6.9])
def test_a_huge_vol_gives_the_closed_form(total_vol):
    barriers = [{"barrier_type": "down_out", "barrier": 60.0}, {"barrier_type": "up_in", "barrier": 130.0}]
    rows = pd.DataFrame([ROW | barrier for barrier in barriers]).assign(
        product="barrier", vol=total_vol / 2, t_years=4.0
    )
    solved, exact = (risk.price(rows.assign(model=model)) for model in ("local_vol", "closed_form"))
    assert list(solved["price"]) == pytest.approx(list(exact["price"]), abs=3e-4 * ROW["spot"])
    assert list(solved["vega"]) == pytest.approx(list(exact["vega"]), abs=2e-3 * ROW["spot"])


def test_so_does_a_stress_of_the_vol_until_it_is_refused():
    history = history_of(FLAT)
    row = trades(product="barrier", barrier_type="down_out", barrier=1.1, expiry="2026-09-17")
    solved, exact = (risk.load_book(row.assign(model=model), history) for model in ("local_vol", "closed_form"))
    stress = risk.ScenarioSet.from_frame(pd.DataFrame({"VOL.EURUSD.1Y.ATM": np.log([1, 40, 60, 100])}))
    found = risk.revalue(solved, history.today, stress.take([0, 1, 2]))
    assert found == pytest.approx(risk.revalue(exact, history.today, stress.take([0, 1, 2])), abs=3e-4 * 1.18e6)
    assert found[0, 0] == risk.revalue(solved, history.today, stress.take([0]))[0, 0]
    with pytest.raises(InputError, match="T0 has no finite value in scenario 3"):
        risk.revalue(solved, history.today, stress)


def test_a_flat_vol_in_a_book_gives_the_closed_form_however_near_the_barrier():
    """A book has a spot lag, which the calculator lacks."""
    rows = [TOUCH | {"barrier": 1.18 * (1 + gap)} for gap in (1e-5, 1e-3, 0.03)]
    solved, exact = (values(history_of(FLAT), *rows, barrier_type="up_out", model=m) for m in ("local_vol", ""))
    np.testing.assert_allclose(solved, exact, rtol=1e-3)


@pytest.mark.parametrize("carry", [-0.05, 0.02, 0.1])
def test_a_peg_whose_carry_is_many_total_vols(carry):
    rows = pd.DataFrame({"barrier": 100 * np.exp(carry + np.sign(carry) * np.array([-0.01, 0.0, 0.01]))})
    rows = rows.assign(**ROW | {"r_dom": 0.03 + carry, "call_put": "call" if carry > 0 else "put"})
    rows = rows.assign(product="barrier", vol=0.01, barrier_type="up_out" if carry > 0 else "down_out")
    solved, exact = (risk.price(rows.assign(model=model), greeks=False)["price"] for model in ("local_vol", ""))
    np.testing.assert_allclose(solved, exact, atol=0.5e-4 * 100)


@pytest.mark.parametrize("mixing", [0.0, 0.5, 1.0])
@pytest.mark.parametrize("expiry", ["2025-09-24", "2025-12-17", "2026-09-17"])
@pytest.mark.parametrize("pair", ["EURUSD", "USDJPY"])
def test_vanillas_through_the_solver_are_on_the_smile(pair, expiry, mixing):
    trade, history = {"underlying": pair, "expiry": expiry}, history_of(SLOPED, pairs={pair: {"mixing": mixing}})
    market = batch_of(SLOPED, trade=trade | {"strike": SLOPED[f"FX.{pair}"]}).market
    deltas = np.array([0.05, 0.1, 0.25, 0.5, 0.75, 0.9, 0.95])
    logs = market.log_forward + 0 * deltas
    for _ in range(20):
        total_vol = smile_total_vol(market, logs)
        logs = market.log_forward + total_vol * (0.5 * total_vol - ndtri(deltas))
    rows = [
        {"strike": k, "call_put": "call" if d < 0.5 else "put"} for k, d in zip(np.exp(logs[0]), deltas, strict=True)
    ]
    solved = without_control(book_of(history, *rows, **trade, barrier_type="up_out", barrier=3 * market.spot[0, 0]))
    exact = trade_risk(book_of(history, *rows, **trade, product="european"), history.today)
    vega = market.discount * market.forward * np.exp(-0.5 * ndtri(deltas) ** 2) * np.sqrt(exact.marks.years / 2 / np.pi)
    errors = (risk.revalue(solved, history.today, by="trade", local=True)[:, 0] - exact.pv_local) / vega
    assert 0 < np.abs(errors).max() < 0.0005


def plain_dupire(levels, trade, payoff, low, high, monitored=lambda years: True, move=0.0, **settings):
    """Implicit Euler on a fine even mesh, with local vols from differences of call prices. Barriers are on nodes."""
    pair = trade.get("underlying", "EURUSD")
    batch = batch_of(levels, risk.ScenarioSet([f"FX.{pair}"], ["log"], np.array([[move]])), trade, **settings)
    market, life = batch.market, batch.years[0]
    gap = np.log(high / low) / 300
    logs = np.log(low) + gap * np.arange(-150, 451)

    def solved(steps):
        times = np.linspace(0, life, steps + 1)
        middles, each = 0.5 * (times[1:] + times[:-1]), np.zeros(steps, int)
        forwards = batch.along(np.zeros(steps + 1, int), times).by_point()[0]
        moneyness = np.exp(logs - 0.5 * (forwards[1:] + forwards[:-1]))
        width = 0.02 * market.total_vol * np.sqrt(middles / life)[:, None]
        moneyness = np.clip(moneyness, np.exp(-300 * width), np.exp(300 * width))

        def options(years, shift):
            smile = batch.smiles(each, years)
            strike = smile.forward * moneyness * (1 + shift * width)
            sign = np.where(moneyness > 1, 1.0, -1.0)
            return smile_vanilla(smile, strike, np.log(strike), sign) / smile.forward

        calendar = (options(1.0001 * middles, 0) - options(0.9999 * middles, 0)) / (0.0002 * middles[:, None])
        butterfly = (options(middles, 1) - 2 * options(middles, 0) + options(middles, -1)) / width**2
        variances = 2 * calendar / butterfly * life / steps
        alive = np.where(np.abs(np.arange(-300, 301)) < 150, 1.0, 0.0)
        value = np.mean([payoff(np.exp(logs + gap * shift)) for shift in np.linspace(-0.45, 0.45, 10)], axis=0)
        for step in reversed(range(steps)):
            free = alive if monitored(middles[step]) else np.pad(np.ones(599), 1)
            diffusion = free * variances[step] / (2 * gap**2)
            drift = free * (forwards[step + 1, 0] - forwards[step, 0] - 0.5 * variances[step]) / (2 * gap)
            bands = [np.roll(-diffusion - drift, 1), 1 + 2 * diffusion, np.roll(drift - diffusion, -1)]
            value = solve_banded((1, 1), bands, value * alive if monitored(middles[step]) else value)
        return market.discount[0, 0] * np.interp(market.log_spot[0, 0], logs, value)

    return 2 * solved(728) - solved(364)


@pytest.mark.parametrize(
    ("window", "monitored", "dynamics"),
    [
        ({}, lambda years: True, "sticky_delta"),
        ({}, lambda years: True, "sticky_strike"),
        ({"window_start": "2026-03-18"}, lambda years: years > 182 / 365, "sticky_delta"),
        ({"window_end": "2026-03-18"}, lambda years: years < 182 / 365, "sticky_delta"),
    ],
)
def test_it_agrees_with_a_plain_dupire_solver(window, monitored, dynamics):
    trade, move = {"expiry": "2026-09-16"}, 0.004
    corridor = {"barrier_type": "double_out", "barrier_low": 1.0, "barrier_high": 1.42, **window, **trade}
    scenario = risk.ScenarioSet(["FX.EURUSD"], ["log"], np.array([[move]]))
    ours = values(history_of(SLOPED, smile=dynamics), {"call_put": "put"}, TOUCH, scenarios=scenario, **corridor)[:, 0]
    payoffs = lambda spot: np.maximum(1.2 - spot, 0.0), np.ones_like
    put, no_touch = (plain_dupire(SLOPED, trade, f, 1.0, 1.42, monitored, move, smile=dynamics) for f in payoffs)
    assert ours[0] == pytest.approx(put, abs=0.5e-4)
    assert ours[1] == pytest.approx(no_touch, abs=5e-4)


def test_a_year_on_an_ordinary_yen_skew():
    """The expected values are another solver's, on a smile whose shape differs a little between the quotes."""
    rows = [
        TOUCH | {"barrier_type": "up_in", "barrier": 179.5},
        {"barrier_type": "up_out", "barrier": 179.5},
        {"barrier_type": "down_out", "barrier": 126.5, "call_put": "put"},
    ]
    np.testing.assert_allclose(values(history_of(YEN), *rows, **A_YEAR_ON_YEN)[:, 0], [0.01, 3.04, 2.60], rtol=0.01)


def test_published_double_no_touches_under_stochastic_local_vol():
    rows = pd.read_csv(REFERENCE / "slv_double_no_touch.csv").assign(product="touch", barrier_type="double_out")
    excess = risk.price(rows, greeks=False)["price"] - rows["bs_value"]
    assert ((excess - rows["published_slv_minus_bs"]).abs() <= rows["tolerance"]).all()


def heston_model():
    today = ql.Settings.instance().evaluationDate
    curves = [ql.YieldTermStructureHandle(ql.FlatForward(today, r, ql.Actual365Fixed())) for r in (0.005, 0.03)]
    return ql.HestonModel(ql.HestonProcess(*curves, ql.makeQuoteHandle(100.0), *HESTON.values())), today + 365


def test_the_calculators_heston_smile_is_quantlibs():
    (model, expiry), strikes = heston_model(), [75.0, 90.0, 100.0, 115.0]
    options = [ql.VanillaOption(ql.PlainVanillaPayoff(ql.Option.Call, k), ql.EuropeanExercise(expiry)) for k in strikes]
    for option in options:
        option.setPricingEngine(ql.AnalyticHestonEngine(model))
    priced = risk.price(pd.DataFrame([ROW | HESTON | {"strike": k, "product": "european"} for k in strikes]))
    np.testing.assert_allclose(priced["price"], [option.NPV() for option in options], atol=0.01 * priced["vega"].max())
    assert (priced["heston_theta"] == HESTON["theta"]).all()
    np.testing.assert_array_equal(risk.price(priced)["price"], priced["price"])


@pytest.mark.parametrize(
    ("kind", "side", "barrier"), [("Up", "Call", 110.5), ("Down", "Put", 82.0), ("Down", "Call", 95.0)]
)
def test_full_mixing_goes_most_of_the_way_from_local_vol_to_heston(kind, side, barrier):
    model, expiry = heston_model()
    payoff = ql.PlainVanillaPayoff(getattr(ql.Option, side), 100.0)
    option = ql.BarrierOption(getattr(ql.Barrier, f"{kind}Out"), barrier, 0.0, payoff, ql.EuropeanExercise(expiry))
    option.setPricingEngine(ql.FdHestonBarrierEngine(model, 50, 200, 30, 2))
    trade = ROW | HESTON | {"product": "barrier", "barrier_type": f"{kind}_out", "call_put": side, "barrier": barrier}
    local, mixed = (
        risk.price(pd.DataFrame([trade | {"mixing": m} for m in (0, 1)]), greeks=False)["price"] - option.NPV()
    )
    assert abs(mixed) < 0.4 * abs(local)


def test_which_model_prices_a_trade():
    rows = UP_OUT, UP_OUT | {"monitoring": "weekly"}, UP_OUT | {"model": "closed_form"}, UP_OUT | {"model": "local_vol"}
    on_smile, flat = (list(book_of(history_of(levels), *rows).trades["model"]) for levels in (SLOPED, FLAT))
    assert on_smile == ["local_vol", "local_vol", "closed_form", "local_vol"]
    assert flat == ["closed_form", "monte_carlo", "closed_form", "local_vol"]


def test_a_pairs_mixing_holds_either_way_up_and_a_trades_own_comes_first():
    plain = values(history_of(SLOPED), *(UP_OUT | {"mixing": mixing} for mixing in (None, 0.0, 0.5, 1e-9)))[:, 0]
    mixed = values(history_of(SLOPED, pairs={"USDEUR": {"mixing": 0.5}}), UP_OUT, UP_OUT | {"mixing": 0.0})[:, 0]
    assert plain[0] == plain[1] == mixed[1] < plain[2] == mixed[0]
    assert plain[3] == pytest.approx(plain[0], rel=1e-9)


@pytest.mark.parametrize(
    ("change", "column"),
    [
        ({"mixing": 50}, "mixing"),
        ({"mixing": 0.5, "model": "closed_form"}, "mixing"),
        ({"rho": None}, "rho"),
        ({"sigma": 28}, "sigma"),
        ({"vol": 0.1}, "vol"),
    ],
)
def test_bad_rows_are_refused_by_column(change, column):
    row = ROW | HESTON | {"product": "barrier", "barrier_type": "up_out", "barrier": 110.0}
    with pytest.raises(InputError) as refusal:
        risk.price(pd.DataFrame([row, row | change]))
    assert [problem.column for problem in refusal.value.problems] == [column]
