"""QuantLib's values of commodity swaps and of options on several prices. Schedules and past fixings are ours."""

import math
from typing import Any

import numpy as np
import QuantLib as ql

from risk.kernel.arrays import Array, Indices
from risk.validation.engines import A_YEAR, CURVES, TODAY, Engine, NoEngine, TradeRow
from risk.validation.markets import BumpedInputs, Inputs

MOST_FIXINGS = 130
QUADRATURE_POINTS = 2**11
CHOI_PRECISION = 5e-4  # of the total vol: with so few points it lies up to 3e-4 above a long simulation


def swap(trade: TradeRow, *_: object) -> Engine:
    fixed = trade.fixed_share * trade.average_so_far if trade.fixed_share else 0.0
    return Engine(CURVES, lambda i: i.discount * ((1 - trade.fixed_share) * i.forward + fixed - trade.strike))


def spread(trade: TradeRow, today: Inputs, bumped: BumpedInputs, *_: object) -> Engine:
    terms, legs = _basket(trade, bumped)
    weights, correlation = terms["weights"] * [1, -1], np.array([[1, terms["correlation"]], [terms["correlation"], 1]])
    return _engine(terms, bumped, legs, weights, bumped.total_vol[legs, 0], correlation, 1e-7)


def average_price_option(trade: TradeRow, today: Inputs, bumped: BumpedInputs, *_: object) -> Engine:
    """Each fixing is one asset of a basket, with its contract's vol up to its own day."""
    if trade.status == "fixed":
        payout = max(trade.sign * (trade.average_so_far - trade.strike), 0.0)
        return Engine(CURVES, lambda i: i.discount * payout)
    if bumped.days[trade.Index] == 0:  # this contract's last fixing is today's
        return Engine(CURVES, lambda _: 0.0)
    terms, legs = _basket(trade, bumped)
    if bumped.book.grid.has_smile[terms["reads"]].any():
        raise NoEngine("QuantLib's basket engines take no smile")
    if (count := terms["fixings"]) > MOST_FIXINGS:
        raise NoEngine(f"QuantLib's basket engine is too slow for more than {MOST_FIXINGS} fixings")
    times, owners = terms["times"][:count], terms["owners"][:count]
    places, total_vols = (
        terms["positions"][owners],
        (bumped.total_vol[legs, 0] / np.sqrt(terms["lives"]))[owners] * np.sqrt(times),
    )
    in_time = np.sqrt(np.minimum.outer(times, times) / np.maximum.outer(times, times))
    correlation = in_time * terms["correlation"] ** np.abs(np.subtract.outer(places, places))
    weights = np.full(count, terms["weight"])
    return _engine(terms, bumped, legs[owners], weights, total_vols, correlation, CHOI_PRECISION * total_vols[-1])


def _basket(trade: TradeRow, bumped: BumpedInputs) -> tuple[dict[str, Any], Indices]:
    """The terms of a leg's option, and a trade on each of the slices that it reads."""
    book = bumped.book
    part = next(part for part in book.model_groups if trade.Index in part.trades)
    at = int(np.argmax(part.trades == trade.Index))
    terms = {name: column[at] for name, column in part.terms.items()}
    return terms, np.argmax(book.slice_of == terms["reads"][:, None], axis=1)


def _engine(
    terms: dict[str, Any],
    bumped: BumpedInputs,
    legs: Indices,
    weights: Array,
    total_vols: Array,
    correlation: Array,
    precision: float,
) -> Engine:
    """An engine for the value alone. QuantLib cannot check Greeks, as each leg has only a share of its option's."""
    side, forwards = ql.Option.Call if terms["sign"] > 0 else ql.Option.Put, bumped.spot[legs]
    basket_vol = math.sqrt(max(float((weights * total_vols) @ correlation @ (weights * total_vols)), 0.0))
    is_certain = basket_vol == 0 or ((weights > 0).all() and terms["strike"] <= 0 and not bumped.is_normal[legs[0]])
    if bumped.is_normal[legs[0]] or is_certain:
        name, precision = "bachelierBlackFormula", 1e-10
        value = ql.bachelierBlackFormula(side, terms["strike"], weights @ forwards, 0.0 if is_certain else basket_vol)
    else:
        name, value = _lognormal_basket(
            side, terms["strike"], forwards * np.abs(weights), np.sign(weights), total_vols, correlation
        )
    value *= bumped.discount[legs[-1], 0] * terms["holds_value"]
    return Engine(name, lambda _: value, precision * np.abs(weights).sum(), math.nan)


def _lognormal_basket(
    side: int, strike: float, amounts: Array, signs: Array, total_vols: Array, correlation: Array
) -> tuple[str, float]:
    basis = ql.Actual365Fixed()
    flat = ql.YieldTermStructureHandle(ql.FlatForward(TODAY, 0.0, basis))
    processes = [
        ql.BlackProcess(
            ql.QuoteHandle(ql.SimpleQuote(amount)),
            flat,
            ql.BlackVolTermStructureHandle(ql.BlackConstantVol(TODAY, ql.NullCalendar(), vol, basis)),
        )
        for amount, vol in zip(amounts.tolist(), total_vols.tolist(), strict=True)
    ]
    payoff = ql.AverageBasketPayoff(ql.PlainVanillaPayoff(side, strike), ql.Array(signs.tolist()))
    option = ql.BasketOption(payoff, ql.EuropeanExercise(TODAY + A_YEAR))
    try:
        option.setPricingEngine(
            ql.ChoiBasketEngine(processes, ql.Matrix(correlation.tolist()), 20.0, QUADRATURE_POINTS)
        )
        return "ChoiBasketEngine", option.NPV()
    except RuntimeError as error:
        raise NoEngine("QuantLib's basket engine fails on it") from error
