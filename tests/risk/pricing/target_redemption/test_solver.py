"""The finite-difference solver against simulation, strips of Europeans and itself on a finer mesh."""

import numpy as np
import pandas as pd
import pytest

import risk
from risk.greeks.trades import greek_checks, trade_risk
from risk.pricing.target_redemption import mesh, solver
from risk.pricing.target_redemption.routines import FLAT_VOL, LOCAL_VOL
from risk.pricing.target_redemption.terms import redemption_terms
from risk.valuation.revaluation import local_values
from tests.support.redemptions import ACCUMULATOR, TARF, VARIETY, random_tarfs, redemption_book
from tests.support.small import AS_OF, FLAT, SLOPED, history_of, trades

both_models = pytest.mark.parametrize(
    ("levels", "routines"), [(FLAT, FLAT_VOL), (SLOPED, LOCAL_VOL)], ids=["flat", "smile"]
)
NO_RATES = {name: 0.0 if name.startswith("IR") else level for name, level in FLAT.items()}


def values(rows, history, routine, scenarios=None, **simulation):
    book = redemption_book(rows, history, routine, **simulation)
    return risk.revalue(book, history.today, scenarios, by="trade", local=True)


@both_models
def test_the_two_methods_agree_on_every_term(levels, routines):
    history, rows = history_of(levels), list(VARIETY.values())
    simulated, errors = local_values(
        redemption_book(rows, history, routines.second_opinion, paths=2**16), history.today
    )
    np.testing.assert_array_less(np.abs(values(rows, history, routines.value)[:, 0] - simulated), 2e-4 + 3 * errors)


@both_models
def test_the_two_methods_agree_in_a_stress(levels, routines):
    history, rows = history_of(levels), [VARIETY[name] for name in ("none", "pivot", "fixes today", "guaranteed")]
    stress = history.today.bumps("EURUSD", spot=np.array([-0.6, -0.2, 0.2]), vol=np.array([0.0, 0.05, 0.05]))
    solved, simulated = (values(rows, history, routine, stress, paths=2**14) for routine in routines[:2])
    assert solved == pytest.approx(simulated, rel=1e-3, abs=1e-3)


@pytest.mark.parametrize(("target", "tolerance"), [(np.inf, 2e-6), (50.0, 3e-4)], ids=["none", "out of reach"])
def test_without_a_target_it_is_its_strip_of_options_on_the_smile(target, tolerance):
    history, dates = history_of(SLOPED), [str(np.datetime64(AS_OF) + days) for days in TARF["days"]]
    sides = {"call_put": "call", "notional": 1.0}, {"call_put": "put", "notional": 2.0, "buy_sell": "sell"}
    strip = trades(*({"expiry": date, **side} for date in dates for side in sides), strike=1.16, buy_sell="buy")
    expected = local_values(risk.load_book(strip, history), history.today)[0].sum()
    assert values([TARF | {"target": target}], history, LOCAL_VOL.value)[0, 0] == pytest.approx(expected, abs=tolerance)


@both_models
def test_a_book_s_var_is_that_of_brute_force_simulation(levels, routines):
    buying = [row for row in random_tarfs(8, 1.18) if row["sign"] > 0][:3]
    history, rows = history_of(levels, days=101), [*buying, ACCUMULATOR | {"days": 7 * np.arange(1, 14)}]
    scenarios = history.moves(redemption_book(rows, history, routines.value).factors, 100).and_unchanged()
    solved = values(rows, history, routines.value, scenarios).sum(axis=0)
    tail = np.append(np.argsort(solved)[:5], 100)  # only these can hold the second worst loss
    simulated = values(rows, history, routines.second_opinion, scenarios.take(tail), paths=2**17).sum(axis=0)
    assert np.sort(solved)[1] - solved[-1] == pytest.approx(np.sort(simulated)[1] - simulated[-1], rel=0.005)


@pytest.mark.parametrize(
    ("levels", "routines"),
    [pytest.param(FLAT, FLAT_VOL, id="flat"), pytest.param(SLOPED, LOCAL_VOL, id="smile", marks=pytest.mark.thorough)],
)
def test_so_is_the_var_of_a_book_whose_two_sides_offset(levels, routines):
    """Netting shrinks the VaR but not the paths' noise, which is 0.6% of it at 65,536 paths and 0.1% at these."""
    history, rows = history_of(levels, days=101), [*random_tarfs(8, 1.18), ACCUMULATOR | {"days": 7 * np.arange(1, 14)}]
    scenarios = history.moves(redemption_book(rows, history, routines.value).factors, 100).and_unchanged()
    solved = values(rows, history, routines.value, scenarios).sum(axis=0)
    tail = np.append(np.argsort(solved)[:3], 100)
    simulated = values(rows, history, routines.second_opinion, scenarios.take(tail), paths=2**20).sum(axis=0)
    assert sum(row.get("sign", 1) < 0 for row in rows) == 4
    assert np.sort(solved)[1] - solved[-1] == pytest.approx(np.sort(simulated)[1] - simulated[-1], rel=0.005)


@both_models
def test_greeks_pass_the_daily_check(levels, routines):
    history, beside = history_of(levels), ACCUMULATOR | {"knock_out_high": 1.1801}
    rows = [*VARIETY.values(), beside | {"is_continuous": 1.0}, beside | {"days": 7 * np.arange(9)}]
    book = redemption_book(rows, history, routines.value)
    assert greek_checks(trade_risk(book, history.today), history.today)["passed"].all()


def test_gamma_on_a_smile_is_that_of_a_finer_mesh_however_soon_the_next_fixing(monkeypatch):
    history, rows = history_of(SLOPED), [TARF | {"days": first + 28 * np.arange(12)} for first in (0, 1, 4)]
    usual = trade_risk(redemption_book(rows, history, LOCAL_VOL.value), history.today).raw
    monkeypatch.setattr(mesh, "CELL", mesh.CELL / 4)
    finer = trade_risk(redemption_book(rows, history, LOCAL_VOL.value), history.today).raw
    assert usual.spot_spot == pytest.approx(finer.spot_spot, rel=0.005)


@pytest.mark.parametrize("roll_days", [0, 1])
def test_a_fixing_that_is_due_takes_the_scenario_s_spot(roll_days):
    history, moves = history_of(NO_RATES), np.log(np.array([1.1, 1.2, 1.3]) / 1.18)
    scenarios = risk.ScenarioSet(["FX.EURUSD"], ["log"], moves[None], roll_days=roll_days)
    due = values([TARF | {"days": roll_days + 28 * np.arange(12)}], history, FLAT_VOL.value, scenarios)[0]
    rest = [TARF | {"days": roll_days + 28 * np.arange(1, 12), "target": left} for left in (0.1, 0.06)]
    after = values(rest, history, FLAT_VOL.value, scenarios)
    assert due == pytest.approx([-2 * 0.06 + after[0, 0], 0.04 + after[1, 1], 0.1], abs=5e-5)


def test_a_value_depends_on_no_other_trade_or_scenario():
    history, rows = history_of(SLOPED), [VARIETY[name] for name in ("exact", "one fixing", "continuous")]
    scenarios = history.today.bumps("EURUSD", spot=np.linspace(-0.1, 0.1, 20))
    together = values(rows, history, LOCAL_VOL.value, scenarios)
    alone = [values([row], history, LOCAL_VOL.value, scenarios.take([7]))[0, 0] for row in rows]
    assert together[:, 7] == pytest.approx(alone, abs=1e-12)


@both_models
def test_the_chance_of_redeeming_next_is_a_digital_s_and_gives_the_life_of_two_fixings(levels, routines):
    history, row = history_of(levels), TARF | {"days": [28, 56], "target": 0.03}
    spread = [row | {"days": [28], "strike": 1.19 + by, "leverage": 0.0, "target": np.inf} for by in (-1e-4, 1e-4)]
    cheaper, dearer = values(spread, history, routines.value)[::-1, 0]
    chance = (dearer - cheaper) / 2e-4 / np.exp(-0.0415 * 30 / 365)
    assert values([row], history, routines.ends_next, paths=2**15)[0, 0] == pytest.approx(chance, abs=4e-3)
    assert 365 * values([row], history, routines.expected_life, paths=2**15)[0, 0] == pytest.approx(
        56 - 28 * chance, abs=0.2
    )


@pytest.mark.parametrize("cells", [1, 30_000])
def test_varying_strikes_give_one_value_however_few_maps_are_held_at_once(monkeypatch, cells):
    history, steps = history_of(SLOPED), {"strike": np.repeat([1.13, 1.14, 1.15, 1.16], 13)}
    rows = [VARIETY["stepped strikes"], VARIETY["weekly"] | steps, VARIETY["continuous"] | steps]
    scenarios = history.today.bumps("EURUSD", spot=np.linspace(-0.03, 0.03, 20))
    at_once = values(rows, history, LOCAL_VOL.value, scenarios)
    monkeypatch.setattr(solver, "MOST_MAP_CELLS", cells)
    np.testing.assert_array_equal(values(rows, history, LOCAL_VOL.value, scenarios), at_once)


@both_models
def test_a_simulated_trade_has_the_solver_s_greeks_and_passes_the_check(levels, routines):
    history, rows = history_of(levels), [VARIETY["none"], VARIETY["decumulator"]]
    solved, simulated = (
        trade_risk(redemption_book(rows, history, one, paths=1024), history.today) for one in routines[:2]
    )
    assert np.array(simulated.raw) == pytest.approx(np.array(solved.raw)) and (simulated.local_error > 0).all()
    assert greek_checks(simulated, history.today)["passed"].all()


def test_a_pivot_s_capped_gains_are_resolved():
    row = TARF | {"days": 7 * np.arange(1, 11), "strike": 1.14, "pivot": 1.185, "second_strike": 1.23}
    rows, history = [row | {"leverage": 0.0, "target": 0.2, "final_payment": 0.0}], history_of(FLAT)
    simulated = values(rows, history, FLAT_VOL.second_opinion, paths=2**18)
    assert values(rows, history, FLAT_VOL.value) == pytest.approx(simulated, abs=2e-4)


DAILY = TARF | {"days": np.arange(1, 21), "final_payment": 0.0}


@both_models
def test_daily_fixings_deep_in_the_money_resolve_the_jump_at_the_target(levels, routines):
    rows = [DAILY | {"strike": 1.1, "target": 1.0}, DAILY | {"strike": 1.1, "target": 0.5, "final_payment": 2.0}]
    rows.append(DAILY | {"sign": -1.0, "strike": 1.3, "target": 0.4, "is_inverted": 1.0})
    solved, simulated = (values(rows, history_of(levels), routine, paths=2**17) for routine in routines[:2])
    assert solved == pytest.approx(simulated, abs=2.5e-4)


@both_models
def test_so_does_a_stress_that_takes_them_there(levels, routines):
    history, rows = history_of(levels), [DAILY | {"strike": 1.175, "target": 0.5}]
    stress = history.today.bumps("EURUSD", spot=np.append(np.zeros(16), [0.1, 0.0, 0.07]))
    solved = values(rows, history, routines.value, stress)[0]
    simulated = values(rows, history, routines.second_opinion, stress.take([16, 17, 18]), paths=2**17)[0]
    assert solved[16:] == pytest.approx(simulated, abs=2.5e-4)
    assert solved[18] == pytest.approx(values(rows, history, routines.value, stress.take([18]))[0, 0], abs=1e-12)


@pytest.mark.parametrize("fixings", [30, 60, 120, 250])
def test_a_trade_that_is_sure_to_redeem_is_worth_its_target_however_many_its_fixings(fixings):
    history, random = history_of(NO_RATES), np.random.default_rng(fixings)
    signs, gains = random.choice([-1.0, 1.0], 6), random.uniform(0.25, 0.4, 6)
    targets = gains * fixings * random.uniform(0.05, 0.4, 6)
    sure = TARF | {"days": np.arange(1, fixings + 1), "final_payment": 1.0}
    rows = [
        sure | {"sign": sign, "strike": 1.18 - sign * gain, "target": target}
        for sign, gain, target in zip(signs, gains, targets, strict=True)
    ]
    assert values(rows, history, FLAT_VOL.value)[:, 0] == pytest.approx(targets, rel=1e-5)


@both_models
def test_months_of_daily_fixings_agree_with_simulation_under_stress(levels, routines):
    history, fixings = history_of(levels), 125
    rows = [
        TARF | {"days": np.arange(1, fixings + 1), "sign": -1.0, "strike": 1.18, "target": 10.0, "final_payment": 1.0}
    ]
    stress = history.today.bumps("EURUSD", spot=np.array([-0.2, -0.15, -0.1, -0.05]))
    solved, simulated = (values(rows, history, routine, stress, paths=2**15) for routine in routines[:2])
    assert solved / fixings == pytest.approx(simulated / fixings, abs=1e-4)


def test_jumps_too_sharp_to_resolve_cost_a_small_part_of_one_gain():
    history, gain = history_of(NO_RATES | {name: 0.002 for name in NO_RATES if "ATM" in name}), 0.35
    pegged = DAILY | {"days": np.arange(1, 27), "strike": 1.18 - gain, "target": 19.7 * gain}
    assert values([pegged], history, FLAT_VOL.value)[0, 0] == pytest.approx(19 * gain, abs=0.08 * gain)


@pytest.mark.parametrize("dollar_rate", [-0.05, 0.12])
def test_a_stress_that_takes_most_of_the_vol_from_a_smile_with_carry_stays_stable(dollar_rate):
    quiet = {name: 0.25 * level for name, level in SLOPED.items() if name.startswith("VOL.EURUSD")}
    history = history_of(SLOPED | quiet | {name: dollar_rate for name in SLOPED if name.startswith("IR.USD")})
    atm = [name for name in quiet if "ATM" in name]
    stress = risk.ScenarioSet.from_frame(pd.DataFrame(dict.fromkeys(atm, np.log([0.2, 0.1, 0.03]))))
    rows = [TARF | {"target": 0.5}, ACCUMULATOR | {"days": 28 * np.arange(1, 13)}]
    solved, simulated = (values(rows, history, routine, stress, paths=2**12) for routine in LOCAL_VOL[:2])
    assert solved / 12 == pytest.approx(simulated / 12, abs=15e-4)


def test_terms_that_no_model_prices_are_refused():
    with pytest.raises(ValueError, match="guaranteed"):
        redemption_terms([[1.0]], [[1.0]], [1.1], target=0.1, guaranteed=1)


def test_greeks_pass_the_daily_check_on_a_steep_smile_with_a_fixing_near():
    history = history_of(SLOPED | {name: 2.2 * level for name, level in SLOPED.items() if "RR" in name or "BF" in name})
    book = redemption_book([random_tarfs(60, 1.18)[number] for number in (36, 48)], history, LOCAL_VOL.value)
    assert greek_checks(trade_risk(book, history.today), history.today)["passed"].all()
